//! The arithmetic that the rows of the operation table are written in.
//!
//! Integers are computed exactly in `i128` and then wrapped. `f32` arithmetic is computed in `f64`
//! and rounded again, which is harmless for +, -, *, / and sqrt because 53 ≥ 2 * 24 + 2.

use crate::Type;
use std::cmp::Ordering;

pub fn int(ty: Type, a: u64, b: u64, f: impl Fn(i128, i128) -> i128) -> u64 {
    f(ty.int_value(a), ty.int_value(b)) as u64
}

pub fn float(ty: Type, a: u64, f: impl Fn(f64) -> f64) -> u64 {
    ty.float_bits(f(ty.float_value(a)))
}

pub fn number(
    ty: Type,
    a: u64,
    b: u64,
    on_ints: impl Fn(i128, i128) -> i128,
    on_floats: impl Fn(f64, f64) -> f64,
) -> u64 {
    if ty.is_float() {
        float(ty, a, |a| on_floats(a, ty.float_value(b)))
    } else {
        int(ty, a, b, on_ints)
    }
}

pub fn compare(ty: Type, a: u64, b: u64, holds: impl Fn(Ordering) -> bool) -> u64 {
    let order = if ty.is_float() {
        ty.float_value(a).partial_cmp(&ty.float_value(b))
    } else {
        Some(ty.int_value(a).cmp(&ty.int_value(b)))
    };
    order.is_some_and(holds).into()
}

pub fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// A shift's count, which wraps at the type's width.
pub fn count(ty: Type, shift: u64) -> u64 {
    shift % u64::from(ty.bits())
}

/// The lesser, where a NaN loses to a number and -0 is below +0.
pub fn float_min(a: f64, b: f64) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_le() {
        a
    } else {
        b
    }
}

pub fn fma(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    if ty == Type::F32 {
        let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
        a.mul_add(b, c).to_bits().into()
    } else {
        f64::from_bits(a)
            .mul_add(f64::from_bits(b), f64::from_bits(c))
            .to_bits()
    }
}

pub fn ldexp(ty: Type, a: u64, exponent: u64) -> u64 {
    // Where an `f32` leaves the normal range of an `f64`, it is 0 or infinite anyway.
    float(ty, a, |a| libm::ldexp(a, exponent as i32))
}

/// Makes a denormal the zero of its sign.
pub fn flush(ty: Type, a: u64) -> u64 {
    let exponent_field = ty.float_bits(f64::INFINITY);
    if a & exponent_field == 0 {
        a & sign_bit(ty)
    } else {
        a
    }
}

/// Converts to the integer type that runs from `min` to `max`. Floats saturate and integers wrap.
pub fn to_int<N: Into<i128>>(ty: Type, a: u64, min: N, max: N) -> u64 {
    let (min, max) = (min.into(), max.into());
    if ty.is_float() {
        return (ty.float_value(a) as i128).clamp(min, max) as u64;
    }

    // The type has a power of two of values, so `max - min` is a mask.
    let above_min = (ty.int_value(a) - min) & (max - min);
    (min + above_min) as u64
}

/// Rounds once to a 16-bit float format. (The `half` crate rounds an `f64` twice.)
pub fn to_half(x: f64, fraction_bits: i32, bias: i32) -> u64 {
    const F64_FRACTION_BITS: u32 = 52;
    const F64_BIAS: i32 = 1023;
    const SIGN_BIT: u32 = 15;

    let infinity = ((2 * bias + 1) as u64) << fraction_bits;
    if x.is_nan() {
        let quiet_bit = 1 << (fraction_bits - 1);
        return infinity | quiet_bit;
    }

    // Denormals have the last place of the least normal exponent. Past the greatest, all overflows.
    let exponent = (x.abs().to_bits() >> F64_FRACTION_BITS) as i32 - F64_BIAS;
    let exponent = exponent.clamp(1 - bias, bias + 1);
    let significand = libm::ldexp(x.abs(), fraction_bits - exponent).round_ties_even() as u64;

    // The significand's leading bit adds 1 to the exponent field, which is therefore one short
    // here. So a denormal, and a significand that rounds up to 2, need no special case.
    let exponent_field = ((exponent + bias - 1) as u64) << fraction_bits;
    let magnitude = exponent_field.saturating_add(significand).min(infinity);
    (u64::from(x.is_sign_negative()) << SIGN_BIT) | magnitude
}
