//! The one definition of each approximate function.
//!
//! A definition is a *recipe*: a fixed sequence of exact operations, with no branch and no table.
//! The interpreter evaluates it and the JIT expands it into vector code, so both give the same bits
//! on every host. Recipes keep to operations that are cheap on 128-bit vectors, and no result
//! depends on a NaN's payload.
//!
//! Each polynomial interpolates its function at the Chebyshev nodes of the stated interval.

mod division;
mod exp;
mod log;
mod trig;
pub mod two_over_pi;

pub use division::division_step;
pub(crate) use division::eval_division_step;
pub use exp::{flushed_exp2, scaled_exp2};
pub use log::flushed_log2;

use crate::{Op, Type};

/// What a recipe is written over. As in the IR, an operand has the width of its place but not
/// always its type.
pub trait Arithmetic {
    /// A number, or the promise of one.
    type Value: Copy;

    /// These bits, in `ty`.
    fn constant(&mut self, ty: Type, bits: u64) -> Self::Value;

    /// An exact operation that works on `ty`.
    fn op(&mut self, op: Op, ty: Type, args: &[Self::Value]) -> Self::Value;

    /// Whether [`Op::Ldexp`] is quicker than making powers of two from their bits. A recipe gives
    /// the same result either way.
    fn has_quick_ldexp(&self) -> bool {
        false
    }
}

/// The greatest error of an approximate function in `f32` and in `f64`, in units in the last place
/// of the true result.
pub fn error_bound(op: Op) -> Option<f64> {
    match op {
        Op::Exp2 | Op::Log2 | Op::Log => Some(1.0),
        Op::Rsqrt | Op::Exp | Op::Sin | Op::Cos => Some(1.5),
        _ => None,
    }
}

/// Whether `op` is defined by a [`recipe`].
pub fn is_approximate(op: Op) -> bool {
    error_bound(op).is_some()
}

/// The magnitude past which a function's recipe does not apply, and [`Op::eval`] must be asked
/// instead. A NaN is not past it.
pub fn recipe_limit(op: Op, ty: Type) -> Option<f64> {
    matches!(op, Op::Sin | Op::Cos).then(|| trig::limit(ty))
}

/// Computes `op` of `x` in float type `ty`. An exact operation is passed on as it is.
pub fn recipe<A: Arithmetic>(a: &mut A, op: Op, ty: Type, x: A::Value) -> A::Value {
    let m = &mut Math { a, ty };
    match op {
        Op::Exp => m.exp(x),
        Op::Exp2 => m.exp2(x),
        Op::Log => m.log(x),
        Op::Log2 => m.log2(x),
        Op::Sin | Op::Cos => m.sin_or_cos(op, x),
        Op::Rsqrt => {
            let (one, root) = (m.number(1.0), m.float(Op::Sqrt, [x]));
            m.float(Op::Div, [one, root])
        }
        _ => m.float(op, [x]),
    }
}

/// The bits of approximate function `op` at `x`.
pub(crate) fn eval(op: Op, ty: Type, x: u64) -> u64 {
    let value = ty.float_value(x);
    if recipe_limit(op, ty).is_some_and(|limit| value.abs() > limit) {
        if ty == Type::F32 {
            let wide = eval(op, Type::F64, value.to_bits());
            return ty.float_bits(f64::from_bits(wide));
        }
        let result = if op == Op::Sin {
            libm::sin(value)
        } else {
            libm::cos(value)
        };
        return ty.float_bits(result);
    }
    recipe(&mut Evaluate, op, ty, x)
}

/// Follows a recipe on numbers, as the interpreter does.
pub struct Evaluate;

impl Arithmetic for Evaluate {
    type Value = u64;

    fn constant(&mut self, _: Type, bits: u64) -> u64 {
        bits
    }

    fn op(&mut self, op: Op, ty: Type, args: &[u64]) -> u64 {
        op.eval(
            ty,
            std::array::from_fn(|n| args.get(n).copied().unwrap_or(0)),
        )
    }
}

/// An [`Arithmetic`] in one float type, with the steps that recipes share.
struct Math<'a, A> {
    a: &'a mut A,
    ty: Type,
}

impl<A: Arithmetic> Math<'_, A> {
    /// The first for `f32`, the second for `f64`.
    fn pick<T>(&self, single: T, double: T) -> T {
        if self.ty == Type::F32 { single } else { double }
    }

    fn fraction_bits(&self) -> u32 {
        self.pick(23, 52)
    }

    fn bias(&self) -> f64 {
        self.pick(127.0, 1023.0)
    }

    /// The least number whose last place is worth 1.
    fn unit_place(&self) -> f64 {
        (1u64 << self.fraction_bits()) as f64
    }

    fn number(&mut self, value: f64) -> A::Value {
        self.a.constant(self.ty, self.ty.float_bits(value))
    }

    fn float<const N: usize>(&mut self, op: Op, args: [A::Value; N]) -> A::Value {
        self.a.op(op, self.ty, &args)
    }

    /// `op` of `x` and a constant.
    fn float_with(&mut self, op: Op, x: A::Value, constant: f64) -> A::Value {
        let constant = self.number(constant);
        self.float(op, [x, constant])
    }

    /// `x * factor + addend`, rounded once.
    fn scale_add(&mut self, x: A::Value, factor: f64, addend: A::Value) -> A::Value {
        let factor = self.number(factor);
        self.float(Op::Fma, [x, factor, addend])
    }

    /// The constant `then` where `condition` holds, else `otherwise`.
    fn replace(&mut self, condition: A::Value, then: f64, otherwise: A::Value) -> A::Value {
        let then = self.number(then);
        self.float(Op::Select, [condition, then, otherwise])
    }

    /// `op` on the bits of two floats.
    fn int(&mut self, op: Op, args: [A::Value; 2]) -> A::Value {
        self.a.op(op, self.ty.unsigned(), &args)
    }

    /// `op` of the bits of `x` and a constant.
    fn int_with(&mut self, op: Op, x: A::Value, bits: u64) -> A::Value {
        let ty = op.info().operands[1].resolve(self.ty.unsigned());
        let constant = self.a.constant(ty, bits);
        self.int(op, [x, constant])
    }

    /// Horner's rule. The constant term comes first.
    fn polynomial(&mut self, x: A::Value, coefficients: &[f64]) -> A::Value {
        let (&leading, rest) = coefficients.split_last().expect("a polynomial has a term");
        let leading = self.number(leading);
        rest.iter().rfold(leading, |sum, &coefficient| {
            let coefficient = self.number(coefficient);
            self.float(Op::Fma, [sum, x, coefficient])
        })
    }

    /// The integer n nearest to `x * factor`, and a value whose low bits are those of `n + offset`.
    /// Adding a number whose last place is worth 1 does the rounding, with no conversion.
    fn nearest_integer(&mut self, x: A::Value, factor: f64, offset: f64) -> (A::Value, A::Value) {
        let shifter = self.number(1.5 * self.unit_place() + offset);
        let shifted = if factor == 1.0 {
            self.float(Op::Add, [x, shifter])
        } else {
            self.scale_add(x, factor, shifter)
        };
        (self.float(Op::Sub, [shifted, shifter]), shifted)
    }

    /// What is lost when ln 2 is rounded to the type.
    fn ln_2_tail(&self) -> f64 {
        self.pick(-1.9046542e-9, 2.3190468138462996e-17)
    }
}

#[cfg(test)]
mod tests;
