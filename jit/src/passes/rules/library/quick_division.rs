//! OpenCL's `f32` division, which may be 2.5 ulp off.
//!
//! ```text
//! q = mantissa a * rcp (mantissa b)     q = (a * sa) * (1 / (b * sb))
//! ldexp q, exponent a - exponent b      q * f * f, where f * f = sb / sa
//! ```
//!
//! It rounds up to three times, so it is not `a / b`. But the first two roundings depend only on the
//! operands' digits, as long as nothing leaves the normal range. So any powers of two that bring
//! the operands near 1 serve as well as their exponents, and these are made from the top two bits
//! of the exponent field. They leave 0, infinity and NaN as they are, as `mantissa` does.
//!
//! A scaled operand lies between 2⁻⁵² and 2³⁴, so `q` is normal. `f` is 1 or at least 2³² away from
//! it, so `q * f` rounds only if the result is 0 or infinite anyway.
//!
//! Either operand may be a constant, whose part the compiler has worked out.

use super::number;
use crate::analysis::index::Def;
use crate::passes::expand::compound::power_of_two;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type::*, Value};

/// A constant exponent up to this keeps `q` normal.
const MAX_CONSTANT_EXPONENT: i64 = 32;

/// `sign * mantissa(of)`.
#[derive(Clone, Copy)]
struct Mantissa {
    of: Value,
    is_negated: bool,
}

/// One factor of `q`.
#[derive(Clone, Copy)]
enum Factor {
    Constant(f64),
    Numerator(Mantissa),
    Reciprocal(Mantissa),
}

/// The terms of the exponent.
#[derive(Default)]
struct Exponent {
    /// The magnitudes whose exponents are added and subtracted.
    added: Option<Value>,
    subtracted: Option<Value>,
    constant: i64,
}

pub fn recognise(out: &mut Simplifier, quotient: Value, exponent: Value) -> Option<Value> {
    let factors = match out.made_by(quotient, Op::Mul, F32) {
        Some([a, b, _]) => [factor(out, a)?, factor(out, b)?],
        None => [factor(out, quotient)?, Factor::Constant(1.0)],
    };

    // The exponent must have exactly the terms that make up for the mantissas.
    let mut terms = Exponent::default();
    terms.collect(out, exponent, false, 2)?;
    for factor in factors {
        let (term, mantissa) = match factor {
            Factor::Constant(_) => continue,
            Factor::Numerator(mantissa) => (terms.added.take(), mantissa),
            Factor::Reciprocal(mantissa) => (terms.subtracted.take(), mantissa),
        };
        (term? == without_sign(out, mantissa.of)).then_some(())?;
    }
    if terms.added.or(terms.subtracted).is_some() || terms.constant.abs() > MAX_CONSTANT_EXPONENT {
        return None;
    }
    Some(build(out, factors, terms.constant))
}

fn factor(out: &Simplifier, value: Value) -> Option<Factor> {
    if let Some(constant) = number(out, F32, value) {
        let is_near_one = (0.25..=4.0).contains(&constant.abs());
        return is_near_one.then_some(Factor::Constant(constant));
    }

    let (value, is_negated) = without_negation(out, value);
    let inverted = out.made_by(value, Op::FlushedRcp, F32).map(|[x, ..]| x);
    let (inner, is_negated_inside) = without_negation(out, inverted.unwrap_or(value));
    let mantissa = Mantissa {
        of: out.made_by(inner, Op::Mantissa, F32)?[0],
        is_negated: is_negated != is_negated_inside,
    };
    Some(match inverted {
        Some(_) => Factor::Reciprocal(mantissa),
        None => Factor::Numerator(mantissa),
    })
}

fn without_negation(out: &Simplifier, value: Value) -> (Value, bool) {
    match out.made_by(value, Op::Neg, F32) {
        Some([positive, ..]) => (positive, true),
        None => (value, false),
    }
}

/// A value that differs from `value` in its sign at most.
fn without_sign(out: &Simplifier, value: Value) -> Value {
    let (value, _) = without_negation(out, value);
    out.made_by(value, Op::Abs, F32).map_or(value, |[x, ..]| x)
}

impl Exponent {
    /// Takes in the terms of a sum that is at most `depth` operations deep.
    fn collect(&mut self, out: &Simplifier, sum: Value, negates: bool, depth: u32) -> Option<()> {
        match out.def(sum) {
            Def::Const(bits) => {
                let term = i64::from(bits as i32);
                self.constant += if negates { -term } else { term };
                Some(())
            }
            Def::Pure(Op::Exponent, F32, [x, ..]) => {
                let place = if negates {
                    &mut self.subtracted
                } else {
                    &mut self.added
                };
                place.replace(without_sign(out, x)).is_none().then_some(())
            }
            Def::Pure(Op::Neg, U32, [a, ..]) => {
                self.collect(out, a, !negates, depth.checked_sub(1)?)
            }
            Def::Pure(op @ (Op::Add | Op::Sub), U32, [a, b, _]) => {
                self.collect(out, a, negates, depth.checked_sub(1)?)?;
                self.collect(out, b, negates != (op == Op::Sub), depth - 1)
            }
            _ => None,
        }
    }
}

fn build(out: &mut Simplifier, factors: [Factor; 2], constant_exponent: i64) -> Value {
    let one = out.constant(F32, F32.float_bits(1.0));
    let (mut numerator_scale, mut denominator_scale) = (one, one);
    let [a, b] = factors.map(|factor| match factor {
        Factor::Constant(constant) => out.constant(F32, F32.float_bits(constant)),
        Factor::Numerator(mantissa) => {
            numerator_scale = scale_of(out, mantissa.of);
            scaled(out, mantissa, numerator_scale)
        }
        Factor::Reciprocal(mantissa) => {
            denominator_scale = scale_of(out, mantissa.of);
            let denominator = scaled(out, mantissa, denominator_scale);
            out.op(Op::Div, F32, &[one, denominator])
        }
    });
    let b = out.op_with(Op::Mul, F32, b, power_of_two(F32, constant_exponent));
    let quotient = out.op(Op::Mul, F32, &[a, b]);

    // Subtracting the bits of two powers of two subtracts their exponents. With one constant
    // operand, the ratio is a normal number itself.
    if numerator_scale == one {
        return out.op(Op::Mul, F32, &[quotient, denominator_scale]);
    }
    let gap = out.op(Op::Sub, U32, &[denominator_scale, numerator_scale]);
    if denominator_scale == one {
        let ratio = out.op(Op::Add, U32, &[gap, one]);
        return out.op(Op::Mul, F32, &[quotient, ratio]);
    }
    let half_gap = out.op_with(Op::Shr, I32, gap, 1);
    let root = out.op(Op::Add, U32, &[half_gap, one]);
    let halfway = out.op(Op::Mul, F32, &[quotient, root]);
    out.op(Op::Mul, F32, &[halfway, root])
}

/// 2⁹⁷, 2³³, 2⁻³¹ or 2⁻⁹⁵, by the quarter of the range of exponents that `x` lies in.
fn scale_of(out: &mut Simplifier, x: Value) -> Value {
    const QUARTER_BITS: u64 = 0x6000_0000;
    let quarter = out.op_with(Op::And, U32, x, QUARTER_BITS);
    out.op_with(Op::Xor, U32, quarter, power_of_two(F32, 97))
}

fn scaled(out: &mut Simplifier, mantissa: Mantissa, scale: Value) -> Value {
    let product = out.op(Op::Mul, F32, &[mantissa.of, scale]);
    if mantissa.is_negated {
        out.op(Op::Neg, F32, &[product])
    } else {
        product
    }
}
