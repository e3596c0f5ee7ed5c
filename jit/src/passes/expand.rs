//! Replaces the operations that have no instruction with ones that do. This is not optional: the emitter knows
//! none of them.

use super::graph::Graph;
use wavejit_ir::{Op, Type, Type::*, Value, math};

impl Graph<'_> {
    /// `op(args)` in terms of the operations that can be emitted. Sine and cosine are right only within their
    /// recipe's limit.
    pub fn expanded(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let a = args[0];
        match op {
            _ if math::is_approximate(op) => math::recipe(self, op, ty, a),
            Op::Ne if ty == Bool => self.op(Op::Xor, Bool, args),
            Op::Eq if ty == Bool => {
                let differs = self.op(Op::Xor, Bool, args);
                self.op(Op::Not, Bool, &[differs])
            }
            Op::Select if ty == Bool && args[1] != args[2] => {
                let inverse = self.op(Op::Not, Bool, &[a]);
                let arms = [
                    self.op(Op::And, Bool, &[a, args[1]]),
                    self.op(Op::And, Bool, &[inverse, args[2]]),
                ];
                self.op(Op::Or, Bool, &arms)
            }
            Op::Select if ty == Bool => args[1],
            Op::ToI8 => self.small_int(ty, a, I32, 8),
            Op::ToU8 => self.small_int(ty, a, U32, 8),
            Op::ToI16 => self.small_int(ty, a, I32, 16),
            Op::ToU16 => self.small_int(ty, a, U32, 16),
            Op::FromBf16 => self.op_with(Op::Shl, U32, a, 16),
            Op::FromF16 => self.widen_f16(a),
            Op::ToF16 => self.round_to_half(ty, a, 10, 15),
            Op::ToBf16 => self.round_to_half(ty, a, 7, 127),
            _ => self.op(op, ty, args),
        }
    }

    fn small_int(&mut self, ty: Type, a: Value, result: Type, bits: u64) -> Value {
        let spare = 32 - bits;
        if ty.is_float() {
            let (min, max) = result.int_range();
            let wide = self.op(Op::ToI32, ty, &[a]);
            let raised = self.op_with(Op::Max, I32, wide, (min >> spare) as u64);
            return self.op_with(Op::Min, I32, raised, (max >> spare) as u64);
        }
        let low = self.op(Op::ToU32, ty, &[a]);
        if result == U32 {
            return self.op_with(Op::And, U32, low, (1 << bits) - 1);
        }
        let top = self.op_with(Op::Shl, U32, low, spare);
        self.op_with(Op::Shr, I32, top, spare)
    }

    /// No step has a denormal operand, since those are slow.
    fn widen_f16(&mut self, half: Value) -> Value {
        const REBIAS: u64 = (127 - 15) << 23;
        let magnitude = self.op_with(Op::And, U32, half, 0x7fff);
        let shifted = self.op_with(Op::Shl, U32, magnitude, 13);
        let is_finite = self.op_with(Op::Lt, I32, magnitude, 0x7c00);
        let biases = [
            is_finite,
            self.constant(U32, REBIAS),
            self.constant(U32, 2 * REBIAS),
        ];
        let bias = self.op(Op::Select, U32, &biases);
        let normal = self.op(Op::Add, U32, &[shifted, bias]);
        let steps = self.op(Op::ToF32, I32, &[magnitude]);
        let denormal = self.op_with(Op::Mul, F32, steps, F32.float_bits(0.5f64.powi(24)));
        let is_denormal = self.op_with(Op::Lt, I32, magnitude, 0x400);
        let unsigned = self.op(Op::Select, F32, &[is_denormal, denormal, normal]);
        let sign = self.op_with(Op::Shl, U32, half, 16);
        self.op(Op::CopySign, F32, &[unsigned, sign])
    }

    /// Rounds to nearest even: a normal result by integer arithmetic on the bits, and a denormal one by adding
    /// the power of two whose last place is the format's smallest step.
    fn round_to_half(&mut self, ty: Type, a: Value, fraction: u64, bias: u64) -> Value {
        let int = ty.unsigned();
        let (wide_fraction, wide_bias) = if ty == F32 { (23, 127) } else { (52, 1023) };
        let dropped = wide_fraction - fraction;
        let rebias: u64 = (wide_bias - bias) << wide_fraction;
        let infinity = (2 * bias + 1) << fraction;
        let magnitude = self.op(Op::Abs, ty, &[a]);

        let kept = self.op_with(Op::Shr, int, magnitude, dropped);
        let odd = self.op_with(Op::And, int, kept, 1);
        let nudged = self.op(Op::Add, int, &[magnitude, odd]);
        let rounded = self.op_with(
            Op::Add,
            int,
            nudged,
            ((1u64 << (dropped - 1)) - 1).wrapping_sub(rebias),
        );
        let normal = self.op_with(Op::Shr, int, rounded, dropped);
        let normal = self.op(Op::ToU32, int, &[normal]);
        let mut result = self.op_with(Op::Min, U32, normal, infinity);
        if rebias != 0 {
            let anchor = rebias + ((dropped + 1) << wide_fraction);
            let sum = self.op_with(Op::Add, ty, magnitude, anchor);
            let steps = self.op_with(Op::Sub, int, sum, anchor);
            let denormal = self.op(Op::ToU32, int, &[steps]);
            let is_denormal = self.op_with(Op::Lt, ty, magnitude, rebias + (1 << wide_fraction));
            result = self.op(Op::Select, U32, &[is_denormal, denormal, result]);
        }

        let top = self.op_with(Op::Shr, int, a, u64::from(ty.bits()) - 16);
        let top = self.op(Op::ToU32, int, &[top]);
        let sign = self.op_with(Op::And, U32, top, 0x8000);
        let signed = self.op(Op::Or, U32, &[result, sign]);
        let choice = [
            self.op(Op::Ne, ty, &[a, a]),
            self.constant(U32, infinity | 1 << (fraction - 1)),
            signed,
        ];
        self.op(Op::Select, U32, &choice)
    }
}
