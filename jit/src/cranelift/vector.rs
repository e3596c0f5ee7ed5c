//! Operations on four lanes: one 128-bit vector, or two for 64-bit values. A boolean is four 32-bit masks.

use super::ops::{Ops, scalar_type};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, Value, types::*};
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Type};

/// The lanes of a quad.
pub const QUAD: u32 = 4;

pub const VECTOR_BYTES: u32 = 16;

// Patterns for `Ops::shuffle`, of two vectors that hold four 64-bit values.
const LOW_WORDS: [u8; 4] = [0, 2, 4, 6];
const HIGH_WORDS: [u8; 4] = [1, 3, 5, 7];

/// Adding 1.5 * 2^52 to a small whole number leaves that in the low word, as an integer.
const TO_LOW_WORD: f64 = (3u64 << 51) as f64;

/// A value in four adjacent lanes.
pub type Quad = SmallVec<[Value; 2]>;

pub fn vector_type(ty: Type) -> ir::Type {
    match ty {
        Type::Bool | Type::I32 | Type::U32 => I32X4,
        Type::I64 | Type::U64 => I64X2,
        Type::F32 => F32X4,
        Type::F64 => F64X2,
    }
}

/// The vectors in a quad of `ty`.
pub fn halves(ty: Type) -> usize {
    if ty.bits() == 64 { 2 } else { 1 }
}

impl Ops<'_> {
    /// Picks bytes of two vectors, which count from 0 and from 16.
    pub fn shuffle_bytes(&mut self, a: Value, b: Value, bytes: [u8; 16]) -> Value {
        let first = self.cast(a, I8X16);
        let mask = self.b.func.dfg.immediates.push(bytes[..].into());
        let second = if a == b { first } else { self.cast(b, I8X16) };
        self.b.ins().shuffle(first, second, mask)
    }

    /// Picks 32-bit words of two vectors, which count from 0 and from 4.
    pub fn shuffle(&mut self, a: Value, b: Value, words: [u8; 4], ty: ir::Type) -> Value {
        let bytes = std::array::from_fn(|byte| words[byte / 4] * 4 + byte as u8 % 4);
        let shuffled = self.shuffle_bytes(a, b, bytes);
        self.cast(shuffled, ty)
    }

    fn low_words(&mut self, wide: &[Value]) -> Value {
        self.shuffle(wide[0], wide[1], LOW_WORDS, I32X4)
    }

    /// Four 64-bit values from their low and their high words.
    fn interleave(&mut self, low: Value, high: Value) -> Quad {
        [[0, 4, 1, 5], [2, 6, 3, 7]]
            .into_iter()
            .map(|words| self.shuffle(low, high, words, I64X2))
            .collect()
    }

    pub fn widen_low(&mut self, signed: bool, value: Value) -> Value {
        if signed {
            self.b.ins().swiden_low(value)
        } else {
            self.b.ins().uwiden_low(value)
        }
    }

    fn widen(&mut self, signed: bool, value: Value) -> Quad {
        let high = if signed {
            self.b.ins().swiden_high(value)
        } else {
            self.b.ins().uwiden_high(value)
        };
        smallvec![self.widen_low(signed, value), high]
    }

    /// `op` on the values' bits and a constant.
    fn with(&mut self, op: Op, value: Value, bits: u64) -> Value {
        let ty = if let Op::Shl | Op::Shr = op {
            I32
        } else {
            self.type_of(value)
        };
        let constant = self.constant(ty, bits.into());
        self.int(op, value, constant)
    }

    fn int(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.common(op, Type::U32, &[a, b])
            .expect("plain integer operations have a common form")
    }

    /// The operands have the vector types of the operation's row. A shift's count may be one scalar.
    pub fn vector(&mut self, op: Op, ty: Type, args: &[Quad]) -> Quad {
        let a = &args[0];
        let is_32_bit = ty.bits() == 32;
        match op {
            Op::ToI32 | Op::ToU32 | Op::ToI64 | Op::ToU64 | Op::ToF32 | Op::ToF64 => {
                self.convert(op, ty, a)
            }
            Op::High => smallvec![self.shuffle(a[0], a[1], HIGH_WORDS, I32X4)],
            Op::Pack => self.interleave(a[0], args[1][0]),
            Op::Select if ty.bits() == 64 => {
                let masks = self.interleave(a[0], a[0]);
                let choose = |half: usize| self.choose(masks[half], args[1][half], args[2][half]);
                (0..2).map(choose).collect()
            }
            Op::Shl | Op::Shr if self.type_of(args[1][0]).is_vector() => {
                if is_32_bit {
                    smallvec![self.shift_lanes(op, ty, a[0], args[1][0])]
                } else {
                    self.shift_wide_lanes(op, ty, a, args[1][0])
                }
            }
            Op::MulHigh if is_32_bit => smallvec![self.multiply_high(ty, a[0], args[1][0])],
            Op::MulWide => self.multiply_wide(ty, a[0], args[1][0]),
            Op::Div | Op::Rem if ty.is_int() && is_32_bit => {
                smallvec![self.divide_lanes(op, ty, a[0], args[1][0])]
            }
            Op::Div | Op::Rem | Op::MulHigh if ty.is_int() => self.lane_by_lane(op, ty, args),
            Op::Clz | Op::Ctz | Op::Popcount | Op::BitReverse => {
                let count = |&half: &Value| self.count_bits(op, ty, half);
                a.iter().map(count).collect()
            }
            Op::CopySign => {
                let halves = a.iter().zip(&args[1]).map(|(&magnitude, &sign)| {
                    let sign_bit = self.constant(vector_type(ty), 1 << (ty.bits() - 1));
                    self.b.ins().bitselect(sign_bit, sign, magnitude)
                });
                halves.collect()
            }
            _ => self.on_each_half(op, ty, args),
        }
    }

    /// An operation that is one instruction for each vector.
    fn on_each_half(&mut self, op: Op, ty: Type, args: &[Quad]) -> Quad {
        let mut results = Quad::new();
        for half in 0..args[0].len() {
            // A shift's count is one scalar for both halves.
            let args: SmallVec<[_; 3]> = args.iter().map(|arg| arg[half % arg.len()]).collect();
            let Some(result) = self.common(op, ty, &args) else {
                unreachable!("the first pass expands {op:?}")
            };
            results.push(result);
        }

        // Comparing 64-bit values gives 64-bit masks, but a boolean has 32.
        if op.result_type(ty) == Type::Bool && results.len() == 2 {
            return smallvec![self.low_words(&results)];
        }
        results
    }

    /// Cranelift makes one instruction of a product whose factors it sees being widened.
    fn multiply_wide(&mut self, ty: Type, a: Value, b: Value) -> Quad {
        let a = self.widen(ty.is_signed(), a);
        let b = self.widen(ty.is_signed(), b);
        let first = self.b.ins().imul(a[0], b[0]);
        let second = self.b.ins().imul(a[1], b[1]);
        smallvec![first, second]
    }

    fn multiply_high(&mut self, ty: Type, a: Value, b: Value) -> Value {
        let products = self.multiply_wide(ty, a, b);
        self.shuffle(products[0], products[1], HIGH_WORDS, I32X4)
    }

    /// Each vector is shifted by the counts of both its lanes, and keeps one lane of each result.
    fn shift_wide_lanes(&mut self, op: Op, ty: Type, values: &Quad, counts: Value) -> Quad {
        const FIRST_THEN_SECOND: [u8; 4] = [0, 1, 6, 7];
        let mut results = Quad::new();
        for (&half, lanes) in values.iter().zip([[0, 1], [2, 3]]) {
            let [first, second] = lanes.map(|lane: u8| {
                let count = self.b.ins().extractlane(counts, lane);
                self.vector(op, ty, &[smallvec![half], smallvec![count]])[0]
            });
            results.push(self.shuffle(first, second, FIRST_THEN_SECOND, I64X2));
        }
        results
    }

    fn convert(&mut self, op: Op, ty: Type, a: &Quad) -> Quad {
        use Type as T;
        let to = op.result_type(ty);
        let result = vector_type(to);
        match (ty, to) {
            (T::Bool, _) => {
                let masks = match to.bits() {
                    64 => self.interleave(a[0], a[0]),
                    _ => a.clone(),
                };
                let one = op.eval(ty, [1; 3]);
                let convert = |mask| self.with(Op::And, mask, one);
                masks.into_iter().map(convert).collect()
            }
            (T::I32 | T::U32, T::I64 | T::U64) => self.widen(ty.is_signed(), a[0]),
            (T::I64 | T::U64, T::I32 | T::U32) => smallvec![self.low_words(a)],
            (T::I32, T::F32) => smallvec![self.b.ins().fcvt_from_sint(result, a[0])],
            (T::U32, T::F32) => smallvec![self.b.ins().fcvt_from_uint(result, a[0])],
            (T::F32, T::I32) => smallvec![self.b.ins().fcvt_to_sint_sat(result, a[0])],
            (T::F32, T::U32) => smallvec![self.b.ins().fcvt_to_uint_sat(result, a[0])],
            (T::I32 | T::U32 | T::F32, T::F64) => {
                let upper = self.shuffle(a[0], a[0], [2, 3, 2, 3], vector_type(ty));
                smallvec![
                    self.low_pair_as_f64(ty, a[0]),
                    self.low_pair_as_f64(ty, upper)
                ]
            }
            (T::F64, T::F32) => {
                let first = self.b.ins().fvdemote(a[0]);
                let second = self.b.ins().fvdemote(a[1]);
                smallvec![self.shuffle(first, second, [0, 1, 4, 5], result)]
            }
            (T::F64, T::I32 | T::U32) => {
                let words = [a[0], a[1]].map(|pair| self.pair_to_low_words(pair, to));
                smallvec![self.low_words(&words)]
            }
            _ => self.lane_by_lane(op, ty, std::slice::from_ref(a)),
        }
    }

    /// Converts two `f64` to the 32-bit integer type `to`, each in the low word of its lane.
    fn pair_to_low_words(&mut self, pair: Value, to: Type) -> Value {
        let (least, greatest) = to.int_range();
        let [least, greatest, addend] = [least as f64, greatest as f64, TO_LOW_WORD]
            .map(|number| self.constant(F64X2, number.to_bits().into()));

        let is_number = self.b.ins().fcmp(FloatCC::Ordered, pair, pair);
        let is_number = self.cast(is_number, F64X2);
        let number = self.b.ins().band(pair, is_number);
        let is_low = self.b.ins().fcmp(FloatCC::LessThan, number, least);
        let raised = self.choose(is_low, least, number);
        let is_high = self.b.ins().fcmp(FloatCC::LessThan, greatest, raised);
        let clamped = self.choose(is_high, greatest, raised);

        let whole = self.b.ins().trunc(clamped);
        self.b.ins().fadd(whole, addend)
    }

    /// Converts the first two of four 32-bit lanes.
    fn low_pair_as_f64(&mut self, ty: Type, value: Value) -> Value {
        if ty == Type::F32 {
            return self.b.ins().fvpromote_low(value);
        }
        let wide = self.widen_low(ty.is_signed(), value);
        if ty.is_signed() {
            self.b.ins().fcvt_from_sint(F64X2, wide)
        } else {
            self.b.ins().fcvt_from_uint(F64X2, wide)
        }
    }

    /// For the few operations that 128-bit vector units lack and that have no cheap substitute.
    fn lane_by_lane(&mut self, op: Op, ty: Type, args: &[Quad]) -> Quad {
        let to = op.result_type(ty);
        let results = [0, 1, 2, 3].map(|lane| {
            let extract = |arg: &Quad| {
                let per_vector = 4 / arg.len();
                self.b
                    .ins()
                    .extractlane(arg[lane / per_vector], (lane % per_vector) as u8)
            };
            let args: SmallVec<[_; 2]> = args.iter().map(extract).collect();
            let result = self.scalar(op, ty, &args);
            self.cast(result, scalar_type(to))
        });
        results
            .chunks(4 / halves(to))
            .map(|lanes| self.assemble(vector_type(to), |_, lane| lanes[lane]))
            .collect()
    }

    /// A vector of scalars, each made just before it is needed.
    pub fn assemble(
        &mut self,
        ty: ir::Type,
        mut lane: impl FnMut(&mut Self, usize) -> Value,
    ) -> Value {
        let first = lane(self, 0);
        let mut vector = self.b.ins().scalar_to_vector(ty, first);
        for position in 1..ty.lane_count() as u8 {
            let scalar = lane(self, position.into());
            vector = self.b.ins().insertlane(vector, scalar, position);
        }
        vector
    }

    /// Shifts each 32-bit lane by a count of its own, for which Cranelift has no instruction.
    fn shift_lanes(&mut self, op: Op, ty: Type, mut value: Value, counts: Value) -> Value {
        const SIGN_BIT: u64 = 31;
        const FRACTION_BITS: u64 = 23;

        // Multiply by 2^count, which is made by putting the count in a float's exponent. 2^31 is out
        // of range, but x86 converts it to the very bits that are wanted.
        if op == Op::Shl && self.is_x86 {
            let counts = self.with(Op::And, counts, SIGN_BIT);
            let exponents = self.with(Op::Shl, counts, FRACTION_BITS);
            let powers = self.with(Op::Add, exponents, 1f32.to_bits().into());
            let powers = self.cast(powers, F32X4);
            let powers = self.b.ins().x86_cvtt2dq(I32X4, powers);
            return self.b.ins().imul(value, powers);
        }

        // Otherwise shift by 1, 2, 4, 8 and 16, each in the lanes whose count has that bit.
        for bit in 0..u64::from(u32::BITS.ilog2()) {
            let as_sign = self.with(Op::Shl, counts, SIGN_BIT - bit);
            let has_bit = self.b.ins().sshr_imm_u(as_sign, SIGN_BIT as i64);
            let step = self.constant(I32, 1 << bit);
            let shifted = self.vector(op, ty, &[smallvec![value], smallvec![step]])[0];
            value = self.choose(has_bit, shifted, value);
        }
        value
    }

    /// Divides 32-bit integers as `f64`, in which the whole part of their quotient is exact.
    fn divide_lanes(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let dividends = self.convert(Op::ToF64, ty, &smallvec![a]);
        let divisors = self.convert(Op::ToF64, ty, &smallvec![b]);
        let quotients = [0, 1].map(|half| {
            let exact = self.b.ins().fdiv(dividends[half], divisors[half]);
            let whole = self.b.ins().trunc(exact);
            let addend = self.constant(F64X2, TO_LOW_WORD.to_bits().into());
            self.b.ins().fadd(whole, addend)
        });
        let quotient = self.low_words(&quotients);

        // By zero, the remainder is the dividend and the quotient is all ones.
        if op == Op::Rem {
            let product = self.b.ins().imul(quotient, b);
            return self.b.ins().isub(a, product);
        }
        let zero = self.constant(I32X4, 0);
        let by_zero = self.b.ins().icmp(IntCC::Equal, b, zero);
        self.b.ins().bor(quotient, by_zero)
    }

    /// Counts or reverses bits, by joining neighbouring fields of 1, 2, 4 and more bits.
    fn count_bits(&mut self, op: Op, ty: Type, mut bits: Value) -> Value {
        let widths = (0..ty.bits().ilog2()).map(|log| 1u64 << log);

        // Leading or trailing zeros become the only ones, which are then counted.
        if op == Op::Clz {
            for width in widths.clone() {
                let shifted = self.with(Op::Shr, bits, width);
                bits = self.int(Op::Or, bits, shifted);
            }
            bits = self.b.ins().bnot(bits);
        } else if op == Op::Ctz {
            let below = self.with(Op::Sub, bits, 1);
            bits = self.b.ins().band_not(below, bits);
        }

        // A count adds the two fields of each pair, and a reversal swaps them.
        for width in widths {
            // This is 0x5555..., then 0x3333..., then 0x0f0f..., and so on.
            let lower_fields = u64::MAX / ((1 << width) + 1);
            let upper = self.with(Op::Shr, bits, width);
            let upper = self.with(Op::And, upper, lower_fields);
            let mut lower = self.with(Op::And, bits, lower_fields);
            if op == Op::BitReverse {
                lower = self.with(Op::Shl, lower, width);
            }
            bits = self.int(Op::Add, upper, lower);
        }
        bits
    }
}
