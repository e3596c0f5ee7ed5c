// Runs the matrix instruction that a test writes over its slot of s_sleep, with most lanes inactive.
//
// Each lane has a record of 52 dwords: C and the result in registers 0 to 31, A from 32 on, B from 40 on, and the
// selectors of a sparse A in v48. SUMS, LEFT and RIGHT say whether C, A and B are in VGPRs (v) or AGPRs (a).

.macro fetch file, first
  global_load_dwordx4 \file[\first:\first + 3], v52, s[2:3] offset:4 * \first
.endm

.macro keep file, first
  global_store_dwordx4 v52, \file[\first:\first + 3], s[2:3] offset:4 * \first
.endm

.macro activate lanes
#if LANES == 64
  s_mov_b64 exec, \lanes
#else
  s_mov_b32 exec_lo, \lanes
#endif
.endm

.text
.globl probe
.p2align 8
.type probe,@function
probe:
  s_load_dwordx2 s[2:3], s[0:1], 0
  v_mul_u32_u24 v52, 4 * 52, v0
  .irp n, 0,4,8,12,16,20,24,28
  fetch SUMS, \n
  .endr
  fetch LEFT, 32
  fetch LEFT, 36
  fetch RIGHT, 40
  fetch RIGHT, 44
  fetch v, 48

  activate 6
  .rept 4
  s_sleep 77
  .endr
  activate -1

  .irp n, 0,4,8,12,16,20,24,28
  keep SUMS, \n
  .endr
  s_endpgm

.rodata
.p2align 6
.amdhsa_kernel probe
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 8
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_sgpr 8
#ifdef __GFX9__
  .amdhsa_accum_offset 56
  .amdhsa_next_free_vgpr 104
#else
  .amdhsa_next_free_vgpr 56
  .amdhsa_wavefront_size32 64 / LANES - 1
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
    .wavefront_size: LANES
    .sgpr_count: 8
    .vgpr_count: 104
    .max_flat_workgroup_size: LANES
...
.end_amdgpu_metadata
