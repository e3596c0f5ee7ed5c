//! Vector arithmetic, packed arithmetic and moves across lanes.

use crate::amdgpu::instruction::Ty::{self, No, U32};
use crate::amdgpu::meanings::alu::Alu;
use crate::amdgpu::meanings::extrema::{self, Extremum::*};
use crate::amdgpu::meanings::matrix::Factor;
use crate::amdgpu::meanings::narrow::{self, Kind::*, from_byte, from_bytes, to_byte};
use crate::amdgpu::meanings::row::{Meaning, Meaning::*, Row};
use crate::amdgpu::meanings::{division, dot, lanes};

pub const ROWS: &[&[Row]] = &[
    INTEGERS,
    FLOATS,
    CONVERSIONS,
    NARROW,
    TO_SCALAR,
    MOVES,
    PACKED,
    MIXED,
];

const INTEGERS: &[Row] = computing! { Value |s, a, b, c|
    v_mov_b32 [U32] U32 | v_mov_b16 [U16] U16 => a;
    v_cndmask_b32 [U32 U32 Mask] U32 | v_cndmask_b16 [U16 U16 Mask] U16 => c.pick(b, a);
    v_add_nc_u32 [U32 U32] U32 | v_add_nc_i32 [I32 I32] I32 | v_add_nc_u16 [U16 U16] U16
        | v_add_nc_i16 [I16 I16] I16 => s.exact(a) + s.exact(b);
    v_sub_nc_u32 [U32 U32] U32 | v_sub_nc_i32 [I32 I32] I32 | v_sub_nc_u16 [U16 U16] U16
        | v_sub_nc_i16 [I16 I16] I16 => s.exact(a) - s.exact(b);
    v_subrev_nc_u32 [U32 U32] U32 => s.exact(b) - s.exact(a);
    v_add_co_u32 [U32 U32] U32 => s.add_carrying(a, b, None);
    v_sub_co_u32 [U32 U32] U32 => s.sub_borrowing(a, b, None);
    v_subrev_co_u32 [U32 U32] U32 => s.sub_borrowing(b, a, None);
    v_add_co_ci_u32 [U32 U32 Mask] U32 => s.add_carrying(a, b, Some(c));
    v_sub_co_ci_u32 [U32 U32 Mask] U32 => s.sub_borrowing(a, b, Some(c));
    v_subrev_co_ci_u32 [U32 U32 Mask] U32 => s.sub_borrowing(b, a, Some(c));
    v_add3_u32 [U32 U32 U32] U32 => a + b + c;

    v_mul_lo_u32 [U32 U32] U32 | v_mul_lo_u16 [U16 U16] U16 => a * b;
    v_mul_hi_u32 [U32 U32] U32 | v_mul_hi_i32 [I32 I32] I32 => a.mul_high(b);
    v_mul_i32_i24 [I32 I32] I32 | v_mul_u32_u24 [U32 U32] U32
        => s.exact(a.low24()) * s.exact(b.low24());
    v_mul_hi_i32_i24 [I32 I32] I32 | v_mul_hi_u32_u24 [U32 U32] U32
        => a.low24().mul_high(b.low24());
    v_mad_i32_i24 [I32 I32 I32] I32 | v_mad_u32_u24 [U32 U32 U32] U32
        => s.exact(a.low24()) * s.exact(b.low24()) + s.exact(c);
    v_mad_u16 [U16 U16 U16] U16 | v_mad_i16 [I16 I16 I16] I16 | v_mad_u32_u16 [U16 U16 U32] U32
        | v_mad_i32_i16 [I16 I16 I32] I32 => s.exact(a) * s.exact(b) + s.exact(c);
    v_mad_co_u64_u32 [U32 U32 U64] U64 => s.flag(a.to_u64() * b.to_u64() + c, |sum| sum.lt(c));
    v_mad_co_i64_i32 [I32 I32 I64] I64 => {
        let product = a.to_i64() * b.to_i64();
        s.flag(product + c, |sum| (product & c | (product ^ c) & sum).lt(0))
    };

    v_min_i32 [I32 I32] I32 | v_min_u32 [U32 U32] U32 | v_min_i16 [I16 I16] I16
        | v_min_u16 [U16 U16] U16 => a.min(b);
    v_max_i32 [I32 I32] I32 | v_max_u32 [U32 U32] U32 | v_max_i16 [I16 I16] I16
        | v_max_u16 [U16 U16] U16 => a.max(b);
    v_min3_i32 [I32 I32 I32] I32 | v_min3_u32 [U32 U32 U32] U32 | v_min3_i16 [I16 I16 I16] I16
        | v_min3_u16 [U16 U16 U16] U16 => a.min(b).min(c);
    v_max3_i32 [I32 I32 I32] I32 | v_max3_u32 [U32 U32 U32] U32 | v_max3_i16 [I16 I16 I16] I16
        | v_max3_u16 [U16 U16 U16] U16 => a.max(b).max(c);
    v_med3_i32 [I32 I32 I32] I32 | v_med3_u32 [U32 U32 U32] U32 | v_med3_i16 [I16 I16 I16] I16
        | v_med3_u16 [U16 U16 U16] U16 => a.min(b).max(a.max(b).min(c));
    v_maxmin_u32 [U32 U32 U32] U32 | v_maxmin_i32 [I32 I32 I32] I32 => a.max(b).min(c);
    v_minmax_u32 [U32 U32 U32] U32 | v_minmax_i32 [I32 I32 I32] I32 => a.min(b).max(c);

    v_and_b32 [U32 U32] U32 | v_and_b16 [U16 U16] U16 => a & b;
    v_or_b32 [U32 U32] U32 | v_or_b16 [U16 U16] U16 => a | b;
    v_xor_b32 [U32 U32] U32 | v_xor_b16 [U16 U16] U16 => a ^ b;
    v_xnor_b32 [U32 U32] U32 => !(a ^ b);
    v_not_b32 [U32] U32 | v_not_b16 [U16] U16 => !a;
    v_xor3_b32 [U32 U32 U32] U32 => a ^ b ^ c;
    v_or3_b32 [U32 U32 U32] U32 => a | b | c;
    v_and_or_b32 [U32 U32 U32] U32 => a & b | c;
    v_xad_u32 [U32 U32 U32] U32 => (a ^ b) + c;
    v_lshlrev_b32 [U32 U32] U32 | v_lshlrev_b64 [U32 U64] U64 => b << a;
    v_lshrrev_b32 [U32 U32] U32 | v_ashrrev_i32 [U32 I32] I32 | v_lshrrev_b64 [U32 U64] U64
        | v_ashrrev_i64 [U32 I64] I64 => b >> a;
    v_lshlrev_b16 [U16 U16] U16 => b << (a & 15);
    v_lshrrev_b16 [U16 U16] U16 | v_ashrrev_i16 [U16 I16] I16 => b >> (a & 15);
    v_lshl_add_u32 [U32 U32 U32] U32 => (a << b) + c;
    v_add_lshl_u32 [U32 U32 U32] U32 => (a + b) << c;
    v_lshl_or_b32 [U32 U32 U32] U32 => a << b | c;
    v_bfe_u32 [U32 U32 U32] U32 | v_bfe_i32 [I32 U32 U32] I32 => a.field(b & 31, c & 31);
    v_bfi_b32 [U32 U32 U32] U32 => a & b | !a & c;
    v_bfm_b32 [U32 U32] U32 => ((a.constant(1) << a) - 1) << b;
    v_alignbit_b32 [U32 U32 U16] U32 => a.funnel(b, c & 31);
    v_alignbyte_b32 [U32 U32 U16] U32 => a.funnel(b, (c & 3) << 3);
    v_perm_b32 [U32 U32 U32] U32
        => c.gather(4, |c, byte| a.permuted_byte(b, c.element(8, byte)) << (8 * byte));
    v_bfrev_b32 [U32] U32 => a.bit_reverse();
    v_clz_i32_u32 [U32] U32 => a.leading_zeros();
    v_ctz_i32_b32 [U32] U32 => a.lowest_one();
    v_cls_i32 [I32] U32 => a.leading_signs();
    v_bcnt_u32_b32 [U32 U32] U32 => a.popcount() + b;
    v_mbcnt_lo_u32_b32 [U32 U32] U32 => lanes::count_below(s, a, 0) + b;
    v_mbcnt_hi_u32_b32 [U32 U32] U32 => lanes::count_below(s, a, 32) + b;

    v_lerp_u8 [U32 U32 U32] U32 => a.gather(4, |a, byte| {
        (a.element(8, byte) + b.element(8, byte) + c.element(1, 8 * byte)) >> 1 << (8 * byte)
    });
    v_sad_u8 [U32 U32 U32] U32 => s.exact(a.sum_pairs(b, 8, |a, b| a.distance(b))) + s.exact(c);
    v_sad_hi_u8 [U32 U32 U32] U32
        => s.exact(a.sum_pairs(b, 8, |a, b| a.distance(b)) << 16) + s.exact(c);
    v_sad_u16 [U32 U32 U32] U32 => s.exact(a.sum_pairs(b, 16, |a, b| a.distance(b))) + s.exact(c);
    v_sad_u32 [U32 U32 U32] U32 => s.exact(a.distance(b)) + s.exact(c);
    v_msad_u8 [U32 U32 U32] U32
        => s.exact(a.sum_pairs(b, 8, |a, b| a.distance(b).unless(b.eq(0), 0))) + s.exact(c);
};

const FLOATS: &[Row] = computing! { Value |s, a, b, c|
    v_add_f32 [F32 F32] F32 | v_add_f64 [F64 F64] F64 | v_add_f16 [F16 F16] F16 => s.sum(a, b);
    v_sub_f32 [F32 F32] F32 | v_sub_f16 [F16 F16] F16 => s.difference(a, b);
    v_subrev_f32 [F32 F32] F32 | v_subrev_f16 [F16 F16] F16 => s.difference(b, a);
    v_mul_f32 [F32 F32] F32 | v_mul_f64 [F64 F64] F64 => s.product(a, b);
    v_mul_f16 [F16 F16] F16 => a * b;
    v_mul_dx9_zero_f32 [F32 F32] F32 => s.product(a, b).unless(a.eq(0) | b.eq(0), 0);
    v_fma_dx9_zero_f32 [F32 F32 F32] F32 => s.legacy_fma([a, b, c]);
    v_fma_f32 [F32 F32 F32] F32 | v_fma_f64 [F64 F64 F64] F64 | v_fmaak_f32 [F32 F32 K32] F32
        => s.fma(a, b, c);
    v_fmamk_f32 [F32 F32 K32] F32 => s.fma(a, c, b);
    v_fmac_f32 [F32 F32] F32 => s.fma(a, b, s.old());
    v_fma_f16 [F16 F16 F16] F16 | v_fmaak_f16 [F16 F16 K16] F16 => s.half_fma(a, b, c);
    v_fmamk_f16 [F16 F16 K16] F16 => s.half_fma(a, c, b);
    v_fmac_f16 [F16 F16] F16 => s.half_fma(a, b, s.old());

    v_min_num_f32 [F32 F32] F32 | v_min_num_f64 [F64 F64] F64 | v_min_num_f16 [F16 F16] F16
        => Least.of_two(s, a, b);
    v_max_num_f32 [F32 F32] F32 | v_max_num_f64 [F64 F64] F64 | v_max_num_f16 [F16 F16] F16
        => Greatest.of_two(s, a, b);
    v_minimum_f32 [F32 F32] F32 | v_minimum_f64 [F64 F64] F64 | v_minimum_f16 [F16 F16] F16
        => s.selected(a.minimum(b));
    v_maximum_f32 [F32 F32] F32 | v_maximum_f64 [F64 F64] F64 | v_maximum_f16 [F16 F16] F16
        => s.selected(a.maximum(b));
    v_min3_num_f32 [F32 F32 F32] F32 | v_min3_num_f16 [F16 F16 F16] F16
        => Least.then(Least, s, [a, b, c]);
    v_max3_num_f32 [F32 F32 F32] F32 | v_max3_num_f16 [F16 F16 F16] F16
        => Greatest.then(Greatest, s, [a, b, c]);
    v_minimum3_f32 [F32 F32 F32] F32 | v_minimum3_f16 [F16 F16 F16] F16
        => s.selected(a.minimum(b).minimum(c));
    v_maximum3_f32 [F32 F32 F32] F32 | v_maximum3_f16 [F16 F16 F16] F16
        => s.selected(a.maximum(b).maximum(c));
    v_med3_num_f32 [F32 F32 F32] F32 | v_med3_num_f16 [F16 F16 F16] F16
        => extrema::median(s, [a, b, c]);
    v_minmax_num_f32 [F32 F32 F32] F32 | v_minmax_num_f16 [F16 F16 F16] F16
        => Least.then(Greatest, s, [a, b, c]);
    v_maxmin_num_f32 [F32 F32 F32] F32 | v_maxmin_num_f16 [F16 F16 F16] F16
        => Greatest.then(Least, s, [a, b, c]);
    v_minimummaximum_f32 [F32 F32 F32] F32 | v_minimummaximum_f16 [F16 F16 F16] F16
        => s.selected(a.minimum(b).maximum(c));
    v_maximumminimum_f32 [F32 F32 F32] F32 | v_maximumminimum_f16 [F16 F16 F16] F16
        => s.selected(a.maximum(b).minimum(c));

    v_trunc_f32 [F32] F32 | v_trunc_f64 [F64] F64 | v_trunc_f16 [F16] F16 => a.trunc();
    v_ceil_f32 [F32] F32 | v_ceil_f64 [F64] F64 | v_ceil_f16 [F16] F16 => a.ceil();
    v_rndne_f32 [F32] F32 | v_rndne_f64 [F64] F64 | v_rndne_f16 [F16] F16 => a.round();
    v_floor_f32 [F32] F32 | v_floor_f64 [F64] F64 | v_floor_f16 [F16] F16 => a.floor();
    v_fract_f32 [F32] F32 => s.fraction(a, 24);
    v_fract_f64 [F64] F64 => s.fraction(a, 53);
    v_fract_f16 [F16] F16 => s.fraction(a, 11);
    v_ldexp_f32 [F32 I32] F32 | v_ldexp_f64 [F64 I32] F64 => s.ldexp(a, b);
    // The f32 must be exact, so that rounding it to f16 can saturate or follow a direction.
    v_ldexp_f16 [F16 I16] F16 => a.ldexp(b.clamp(-64, 64));
    v_frexp_mant_f32 [F32] F32 | v_frexp_mant_f64 [F64] F64 | v_frexp_mant_f16 [F16] F16
        => a.mantissa();
    v_frexp_exp_i32_f32 [F32] I32 | v_frexp_exp_i32_f64 [F64] I32 | v_frexp_exp_i16_f16 [F16] I16
        => a.exponent();

    // The f32 approximations flush denormals in every mode; only those that can matter are flushed
    // here.
    v_rcp_f32 [F32] F32 ~"0.5 ulp" | v_rcp_iflag_f32 [F32] F32 ~"0.5 ulp" => a.flushed_reciprocal();
    v_rcp_f64 [F64] F64 ~"0.5 ulp" => a.reciprocal();
    v_rcp_f16 [F16] F16 ~"0.5 ulp" => s.with_pole(a, a.reciprocal());
    v_sqrt_f32 [F32] F32 ~"0.5 ulp" => a.flush().sqrt();
    v_sqrt_f64 [F64] F64 ~"0.5 ulp" | v_sqrt_f16 [F16] F16 ~"0.5 ulp" => a.sqrt();
    v_rsq_f32 [F32] F32 ~"1.5 ulp" => a.flush().rsqrt();
    v_rsq_f64 [F64] F64 ~"1.5 ulp" => a.rsqrt();
    v_rsq_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.rsqrt());
    v_exp_f32 [F32] F32 ~"1 ulp" => a.flushed_exp2();
    v_exp_f16 [F16] F16 ~"1 ulp" => a.exp2_of_half();
    v_log_f32 [F32] F32 ~"1 ulp" => a.flushed_log2();
    v_log_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.log2());
    v_sin_f32 [F32] F32 ~"2⁻²¹, absolute" | v_sin_f16 [F16] F16 ~"1 ulp" => a.sine_of_turns();
    v_cos_f32 [F32] F32 ~"2⁻²¹, absolute" | v_cos_f16 [F16] F16 ~"1 ulp" => a.cosine_of_turns();
    v_trig_preop_f64 [F64 U32] F64 => a.segment_of_two_over_pi(b);

    v_div_scale_f32 [F32 F32 F32] F32 | v_div_scale_f64 [F64 F64 F64] F64
        => division::scale(s, a, b, c);
    v_div_fmas_f32 [U32 U32 U32] F32 | v_div_fmas_f64 [Bits64 Bits64 Bits64] F64
        => division::fmas(s, [a, b, c]);
    v_div_fixup_f32 [U32 F32 F32] F32 | v_div_fixup_f64 [Bits64 F64 F64] F64
        => division::fixup(s, [a.float(), b, c]);
    v_div_fixup_f16 [Bits16 F16 F16] F16 => division::fixup(s, [a.widen_f16(), b, c]);
};

const CONVERSIONS: &[Row] = computing! { Value |s, a, b, c|
    v_cvt_i32_f32 [F32] I32 | v_cvt_i32_f64 [F64] I32 => a.to_i32();
    v_cvt_u32_f32 [F32] U32 | v_cvt_u32_f64 [F64] U32 => a.to_u32();
    v_cvt_i16_f16 [F16] I16 => a.to_i16();
    v_cvt_u16_f16 [F16] U16 => a.to_u16();
    v_cvt_nearest_i32_f32 [F32] I32 => (a.nan_to_infinity().to_f64() + 0.5).floor().to_i32();
    v_cvt_floor_i32_f32 [F32] I32 => a.nan_to_infinity().floor().to_i32();
    v_cvt_f32_i32 [I32] F32 | v_cvt_f32_u32 [U32] F32 | v_cvt_f32_f64 [F64] F32 => s.single(a);
    v_cvt_f16_i16 [I16] F16 | v_cvt_f16_u16 [U16] F16 => a.to_f32();
    v_cvt_f64_i32 [I32] F64 | v_cvt_f64_u32 [U32] F64 | v_cvt_f64_f32 [F32] F64 => a.to_f64();
    v_cvt_f16_f32 [F32] F16 | v_cvt_f32_f16 [F16] F32 | v_cvt_i32_i16 [I16] I32
        | v_cvt_u32_u16 [U16] U32 => a;
    v_cvt_off_f32_i4 [I32] F32 => a.element(4, 0).to_f32() * 0.0625;
    v_cvt_f32_ubyte0 [U32] F32 => a.element(8, 0).to_f32();
    v_cvt_f32_ubyte1 [U32] F32 => a.element(8, 1).to_f32();
    v_cvt_f32_ubyte2 [U32] F32 => a.element(8, 2).to_f32();
    v_cvt_f32_ubyte3 [U32] F32 => a.element(8, 3).to_f32();
    v_pack_b32_f16 [Bits16 Bits16] U32 => narrow::pack(s, [a, b]);
    v_cvt_pk_rtz_f16_f32 [F32 F32] U32
        => s.half_towards_zero(a).join_halves(s.half_towards_zero(b));
    v_cvt_pk_i16_f32 [F32 F32] U32 => a.to_i16().join_halves(b.to_i16());
    v_cvt_pk_u16_f32 [F32 F32] U32 => a.to_u16().join_halves(b.to_u16());
    v_cvt_pk_u16_u32 [U32 U32] U32 => a.min(0xffff).join_halves(b.min(0xffff));
    v_cvt_pk_i16_i32 [I32 I32] U32
        => a.clamp(-0x8000, 0x7fff).join_halves(b.clamp(-0x8000, 0x7fff));
    v_cvt_pk_u8_f32 [F32 U32 U32] U32 => narrow::with_whole_byte(s, [a, b, c]);
    v_sat_pk_u8_i16 [I32] U16
        => a.element(16, 0).clamp(0, 255) | a.element(16, 1).clamp(0, 255) << 8;
    v_cvt_norm_i16_f16 [F16] I16 => a.normalised(true);
    v_cvt_norm_u16_f16 [F16] U16 => a.normalised(false);
    v_cvt_pk_norm_i16_f16 [F16 F16] U32 | v_cvt_pk_norm_i16_f32 [F32 F32] U32
        => a.normalised(true).join_halves(b.normalised(true));
    v_cvt_pk_norm_u16_f16 [F16 F16] U32 | v_cvt_pk_norm_u16_f32 [F32 F32] U32
        => a.normalised(false).join_halves(b.normalised(false));

    v_movrels_b32 [U32] U32 => lanes::read_relative(s, a, s.m0());
    v_permlane16_b32 [Raw Raw Raw] U32 => lanes::permute_row(s, a, b.pack(c).nibble_of_lane(), 0);
    v_permlanex16_b32 [Raw Raw Raw] U32 => lanes::permute_row(s, a, b.pack(c).nibble_of_lane(), 16);
    v_permlane64_b32 [Raw] U32 => lanes::swap_halves(s, a);
    v_permlane16_var_b32 [Raw Raw] U32 => lanes::permute_row(s, a, b & 15, 0);
    v_permlanex16_var_b32 [Raw Raw] U32 => lanes::permute_row(s, a, b & 15, 16);
};

const NARROW: &[Row] = computing! { Value |s, a, b, c|
    v_swap_b16 [U16] U16 => narrow::swap_half(s, a);
    v_pk_fmac_f16 [Pair Pair] U32 => narrow::packed_fmac(s);
    v_dot2_f16_f16 [Pair Pair Bits16] Bits16 => dot::to_f16(s, c);
    v_dot2_bf16_bf16 [Pair Pair Bf16] Bits16 => dot::to_bf16(s, c);
    v_cvt_f32_fp8 [Raw] Raw => from_byte(s, narrow::source_byte(s, a), Fp8);
    v_cvt_f32_bf8 [Raw] Raw => from_byte(s, narrow::source_byte(s, a), Bf8);
    v_cvt_pk_f32_fp8 [U16] U64 => from_bytes(s, a, Fp8);
    v_cvt_pk_f32_bf8 [U16] U64 => from_bytes(s, a, Bf8);
    v_cvt_pk_fp8_f32 [F32 F32] U16 => to_byte(s, a, Fp8, None) | to_byte(s, b, Fp8, None) << 8;
    v_cvt_pk_bf8_f32 [F32 F32] U16 => to_byte(s, a, Bf8, None) | to_byte(s, b, Bf8, None) << 8;
    v_cvt_sr_fp8_f32 [F32 Raw] U32 => narrow::with_byte(s, to_byte(s, a, Fp8, Some(b)));
    v_cvt_sr_bf8_f32 [F32 Raw] U32 => narrow::with_byte(s, to_byte(s, a, Bf8, Some(b)));
};

const TO_SCALAR: &[Row] = computing! { ToScalar |s, a, b, c|
    v_readfirstlane_b32 [U32] U32 => a.read_lane(s.exec_bits().ctz().low());
    v_readlane_b32 [U32 U32] U32 => a.read_lane(b);
    v_s_exp_f32 [F32] F32 ~"1 ulp" => a.flushed_exp2();
    v_s_exp_f16 [F16] F16 ~"1 ulp" => a.exp2_of_half();
    v_s_log_f32 [F32] F32 ~"1 ulp" => a.flushed_log2();
    v_s_log_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.log2());
    v_s_rcp_f32 [F32] F32 ~"0.5 ulp" => a.flushed_reciprocal();
    v_s_rcp_f16 [F16] F16 ~"0.5 ulp" => s.with_pole(a, a.reciprocal());
    v_s_rsq_f32 [F32] F32 ~"1.5 ulp" => a.flush().rsqrt();
    v_s_rsq_f16 [F16] F16 ~"1 ulp" => s.with_pole(a, a.rsqrt());
    v_s_sqrt_f32 [F32] F32 ~"0.5 ulp" => a.flush().sqrt();
    v_s_sqrt_f16 [F16] F16 ~"0.5 ulp" => a.sqrt();
};

const MOVES: &[Row] = rows! {
    v_nop | v_pipeflush => Hint;
    v_movreld_b32 => Effect([U32, No, No], |s| lanes::write_relative(s, s.source(0), s.m0()));
    v_movrelsd_b32 => Effect([U32, No, No], |s| lanes::move_relative(s, s.m0(), s.m0()));
    v_movrelsd_2_b32
        => Effect([U32, No, No], |s| lanes::move_relative(s, s.m0() & 0x3ff, s.m0() >> 16 & 0x3ff));
    v_swap_b32 => Effect([U32, No, No], lanes::swap);
    v_writelane_b32 => Effect([U32, U32, No], lanes::write_lane);
};

const PACKED: &[Row] = computing! { Packed |s, a, b, c|
    v_pk_mad_i16 [I16 I16 I16] I16 | v_pk_mad_u16 [U16 U16 U16] U16
        => s.exact(a) * s.exact(b) + s.exact(c);
    v_pk_mul_lo_u16 [U16 U16] U16 | v_pk_mul_f16 [F16 F16] F16 => a * b;
    v_pk_add_i16 [I16 I16] I16 | v_pk_add_u16 [U16 U16] U16 => s.exact(a) + s.exact(b);
    v_pk_sub_i16 [I16 I16] I16 | v_pk_sub_u16 [U16 U16] U16 => s.exact(a) - s.exact(b);
    v_pk_lshlrev_b16 [U16 U16] U16 => b << (a & 15);
    v_pk_lshrrev_b16 [U16 U16] U16 | v_pk_ashrrev_i16 [U16 I16] I16 => b >> (a & 15);
    v_pk_max_i16 [I16 I16] I16 | v_pk_max_u16 [U16 U16] U16 => a.max(b);
    v_pk_max_num_f16 [F16 F16] F16 => Greatest.of_two(s, a, b);
    v_pk_min_i16 [I16 I16] I16 | v_pk_min_u16 [U16 U16] U16 => a.min(b);
    v_pk_min_num_f16 [F16 F16] F16 => Least.of_two(s, a, b);
    v_pk_fma_f16 [F16 F16 F16] F16 => s.half_fma(a, b, c);
    v_pk_add_f16 [F16 F16] F16 => s.sum(a, b);
    v_pk_minimum_f16 [F16 F16] F16 => s.selected(a.minimum(b));
    v_pk_maximum_f16 [F16 F16] F16 => s.selected(a.maximum(b));
};

const MIXED: &[Row] = computing! { Value |s, a, b, c|
    v_fma_mix_f32 [Mix Mix Mix] F32 => s.fma(a, b, c);
    v_fma_mixlo_f16 [Mix Mix Mix] F16 | v_fma_mixhi_f16 [Mix Mix Mix] High16
        => s.mixed_fma(a, b, c);
    v_dot2_f32_f16 [Pair Pair U32] Raw => dot::of_halves(s, Factor::F16, c);
    v_dot2_f32_bf16 [Pair Pair U32] Raw => dot::of_halves(s, Factor::Bf16, c);
    v_dot4_f32_fp8_fp8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Fp8, Factor::Fp8], [a, b, c]);
    v_dot4_f32_fp8_bf8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Fp8, Factor::Bf8], [a, b, c]);
    v_dot4_f32_bf8_fp8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Bf8, Factor::Fp8], [a, b, c]);
    v_dot4_f32_bf8_bf8 [Raw Raw U32] Raw => dot::of_bytes(s, [Factor::Bf8, Factor::Bf8], [a, b, c]);
    // `neg` marks the signed factors.
    v_dot4_i32_iu8 [Raw Raw Raw] I32 => dot::of_signed(s, [a, b, c], 8, s.instruction.neg);
    v_dot8_i32_iu4 [Raw Raw Raw] I32 => dot::of_signed(s, [a, b, c], 4, s.instruction.neg);
    v_dot4_u32_u8 [Raw Raw Raw] U32 => dot::of_unsigned(s, [a, b, c], 8);
    v_dot8_u32_u4 [Raw Raw Raw] U32 => dot::of_unsigned(s, [a, b, c], 4);
};
