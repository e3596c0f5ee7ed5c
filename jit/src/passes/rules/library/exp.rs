//! The `f32` exponential, to base e or 10.
//!
//! ```text
//! t = x * c
//! n = round t
//! r = (t - n) + fma(x, c_tail, fma(x, c, -t))
//! y = ldexp (flushed_exp2 r), (to_i32 n)            y = scaled_exp2 r, n
//! select (high < x), inf, (select (x < low), 0, y)
//! ```
//!
//! `y` shows only where `x` is between the bounds, or a NaN, which gives a NaN either way. Between
//! them `n` is small and `r` is within ±1. So nothing needs to be clamped, flushed or saturated,
//! and the two scalings, of which the first is exact, can be done as one.

use super::{choice, fused_with, number, other_factor};
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type::*, Value, math};

/// The greatest `t` that the bounds may let through.
const MAX_EXPONENT: f64 = 200.0;

/// The most that the constant's tail may add to `r`.
const MAX_TAIL: f64 = 0.25;

pub fn recognise(out: &mut Simplifier, [outer, first, rest]: [Value; 3]) -> Option<Value> {
    let [inner, second, scaled] = choice(out, rest)?;
    let [power, exponent, _] = out.made_by(scaled, Op::Ldexp, F32)?;
    let [r, ..] = out.made_by(power, Op::FlushedExp2, F32)?;
    let [n, ..] = out.made_by(exponent, Op::ToI32, F32)?;
    let [t, ..] = out.made_by(n, Op::Round, F32)?;
    let [x, c, _] = out.made_by(t, Op::Mul, F32)?;

    let bound =
        magnitude_bound(out, x, outer, inner).or_else(|| magnitude_bound(out, x, inner, outer))?;
    let tail = constant_tail(out, r, [x, c, t, n])?;
    let is_small =
        bound * number(out, F32, c)?.abs() <= MAX_EXPONENT && bound * tail.abs() <= MAX_TAIL;
    if !is_small {
        return None;
    }

    let result = math::scaled_exp2(out, r, n);
    let rest = out.op(Op::Select, F32, &[inner, second, result]);
    Some(out.op(Op::Select, F32, &[outer, first, rest]))
}

/// The greatest magnitude of a number `x` that fails both tests.
fn magnitude_bound(out: &Simplifier, x: Value, is_low: Value, is_high: Value) -> Option<f64> {
    let [tested_low, low, _] = out.made_by(is_low, Op::Lt, F32)?;
    let [high, tested_high, _] = out.made_by(is_high, Op::Lt, F32)?;
    let (low, high) = (number(out, F32, low)?, number(out, F32, high)?);
    (tested_low == x && tested_high == x && low <= high).then(|| low.abs().max(high.abs()))
}

/// `c_tail`, if `r` is made as the header shows.
fn constant_tail(out: &Simplifier, r: Value, [x, c, t, n]: [Value; 4]) -> Option<f64> {
    let [fraction, small, _] = out.made_by(r, Op::Add, F32)?;
    let [minuend, subtrahend, _] = out.made_by(fraction, Op::Sub, F32)?;
    let [tail, error] = fused_with(out, F32, small, x)?;
    let [a, b, negated] = out.made_by(error, Op::Fma, F32)?;

    let is_reduction = [minuend, subtrahend] == [t, n]
        && other_factor([a, b], x) == Some(c)
        && out.made_by(negated, Op::Neg, F32)?[0] == t;
    is_reduction.then_some(number(out, F32, tail)?)
}
