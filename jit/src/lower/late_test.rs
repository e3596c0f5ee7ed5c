//! Moves the test of a loop past the arithmetic that follows it, and past the update of the loop's
//! parameters.
//!
//! ```text
//! loop(x) {                             loop(x) {
//!   done = x * x > 4                      done = x * x > 4
//!   if done { break }                     x = x * x + c
//!   continue(x * x + c)                   if done { break }
//! }                                     }
//! ```
//!
//! A test ends a block, and every value that crosses it goes through memory and is then copied to
//! its parameter. With the test last, a round is one stretch that updates the parameters in place.
//! Lanes that leave do one round of arithmetic for nothing, which nothing can tell.

use super::Lowering;
use super::values::LoweredValue;
use crate::analysis::cost;
use crate::analysis::index::Side;
use crate::analysis::loops::{Loop, Test};
use crate::options::Optimisation;
use crate::plan::Lanes;
use wavejit_ir::{Exit, Inst, Value};

impl Lowering<'_> {
    /// Lowers the body of a loop with its test last, if that pays.
    pub fn try_late_test(&mut self, lp: Loop) -> bool {
        let find = || self.test_to_move(lp);
        let Some(test) = self.switches.attempt(Optimisation::LateTest, find) else {
            return false;
        };
        if !self.insts(lp.before(&test)) {
            return true;
        }
        self.insts(lp.after(&test));

        // What the test needs may be held in the places of the parameters, which are about to
        // change.
        let mut needed = test.exit.map(Exit::args).unwrap_or_default().to_vec();
        needed.push(test.cond);
        needed.retain(|&value| !self.index.is_defined_before(value, lp.label));
        let kept: Vec<_> = needed.iter().map(|&value| self.keep(value, lp)).collect();
        self.assign_phis(lp.params, lp.body.exit.args(), None);
        for (value, lowered) in needed.into_iter().zip(kept) {
            self.values[value.index()] = Some(lowered);
        }

        if self.insts(&lp.body.insts[test.position..=test.position]) {
            self.jump(lp.label, Side::Head, &[]);
        }
        true
    }

    /// The loop's last test, if it is worth moving.
    fn test_to_move<'k>(&self, lp: Loop<'k>) -> Option<Test<'k>> {
        // Lanes that wait at the head would lose their parameters, and a single lane has no
        // stretches to join.
        let has_waiting_lanes = self.shapes.flow(lp.label).is_divergent(Side::Head);
        if lp.next().is_none() || has_waiting_lanes || self.walk.is_some() {
            return None;
        }

        let budget = cost::LATE_TEST;
        let insts = &lp.body.insts;
        let test = lp.test_at(insts.iter().rposition(|inst| !budget.admits(inst))?)?;
        if test.exit.is_none() || insts.len() - test.position > budget.insts {
            return None;
        }

        // There must be a stretch before the test for the arithmetic to join.
        let is_straight = |inst: &&Inst| inst.kind.label().is_none();
        let same_block = lp.before(&test).iter().rev().take_while(is_straight);
        let mut results = same_block.flat_map(|inst| &inst.results);
        let has_stretch = results.any(|&result| self.shapes.is_varying(result));
        has_stretch.then_some(test)
    }

    /// Where `value` will be once the parameters have been given their next values.
    fn keep(&mut self, value: Value, lp: Loop) -> LoweredValue {
        let mut lowered = self.lowered(value).clone();
        let position = lp.body.exit.args().iter().position(|&arg| arg == value);
        let param = position.map(|position| self.lowered(lp.params[position]).lanes.clone());

        lowered.lanes = match (lowered.lanes, param) {
            // It is about to be moved to a parameter anyway.
            (Lanes::Slot(_), Some(param @ Lanes::Slot(_))) => param,
            (slot @ Lanes::Slot(_), _) => {
                Lanes::Slot(self.b.copy(self.kernel.type_of(value), slot))
            }
            (Lanes::Runs(runs, stride), _) => {
                let copies = runs.iter().map(|&reg| self.b.copy_scalar(reg));
                Lanes::Runs(copies.collect(), stride)
            }
            (Lanes::Bits(mask), _) => Lanes::Bits(self.b.copy_scalar(mask)),
        };
        lowered.mask = lowered.mask.map(|mask| self.b.copy_scalar(mask));
        lowered
    }
}
