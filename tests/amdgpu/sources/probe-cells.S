// As probe.S with 32 LANES, for gfx9 and gfx11. The wave has 64 lanes, of which only the first 32 exist.
// On gfx90a the scratch resource is in s[32:35].

.text
.globl probe
.p2align 8
.type probe,@function
probe:
#ifdef __gfx90a__
  s_mov_b64 s[32:33], s[0:1]
  s_mov_b64 s[34:35], s[2:3]
  s_mov_b32 s8, s7
  s_add_u32 s32, s32, s8
  s_addc_u32 s33, s33, 0
  s_mov_b64 s[0:1], s[4:5]
  s_mov_b32 s2, s6
#endif
  s_load_dwordx2 s[20:21], s[0:1], 0
  s_mul_i32 s22, s2, 33 * 128
  s_add_u32 s20, s20, s22
  s_addc_u32 s21, s21, 0
  s_mov_b64 s[24:25], s[20:21]
  s_movk_i32 s26, 32 * 128
#ifdef __GFX9__
  s_mov_b32 s27, 0x27000
#else
  s_mov_b32 s27, 0x31027000
#endif
  v_mov_b32 v31, v0
  v_lshlrev_b32 v18, 4, v0
  v_lshl_add_u32 v19, v0, 7, 64
  v_mad_u64_u32 v[16:17], s[22:23], v19, 1, s[20:21]
  .irp n, 0,4,8,12
  global_load_dwordx4 v[\n:\n + 3], v19, s[20:21] offset:4 * \n - 64
  .endr
  global_load_dwordx4 v[20:23], v19, s[20:21]
  ds_write_b128 v18, v[20:23]
  s_mov_b32 s23, 0
  scratch_store_dwordx4 off, v[20:23], s23
  s_load_dwordx16 s[0:15], s[20:21], 32 * 128
  s_load_dword s29, s[20:21], 32 * 128 + 68
  s_mov_b32 exec_lo, s29

  .fill 48, 4, 0xbf83004d

  s_mov_b32 exec_lo, -1
  .irp n, 0,4,8,12
  global_store_dwordx4 v19, v[\n:\n + 3], s[20:21] offset:4 * \n - 64
  .endr
  ds_read_b128 v[0:3], v18
  scratch_load_dwordx4 v[4:7], off, s23
  global_store_dwordx4 v19, v[0:3], s[20:21] offset:16
  global_store_dwordx4 v19, v[4:7], s[20:21] offset:32
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  v_writelane_b32 v0, s\n, \n
  .endr
  v_lshlrev_b32 v1, 2, v31
  v_or_b32 v1, 32 * 128, v1
  global_store_dword v1, v0, s[20:21]
  s_endpgm

.rodata
.p2align 6
.amdhsa_kernel probe
#ifdef __gfx90a__
  .amdhsa_user_sgpr_private_segment_buffer 1
  .amdhsa_system_sgpr_private_segment_wavefront_offset 1
#else
  .amdhsa_enable_private_segment 1
#endif
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 512
  .amdhsa_private_segment_fixed_size 16
  .amdhsa_kernarg_size 8
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_sgpr 36
#ifdef __GFX9__
  .amdhsa_next_free_vgpr 48
  .amdhsa_accum_offset 32
#else
  .amdhsa_next_free_vgpr 32
  .amdhsa_wavefront_size32 0
#endif
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: probe
    .symbol: probe.kd
    .args: [{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}]
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 512
    .private_segment_fixed_size: 16
    .wavefront_size: 64
    .sgpr_count: 36
    .vgpr_count: 48
    .max_flat_workgroup_size: 64
...
.end_amdgpu_metadata
