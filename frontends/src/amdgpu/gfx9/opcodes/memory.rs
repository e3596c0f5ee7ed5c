//! The opcodes of memory instructions.

use crate::amdgpu::encoding::{Opcodes, opcodes};

pub const SMEM: Opcodes = opcodes! { ScalarMemory:
    0 s_load_dword=s_load_b32  1 s_load_dwordx2=s_load_b64  2 s_load_dwordx4=s_load_b128
    3 s_load_dwordx8=s_load_b256  4 s_load_dwordx16=s_load_b512  5 s_scratch_load_dword
    6 s_scratch_load_dwordx2  7 s_scratch_load_dwordx4  8 s_buffer_load_dword=s_buffer_load_b32
    9 s_buffer_load_dwordx2=s_buffer_load_b64  10 s_buffer_load_dwordx4=s_buffer_load_b128
    11 s_buffer_load_dwordx8=s_buffer_load_b256  12 s_buffer_load_dwordx16=s_buffer_load_b512
    16 s_store_dword  17 s_store_dwordx2  18 s_store_dwordx4  21 s_scratch_store_dword
    22 s_scratch_store_dwordx2  23 s_scratch_store_dwordx4  24 s_buffer_store_dword
    25 s_buffer_store_dwordx2  26 s_buffer_store_dwordx4  32 s_dcache_inv  33 s_dcache_wb
    34 s_dcache_inv_vol  35 s_dcache_wb_vol  36 s_memtime  37 s_memrealtime  38 s_atc_probe
    39 s_atc_probe_buffer  40 s_dcache_discard  41 s_dcache_discard_x2  64 s_buffer_atomic_swap
    65 s_buffer_atomic_cmpswap  66 s_buffer_atomic_add  67 s_buffer_atomic_sub
    68 s_buffer_atomic_smin  69 s_buffer_atomic_umin  70 s_buffer_atomic_smax
    71 s_buffer_atomic_umax  72 s_buffer_atomic_and  73 s_buffer_atomic_or  74 s_buffer_atomic_xor
    75 s_buffer_atomic_inc  76 s_buffer_atomic_dec  96 s_buffer_atomic_swap_x2
    97 s_buffer_atomic_cmpswap_x2  98 s_buffer_atomic_add_x2  99 s_buffer_atomic_sub_x2
    100 s_buffer_atomic_smin_x2  101 s_buffer_atomic_umin_x2  102 s_buffer_atomic_smax_x2
    103 s_buffer_atomic_umax_x2  104 s_buffer_atomic_and_x2  105 s_buffer_atomic_or_x2
    106 s_buffer_atomic_xor_x2  107 s_buffer_atomic_inc_x2  108 s_buffer_atomic_dec_x2
    128 s_atomic_swap  129 s_atomic_cmpswap  130 s_atomic_add  131 s_atomic_sub  132 s_atomic_smin
    133 s_atomic_umin  134 s_atomic_smax  135 s_atomic_umax  136 s_atomic_and  137 s_atomic_or
    138 s_atomic_xor  139 s_atomic_inc  140 s_atomic_dec  160 s_atomic_swap_x2
    161 s_atomic_cmpswap_x2  162 s_atomic_add_x2  163 s_atomic_sub_x2  164 s_atomic_smin_x2
    165 s_atomic_umin_x2  166 s_atomic_smax_x2  167 s_atomic_umax_x2  168 s_atomic_and_x2
    169 s_atomic_or_x2  170 s_atomic_xor_x2  171 s_atomic_inc_x2  172 s_atomic_dec_x2
};

pub const DS: Opcodes = opcodes! { Ds:
    0 ds_add_u32  1 ds_sub_u32  2 ds_rsub_u32  3 ds_inc_u32  4 ds_dec_u32  5 ds_min_i32
    6 ds_max_i32  7 ds_min_u32  8 ds_max_u32  9 ds_and_b32  10 ds_or_b32  11 ds_xor_b32
    12 ds_mskor_b32  13 ds_write_b32=ds_store_b32  14 ds_write2_b32=ds_store_2addr_b32
    15 ds_write2st64_b32=ds_store_2addr_stride64_b32  16 ds_cmpst_b32  17 ds_cmpst_f32
    18 ds_min_f32=ds_min_num_f32  19 ds_max_f32=ds_max_num_f32  20 ds_nop  21 ds_add_f32
    23 ds_pk_add_f16 @Gfx942  24 ds_pk_add_bf16 @Gfx942  29 ds_write_addtid_b32=ds_store_addtid_b32
    30 ds_write_b8=ds_store_b8  31 ds_write_b16=ds_store_b16  32 ds_add_rtn_u32  33 ds_sub_rtn_u32
    34 ds_rsub_rtn_u32  35 ds_inc_rtn_u32  36 ds_dec_rtn_u32  37 ds_min_rtn_i32  38 ds_max_rtn_i32
    39 ds_min_rtn_u32  40 ds_max_rtn_u32  41 ds_and_rtn_b32  42 ds_or_rtn_b32  43 ds_xor_rtn_b32
    44 ds_mskor_rtn_b32  45 ds_wrxchg_rtn_b32=ds_storexchg_rtn_b32
    46 ds_wrxchg2_rtn_b32=ds_storexchg_2addr_rtn_b32
    47 ds_wrxchg2st64_rtn_b32=ds_storexchg_2addr_stride64_rtn_b32  48 ds_cmpst_rtn_b32
    49 ds_cmpst_rtn_f32  50 ds_min_rtn_f32=ds_min_num_rtn_f32  51 ds_max_rtn_f32=ds_max_num_rtn_f32
    52 ds_wrap_rtn_b32  53 ds_add_rtn_f32  54 ds_read_b32=ds_load_b32
    55 ds_read2_b32=ds_load_2addr_b32  56 ds_read2st64_b32=ds_load_2addr_stride64_b32
    57 ds_read_i8=ds_load_i8  58 ds_read_u8=ds_load_u8  59 ds_read_i16=ds_load_i16
    60 ds_read_u16=ds_load_u16  61 ds_swizzle_b32  62 ds_permute_b32  63 ds_bpermute_b32
    64 ds_add_u64  65 ds_sub_u64  66 ds_rsub_u64  67 ds_inc_u64  68 ds_dec_u64  69 ds_min_i64
    70 ds_max_i64  71 ds_min_u64  72 ds_max_u64  73 ds_and_b64  74 ds_or_b64  75 ds_xor_b64
    76 ds_mskor_b64  77 ds_write_b64=ds_store_b64  78 ds_write2_b64=ds_store_2addr_b64
    79 ds_write2st64_b64=ds_store_2addr_stride64_b64  80 ds_cmpst_b64  81 ds_cmpst_f64
    82 ds_min_f64=ds_min_num_f64  83 ds_max_f64=ds_max_num_f64
    84 ds_write_b8_d16_hi=ds_store_b8_d16_hi  85 ds_write_b16_d16_hi=ds_store_b16_d16_hi
    86 ds_read_u8_d16=ds_load_u8_d16  87 ds_read_u8_d16_hi=ds_load_u8_d16_hi
    88 ds_read_i8_d16=ds_load_i8_d16  89 ds_read_i8_d16_hi=ds_load_i8_d16_hi
    90 ds_read_u16_d16=ds_load_u16_d16  91 ds_read_u16_d16_hi=ds_load_u16_d16_hi  92 ds_add_f64
    96 ds_add_rtn_u64  97 ds_sub_rtn_u64  98 ds_rsub_rtn_u64  99 ds_inc_rtn_u64  100 ds_dec_rtn_u64
    101 ds_min_rtn_i64  102 ds_max_rtn_i64  103 ds_min_rtn_u64  104 ds_max_rtn_u64
    105 ds_and_rtn_b64  106 ds_or_rtn_b64  107 ds_xor_rtn_b64  108 ds_mskor_rtn_b64
    109 ds_wrxchg_rtn_b64=ds_storexchg_rtn_b64  110 ds_wrxchg2_rtn_b64=ds_storexchg_2addr_rtn_b64
    111 ds_wrxchg2st64_rtn_b64=ds_storexchg_2addr_stride64_rtn_b64  112 ds_cmpst_rtn_b64
    113 ds_cmpst_rtn_f64  114 ds_min_rtn_f64=ds_min_num_rtn_f64
    115 ds_max_rtn_f64=ds_max_num_rtn_f64  118 ds_read_b64=ds_load_b64
    119 ds_read2_b64=ds_load_2addr_b64  120 ds_read2st64_b64=ds_load_2addr_stride64_b64
    124 ds_add_rtn_f64  126 ds_condxchg32_rtn_b64  152 ds_gws_sema_release_all  153 ds_gws_init
    154 ds_gws_sema_v  155 ds_gws_sema_br  156 ds_gws_sema_p  157 ds_gws_barrier
    182 ds_read_addtid_b32=ds_load_addtid_b32  183 ds_pk_add_rtn_f16 @Gfx942
    184 ds_pk_add_rtn_bf16 @Gfx942  189 ds_consume  190 ds_append  222 ds_write_b96=ds_store_b96
    223 ds_write_b128=ds_store_b128  254 ds_read_b96=ds_load_b96  255 ds_read_b128=ds_load_b128
};

pub const FLAT: Opcodes = opcodes! { Flat:
    16 flat_load_ubyte=flat_load_u8  17 flat_load_sbyte=flat_load_i8
    18 flat_load_ushort=flat_load_u16  19 flat_load_sshort=flat_load_i16
    20 flat_load_dword=flat_load_b32  21 flat_load_dwordx2=flat_load_b64
    22 flat_load_dwordx3=flat_load_b96  23 flat_load_dwordx4=flat_load_b128
    24 flat_store_byte=flat_store_b8  25 flat_store_byte_d16_hi=flat_store_d16_hi_b8
    26 flat_store_short=flat_store_b16  27 flat_store_short_d16_hi=flat_store_d16_hi_b16
    28 flat_store_dword=flat_store_b32  29 flat_store_dwordx2=flat_store_b64
    30 flat_store_dwordx3=flat_store_b96  31 flat_store_dwordx4=flat_store_b128
    32 flat_load_ubyte_d16=flat_load_d16_u8  33 flat_load_ubyte_d16_hi=flat_load_d16_hi_u8
    34 flat_load_sbyte_d16=flat_load_d16_i8  35 flat_load_sbyte_d16_hi=flat_load_d16_hi_i8
    36 flat_load_short_d16=flat_load_d16_b16  37 flat_load_short_d16_hi=flat_load_d16_hi_b16
    64 flat_atomic_swap=flat_atomic_swap_b32  65 flat_atomic_cmpswap=flat_atomic_cmpswap_b32
    66 flat_atomic_add=flat_atomic_add_u32  67 flat_atomic_sub=flat_atomic_sub_u32
    68 flat_atomic_smin=flat_atomic_min_i32  69 flat_atomic_umin=flat_atomic_min_u32
    70 flat_atomic_smax=flat_atomic_max_i32  71 flat_atomic_umax=flat_atomic_max_u32
    72 flat_atomic_and=flat_atomic_and_b32  73 flat_atomic_or=flat_atomic_or_b32
    74 flat_atomic_xor=flat_atomic_xor_b32  75 flat_atomic_inc=flat_atomic_inc_u32
    76 flat_atomic_dec=flat_atomic_dec_u32  77 flat_atomic_add_f32 @Gfx942
    78 flat_atomic_pk_add_f16 @Gfx942  79 flat_atomic_add_f64  80 flat_atomic_min_f64
    81 flat_atomic_max_f64  82 flat_atomic_pk_add_bf16 @Gfx942
    96 flat_atomic_swap_x2=flat_atomic_swap_b64  97 flat_atomic_cmpswap_x2=flat_atomic_cmpswap_b64
    98 flat_atomic_add_x2=flat_atomic_add_u64  99 flat_atomic_sub_x2=flat_atomic_sub_u64
    100 flat_atomic_smin_x2=flat_atomic_min_i64  101 flat_atomic_umin_x2=flat_atomic_min_u64
    102 flat_atomic_smax_x2=flat_atomic_max_i64  103 flat_atomic_umax_x2=flat_atomic_max_u64
    104 flat_atomic_and_x2=flat_atomic_and_b64  105 flat_atomic_or_x2=flat_atomic_or_b64
    106 flat_atomic_xor_x2=flat_atomic_xor_b64  107 flat_atomic_inc_x2=flat_atomic_inc_u64
    108 flat_atomic_dec_x2=flat_atomic_dec_u64
};

pub const GLOBAL: Opcodes = opcodes! { Global:
    16 global_load_ubyte=global_load_u8  17 global_load_sbyte=global_load_i8
    18 global_load_ushort=global_load_u16  19 global_load_sshort=global_load_i16
    20 global_load_dword=global_load_b32  21 global_load_dwordx2=global_load_b64
    22 global_load_dwordx3=global_load_b96  23 global_load_dwordx4=global_load_b128
    24 global_store_byte=global_store_b8  25 global_store_byte_d16_hi=global_store_d16_hi_b8
    26 global_store_short=global_store_b16  27 global_store_short_d16_hi=global_store_d16_hi_b16
    28 global_store_dword=global_store_b32  29 global_store_dwordx2=global_store_b64
    30 global_store_dwordx3=global_store_b96  31 global_store_dwordx4=global_store_b128
    32 global_load_ubyte_d16=global_load_d16_u8  33 global_load_ubyte_d16_hi=global_load_d16_hi_u8
    34 global_load_sbyte_d16=global_load_d16_i8  35 global_load_sbyte_d16_hi=global_load_d16_hi_i8
    36 global_load_short_d16=global_load_d16_b16  37 global_load_short_d16_hi=global_load_d16_hi_b16
    38 global_load_lds_ubyte @Gfx942  39 global_load_lds_sbyte @Gfx942
    40 global_load_lds_ushort @Gfx942  41 global_load_lds_sshort @Gfx942
    42 global_load_lds_dword @Gfx942  64 global_atomic_swap=global_atomic_swap_b32
    65 global_atomic_cmpswap=global_atomic_cmpswap_b32  66 global_atomic_add=global_atomic_add_u32
    67 global_atomic_sub=global_atomic_sub_u32  68 global_atomic_smin=global_atomic_min_i32
    69 global_atomic_umin=global_atomic_min_u32  70 global_atomic_smax=global_atomic_max_i32
    71 global_atomic_umax=global_atomic_max_u32  72 global_atomic_and=global_atomic_and_b32
    73 global_atomic_or=global_atomic_or_b32  74 global_atomic_xor=global_atomic_xor_b32
    75 global_atomic_inc=global_atomic_inc_u32  76 global_atomic_dec=global_atomic_dec_u32
    77 global_atomic_add_f32  78 global_atomic_pk_add_f16  79 global_atomic_add_f64
    80 global_atomic_min_f64  81 global_atomic_max_f64  82 global_atomic_pk_add_bf16 @Gfx942
    96 global_atomic_swap_x2=global_atomic_swap_b64
    97 global_atomic_cmpswap_x2=global_atomic_cmpswap_b64
    98 global_atomic_add_x2=global_atomic_add_u64  99 global_atomic_sub_x2=global_atomic_sub_u64
    100 global_atomic_smin_x2=global_atomic_min_i64  101 global_atomic_umin_x2=global_atomic_min_u64
    102 global_atomic_smax_x2=global_atomic_max_i64  103 global_atomic_umax_x2=global_atomic_max_u64
    104 global_atomic_and_x2=global_atomic_and_b64  105 global_atomic_or_x2=global_atomic_or_b64
    106 global_atomic_xor_x2=global_atomic_xor_b64  107 global_atomic_inc_x2=global_atomic_inc_u64
    108 global_atomic_dec_x2=global_atomic_dec_u64
};

pub const SCRATCH: Opcodes = opcodes! { Scratch:
    16 scratch_load_ubyte=scratch_load_u8  17 scratch_load_sbyte=scratch_load_i8
    18 scratch_load_ushort=scratch_load_u16  19 scratch_load_sshort=scratch_load_i16
    20 scratch_load_dword=scratch_load_b32  21 scratch_load_dwordx2=scratch_load_b64
    22 scratch_load_dwordx3=scratch_load_b96  23 scratch_load_dwordx4=scratch_load_b128
    24 scratch_store_byte=scratch_store_b8  25 scratch_store_byte_d16_hi=scratch_store_d16_hi_b8
    26 scratch_store_short=scratch_store_b16  27 scratch_store_short_d16_hi=scratch_store_d16_hi_b16
    28 scratch_store_dword=scratch_store_b32  29 scratch_store_dwordx2=scratch_store_b64
    30 scratch_store_dwordx3=scratch_store_b96  31 scratch_store_dwordx4=scratch_store_b128
    32 scratch_load_ubyte_d16=scratch_load_d16_u8
    33 scratch_load_ubyte_d16_hi=scratch_load_d16_hi_u8
    34 scratch_load_sbyte_d16=scratch_load_d16_i8
    35 scratch_load_sbyte_d16_hi=scratch_load_d16_hi_i8
    36 scratch_load_short_d16=scratch_load_d16_b16
    37 scratch_load_short_d16_hi=scratch_load_d16_hi_b16  38 scratch_load_lds_ubyte @Gfx942
    39 scratch_load_lds_sbyte @Gfx942  40 scratch_load_lds_ushort @Gfx942
    41 scratch_load_lds_sshort @Gfx942  42 scratch_load_lds_dword @Gfx942
};

pub const MUBUF: Opcodes = opcodes! { Buffer:
    0 buffer_load_format_x  1 buffer_load_format_xy  2 buffer_load_format_xyz
    3 buffer_load_format_xyzw  4 buffer_store_format_x  5 buffer_store_format_xy
    6 buffer_store_format_xyz  7 buffer_store_format_xyzw
    8 buffer_load_format_d16_x=buffer_load_d16_format_x
    9 buffer_load_format_d16_xy=buffer_load_d16_format_xy
    10 buffer_load_format_d16_xyz=buffer_load_d16_format_xyz
    11 buffer_load_format_d16_xyzw=buffer_load_d16_format_xyzw
    12 buffer_store_format_d16_x=buffer_store_d16_format_x
    13 buffer_store_format_d16_xy=buffer_store_d16_format_xy
    14 buffer_store_format_d16_xyz=buffer_store_d16_format_xyz
    15 buffer_store_format_d16_xyzw=buffer_store_d16_format_xyzw
    16 buffer_load_ubyte=buffer_load_u8  17 buffer_load_sbyte=buffer_load_i8
    18 buffer_load_ushort=buffer_load_u16  19 buffer_load_sshort=buffer_load_i16
    20 buffer_load_dword=buffer_load_b32  21 buffer_load_dwordx2=buffer_load_b64
    22 buffer_load_dwordx3=buffer_load_b96  23 buffer_load_dwordx4=buffer_load_b128
    24 buffer_store_byte=buffer_store_b8  25 buffer_store_byte_d16_hi=buffer_store_d16_hi_b8
    26 buffer_store_short=buffer_store_b16  27 buffer_store_short_d16_hi=buffer_store_d16_hi_b16
    28 buffer_store_dword=buffer_store_b32  29 buffer_store_dwordx2=buffer_store_b64
    30 buffer_store_dwordx3=buffer_store_b96  31 buffer_store_dwordx4=buffer_store_b128
    32 buffer_load_ubyte_d16=buffer_load_d16_u8  33 buffer_load_ubyte_d16_hi=buffer_load_d16_hi_u8
    34 buffer_load_sbyte_d16=buffer_load_d16_i8  35 buffer_load_sbyte_d16_hi=buffer_load_d16_hi_i8
    36 buffer_load_short_d16=buffer_load_d16_b16  37 buffer_load_short_d16_hi=buffer_load_d16_hi_b16
    38 buffer_load_format_d16_hi_x=buffer_load_d16_hi_format_x
    39 buffer_store_format_d16_hi_x=buffer_store_d16_hi_format_x  40 buffer_wbl2
    41 buffer_invl2 @Gfx90a  41 buffer_inv @Gfx942  61 buffer_store_lds_dword @Gfx90a
    62 buffer_wbinvl1 @Gfx90a  63 buffer_wbinvl1_vol @Gfx90a
    64 buffer_atomic_swap=buffer_atomic_swap_b32  65 buffer_atomic_cmpswap=buffer_atomic_cmpswap_b32
    66 buffer_atomic_add=buffer_atomic_add_u32  67 buffer_atomic_sub=buffer_atomic_sub_u32
    68 buffer_atomic_smin=buffer_atomic_min_i32  69 buffer_atomic_umin=buffer_atomic_min_u32
    70 buffer_atomic_smax=buffer_atomic_max_i32  71 buffer_atomic_umax=buffer_atomic_max_u32
    72 buffer_atomic_and=buffer_atomic_and_b32  73 buffer_atomic_or=buffer_atomic_or_b32
    74 buffer_atomic_xor=buffer_atomic_xor_b32  75 buffer_atomic_inc=buffer_atomic_inc_u32
    76 buffer_atomic_dec=buffer_atomic_dec_u32  77 buffer_atomic_add_f32
    78 buffer_atomic_pk_add_f16  79 buffer_atomic_add_f64  80 buffer_atomic_min_f64
    81 buffer_atomic_max_f64  96 buffer_atomic_swap_x2=buffer_atomic_swap_b64
    97 buffer_atomic_cmpswap_x2=buffer_atomic_cmpswap_b64
    98 buffer_atomic_add_x2=buffer_atomic_add_u64  99 buffer_atomic_sub_x2=buffer_atomic_sub_u64
    100 buffer_atomic_smin_x2=buffer_atomic_min_i64  101 buffer_atomic_umin_x2=buffer_atomic_min_u64
    102 buffer_atomic_smax_x2=buffer_atomic_max_i64  103 buffer_atomic_umax_x2=buffer_atomic_max_u64
    104 buffer_atomic_and_x2=buffer_atomic_and_b64  105 buffer_atomic_or_x2=buffer_atomic_or_b64
    106 buffer_atomic_xor_x2=buffer_atomic_xor_b64  107 buffer_atomic_inc_x2=buffer_atomic_inc_u64
    108 buffer_atomic_dec_x2=buffer_atomic_dec_u64
};

pub const MTBUF: Opcodes = opcodes! { Buffer:
    0 tbuffer_load_format_x  1 tbuffer_load_format_xy  2 tbuffer_load_format_xyz
    3 tbuffer_load_format_xyzw  4 tbuffer_store_format_x  5 tbuffer_store_format_xy
    6 tbuffer_store_format_xyz  7 tbuffer_store_format_xyzw
    8 tbuffer_load_format_d16_x=tbuffer_load_d16_format_x
    9 tbuffer_load_format_d16_xy=tbuffer_load_d16_format_xy
    10 tbuffer_load_format_d16_xyz=tbuffer_load_d16_format_xyz
    11 tbuffer_load_format_d16_xyzw=tbuffer_load_d16_format_xyzw
    12 tbuffer_store_format_d16_x=tbuffer_store_d16_format_x
    13 tbuffer_store_format_d16_xy=tbuffer_store_d16_format_xy
    14 tbuffer_store_format_d16_xyz=tbuffer_store_d16_format_xyz
    15 tbuffer_store_format_d16_xyzw=tbuffer_store_d16_format_xyzw
};
