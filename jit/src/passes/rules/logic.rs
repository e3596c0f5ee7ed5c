//! Rules for booleans. Their truth tables, in `analysis/boolean.rs`, show that they are right.
//!
//! ```text
//! (m and c) or (m and not c)            m
//! c xor true                            not c
//! m xor (m and c)                       m and not c
//! ```
//!
//! Machine code restores EXEC by an `or` of two masks, which may both have come through a join.
//! If every jump to the join makes that `or` the same value, it is that value.

use crate::analysis::boolean::{Gate, Simplest, simplest};
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type::Bool, Value};

/// How many jumps are looked at for one `or`.
const MAX_JUMPS: u32 = 16;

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
        Simplest::Itself | Simplest::Unknown if gate == Gate::Or => {
            let mut steps_left = MAX_JUMPS;
            union_on_every_jump(out, [a, b], &mut steps_left)
        }
        Simplest::Itself | Simplest::Unknown => None,
    }
}

/// The one value from before a construct that `a or b` is, whichever jump gave it its results.
fn union_on_every_jump(
    out: &mut Simplifier,
    operands: [Value; 2],
    steps_left: &mut u32,
) -> Option<Value> {
    // Values are numbered in program order, so this finds the later construct.
    let later = out.choices.get(&operands[0].max(operands[1]))?;
    let (label, first_inside, jumps) = (later.label, later.first_inside, later.incoming.len());

    let mut union = None;
    for jump in 0..jumps {
        *steps_left = steps_left.checked_sub(1)?;
        let carried = operands.map(|operand| match out.choices.get(&operand) {
            Some(choice) if choice.label == label => choice.incoming[jump],
            _ => operand,
        });
        let here = match simplest(Gate::Or, carried, |value| out.def(value)) {
            Simplest::Constant(holds) => out.constant(Bool, holds.into()),
            Simplest::Part(part) => part,
            Simplest::Itself | Simplest::Unknown => union_on_every_jump(out, carried, steps_left)?,
        };
        if *union.get_or_insert(here) != here {
            return None;
        }
    }
    union.filter(|&union| union.index() < first_inside || out.is_in_prologue(union))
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
