//! Identities of integer arithmetic, which wraps.
//!
//! ```text
//! x * 8                                 x << 3
//! (x + 1) + 2                           x + 3
//! x / 7                                 a product and shifts
//! (x | y << 10) >> 10                   y, if x < 1024 and y loses no bit
//! ```
//!
//! A rule that holds only for some operands asks their ranges.

use super::tables;
use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value};

/// Three local ids of ten bits each, packed into one word, lie below this.
const PACKED_IDS_END: u64 = 1 << 30;

pub fn simplify(out: &mut Simplifier, op: Op, ty: Type, a: Value, b: Value) -> Option<Value> {
    if op.info().operands.len() == 2
        && let Some(constant) = out.bits(b)
        && let Some(simpler) = with_constant(out, op, ty, a, constant)
    {
        return Some(simpler);
    }

    match op {
        Op::And | Op::Or if a == b => Some(a),
        Op::Sub | Op::Xor if a == b => Some(out.constant(ty, 0)),
        Op::Eq | Op::Le if a == b => Some(out.constant(Type::Bool, 1)),
        Op::Ne | Op::Lt if a == b => Some(out.constant(Type::Bool, 0)),
        Op::Not | Op::Neg => out.made_by(a, op, ty).map(|[inner, ..]| inner),
        Op::Sub => subtract_from_sum(out, ty, a, b),
        Op::ToU64 if ty.is_signed() && out.range(a).is_non_negative(ty) => {
            Some(out.op(op, Type::U32, &[a]))
        }
        // A shift takes its count modulo the width anyway.
        Op::Shl | Op::Shr => {
            let (count, mask) = out.made_with_constant(b, Op::And, Type::U32)?;
            let needed = u64::from(ty.bits() - 1);
            (mask & needed == needed).then(|| out.op(op, ty, &[a, count]))
        }
        _ => None,
    }
}

/// A funnel shift by a constant, to which one side gives nothing.
pub fn funnel(out: &mut Simplifier, ty: Type, [high, low, count]: [Value; 3]) -> Option<Value> {
    let width = u64::from(ty.bits());
    let count = out.bits(count)? % width;
    if count == 0 {
        return Some(low);
    }

    if (out.range(high).bits << (width - count)) & ty.mask() == 0 {
        Some(out.op_with(Op::Shr, ty, low, count))
    } else if out.range(low).bits >> count == 0 {
        Some(out.op_with(Op::Shl, ty, high, width - count))
    } else {
        None
    }
}

/// `(x + y) - x` is `y`, and `(x + 5) - (x + 2)` is 3.
fn subtract_from_sum(out: &mut Simplifier, ty: Type, sum: Value, b: Value) -> Option<Value> {
    let [x, y, _] = out.made_by(sum, Op::Add, ty)?;
    if x == b {
        return Some(y);
    }
    if y == b {
        return Some(x);
    }

    let (other, subtracted) = out.made_with_constant(b, Op::Add, ty)?;
    let added = out.bits(y)?;
    (other == x).then(|| out.constant(ty, added.wrapping_sub(subtracted)))
}

fn with_constant(out: &mut Simplifier, op: Op, ty: Type, a: Value, constant: u64) -> Option<Value> {
    let width = u64::from(ty.bits());
    // Whether the signed operation does just what the unsigned one would.
    let is_unsigned =
        !ty.is_signed() || (out.range(a).is_non_negative(ty) && constant <= ty.mask() >> 1);

    match op {
        Op::Add | Op::Or | Op::Xor | Op::Shl | Op::Shr if constant == 0 => Some(a),
        Op::Sub => Some(out.op_with(Op::Add, ty, a, constant.wrapping_neg())),
        Op::Xor if constant == ty.mask() => Some(out.op(Op::Not, ty, &[a])),
        Op::Mul if constant.is_power_of_two() => {
            Some(out.op_with(Op::Shl, ty, a, constant.ilog2().into()))
        }
        Op::Div | Op::Rem if is_unsigned => divide(out, op, ty.unsigned(), a, constant),
        Op::And => mask(out, ty, a, constant),
        Op::Add | Op::Or | Op::Xor | Op::Mul => merge_constants(out, op, ty, a, constant),

        Op::Shl | Op::Shr if constant >= width => Some(out.op_with(op, ty, a, constant % width)),
        Op::Shr
            if let Some((x, inner)) = out.made_with_constant(a, op, ty)
                && inner < width - constant =>
        {
            Some(out.op_with(op, ty, x, inner + constant))
        }
        Op::Shr if !ty.is_signed() => extract_field(out, ty, a, constant),
        Op::Shr if is_unsigned => Some(out.op_with(op, ty.unsigned(), a, constant)),
        Op::Shl => match out.made_with_constant(a, op, ty) {
            Some((x, inner)) => {
                (inner < width - constant).then(|| out.op_with(op, ty, x, inner + constant))
            }
            None => move_field(out, ty, a, constant),
        },

        // A boolean that was made a number is tested again.
        Op::Eq | Op::Ne if constant <= 1 => {
            let Def::Pure(Op::ToU32 | Op::ToU64, Type::Bool, [flag, ..]) = out.def(a) else {
                return None;
            };
            match (op, constant) {
                (Op::Eq, 1) | (Op::Ne, 0) => Some(flag),
                _ => Some(out.op(Op::Not, Type::Bool, &[flag])),
            }
        }
        _ => None,
    }
}

/// `(x op inner) op outer` is `x op (inner op outer)`, for an associative operation.
fn merge_constants(out: &mut Simplifier, op: Op, ty: Type, a: Value, outer: u64) -> Option<Value> {
    let (x, inner) = out.made_with_constant(a, op, ty)?;
    Some(out.op_with(op, ty, x, op.eval(ty, [inner, outer, 0])))
}

/// `a & kept`.
fn mask(out: &mut Simplifier, ty: Type, a: Value, kept: u64) -> Option<Value> {
    if out.range(a).bits & !kept == 0 {
        return Some(a);
    }
    if let Some(bits) = tables::bits_of_lane(out, a, kept) {
        return Some(bits);
    }
    let Some([x, y, _]) = out.made_by(a, Op::Or, ty) else {
        return merge_constants(out, Op::And, ty, a, kept);
    };

    // The mask may clear one side of an `or` altogether.
    if out.range(y).bits & kept == 0 {
        Some(out.op_with(Op::And, ty, x, kept))
    } else if out.range(x).bits & kept == 0 {
        Some(out.op_with(Op::And, ty, y, kept))
    } else {
        None
    }
}

/// An unsigned `a >> count` that takes a field out of ids that were packed with shifts and ors.
fn extract_field(out: &mut Simplifier, ty: Type, a: Value, count: u64) -> Option<Value> {
    if let Some((x, left)) = out.made_with_constant(a, Op::Shl, ty) {
        let loses_nothing = left < ty.bits().into() && out.range(x).max <= ty.mask() >> left;
        if left == count && !loses_nothing {
            return Some(out.op_with(Op::And, ty, x, ty.mask() >> count));
        }
        let op = if left >= count { Op::Shl } else { Op::Shr };
        return loses_nothing.then(|| out.op_with(op, ty, x, left.abs_diff(count)));
    }

    // A shift always distributes over `or`, but that pays only if it then folds on one side.
    let [x, y, _] = out.made_by(a, Op::Or, ty)?;
    let folds = |part| {
        let vanishes = out.range(part).max >> count == 0;
        let shifted = out.made_with_constant(part, Op::Shl, ty);
        let is_field = shifted.is_some_and(|(_, left)| left >= count);
        vanishes || (is_field && out.range(a).max < PACKED_IDS_END)
    };
    let is_packed = out.range(x).shares_no_bit_with(out.range(y)) && (folds(x) || folds(y));
    if !is_packed {
        return None;
    }
    let parts = [x, y].map(|part| out.op_with(Op::Shr, ty, part, count));
    Some(out.op(Op::Or, ty, &parts))
}

/// `((x >> right) & kept) << left` as at most one shift and a mask. Permuting bytes leaves these.
fn move_field(out: &mut Simplifier, ty: Type, field: Value, left: u64) -> Option<Value> {
    let (shifted, kept) = out.made_with_constant(field, Op::And, ty)?;
    let (x, right) = out.made_with_constant(shifted, Op::Shr, ty)?;

    // An index is better left scaled, since an address takes that in.
    let moves_bytes = left.is_multiple_of(8) && right < ty.bits().into();
    if !moves_bytes {
        return None;
    }
    let op = if left >= right { Op::Shl } else { Op::Shr };
    let moved = out.op_with(op, ty, x, left.abs_diff(right));
    Some(out.op_with(Op::And, ty, moved, (kept & ty.mask() >> right) << left))
}

/// An unsigned `div` or `rem` by a constant.
fn divide(out: &mut Simplifier, op: Op, ty: Type, a: Value, divisor: u64) -> Option<Value> {
    if divisor.is_power_of_two() {
        return Some(match op {
            Op::Div => out.op_with(Op::Shr, ty, a, divisor.ilog2().into()),
            _ => out.op_with(Op::And, ty, a, divisor - 1),
        });
    }
    if ty != Type::U32 || divisor == 0 {
        return None;
    }

    // Granlund and Montgomery's method. The reciprocal has 33 bits, so the top one is added in by
    // halves.
    let log = u64::from(divisor.next_power_of_two().ilog2());
    let reciprocal = (((1 << log) - divisor) << 32) / divisor + 1;
    let high = out.op_with(Op::MulHigh, ty, a, reciprocal);
    let rest = out.op(Op::Sub, ty, &[a, high]);
    let half = out.op_with(Op::Shr, ty, rest, 1);
    let sum = out.op(Op::Add, ty, &[half, high]);
    let quotient = out.op_with(Op::Shr, ty, sum, log - 1);

    let product = out.op_with(Op::Mul, ty, quotient, divisor);
    Some(match op {
        Op::Div => quotient,
        _ => out.op(Op::Sub, ty, &[a, product]),
    })
}
