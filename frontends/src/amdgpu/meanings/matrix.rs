//! Matrix products that a whole wave computes together, whatever EXEC holds.
//!
//! Each 16 lanes hold a share of the inner dimension: lane `i` of them has that share of row `i` of A and of column
//! `i` of B, packed into its registers. Which share hardly matters, since A and B are laid out alike.
//! `C[m][n]` and the result are in lane `n + 16 * (m >> 3)`, as element `m & 7`. In a wave of 64, the last four of
//! those eight elements move up 32 lanes.

use crate::amdgpu::instruction::{Code, Instruction, Ty, V0};
use crate::amdgpu::wave::{Expr, GREATEST_F16, Step};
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

/// One place along the inner dimension: an element of the share that 16 lanes hold.
#[derive(Clone, Copy)]
struct Place {
    holder: i64,
    element: usize,
}

/// The inner dimension, in the groups of products after which a card saturates or narrows its sums. They are those
/// that AMD's rocjitsu found on a gfx1201.
fn groups(s: &Step, ty: Ty, holders: i64, share: usize) -> Vec<Vec<Place>> {
    let mut places = Vec::new();
    for element in 0..share {
        places.extend((0..holders).map(|holder| Place { holder, element }));
    }

    match ty {
        Ty::I32 if s.instruction.clamp => {
            let (even, odd) = places.iter().partition(|place| place.holder % 2 == 0);
            vec![even, odd]
        }
        Ty::F16 | Ty::Bf16 => {
            places.sort_by_key(|place| (place.element / 4, place.holder));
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
    let mut addends = addends(s, ty, (256 / wave.lanes) as Code);

    // All elements are unpacked before any travels, so that nothing interrupts the sums.
    let unpack = |index| {
        [0, 1].map(|side| {
            let dword = wave.dword(src[side] + (index / per_register) as Code);
            factors[side].element(s, side, dword, index % per_register)
        })
    };
    let elements = Vec::from_iter((0..share).map(unpack));

    let mut results: Vec<Expr> = Vec::new();
    for group in groups(s, ty, depth / share, elements.len()) {
        // Each group adds to what the one before it left.
        for (addend, &result) in addends.iter_mut().zip(&results) {
            *addend = match ty {
                Ty::F16 => result.widen_f16(),
                Ty::Bf16 => result.widen_bf16(),
                _ => result.cast(addend.ty),
            };
        }

        // Integer products are summed apart from the addend, since only the total can overflow.
        let mut sums = match ty {
            Ty::I32 => vec![wave.ir.constant(Type::I32, 0); addends.len()],
            _ => addends.clone(),
        };
        for Place { holder, element } in group {
            let ([a, b], first_lane) = (elements[element], 16 * holder);
            let b = b.shuffle(column | first_lane);
            for (sum, row) in sums.iter_mut().zip(first_lane..) {
                let a = a.shuffle(first_row + row);
                *sum = match ty {
                    Ty::I32 => a * b + *sum,
                    _ => a.fma(b, *sum),
                };
            }
        }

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
