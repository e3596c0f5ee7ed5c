//! Dense formulas over a few values, for the simplifier. Its rules match several operations at once, with
//! shared operands and telling constants, and operations picked one by one would hardly ever form those.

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
    pub fn formula(&mut self) {
        let (family, spread) = (self.pick(&FAMILIES), self.some_spread());
        let ty = self.pick(&[Type::U32, Type::U32, Type::U32, Type::U64, Type::Bool]);
        let mut terms: Vec<_> = (0..self.rng.u32(1..4))
            .map(|_| self.leaf(ty, spread))
            .collect();
        for _ in 0..self.rng.u32(2..10) {
            let op = self.pick(family);
            let latest = terms[terms.len() - 1].ty;
            let suitable = op.info().class.types().filter(|ty| !ty.is_float());
            let (alike, others): (Vec<_>, _) = suitable.partition(|ty| ty.bits() == latest.bits());
            let ty = self.pick(if alike.is_empty() {
                &others[..others.len().min(2)]
            } else {
                &alike
            });
            let mut args = Vec::new();
            for (position, operand) in op.info().operands.iter().enumerate() {
                let is_count = *operand == Operand::Is(Type::U32);
                let is_constant =
                    self.rng.u32(..8) < [1, if is_count { 7 } else { 4 }][position.min(1)];
                let ty = operand.resolve(ty);
                args.push(if is_constant && ty != Type::Bool {
                    let bits = if is_count {
                        self.shift_count()
                    } else {
                        self.telling_bits(ty)
                    };
                    self.b.constant(ty, bits)
                } else {
                    self.term(&mut terms, ty, spread)
                });
            }
            terms.push(Known::exact(
                self.b.op(op, ty, &args),
                op.result_type(ty),
                spread,
            ));
        }
        self.values.extend(terms);
    }

    /// A value about which the JIT knows the range, or nothing.
    fn leaf(&mut self, ty: Type, spread: Spread) -> Known {
        let known = match ty {
            Type::Bool => self.condition(spread),
            Type::U32 if self.one_in(3) => Known::exact(self.small_index(spread).value, ty, spread),
            _ if spread == Spread::Lane && self.rng.bool() => self.load_input(ty),
            _ => self.operand(ty, spread),
        };
        Known {
            used: true,
            ..known
        }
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
