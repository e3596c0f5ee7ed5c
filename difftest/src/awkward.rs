//! The inputs at which operations tend to go wrong.

use wavejit_ir::Type;

const INTEGERS: [i64; 30] = [
    0,
    1,
    2,
    3,
    7,
    31,
    32,
    33,
    63,
    64,
    127,
    128,
    255,
    256,
    0x7c00,
    0x7fff,
    0x8000,
    0xffff,
    0x100_0001,
    0x1234_5678,
    0x7fff_ffff,
    0x8000_0000,
    0x8000_0081,
    -1,
    -2,
    -7,
    -128,
    -129,
    -32769,
    -0x100_0003,
];

/// Among them, numbers that round differently when they go to `f32` by way of `f64`.
const WIDE_INTEGERS: [i64; 10] = [
    0xffff_ffff,
    1 << 32,
    -0x8000_0000,
    -0x8000_0001,
    (1 << 53) + 1,
    (1 << 60) + (1 << 36) + 1,
    i64::MIN + (1 << 39) + 1,
    0x0123_4567_89ab_cdef,
    i64::MAX,
    i64::MIN,
];

/// Each counts with both signs: ties, the ends of the integer types, and the ends of the float
/// formats.
const MAGNITUDES: [f64; 26] = [
    0.0,
    0.1,
    0.499_999_98,
    0.5,
    1.0,
    1.000_488_281_250_001,
    1.003_906_25,
    1.5,
    2.5,
    std::f64::consts::PI,
    88.8,
    128.0,
    255.5,
    65_519.0,
    65_520.0,
    8_388_607.5,
    2_147_483_520.0,
    2_147_483_648.0,
    4_294_967_296.0,
    9_223_372_036_854_775_808.0,
    18_446_744_073_709_551_616.0,
    3e-8,
    6e-5,
    1e-40,
    f32::MAX as f64,
    f64::INFINITY,
];

/// The bits of awkward values of `ty`.
pub fn awkward(ty: Type) -> Vec<u64> {
    let mut all: Vec<u64> = if ty.is_float() {
        let infinity = ty.float_bits(f64::INFINITY);
        // The least denormal, the greatest number, a signalling NaN and two quiet ones.
        let edges = [
            1,
            infinity - 1,
            infinity + 1,
            ty.float_bits(f64::NAN),
            ty.mask(),
        ];
        MAGNITUDES
            .iter()
            .flat_map(|&x| [x, -x])
            .map(|x| ty.float_bits(x))
            .chain(edges)
            .collect()
    } else {
        INTEGERS
            .iter()
            .chain(&WIDE_INTEGERS)
            .map(|&n| n as u64 & ty.mask())
            .collect()
    };
    all.sort_unstable();
    all.dedup();
    all
}
