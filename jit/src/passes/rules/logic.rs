//! Rules for booleans. Their truth tables, in `analysis/boolean.rs`, show that they are right.
//!
//! ```text
//! (m and c) or (m and not c)            m
//! c xor true                            not c
//! m xor (m and c)                       m and not c
//! ```

use crate::analysis::boolean::{Gate, Simplest, simplest};
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type::Bool, Value};

pub fn simplify(out: &mut Simplifier, gate: Gate, a: Value, b: Value) -> Option<Value> {
    match simplest(gate, [a, b], |value| out.def(value)) {
        Simplest::Constant(holds) => Some(out.constant(Bool, holds.into())),
        Simplest::Part(part) => Some(part),
        Simplest::Itself if gate == Gate::Xor => {
            if out.bits(b) == Some(1) {
                return Some(out.op(Op::Not, Bool, &[a]));
            }
            rest_of_mask(out, b, a).or_else(|| rest_of_mask(out, a, b))
        }
        Simplest::Itself | Simplest::Unknown => None,
    }
}

/// The lanes of `whole` that `part` leaves out, if that was narrowed from it. This is the mask of
/// an `else`.
fn rest_of_mask(out: &mut Simplifier, whole: Value, part: Value) -> Option<Value> {
    let cond = match out.made_by(part, Op::And, Bool)? {
        [x, y, _] if x == whole => y,
        [x, y, _] if y == whole => x,
        _ => return None,
    };
    let inverse = out.op(Op::Not, Bool, &[cond]);
    Some(out.op(Op::And, Bool, &[whole, inverse]))
}
