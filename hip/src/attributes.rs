//! `hipDeviceGetAttribute`: the device's properties one at a time, by the numbers of `hipDeviceAttribute_t`.

use crate::call::{Out, call};
use crate::properties::Properties;
use crate::status::Status;
use std::ffi::c_int;

const WALL_CLOCK_KHZ: c_int = 100_000;
const VECTOR_REGISTERS_PER_THREAD: c_int = 256;

fn attribute_of(device: &Properties, attribute: c_int) -> Option<c_int> {
    let clipped = |bytes: u64| bytes.try_into().unwrap_or(c_int::MAX);

    Some(match attribute {
        2 => device.async_engine_count,
        3 => device.can_map_host_memory,
        5 => device.clock_rate,
        8 => device.concurrent_kernels,
        9 => device.concurrent_managed_access,
        10 => device.cooperative_launch,
        12 => device.device_overlap,
        13 => device.direct_managed_mem_access_from_host,
        14 => device.global_l1_cache_supported,
        15 => device.host_native_atomic_supported,
        19 => device.l2_cache_size,
        20 => device.local_l1_cache_supported,
        23 => device.major,
        24 => device.managed_memory,
        25 => device.max_blocks_per_multi_processor,
        26..=28 => device.max_threads_dim[attribute as usize - 26],
        29..=31 => device.max_grid_size[attribute as usize - 29],
        55 => device.max_threads_dim[0],
        56 => device.max_threads_per_block,
        57 => device.max_threads_per_multi_processor,
        58 => clipped(device.mem_pitch),
        59 => device.memory_bus_width,
        60 => device.memory_clock_rate,
        61 => device.minor,
        63 => device.multi_processor_count,
        67 => device.pci_bus_id,
        71 => device.regs_per_block,
        72 => device.regs_per_multiprocessor,
        74 => clipped(device.shared_mem_per_block),
        75 => clipped(device.shared_mem_per_block_optin),
        76 => clipped(device.shared_mem_per_multiprocessor),
        78 => device.stream_priorities_supported,
        79 => clipped(device.surface_alignment),
        81 => clipped(device.texture_alignment),
        82 => clipped(device.texture_pitch_alignment),
        83 => clipped(device.total_const_mem),
        84 => clipped(device.total_global_mem),
        85 => device.unified_addressing,
        87 => device.warp_size,
        88 => device.memory_pools_supported,
        90 => device.host_register_supported,

        // AMD's own.
        10000 => device.clock_instruction_rate,
        10002 => clipped(device.max_shared_memory_per_multi_processor),
        10015 => device.multi_processor_count,
        10017 => WALL_CLOCK_KHZ,
        10019 => VECTOR_REGISTERS_PER_THREAD,
        // Streams can wait for values, memory is fine-grained, and there is one compute die.
        10013 | 10016 | 10018 => 1,

        // The rest are features that the device lacks, and the sizes of its textures and surfaces.
        0..=91 | 10001..=10020 => 0,
        _ => return None,
    })
}

/// One property of a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetAttribute(
    value: Out<'_, c_int>,
    attribute: c_int,
    device: c_int,
) -> Status {
    call(|| {
        value.set_with(|| {
            attribute_of(&Properties::of(device)?, attribute).ok_or(Status::InvalidValue)
        })
    })
}
