//! Masks in scalar registers that nested skips set, and by which later code knows what is valid.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::{Op, Type, Value, Var, WaveOp};

const FLAGS: usize = 3;

/// What the skips write.
#[derive(Clone, Copy)]
struct Registers {
    flags: [Var; FLAGS],
    number: Var,
}

impl Generator {
    pub fn skips_that_set_flags(&mut self) {
        let registers = Registers {
            flags: [(); FLAGS].map(|()| self.b.var(Type::Bool)),
            number: self.b.var(Type::U32),
        };
        for flag in registers.flags {
            let first = match self.rng.u64(..3) {
                bits @ 0..2 => self.b.constant(Type::Bool, bits),
                _ => self.condition(Spread::Lane).value,
            };
            self.b.set(flag, first);
        }
        let [stale, fallback] = [(); 2].map(|()| self.operand(Type::U32, Spread::Lane).value);
        self.b.set(registers.number, stale);

        let exec = self.exec();
        let depth = self.rng.u32(..3);
        self.nested_skip(exec, registers, depth);

        // Only the lanes that the flags choose see the number.
        let [a, b] = [(); 2].map(|()| self.some_flag(registers));
        let is_valid = self.b.op(Op::And, Type::Bool, &[a, b]);
        let number = self.b.get(registers.number);
        let seen = self
            .b
            .op(Op::Select, Type::U32, &[is_valid, number, fallback]);
        self.values
            .push(Known::exact(seen, Type::U32, Spread::Lane));
    }

    fn nested_skip(&mut self, outer: Value, registers: Registers, depth: u32) {
        let cond = self.condition(Spread::Lane).value;
        let mask = self.b.op(Op::And, Type::Bool, &[outer, cond]);
        let any = self.b.wave(WaveOp::Any, Type::Bool, &[mask]);
        let outside = self.scope_mark();
        self.b.begin_if(any);

        let old = self.b.get(registers.number);
        let new = self.with_constant(Op::Div, Type::U32, old, 3);
        let written = self.b.op(Op::Select, Type::U32, &[mask, new, old]);
        self.b.set(registers.number, written);
        if depth > 0 {
            self.nested_skip(mask, registers, depth - 1);
        }

        for _ in 0..self.rng.u32(..3) {
            let value = match self.rng.u32(..4) {
                0 => mask,
                1 => self.b.op(Op::Not, Type::Bool, &[mask]),
                _ => {
                    let (op, flag) = (self.pick(&[Op::And, Op::Or]), self.some_flag(registers));
                    self.b.op(op, Type::Bool, &[mask, flag])
                }
            };
            let flag = self.pick(&registers.flags);
            self.b.set(flag, value);
        }
        self.leave_scope(outside);
        self.b.end();
    }

    /// One of the flags, or its negation.
    fn some_flag(&mut self, registers: Registers) -> Value {
        let flag = self.pick(&registers.flags);
        let value = self.b.get(flag);
        if self.rng.bool() {
            self.b.op(Op::Not, Type::Bool, &[value])
        } else {
            value
        }
    }
}
