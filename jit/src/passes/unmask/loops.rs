//! Turns the divergent loops of a program for a whole wave, which every lane runs until a mask is
//! empty, into loops that lanes leave.
//!
//! ```text
//! loop(mask = first) {                  if first {
//!   ...                                   loop {
//!   if not any(stays) { break }             ...                    with `mask` true
//!   ...                                     if not stays { break }
//!   continue(mask = stays)                  ...
//! }                                     } }
//! ```
//!
//! That is right if a lane whose bit is off only idles: it touches no memory, changes no vote, and
//! keeps the values that the loop ends with. `recognise` shows this, with `idle_lane` to follow
//! such a lane through one round.

use super::idle_lane::Term;
use super::recognise::{IdleResult, MaskedLoop};
use super::{Unmasker, inst};
use crate::passes::rewrite::bare_break;
use wavejit_ir::{Exit, Inst, InstKind, Loc, Op, Region, Type, Value};

impl Unmasker<'_, '_> {
    /// Replaces a loop by a block with its label and its results, which holds the new loop in an
    /// `if`.
    pub(super) fn unmask_loop(&mut self, whole: &mut Inst, masked: &MaskedLoop) {
        let InstKind::Loop {
            label: outer,
            params,
            mut init,
            mut body,
        } = std::mem::replace(&mut whole.kind, InstKind::Const(0))
        else {
            unreachable!("only loops are recognised")
        };
        let (loc, yes) = (whole.loc, self.definitions.yes);
        let guard = self.kernel.new_label();
        let label = self.kernel.new_label();

        // Only the lanes of the first mask enter, and each goes round again only while its own bit
        // is on.
        let first_mask = std::mem::replace(&mut init[masked.mask_position], yes);
        let on_staying = self.decided(masked, body.exit.args(), true);
        let on_leaving = self.decided(masked, masked.exit.args(), false);
        body.exit = Exit::Continue(label, on_staying);
        let test = self.break_unless(masked.stays, bare_break(label, on_leaving.clone()), loc);
        body.insts
            .splice(masked.test_position..=masked.test_position, test);

        // The other lanes get what the old loop would have left them with.
        let mut insts = Vec::new();
        let mut idle_results = Vec::new();
        for result in &masked.idle_results {
            idle_results.push(match *result {
                IdleResult::Value(value) => value,
                IdleResult::Term(Term { op, ty, args }) => {
                    self.pure(&mut insts, op, ty, &args[..op.info().operands.len()], loc)
                }
            });
        }
        let loop_results = self.new_values_like(&on_leaving);
        let mut results = self.new_values_like(&on_leaving);
        let new_loop = InstKind::Loop {
            label,
            params,
            init,
            body,
        };
        let entry = InstKind::If {
            label: guard,
            cond: first_mask,
            then: Box::new(Region {
                insts: vec![inst(new_loop, &loop_results, loc)],
                exit: Exit::Break(guard, loop_results),
            }),
            otherwise: bare_break(guard, idle_results.clone()),
        };
        insts.push(inst(entry, &results, loc));

        // A mask that is on in every lane that entered is restated as logic, which rules can see
        // through.
        for (position, result) in results.iter_mut().enumerate() {
            if on_leaving[position] == yes {
                let either = [first_mask, idle_results[position]];
                *result = self.pure(&mut insts, Op::Or, Type::Bool, &either, loc);
            }
        }

        let mut exit = masked.exit.clone();
        exit.args_mut().copy_from_slice(&results);
        whole.kind = InstKind::Block {
            label: outer,
            body: Box::new(Region { insts, exit }),
        };
    }

    /// What a jump carries in a lane that is known to stay, or known to leave.
    fn decided(&self, masked: &MaskedLoop, args: &[Value], stays: bool) -> Vec<Value> {
        let decide = |&arg: &Value| {
            if arg == masked.stays {
                self.definitions.constant(stays)
            } else if Some(arg) == masked.has_left {
                self.definitions.constant(!stays)
            } else {
                arg
            }
        };
        args.iter().map(decide).collect()
    }

    /// The instructions of `if not stays { leave }`.
    fn break_unless(&mut self, stays: Value, leave: Box<Region>, loc: Loc) -> Vec<Inst> {
        let label = self.kernel.new_label();
        let mut insts = Vec::new();
        let test = InstKind::If {
            label,
            cond: self.pure(&mut insts, Op::Not, Type::Bool, &[stays], loc),
            then: leave,
            otherwise: bare_break(label, Vec::new()),
        };
        insts.push(inst(test, &[], loc));
        insts
    }

    fn new_values_like(&mut self, values: &[Value]) -> Vec<Value> {
        let like = |&value: &Value| self.kernel.new_value(self.kernel.type_of(value));
        values.iter().map(like).collect()
    }
}
