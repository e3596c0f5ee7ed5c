//! Integer work as machine code does it: 64-bit values in two registers, and small ones in parts
//! of a register.

use crate::generate::Generator;
use crate::generate::values::{Known, Spread};
use wavejit_ir::{Op, Type::*, Value};

/// The low and the high half.
type Halves = [Value; 2];

impl Generator {
    /// A chain of 64-bit operations on halves, which may go round a short loop. Now and then a step
    /// only looks like one.
    pub fn work_in_halves(&mut self) {
        let mut pairs = [self.two_words(), self.two_words()];
        if self.rng.bool() {
            pairs = self.steps_in_halves(pairs);
        } else {
            pairs = self.rounds_in_halves(pairs);
        }

        for halves in pairs {
            if self.rng.bool() {
                let whole = self.b.op(Op::Pack, U32, &halves);
                self.values.push(Known::exact(whole, U64, Spread::Lane));
            } else {
                let known = halves.map(|half| Known::exact(half, U32, Spread::Lane));
                self.values.extend(known);
            }
        }
    }

    fn two_words(&mut self) -> Halves {
        if self.one_in(3) {
            let whole = self.operand(U64, Spread::Lane).value;
            return self.halves_of(whole);
        }
        [(); 2].map(|()| self.operand(U32, Spread::Lane).value)
    }

    fn steps_in_halves(&mut self, [mut a, mut b]: [Halves; 2]) -> [Halves; 2] {
        for _ in 0..self.rng.u32(1..6) {
            (a, b) = (b, self.step_in_halves(a, b));
        }
        [a, b]
    }

    /// The steps as the body of a loop, which lanes may leave at different times.
    fn rounds_in_halves(&mut self, pairs: [Halves; 2]) -> [Halves; 2] {
        const MAX_ROUNDS: u64 = 3;
        let spread = self.some_spread();
        let rounds = self.operand(U32, spread).value;
        let rounds = self.with_constant(Op::And, U32, rounds, MAX_ROUNDS);
        let left = self.b.local_var(rounds);
        let vars = pairs.map(|halves| halves.map(|half| self.b.local_var(half)));

        let outside = self.scope_mark();
        let label = self.b.begin_loop();
        let pairs = vars.map(|halves| halves.map(|var| self.b.get(var)));
        let pairs = self.steps_in_halves(pairs);
        for (&var, &half) in vars.iter().flatten().zip(pairs.iter().flatten()) {
            self.b.set(var, half);
        }

        let count = self.b.get(left);
        let is_done = self.with_constant(Op::Eq, U32, count, 0);
        self.b.begin_if(is_done);
        self.b.break_to(label);
        self.b.end();
        let count = self.with_constant(Op::Sub, U32, count, 1);
        self.b.set(left, count);
        self.b.end();
        self.leave_scope(outside);

        vars.map(|halves| halves.map(|var| self.b.get(var)))
    }

    fn step_in_halves(&mut self, a: Halves, mut b: Halves) -> Halves {
        if self.one_in(8) {
            b.reverse();
        }
        match self.rng.u32(..10) {
            0..3 => self.carry_between_halves(Op::Add, a, b),
            3 => self.carry_between_halves(Op::Sub, a, b),
            4 | 5 => {
                let op = self.pick(&[Op::Xor, Op::Xor, Op::And, Op::Or]);
                [0, 1].map(|half| self.b.op(op, U32, &[a[half], b[half]]))
            }
            6 => {
                let cond = self.operand(Bool, Spread::Lane).value;
                [0, 1].map(|half| self.b.op(Op::Select, U32, &[cond, a[half], b[half]]))
            }
            7 => self.multiply_halves(a, b),
            _ => self.shift_halves(b),
        }
    }

    fn halves_of(&mut self, whole: Value) -> Halves {
        let low = self.b.op(Op::ToU32, U64, &[whole]);
        [low, self.b.op(Op::High, U64, &[whole])]
    }

    /// A sum or a difference.
    fn carry_between_halves(&mut self, op: Op, a: Halves, b: Halves) -> Halves {
        let [low, high] = [0, 1].map(|half| self.b.op(op, U32, &[a[half], b[half]]));
        let compared = match op {
            Op::Add => [low, self.pick(&[a[0], b[0]])],
            _ => [a[0], b[0]],
        };
        let test = self.pick(&[Op::Lt, Op::Lt, Op::Lt, Op::Lt, Op::Le, Op::Gt]);
        let wraps = self.b.op(test, U32, &compared);
        let carry = self.b.op(Op::ToU32, Bool, &[wraps]);
        [low, self.b.op(op, U32, &[high, carry])]
    }

    fn multiply_halves(&mut self, a: Halves, b: Halves) -> Halves {
        let ty = self.pick(&[U32, U32, U32, I32]);
        let [low, mut high] = if self.rng.bool() {
            [Op::Mul, Op::MulHigh].map(|op| self.b.op(op, ty, &[a[0], b[0]]))
        } else {
            let factors = [a[0], b[0]].map(|factor| self.b.op(Op::ToU64, ty, &[factor]));
            let mut whole = self.b.op(Op::Mul, U64, &factors);
            if self.rng.bool() {
                let addend = self.operand(U64, Spread::Lane).value;
                whole = self.b.op(Op::Add, U64, &[whole, addend]);
            }
            self.halves_of(whole)
        };

        for factors in [[a[0], b[1]], [a[1], b[0]]] {
            if !self.one_in(4) {
                let cross = self.b.op(Op::Mul, U32, &factors);
                high = self.b.op(Op::Add, U32, &[high, cross]);
            }
        }
        [low, high]
    }

    /// A shift or a rotation by a constant.
    fn shift_halves(&mut self, [low, high]: Halves) -> Halves {
        let count = self.rng.u64(1..32);
        let rest = if self.one_in(8) { count } else { 32 - count };
        let whole = self.b.op(Op::Pack, U32, &[low, high]);
        let ty = self.pick(&[U64, U64, I64]);

        match self.rng.u32(..4) {
            0 => {
                let count = self.b.constant(U32, count);
                [[high, low, count], [low, high, count]]
                    .map(|args| self.b.op(Op::Funnel, U32, &args))
            }
            1 => {
                let shifted = self.with_constant(Op::Shl, U64, whole, count);
                let [new_low, new_high] = self.halves_of(shifted);
                let wrapped = self.with_constant(Op::Shr, U32, high, rest);
                [self.b.op(Op::Or, U32, &[new_low, wrapped]), new_high]
            }
            2 => {
                let shifted = self.with_constant(Op::Shr, ty, whole, count);
                let [new_low, new_high] = self.halves_of(shifted);
                let wrapped = self.with_constant(Op::Shl, U32, low, rest);
                [new_low, self.b.op(Op::Or, U32, &[wrapped, new_high])]
            }
            _ => {
                let op = self.pick(&[Op::Shl, Op::Shr]);
                let count = count + self.pick(&[0, 0, 32]);
                let shifted = self.with_constant(op, ty, whole, count);
                self.halves_of(shifted)
            }
        }
    }

    /// Moves bytes and halves between two words, with shifts, masks and merges.
    pub fn work_in_fields(&mut self) {
        let [mut word, mut other] = self.two_words();
        for _ in 0..self.rng.u32(2..8) {
            let mask = self.pick(&[0xff, 0xff00, 0xffff, 0xffff_0000, 0xff_ffff, 0x7fff]);
            let count = self.pick(&[8, 8, 16, 16, 24, 1, 15]);
            let ty = self.pick(&[U32, I32]);

            word = match self.rng.u32(..7) {
                0 | 1 => self.with_constant(Op::And, U32, word, mask),
                2 => self.with_constant(Op::Shl, U32, word, count),
                3 => self.with_constant(Op::Shr, ty, word, count),
                4 => {
                    let top = self.with_constant(Op::Shl, U32, word, count);
                    self.with_constant(Op::Shr, ty, top, count)
                }
                _ => {
                    let part = self.with_constant(Op::And, U32, other, mask);
                    other = word;
                    let op = self.pick(&[Op::Or, Op::Or, Op::Xor, Op::Add, Op::Sub, Op::Mul]);
                    self.b.op(op, U32, &[word, part])
                }
            };
        }
        self.values.push(Known::exact(word, U32, Spread::Lane));
    }
}
