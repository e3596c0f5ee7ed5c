//! The one device: choosing it, naming it, its settings, waiting for it, and resetting it.

use crate::call::{Address, Out, Result, call, name_at, require};
use crate::call_site::CallSite;
use crate::graph::{capture, memory_node};
use crate::properties::Properties;
use crate::settings::settings;
use crate::status::Status;
use crate::{allocations, event, loader, runtime, scheduler, stream};
use std::ffi::{c_char, c_int, c_uint};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// `hipDeviceScheduleMask`. The choice is only read back.
const SCHEDULE_MASK: c_uint = 0x7;
static SCHEDULE: AtomicU32 = AtomicU32::new(0);

/// `hipLimitStackSize`.
const STACK: c_uint = 0;
/// What a kernel with a dynamic stack has as it is loaded.
const DEFAULT_STACK_BYTES: usize = 16 << 10;
/// AMD's runtime allows no more.
const MAX_STACK_BYTES: usize = 128 << 10;

/// By `hipLimit_t`: a thread's stack, the `printf` buffer, and the heap. The last two are only read back.
static LIMITS: [AtomicUsize; 3] = [
    AtomicUsize::new(DEFAULT_STACK_BYTES),
    AtomicUsize::new(1 << 20),
    AtomicUsize::new(8 << 20),
];

/// Fails unless `device` is the number of the device.
pub(crate) fn require_device(device: c_int) -> Result {
    settings()?;
    require(device == 0, Status::InvalidDevice)
}

/// Checks that there is a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipInit(flags: c_uint) -> Status {
    call(|| require_device(0).and(require(flags == 0, Status::InvalidValue)))
}

/// The release that the library stands in for, as major × 10⁷ + minor × 10⁵ + patch.
#[unsafe(no_mangle)]
pub extern "C" fn hipRuntimeGetVersion(version: Out<'_, c_int>) -> Status {
    call(|| {
        version.set(match loader::major_version() {
            5 => 50_700_000,
            7 => 70_100_000,
            _ => 60_400_000,
        })
    })
}

/// [`hipRuntimeGetVersion`].
#[unsafe(no_mangle)]
pub extern "C" fn hipDriverGetVersion(version: Out<'_, c_int>) -> Status {
    hipRuntimeGetVersion(version)
}

/// How many devices there are.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetDeviceCount(count: Out<'_, c_int>) -> Status {
    call(|| count.set(settings().is_ok().into()).and(require_device(0)))
}

/// The thread's device.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetDevice(device: Out<'_, c_int>) -> Status {
    hipDeviceGet(device, 0)
}

/// Chooses the thread's device.
#[unsafe(no_mangle)]
pub extern "C" fn hipSetDevice(device: c_int) -> Status {
    call(|| require_device(device))
}

/// The device with a number.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGet(device: Out<'_, c_int>, ordinal: c_int) -> Status {
    call(|| device.set_with(|| require_device(ordinal).map(|()| 0)))
}

macro_rules! choose_device {
    ($($name:ident),*) => {$(
        /// The device that comes closest to some properties.
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(device: Out<'_, c_int>, properties: Address) -> Status {
            call(|| device.set_with(|| require(properties != 0, Status::InvalidValue).map(|()| 0)))
        }
    )*};
}
choose_device!(hipChooseDevice, hipChooseDeviceR0000, hipChooseDeviceR0600);

/// Writes as much of `text` as fits in a C string of `room` bytes.
///
/// # Safety
/// `to` is null or has that room.
unsafe fn write_text(to: *mut c_char, room: c_int, text: &str) -> Result {
    require(!to.is_null() && room > 0, Status::InvalidValue)?;
    let len = text.len().min(room as usize - 1);
    // SAFETY: the caller's promise.
    unsafe {
        to.copy_from_nonoverlapping(text.as_ptr().cast(), len);
        to.add(len).write(0);
    }
    Ok(())
}

/// The name of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGetName(name: *mut c_char, room: c_int, device: c_int) -> Status {
    call(|| {
        require_device(device)?;
        // SAFETY: the program's promise.
        unsafe { write_text(name, room, settings()?.gpu.product) }
    })
}

fn bus_id(device: c_int) -> Result<String> {
    Ok(format!(
        "0000:{:02x}:00.0",
        Properties::of(device)?.pci_bus_id
    ))
}

/// Where a device is on the bus.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGetPCIBusId(
    text: *mut c_char,
    room: c_int,
    device: c_int,
) -> Status {
    call(|| {
        let id = bus_id(device)?;
        // SAFETY: the program's promise.
        unsafe { write_text(text, room, &id) }?;
        require(room as usize > id.len(), Status::InvalidValue)
    })
}

/// The device at a place on the bus.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGetByPCIBusId(
    device: Out<'_, c_int>,
    text: *const c_char,
) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let text = unsafe { name_at(text) }?;
        require(
            text.to_bytes() == bus_id(0)?.as_bytes(),
            Status::InvalidValue,
        )?;
        device.set(0)
    })
}

/// The UUID of a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetUuid(uuid: Out<'_, [u8; 16]>, device: c_int) -> Status {
    call(|| uuid.set(Properties::of(device)?.uuid))
}

/// The bytes of a device's memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceTotalMem(bytes: Out<'_, u64>, device: c_int) -> Status {
    call(|| bytes.set(Properties::of(device)?.total_global_mem))
}

/// The first two parts of the number in a GPU's name.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceComputeCapability(
    major: Out<'_, c_int>,
    minor: Out<'_, c_int>,
    device: c_int,
) -> Status {
    call(|| {
        let properties = Properties::of(device)?;
        major.set(properties.major)?;
        minor.set(properties.minor)
    })
}

/// Chooses how threads wait.
#[unsafe(no_mangle)]
pub extern "C" fn hipSetDeviceFlags(flags: c_uint) -> Status {
    const KNOWN: c_uint = 0x1f;
    call(|| {
        let schedule = flags & SCHEDULE_MASK;
        require(
            flags & !KNOWN == 0 && schedule.count_ones() <= 1,
            Status::InvalidValue,
        )?;
        SCHEDULE.store(schedule, Relaxed);
        Ok(())
    })
}

/// That choice.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetDeviceFlags(flags: Out<'_, c_uint>) -> Status {
    call(|| flags.set(SCHEDULE.load(Relaxed)))
}

fn limit(which: c_uint) -> Result<&'static AtomicUsize> {
    LIMITS.get(which as usize).ok_or(Status::InvalidValue)
}

/// One of the device's limits.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetLimit(value: Out<'_, usize>, which: c_uint) -> Status {
    call(|| value.set(limit(which)?.load(Relaxed)))
}

/// Sets one of the device's limits.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetLimit(which: c_uint, value: usize) -> Status {
    call(|| {
        require(
            which != STACK || value <= MAX_STACK_BYTES,
            Status::InvalidValue,
        )?;
        limit(which).map(|limit| limit.store(value, Relaxed))
    })
}

/// The stack that the program has chosen for a thread, unless that is the default.
pub(crate) fn stack_bytes() -> Option<u32> {
    let bytes = LIMITS[STACK as usize].load(Relaxed);
    (bytes != DEFAULT_STACK_BYTES).then_some(bytes as u32)
}

/// Takes a preference between cache and shared memory. AMD's GPUs have no such choice.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetCacheConfig(preference: c_uint) -> Status {
    call(|| require_cache_preference(preference))
}

pub(crate) fn require_cache_preference(preference: c_uint) -> Result {
    const PREFER_EQUAL: c_uint = 3;
    require(preference <= PREFER_EQUAL, Status::InvalidValue)
}

/// There is no preference.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetCacheConfig(preference: Out<'_, c_uint>) -> Status {
    call(|| preference.set(0))
}

/// Takes a width for the banks of shared memory. AMD's GPUs have no such choice.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetSharedMemConfig(width: c_uint) -> Status {
    call(|| require_bank_width(width))
}

pub(crate) fn require_bank_width(width: c_uint) -> Result {
    const EIGHT_BYTES: c_uint = 2;
    require(width <= EIGHT_BYTES, Status::InvalidValue)
}

/// Banks are four bytes wide.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetSharedMemConfig(width: Out<'_, c_uint>) -> Status {
    const FOUR_BYTES: c_uint = 1;
    call(|| width.set(FOUR_BYTES))
}

/// Waits for all streams.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSynchronize() -> Status {
    call(|| {
        capture::require_no_strict_capture()?;
        stream::synchronize_device()
    })
}

/// Frees all memory, streams and events, and lets a device that has faulted work again. Code stays loaded.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceReset() -> Status {
    call(|| {
        scheduler::finish_all();
        stream::STREAMS.clear();
        event::EVENTS.clear();
        allocations::remove_all(&CallSite::here("hipDeviceReset"));
        SCHEDULE.store(0, Relaxed);
        capture::reset();
        memory_node::reset();
        runtime::resume();
        Ok(())
    })
}
