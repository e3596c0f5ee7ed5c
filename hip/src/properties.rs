//! `hipDeviceProp_t`, in the layout of HIP 6 and 7, and in that of HIP 5. What is not set here is 0.

#![expect(missing_docs, reason = "the fields are HIP's")]

use crate::call::{Address, Out, Result, call};
use crate::device::require_device;
use crate::gpu::{
    MAX_BLOCK_THREADS, MAX_GRID_BLOCKS, MULTIPROCESSOR_BLOCKS, MULTIPROCESSOR_THREADS, SHARED_BYTES,
};
use crate::settings::settings;
use crate::status::Status;
use std::ffi::{c_int, c_uint};

/// The bits of `hipDeviceArch_t`: all but funnel shifts, extended barriers, surfaces and dynamic parallelism.
const ARCHITECTURE_FEATURES: c_uint = 0b0_1001_0111_1111_1111;

/// `hipDeviceProp_tR0600`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub name: [u8; 256],
    pub uuid: [u8; 16],
    pub luid: [u8; 8],
    pub luid_device_node_mask: c_uint,
    pub total_global_mem: u64,
    pub shared_mem_per_block: u64,
    pub regs_per_block: c_int,
    pub warp_size: c_int,
    pub mem_pitch: u64,
    pub max_threads_per_block: c_int,
    pub max_threads_dim: [c_int; 3],
    pub max_grid_size: [c_int; 3],
    pub clock_rate: c_int,
    pub total_const_mem: u64,
    pub major: c_int,
    pub minor: c_int,
    pub texture_alignment: u64,
    pub texture_pitch_alignment: u64,
    pub device_overlap: c_int,
    pub multi_processor_count: c_int,
    pub kernel_exec_timeout_enabled: c_int,
    pub integrated: c_int,
    pub can_map_host_memory: c_int,
    pub compute_mode: c_int,
    pub max_texture_and_surface_sizes: [c_int; 40],
    pub surface_alignment: u64,
    pub concurrent_kernels: c_int,
    pub ecc_enabled: c_int,
    pub pci_bus_id: c_int,
    pub pci_device_id: c_int,
    pub pci_domain_id: c_int,
    pub tcc_driver: c_int,
    pub async_engine_count: c_int,
    pub unified_addressing: c_int,
    pub memory_clock_rate: c_int,
    pub memory_bus_width: c_int,
    pub l2_cache_size: c_int,
    pub persisting_l2_cache_max_size: c_int,
    pub max_threads_per_multi_processor: c_int,
    pub stream_priorities_supported: c_int,
    pub global_l1_cache_supported: c_int,
    pub local_l1_cache_supported: c_int,
    pub shared_mem_per_multiprocessor: u64,
    pub regs_per_multiprocessor: c_int,
    pub managed_memory: c_int,
    pub is_multi_gpu_board: c_int,
    pub multi_gpu_board_group_id: c_int,
    pub host_native_atomic_supported: c_int,
    pub single_to_double_precision_perf_ratio: c_int,
    pub pageable_memory_access: c_int,
    pub concurrent_managed_access: c_int,
    pub compute_preemption_supported: c_int,
    pub can_use_host_pointer_for_registered_mem: c_int,
    pub cooperative_launch: c_int,
    pub cooperative_multi_device_launch: c_int,
    pub shared_mem_per_block_optin: u64,
    pub pageable_memory_access_uses_host_page_tables: c_int,
    pub direct_managed_mem_access_from_host: c_int,
    pub max_blocks_per_multi_processor: c_int,
    pub access_policy_max_window_size: c_int,
    pub reserved_shared_mem_per_block: u64,
    pub host_register_supported: c_int,
    pub sparse_hip_array_supported: c_int,
    pub host_register_read_only_supported: c_int,
    pub timeline_semaphore_interop_supported: c_int,
    pub memory_pools_supported: c_int,
    pub gpu_direct_rdma_supported: c_int,
    pub gpu_direct_rdma_flush_writes_options: c_uint,
    pub gpu_direct_rdma_writes_ordering: c_int,
    pub memory_pool_supported_handle_types: c_uint,
    pub deferred_mapping_hip_array_supported: c_int,
    pub ipc_event_supported: c_int,
    pub cluster_launch: c_int,
    pub unified_function_pointers: c_int,
    pub reserved: [c_int; 63],
    pub hip_reserved: [c_int; 32],
    pub gcn_arch_name: [u8; 256],
    pub max_shared_memory_per_multi_processor: u64,
    pub clock_instruction_rate: c_int,
    pub arch: c_uint,
    pub hdp_mem_flush_cntl: Address,
    pub hdp_reg_flush_cntl: Address,
    pub cooperative_multi_device_unmatched_func: c_int,
    pub cooperative_multi_device_unmatched_grid_dim: c_int,
    pub cooperative_multi_device_unmatched_block_dim: c_int,
    pub cooperative_multi_device_unmatched_shared_mem: c_int,
    pub is_large_bar: c_int,
    pub asic_revision: c_int,
}

/// `hipDeviceProp_tR0000`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct OldProperties {
    pub name: [u8; 256],
    pub total_global_mem: u64,
    pub shared_mem_per_block: u64,
    pub regs_per_block: c_int,
    pub warp_size: c_int,
    pub max_threads_per_block: c_int,
    pub max_threads_dim: [c_int; 3],
    pub max_grid_size: [c_int; 3],
    pub clock_rate: c_int,
    pub memory_clock_rate: c_int,
    pub memory_bus_width: c_int,
    pub total_const_mem: u64,
    pub major: c_int,
    pub minor: c_int,
    pub multi_processor_count: c_int,
    pub l2_cache_size: c_int,
    pub max_threads_per_multi_processor: c_int,
    pub compute_mode: c_int,
    pub clock_instruction_rate: c_int,
    pub arch: c_uint,
    pub concurrent_kernels: c_int,
    pub pci_domain_id: c_int,
    pub pci_bus_id: c_int,
    pub pci_device_id: c_int,
    pub max_shared_memory_per_multi_processor: u64,
    pub is_multi_gpu_board: c_int,
    pub can_map_host_memory: c_int,
    pub gcn_arch: c_int,
    pub gcn_arch_name: [u8; 256],
    pub integrated: c_int,
    pub cooperative_launch: c_int,
    pub cooperative_multi_device_launch: c_int,
    pub max_texture_1d_linear: c_int,
    pub max_texture_1d: c_int,
    pub max_texture_2d: [c_int; 2],
    pub max_texture_3d: [c_int; 3],
    pub hdp_mem_flush_cntl: Address,
    pub hdp_reg_flush_cntl: Address,
    pub mem_pitch: u64,
    pub texture_alignment: u64,
    pub texture_pitch_alignment: u64,
    pub kernel_exec_timeout_enabled: c_int,
    pub ecc_enabled: c_int,
    pub tcc_driver: c_int,
    pub cooperative_multi_device_unmatched_func: c_int,
    pub cooperative_multi_device_unmatched_grid_dim: c_int,
    pub cooperative_multi_device_unmatched_block_dim: c_int,
    pub cooperative_multi_device_unmatched_shared_mem: c_int,
    pub is_large_bar: c_int,
    pub asic_revision: c_int,
    pub managed_memory: c_int,
    pub direct_managed_mem_access_from_host: c_int,
    pub concurrent_managed_access: c_int,
    pub pageable_memory_access: c_int,
    pub pageable_memory_access_uses_host_page_tables: c_int,
}

const _: () = assert!(size_of::<Properties>() == 1472 && size_of::<OldProperties>() == 792);

impl Default for Properties {
    fn default() -> Self {
        // SAFETY: it is made of integers.
        unsafe { std::mem::zeroed() }
    }
}

impl Default for OldProperties {
    fn default() -> Self {
        // SAFETY: it is made of integers.
        unsafe { std::mem::zeroed() }
    }
}

/// A short text as a C string in an array.
fn padded(text: &str) -> [u8; 256] {
    let mut bytes = [0; 256];
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    bytes
}

impl Properties {
    pub(crate) fn of(device: c_int) -> Result<Self> {
        require_device(device)?;
        let gpu = settings()?.gpu;

        Ok(Self {
            name: padded(gpu.product),
            gcn_arch_name: padded(&settings()?.target),
            uuid: *b"wavejit-device-0",
            major: gpu.major,
            minor: gpu.minor,
            arch: ARCHITECTURE_FEATURES,
            pci_bus_id: 3,
            clock_rate: gpu.clock_khz,
            clock_instruction_rate: 1_000_000,

            warp_size: gpu.simd.wave_size as c_int,
            multi_processor_count: gpu.multiprocessors as c_int,
            max_threads_per_block: MAX_BLOCK_THREADS as c_int,
            max_threads_dim: [MAX_BLOCK_THREADS as c_int; 3],
            max_grid_size: MAX_GRID_BLOCKS.map(|blocks| blocks as c_int),
            max_threads_per_multi_processor: MULTIPROCESSOR_THREADS as c_int,
            max_blocks_per_multi_processor: MULTIPROCESSOR_BLOCKS as c_int,
            regs_per_block: gpu.multiprocessor_registers() as c_int,
            regs_per_multiprocessor: gpu.multiprocessor_registers() as c_int,
            shared_mem_per_block: SHARED_BYTES.into(),
            shared_mem_per_block_optin: SHARED_BYTES.into(),
            shared_mem_per_multiprocessor: SHARED_BYTES.into(),
            max_shared_memory_per_multi_processor: SHARED_BYTES.into(),

            total_global_mem: gpu.memory_bytes,
            total_const_mem: i32::MAX as u64,
            mem_pitch: i32::MAX as u64,
            texture_alignment: 256,
            texture_pitch_alignment: 256,
            surface_alignment: 256,
            memory_clock_rate: 1_258_000,
            memory_bus_width: gpu.memory_bus_bits,
            l2_cache_size: gpu.l2_bytes,
            global_l1_cache_supported: 1,
            local_l1_cache_supported: 1,

            async_engine_count: 2,
            device_overlap: 1,
            concurrent_kernels: 1,
            cooperative_launch: 1,
            stream_priorities_supported: 1,
            can_map_host_memory: 1,
            host_register_supported: 1,
            host_native_atomic_supported: 1,
            unified_addressing: 1,
            managed_memory: 1,
            concurrent_managed_access: 1,
            direct_managed_mem_access_from_host: 1,
            memory_pools_supported: 1,
            ..Self::default()
        })
    }
}

impl From<Properties> for OldProperties {
    fn from(new: Properties) -> Self {
        Self {
            name: new.name,
            total_global_mem: new.total_global_mem,
            shared_mem_per_block: new.shared_mem_per_block,
            regs_per_block: new.regs_per_block,
            warp_size: new.warp_size,
            max_threads_per_block: new.max_threads_per_block,
            max_threads_dim: new.max_threads_dim,
            max_grid_size: new.max_grid_size,
            clock_rate: new.clock_rate,
            memory_clock_rate: new.memory_clock_rate,
            memory_bus_width: new.memory_bus_width,
            total_const_mem: new.total_const_mem,
            major: new.major,
            minor: new.minor,
            multi_processor_count: new.multi_processor_count,
            l2_cache_size: new.l2_cache_size,
            max_threads_per_multi_processor: new.max_threads_per_multi_processor,
            clock_instruction_rate: new.clock_instruction_rate,
            arch: new.arch,
            concurrent_kernels: new.concurrent_kernels,
            pci_bus_id: new.pci_bus_id,
            max_shared_memory_per_multi_processor: new.max_shared_memory_per_multi_processor,
            can_map_host_memory: new.can_map_host_memory,
            gcn_arch_name: new.gcn_arch_name,
            cooperative_launch: new.cooperative_launch,
            mem_pitch: new.mem_pitch,
            texture_alignment: new.texture_alignment,
            texture_pitch_alignment: new.texture_pitch_alignment,
            managed_memory: new.managed_memory,
            direct_managed_mem_access_from_host: new.direct_managed_mem_access_from_host,
            concurrent_managed_access: new.concurrent_managed_access,
            ..Self::default()
        }
    }
}

/// The properties of a device, for HIP 6 and 7.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetDevicePropertiesR0600(
    properties: Out<'_, Properties>,
    device: c_int,
) -> Status {
    call(|| properties.set_with(|| Properties::of(device)))
}

/// The properties of a device, in HIP 5's layout.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetDevicePropertiesR0000(
    properties: Out<'_, OldProperties>,
    device: c_int,
) -> Status {
    call(|| properties.set_with(|| Properties::of(device).map(OldProperties::from)))
}

/// HIP 5's name for [`hipGetDevicePropertiesR0000`]. Later headers turn it into the new function's.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetDeviceProperties(
    properties: Out<'_, OldProperties>,
    device: c_int,
) -> Status {
    hipGetDevicePropertiesR0000(properties, device)
}
