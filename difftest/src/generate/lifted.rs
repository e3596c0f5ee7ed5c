//! The idioms of lifted machine code, where every lane runs and EXEC is data.

use super::Generator;
use super::address::Pointer;
use super::values::{Known, Spread};
use wavejit_ir::*;

impl Generator {
    /// `value` as a vector instruction would leave it: the lanes outside EXEC hold something else.
    pub fn under_exec(&mut self, value: Value, ty: Type) -> Value {
        let Some(exec) = self.exec.filter(|_| self.rng.u32(..4) > 0) else {
            return value;
        };
        let (exec, old) = (self.b.get(exec), self.operand(ty, Spread::Lane).value);
        self.b.op(Op::Select, ty, &[exec, value, old])
    }

    fn split(&mut self, whole: Value) -> [Value; 2] {
        [Op::ToU32, Op::High].map(|half| self.b.op(half, Type::U64, &[whole]))
    }

    /// A 64-bit sum made of two 32-bit ones.
    pub fn add_with_carry(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = (self.split(a), self.split(b));
        let sum = self.add_halves(a, b, Op::Lt);
        self.b.op(Op::Pack, Type::U32, &sum)
    }

    /// The carry may pass through a scalar register. It is the true one if `carries` is `Lt`.
    fn add_halves(&mut self, a: [Value; 2], b: [Value; 2], carries: Op) -> [Value; 2] {
        let (low, addend) = (
            self.b.op(Op::Add, Type::U32, &[a[0], b[0]]),
            self.pick(&[a[0], b[0]]),
        );
        let mut carry = self.b.op(carries, Type::U32, &[low, addend]);
        if self.geometry.wave_size <= 64 && self.rng.bool() {
            let mask = self.ballot(carry);
            carry = self.lanes_of(mask);
        }
        let (high, carry) = (
            self.b.op(Op::Add, Type::U32, &[a[1], b[1]]),
            self.b.op(Op::ToU32, Type::Bool, &[carry]),
        );
        [low, self.b.op(Op::Add, Type::U32, &[high, carry])]
    }

    /// A 64-bit value put together from registers, in a way that compilers use or in one that only looks so.
    pub fn halves(&mut self) {
        let spread = self.some_spread();
        let mut halves = self.register_pair(spread);
        if self.rng.bool() {
            let (other, carries) = (
                self.register_pair(spread),
                self.pick(&[Op::Lt, Op::Lt, Op::Lt, Op::Le, Op::Gt]),
            );
            halves = self.add_halves(halves, other, carries);
        }
        let mut whole = self.b.op(Op::Pack, Type::U32, &halves);
        if self.one_in(3) {
            let (ty, count) = (self.pick(&[Type::I64, Type::U64]), self.rng.u64(28..35));
            whole = self.with_constant(Op::Shr, ty, whole, count);
        } else if self.one_in(4) {
            let count = self.rng.u64(1..4);
            whole = self.with_constant(Op::Shl, Type::U64, whole, count);
            whole = self.with_constant(Op::And, Type::U64, whole, 0xffff_ffff << 2);
        }
        self.values.push(Known::exact(
            whole,
            Type::U64,
            if spread == Spread::Workgroup {
                Spread::Wave
            } else {
                spread
            },
        ));
    }

    fn register_pair(&mut self, spread: Spread) -> [Value; 2] {
        let choice = self.rng.u32(..8);
        if choice < 3 {
            let whole = self.operand(Type::U64, spread).value;
            let [low, high] = self.split(whole);
            return [
                low,
                if choice == 0 {
                    self.with_constant(Op::And, Type::U32, high, 0xffff)
                } else {
                    high
                },
            ];
        }
        let (word, zero) = (
            self.operand(Type::U32, spread).value,
            self.b.constant(Type::U32, 0),
        );
        match choice {
            3 => [word, zero],
            4 => [zero, word],
            5 => {
                let (ty, count) = self.pick(&[
                    (Type::I32, 31),
                    (Type::I32, 31),
                    (Type::I32, 30),
                    (Type::U32, 31),
                ]);
                [word, self.with_constant(Op::Shr, ty, word, count)]
            }
            // Words of the first two arguments.
            6 => [4, 4 * self.rng.u32(2..4)].map(|end| self.b.load_kernarg(Cell::U32, end - 4)),
            _ => [word, self.operand(Type::U32, spread).value],
        }
    }

    /// The type of a scalar register that holds a mask.
    fn mask_type(&self) -> Type {
        if self.geometry.wave_size <= 32 {
            Type::U32
        } else {
            Type::U64
        }
    }

    fn ballot(&mut self, condition: Value) -> Value {
        let mask = self.b.wave(WaveOp::Ballot, Type::Bool, &[condition]);
        if self.mask_type() == Type::U32 {
            self.b.op(Op::ToU32, Type::U64, &[mask])
        } else {
            mask
        }
    }

    fn lanes_of(&mut self, mask: Value) -> Value {
        let wide = if self.mask_type() == Type::U32 {
            self.b.op(Op::ToU64, Type::U32, &[mask])
        } else {
            mask
        };
        self.b.wave(WaveOp::InverseBallot, Type::U64, &[wide])
    }

    fn exec(&mut self) -> Value {
        self.b
            .get(self.exec.expect("only lifted programs have masks"))
    }

    fn exec_mask(&mut self) -> Value {
        let exec = self.exec();
        self.ballot(exec)
    }

    fn set_exec(&mut self, mask: Value) {
        let lanes = self.lanes_of(mask);
        self.b
            .set(self.exec.expect("only lifted programs have masks"), lanes);
    }

    fn combine(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.b.op(op, self.mask_type(), &[a, b])
    }

    /// The mask of a vector comparison.
    fn compare(&mut self) -> Value {
        let condition = self.condition(Spread::Lane).value;
        self.ballot(condition)
    }

    /// Statements under `mask`, perhaps skipped when it is empty.
    fn masked(&mut self, mask: Value) {
        self.set_exec(mask);
        let skips = self.rng.bool();
        if skips {
            let any = self.with_constant(Op::Ne, self.mask_type(), mask, 0);
            self.b.begin_if(any);
        }
        self.inside(None, false, Spread::Lane);
        if skips {
            self.b.end();
        }
    }

    pub fn masked_branch(&mut self) {
        let (saved, condition) = (self.exec_mask(), self.compare());
        let taken = self.combine(Op::And, saved, condition);
        self.masked(taken);
        if self.one_in(3) {
            let others = self.combine(Op::Xor, saved, taken);
            self.masked(others);
        }
        let now = self.exec_mask();
        let restored = if self.rng.bool() {
            self.combine(Op::Or, now, saved)
        } else {
            saved
        };
        self.set_exec(restored);
    }

    /// A divergent loop: lanes that are done collect in a scalar register and leave EXEC.
    pub fn masked_loop(&mut self) {
        let (ty, rounds, budget) = (
            self.mask_type(),
            self.rounds(Spread::Lane),
            self.rounds_left,
        );
        let (counter, done) = (self.b.var(Type::U32), self.b.var(ty));
        for (var, ty) in [(counter, Type::U32), (done, ty)] {
            let zero = self.b.constant(ty, 0);
            self.b.set(var, zero);
        }
        let (start, registers) = (self.pointer(), [(); 2].map(|()| self.b.var(Type::U32)));
        let first = self.split(start.value);
        registers
            .into_iter()
            .zip(first)
            .for_each(|(var, half)| self.b.set(var, half));

        let label = self.b.begin_loop();
        // A pointer that the loop moves on, in two vector registers.
        let (old, step) = (
            registers.map(|var| self.b.get(var)),
            [4, 0].map(|half| self.b.constant(Type::U32, half)),
        );
        let (new, exec) = (self.add_halves(old, step, Op::Lt), self.exec());
        for ((var, new), old) in registers.into_iter().zip(new).zip(old) {
            let half = self.b.op(Op::Select, Type::U32, &[exec, new, old]);
            self.b.set(var, half);
        }
        let (value, outside) = (self.b.op(Op::Pack, Type::U32, &old), self.pointers.len());
        self.pointers.extend(
            [Pointer {
                value,
                max: start.max + 4 * (rounds.max - 1),
                ..start
            }; 2],
        );
        self.rounds_left /= rounds.max;
        if self.one_in(3) {
            self.assignments();
        } else {
            self.inside(None, false, Spread::Lane);
        }
        self.pointers.truncate(outside);
        let before = self.b.get(counter);
        let mut count = self.with_constant(Op::Add, Type::U32, before, 1);
        if self.rng.bool() {
            let exec = self.exec();
            count = self.b.op(Op::Select, Type::U32, &[exec, count, before]);
        }
        self.b.set(counter, count);
        let is_last = self.b.op(Op::Ge, Type::U32, &[count, rounds.value]);
        let (exec, last, earlier) = (self.exec_mask(), self.ballot(is_last), self.b.get(done));
        let leaving = self.combine(Op::And, exec, last);
        let left = self.combine(Op::Or, earlier, leaving);
        self.b.set(done, left);
        let not_left = self.b.op(Op::Not, ty, &[left]);
        let staying = self.combine(Op::And, exec, not_left);
        self.set_exec(staying);
        let is_empty = if self.one_in(6) {
            self.with_constant(Op::Eq, ty, staying, 0)
        } else {
            let exec = self.exec();
            let any = self.b.wave(WaveOp::Any, Type::Bool, &[exec]);
            self.b.op(Op::Not, Type::Bool, &[any])
        };
        self.b.begin_if(is_empty);
        self.b.break_to(label);
        self.b.end();
        match self.rng.u32(..4) {
            0 => self.assignments(),
            1 => self.inside(None, false, Spread::Lane),
            _ => {}
        }
        self.rounds_left = budget;
        self.b.end();
        let (exec, left) = (self.exec_mask(), self.b.get(done));
        let restored = self.combine(Op::Or, exec, left);
        self.set_exec(restored);
        let count = self.b.get(counter);
        self.values.push(Known {
            used: self.rng.bool(),
            ..Known::exact(count, Type::U32, Spread::Lane)
        });
    }

    /// Plain arithmetic on variables, which is all that many loops do.
    fn assignments(&mut self) {
        let outside = self.values.len();
        (0..self.rng.u32(1..4)).for_each(|_| self.assign());
        self.values.truncate(outside);
    }

    /// Masks mixed with one another and with plain numbers, then seen both as a number and as lanes.
    pub fn mask_arithmetic(&mut self) {
        let (ty, mut mask) = (self.mask_type(), self.compare());
        if self.rng.bool() {
            mask = self.b.op(Op::Not, ty, &[mask]);
        }
        let other = if self.rng.bool() {
            self.exec_mask()
        } else {
            self.operand(ty, Spread::Wave).value
        };
        let op = self.pick(&[Op::And, Op::Or, Op::Xor, Op::Add]);
        let mask = self.combine(op, mask, other);
        let lanes = self.lanes_of(mask);
        self.values
            .push(Known::exact(lanes, Type::Bool, Spread::Lane));
        self.values.push(Known {
            used: self.rng.bool(),
            ..Known::exact(mask, ty, Spread::Wave)
        });
    }
}
