//! The idioms of lifted machine code, where every lane runs and EXEC is data.

use super::Generator;
use super::address::Pointer;
use super::values::{Known, Spread};
use wavejit_ir::*;

/// The bytes by which a divergent loop moves its pointer in each round.
const POINTER_STEP: u32 = 4;

impl Generator {
    /// `value` as a vector instruction would leave it: the lanes outside EXEC hold something else.
    pub fn under_exec(&mut self, value: Value, ty: Type) -> Value {
        if self.exec.is_none() || self.one_in(4) {
            return value;
        }
        let exec = self.exec();
        let old = self.operand(ty, Spread::Lane).value;
        self.b.op(Op::Select, ty, &[exec, value, old])
    }

    /// The low and the high half, which is the order of all pairs here.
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
        let low = self.b.op(Op::Add, Type::U32, &[a[0], b[0]]);

        // A sum has wrapped if it is less than either addend.
        let addend = self.pick(&[a[0], b[0]]);
        let mut carry = self.b.op(carries, Type::U32, &[low, addend]);
        if self.geometry.wave_size <= 64 && self.rng.bool() {
            let mask = self.ballot(carry);
            carry = self.lanes_of(mask);
        }

        let high = self.b.op(Op::Add, Type::U32, &[a[1], b[1]]);
        let carry = self.b.op(Op::ToU32, Type::Bool, &[carry]);
        [low, self.b.op(Op::Add, Type::U32, &[high, carry])]
    }

    /// A 64-bit value put together from registers, in a way that compilers use or in one that only
    /// looks so.
    pub fn halves(&mut self) {
        let spread = self.some_spread();
        let mut halves = self.register_pair(spread);
        if self.rng.bool() {
            let other = self.register_pair(spread);
            let carries = self.pick(&[Op::Lt, Op::Lt, Op::Lt, Op::Le, Op::Gt]);
            halves = self.add_halves(halves, other, carries);
        }

        // Compilers scale an index by shifting such a pair down by about 32, or up and masking it.
        let mut whole = self.b.op(Op::Pack, Type::U32, &halves);
        if self.one_in(3) {
            let ty = self.pick(&[Type::I64, Type::U64]);
            let count = self.rng.u64(28..35);
            whole = self.with_constant(Op::Shr, ty, whole, count);
        } else if self.one_in(4) {
            let count = self.rng.u64(1..4);
            whole = self.with_constant(Op::Shl, Type::U64, whole, count);
            whole = self.with_constant(Op::And, Type::U64, whole, 0xffff_ffff << 2);
        }
        self.values
            .push(Known::exact(whole, Type::U64, spread.max(Spread::Wave)));
    }

    fn register_pair(&mut self, spread: Spread) -> [Value; 2] {
        let choice = self.rng.u32(..8);

        // The halves of one value, perhaps cut to the 48 bits of an address.
        if choice < 3 {
            let whole = self.operand(Type::U64, spread).value;
            let [low, mut high] = self.split(whole);
            if choice == 0 {
                high = self.with_constant(Op::And, Type::U32, high, 0xffff);
            }
            return [low, high];
        }

        let word = self.operand(Type::U32, spread).value;
        let zero = self.b.constant(Type::U32, 0);
        match choice {
            3 => [word, zero],
            4 => [zero, word],
            // A sign extension, or a near miss.
            5 => {
                let (ty, count) = self.pick(&[
                    (Type::I32, 31),
                    (Type::I32, 31),
                    (Type::I32, 30),
                    (Type::U32, 31),
                ]);
                [word, self.with_constant(Op::Shr, ty, word, count)]
            }
            // The first word of the arguments, with the next one or the one after.
            6 => {
                let high_offset = 4 * (self.rng.u32(2..4) - 1);
                [0, high_offset].map(|offset| self.b.load_kernarg(Cell::U32, offset))
            }
            _ => [word, self.operand(Type::U32, spread).value],
        }
    }

    /// The type of a scalar register that holds a mask.
    pub fn mask_type(&self) -> Type {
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

    pub fn exec(&mut self) -> Value {
        self.b
            .get(self.exec.expect("only lifted programs have masks"))
    }

    pub fn exec_mask(&mut self) -> Value {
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
        match self.rng.u32(..8) {
            0..4 => self.skipped_statements(),
            4 => {
                let any = self.with_constant(Op::Ne, self.mask_type(), mask, 0);
                self.b.begin_if(any);
                self.inside(None, false, Spread::Lane);
                self.b.end();
            }
            _ => self.inside(None, false, Spread::Lane),
        }
    }

    /// A divergent `if`, perhaps with an `else`: both sides run, each with its part of EXEC.
    pub fn masked_branch(&mut self) {
        let saved = self.exec_mask();
        let condition = self.compare();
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
        let rounds = self.rounds(Spread::Lane);
        let counter = self.b.var(Type::U32);
        let done = self.b.var(self.mask_type());
        for (var, ty) in [(counter, Type::U32), (done, self.mask_type())] {
            let zero = self.b.constant(ty, 0);
            self.b.set(var, zero);
        }

        // A pointer that the loop moves on, in two vector registers.
        let start = self.pointer();
        let registers = [self.b.var(Type::U32), self.b.var(Type::U32)];
        for (var, half) in registers.into_iter().zip(self.split(start.value)) {
            self.b.set(var, half);
        }

        let label = self.b.begin_loop();
        let budget = self.rounds_left;
        self.rounds_left /= rounds.max;

        // The body has that pointer in scope twice, so that it is likely to be picked.
        let pointer = Pointer {
            value: self.step_register_pair(registers),
            max: start.max + POINTER_STEP * (rounds.max - 1),
            ..start
        };
        let outside = self.pointers.len();
        self.pointers.extend([pointer; 2]);
        if self.one_in(3) {
            self.tame_statements();
        } else {
            self.inside(None, false, Spread::Lane);
        }
        self.pointers.truncate(outside);

        let is_last = self.count_round(counter, rounds.value);
        self.retire_lanes(is_last, done, label);

        // More may follow the test, for the lanes that stay.
        match self.rng.u32(..4) {
            0 => self.assignments(),
            1 => self.inside(None, false, Spread::Lane),
            _ => {}
        }
        self.rounds_left = budget;
        self.b.end();

        // The lanes that left come back.
        let exec = self.exec_mask();
        let left = self.b.get(done);
        let restored = self.combine(Op::Or, exec, left);
        self.set_exec(restored);

        let count = self.b.get(counter);
        self.values.push(Known {
            used: self.rng.bool(),
            ..Known::exact(count, Type::U32, Spread::Lane)
        });
    }

    /// Moves the pointer in two registers on in the lanes of EXEC, and gives what it was.
    fn step_register_pair(&mut self, registers: [Var; 2]) -> Value {
        let old = registers.map(|var| self.b.get(var));
        let step = [POINTER_STEP, 0].map(|half| self.b.constant(Type::U32, half.into()));
        let new = self.add_halves(old, step, Op::Lt);

        let exec = self.exec();
        for (half, var) in registers.into_iter().enumerate() {
            let value = self
                .b
                .op(Op::Select, Type::U32, &[exec, new[half], old[half]]);
            self.b.set(var, value);
        }
        self.b.op(Op::Pack, Type::U32, &old)
    }

    /// Steps a counter, as a scalar or as a vector register, and gives whether it has reached
    /// `end`.
    fn count_round(&mut self, counter: Var, end: Value) -> Value {
        let before = self.b.get(counter);
        let mut count = self.with_constant(Op::Add, Type::U32, before, 1);
        if self.rng.bool() {
            let exec = self.exec();
            count = self.b.op(Op::Select, Type::U32, &[exec, count, before]);
        }
        self.b.set(counter, count);
        self.b.op(Op::Ge, Type::U32, &[count, end])
    }

    /// Moves the lanes in which `is_last` holds from EXEC to `done`, and ends the loop if none
    /// stays.
    fn retire_lanes(&mut self, is_last: Value, done: Var, label: Label) {
        let ty = self.mask_type();
        let exec = self.exec_mask();
        let last = self.ballot(is_last);
        let earlier = self.b.get(done);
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
    }

    /// Plain arithmetic on variables, which is all that many loops do.
    pub fn assignments(&mut self) {
        let outside = self.values.len();
        for _ in 0..self.rng.u32(1..4) {
            self.assign();
        }
        self.values.truncate(outside);
    }

    /// Masks mixed with one another and with plain numbers, then seen both as a number and as
    /// lanes.
    pub fn mask_arithmetic(&mut self) {
        let ty = self.mask_type();
        let mut mask = self.compare();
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
