//! The narrow floats: pairs of 16 bits, and the formats of 8 bits.
//!
//! gfx12 has those of the Open Compute Project. `fp8` is E4M3: it has no infinity, reaches 448, and
//! takes anything greater as NaN unless MODE says to saturate. `bf8` is E5M2, the top byte of an f16.
//!
//! gfx942 has the FNUZ formats under the same names. Their biases are one greater, neither has an
//! infinity, and the byte of -0 is their only NaN.

use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Instruction, Ty, V0, inline_float};
use crate::amdgpu::wave::mode::KEEPS_F16_F64;
use crate::amdgpu::wave::{Expr, Step, two_to};

/// The two kinds of 8-bit float that instructions name.
#[derive(Clone, Copy)]
pub enum Kind {
    Fp8,
    Bf8,
}

/// An 8-bit format.
struct Format {
    /// The number of fraction bits.
    fraction: i64,
    bias: i64,
    greatest: i64,
    /// The magnitude that stands for whatever is too great.
    overflow: i64,
    /// The byte that every NaN becomes.
    nan: i64,
}

const FNUZ_NAN: i64 = 0x80;

impl Kind {
    fn format(self, isa: Isa) -> Format {
        match (self, isa) {
            (Self::Fp8, Isa::Gfx942) => Format {
                fraction: 3,
                bias: 8,
                greatest: 240,
                overflow: FNUZ_NAN,
                nan: FNUZ_NAN,
            },
            (Self::Bf8, Isa::Gfx942) => Format {
                fraction: 2,
                bias: 16,
                greatest: 57344,
                overflow: FNUZ_NAN,
                nan: FNUZ_NAN,
            },
            (Self::Fp8, _) => Format {
                fraction: 3,
                bias: 7,
                greatest: 448,
                overflow: 0x7f,
                nan: 0xff,
            },
            (Self::Bf8, _) => Format {
                fraction: 2,
                bias: 15,
                greatest: 57344,
                overflow: 0x7c,
                nan: 0xfe,
            },
        }
    }
}

/// The value of the low byte of `bits`.
pub fn from_byte<'a>(s: &Step<'a>, bits: Expr<'a>, kind: Kind) -> Expr<'a> {
    let number = match (kind, s.wave.isa) {
        (Kind::Fp8, Isa::Gfx942) => ((bits & 0x80) << 8 | (bits & 0x7f) << 7).widen_f16() * 128,
        (Kind::Bf8, Isa::Gfx942) => {
            // It is half of the f16 with these bits. The greatest exponent is no number there, so
            // where an exponent has room to drop, that does the halving.
            let has_room = (bits & 0x7f).ge(8);
            let half = (has_room.pick(bits - 4, bits) << 8).widen_f16();
            has_room.pick(half, half * 0.5)
        }
        (Kind::Fp8, _) => return bits.widen_fp8(),
        (Kind::Bf8, _) => return bits.widen_bf8(),
    };
    number.unless((bits & 0xff).eq(FNUZ_NAN), -f64::NAN)
}

/// The values of the two low bytes of `bits`, for a pair of registers.
pub fn from_bytes<'a>(s: &Step<'a>, bits: Expr<'a>, kind: Kind) -> Expr<'a> {
    let [low, high] = [bits, bits >> 8].map(|bits| from_byte(s, bits, kind));
    low.unsigned().pack(high)
}

impl Expr<'_> {
    /// The fp8 in the low byte.
    pub fn widen_fp8(self) -> Self {
        // Moved into an f16, its exponent has a bias that is 8 too great, so it is scaled by 2^8.
        let magnitude = self & 0x7f;
        (((self & 0x80) << 8 | magnitude << 7).widen_f16() * 256)
            .unless(magnitude.eq(0x7f), -f64::NAN)
    }

    /// The bf8 in the low byte.
    pub fn widen_bf8(self) -> Self {
        (self << 8).widen_f16()
    }
}

/// The byte of the nearest number, ties to even. With `random`, its top bits are instead added to
/// the bits that are cut off.
pub fn to_byte<'a>(
    s: &Step<'a>,
    value: Expr<'a>,
    kind: Kind,
    random: Option<Expr<'a>>,
) -> Expr<'a> {
    let Format {
        fraction,
        bias,
        greatest,
        overflow,
        nan,
    } = kind.format(s.wave.isa);
    let value = s.saturated(value, greatest);
    let magnitude = value.abs();
    let dropped = 23 - fraction;

    // A normal result is the top bits of the f32, once its exponent has the new bias. A denormal
    // one counts steps of the least denormal. Both are made, and one is picked.
    let rebiased = magnitude.unsigned() - ((127 - bias) << 23);
    let steps = magnitude * two_to(bias - 1 + fraction);
    let (normal, denormal) = match random.map(|random| random >> (32 - dropped)) {
        Some(random) => (
            rebiased + random,
            ((steps * two_to(dropped)).to_i32().unsigned() + random) >> dropped,
        ),
        None => (
            rebiased + (rebiased >> dropped & 1) + ((1 << (dropped - 1)) - 1),
            steps.round().to_i32().unsigned(),
        ),
    };

    // Rounding carries into the exponent by itself, up to the byte that stands for an overflow.
    let byte = magnitude
        .lt(two_to(1 - bias))
        .pick(denormal, (normal >> dropped).min(overflow));
    let mut signed = byte | value.unsigned() >> 24 & 0x80;
    if nan == FNUZ_NAN {
        signed = signed.unless(byte.eq(0), 0);
    }
    signed.unless(value.is_nan(), nan)
}

/// The byte of `dword` that `opsel` picks, moved to the bottom. The two bits of its number are
/// swapped.
pub fn source_byte<'a>(s: &Step<'a>, dword: Expr<'a>) -> Expr<'a> {
    dword >> [0, 16, 8, 24][usize::from(s.instruction.opsel & 3)]
}

/// The destination, with `byte` in the place that `opsel` picks.
pub fn with_byte<'a>(s: &Step<'a>, byte: Expr<'a>) -> Expr<'a> {
    let shift = 8 * i64::from(s.instruction.opsel >> 2);
    s.old() & !(0xff << shift) | byte << shift
}

/// `dword`, with the whole number that `value` rounds to as its byte `index`.
pub fn with_whole_byte<'a>(s: &Step<'a>, [value, index, dword]: [Expr<'a>; 3]) -> Expr<'a> {
    let shift = (index & 3) << 3;
    dword & !(dword.constant(0xff) << shift) | s.byte(value) << shift
}

/// `v_pack_b32_f16`, which flushes its sources and quiets NaNs as arithmetic does.
pub fn pack<'a>(s: &Step<'a>, halves: [Expr<'a>; 2]) -> Expr<'a> {
    let [low, high] = halves.map(|bits| {
        let bits = s.flush_half(KEEPS_F16_F64, bits);
        bits.unless((bits & 0x7fff).gt(0x7c00), bits | 0x200)
    });

    low.join_halves(high)
}

/// `v_pk_fmac_f16`, which takes an inline float for both halves.
pub fn packed_fmac<'a>(s: &Step<'a>) -> Expr<'a> {
    let Instruction { src, dst, .. } = *s.instruction;
    let fills_both = inline_float(src[0]).is_some();

    let [low, high] = [false, true].map(|high| {
        let a = s.half(0, Ty::F16, high && !fills_both);
        let b = s.half(1, Ty::F16, high);
        let addend = s.interpret(s.wave.dword(dst), Ty::F16, high);
        s.finish(s.half_fma(a, b, addend), Ty::F16)
    });
    low.join_halves(high)
}

/// `v_swap_b16`: puts the destination's half in the source, and gives the source's.
pub fn swap_half<'a>(s: &Step<'a>, half: Expr<'a>) -> Expr<'a> {
    let (source, is_high) = (s.instruction.src[0], s.instruction.opsel & 1 != 0);
    if source < V0 {
        s.wave.refuse("needs two VGPRs");
    }
    s.wave.set(
        source,
        s.wave.dword(source).with_half(s.old(), is_high),
        Some(s.active()),
    );
    half
}
