//! Runs a divergent `if` that only loads and computes under its mask, with no jump, so that no
//! stretch ends there.
//!
//! ```text
//! x = if c { load a[i] } else { 0 }     loaded = load a[i]      in the lanes of c
//!                                       x = select c, loaded, 0
//! ```
//!
//! The mask may be empty. That is harmless, since inactive lanes fault nothing and pure operations
//! show nowhere.

use crate::analysis::cost;
use crate::analysis::index::{goes_to_end, only_goes_to_end};
use crate::analysis::loops::is_plain_load;
use crate::analysis::range::narrowing::PassedTest;
use crate::lower::Lowering;
use crate::options::Optimisation;
use wavejit_ir::{Inst, InstKind, Op, Type, Value};

impl Lowering<'_> {
    /// Lowers `inst` so, if it is such an `if`.
    pub fn try_predicate(&mut self, inst: &Inst) -> bool {
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            return false;
        };

        let is_harmless = |inst: &Inst| is_plain_load(inst) || cost::PREDICATE.admits(inst);
        let is_number = |&result: &Value| self.kernel.type_of(result) != Type::Bool;
        let applies = !self.shapes.is_uniform(*cond)
            && goes_to_end(then, *label)
            && only_goes_to_end(otherwise, *label)
            && then.insts.len() <= cost::PREDICATE.insts
            && then.insts.iter().all(is_harmless)
            && inst.results.iter().all(is_number);
        if !applies || !self.switches.take(Optimisation::Predicate) {
            return false;
        }

        let entry_mask = self.mask;
        let holds = self.mask_of(*cond);
        self.mask = self.b.both(entry_mask, holds);
        let test = PassedTest {
            cond: *cond,
            holds: true,
        };
        self.after_test(Some(test), |this| {
            this.insts(&then.insts);
        });
        self.mask = entry_mask;

        for (position, &result) in inst.results.iter().enumerate() {
            let mut lanes = self.lanes(then.exit.args()[position]);
            if !self.unblended.contains(&result) {
                let (ty, old) = (self.kernel.type_of(result), otherwise.exit.args()[position]);
                let choice = [self.lanes(*cond), lanes, self.lanes(old)];
                lanes = self.b.lane_op(Op::Select, ty, &choice);
            }
            self.define(result, lanes.into());
        }
        true
    }
}
