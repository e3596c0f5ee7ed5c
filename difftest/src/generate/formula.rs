//! Dense formulas over a few values, for the simplifier. Its rules match several operations at
//! once, with shared operands and telling constants, and operations picked one by one would hardly
//! ever form those.

mod registers;

use super::values::{Known, Spread};
use super::{Generator, launch};
use wavejit_ir::{Op, Op::*, Operand, Type, Value};

/// Operations that rules combine. A formula keeps to one family.
const FAMILIES: [&[Op]; 10] = [
    &[Add, Sub, Add, Sub, Neg, Not],
    &[Add, Mul, Shl, Div, Rem, Shr],
    &[Shl, Shr, Or, And],
    &[And, Or, Xor, Not],
    &[And, Or, Xor, Not, Select, Lt, Eq, Ne, ToU32],
    &[Min, Max, Add, Sub, Abs, Lt, Le, Select],
    &[ToU64, ToI64, ToU32, Add, Sub, Mul, And, Shl, Shr],
    &[ToU64, ToI64, Select, Eq, Lt, Le, Gt, ToF32, And],
    &[Pack, High, ToU32, ToI64, Shr, And, Shl],
    &[
        And, Shr, Clz, Ctz, Popcount, ToU8, ToI8, ToU16, MulHigh, Rem, Add, Lt,
    ],
];

impl Generator {
    /// A few leaves, and operations of one family on them and on each other.
    pub fn formula(&mut self) {
        match self.rng.u32(..8) {
            0 => return self.work_in_halves(),
            1 => return self.work_in_fields(),
            _ => {}
        }

        let family = self.pick(&FAMILIES);
        let spread = self.some_spread();
        let ty = self.pick(&[Type::U32, Type::U32, Type::U32, Type::U64, Type::Bool]);

        let mut terms = Vec::new();
        for _ in 0..self.rng.u32(1..4) {
            terms.push(self.leaf(ty, spread));
        }
        for _ in 0..self.rng.u32(2..10) {
            let op = self.pick(family);
            self.add_term(&mut terms, op, spread);
        }
        self.values.extend(terms);
    }

    /// Applies `op` to terms and constants.
    fn add_term(&mut self, terms: &mut Vec<Known>, op: Op, spread: Spread) {
        // A type as wide as the latest term's lets the operation build on that one.
        let latest = terms[terms.len() - 1].ty;
        let suitable = op.info().class.types().filter(|ty| !ty.is_float());
        let (alike, mut others): (Vec<_>, _) = suitable.partition(|ty| ty.bits() == latest.bits());
        others.truncate(2);
        let ty = self.pick(if alike.is_empty() { &others } else { &alike });

        let mut args = Vec::new();
        for (position, operand) in op.info().operands.iter().enumerate() {
            // Rules look for constants on the right, above all in counts.
            let is_count = *operand == Operand::Is(Type::U32);
            let constants_in_eight = match position {
                0 => 1,
                _ if is_count => 7,
                _ => 4,
            };
            let is_constant = self.rng.u32(..8) < constants_in_eight;

            let ty = operand.resolve(ty);
            if is_constant && ty != Type::Bool {
                let bits = if is_count {
                    self.shift_count()
                } else {
                    self.telling_bits(ty)
                };
                args.push(self.b.constant(ty, bits));
            } else {
                args.push(self.term(terms, ty, spread));
            }
        }

        let value = self.b.op(op, ty, &args);
        terms.push(Known::exact(value, op.result_type(ty), spread));
    }

    /// A value about which the JIT knows the range, or nothing.
    fn leaf(&mut self, ty: Type, spread: Spread) -> Known {
        let known = match ty {
            Type::Bool => self.condition(spread),
            Type::U32 if self.one_in(3) => Known::exact(self.small_index(spread).value, ty, spread),
            _ if spread == Spread::Lane && self.rng.bool() => self.load_input(ty),
            _ => self.operand(ty, spread),
        };
        known.mark_used()
    }

    /// The latest term as wide as `ty` if it is unused, or else any.
    fn term(&mut self, terms: &mut Vec<Known>, ty: Type, spread: Spread) -> Value {
        let fits = |term: &Known| term.ty.bits() == ty.bits() && !term.ty.is_float();
        if !terms.iter().any(fits) {
            terms.push(self.leaf(ty, spread));
        }
        let fitting: Vec<_> = (0..terms.len()).filter(|&at| fits(&terms[at])).collect();
        let latest = fitting[fitting.len() - 1];
        let at = if terms[latest].used || self.one_in(5) {
            self.pick(&fitting)
        } else {
            latest
        };
        terms[at].used = true;
        terms[at].value
    }

    fn shift_count(&mut self) -> u64 {
        if self.one_in(4) {
            self.rng.u64(..70)
        } else {
            self.pick(&[1, 2, 2, 10, 10, 20, 30, 31, 32])
        }
    }

    /// A field of ones, a power of two, a number near one of those, or anything.
    fn telling_bits(&mut self, ty: Type) -> u64 {
        let field = (1u64 << self.pick(&[1, 4, 5, 6, 10, 16, 31, 32])) - 1;
        match self.rng.u32(..8) {
            0 => 0,
            1 | 2 => field,
            3 => field << (self.shift_count() % 64),
            4 => field + self.rng.u64(1..3),
            _ => launch::bits(&mut self.rng, ty),
        }
    }
}
