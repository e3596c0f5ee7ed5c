//! Branches, loops and jumps.

use super::Generator;
use super::address::{Index, Pointer};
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
    pub together: bool,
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
        Known::exact(
            self.b.wave(vote, Type::Bool, &[condition.value]),
            Type::Bool,
            Spread::Wave,
        )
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
        let outside = self.together;
        self.together &= spread == Spread::Workgroup;
        self.enclosing.push(Enclosing {
            label,
            may_continue,
            together: self.together,
        });
        self.statements();
        self.enclosing.pop();
        self.together = outside;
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
        let (label, spread) = (self.b.begin_block(), self.some_spread());
        self.inside(Some(label), false, spread);
        self.b.end();
    }

    /// A number of rounds that the program can afford.
    pub fn rounds(&mut self, spread: Spread) -> Index {
        let max = if self.one_in(12) {
            self.rng.u32(8..300)
        } else {
            self.rng.u32(1..6)
        }
        .min(self.rounds_left);
        if spread == Spread::Workgroup && !self.one_in(4) {
            return Index {
                value: self.uniform(Type::U32, max.into()),
                max,
                spread,
            };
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
            rounds.value = self.b.wave(WaveOp::ReadFirst, Type::U32, &[rounds.value]);
        }
        // The counter never passes its end by more than one step, so only a test for equality sees it wrap.
        let (ty, start, step, test): (_, i64, i64, _) = match self.rng.u32(..12) {
            0 => (Type::I32, -2, 1, Op::Lt),
            1 => (Type::I32, 1, -1, Op::Gt),
            2 => (Type::U32, 3, 4, Op::Lt),
            3 => (Type::U64, (1 << 32) - 2, 1, Op::Lt),
            4 => (Type::U32, self.pick(&[-2, 0, (1 << 31) - 2]), 1, Op::Ne),
            _ => (Type::U32, 0, 1, Op::Lt),
        };
        let (mut end, is_plain) = (rounds.value, (start, step) == (0, 1));
        if !is_plain {
            end = if ty == Type::U64 {
                self.b.op(Op::ToU64, Type::U32, &[end])
            } else {
                end
            };
            end = self.with_constant(Op::Mul, ty, end, step as u64);
            end = self.with_constant(Op::Add, ty, end, start as u64);
        }
        let (counter, start) = (self.b.var(ty), self.b.constant(ty, start as u64));
        self.b.set(counter, start);
        let walker = self.rng.bool().then(|| self.walker());
        // A loop that only reads and adds up has lowerings of its own.
        let reads = self.one_in(3).then(|| {
            let rows: Vec<_> = (0..self.rng.u32(1..4)).map(|_| self.index(500)).collect();
            (self.b.var(Type::U32), rows)
        });
        let total = reads.as_ref().map(|reads| reads.0);
        let (tests_last, counts_first) = (test != Op::Ne && self.one_in(3), self.rng.bool());
        let marks = (
            self.values.len(),
            self.indices.len(),
            self.pointers.len(),
            self.rounds_left,
        );

        let label = self.b.begin_loop();
        let leave_at_end = |this: &mut Self| {
            let count = this.b.get(counter);
            if this.rng.bool() {
                let goes_on = this.b.op(test, ty, &[count, end]);
                this.b.begin_if(goes_on);
                this.b.otherwise();
            } else {
                let opposite = [(Op::Lt, Op::Ge), (Op::Gt, Op::Le)]
                    .into_iter()
                    .find(|pair| pair.0 == test);
                let done = this
                    .b
                    .op(opposite.map_or(Op::Eq, |pair| pair.1), ty, &[count, end]);
                this.b.begin_if(done);
            }
            this.b.break_to(label);
            this.b.end();
        };
        if !tests_last {
            leave_at_end(self);
        }
        let (count, seen) = (
            self.b.get(counter),
            if self.together {
                spread.min(Spread::Wave)
            } else {
                Spread::Wave
            },
        );
        self.values.push(Known {
            used: true,
            ..Known::exact(count, ty, seen)
        });
        if is_plain {
            self.indices.push(Index {
                value: count,
                max: rounds.max - 1,
                spread: seen,
            });
        }
        if let Some(walker) = walker {
            self.walk(walker, rounds.max);
        }
        let next = self.with_constant(Op::Add, ty, count, step as u64);
        if counts_first {
            self.b.set(counter, next);
        }
        self.rounds_left /= rounds.max;
        let body_spread = if self.one_in(3) { Spread::Lane } else { spread };
        if let Some((total, rows)) = reads {
            self.read_into(total, &rows, is_plain.then_some((count, rounds.max)));
        } else {
            self.inside(Some(label), counts_first && !tests_last, body_spread);
        }
        self.b.set(counter, next);
        if tests_last {
            leave_at_end(self);
        }
        self.b.end();

        self.values.truncate(marks.0);
        self.indices.truncate(marks.1);
        self.pointers.truncate(marks.2);
        self.rounds_left = marks.3;
        if let Some(total) = total {
            self.values
                .push(Known::exact(self.b.get(total), Type::U32, Spread::Lane));
        }
        // Lanes leave in different rounds, so a counter that is uniform inside may not be so here.
        if self.one_in(3) {
            self.values
                .push(Known::exact(self.b.get(counter), ty, Spread::Wave));
        }
    }

    /// Two variables that hold pointers.
    fn walker(&mut self) -> [(Var, Pointer); 2] {
        [self.pointer(), self.pointers[0]].map(|pointer| {
            let var = self.b.var(Type::U64);
            self.b.set(var, pointer.value);
            (var, pointer)
        })
    }

    /// Brings a walker's first pointer into scope, and for the next round moves it on or swaps the two.
    fn walk(&mut self, [(var, first), (other, second)]: [(Var, Pointer); 2], rounds: u32) {
        let value = self.b.get(var);
        let pointer = if first.stores[0] == first.stores[1] && self.one_in(4) {
            let swapped = self.b.get(other);
            self.b.set(var, swapped);
            self.b.set(other, value);
            Pointer {
                value,
                stores: [first.stores[0], second.stores[0]],
                ..first
            }
        } else {
            let step = self.pick(&[1, 4, 4, 8, 64]);
            let by = self.uniform(Type::U64, step.into());
            let next = self.b.op(Op::Add, Type::U64, &[value, by]);
            self.b.set(var, next);
            Pointer {
                value,
                max: first.max + step * (rounds - 1),
                ..first
            }
        };
        self.pointers.extend([pointer; 3]);
    }

    /// A conditional `break`, `continue`, `return` or `trap`.
    pub fn jump(&mut self) {
        let spread = self.some_spread();
        let is_whole =
            self.together && spread == Spread::Workgroup || self.reckless || self.exec.is_some();
        let open = self
            .enclosing
            .iter()
            .rev()
            .take_while(|open| open.label.is_some() && (is_whole || !open.together));
        let targets: Vec<_> = open.copied().collect();
        if targets.is_empty() && !self.one_in(3) {
            return self.operation();
        }
        let mut condition = self.branch_condition(spread).value;
        let traps = self.one_in(if self.reckless { 3 } else { 12 });
        if traps && !self.reckless {
            let never = self.never();
            condition = self.b.op(Op::And, Type::Bool, &[condition, never]);
        }
        let marks = (self.values.len(), self.indices.len());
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
        } else if let Enclosing {
            label: Some(label),
            may_continue,
            ..
        } = self.pick(&targets)
        {
            if may_continue && self.rng.bool() {
                self.b.continue_to(label)
            } else {
                self.b.break_to(label)
            }
        }
        self.b.end();
        self.values.truncate(marks.0);
        self.indices.truncate(marks.1);
    }
}
