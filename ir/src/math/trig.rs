//! `sin` and `cos`: the argument's magnitude is n quarter turns plus r, and n picks ±sin r or ±cos
//! r.

use super::{Arithmetic, Math};
use crate::{Op, Type};
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

// These fit (sin(r) / r - 1) / r² and (cos(r) - 1) / r² as functions of r², up to 0.7 in f32 (where
// n may be off by one near the limit) and 0.617 in f64.
const SIN_F32: &[f64] = &[-0.16666667, 0.008333331, -0.00019839748, 2.7208746e-6];
const COS_F32: &[f64] = &[-0.5, 0.04166664, -0.0013887218, 2.4418585e-5];
const SIN_F64: &[f64] = &[
    -0.16666666666666666,
    0.008333333333333331,
    -0.0001984126984126506,
    2.755731921933466e-6,
    -2.505210623088241e-8,
    1.6058531370931902e-10,
    -7.586682497157786e-13,
];
const COS_F64: &[f64] = &[
    -0.5,
    0.04166666666666664,
    -0.0013888888888880764,
    2.4801587293685802e-5,
    -2.755731556368349e-7,
    2.0875886316733245e-9,
    -1.1367973821512816e-11,
];

/// The magnitude up to which three terms of π/2 are enough.
pub fn limit(ty: Type) -> f64 {
    f64::from(if ty == Type::F32 { 1 << 20 } else { 1 << 30 })
}

impl<A: Arithmetic> Math<'_, A> {
    pub(super) fn sin_or_cos(&mut self, op: Op, x: A::Value) -> A::Value {
        let magnitude = self.float(Op::Abs, [x]);
        // The cosine is the sine a quarter turn later.
        let (n, quadrant) = self.nearest_integer(magnitude, FRAC_2_PI, (op == Op::Cos).into());
        let (r, low) = self.reduce(magnitude, n);
        let square = self.float(Op::Mul, [r, r]);

        let series = self.polynomial(square, self.pick(SIN_F32, SIN_F64));
        let cube = self.float(Op::Mul, [square, r]);
        let rest = self.float(Op::Fma, [cube, series, low]);
        let sine = self.float(Op::Add, [r, rest]);

        let series = self.polynomial(square, self.pick(COS_F32, COS_F64));
        let slope = self.float(Op::Mul, [r, low]);
        let slope = self.float(Op::Neg, [slope]);
        let rest = self.float(Op::Fma, [square, series, slope]);
        let cosine = self.float_with(Op::Add, rest, 1.0);

        let parity = self.int_with(Op::And, quadrant, 1);
        let even = self.int_with(Op::Eq, parity, 0);
        let result = self.float(Op::Select, [even, sine, cosine]);

        // Bit 1 of the quadrant is the sign. The sine is odd, so it takes that of `x` too.
        let top = u64::from(self.ty.bits() - 1);
        let sign = self.int_with(Op::Shl, quadrant, top - 1);
        let sign = if op == Op::Sin {
            self.int(Op::Xor, [sign, x])
        } else {
            sign
        };
        let sign = self.int_with(Op::And, sign, 1 << top);
        self.int(Op::Xor, [result, sign])
    }

    /// x - n π/2, as a leading part and a small one.
    fn reduce(&mut self, x: A::Value, n: A::Value) -> (A::Value, A::Value) {
        let [second, third] = self.pick(
            [-4.371139e-8, -1.7151245e-15],
            [6.123233995736766e-17, -1.4973849048591698e-33],
        );
        // Exact: it is below 1, and a multiple of half the last place of π/2.
        let first = self.scale_add(n, -FRAC_PI_2, x);
        let step = self.float_with(Op::Mul, n, second);
        let high = self.float(Op::Sub, [first, step]);
        // `first - high` is the step as it was really taken, so this recovers both of its
        // roundings.
        let taken = self.float(Op::Sub, [first, high]);
        let low = self.scale_add(n, -second, taken);
        (high, self.scale_add(n, -third, low))
    }
}
