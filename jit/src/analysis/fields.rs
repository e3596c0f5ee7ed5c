//! Strides through bit operations, as in `id & 63` and `id >> 5`.
//!
//! In many affine values the lane's position in its run is a *field* of bits, and the other bits are the same
//! throughout the run. An operation that keeps the whole field, or drops it, leaves the value affine.

use super::range::ValueRange;
use wavejit_ir::{Op, Type};

/// What an operation makes of its operand's field.
pub enum Outcome {
    /// The field now starts at this bit.
    At(u32),
    /// The result is the same throughout the run.
    Gone,
    /// The operation cuts the field after this many bits. With runs that much shorter, it would not.
    Cut(u32),
    Lost,
}

/// The first operand has a field of `width` bits at bit `at`. `other` describes the second, which is the same
/// throughout the run.
pub fn follow(op: Op, ty: Type, at: u32, width: u32, [own, other]: [ValueRange; 2]) -> Outcome {
    let all = (1u64 << width) - 1;
    let fits = |at: u32| {
        if at + width < op.result_type(ty).bits() {
            Outcome::At(at)
        } else {
            Outcome::Lost
        }
    };
    let count = other.constant().map(|count| count as u32 % ty.bits());
    match (op, count) {
        (Op::And, _) if other.bits >> at & all == 0 => Outcome::Gone,
        (Op::And, Some(_)) => match other.bits >> at & all {
            kept if kept == all => Outcome::At(at),
            kept if (kept + 1).is_power_of_two() => Outcome::Cut(kept.count_ones()),
            kept if (all - kept + 1).is_power_of_two() => Outcome::Cut(kept.trailing_zeros()),
            _ => Outcome::Lost,
        },
        (Op::Or | Op::Xor, _) if other.bits >> at & all == 0 => Outcome::At(at),
        (Op::Add, _)
            if other.bits.trailing_zeros() >= at + width
                || other.bits & (own.bits | all << at) == 0 =>
        {
            Outcome::At(at)
        }
        (Op::Shl, Some(count)) => fits(at + count),
        (Op::Shr, Some(count)) if count <= at => Outcome::At(at - count),
        (Op::Shr, Some(count)) if count >= at + width => Outcome::Gone,
        (Op::Shr, Some(count)) => Outcome::Cut(count - at),
        (Op::ToU32 | Op::ToU64, _) => fits(at),
        _ => Outcome::Lost,
    }
}
