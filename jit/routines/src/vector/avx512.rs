//! Vectors of 16 dwords.

use super::Vector;
use std::arch::asm;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Zmm(__m512i);

impl Vector for Zmm {
    const LANES: usize = 16;

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn read(from: *const u8) -> Self {
        // SAFETY: the caller vouches for these bytes.
        Self(unsafe { _mm512_loadu_si512(from.cast()) })
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn write(self, to: *mut u8) {
        // SAFETY: the caller vouches for these bytes.
        unsafe { _mm512_storeu_si512(to.cast(), self.0) }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn splat(bits: u32) -> Self {
        Self(_mm512_set1_epi32(bits as i32))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn lane_numbers() -> Self {
        Self(_mm512_setr_epi32(
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
        ))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm512_add_epi32(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn sub(self, other: Self) -> Self {
        Self(_mm512_sub_epi32(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn mul(self, other: Self) -> Self {
        Self(_mm512_mullo_epi32(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn and(self, other: Self) -> Self {
        Self(_mm512_and_si512(self.0, other.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn shl(self, counts: Self) -> Self {
        Self(_mm512_sllv_epi32(self.0, counts.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn shr(self, counts: Self) -> Self {
        Self(_mm512_srlv_epi32(self.0, counts.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn shr_signed(self, counts: Self) -> Self {
        Self(_mm512_srav_epi32(self.0, counts.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn above(self, limit: u32) -> u32 {
        _mm512_cmpgt_epu32_mask(self.0, _mm512_set1_epi32(limit as i32)).into()
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn with_any_of(self, bits: u32) -> u32 {
        _mm512_test_epi32_mask(self.0, _mm512_set1_epi32(bits as i32)).into()
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn or_else(self, mask: u32, other: Self) -> Self {
        Self(_mm512_mask_mov_epi32(other.0, mask as u16, self.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn halves_of_sums([first, second]: [Self; 2], addend: u64) -> [Self; 2] {
        let addend = _mm512_set1_epi64(addend as i64);
        let first = _mm512_add_epi64(first.0, addend);
        let second = _mm512_add_epi64(second.0, addend);

        let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
        [
            Self(_mm512_permutex2var_epi32(first, even, second)),
            Self(_mm512_permutex2var_epi32(first, odd, second)),
        ]
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn pick(self, [first, second]: [Self; 2]) -> Self {
        Self(_mm512_permutex2var_epi32(first.0, self.0, second.0))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn from_quads([a, b, c, d]: [__m128i; 4]) -> Self {
        let low = _mm512_castsi256_si512(_mm256_setr_m128i(a, b));
        Self(_mm512_inserti64x4::<1>(low, _mm256_setr_m128i(c, d)))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn unzip_qwords(self, other: Self) -> [Self; 2] {
        [
            Self(_mm512_unpacklo_epi64(self.0, other.0)),
            Self(_mm512_unpackhi_epi64(self.0, other.0)),
        ]
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn load(from: *const u8) -> Self {
        let loaded;
        // SAFETY: the caller vouches for these bytes.
        unsafe {
            asm!("vmovdqu32 {}, [{}]", out(zmm_reg) loaded, in(reg) from,
                options(nostack, readonly, preserves_flags));
        }
        Self(loaded)
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller vouches for these bytes.
        unsafe {
            asm!("vmovdqu32 [{}], {}", in(reg) to, in(zmm_reg) self.0,
                options(nostack, preserves_flags));
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn store_masked(self, to: *mut u8, mask: u32) {
        // SAFETY: the caller vouches for the lanes of the mask, and no other is touched.
        unsafe {
            asm!("vmovdqu32 [{}]{{{}}}, {}", in(reg) to, in(kreg) mask as u16, in(zmm_reg) self.0,
                options(nostack, preserves_flags));
        }
    }
}
