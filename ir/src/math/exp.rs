//! `exp` and `exp2`: the result is 2ⁿ times a polynomial in what is left of the argument.

use super::{Arithmetic, Math};
use crate::{Op, Type};
use std::f64::consts::{LN_2, LOG2_E};

// 1 + r + r² p(r), where p fits (eʳ - 1 - r) / r² for |r| ≤ 0.347.
const EXP_F32: &[f64] = &[
    1.0,
    1.0,
    0.5,
    0.16666576,
    0.041666552,
    0.008363233,
    0.001392625,
];
const EXP_F64: &[f64] = &[
    1.0,
    1.0,
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333326084,
    0.0013888888888883711,
    0.0001984126987500228,
    2.480158732567746e-5,
    2.755725517000089e-6,
    2.755727347871858e-7,
    2.5105312729622103e-8,
    2.09147553258932e-9,
];

// 1 + r p(r), where p fits (2ʳ - 1) / r for |r| ≤ 0.5.
const EXP2_F32: &[f64] = &[
    1.0,
    LN_2,
    0.2402265,
    0.05550411,
    0.009618057,
    0.0013333502,
    1.5461445e-4,
    1.5297324e-5,
];
const EXP2_F64: &[f64] = &[
    1.0,
    LN_2,
    0.24022650695910072,
    0.055504108664821625,
    0.00961812910762848,
    0.001333355814640647,
    0.00015403530393370734,
    1.5252733841556773e-5,
    1.3215486808705563e-6,
    1.0178057087733941e-7,
    7.0548973041554995e-9,
    4.4558179083360645e-10,
    2.5729324177362305e-11,
];

/// [`Op::FlushedExp2`], in fewer steps than `exp2` takes.
pub fn flushed_exp2<A: Arithmetic>(a: &mut A, x: A::Value) -> A::Value {
    let m = &mut Math { a, ty: Type::F32 };

    // From -126 to below 128 the result is normal, so n can be added to the exponent field.
    let (power, biased) = m.split_exp2(x, 0.0);
    let exponent = m.int_with(Op::Shl, biased, m.fraction_bits().into());
    let normal = m.int(Op::Add, [power, exponent]);

    let fits = m.float_with(Op::Lt, x, m.bias() + 1.0);
    let infinity_or_nan = m.float_with(Op::Add, x, f64::INFINITY);
    let result = m.float(Op::Select, [fits, normal, infinity_or_nan]);
    let underflows = m.float_with(Op::Lt, x, 1.0 - m.bias());
    m.replace(underflows, 0.0, result)
}

/// `exp2(x)` times 2ⁿ in `f32`, rounded once. `x` is within ±2, and `n` is a whole float within
/// ±240.
pub fn scaled_exp2<A: Arithmetic>(a: &mut A, x: A::Value, n: A::Value) -> A::Value {
    let m = &mut Math { a, ty: Type::F32 };
    m.exp2_and_scale(x, Some(n))
}

impl<A: Arithmetic> Math<'_, A> {
    pub(super) fn exp(&mut self, x: A::Value) -> A::Value {
        let x = self.clamp(x, self.pick(110.0, 750.0));
        let (n, biased) = self.nearest_integer(x, LOG2_E, 2.0 * self.bias());
        let r = self.scale_add(n, -LN_2, x);
        let r = self.scale_add(n, -self.ln_2_tail(), r);
        let power = self.polynomial(r, self.pick(EXP_F32, EXP_F64));
        if self.a.has_quick_ldexp() {
            return self.ldexp(power, n);
        }
        self.times_power_of_two(power, biased)
    }

    pub(super) fn exp2(&mut self, x: A::Value) -> A::Value {
        let x = self.clamp(x, self.pick(160.0, 1080.0));
        self.exp2_and_scale(x, None)
    }

    /// 2 to the power of `x` plus a whole float, if there is one, rounded once.
    fn exp2_and_scale(&mut self, x: A::Value, whole: Option<A::Value>) -> A::Value {
        let add_whole = |m: &mut Self, n| whole.map_or(n, |whole| m.float(Op::Add, [n, whole]));
        if self.a.has_quick_ldexp() {
            let n = self.float(Op::Round, [x]);
            let power = self.exp2_of_rest(x, n);
            let n = add_whole(self, n);
            return self.ldexp(power, n);
        }

        let (power, biased) = self.split_exp2(x, 2.0 * self.bias());
        let biased = add_whole(self, biased);
        self.times_power_of_two(power, biased)
    }

    /// `x` times 2ⁿ, where `n` is a whole float.
    fn ldexp(&mut self, x: A::Value, n: A::Value) -> A::Value {
        let n = self.float(Op::ToI32, [n]);
        self.float(Op::Ldexp, [x, n])
    }

    fn exp2_of_rest(&mut self, x: A::Value, n: A::Value) -> A::Value {
        let r = self.float(Op::Sub, [x, n]);
        self.polynomial(r, self.pick(EXP2_F32, EXP2_F64))
    }

    /// 2 to the power x - n for the integer n nearest to `x`, and a value whose low bits are those
    /// of n + `offset`. The offset is even, so that ties go the same way whatever it is.
    fn split_exp2(&mut self, x: A::Value, offset: f64) -> (A::Value, A::Value) {
        let (n, biased) = self.nearest_integer(x, 1.0, offset);
        (self.exp2_of_rest(x, n), biased)
    }

    /// Keeps `x` within a `bound` at which the result has already overflowed or vanished. A NaN
    /// stays.
    fn clamp(&mut self, x: A::Value, bound: f64) -> A::Value {
        let below = self.float_with(Op::Lt, x, -bound);
        let x = self.replace(below, -bound, x);
        let above = self.float_with(Op::Gt, x, bound);
        self.replace(above, bound, x)
    }

    /// `x` times 2ⁿ, where the low bits of `biased` are n plus twice the bias. Each half of that
    /// makes a normal factor, so only the last product can overflow or round.
    fn times_power_of_two(&mut self, x: A::Value, biased: A::Value) -> A::Value {
        let half = self.int_with(Op::Shr, biased, 1);
        let rest = self.int(Op::Sub, [biased, half]);

        let mut product = x;
        for exponent in [half, rest] {
            let factor = self.int_with(Op::Shl, exponent, self.fraction_bits().into());
            product = self.float(Op::Mul, [product, factor]);
        }
        product
    }
}
