//! Typed expressions with Rust's operators, which the rows of the table are written in.
//!
//! A constant stays a number until an operation needs it, so fields of immediates cost nothing.

use smallvec::SmallVec;
use std::cell::{RefCell, RefMut};
use wavejit_ir::{Builder, Op, Query, Type, Value, Var, WaveOp};

/// A builder that expressions can share.
pub struct Emitter(RefCell<Builder>);

#[derive(Clone, Copy)]
enum Term {
    Known(u64),
    Value(Value),
}

/// A value, and the type that operations read it as.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    pub ir: &'a Emitter,
    pub ty: Type,
    term: Term,
}

impl Emitter {
    pub fn new(builder: Builder) -> Self {
        Self(RefCell::new(builder))
    }

    pub fn builder(&self) -> RefMut<'_, Builder> {
        self.0.borrow_mut()
    }

    pub fn into_builder(self) -> Builder {
        self.0.into_inner()
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Expr<'_> {
        Expr {
            ir: self,
            ty,
            term: Term::Known(bits & ty.mask()),
        }
    }

    pub fn u32(&self, bits: u32) -> Expr<'_> {
        self.constant(Type::U32, bits.into())
    }

    /// The expression for what `make` adds to the builder.
    pub fn emit(&self, ty: Type, make: impl FnOnce(&mut Builder) -> Value) -> Expr<'_> {
        Expr {
            ir: self,
            ty,
            term: Term::Value(make(&mut self.builder())),
        }
    }

    pub fn query(&self, query: Query) -> Expr<'_> {
        self.emit(query.result_type(), |builder| builder.query(query))
    }

    pub fn get(&self, var: Var, ty: Type) -> Expr<'_> {
        self.emit(ty, |builder| builder.get(var))
    }
}

/// An expression, or a number that takes the type of the other operand.
pub trait Operand<'a>: Copy {
    fn typed(self, ir: &'a Emitter, ty: Type) -> Expr<'a>;
}

impl<'a> Operand<'a> for Expr<'a> {
    fn typed(self, _: &'a Emitter, _: Type) -> Self {
        self
    }
}

impl<'a> Operand<'a> for i64 {
    fn typed(self, ir: &'a Emitter, ty: Type) -> Expr<'a> {
        if ty.is_float() {
            ir.constant(ty, ty.float_bits(self as f64))
        } else {
            ir.constant(ty, self as u64)
        }
    }
}

impl<'a> Operand<'a> for f64 {
    fn typed(self, ir: &'a Emitter, ty: Type) -> Expr<'a> {
        ir.constant(ty, ty.float_bits(self))
    }
}

/// A method for each of these operations of the IR.
macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident),*; binary: $($binary:ident $binary_op:ident),*;) => {
        $(pub fn $unary(self) -> Self {
            self.apply(Op::$unary_op, &[self])
        })*
        $(pub fn $binary(self, other: impl Operand<'a>) -> Self {
            self.apply(Op::$binary_op, &[self, self.constant(other)])
        })*
    };
}

impl<'a> Expr<'a> {
    methods! {
        unary: abs Abs, clz Clz, ctz Ctz, popcount Popcount, bit_reverse BitReverse, sqrt Sqrt,
            floor Floor, ceil Ceil, trunc Trunc, round Round, rsqrt Rsqrt, exp2 Exp2, log2 Log2,
            sin Sin, cos Cos, to_i8 ToI8, to_i16 ToI16, to_u16 ToU16, to_i32 ToI32, to_u32 ToU32,
            to_i64 ToI64, to_u64 ToU64, to_f16 ToF16, to_bf16 ToBf16, to_f32 ToF32, to_f64 ToF64,
            widen_f16 FromF16, widen_bf16 FromBf16, mantissa Mantissa, exponent Exponent,
            flush Flush, flushed_reciprocal FlushedRcp, flushed_exp2 FlushedExp2,
            flushed_log2 FlushedLog2, high High;
        binary: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge, min Min, max Max, mul_high MulHigh,
            copysign CopySign, ldexp Ldexp, segment_of_two_over_pi TwoOverPi, pack Pack;
    }

    /// Its bits, if it is a constant.
    pub fn known(self) -> Option<u64> {
        if let Term::Known(bits) = self.term {
            Some(bits)
        } else {
            None
        }
    }

    /// Its value in the IR, which a constant is only now given.
    pub fn value(self) -> Value {
        match self.term {
            Term::Known(bits) => self.ir.builder().constant(self.ty, bits),
            Term::Value(value) => value,
        }
    }

    pub fn assign_to(self, var: Var) {
        let value = self.value();
        self.ir.builder().set(var, value);
    }

    /// `number` in this expression's type.
    pub fn constant(self, number: impl Operand<'a>) -> Self {
        number.typed(self.ir, self.ty)
    }

    pub fn bits(self) -> i64 {
        self.ty.bits().into()
    }

    /// The same bits as another type of their width.
    pub fn cast(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    pub fn signed(self) -> Self {
        self.cast(self.ty.signed())
    }

    pub fn unsigned(self) -> Self {
        self.cast(self.ty.unsigned())
    }

    pub fn float(self) -> Self {
        self.cast(self.ty.float())
    }

    /// The low 32 bits, without an operation if there are no others.
    pub fn low(self) -> Self {
        if self.bits() == 64 {
            self.unsigned().to_u32()
        } else {
            self.unsigned()
        }
    }

    /// An operation that works on this expression's type.
    pub fn apply(self, op: Op, args: &[Self]) -> Self {
        let ty = op.result_type(self.ty);
        if args.iter().all(|arg| arg.known().is_some()) {
            let bits =
                std::array::from_fn(|arg| args.get(arg).and_then(|arg| arg.known()).unwrap_or(0));
            return self.ir.constant(ty, op.eval(self.ty, bits));
        }
        let args: SmallVec<[Value; 3]> = args.iter().map(|arg| arg.value()).collect();
        self.ir.emit(ty, |builder| builder.op(op, self.ty, &args))
    }

    /// An operation across the lanes of the wave.
    pub fn across(self, op: WaveOp, lane: Option<Self>) -> Self {
        let args: SmallVec<[Value; 2]> = [self].into_iter().chain(lane).map(Self::value).collect();
        self.ir.emit(op.result_type(self.ty), |builder| {
            builder.wave(op, self.ty, &args)
        })
    }

    pub fn fma(self, factor: Self, addend: Self) -> Self {
        self.apply(Op::Fma, &[self, factor, addend])
    }

    /// The low dword of this dword above `low`, shifted right by `count` modulo 32.
    pub fn funnel(self, low: Self, count: Self) -> Self {
        self.apply(Op::Funnel, &[self, low, count])
    }

    /// `then` where this condition holds, and `otherwise` elsewhere.
    pub fn pick(self, then: Self, otherwise: impl Operand<'a>) -> Self {
        self.choose(|| then, || then.constant(otherwise))
    }

    /// As [`Expr::pick`], making only the side that a known condition takes.
    pub fn choose(self, then: impl FnOnce() -> Self, otherwise: impl FnOnce() -> Self) -> Self {
        match self.known() {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => {
                let then = then();
                then.apply(Op::Select, &[self, then, otherwise()])
            }
        }
    }

    /// This value, or `instead` where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Operand<'a>) -> Self {
        condition.pick(self.constant(instead), self).cast(self.ty)
    }

    /// Runs the statements that `then` makes, for the lanes where this condition holds.
    pub fn when(self, then: impl FnOnce()) {
        let condition = self.value();
        self.ir.builder().begin_if(condition);
        then();
        self.ir.builder().end();
    }

    /// `usual`, or what `exact` makes in the lanes where this condition holds. A wave with no such
    /// lane skips it.
    pub fn rarely<const N: usize>(
        self,
        usual: [Self; N],
        exact: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        match self.known() {
            Some(0) => return usual,
            Some(_) => return exact(),
            None => {}
        }

        let values = usual.map(Self::value);
        let vars = values.map(|value| self.ir.builder().local_var(value));
        self.when(|| {
            for (value, var) in exact().into_iter().zip(vars) {
                value.assign_to(var);
            }
        });
        std::array::from_fn(|index| self.ir.get(vars[index], usual[index].ty))
    }

    /// As [`Expr::when`], with statements for the other lanes too.
    pub fn either(self, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.when(|| {
            then();
            self.ir.builder().otherwise();
            otherwise();
        });
    }
}

/// Binary operators. A number on the right takes the type that `$right` gives for the left's.
macro_rules! operators {
    ($right:expr; $($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, O: Operand<'a>> std::ops::$trait<O> for Expr<'a> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                let right: fn(Type) -> Type = $right;
                self.apply(Op::$op, &[self, other.typed(self.ir, right(self.ty))])
            }
        }
    )*};
}

operators! { |left| left; Add add Add, Sub sub Sub, Mul mul Mul, Div div Div }
operators! { |left| left; BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor }
operators! { |_| Type::U32; Shl shl Shl, Shr shr Shr }

impl std::ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(Op::Not, &[self])
    }
}

impl std::ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Op::Neg, &[self])
    }
}
