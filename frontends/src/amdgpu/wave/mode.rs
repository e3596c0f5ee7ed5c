//! The fields of the MODE register, as masks.

pub const ROUNDING_F32: i64 = 0b11;
pub const ROUNDING_F16_F64: i64 = 0b11 << 2;

/// Whether denormal sources are kept rather than flushed. The next bit up says so of results.
pub const KEEPS_F32: i64 = 1 << 4;
pub const KEEPS_F16_F64: i64 = 1 << 6;

/// Whether `clamp` takes a NaN to 0. gfx12 lacks the bit, and always does.
pub const DX10_CLAMP: i64 = 1 << 8;

/// Whether a minimum or maximum heeds signalling NaNs, and `omod` is ignored. gfx12 lacks the bit.
pub const IEEE: i64 = 1 << 9;

/// Whether f16 and 8-bit results saturate instead of overflowing.
pub const SATURATES: i64 = 1 << 23;
