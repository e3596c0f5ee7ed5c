//! Conversions of `_Float16` that older compilers call in host code, and that AMD's library defines for them.

use wavejit::half::f16;

/// Widens the half with these bits.
#[unsafe(no_mangle)]
pub extern "C" fn __gnu_h2f_ieee(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

/// The bits of the nearest half.
#[unsafe(no_mangle)]
pub extern "C" fn __gnu_f2h_ieee(value: f32) -> u16 {
    f16::from_f32(value).to_bits()
}
