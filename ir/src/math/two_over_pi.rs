//! The bits of 2/π with which a large angle is reduced: the meaning of [`Op::TwoOverPi`].
//!
//! [`Op::TwoOverPi`]: crate::Op::TwoOverPi

/// The first 1201 bits of 2/π after the point.
pub const WORDS: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// The bits in one segment.
pub const SEGMENT_BITS: u64 = 53;

/// The bits of a segment's number that count.
pub const SEGMENT_MASK: u64 = 31;

/// Above this exponent field, the leading bits of 2/π only add whole turns, and are skipped.
pub const SKIPS_ABOVE: u64 = 1077;

/// From this exponent field on, the result is scaled up so that it cannot underflow.
pub const BOOSTS_FROM: u64 = 1968;

/// The power of 2 by which it is scaled.
pub const BOOST: u64 = 128;

/// Segment `number` for an angle, from and to the bits of an `f64`.
pub fn segment(angle: u64, number: u64) -> u64 {
    let field = (angle >> 52) & 0x7ff;
    let start = (number & SEGMENT_MASK) * SEGMENT_BITS + field.saturating_sub(SKIPS_ABOVE);

    let word = |index: u64| u128::from(*WORDS.get(index as usize).unwrap_or(&0));
    let window = (word(start / 64) << 64) | word(start / 64 + 1);
    let integer = (window << (start % 64)) >> (128 - SEGMENT_BITS);

    let boost = if field >= BOOSTS_FROM { BOOST } else { 0 };
    let scale = boost as i32 - (start + SEGMENT_BITS) as i32;
    libm::ldexp(integer as f64, scale).to_bits()
}
