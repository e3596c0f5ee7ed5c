//! The IR's pure operations on one strip.
//!
//! A strip of 32-bit values or of booleans is one vector, and one of 64-bit values is two. This file
//! takes a strip apart, and has comparisons and selects. `integer`, `float`, `convert` and `permute`
//! have the rest, and `known` has what they learn of their operands.

mod convert;
mod float;
mod integer;
mod known;
mod permute;

use super::code::{Class, Code, Operand, Value};
use super::forms::{self, Form};
use super::logic::{A, B};
use crate::plan::lane_bytes;
use known::{Known, Maker};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Type};
use wavejit_routines::{Extension, Width};

/// The vectors of one strip.
pub type Parts = SmallVec<[Value; 2]>;

/// What one value is of another. Each is worked out once, and taking it back costs nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Relation {
    /// The same booleans in the other class of register.
    OtherClass,
    /// The opposite booleans.
    Inverse,
    /// The floats with the other sign, of this size.
    Negation(u32),
    /// Half of a strip's booleans, as a vector of 64-bit values needs them.
    Half(usize),
}

pub struct Ops<'a> {
    pub code: Code<'a>,
    extension: Extension,
    relatives: FxHashMap<(Value, Relation), Value>,
    known: Known,
}

/// Whether the emitter has an operation. The legaliser makes a loop over the lanes of any other.
pub fn has_operation(width: Width, op: Op, ty: Type) -> bool {
    let is_long = |ty: Type| ty.is_int() && ty.bits() == 64;
    let result = op.result_type(ty);
    let converts_long = is_long(ty) && result.is_float() || ty.is_float() && is_long(result);
    match op {
        Op::Div | Op::Rem | Op::MulHigh => !is_long(ty),
        _ => !converts_long || width == Width::Avx512,
    }
}

/// The form for 4-byte or for 8-byte lanes.
fn sized(size: u32, of_dwords: Form, of_qwords: Form) -> Form {
    if size == 4 { of_dwords } else { of_qwords }
}

impl<'a> Ops<'a> {
    pub fn new(code: Code<'a>, extension: Extension) -> Self {
        Self {
            code,
            extension,
            relatives: FxHashMap::default(),
            known: Known::default(),
        }
    }

    /// Booleans come and go in [`Code::boolean_class`].
    pub fn pure(&mut self, op: Op, ty: Type, args: &[Parts]) -> Parts {
        let size = lane_bytes(ty);
        let a = &args[0];
        match op {
            Op::ToI32 if ty.is_float() => {
                let whole = self.convert(op, ty, a);
                let maker = Maker::ToI32(ty, a.clone());
                self.known.makers.insert(whole[0], maker);
                whole
            }
            Op::ToI32 | Op::ToU32 | Op::ToI64 | Op::ToU64 | Op::ToF32 | Op::ToF64 => {
                self.convert(op, ty, a)
            }
            Op::FromF16 => smallvec![self.widen_f16(a[0])],
            Op::ToF16 => smallvec![self.round_to_f16(a[0])],
            Op::High => {
                let high = self.dwords_of(a, 1);
                self.known.makers.insert(high, Maker::High(a.clone()));
                smallvec![high]
            }
            Op::Pack => self.interleave(a[0], args[1][0]),
            Op::MulWide => {
                let [a, b] = [a[0], args[1][0]].map(|factor| self.zero_extend(factor));
                let multiply = |(a, b)| self.code.op(forms::MUL_EVEN_UNSIGNED, &[a, b]);
                a.into_iter().zip(b).map(multiply).collect()
            }
            Op::Div | Op::Rem if ty.is_int() => smallvec![self.divide(op, ty, a[0], args[1][0])],
            Op::Exponent => smallvec![self.exponent(ty, a)],

            Op::Eq | Op::Ne | Op::Lt | Op::Le => {
                let compare = |(&a, &b)| self.compare(op, ty, a, b);
                let booleans: Parts = a.iter().zip(&args[1]).map(compare).collect();
                smallvec![self.join_booleans(&booleans)]
            }
            Op::Select if ty == Type::Bool => {
                smallvec![self.code.choose_bits(a[0], args[1][0], args[2][0])]
            }
            Op::Select => {
                let booleans = self.booleans_for(size, a[0]);
                let select =
                    |part: usize| self.select(size, booleans[part], args[1][part], args[2][part]);
                (0..booleans.len()).map(select).collect()
            }
            Op::Not if ty == Type::Bool => smallvec![self.not(a[0])],
            _ => self.on_each_part(op, ty, args),
        }
    }

    /// An operation whose result is as wide as its first operand.
    fn on_each_part(&mut self, op: Op, ty: Type, args: &[Parts]) -> Parts {
        // A count or an exponent has 32 bits, whatever it applies to.
        let mut args: SmallVec<[Parts; 3]> = args.into();
        let last = args.len() - 1;
        if op == Op::Ldexp {
            args[last] = self.as_exponents(ty, args[last][0]);
        } else if args[last].len() < args[0].len() {
            args[last] = self.zero_extend(args[last][0]);
        }

        let mut results = Parts::new();
        for part in 0..args[0].len() {
            let operands = [0, 1, 2].map(|position| args[last.min(position)][part]);
            results.push(if ty.is_float() {
                self.float(op, ty, operands)
            } else {
                self.integer(op, ty, operands)
            });
        }
        results
    }

    fn relative(
        &mut self,
        of: Value,
        relation: Relation,
        make: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        if let Some(&known) = self.relatives.get(&(of, relation)) {
            return known;
        }
        let made = make(self);
        self.relatives.insert((of, relation), made);
        if !matches!(relation, Relation::Half(_)) {
            self.relatives.insert((made, relation), of);
        }
        made
    }

    /// The value that this one was made from, if that is how they are related.
    fn origin(&self, value: Value, relation: Relation) -> Option<Value> {
        let relative = *self.relatives.get(&(value, relation))?;
        (relative.0 < value.0).then_some(relative)
    }

    /// A value as a vector. There a boolean is a dword of ones or of zeros.
    pub fn as_vector(&mut self, value: Value) -> Value {
        if self.code.info(value).class == Class::Vector {
            return value;
        }
        self.relative(value, Relation::OtherClass, |ops| {
            ops.code.op(forms::MASK_TO_VECTOR, &[value])
        })
    }

    pub fn as_boolean(&mut self, value: Value) -> Value {
        if self.code.info(value).class == self.code.boolean_class() {
            return value;
        }
        self.relative(value, Relation::OtherClass, |ops| {
            ops.code
                .general(forms::VECTOR_TO_MASK, Class::Mask, &[value], None)
        })
    }

    fn not(&mut self, boolean: Value) -> Value {
        self.relative(boolean, Relation::Inverse, |ops| {
            ops.code.logic(!A, &[boolean])
        })
    }

    pub fn both(&mut self, a: Value, b: Value) -> Value {
        self.code.logic(A & B, &[a, b])
    }

    /// For AVX2: whether each lane's bit is set in a dword, in which the first lane has this one.
    pub fn test_own_bits(&mut self, bits: Value, first_bit: u32) -> Value {
        let own = self.code.dwords(|lane| 1 << (first_bit + lane));
        let set = self.both(bits, own);
        self.code.op(forms::EQUAL_32, &[set, own])
    }

    /// A strip's booleans, for each vector of its values of `size` bytes.
    pub fn booleans_for(&mut self, size: u32, boolean: Value) -> Parts {
        if size == 4 {
            return smallvec![boolean];
        }
        if let Some(inverse) = self.origin(boolean, Relation::Inverse) {
            let halves = self.booleans_for(size, inverse);
            return halves.into_iter().map(|half| self.not(half)).collect();
        }

        let half_of = |ops: &mut Self, half: usize| match (ops.code.is_avx512(), half) {
            // An instruction on qwords ignores the high bits of its mask.
            (true, 0) => boolean,
            (true, _) => ops
                .code
                .general(forms::MASK_SHR, Class::Mask, &[boolean], Some(8)),
            (false, _) => ops.widen_half(forms::I32_TO_64, boolean, half),
        };
        let half = |half| self.relative(boolean, Relation::Half(half), |ops| half_of(ops, half));
        (0..2).map(half).collect()
    }

    /// The inverse of [`Self::booleans_for`].
    fn join_booleans(&mut self, halves: &[Value]) -> Value {
        let &[low, high] = halves else {
            return halves[0];
        };
        let joined = if self.code.is_avx512() {
            self.code
                .general(forms::MASK_JOIN, Class::Mask, &[high, low], None)
        } else {
            self.dwords_of(halves, 0)
        };
        self.relatives.insert((joined, Relation::Half(0)), low);
        self.relatives.insert((joined, Relation::Half(1)), high);
        joined
    }

    /// Compares two vectors. The booleans are for lanes of their size.
    pub fn compare(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let (size, class) = (lane_bytes(ty), self.code.boolean_class());

        if op == Op::Lt
            && ty.is_float()
            && self.code.is_avx512()
            && let Some(tested) = self.test_tiny(ty, a, b)
        {
            return tested;
        }

        // Floats and integers number their predicates alike. With a NaN, only `ne` holds.
        let predicate = match op {
            Op::Eq => 0,
            Op::Lt => 1,
            Op::Le => 2,
            _ => 4,
        };
        let form = if ty.is_float() {
            sized(size, forms::COMPARE_F32, forms::COMPARE_F64)
        } else if !self.code.is_avx512() {
            return self.compare_integers_by_avx2(op, ty, a, b);
        } else if let Some(tested) = self.test_bits(op, size, a, b) {
            return tested;
        } else if ty.is_signed() {
            sized(size, forms::COMPARE_SIGNED_32, forms::COMPARE_SIGNED_64)
        } else {
            sized(size, forms::COMPARE_UNSIGNED_32, forms::COMPARE_UNSIGNED_64)
        };

        let boolean = self.code.general(form, class, &[a, b], Some(predicate));
        if op == Op::Lt && ty.is_float() {
            let maker = Maker::Less { size, a, b };
            self.known.makers.insert(boolean, maker);
        }
        boolean
    }

    /// For AVX-512: a comparison with 0 of the bits that two vectors have in common.
    fn test_bits(&mut self, op: Op, size: u32, common: Value, zero: Value) -> Option<Value> {
        let form = match (op, self.bits(size, zero)?) {
            (Op::Eq, 0) => sized(size, forms::TEST_NONE_32, forms::TEST_NONE_64),
            (Op::Ne, 0) => sized(size, forms::TEST_ANY_32, forms::TEST_ANY_64),
            _ => return None,
        };
        let &Maker::And(a, b) = self.known.makers.get(&common)? else {
            return None;
        };
        Some(self.code.general(form, Class::Mask, &[a, b], None))
    }

    /// AVX2 tests only for equality, and for the greater of two signed numbers.
    fn compare_integers_by_avx2(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        let size = lane_bytes(ty);
        let opposite = match op {
            Op::Eq => {
                return self
                    .code
                    .op(sized(size, forms::EQUAL_32, forms::EQUAL_64), &[a, b]);
            }
            Op::Ne => self.compare(Op::Eq, ty, a, b),
            Op::Le => self.compare(Op::Lt, ty, b, a),
            _ if ty.is_signed() => {
                return self
                    .code
                    .op(sized(size, forms::GREATER_32, forms::GREATER_64), &[b, a]);
            }
            _ => {
                let [a, b] = [a, b].map(|unsigned| self.flip_sign(size, unsigned));
                return self.compare(Op::Lt, ty.signed(), a, b);
            }
        };
        self.not(opposite)
    }

    fn sign_bits(&mut self, size: u32) -> Value {
        self.code.splat(size, 1 << (8 * size - 1))
    }

    fn flip_sign(&mut self, size: u32, value: Value) -> Value {
        let sign = 1 << (8 * size - 1);
        if let Some(bits) = self.code.info(value).constant {
            return self.code.splat(size, bits ^ sign);
        }
        let signs = self.sign_bits(size);
        self.code.logic(A ^ B, &[value, signs])
    }

    /// Chooses between two vectors, by booleans for lanes of `size` bytes.
    pub fn select(&mut self, size: u32, boolean: Value, yes: Value, no: Value) -> Value {
        if let Some(inverse) = self.origin(boolean, Relation::Inverse) {
            return self.select(size, inverse, no, yes);
        }

        if let Some(&Maker::Less { size: own, a, b }) = self.known.makers.get(&boolean)
            && own == size
            && ([yes, no] == [a, b] || [yes, no] == [b, a])
        {
            let op = if yes == a { Op::Min } else { Op::Max };
            return self.first_if_beyond(op, size, yes, no);
        }

        let form = sized(size, forms::BLEND_32, forms::BLEND_64);
        if self.code.is_avx512() {
            let blended = self.code.op(form, &[no, yes]);
            self.code.mask_last(boolean);
            return blended;
        }

        match [yes, no].map(|value| self.code.info(value).constant) {
            [_, Some(0)] => self.both(boolean, yes),
            [Some(0), _] => self.code.logic(!A & B, &[boolean, no]),
            [Some(u64::MAX), _] => self.code.logic(A | B, &[boolean, no]),
            _ => {
                let bytes = self.code.bytes;
                let sources = [
                    Operand::Use(no, bytes),
                    Operand::Last(yes, bytes),
                    Operand::Use(boolean, bytes),
                ];
                self.code.define(form, Class::Vector, bytes, &sources)
            }
        }
    }

    /// `yes` in the dwords whose bit is set, and `no` in the rest.
    pub fn select_dwords(&mut self, bits: u32, yes: Value, no: Value) -> Value {
        if !self.code.is_avx512() {
            return self.code.op_with(forms::BLEND_BY, &[no, yes], bits as u8);
        }
        let mask = self.code.constant_mask(bits);
        self.select(4, mask, yes, no)
    }
}
