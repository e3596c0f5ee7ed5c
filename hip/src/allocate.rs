//! Allocating and freeing device, pinned and managed memory, and registering the program's own.

use crate::allocations::{self, Allocation, Kind};
use crate::call::{Address, Out, Result, call, require};
use crate::call_site::CallSite;
use crate::graph::capture;
use crate::graph::memory_node::GraphMemory;
use crate::settings::settings;
use crate::status::Status;
use crate::{report, runtime, stream};
use std::ffi::{c_uint, c_void};
use wavejit::Loan;

/// `hipMemAttachGlobal`.
pub const ATTACH_GLOBAL: c_uint = 1;
const ATTACH_HOST: c_uint = 2;

/// Makes an allocation of `len` bytes for the function `made_by`. None at all gives a null pointer.
pub(crate) fn allocate(
    kind: Kind,
    len: usize,
    flags: c_uint,
    made_by: &'static str,
) -> Result<Address> {
    let device = runtime::device()?;
    if len == 0 {
        return Ok(0);
    }

    // The host writes the other kinds unseen, so they count as written from the start.
    let buffer = match kind {
        Kind::Device if settings()?.checks.is_some() => device.empty(len),
        Kind::Device => device.zeros(len),
        _ => device.pinned(len),
    };
    let buffer = buffer.map_err(|_| Status::OutOfMemory)?;

    let allocation = Allocation {
        flags,
        ..Allocation::new(kind, buffer.address(), len as u64, CallSite::here(made_by))
    };
    allocations::insert(allocation, Some(buffer))
}

/// Gives the program the result of `allocate`, or a null pointer if that fails.
fn give(mut pointer: Out<'_, Address>, allocate: impl FnOnce() -> Result<Address>) -> Status {
    pointer.offer(0);
    call(|| {
        capture::require_no_strict_capture()?;
        pointer.set_with(allocate)
    })
}

/// Allocates device memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipMalloc(pointer: Out<'_, Address>, bytes: usize) -> Status {
    give(pointer, || allocate(Kind::Device, bytes, 0, "hipMalloc"))
}

/// Allocates device memory, or a signal, which the host can reach too.
#[unsafe(no_mangle)]
pub extern "C" fn hipExtMallocWithFlags(
    pointer: Out<'_, Address>,
    bytes: usize,
    flags: c_uint,
) -> Status {
    const SIGNAL: c_uint = 2;
    const CONTIGUOUS: c_uint = 4;

    give(pointer, || {
        require(
            flags <= CONTIGUOUS && (flags != SIGNAL || bytes == 8),
            Status::InvalidValue,
        )?;
        let kind = if flags == SIGNAL {
            Kind::Pinned
        } else {
            Kind::Device
        };
        allocate(kind, bytes, flags, "hipExtMallocWithFlags")
    })
}

fn allocate_pinned(
    pointer: Out<'_, Address>,
    bytes: usize,
    flags: c_uint,
    made_by: &'static str,
) -> Status {
    const COHERENT_AND_NOT: c_uint = 0xc000_0000;
    const KNOWN: c_uint = 0xf000_0007;

    give(pointer, || {
        let is_valid = flags & !KNOWN == 0 && flags & COHERENT_AND_NOT != COHERENT_AND_NOT;
        require(is_valid, Status::InvalidValue)?;
        allocate(Kind::Pinned, bytes, flags, made_by)
    })
}

/// Allocates pinned memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostMalloc(pointer: Out<'_, Address>, bytes: usize, flags: c_uint) -> Status {
    allocate_pinned(pointer, bytes, flags, "hipHostMalloc")
}

/// Allocates pinned memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostAlloc(pointer: Out<'_, Address>, bytes: usize, flags: c_uint) -> Status {
    allocate_pinned(pointer, bytes, flags, "hipHostAlloc")
}

/// Allocates pinned memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipMallocHost(pointer: Out<'_, Address>, bytes: usize) -> Status {
    allocate_pinned(pointer, bytes, 0, "hipMallocHost")
}

/// Allocates pinned memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemAllocHost(pointer: Out<'_, Address>, bytes: usize) -> Status {
    allocate_pinned(pointer, bytes, 0, "hipMemAllocHost")
}

/// Allocates managed memory, which is pinned memory by another name.
#[unsafe(no_mangle)]
pub extern "C" fn hipMallocManaged(
    pointer: Out<'_, Address>,
    bytes: usize,
    flags: c_uint,
) -> Status {
    give(pointer, || {
        require(
            matches!(flags, ATTACH_GLOBAL | ATTACH_HOST),
            Status::InvalidValue,
        )?;
        allocate(Kind::Managed, bytes, flags, "hipMallocManaged")
    })
}

/// Fails unless `pointer` is the start of an allocation that the program may free.
pub(crate) fn require_freeable(pointer: Address, function: &str) -> Result {
    let Some(history) = allocations::history(pointer) else {
        return Err(Status::InvalidValue);
    };

    let allocation = &history.allocation;
    let why = if history.freed_by.is_some() {
        "it points into"
    } else if allocation.variable.is_some() || matches!(allocation.kind, Kind::Registered(_)) {
        "it cannot free"
    } else if allocation.start != pointer {
        "it is not the start of"
    } else {
        return Ok(());
    };
    report::refusal(|| {
        let allocation = report::describe(&history);
        format!("{function} refused {pointer:#x}: {why} {allocation}")
    });
    Err(Status::InvalidValue)
}

/// As AMD's runtime does, each function frees every kind of allocation, once the device is idle.
fn free(pointer: Address, function: &'static str) -> Status {
    call(|| {
        runtime::device()?;
        if pointer == 0 {
            return Ok(());
        }
        capture::require_no_strict_capture()?;
        require_freeable(pointer, function)?;
        stream::synchronize_device()?;
        match GraphMemory::at(pointer) {
            Some(memory) => memory.release_now(),
            None => allocations::remove(pointer, CallSite::here(function)),
        }
    })
}

/// Frees an allocation.
#[unsafe(no_mangle)]
pub extern "C" fn hipFree(pointer: Address) -> Status {
    free(pointer, "hipFree")
}

/// Frees pinned memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostFree(pointer: Address) -> Status {
    free(pointer, "hipHostFree")
}

/// Frees pinned memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipFreeHost(pointer: Address) -> Status {
    free(pointer, "hipFreeHost")
}

/// Whether the host has pages at all these addresses.
fn is_mapped(start: Address, len: usize) -> bool {
    // SAFETY: neither call changes any memory. An asynchronous `msync` only looks the pages up.
    unsafe {
        let into_page = start % libc::sysconf(libc::_SC_PAGESIZE) as u64;
        let Some(len) = len.checked_add(into_page as usize) else {
            return false;
        };
        libc::msync((start - into_page) as *mut c_void, len, libc::MS_ASYNC) == 0
    }
}

/// Lets kernels reach the program's own memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipHostRegister(host: Address, bytes: usize, flags: c_uint) -> Status {
    // The bit that CUDA has for read-only memory is "coarse-grained" here, so it cannot forbid writes.
    const KNOWN: c_uint = 0x8000_000f;

    call(|| {
        let device = runtime::device()?;
        let is_valid = host != 0 && bytes != 0 && flags & !KNOWN == 0;
        require(is_valid && is_mapped(host, bytes), Status::InvalidValue)?;
        let is_device_memory =
            allocations::find(host).is_some_and(|found| found.host_start().is_none());
        require(!is_device_memory, Status::InvalidValue)?;

        // SAFETY: the program keeps the memory until it has unregistered it, which waits for all work.
        let buffer = unsafe { device.borrow(host as *mut u8, bytes, Loan::ReadWrite, ()) };
        let buffer = buffer.map_err(|_| Status::OutOfMemory)?;

        let made_by = CallSite::here("hipHostRegister");
        let allocation = Allocation {
            flags,
            ..Allocation::new(
                Kind::Registered(host),
                buffer.address(),
                bytes as u64,
                made_by,
            )
        };
        allocations::insert(allocation, Some(buffer)).map(drop)
    })
}

/// Takes the program's memory back from the device, once that is idle.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostUnregister(host: Address) -> Status {
    call(|| {
        require(host != 0, Status::InvalidValue)?;
        let allocation =
            allocations::find(host).filter(|found| found.kind == Kind::Registered(host));
        let allocation = allocation.ok_or(Status::HostMemoryNotRegistered)?;

        // Even on a halted device, since the program may go on to unmap the memory.
        let health = stream::synchronize_device();
        allocations::remove(allocation.start, CallSite::here("hipHostUnregister"))?;
        health
    })
}

/// The free and the total bytes of device memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemGetInfo(mut free: Out<'_, u64>, mut total: Out<'_, u64>) -> Status {
    call(|| {
        let capacity = settings()?.gpu.memory_bytes;
        free.offer(capacity - allocations::device_bytes());
        total.offer(capacity);
        Ok(())
    })
}
