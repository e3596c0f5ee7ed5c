//! Where the elements of a matrix instruction are, by the formulas of AMD's manuals and of its matrix
//! instruction calculator.

use wavejit_frontends::amdgpu::Isa;

/// A lane, and an element's number within that lane's registers.
pub type Place = (usize, usize);

pub struct Layout {
    pub isa: Isa,
    pub lanes: usize,
    pub size: usize,
    /// The rows of B.
    pub depth: usize,
    pub blocks: usize,
    /// The widths of the elements of A and B, and of those of C and D.
    pub factor_bits: usize,
    pub sum_bits: usize,
    pub is_sparse: bool,
}

impl Layout {
    /// `B[block][k][j]`, and in a dense product `A[block][j][k]` too.
    pub fn factor(&self, block: usize, k: usize, j: usize) -> Place {
        let (size, blocks) = (self.size, self.blocks);
        match self.isa {
            Isa::Gfx11 => (j, k),
            Isa::Gfx12 => {
                // The terms come in runs, which go to the groups of 16 lanes in some order.
                let (run, order): (usize, &[usize]) = match (self.lanes, self.factor_bits) {
                    (32, 16) if self.is_sparse => (8, &[0, 1]),
                    (32, 16) => (4, &[0, 1]),
                    (32, _) if self.is_sparse => (16, &[0, 1]),
                    (32, _) => (8, &[0, 1]),
                    (_, 16) => (self.depth / 4, &[0, 1, 2, 3]),
                    (_, 4) if self.depth == 16 => (8, &[0, 1]),
                    _ => (self.depth / 4, &[0, 2, 1, 3]),
                };
                let (turn, round) = (k / run % order.len(), k / run / order.len());
                (j + 16 * order[turn], k % run + run * round)
            }
            _ if self.is_sparse && self.factor_bits == 8 => {
                let half = self.depth / 2;
                (j + size * (k % half / 8), k % 8 + 8 * (k / half))
            }
            _ => {
                let per_lane = self.depth / (64 / (size * blocks));
                (j + size * (block + blocks * (k / per_lane)), k % per_lane)
            }
        }
    }

    /// The `k`th element that is stored of row `i` of a sparse A, and so its selector.
    pub fn stored(&self, i: usize, k: usize) -> Place {
        let stored = self.depth / 2;
        match (self.isa, self.lanes, self.factor_bits) {
            (Isa::Gfx12, 32, 16) => (i + 16 * (k / 4 % 2), k % 4 + 4 * (k / 8)),
            (Isa::Gfx12, 32, _) => (i + 16 * (k / 8 % 2), k % 8 + 8 * (k / 16)),
            (Isa::Gfx12, _, 16) => (i + 16 * (k / 4), k % 4),
            (Isa::Gfx12, _, 4) if stored == 16 => (i + 16 * (k / 8), k % 8),
            (Isa::Gfx12, ..) => {
                let run = stored / 4;
                (i + 16 * [0, 2, 1, 3][k / run], k % run)
            }
            (.., 16) => (i + self.size * (k / 4), k % 4),
            _ => {
                let half = stored / 2;
                (i + self.size * (k % half / 4), k % 4 + 4 * (k / half))
            }
        }
    }

    /// `C[block][i][j]` and `D[block][i][j]`. On gfx11, a 16-bit one is the low half of its register.
    pub fn sum(&self, block: usize, i: usize, j: usize) -> Place {
        match (self.isa, self.size, self.sum_bits) {
            (Isa::Gfx11, ..) => {
                let register = 16 * i / self.lanes;
                (16 * i % self.lanes + j, register * 32 / self.sum_bits)
            }
            (Isa::Gfx12, ..) if self.lanes == 32 => (j + 16 * (i / 8), i % 8),
            (Isa::Gfx12, ..) => (j + 16 * (i / 8) + 32 * (i / 4 % 2), i % 4),
            (_, 4, 64) => (16 * i + 4 * block + j, 0),
            (_, _, 64) => (16 * (i % 4) + j, i / 4),
            (_, 4, _) => (4 * block + j, i),
            (_, 16, _) => (16 * (i / 4) + j, 4 * block + i % 4),
            _ => (32 * (i / 4) % 64 + j, 16 * block + 4 * (i / 8) + i % 4),
        }
    }
}
