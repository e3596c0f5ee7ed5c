//! Matrix products that a whole wave computes together, whatever EXEC holds.
//!
//! Each 16 lanes hold a share of the inner dimension: lane `i` of them has that share of row `i` of A and of column
//! `i` of B, packed into its registers. Which share hardly matters, since A and B are laid out alike.
//! `C[m][n]` and the result are in lane `n + 16 * (m >> 3)`, as element `m & 7`. In a wave of 64, the last four of
//! those eight elements move up 32 lanes.

use crate::amdgpu::instruction::{Code, Instruction, Ty, V0};
use crate::amdgpu::wave::{Expr, GREATEST_F16, Step};
use wavejit_ir::Type;
use wavejit_ir::matrix::{Element, Line, MatrixProduct};

/// The type of the elements of A or B.
#[derive(Clone, Copy)]
pub enum Factor {
    F16,
    Bf16,
    Fp8,
    Bf8,
    /// An integer of this many bits, which is signed if the source has `neg`.
    Int(i64),
}

impl Factor {
    fn bits(self) -> i64 {
        match self {
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8 | Self::Bf8 => 8,
            Self::Int(bits) => bits,
        }
    }

    /// The type of the elements of source `source`.
    fn in_ir(self, s: &Step, source: usize) -> Element {
        let is_signed = s.instruction.neg >> source & 1 != 0;
        match self {
            Self::F16 => Element::F16,
            Self::Bf16 => Element::Bf16,
            Self::Fp8 => Element::Fp8,
            Self::Bf8 => Element::Bf8,
            Self::Int(4) if is_signed => Element::I4,
            Self::Int(4) => Element::U4,
            Self::Int(_) if is_signed => Element::I8,
            Self::Int(_) => Element::U8,
        }
    }

    /// A dword of source `source`, with the signs that its modifiers give its elements.
    fn negated<'a>(self, s: &Step<'a>, source: usize, dword: Expr<'a>) -> Expr<'a> {
        // The field of `abs` negates the high halves.
        let [low, high] =
            [s.instruction.neg, s.instruction.abs].map(|bits| i64::from(bits >> source & 1));
        let signs = low << 15 | high << 31;
        match self {
            _ if signs == 0 => dword,
            Self::Int(_) => dword,
            Self::F16 | Self::Bf16 => dword ^ signs,
            Self::Fp8 | Self::Bf8 => {
                s.wave.refuse("cannot negate an 8-bit float");
                dword
            }
        }
    }

    /// Element `index` of a dword of source `source`, as an f32 or an i32.
    pub fn element<'a>(self, s: &Step<'a>, source: usize, dword: Expr<'a>, index: i64) -> Expr<'a> {
        let dword = self.negated(s, source, dword);
        let bits = || match index {
            0 => dword,
            _ => dword >> (self.bits() * index),
        };
        match self.in_ir(s, source) {
            Element::F32 => dword.float(),
            Element::F16 => bits().widen_f16(),
            Element::Bf16 => bits().widen_bf16(),
            Element::Fp8 => bits().widen_fp8(),
            Element::Bf8 => bits().widen_bf8(),
            Element::I8 | Element::I4 => dword.signed().element(self.bits(), index),
            Element::U8 | Element::U4 => dword.element(self.bits(), index).signed(),
        }
    }
}

/// This lane's elements of C.
fn addends<'a>(s: &Step<'a>, ty: Ty, count: Code) -> Vec<Expr<'a>> {
    let Instruction {
        src: [.., first],
        neg,
        abs,
        ..
    } = *s.instruction;
    let per_register = (32 / ty.bits()) as Code;
    // No mode flushes them, so floats are read as bits.
    let read_as = match ty {
        Ty::F16 => Ty::Bits16,
        Ty::F32 => Ty::U32,
        _ => ty,
    };
    let addend = |index: Code| {
        let value = match first {
            ..V0 => s.half(2, read_as, false),
            _ => s.interpret(
                s.wave.dword(first + index / per_register),
                read_as,
                index % per_register == 1,
            ),
        };
        let value = match ty {
            Ty::F16 => value.widen_f16(),
            Ty::F32 => value.float(),
            _ => value,
        };
        let value = if abs & 4 == 0 { value } else { value.abs() };
        if neg & 4 == 0 { value } else { -value }
    };
    (0..count).map(addend).collect()
}

/// The rows and the columns of C, and the lanes that hold one share.
const SIZE: u8 = 16;

/// Where each row of C and of the result is, in a wave of this many lanes.
fn rows(lanes: i64) -> Vec<Line> {
    let place = |row: u8| match lanes {
        32 => Line {
            group: row / 8,
            index: row % 8,
        },
        _ => Line {
            group: row / 8 + 2 * (row / 4 % 2),
            index: row % 4,
        },
    };
    (0..SIZE).map(place).collect()
}

/// The inner dimension, in the groups of products after which a card saturates or narrows its sums. They are those
/// that AMD's rocjitsu found on a gfx1201.
fn groups(s: &Step, ty: Ty, holders: u8, share: u8) -> Vec<Vec<Line>> {
    let mut places = Vec::new();
    for index in 0..share {
        places.extend((0..holders).map(|group| Line { group, index }));
    }

    match ty {
        Ty::I32 if s.instruction.clamp => {
            let (even, odd) = places.iter().partition(|place| place.group % 2 == 0);
            vec![even, odd]
        }
        Ty::F16 | Ty::Bf16 => {
            places.sort_by_key(|place| (place.index / 4, place.group));
            places.chunks(4).map(Vec::from).collect()
        }
        _ => vec![places],
    }
}

/// The bits of a float sum as an element of `ty`. A bf16 is cut off, and a 16-bit zero has no sign.
fn narrow<'a>(s: &Step<'a>, sum: Expr<'a>, ty: Ty) -> Expr<'a> {
    match ty {
        Ty::F16 => {
            let bits = s.saturated(sum, GREATEST_F16).to_f16();
            bits.unless(bits.eq(0x8000), 0)
        }
        Ty::Bf16 => sum.unless(sum.eq(0), 0).unsigned() >> 16,
        _ => sum,
    }
}

/// This lane's sums, of `starts` and the terms of `product`.
fn multiply<'a>(
    s: &Step<'a>,
    product: MatrixProduct,
    dwords: &[Vec<Expr<'a>>; 2],
    starts: &[Expr<'a>],
) -> Vec<Expr<'a>> {
    // The terms may lie in only the first dwords.
    let [a, b] = [0, 1].map(|side| &dwords[side][..product.factor_dwords(side)]);
    let args: Vec<_> = a
        .iter()
        .chain(b)
        .chain(starts)
        .map(|arg| arg.value())
        .collect();

    let (ir, ty) = (&s.wave.ir, product.sum_type());
    let sums = ir.builder().matrix(product, &args);
    sums.into_iter().map(|sum| ir.emit(ty, |_| sum)).collect()
}

/// The product of a 16×`depth` and a `depth`×16 matrix, plus one of `ty`.
pub fn product(s: &Step, factors: [Factor; 2], depth: i64, ty: Ty) {
    let (wave, Instruction { dst, src, .. }) = (s.wave, *s.instruction);
    if src[0].min(src[1]) < V0 {
        return wave.refuse("needs VGPRs as factors");
    }

    // A share fills at least a register, so the upper half of a wave of 64 may have none.
    let per_register = 32 / factors[0].bits();
    let share = (depth * 16 / wave.lanes).max(per_register);
    let mut addends = addends(s, ty, (256 / wave.lanes) as Code);
    let elements = [0, 1].map(|side| factors[side].in_ir(s, side));
    let dwords = [0, 1].map(|side| {
        let dword = |number| factors[side].negated(s, side, wave.dword(src[side] + number));
        Vec::from_iter((0..(share / per_register) as Code).map(dword))
    });

    let mut results: Vec<Expr> = Vec::new();
    for group in groups(s, ty, (depth / share) as u8, share as u8) {
        // Each group adds to what the one before it left.
        for (addend, &result) in addends.iter_mut().zip(&results) {
            *addend = match ty {
                Ty::F16 => result.widen_f16(),
                Ty::Bf16 => result.widen_bf16(),
                _ => result.cast(addend.ty),
            };
        }

        // Integer products are summed apart from the addend, since only the total can overflow.
        let starts = match ty {
            Ty::I32 => vec![wave.ir.constant(Type::I32, 0); addends.len()],
            _ => addends.clone(),
        };
        let product = MatrixProduct {
            factors: elements,
            rows: rows(wave.lanes),
            terms: group,
        };
        let sums = multiply(s, product, &dwords, &starts);

        let finish = |(sum, &addend)| match ty {
            Ty::I32 => s.finish(s.exact(sum) + s.exact(addend), ty),
            _ => narrow(s, sum, ty),
        };
        results = sums.into_iter().zip(&addends).map(finish).collect();
    }

    for (elements, register) in results.chunks(32 / ty.bits() as usize).zip(dst..) {
        let dword = match *elements {
            [low, high] => low.join_halves(high),
            _ => elements[0],
        };
        wave.set(register, dword, None);
    }
}
