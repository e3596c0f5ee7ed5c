//! The matrix products of CDNA (MFMA), in waves of 64.
//!
//! One instruction may make several independent products, or *blocks*. With `size` rows, lane
//! `i + size * (block + blocks * n)` has the `n`th share of row `i` of A and of column `i` of B.
//! Rows of C and D are dealt out to the groups four at a time, or one at a time if they are f64.
//!
//! Blocks of 16 and 32 rows are products of the IR. Those of 4 rows, and f64, are made of shuffles.

use super::factor::widened;
use super::{Factors, multiply, registers, selectors, write};
use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Broadcast, Instruction, Ty, V0, has_bit};
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::matrix::{Element, Line, MatrixProduct};
use wavejit_ir::{Query, Type};

const LANES: usize = 64;
/// The rows of C that lie in adjacent registers of one lane.
const ROWS_TOGETHER: usize = 4;

/// `blocks` products, each of a `size`×`depth` and a `depth`×`size` matrix.
#[derive(Clone, Copy)]
pub struct Shape {
    size: usize,
    depth: usize,
    blocks: usize,
}

impl Shape {
    pub fn new(size: usize, depth: usize, blocks: usize) -> Self {
        Self {
            size,
            depth,
            blocks,
        }
    }

    /// The groups of lanes that hold one block's factors.
    fn holders(self) -> usize {
        LANES / (self.size * self.blocks)
    }

    /// The elements of A, and of B, in each lane.
    fn share(self) -> usize {
        self.depth / self.holders()
    }

    /// The elements of C in each lane, of all blocks.
    fn sums(self) -> usize {
        self.size * self.size * self.blocks / LANES
    }
}

/// This lane's elements of C. A constant stands for all of them.
fn addends<'a>(s: &Step<'a>, shape: Shape, ty: Type) -> Vec<Expr<'a>> {
    let first = s.instruction.src[2];
    if first < V0 {
        let read_as = if ty == Type::F64 { Ty::Bits64 } else { Ty::U32 };
        return vec![s.half(2, read_as, false).cast(ty); shape.sums()];
    }

    let dwords = registers(s, first, shape.sums() * ty.bits() as usize / 32);
    let element = |dwords: &[Expr<'a>]| match *dwords {
        [low, high] => low.pack(high).cast(ty),
        _ => dwords[0].cast(ty),
    };
    dwords
        .chunks(ty.bits() as usize / 32)
        .map(element)
        .collect()
}

/// The lanes that A and B are read from, where that is not each lane itself.
fn source_lanes<'a>(s: &Step<'a>, shape: Shape) -> [Option<Expr<'a>>; 2] {
    let Broadcast { cbsz, abid, blgp } = s.instruction.broadcast;
    let lane = || s.wave.ir.query(Query::LaneId);

    // Each `sharers` adjacent blocks take A from one of them. That is the rule of AMD's matrix
    // instruction calculator. The manual's formula agrees with it when all blocks share.
    let (sharers, size) = (1 << cbsz, shape.size as i64);
    if cbsz != 0 && (sharers > shape.blocks as i64 || i64::from(abid) >= sharers) {
        s.wave.refuse("broadcasts a block that it does not have");
    }
    let a = (cbsz != 0).then(|| lane() & !((sharers - 1) * size) | (i64::from(abid) * size));

    let b = match i64::from(blgp) {
        0 => None,
        half @ (1 | 2) => Some(lane() & 31 | (32 * (half - 1))),
        3 => Some((lane() + 16) & 63),
        quarter => Some(lane() & 15 | (16 * (quarter - 4))),
    };
    [a, b]
}

/// Whether the factors and the sums lose their denormals in every mode, as MI200's do when the
/// factors have 16 bits.
fn flushes(s: &Step, element: Element) -> bool {
    s.wave.isa == Isa::Gfx90a && element.bits() == 16
}

/// Both 16-bit floats of a dword, with zeros of their signs for denormals.
fn flush_pair(pair: Expr<'_>, element: Element) -> Expr<'_> {
    const SIGNS: i64 = 0x8000_8000;
    let exponents = match element {
        Element::F16 => 0x7c00_7c00,
        _ => 0x7f80_7f80,
    };

    // Adding the greatest exponent carries into the sign's place, unless the exponent is 0.
    let carries = ((pair & exponents) + exponents) & SIGNS;
    pair & ((carries - (carries >> 15)) | SIGNS)
}

/// Where each row of a block of C is.
fn rows(size: usize) -> Vec<Line> {
    let groups = LANES / size;
    let place = |row: usize| {
        let (bunch, within) = (row / ROWS_TOGETHER, row % ROWS_TOGETHER);
        Line {
            group: (bunch % groups) as u8,
            index: (bunch / groups * ROWS_TOGETHER + within) as u8,
        }
    };
    (0..size).map(place).collect()
}

/// The sums of blocks that are as large as the IR's products.
fn large_blocks<'a>(
    s: &Step<'a>,
    shape: Shape,
    elements: [Element; 2],
    factors: &Factors<'a>,
    addends: &[Expr<'a>],
) -> Vec<Expr<'a>> {
    let mut sums = Vec::new();
    for (block, addends) in addends.chunks(shape.sums() / shape.blocks).enumerate() {
        let term = |k: usize| Line {
            group: (block + shape.blocks * (k / shape.share())) as u8,
            index: (k % shape.share()) as u8,
        };
        let product = MatrixProduct {
            factors: elements,
            rows: rows(shape.size),
            terms: (0..shape.depth).map(term).collect(),
            is_sparse: factors.selectors.is_some(),
            flushes: flushes(s, elements[0]),
        };
        sums.extend(multiply(s, product, factors, addends));
    }
    sums
}

/// The sums of 16 blocks of 4 rows. Each lane has a whole column of B and of C, and its quad has A.
fn small_blocks<'a>(
    s: &Step<'a>,
    shape: Shape,
    element: Element,
    [a, b]: &[Vec<Expr<'a>>; 2],
    addends: &[Expr<'a>],
) -> Vec<Expr<'a>> {
    let per_dword = 32 / element.bits();
    let factor =
        |dwords: &[Expr<'a>], k| widened(element, dwords[k / per_dword], (k % per_dword) as i64);
    let flushed = |sum: Expr<'a>| {
        if flushes(s, element) {
            sum.flush()
        } else {
            sum
        }
    };
    let quad = s.wave.ir.query(Query::LaneId) & !3;

    let mut sums = Vec::new();
    for (&addend, row) in addends.iter().zip(0..) {
        let a = Vec::from_iter(a.iter().map(|dword| dword.shuffle(quad | row)));
        let mut sum = flushed(addend);
        for k in 0..shape.depth {
            let (a, b) = (factor(&a, k), factor(b, k));
            sum = if sum.ty.is_float() {
                a.fma(b, sum)
            } else {
                a * b + sum
            };
        }
        sums.push(flushed(sum));
    }
    sums
}

/// A dense product whose factors are what `read` makes of each dword of their registers.
fn dense_with<'a>(
    s: &Step<'a>,
    shape: Shape,
    elements: [Element; 2],
    read: impl Fn(Expr<'a>) -> Expr<'a>,
) {
    let sources = source_lanes(s, shape);
    let count = shape.share() * elements[0].bits() / 32;
    let dwords = [0, 1].map(|side| {
        let fetch = |dword: Expr<'a>| sources[side].map_or(dword, |lane| dword.shuffle(lane));
        let dwords = registers(s, s.instruction.src[side], count);
        Vec::from_iter(dwords.into_iter().map(fetch).map(&read))
    });

    let addends = addends(s, shape, elements[0].sum_type());
    let sums = if shape.size == ROWS_TOGETHER {
        small_blocks(s, shape, elements[0], &dwords, &addends)
    } else {
        let selectors = None;
        large_blocks(s, shape, elements, &Factors { dwords, selectors }, &addends)
    };
    write(s, sums);
}

/// `v_mfma`, but for xf32 and f64. Only factors of f32 follow MODE's rule for denormals.
pub fn dense(s: &Step, shape: Shape, elements: [Element; 2]) {
    dense_with(s, shape, elements, |dword| match elements[0] {
        Element::F32 => s.interpret(dword, Ty::F32, false).unsigned(),
        element if flushes(s, element) => flush_pair(dword, element),
        _ => dword,
    });
}

/// `v_mfma` of xf32: f32 whose fractions are cut to 10 bits.
pub fn truncating(s: &Step, shape: Shape) {
    dense_with(s, shape, [Element::F32; 2], |dword| dword & !0x1fff);
}

/// `v_smfmac`. `abid` picks the set of selectors, unless `cbsz` says to use the first.
pub fn sparse(s: &Step, shape: Shape, elements: [Element; 2]) {
    let Instruction {
        dst,
        src,
        broadcast,
        ..
    } = *s.instruction;
    let stored = Shape {
        depth: shape.depth / 2,
        ..shape
    };
    let key = if broadcast.cbsz & 3 == 0 {
        broadcast.abid
    } else {
        0
    };

    let factors = Factors {
        dwords: [registers(s, src[0], 2), registers(s, src[1], 4)],
        selectors: Some(selectors(s, stored.share(), key)),
    };
    let addends = registers(s, dst, shape.sums());
    write(s, large_blocks(s, stored, elements, &factors, &addends));
}

/// `v_mfma` of f64, which ignores `cbsz` and `abid`. On MI300, `blgp` negates A, B and C.
pub fn double<'a>(s: &Step<'a>, shape: Shape) {
    let Instruction { src, broadcast, .. } = *s.instruction;
    if s.wave.isa == Isa::Gfx90a && broadcast.blgp != 0 {
        return s.wave.refuse("has no `blgp` on gfx90a");
    }

    let signed = |value: Expr<'a>, source| match has_bit(broadcast.blgp, source) {
        true => -value,
        false => value,
    };
    let dwords = [0, 1].map(|side| registers(s, src[side], 2));
    let factor = |side: usize, lane: Expr<'a>| {
        let [low, high] = [0, 1].map(|half| dwords[side][half].shuffle(lane));
        signed(low.pack(high).float(), side)
    };

    // Each 16 lanes hold one term, and one of every four rows of C. With 4 rows, each quad of the
    // 16 belongs to another block.
    let lane = s.wave.ir.query(Query::LaneId);
    let column = lane & 15;
    let first_row = column & !(shape.size as i64 - 1) | lane >> 4;
    let terms = (0..LANES as i64).step_by(16);
    let b = Vec::from_iter(terms.clone().map(|term| factor(1, column | term)));

    let mut results = Vec::new();
    for (addend, index) in addends(s, shape, Type::F64).into_iter().zip(0..) {
        let mut sum = signed(addend, 2);
        for (term, &b) in terms.clone().zip(&b) {
            sum = factor(0, first_row | (4 * index + term)).fma(b, sum);
        }
        results.extend([sum.low(), sum.unsigned().high()]);
    }
    write(s, results);
}
