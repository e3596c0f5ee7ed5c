//! Comparisons. A vector one has a `v_cmpx` twin that writes EXEC.

use crate::amdgpu::instruction::Ty;
use crate::amdgpu::meanings::alu::Alu;
use crate::amdgpu::meanings::row::{Meaning, Row};
use wavejit_ir::Type;

/// One row per condition, for one family: its prefix, suffix, source type and result type.
macro_rules! family {
    (($prefix:literal $suffix:literal $ty:ident $result:ident) |$a:ident, $b:ident|
     $($name:ident => $meaning:expr;)*) => {
        &[$(Row {
            name: concat!($prefix, stringify!($name), $suffix),
            error: "",
            meaning: Meaning::Value(Alu::new(
                &[Ty::$ty, Ty::$ty],
                Ty::$result,
                |_, [$a, $b, _]| $meaning,
            )),
        }),*]
    };
}

macro_rules! floats {
    ($($family:tt)*) => {
        family! { ($($family)*) |a, b|
            lt => a.lt(b);
            eq => a.eq(b);
            le => a.le(b);
            gt => a.gt(b);
            lg => a.lt(b) | a.gt(b);
            ge => a.ge(b);
            o => a.eq(a) & b.eq(b);
            u => a.is_nan() | b.is_nan();
            nge => !a.ge(b);
            nlg => !(a.lt(b) | a.gt(b));
            ngt => !a.gt(b);
            nle => !a.le(b);
            neq => a.ne(b);
            nlt => !a.lt(b);
        }
    };
}

macro_rules! integers {
    ($($family:tt)*) => {
        family! { ($($family)*) |a, b|
            lt => a.lt(b);
            eq => a.eq(b);
            le => a.le(b);
            gt => a.gt(b);
            ne => a.ne(b);
            ge => a.ge(b);
        }
    };
}

/// The conditions that are never and always true, which gfx12 lacks.
macro_rules! constants {
    ($($family:tt)*) => {
        family! { ($($family)*) |a, b|
            f => a.ir.constant(Type::Bool, 0);
            t => a.ir.constant(Type::Bool, 1);
        }
    };
}

/// The `v_cmp` and `v_cmpx` families of each type, and after the `+` any other rows.
macro_rules! vector {
    ($($conditions:ident $suffix:literal $ty:ident;)* + $($other:expr,)*) => {
        &[
            $($conditions!("v_cmp_" $suffix $ty Mask),)*
            $($conditions!("v_cmpx_" $suffix $ty Exec),)*
            $(constants!("v_cmp_" $suffix $ty Mask),)*
            $(constants!("v_cmpx_" $suffix $ty Exec),)*
            $($other,)*
        ]
    };
}

pub const ROWS: &[&[Row]] = vector! {
    floats "_f16" F16;
    floats "_f32" F32;
    floats "_f64" F64;
    integers "_i16" I16;
    integers "_u16" U16;
    integers "_i32" I32;
    integers "_u32" U32;
    integers "_i64" I64;
    integers "_u64" U64;
    +
    computing! { Value |s, a, b, c|
        v_cmp_class_f16 [Bits16 U16] Mask | v_cmpx_class_f16 [Bits16 U16] Exec
            => a.is_in_class(16, 10, b);
        v_cmp_class_f32 [U32 U32] Mask | v_cmpx_class_f32 [U32 U32] Exec
            => a.is_in_class(32, 23, b);
        v_cmp_class_f64 [Bits64 U32] Mask | v_cmpx_class_f64 [Bits64 U32] Exec
            => a.is_in_class(64, 52, b);
    },
    floats!("s_cmp_" "_f32" F32 Scc),
    floats!("s_cmp_" "_f16" F16 Scc),
    computing! { Value |s, a, b, c|
        s_cmp_eq_i32 [I32 I32] Scc | s_cmp_eq_u32 [U32 U32] Scc | s_cmp_eq_u64 [U64 U64] Scc
            => a.eq(b);
        s_cmp_lg_i32 [I32 I32] Scc | s_cmp_lg_u32 [U32 U32] Scc | s_cmp_lg_u64 [U64 U64] Scc
            => a.ne(b);
        s_cmp_gt_i32 [I32 I32] Scc | s_cmp_gt_u32 [U32 U32] Scc => a.gt(b);
        s_cmp_ge_i32 [I32 I32] Scc | s_cmp_ge_u32 [U32 U32] Scc => a.ge(b);
        s_cmp_lt_i32 [I32 I32] Scc | s_cmp_lt_u32 [U32 U32] Scc => a.lt(b);
        s_cmp_le_i32 [I32 I32] Scc | s_cmp_le_u32 [U32 U32] Scc => a.le(b);
        s_bitcmp0_b32 [U32 U32] Scc | s_bitcmp0_b64 [U64 U32] Scc => (a >> b & 1).eq(0);
        s_bitcmp1_b32 [U32 U32] Scc | s_bitcmp1_b64 [U64 U32] Scc => (a >> b & 1).ne(0);
    },
};
