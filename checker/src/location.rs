//! Finds the memory that a lane aims at, and keeps track of which of its bytes are written.

use crate::observer::Checker;
use std::ops::Range;
use wavejit_ir::Space;
use wavejit_memory::{Allocation, Region, Written};

/// Where a lane's access starts, in an array or a buffer.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    /// The object's number. A private array has none, since nothing can race in it.
    pub object: Option<usize>,
    /// The size of the array or buffer.
    pub len: u64,
    /// Less than `len`.
    pub offset: u64,
    /// None for an array.
    pub allocation: Option<&'a Allocation>,
    /// Where an array starts among the workgroup's bytes; 0 for a buffer.
    pub array_start: u64,
}

impl Location<'_> {
    /// The positions in a [`Written`] of `bytes` bytes from here, or of as many as there are.
    #[inline(always)]
    pub fn range(self, bytes: u64) -> Range<u64> {
        let end = self.len.min(self.offset + bytes);
        self.array_start + self.offset..self.array_start + end
    }
}

impl<'a> Checker<'a> {
    /// A buffer's number as an object. Those of the arrays come first.
    #[inline(always)]
    pub fn object_of(&self, buffer: &Region<'_>) -> usize {
        self.arrays.len() + buffer.id
    }

    /// Where `address` lies for a lane of the workgroup. None if there is nothing to check: the
    /// access faults, or reads the launch's own constant bytes.
    #[inline(always)]
    pub fn locate(&self, space: Space, lane: u32, address: u64) -> Option<Location<'a>> {
        let location = if let Space::Array(array) = space {
            let layout = self.arrays[array.0 as usize];
            let is_group = layout.lane_stride == 0;
            Location {
                object: is_group.then_some(array.0 as usize),
                len: layout.bytes.into(),
                offset: address,
                allocation: None,
                array_start: layout.start as u64 + u64::from(lane) * u64::from(layout.lane_stride),
            }
        } else {
            let buffer = self.dispatch.memory.region(address)?;
            let allocation = &**buffer.allocation;
            Location {
                object: Some(self.object_of(&buffer)),
                len: allocation.len(),
                offset: address.wrapping_sub(buffer.start),
                allocation: Some(allocation),
                array_start: 0,
            }
        };
        (location.offset < location.len).then_some(location)
    }

    /// Which bytes there have been written. None for a buffer that counts as wholly written.
    #[inline(always)]
    pub fn written_at(&self, location: Location<'a>) -> Option<&Written> {
        match location.allocation {
            Some(allocation) => allocation.written(),
            None => Some(&self.written),
        }
    }

    #[inline(always)]
    pub fn is_all_written(&self, location: Location<'a>, bytes: u64) -> bool {
        match self.written_at(location) {
            Some(written) => written.all(location.range(bytes)),
            None => true,
        }
    }

    #[inline(always)]
    pub fn is_any_written(&self, location: Location<'a>, bytes: u64) -> bool {
        match self.written_at(location) {
            Some(written) => written.any(location.range(bytes)),
            None => true,
        }
    }

    #[inline(always)]
    pub fn mark_written(&mut self, location: Location<'_>, bytes: u64) {
        match location.allocation {
            None => self.written.add_alone(location.range(bytes)),
            Some(allocation) => {
                if let Some(written) = allocation.written() {
                    written.add(location.range(bytes));
                }
            }
        }
    }
}
