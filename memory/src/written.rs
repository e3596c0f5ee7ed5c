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

    /// The words that hold the bits of `range`, each with those bits.
    #[inline]
    fn words(&self, range: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let words = self.0.words();
        (range.start / 64..range.end.div_ceil(64)).map_while(move |word| {
            let (skipped, kept) = (range.start.saturating_sub(word * 64), (range.end - word * 64).min(64));
            Some((words.get(word as usize)?, u64::MAX << skipped & u64::MAX >> (64 - kept)))
        })
    }

    /// Whether every byte of `range` has been written.
    #[inline]
    pub fn all(&self, range: Range<u64>) -> bool {
        self.words(range).all(|(word, bits)| word.load(Relaxed) & bits == bits)
    }

    /// Whether some byte of `range` has been written.
    pub fn any(&self, range: Range<u64>) -> bool {
        self.words(range).any(|(word, bits)| word.load(Relaxed) & bits != 0)
    }

    /// Notes a write.
    #[inline]
    pub fn add(&self, range: Range<u64>) {
        for (word, bits) in self.words(range).filter(|(word, bits)| word.load(Relaxed) & bits != *bits) {
            word.fetch_or(bits, Relaxed);
        }
    }

    /// As [`Written::add`], and quicker, since no other thread can be adding.
    #[inline]
    pub fn add_alone(&mut self, range: Range<u64>) {
        self.words(range).for_each(|(word, bits)| word.store(word.load(Relaxed) | bits, Relaxed));
    }

    /// Empties the set.
    pub fn clear(&mut self) {
        self.0.words().iter().for_each(|word| word.store(0, Relaxed));
    }
}
