//! Keeps 64-bit integers in 32 bits where their range or their use allows. A vector holds twice as
//! many of those.
//!
//! ```text
//! to_u32 ((to_u64 i) + 7)               i + 7
//! (to_u64 i) < (to_u64 n)               i < n
//! ```
//!
//! The low half of a sum, a product or a bitwise operation depends only on the low halves of its
//! operands. And one kind of extension keeps the order of its operands.

use crate::analysis::index::Def;
use crate::analysis::range::ValueRange;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Type::*, Value};

/// The bits of the low half.
pub const LOW: u64 = u32::MAX as u64;

pub fn low_half(out: &mut Simplifier, value: Value) -> Value {
    out.op(Op::ToU32, U64, &[value])
}

/// The type from which both values are extensions, and their low halves.
pub fn both(out: &mut Simplifier, a: Value, b: Value) -> Option<(Type, [Value; 2])> {
    let extends = |value, ty: Type| {
        let is_extension = |bits| ty.int_value(bits & LOW) as u64 == bits;
        let (_, greatest) = ty.int_range();
        out.made_by(value, Op::ToU64, ty).is_some()
            || out.range(value).max <= greatest as u64
            || out.bits(value).is_some_and(is_extension)
    };
    let fits_both = |&ty: &Type| extends(a, ty) && extends(b, ty);
    let ty = [U32, I32].into_iter().find(fits_both)?;
    Some((ty, [low_half(out, a), low_half(out, b)]))
}

/// `op(args)`, whose range is `range`, with less 64-bit work.
pub fn simplify(
    out: &mut Simplifier,
    op: Op,
    ty: Type,
    args: [Value; 3],
    range: ValueRange,
) -> Option<Value> {
    let [a, b, _] = args;
    if op == Op::ToU64
        && let Some([flag, ..]) = out.made_by(a, Op::ToU32, Bool)
    {
        return Some(out.op(op, Bool, &[flag]));
    }
    if ty.bits() != 64 {
        return None;
    }

    match op {
        Op::ToU32 => match out.def(a) {
            Def::Pure(Op::ToU64, source, [x, ..]) if !source.is_float() => {
                Some(out.op(Op::ToU32, source, &[x]))
            }
            Def::Pure(Op::Pack, _, [low, ..]) => Some(low),
            Def::Pure(op, U64, args) => on_low_halves(out, op, args),
            _ => None,
        },
        Op::High => match out.def(a) {
            Def::Pure(Op::Pack, _, [_, high, _]) => Some(high),
            Def::Pure(Op::ToU64, I32, [x, ..]) => Some(out.op_with(Op::Shr, I32, x, 31)),
            _ => None,
        },
        Op::Eq | Op::Ne | Op::Lt | Op::Le => {
            let (source, halves) = both(out, a, b)?;
            Some(out.op(op, if ty.is_signed() { source } else { U32 }, &halves))
        }
        Op::ToF32 | Op::ToF64 if out.range(a).max <= LOW => {
            let low = low_half(out, a);
            Some(out.op(op, U32, &[low]))
        }
        Op::Shr if out.made_by(a, Op::Pack, U32).is_some() => index_from_high_half(out, ty, a, b),
        Op::And if range.max > LOW => index_by_mask(out, a, b),
        _ if ty == U64 && range.max <= LOW => {
            let low = on_low_halves(out, op, args)?;
            Some(out.op(Op::ToU64, U32, &[low]))
        }
        _ => None,
    }
}

/// Compilers extend and scale an index by shifting it down from the high half: `pack(0, i) >> 30`
/// is `i << 2`.
fn index_from_high_half(
    out: &mut Simplifier,
    ty: Type,
    packed: Value,
    count: Value,
) -> Option<Value> {
    let [low, index, _] = out.made_by(packed, Op::Pack, U32)?;
    let count = out.bits(count)?;
    if out.bits(low) != Some(0) || count > 32 {
        return None;
    }

    let wide = out.op(Op::ToU64, if ty.is_signed() { I32 } else { U32 }, &[index]);
    Some(out.op_with(Op::Shl, U64, wide, 32 - count))
}

/// Or they scale it first, and then mask off what its high half gave: `(x << 2) & (LOW << 2)`.
fn index_by_mask(out: &mut Simplifier, scaled: Value, mask: Value) -> Option<Value> {
    let (x, count) = out.made_with_constant(scaled, Op::Shl, U64)?;
    if count >= 32 || out.bits(mask)? >> count != LOW {
        return None;
    }

    let index = low_half(out, x);
    let wide = out.op(Op::ToU64, U32, &[index]);
    Some(out.op_with(Op::Shl, U64, wide, count))
}

/// The low half of a 64-bit operation, if the low halves of its operands decide it.
fn on_low_halves(out: &mut Simplifier, op: Op, [a, b, _]: [Value; 3]) -> Option<Value> {
    let args = match op {
        Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => {
            [low_half(out, a), low_half(out, b)]
        }
        Op::Shl if out.bits(b)? < 32 => [low_half(out, a), b],
        Op::Shr if out.bits(b)? < 32 && out.range(a).max <= LOW => [low_half(out, a), b],
        _ => return None,
    };
    Some(out.op(op, U32, &args))
}
