//! Arrays that are kept in variables, and read and written by a select for each element, as a GPU's
//! compiler does it. They are ordinary variables too, so other statements change and move them.

use super::Generator;
use super::values::{Known, Spread, Variable};
use wavejit_ir::{Op, Type, Value, Var};

/// An array has at least this many elements.
const MIN_ELEMENTS: usize = 8;

/// The conditions that pick an element.
#[derive(Clone, Copy)]
struct Selector {
    index: Value,
    /// What the index is for the first element.
    first_key: u32,
    /// What it grows by from each element to the next.
    step: u32,
    guard: Option<Value>,
    is_guard_inverted: bool,
}

impl Generator {
    pub fn declare_register_array(&mut self) {
        let ty = self.pick(&[Type::U32, Type::U32, Type::U32, Type::U64]);
        let spread = Spread::Lane;
        let seed = self.operand(ty, spread).value;

        for _ in 0..self.rng.usize(MIN_ELEMENTS..3 * MIN_ELEMENTS) {
            let var = self.b.var(ty);
            let first = match self.rng.u32(..6) {
                0 => self.b.constant(ty, 0),
                _ => {
                    let bits = self.rng.u32(..).into();
                    self.with_constant(Op::Xor, ty, seed, bits)
                }
            };
            self.b.set(var, first);
            self.vars.push(Variable { var, ty, spread });
        }
    }

    /// Perhaps reads or writes some of the variables as an array. Says whether it did.
    pub fn maybe_index_registers(&mut self) -> bool {
        for ty in [Type::U32, Type::U64] {
            let suits = |each: &&Variable| each.ty == ty && each.spread == Spread::Lane;
            let all: Vec<Var> = self
                .vars
                .iter()
                .filter(suits)
                .map(|each| each.var)
                .collect();
            if all.len() >= MIN_ELEMENTS && self.rng.bool() {
                self.index_registers(&all, ty);
                return true;
            }
        }
        false
    }

    fn index_registers(&mut self, all: &[Var], ty: Type) {
        for _ in 0..self.rng.u32(1..4) {
            // Accesses overlap, as those of indexed registers do.
            let skipped = self.rng.usize(..=all.len() - MIN_ELEMENTS);
            let elements = match self.rng.u32(..4) {
                0 => &all[skipped..],
                1 => &all[..all.len() - skipped],
                _ => all,
            };

            let selector = self.selector(elements.len() as u32);
            if !self.one_in(3) {
                self.read_register(elements, ty, selector);
            }
            if self.rng.bool() {
                self.write_register(elements, ty, selector);
            }
        }
    }

    fn selector(&mut self, elements: u32) -> Selector {
        let spread = self.pick(&[Spread::Workgroup, Spread::Workgroup, Spread::Lane]);
        let past_the_end = self.pick(&[0, 0, 3]);
        let position = if self.one_in(4) {
            self.steered_position(spread)
        } else {
            let last = elements - 1 + past_the_end;
            self.scattered_index(last, spread).value
        };

        let step = self.pick(&[1, 1, 1, 2]);
        let first_key = self.pick(&[0, 0, 0, 5, 3u32.wrapping_neg()]);
        let scaled = self.with_constant(Op::Mul, Type::U32, position, step.into());
        let index = self.with_constant(Op::Add, Type::U32, scaled, first_key.into());

        let guard = self.one_in(4).then(|| self.condition(Spread::Lane).value);
        Selector {
            index,
            first_key,
            step,
            guard,
            is_guard_inverted: self.one_in(3),
        }
    }

    /// A position that depends on a few bits, as in a shuffle that comparisons steer.
    fn steered_position(&mut self, spread: Spread) -> Value {
        let [first, second] = [(); 2].map(|()| self.steering_number(spread));
        let op = self.pick(&[Op::Xor, Op::Xor, Op::And, Op::Or, Op::Add, Op::Sub]);
        let mixed = self.b.op(op, Type::U32, &[first, second]);

        let (shift, addend) = (self.rng.u64(..3), self.rng.u64(..8));
        let shifted = self.with_constant(Op::Shl, Type::U32, mixed, shift);
        let moved = self.with_constant(Op::Add, Type::U32, shifted, addend);
        let mask = self.pick(&[7, 7, 3, 4, 5, 6]);
        self.with_constant(Op::And, Type::U32, moved, mask)
    }

    fn steering_number(&mut self, spread: Spread) -> Value {
        let number = self.operand(Type::U32, spread).value;
        match self.rng.u32(..4) {
            0 => number,
            1 => self.with_constant(Op::Shr, Type::I32, number, 31),
            _ => {
                let cond = self.condition(spread).value;
                let truth = self.pick(&[1, u32::MAX]);
                let [yes, no] = [truth, 0].map(|bits| self.b.constant(Type::U32, bits.into()));
                self.b.op(Op::Select, Type::U32, &[cond, yes, no])
            }
        }
    }

    /// The distance between two numbers, as a select between their differences.
    fn distance(&mut self) -> Value {
        let ty = self.pick(&[Type::U32, Type::I32]);
        let mask = self.pick(&[0xff, i32::MAX as u32, u32::MAX]);
        let [a, b] = [(); 2].map(|()| {
            let number = self.operand(ty, Spread::Lane).value;
            self.with_constant(Op::And, ty, number, mask.into())
        });

        let comparison = self.pick(&[Op::Lt, Op::Le, Op::Gt]);
        let cond = self.b.op(comparison, ty, &[a, b]);
        let up = self.b.op(Op::Sub, Type::U32, &[b, a]);
        let down = self.b.op(Op::Sub, Type::U32, &[a, b]);
        self.b.op(Op::Select, Type::U32, &[cond, up, down])
    }

    /// `new` where the selector picks the element at `position`, and `old` elsewhere.
    fn if_picked(
        &mut self,
        selector: Selector,
        position: usize,
        ty: Type,
        [new, old]: [Value; 2],
    ) -> Value {
        let key = selector
            .first_key
            .wrapping_add(position as u32 * selector.step);
        let is_picked = self.with_constant(Op::Eq, Type::U32, selector.index, key.into());

        match selector.guard {
            None => self.b.op(Op::Select, ty, &[is_picked, new, old]),
            Some(guard) if !selector.is_guard_inverted && self.rng.bool() => {
                let both = self.b.op(Op::And, Type::Bool, &[guard, is_picked]);
                self.b.op(Op::Select, ty, &[both, new, old])
            }
            Some(guard) if selector.is_guard_inverted => {
                let unguarded = self.b.op(Op::Select, ty, &[is_picked, new, old]);
                self.b.op(Op::Select, ty, &[guard, old, unguarded])
            }
            Some(guard) => {
                let unguarded = self.b.op(Op::Select, ty, &[is_picked, new, old]);
                self.b.op(Op::Select, ty, &[guard, unguarded, old])
            }
        }
    }

    fn read_register(&mut self, elements: &[Var], ty: Type, selector: Selector) {
        let mut value = self.b.get(elements[0]);
        for (position, &var) in elements.iter().enumerate().skip(1) {
            if !self.one_in(30) {
                let element = self.b.get(var);
                value = self.if_picked(selector, position, ty, [element, value]);
            }
        }
        if self.one_in(3) {
            value = self.with_constant(Op::And, ty, value, 0xff);
        }
        self.produce(Known::exact(value, ty, Spread::Lane));
    }

    fn write_register(&mut self, elements: &[Var], ty: Type, selector: Selector) {
        let new = if ty == Type::U32 && self.one_in(4) {
            self.distance()
        } else {
            self.operand(ty, Spread::Lane).value
        };
        for (position, &var) in elements.iter().enumerate() {
            if !self.one_in(30) {
                let old = self.b.get(var);
                let value = self.if_picked(selector, position, ty, [new, old]);
                self.b.set(var, value);
            }
        }
    }
}
