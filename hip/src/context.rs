//! Contexts, which programs that came from CUDA's driver API ask for. As in AMD's runtime, a device has just one.

use crate::call::{Out, Result, call, require};
use crate::device::{hipDeviceReset, hipDeviceSynchronize, hipGetDevice, require_device};
use crate::handles::Handle;
use crate::status::Status;
use std::ffi::{c_int, c_uint};

/// The handle of that context.
pub const PRIMARY: Handle = 1 << 47;

fn require_primary(context: Handle) -> Result {
    require(context == PRIMARY, Status::InvalidContext)
}

/// The context of a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipDevicePrimaryCtxRetain(context: Out<'_, Handle>, device: c_int) -> Status {
    call(|| require_device(device).and_then(|()| context.set(PRIMARY)))
}

/// Gives it up. It stays.
#[unsafe(no_mangle)]
pub extern "C" fn hipDevicePrimaryCtxRelease(device: c_int) -> Status {
    call(|| require_device(device))
}

/// Resets a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipDevicePrimaryCtxReset(device: c_int) -> Status {
    match require_device(device) {
        Ok(()) => hipDeviceReset(),
        refusal => call(|| refusal),
    }
}

/// The context has no flags, and is active.
#[unsafe(no_mangle)]
pub extern "C" fn hipDevicePrimaryCtxGetState(
    device: c_int,
    mut flags: Out<'_, c_uint>,
    mut is_active: Out<'_, c_int>,
) -> Status {
    flags.offer(0);
    is_active.offer(1);
    call(|| require_device(device))
}

/// The context of a device.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxCreate(context: Out<'_, Handle>, _flags: c_uint, device: c_int) -> Status {
    hipDevicePrimaryCtxRetain(context, device)
}

/// Gives it up. It stays.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxDestroy(context: Handle) -> Status {
    call(|| require(context == PRIMARY, Status::InvalidValue))
}

/// The thread's context.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxGetCurrent(context: Out<'_, Handle>) -> Status {
    hipDevicePrimaryCtxRetain(context, 0)
}

/// Chooses the thread's context, or none.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxSetCurrent(context: Handle) -> Status {
    call(|| {
        if context == 0 {
            Ok(())
        } else {
            require_primary(context)
        }
    })
}

/// Chooses the thread's context for a while.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxPushCurrent(context: Handle) -> Status {
    call(|| require_primary(context))
}

/// Ends that while.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxPopCurrent(mut context: Out<'_, Handle>) -> Status {
    context.offer(PRIMARY);
    call(|| require_device(0))
}

/// The device of the thread's context.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxGetDevice(device: Out<'_, c_int>) -> Status {
    hipGetDevice(device)
}

/// Waits for all streams.
#[unsafe(no_mangle)]
pub extern "C" fn hipCtxSynchronize() -> Status {
    hipDeviceSynchronize()
}
