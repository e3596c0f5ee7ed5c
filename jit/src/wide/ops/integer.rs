//! Integer and bitwise operations on one vector.

use super::known::Maker;
use super::{Ops, sized};
use crate::plan::lane_bytes;
use crate::wide::code::{Freedom, QUAD, Value};
use crate::wide::forms;
use crate::wide::logic::{A, B};
use smallvec::smallvec;
use wavejit_ir::{Op, Type, Type::*};

impl Ops<'_> {
    /// Operands that the operation lacks repeat its last. A count is as wide as the rest.
    pub(super) fn integer(&mut self, op: Op, ty: Type, [a, b, c]: [Value; 3]) -> Value {
        let size = lane_bytes(ty);
        match op {
            Op::Add => self.add(size, a, b),
            Op::Sub => self
                .code
                .op(sized(size, forms::SUB_32, forms::SUB_64), &[a, b]),
            Op::Mul if size == 8 && self.is_sign_extended(a) && self.is_sign_extended(b) => {
                self.code.op(forms::MUL_EVEN_SIGNED, &[a, b])
            }
            Op::Mul if size == 4 || self.code.is_avx512() => self
                .code
                .op(sized(size, forms::MUL_32, forms::MUL_64), &[a, b]),
            Op::Mul => self.multiply_by_halves(a, b),
            Op::MulHigh => self.multiply_high(ty, a, b),
            Op::Neg => {
                let zero = self.code.splat(size, 0);
                self.binary(Op::Sub, ty, zero, a)
            }
            Op::Abs if !ty.is_signed() => a,
            Op::Abs if size == 4 || self.code.is_avx512() => self
                .code
                .op(sized(size, forms::ABS_32, forms::ABS_64), &[a]),
            Op::Abs => {
                let negated = self.binary(Op::Neg, ty, a, a);
                self.extreme(Op::Max, ty, a, negated)
            }
            Op::Min | Op::Max => self.extreme(op, ty, a, b),

            Op::And if ty == Bool => self.both(a, b),
            Op::And => self.and(size, a, b),
            Op::Or => self.code.logic(A | B, &[a, b]),
            Op::Xor => self.code.logic(A ^ B, &[a, b]),
            Op::Not => self.code.logic(!A, &[a]),
            Op::Shl | Op::Shr => self.shift(op, ty, a, b),
            Op::Funnel => self.funnel(ty.unsigned(), a, b, c),

            Op::Clz if self.code.is_avx512() => self
                .code
                .op(sized(size, forms::CLZ_32, forms::CLZ_64), &[a]),
            Op::Clz | Op::Ctz | Op::Popcount | Op::BitReverse => {
                self.count_bits(op, ty.unsigned(), a)
            }
            _ => unreachable!("the passes expand {op:?}"),
        }
    }

    pub(super) fn binary(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        if ty.is_float() {
            self.float(op, ty, [a, b, b])
        } else {
            self.integer(op, ty, [a, b, b])
        }
    }

    /// `op` on a vector and a constant.
    pub(super) fn with(&mut self, op: Op, ty: Type, a: Value, bits: u64) -> Value {
        let constant = self.code.splat(lane_bytes(ty), bits);
        self.binary(op, ty, a, constant)
    }

    pub fn add(&mut self, size: u32, a: Value, b: Value) -> Value {
        self.code
            .op(sized(size, forms::ADD_32, forms::ADD_64), &[a, b])
    }

    fn and(&mut self, size: u32, a: Value, b: Value) -> Value {
        // A field of whole bytes takes one shuffle.
        if let Some(&Maker::ShiftedBytes {
            size: own,
            of,
            bytes,
        }) = self.known.makers.get(&a)
            && own == size
            && let Some(kept) = self.bits(size, b).map(u64::to_le_bytes)
            && kept.iter().all(|byte| [0, u8::MAX].contains(byte))
        {
            let is_kept = |byte: u32| kept[byte as usize] != 0 && byte + bytes < size;
            return self.move_bytes(size, of, |byte| is_kept(byte).then_some(byte + bytes));
        }

        let common = self.both(a, b);
        self.known.makers.insert(common, Maker::And(a, b));
        common
    }

    /// Gives each byte of a lane the one of that lane that `source` names, or else 0.
    fn move_bytes(&mut self, size: u32, a: Value, source: impl Fn(u32) -> Option<u32>) -> Value {
        const ZERO: u8 = 0x80;
        let places = self.code.dwords(|dword| {
            u32::from_le_bytes([0, 1, 2, 3].map(|byte| {
                // The instruction counts within each 128 bits.
                let place = (4 * dword + byte) % QUAD;
                source(place % size).map_or(ZERO, |from| (place - place % size + from) as u8)
            }))
        });
        self.code.op(forms::SHUFFLE_BYTES, &[a, places])
    }

    fn extreme(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let size = lane_bytes(ty);
        if size == 8 && !self.code.is_avx512() {
            let is_less = self.compare(Op::Lt, ty, a, b);
            let (yes, no) = if op == Op::Min { (a, b) } else { (b, a) };
            return self.select(size, is_less, yes, no);
        }

        let form = match (op, ty.is_signed()) {
            (Op::Min, true) => sized(size, forms::MIN_SIGNED_32, forms::MIN_SIGNED_64),
            (Op::Min, false) => sized(size, forms::MIN_UNSIGNED_32, forms::MIN_UNSIGNED_64),
            (_, true) => sized(size, forms::MAX_SIGNED_32, forms::MAX_SIGNED_64),
            (_, false) => sized(size, forms::MAX_UNSIGNED_32, forms::MAX_UNSIGNED_64),
        };
        self.code.op(form, &[a, b])
    }

    /// A product of qwords from three of their halves. The fourth lies past bit 63.
    fn multiply_by_halves(&mut self, a: Value, b: Value) -> Value {
        let product = |ops: &mut Self, a, b| ops.code.op(forms::MUL_EVEN_UNSIGNED, &[a, b]);
        let low = product(self, a, b);
        let a_high = self.with(Op::Shr, U64, a, 32);
        let mut middle = product(self, a_high, b);

        // A constant factor is the second, and mostly has no high half.
        if self.bits(8, b).is_none_or(|bits| bits > U32.mask()) {
            let b_high = self.with(Op::Shr, U64, b, 32);
            let other = product(self, a, b_high);
            middle = self.add(8, middle, other);
        }
        let middle = self.with(Op::Shl, U64, middle, 32);
        self.add(8, low, middle)
    }

    /// The machine multiplies the even dwords into qwords, so the odd ones are moved there.
    fn multiply_high(&mut self, ty: Type, a: Value, b: Value) -> Value {
        const ODD_DWORDS: u32 = 0xaaaa;
        let form = match ty {
            I32 => forms::MUL_EVEN_SIGNED,
            _ => forms::MUL_EVEN_UNSIGNED,
        };

        let odd_factors = [a, b].map(|factor| match self.code.info(factor).constant {
            Some(_) => factor,
            None => self.with(Op::Shr, U64, factor, 32),
        });
        let odd = self.code.op(form, &odd_factors);
        let even = self.code.op(form, &[a, b]);
        let even = self.with(Op::Shr, U64, even, 32);
        self.select_dwords(ODD_DWORDS, odd, even)
    }

    /// A count modulo the width of `ty`, if it is the same constant in every lane.
    fn constant_count(&self, ty: Type, count: Value) -> Option<u8> {
        Some((self.code.info(count).constant? as u32 % ty.bits()) as u8)
    }

    fn shift(&mut self, op: Op, ty: Type, a: Value, count: Value) -> Value {
        let size = lane_bytes(ty);
        let is_arithmetic = op == Op::Shr && ty.is_signed();

        // AVX2 cannot copy a qword's sign. A negative one is shifted with its bits flipped.
        if is_arithmetic && size == 8 && !self.code.is_avx512() {
            let zero = self.code.splat(size, 0);
            let is_negative = self.compare(Op::Lt, ty, a, zero);
            let flipped = self.binary(Op::Xor, U64, a, is_negative);
            let shifted = self.shift(op, U64, flipped, count);
            return self.binary(Op::Xor, U64, shifted, is_negative);
        }

        let [by_constant, by_lane] = match (op, is_arithmetic) {
            (Op::Shl, _) => [
                [forms::SHL_BY_32, forms::SHL_BY_64],
                [forms::SHL_32, forms::SHL_64],
            ],
            (_, false) => [
                [forms::SHR_BY_32, forms::SHR_BY_64],
                [forms::SHR_32, forms::SHR_64],
            ],
            (_, true) => [
                [forms::SAR_BY_32, forms::SAR_BY_64],
                [forms::SAR_32, forms::SAR_64],
            ],
        }
        .map(|[of_dwords, of_qwords]| sized(size, of_dwords, of_qwords));

        if let Some(count) = self.constant_count(ty, count) {
            let shifted = self.code.op_with(by_constant, &[a], count);
            if op == Op::Shr && !is_arithmetic && count.is_multiple_of(8) {
                let bytes = u32::from(count / 8);
                let maker = Maker::ShiftedBytes { size, of: a, bytes };
                self.known.makers.insert(shifted, maker);
            }
            return shifted;
        }
        let count = self.with(Op::And, ty, count, u64::from(ty.bits() - 1));
        self.code.op(by_lane, &[a, count])
    }

    /// `low` shifted right, with the low bits of `high` coming in.
    fn funnel(&mut self, ty: Type, high: Value, low: Value, count: Value) -> Value {
        let size = lane_bytes(ty);
        let rotates = high == low && self.code.is_avx512();

        let incoming = match self.constant_count(ty, count) {
            Some(0) => return low,
            Some(count) if rotates => {
                let form = sized(size, forms::ROTATE_BY_32, forms::ROTATE_BY_64);
                return self.code.op_with(form, &[low], count);
            }
            Some(count) if high == low && count.is_multiple_of(8) => {
                let bytes = u32::from(count / 8);
                return self.move_bytes(size, low, |byte| Some((byte + bytes) % size));
            }
            Some(count) if self.extension.has_funnel_shifts() => {
                let form = sized(size, forms::FUNNEL_BY_32, forms::FUNNEL_BY_64);
                return self.code.op_with(form, &[low, high], count);
            }
            Some(count) => self.with(Op::Shl, ty, high, u64::from(ty.bits()) - u64::from(count)),
            None if rotates => {
                let form = sized(size, forms::ROTATE_32, forms::ROTATE_64);
                return self.code.op(form, &[low, count]);
            }
            None if self.extension.has_funnel_shifts() => {
                let form = sized(size, forms::FUNNEL_32, forms::FUNNEL_64);
                return self.code.update(form, [low, high, count], Freedom::Plain);
            }
            // The machine's shift by the whole width gives 0, so a count of 0 lets nothing in.
            None => {
                let width = self.code.splat(size, ty.bits().into());
                let count = self.with(Op::And, ty, count, u64::from(ty.bits() - 1));
                let rest = self.binary(Op::Sub, ty, width, count);
                self.code
                    .op(sized(size, forms::SHL_32, forms::SHL_64), &[high, rest])
            }
        };
        let kept = self.shift(Op::Shr, ty, low, count);
        self.binary(Op::Or, ty, incoming, kept)
    }

    /// Divides 32-bit integers as `f64`, in which the whole part of their quotient is exact.
    pub(super) fn divide(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let [dividends, divisors] =
            [a, b].map(|value| self.convert(Op::ToF64, ty, &smallvec![value]));
        let exact = self.pure(Op::Div, F64, &[dividends, divisors]);
        let quotient = self.truncate_to_dwords(&exact);

        // By zero, the remainder is the dividend and the quotient is all ones.
        if op == Op::Rem {
            let product = self.binary(Op::Mul, ty, quotient, b);
            return self.binary(Op::Sub, ty, a, product);
        }
        let [zero, ones] = [0, u64::MAX].map(|bits| self.code.splat(4, bits));
        let by_zero = self.compare(Op::Eq, ty, b, zero);
        self.select(4, by_zero, ones, quotient)
    }

    /// Counts or reverses bits, by joining neighbouring fields of 1, 2, 4 and more bits.
    fn count_bits(&mut self, op: Op, ty: Type, mut bits: Value) -> Value {
        let widths = (0..ty.bits().ilog2()).map(|log| 1u64 << log);

        // Leading or trailing zeros become the only ones, which are then counted.
        if op == Op::Clz {
            for width in widths.clone() {
                let shifted = self.with(Op::Shr, ty, bits, width);
                bits = self.binary(Op::Or, ty, bits, shifted);
            }
            bits = self.code.logic(!A, &[bits]);
        } else if op == Op::Ctz {
            let below = self.with(Op::Sub, ty, bits, 1);
            bits = self.code.logic(A & !B, &[below, bits]);
        }

        // A count adds the two fields of each pair, and a reversal swaps them.
        for width in widths {
            let lower_fields = u64::MAX / ((1 << width) + 1);
            let upper = self.with(Op::Shr, ty, bits, width);
            let upper = self.with(Op::And, ty, upper, lower_fields);
            let mut lower = self.with(Op::And, ty, bits, lower_fields);
            if op == Op::BitReverse {
                lower = self.with(Op::Shl, ty, lower, width);
            }
            bits = self.binary(Op::Add, ty, upper, lower);
        }
        bits
    }
}
