//! Work in a stream that is neither a kernel nor a copy: callbacks, and writing or awaiting a value in memory.

use crate::allocations;
use crate::call::{Address, Result, call, require};
use crate::graph::capture;
use crate::graph::work::Work;
use crate::handles::Handle;
use crate::operation::Operation;
use crate::runtime;
use crate::status::Status;
use crate::stream::{Placement, Stream, per_thread_twins};
use std::ffi::{c_uint, c_void};
use std::sync::Arc;
use std::time::Duration;

/// `hipStreamCallback_t`.
pub type StreamCallback = unsafe extern "C" fn(Handle, Status, *mut c_void);
/// `hipHostFn_t`.
pub type HostFunction = unsafe extern "C" fn(*mut c_void);

/// Between two looks at a value that a stream waits for.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// Calls `callback` when the stream gets there, even after a fault.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamAddCallback(
    stream: Handle,
    callback: Option<StreamCallback>,
    data: *mut c_void,
    flags: c_uint,
) -> Status {
    call(|| {
        let callback = callback
            .filter(|_| flags == 0)
            .ok_or(Status::InvalidValue)?;
        let data = data as usize;
        // SAFETY: the program asked for this call, on any thread.
        let run = move |status| unsafe { callback(stream, status, data as *mut c_void) };
        Stream::get(stream)?
            .submit(Operation::Callback(Arc::new(run)))
            .map(drop)
    })
}

/// A call of `function`, which is left out after a fault.
///
/// # Safety
/// It must be sound to make the call whenever the operation runs, on any thread.
pub(crate) unsafe fn host_call(function: HostFunction, data: *mut c_void) -> Operation {
    let data = data as usize;
    Operation::Callback(Arc::new(move |status| {
        if status == Status::Success {
            // SAFETY: the caller's promise.
            unsafe { function(data as *mut c_void) }
        }
    }))
}

/// Calls `function` when the stream gets there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchHostFunc(
    stream: Handle,
    function: Option<HostFunction>,
    data: *mut c_void,
) -> Status {
    call(|| {
        let function = function.ok_or(Status::InvalidValue)?;
        let stream = Stream::get(stream)?;
        let work = Work::Host {
            function,
            data: data as Address,
        };
        if capture::is_capturing(&stream) {
            return capture::add(&stream, work);
        }
        work.submit(&stream, Placement::default()).map(drop)
    })
}

fn write_value(stream: Handle, to: Address, bytes: &[u8]) -> Result {
    allocations::require_on_device(to, bytes.len() as u64)?;
    let bytes = bytes.into();
    Stream::get(stream)?.enqueue(Operation::WriteValue { to, bytes })
}

/// Writes 32 bits when the stream gets there.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWriteValue32(
    stream: Handle,
    to: Address,
    value: u32,
    _flags: c_uint,
) -> Status {
    call(|| write_value(stream, to, &value.to_le_bytes()))
}

/// Writes 64 bits when the stream gets there.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWriteValue64(
    stream: Handle,
    to: Address,
    value: u64,
    _flags: c_uint,
) -> Status {
    call(|| write_value(stream, to, &value.to_le_bytes()))
}

fn wait_value(
    stream: Handle,
    at: Address,
    size: usize,
    value: u64,
    comparison: c_uint,
    mask: u64,
) -> Result {
    const AT_LEAST: c_uint = 0;
    const EQUAL: c_uint = 1;
    const ANY_BIT: c_uint = 2;
    const NOR: c_uint = 3;

    require(comparison <= NOR, Status::InvalidValue)?;
    allocations::require_on_device(at, size as u64)?;
    let span = allocations::span(at, size as u64)?;

    let is_met = move || {
        let mut bytes = [0; 8];
        let is_read = span.read(&mut bytes[..size]).is_ok();
        let found = u64::from_le_bytes(bytes) & mask;
        is_read
            && match comparison {
                AT_LEAST => found >= value,
                EQUAL => found == value,
                ANY_BIT => found & value != 0,
                _ => !(found | value) & mask != 0,
            }
    };
    let wait = move || {
        while !is_met() && runtime::health().is_ok() {
            std::thread::sleep(POLL_INTERVAL);
        }
    };
    Stream::get(stream)?.enqueue(Operation::AwaitValue {
        at,
        size: size as u64,
        wait: Arc::new(wait),
    })
}

/// Holds the stream until 32 bits of memory compare as asked with `value`.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWaitValue32(
    stream: Handle,
    at: Address,
    value: u32,
    comparison: c_uint,
    mask: u32,
) -> Status {
    call(|| wait_value(stream, at, 4, value.into(), comparison, mask.into()))
}

/// Holds the stream until 64 bits of memory compare as asked with `value`.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWaitValue64(
    stream: Handle,
    at: Address,
    value: u64,
    comparison: c_uint,
    mask: u64,
) -> Status {
    call(|| wait_value(stream, at, 8, value, comparison, mask))
}

per_thread_twins! {
    hipStreamAddCallback_spt = hipStreamAddCallback[stream](
        stream: Handle, callback: Option<StreamCallback>, data: *mut c_void, flags: c_uint
    );
    hipLaunchHostFunc_spt = hipLaunchHostFunc[stream](
        stream: Handle, function: Option<HostFunction>, data: *mut c_void
    );
}
