//! Float operations on one vector.

use super::known::{Bounds, Maker};
use super::{Ops, Parts, Relation, sized};
use crate::plan::lane_bytes;
use crate::wide::code::{Class, Freedom, Operand, Value};
use crate::wide::forms;
use crate::wide::logic::{A, B};
use smallvec::smallvec;
use wavejit_ir::{Op, Type};

/// In the immediate of a rounding, which otherwise names the direction.
const NO_INEXACT_FLAG: u8 = 8;

/// The classes of `vfpclass` that have no exponent: NaNs, zeros and infinities.
const NO_EXPONENT: u8 = 0x9f;

impl Ops<'_> {
    /// Operands that the operation lacks repeat its last. An exponent comes as a float.
    pub(super) fn float(&mut self, op: Op, ty: Type, [a, b, c]: [Value; 3]) -> Value {
        let size = lane_bytes(ty);
        let mut plain =
            |of_f32, of_f64, args: &[Value]| self.code.op(sized(size, of_f32, of_f64), args);

        let computed = match op {
            Op::Add => plain(forms::ADD_F32, forms::ADD_F64, &[a, b]),
            Op::Sub => plain(forms::SUB_F32, forms::SUB_F64, &[a, b]),
            Op::Mul => plain(forms::MUL_F32, forms::MUL_F64, &[a, b]),
            Op::Div => plain(forms::DIV_F32, forms::DIV_F64, &[a, b]),
            Op::Sqrt => plain(forms::SQRT_F32, forms::SQRT_F64, &[a]),
            Op::Ldexp => plain(forms::SCALE_F32, forms::SCALE_F64, &[a, b]),
            Op::Fma => self.fused(size, [a, b, c]),
            Op::Round => self.round(size, a, 0),
            Op::Floor => self.round(size, a, 1),
            Op::Ceil => self.round(size, a, 2),
            Op::Trunc => self.round(size, a, 3),

            Op::Min | Op::Max => return self.float_extreme(op, ty, a, b),
            Op::Mantissa => return self.mantissa(size, a),
            Op::Neg => {
                return self.relative(a, Relation::Negation(size), |ops| ops.flip_sign(size, a));
            }
            Op::Abs => {
                let all_but_sign = self.code.splat(size, ty.signed().int_max());
                let magnitude = self.both(a, all_but_sign);
                let maker = Maker::Magnitude { size, of: a };
                self.known.makers.insert(magnitude, maker);
                return magnitude;
            }
            Op::CopySign => {
                let signs = self.sign_bits(size);
                return self.code.choose_bits(signs, b, a);
            }
            _ => unreachable!("the passes expand {op:?}"),
        };

        // A sum that is too large to be exact is too large to have a fraction.
        let is_whole = match op {
            Op::Round | Op::Floor | Op::Ceil | Op::Trunc => true,
            Op::Add | Op::Sub => self.is_whole(ty, a) && self.is_whole(ty, b),
            _ => false,
        };
        if is_whole {
            self.known.whole.insert((computed, ty));
        }
        self.known.quiet.insert(computed);
        computed
    }

    /// A strip of `i32` exponents, as the floats that `vscalef` takes.
    pub(super) fn as_exponents(&mut self, ty: Type, integers: Value) -> Parts {
        // Floats need not go through integers. One that would saturate scales just as far.
        if let Some(Maker::ToI32(from, floats)) = self.known.makers.get(&integers).cloned()
            && from == ty
        {
            let exponent = |float| {
                let whole = match self.is_whole(ty, float) {
                    true => float,
                    false => self.float(Op::Trunc, ty, [float; 3]),
                };
                self.made_finite(lane_bytes(ty), whole)
            };
            return floats.into_iter().map(exponent).collect();
        }

        let to_float = if ty == Type::F32 {
            Op::ToF32
        } else {
            Op::ToF64
        };
        self.convert(to_float, Type::I32, &smallvec![integers])
    }

    /// For AVX-512: 0 for a NaN, and the nearest number for an infinity.
    fn made_finite(&mut self, size: u32, a: Value) -> Value {
        // Four bits for each class, from the lowest: two kinds of NaN, 0, 1, the two infinities,
        // and the numbers of each sign. 1 keeps the operand, 8 gives 0, and 0xe and 0xf the ends.
        const RESPONSES: u64 = 0x11ef_1188;
        const NO_EXCEPTIONS: u8 = 0;

        let (responses, bytes) = (self.code.splat(size, RESPONSES), self.code.bytes);
        let new = self.code.new_value(Class::Vector);
        let operands = [
            Operand::Update { old: a, new },
            Operand::Use(a, bytes),
            Operand::Last(responses, bytes),
            Operand::Immediate(NO_EXCEPTIONS),
        ];
        let form = sized(size, forms::FIX_UP_F32, forms::FIX_UP_F64);
        self.code.push(form, &operands);
        new
    }

    /// For AVX-512: `magnitude < bound`, if the bits of the bound are a power of two, as are those
    /// of the least normal number. Then it holds just if no bit from that one up is set.
    pub(super) fn test_tiny(&mut self, ty: Type, magnitude: Value, bound: Value) -> Option<Value> {
        let size = lane_bytes(ty);
        let &Maker::Magnitude { size: own, of } = self.known.makers.get(&magnitude)? else {
            return None;
        };
        let (bound, sign) = (self.bits(size, bound)?, ty.float_bits(-0.0));
        if own != size || !bound.is_power_of_two() || bound == sign {
            return None;
        }

        let high_bits = self.code.splat(size, sign - bound);
        let form = sized(size, forms::TEST_NONE_32, forms::TEST_NONE_64);
        Some(self.code.general(form, Class::Mask, &[of, high_bits], None))
    }

    fn round(&mut self, size: u32, a: Value, direction: u8) -> Value {
        let form = sized(size, forms::ROUND_F32, forms::ROUND_F64);
        self.code.op_with(form, &[a], direction | NO_INEXACT_FLAG)
    }

    /// `a * b + c`. The instruction can negate the product and the addend for nothing.
    fn fused(&mut self, size: u32, operands: [Value; 3]) -> Value {
        let origins = operands.map(|operand| self.origin(operand, Relation::Negation(size)));
        let [a, b, c] = [0, 1, 2].map(|position| origins[position].unwrap_or(operands[position]));
        let negates_product = origins[0].is_some() != origins[1].is_some();

        let table: &'static _ = if size == 4 {
            &forms::FUSED_F32
        } else {
            &forms::FUSED_F64
        };
        let fused = &table[usize::from(negates_product)][usize::from(origins[2].is_some())];
        let [.., form_231] = fused.0;
        self.code.update(form_231, [c, a, b], Freedom::Fused(fused))
    }

    /// The machine's own minimum or maximum: the second operand, unless the first is beyond it.
    pub(super) fn first_if_beyond(&mut self, op: Op, size: u32, a: Value, b: Value) -> Value {
        let form = match op {
            Op::Min => sized(size, forms::MIN_F32, forms::MIN_F64),
            _ => sized(size, forms::MAX_F32, forms::MAX_F64),
        };
        let chosen = self.code.op(form, &[a, b]);

        // A NaN in `a` gives `b`, which is no further than the infinity that stands for it here.
        let ty = if size == 4 { Type::F32 } else { Type::F64 };
        if let Some(second) = self.bounds(ty, b) {
            let first = self.bounds(ty, a).unwrap_or(Bounds {
                least: f64::NEG_INFINITY,
                greatest: f64::INFINITY,
            });
            let extreme = if op == Op::Min { f64::min } else { f64::max };
            let bounds = Bounds {
                least: extreme(first.least, second.least),
                greatest: extreme(first.greatest, second.greatest),
            };
            self.known.bounds.insert((chosen, ty), bounds);
        }
        chosen
    }

    /// The minimum or the maximum, which ignores one NaN and takes -0 to be less than +0.
    fn float_extreme(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let size = lane_bytes(ty);

        // A constant is the right answer for a NaN and for a tie, unless it is the losing zero.
        let losing_zero = ty.float_bits(if op == Op::Min { 0.0 } else { -0.0 });
        if let Some(bits) = self.code.info(b).constant.map(|bits| bits & ty.mask())
            && bits != losing_zero
            && !ty.float_value(bits).is_nan()
        {
            return self.first_if_beyond(op, size, a, b);
        }

        if self.code.is_avx512() {
            // `vrange` is just this operation, except that a signalling NaN wins.
            const WITH_OWN_SIGN: u8 = 4;
            let operands = [a, b].map(|operand| match self.known.quiet.contains(&operand) {
                true => operand,
                false => self.with(Op::Mul, ty, operand, ty.float_bits(1.0)),
            });
            let form = sized(size, forms::RANGE_F32, forms::RANGE_F64);
            let chosen =
                self.code
                    .op_with(form, &operands, WITH_OWN_SIGN | u8::from(op == Op::Max));
            self.known.quiet.insert(chosen);
            return chosen;
        }

        // Afterwards either both are numbers, or both are the same NaN.
        let mut unless_nan = |value, other| {
            let is_number = self.compare(Op::Eq, ty, value, value);
            self.select(size, is_number, value, other)
        };
        let a = unless_nan(a, b);
        let b = unless_nan(b, a);

        // The two orders differ only for zeros of two signs.
        let both = [(a, b), (b, a)].map(|(x, y)| self.first_if_beyond(op, size, x, y));
        self.code
            .logic(if op == Op::Min { A | B } else { A & B }, &both)
    }

    fn has_no_exponent(&mut self, size: u32, a: Value) -> Value {
        let form = sized(size, forms::CLASSIFY_F32, forms::CLASSIFY_F64);
        self.code
            .general(form, Class::Mask, &[a], Some(NO_EXPONENT))
    }

    fn mantissa(&mut self, size: u32, a: Value) -> Value {
        const FROM_HALF_TO_ONE: u8 = 2;
        let form = sized(size, forms::MANTISSA_F32, forms::MANTISSA_F64);
        let mantissa = self.code.op_with(form, &[a], FROM_HALF_TO_ONE);
        let is_special = self.has_no_exponent(size, a);
        self.select(size, is_special, a, mantissa)
    }

    /// The machine's exponent is that of a mantissa from 1 to 2, and so one less.
    pub(super) fn exponent(&mut self, ty: Type, a: &Parts) -> Value {
        let size = lane_bytes(ty);
        let mut exponents = Parts::new();
        for &part in a {
            let form = sized(size, forms::EXPONENT_F32, forms::EXPONENT_F64);
            let exponent = self.code.op(form, &[part]);
            let is_special = self.has_no_exponent(size, part);
            let minus_one = self.code.splat(size, ty.float_bits(-1.0));
            exponents.push(self.select(size, is_special, minus_one, exponent));
        }

        let whole = match exponents[..] {
            [only] => self.code.op(forms::F32_TO_I32, &[only]),
            _ => self.narrow(forms::F64_TO_I32, &exponents),
        };
        self.with(Op::Add, Type::I32, whole, 1)
    }
}
