//! Comparisons. A vector one has a `v_cmpx` twin, 128 opcodes on, that writes EXEC.

use super::{Alu, Meaning, Row, Ty, Unit};

/// One row per condition, for one family: its unit, prefix, suffix, source type, result and first opcode.
macro_rules! family {
    (($unit:ident $prefix:literal $suffix:literal $ty:ident $result:ident $first:expr) |$a:ident, $b:ident|
     $($step:literal $name:ident => $meaning:expr;)*) => {
        &[$(Row {
            unit: Unit::$unit,
            opcode: $first + $step,
            name: concat!($prefix, stringify!($name), $suffix),
            error: "",
            meaning: Meaning::Value(Alu::new(&[Ty::$ty, Ty::$ty], Ty::$result, |_, [$a, $b, _]| $meaning)),
        }),*]
    };
}

macro_rules! floats {
    ($($family:tt)*) => {
        family! { ($($family)*) |a, b|
            1 lt => a.lt(b);
            2 eq => a.eq(b);
            3 le => a.le(b);
            4 gt => a.gt(b);
            5 lg => a.lt(b) | a.gt(b);
            6 ge => a.ge(b);
            7 o => a.eq(a) & b.eq(b);
            8 u => a.is_nan() | b.is_nan();
            9 nge => !a.ge(b);
            10 nlg => !(a.lt(b) | a.gt(b));
            11 ngt => !a.gt(b);
            12 nle => !a.le(b);
            13 neq => a.ne(b);
            14 nlt => !a.lt(b);
        }
    };
}

macro_rules! integers {
    ($($family:tt)*) => {
        family! { ($($family)*) |a, b|
            1 lt => a.lt(b);
            2 eq => a.eq(b);
            3 le => a.le(b);
            4 gt => a.gt(b);
            5 ne => a.ne(b);
            6 ge => a.ge(b);
        }
    };
}

macro_rules! vector {
    ($($conditions:ident $suffix:literal $ty:ident $first:literal;)* + $($other:expr,)*) => {
        &[
            $($conditions!(Vector "v_cmp_" $suffix $ty Mask $first),)*
            $($conditions!(Vector "v_cmpx_" $suffix $ty Exec $first + 128),)*
            $($other,)*
        ]
    };
}

pub const ROWS: &[&[Row]] = vector! {
    floats "_f16" F16 0;
    floats "_f32" F32 16;
    floats "_f64" F64 32;
    integers "_i16" I16 48;
    integers "_u16" U16 56;
    integers "_i32" I32 64;
    integers "_u32" U32 72;
    integers "_i64" I64 80;
    integers "_u64" U64 88;
    +
    computing! { Vector Value |s, a, b, c|
        125 v_cmp_class_f16 [Bits16 U16] Mask | 253 v_cmpx_class_f16 [Bits16 U16] Exec => a.is_in_class(16, 10, b);
        126 v_cmp_class_f32 [U32 U32] Mask | 254 v_cmpx_class_f32 [U32 U32] Exec => a.is_in_class(32, 23, b);
        127 v_cmp_class_f64 [Bits64 U32] Mask | 255 v_cmpx_class_f64 [Bits64 U32] Exec => a.is_in_class(64, 52, b);
    },
    floats!(Sopc "s_cmp_" "_f32" F32 Scc 64),
    floats!(Sopc "s_cmp_" "_f16" F16 Scc 80),
    computing! { Sopc Value |s, a, b, c|
        0 s_cmp_eq_i32 [I32 I32] Scc | 6 s_cmp_eq_u32 [U32 U32] Scc | 16 s_cmp_eq_u64 [U64 U64] Scc => a.eq(b);
        1 s_cmp_lg_i32 [I32 I32] Scc | 7 s_cmp_lg_u32 [U32 U32] Scc | 17 s_cmp_lg_u64 [U64 U64] Scc => a.ne(b);
        2 s_cmp_gt_i32 [I32 I32] Scc | 8 s_cmp_gt_u32 [U32 U32] Scc => a.gt(b);
        3 s_cmp_ge_i32 [I32 I32] Scc | 9 s_cmp_ge_u32 [U32 U32] Scc => a.ge(b);
        4 s_cmp_lt_i32 [I32 I32] Scc | 10 s_cmp_lt_u32 [U32 U32] Scc => a.lt(b);
        5 s_cmp_le_i32 [I32 I32] Scc | 11 s_cmp_le_u32 [U32 U32] Scc => a.le(b);
        12 s_bitcmp0_b32 [U32 U32] Scc | 14 s_bitcmp0_b64 [U64 U32] Scc => (a >> b & 1).eq(0);
        13 s_bitcmp1_b32 [U32 U32] Scc | 15 s_bitcmp1_b64 [U64 U32] Scc => (a >> b & 1).ne(0);
    },
};
