//! Advice about managed memory, and prefetching it. No page ever moves, so both are only kept to be read back.

use crate::allocations::{self, Allocation, Kind};
use crate::call::{Address, Result, call, require, slice_at};
use crate::device::require_device;
use crate::handles::{Handle, lock};
use crate::pool::Location;
use crate::status::Status;
use crate::stream::Stream;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::sync::Arc;

/// Advice applies to whole pages.
const PAGE_BYTES: u64 = 4096;

/// `hipCpuDeviceId`.
pub const CPU: c_int = -1;
/// `hipInvalidDeviceId`.
pub const NOWHERE: c_int = -2;

// `hipMemoryAdvise`.
const SET_READ_MOSTLY: c_uint = 1;
const UNSET_READ_MOSTLY: c_uint = 2;
const SET_PREFERRED_LOCATION: c_uint = 3;
const UNSET_PREFERRED_LOCATION: c_uint = 4;
const SET_ACCESSED_BY: c_uint = 5;
const UNSET_ACCESSED_BY: c_uint = 6;
const SET_COARSE_GRAIN: c_uint = 100;
const UNSET_COARSE_GRAIN: c_uint = 101;

// `hipMemRangeAttribute`.
const READ_MOSTLY: c_uint = 1;
const PREFERRED_LOCATION: c_uint = 2;
const ACCESSED_BY: c_uint = 3;
const LAST_PREFETCH_LOCATION: c_uint = 4;
const COHERENCY_MODE: c_uint = 100;

// `hipMemRangeCoherencyMode`.
const FINE_GRAIN: c_int = 0;
const COARSE_GRAIN: c_int = 1;
const MIXED_GRAIN: c_int = 2;

#[derive(Clone, Copy, Default)]
struct Hints {
    is_read_mostly: bool,
    is_coarse: bool,
    is_accessed_by_device: bool,
    is_accessed_by_cpu: bool,
    preferred: Option<c_int>,
    prefetched: Option<c_int>,
}

/// The hints for one allocation. Each entry holds from its page up to the next entry's.
#[derive(Default)]
pub(crate) struct Advice(BTreeMap<u64, Hints>);

impl Advice {
    fn at(&self, page: u64) -> Hints {
        self.0
            .range(..=page)
            .next_back()
            .map(|(_, hints)| *hints)
            .unwrap_or_default()
    }
}

/// Some pages of one allocation.
struct Pages {
    allocation: Arc<Allocation>,
    numbers: Range<u64>,
}

impl Pages {
    fn holding(address: Address, len: u64) -> Result<Self> {
        let allocation = allocations::find(address).ok_or(Status::InvalidValue)?;
        let offset = allocation.offset_of(address).ok_or(Status::InvalidValue)?;
        require(
            len > 0 && len <= allocation.len - offset,
            Status::InvalidValue,
        )?;

        let numbers = offset / PAGE_BYTES..(offset + len).div_ceil(PAGE_BYTES);
        Ok(Self {
            allocation,
            numbers,
        })
    }

    fn change(&self, change: impl Fn(&mut Hints)) {
        let mut advice = lock(&self.allocation.advice);
        for edge in [self.numbers.start, self.numbers.end] {
            let hints = advice.at(edge);
            advice.0.insert(edge, hints);
        }
        advice
            .0
            .range_mut(self.numbers.clone())
            .for_each(|(_, hints)| change(hints));
    }

    /// A hint, if it is the same for all the pages.
    fn common<T: PartialEq>(&self, hint: impl Fn(Hints) -> T) -> Option<T> {
        let advice = lock(&self.allocation.advice);
        let first = hint(advice.at(self.numbers.start));
        let is_common = advice
            .0
            .range(self.numbers.clone())
            .all(|(_, hints)| hint(*hints) == first);
        is_common.then_some(first)
    }

    fn all(&self, hint: impl Fn(Hints) -> bool) -> bool {
        self.common(hint) == Some(true)
    }

    fn grain(&self) -> c_int {
        const FINE_GRAINED_DEVICE_MEMORY: c_uint = 0x1;
        const NON_COHERENT_HOST_MEMORY: c_uint = 0x8000_0000;

        let Allocation { kind, flags, .. } = *self.allocation;
        let is_coarse = match kind {
            Kind::Device | Kind::Variable => Some(flags & FINE_GRAINED_DEVICE_MEMORY == 0),
            Kind::Pinned if flags & NON_COHERENT_HOST_MEMORY != 0 => Some(true),
            _ => self.common(|hints| hints.is_coarse),
        };
        match is_coarse {
            Some(true) => COARSE_GRAIN,
            Some(false) => FINE_GRAIN,
            None => MIXED_GRAIN,
        }
    }

    /// The numbers that make up an attribute. Only the list of devices may have other than one.
    fn attribute(&self, attribute: c_uint) -> Result<Vec<c_int>> {
        let is_shared = self.allocation.host_start().is_some();
        require(
            is_shared || attribute == COHERENCY_MODE,
            Status::InvalidValue,
        )?;

        Ok(match attribute {
            READ_MOSTLY => vec![self.all(|hints| hints.is_read_mostly).into()],
            PREFERRED_LOCATION => vec![
                self.common(|hints| hints.preferred)
                    .flatten()
                    .unwrap_or(NOWHERE),
            ],
            LAST_PREFETCH_LOCATION => vec![
                self.common(|hints| hints.prefetched)
                    .flatten()
                    .unwrap_or(NOWHERE),
            ],
            COHERENCY_MODE => vec![self.grain()],
            ACCESSED_BY => {
                let device = self.all(|hints| hints.is_accessed_by_device).then_some(0);
                let cpu = self.all(|hints| hints.is_accessed_by_cpu).then_some(CPU);
                device.into_iter().chain(cpu).collect()
            }
            _ => return Err(Status::InvalidValue),
        })
    }

    /// # Safety
    /// `data` is null or has room for `bytes`.
    unsafe fn give(&self, attribute: c_uint, data: *mut c_int, bytes: usize) -> Result {
        let places = bytes / size_of::<c_int>();
        let fits = places == 1 || (places > 1 && attribute == ACCESSED_BY);
        require(
            !data.is_null() && fits && bytes.is_multiple_of(size_of::<c_int>()),
            Status::InvalidValue,
        )?;

        let numbers = self.attribute(attribute)?;
        for index in 0..places {
            // SAFETY: the caller's promise.
            unsafe {
                data.add(index)
                    .write_unaligned(numbers.get(index).copied().unwrap_or(NOWHERE))
            };
        }
        Ok(())
    }
}

fn require_processor(device: c_int) -> Result {
    if device == CPU {
        Ok(())
    } else {
        require_device(device)
    }
}

/// The device that a location stands for. All the kinds after the device's are parts of the host.
fn processor_at(location: Location) -> Result<c_int> {
    match location.kind {
        1 => require_device(location.id).map(|()| location.id),
        2..=4 => Ok(CPU),
        _ => Err(Status::InvalidValue),
    }
}

/// Takes advice about some managed memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemAdvise(
    address: Address,
    len: u64,
    advice: c_uint,
    device: c_int,
) -> Status {
    call(|| {
        let pages = Pages::holding(address, len)?;
        if matches!(
            advice,
            SET_PREFERRED_LOCATION | SET_ACCESSED_BY | UNSET_ACCESSED_BY
        ) {
            require_processor(device)?;
        }

        let is_set = matches!(
            advice,
            SET_READ_MOSTLY | SET_PREFERRED_LOCATION | SET_ACCESSED_BY | SET_COARSE_GRAIN
        );
        match advice {
            SET_READ_MOSTLY | UNSET_READ_MOSTLY => {
                pages.change(|hints| hints.is_read_mostly = is_set)
            }
            SET_PREFERRED_LOCATION | UNSET_PREFERRED_LOCATION => {
                pages.change(|hints| hints.preferred = is_set.then_some(device))
            }
            SET_ACCESSED_BY | UNSET_ACCESSED_BY if device == CPU => {
                pages.change(|hints| hints.is_accessed_by_cpu = is_set)
            }
            SET_ACCESSED_BY | UNSET_ACCESSED_BY => {
                pages.change(|hints| hints.is_accessed_by_device = is_set)
            }
            SET_COARSE_GRAIN | UNSET_COARSE_GRAIN => pages.change(|hints| hints.is_coarse = is_set),
            _ => return Err(Status::InvalidValue),
        }
        Ok(())
    })
}

/// [`hipMemAdvise`], with a location for a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemAdvise_v2(
    address: Address,
    len: u64,
    advice: c_uint,
    location: Location,
) -> Status {
    hipMemAdvise(
        address,
        len,
        advice,
        processor_at(location).unwrap_or(NOWHERE),
    )
}

fn prefetch(address: Address, len: u64, device: c_int, stream: Handle) -> Result {
    let pages = Pages::holding(address, len)?;
    require_processor(device)?;
    Stream::get(stream)?;
    pages.change(|hints| hints.prefetched = Some(device));
    Ok(())
}

/// Notes where some managed memory is wanted next.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPrefetchAsync(
    address: Address,
    len: u64,
    device: c_int,
    stream: Handle,
) -> Status {
    call(|| prefetch(address, len, device, stream))
}

/// [`hipMemPrefetchAsync`], with a location for a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPrefetchAsync_v2(
    address: Address,
    len: u64,
    location: Location,
    flags: c_uint,
    stream: Handle,
) -> Status {
    call(|| {
        require(flags == 0, Status::InvalidValue)?;
        prefetch(address, len, processor_at(location)?, stream)
    })
}

/// What has been advised for all of some memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemRangeGetAttribute(
    data: *mut c_int,
    bytes: usize,
    attribute: c_uint,
    address: Address,
    len: u64,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { Pages::holding(address, len)?.give(attribute, data, bytes) })
}

/// [`hipMemRangeGetAttribute`] for several attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemRangeGetAttributes(
    data: *const *mut c_int,
    bytes: *const usize,
    attributes: *const c_uint,
    count: usize,
    address: Address,
    len: u64,
) -> Status {
    call(|| {
        require(count > 0, Status::InvalidValue)?;
        let pages = Pages::holding(address, len)?;
        // SAFETY: the program gives that many of each, and room for each attribute.
        unsafe {
            let (data, bytes) = (slice_at(data, count)?, slice_at(bytes, count)?);
            for (index, &attribute) in slice_at(attributes, count)?.iter().enumerate() {
                pages.give(attribute, data[index], bytes[index])?;
            }
        }
        Ok(())
    })
}

/// Says which streams will use a managed allocation. All of them, and the host, always can.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamAttachMemAsync(
    stream: Handle,
    address: Address,
    len: u64,
    flags: c_uint,
) -> Status {
    const ATTACH_SINGLE: c_uint = 4;

    call(|| {
        Stream::get(stream)?;
        let is_known = flags.is_power_of_two() && flags <= ATTACH_SINGLE;
        require(
            is_known && (flags != ATTACH_SINGLE || stream != 0),
            Status::InvalidValue,
        )?;

        let allocation = allocations::find(address).filter(|found| found.kind == Kind::Managed);
        require(
            allocation.is_some_and(|found| len == 0 || len == found.len),
            Status::InvalidValue,
        )
    })
}
