//! The idioms of lifted machine code, where every lane runs and EXEC is data.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::*;

impl Generator {
    /// `value` as a vector instruction would leave it: the lanes outside EXEC hold something else.
    pub fn under_exec(&mut self, value: Value, ty: Type) -> Value {
        let Some(exec) = self.exec.filter(|_| self.rng.u32(..4) > 0) else { return value };
        let (exec, old) = (self.b.get(exec), self.operand(ty, Spread::Lane).value);
        self.b.op(Op::Select, ty, &[exec, value, old])
    }

    /// A 64-bit sum made of two 32-bit ones, whose carry may pass through a scalar register.
    pub fn add_with_carry(&mut self, a: Value, b: Value) -> Value {
        let [lows, highs] =
            [Op::ToU32, Op::High].map(|half| [a, b].map(|x| self.b.op(half, Type::U64, &[x])));
        let low = self.b.op(Op::Add, Type::U32, &lows);
        let mut carry = self.b.op(Op::Lt, Type::U32, &[low, lows[0]]);
        if self.geometry.wave_size <= 64 && self.rng.bool() {
            let mask = self.ballot(carry);
            carry = self.lanes_of(mask);
        }
        let (high, carry) =
            (self.b.op(Op::Add, Type::U32, &highs), self.b.op(Op::ToU32, Type::Bool, &[carry]));
        let high = self.b.op(Op::Add, Type::U32, &[high, carry]);
        self.b.op(Op::Pack, Type::U32, &[low, high])
    }

    /// The type of a scalar register that holds a mask.
    fn mask_type(&self) -> Type {
        if self.geometry.wave_size <= 32 { Type::U32 } else { Type::U64 }
    }

    fn ballot(&mut self, condition: Value) -> Value {
        let mask = self.b.wave(WaveOp::Ballot, Type::Bool, &[condition]);
        if self.mask_type() == Type::U32 { self.b.op(Op::ToU32, Type::U64, &[mask]) } else { mask }
    }

    fn lanes_of(&mut self, mask: Value) -> Value {
        let wide =
            if self.mask_type() == Type::U32 { self.b.op(Op::ToU64, Type::U32, &[mask]) } else { mask };
        self.b.wave(WaveOp::InverseBallot, Type::U64, &[wide])
    }

    fn exec_mask(&mut self) -> Value {
        let exec = self.b.get(self.exec.expect("only lifted programs have masks"));
        self.ballot(exec)
    }

    fn set_exec(&mut self, mask: Value) {
        let lanes = self.lanes_of(mask);
        self.b.set(self.exec.expect("only lifted programs have masks"), lanes);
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
        let restored = if self.rng.bool() { self.combine(Op::Or, now, saved) } else { saved };
        self.set_exec(restored);
    }

    /// A divergent loop: lanes that are done collect in a scalar register and leave EXEC.
    pub fn masked_loop(&mut self) {
        let (ty, rounds, budget) = (self.mask_type(), self.rounds(Spread::Lane), self.rounds_left);
        let (counter, done) = (self.b.var(Type::U32), self.b.var(ty));
        for (var, ty) in [(counter, Type::U32), (done, ty)] {
            let zero = self.b.constant(ty, 0);
            self.b.set(var, zero);
        }
        let label = self.b.begin_loop();
        self.rounds_left /= rounds.max;
        self.inside(None, false, Spread::Lane);
        self.rounds_left = budget;
        let count = self.b.get(counter);
        let count = self.with_constant(Op::Add, Type::U32, count, 1);
        self.b.set(counter, count);
        let is_last = self.b.op(Op::Ge, Type::U32, &[count, rounds.value]);
        let (exec, last, earlier) = (self.exec_mask(), self.ballot(is_last), self.b.get(done));
        let leaving = self.combine(Op::And, exec, last);
        let left = self.combine(Op::Or, earlier, leaving);
        self.b.set(done, left);
        let not_left = self.b.op(Op::Not, ty, &[left]);
        let staying = self.combine(Op::And, exec, not_left);
        self.set_exec(staying);
        let is_empty = self.with_constant(Op::Eq, ty, staying, 0);
        self.b.begin_if(is_empty);
        self.b.break_to(label);
        self.b.end();
        self.b.end();
        let (exec, left) = (self.exec_mask(), self.b.get(done));
        let restored = self.combine(Op::Or, exec, left);
        self.set_exec(restored);
    }

    /// Masks mixed with one another and with plain numbers, then seen both as a number and as lanes.
    pub fn mask_arithmetic(&mut self) {
        let (ty, mut mask) = (self.mask_type(), self.compare());
        if self.rng.bool() {
            mask = self.b.op(Op::Not, ty, &[mask]);
        }
        let other = if self.rng.bool() { self.exec_mask() } else { self.operand(ty, Spread::Wave).value };
        let op = self.pick(&[Op::And, Op::Or, Op::Xor, Op::Add]);
        let mask = self.combine(op, mask, other);
        let lanes = self.lanes_of(mask);
        self.values.push(Known::exact(lanes, Type::Bool, Spread::Lane));
        self.values.push(Known { used: self.rng.bool(), ..Known::exact(mask, ty, Spread::Wave) });
    }
}
