//! Allocating, copying and filling memory in two and three dimensions.

use crate::allocate::allocate;
use crate::allocations::{Kind, Side};
use crate::call::{Address, Out, Result, call, require};
use crate::copy::{Direction, Timing};
use crate::graph::capture;
use crate::handles::Handle;
use crate::operation::Operation;
use crate::pitched::{Copy3D, Corner, Extent, PitchedCopy, PitchedFill, PitchedPointer};
use crate::status::Status;
use crate::stream::{self, Stream, per_thread_twins};
use std::ffi::{c_int, c_uint};
use std::sync::Arc;

/// The device's `texturePitchAlignment`.
const PITCH_ALIGNMENT: u64 = 256;

fn allocate_box(extent: Extent, made_by: &'static str) -> Result<PitchedPointer> {
    capture::require_no_strict_capture()?;
    let Extent {
        width,
        height,
        depth,
    } = extent;
    if extent.is_empty() {
        return Ok(PitchedPointer {
            width,
            height,
            ..PitchedPointer::default()
        });
    }

    let pitch = width
        .checked_next_multiple_of(PITCH_ALIGNMENT)
        .ok_or(Status::OutOfMemory)?;
    let bytes = pitch.saturating_mul(height).saturating_mul(depth);
    let address = allocate(Kind::Device, bytes as usize, 0, made_by)?;
    Ok(PitchedPointer {
        address,
        pitch,
        width,
        height,
    })
}

fn allocate_rows(
    pointer: Out<'_, Address>,
    pitch: Out<'_, u64>,
    width: u64,
    height: u64,
    made_by: &'static str,
) -> Result {
    require(!pointer.is_null() && !pitch.is_null(), Status::InvalidValue)?;
    let memory = allocate_box(
        Extent {
            width,
            height,
            depth: 1,
        },
        made_by,
    )?;
    pointer.set(memory.address)?;
    pitch.set(memory.pitch)
}

/// Allocates rows that are each aligned.
#[unsafe(no_mangle)]
pub extern "C" fn hipMallocPitch(
    pointer: Out<'_, Address>,
    pitch: Out<'_, u64>,
    width: u64,
    height: u64,
) -> Status {
    call(|| allocate_rows(pointer, pitch, width, height, "hipMallocPitch"))
}

/// [`hipMallocPitch`], for elements of 4, 8 or 16 bytes.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemAllocPitch(
    pointer: Out<'_, Address>,
    pitch: Out<'_, u64>,
    width: u64,
    height: u64,
    element_bytes: c_uint,
) -> Status {
    call(|| {
        require(
            width > 0 && height > 0 && matches!(element_bytes, 4 | 8 | 16),
            Status::InvalidValue,
        )?;
        allocate_rows(pointer, pitch, width, height, "hipMemAllocPitch")
    })
}

/// Allocates slices of rows that are each aligned.
#[unsafe(no_mangle)]
pub extern "C" fn hipMalloc3D(memory: Out<'_, PitchedPointer>, extent: Extent) -> Status {
    call(|| memory.set_with(|| allocate_box(extent, "hipMalloc3D")))
}

/// The body of every copy of a box.
///
/// # Safety
/// An end in pageable memory must be valid for the box: until this returns, or for a captured copy, whenever its
/// graph runs.
pub(crate) unsafe fn copy_box(params: Copy3D, stream: Handle, timing: Timing) -> Result {
    let stream = Stream::get(stream)?;
    if params.extent.is_empty() {
        return Ok(());
    }

    // SAFETY: the caller's promise.
    let copy = unsafe { PitchedCopy::new(params) }?;
    let sides = [copy.to.first.side, copy.from.first.side];
    let operation = Operation::PitchedCopy(Arc::new(copy));

    match timing {
        Timing::Synchronous if sides == [Side::Device; 2] => stream.perform_if_clear(operation),
        Timing::Synchronous => stream.perform(operation),
        _ if capture::is_capturing(&stream) => stream.enqueue(operation),
        // The program may reuse pageable memory as soon as any copy has returned.
        _ if sides.contains(&Side::Pageable) => stream.perform(operation),
        _ if sides == [Side::Shared; 2] && stream.is_clear() => stream.perform(operation),
        _ => stream.enqueue(operation),
    }
}

fn fill_box(
    memory: PitchedPointer,
    value: u32,
    element_bytes: usize,
    extent: Extent,
    stream: Handle,
    timing: Timing,
) -> Result {
    let stream = Stream::get(stream)?;
    if extent.is_empty() {
        return Ok(());
    }

    require(extent.width <= memory.pitch, Status::InvalidValue)?;
    let fill = PitchedFill::new(
        memory.address,
        memory.pitch,
        memory.height,
        extent,
        value,
        element_bytes,
    )?;
    let operation = Operation::PitchedFill(fill);
    match timing {
        Timing::Asynchronous => stream.enqueue(operation),
        Timing::Synchronous if fill.whole.side == Side::Device => {
            stream.perform_if_clear(operation)
        }
        Timing::Synchronous => stream.perform(operation),
    }
}

/// Sets `height` rows of `width` elements.
fn fill_rows<T: Into<u32>>(
    address: Address,
    pitch: u64,
    value: T,
    width: u64,
    height: u64,
    stream: Handle,
    timing: Timing,
) -> Status {
    let width = width.saturating_mul(size_of::<T>() as u64);
    let memory = PitchedPointer {
        address,
        pitch,
        width,
        height,
    };
    let extent = Extent {
        width,
        height,
        depth: 1,
    };
    call(|| fill_box(memory, value.into(), size_of::<T>(), extent, stream, timing))
}

/// Exports the copies and fills that run in the stream and with the timing given.
macro_rules! box_functions {
    ($(
        $copy_2d:ident, $copy_3d:ident, $fill_2d:ident, $fill_3d:ident($($parameter:ident)?)
        in $stream:expr, $timing:ident;
    )*) => {$(
        /// Copies `height` rows of `width` bytes.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $copy_2d(
            to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, height: u64,
            direction: Direction, $($parameter: Handle)?
        ) -> Status {
            let extent = Extent { width, height, depth: 1 };
            let to = Corner::of_rows(to, to_pitch, extent);
            let from = Corner::of_rows(from, from_pitch, extent);
            // SAFETY: the program's promise.
            call(|| unsafe { copy_box(Copy3D { from, to, extent, direction }, $stream, Timing::$timing) })
        }

        /// Copies a box.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $copy_3d(params: Option<&Copy3D>, $($parameter: Handle)?) -> Status {
            // SAFETY: the program's promise.
            call(|| unsafe { copy_box(*params.ok_or(Status::InvalidValue)?, $stream, Timing::$timing) })
        }

        /// Sets `height` rows of `width` bytes.
        #[unsafe(no_mangle)]
        pub extern "C" fn $fill_2d(
            address: Address, pitch: u64, value: c_int, width: u64, height: u64, $($parameter: Handle)?
        ) -> Status {
            fill_rows(address, pitch, value as u8, width, height, $stream, Timing::$timing)
        }

        /// Sets the bytes of a box.
        #[unsafe(no_mangle)]
        pub extern "C" fn $fill_3d(
            memory: PitchedPointer, value: c_int, extent: Extent, $($parameter: Handle)?
        ) -> Status {
            call(|| fill_box(memory, (value as u8).into(), 1, extent, $stream, Timing::$timing))
        }
    )*};
}

box_functions! {
    hipMemcpy2D, hipMemcpy3D, hipMemset2D, hipMemset3D() in stream::DEFAULT, Synchronous;
    hipMemcpy2D_spt, hipMemcpy3D_spt, hipMemset2D_spt, hipMemset3D_spt() in stream::PER_THREAD, Synchronous;
    hipMemcpy2DAsync, hipMemcpy3DAsync, hipMemset2DAsync, hipMemset3DAsync(stream) in stream, Asynchronous;
}

macro_rules! element_fills {
    ($($element:ty: $synchronous:ident, $asynchronous:ident;)*) => {$(
        #[doc = concat!("Sets rows of elements of type `", stringify!($element), "`, in the default stream.")]
        #[unsafe(no_mangle)]
        pub extern "C" fn $synchronous(to: Address, pitch: u64, value: $element, width: u64, height: u64) -> Status {
            fill_rows(to, pitch, value, width, height, stream::DEFAULT, Timing::Synchronous)
        }

        #[doc = concat!("Sets rows of elements of type `", stringify!($element), "`, after a stream's earlier work.")]
        #[unsafe(no_mangle)]
        pub extern "C" fn $asynchronous(
            to: Address, pitch: u64, value: $element, width: u64, height: u64, stream: Handle
        ) -> Status {
            fill_rows(to, pitch, value, width, height, stream, Timing::Asynchronous)
        }
    )*};
}

element_fills! {
    u8: hipMemsetD2D8, hipMemsetD2D8Async;
    u16: hipMemsetD2D16, hipMemsetD2D16Async;
    u32: hipMemsetD2D32, hipMemsetD2D32Async;
}

per_thread_twins! {
    hipMemcpy2DAsync_spt = hipMemcpy2DAsync[stream](
        to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, height: u64,
        direction: Direction, stream: Handle
    );
    hipMemcpy3DAsync_spt = hipMemcpy3DAsync[stream](params: Option<&Copy3D>, stream: Handle);
    hipMemset2DAsync_spt = hipMemset2DAsync[stream](
        address: Address, pitch: u64, value: c_int, width: u64, height: u64, stream: Handle
    );
    hipMemset3DAsync_spt = hipMemset3DAsync[stream](
        memory: PitchedPointer, value: c_int, extent: Extent, stream: Handle
    );
}
