//! Matrix products that a whole wave computes together, whatever EXEC holds.
//!
//! Each 16 lanes hold a share of the inner dimension: lane `i` of them has that share of row `i` of A and of column
//! `i` of B, packed into its registers. Which share hardly matters, since A and B are laid out alike.
//! `C[m][n]` and the result are in lane `n + 16 * (m >> 3)`, as element `m & 7`. In a wave of 64, the last four of
//! those eight elements move up 32 lanes.

use super::{Expr, Step};
use crate::amdgpu::decode::{Code, Instruction, V0};
use crate::amdgpu::table::Ty;
use wavejit_ir::{Query, Type};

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

    /// Element `index` of a dword of source `source`, as an f32 or an i32.
    pub fn element<'a>(self, s: &Step<'a>, source: usize, dword: Expr<'a>, index: i64) -> Expr<'a> {
        // The field of `abs` negates the high halves.
        let [neg_low, neg_high] =
            [s.instruction.neg, s.instruction.abs].map(|bits| bits >> source & 1 != 0);
        let bits = || {
            if index == 0 {
                dword
            } else {
                dword >> (self.bits() * index)
            }
        };
        let half = |value: Expr<'a>| {
            if [neg_low, neg_high][index as usize] {
                -value
            } else {
                value
            }
        };
        match self {
            Self::F16 => half(bits().widen_f16()),
            Self::Bf16 => half(bits().widen_bf16()),
            Self::Int(bits) => if neg_low { dword.signed() } else { dword }
                .element(bits, index)
                .signed(),
            _ if neg_low || neg_high => {
                s.wave.refuse("cannot negate an 8-bit float");
                dword.float()
            }
            Self::Fp8 => bits().widen_fp8(),
            Self::Bf8 => bits().widen_bf8(),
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
    let addend = |index: Code| {
        let value = match first {
            ..V0 => s.half(2, ty, false),
            _ => s.interpret(
                s.wave.dword(first + index / per_register),
                ty,
                index % per_register == 1,
            ),
        };
        let value = if abs & 4 == 0 { value } else { value.abs() };
        if neg & 4 == 0 { value } else { -value }
    };
    (0..count).map(addend).collect()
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
    let lane = wave.ir.query(Query::LaneId);
    let (column, first_row) = (lane & 15, (lane & 16) >> 1 | (lane & 32) >> 3);
    let addends = addends(s, ty, (256 / wave.lanes) as Code);
    // Only the whole of an integer sum is clamped.
    let mut sums = if ty == Ty::I32 {
        vec![wave.ir.constant(Type::I32, 0); addends.len()]
    } else {
        addends.clone()
    };
    // All elements are unpacked before any travels, so that nothing interrupts the sums.
    let unpack = |index| {
        [0, 1].map(|side| {
            let dword = wave.dword(src[side] + (index / per_register) as Code);
            factors[side].element(s, side, dword, index % per_register)
        })
    };
    for [a, b] in Vec::from_iter((0..share).map(unpack)) {
        for first_lane in (0..depth / share).map(|holder| 16 * holder) {
            let b = b.shuffle(column | first_lane);
            for (sum, row) in sums.iter_mut().zip(first_lane..) {
                let a = a.shuffle(first_row + row);
                *sum = if ty == Ty::I32 {
                    a * b + *sum
                } else {
                    a.fma(b, *sum)
                };
            }
        }
    }
    let finish = |(sum, addend)| {
        s.finish(
            if ty == Ty::I32 {
                s.exact(sum) + s.exact(addend)
            } else {
                sum
            },
            ty,
        )
    };
    let results: Vec<_> = sums.into_iter().zip(addends).map(finish).collect();
    for (elements, register) in results.chunks(32 / ty.bits() as usize).zip(dst..) {
        wave.set(
            register,
            if let [low, high] = *elements {
                low.join_halves(high)
            } else {
                elements[0]
            },
            None,
        );
    }
}

/// The dot product of two dwords of 8-bit floats, plus `addend`.
pub fn dot<'a>(
    s: &Step<'a>,
    factors: [Factor; 2],
    dwords: [Expr<'a>; 2],
    addend: Expr<'a>,
) -> Expr<'a> {
    (0..4).fold(addend, |sum, index| {
        let [a, b] = [0, 1].map(|side| factors[side].element(s, side, dwords[side], index));
        a.fma(b, sum)
    })
}
