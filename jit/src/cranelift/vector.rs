//! Operations on four lanes: one 128-bit vector, or two for 64-bit values. A boolean is four 32-bit masks.

use super::ops::{Ops, scalar_type};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, Value, types::*};
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Type};

/// The lanes of a quad.
pub const QUAD: u32 = 4;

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
        let (first, mask) = (
            self.cast(a, I8X16),
            self.b.func.dfg.immediates.push(bytes[..].into()),
        );
        let second = if a == b { first } else { self.cast(b, I8X16) };
        self.b.ins().shuffle(first, second, mask)
    }

    /// Picks 32-bit words of two vectors, which count from 0 and from 4.
    pub fn shuffle(&mut self, a: Value, b: Value, words: [u8; 4], ty: ir::Type) -> Value {
        let shuffled = self.shuffle_bytes(
            a,
            b,
            std::array::from_fn(|byte| words[byte / 4] * 4 + byte as u8 % 4),
        );
        self.cast(shuffled, ty)
    }

    fn low_words(&mut self, wide: &[Value]) -> Value {
        self.shuffle(wide[0], wide[1], [0, 2, 4, 6], I32X4)
    }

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
        let (a, to) = (&args[0], op.result_type(ty));
        let (signed, narrow) = (ty.is_signed(), ty.bits() == 32);
        let one = |value| smallvec![value];
        match op {
            Op::Select if ty.bits() == 64 => {
                let masks = self.interleave(a[0], a[0]);
                (0..2)
                    .map(|half| self.choose(masks[half], args[1][half], args[2][half]))
                    .collect()
            }
            Op::ToI32 | Op::ToU32 | Op::ToI64 | Op::ToU64 | Op::ToF32 | Op::ToF64 => {
                self.convert(op, ty, a)
            }
            Op::High => one(self.shuffle(a[0], a[1], [1, 3, 5, 7], I32X4)),
            Op::Pack => self.interleave(a[0], args[1][0]),
            Op::Shl | Op::Shr if self.type_of(args[1][0]).is_vector() && narrow => {
                one(self.shift_lanes(op, ty, a[0], args[1][0]))
            }
            Op::Shl | Op::Shr if self.type_of(args[1][0]).is_vector() => {
                // Each half is shifted by both of its counts, and keeps one lane of each.
                let halves = a.iter().zip([0, 2]).map(|(&half, first)| {
                    let [low, high] = [first, first + 1].map(|lane| {
                        let count = self.b.ins().extractlane(args[1][0], lane);
                        self.vector(op, ty, &[smallvec![half], smallvec![count]])[0]
                    });
                    self.shuffle(low, high, [0, 1, 6, 7], I64X2)
                });
                halves.collect()
            }
            Op::MulHigh if narrow => {
                let (x, y) = (self.widen(signed, a[0]), self.widen(signed, args[1][0]));
                let [low, high] = [0, 1].map(|half| self.b.ins().imul(x[half], y[half]));
                one(self.shuffle(low, high, [1, 3, 5, 7], I32X4))
            }
            Op::Div | Op::Rem if ty.is_int() && narrow => {
                one(self.divide_lanes(op, ty, a[0], args[1][0]))
            }
            Op::Div | Op::Rem | Op::MulHigh if ty.is_int() => self.lane_by_lane(op, ty, args),
            Op::Clz | Op::Ctz | Op::Popcount | Op::BitReverse => a
                .iter()
                .map(|&half| self.count_bits(op, ty, half))
                .collect(),
            Op::CopySign => {
                let halves = a.iter().zip(&args[1]).map(|(&magnitude, &sign)| {
                    let sign_bit = self.constant(vector_type(ty), 1 << (ty.bits() - 1));
                    self.b.ins().bitselect(sign_bit, sign, magnitude)
                });
                halves.collect()
            }
            _ => {
                let results = (0..a.len()).map(|half| {
                    let args: SmallVec<[_; 3]> =
                        args.iter().map(|arg| arg[half % arg.len()]).collect();
                    self.common(op, ty, &args)
                        .unwrap_or_else(|| unreachable!("the first pass expands {op:?}"))
                });
                let results: Quad = results.collect();
                if to == Type::Bool && results.len() == 2 {
                    one(self.low_words(&results))
                } else {
                    results
                }
            }
        }
    }

    fn convert(&mut self, op: Op, ty: Type, a: &Quad) -> Quad {
        use Type as T;
        let to = op.result_type(ty);
        let (target, signed) = (vector_type(to), ty.is_signed());
        smallvec![match (ty, to) {
            (T::Bool, _) => {
                let masks = if to.bits() == 64 {
                    self.interleave(a[0], a[0])
                } else {
                    a.clone()
                };
                return masks
                    .into_iter()
                    .map(|mask| self.with(Op::And, mask, op.eval(ty, [1; 3])))
                    .collect();
            }
            (T::I32 | T::U32, T::I64 | T::U64) => return self.widen(signed, a[0]),
            (T::I64 | T::U64, T::I32 | T::U32) => self.low_words(a),
            (T::I32, T::F32) => self.b.ins().fcvt_from_sint(target, a[0]),
            (T::U32, T::F32) => self.b.ins().fcvt_from_uint(target, a[0]),
            (T::F32, T::I32) => self.b.ins().fcvt_to_sint_sat(target, a[0]),
            (T::F32, T::U32) => self.b.ins().fcvt_to_uint_sat(target, a[0]),
            (T::I32 | T::U32 | T::F32, T::F64) => {
                let high = self.shuffle(a[0], a[0], [2, 3, 2, 3], vector_type(ty));
                let halves = [a[0], high].into_iter().map(|half| {
                    if ty == T::F32 {
                        return self.b.ins().fvpromote_low(half);
                    }
                    let wide = self.widen_low(signed, half);
                    if signed {
                        self.b.ins().fcvt_from_sint(target, wide)
                    } else {
                        self.b.ins().fcvt_from_uint(target, wide)
                    }
                });
                return halves.collect();
            }
            (T::F64, T::F32) => {
                let [low, high] = [a[0], a[1]].map(|half| self.b.ins().fvdemote(half));
                self.shuffle(low, high, [0, 1, 4, 5], target)
            }
            _ => return self.lane_by_lane(op, ty, std::slice::from_ref(a)),
        }]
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
        let start = self.b.ins().scalar_to_vector(ty, first);
        (1..ty.lane_count() as usize).fold(start, |vector, position| {
            let scalar = lane(self, position);
            self.b.ins().insertlane(vector, scalar, position as u8)
        })
    }

    fn shift_lanes(&mut self, op: Op, ty: Type, value: Value, counts: Value) -> Value {
        if op == Op::Shl && self.is_x86 {
            // The count becomes a float's exponent. 2^31 is out of range, and converts to the very bits wanted.
            let counts = self.with(Op::And, counts, 31);
            let exponents = self.with(Op::Shl, counts, 23);
            let powers = self.with(Op::Add, exponents, 1f32.to_bits().into());
            let powers = self.cast(powers, F32X4);
            let powers = self.b.ins().x86_cvtt2dq(I32X4, powers);
            return self.b.ins().imul(value, powers);
        }
        (0..5).fold(value, |value, bit| {
            let top = self.with(Op::Shl, counts, 31 - bit);
            let (is_set, step) = (
                self.b.ins().sshr_imm_u(top, 31),
                self.constant(I32, 1 << bit),
            );
            let shifted = self.vector(op, ty, &[smallvec![value], smallvec![step]])[0];
            self.choose(is_set, shifted, value)
        })
    }

    /// A quotient of 32-bit integers is exact in `f64`; adding 1.5 * 2^52 leaves it in the low word.
    fn divide_lanes(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let [x, y] = [a, b].map(|value| self.convert(Op::ToF64, ty, &smallvec![value]));
        let quotients = [0, 1].map(|half| {
            let exact = self.b.ins().fdiv(x[half], y[half]);
            let (whole, shift) = (
                self.b.ins().trunc(exact),
                self.constant(F64X2, 0x4338 << 48),
            );
            self.b.ins().fadd(whole, shift)
        });
        let quotient = self.low_words(&quotients);
        if op == Op::Rem {
            let product = self.b.ins().imul(quotient, b);
            return self.b.ins().isub(a, product);
        }
        let zero = self.constant(I32X4, 0);
        let by_zero = self.b.ins().icmp(IntCC::Equal, b, zero);
        self.b.ins().bor(quotient, by_zero)
    }

    fn count_bits(&mut self, op: Op, ty: Type, value: Value) -> Value {
        let steps = (0..ty.bits().trailing_zeros()).map(|log| 1u64 << log);
        // The lower field of each pair of fields `width` bits wide.
        let lower = |width: u64| u64::MAX / ((1 << width) + 1);
        let mut bits = value;
        match op {
            Op::Clz => {
                for width in steps.clone() {
                    let shifted = self.with(Op::Shr, bits, width);
                    bits = self.int(Op::Or, bits, shifted);
                }
                bits = self.b.ins().bnot(bits);
            }
            Op::Ctz => {
                let below = self.with(Op::Sub, bits, 1);
                bits = self.b.ins().band_not(below, bits);
            }
            _ => {}
        }
        steps.fold(bits, |bits, width| {
            let upper = self.with(Op::Shr, bits, width);
            let [upper, mut low] =
                [upper, bits].map(|fields| self.with(Op::And, fields, lower(width)));
            if op == Op::BitReverse {
                low = self.with(Op::Shl, low, width);
            }
            self.int(Op::Add, upper, low)
        })
    }
}
