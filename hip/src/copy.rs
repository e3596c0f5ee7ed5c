//! Copies of consecutive bytes, within and between the host and the device.

use crate::allocations::{self, Side};
use crate::call::{Address, Result, call, require};
use crate::graph::capture;
use crate::handles::Handle;
use crate::operation::Operation;
use crate::runtime;
use crate::status::Status;
use crate::stream::{self, Stream, per_thread_twins};
use std::ffi::c_uint;
use std::slice;

/// An asynchronous copy of up to this much pageable memory to the device takes the bytes and returns.
const MAX_STAGED_BYTES: u64 = 1 << 20;

/// `hipMemcpyKind`. As in AMD's runtime, the pointers decide where bytes go, and this is only checked against them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Direction(pub c_uint);

#[expect(missing_docs, reason = "the names are HIP's")]
impl Direction {
    pub const HostToHost: Self = Self(0);
    pub const HostToDevice: Self = Self(1);
    pub const DeviceToHost: Self = Self(2);
    pub const DeviceToDevice: Self = Self(3);
    pub const Default: Self = Self(4);
    pub const DeviceToDeviceNoCU: Self = Self(1024);
}

impl Direction {
    /// Fails if it is none of HIP's, or says that pageable memory is the device's.
    pub(crate) fn check(self, to: Side, from: Side) -> Result {
        let fits = match self {
            Self::HostToHost | Self::Default => true,
            Self::HostToDevice => to != Side::Pageable,
            Self::DeviceToHost => from != Side::Pageable,
            Self::DeviceToDevice | Self::DeviceToDeviceNoCU => {
                to != Side::Pageable || from != Side::Pageable
            }
            _ => return Err(Status::InvalidMemcpyDirection),
        };
        require(fits, Status::InvalidValue)
    }
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub address: Address,
    pub side: Side,
}

/// A copy whose ends have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub to: End,
    pub from: End,
    pub len: u64,
}

/// Whether the program has asked to wait for a copy or a fill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    Synchronous,
    Asynchronous,
}

impl Transfer {
    /// # Safety
    /// An end in pageable memory must be valid whenever the copy runs.
    pub unsafe fn new(to: Address, from: Address, len: u64, direction: Direction) -> Result<Self> {
        let end = |address| -> Result<End> {
            Ok(End {
                address,
                side: allocations::side_of(address, len)?,
            })
        };
        let (to, from) = (end(to)?, end(from)?);
        direction.check(to.side, from.side)?;
        Ok(Self { to, from, len })
    }

    pub fn run(&self) -> Result {
        runtime::health()?;
        let (to, from) = (self.to.address as *mut u8, self.from.address as *const u8);
        let len = self.len as usize;
        let span = |end: End| allocations::span(end.address, self.len);

        // SAFETY: the maker of the transfer has promised that its pageable ends are valid.
        let result = unsafe {
            match (self.to.side, self.from.side) {
                (Side::Pageable, Side::Pageable) => {
                    to.copy_from(from, len);
                    Ok(())
                }
                (Side::Pageable, _) => span(self.from)?.read(slice::from_raw_parts_mut(to, len)),
                (_, Side::Pageable) => span(self.to)?.write(slice::from_raw_parts(from, len)),
                _ => span(self.to)?.copy_from(&span(self.from)?),
            }
        };
        result.map_err(|_| Status::InvalidValue)
    }

    /// Puts it in a stream. The program may reuse pageable memory as soon as any copy has returned.
    fn start(self, stream: &Stream, timing: Timing) -> Result {
        let operation = Operation::Copy(self);
        if timing == Timing::Asynchronous && capture::is_capturing(stream) {
            return stream.enqueue(operation);
        }

        match (self.to.side, self.from.side, timing) {
            (Side::Device, Side::Device, Timing::Synchronous) => stream.perform_if_clear(operation),
            (_, _, Timing::Synchronous) => stream.perform(operation),
            (Side::Device, Side::Pageable, _) if self.len <= MAX_STAGED_BYTES => {
                // SAFETY: the maker of the transfer has promised that these bytes are valid.
                let bytes = unsafe {
                    slice::from_raw_parts(self.from.address as *const u8, self.len as usize)
                };
                let upload = Operation::Upload {
                    to: self.to.address,
                    bytes: bytes.into(),
                };
                stream.submit(upload).map(drop)
            }
            (Side::Pageable, _, _) | (_, Side::Pageable, _) => stream.perform(operation),
            // AMD's runtime makes a copy between two of the host's buffers at once too.
            (Side::Shared, Side::Shared, _) if stream.is_clear() => stream.perform(operation),
            _ => stream.submit(operation).map(drop),
        }
    }
}

/// Writes `bytes` to the device.
pub(crate) fn upload(to: Address, bytes: &[u8]) -> Result {
    let span = allocations::span(to, bytes.len() as u64)?;
    span.write(bytes).map_err(|_| Status::InvalidValue)
}

/// The body of every function here.
///
/// # Safety
/// A pointer to pageable memory must be valid for `bytes`; if the copy is captured, whenever its graph runs.
pub(crate) unsafe fn copy(
    to: Address,
    from: Address,
    bytes: usize,
    direction: Direction,
    stream: Handle,
    timing: Timing,
) -> Result {
    let stream = Stream::get(stream)?;
    if bytes == 0 {
        return Ok(());
    }
    // SAFETY: the caller's promise lasts until this returns, and only a graph uses a pageable end after that.
    unsafe { Transfer::new(to, from, bytes as u64, direction) }?.start(&stream, timing)
}

/// Copies after a stream's earlier work, and waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyWithStream(
    to: Address,
    from: Address,
    bytes: usize,
    direction: Direction,
    stream: Handle,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { copy(to, from, bytes, direction, stream, Timing::Synchronous) })
}

/// Copies after a stream's earlier work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyAsync(
    to: Address,
    from: Address,
    bytes: usize,
    direction: Direction,
    stream: Handle,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { copy(to, from, bytes, direction, stream, Timing::Asynchronous) })
}

/// Copies in the default stream, and waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy(
    to: Address,
    from: Address,
    bytes: usize,
    direction: Direction,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipMemcpyWithStream(to, from, bytes, direction, stream::DEFAULT) }
}

/// Copies in the thread's own stream, and waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy_spt(
    to: Address,
    from: Address,
    bytes: usize,
    direction: Direction,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipMemcpyWithStream(to, from, bytes, direction, stream::PER_THREAD) }
}

macro_rules! copies_in_one_direction {
    ($($direction:ident: $synchronous:ident, $asynchronous:ident;)*) => {$(
        /// [`hipMemcpy`] in the direction that the name gives.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $synchronous(to: Address, from: Address, bytes: usize) -> Status {
            // SAFETY: the program's promise.
            unsafe { hipMemcpy(to, from, bytes, Direction::$direction) }
        }

        /// [`hipMemcpyAsync`] in the direction that the name gives.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $asynchronous(to: Address, from: Address, bytes: usize, stream: Handle) -> Status {
            // SAFETY: the program's promise.
            unsafe { hipMemcpyAsync(to, from, bytes, Direction::$direction, stream) }
        }
    )*};
}

copies_in_one_direction! {
    HostToDevice: hipMemcpyHtoD, hipMemcpyHtoDAsync;
    DeviceToHost: hipMemcpyDtoH, hipMemcpyDtoHAsync;
    DeviceToDevice: hipMemcpyDtoD, hipMemcpyDtoDAsync;
}

per_thread_twins! {
    hipMemcpyAsync_spt = hipMemcpyAsync[stream](
        to: Address, from: Address, bytes: usize, direction: Direction, stream: Handle
    );
}
