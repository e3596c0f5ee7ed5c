//! Which bytes have been written: one bit for each.

use crate::{AllocError, Allocation};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A set of offsets, at first empty. Offsets past its length are ignored.
pub struct Written(Allocation);

impl Written {
    /// A set for `len` bytes.
    pub fn new(len: u64) -> Result<Self, AllocError> {
        Allocation::zeroed(len.div_ceil(8)).map(Self)
    }

    /// Whether `test` holds of each word that has bits of `range`, with those bits.
    #[inline(always)]
    fn each(&self, range: Range<u64>, mut test: impl FnMut(&AtomicU64, u64) -> bool) -> bool {
        let (words, mut at) = (self.0.words(), range.start);
        while let Some(word) = words.get((at / 64) as usize).filter(|_| at < range.end) {
            let count = (range.end - at).min(64 - at % 64);
            if !test(word, u64::MAX >> (64 - count) << (at % 64)) {
                return false;
            }
            at += count;
        }
        true
    }

    /// Whether every byte of `range` has been written.
    #[inline(always)]
    pub fn all(&self, range: Range<u64>) -> bool {
        self.each(range, |word, bits| word.load(Relaxed) & bits == bits)
    }

    /// Whether some byte of `range` has been written.
    pub fn any(&self, range: Range<u64>) -> bool {
        !self.each(range, |word, bits| word.load(Relaxed) & bits == 0)
    }

    /// The bits of the 64 bytes from `64 * index` on, the first one's lowest.
    #[inline(always)]
    pub fn word(&self, index: usize) -> u64 {
        let word = self.0.words().get(index);
        word.map_or(0, |word| word.load(Relaxed))
    }

    /// Gives those of that word's bits that are in `field` the values that they have in `bits`.
    #[inline]
    pub fn set_in_word(&self, index: usize, field: u64, bits: u64) {
        let Some(word) = self.0.words().get(index) else {
            return;
        };
        if field == u64::MAX {
            word.store(bits, Relaxed);
        } else if (word.load(Relaxed) ^ bits) & field != 0 {
            word.fetch_and(bits | !field, Relaxed);
            word.fetch_or(bits & field, Relaxed);
        }
    }

    /// Notes a write.
    #[inline]
    pub fn add(&self, range: Range<u64>) {
        self.each(range, |word, bits| {
            if word.load(Relaxed) & bits != bits {
                word.fetch_or(bits, Relaxed);
            }
            true
        });
    }

    /// Takes `range` as never written again.
    pub fn remove(&self, range: Range<u64>) {
        self.each(range, |word, bits| {
            word.fetch_and(!bits, Relaxed);
            true
        });
    }

    /// As [`Written::add`], and quicker, since no other thread can be adding.
    #[inline(always)]
    pub fn add_alone(&mut self, range: Range<u64>) {
        self.each(range, |word, bits| {
            word.store(word.load(Relaxed) | bits, Relaxed);
            true
        });
    }

    /// Becomes equal to `other`, a set for as many bytes.
    pub fn copy_from(&self, other: &Self) {
        for (ours, theirs) in self.0.words().iter().zip(other.0.words()) {
            ours.store(theirs.load(Relaxed), Relaxed);
        }
    }

    /// Empties the set.
    pub fn clear(&mut self) {
        for word in self.0.words() {
            word.store(0, Relaxed);
        }
    }
}
