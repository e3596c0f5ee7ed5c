//! `Op::eval` is the oracle for both engines, so its awkward cases are stated here without using
//! it.

use wavejit_ir::{AtomicOp, Cell, Op, Op::*, Type, Type::*};

const MIN32: i128 = i32::MIN as i128;
const MIN64: i128 = i64::MIN as i128;
const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

fn eval(op: Op, ty: Type, operands: impl Iterator<Item = u64>) -> u64 {
    let mut bits = [0; 3];
    for ((slot, operand), kind) in bits.iter_mut().zip(operands).zip(op.info().operands) {
        *slot = operand & kind.resolve(ty).mask();
    }
    op.eval(ty, bits)
}

#[test]
fn integers() {
    let rows: &[(Op, Type, &[i128], i128)] = &[
        (Add, I32, &[0x7fff_ffff, 1], MIN32),
        (Sub, U32, &[0, 1], 0xffff_ffff),
        (Mul, U64, &[-1, -1], 1),
        (Div, I32, &[-7, 2], -3),
        (Div, I32, &[MIN32, -1], MIN32),
        (Div, I64, &[MIN64, -1], MIN64),
        (Div, I32, &[-7, 0], -1),
        (Div, U32, &[7, 0], 0xffff_ffff),
        (Div, U32, &[-1, 2], 0x7fff_ffff),
        (Rem, I32, &[-7, 2], -1),
        (Rem, I32, &[7, -2], 1),
        (Rem, I64, &[MIN64, -1], 0),
        (Rem, I32, &[-7, 0], -7),
        (MulHigh, U32, &[-1, -1], 0xffff_fffe),
        (MulHigh, I32, &[-1, 1], -1),
        (MulHigh, U64, &[-1, -1], 0xffff_ffff_ffff_fffe),
        (MulHigh, I64, &[MIN64, MIN64], 1 << 62),
        (Neg, I32, &[MIN32], MIN32),
        (Abs, I64, &[MIN64], MIN64),
        (Abs, U32, &[-1], 0xffff_ffff),
        (Min, I32, &[-1, 1], -1),
        (Min, U32, &[-1, 1], 1),
        (Not, Bool, &[1], 0),
        (Shl, U32, &[1, 33], 2),
        (Shl, U64, &[1, 33], 1 << 33),
        (Shl, U64, &[1, 64], 1),
        (Shr, I32, &[MIN32, 31], -1),
        (Shr, U32, &[MIN32, -1], 1),
        (Clz, U32, &[0], 32),
        (Clz, I32, &[-1], 0),
        (Clz, U64, &[1], 63),
        (Ctz, U32, &[0], 32),
        (Ctz, I64, &[0], 64),
        (Popcount, I32, &[-1], 32),
        (BitReverse, U32, &[3], 0xc000_0000),
        (Lt, I64, &[-1, 0], 1),
        (Lt, U64, &[-1, 0], 0),
        (ToU64, I32, &[-1], 0xffff_ffff_ffff_ffff),
        (ToI64, U32, &[-1], 0xffff_ffff),
        (ToI32, U64, &[0x1_8000_0000], MIN32),
        (ToI32, Bool, &[1], 1),
        (ToI8, U32, &[0x180], -128),
        (ToU16, I64, &[-2], 0xfffe),
        (Pack, U32, &[1, 2], 0x2_0000_0001),
        (High, U64, &[0x2_0000_0001], 2),
    ];
    for &(op, ty, operands, expected) in rows {
        let bits = eval(op, ty, operands.iter().map(|&n| n as u64));
        assert_eq!(
            op.result_type(ty).int_value(bits),
            expected,
            "{op:?} {ty} {operands:?}"
        );
    }
}

#[test]
fn floats() {
    let rows: &[(Op, &[f64], f64)] = &[
        (Add, &[-0.0, -0.0], -0.0),
        (Add, &[INF, -INF], NAN),
        (Div, &[-1.0, 0.0], -INF),
        (Neg, &[0.0], -0.0),
        (Min, &[NAN, 2.0], 2.0),
        (Min, &[2.0, NAN], 2.0),
        (Max, &[NAN, -INF], -INF),
        (Max, &[NAN, NAN], NAN),
        (Min, &[0.0, -0.0], -0.0),
        (Max, &[-0.0, 0.0], 0.0),
        (Sqrt, &[-0.0], -0.0),
        (Sqrt, &[-1.0], NAN),
        (Round, &[2.5], 2.0),
        (Round, &[3.5], 4.0),
        (Round, &[-0.5], -0.0),
        (Ceil, &[-0.5], -0.0),
        (Floor, &[-0.5], -1.0),
        (Trunc, &[-1.5], -1.0),
        (CopySign, &[2.0, -0.0], -2.0),
    ];
    for (&(op, operands, expected), ty) in rows.iter().flat_map(|row| [(row, F32), (row, F64)]) {
        let actual = ty.float_value(eval(op, ty, operands.iter().map(|&x| ty.float_bits(x))));
        let same = actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan();
        assert!(same, "{op:?} {ty} {operands:?} gives {actual}");
    }
}

#[test]
fn floats_to_integers() {
    let rows: &[(Op, &[f64], i128)] = &[
        (Eq, &[0.0, -0.0], 1),
        (Eq, &[NAN, NAN], 0),
        (Ne, &[NAN, NAN], 1),
        (Ge, &[NAN, 0.0], 0),
        (ToI32, &[-1.9], -1),
        (ToI32, &[2_147_483_648.0], 0x7fff_ffff),
        (ToI32, &[-INF], MIN32),
        (ToI32, &[NAN], 0),
        (ToU32, &[-1.0], 0),
        (ToU64, &[1e30], 0xffff_ffff_ffff_ffff),
        (ToI8, &[-300.0], -128),
        (ToU8, &[256.0], 255),
        (ToF16, &[65_519.0], 0x7bff),
        (ToF16, &[65_520.0], 0x7c00),
        (ToF16, &[-1e30], 0xfc00),
        (ToF16, &[1.0 + 1.0 / 2048.0], 0x3c00),
        (ToF16, &[1.0 + 3.0 / 2048.0], 0x3c02),
        (ToF16, &[1.0 / 33_554_432.0], 0),
        (ToF16, &[3e-8], 1),
        (ToF16, &[-0.0], 0x8000),
        (ToF16, &[-NAN], 0x7e00),
        (ToBf16, &[1.0 + 3.0 / 256.0], 0x3f82),
        (ToBf16, &[f32::MAX as f64], 0x7f80),
        (ToBf16, &[NAN], 0x7fc0),
    ];
    for (&(op, operands, expected), ty) in rows.iter().flat_map(|row| [(row, F32), (row, F64)]) {
        let bits = eval(op, ty, operands.iter().map(|&x| ty.float_bits(x)));
        assert_eq!(
            op.result_type(ty).int_value(bits),
            expected,
            "{op:?} {ty} {operands:?}"
        );
    }
}

#[test]
fn bits_are_kept_and_rounding_happens_once() {
    let rows: &[(Op, Type, &[u64], u64)] = &[
        // (1 + 2^-12)^2 - (1 + 2^-11) is 2^-24, which a rounded product loses.
        (
            Fma,
            F32,
            &[0x3f80_0800, 0x3f80_0800, 0xbf80_1000],
            0x3380_0000,
        ),
        // Each is just above a tie, and becomes one on the way through a wider format.
        (ToF32, U64, &[(1 << 60) + (1 << 36) + 1], 0x5d80_0001),
        (ToF16, F64, &[0x3ff0_0200_0000_0001], 0x3c01),
        (ToF32, U32, &[0xffff_ffff], 0x4f80_0000),
        (Add, F32, &[1, 1], 2),
        (Neg, F32, &[0x7f80_0001], 0xff80_0001),
        (FromF16, U32, &[0xabcd_0001], 0x3380_0000),
        (FromBf16, U32, &[0xabcd_3f80], 0x3f80_0000),
    ];
    for &(op, ty, operands, expected) in rows {
        assert_eq!(
            eval(op, ty, operands.iter().copied()),
            expected,
            "{op:?} {ty} {operands:x?}"
        );
    }
}

#[test]
fn cells_and_atomics() {
    assert_eq!(
        [Cell::I8, Cell::U8].map(|cell| cell.widen(0x80)),
        [0xffff_ff80, 0x80]
    );
    assert_eq!(
        [Cell::I16, Cell::F16, Cell::Bf16].map(|cell| cell.narrow(0x3f80_0001)),
        [1, 0x3c00, 0x3f80]
    );
    // Compare-and-swap compares bits, so -0 is not 0.
    assert_eq!(
        [0, 1 << 31].map(|old| AtomicOp::CompareSwap.eval(F32, old, 7, 0)),
        [7, 1 << 31]
    );
}
