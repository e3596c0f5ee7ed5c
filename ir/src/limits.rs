//! The stated limits on kernels and launches.

/// Instructions in one kernel.
pub const MAX_INSTS: usize = 1 << 22;
/// Values that the jumps of one kernel carry, in all. Bounds the cost of SSA construction.
pub const MAX_JUMP_VALUES: usize = 1 << 24;
/// Depth of nested `if`, `block` and `loop`. Passes recurse this deep.
pub const MAX_DEPTH: usize = 512;
/// Lanes in a wave.
pub const MAX_WAVE_SIZE: u32 = 128;
/// Work-items in a workgroup.
pub const MAX_WORKGROUP_ITEMS: u32 = 1024;
/// Bytes of group memory per workgroup, fixed and dynamic together.
pub const MAX_GROUP_BYTES: u32 = 1 << 16;
/// Bytes of private memory per work-item.
pub const MAX_PRIVATE_BYTES: u32 = 1 << 18;
/// Bytes of private memory that a kernel with a dynamic stack gets beyond its fixed size, unless it
/// is given another number.
pub const DEFAULT_STACK_BYTES: u32 = 16 << 10;
/// Bytes in the argument block.
pub const MAX_KERNARG_BYTES: u32 = 1 << 20;
/// Workgroups that can wait for each other, in a kernel whose workgroups take little memory.
pub const MAX_RESIDENT_WORKGROUPS: u32 = 512;
/// The same, in any kernel.
pub const MIN_RESIDENT_WORKGROUPS: u32 = 64;
