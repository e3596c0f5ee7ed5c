//! What a program can ask about a kernel: its attributes, and how many of its blocks the GPU holds at once.

use crate::call::{Address, Out, Result, call, require};
use crate::code::Function;
use crate::device::{require_bank_width, require_cache_preference};
use crate::fat_binary::function_at;
use crate::gpu::{SHARED_BYTES, blocks_per_multiprocessor};
use crate::handles::{Handle, lock};
use crate::settings::settings;
use crate::status::Status;
use std::ffi::{c_int, c_uint};
use std::sync::Arc;

/// `hipOccupancyDisableCachingOverride`, the only flag. It changes nothing on AMD's GPUs.
const DISABLE_CACHING_OVERRIDE: c_uint = 1;

// `hipFuncAttribute`, whose two numbers `hipFunction_attribute` shares.
const MAX_DYNAMIC_SHARED_BYTES: c_uint = 8;
const PREFERRED_CARVEOUT: c_uint = 9;

/// What the program has set for a kernel. As in AMD's runtime, launches do not depend on it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Preferences {
    max_dynamic_shared_bytes: Option<c_int>,
    carveout_percent: c_int,
}

/// `hipFuncAttributes`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct FunctionAttributes {
    pub binary_version: c_int,
    pub cache_mode: c_int,
    pub constant_bytes: usize,
    pub local_bytes: usize,
    pub max_dynamic_shared_bytes: c_int,
    pub max_block_threads: c_int,
    pub registers: c_int,
    pub preferred_carveout: c_int,
    pub ptx_version: c_int,
    pub shared_bytes: usize,
}

impl FunctionAttributes {
    fn of(function: &Function) -> Result<Self> {
        let gpu = settings()?.gpu;
        let resources = &function.loaded()?.resources;
        let preferences = *lock(&function.preferences);
        let version = gpu.major * 10 + gpu.minor;

        Ok(Self {
            binary_version: version,
            cache_mode: 0,
            constant_bytes: 0,
            local_bytes: resources.private_bytes as usize,
            max_dynamic_shared_bytes: preferences
                .max_dynamic_shared_bytes
                .unwrap_or(spare_shared_bytes(function)?),
            max_block_threads: resources.max_workgroup_items as c_int,
            registers: resources.vector_registers as c_int,
            preferred_carveout: preferences.carveout_percent,
            ptx_version: version,
            shared_bytes: resources.group_bytes as usize,
        })
    }
}

/// The shared memory that a launch can add to the kernel's own.
fn spare_shared_bytes(function: &Function) -> Result<c_int> {
    Ok(SHARED_BYTES.saturating_sub(function.loaded()?.resources.group_bytes) as c_int)
}

/// The kernel that a stub or a `hipFunction_t` stands for. Programs give either where HIP takes a `void *`.
pub(crate) fn function_named_by(name: Address) -> Result<Arc<Function>> {
    Function::get(name).or_else(|_| function_at(name))
}

/// All of a kernel's attributes.
#[unsafe(no_mangle)]
pub extern "C" fn hipFuncGetAttributes(
    attributes: Out<'_, FunctionAttributes>,
    function: Address,
) -> Status {
    call(|| attributes.set_with(|| FunctionAttributes::of(&*function_named_by(function)?)))
}

/// One attribute of a module's kernel.
#[unsafe(no_mangle)]
pub extern "C" fn hipFuncGetAttribute(
    value: Out<'_, c_int>,
    attribute: c_uint,
    function: Handle,
) -> Status {
    call(|| {
        value.set_with(|| {
            let all = FunctionAttributes::of(&*Function::get(function)?)?;
            // In the order of `hipFunction_attribute`.
            let values = [
                all.max_block_threads,
                all.shared_bytes as c_int,
                all.constant_bytes as c_int,
                all.local_bytes as c_int,
                all.registers,
                all.ptx_version,
                all.binary_version,
                all.cache_mode,
                all.max_dynamic_shared_bytes,
                all.preferred_carveout,
            ];
            values
                .get(attribute as usize)
                .copied()
                .ok_or(Status::InvalidValue)
        })
    })
}

/// Sets the most dynamic shared memory that a kernel wants, or the share of the cache that it prefers for it.
#[unsafe(no_mangle)]
pub extern "C" fn hipFuncSetAttribute(
    function: Address,
    attribute: c_uint,
    value: c_int,
) -> Status {
    call(|| {
        let function = function_named_by(function)?;
        let spare = spare_shared_bytes(&function)?;
        let mut preferences = lock(&function.preferences);
        match attribute {
            MAX_DYNAMIC_SHARED_BYTES if (0..=spare).contains(&value) => {
                preferences.max_dynamic_shared_bytes = Some(value)
            }
            PREFERRED_CARVEOUT if (-1..=100).contains(&value) => {
                preferences.carveout_percent = value
            }
            _ => return Err(Status::InvalidValue),
        }
        Ok(())
    })
}

/// [`hipDeviceSetCacheConfig`](crate::device::hipDeviceSetCacheConfig) for one kernel.
#[unsafe(no_mangle)]
pub extern "C" fn hipFuncSetCacheConfig(function: Address, preference: c_uint) -> Status {
    call(|| function_named_by(function).and(require_cache_preference(preference)))
}

/// [`hipDeviceSetSharedMemConfig`](crate::device::hipDeviceSetSharedMemConfig) for one kernel.
#[unsafe(no_mangle)]
pub extern "C" fn hipFuncSetSharedMemConfig(function: Address, width: c_uint) -> Status {
    call(|| function_named_by(function).and(require_bank_width(width)))
}

fn active_blocks(
    blocks: Out<'_, c_int>,
    function: Address,
    threads: c_int,
    shared_bytes: u64,
    flags: c_uint,
) -> Status {
    call(|| {
        blocks.set_with(|| {
            let function = function_named_by(function)?;
            require(
                threads > 0 && flags <= DISABLE_CACHING_OVERRIDE,
                Status::InvalidValue,
            )?;
            let kernel = function.loaded()?.runnable()?;
            let gpu = settings()?.gpu;
            Ok(blocks_per_multiprocessor(gpu, &kernel, threads as u32, shared_bytes) as c_int)
        })
    })
}

/// Finds the largest block with which a multiprocessor holds the most threads, and the grid that then fills the GPU.
fn best_block(
    grid: Out<'_, c_int>,
    block: Out<'_, c_int>,
    function: Address,
    shared_bytes: u64,
    limit: c_int,
    flags: c_uint,
) -> Status {
    call(|| {
        let are_given = !grid.is_null() && !block.is_null() && function != 0;
        require(
            are_given && limit >= 0 && flags <= DISABLE_CACHING_OVERRIDE,
            Status::InvalidValue,
        )?;
        let gpu = settings()?.gpu;
        let function = function_named_by(function)?;
        let kernel = function.loaded()?.runnable()?;
        let resources = kernel.resources();

        let most = match limit as u32 {
            0 => resources.max_workgroup_items,
            limit => limit.min(resources.max_workgroup_items),
        };
        let wave_size = resources.wave_size.unwrap_or(gpu.simd.wave_size);
        let sizes = (1..=most.div_ceil(wave_size)).map(|waves| most.min(waves * wave_size));

        // Of equals, `max_by_key` takes the last.
        let blocks_of = |threads| blocks_per_multiprocessor(gpu, &kernel, threads, shared_bytes);
        let best = sizes
            .filter(|&threads| blocks_of(threads) > 0)
            .max_by_key(|&threads| threads * blocks_of(threads));
        let best = best.unwrap_or(0);

        grid.set((blocks_of(best) * gpu.multiprocessors) as c_int)?;
        block.set(best as c_int)
    })
}

macro_rules! active_blocks_functions {
    ($($name:ident($($parameter:ident)?) with $flags:expr;)*) => {$(
        /// How many blocks of a kernel one multiprocessor holds. It is 0 if such a block cannot be launched.
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(
            blocks: Out<'_, c_int>, function: Address, threads: c_int, shared_bytes: u64, $($parameter: c_uint)?
        ) -> Status {
            active_blocks(blocks, function, threads, shared_bytes, $flags)
        }
    )*};
}

active_blocks_functions! {
    hipOccupancyMaxActiveBlocksPerMultiprocessor() with 0;
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(flags) with flags;
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor() with 0;
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(flags) with flags;
}

macro_rules! best_block_functions {
    ($($name:ident($($parameter:ident)?) with $flags:expr;)*) => {$(
        /// The block, of at most `limit` threads unless that is 0, and the smallest grid that fill the GPU best.
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(
            grid: Out<'_, c_int>, block: Out<'_, c_int>, function: Address, shared_bytes: u64, limit: c_int,
            $($parameter: c_uint)?
        ) -> Status {
            best_block(grid, block, function, shared_bytes, limit, $flags)
        }
    )*};
}

best_block_functions! {
    hipOccupancyMaxPotentialBlockSize() with 0;
    hipModuleOccupancyMaxPotentialBlockSize() with 0;
    hipModuleOccupancyMaxPotentialBlockSizeWithFlags(flags) with flags;
}
