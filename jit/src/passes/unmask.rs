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
//! such a lane through one round. The loop's selects are left for `simplify`, to which their mask
//! is now a constant.

mod idle_lane;
mod recognise;

use super::rewrite::bare_break;
use super::{Context, Optimised};
use crate::analysis::index::Index;
use crate::options::{Optimisation, Switches};
use recognise::{Definitions, MaskedLoop};
use wavejit_ir::{Exit, Inst, InstKind, Kernel, Loc, Op, Prune, Region, Type, Value, prune};

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if !kernel.whole_waves || !context.switches.allows(Optimisation::Unmask) {
        return false;
    }

    let no = kernel.new_value(Type::Bool);
    let yes = kernel.new_value(Type::Bool);
    let constants = [
        inst(InstKind::Const(0), &[no], Loc::default()),
        inst(InstKind::Const(1), &[yes], Loc::default()),
    ];
    kernel.body.insts.splice(..0, constants);
    let definitions = Definitions {
        index: Index::of(kernel),
        types: kernel.types.clone(),
        no,
        yes,
    };

    // The instructions are taken out, so that the kernel can give new values while they are edited.
    let mut insts = std::mem::take(&mut kernel.body.insts);
    let mut pass = Unmasker {
        kernel,
        switches: context.switches,
        definitions,
        changed: false,
    };
    pass.visit(&mut insts);
    let changed = pass.changed;

    kernel.body.insts = insts;
    prune(kernel, Prune::Everything);
    changed
}

fn inst(kind: InstKind, results: &[Value], loc: Loc) -> Inst {
    Inst {
        kind,
        results: results.into(),
        loc,
    }
}

struct Unmasker<'a> {
    kernel: &'a mut Kernel,
    switches: &'a Switches,
    definitions: Definitions,
    changed: bool,
}

impl Unmasker<'_> {
    /// Unmasks inner loops first.
    fn visit(&mut self, insts: &mut [Inst]) {
        for inst in insts {
            for region in inst.kind.regions_mut() {
                self.visit(&mut region.insts);
            }

            let recognise = || MaskedLoop::of(inst, &self.definitions);
            if let Some(masked) = self.switches.attempt(Optimisation::Unmask, recognise) {
                self.unmask(inst, &masked);
                self.changed = true;
            }
        }
    }

    /// Replaces a loop by a block with its label and its results, which holds the new loop in an
    /// `if`.
    fn unmask(&mut self, whole: &mut Inst, masked: &MaskedLoop) {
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
            otherwise: bare_break(guard, masked.idle_results.clone()),
        };
        let mut insts = vec![inst(entry, &results, loc)];

        // A mask that is on in every lane that entered is restated as logic, which rules can see
        // through.
        for (position, result) in results.iter_mut().enumerate() {
            if on_leaving[position] == yes {
                let either = self.logic(Op::Or, &[first_mask, masked.idle_results[position]], loc);
                *result = either.results[0];
                insts.push(either);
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
    fn break_unless(&mut self, stays: Value, leave: Box<Region>, loc: Loc) -> [Inst; 2] {
        let label = self.kernel.new_label();
        let leaves = self.logic(Op::Not, &[stays], loc);
        let test = InstKind::If {
            label,
            cond: leaves.results[0],
            then: leave,
            otherwise: bare_break(label, Vec::new()),
        };
        [leaves, inst(test, &[], loc)]
    }

    fn logic(&mut self, op: Op, args: &[Value], loc: Loc) -> Inst {
        let kind = InstKind::Pure {
            op,
            ty: Type::Bool,
            args: args.into(),
        };
        inst(kind, &[self.kernel.new_value(Type::Bool)], loc)
    }

    fn new_values_like(&mut self, values: &[Value]) -> Vec<Value> {
        let like = |&value: &Value| self.kernel.new_value(self.kernel.type_of(value));
        values.iter().map(like).collect()
    }
}
