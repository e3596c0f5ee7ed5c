//! Conversions to and from 16-bit floats, by arithmetic on their bits.

use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Type::*, Value};

/// The sign bit of a 16-bit float.
const SIGN: u64 = 0x8000;

/// The layout of a binary float.
#[derive(Clone, Copy)]
pub struct FloatFormat {
    fraction_bits: u64,
    exponent_bias: u64,
}

impl FloatFormat {
    pub const F16: Self = Self::new(10, 15);
    pub const BF16: Self = Self::new(7, 127);
    const F32: Self = Self::new(23, 127);
    const F64: Self = Self::new(52, 1023);

    const fn new(fraction_bits: u64, exponent_bias: u64) -> Self {
        Self {
            fraction_bits,
            exponent_bias,
        }
    }

    /// The bits of the least normal number. Adding them to a float's bits doubles it.
    fn least_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    fn infinity(self) -> u64 {
        (2 * self.exponent_bias + 1) << self.fraction_bits
    }

    fn quiet_nan(self) -> u64 {
        self.infinity() | (1 << (self.fraction_bits - 1))
    }

    /// What must be added to the bits of a `narrow` number once its fraction has been shifted to
    /// this format's place.
    fn rebias_from(self, narrow: Self) -> u64 {
        (self.exponent_bias - narrow.exponent_bias) << self.fraction_bits
    }
}

/// The f32 for the f16 in the low bits of `half`. No step has a denormal operand, since those are
/// slow.
pub fn widen_f16(out: &mut Simplifier, half: Value) -> Value {
    let (narrow, wide) = (FloatFormat::F16, FloatFormat::F32);
    let magnitude = out.op_with(Op::And, U32, half, SIGN - 1);

    // A normal number changes its bias. Doing that twice fills the exponent of an infinity or NaN.
    let added_bits = wide.fraction_bits - narrow.fraction_bits;
    let shifted = out.op_with(Op::Shl, U32, magnitude, added_bits);
    let is_finite = out.op_with(Op::Lt, I32, magnitude, narrow.infinity());
    let once = out.constant(U32, wide.rebias_from(narrow));
    let twice = out.constant(U32, 2 * wide.rebias_from(narrow));
    let bias = out.op(Op::Select, U32, &[is_finite, once, twice]);
    let normal = out.op(Op::Add, U32, &[shifted, bias]);

    // A denormal is a count of steps of 2^-24.
    let steps = out.op(Op::ToF32, I32, &[magnitude]);
    let denormal = out.op_with(Op::Mul, F32, steps, F32.float_bits(0.5f64.powi(24)));
    let is_denormal = out.op_with(Op::Lt, I32, magnitude, narrow.least_normal());

    let unsigned = out.op(Op::Select, F32, &[is_denormal, denormal, normal]);
    let sign = out.op_with(Op::Shl, U32, half, 16);
    out.op(Op::CopySign, F32, &[unsigned, sign])
}

/// The bits of the `narrow` float nearest to `a`, ties to even.
pub fn round_to_half(out: &mut Simplifier, ty: Type, a: Value, narrow: FloatFormat) -> Value {
    let int = ty.unsigned();
    let wide = match ty {
        F32 => FloatFormat::F32,
        _ => FloatFormat::F64,
    };
    let dropped = wide.fraction_bits - narrow.fraction_bits;
    let rebias = wide.rebias_from(narrow);
    let magnitude = out.op(Op::Abs, ty, &[a]);

    // A normal result: add just under half a step, or exactly half if the last bit kept is odd,
    // and cut. A carry runs on into the exponent, as it should.
    let under_half = (1u64 << (dropped - 1)) - 1;
    let kept = out.op_with(Op::Shr, int, magnitude, dropped);
    let odd = out.op_with(Op::And, int, kept, 1);
    let nudged = out.op(Op::Add, int, &[magnitude, odd]);
    let rounded = out.op_with(Op::Add, int, nudged, under_half.wrapping_sub(rebias));
    let normal = out.op_with(Op::Shr, int, rounded, dropped);
    let normal = out.op(Op::ToU32, int, &[normal]);
    let mut result = out.op_with(Op::Min, U32, normal, narrow.infinity());

    // A denormal one: add the power of two whose last place is the format's smallest step, and the
    // float unit rounds. With equal biases, the way above serves denormals too.
    if rebias != 0 {
        let anchor = rebias + ((dropped + 1) << wide.fraction_bits);
        let sum = out.op_with(Op::Add, ty, magnitude, anchor);
        let steps = out.op_with(Op::Sub, int, sum, anchor);
        let denormal = out.op(Op::ToU32, int, &[steps]);
        let is_denormal = out.op_with(Op::Lt, ty, magnitude, rebias + wide.least_normal());
        result = out.op(Op::Select, U32, &[is_denormal, denormal, result]);
    }

    let top = out.op_with(Op::Shr, int, a, u64::from(ty.bits()) - 16);
    let top = out.op(Op::ToU32, int, &[top]);
    let sign = out.op_with(Op::And, U32, top, SIGN);
    let signed = out.op(Op::Or, U32, &[result, sign]);

    let is_nan = out.op(Op::Ne, ty, &[a, a]);
    let nan = out.constant(U32, narrow.quiet_nan());
    out.op(Op::Select, U32, &[is_nan, nan, signed])
}
