//! Sixteen columns of a matrix, in the vectors of each kind of processor.

use super::kernel::{self, Pass};
use wavejit_ir::matrix::Element;
#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512};

/// The 32-bit numbers in a [`Row`].
pub const COLUMNS: usize = 16;

pub type Dwords = [u32; COLUMNS];

/// [`Dwords`] in registers. It has the same bytes, and its unsafe methods need the processor to
/// have its instructions.
pub trait Row: Copy {
    /// How many of these are kept as sums in registers: enough to keep two multipliers busy, and few
    /// enough to leave room for the factors.
    const BLOCK_ROWS: usize;

    fn new(dwords: Dwords) -> Self;

    fn dwords(self) -> Dwords;

    unsafe fn shift_right(self, bits: u32) -> Self;

    /// The f16 in the low half of each dword, as an f32.
    unsafe fn widen_f16(self) -> Self;

    /// `self + a * b`. Floats are rounded once. Integer factors must fit in 16 signed bits.
    unsafe fn add_product<const IS_FLOAT: bool>(self, a: u32, b: Self) -> Self;

    /// [`kernel::run`], compiled with this row's instructions.
    unsafe fn run<const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(pass: &Pass<SIZE>);
}

/// Plain Rust, for the compiler to vectorise.
#[derive(Clone, Copy)]
pub struct Portable(Dwords);

impl Row for Portable {
    const BLOCK_ROWS: usize = 2;

    fn new(dwords: Dwords) -> Self {
        Self(dwords)
    }

    fn dwords(self) -> Dwords {
        self.0
    }

    unsafe fn shift_right(self, bits: u32) -> Self {
        Self(self.0.map(|dword| dword >> bits))
    }

    unsafe fn widen_f16(self) -> Self {
        Self(self.0.map(|dword| Element::F16.widen(dword)))
    }

    #[inline(always)]
    unsafe fn add_product<const IS_FLOAT: bool>(mut self, a: u32, b: Self) -> Self {
        for (sum, &b) in self.0.iter_mut().zip(&b.0) {
            *sum = if IS_FLOAT {
                let [a, b, sum] = [a, b, *sum].map(f32::from_bits);
                a.mul_add(b, sum).to_bits()
            } else {
                a.wrapping_mul(b).wrapping_add(*sum)
            };
        }
        self
    }

    unsafe fn run<const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(pass: &Pass<SIZE>) {
        // SAFETY: the caller's promise is the same.
        unsafe { kernel::run::<Self, SIZE, WIDTH, IS_FLOAT>(pass) }
    }
}

/// Integers are multiplied by `madd`, which is quicker than a multiplication of dwords. With the
/// upper half of `b` cleared, it makes one product.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Dwords, Pass, Row, kernel};
    use bytemuck::cast;
    use std::arch::x86_64::*;

    const LOW_HALF: i32 = 0xffff;

    #[derive(Clone, Copy)]
    pub struct Avx2([__m256i; 2]);

    impl Row for Avx2 {
        const BLOCK_ROWS: usize = 4;

        #[inline(always)]
        fn new(dwords: Dwords) -> Self {
            Self(cast(dwords))
        }

        #[inline(always)]
        fn dwords(self) -> Dwords {
            cast(self.0)
        }

        #[inline]
        #[target_feature(enable = "avx2")]
        unsafe fn shift_right(self, bits: u32) -> Self {
            let bits = _mm256_set1_epi32(bits as i32);
            let [low, high] = self.0;
            Self([_mm256_srlv_epi32(low, bits), _mm256_srlv_epi32(high, bits)])
        }

        #[inline]
        #[target_feature(enable = "avx2,f16c")]
        unsafe fn widen_f16(mut self) -> Self {
            for vector in &mut self.0 {
                // The upper half of each dword must be 0, or packing would saturate.
                let bits = _mm256_and_si256(*vector, _mm256_set1_epi32(LOW_HALF));
                let high = _mm256_extracti128_si256::<1>(bits);
                let halves = _mm_packus_epi32(_mm256_castsi256_si128(bits), high);
                *vector = cast(_mm256_cvtph_ps(halves));
            }
            self
        }

        #[inline]
        #[target_feature(enable = "avx2,fma")]
        unsafe fn add_product<const IS_FLOAT: bool>(mut self, a: u32, b: Self) -> Self {
            let a = _mm256_set1_epi32(a as i32);
            for (sum, &b) in self.0.iter_mut().zip(&b.0) {
                *sum = if IS_FLOAT {
                    cast(_mm256_fmadd_ps(cast(a), cast(b), cast(*sum)))
                } else {
                    let b = _mm256_and_si256(b, _mm256_set1_epi32(LOW_HALF));
                    _mm256_add_epi32(_mm256_madd_epi16(a, b), *sum)
                };
            }
            self
        }

        #[target_feature(enable = "avx2,fma,f16c")]
        unsafe fn run<const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
            pass: &Pass<SIZE>,
        ) {
            // SAFETY: the caller's promise is the same.
            unsafe { kernel::run::<Self, SIZE, WIDTH, IS_FLOAT>(pass) }
        }
    }

    #[derive(Clone, Copy)]
    pub struct Avx512(__m512i);

    impl Row for Avx512 {
        const BLOCK_ROWS: usize = 16;

        #[inline(always)]
        fn new(dwords: Dwords) -> Self {
            // SAFETY: both types are 64 bytes of any value.
            Self(unsafe { std::mem::transmute::<Dwords, __m512i>(dwords) })
        }

        #[inline(always)]
        fn dwords(self) -> Dwords {
            // SAFETY: both types are 64 bytes of any value.
            unsafe { std::mem::transmute::<__m512i, Dwords>(self.0) }
        }

        #[inline]
        #[target_feature(enable = "avx512f")]
        unsafe fn shift_right(self, bits: u32) -> Self {
            Self(_mm512_srlv_epi32(self.0, _mm512_set1_epi32(bits as i32)))
        }

        #[inline]
        #[target_feature(enable = "avx512f")]
        unsafe fn widen_f16(self) -> Self {
            Self(_mm512_castps_si512(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(
                self.0,
            ))))
        }

        #[inline]
        #[target_feature(enable = "avx512f,avx512bw")]
        unsafe fn add_product<const IS_FLOAT: bool>(self, a: u32, b: Self) -> Self {
            let a = _mm512_set1_epi32(a as i32);
            Self(if IS_FLOAT {
                let (a, b) = (_mm512_castsi512_ps(a), _mm512_castsi512_ps(b.0));
                _mm512_castps_si512(_mm512_fmadd_ps(a, b, _mm512_castsi512_ps(self.0)))
            } else {
                let b = _mm512_and_si512(b.0, _mm512_set1_epi32(LOW_HALF));
                _mm512_add_epi32(_mm512_madd_epi16(a, b), self.0)
            })
        }

        #[target_feature(enable = "avx512f,avx512bw")]
        unsafe fn run<const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
            pass: &Pass<SIZE>,
        ) {
            // SAFETY: the caller's promise is the same.
            unsafe { kernel::run::<Self, SIZE, WIDTH, IS_FLOAT>(pass) }
        }
    }
}
