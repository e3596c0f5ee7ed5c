// Runs whatever a test writes over its slot of s_sleep, on registers that come from a buffer and go back there.
//
// A wave has 33 records of 32 dwords. A lane's record holds v0 to v15, then a cell of 4 dwords, then what became
// of that cell's copies in group memory and in scratch. The last holds s0 to s15, then SCC, EXEC and VCC.
// In the slot, the cell is at v[16:17], at s[20:21] + v19 and at v19 of the resource s[24:27]; its copies are
// at v18 of group memory and at 0 of scratch. s[20:21] is the wave's first record, and v31 the lane.
// With LIGHT, only v4 to v15 are loaded and only v4 to v7 stored, which compiles several times faster.
// With 64 LANES there are no cells: the upper 32 lanes have their registers in the second halves of the records.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1201"
.text
.globl probe
.p2align 8
.type probe,@function
probe:
  s_load_b64 s[20:21], s[0:1], 0
  s_mul_i32 s22, ttmp9, 33 * 128
  s_mov_b32 s23, 0
  s_add_nc_u64 s[20:21], s[20:21], s[22:23]
#if LANES == 64
  v_mov_b32 v31, v0
  v_and_b32 v18, 32, v0
  v_and_b32 v19, 31, v0
  v_lshl_add_u32 v19, v19, 6, v18
  v_lshlrev_b32 v19, 1, v19
  .irp n, 0,4,8,12
  global_load_b128 v[\n:\n + 3], v19, s[20:21] offset:4 * \n
  .endr
  s_load_b512 s[0:15], s[20:21], 32 * 128
#else
  s_mov_b64 s[24:25], s[20:21]
  s_movk_i32 s26, 32 * 128
  s_mov_b32 s27, 0x31027000
  v_mov_b32 v31, v0
  v_lshlrev_b32 v18, 4, v0
  v_lshl_add_u32 v19, v0, 7, 64
  v_add_co_u32 v16, s22, s20, v19
  v_add_co_ci_u32 v17, null, s21, 0, s22
  global_load_b128 v[4:7], v19, s[20:21] offset:-48
  global_load_b128 v[8:11], v19, s[20:21] offset:-32
  global_load_b128 v[12:15], v19, s[20:21] offset:-16
  .ifndef LIGHT
  global_load_b128 v[0:3], v19, s[20:21] offset:-64
  global_load_b128 v[20:23], v19, s[20:21]
  ds_store_b128 v18, v[20:23]
  scratch_store_b128 off, v[20:23], off
  .endif
  s_load_b512 s[0:15], s[20:21], 32 * 128
  s_load_b96 s[28:30], s[20:21], 32 * 128 + 64
  s_mov_b32 vcc_lo, s30
  s_mov_b32 exec_lo, s29
  s_cmp_lg_u32 s28, 0
#endif

  .rept 48
  s_sleep 77
  .endr

  s_cselect_b32 s16, 1, 0
#if LANES == 64
  s_mov_b64 exec, -1
  .irp n, 0,4,8,12
  global_store_b128 v19, v[\n:\n + 3], s[20:21] offset:4 * \n
  .endr
  s_mov_b32 exec_hi, 0
#else
  s_mov_b32 s17, exec_lo
  s_mov_b32 s18, vcc_lo
  s_mov_b32 exec_lo, -1
  global_store_b128 v19, v[4:7], s[20:21] offset:-48
  .ifndef LIGHT
  global_store_b128 v19, v[0:3], s[20:21] offset:-64
  global_store_b128 v19, v[8:11], s[20:21] offset:-32
  global_store_b128 v19, v[12:15], s[20:21] offset:-16
  ds_load_b128 v[0:3], v18
  scratch_load_b128 v[4:7], off, off
  global_store_b128 v19, v[0:3], s[20:21] offset:16
  global_store_b128 v19, v[4:7], s[20:21] offset:32
  .endif
#endif
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18
  v_writelane_b32 v0, s\n, \n
  .endr
  v_lshlrev_b32 v1, 2, v31
  global_store_b32 v1, v0, s[20:21] offset:32 * 128
  s_endpgm

.rodata
.p2align 6
.amdhsa_kernel probe
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 512
  .amdhsa_private_segment_fixed_size 16
  .amdhsa_enable_private_segment 1
  .amdhsa_kernarg_size 8
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr 32
  .amdhsa_next_free_sgpr 32
  .amdhsa_wavefront_size32 64 / LANES - 1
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
    .wavefront_size: LANES
    .sgpr_count: 32
    .vgpr_count: 32
    .max_flat_workgroup_size: LANES
...
.end_amdgpu_metadata
