//! Counted loops, and the pointers that they move.

use super::Generator;
use super::address::{Index, Pointer};
use super::values::{Known, Spread};
use wavejit_ir::*;

/// The furthest element at which a row of a [`Reduction`] starts.
const MAX_ROW_START: u32 = 500;

/// A loop's induction variable. The loop goes on while `test` holds of it and `end`.
#[derive(Clone, Copy)]
struct Counter {
    var: Var,
    ty: Type,
    step: i64,
    test: Op,
    end: Value,
    /// Whether it counts 0, 1, 2 and so on, and can thus serve as an index.
    is_index: bool,
}

/// The body of a loop that only reads and adds up. Such loops have lowerings of their own.
struct Reduction {
    total: Var,
    rows: Vec<Index>,
}

#[derive(Clone, Copy)]
struct PointerVariable {
    var: Var,
    /// What it holds before the loop.
    initial: Pointer,
}

impl Generator {
    /// A number of rounds that the program can afford.
    pub fn rounds(&mut self, spread: Spread) -> Index {
        let wanted = if self.one_in(12) {
            self.rng.u32(8..300)
        } else {
            self.rng.u32(1..6)
        };
        let max = wanted.min(self.rounds_left);

        if spread == Spread::Workgroup && !self.one_in(4) {
            let value = self.uniform(Type::U32, max.into());
            return Index { value, max, spread };
        }
        self.scattered_index(max, spread)
    }

    /// A loop whose counter runs from a start to an end, tested before or after each round.
    pub fn counted_loop(&mut self) {
        let spread = if self.rng.bool() {
            Spread::Workgroup
        } else {
            self.some_spread()
        };
        let mut rounds = self.rounds(spread);
        if self.exec.is_some() && spread != Spread::Workgroup {
            // In machine code a real branch is the same in the whole wave.
            rounds.value = self.b.wave(WaveOp::ReadFirst, Type::U32, &[rounds.value]);
        }

        let counter = self.counter(rounds.value);
        let pointers = if self.rng.bool() {
            Some(self.pointer_variables())
        } else {
            None
        };
        let reduction = if self.one_in(3) {
            Some(self.reduction())
        } else {
            None
        };
        let tests_last = counter.test != Op::Ne && self.one_in(3);
        let counts_first = self.rng.bool();

        // The head of a round brings the counter and a pointer into scope.
        let outside = self.scope_mark();
        let label = self.b.begin_loop();
        if !tests_last {
            self.break_at_end(counter, label);
        }
        let count = self.b.get(counter.var);
        let count_spread = if self.converged {
            spread.min(Spread::Wave)
        } else {
            Spread::Wave
        };
        self.values
            .push(Known::exact(count, counter.ty, count_spread).mark_used());
        let index = counter.is_index.then_some(Index {
            value: count,
            max: rounds.max - 1,
            spread: count_spread,
        });
        if let Some(index) = index {
            self.indices.push(index);
        }
        if let Some(pointers) = pointers {
            self.step_pointers(pointers, rounds.max);
        }
        let next = self.with_constant(Op::Add, counter.ty, count, counter.step as u64);
        if counts_first {
            self.b.set(counter.var, next);
        }

        // The body. A `continue` that skipped the count or the test would make the loop endless.
        let budget = self.rounds_left;
        self.rounds_left /= rounds.max;
        let body_spread = if self.one_in(3) { Spread::Lane } else { spread };
        match &reduction {
            Some(reduction) => self.read_into(reduction.total, &reduction.rows, index),
            None => self.inside(Some(label), counts_first && !tests_last, body_spread),
        }
        self.rounds_left = budget;

        self.b.set(counter.var, next);
        if tests_last {
            self.break_at_end(counter, label);
        }
        self.b.end();
        self.leave_scope(outside);

        if let Some(reduction) = reduction {
            let total = self.b.get(reduction.total);
            self.values
                .push(Known::exact(total, Type::U32, Spread::Lane));
        }
        // Lanes leave in different rounds, so a counter that is uniform inside may not be so here.
        if self.one_in(3) {
            let count = self.b.get(counter.var);
            self.values
                .push(Known::exact(count, counter.ty, Spread::Wave));
        }
    }

    /// A counter that is `rounds` steps from its end.
    fn counter(&mut self, rounds: Value) -> Counter {
        // It never passes its end by more than one step, so only a test for equality sees it wrap.
        let (ty, start, step, test): (_, i64, i64, _) = match self.rng.u32(..12) {
            0 => (Type::I32, -2, 1, Op::Lt),
            1 => (Type::I32, 1, -1, Op::Gt),
            2 => (Type::U32, 3, 4, Op::Lt),
            3 => (Type::U64, (1 << 32) - 2, 1, Op::Lt),
            4 => (Type::U32, self.pick(&[-2, 0, (1 << 31) - 2]), 1, Op::Ne),
            _ => (Type::U32, 0, 1, Op::Lt),
        };
        let is_index = start == 0 && step == 1;

        let mut end = rounds;
        if !is_index {
            if ty == Type::U64 {
                end = self.b.op(Op::ToU64, Type::U32, &[end]);
            }
            end = self.with_constant(Op::Mul, ty, end, step as u64);
            end = self.with_constant(Op::Add, ty, end, start as u64);
        }

        let var = self.b.var(ty);
        let start = self.b.constant(ty, start as u64);
        self.b.set(var, start);
        Counter {
            var,
            ty,
            step,
            test,
            end,
            is_index,
        }
    }

    /// The loop's test, as the `else` of going on or as the `then` of being done.
    fn break_at_end(&mut self, counter: Counter, label: Label) {
        let operands = [self.b.get(counter.var), counter.end];
        if self.rng.bool() {
            let goes_on = self.b.op(counter.test, counter.ty, &operands);
            self.b.begin_if(goes_on);
            self.b.otherwise();
        } else {
            let opposite = match counter.test {
                Op::Lt => Op::Ge,
                Op::Gt => Op::Le,
                _ => Op::Eq,
            };
            let is_done = self.b.op(opposite, counter.ty, &operands);
            self.b.begin_if(is_done);
        }
        self.b.break_to(label);
        self.b.end();
    }

    fn reduction(&mut self) -> Reduction {
        let mut rows = Vec::new();
        for _ in 0..self.rng.u32(1..4) {
            rows.push(self.index(MAX_ROW_START));
        }
        Reduction {
            total: self.b.var(Type::U32),
            rows,
        }
    }

    fn pointer_variables(&mut self) -> [PointerVariable; 2] {
        [self.pointer(), self.pointers[0]].map(|initial| {
            let var = self.b.var(Type::U64);
            self.b.set(var, initial.value);
            PointerVariable { var, initial }
        })
    }

    /// Brings the first pointer into scope, and for the next round swaps the two or moves it on.
    fn step_pointers(&mut self, [first, second]: [PointerVariable; 2], rounds: u32) {
        let value = self.b.get(first.var);
        let mut pointer = Pointer {
            value,
            ..first.initial
        };

        if pointer.has_one_object() && self.one_in(4) {
            let other = self.b.get(second.var);
            self.b.set(first.var, other);
            self.b.set(second.var, value);
            pointer.objects[1] = second.initial.objects[0];
        } else {
            let step = self.pick(&[1, 4, 4, 8, 64]);
            let by = self.uniform(Type::U64, step.into());
            let next = self.b.op(Op::Add, Type::U64, &[value, by]);
            self.b.set(first.var, next);
            pointer.max += step * (rounds - 1);
        }

        // With several copies in scope, it is likely to be picked.
        self.pointers.extend([pointer; 3]);
    }
}
