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
        v_swaprel_b32 | v_cubeid_f32 | v_cubesc_f32 | v_cubetc_f32 | v_cubema_f32 | v_mullit_f32
            | v_qsad_pk_u16_u8 | v_mqsad_pk_u16_u8 | v_mqsad_u32_u8
            => Unsupported;
    },
    rows! {
        ds_storexchg_2addr_rtn_b32 | ds_storexchg_2addr_stride64_rtn_b32 | ds_consume | ds_append
            | ds_storexchg_2addr_rtn_b64 | ds_storexchg_2addr_stride64_rtn_b64
            | ds_condxchg32_rtn_b64 | ds_bvh_stack_push4_pop1_rtn_b32
            | ds_bvh_stack_push8_pop1_rtn_b32 | ds_bvh_stack_push8_pop2_rtn_b64 => Unsupported;
    },
    rows! {
        s_store_dword | s_store_dwordx2 | s_store_dwordx4 | s_buffer_store_dword
            | s_buffer_store_dwordx2 | s_buffer_store_dwordx4 | s_scratch_load_dword
            | s_scratch_load_dwordx2 | s_scratch_load_dwordx4 | s_scratch_store_dword
            | s_scratch_store_dwordx2 | s_scratch_store_dwordx4 | s_dcache_discard
            | s_dcache_discard_x2 => Unsupported;
    },
    rows! {
        s_atomic_swap | s_atomic_cmpswap | s_atomic_add | s_atomic_sub | s_atomic_smin
            | s_atomic_umin | s_atomic_smax | s_atomic_umax | s_atomic_and | s_atomic_or
            | s_atomic_xor | s_atomic_inc | s_atomic_dec | s_atomic_swap_x2 | s_atomic_cmpswap_x2
            | s_atomic_add_x2 | s_atomic_sub_x2 | s_atomic_smin_x2 | s_atomic_umin_x2
            | s_atomic_smax_x2 | s_atomic_umax_x2 | s_atomic_and_x2 | s_atomic_or_x2
            | s_atomic_xor_x2 | s_atomic_inc_x2 | s_atomic_dec_x2 => Unsupported;
    },
    rows! {
        s_buffer_atomic_swap | s_buffer_atomic_cmpswap | s_buffer_atomic_add | s_buffer_atomic_sub
            | s_buffer_atomic_smin | s_buffer_atomic_umin | s_buffer_atomic_smax
            | s_buffer_atomic_umax | s_buffer_atomic_and | s_buffer_atomic_or | s_buffer_atomic_xor
            | s_buffer_atomic_inc | s_buffer_atomic_dec | s_buffer_atomic_swap_x2
            | s_buffer_atomic_cmpswap_x2 | s_buffer_atomic_add_x2 | s_buffer_atomic_sub_x2
            | s_buffer_atomic_smin_x2 | s_buffer_atomic_umin_x2 | s_buffer_atomic_smax_x2
            | s_buffer_atomic_umax_x2 | s_buffer_atomic_and_x2 | s_buffer_atomic_or_x2
            | s_buffer_atomic_xor_x2 | s_buffer_atomic_inc_x2 | s_buffer_atomic_dec_x2
            => Unsupported;
    },
    rows! {
        ds_cmpst_f32 | ds_cmpst_rtn_f32 | ds_cmpst_f64 | ds_cmpst_rtn_f64 | ds_cmpstore_f32
            | ds_cmpstore_rtn_f32 | ds_cmpstore_f64 | ds_cmpstore_rtn_f64 | ds_wrap_rtn_b32
            | ds_gws_init | ds_gws_sema_v | ds_gws_sema_br | ds_gws_sema_p | ds_gws_sema_release_all
            | ds_ordered_count | ds_add_gs_reg_rtn | ds_sub_gs_reg_rtn | ds_bvh_stack_rtn_b32
            => Unsupported;
    },
    rows! {
        global_atomic_ordered_add_b64 | flat_atomic_cmpswap_f32 | global_atomic_cmpswap_f32
            | buffer_atomic_cmpswap_f32 | buffer_store_lds_dword => Unsupported;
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
];
