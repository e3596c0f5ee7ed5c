//! The table of instructions. A row gives one's encodings for AVX2 and for AVX-512.

use iced_x86::Code;

/// An instruction, whose encoding is `Code::INVALID` for a width that lacks it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Form {
    pub avx2: Code,
    pub avx512: Code,
    pub folds: Folds,
    /// Its two operands may change places.
    pub commutes: bool,
}

impl Form {
    /// An instruction on general registers, which is the same for both widths.
    pub fn general(code: Code) -> Self {
        Self {
            avx2: code,
            avx512: code,
            folds: Folds::Never,
            commutes: false,
        }
    }
}

/// How an instruction can take its last vector operand straight from memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folds {
    Never,
    /// As a whole vector.
    Whole,
    /// With AVX-512, also as one dword for all lanes.
    Dwords,
    /// With AVX-512, also as one qword for all lanes.
    Qwords,
}

/// The forms 132, 213 and 231 of a fused product and sum.
#[derive(Clone, Copy)]
pub struct Fused(pub [Form; 3]);

macro_rules! forms {
    (@commutes) => { false };
    (@commutes commutes) => { true };
    ($($name:ident: $avx2:ident, $avx512:ident, $folds:ident $(, $commutes:ident)?;)*) => {
        $(pub const $name: Form = Form {
            avx2: Code::$avx2,
            avx512: Code::$avx512,
            folds: Folds::$folds,
            commutes: forms!(@commutes $($commutes)?),
        };)*
    };
}

forms! {
    // Integers.
    ADD_32: VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    ADD_64: VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    SUB_32: VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32, Dwords;
    SUB_64: VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64, Qwords;
    MUL_32: VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    MUL_64: INVALID, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    MUL_EVEN_SIGNED: VEX_Vpmuldq_ymm_ymm_ymmm256, EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    MUL_EVEN_UNSIGNED: VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    MIN_SIGNED_32: VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    MIN_SIGNED_64: INVALID, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    MIN_UNSIGNED_32: VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    MIN_UNSIGNED_64: INVALID, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    MAX_SIGNED_32: VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    MAX_SIGNED_64: INVALID, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    MAX_UNSIGNED_32: VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    MAX_UNSIGNED_64: INVALID, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64, Qwords, commutes;
    ABS_32: VEX_Vpabsd_ymm_ymmm256, EVEX_Vpabsd_zmm_k1z_zmmm512b32, Dwords;
    ABS_64: INVALID, EVEX_Vpabsq_zmm_k1z_zmmm512b64, Qwords;
    CLZ_32: INVALID, EVEX_Vplzcntd_zmm_k1z_zmmm512b32, Dwords;
    CLZ_64: INVALID, EVEX_Vplzcntq_zmm_k1z_zmmm512b64, Qwords;

    // Shifts, by a count in each lane or by a constant.
    SHL_32: VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32, Dwords;
    SHL_64: VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64, Qwords;
    SHR_32: VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32, Dwords;
    SHR_64: VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64, Qwords;
    SAR_32: VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32, Dwords;
    SAR_64: INVALID, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64, Qwords;
    SHL_BY_32: VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, Never;
    SHL_BY_64: VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8, Never;
    SHR_BY_32: VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, Never;
    SHR_BY_64: VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8, Never;
    SAR_BY_32: VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, Never;
    SAR_BY_64: INVALID, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8, Never;
    ROTATE_BY_32: INVALID, EVEX_Vprord_zmm_k1z_zmmm512b32_imm8, Never;
    ROTATE_BY_64: INVALID, EVEX_Vprorq_zmm_k1z_zmmm512b64_imm8, Never;
    ROTATE_32: INVALID, EVEX_Vprorvd_zmm_k1z_zmm_zmmm512b32, Dwords;
    FUNNEL_BY_32: INVALID, EVEX_Vpshrdd_zmm_k1z_zmm_zmmm512b32_imm8, Dwords;
    ROTATE_64: INVALID, EVEX_Vprorvq_zmm_k1z_zmm_zmmm512b64, Qwords;
    FUNNEL_32: INVALID, EVEX_Vpshrdvd_zmm_k1z_zmm_zmmm512b32, Dwords;
    FUNNEL_64: INVALID, EVEX_Vpshrdvq_zmm_k1z_zmm_zmmm512b64, Qwords;
    FUNNEL_BY_64: INVALID, EVEX_Vpshrdq_zmm_k1z_zmm_zmmm512b64_imm8, Qwords;

    // Logic.
    AND: VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    OR: VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    XOR: VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32, Dwords, commutes;
    AND_NOT: VEX_Vpandn_ymm_ymm_ymmm256, EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32, Dwords;
    TERNARY: INVALID, EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, Dwords;

    // Masks.
    MASK_AND: INVALID, VEX_Kandw_kr_kr_kr, Never;
    MASK_OR: INVALID, VEX_Korw_kr_kr_kr, Never;
    MASK_XOR: INVALID, VEX_Kxorw_kr_kr_kr, Never;
    MASK_AND_NOT: INVALID, VEX_Kandnw_kr_kr_kr, Never;
    MASK_XOR_NOT: INVALID, VEX_Kxnorw_kr_kr_kr, Never;
    MASK_JOIN: INVALID, VEX_Kunpckbw_kr_kr_kr, Never;
    MASK_NOT: INVALID, VEX_Knotw_kr_kr, Never;
    MASK_SHR: INVALID, VEX_Kshiftrw_kr_kr_imm8, Never;
    MASK_TO_VECTOR: INVALID, EVEX_Vpmovm2d_zmm_kr, Never;
    VECTOR_TO_MASK: INVALID, EVEX_Vpmovd2m_kr_zmm, Never;
    MASK_TO_BITS: VEX_Vmovmskps_r32_ymm, VEX_Kmovw_r32_kr, Never;

    // Comparisons and selects.
    EQUAL_32: VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32, Dwords, commutes;
    GREATER_32: VEX_Vpcmpgtd_ymm_ymm_ymmm256, INVALID, Dwords;
    COMPARE_SIGNED_32: INVALID, EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, Dwords;
    COMPARE_UNSIGNED_32: INVALID, EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8, Dwords;
    COMPARE_F32: VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, Dwords;
    TEST_ANY_32: INVALID, EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, Dwords, commutes;
    TEST_NONE_32: INVALID, EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32, Dwords, commutes;
    BLEND_32: VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, Dwords;
    EQUAL_64: VEX_Vpcmpeqq_ymm_ymm_ymmm256, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64, Qwords, commutes;
    GREATER_64: VEX_Vpcmpgtq_ymm_ymm_ymmm256, INVALID, Qwords;
    COMPARE_SIGNED_64: INVALID, EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8, Qwords;
    COMPARE_UNSIGNED_64: INVALID, EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8, Qwords;
    COMPARE_F64: VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae, Qwords;
    TEST_ANY_64: INVALID, EVEX_Vptestmq_kr_k1_zmm_zmmm512b64, Qwords, commutes;
    TEST_NONE_64: INVALID, EVEX_Vptestnmq_kr_k1_zmm_zmmm512b64, Qwords, commutes;
    BLEND_64: VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64, Qwords;

    // Floats. Where either operand of `MIN` or `MAX` is a NaN, or they are equal, it gives the second.
    ADD_F32: VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, Dwords, commutes;
    ADD_F64: VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er, Qwords, commutes;
    SUB_F32: VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    SUB_F64: VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    MUL_F32: VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, Dwords, commutes;
    MUL_F64: VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er, Qwords, commutes;
    DIV_F32: VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    DIV_F64: VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    MIN_F32: VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae, Dwords;
    MIN_F64: VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae, Qwords;
    MAX_F32: VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae, Dwords;
    MAX_F64: VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae, Qwords;
    SQRT_F32: VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, Dwords;
    ROUND_F32: VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae, Dwords;
    RANGE_F32: INVALID, EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae, Dwords;
    SCALE_F32: INVALID, EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    EXPONENT_F32: INVALID, EVEX_Vgetexpps_zmm_k1z_zmmm512b32_sae, Dwords;
    MANTISSA_F32: INVALID, EVEX_Vgetmantps_zmm_k1z_zmmm512b32_imm8_sae, Dwords;
    FIX_UP_F32: INVALID, EVEX_Vfixupimmps_zmm_k1z_zmm_zmmm512b32_imm8_sae, Dwords;
    CLASSIFY_F32: INVALID, EVEX_Vfpclassps_kr_k1_zmmm512b32_imm8, Dwords;
    SQRT_F64: VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er, Qwords;
    ROUND_F64: VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae, Qwords;
    RANGE_F64: INVALID, EVEX_Vrangepd_zmm_k1z_zmm_zmmm512b64_imm8_sae, Qwords;
    SCALE_F64: INVALID, EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    EXPONENT_F64: INVALID, EVEX_Vgetexppd_zmm_k1z_zmmm512b64_sae, Qwords;
    MANTISSA_F64: INVALID, EVEX_Vgetmantpd_zmm_k1z_zmmm512b64_imm8_sae, Qwords;
    FIX_UP_F64: INVALID, EVEX_Vfixupimmpd_zmm_k1z_zmm_zmmm512b64_imm8_sae, Qwords;
    CLASSIFY_F64: INVALID, EVEX_Vfpclasspd_kr_k1_zmmm512b64_imm8, Qwords;

    // Conversions.
    I32_TO_F32: VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er, Whole;
    U32_TO_F32: INVALID, EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er, Whole;
    F32_TO_I32: VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae, Dwords;
    F32_TO_U32: INVALID, EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae, Whole;
    I32_TO_F64: VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er, Whole;
    U32_TO_F64: INVALID, EVEX_Vcvtudq2pd_zmm_k1z_ymmm256b32_er, Whole;
    F32_TO_F64: VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae, Whole;
    F64_TO_F32: VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er, Whole;
    F64_TO_I32: VEX_Vcvttpd2dq_xmm_ymmm256, EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae, Whole;
    I64_TO_F64: INVALID, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er, Whole;
    U64_TO_F64: INVALID, EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er, Whole;
    I64_TO_F32: INVALID, EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er, Whole;
    U64_TO_F32: INVALID, EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er, Whole;
    F64_TO_I64: INVALID, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae, Whole;
    F64_TO_U64: INVALID, EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae, Whole;
    F16_TO_F32: VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, Whole;
    F32_TO_F16: VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae, Never;
    I32_TO_64: VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256, Whole;
    U32_TO_64: VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256, Whole;
    I16_TO_32: VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256, Whole;
    U16_TO_32: VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256, Whole;
    I8_TO_32: VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128, Whole;
    U8_TO_32: VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128, Whole;
    CUT_TO_16: INVALID, EVEX_Vpmovdw_ymmm256_k1z_zmm, Never;
    CUT_TO_8: INVALID, EVEX_Vpmovdb_xmmm128_k1z_zmm, Never;

    // Shuffles.
    PERMUTE: VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32, Dwords;
    PERMUTE_OVER_TABLE: INVALID, EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32, Dwords;
    PERMUTE_TWO: INVALID, EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, Dwords;
    SHUFFLE_BYTES: VEX_Vpshufb_ymm_ymm_ymmm256, EVEX_Vpshufb_zmm_k1z_zmm_zmmm512, Whole;
    UNPACK_LOW_32: VEX_Vpunpckldq_ymm_ymm_ymmm256, EVEX_Vpunpckldq_zmm_k1z_zmm_zmmm512b32, Dwords;
    UNPACK_HIGH_32: VEX_Vpunpckhdq_ymm_ymm_ymmm256, EVEX_Vpunpckhdq_zmm_k1z_zmm_zmmm512b32, Dwords;
    UNPACK_LOW_64: VEX_Vpunpcklqdq_ymm_ymm_ymmm256, EVEX_Vpunpcklqdq_zmm_k1z_zmm_zmmm512b64, Qwords;
    UNPACK_HIGH_64: VEX_Vpunpckhqdq_ymm_ymm_ymmm256, EVEX_Vpunpckhqdq_zmm_k1z_zmm_zmmm512b64, Qwords;
    SHUFFLE_DWORDS: VEX_Vshufps_ymm_ymm_ymmm256_imm8, INVALID, Whole;
    PERMUTE_QWORDS: VEX_Vpermq_ymm_ymmm256_imm8, INVALID, Whole;
    PERMUTE_HALVES: VEX_Vperm2i128_ymm_ymm_ymmm256_imm8, INVALID, Whole;
    BLEND_BY: VEX_Vpblendd_ymm_ymm_ymmm256_imm8, INVALID, Whole;

    // Moves. Each has the size that its name gives in bytes, or else that of a vector.
    COPY: VEX_Vmovaps_ymm_ymmm256, EVEX_Vmovaps_zmm_k1z_zmmm512, Never;
    LOAD: VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512, Never;
    STORE: VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm, Never;
    STORE_QWORDS: INVALID, EVEX_Vmovupd_zmmm512_k1z_zmm, Never;
    BROADCAST_4: VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32, Never;
    BROADCAST_8: VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64, Never;
    LOAD_4: VEX_Vmovd_xmm_rm32, EVEX_Vmovd_xmm_rm32, Never;
    LOAD_8: VEX_Vmovq_xmm_xmmm64, EVEX_Vmovq_xmm_xmmm64, Never;
    LOAD_16: VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128, Never;
    LOAD_32: VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_ymm_k1z_ymmm256, Never;
    STORE_4: VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm, Never;
    STORE_8: VEX_Vmovq_xmmm64_xmm, EVEX_Vmovq_xmmm64_xmm, Never;
    STORE_16: VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm, Never;
    STORE_32: VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_ymmm256_k1z_ymm, Never;
    INSERT_1: VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8, Never;
    INSERT_2: VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8, Never;
    INSERT_4: VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8, Never;
    INSERT_8: VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8, Never;
    INSERT_16: VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti32x4_ymm_k1z_ymm_xmmm128_imm8, Never;
    INSERT_32: INVALID, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8, Never;
    EXTRACT_1: VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8, Never;
    EXTRACT_2: VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8, Never;
    EXTRACT_4: VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8, Never;
    EXTRACT_8: VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8, Never;
    EXTRACT_16: VEX_Vextracti128_xmmm128_ymm_imm8, EVEX_Vextracti32x4_xmmm128_k1z_zmm_imm8, Never;
    EXTRACT_32: INVALID, EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8, Never;
    LOAD_MASK: INVALID, VEX_Kmovw_kr_km16, Never;
    STORE_MASK: INVALID, VEX_Kmovw_m16_kr, Never;

    // General registers.
    PREFETCH: Prefetcht1_m8, Prefetcht1_m8, Never;
    LOAD_GENERAL_4: Mov_r32_rm32, Mov_r32_rm32, Never;
    LOAD_GENERAL_8: Mov_r64_rm64, Mov_r64_rm64, Never;
    STORE_GENERAL_8: Mov_rm64_r64, Mov_rm64_r64, Never;
    SHL_GENERAL: Shl_rm64_imm8, Shl_rm64_imm8, Never;
    OR_GENERAL: Or_r64_rm64, Or_r64_rm64, Never;
    RETURN: Retnq, Retnq, Never;

    // Fused products and sums of `f32`. The digits give the order of the operands.
    FMADD_132_F32: VEX_Vfmadd132ps_ymm_ymm_ymmm256, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FMADD_213_F32: VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FMADD_231_F32: VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FMSUB_132_F32: VEX_Vfmsub132ps_ymm_ymm_ymmm256, EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FMSUB_213_F32: VEX_Vfmsub213ps_ymm_ymm_ymmm256, EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FMSUB_231_F32: VEX_Vfmsub231ps_ymm_ymm_ymmm256, EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FNMADD_132_F32: VEX_Vfnmadd132ps_ymm_ymm_ymmm256, EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FNMADD_213_F32: VEX_Vfnmadd213ps_ymm_ymm_ymmm256, EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FNMADD_231_F32: VEX_Vfnmadd231ps_ymm_ymm_ymmm256, EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FNMSUB_132_F32: VEX_Vfnmsub132ps_ymm_ymm_ymmm256, EVEX_Vfnmsub132ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FNMSUB_213_F32: VEX_Vfnmsub213ps_ymm_ymm_ymmm256, EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;
    FNMSUB_231_F32: VEX_Vfnmsub231ps_ymm_ymm_ymmm256, EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er, Dwords;

    // Fused products and sums of `f64`. The digits give the order of the operands.
    FMADD_132_F64: VEX_Vfmadd132pd_ymm_ymm_ymmm256, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FMADD_213_F64: VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FMADD_231_F64: VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FMSUB_132_F64: VEX_Vfmsub132pd_ymm_ymm_ymmm256, EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FMSUB_213_F64: VEX_Vfmsub213pd_ymm_ymm_ymmm256, EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FMSUB_231_F64: VEX_Vfmsub231pd_ymm_ymm_ymmm256, EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FNMADD_132_F64: VEX_Vfnmadd132pd_ymm_ymm_ymmm256, EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FNMADD_213_F64: VEX_Vfnmadd213pd_ymm_ymm_ymmm256, EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FNMADD_231_F64: VEX_Vfnmadd231pd_ymm_ymm_ymmm256, EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FNMSUB_132_F64: VEX_Vfnmsub132pd_ymm_ymm_ymmm256, EVEX_Vfnmsub132pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FNMSUB_213_F64: VEX_Vfnmsub213pd_ymm_ymm_ymmm256, EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
    FNMSUB_231_F64: VEX_Vfnmsub231pd_ymm_ymm_ymmm256, EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er, Qwords;
}

/// For `f32`: by whether the product is negated, and whether the addend is.
pub const FUSED_F32: [[Fused; 2]; 2] = [
    [
        Fused([FMADD_132_F32, FMADD_213_F32, FMADD_231_F32]),
        Fused([FMSUB_132_F32, FMSUB_213_F32, FMSUB_231_F32]),
    ],
    [
        Fused([FNMADD_132_F32, FNMADD_213_F32, FNMADD_231_F32]),
        Fused([FNMSUB_132_F32, FNMSUB_213_F32, FNMSUB_231_F32]),
    ],
];

/// For `f64`: by whether the product is negated, and whether the addend is.
pub const FUSED_F64: [[Fused; 2]; 2] = [
    [
        Fused([FMADD_132_F64, FMADD_213_F64, FMADD_231_F64]),
        Fused([FMSUB_132_F64, FMSUB_213_F64, FMSUB_231_F64]),
    ],
    [
        Fused([FNMADD_132_F64, FNMADD_213_F64, FNMADD_231_F64]),
        Fused([FNMSUB_132_F64, FNMSUB_213_F64, FNMSUB_231_F64]),
    ],
];
