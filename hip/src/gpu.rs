//! The limits that all GPUs share, and how many workgroups one holds at a time.

use wavejit::Kernel;
use wavejit_frontends::amdgpu::Card;

pub const MAX_BLOCK_THREADS: u32 = 1024;
pub const MAX_GRID_BLOCKS: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];
pub const SHARED_BYTES: u32 = 1 << 16;
pub const MULTIPROCESSOR_THREADS: u32 = 2048;
pub const MULTIPROCESSOR_BLOCKS: u32 = 16;

/// How many blocks of a kernel one multiprocessor holds. It is 0 if such a block cannot be launched.
pub fn blocks_per_multiprocessor(
    gpu: &Card,
    kernel: &Kernel,
    threads: u32,
    dynamic_shared_bytes: u64,
) -> u32 {
    let resources = kernel.resources();
    let shared_bytes = dynamic_shared_bytes.saturating_add(resources.group_bytes.into());
    if threads == 0 || threads > resources.max_workgroup_items || shared_bytes > SHARED_BYTES.into()
    {
        return 0;
    }

    let wave_size = resources.wave_size.unwrap_or(gpu.simd.wave_size);
    let lanes = threads.next_multiple_of(wave_size);
    let granule = gpu.simd.register_granule * gpu.simd.wave_size / wave_size;
    let registers = resources.vector_registers.max(1).next_multiple_of(granule);

    let by_threads = MULTIPROCESSOR_THREADS / lanes;
    let by_registers = gpu.multiprocessor_registers() / registers / lanes;
    let by_shared_memory = SHARED_BYTES / (shared_bytes as u32).max(1);
    // A full GPU must be a grid that can be launched cooperatively.
    let by_waiting = kernel.resident_workgroups(threads) / gpu.multiprocessors;
    let blocks = by_threads
        .min(by_registers)
        .min(by_shared_memory)
        .min(by_waiting);
    blocks.clamp(1, MULTIPROCESSOR_BLOCKS)
}
