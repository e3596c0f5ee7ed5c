//! Finds the memory that a lane aims at, and keeps track of which of its bytes are written.

use crate::observer::Checker;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;
use wavejit_ir::Space;
use wavejit_memory::{Allocation, Heap, Region, Written};

/// Where a lane's access starts, in an array, a buffer or a region of the device heap.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    /// The object's number. A private array has none, since nothing can race in it.
    pub object: Option<usize>,
    /// The size of the array or buffer.
    pub len: u64,
    /// Less than `len`.
    pub offset: u64,
    /// Only a buffer has one.
    pub allocation: Option<&'a Allocation>,
    /// Where an array starts among the workgroup's bytes; 0 for a buffer.
    pub array_start: u64,
    /// Whether it is in the device heap, all of which counts as written.
    pub is_in_heap: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Global {
    /// By its [`Region::id`].
    Buffer(usize),
    /// By its serial number.
    HeapRegion(u64),
}

/// The numbers of the objects in global memory. They go in the order in which the objects are met, so
/// that the buffers which a launch does not touch cost it nothing.
#[derive(Default)]
pub struct GlobalObjects(RefCell<FxHashMap<Global, usize>>);

impl Location<'_> {
    /// The positions in a [`Written`] of `bytes` bytes from here, or of as many as there are.
    #[inline(always)]
    pub fn range(self, bytes: u64) -> Range<u64> {
        let end = self.len.min(self.offset + bytes);
        self.array_start + self.offset..self.array_start + end
    }

    /// What memory holds `byte` bytes on from here, which is `address`. `local` is the workgroup's
    /// arrays. A byte past the end, where the access is about to fault, gives 0.
    pub fn held_byte(self, address: u64, byte: u64, local: &[u8], heap: &Heap) -> u8 {
        let offset = self.offset + byte;
        match self.allocation {
            _ if offset >= self.len => 0,
            Some(allocation) => allocation.load(offset, 1, false) as u8,
            None if self.is_in_heap => heap.byte(address + byte).unwrap_or(0),
            None => local[(self.array_start + offset) as usize],
        }
    }
}

impl<'a> Checker<'a> {
    /// A buffer's number as an object.
    #[inline(always)]
    pub fn object_of(&self, buffer: &Region<'_>) -> usize {
        self.number_of(Global::Buffer(buffer.id))
    }

    /// The arrays have the first numbers.
    #[inline(always)]
    fn number_of(&self, object: Global) -> usize {
        let mut numbers = self.global_objects.0.borrow_mut();
        let next = self.arrays.len() + numbers.len();
        *numbers.entry(object).or_insert(next)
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
                is_in_heap: false,
            }
        } else {
            let Some(buffer) = self.dispatch.memory.region(address) else {
                return self.locate_in_heap(address);
            };
            let allocation = &**buffer.allocation;
            Location {
                object: Some(self.object_of(&buffer)),
                len: allocation.len(),
                offset: address.wrapping_sub(buffer.start),
                allocation: Some(allocation),
                array_start: 0,
                is_in_heap: false,
            }
        };
        (location.offset < location.len).then_some(location)
    }

    /// A small block that is used again keeps its cells. That gives no false race, since the
    /// allocator's atomics order its new owner after the old.
    #[cold]
    fn locate_in_heap(&self, address: u64) -> Option<Location<'a>> {
        let region = self.dispatch.memory.heap().region(address)?;
        let offset = address.checked_sub(region.start)?;
        if offset >= region.len {
            return None;
        }

        Some(Location {
            object: Some(self.number_of(Global::HeapRegion(region.serial))),
            len: region.len,
            offset,
            allocation: None,
            array_start: 0,
            is_in_heap: true,
        })
    }

    /// Which bytes there have been written. None for a buffer that counts as wholly written.
    #[inline(always)]
    pub fn written_at(&self, location: Location<'a>) -> Option<&Written> {
        match location.allocation {
            Some(allocation) => allocation.written(),
            None if location.is_in_heap => None,
            None => Some(&self.written),
        }
    }

    #[inline(always)]
    pub fn mark_written(&mut self, location: Location<'_>, bytes: u64) {
        match location.allocation {
            None if location.is_in_heap => {}
            None => self.written.add_alone(location.range(bytes)),
            Some(allocation) => {
                if let Some(written) = allocation.written() {
                    written.add(location.range(bytes));
                }
            }
        }
    }
}
