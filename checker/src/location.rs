//! Finds the memory that a lane aims at, and keeps track of which of its bytes are written.

use crate::observer::Checker;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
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
pub struct GlobalObjects<'a> {
    numbers: RefCell<FxHashMap<Global, usize>>,
    /// The buffer that was looked up last. The next lane or access mostly aims at it too.
    latest: Cell<Option<Buffer<'a>>>,
}

#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub region: Region<'a>,
    /// Its number as an object.
    pub object: usize,
}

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
    /// The buffer that `address` is meant for. The address itself may be out of bounds.
    #[inline(always)]
    pub fn buffer_at(&self, address: u64) -> Option<Buffer<'a>> {
        let holds_it = |buffer: &Buffer<'_>| buffer.region.offset_of(address, 1).is_some();
        let latest = self.global_objects.latest.get();
        latest.filter(holds_it).or_else(|| self.look_up(address))
    }

    #[inline(never)]
    fn look_up(&self, address: u64) -> Option<Buffer<'a>> {
        let region = self.dispatch.memory.region(address)?;
        let object = self.number_of(Global::Buffer(region.id));
        let buffer = Buffer { region, object };

        // At the host's own addresses buffers may overlap, and which one is meant must not depend on
        // what came before.
        if region.start != region.allocation.host_address() as u64 {
            self.global_objects.latest.set(Some(buffer));
        }
        Some(buffer)
    }

    /// The arrays have the first numbers.
    #[inline(always)]
    fn number_of(&self, object: Global) -> usize {
        let mut numbers = self.global_objects.numbers.borrow_mut();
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
            let Some(Buffer { region, object }) = self.buffer_at(address) else {
                return self.locate_in_heap(address);
            };
            let allocation = &**region.allocation;
            Location {
                object: Some(object),
                len: allocation.len(),
                offset: address.wrapping_sub(region.start),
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
