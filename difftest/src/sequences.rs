//! The sequences that AMD's compilers make of one float function, step by step, as the lifter gives
//! them. The JIT shortens these, so the fuzzer and the tests need them.

use wavejit_ir::math::Arithmetic;
use wavejit_ir::{Builder, Op, Type, Value};

/// A function of `a`, or of `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sequence {
    /// a / b, correctly rounded.
    Division(Type),
    /// The same in `f32`, with denormals flushed.
    FlushedDivision,
    /// a / b within 2.5 ulp.
    QuickDivision,
    /// A constant over -a, within 2.5 ulp.
    QuickReciprocal(f32),
    /// a over a constant, within 2.5 ulp.
    QuickFraction(f32),
    /// The square root, scaled by `ldexp`.
    Root,
    /// The square root, with the steps that make it correctly rounded.
    CorrectedRoot,
    /// The reciprocal of the square root.
    ReciprocalRoot,
    /// e to the power a.
    Exp,
    /// a * b, and then that times a plus b, with denormals flushed.
    FlushedArithmetic,
}

impl Sequence {
    /// Every sequence, with some constants.
    pub const ALL: &[Self] = &[
        Self::Division(Type::F32),
        Self::Division(Type::F64),
        Self::FlushedDivision,
        Self::QuickDivision,
        Self::QuickReciprocal(1.0),
        Self::QuickReciprocal(3e9),
        Self::QuickReciprocal(7e-10),
        Self::QuickFraction(3e9),
        Self::QuickFraction(-7e-10),
        Self::Root,
        Self::CorrectedRoot,
        Self::ReciprocalRoot,
        Self::Exp,
        Self::FlushedArithmetic,
    ];

    /// The type of its operands and its result.
    pub fn ty(self) -> Type {
        match self {
            Self::Division(ty) => ty,
            _ => Type::F32,
        }
    }

    /// Follows its steps.
    pub fn apply<A: Arithmetic>(self, arithmetic: &mut A, [a, b]: [A::Value; 2]) -> A::Value {
        let steps = &mut Steps {
            arithmetic,
            ty: self.ty(),
        };
        match self {
            Self::Division(_) => steps.division(a, b, false),
            Self::FlushedDivision => {
                let [a, b] = [a, b].map(|x| steps.op(Op::Flush, [x]));
                steps.division(a, b, true)
            }
            Self::QuickDivision => steps.quick_division(a, b),
            Self::QuickReciprocal(constant) => {
                let numerator = steps.number(constant.into());
                let denominator = steps.op(Op::Neg, [a]);
                steps.quick_division(numerator, denominator)
            }
            Self::QuickFraction(constant) => {
                let denominator = steps.number(constant.into());
                steps.quick_division(a, denominator)
            }
            Self::Root => steps.root(a),
            Self::CorrectedRoot => steps.corrected_root(a),
            Self::ReciprocalRoot => steps.reciprocal_root(a),
            Self::Exp => steps.exp(a),
            Self::FlushedArithmetic => steps.flushed_arithmetic(a, b),
        }
    }
}

/// Makes the steps of a sequence into instructions.
pub struct Emit<'a>(pub &'a mut Builder);

impl Arithmetic for Emit<'_> {
    type Value = Value;

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.0.constant(ty, bits)
    }

    fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.0.op(op, ty, args)
    }
}

struct Steps<'a, A> {
    arithmetic: &'a mut A,
    ty: Type,
}

impl<A: Arithmetic> Steps<'_, A> {
    fn op<const N: usize>(&mut self, op: Op, args: [A::Value; N]) -> A::Value {
        self.arithmetic.op(op, self.ty, &args)
    }

    fn number(&mut self, value: f64) -> A::Value {
        self.arithmetic.constant(self.ty, self.ty.float_bits(value))
    }

    fn integer(&mut self, value: i32) -> A::Value {
        self.arithmetic.constant(Type::I32, (value as u32).into())
    }

    /// `minuend - a * b`, fused.
    fn residual(&mut self, minuend: A::Value, a: A::Value, b: A::Value) -> A::Value {
        let negated = self.op(Op::Neg, [a]);
        self.op(Op::Fma, [negated, b, minuend])
    }

    fn division(&mut self, a: A::Value, b: A::Value, flushes: bool) -> A::Value {
        let is_single = self.ty == Type::F32;
        let [d, n] = [b, a].map(|x| self.op(Op::DivScale, [x, b, a]));
        let one = self.number(1.0);

        let (mut y, newton_steps) = if is_single {
            (self.op(Op::FlushedRcp, [d]), 1)
        } else {
            (self.op(Op::Div, [one, d]), 2)
        };
        for _ in 0..newton_steps {
            let error = self.residual(one, d, y);
            y = self.op(Op::Fma, [error, y, y]);
        }

        let mut quotient = self.op(Op::Mul, [n, y]);
        if is_single {
            let residual = self.residual(n, d, quotient);
            quotient = self.op(Op::Fma, [residual, y, quotient]);
        }
        let terms = [self.residual(n, d, quotient), y, quotient];
        let [unscaled, plain] = [Op::DivUnscale, Op::Fma].map(|op| self.op(op, terms));
        let is_scaled = self.op(Op::DivIsScaled, [b, a]);
        quotient = self.op(Op::Select, [is_scaled, unscaled, plain]);
        if flushes {
            quotient = self.op(Op::Flush, [quotient]);
        }
        self.op(Op::DivFixup, [quotient, b, a])
    }

    fn quick_division(&mut self, a: A::Value, b: A::Value) -> A::Value {
        let [above, below] = [a, b].map(|x| self.op(Op::Mantissa, [x]));
        let reciprocal = self.op(Op::FlushedRcp, [below]);
        let quotient = self.op(Op::Mul, [above, reciprocal]);

        let exponents = [a, b].map(|x| self.op(Op::Exponent, [x]));
        let exponent = self.arithmetic.op(Op::Sub, Type::I32, &exponents);
        self.op(Op::Ldexp, [quotient, exponent])
    }

    fn flushed_arithmetic(&mut self, a: A::Value, b: A::Value) -> A::Value {
        let [a, b] = [a, b].map(|x| self.op(Op::Flush, [x]));
        let [twice_a, twice_b] = [a, b].map(|x| self.op(Op::Add, [x, x]));
        let [product, doubled] = [a, twice_a].map(|factor| self.op(Op::Mul, [factor, b]));
        let product = self.flush_underflow(product, doubled);

        let sum = self.op(Op::Fma, [a, product, b]);
        let doubled = self.op(Op::Fma, [twice_a, product, twice_b]);
        self.flush_underflow(sum, doubled)
    }

    fn flush_underflow(&mut self, result: A::Value, doubled: A::Value) -> A::Value {
        let magnitude = self.op(Op::Abs, [doubled]);
        let underflows = self.is_below_power(magnitude, -125);
        let zero = self.number(0.0);
        let zero = self.op(Op::CopySign, [zero, result]);
        let kept = self.op(Op::Select, [underflows, zero, result]);
        self.op(Op::Flush, [kept])
    }

    fn is_below_power(&mut self, x: A::Value, exponent: i32) -> A::Value {
        let bound = self.number(2f64.powi(exponent));
        self.op(Op::Lt, [x, bound])
    }

    fn ldexp_if(&mut self, cond: A::Value, x: A::Value, exponent: i32) -> A::Value {
        let [yes, no] = [exponent, 0].map(|n| self.integer(n));
        let exponent = self.arithmetic.op(Op::Select, Type::I32, &[cond, yes, no]);
        self.op(Op::Ldexp, [x, exponent])
    }

    fn scale_if(&mut self, cond: A::Value, x: A::Value, exponent: i32) -> A::Value {
        let factor = self.number(2f64.powi(exponent));
        let product = self.op(Op::Mul, [factor, x]);
        self.op(Op::Select, [cond, product, x])
    }

    fn flushed_root(&mut self, x: A::Value) -> A::Value {
        let flushed = self.op(Op::Flush, [x]);
        self.op(Op::Sqrt, [flushed])
    }

    fn root(&mut self, x: A::Value) -> A::Value {
        let is_tiny = self.is_below_power(x, -126);
        let scaled = self.ldexp_if(is_tiny, x, 32);
        let root = self.flushed_root(scaled);
        self.ldexp_if(is_tiny, root, -16)
    }

    fn corrected_root(&mut self, x: A::Value) -> A::Value {
        let is_small = self.is_below_power(x, -96);
        let scaled = self.scale_if(is_small, x, 32);
        let root = self.flushed_root(scaled);

        let zero = self.number(0.0);
        let mut corrected = root;
        for (step, comparison) in [(-1, Op::Le), (1, Op::Gt)] {
            let step = self.integer(step);
            let neighbour = self.arithmetic.op(Op::Add, Type::U32, &[root, step]);
            let residual = self.residual(scaled, neighbour, root);
            let is_better = self.op(comparison, [residual, zero]);
            corrected = self.op(Op::Select, [is_better, neighbour, corrected]);
        }
        self.scale_if(is_small, corrected, -16)
    }

    fn reciprocal_root(&mut self, x: A::Value) -> A::Value {
        let is_tiny = self.is_below_power(x, -126);
        let scaled = self.scale_if(is_tiny, x, 24);
        let flushed = self.op(Op::Flush, [scaled]);
        let reciprocal = self.op(Op::Rsqrt, [flushed]);
        self.scale_if(is_tiny, reciprocal, 12)
    }

    fn exp(&mut self, x: A::Value) -> A::Value {
        let [log2_e, tail, low, high] = [0x3fb8_aa3b, 0x32a5_705f, 0xc2ce_8ed0, 0x42b1_7218]
            .map(|bits| self.arithmetic.constant(Type::F32, bits));
        let t = self.op(Op::Mul, [log2_e, x]);
        let n = self.op(Op::Round, [t]);

        let negated = self.op(Op::Neg, [t]);
        let error = self.op(Op::Fma, [log2_e, x, negated]);
        let small = self.op(Op::Fma, [x, tail, error]);
        let fraction = self.op(Op::Sub, [t, n]);
        let reduced = self.op(Op::Add, [fraction, small]);

        let power = self.op(Op::FlushedExp2, [reduced]);
        let exponent = self.op(Op::ToI32, [n]);
        let mut result = self.op(Op::Ldexp, [power, exponent]);
        for (comparison, bound, limit) in [(Op::Lt, low, 0.0), (Op::Gt, high, f64::INFINITY)] {
            let is_beyond = self.op(comparison, [x, bound]);
            let limit = self.number(limit);
            result = self.op(Op::Select, [is_beyond, limit, result]);
        }
        result
    }
}
