//! Barriers: whole ones, the two halves that machine code splits them into, and yields.

use super::Generator;
use super::values::Spread;
use wavejit_ir::Barrier;

impl Generator {
    /// A barrier, and an access that may depend on it.
    pub fn barrier(&mut self) {
        if self.one_in(6) {
            // A wave may yield anywhere, with any of its lanes active.
            let how = self.pick(&[Barrier::Yield, Barrier::Idle]);
            self.perhaps_conditional(how);
        } else if self.exec.is_some() || self.one_in(6) {
            self.split_barrier();
        } else if self.reckless && self.one_in(3) {
            let condition = self.condition(Spread::Wave).value;
            self.b.begin_if(condition);
            self.place_barrier(Barrier::Whole);
            self.b.otherwise();
            self.place_barrier(Barrier::Whole);
            self.b.end();
        } else if self.converged || self.reckless {
            self.perhaps_conditional(Barrier::Whole);
        }
        self.access();
    }

    /// Either half may be missing: compilers drop or guard the wait when a workgroup is a single
    /// wave.
    fn split_barrier(&mut self) {
        if !self.one_in(6) {
            self.perhaps_conditional(Barrier::Arrive);
        }
        match self.rng.u32(..6) {
            0 | 1 => self.access(),
            2 if self.statements_left > 0 => self.statement(),
            _ => {}
        }
        // Without an EXEC mask, a wave that waits could meet another at a whole barrier, which is a
        // fault.
        let may_wait = self.exec.is_some() || self.converged || self.reckless;
        if may_wait && !self.one_in(5) {
            self.perhaps_conditional(Barrier::Wait);
        }
    }

    /// `barrier`, now and then under a condition: one that folds, or in machine code one that waves
    /// differ on.
    fn perhaps_conditional(&mut self, barrier: Barrier) {
        let condition = match self.rng.u32(..8) {
            0 => self.foldable_condition(),
            1 if self.exec.is_some() => self.branch_condition(Spread::Wave),
            _ => return self.place_barrier(barrier),
        };
        self.b.begin_if(condition.value);
        self.place_barrier(barrier);
        self.b.end();
    }

    pub fn place_barrier(&mut self, barrier: Barrier) {
        self.new_place("barrier");
        self.b.barrier(barrier);
    }
}
