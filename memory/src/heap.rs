//! The device heap: the memory behind `malloc` and `new` in kernels.
//!
//! The allocator is ROCm's own, compiled into the kernel. It keeps its state in a control block,
//! cuts small blocks from [slabs](slab), and asks the host for each large block.
//!
//! No part of the heap is in the table of allocations, so every access comes here. That is how a
//! launch reaches blocks that are newer than its snapshot, and faults on one that it has just freed.

mod slab;

use crate::Allocation;
use slab::{SLAB_BYTES, Slab};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{OnceLock, PoisonError, RwLock};
use wavejit_ir::address::{HEAP, HEAP_BLOCKS, HOST_CALLS};

const GIB: u64 = 1 << 30;
const SLABS: Range<u64> = HEAP_BLOCKS..HEAP_BLOCKS + 4 * GIB;
const LARGE_BLOCKS: Range<u64> = SLABS.end..SLABS.end + 24 * GIB;

/// The allocator tells a large block by this alignment.
const LARGE_ALIGN: u64 = 4096;
/// The addresses on each side of a large block that belong to no other, so that overruns fault.
const GUARD_BYTES: u64 = 4 * LARGE_ALIGN;

/// The control block's size, and the offsets of the fields that do not start as zeros.
const CONTROL_BYTES: u64 = 128 << 10;
const RECORDABLE_SLABS: u64 = 4096;
const NEXT_SLAB: u64 = 108_544;
const SLABS_END: u64 = NEXT_SLAB + 8;
const SLABS_START: u64 = NEXT_SLAB + 16;
/// Each kind of slab has a count of its own at [`RECORDABLE_SLABS`], this far from the last.
const COUNT_STRIDE: u64 = 128;
/// The slabs of each kind that the control block has room to record.
const RECORDS_PER_KIND: u32 = 256;

/// What an address in the heap is meant for. The address itself may be out of bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapAim {
    /// A live block.
    Block {
        /// Its address.
        start: u64,
        /// Its bytes. Those of a small block are rounded up to the next size that slabs have.
        len: u64,
    },
    /// A block that has been freed.
    Freed,
    /// A slab's record of its blocks. Only freeing one that is not in use faults there.
    Record,
    /// No block.
    Nothing,
}

/// A large block, or a whole slab.
#[derive(Clone, Copy, Debug)]
pub struct HeapRegion {
    /// No other region of the heap has had this number.
    pub serial: u64,
    /// Its address.
    pub start: u64,
    /// Its bytes.
    pub len: u64,
}

/// A device's heap. It takes no memory until a kernel uses it.
#[derive(Default)]
pub struct Heap {
    control: OnceLock<Option<Allocation>>,
    /// By address.
    slabs: RwLock<BTreeMap<u64, Slab>>,
    large: RwLock<LargeBlocks>,
}

impl Heap {
    /// The address of a new large block, or None if there is no room.
    pub fn allocate(&self, len: u64) -> Option<u64> {
        let mut large = self.large.write().unwrap_or_else(PoisonError::into_inner);
        large.allocate(len)
    }

    /// Frees the large block at `address`, or says what is there instead.
    pub fn free(&self, address: u64) -> Result<(), HeapAim> {
        let mut large = self.large.write().unwrap_or_else(PoisonError::into_inner);
        match large.live.remove(&address) {
            Some(_) => Ok(()),
            None => Err(large.aim(address)),
        }
    }

    /// What `address` is meant for, or None if it is outside the heap.
    pub fn aim(&self, address: u64) -> Option<HeapAim> {
        if LARGE_BLOCKS.contains(&address) {
            let large = self.large.read().unwrap_or_else(PoisonError::into_inner);
            return Some(large.aim(address));
        }
        if !SLABS.contains(&address) {
            return None;
        }

        let slabs = self.slabs.read().unwrap_or_else(PoisonError::into_inner);
        let slab = slabs.get(&(address - address % SLAB_BYTES));
        Some(slab.map_or(HeapAim::Nothing, |slab| slab.aim(address)))
    }

    /// The region around `address`, if that is in a live block.
    #[cold]
    pub fn region(&self, address: u64) -> Option<HeapRegion> {
        let HeapAim::Block { start, len } = self.aim(address)? else {
            return None;
        };
        if SLABS.contains(&start) {
            let start = start - start % SLAB_BYTES;
            return Some(HeapRegion {
                serial: (start - SLABS.start) / SLAB_BYTES,
                start,
                len: SLAB_BYTES,
            });
        }

        let large = self.large.read().unwrap_or_else(PoisonError::into_inner);
        let slab_count = (SLABS.end - SLABS.start) / SLAB_BYTES;
        let serial = slab_count + large.live.get(&start)?.number;
        Some(HeapRegion { serial, start, len })
    }

    /// The byte at `address`, if it is in use.
    pub fn byte(&self, address: u64) -> Option<u8> {
        self.update(address, 1, false, &|old| old)
            .map(|old| old as u8)
    }

    /// Whether ROCm's library keeps a counter or a packet at `address`. Its atomics there promise a
    /// program no order. Those on a slab's bits do: they pass a block from one owner to the next.
    pub fn is_bookkeeping(address: u64) -> bool {
        let is_slab_header = SLABS.contains(&address) && address % SLAB_BYTES < slab::IN_USE;
        is_slab_header || (HOST_CALLS..HEAP_BLOCKS).contains(&address)
    }

    /// Replaces `size` bytes by a function of them, and gives the old ones. None if they are not
    /// all in use. A `padded` access may run on to a multiple of 4, where no other block is.
    pub(crate) fn update(
        &self,
        address: u64,
        size: u32,
        padded: bool,
        new: &dyn Fn(u64) -> u64,
    ) -> Option<u64> {
        if SLABS.contains(&address) {
            return self.update_in_slab(address, size, new);
        }

        if LARGE_BLOCKS.contains(&address) {
            let large = self.large.read().unwrap_or_else(PoisonError::into_inner);
            let (start, LargeBlock { bytes, .. }) = large.live.range(..=address).next_back()?;
            let len = bytes.len().next_multiple_of(if padded { 4 } else { 1 });
            let offset = address - start;
            return (offset + u64::from(size) <= len).then(|| bytes.update(offset, size, new));
        }

        let offset = address.checked_sub(HEAP)?;
        if offset + u64::from(size) > CONTROL_BYTES {
            return None;
        }
        Some(self.control()?.update(offset, size, new))
    }

    /// A slab is made at the first access after the allocator has claimed it.
    fn update_in_slab(&self, address: u64, size: u32, new: &dyn Fn(u64) -> u64) -> Option<u64> {
        let start = address - address % SLAB_BYTES;
        {
            let slabs = self.slabs.read().unwrap_or_else(PoisonError::into_inner);
            if let Some(slab) = slabs.get(&start) {
                return slab.update(address, size, new);
            }
        }

        if start >= self.control()?.load(NEXT_SLAB, 8, true) {
            return None;
        }
        let fresh = Slab::new(start)?;
        let mut slabs = self.slabs.write().unwrap_or_else(PoisonError::into_inner);
        slabs
            .entry(start)
            .or_insert(fresh)
            .update(address, size, new)
    }

    /// The control block, as ROCm's runtime sets it up. That grants the allocator a few slabs in
    /// advance. Here it gets them all, so that no slab is mistaken for a large block.
    fn control(&self) -> Option<&Allocation> {
        let new = || {
            let control = Allocation::zeroed(CONTROL_BYTES).ok()?;
            for kind in 0..slab::KINDS as u64 {
                let count = RECORDABLE_SLABS + kind * COUNT_STRIDE;
                control.write(count, &RECORDS_PER_KIND.to_le_bytes());
            }
            control.write(NEXT_SLAB, &SLABS.start.to_le_bytes());
            control.write(SLABS_START, &SLABS.start.to_le_bytes());
            control.write(SLABS_END, &SLABS.end.to_le_bytes());
            Some(control)
        };
        self.control.get_or_init(new).as_ref()
    }
}

struct LargeBlock {
    bytes: Allocation,
    /// How many were given out before it.
    number: u64,
}

/// Addresses are given out in rising order, and used again only when they run out. So a stale
/// pointer keeps faulting for as long as can be.
#[derive(Default)]
struct LargeBlocks {
    /// By address.
    live: BTreeMap<u64, LargeBlock>,
    /// How many have been given out.
    count: u64,
    /// Where the last block given out ends, with its guard.
    cursor: u64,
    /// The greatest value that the cursor has had.
    used_up_to: u64,
}

/// Where the guard after a block ends.
fn guarded_end(start: u64, len: u64) -> u64 {
    start + len.next_multiple_of(LARGE_ALIGN) + GUARD_BYTES
}

impl LargeBlocks {
    fn allocate(&mut self, len: u64) -> Option<u64> {
        if len > LARGE_BLOCKS.end - LARGE_BLOCKS.start {
            return None;
        }
        let start = self
            .find_room(self.cursor.max(LARGE_BLOCKS.start), len)
            .or_else(|| self.find_room(LARGE_BLOCKS.start, len))?;

        let block = LargeBlock {
            bytes: Allocation::zeroed(len).ok()?,
            number: self.count,
        };
        self.live.insert(start, block);
        self.count += 1;
        self.cursor = guarded_end(start, len);
        self.used_up_to = self.used_up_to.max(self.cursor);
        Some(start)
    }

    /// The first place for a block from `from` on, which is inside no block or guard.
    fn find_room(&self, from: u64, len: u64) -> Option<u64> {
        // The allocator asks for slabs in this way too if it has no others, and they must be aligned.
        let align = if len == SLAB_BYTES { len } else { LARGE_ALIGN };
        let first_after = |end: u64| (end + GUARD_BYTES).next_multiple_of(align);

        let mut start = first_after(from);
        for (&other, block) in self.live.range(from..) {
            if guarded_end(start, len) + GUARD_BYTES <= other {
                break;
            }
            start = first_after(guarded_end(other, block.bytes.len()));
        }
        (guarded_end(start, len) <= LARGE_BLOCKS.end).then_some(start)
    }

    fn aim(&self, address: u64) -> HeapAim {
        let reach = address.saturating_add(GUARD_BYTES);
        if let Some((&start, block)) = self.live.range(..=reach).next_back()
            && address < guarded_end(start, block.bytes.len())
        {
            let len = block.bytes.len();
            return HeapAim::Block { start, len };
        }

        if (LARGE_BLOCKS.start..self.used_up_to).contains(&address) {
            HeapAim::Freed
        } else {
            HeapAim::Nothing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_round_again_and_pass_over_live_blocks() {
        let mut blocks = LargeBlocks::default();
        let [first, second, third] = [5000, 9000, 5000].map(|len| blocks.allocate(len).unwrap());
        blocks.live.remove(&second);
        assert_eq!(blocks.aim(second), HeapAim::Freed);
        assert!(first < second && second < third);
        assert!(blocks.allocate(5000).unwrap() > third);

        blocks.cursor = LARGE_BLOCKS.end;
        assert_eq!(blocks.allocate(9000), Some(second));
        blocks.cursor = LARGE_BLOCKS.end;
        assert!(blocks.allocate(9000).unwrap() > third);
        assert_eq!(blocks.allocate(u64::MAX), None);
    }
}
