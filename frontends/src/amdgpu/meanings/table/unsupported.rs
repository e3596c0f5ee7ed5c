//! The instructions that are known only so that they can be refused by name.

use crate::amdgpu::meanings::row::{Meaning::Unsupported, Row};

pub const ROWS: &[&[Row]] = &[
    rows! {
        s_rfe_b64 | s_barrier_signal_isfirst | s_get_barrier_state | s_barrier_init | s_barrier_join
            | s_alloc_vgpr => Unsupported;
    },
    rows! {
        s_setkill | s_sethalt | s_barrier_leave | s_endpgm_saved => Unsupported;
    },
    rows! {
        s_buffer_load_b32 | s_buffer_load_b64 | s_buffer_load_b128 | s_buffer_load_b256
            | s_buffer_load_b512 | s_buffer_load_b96 | s_buffer_load_i8 | s_buffer_load_u8
            | s_buffer_load_i16 | s_buffer_load_u16 => Unsupported;
    },
    rows! {
        v_swaprel_b32 | v_cubeid_f32 | v_cubesc_f32 | v_cubetc_f32 | v_cubema_f32 | v_mullit_f32
            | v_qsad_pk_u16_u8 | v_mqsad_pk_u16_u8 | v_mqsad_u32_u8
            => Unsupported;
    },
    rows! {
        v_swmmac_f32_16x16x32_f16 | v_swmmac_f32_16x16x32_bf16 | v_swmmac_f16_16x16x32_f16
            | v_swmmac_bf16_16x16x32_bf16 | v_swmmac_i32_16x16x32_iu8 | v_swmmac_i32_16x16x32_iu4
            | v_swmmac_i32_16x16x64_iu4 | v_swmmac_f32_16x16x32_fp8_fp8
            | v_swmmac_f32_16x16x32_fp8_bf8 | v_swmmac_f32_16x16x32_bf8_fp8
            | v_swmmac_f32_16x16x32_bf8_bf8 => Unsupported;
    },
    rows! {
        ds_storexchg_2addr_rtn_b32 | ds_storexchg_2addr_stride64_rtn_b32 | ds_consume | ds_append
            | ds_storexchg_2addr_rtn_b64 | ds_storexchg_2addr_stride64_rtn_b64
            | ds_condxchg32_rtn_b64 | ds_store_addtid_b32 | ds_load_addtid_b32
            | ds_bvh_stack_push4_pop1_rtn_b32 | ds_bvh_stack_push8_pop1_rtn_b32
            | ds_bvh_stack_push8_pop2_rtn_b64 => Unsupported;
    },
    rows! {
        global_load_addtid_b32 | global_store_addtid_b32 | global_load_block | global_store_block
            | global_load_tr_b128 | global_load_tr_b64 | global_atomic_ordered_add_b64
            => Unsupported;
    },
    rows! {
        buffer_load_format_x | buffer_load_format_xy | buffer_load_format_xyz
            | buffer_load_format_xyzw | buffer_store_format_x | buffer_store_format_xy
            | buffer_store_format_xyz | buffer_store_format_xyzw | buffer_load_d16_format_x
            | buffer_load_d16_format_xy | buffer_load_d16_format_xyz | buffer_load_d16_format_xyzw
            | buffer_store_d16_format_x | buffer_store_d16_format_xy | buffer_store_d16_format_xyz
            | buffer_store_d16_format_xyzw | buffer_load_d16_hi_format_x
            | buffer_store_d16_hi_format_x | tbuffer_load_format_x | tbuffer_load_format_xy
            | tbuffer_load_format_xyz | tbuffer_load_format_xyzw | tbuffer_store_format_x
            | tbuffer_store_format_xy | tbuffer_store_format_xyz | tbuffer_store_format_xyzw
            | tbuffer_load_d16_format_x | tbuffer_load_d16_format_xy | tbuffer_load_d16_format_xyz
            | tbuffer_load_d16_format_xyzw | tbuffer_store_d16_format_x
            | tbuffer_store_d16_format_xy | tbuffer_store_d16_format_xyz
            | tbuffer_store_d16_format_xyzw => Unsupported;
    },
    rows! {
        scratch_load_block | scratch_store_block => Unsupported;
    },
];
