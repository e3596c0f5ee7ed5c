//! Vectors of 8 dwords.

use super::Vector;
use std::arch::asm;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Ymm(__m256i);

const ALL_LANES: u32 = 0xff;

/// The mask of the lanes in which two vectors differ.
#[inline]
#[target_feature(enable = "avx2")]
fn unequal(a: __m256i, b: __m256i) -> u32 {
    let equal = _mm256_castsi256_ps(_mm256_cmpeq_epi32(a, b));
    _mm256_movemask_ps(equal) as u32 ^ ALL_LANES
}

/// A vector in which each lane's sign is its bit of the mask.
#[inline]
#[target_feature(enable = "avx2")]
fn in_sign_bits(mask: u32) -> __m256i {
    let counts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), counts)
}

/// `yes` in the lanes whose sign is set in `signs`, and `no` in the rest.
#[inline]
#[target_feature(enable = "avx2")]
fn blend(signs: __m256i, yes: __m256i, no: __m256i) -> __m256i {
    let (yes, no) = (_mm256_castsi256_ps(yes), _mm256_castsi256_ps(no));
    _mm256_castps_si256(_mm256_blendv_ps(no, yes, _mm256_castsi256_ps(signs)))
}

impl Vector for Ymm {
    const LANES: usize = 8;

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn read(from: *const u8) -> Self {
        // SAFETY: the caller vouches for these bytes.
        Self(unsafe { _mm256_loadu_si256(from.cast()) })
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn write(self, to: *mut u8) {
        // SAFETY: the caller vouches for these bytes.
        unsafe { _mm256_storeu_si256(to.cast(), self.0) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn splat(bits: u32) -> Self {
        Self(_mm256_set1_epi32(bits as i32))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn lane_numbers() -> Self {
        Self(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm256_add_epi32(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn sub(self, other: Self) -> Self {
        Self(_mm256_sub_epi32(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn mul(self, other: Self) -> Self {
        Self(_mm256_mullo_epi32(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn and(self, other: Self) -> Self {
        Self(_mm256_and_si256(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn shl(self, counts: Self) -> Self {
        Self(_mm256_sllv_epi32(self.0, counts.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn shr(self, counts: Self) -> Self {
        Self(_mm256_srlv_epi32(self.0, counts.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn shr_signed(self, counts: Self) -> Self {
        Self(_mm256_srav_epi32(self.0, counts.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn above(self, limit: u32) -> u32 {
        let capped = _mm256_min_epu32(self.0, _mm256_set1_epi32(limit as i32));
        unequal(self.0, capped)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn with_any_of(self, bits: u32) -> u32 {
        let kept = _mm256_and_si256(self.0, _mm256_set1_epi32(bits as i32));
        unequal(kept, _mm256_setzero_si256())
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn or_else(self, mask: u32, other: Self) -> Self {
        Self(blend(in_sign_bits(mask), self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn halves_of_sums([first, second]: [Self; 2], addend: u64) -> [Self; 2] {
        let addend = _mm256_set1_epi64x(addend as i64);
        let first = _mm256_castsi256_ps(_mm256_add_epi64(first.0, addend));
        let second = _mm256_castsi256_ps(_mm256_add_epi64(second.0, addend));

        // A shuffle works within each 128-bit part, and so leaves the middle qwords swapped.
        let in_order = |dwords| {
            Self(_mm256_permute4x64_epi64::<0b11_01_10_00>(
                _mm256_castps_si256(dwords),
            ))
        };
        [
            in_order(_mm256_shuffle_ps::<0b10_00_10_00>(first, second)),
            in_order(_mm256_shuffle_ps::<0b11_01_11_01>(first, second)),
        ]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn pick(self, [first, second]: [Self; 2]) -> Self {
        let is_in_second = _mm256_slli_epi32::<28>(self.0);
        let first = _mm256_permutevar8x32_epi32(first.0, self.0);
        let second = _mm256_permutevar8x32_epi32(second.0, self.0);
        Self(blend(is_in_second, second, first))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn from_quads([a, b, ..]: [__m128i; 4]) -> Self {
        Self(_mm256_setr_m128i(a, b))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn unzip_qwords(self, other: Self) -> [Self; 2] {
        [
            Self(_mm256_unpacklo_epi64(self.0, other.0)),
            Self(_mm256_unpackhi_epi64(self.0, other.0)),
        ]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn load(from: *const u8) -> Self {
        let loaded;
        // SAFETY: the caller vouches for these bytes.
        unsafe {
            asm!("vmovdqu {}, [{}]", out(ymm_reg) loaded, in(reg) from,
                options(nostack, readonly, preserves_flags));
        }
        Self(loaded)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller vouches for these bytes.
        unsafe {
            asm!("vmovdqu [{}], {}", in(reg) to, in(ymm_reg) self.0,
                options(nostack, preserves_flags));
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn store_masked(self, to: *mut u8, mask: u32) {
        // SAFETY: the caller vouches for the lanes of the mask, and no other is touched.
        unsafe {
            // A masked store takes dozens of cycles on some processors.
            if mask == ALL_LANES {
                self.store(to);
            } else {
                asm!("vpmaskmovd [{}], {}, {}", in(reg) to, in(ymm_reg) in_sign_bits(mask),
                    in(ymm_reg) self.0, options(nostack, preserves_flags));
            }
        }
    }
}
