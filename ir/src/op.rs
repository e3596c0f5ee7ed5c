//! The table of pure operations. One row gives an operation's name, types and meaning.

mod eval;

use crate::{Type, math};
use eval::*;

/// The types that an operation works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Every type.
    Any,
    /// Integers and floats.
    Number,
    /// Integers.
    Int,
    /// Integers and `bool`.
    Bits,
    /// Floats.
    Float,
    /// One type.
    Only(Type),
}

impl Class {
    /// Whether `ty` is in the class.
    pub fn contains(self, ty: Type) -> bool {
        match self {
            Self::Any => true,
            Self::Number => ty != Type::Bool,
            Self::Int => ty.is_int(),
            Self::Bits => !ty.is_float(),
            Self::Float => ty.is_float(),
            Self::Only(only) => ty == only,
        }
    }

    /// The types in the class.
    pub fn types(self) -> impl Iterator<Item = Type> {
        Type::ALL.into_iter().filter(move |&ty| self.contains(ty))
    }
}

/// The type of an operand or a result, given the type that the operation works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// That type itself.
    Same,
    /// This type, whatever the operation works on.
    Is(Type),
    /// The signed integer of that width.
    Signed,
    /// The unsigned integer of that width.
    Unsigned,
    /// The float of that width.
    Floating,
}

impl Operand {
    /// The type when the operation works on `ty`.
    pub fn resolve(self, ty: Type) -> Type {
        match self {
            Self::Same => ty,
            Self::Is(fixed) => fixed,
            Self::Signed => ty.signed(),
            Self::Unsigned => ty.unsigned(),
            Self::Floating => ty.float(),
        }
    }
}

/// What the parser, the verifier and the manual know of an operation.
#[derive(Debug)]
pub struct OpInfo {
    /// The spelling in SFIR text.
    pub name: &'static str,
    /// The types that it works on.
    pub class: Class,
    /// Its operands.
    pub operands: &'static [Operand],
    /// Its result.
    pub result: Operand,
    /// Its meaning in words, with the operands called `a`, `b` and `c`.
    pub doc: &'static str,
}

pub(crate) const T: Operand = Operand::Same;
pub(crate) const BOOL: Operand = Operand::Is(Type::Bool);
pub(crate) const U32: Operand = Operand::Is(Type::U32);
pub(crate) const U64: Operand = Operand::Is(Type::U64);
const I32: Operand = Operand::Is(Type::I32);
const I64: Operand = Operand::Is(Type::I64);
const F32: Operand = Operand::Is(Type::F32);
const F64: Operand = Operand::Is(Type::F64);

/// Defines an enum of operations, with `ALL` and `info`.
macro_rules! table {
    ($(#[$meta:meta])* $enum:ident {
        $($op:ident $name:literal $class:expr, [$($operand:expr),*] -> $result:expr, $doc:literal;)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $(#[doc = $doc] $op,)*
        }

        impl $enum {
            /// Every row of the table.
            pub const ALL: &[$enum] = &[$(Self::$op),*];

            /// The operation's row.
            pub fn info(self) -> &'static $crate::OpInfo {
                use $crate::Class::*;
                static ROWS: &[$crate::OpInfo] = &[$($crate::OpInfo {
                    name: $name,
                    class: $class,
                    operands: &[$($operand),*],
                    result: $result,
                    doc: $doc,
                }),*];
                &ROWS[self as usize]
            }

            /// The result's type when the operation works on `ty`.
            pub fn result_type(self, ty: $crate::Type) -> $crate::Type {
                self.info().result.resolve(ty)
            }
        }
    };
}
pub(crate) use table;

/// Defines [`Op`] and [`Op::eval`]. A row reads:
///
/// ```text
/// Variant "spelling" Class, [operands] -> result, "meaning" => the result's bits;
/// ```
///
/// In the last part, `t` is the type that it works on, and `a`, `b` and `c` are the operands' bits.
macro_rules! pure_ops {
    (|$t:ident, $a:ident, $b:ident, $c:ident|
     $($op:ident $name:literal $class:expr, [$($operand:expr),*] -> $result:expr, $doc:literal => $eval:expr;)*) => {
        table! {
            /// An operation whose result depends only on its operands. Each is defined for every
            /// input.
            Op { $($op $name $class, [$($operand),*] -> $result, $doc;)* }
        }

        impl Op {
            /// The result's bits, from the operands' bits. Operands that the operation lacks are
            /// ignored. Which NaN a float operation gives is not defined.
            pub fn eval(self, $t: Type, [$a, $b, $c]: [u64; 3]) -> u64 {
                let bits: u64 = match self { $(Self::$op => $eval,)* };
                bits & self.result_type($t).mask()
            }
        }
    };
}

pure_ops! { |t, a, b, c|
    Add "add" Number, [T, T] -> T, "a + b; integers wrap" => number(t, a, b, |a, b| a + b, |a, b| a + b);
    Sub "sub" Number, [T, T] -> T, "a - b; integers wrap" => number(t, a, b, |a, b| a - b, |a, b| a - b);
    Mul "mul" Number, [T, T] -> T, "a * b; integers wrap" => number(t, a, b, i128::wrapping_mul, |a, b| a * b);
    Div "div" Number, [T, T] -> T, "a / b; integers round to zero and wrap, and division by 0 gives all ones"
        => number(t, a, b, |a, b| a.checked_div(b).unwrap_or(-1), |a, b| a / b);
    Rem "rem" Int, [T, T] -> T, "The remainder of `div`, with the sign of a; a when b is 0"
        => int(t, a, b, |a, b| a.checked_rem(b).unwrap_or(a));
    MulHigh "mul_high" Int, [T, T] -> T, "The high half of the full product"
        => int(t, a, b, |a, b| a.wrapping_mul(b) >> t.bits());
    Neg "neg" Number, [T] -> T, "-a; integers wrap, floats flip the sign bit"
        => if t.is_float() { a ^ sign_bit(t) } else { a.wrapping_neg() };
    Abs "abs" Number, [T] -> T, "The magnitude of a; integers wrap, floats clear the sign bit"
        => if t.is_float() { a & !sign_bit(t) } else { t.int_value(a).unsigned_abs() as u64 };
    Min "min" Number, [T, T] -> T, "The lesser; a NaN loses to a number, and -0 is below +0"
        => number(t, a, b, i128::min, float_min);
    Max "max" Number, [T, T] -> T, "The greater; a NaN loses to a number, and +0 is above -0"
        => number(t, a, b, i128::max, |a, b| -float_min(-a, -b));

    And "and" Bits, [T, T] -> T, "Bitwise and" => a & b;
    Or "or" Bits, [T, T] -> T, "Bitwise or" => a | b;
    Xor "xor" Bits, [T, T] -> T, "Bitwise exclusive or" => a ^ b;
    Not "not" Bits, [T] -> T, "Bitwise complement" => !a;
    Shl "shl" Int, [T, U32] -> T, "a shifted left by b modulo the width" => a << count(t, b);
    Shr "shr" Int, [T, U32] -> T, "a shifted right by b modulo the width; signed types copy the sign"
        => (t.int_value(a) >> count(t, b)) as u64;
    Clz "clz" Int, [T] -> T, "Leading zero bits; the width for 0" => (a.leading_zeros() + t.bits() - 64).into();
    Ctz "ctz" Int, [T] -> T, "Trailing zero bits; the width for 0" => a.trailing_zeros().min(t.bits()).into();
    Popcount "popcount" Int, [T] -> T, "The number of set bits" => a.count_ones().into();
    BitReverse "bit_reverse" Int, [T] -> T, "The bits in reverse order" => a.reverse_bits() >> (64 - t.bits());

    Eq "eq" Any, [T, T] -> BOOL, "a = b; false with a NaN" => compare(t, a, b, |order| order.is_eq());
    Ne "ne" Any, [T, T] -> BOOL, "Not `eq`; true with a NaN" => !compare(t, a, b, |order| order.is_eq());
    Lt "lt" Number, [T, T] -> BOOL, "a < b; false with a NaN" => compare(t, a, b, |order| order.is_lt());
    Le "le" Number, [T, T] -> BOOL, "a ≤ b; false with a NaN" => compare(t, a, b, |order| order.is_le());
    Gt "gt" Number, [T, T] -> BOOL, "a > b; false with a NaN" => compare(t, a, b, |order| order.is_gt());
    Ge "ge" Number, [T, T] -> BOOL, "a ≥ b; false with a NaN" => compare(t, a, b, |order| order.is_ge());
    Select "select" Any, [BOOL, T, T] -> T, "b if a, else c" => if a != 0 { b } else { c };

    Fma "fma" Float, [T, T, T] -> T, "a * b + c, rounded once" => fma(t, a, b, c);
    Sqrt "sqrt" Float, [T] -> T, "The square root, correctly rounded" => float(t, a, f64::sqrt);
    Floor "floor" Float, [T] -> T, "Rounds down" => float(t, a, f64::floor);
    Ceil "ceil" Float, [T] -> T, "Rounds up" => float(t, a, f64::ceil);
    Trunc "trunc" Float, [T] -> T, "Rounds towards zero" => float(t, a, f64::trunc);
    Round "round" Float, [T] -> T, "Rounds to the nearest integer, ties to even" => float(t, a, f64::round_ties_even);
    CopySign "copysign" Float, [T, T] -> T, "a with the sign bit of b" => a & !sign_bit(t) | b & sign_bit(t);
    Rsqrt "rsqrt" Float, [T] -> T, "1 / sqrt(a), approximate" => math::eval(Op::Rsqrt, t, a);
    Exp "exp" Float, [T] -> T, "e to the power a, approximate" => math::eval(Op::Exp, t, a);
    Exp2 "exp2" Float, [T] -> T, "2 to the power a, approximate" => math::eval(Op::Exp2, t, a);
    Log "log" Float, [T] -> T, "The natural logarithm, approximate" => math::eval(Op::Log, t, a);
    Log2 "log2" Float, [T] -> T, "The logarithm to base 2, approximate" => math::eval(Op::Log2, t, a);
    Sin "sin" Float, [T] -> T, "The sine of a radians, approximate" => math::eval(Op::Sin, t, a);
    Cos "cos" Float, [T] -> T, "The cosine of a radians, approximate" => math::eval(Op::Cos, t, a);

    ToI32 "to_i32" Any, [T] -> I32, "Integers wrap; floats truncate and saturate, and NaN gives 0"
        => to_int(t, a, i32::MIN, i32::MAX);
    ToU32 "to_u32" Any, [T] -> U32, "As `to_i32`" => to_int(t, a, 0, u32::MAX);
    ToI64 "to_i64" Any, [T] -> I64, "As `to_i32`" => to_int(t, a, i64::MIN, i64::MAX);
    ToU64 "to_u64" Any, [T] -> U64, "As `to_i32`" => to_int(t, a, 0, u64::MAX);
    ToI8 "to_i8" Number, [T] -> I32, "As `to_i32`, to 8 bits" => to_int(t, a, i8::MIN, i8::MAX);
    ToU8 "to_u8" Number, [T] -> U32, "As `to_u32`, to 8 bits" => to_int(t, a, 0, u8::MAX);
    ToI16 "to_i16" Number, [T] -> I32, "As `to_i32`, to 16 bits" => to_int(t, a, i16::MIN, i16::MAX);
    ToU16 "to_u16" Number, [T] -> U32, "As `to_u32`, to 16 bits" => to_int(t, a, 0, u16::MAX);
    ToF32 "to_f32" Any, [T] -> F32, "The nearest f32, ties to even"
        => if t.is_float() { t.float_value(a) as f32 } else { t.int_value(a) as f32 }.to_bits().into();
    ToF64 "to_f64" Any, [T] -> F64, "The nearest f64, ties to even"
        => if t.is_float() { t.float_value(a) } else { t.int_value(a) as f64 }.to_bits();
    ToF16 "to_f16" Float, [T] -> U32, "The bits of the nearest f16, ties to even; 0x7e00 for a NaN"
        => to_half(t.float_value(a), 10, 15);
    ToBf16 "to_bf16" Float, [T] -> U32, "The bits of the nearest bf16, ties to even; 0x7fc0 for a NaN"
        => to_half(t.float_value(a), 7, 127);
    FromF16 "from_f16" Only(Type::U32), [T] -> F32, "The f16 in the low 16 bits"
        => half::f16::from_bits(a as u16).to_f32().to_bits().into();
    FromBf16 "from_bf16" Only(Type::U32), [T] -> F32, "The bf16 in the low 16 bits" => a << 16;
    AsSigned "as_signed" Number, [T] -> Operand::Signed, "The same bits as a signed integer" => a;
    AsUnsigned "as_unsigned" Number, [T] -> Operand::Unsigned, "The same bits as an unsigned integer" => a;
    AsFloat "as_float" Number, [T] -> Operand::Floating, "The same bits as a float" => a;

    Ldexp "ldexp" Float, [T, I32] -> T, "a times 2 to the power b, rounded once"
        => ldexp(t, a, b);
    Mantissa "mantissa" Float, [T] -> T, "a scaled to a magnitude from 0.5 to below 1; a itself for 0, infinity and NaN"
        => float(t, a, |a| libm::frexp(a).0);
    Exponent "exponent" Float, [T] -> I32, "The power of 2 that makes a of its `unstable_mantissa`; 0 for 0, infinity and NaN"
        => libm::frexp(t.float_value(a)).1 as u64;
    Flush "flush" Float, [T] -> T, "a, or the zero of its sign if it is denormal"
        => flush(t, a);
    FlushedRcp "flushed_rcp" Only(Type::F32), [T] -> T, "1 / a, with denormals flushed before and after"
        => flush(t, float(t, flush(t, a), f64::recip));
    FlushedExp2 "flushed_exp2" Only(Type::F32), [T] -> T, "`exp2`, or 0 where a is below -126"
        => if t.float_value(a) < -126.0 { 0 } else { math::eval(Op::Exp2, t, a) };
    FlushedLog2 "flushed_log2" Only(Type::F32), [T] -> T, "`log2`, with a denormal flushed before"
        => math::eval(Op::Log2, t, flush(t, a));
    DivScale "div_scale" Float, [T, T, T] -> T, "a, which is the denominator b or the numerator c, scaled so that the steps of their division stay normal"
        => math::eval_division_step(Op::DivScale, t, [a, b, c]);
    DivIsScaled "div_is_scaled" Float, [T, T] -> BOOL, "Whether `unstable_div_scale` changes the quotient of b by a"
        => math::eval_division_step(Op::DivIsScaled, t, [a, b, c]);
    DivUnscale "div_unscale" Float, [T, T, T] -> T, "a * b + c with that change undone, rounded once"
        => math::eval_division_step(Op::DivUnscale, t, [a, b, c]);
    DivFixup "div_fixup" Float, [T, T, T] -> T, "The quotient a of c by b, with its sign and its special cases put right"
        => math::eval_division_step(Op::DivFixup, t, [a, b, c]);
    TwoOverPi "two_over_pi" Only(Type::F64), [T, U32] -> T, "The 53 bits of 2/π that step b of reducing the angle a needs, scaled into place"
        => math::two_over_pi::segment(a, b);

    Pack "pack" Only(Type::U32), [T, T] -> U64, "a in the low half and b in the high half" => a | b << 32;
    High "high" Only(Type::U64), [T] -> U32, "The high half" => a >> 32;
    Funnel "funnel" Int, [T, T, U32] -> T, "b shifted right by c modulo the width, with the low bits of a coming in"
        => ((u128::from(a) << t.bits() | u128::from(b)) >> count(t, c)) as u64;
    MulWide "mul_wide" Only(Type::U32), [T, T] -> U64, "The full product" => a * b;
}

impl Op {
    /// Whether the operation is part of the text format's promise. The others serve the lifter.
    pub fn is_stable(self) -> bool {
        !self.is_compound_float()
            && !matches!(self, Self::Pack | Self::High | Self::Funnel | Self::MulWide)
    }

    /// Whether the operation stands for a GPU's float instruction that takes several plain
    /// operations.
    pub fn is_compound_float(self) -> bool {
        use Op::*;
        let scales = matches!(self, Ldexp | Mantissa | Exponent);
        let flushes = matches!(self, Flush | FlushedRcp | FlushedExp2 | FlushedLog2);
        let divides = matches!(self, DivScale | DivIsScaled | DivUnscale | DivFixup);
        scales || flushes || divides || self == TwoOverPi
    }

    /// Whether swapping the two operands leaves the result as it is.
    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(
            self,
            Add | Mul | MulHigh | Min | Max | And | Or | Xor | Eq | Ne
        )
    }
}
