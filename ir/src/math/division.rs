//! The steps that AMD's compilers build a correctly rounded division from, as recipes.
//!
//! These rules differ from the pseudocode in AMD's manual, which gives wrong quotients when
//! followed to the letter. They are those that AMD's rocjitsu found on a gfx1201 (its
//! `division.h`). The tests check whole divisions against IEEE's.

use super::{Arithmetic, Evaluate, Math};
use crate::{Op, Type};

/// Computes `op`, which is one of the four steps of a division, in plain operations.
pub fn division_step<A: Arithmetic>(a: &mut A, op: Op, ty: Type, args: [A::Value; 3]) -> A::Value {
    let m = &mut Math { a, ty };
    match op {
        Op::DivScale => m.scale(args),
        Op::DivIsScaled => {
            let [is_great, is_slight] = m.quotient_extremes(args[0], args[1]);
            m.logic(Op::Or, is_great, is_slight)
        }
        Op::DivUnscale => m.unscale(args),
        Op::DivFixup => m.fix_up(args),
        _ => unreachable!("{op:?} is no step of a division"),
    }
}

pub(crate) fn eval_division_step(op: Op, ty: Type, args: [u64; 3]) -> u64 {
    division_step(&mut Evaluate, op, ty, args)
}

impl<A: Arithmetic> Math<'_, A> {
    /// The factor that keeps the steps of a division within the normal range.
    fn reach(&self) -> f64 {
        libm::ldexp(1.0, self.pick(64, 128))
    }

    fn least_normal(&self) -> f64 {
        self.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    fn logic(&mut self, op: Op, a: A::Value, b: A::Value) -> A::Value {
        self.a.op(op, Type::Bool, &[a, b])
    }

    /// Compares the magnitude of `x` with a constant.
    fn magnitude_is(&mut self, comparison: Op, x: A::Value, bound: f64) -> A::Value {
        let magnitude = self.float(Op::Abs, [x]);
        self.float_with(comparison, magnitude, bound)
    }

    /// Compares an `i32` with a constant.
    fn field_is(&mut self, comparison: Op, field: A::Value, bound: i32) -> A::Value {
        let bound = self.a.constant(Type::I32, (bound as u32).into());
        self.a.op(comparison, Type::I32, &[field, bound])
    }

    /// The biased exponent, as an `i32`. By it, a 0 counts as tiny and a NaN as huge.
    fn exponent_field(&mut self, x: A::Value) -> A::Value {
        let magnitude = self.float(Op::Abs, [x]);
        let field = self.int_with(Op::Shr, magnitude, self.fraction_bits().into());
        self.a.op(Op::ToI32, self.ty.unsigned(), &[field])
    }

    fn exponent_gap(&mut self, denominator: A::Value, numerator: A::Value) -> A::Value {
        let fields = [numerator, denominator].map(|x| self.exponent_field(x));
        self.a.op(Op::Sub, Type::I32, &fields)
    }

    /// Whether the quotient is near the top of the range, and whether it is near the bottom.
    fn quotient_extremes(&mut self, denominator: A::Value, numerator: A::Value) -> [A::Value; 2] {
        let wide_gap = self.pick(96, 768);
        let gap = self.exponent_gap(denominator, numerator);
        [
            self.field_is(Op::Ge, gap, wide_gap),
            self.field_is(Op::Le, gap, -wide_gap),
        ]
    }

    fn scale(&mut self, [value, denominator, numerator]: [A::Value; 3]) -> A::Value {
        let [is_great, is_slight] = self.quotient_extremes(denominator, numerator);
        let [below, above] = [denominator, numerator].map(|x| self.exponent_field(x));
        let is_huge = self.field_is(Op::Ge, below, 2 * self.bias() as i32 - 1);
        let has_tiny_denominator = self.field_is(Op::Eq, below, 0);
        let has_small_numerator = self.field_is(Op::Le, above, self.pick(24, 53));
        let is_small = self.logic(Op::Or, has_tiny_denominator, has_small_numerator);

        // A quotient near either end of the range moves inwards, as just one operand is scaled.
        // Otherwise both are scaled alike.
        let [one, up, down] = [1.0, self.reach(), 1.0 / self.reach()].map(|x| self.number(x));
        let is_denominator = self.int(Op::Eq, [value, denominator]);
        let mut pick = |condition, yes, no| self.float(Op::Select, [condition, yes, no]);
        let for_great = pick(is_denominator, up, one);
        let lowers_denominator = pick(is_denominator, down, one);
        let raises_numerator = pick(is_denominator, one, up);
        let for_slight = pick(is_huge, lowers_denominator, raises_numerator);
        let unless_huge = pick(is_small, up, one);
        let for_both = pick(is_huge, down, unless_huge);
        let unless_great = pick(is_slight, for_slight, for_both);
        let factor = pick(is_great, for_great, unless_great);

        let [first, second] = [numerator, denominator].map(|x| self.float_with(Op::Eq, x, 0.0));
        let has_zero = self.logic(Op::Or, first, second);
        let scaled = self.float(Op::Mul, [value, factor]);
        self.replace(has_zero, -f64::NAN, scaled)
    }

    fn unscale(&mut self, [a, b, c]: [A::Value; 3]) -> A::Value {
        let (up, down) = (self.reach(), 1.0 / self.reach());
        let sum = self.float(Op::Fma, [a, b, c]);

        // Scaling into the denormals rounds again. That errs only on a tie that the first rounding
        // made, and then what the first rounding lost says which way to go.
        let small = self.float_with(Op::Mul, sum, down);
        let restored = self.float_with(Op::Mul, small, up);
        let excess = self.float(Op::Sub, [sum, restored]);
        let rest = self.float(Op::Sub, [c, sum]);
        let lost = self.float(Op::Fma, [a, b, rest]);
        let half_step = up * self.least_normal() / (2.0 * self.unit_place());
        let [above, below] = [(half_step, Op::Gt), (-half_step, Op::Lt)].map(|(tie, beyond)| {
            let is_tie = self.float_with(Op::Eq, excess, tie);
            let is_beyond = self.float_with(beyond, lost, 0.0);
            self.logic(Op::And, is_tie, is_beyond)
        });
        let goes_on = self.logic(Op::Or, above, below);
        let further = self.float(Op::Add, [sum, excess]);
        let further = self.float_with(Op::Mul, further, down);
        let small = self.float(Op::Select, [goes_on, further, small]);

        // A sum that overflowed may fit once it is scaled down. The addend is then too small to
        // count but by its sign.
        let lowered = self.float_with(Op::Mul, a, down);
        let again = self.float(Op::Fma, [lowered, b, c]);
        let is_tiny = self.magnitude_is(Op::Lt, a, self.least_normal());
        let again = self.float(Op::Select, [is_tiny, sum, again]);
        let overflowed = self.magnitude_is(Op::Eq, sum, f64::INFINITY);
        let small = self.float(Op::Select, [overflowed, again, small]);

        // The addend is the quotient so far, which tells at which end of the range the true one
        // lies.
        let scales_up = self.magnitude_is(Op::Ge, c, 2.0);
        let large = self.float_with(Op::Mul, sum, up);
        self.float(Op::Select, [scales_up, large, small])
    }

    fn fix_up(&mut self, [quotient, denominator, numerator]: [A::Value; 3]) -> A::Value {
        let [by_zero, of_zero] = [denominator, numerator].map(|x| self.float_with(Op::Eq, x, 0.0));
        let [by_infinity, of_infinity] =
            [denominator, numerator].map(|x| self.magnitude_is(Op::Eq, x, f64::INFINITY));
        let is_infinite = self.logic(Op::Or, by_zero, of_infinity);
        let is_zero = self.logic(Op::Or, of_zero, by_infinity);

        let gap = self.exponent_gap(denominator, numerator);
        let least_gap = -(self.bias() as i32) - self.fraction_bits() as i32;
        let underflows = self.field_is(Op::Lt, gap, least_gap);
        let vanishes = self.logic(Op::Or, underflows, is_zero);

        // A NaN here comes from steps that overflowed.
        let is_nan = self.float(Op::Ne, [quotient, quotient]);
        let magnitude = self.replace(is_nan, f64::INFINITY, quotient);
        let magnitude = self.replace(vanishes, 0.0, magnitude);
        let magnitude = self.replace(is_infinite, f64::INFINITY, magnitude);
        let sign = self.int(Op::Xor, [numerator, denominator]);
        let signed = self.float(Op::CopySign, [magnitude, sign]);

        let is_undefined = self.logic(Op::And, is_infinite, is_zero);
        let mut result = self.replace(is_undefined, -f64::NAN, signed);
        for operand in [denominator, numerator] {
            let is_nan = self.float(Op::Ne, [operand, operand]);
            let quiet = self.int_with(Op::Or, operand, 1 << (self.fraction_bits() - 1));
            result = self.float(Op::Select, [is_nan, quiet, result]);
        }
        result
    }
}
