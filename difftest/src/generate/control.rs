//! Branches, blocks and jumps.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::*;

/// A construct that the generator is inside.
#[derive(Clone, Copy)]
pub struct Enclosing {
    /// None where no jump may cross, because EXEC must be restored at the end.
    pub label: Option<Label>,
    /// Whether it is a loop that has already counted this round.
    pub may_continue: bool,
    /// Whether it may hold barriers, so that only the whole workgroup may jump out of it.
    pub converged: bool,
}

impl Generator {
    /// A condition for a real branch. In machine code those are the same in the whole wave.
    pub fn branch_condition(&mut self, spread: Spread) -> Known {
        if self.one_in(10) {
            return self.foldable_condition();
        }
        let condition = self.condition(spread);
        if self.exec.is_none() || condition.spread == Spread::Workgroup {
            return condition;
        }
        let vote = self.pick(&[WaveOp::Any, WaveOp::All]);
        let voted = self.b.wave(vote, Type::Bool, &[condition.value]);
        Known::exact(voted, Type::Bool, Spread::Wave)
    }

    /// A condition that holds in no lane, though the JIT may be unable to tell.
    pub fn never(&mut self) -> Value {
        let spread = self.some_spread();
        let index = self.small_index(spread);
        let max = self.uniform(Type::U32, index.max.into());
        self.b.op(Op::Gt, Type::U32, &[index.value, max])
    }

    /// The statements of a construct, which the workgroup enters as one if `spread` says so.
    pub fn inside(&mut self, label: Option<Label>, may_continue: bool, spread: Spread) {
        let outside = self.converged;
        self.converged &= spread == Spread::Workgroup;
        self.enclosing.push(Enclosing {
            label,
            may_continue,
            converged: self.converged,
        });
        self.statements();
        self.enclosing.pop();
        self.converged = outside;
    }

    pub fn branch(&mut self) {
        let spread = self.some_spread();
        let condition = self.branch_condition(spread);
        let label = self.b.begin_if(condition.value);
        self.inside(Some(label), false, spread);
        if self.one_in(3) {
            self.b.otherwise();
            self.inside(Some(label), false, spread);
        }
        self.b.end();
    }

    pub fn block(&mut self) {
        let label = self.b.begin_block();
        let spread = self.some_spread();
        self.inside(Some(label), false, spread);
        self.b.end();
    }

    /// The constructs that a jump on a condition of `spread` may leave, innermost first.
    fn jump_targets(&self, spread: Spread) -> Vec<Enclosing> {
        let all_jump = self.converged && spread == Spread::Workgroup;
        let may_skip_barriers = all_jump || self.reckless || self.exec.is_some();

        let mut targets = Vec::new();
        for &construct in self.enclosing.iter().rev() {
            if construct.label.is_none() || (construct.converged && !may_skip_barriers) {
                break;
            }
            targets.push(construct);
        }
        targets
    }

    /// A conditional `break`, `continue`, `return` or `trap`.
    pub fn jump(&mut self) {
        let spread = self.some_spread();
        let targets = self.jump_targets(spread);
        if targets.is_empty() && !self.one_in(3) {
            self.operation();
            return;
        }

        // Only a reckless program may reach its traps.
        let mut condition = self.branch_condition(spread).value;
        let traps = self.one_in(if self.reckless { 3 } else { 12 });
        if traps && !self.reckless {
            let never = self.never();
            condition = self.b.op(Op::And, Type::Bool, &[condition, never]);
        }

        let outside = self.scope_mark();
        self.b.begin_if(condition);
        if self.rng.bool() {
            self.assign();
        }
        if traps {
            self.new_place("trap");
            self.b.trap(TrapKind::Trap, "");
        } else if targets.is_empty() || self.one_in(8) {
            self.store_digest();
            self.b.ret();
        } else {
            let target = self.pick(&targets);
            let label = target.label.expect("a jump's targets have labels");
            if target.may_continue && self.rng.bool() {
                self.b.continue_to(label);
            } else {
                self.b.break_to(label);
            }
        }
        self.b.end();
        self.leave_scope(outside);
    }
}
