//! A slab of small blocks, read as ROCm's allocator lays it out, so that accesses can be checked.
//!
//! It starts with its kind, which gives the size of all its blocks. Then comes a bit for each
//! block that says whether it is in use, and then the blocks.

use super::HeapAim;
use crate::Allocation;

pub const SLAB_BYTES: u64 = 2 << 20;
pub const KINDS: usize = 16;

/// The bytes of a block of each kind.
const BLOCK_BYTES: [u64; KINDS] = [
    16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072,
];
/// The offset of the first block in a slab of each kind. The allocator sets the bits up before it
/// writes the kind, which is sound here since kind 0 leaves them the most room.
const FIRST_BLOCK: [u64; KINDS] = [
    16288, 10904, 8192, 5504, 4160, 2816, 2176, 1472, 1280, 896, 1024, 512, 1024, 512, 2048, 2048,
];
/// The offset of the bits.
pub const IN_USE: u64 = 16;

pub struct Slab {
    start: u64,
    bytes: Allocation,
    /// At the offsets of the bits in `bytes`: which blocks have ever been freed.
    freed: Allocation,
}

impl Slab {
    pub fn new(start: u64) -> Option<Self> {
        Some(Self {
            start,
            bytes: Allocation::zeroed(SLAB_BYTES).ok()?,
            freed: Allocation::zeroed(FIRST_BLOCK[0] + 8).ok()?,
        })
    }

    pub fn aim(&self, address: u64) -> HeapAim {
        // A stray store may have left anything here.
        let kind = self.bytes.load(0, 4, true) as usize % KINDS;
        let len = BLOCK_BYTES[kind];
        let Some(offset) = (address - self.start).checked_sub(FIRST_BLOCK[kind]) else {
            return HeapAim::Record;
        };

        let index = offset / len;
        let has_bit = |bits: &Allocation| bits.load(IN_USE + index / 8, 1, true) >> (index % 8) & 1;
        if has_bit(&self.bytes) != 0 {
            let start = address - offset % len;
            HeapAim::Block { start, len }
        } else if has_bit(&self.freed) != 0 {
            HeapAim::Freed
        } else {
            HeapAim::Nothing
        }
    }

    /// See [`super::Heap::update`].
    pub fn update(&self, address: u64, size: u32, new: &dyn Fn(u64) -> u64) -> Option<u64> {
        let offset = address - self.start;
        if offset + u64::from(size) > SLAB_BYTES {
            return None;
        }

        match self.aim(address) {
            HeapAim::Block { start, len } if address + u64::from(size) <= start + len => {
                Some(self.bytes.update(offset, size, new))
            }
            HeapAim::Record if offset < IN_USE => Some(self.bytes.update(offset, size, new)),
            HeapAim::Record => self.update_bits(offset, size, new),
            _ => None,
        }
    }

    /// Notes the blocks that an update frees. None if one of them was not in use.
    fn update_bits(&self, offset: u64, size: u32, new: &dyn Fn(u64) -> u64) -> Option<u64> {
        let old = self.bytes.update(offset, size, new);

        let all = u64::MAX >> (64 - 8 * size);
        let freed = old & !new(old) & all;
        if freed != 0 {
            self.freed.update(offset, size, |bits| bits | freed);
        }

        // The allocator frees by an `and`, which of all its updates alone keeps some bits and
        // clears others. Where a compiler makes that a compare-and-swap, a second free changes
        // nothing, and cannot be told from a read.
        let kept = new(all) & all;
        let is_free = kept != all && kept != 0 && new(0) & all == 0;
        (!is_free || all & !kept & !old == 0).then_some(old)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_freed_by_an_and_or_by_a_compare_and_swap() {
        let slab = Slab::new(0).unwrap();
        let update = |new: &dyn Fn(u64) -> u64| slab.update(IN_USE, 4, new);
        let aim = |block: u64| slab.aim(FIRST_BLOCK[0] + block * BLOCK_BYTES[0]);

        update(&|bits| bits | 0b111).unwrap();
        update(&|bits| bits & !1).unwrap();
        update(&|bits| if bits == 0b110 { 0b100 } else { bits }).unwrap();

        assert_eq!([aim(0), aim(1)], [HeapAim::Freed; 2]);
        assert!(matches!(aim(2), HeapAim::Block { .. }));
        assert_eq!(aim(3), HeapAim::Nothing);
        assert_eq!(update(&|bits| bits & !1), None);
    }
}
