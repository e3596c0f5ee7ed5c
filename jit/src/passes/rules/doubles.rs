//! Keeps a double whole where machine code works on its halves.
//!
//! ```text
//! pack (low x), (high x) ^ sign                     neg x
//! pack (low x), (high x) ^ s                        x ^ (pack 0, s)
//! pack (select c, 0, low x), (select c, k, high x)  select c, (pack 0, k), x
//! ```
//!
//! Each is right half by half. They apply only where a float operation made the halves, so they
//! leave addresses as `pairs` wants them.

use super::narrow::{LOW, low_half};
use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type::*, Value};

/// How many operations may lie between a double and the halves that are packed.
const MAX_DEPTH: u32 = 3;

/// The sign bit, in the high half.
const SIGN: u64 = 1 << 31;

pub fn rejoin(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    whole(out, low, high, MAX_DEPTH)
}

/// The value with these halves, if it can be made from a double without taking that apart.
fn whole(out: &mut Simplifier, low: Value, high: Value, depth: u32) -> Option<Value> {
    match out.def(high) {
        Def::Pure(Op::High, _, [double, ..]) => {
            let is_whole = is_double(out, double, MAX_DEPTH) && low_half(out, double) == low;
            is_whole.then_some(double)
        }
        Def::Pure(op @ (Op::And | Op::Or | Op::Xor), U32, [a, b, _]) if depth > 0 => {
            let (double, other) = [(a, b), (b, a)]
                .into_iter()
                .find_map(|(half, other)| Some((whole(out, low, half, depth - 1)?, other)))?;
            Some(on_high_half(out, op, double, other))
        }
        Def::Pure(Op::Select, _, [cond, yes, no]) if depth > 0 => {
            let (low_yes, low_no) = match out.def(low) {
                Def::Pure(Op::Select, _, [own, yes, no]) if own == cond => (yes, no),
                _ => (low, low),
            };
            let arms = [[low_yes, yes], [low_no, no]];
            let wholes = arms.map(|[low, high]| whole(out, low, high, depth - 1));
            wholes[0].or(wholes[1])?;

            let [yes, no] =
                [0, 1].map(|arm| wholes[arm].unwrap_or_else(|| out.op(Op::Pack, U32, &arms[arm])));
            Some(out.op(Op::Select, U64, &[cond, yes, no]))
        }
        _ => None,
    }
}

/// A bitwise operation of a double's high half and `other`.
fn on_high_half(out: &mut Simplifier, op: Op, double: Value, other: Value) -> Value {
    match (op, out.bits(other)) {
        (Op::Xor, Some(SIGN)) => out.op(Op::Neg, F64, &[double]),
        (Op::And, Some(mask)) if mask == SIGN - 1 => out.op(Op::Abs, F64, &[double]),
        _ => {
            let identity = out.constant(U32, if op == Op::And { LOW } else { 0 });
            let wide = out.op(Op::Pack, U32, &[identity, other]);
            out.op(op, U64, &[double, wide])
        }
    }
}

fn is_double(out: &Simplifier, value: Value, depth: u32) -> bool {
    match out.def(value) {
        Def::Pure(op, ty, _) if op.result_type(ty) == F64 => true,
        Def::Pure(Op::Select | Op::And | Op::Or | Op::Xor, U64, args) if depth > 0 => {
            args.iter().any(|&arg| is_double(out, arg, depth - 1))
        }
        _ => false,
    }
}
