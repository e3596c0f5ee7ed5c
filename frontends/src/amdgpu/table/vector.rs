//! Vector arithmetic, packed arithmetic and moves across lanes.

use super::Ty::{Bf16, F16, F32, I32, No, Raw, U32};
use super::{Alu, Meaning, Meaning::*, Row, Ty, Unit};
use crate::amdgpu::lift::matrix::{self, Factor};
use crate::amdgpu::lift::narrow::{self, BF8, FP8, to_byte};
use crate::amdgpu::lift::{division, dot, lanes};

pub const ROWS: &[&[Row]] = &[
    INTEGERS,
    FLOATS,
    CONVERSIONS,
    NARROW,
    TO_SCALAR,
    MOVES,
    PACKED,
    MIXED,
    MATRICES,
];

const INTEGERS: &[Row] = computing! { Vector Value |s, a, b, c|
    385 v_mov_b32 [U32] U32 | 412 v_mov_b16 [U16] U16 => a;
    257 v_cndmask_b32 [U32 U32 Mask] U32 | 605 v_cndmask_b16 [U16 U16 Mask] U16 => c.pick(b, a);
    293 v_add_nc_u32 [U32 U32] U32 | 806 v_add_nc_i32 [I32 I32] I32
        | 771 v_add_nc_u16 [U16 U16] U16 | 781 v_add_nc_i16 [I16 I16] I16 => s.exact(a) + s.exact(b);
    294 v_sub_nc_u32 [U32 U32] U32 | 805 v_sub_nc_i32 [I32 I32] I32
        | 772 v_sub_nc_u16 [U16 U16] U16 | 782 v_sub_nc_i16 [I16 I16] I16 => s.exact(a) - s.exact(b);
    295 v_subrev_nc_u32 [U32 U32] U32 => s.exact(b) - s.exact(a);
    768 v_add_co_u32 [U32 U32] U32 => s.add_carrying(a, b, None);
    769 v_sub_co_u32 [U32 U32] U32 => s.sub_borrowing(a, b, None);
    770 v_subrev_co_u32 [U32 U32] U32 => s.sub_borrowing(b, a, None);
    288 v_add_co_ci_u32 [U32 U32 Mask] U32 => s.add_carrying(a, b, Some(c));
    289 v_sub_co_ci_u32 [U32 U32 Mask] U32 => s.sub_borrowing(a, b, Some(c));
    290 v_subrev_co_ci_u32 [U32 U32 Mask] U32 => s.sub_borrowing(b, a, Some(c));
    597 v_add3_u32 [U32 U32 U32] U32 => a + b + c;

    812 v_mul_lo_u32 [U32 U32] U32 | 773 v_mul_lo_u16 [U16 U16] U16 => a * b;
    813 v_mul_hi_u32 [U32 U32] U32 | 814 v_mul_hi_i32 [I32 I32] I32 => a.mul_high(b);
    265 v_mul_i32_i24 [I32 I32] I32 | 267 v_mul_u32_u24 [U32 U32] U32 => s.exact(a.low24()) * s.exact(b.low24());
    266 v_mul_hi_i32_i24 [I32 I32] I32 | 268 v_mul_hi_u32_u24 [U32 U32] U32 => a.low24().mul_high(b.low24());
    522 v_mad_i32_i24 [I32 I32 I32] I32 | 523 v_mad_u32_u24 [U32 U32 U32] U32
        => s.exact(a.low24()) * s.exact(b.low24()) + s.exact(c);
    577 v_mad_u16 [U16 U16 U16] U16 | 595 v_mad_i16 [I16 I16 I16] I16 | 601 v_mad_u32_u16 [U16 U16 U32] U32
        | 602 v_mad_i32_i16 [I16 I16 I32] I32 => s.exact(a) * s.exact(b) + s.exact(c);
    766 v_mad_co_u64_u32 [U32 U32 U64] U64 => s.flag(a.to_u64() * b.to_u64() + c, |sum| sum.lt(c));
    767 v_mad_co_i64_i32 [I32 I32 I64] I64 => {
        let product = a.to_i64() * b.to_i64();
        s.flag(product + c, |sum| (product & c | (product ^ c) & sum).lt(0))
    };

    273 v_min_i32 [I32 I32] I32 | 275 v_min_u32 [U32 U32] U32
        | 780 v_min_i16 [I16 I16] I16 | 779 v_min_u16 [U16 U16] U16 => a.min(b);
    274 v_max_i32 [I32 I32] I32 | 276 v_max_u32 [U32 U32] U32
        | 778 v_max_i16 [I16 I16] I16 | 777 v_max_u16 [U16 U16] U16 => a.max(b);
    538 v_min3_i32 [I32 I32 I32] I32 | 539 v_min3_u32 [U32 U32 U32] U32
        | 586 v_min3_i16 [I16 I16 I16] I16 | 587 v_min3_u16 [U16 U16 U16] U16 => a.min(b).min(c);
    541 v_max3_i32 [I32 I32 I32] I32 | 542 v_max3_u32 [U32 U32 U32] U32
        | 589 v_max3_i16 [I16 I16 I16] I16 | 590 v_max3_u16 [U16 U16 U16] U16 => a.max(b).max(c);
    544 v_med3_i32 [I32 I32 I32] I32 | 545 v_med3_u32 [U32 U32 U32] U32
        | 592 v_med3_i16 [I16 I16 I16] I16 | 593 v_med3_u16 [U16 U16 U16] U16 => a.min(b).max(a.max(b).min(c));
    610 v_maxmin_u32 [U32 U32 U32] U32 | 612 v_maxmin_i32 [I32 I32 I32] I32 => a.max(b).min(c);
    611 v_minmax_u32 [U32 U32 U32] U32 | 613 v_minmax_i32 [I32 I32 I32] I32 => a.min(b).max(c);

    283 v_and_b32 [U32 U32] U32 | 866 v_and_b16 [U16 U16] U16 => a & b;
    284 v_or_b32 [U32 U32] U32 | 867 v_or_b16 [U16 U16] U16 => a | b;
    285 v_xor_b32 [U32 U32] U32 | 868 v_xor_b16 [U16 U16] U16 => a ^ b;
    286 v_xnor_b32 [U32 U32] U32 => !(a ^ b);
    439 v_not_b32 [U32] U32 | 489 v_not_b16 [U16] U16 => !a;
    576 v_xor3_b32 [U32 U32 U32] U32 => a ^ b ^ c;
    600 v_or3_b32 [U32 U32 U32] U32 => a | b | c;
    599 v_and_or_b32 [U32 U32 U32] U32 => a & b | c;
    581 v_xad_u32 [U32 U32 U32] U32 => (a ^ b) + c;
    280 v_lshlrev_b32 [U32 U32] U32 | 287 v_lshlrev_b64 [U32 U64] U64 => b << a;
    281 v_lshrrev_b32 [U32 U32] U32 | 282 v_ashrrev_i32 [U32 I32] I32
        | 829 v_lshrrev_b64 [U32 U64] U64 | 830 v_ashrrev_i64 [U32 I64] I64 => b >> a;
    824 v_lshlrev_b16 [U16 U16] U16 => b << (a & 15);
    825 v_lshrrev_b16 [U16 U16] U16 | 826 v_ashrrev_i16 [U16 I16] I16 => b >> (a & 15);
    582 v_lshl_add_u32 [U32 U32 U32] U32 => (a << b) + c;
    583 v_add_lshl_u32 [U32 U32 U32] U32 => (a + b) << c;
    598 v_lshl_or_b32 [U32 U32 U32] U32 => a << b | c;
    528 v_bfe_u32 [U32 U32 U32] U32 | 529 v_bfe_i32 [I32 U32 U32] I32 => a.field(b & 31, c & 31);
    530 v_bfi_b32 [U32 U32 U32] U32 => a & b | !a & c;
    797 v_bfm_b32 [U32 U32] U32 => ((a.constant(1) << a) - 1) << b;
    534 v_alignbit_b32 [U32 U32 U16] U32 => a.funnel(b, c & 31);
    535 v_alignbyte_b32 [U32 U32 U16] U32 => a.funnel(b, (c & 3) << 3);
    580 v_perm_b32 [U32 U32 U32] U32 => c.gather(4, |c, byte| a.permuted_byte(b, c.element(8, byte)) << (8 * byte));
    440 v_bfrev_b32 [U32] U32 => a.bit_reverse();
    441 v_clz_i32_u32 [U32] U32 => a.leading_zeros();
    442 v_ctz_i32_b32 [U32] U32 => a.lowest_one();
    443 v_cls_i32 [I32] U32 => a.leading_signs();
    798 v_bcnt_u32_b32 [U32 U32] U32 => a.popcount() + b;
    799 v_mbcnt_lo_u32_b32 [U32 U32] U32 => lanes::count_below(s, a, 0) + b;
    800 v_mbcnt_hi_u32_b32 [U32 U32] U32 => lanes::count_below(s, a, 32) + b;

    533 v_lerp_u8 [U32 U32 U32] U32 => a.gather(4, |a, byte| {
        (a.element(8, byte) + b.element(8, byte) + c.element(1, 8 * byte)) >> 1 << (8 * byte)
    });
    546 v_sad_u8 [U32 U32 U32] U32 => s.exact(a.sum_pairs(b, 8, |a, b| a.distance(b))) + s.exact(c);
    547 v_sad_hi_u8 [U32 U32 U32] U32 => s.exact(a.sum_pairs(b, 8, |a, b| a.distance(b)) << 16) + s.exact(c);
    548 v_sad_u16 [U32 U32 U32] U32 => s.exact(a.sum_pairs(b, 16, |a, b| a.distance(b))) + s.exact(c);
    549 v_sad_u32 [U32 U32 U32] U32 => s.exact(a.distance(b)) + s.exact(c);
    569 v_msad_u8 [U32 U32 U32] U32
        => s.exact(a.sum_pairs(b, 8, |a, b| a.distance(b).unless(b.eq(0), 0))) + s.exact(c);
};

const FLOATS: &[Row] = computing! { Vector Value |s, a, b, c|
    259 v_add_f32 [F32 F32] F32 | 258 v_add_f64 [F64 F64] F64 | 306 v_add_f16 [F16 F16] F16 => s.sum(a, b);
    260 v_sub_f32 [F32 F32] F32 | 307 v_sub_f16 [F16 F16] F16 => s.difference(a, b);
    261 v_subrev_f32 [F32 F32] F32 | 308 v_subrev_f16 [F16 F16] F16 => s.difference(b, a);
    264 v_mul_f32 [F32 F32] F32 | 262 v_mul_f64 [F64 F64] F64 => s.product(a, b);
    309 v_mul_f16 [F16 F16] F16 => a * b;
    263 v_mul_dx9_zero_f32 [F32 F32] F32 => s.product(a, b).unless(a.eq(0) | b.eq(0), 0);
    521 v_fma_dx9_zero_f32 [F32 F32 F32] F32 => s.legacy_fma([a, b, c]);
    531 v_fma_f32 [F32 F32 F32] F32 | 532 v_fma_f64 [F64 F64 F64] F64
        | 301 v_fmaak_f32 [F32 F32 K32] F32 => s.fma(a, b, c);
    300 v_fmamk_f32 [F32 F32 K32] F32 => s.fma(a, c, b);
    299 v_fmac_f32 [F32 F32] F32 => s.fma(a, b, s.old());
    584 v_fma_f16 [F16 F16 F16] F16 | 312 v_fmaak_f16 [F16 F16 K16] F16 => s.half_fma(a, b, c);
    311 v_fmamk_f16 [F16 F16 K16] F16 => s.half_fma(a, c, b);
    310 v_fmac_f16 [F16 F16] F16 => s.half_fma(a, b, s.old());

    277 v_min_num_f32 [F32 F32] F32 | 269 v_min_num_f64 [F64 F64] F64 | 304 v_min_num_f16 [F16 F16] F16 => s.selected(a.min(b));
    278 v_max_num_f32 [F32 F32] F32 | 270 v_max_num_f64 [F64 F64] F64 | 305 v_max_num_f16 [F16 F16] F16 => s.selected(a.max(b));
    869 v_minimum_f32 [F32 F32] F32 | 833 v_minimum_f64 [F64 F64] F64
        | 871 v_minimum_f16 [F16 F16] F16 => s.selected(a.minimum(b));
    870 v_maximum_f32 [F32 F32] F32 | 834 v_maximum_f64 [F64 F64] F64
        | 872 v_maximum_f16 [F16 F16] F16 => s.selected(a.maximum(b));
    553 v_min3_num_f32 [F32 F32 F32] F32 | 555 v_min3_num_f16 [F16 F16 F16] F16 => s.selected(a.min(b).min(c));
    554 v_max3_num_f32 [F32 F32 F32] F32 | 556 v_max3_num_f16 [F16 F16 F16] F16 => s.selected(a.max(b).max(c));
    557 v_minimum3_f32 [F32 F32 F32] F32 | 559 v_minimum3_f16 [F16 F16 F16] F16 => s.selected(a.minimum(b).minimum(c));
    558 v_maximum3_f32 [F32 F32 F32] F32 | 560 v_maximum3_f16 [F16 F16 F16] F16 => s.selected(a.maximum(b).maximum(c));
    561 v_med3_num_f32 [F32 F32 F32] F32 | 562 v_med3_num_f16 [F16 F16 F16] F16 => {
        let least = a.min(b);
        s.selected(least.max(a.max(b).min(c)).unless(a.is_nan() | b.is_nan() | c.is_nan(), least.min(c)))
    };
    616 v_minmax_num_f32 [F32 F32 F32] F32 | 618 v_minmax_num_f16 [F16 F16 F16] F16 => s.selected(a.min(b).max(c));
    617 v_maxmin_num_f32 [F32 F32 F32] F32 | 619 v_maxmin_num_f16 [F16 F16 F16] F16 => s.selected(a.max(b).min(c));
    620 v_minimummaximum_f32 [F32 F32 F32] F32 | 622 v_minimummaximum_f16 [F16 F16 F16] F16
        => s.selected(a.minimum(b).maximum(c));
    621 v_maximumminimum_f32 [F32 F32 F32] F32 | 623 v_maximumminimum_f16 [F16 F16 F16] F16
        => s.selected(a.maximum(b).minimum(c));

    417 v_trunc_f32 [F32] F32 | 407 v_trunc_f64 [F64] F64 | 477 v_trunc_f16 [F16] F16 => a.trunc();
    418 v_ceil_f32 [F32] F32 | 408 v_ceil_f64 [F64] F64 | 476 v_ceil_f16 [F16] F16 => a.ceil();
    419 v_rndne_f32 [F32] F32 | 409 v_rndne_f64 [F64] F64 | 478 v_rndne_f16 [F16] F16 => a.round();
    420 v_floor_f32 [F32] F32 | 410 v_floor_f64 [F64] F64 | 475 v_floor_f16 [F16] F16 => a.floor();
    416 v_fract_f32 [F32] F32 => s.fraction(a, 24);
    446 v_fract_f64 [F64] F64 => s.fraction(a, 53);
    479 v_fract_f16 [F16] F16 => s.fraction(a, 11);
    796 v_ldexp_f32 [F32 I32] F32 | 811 v_ldexp_f64 [F64 I32] F64 => s.ldexp(a, b);
    // The f32 must be exact, so that rounding it to f16 can saturate or follow a direction.
    315 v_ldexp_f16 [F16 I16] F16 => a.ldexp(b.clamp(-64, 64));
    448 v_frexp_mant_f32 [F32] F32 | 445 v_frexp_mant_f64 [F64] F64 | 473 v_frexp_mant_f16 [F16] F16 => a.frexp()[0];
    447 v_frexp_exp_i32_f32 [F32] I32 | 444 v_frexp_exp_i32_f64 [F64] I32
        | 474 v_frexp_exp_i16_f16 [F16] I16 => a.frexp()[1];

    // The f32 approximations flush denormals in every mode; only those that can matter are flushed here.
    426 v_rcp_f32 [F32] F32 ~"0.5 ulp" | 427 v_rcp_iflag_f32 [F32] F32 ~"0.5 ulp" => a.flushed_reciprocal();
    431 v_rcp_f64 [F64] F64 ~"0.5 ulp" => a.reciprocal();
    468 v_rcp_f16 [F16] F16 ~"0.5 ulp" => s.with_pole(a, a.reciprocal());
    435 v_sqrt_f32 [F32] F32 ~"0.5 ulp" => a.flush().sqrt();
    436 v_sqrt_f64 [F64] F64 ~"0.5 ulp" | 469 v_sqrt_f16 [F16] F16 ~"0.5 ulp" => a.sqrt();
    430 v_rsq_f32 [F32] F32 ~"1.5 ulp" => a.flush().rsqrt();
    433 v_rsq_f64 [F64] F64 ~"1.5 ulp" => a.rsqrt();
    470 v_rsq_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.rsqrt());
    421 v_exp_f32 [F32] F32 ~"1 ulp" => a.flushed_exp2();
    472 v_exp_f16 [F16] F16 ~"1 ulp" => a.exp2_of_half();
    423 v_log_f32 [F32] F32 ~"1 ulp" => a.flushed_log2();
    471 v_log_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.log2());
    437 v_sin_f32 [F32] F32 ~"2⁻²¹, absolute" | 480 v_sin_f16 [F16] F16 ~"1 ulp" => a.sine_of_turns();
    438 v_cos_f32 [F32] F32 ~"2⁻²¹, absolute" | 481 v_cos_f16 [F16] F16 ~"1 ulp" => a.cosine_of_turns();
    815 v_trig_preop_f64 [F64 U32] F64 => a.segment_of_two_over_pi(b);

    764 v_div_scale_f32 [F32 F32 F32] F32 | 765 v_div_scale_f64 [F64 F64 F64] F64 => division::scale(s, a, b, c);
    567 v_div_fmas_f32 [U32 U32 U32] F32 | 568 v_div_fmas_f64 [Bits64 Bits64 Bits64] F64
        => division::fmas(s, [a, b, c]);
    551 v_div_fixup_f32 [U32 F32 F32] F32 | 552 v_div_fixup_f64 [Bits64 F64 F64] F64
        => division::fixup(s, [a.float(), b, c]);
    596 v_div_fixup_f16 [Bits16 F16 F16] F16 => division::fixup(s, [a.widen_f16(), b, c]);
};

const CONVERSIONS: &[Row] = computing! { Vector Value |s, a, b, c|
    392 v_cvt_i32_f32 [F32] I32 | 387 v_cvt_i32_f64 [F64] I32 => a.to_i32();
    391 v_cvt_u32_f32 [F32] U32 | 405 v_cvt_u32_f64 [F64] U32 => a.to_u32();
    467 v_cvt_i16_f16 [F16] I16 => a.to_i16();
    466 v_cvt_u16_f16 [F16] U16 => a.to_u16();
    396 v_cvt_nearest_i32_f32 [F32] I32 => (a.nan_to_infinity().to_f64() + 0.5).floor().to_i32();
    397 v_cvt_floor_i32_f32 [F32] I32 => a.nan_to_infinity().floor().to_i32();
    389 v_cvt_f32_i32 [I32] F32 | 390 v_cvt_f32_u32 [U32] F32 | 399 v_cvt_f32_f64 [F64] F32 => s.single(a);
    465 v_cvt_f16_i16 [I16] F16 | 464 v_cvt_f16_u16 [U16] F16 => a.to_f32();
    388 v_cvt_f64_i32 [I32] F64 | 406 v_cvt_f64_u32 [U32] F64 | 400 v_cvt_f64_f32 [F32] F64 => a.to_f64();
    394 v_cvt_f16_f32 [F32] F16 | 395 v_cvt_f32_f16 [F16] F32
        | 490 v_cvt_i32_i16 [I16] I32 | 491 v_cvt_u32_u16 [U16] U32 => a;
    398 v_cvt_off_f32_i4 [I32] F32 => a.element(4, 0).to_f32() * 0.0625;
    401 v_cvt_f32_ubyte0 [U32] F32 => a.element(8, 0).to_f32();
    402 v_cvt_f32_ubyte1 [U32] F32 => a.element(8, 1).to_f32();
    403 v_cvt_f32_ubyte2 [U32] F32 => a.element(8, 2).to_f32();
    404 v_cvt_f32_ubyte3 [U32] F32 => a.element(8, 3).to_f32();
    785 v_pack_b32_f16 [Bits16 Bits16] U32 => narrow::pack(s, [a, b]);
    303 v_cvt_pk_rtz_f16_f32 [F32 F32] U32 => s.half_towards_zero(a).join_halves(s.half_towards_zero(b));
    774 v_cvt_pk_i16_f32 [F32 F32] U32 => a.to_i16().join_halves(b.to_i16());
    775 v_cvt_pk_u16_f32 [F32 F32] U32 => a.to_u16().join_halves(b.to_u16());
    803 v_cvt_pk_u16_u32 [U32 U32] U32 => a.min(0xffff).join_halves(b.min(0xffff));
    804 v_cvt_pk_i16_i32 [I32 I32] U32 => a.clamp(-0x8000, 0x7fff).join_halves(b.clamp(-0x8000, 0x7fff));
    482 v_sat_pk_u8_i16 [I32] U16 => a.element(16, 0).clamp(0, 255) | a.element(16, 1).clamp(0, 255) << 8;
    483 v_cvt_norm_i16_f16 [F16] I16 => a.normalised(true);
    484 v_cvt_norm_u16_f16 [F16] U16 => a.normalised(false);
    786 v_cvt_pk_norm_i16_f16 [F16 F16] U32 | 801 v_cvt_pk_norm_i16_f32 [F32 F32] U32
        => a.normalised(true).join_halves(b.normalised(true));
    787 v_cvt_pk_norm_u16_f16 [F16 F16] U32 | 802 v_cvt_pk_norm_u16_f32 [F32 F32] U32
        => a.normalised(false).join_halves(b.normalised(false));

    451 v_movrels_b32 [U32] U32 => lanes::read_relative(s, a, s.m0());
    603 v_permlane16_b32 [Raw Raw Raw] U32 => lanes::permute_row(s, a, b.pack(c).nibble_of_lane(), 0);
    604 v_permlanex16_b32 [Raw Raw Raw] U32 => lanes::permute_row(s, a, b.pack(c).nibble_of_lane(), 16);
    487 v_permlane64_b32 [Raw] U32 => lanes::swap_halves(s, a);
    783 v_permlane16_var_b32 [Raw Raw] U32 => lanes::permute_row(s, a, b & 15, 0);
    784 v_permlanex16_var_b32 [Raw Raw] U32 => lanes::permute_row(s, a, b & 15, 16);
};

const NARROW: &[Row] = computing! { Vector Value |s, a, b, c|
    486 v_swap_b16 [U16] U16 => narrow::swap_half(s, a);
    316 v_pk_fmac_f16 [Pair Pair] U32 => narrow::packed_fmac(s);
    614 v_dot2_f16_f16 [Pair Pair Bits16] Bits16 => dot::to_f16(s, c);
    615 v_dot2_bf16_bf16 [Pair Pair Bf16] Bits16 => dot::to_bf16(s, c);
    492 v_cvt_f32_fp8 [Raw] Raw => narrow::source_byte(s, a).widen_fp8();
    493 v_cvt_f32_bf8 [Raw] Raw => narrow::source_byte(s, a).widen_bf8();
    494 v_cvt_pk_f32_fp8 [U16] U64 => a.widen_fp8().unsigned().pack((a >> 8).widen_fp8());
    495 v_cvt_pk_f32_bf8 [U16] U64 => a.widen_bf8().unsigned().pack((a >> 8).widen_bf8());
    873 v_cvt_pk_fp8_f32 [F32 F32] U16 => to_byte(s, a, FP8, None) | to_byte(s, b, FP8, None) << 8;
    874 v_cvt_pk_bf8_f32 [F32 F32] U16 => to_byte(s, a, BF8, None) | to_byte(s, b, BF8, None) << 8;
    875 v_cvt_sr_fp8_f32 [F32 Raw] U32 => narrow::with_byte(s, to_byte(s, a, FP8, Some(b)));
    876 v_cvt_sr_bf8_f32 [F32 Raw] U32 => narrow::with_byte(s, to_byte(s, a, BF8, Some(b)));
};

const TO_SCALAR: &[Row] = computing! { Vector ToScalar |s, a, b, c|
    386 v_readfirstlane_b32 [U32] U32 => a.read_lane(s.exec_bits().ctz().low());
    864 v_readlane_b32 [U32 U32] U32 => a.read_lane(b);
    640 v_s_exp_f32 [F32] F32 ~"1 ulp" => a.flushed_exp2();
    641 v_s_exp_f16 [F16] F16 ~"1 ulp" => a.exp2_of_half();
    642 v_s_log_f32 [F32] F32 ~"1 ulp" => a.flushed_log2();
    643 v_s_log_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.log2());
    644 v_s_rcp_f32 [F32] F32 ~"0.5 ulp" => a.flushed_reciprocal();
    645 v_s_rcp_f16 [F16] F16 ~"0.5 ulp" => s.with_pole(a, a.reciprocal());
    646 v_s_rsq_f32 [F32] F32 ~"1.5 ulp" => a.flush().rsqrt();
    647 v_s_rsq_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.rsqrt());
    648 v_s_sqrt_f32 [F32] F32 ~"0.5 ulp" => a.flush().sqrt();
    649 v_s_sqrt_f16 [F16] F16 ~"0.5 ulp" => a.sqrt();
};

const MOVES: &[Row] = rows!(Vector {
    384 v_nop | 411 v_pipeflush => Hint;
    450 v_movreld_b32 => Effect([U32, No, No], |s| lanes::write_relative(s, s.source(0), s.m0()));
    452 v_movrelsd_b32 => Effect([U32, No, No], |s| lanes::move_relative(s, s.m0(), s.m0()));
    456 v_movrelsd_2_b32 => Effect([U32, No, No], |s| lanes::move_relative(s, s.m0() & 0x3ff, s.m0() >> 16 & 0x3ff));
    485 v_swap_b32 => Effect([U32, No, No], lanes::swap);
    865 v_writelane_b32 => Effect([U32, U32, No], lanes::write_lane);
});

const PACKED: &[Row] = computing! { Packed Packed |s, a, b, c|
    0 v_pk_mad_i16 [I16 I16 I16] I16 | 9 v_pk_mad_u16 [U16 U16 U16] U16 => s.exact(a) * s.exact(b) + s.exact(c);
    1 v_pk_mul_lo_u16 [U16 U16] U16 | 16 v_pk_mul_f16 [F16 F16] F16 => a * b;
    2 v_pk_add_i16 [I16 I16] I16 | 10 v_pk_add_u16 [U16 U16] U16 => s.exact(a) + s.exact(b);
    3 v_pk_sub_i16 [I16 I16] I16 | 11 v_pk_sub_u16 [U16 U16] U16 => s.exact(a) - s.exact(b);
    4 v_pk_lshlrev_b16 [U16 U16] U16 => b << (a & 15);
    5 v_pk_lshrrev_b16 [U16 U16] U16 | 6 v_pk_ashrrev_i16 [U16 I16] I16 => b >> (a & 15);
    7 v_pk_max_i16 [I16 I16] I16 | 12 v_pk_max_u16 [U16 U16] U16 => a.max(b);
    28 v_pk_max_num_f16 [F16 F16] F16 => s.selected(a.max(b));
    8 v_pk_min_i16 [I16 I16] I16 | 13 v_pk_min_u16 [U16 U16] U16 => a.min(b);
    27 v_pk_min_num_f16 [F16 F16] F16 => s.selected(a.min(b));
    14 v_pk_fma_f16 [F16 F16 F16] F16 => s.half_fma(a, b, c);
    15 v_pk_add_f16 [F16 F16] F16 => s.sum(a, b);
    29 v_pk_minimum_f16 [F16 F16] F16 => s.selected(a.minimum(b));
    30 v_pk_maximum_f16 [F16 F16] F16 => s.selected(a.maximum(b));
};

const MIXED: &[Row] = computing! { Packed Value |s, a, b, c|
    32 v_fma_mix_f32 [Mix Mix Mix] F32 => s.fma(a, b, c);
    33 v_fma_mixlo_f16 [Mix Mix Mix] F16 | 34 v_fma_mixhi_f16 [Mix Mix Mix] High16 => s.mixed_fma(a, b, c);
    19 v_dot2_f32_f16 [Pair Pair U32] Raw => dot::of_halves(s, Factor::F16, c);
    26 v_dot2_f32_bf16 [Pair Pair U32] Raw => dot::of_halves(s, Factor::Bf16, c);
    38 v_dot4_f32_fp8_fp8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Fp8, Factor::Fp8], [a, b, c]);
    36 v_dot4_f32_fp8_bf8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Fp8, Factor::Bf8], [a, b, c]);
    37 v_dot4_f32_bf8_fp8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Bf8, Factor::Fp8], [a, b, c]);
    39 v_dot4_f32_bf8_bf8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Bf8, Factor::Bf8], [a, b, c]);
    22 v_dot4_i32_iu8 [Raw Raw Raw] I32 => dot::of_signed(s, [a, b, c], 8);
    24 v_dot8_i32_iu4 [Raw Raw Raw] I32 => dot::of_signed(s, [a, b, c], 4);
    23 v_dot4_u32_u8 [Raw Raw Raw] U32 => dot::of_unsigned(s, [a, b, c], 8);
    25 v_dot8_u32_u4 [Raw Raw Raw] U32 => dot::of_unsigned(s, [a, b, c], 4);
};

const MATRICES: &[Row] = rows!(Packed {
    64 v_wmma_f32_16x16x16_f16 ~"the sum is rounded to f32 after each product"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::F16; 2], 16, F32));
    65 v_wmma_f32_16x16x16_bf16 ~"the sum is rounded to f32 after each product"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::Bf16; 2], 16, F32));
    66 v_wmma_f16_16x16x16_f16 ~"the sum is rounded to f32 after each product, and to f16 after every four"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::F16; 2], 16, F16));
    67 v_wmma_bf16_16x16x16_bf16 ~"the sum is rounded to f32 after each product, and cut to bf16 after every four"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::Bf16; 2], 16, Bf16));
    68 v_wmma_i32_16x16x16_iu8 => Effect([Raw; 3], |s| matrix::product(s, [Factor::Int(8); 2], 16, I32));
    69 v_wmma_i32_16x16x16_iu4 => Effect([Raw; 3], |s| matrix::product(s, [Factor::Int(4); 2], 16, I32));
    70 v_wmma_f32_16x16x16_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::Fp8; 2], 16, F32));
    71 v_wmma_f32_16x16x16_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::Fp8, Factor::Bf8], 16, F32));
    72 v_wmma_f32_16x16x16_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::Bf8, Factor::Fp8], 16, F32));
    73 v_wmma_f32_16x16x16_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect([Raw; 3], |s| matrix::product(s, [Factor::Bf8; 2], 16, F32));
    74 v_wmma_i32_16x16x32_iu4 => Effect([Raw; 3], |s| matrix::product(s, [Factor::Int(4); 2], 32, I32));
});
