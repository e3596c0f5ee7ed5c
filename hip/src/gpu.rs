//! The GPUs that a program can be shown, and how many workgroups one holds at a time.

use wavejit::Kernel;

pub const MAX_BLOCK_THREADS: u32 = 1024;
pub const MAX_GRID_BLOCKS: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];
pub const SHARED_BYTES: u32 = 1 << 16;
pub const MULTIPROCESSOR_THREADS: u32 = 2048;
/// With this many on each multiprocessor of the largest GPU, all can wait for each other.
pub const MULTIPROCESSOR_BLOCKS: u32 = 16;
/// The 32-bit vector registers of a multiprocessor: four SIMDs, with 1,536 for each of 32 lanes.
pub const MULTIPROCESSOR_REGISTERS: u32 = 4 * 1536 * 32;

/// A wave of 32 lanes gets its vector registers in multiples of this many.
const REGISTER_GRANULE: u32 = 24;

pub struct Gpu {
    /// As compilers spell it.
    pub name: &'static str,
    /// A card that has it.
    pub product: &'static str,
    pub major: i32,
    pub minor: i32,
    pub wave_size: u32,
    /// Workgroup processors, of two compute units each, as HIP counts on these GPUs.
    pub multiprocessors: u32,
    pub memory_bytes: u64,
    pub memory_bus_bits: i32,
    pub l2_bytes: i32,
    pub clock_khz: i32,
}

/// The first is the default.
pub static GPUS: [Gpu; 2] = [
    Gpu {
        name: "gfx1201",
        product: "AMD Radeon RX 9070 XT",
        major: 12,
        minor: 0,
        wave_size: 32,
        multiprocessors: 32,
        memory_bytes: 16 << 30,
        memory_bus_bits: 256,
        l2_bytes: 8 << 20,
        clock_khz: 2_970_000,
    },
    Gpu {
        name: "gfx1200",
        product: "AMD Radeon RX 9060 XT",
        major: 12,
        minor: 0,
        wave_size: 32,
        multiprocessors: 16,
        memory_bytes: 16 << 30,
        memory_bus_bits: 128,
        l2_bytes: 4 << 20,
        clock_khz: 3_130_000,
    },
];

impl Gpu {
    /// How many blocks of a kernel one multiprocessor holds. It is 0 if such a block cannot be launched.
    pub fn blocks_per_multiprocessor(
        &self,
        kernel: &Kernel,
        threads: u32,
        dynamic_shared_bytes: u64,
    ) -> u32 {
        let resources = kernel.resources();
        let shared_bytes = dynamic_shared_bytes.saturating_add(resources.group_bytes.into());
        if threads == 0
            || threads > resources.max_workgroup_items
            || shared_bytes > SHARED_BYTES.into()
        {
            return 0;
        }

        let wave_size = resources.wave_size.unwrap_or(self.wave_size);
        let lanes = threads.next_multiple_of(wave_size);
        let granule = REGISTER_GRANULE * 32 / wave_size;
        let registers = resources.vector_registers.max(1).next_multiple_of(granule);

        let by_threads = MULTIPROCESSOR_THREADS / lanes;
        let by_registers = MULTIPROCESSOR_REGISTERS / registers / lanes;
        let by_shared_memory = SHARED_BYTES / (shared_bytes as u32).max(1);
        // A full GPU must be a grid that can be launched cooperatively.
        let by_waiting = kernel.resident_workgroups(threads) / self.multiprocessors;
        let blocks = by_threads
            .min(by_registers)
            .min(by_shared_memory)
            .min(by_waiting);
        blocks.clamp(1, MULTIPROCESSOR_BLOCKS)
    }
}
