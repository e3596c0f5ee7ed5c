//! The matrix products of RDNA (WMMA), whose C and D are 16×16, in waves of 32 or 64.
//!
//! Column `n` of C and D is in lane `n` of the groups.
//!
//! | | Factors | Row `m` of C and D | 16-bit sums |
//! |---|---|---|---|
//! | gfx11 | Every group has a copy of the whole | The groups take turns | One in a register, in the half that `opsel` picks |
//! | gfx12 | The groups share them. Which share is where hardly matters, since A and B are laid out alike | Element `m & 7` of group `m >> 3`. In a wave of 64, the last four of those eight move up two groups | Two in a register |

use super::{Factor, Factors, multiply, registers, selectors, write};
use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Instruction, Ty, V0, has_bit};
use crate::amdgpu::wave::{Expr, GREATEST_F16, Step};
use wavejit_ir::matrix::{Line, MatrixProduct};
use wavejit_ir::{Query, Type};

/// The rows and the columns of C, and the lanes in a group.
const SIZE: u8 = 16;

/// How the terms of each sum are spread over the wave.
#[derive(Clone, Copy)]
struct Spread {
    /// The groups that hold some.
    holders: u8,
    /// The elements of A in each of their lanes.
    share: u8,
}

impl Spread {
    fn new(s: &Step, factor: Factor, terms: i64) -> Self {
        let share = match s.wave.isa {
            Isa::Gfx11 => terms,
            // A share fills at least a register, so the upper half of a wave of 64 may have none.
            _ => (terms * i64::from(SIZE) / s.wave.lanes).max(32 / factor.bits()),
        };
        Self {
            holders: (terms / share) as u8,
            share: share as u8,
        }
    }
}

/// The elements of C in each lane.
fn sums_per_lane(s: &Step) -> usize {
    usize::from(SIZE).pow(2) / s.wave.lanes as usize
}

/// Where each row of C and of the result is.
fn rows(s: &Step) -> Vec<Line> {
    let groups = s.wave.lanes as u8 / SIZE;
    let place = |row: u8| {
        let (group, index) = match (s.wave.isa, groups) {
            (Isa::Gfx11, _) => (row % groups, row / groups),
            (_, 2) => (row / 8, row % 8),
            _ => (row / 8 + 2 * (row / 4 % 2), row % 4),
        };
        Line { group, index }
    };
    (0..SIZE).map(place).collect()
}

/// The first `count` dwords of A (side 0) or B, with the signs that the modifiers give them.
fn factor_dwords<'a>(s: &Step<'a>, factor: Factor, side: usize, count: i64) -> Vec<Expr<'a>> {
    let dwords = registers(s, s.instruction.src[side], count as usize).into_iter();
    dwords.map(|dword| factor.negated(s, side, dword)).collect()
}

/// An element of C, from the `high` or the low half of `dword` if it has 16 bits.
fn addend<'a>(dword: Expr<'a>, ty: Ty, high: bool) -> Expr<'a> {
    // No mode flushes them.
    let half = || if high { dword >> 16 } else { dword };
    match ty {
        Ty::F16 => half().widen_f16(),
        Ty::Bf16 => half().widen_bf16(),
        Ty::F32 => dword.float(),
        _ => dword.signed(),
    }
}

/// This lane's elements of C, which is in the registers from `first` on.
fn addends_in<'a>(s: &Step<'a>, first: u16, ty: Ty) -> Vec<Expr<'a>> {
    let halves: &[bool] = match (ty.bits(), s.wave.isa) {
        (16, Isa::Gfx11) => &[has_bit(s.instruction.opsel, 2)],
        (16, _) => &[false, true],
        _ => &[false],
    };

    let mut addends = Vec::new();
    for dword in registers(s, first, sums_per_lane(s) / halves.len()) {
        addends.extend(halves.iter().map(|&high| addend(dword, ty, high)));
    }
    addends
}

/// This lane's elements of source 2, with its modifiers. A constant stands for all of them.
fn addends<'a>(s: &Step<'a>, ty: Ty) -> Vec<Expr<'a>> {
    let Instruction { src, neg, abs, .. } = *s.instruction;
    let constant = || match ty {
        Ty::F16 => s.half(2, Ty::Bits16, false).widen_f16(),
        Ty::F32 => s.half(2, Ty::U32, false).float(),
        _ => s.half(2, ty, false),
    };
    let addends = match src[2] {
        ..V0 => vec![constant(); sums_per_lane(s)],
        first => addends_in(s, first, ty),
    };

    let modified = |value: Expr<'a>| {
        let value = if has_bit(abs, 2) { value.abs() } else { value };
        if has_bit(neg, 2) { -value } else { value }
    };
    addends.into_iter().map(modified).collect()
}

/// The terms, in the batches after which a card saturates or narrows its sums. They are those that
/// AMD's rocjitsu found on cards, in dense products.
fn batches(s: &Step, ty: Ty, Spread { holders, share }: Spread) -> Vec<Vec<Line>> {
    let mut places = Vec::new();
    for index in 0..share {
        places.extend((0..holders).map(|group| Line { group, index }));
    }

    match ty {
        Ty::I32 if s.instruction.clamp && holders > 1 => {
            let (even, odd) = places.iter().partition(|place| place.group % 2 == 0);
            vec![even, odd]
        }
        Ty::F16 | Ty::Bf16 => {
            let length = if s.wave.isa == Isa::Gfx11 { 2 } else { 4 };
            places.sort_by_key(|place| (place.index / 4, place.group));
            places.chunks(length).map(Vec::from).collect()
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

/// Adds the products to `addends`, a batch at a time, and writes the sums as elements of `ty`.
fn accumulate<'a>(
    s: &Step<'a>,
    types: [Factor; 2],
    spread: Spread,
    factors: &Factors<'a>,
    (mut addends, ty): (Vec<Expr<'a>>, Ty),
) {
    let saturates = ty == Ty::I32 && s.instruction.clamp;
    let mut results: Vec<Expr> = Vec::new();
    for terms in batches(s, ty, spread) {
        // Each batch adds to what the one before it left.
        for (next, &result) in addends.iter_mut().zip(&results) {
            *next = addend(result, ty, false);
        }

        let product = MatrixProduct {
            factors: [0, 1].map(|side| types[side].in_ir(s, side)),
            rows: rows(s),
            terms,
            is_sparse: factors.selectors.is_some(),
            flushes: false,
        };
        results = if saturates {
            // The products are summed apart from the addend, since only the total can overflow.
            let zeros = vec![s.wave.ir.constant(Type::I32, 0); addends.len()];
            let sums = multiply(s, product, factors, &zeros).into_iter();
            let total = |(sum, &addend)| s.finish(s.exact(sum) + s.exact(addend), ty);
            sums.zip(&addends).map(total).collect()
        } else {
            let sums = multiply(s, product, factors, &addends).into_iter();
            sums.map(|sum| narrow(s, sum, ty)).collect()
        };
    }

    let dwords = match (ty.bits(), s.wave.isa) {
        (16, Isa::Gfx11) => {
            let old = registers(s, s.instruction.dst, results.len()).into_iter();
            let high = has_bit(s.instruction.opsel, 2);
            Vec::from_iter(old.zip(results).map(|(old, new)| old.with_half(new, high)))
        }
        (16, _) => Vec::from_iter(results.chunks(2).map(|pair| pair[0].join_halves(pair[1]))),
        _ => results,
    };
    write(s, dwords);
}

/// `v_wmma`: the product of a 16×`depth` and a `depth`×16 matrix, plus one of `ty`.
pub fn dense(s: &Step, types: [Factor; 2], depth: i64, ty: Ty) {
    let spread = Spread::new(s, types[0], depth);
    let count = i64::from(spread.share) * types[0].bits() / 32;
    let mut dwords = [0, 1].map(|side| factor_dwords(s, types[side], side, count));

    // The manual wants gfx11's copies to be equal, and B is read from the first. But a card reads
    // each row of A from the group that holds its sums, so a kernel may fill in only those rows.
    if s.wave.isa == Isa::Gfx11 {
        let row = s.wave.ir.query(Query::LaneId) & 15;
        let holder = row | row << 4 & (s.wave.lanes - 1);
        for dword in &mut dwords[0] {
            *dword = dword.shuffle(holder);
        }
    }

    let selectors = None;
    let factors = Factors { dwords, selectors };
    accumulate(s, types, spread, &factors, (addends(s, ty), ty));
}

/// `v_swmmac`: as [`dense`], with a sparse A. `opsel` picks the set of selectors.
pub fn sparse(s: &Step, types: [Factor; 2], depth: i64, ty: Ty) {
    let spread = Spread::new(s, types[0], depth / 2);
    let count = i64::from(spread.share) * types[0].bits() / 32;
    let a = factor_dwords(s, types[0], 0, count);

    // Where A fills only the lower half of the wave, B's second dword is in the upper half.
    let b = if i64::from(spread.holders * SIZE) < s.wave.lanes {
        let dword = factor_dwords(s, types[1], 1, 1)[0];
        vec![dword, dword.shuffle(s.wave.ir.query(Query::LaneId) | 32)]
    } else {
        factor_dwords(s, types[1], 1, 2 * count)
    };

    let factors = Factors {
        dwords: [a, b],
        selectors: Some(selectors(s, spread.share.into(), s.instruction.opsel)),
    };
    let addends = addends_in(s, s.instruction.dst, ty);
    accumulate(s, types, spread, &factors, (addends, ty));
}
