//! Moves the test of a loop past the arithmetic that follows it, and past the update of the loop's parameters.
//!
//! A test ends a block, and every value that crosses it goes through memory and is then copied to its parameter.
//! With the test last, a round is one stretch that updates the parameters in place. Lanes that leave do one round
//! of arithmetic for nothing, which nothing can tell.

use super::Lowering;
use crate::analysis::index::{Side, goes_to_end, target};
use crate::analysis::shape::Shape;
use crate::options::Optimisation;
use crate::plan::Lanes;
use wavejit_ir::*;

/// The most instructions that are run before it is known that they are needed.
const MAX_EARLY: usize = 24;

impl Lowering<'_> {
    /// The position of a test that is worth moving, and the jump by which lanes leave.
    fn late_test<'r>(&self, label: Label, body: &'r Region) -> Option<(usize, &'r Exit)> {
        let is_cheap = |inst: &Inst| match inst.kind {
            InstKind::Pure { op, .. } => {
                !math::is_approximate(op) && !matches!(op, Op::Div | Op::Rem)
            }
            _ => false,
        };
        let at = body.insts.iter().rposition(|inst| !is_cheap(inst))?;
        let InstKind::If {
            label: own,
            then,
            otherwise,
            ..
        } = &body.insts[at].kind
        else {
            return None;
        };
        let stays = |arm: &Region| goes_to_end(arm, *own);
        let leaves = if stays(then) { otherwise } else { then };
        let varies = |inst: &Inst| {
            inst.results
                .iter()
                .any(|&result| self.shapes.shape(result) == Shape::Varying)
        };
        let applies = self.walk.is_none()
            && target(&body.exit) == Some((label, Side::Head))
            && !self.shapes.flow(label).divergent[Side::Head as usize]
            && [then, otherwise].iter().all(|arm| arm.insts.is_empty())
            && stays(then) != stays(otherwise)
            && matches!(leaves.exit, Exit::Break(..))
            && body.insts[at].results.is_empty()
            && body.insts.len() - at <= MAX_EARLY
            && body.insts[..at]
                .iter()
                .rev()
                .take_while(|inst| inst.kind.label().is_none())
                .any(varies);
        applies.then_some((at, &leaves.exit))
    }

    /// Lowers the body of a loop with its test last, if that pays.
    pub fn test_late(&mut self, label: Label, params: &[Value], body: &Region) -> bool {
        let attempt = || self.late_test(label, body);
        let Some((at, exit)) = self.switches.attempt(Optimisation::LateTest, attempt) else {
            return false;
        };
        if !self.insts(&body.insts[..at]) {
            return true;
        }
        self.insts(&body.insts[at + 1..]);
        // What the test needs may be held in the places of the parameters, which are about to change.
        let (test, next) = (&body.insts[at], body.exit.args());
        let mut needed = exit.args().to_vec();
        test.kind.each_operand(|cond| needed.push(cond));
        needed.retain(|&value| !self.index.is_defined_before(value, label));
        let kept: Vec<_> = needed
            .iter()
            .map(|&value| self.keep(value, params, next))
            .collect();
        self.pass(params, next, None);
        needed
            .iter()
            .zip(kept)
            .for_each(|(value, held)| self.values[value.index()] = Some(held));
        if self.insts(std::slice::from_ref(test)) {
            self.jump(label, Side::Head, &[]);
        }
        true
    }

    /// Where `value` will be once the parameters have been given `next`.
    fn keep(
        &mut self,
        value: Value,
        params: &[Value],
        next: &[Value],
    ) -> super::values::LoweredValue {
        let (mut held, ty) = (self.lowered(value).clone(), self.kernel.type_of(value));
        let heir = next
            .iter()
            .position(|&arg| arg == value)
            .map(|at| self.lowered(params[at]).lanes.clone());
        held.lanes = match (held.lanes, heir) {
            (Lanes::Slot(_), Some(heir @ Lanes::Slot(_))) => heir,
            (slot @ Lanes::Slot(_), _) => Lanes::Slot(self.b.copy(ty, slot)),
            (Lanes::Runs(runs, stride), _) => Lanes::Runs(
                runs.iter().map(|&reg| self.b.copy_scalar(reg)).collect(),
                stride,
            ),
            (Lanes::Bits(mask), _) => Lanes::Bits(self.b.copy_scalar(mask)),
        };
        held.mask = held.mask.map(|mask| self.b.copy_scalar(mask));
        held
    }
}
