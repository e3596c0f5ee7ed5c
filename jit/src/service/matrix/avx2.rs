//! The inner loops of a matrix product for x86-64 with AVX2, FMA and F16C.

use super::{Dword, Dwords, Job, Loops};
use std::arch::x86_64::*;
use std::sync::LazyLock;
use wavejit_ir::Type;
use wavejit_ir::matrix::Element;

/// The loops work on two vectors at a time, which hold a line of the usual size.
type Pair = [__m256i; 2];
/// The 32-bit numbers in a [`Pair`].
const PAIR: usize = 16;

/// A block of sums has this many rows, of two vectors each. Eight independent sums keep two
/// multipliers busy, and leave registers for the factors.
const BLOCK_ROWS: usize = 4;

/// Proof that the processor has the three features: only [`Self::detect`] makes one.
#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("fma")
                && is_x86_feature_detected!("f16c")
        });
        IS_PRESENT.then_some(Self(()))
    }

    pub fn run(self, job: &mut Job) {
        // SAFETY: `self` proves that the processor has the features.
        unsafe { run(self, job) }
    }
}

impl Loops for Avx2 {
    #[inline(always)]
    fn widen<const N: usize>(
        self,
        element: Element,
        packed: &Dwords<N>,
        shift: u32,
        out: &mut Dwords<N>,
    ) {
        // `step_by` would be three calls in a build for tests.
        let mut start = 0;
        while start < N {
            let [low, high] = load_pair(packed, start);
            // SAFETY: `self` proves that the processor has the features.
            let pair = unsafe { [widen(element, low, shift), widen(element, high, shift)] };
            store_pair(out, start, pair);
            start += PAIR;
        }
    }

    #[inline(always)]
    fn add_products<const N: usize>(
        self,
        ty: Type,
        factors: [&[Dwords<N>]; 2],
        sums: &mut [Dwords<N>; N],
    ) {
        // SAFETY: `self` proves that the processor has the features.
        unsafe {
            match ty {
                Type::F32 => add_products::<N, true>(factors, sums),
                _ => add_products::<N, false>(factors, sums),
            }
        }
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
fn run(avx2: Avx2, job: &mut Job) {
    job.run(avx2);
}

#[inline(always)]
fn load_pair<const N: usize>(line: &Dwords<N>, start: usize) -> Pair {
    let dwords: &Dwords<PAIR> = line[start..].first_chunk().expect("lines are whole pairs");
    bytemuck::cast(*dwords)
}

#[inline(always)]
fn store_pair<const N: usize>(line: &mut Dwords<N>, start: usize, pair: Pair) {
    let dwords: &mut Dwords<PAIR> = line[start..]
        .first_chunk_mut()
        .expect("lines are whole pairs");
    *dwords = bytemuck::cast(pair);
}

/// Each case follows [`Element::widen`].
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn widen(element: Element, dwords: __m256i, shift: u32) -> __m256i {
    let packed = _mm256_srlv_epi32(dwords, _mm256_set1_epi32(shift as i32));
    let only = |mask| _mm256_and_si256(packed, _mm256_set1_epi32(mask));
    // The upper half of each dword must be 0, or packing would saturate.
    let from_f16 = |bits| {
        let high = _mm256_extracti128_si256::<1>(bits);
        _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(bits), high))
    };

    match element {
        Element::F32 => packed,
        Element::F16 => _mm256_castps_si256(from_f16(only(0xffff))),
        Element::Bf16 => _mm256_slli_epi32::<16>(packed),
        Element::Bf8 => _mm256_castps_si256(from_f16(_mm256_slli_epi32::<8>(only(0xff)))),
        Element::Fp8 => {
            let (sign, magnitude) = (only(0x80), only(0x7f));
            let fields = _mm256_or_si256(
                _mm256_slli_epi32::<8>(sign),
                _mm256_slli_epi32::<7>(magnitude),
            );
            let value = _mm256_castps_si256(_mm256_mul_ps(from_f16(fields), _mm256_set1_ps(256.0)));
            let is_nan = _mm256_cmpeq_epi32(magnitude, _mm256_set1_epi32(0x7f));
            _mm256_blendv_epi8(
                value,
                _mm256_castps_si256(_mm256_set1_ps(-f32::NAN)),
                is_nan,
            )
        }
        Element::I8 => _mm256_srai_epi32::<24>(_mm256_slli_epi32::<24>(packed)),
        Element::U8 => only(0xff),
        Element::I4 => _mm256_srai_epi32::<28>(_mm256_slli_epi32::<28>(packed)),
        Element::U4 => only(0xf),
    }
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn multiply_add<const IS_FLOAT: bool>(a: __m256i, b: __m256i, sum: __m256i) -> __m256i {
    if IS_FLOAT {
        let (a, b) = (_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
        _mm256_castps_si256(_mm256_fmadd_ps(a, b, _mm256_castsi256_ps(sum)))
    } else {
        // Integer elements fit in 16 signed bits. With the upper half of `b` cleared, this is one
        // product, and quicker than a multiplication of dwords.
        let b = _mm256_and_si256(b, _mm256_set1_epi32(0xffff));
        _mm256_add_epi32(_mm256_madd_epi16(a, b), sum)
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
fn add_products<const N: usize, const IS_FLOAT: bool>(
    [a, b]: [&[Dwords<N>]; 2],
    sums: &mut [Dwords<N>; N],
) {
    for block in 0..N / BLOCK_ROWS {
        for pair in 0..N / PAIR {
            let (row, column) = (block * BLOCK_ROWS, pair * PAIR);

            // The rows are spelled out, so that they stay in registers.
            let mut held = [
                load_pair(&sums[row], column),
                load_pair(&sums[row + 1], column),
                load_pair(&sums[row + 2], column),
                load_pair(&sums[row + 3], column),
            ];
            for (a, b) in a.iter().zip(b) {
                let b = load_pair(b, column);
                held = [
                    add_to_pair::<IS_FLOAT>(a[row], b, held[0]),
                    add_to_pair::<IS_FLOAT>(a[row + 1], b, held[1]),
                    add_to_pair::<IS_FLOAT>(a[row + 2], b, held[2]),
                    add_to_pair::<IS_FLOAT>(a[row + 3], b, held[3]),
                ];
            }

            store_pair(&mut sums[row], column, held[0]);
            store_pair(&mut sums[row + 1], column, held[1]);
            store_pair(&mut sums[row + 2], column, held[2]);
            store_pair(&mut sums[row + 3], column, held[3]);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn add_to_pair<const IS_FLOAT: bool>(a: Dword, b: Pair, sums: Pair) -> Pair {
    let a = _mm256_set1_epi32(i32::from_ne_bytes(a));
    [
        multiply_add::<IS_FLOAT>(a, b[0], sums[0]),
        multiply_add::<IS_FLOAT>(a, b[1], sums[1]),
    ]
}
