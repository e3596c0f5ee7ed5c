// Missing waits and undeclared registers, and code that only looks as if it had them.
//
// The kernel's arguments are a buffer, the number of a case, and whether to mend that case's mistake.
// `hazards.rs` lists the cases in the same order. A case starts with the buffer in s[4:5], four times
// the lane in v0, and a dword for each lane in group memory.

#if defined(__GFX12__)
#define VECTOR(count) s_wait_loadcnt count
#define GROUP(count) s_wait_dscnt count
#define SCALAR(count) s_wait_kmcnt count
#else
#define VECTOR(count) s_waitcnt vmcnt(count)
#define GROUP(count) s_waitcnt lgkmcnt(count)
#define SCALAR(count) s_waitcnt lgkmcnt(count)
#endif

#if defined(__GFX12__)
#define RETURNING th:TH_ATOMIC_RETURN
#define INVALIDATE global_inv
#elif defined(__GFX11__)
#define RETURNING glc
#define INVALIDATE buffer_gl0_inv
#elif defined(__gfx942__)
#define RETURNING sc0
#define INVALIDATE buffer_inv sc1
#define TO_GROUP global_load_lds_dword v0, s[4:5]
#else
#define RETURNING glc
#define INVALIDATE buffer_wbinvl1
#define TO_GROUP global_load_dword v0, s[4:5] lds
#endif

#if defined(__GFX9__)
#define LANES 64
#define EXEC_MOVE s_mov_b64 exec,
#else
#define LANES 32
#define EXEC_MOVE s_mov_b32 exec_lo,
#endif

.set cases, 0

// Ends one case, and starts the next.
.macro case
  s_endpgm
9:
  s_cmp_eq_u32 s6, cases
  s_cbranch_scc0 9f
  .set cases, cases + 1
.endm

.macro when_mended instruction:vararg
  s_cmp_eq_u32 s7, 0
  s_cbranch_scc1 8f
  \instruction
8:
.endm

.macro load register
  global_load_dword \register, v0, s[4:5]
.endm

.macro use register
  v_mov_b32 v7, \register
.endm

.text
.globl hazards
.p2align 8
.type hazards,@function
hazards:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
#if defined(__GFX9__)
  s_mov_b32 m0, 0
#endif
  ds_write_b32 v0, v0
  SCALAR(0)
  GROUP(0)
  s_branch 9f

case // read twice
  load v1
  when_mended VECTOR(0)
  use v1
  use v1

case // overwritten
  load v1
  when_mended VECTOR(0)
  v_mov_b32 v1, 0
  use v1

case // count too high
  load v1
  load v2
  load v3
  VECTOR(2)
  when_mended VECTOR(1)
  v_xor_b32 v7, v1, v2

case // scalar loads have no order
  s_load_dword s8, s[0:1], 0
  s_load_dword s9, s[0:1], 4
  SCALAR(1)
  when_mended SCALAR(0)
  s_mov_b32 s11, s8

case // group loads keep their order beside a scalar load
  ds_read_b32 v1, v0
  ds_read_b32 v2, v0
  s_load_dword s8, s[0:1], 0
  GROUP(2)
  when_mended GROUP(1)
  use v1

case // permute
  ds_bpermute_b32 v1, v0, v0
  when_mended GROUP(0)
  use v1

case // returning atomic
  global_atomic_add v1, v0, v0, s[4:5] RETURNING
  when_mended VECTOR(0)
  use v1

case // clock
#if defined(__GFX9__)
  s_memtime s[8:9]
#else
  s_sendmsg_rtn_b64 s[8:9], sendmsg(MSG_RTN_GET_REALTIME)
#endif
  when_mended SCALAR(0)
  use s9

case // next round of a loop
  v_mov_b32 v1, 0
  s_mov_b32 s8, 2
1:
  when_mended VECTOR(0)
  use v1
  load v1
  s_sub_u32 s8, s8, 1
  s_cmp_eq_u32 s8, 0
  s_cbranch_scc0 1b

case // into a function
  load v1
  when_mended VECTOR(0)
  s_call_b64 s[30:31], use_and_load

case // out of a function
  v_mov_b32 v1, 0
  s_call_b64 s[30:31], use_and_load
  when_mended VECTOR(0)
  use v2

case // flat load from group memory
  s_mov_b64 s[8:9], src_shared_base
  v_mov_b32 v1, s9
  flat_load_dword v2, v[0:1]
  VECTOR(0)
  when_mended GROUP(0)
  use v2

case // half of a register
  v_mov_b32 v1, 0
  global_load_short_d16_hi v1, v0, s[4:5]
  when_mended VECTOR(0)
  use v1

case // a store behind the load
  load v1
  global_store_dword v0, v0, s[4:5] offset:256
  VECTOR(1)
  when_mended VECTOR(0)
  use v1

case // a load over a load
  load v1
  when_mended VECTOR(0)
  load v1
  VECTOR(0)
  use v1

case // a load into group memory
#if defined(__GFX9__)
  TO_GROUP
  when_mended VECTOR(0)
  ds_read_b32 v1, v0
#endif

case // undeclared VGPR
  when_mended EXEC_MOVE 0
  v_mov_b32 v20, 0
  use v20

case // undeclared AGPR
#if defined(__GFX9__)
  v_accvgpr_write_b32 a7, v0
  when_mended s_endpgm
  v_accvgpr_write_b32 a8, v0
#endif

case // undeclared SGPR
  when_mended s_endpgm
  s_mov_b32 s60, 0

case // other lanes
  EXEC_MOVE 0x0f
  load v1
  EXEC_MOVE 0xf0
  v_mov_b32 v1, 0
  use v1

case // a full counter
  load v1
  .rept 63
  load v3
  .endr
  use v1

case // an invalidation behind the load
  load v1
  INVALIDATE
  VECTOR(1)
  use v1

case // flat load from global memory
  v_mov_b32 v2, s4
  v_mov_b32 v3, s5
  flat_load_dword v1, v[2:3]
  VECTOR(0)
  use v1

case // the other half
  v_mov_b32 v1, 0
  ds_read_u16_d16_hi v1, v0
  global_store_short v0, v1, s[4:5]

case // a field that the instruction does not use
  v_mov_b32 v1, v0
  load v0
  ds_inc_u32 v1, v1

case // loads that only warm the cache
  s_load_dword s8, s[0:1], 0
  s_load_dword s8, s[0:1], 8
  SCALAR(0)
  s_mov_b32 s8, 0
  use s8

case // other group memory
#if defined(__GFX9__)
  s_mov_b32 m0, 256
  TO_GROUP
  ds_read_b32 v1, v0
#endif

  s_endpgm
9:
  s_trap 2

use_and_load:
  use v1
  load v2
  s_setpc_b64 s[30:31]
.size hazards, .-hazards

.rodata
.p2align 6
.amdhsa_kernel hazards
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 16
  .amdhsa_group_segment_fixed_size 512
  .amdhsa_next_free_sgpr 32
  .amdhsa_next_free_vgpr 16
#if defined(__GFX9__)
  .amdhsa_accum_offset 8
#else
  .amdhsa_wavefront_size32 1
#endif
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: hazards
    .symbol: hazards.kd
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 512
    .private_segment_fixed_size: 0
    .wavefront_size: LANES
    .sgpr_count: 32
    .vgpr_count: 16
    .max_flat_workgroup_size: 64
    .args:
      - { .size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global }
      - { .size: 4, .offset: 8, .value_kind: by_value }
      - { .size: 4, .offset: 12, .value_kind: by_value }
...
.end_amdgpu_metadata
