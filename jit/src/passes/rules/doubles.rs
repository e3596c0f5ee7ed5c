//! Keeps a double whole where machine code works on its halves.
//!
//! ```text
//! pack (low x), (high x) ^ sign                     neg x
//! pack (low x), (high x) ^ s                        x ^ (pack 0, s)
//! pack (select c, 0, low x), (select c, k, high x)  select c, (pack 0, k), x
//! ```
//!
//! Each is right half by half. They apply only where a float operation made the halves or uses the
//! whole, so they leave addresses as `pairs` wants them.

use super::narrow::{LOW, low_half};
use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use smallvec::SmallVec;
use wavejit_ir::{Op, Type::*, Value};

/// How many operations may lie between a double and the halves that are packed.
const MAX_DEPTH: u32 = 4;

/// The sign bit, in the high half.
const SIGN: u64 = 1 << 31;

/// `pack(low, high)`, if a float operation made the halves.
pub fn rejoin(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    Search::default().whole(out, low, high, MAX_DEPTH)
}

/// An operation on doubles, if one of them is packed and need not be.
pub fn rejoin_operands(out: &mut Simplifier, op: Op, args: [Value; 3]) -> Option<Value> {
    let mut search = Search {
        is_used_as_double: true,
        ..Search::default()
    };
    let wholes = args.map(|arg| {
        out.made_by(arg, Op::Pack, U32)
            .and_then(|[low, high, _]| search.whole(out, low, high, MAX_DEPTH))
            .unwrap_or(arg)
    });
    (wholes != args).then(|| out.op(op, F64, &wholes[..op.info().operands.len()]))
}

#[derive(Default)]
struct Search {
    is_used_as_double: bool,
    /// The conditions of the high half's selects on the way here, and whether each holds.
    assumed: SmallVec<[(Value, bool); MAX_DEPTH as usize]>,
}

impl Search {
    /// The value with these halves, if it can be made from a double without taking that apart.
    fn whole(
        &mut self,
        out: &mut Simplifier,
        low: Value,
        high: Value,
        depth: u32,
    ) -> Option<Value> {
        match out.def(high) {
            Def::Pure(Op::High, _, [double, ..]) => {
                let is_double = self.is_used_as_double || is_double(out, double, MAX_DEPTH);
                (is_double && low_half(out, double) == low).then_some(double)
            }
            Def::Pure(op @ (Op::And | Op::Or | Op::Xor), U32, [a, b, _]) if depth > 0 => {
                let (double, other) = [(a, b), (b, a)].into_iter().find_map(|(half, other)| {
                    Some((self.whole(out, low, half, depth - 1)?, other))
                })?;
                Some(on_high_half(out, op, double, other))
            }
            Def::Pure(Op::Select, _, [cond, yes, no]) if depth > 0 => {
                let arms = [(yes, true), (no, false)].map(|(high, holds)| {
                    self.assumed.push((cond, holds));
                    let low = self.chosen(out, low);
                    let whole = self.whole(out, low, high, depth - 1);
                    self.assumed.pop();
                    whole.ok_or([low, high])
                });
                if arms.iter().all(Result::is_err) {
                    return None;
                }
                let [yes, no] =
                    arms.map(|arm| arm.unwrap_or_else(|halves| out.op(Op::Pack, U32, &halves)));
                Some(out.op(Op::Select, U64, &[cond, yes, no]))
            }
            _ => None,
        }
    }

    /// The arm of a select that the assumptions choose. Compilers make one select of two that have
    /// the same low half, so its condition may be logic on theirs.
    fn chosen(&self, out: &Simplifier, value: Value) -> Value {
        let Def::Pure(Op::Select, _, [cond, yes, no]) = out.def(value) else {
            return value;
        };
        match self.decide(out, cond, MAX_DEPTH) {
            Some(true) => yes,
            Some(false) => no,
            None => value,
        }
    }

    fn decide(&self, out: &Simplifier, flag: Value, depth: u32) -> Option<bool> {
        if let Some(&(_, holds)) = self.assumed.iter().find(|&&(cond, _)| cond == flag) {
            return Some(holds);
        }
        let Def::Pure(op, Bool, [a, b, _]) = out.def(flag) else {
            return None;
        };
        let depth = depth.checked_sub(1)?;
        let first = self.decide(out, a, depth);
        match op {
            Op::Not => first.map(|holds| !holds),
            Op::And | Op::Or => {
                let (second, decisive) = (self.decide(out, b, depth), Some(op == Op::Or));
                if first == decisive || second == decisive {
                    decisive
                } else {
                    first.and(second)
                }
            }
            _ => None,
        }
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
