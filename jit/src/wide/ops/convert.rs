//! Conversions between types.

use super::known::Maker;
use super::{Ops, Parts};
use crate::plan::lane_bytes;
use crate::wide::code::{Class, Operand, Value};
use crate::wide::forms::{self, Form};
use smallvec::smallvec;
use wavejit_ir::{Op, Type, Type::*};

/// Adding 1.5 * 2^52 to a small whole number leaves that in the low dword, as an integer.
const TO_LOW_DWORD: f64 = (3u64 << 51) as f64;

const TWO_TO_31: f64 = (1u64 << 31) as f64;

impl Ops<'_> {
    pub(super) fn convert(&mut self, op: Op, from: Type, a: &Parts) -> Parts {
        let to = op.result_type(from);
        let is_avx512 = self.code.is_avx512();
        match (from, to) {
            (Bool, _) => {
                let choices = [1, 0].map(|flag| self.constant(to, op.eval(Bool, [flag; 3])));
                let [one, zero] = choices;
                self.pure(Op::Select, to, &[a.clone(), one, zero])
            }
            _ if from.bits() == to.bits() && from.is_float() == to.is_float() => a.clone(),

            (I32, I64 | U64) => {
                let qwords = self.widen(forms::I32_TO_64, a[0]);
                for &part in &qwords {
                    self.known.makers.insert(part, Maker::SignExtended);
                }
                qwords
            }
            (U32, I64 | U64) => self.zero_extend(a[0]),
            (I64 | U64, I32 | U32) => smallvec![self.dwords_of(a, 0)],
            (F32, F64) => self.widen(forms::F32_TO_F64, a[0]),
            (F64, F32) => smallvec![self.narrow(forms::F64_TO_F32, a)],

            (I32, F32) => self.on_all(forms::I32_TO_F32, a),
            (U32, F32) if is_avx512 => self.on_all(forms::U32_TO_F32, a),
            (U32, F32) => smallvec![self.unsigned_to_f32(a[0])],
            (I32, F64) => self.widen(forms::I32_TO_F64, a[0]),
            (U32, F64) if is_avx512 => self.widen(forms::U32_TO_F64, a[0]),
            (U32, F64) => {
                let centred = self.flip_sign(4, a[0]);
                let args = [
                    self.widen(forms::I32_TO_F64, centred),
                    self.constant(F64, TWO_TO_31.to_bits()),
                ];
                self.pure(Op::Add, F64, &args)
            }
            (I64, F64) => self.on_all(forms::I64_TO_F64, a),
            (U64, F64) => self.on_all(forms::U64_TO_F64, a),
            (I64, F32) => smallvec![self.narrow(forms::I64_TO_F32, a)],
            (U64, F32) => smallvec![self.narrow(forms::U64_TO_F32, a)],

            (F32, I64 | U64) => {
                let wide = self.widen(forms::F32_TO_F64, a[0]);
                self.convert(op, F64, &wide)
            }
            (F64, I32) => {
                // The machine gives the least integer for all that do not fit.
                let greatest = self.float_constant(F64, i32::MAX.into());
                let limit = |&part: &Value| {
                    let number = self.zero_for_nan(F64, part, part);
                    self.first_if_beyond(Op::Min, 8, number, greatest)
                };
                let limited: Parts = a.iter().map(limit).collect();
                smallvec![self.narrow(forms::F64_TO_I32, &limited)]
            }
            (F64, U32) => {
                let clamp = |&part: &Value| self.clamp_to_u32(part);
                let clamped: Parts = a.iter().map(clamp).collect();
                smallvec![self.truncate_to_dwords(&clamped)]
            }
            (_, I32 | I64) => a
                .iter()
                .map(|&part| self.truncate_signed(from, part))
                .collect(),
            _ => a
                .iter()
                .map(|&part| self.truncate_unsigned(from, part))
                .collect(),
        }
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Parts {
        let size = lane_bytes(ty);
        smallvec![self.code.splat(size, bits); size as usize / 4]
    }

    fn float_constant(&mut self, ty: Type, number: f64) -> Value {
        self.code.splat(lane_bytes(ty), ty.float_bits(number))
    }

    fn on_all(&mut self, form: Form, parts: &Parts) -> Parts {
        parts
            .iter()
            .map(|&part| self.code.op(form, &[part]))
            .collect()
    }

    /// A strip of qwords with the values of these unsigned dwords.
    pub(super) fn zero_extend(&mut self, dwords: Value) -> Parts {
        if let Some(bits) = self.bits(4, dwords) {
            return self.constant(U64, bits);
        }
        if let Some(known) = self.known.widened.get(&dwords) {
            return known.clone();
        }

        let qwords: Parts = match self.known.makers.get(&dwords).cloned() {
            Some(Maker::High(wholes)) => {
                let shift = |whole| self.with(Op::Shr, U64, whole, 32);
                wholes.into_iter().map(shift).collect()
            }
            _ => self.widen(forms::U32_TO_64, dwords),
        };
        self.known.widened.insert(dwords, qwords.clone());
        qwords
    }

    /// Converts each half of a vector of dwords to one of qwords.
    fn widen(&mut self, form: Form, dwords: Value) -> Parts {
        (0..2)
            .map(|half| self.widen_half(form, dwords, half))
            .collect()
    }

    pub(super) fn widen_half(&mut self, form: Form, dwords: Value, half: usize) -> Value {
        let bytes = self.code.bytes;
        let source = match half {
            0 => dwords,
            _ => self.high_half(dwords, bytes),
        };
        self.code.define(
            form,
            Class::Vector,
            bytes,
            &[Operand::Last(source, bytes / 2)],
        )
    }

    /// Converts two vectors of qwords to the halves of one of dwords.
    pub(super) fn narrow(&mut self, form: Form, qwords: &[Value]) -> Value {
        let bytes = self.code.bytes;
        let [low, high] = [qwords[0], qwords[1]].map(|part| {
            self.code.define(
                form,
                Class::Vector,
                bytes / 2,
                &[Operand::Last(part, bytes)],
            )
        });
        self.join_halves(bytes, low, Operand::Use(high, bytes / 2))
    }

    /// Each 16 bits convert exactly, so their fused sum is rounded just once.
    fn unsigned_to_f32(&mut self, a: Value) -> Value {
        let halves = [
            self.with(Op::Shr, U32, a, 16),
            self.with(Op::And, U32, a, 0xffff),
        ];
        let [high, low] = halves.map(|half| self.code.op(forms::I32_TO_F32, &[half]));
        let scale = self.float_constant(F32, 65536.0);
        self.float(Op::Fma, F32, [high, scale, low])
    }

    /// `result`, or 0 where `a` is a NaN.
    fn zero_for_nan(&mut self, ty: Type, a: Value, result: Value) -> Value {
        if self.bounds(ty, a).is_some() {
            return result;
        }
        let size = lane_bytes(ty);
        let (is_number, zero) = (self.compare(Op::Eq, ty, a, a), self.code.splat(size, 0));
        self.select(size, is_number, result, zero)
    }

    /// Where `a` is at least `limit`, unless it is known not to be.
    fn reaches(&mut self, ty: Type, a: Value, limit: f64) -> Option<Value> {
        if self
            .bounds(ty, a)
            .is_some_and(|bounds| bounds.greatest < limit)
        {
            return None;
        }
        let limit = self.float_constant(ty, limit);
        Some(self.compare(Op::Le, ty, limit, a))
    }

    /// To the signed integer of the same size. The machine gives the least for all that do not fit.
    fn truncate_signed(&mut self, ty: Type, a: Value) -> Value {
        let size = lane_bytes(ty);
        let form = super::sized(size, forms::F32_TO_I32, forms::F64_TO_I64);
        let greatest = ty.signed().int_max();

        let converted = self.code.op(form, &[a]);
        let converted = self.zero_for_nan(ty, a, converted);
        match self.reaches(ty, a, (greatest + 1) as f64) {
            None => converted,
            Some(overflows) if self.code.is_avx512() => {
                let greatest = self.code.splat(size, greatest);
                self.select(size, overflows, greatest, converted)
            }
            // The greatest integer is the least with every bit flipped.
            Some(overflows) => self.binary(Op::Xor, U32, converted, overflows),
        }
    }

    /// To the unsigned integer of the same size. AVX-512 gives all ones for all that do not fit.
    fn truncate_unsigned(&mut self, ty: Type, a: Value) -> Value {
        let size = lane_bytes(ty);
        let zero = self.code.splat(size, 0);
        let a = match self.bounds(ty, a) {
            Some(bounds) if bounds.least >= 0.0 => a,
            _ => self.first_if_beyond(Op::Max, size, a, zero),
        };
        if self.code.is_avx512() {
            return self.code.op(
                super::sized(size, forms::F32_TO_U32, forms::F64_TO_U64),
                &[a],
            );
        }

        // From 2^31 on, the signed conversion gives just the top bit. The rest is converted apart.
        let plain = self.code.op(forms::F32_TO_I32, &[a]);
        if self
            .bounds(ty, a)
            .is_some_and(|bounds| bounds.greatest < TWO_TO_31)
        {
            return plain;
        }
        let excess = self.with(Op::Sub, F32, a, F32.float_bits(TWO_TO_31));
        let excess = self.code.op(forms::F32_TO_I32, &[excess]);
        let is_large = self.with(Op::Shr, I32, plain, 31);
        let rest = self.both(is_large, excess);
        let converted = self.binary(Op::Or, U32, plain, rest);
        match self.reaches(F32, a, 2.0 * TWO_TO_31) {
            Some(overflows) => self.binary(Op::Or, U32, converted, overflows),
            None => converted,
        }
    }

    /// An `f64` within the range of `u32`; 0 for a NaN.
    fn clamp_to_u32(&mut self, a: Value) -> Value {
        let [least, greatest] = [0, u32::MAX].map(|end| self.float_constant(F64, end.into()));
        let raised = self.first_if_beyond(Op::Max, 8, a, least);
        self.first_if_beyond(Op::Min, 8, raised, greatest)
    }

    /// The whole parts of `f64` that are below 2^51, modulo 2^32.
    pub(super) fn truncate_to_dwords(&mut self, numbers: &Parts) -> Value {
        let mut sums = Parts::new();
        for &number in numbers {
            let whole = self.float(Op::Trunc, F64, [number; 3]);
            sums.push(self.with(Op::Add, F64, whole, TO_LOW_DWORD.to_bits()));
        }
        self.dwords_of(&sums, 0)
    }

    pub(super) fn widen_f16(&mut self, a: Value) -> Value {
        let (packed, bytes) = (self.cut_to(2, a), self.code.bytes);
        let source = Operand::Use(packed, bytes / 2);
        self.code
            .define(forms::F16_TO_F32, Class::Vector, bytes, &[source])
    }

    pub(super) fn round_to_f16(&mut self, a: Value) -> Value {
        const TO_NEAREST_EVEN: u8 = 0;
        let bytes = self.code.bytes;
        let sources = [Operand::Use(a, bytes), Operand::Immediate(TO_NEAREST_EVEN)];
        let packed = self
            .code
            .define(forms::F32_TO_F16, Class::Vector, bytes / 2, &sources);
        let source = Operand::Use(packed, bytes / 2);
        let rounded = self
            .code
            .define(forms::U16_TO_32, Class::Vector, bytes, &[source]);

        // The machine keeps a NaN's sign and payload, where the IR has one NaN.
        let nan = self
            .code
            .splat(4, Op::ToF16.eval(F32, [f32::NAN.to_bits().into(); 3]));
        let is_number = self.compare(Op::Eq, F32, a, a);
        self.select(4, is_number, rounded, nan)
    }
}
