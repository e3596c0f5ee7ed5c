//! `log` and `log2`: the argument is 2ᵉ (1 + f) with 1 + f between √½ and √2, and ln(1 + f) = 2
//! atanh(s) for s = f / (2 + f).

use super::{Arithmetic, Math};
use crate::{Op, Type};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

// These fit (2 atanh(s) / s - 2) / s² as a function of s², up to 0.02944.
const ATANH_F32: &[f64] = &[0.66666687, 0.39988777, 0.29580045];
const ATANH_F64: &[f64] = &[
    0.666666666666667,
    0.3999999999989945,
    0.28571428626001427,
    0.22222211130560726,
    0.18182889433757515,
    0.15331711346672997,
    0.14616576421644387,
];

/// [`Op::FlushedLog2`], in fewer steps than `log2` takes.
pub fn flushed_log2<A: Arithmetic>(a: &mut A, x: A::Value) -> A::Value {
    let m = &mut Math { a, ty: Type::F32 };
    let excess = m.number(m.unit_place() + m.bias());
    let (e, f) = m.split_normal(x, excess);
    let result = m.log2_of_parts(e, f);

    let magnitude = m.float(Op::Abs, [x]);
    let is_tiny = m.float_with(Op::Lt, magnitude, f32::MIN_POSITIVE.into());
    m.with_special_cases(x, is_tiny, result)
}

impl<A: Arithmetic> Math<'_, A> {
    pub(super) fn log(&mut self, x: A::Value) -> A::Value {
        let (e, f) = self.split(x);
        let correction = self.correction(f);
        let small = self.scale_add(e, self.ln_2_tail(), correction);
        let fraction = self.float(Op::Add, [f, small]);
        let result = self.scale_add(e, LN_2, fraction);
        let is_zero = self.float_with(Op::Eq, x, 0.0);
        self.with_special_cases(x, is_zero, result)
    }

    pub(super) fn log2(&mut self, x: A::Value) -> A::Value {
        let (e, f) = self.split(x);
        let result = self.log2_of_parts(e, f);
        let is_zero = self.float_with(Op::Eq, x, 0.0);
        self.with_special_cases(x, is_zero, result)
    }

    fn log2_of_parts(&mut self, e: A::Value, f: A::Value) -> A::Value {
        let correction = self.correction(f);
        // ln(1 + f) = high + low, and every rounding error up to the last sum is recovered in
        // `tail`.
        let high = self.float(Op::Add, [f, correction]);
        let absorbed = self.float(Op::Sub, [high, f]);
        let low = self.float(Op::Sub, [correction, absorbed]);
        let head = self.scale_add(high, LOG2_E, e);
        let tail = self.float(Op::Sub, [e, head]);
        let tail = self.scale_add(high, LOG2_E, tail);
        let tail = self.scale_add(high, self.pick(1.925963e-8, 2.0355273740931033e-17), tail);
        let tail = self.scale_add(low, LOG2_E, tail);
        self.float(Op::Add, [head, tail])
    }

    /// e and f, both exact, for a positive finite `x`.
    fn split(&mut self, x: A::Value) -> (A::Value, A::Value) {
        let (fraction_bits, unit) = (self.fraction_bits(), self.unit_place());

        // A denormal is scaled up into the normal range.
        let least_normal = self.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE);
        let denormal = self.float_with(Op::Lt, x, least_normal);
        let scaled = self.float_with(Op::Mul, x, unit);
        let x = self.float(Op::Select, [denormal, scaled, x]);

        let usual = unit + self.bias();
        let excess = self.number(usual);
        let excess = self.replace(denormal, usual + f64::from(fraction_bits), excess);
        self.split_normal(x, excess)
    }

    /// The same for a normal `x`. Its exponent field plus [`Self::unit_place`] is e + `excess`.
    fn split_normal(&mut self, x: A::Value, excess: A::Value) -> (A::Value, A::Value) {
        let (fraction_bits, unit) = (self.fraction_bits(), self.unit_place());

        // This carries into the exponent from √2 on.
        let least = self.ty.float_bits(FRAC_1_SQRT_2);
        let bits = self.int_with(Op::Add, x, self.ty.float_bits(1.0) - least);
        let fraction = self.int_with(Op::And, bits, (1 << fraction_bits) - 1);
        let significand = self.int_with(Op::Add, fraction, least);
        let exponent = self.int_with(Op::Shr, bits, fraction_bits.into());
        let exponent = self.int_with(Op::Or, exponent, self.ty.float_bits(unit));
        (
            self.float(Op::Sub, [exponent, excess]),
            self.float_with(Op::Sub, significand, 1.0),
        )
    }

    /// ln(1 + f) - f. As 2s = f - f²/2 + s f²/2, the error of the division reaches only the third
    /// order.
    fn correction(&mut self, f: A::Value) -> A::Value {
        let denominator = self.float_with(Op::Add, f, 2.0);
        let s = self.float(Op::Div, [f, denominator]);
        let square = self.float(Op::Mul, [s, s]);
        let series = self.polynomial(square, self.pick(ATANH_F32, ATANH_F64));
        let series = self.float(Op::Mul, [square, series]);
        let (half, minus_half) = (
            self.float_with(Op::Mul, f, 0.5),
            self.float_with(Op::Mul, f, -0.5),
        );
        let sum = self.float(Op::Fma, [half, f, series]);
        let third_order = self.float(Op::Mul, [s, sum]);
        self.float(Op::Fma, [minus_half, f, third_order])
    }

    fn with_special_cases(&mut self, x: A::Value, is_zero: A::Value, result: A::Value) -> A::Value {
        let finite = self.float_with(Op::Lt, x, f64::INFINITY);
        let result = self.float(Op::Select, [finite, result, x]);
        let negative = self.float_with(Op::Lt, x, 0.0);
        let result = self.replace(negative, f64::NAN, result);
        self.replace(is_zero, f64::NEG_INFINITY, result)
    }
}
