//! The instructions that are known only so that they can be refused by name.

use super::{Meaning::Unsupported, Row, Unit};

pub const ROWS: &[&[Row]] = &[
    rows!(Sop1 {
        74 s_rfe_b64 | 79 s_barrier_signal_isfirst
            | 80 s_get_barrier_state | 81 s_barrier_init | 82 s_barrier_join | 83 s_alloc_vgpr => Unsupported;
    }),
    rows!(Sopp {
        1 s_setkill | 2 s_sethalt | 21 s_barrier_leave | 49 s_endpgm_saved => Unsupported;
    }),
    rows!(Smem {
        16 s_buffer_load_b32 | 17 s_buffer_load_b64 | 18 s_buffer_load_b128 | 19 s_buffer_load_b256
            | 20 s_buffer_load_b512 | 21 s_buffer_load_b96 | 24 s_buffer_load_i8 | 25 s_buffer_load_u8
            | 26 s_buffer_load_i16 | 27 s_buffer_load_u16 => Unsupported;
    }),
    rows!(Vector {
        488 v_swaprel_b32 | 524 v_cubeid_f32 | 525 v_cubesc_f32 | 526 v_cubetc_f32 | 527 v_cubema_f32
            | 536 v_mullit_f32 | 550 v_cvt_pk_u8_f32 | 570 v_qsad_pk_u16_u8 | 571 v_mqsad_pk_u16_u8
            | 573 v_mqsad_u32_u8 => Unsupported;
    }),
    rows!(Packed {
        80 v_swmmac_f32_16x16x32_f16 | 81 v_swmmac_f32_16x16x32_bf16 | 82 v_swmmac_f16_16x16x32_f16
            | 83 v_swmmac_bf16_16x16x32_bf16 | 84 v_swmmac_i32_16x16x32_iu8 | 85 v_swmmac_i32_16x16x32_iu4
            | 86 v_swmmac_i32_16x16x64_iu4 | 87 v_swmmac_f32_16x16x32_fp8_fp8
            | 88 v_swmmac_f32_16x16x32_fp8_bf8 | 89 v_swmmac_f32_16x16x32_bf8_fp8
            | 90 v_swmmac_f32_16x16x32_bf8_bf8 => Unsupported;
    }),
    rows!(Ds {
        46 ds_storexchg_2addr_rtn_b32 | 47 ds_storexchg_2addr_stride64_rtn_b32 | 61 ds_consume | 62 ds_append
            | 110 ds_storexchg_2addr_rtn_b64 | 111 ds_storexchg_2addr_stride64_rtn_b64
            | 126 ds_condxchg32_rtn_b64
            | 176 ds_store_addtid_b32 | 177 ds_load_addtid_b32 | 224 ds_bvh_stack_push4_pop1_rtn_b32
            | 225 ds_bvh_stack_push8_pop1_rtn_b32 | 226 ds_bvh_stack_push8_pop2_rtn_b64 => Unsupported;
    }),
    rows!(Global {
        40 global_load_addtid_b32 | 41 global_store_addtid_b32 | 83 global_load_block | 84 global_store_block
            | 87 global_load_tr_b128 | 88 global_load_tr_b64
            | 115 global_atomic_ordered_add_b64 => Unsupported;
    }),
    rows!(Buffer {
        0 buffer_load_format_x | 1 buffer_load_format_xy | 2 buffer_load_format_xyz
            | 3 buffer_load_format_xyzw | 4 buffer_store_format_x | 5 buffer_store_format_xy
            | 6 buffer_store_format_xyz | 7 buffer_store_format_xyzw | 8 buffer_load_d16_format_x
            | 9 buffer_load_d16_format_xy | 10 buffer_load_d16_format_xyz | 11 buffer_load_d16_format_xyzw
            | 12 buffer_store_d16_format_x | 13 buffer_store_d16_format_xy | 14 buffer_store_d16_format_xyz
            | 15 buffer_store_d16_format_xyzw | 38 buffer_load_d16_hi_format_x
            | 39 buffer_store_d16_hi_format_x | 128 tbuffer_load_format_x
            | 129 tbuffer_load_format_xy | 130 tbuffer_load_format_xyz | 131 tbuffer_load_format_xyzw
            | 132 tbuffer_store_format_x | 133 tbuffer_store_format_xy | 134 tbuffer_store_format_xyz
            | 135 tbuffer_store_format_xyzw | 136 tbuffer_load_d16_format_x | 137 tbuffer_load_d16_format_xy
            | 138 tbuffer_load_d16_format_xyz | 139 tbuffer_load_d16_format_xyzw
            | 140 tbuffer_store_d16_format_x | 141 tbuffer_store_d16_format_xy
            | 142 tbuffer_store_d16_format_xyz | 143 tbuffer_store_d16_format_xyzw => Unsupported;
    }),
    rows!(Scratch {
        83 scratch_load_block | 84 scratch_store_block => Unsupported;
    }),
];
