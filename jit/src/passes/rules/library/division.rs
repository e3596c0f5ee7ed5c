//! The correctly rounded division.
//!
//! ```text
//! d = div_scale b, b, a
//! n = div_scale a, b, a
//! y = 1 / d
//! y = y + y * (1 - d * y)               once in f32, twice in f64
//! q = n * y
//! q = q + y * (n - d * q)               once in f32, not in f64
//! q = q + y * (n - d * q)               by div_unscale where div_is_scaled
//! div_fixup q, b, a                     a / b
//! ```
//!
//! Here the first `y` is already the correctly rounded reciprocal, which Newton's steps leave as it
//! is. With such a `y`, one fused correction of `n * y` is the correctly rounded quotient
//! (Markstein; Brisebarre, Muller and Raina, 2004), and another leaves that as it is. The proof
//! needs steps that neither overflow nor underflow, which the scaling sees to. `div_unscale` rounds
//! once, and `div_fixup` gives IEEE's results for the special cases.
//!
//! Where denormals are flushed, the steps keep them and only the last sum is flushed.

use super::{choice, fused_with, less_product, number, other_factor};
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value};

pub fn recognise(out: &mut Simplifier, ty: Type, args: [Value; 3]) -> Option<Value> {
    let [quotient, denominator, numerator] = args;
    let unflushed = out.made_by(quotient, Op::Flush, ty).map(|[sum, ..]| sum);
    let division = Division {
        out,
        ty,
        denominator,
        numerator,
    };
    division.check(unflushed.unwrap_or(quotient))?;

    let exact = out.op(Op::Div, ty, &[numerator, denominator]);
    Some(match unflushed {
        Some(_) => out.op(Op::Flush, ty, &[exact]),
        None => exact,
    })
}

struct Division<'a> {
    out: &'a Simplifier<'a>,
    ty: Type,
    denominator: Value,
    numerator: Value,
}

impl Division<'_> {
    /// Gives something if `last_sum` is made by all the steps, which it follows backwards.
    fn check(&self, last_sum: Value) -> Option<()> {
        let Self { out, ty, .. } = *self;
        let [flag, unscaled, plain] = choice(out, last_sum)?;
        let [flag_denominator, flag_numerator, _] = out.made_by(flag, Op::DivIsScaled, ty)?;
        let terms @ [residual, reciprocal, quotient] = out.made_by(unscaled, Op::DivUnscale, ty)?;
        let is_last_sum = [flag_denominator, flag_numerator] == [self.denominator, self.numerator]
            && out.made_by(plain, Op::Fma, ty) == Some(terms);

        let [negated, n] = fused_with(out, ty, residual, quotient)?;
        let [d, ..] = out.made_by(negated, Op::Neg, ty)?;
        let are_scaled = self.is_scaled(d, self.denominator) && self.is_scaled(n, self.numerator);

        let mut first_quotient = quotient;
        if ty == Type::F32 {
            let [residual, earlier] = fused_with(out, ty, quotient, reciprocal)?;
            (less_product(out, ty, residual, d, earlier)? == n).then_some(())?;
            first_quotient = earlier;
        }
        let [a, b, _] = out.made_by(first_quotient, Op::Mul, ty)?;
        let is_product = other_factor([a, b], reciprocal) == Some(n);

        (is_last_sum && are_scaled && is_product && self.inverted(reciprocal)? == d).then_some(())
    }

    fn is_scaled(&self, value: Value, operand: Value) -> bool {
        let operands = [operand, self.denominator, self.numerator];
        self.out.made_by(value, Op::DivScale, self.ty) == Some(operands)
    }

    /// The number of which `refined` is the reciprocal after Newton's steps.
    fn inverted(&self, refined: Value) -> Option<Value> {
        let Self { out, ty, .. } = *self;
        let [_, _, once_before] = out.made_by(refined, Op::Fma, ty)?;
        if ty == Type::F32 {
            let [d, ..] = out.made_by(once_before, Op::FlushedRcp, ty)?;
            return self.is_newton_step(refined, once_before, d).then_some(d);
        }

        let [_, _, first] = out.made_by(once_before, Op::Fma, ty)?;
        let [one, d, _] = out.made_by(first, Op::Div, ty)?;
        let is_refined = number(out, ty, one) == Some(1.0)
            && self.is_newton_step(once_before, first, d)
            && self.is_newton_step(refined, once_before, d);
        is_refined.then_some(d)
    }

    /// Whether `next` is `y + y * (1 - d * y)`.
    fn is_newton_step(&self, next: Value, y: Value, d: Value) -> bool {
        let Self { out, ty, .. } = *self;
        let Some([error, addend]) = fused_with(out, ty, next, y) else {
            return false;
        };
        let minuend = less_product(out, ty, error, d, y);
        addend == y && minuend.and_then(|one| number(out, ty, one)) == Some(1.0)
    }
}
