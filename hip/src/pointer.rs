//! What a program can ask about a pointer.

use crate::allocations::{self, Allocation, Kind};
use crate::call::{Address, Out, Result, call, require};
use crate::status::Status;
use crate::{context, loader};
use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;

/// `hipPointerAttribute_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct PointerAttributes {
    pub memory_type: c_uint,
    pub device: c_int,
    pub device_pointer: Address,
    pub host_pointer: Address,
    pub is_managed: c_int,
    pub allocation_flags: c_uint,
}

/// `hipInvalidDeviceId`.
const NO_DEVICE: c_int = -2;

/// `hipMemoryType`, which HIP 6 renumbered.
fn memory_type(kind: Kind) -> c_uint {
    let is_old = loader::major_version() < 6;
    match kind {
        Kind::Device | Kind::Variable if is_old => 1,
        _ if is_old => 0,
        Kind::Pinned | Kind::Registered(_) => 1,
        Kind::Device | Kind::Variable => 2,
        Kind::Managed => 3,
    }
}

fn allocation_at(pointer: Address) -> Result<Arc<Allocation>> {
    allocations::find(pointer).ok_or(Status::InvalidValue)
}

fn attributes_of(allocation: &Allocation, pointer: Address) -> PointerAttributes {
    let offset = allocation.offset_of(pointer).unwrap_or(0);
    PointerAttributes {
        memory_type: memory_type(allocation.kind),
        device: 0,
        device_pointer: allocation.start + offset,
        host_pointer: allocation.host_start().map_or(0, |start| start + offset),
        is_managed: (allocation.kind == Kind::Managed).into(),
        allocation_flags: allocation.flags,
    }
}

/// The kind and the addresses of a pointer's memory. From HIP 6, unknown memory is "unregistered" and no error.
#[unsafe(no_mangle)]
pub extern "C" fn hipPointerGetAttributes(
    attributes: Out<'_, PointerAttributes>,
    pointer: Address,
) -> Status {
    call(|| match allocations::find(pointer) {
        Some(allocation) => attributes.set(attributes_of(&allocation, pointer)),
        None if pointer == 0 || loader::major_version() < 6 => Err(Status::InvalidValue),
        None => attributes.set(PointerAttributes {
            device: NO_DEVICE,
            ..PointerAttributes::default()
        }),
    })
}

// `hipPointer_attribute`.
const CONTEXT: c_uint = 1;
const MEMORY_TYPE: c_uint = 2;
const DEVICE_POINTER: c_uint = 3;
const HOST_POINTER: c_uint = 4;
const SYNC_MEMOPS: c_uint = 6;
const BUFFER_ID: c_uint = 7;
const IS_MANAGED: c_uint = 8;
const DEVICE_ORDINAL: c_uint = 9;
const RANGE_START: c_uint = 11;
const RANGE_SIZE: c_uint = 12;
const MAPPED: c_uint = 13;
const ACCESS_FLAGS: c_uint = 16;
const LAST_ATTRIBUTE: c_uint = 17;

/// The value of an attribute, in the width that the program has room for.
enum Value {
    Narrow(u32),
    Wide(u64),
}

fn attribute_of(pointer: Address, attribute: c_uint) -> Result<Value> {
    require(
        (CONTEXT..=LAST_ATTRIBUTE).contains(&attribute),
        Status::InvalidValue,
    )?;
    let allocation = allocation_at(pointer)?;
    let all = attributes_of(&allocation, pointer);

    Ok(match attribute {
        CONTEXT => Value::Wide(context::PRIMARY),
        MEMORY_TYPE => Value::Narrow(all.memory_type),
        DEVICE_POINTER => Value::Wide(all.device_pointer),
        HOST_POINTER if all.host_pointer == 0 => return Err(Status::InvalidValue),
        HOST_POINTER => Value::Wide(all.host_pointer),
        // AMD's runtime writes only 32 bits of these, and programs are written for that.
        BUFFER_ID => Value::Narrow(allocation.id as u32),
        RANGE_SIZE if allocation.len <= u32::MAX.into() => Value::Narrow(allocation.len as u32),
        RANGE_SIZE => Value::Wide(allocation.len),
        IS_MANAGED => Value::Narrow(all.is_managed as u32),
        DEVICE_ORDINAL | SYNC_MEMOPS => Value::Narrow(0),
        RANGE_START => Value::Wide(allocation.start_for(pointer)),
        MAPPED => Value::Narrow(1),
        ACCESS_FLAGS => Value::Narrow(all.allocation_flags),
        _ => return Err(Status::NotSupported),
    })
}

/// # Safety
/// `data` is null or has room for the attribute.
unsafe fn write_attribute(data: *mut c_void, attribute: c_uint, pointer: Address) -> Result {
    require(!data.is_null(), Status::InvalidValue)?;
    // SAFETY: the caller's promise.
    unsafe {
        match attribute_of(pointer, attribute)? {
            Value::Narrow(value) => data.cast::<u32>().write_unaligned(value),
            Value::Wide(value) => data.cast::<u64>().write_unaligned(value),
        }
    }
    Ok(())
}

/// One attribute of a pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipPointerGetAttribute(
    data: *mut c_void,
    attribute: c_uint,
    pointer: Address,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { write_attribute(data, attribute, pointer) })
}

/// Several attributes of a pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvPointerGetAttributes(
    count: c_uint,
    attributes: *const c_uint,
    data: *const *mut c_void,
    pointer: Address,
) -> Status {
    call(|| {
        require(
            count > 0 && !attributes.is_null() && !data.is_null(),
            Status::InvalidValue,
        )?;
        // SAFETY: the program gives `count` attributes, and room for each.
        (0..count as usize)
            .try_for_each(|n| unsafe { write_attribute(*data.add(n), *attributes.add(n), pointer) })
    })
}

/// The device's address for pinned or registered memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostGetDevicePointer(
    device_pointer: Out<'_, Address>,
    host: Address,
    flags: c_uint,
) -> Status {
    call(|| {
        require(flags == 0, Status::InvalidValue)?;
        device_pointer.set(attributes_of(&*allocation_at(host)?, host).device_pointer)
    })
}

/// The flags that pinned memory was allocated with.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostGetFlags(flags: Out<'_, c_uint>, host: Address) -> Status {
    call(|| {
        let allocation = allocation_at(host)?;
        require(allocation.kind == Kind::Pinned, Status::InvalidValue)?;
        flags.set(allocation.flags)
    })
}

/// The start and the size of the allocation that a pointer points into.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemGetAddressRange(
    mut start: Out<'_, Address>,
    mut bytes: Out<'_, u64>,
    pointer: Address,
) -> Status {
    call(|| {
        let allocation = allocations::find(pointer).ok_or(Status::NotFound)?;
        start.offer(allocation.start_for(pointer));
        bytes.offer(allocation.len);
        Ok(())
    })
}

/// The size of the allocation that a pointer points into.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPtrGetInfo(pointer: Address, bytes: Out<'_, u64>) -> Status {
    call(|| match pointer {
        0 => bytes.set(0),
        _ => bytes.set(allocation_at(pointer)?.len),
    })
}
