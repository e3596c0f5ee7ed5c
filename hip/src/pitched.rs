//! Boxes of rows in memory: their shapes, and checked copies and fills of them.

use crate::allocations::{self, Side};
use crate::call::{Address, Result, require};
use crate::copy::{Direction, End, Transfer};
use crate::fill::Fill;
use crate::handles::Handle;
use crate::status::Status;
use std::fmt;

/// The device's `memPitch`.
const MAX_PITCH: u64 = i32::MAX as u64;

/// `hipExtent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Extent {
    /// The bytes of a row.
    pub width: u64,
    /// The rows of a slice.
    pub height: u64,
    /// The slices.
    pub depth: u64,
}

impl Extent {
    pub(crate) fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }

    /// The position of each row's first byte.
    fn rows(self) -> impl Iterator<Item = Position> {
        let slices = if self.is_empty() { 0 } else { self.depth };
        (0..slices).flat_map(move |z| (0..self.height).map(move |y| Position { x: 0, y, z }))
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} x {} bytes", self.width, self.height, self.depth)
    }
}

/// `hipPos`: a byte, a row and a slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct Position {
    pub x: u64,
    pub y: u64,
    pub z: u64,
}

/// `hipPitchedPtr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct PitchedPointer {
    /// The first byte.
    pub address: Address,
    /// The bytes from one row to the next.
    pub pitch: u64,
    /// The used part of a row. Nothing depends on it.
    pub width: u64,
    /// The rows from one slice to the next.
    pub height: u64,
}

/// One end of a [`Copy3D`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Corner {
    /// A `hipArray_t`, which must be null since none can be made.
    pub array: Handle,
    /// Where the box begins.
    pub position: Position,
    /// The memory that holds the box.
    pub memory: PitchedPointer,
}

/// `hipMemcpy3DParms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct Copy3D {
    pub from: Corner,
    pub to: Corner,
    pub extent: Extent,
    pub direction: Direction,
}

/// The bytes from one row, and from one slice, to the next.
#[derive(Clone, Copy)]
pub(crate) struct Strides {
    pub row: u64,
    slice: u64,
}

// Offsets saturate, and so an absurd one lies outside every allocation.
impl Strides {
    /// With a `height` of 0, a slice has as many rows as the box.
    fn new(pitch: u64, height: u64, extent: Extent) -> Result<Self> {
        let height = if height == 0 { extent.height } else { height };
        let is_one_row = extent.height == 1 && extent.depth == 1;
        require(
            is_one_row || (extent.width..=MAX_PITCH).contains(&pitch),
            Status::InvalidValue,
        )?;
        require(
            extent.depth <= 1 || extent.height <= height,
            Status::InvalidValue,
        )?;
        Ok(Self {
            row: pitch,
            slice: pitch.saturating_mul(height),
        })
    }

    fn offset(self, position: Position) -> u64 {
        let rows = position.y.saturating_mul(self.row);
        let slices = position.z.saturating_mul(self.slice);
        position.x.saturating_add(rows).saturating_add(slices)
    }

    /// The bytes from a box's first to its last.
    fn reach(self, extent: Extent) -> u64 {
        if extent.is_empty() {
            return 0;
        }
        self.offset(Position {
            x: extent.width,
            y: extent.height - 1,
            z: extent.depth - 1,
        })
    }
}

/// One end of a copy, whose box lies in one allocation or in pageable memory.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub first: End,
    strides: Strides,
}

impl Rows {
    fn new(corner: Corner, extent: Extent) -> Result<Self> {
        let Corner {
            array,
            position,
            memory,
        } = corner;
        require(array == 0 && memory.address != 0, Status::InvalidValue)?;
        require(extent.width <= memory.pitch, Status::InvalidPitchValue)?;
        require(
            position.x <= memory.pitch - extent.width,
            Status::InvalidValue,
        )?;

        let strides = Strides::new(memory.pitch, memory.height, extent)?;
        let offset = strides.offset(position);
        // Measured from the pointer, so that a far corner cannot land in another allocation.
        let side =
            allocations::side_of(memory.address, offset.saturating_add(strides.reach(extent)))?;
        Ok(Self {
            first: End {
                address: memory.address + offset,
                side,
            },
            strides,
        })
    }

    fn at(self, row: Position) -> End {
        End {
            address: self.first.address + self.strides.offset(row),
            ..self.first
        }
    }
}

/// A copy of a box whose ends have been checked.
pub(crate) struct PitchedCopy {
    /// As the program gave them.
    pub params: Copy3D,
    pub to: Rows,
    pub from: Rows,
}

impl PitchedCopy {
    /// # Safety
    /// An end in pageable memory must be valid whenever the copy runs.
    pub unsafe fn new(params: Copy3D) -> Result<Self> {
        let to = Rows::new(params.to, params.extent)?;
        let from = Rows::new(params.from, params.extent)?;
        params.direction.check(to.first.side, from.first.side)?;
        Ok(Self { params, to, from })
    }

    /// Between which kinds of memory it copies, whatever the program said.
    pub fn direction(&self) -> Direction {
        direction_between(self.to.first.side, self.from.first.side)
    }

    /// The copy of each row.
    pub fn rows(&self) -> impl Iterator<Item = Transfer> {
        let extent = self.params.extent;
        extent.rows().map(move |row| Transfer {
            to: self.to.at(row),
            from: self.from.at(row),
            len: extent.width,
        })
    }

    pub fn run(&self) -> Result {
        self.rows().try_for_each(|row| row.run())
    }
}

fn direction_between(to: Side, from: Side) -> Direction {
    match (from, to) {
        (Side::Device, Side::Device) => Direction::DeviceToDevice,
        (Side::Device, _) => Direction::DeviceToHost,
        (_, Side::Device) => Direction::HostToDevice,
        _ => Direction::HostToHost,
    }
}

impl Corner {
    /// The start of some rows.
    pub fn of_rows(address: Address, pitch: u64, extent: Extent) -> Self {
        let memory = PitchedPointer {
            address,
            pitch,
            width: extent.width,
            height: extent.height,
        };
        Self {
            memory,
            ..Self::default()
        }
    }
}

impl From<Transfer> for PitchedCopy {
    fn from(Transfer { to, from, len }: Transfer) -> Self {
        let extent = Extent {
            width: len,
            height: 1,
            depth: 1,
        };
        let strides = Strides {
            row: len,
            slice: len,
        };
        let params = Copy3D {
            from: Corner::of_rows(from.address, len, extent),
            to: Corner::of_rows(to.address, len, extent),
            extent,
            direction: direction_between(to.side, from.side),
        };
        Self {
            params,
            to: Rows { first: to, strides },
            from: Rows {
                first: from,
                strides,
            },
        }
    }
}

/// A fill of a box that has been checked.
#[derive(Clone, Copy)]
pub(crate) struct PitchedFill {
    /// From the box's first byte to its last, with the gaps between rows.
    pub whole: Fill,
    pub strides: Strides,
    pub extent: Extent,
}

impl PitchedFill {
    /// A slice of the memory has `height` rows.
    pub fn new(
        address: Address,
        pitch: u64,
        height: u64,
        extent: Extent,
        value: u32,
        element_bytes: usize,
    ) -> Result<Self> {
        let strides = Strides::new(pitch, height, extent)?;
        let bytes = Fill::new(address, value, 1, strides.reach(extent) as usize)?;
        Ok(Self {
            whole: Fill {
                element_bytes,
                ..bytes
            },
            strides,
            extent,
        })
    }

    /// The fill of each row.
    pub fn rows(&self) -> impl Iterator<Item = Fill> {
        self.extent.rows().map(|row| Fill {
            address: self.whole.address + self.strides.offset(row),
            len: self.extent.width,
            ..self.whole
        })
    }

    pub fn run(&self) -> Result {
        self.rows().try_for_each(|row| row.run())
    }
}

impl From<Fill> for PitchedFill {
    fn from(whole: Fill) -> Self {
        Self {
            whole,
            strides: Strides {
                row: whole.len,
                slice: whole.len,
            },
            extent: Extent {
                width: whole.len,
                height: 1,
                depth: 1,
            },
        }
    }
}
