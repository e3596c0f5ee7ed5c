//! Copies of boxes as the driver's structs describe them. Their layouts and numbers changed with HIP 6.

use crate::allocations::Side;
use crate::call::{Address, Result, call, require};
use crate::copy::{Direction, Timing};
use crate::handles::Handle;
use crate::pitched::{Copy3D, Corner, Extent, PitchedCopy, PitchedPointer, Position};
use crate::pitched_calls::copy_box;
use crate::status::Status;
use crate::{loader, stream};
use std::ffi::{c_uint, c_void};

// `hipMemoryType` from HIP 6.
const HOST: c_uint = 1;
const DEVICE: c_uint = 2;
const MANAGED: c_uint = 3;
const UNIFIED: c_uint = 11;

/// The fields by which both structs name some memory. The type says which of the others counts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct Memory {
    pub memory_type: c_uint,
    pub host: Address,
    pub device: Address,
    pub array: Handle,
}

impl Memory {
    fn address(self) -> Result<Address> {
        let memory_type = match (loader::major_version(), self.memory_type) {
            (5, 0) => HOST,
            (5, 1) => DEVICE,
            (5, 3) => UNIFIED,
            (5, _) => return Err(Status::InvalidValue),
            (_, memory_type) => memory_type,
        };
        match memory_type {
            HOST => Ok(self.host),
            DEVICE | MANAGED | UNIFIED => Ok(self.device),
            _ => Err(Status::InvalidValue),
        }
    }
}

/// One end of a `hip_Memcpy2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct End2D {
    x: u64,
    y: u64,
    memory: Memory,
    pitch: u64,
}

/// `hip_Memcpy2D`.
#[repr(C)]
pub struct DriverCopy2D {
    from: End2D,
    to: End2D,
    width: u64,
    height: u64,
}

/// One end of a `HIP_MEMCPY3D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct End3D<Size> {
    pub x: Size,
    pub y: Size,
    pub z: Size,
    pub level: Size,
    pub memory: Memory,
    pub pitch: Size,
    pub height: Size,
}

/// `HIP_MEMCPY3D`, whose sizes have 32 bits in HIP 5 and 64 since.
#[derive(Clone, Copy, Default)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct DriverCopy3D<Size> {
    pub from: End3D<Size>,
    pub to: End3D<Size>,
    pub width: Size,
    pub height: Size,
    pub depth: Size,
}

const _: () =
    assert!(size_of::<DriverCopy3D<u32>>() == 128 && size_of::<DriverCopy3D<u64>>() == 184);

impl<Size: Into<u64>> End3D<Size> {
    /// With a pitch of 0, the rows follow each other.
    fn corner(self, width: u64) -> Result<Corner> {
        let position = Position {
            x: self.x.into(),
            y: self.y.into(),
            z: self.z.into(),
        };
        let pitch = match self.pitch.into() {
            0 => width.saturating_add(position.x),
            pitch => pitch,
        };
        require(pitch >= width, Status::InvalidValue)?;

        let memory = PitchedPointer {
            address: self.memory.address()?,
            pitch,
            width,
            height: self.height.into(),
        };
        Ok(Corner {
            array: 0,
            position,
            memory,
        })
    }
}

impl<Size: Into<u64>> DriverCopy3D<Size> {
    fn params(self) -> Result<Copy3D> {
        let extent = Extent {
            width: self.width.into(),
            height: self.height.into(),
            depth: self.depth.into(),
        };
        Ok(Copy3D {
            from: self.from.corner(extent.width)?,
            to: self.to.corner(extent.width)?,
            extent,
            direction: Direction::Default,
        })
    }
}

impl DriverCopy3D<u64> {
    pub(crate) fn of(copy: &PitchedCopy) -> Self {
        let end = |Corner {
                       position, memory, ..
                   },
                   side| End3D {
            x: position.x,
            y: position.y,
            z: position.z,
            level: 0,
            memory: match side {
                Side::Device => Memory {
                    memory_type: DEVICE,
                    device: memory.address,
                    ..Memory::default()
                },
                _ => Memory {
                    memory_type: HOST,
                    host: memory.address,
                    ..Memory::default()
                },
            },
            pitch: memory.pitch,
            height: memory.height,
        };

        let Extent {
            width,
            height,
            depth,
        } = copy.params.extent;
        let from = end(copy.params.from, copy.from.first.side);
        let to = end(copy.params.to, copy.to.first.side);
        Self {
            from,
            to,
            width,
            height,
            depth,
        }
    }
}

/// # Safety
/// `params` is null, or a `HIP_MEMCPY3D` of the program's release.
pub(crate) unsafe fn read_3d(params: *const c_void) -> Result<Copy3D> {
    require(!params.is_null(), Status::InvalidValue)?;
    // SAFETY: the caller's promise.
    unsafe {
        match loader::major_version() {
            5 => params.cast::<DriverCopy3D<u32>>().read().params(),
            _ => params.cast::<DriverCopy3D<u64>>().read().params(),
        }
    }
}

fn read_2d(params: Option<&DriverCopy2D>) -> Result<Copy3D> {
    let &DriverCopy2D {
        from,
        to,
        width,
        height,
    } = params.ok_or(Status::InvalidValue)?;
    let end = |End2D {
                   x,
                   y,
                   memory,
                   pitch,
               }| End3D {
        x,
        y,
        memory,
        pitch,
        ..End3D::default()
    };
    DriverCopy3D {
        from: end(from),
        to: end(to),
        width,
        height,
        depth: 1,
    }
    .params()
}

/// Copies rows in the default stream, and waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyParam2D(params: Option<&DriverCopy2D>) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { copy_box(read_2d(params)?, stream::DEFAULT, Timing::Synchronous) })
}

/// [`hipMemcpyParam2D`], which asks for no alignment either.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvMemcpy2DUnaligned(params: Option<&DriverCopy2D>) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipMemcpyParam2D(params) }
}

/// Copies rows after a stream's earlier work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyParam2DAsync(
    params: Option<&DriverCopy2D>,
    stream: Handle,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { copy_box(read_2d(params)?, stream, Timing::Asynchronous) })
}

/// Copies a box in the default stream, and waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvMemcpy3D(params: *const c_void) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { copy_box(read_3d(params)?, stream::DEFAULT, Timing::Synchronous) })
}

/// Copies a box after a stream's earlier work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvMemcpy3DAsync(params: *const c_void, stream: Handle) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { copy_box(read_3d(params)?, stream, Timing::Asynchronous) })
}
