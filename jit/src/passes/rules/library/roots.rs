//! The `f32` square root and its reciprocal, around an instruction that flushes denormals.
//!
//! ```text
//! c = x < 2^-126
//! r = sqrt (flush (select c, x * 2^32, x))
//! select c, r * 2^-16, r                sqrt x
//! ```
//!
//! The scaled operand is exact and never denormal. Every root is normal, so scaling by an even
//! power of two changes none of its digits. A negative operand gives NaN either way.
//!
//! The correctly rounded form goes on to try both neighbours of `r`. Here `r` is correctly rounded
//! already, so neither is ever taken.

use super::{choice, less_product, number};
use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type::*, Value};

/// The test that guards the scaling is between these, so that it takes in every denormal and
/// nothing that could overflow.
const LEAST_BOUND: f64 = f32::MIN_POSITIVE as f64;
const GREATEST_BOUND: f64 = 1.0;

/// The powers of two by which a root may be scaled: enough to make any denormal normal.
const ROOT_SCALES: [f64; 2] = [4096.0, 65536.0];

/// With these, the residuals of a root's neighbours keep their signs: none underflows to 0.
const CORRECTED_BOUND: f64 = 1.0 / (1u128 << 96) as f64;
const CORRECTED_SCALE: f64 = 65536.0;

/// `value * factor` where `cond` holds, and `value` elsewhere.
struct Scaling {
    cond: Value,
    value: Value,
    factor: f64,
}

pub fn recognise(out: &mut Simplifier, last: Def) -> Option<Value> {
    let after = scaling(out, last)?;
    let inverted = match out.made_by(after.value, Op::Div, F32) {
        Some([one, root, _]) if number(out, F32, one) == Some(1.0) => Some(root),
        _ => None,
    };
    let uncorrected = before_correction(out, after.value);
    let root = inverted.or(uncorrected).unwrap_or(after.value);
    let before = scaling(out, out.def(radicand(out, root)?))?;

    let [tested, bound, _] = out.made_by(before.cond, Op::Lt, F32)?;
    let bound = number(out, F32, bound)?;
    let root_scale = match inverted {
        Some(_) => after.factor,
        None => 1.0 / after.factor,
    };
    let is_exact = before.cond == after.cond
        && tested == before.value
        && (LEAST_BOUND..=GREATEST_BOUND).contains(&bound)
        && ROOT_SCALES.contains(&root_scale)
        && before.factor == root_scale * root_scale
        && (uncorrected.is_none() || bound == CORRECTED_BOUND && root_scale == CORRECTED_SCALE);
    if !is_exact {
        return None;
    }

    let root = out.op(Op::Sqrt, F32, &[before.value]);
    if inverted.is_none() {
        return Some(root);
    }
    let one = out.constant(F32, F32.float_bits(1.0));
    Some(out.op(Op::Div, F32, &[one, root]))
}

/// The operand of `root` before it was flushed.
fn radicand(out: &Simplifier, root: Value) -> Option<Value> {
    let [flushed, ..] = out.made_by(root, Op::Sqrt, F32)?;
    Some(out.made_by(flushed, Op::Flush, F32)?[0])
}

/// Either the product or the factor is selected.
fn scaling(out: &Simplifier, def: Def) -> Option<Scaling> {
    let (cond, value, factor) = match def {
        Def::Pure(Op::Select, _, [cond, product, value]) => {
            let [scaled, factor, _] = out.made_by(product, Op::Mul, F32)?;
            (scaled == value).then_some((cond, value, factor))?
        }
        Def::Pure(Op::Mul, F32, [value, factors, _]) => {
            let [cond, factor, one] = choice(out, factors)?;
            (number(out, F32, one)? == 1.0).then_some((cond, value, factor))?
        }
        _ => return None,
    };
    Some(Scaling {
        cond,
        value,
        factor: number(out, F32, factor)?,
    })
}

/// The root r of x that `corrected` is made from, as in this:
///
/// ```text
/// select (0 < x - above * r), above, (select (x - below * r <= 0), below, r)
/// ```
fn before_correction(out: &Simplifier, corrected: Value) -> Option<Value> {
    let [is_short, above, lowered] = choice(out, corrected)?;
    let [is_over, below, root] = choice(out, lowered)?;
    let x = radicand(out, root)?;

    let [first_zero, above_residual, _] = out.made_by(is_short, Op::Lt, F32)?;
    let [below_residual, second_zero, _] = out.made_by(is_over, Op::Le, F32)?;
    let is_neighbour = |neighbour, step: i32, residual, zero| {
        out.made_with_constant(neighbour, Op::Add, U32) == Some((root, (step as u32).into()))
            && less_product(out, F32, residual, neighbour, root) == Some(x)
            && number(out, F32, zero) == Some(0.0)
    };
    let is_correction = is_neighbour(above, 1, above_residual, first_zero)
        && is_neighbour(below, -1, below_residual, second_zero);
    is_correction.then_some(root)
}
