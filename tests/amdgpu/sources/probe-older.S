// As probe.S with 64 LANES, for gfx9 and gfx11: v0 to v15 and s0 to s15 come from a buffer and go back there, with SCC.
// v31 is the lane. MODE is what compilers ask for: IEEE, DX10_CLAMP, and denormals kept.

.text
.globl probe
.p2align 8
.type probe,@function
probe:
  s_load_dwordx2 s[20:21], s[0:1], 0
  s_mul_i32 s22, s2, 33 * 128
  s_add_u32 s20, s20, s22
  s_addc_u32 s21, s21, 0
  v_mov_b32 v31, v0
  v_and_b32 v18, 32, v0
  v_and_b32 v19, 31, v0
  v_lshl_add_u32 v19, v19, 6, v18
  v_lshlrev_b32 v19, 1, v19
  .irp n, 0,4,8,12
  global_load_dwordx4 v[\n:\n + 3], v19, s[20:21] offset:4 * \n
  .endr
  s_load_dwordx16 s[0:15], s[20:21], 32 * 128

  // The filler of probe.S, which does nothing on gfx9 either: it is s_wakeup there.
  .fill 48, 4, 0xbf83004d

  s_cselect_b32 s16, 1, 0
  s_mov_b64 exec, -1
  .irp n, 0,4,8,12
  global_store_dwordx4 v19, v[\n:\n + 3], s[20:21] offset:4 * \n
  .endr
  s_mov_b32 exec_hi, 0
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16
  v_writelane_b32 v0, s\n, \n
  .endr
  v_lshlrev_b32 v1, 2, v31
  v_or_b32 v1, 32 * 128, v1
  global_store_dword v1, v0, s[20:21]
  s_endpgm

.rodata
.p2align 6
.amdhsa_kernel probe
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 8
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_sgpr 32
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
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 32
    .vgpr_count: 48
    .max_flat_workgroup_size: 64
...
.end_amdgpu_metadata
