//! Sets of the bytes of one page.

use crate::footprint::{PAGE_BYTES, PAGE_WORDS};
use std::ops::Range;

/// The bytes of a page.
pub const PAGE: usize = PAGE_BYTES as usize;

/// A bit for each byte of a page. It is small for the usual sets: a few neighbours, and all.
#[derive(Clone, Debug, Default)]
pub struct Bytes {
    /// From the first word that has a bit to the last.
    extent: Range<u8>,
    /// Those words, or none if they are all full.
    words: Box<[u64]>,
}

impl Bytes {
    /// The set that has `word(i)` for each `i` in `extent`, and nothing else.
    fn collect(extent: Range<usize>, word: impl Fn(usize) -> u64) -> Self {
        let Some(first) = extent.clone().find(|&index| word(index) != 0) else {
            return Self::default();
        };
        let last = extent.rev().find(|&index| word(index) != 0);
        let end = last.unwrap_or(first) + 1;

        let is_full = (first..end).all(|index| word(index) == u64::MAX);
        Self {
            extent: first as u8..end as u8,
            words: match is_full {
                true => Box::default(),
                false => (first..end).map(word).collect(),
            },
        }
    }

    /// The set in which bit `b` of `word(i)` stands for byte `64 * i + b`.
    pub fn of_words(word: impl Fn(usize) -> u64) -> Self {
        Self::collect(0..PAGE_WORDS, word)
    }

    /// Consecutive bytes.
    pub fn of_range(range: Range<usize>) -> Self {
        let below = |end: usize, index: usize| match end.saturating_sub(64 * index) {
            count @ 0..64 => (1 << count) - 1,
            _ => u64::MAX,
        };
        Self::collect(range.start / 64..range.end.div_ceil(64), |index| {
            below(range.end, index) & !below(range.start, index)
        })
    }

    fn extent(&self) -> Range<usize> {
        self.extent.start.into()..self.extent.end.into()
    }

    fn word(&self, index: usize) -> u64 {
        let extent = self.extent();
        if !extent.contains(&index) {
            return 0;
        }
        *self.words.get(index - extent.start).unwrap_or(&u64::MAX)
    }

    pub fn is_empty(&self) -> bool {
        self.extent.is_empty()
    }

    pub fn count(&self) -> u32 {
        let words = self.extent().map(|index| self.word(index));
        words.map(u64::count_ones).sum()
    }

    /// The offset of its first byte.
    pub fn first(&self) -> Option<usize> {
        let index = self.extent().next()?;
        Some(64 * index + self.word(index).trailing_zeros() as usize)
    }

    /// Whether the two could share a byte, judging by their extents alone.
    pub fn is_near(&self, other: &Self) -> bool {
        self.extent.start < other.extent.end && other.extent.start < self.extent.end
    }

    pub fn and(&self, other: &Self) -> Self {
        let (ours, theirs) = (self.extent(), other.extent());
        let both = ours.start.max(theirs.start)..ours.end.min(theirs.end);
        Self::collect(both, |index| self.word(index) & other.word(index))
    }

    pub fn or(&self, other: &Self) -> Self {
        if self.is_empty() {
            return other.clone();
        }
        Self::of_words(|index| self.word(index) | other.word(index))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self::collect(self.extent(), |index| self.word(index) & !other.word(index))
    }

    /// All bytes of each aligned group of four in which it has one.
    pub fn whole_dwords(&self) -> Self {
        Self::collect(self.extent(), |index| {
            let word = self.word(index);
            let any = word | word >> 1 | word >> 2 | word >> 3;
            (any & 0x1111_1111_1111_1111) * 0xf
        })
    }

    /// Those of its bytes whose offsets pass `test`.
    pub fn filter(&self, test: impl Fn(usize) -> bool) -> Self {
        let mut words = [0; PAGE_WORDS];
        for index in self.extent() {
            let passing = (0..64).map(|bit| u64::from(test(64 * index + bit)) << bit);
            words[index] = self.word(index) & passing.sum::<u64>();
        }
        Self::collect(self.extent(), |index| words[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    fn members(bytes: &Bytes) -> BTreeSet<usize> {
        let has = |&at: &usize| bytes.word(at / 64) >> (at % 64) & 1 == 1;
        (0..PAGE).filter(has).collect()
    }

    #[test]
    fn the_operations_are_those_of_sets() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sample = || {
            let grain = [1, 64, PAGE][random.usize(..3)];
            let start = random.usize(..=PAGE / grain);
            let range = start * grain..random.usize(start..=PAGE / grain) * grain;
            let step = random.usize(1..3);

            let bytes = Bytes::of_range(range.clone()).filter(|at| at % step == 0);
            let set: BTreeSet<_> = range.filter(|at| at % step == 0).collect();
            assert_eq!(members(&bytes), set);
            assert_eq!(bytes.first(), set.first().copied());
            assert_eq!(bytes.count() as usize, set.len());
            (bytes, set)
        };

        for _ in 0..40 {
            let ((a, a_set), (b, b_set)) = (sample(), sample());
            assert_eq!(members(&a.and(&b)), &a_set & &b_set);
            assert_eq!(members(&a.or(&b)), &a_set | &b_set);
            assert_eq!(members(&a.without(&b)), &a_set - &b_set);
            let dwords = a_set.iter().flat_map(|at| at & !3..=at | 3);
            assert_eq!(members(&a.whole_dwords()), dwords.collect());
            assert_eq!(a.and(&b).is_empty(), a_set.is_disjoint(&b_set));
            assert!(a.is_near(&b) || a_set.is_disjoint(&b_set));
        }
    }
}
