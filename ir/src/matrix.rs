//! The matrix product that the lanes of a wave compute together: D = A × B + C.
//!
//! C and D are square, of some `size`. The wave is cut into *groups* of `size` lanes. Lane `i` of a
//! group holds elements of row `i` of A, and of column `i` of B, C and D. Which elements those are
//! differs between GPUs, so two tables say it: see [`MatrixProduct`].

use crate::{Op, Type};

/// The sizes that C and D may have.
pub const SIZES: [usize; 2] = [16, 32];
/// The most products in one sum.
pub const MAX_TERMS: usize = 128;
/// The most lanes that a product may span.
pub const MAX_LANES: usize = 64;
/// The rows of B that a term of a sparse product chooses between.
pub const CHOICES: usize = 4;
/// The width of the number that makes that choice.
pub const SELECTOR_BITS: usize = 2;

/// The type of the elements of A or B. They are packed into dwords, from the low bits up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most names say it all")]
pub enum Element {
    F32,
    F16,
    Bf16,
    /// The Open Compute Project's E4M3, which has no infinity.
    Fp8,
    /// Its E5M2, the top byte of an f16.
    Bf8,
    /// An E4M3 with a bias of 8 that is finite, and whose one NaN takes the place of -0.
    Fp8Fnuz,
    /// An E5M2 of that kind, with a bias of 16.
    Bf8Fnuz,
    I8,
    U8,
    I4,
    U4,
}

impl Element {
    /// Every type, after its name.
    pub const NAMED: [(&str, Self); 11] = [
        ("f32", Self::F32),
        ("f16", Self::F16),
        ("bf16", Self::Bf16),
        ("fp8", Self::Fp8),
        ("bf8", Self::Bf8),
        ("fp8_fnuz", Self::Fp8Fnuz),
        ("bf8_fnuz", Self::Bf8Fnuz),
        ("i8", Self::I8),
        ("u8", Self::U8),
        ("i4", Self::I4),
        ("u4", Self::U4),
    ];

    /// The name in text.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// The width of one element.
    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Self::F32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8 | Self::Bf8 | Self::Fp8Fnuz | Self::Bf8Fnuz | Self::I8 | Self::U8 => 8,
            Self::I4 | Self::U4 => 4,
        }
    }

    /// The type that elements are multiplied and summed in.
    pub fn sum_type(self) -> Type {
        match self {
            Self::I8 | Self::U8 | Self::I4 | Self::U4 => Type::I32,
            _ => Type::F32,
        }
    }

    /// The element in the low bits of `packed`, as the bits of [`Self::sum_type`]. It is exact.
    #[inline(always)]
    pub fn widen(self, packed: u32) -> u32 {
        let from_f16 = |bits: u32| half::f16::from_bits(bits as u16).to_f32();
        match self {
            Self::F32 => packed,
            Self::F16 => from_f16(packed).to_bits(),
            Self::Bf16 => packed << 16,
            Self::Fp8 if packed & 0x7f == 0x7f => (-f32::NAN).to_bits(),
            Self::Fp8 => {
                // An f16 with the same fields has a bias that is greater by 8.
                let fields = (packed & 0x80) << 8 | (packed & 0x7f) << 7;
                (from_f16(fields) * 256.0).to_bits()
            }
            Self::Bf8 => from_f16(packed << 8).to_bits(),
            Self::Fp8Fnuz => widen_fnuz(packed, 3, 8),
            Self::Bf8Fnuz => widen_fnuz(packed, 2, 16),
            Self::I8 => packed as i8 as u32,
            Self::U8 => packed & 0xff,
            Self::I4 => ((packed << 28) as i32 >> 28) as u32,
            Self::U4 => packed & 0xf,
        }
    }
}

/// The f32 of the FNUZ float in the low byte, which has this many bits of `fraction`.
#[inline(always)]
fn widen_fnuz(packed: u32, fraction: u32, bias: u32) -> u32 {
    let magnitude = packed & 0x7f;
    let least_denormal = f32::from_bits((128 - bias - fraction) << 23);
    let value = if magnitude >> fraction == 0 {
        (magnitude as i32 as f32 * least_denormal).to_bits()
    } else {
        (magnitude << (23 - fraction)) + ((127 - bias) << 23)
    };

    match packed & 0xff {
        0x80 => (-f32::NAN).to_bits(),
        _ => value | (packed & 0x80) << 24,
    }
}

/// Where a line of a matrix is: it is element `index` of each lane of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the type's comment covers them")]
pub struct Line {
    pub group: u8,
    pub index: u8,
}

impl Line {
    /// The rows of B that this column of a sparse A may meet. Each two columns share theirs.
    pub fn choices(self) -> [Self; CHOICES] {
        std::array::from_fn(|choice| Self {
            index: self.index / 2 * CHOICES as u8 + choice as u8,
            ..self
        })
    }
}

/// The types and the layout of a product.
///
/// Its operands are the dwords of A, those of B, and the elements of C. Its results are the
/// elements of D. Each sum starts from C and takes the terms in order: by `fma` for floats, and
/// wrapping for integers. An inactive lane's factors are 0, and in a lane that holds no part of D
/// the results are its C.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatrixProduct {
    /// The types of A and B.
    pub factors: [Element; 2],
    /// Where each row of C and D is.
    pub rows: Vec<Line>,
    /// For each term of the sums, where its column of A and its row of B are.
    pub terms: Vec<Line>,
    /// Whether A holds only two of each four elements of a row. It then has one more dword, with a
    /// selector for each element in the lane, which picks one of that term's [`Line::choices`].
    pub is_sparse: bool,
    /// Whether a denormal in C or D becomes the zero of its sign.
    pub flushes: bool,
}

/// The operands of a product, or something about each.
#[expect(missing_docs, reason = "the names say it all")]
pub struct Operands<'a, T> {
    pub factors: [&'a [T]; 2],
    pub addends: &'a [T],
}

/// The elements that each lane needs in order to hold these lines.
fn elements_per_lane(lines: &[Line]) -> usize {
    let counts = lines.iter().map(|line| usize::from(line.index) + 1);
    counts.max().unwrap_or(0)
}

impl MatrixProduct {
    /// The rows and the columns of C and D, and the lanes in a group.
    pub fn size(&self) -> usize {
        self.rows.len()
    }

    /// The type of C and D.
    pub fn sum_type(&self) -> Type {
        self.factors[0].sum_type()
    }

    /// The dwords in each lane of A (side 0) or B (side 1).
    pub fn factor_dwords(&self, side: usize) -> usize {
        let dwords = |elements: usize| (elements * self.factors[side].bits()).div_ceil(32);
        let elements = elements_per_lane(&self.terms);
        match (self.is_sparse, side) {
            (false, _) => dwords(elements),
            (true, 0) => dwords(elements) + 1,
            (true, _) => dwords(elements.div_ceil(2) * CHOICES),
        }
    }

    /// The elements of C, and so of D, in each lane.
    pub fn result_count(&self) -> usize {
        elements_per_lane(&self.rows)
    }

    /// The number of all operands.
    pub fn operand_count(&self) -> usize {
        self.factor_dwords(0) + self.factor_dwords(1) + self.result_count()
    }

    /// Divides the operands among the matrices.
    pub fn split<'a, T>(&self, operands: &'a [T]) -> Operands<'a, T> {
        let (a, rest) = operands.split_at(self.factor_dwords(0));
        let (b, addends) = rest.split_at(self.factor_dwords(1));
        Operands {
            factors: [a, b],
            addends,
        }
    }

    /// Says what is wrong with the types or the tables, if anything is.
    pub fn check(&self) -> Result<(), String> {
        let size = self.size();
        if self.factors[1].sum_type() != self.sum_type() {
            return Err("the factors must both be floats, or both integers".into());
        }
        if !SIZES.contains(&size) {
            return Err(format!("the number of rows must be one of {SIZES:?}"));
        }
        if !(1..=MAX_TERMS).contains(&self.terms.len()) {
            return Err(format!("there must be 1 to {MAX_TERMS} terms"));
        }

        if self.is_sparse && elements_per_lane(&self.terms) * SELECTOR_BITS > 32 {
            return Err("the selectors of a sparse product must fit in a dword".into());
        }
        if self.flushes && self.sum_type() != Type::F32 {
            return Err("only floats can be flushed".into());
        }

        let mut lines = self.rows.iter().chain(&self.terms);
        if lines.any(|line| usize::from(line.group) >= MAX_LANES / size) {
            return Err(format!("a group lies past lane {}", MAX_LANES - 1));
        }

        let per_lane = self.result_count();
        for (number, row) in self.rows.iter().enumerate() {
            let is_in_full_group = (usize::from(row.group) + 1) * per_lane <= size;
            if !is_in_full_group || self.rows[..number].contains(row) {
                return Err("the rows must fill the first groups, each place once".into());
            }
        }
        Ok(())
    }

    /// The definition: result `index` of `lane`, given the bits of each operand in each lane.
    pub fn eval(&self, index: usize, lane: usize, operand: impl Fn(usize, usize) -> u32) -> u32 {
        let size = self.size();
        let first_dwords = [0, self.factor_dwords(0)];
        let first_addend = first_dwords[1] + self.factor_dwords(1);
        let mut sum = operand(first_addend + index, lane);

        let is_here =
            |row: &Line| usize::from(row.group) == lane / size && usize::from(row.index) == index;
        let Some(row) = self.rows.iter().position(is_here) else {
            return sum;
        };

        let flushed = |bits: u32| match self.flushes {
            true => Op::Flush.eval(Type::F32, [bits.into(), 0, 0]) as u32,
            false => bits,
        };
        let factor = |side: usize, line: Line, lane_in_group: usize| {
            let element = self.factors[side];
            let bit = usize::from(line.index) * element.bits();
            let holder = usize::from(line.group) * size + lane_in_group;
            element.widen(operand(first_dwords[side] + bit / 32, holder) >> (bit % 32))
        };
        let row_of_b = |term: Line| {
            if !self.is_sparse {
                return term;
            }
            let selectors = operand(first_dwords[1] - 1, usize::from(term.group) * size + row);
            let selector = selectors >> (usize::from(term.index) * SELECTOR_BITS);
            term.choices()[selector as usize % CHOICES]
        };

        sum = flushed(sum);
        for &term in &self.terms {
            let (a, b) = (factor(0, term, row), factor(1, row_of_b(term), lane % size));
            sum = match self.sum_type() {
                Type::F32 => Op::Fma.eval(Type::F32, [a, b, sum].map(u64::from)) as u32,
                _ => a.wrapping_mul(b).wrapping_add(sum),
            };
        }
        flushed(sum)
    }
}
