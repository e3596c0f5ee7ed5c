//! The arithmetic that gfx9 or gfx11 has and gfx12 lacks.

use crate::amdgpu::instruction::Ty::{self, I16, No, U16, U32};
use crate::amdgpu::meanings::alu::Alu;
use crate::amdgpu::meanings::row::{Meaning, Meaning::*, Row};
use crate::amdgpu::meanings::{dot, indexing, narrow};

pub const ROWS: &[&[Row]] = &[SCALAR, CONTROL, VECTOR, PACKED];

const SCALAR: &[Row] = computing! { Value |s, a, b, c|
    s_ff0_i32_b32 [U32] U32 | s_ff0_i32_b64 [U64] U32 => (!a).lowest_one();
};

const CONTROL: &[Row] = rows! {
    s_set_gpr_idx_on => Effect([U32, No, No], indexing::turn_on);
    s_set_gpr_idx_off => Effect([No; 3], indexing::turn_off);
    s_set_gpr_idx_idx => Effect([U32, No, No], indexing::set_index);
    s_set_gpr_idx_mode => Effect([U32, No, No], |s| indexing::set_operands(s, s.instruction.literal));
    v_clrexcp | s_set_inst_prefetch_distance => Hint;
    s_cbranch_cdbgsys | s_cbranch_cdbguser | s_cbranch_cdbgsys_or_user | s_cbranch_cdbgsys_and_user
        | s_cbranch_g_fork | s_cbranch_i_fork | s_cbranch_join | s_setvskip | s_rfe_restore_b64
        | s_subvector_loop_begin | s_subvector_loop_end | s_endpgm_ordered_ps_done
        | v_screen_partition_4se_b32 => Unsupported;
};

const VECTOR: &[Row] = computing! { Value |s, a, b, c|
    v_mov_b64 [U64] U64 => a;
    v_pk_mov_b32 [Singles Singles] U64 => a.pack(b);
    // The count has three bits, and those above 4 act as 0.
    v_lshl_add_u64 [U64 U32 U64] U64 => (a << (b & 7).unless((b & 7).gt(4), 0)) + c;
    v_subrev_u16 [U16 U16] U16 => s.exact(b) - s.exact(a);
    v_cvt_pkaccum_u8_f32 [F32 U32] U32 => narrow::with_whole_byte(s, [a, b, s.old()]);

    v_fmac_f64 [F64 F64] F64 => s.fma(a, b, s.old());
    v_fmac_dx9_zero_f32 [F32 F32] F32 => s.legacy_fma([a, b, s.old()]);
    v_mad_f32 [F32 F32 F32] F32 | v_madak_f32 [F32 F32 K32] F32 => s.unfused([a, b, c]);
    v_madmk_f32 [F32 F32 K32] F32 => s.unfused([a, c, b]);
    v_mac_f32 [F32 F32] F32 => s.unfused([a, b, s.old()]);
    v_mad_legacy_f32 [F32 F32 F32] F32 => {
        let has_zero = a.flush().eq(0) | b.flush().eq(0);
        s.unfused([a.unless(has_zero, 0), b.unless(has_zero, 0), c])
    };
    v_mad_f16 [F16 F16 F16] F16 | v_madak_f16 [F16 F16 K16] F16 => s.half_unfused([a, b, c]);
    v_madmk_f16 [F16 F16 K16] F16 => s.half_unfused([a, c, b]);
    v_mac_f16 [F16 F16] F16 => s.half_unfused([a, b, s.old()]);

    gfx9_v_dot2_f32_f16 [Pair Pair F32] F32 ~"the sum is made in f64, and then rounded"
        => dot::of_halves_in_f64(s, c);
    v_dot2_i32_i16 [Pair Pair Raw] I32 => dot::of_shorts(s, I16, c.signed());
    v_dot2_u32_u16 [Pair Pair Raw] U32 => dot::of_shorts(s, U16, c);
    v_dot4_i32_i8 [Raw Raw Raw] I32 => dot::of_signed(s, [a, b, c], 8, 0b11);
    v_dot8_i32_i4 [Raw Raw Raw] I32 => dot::of_signed(s, [a, b, c], 4, 0b11);
};

const PACKED: &[Row] = computing! { Packed |s, a, b, c|
    v_pk_add_f32 [Singles Singles] Singles => s.sum(a, b);
    v_pk_mul_f32 [Singles Singles] Singles => s.product(a, b);
    v_pk_fma_f32 [Singles Singles Singles] Singles => s.fma(a, b, c);
};
