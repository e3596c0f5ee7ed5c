//! Fills allocations, and copies between them.

use crate::{Allocation, Written};
use std::ops::Range;

/// Bytes move through a piece of the stack that stays in the first-level cache.
const PIECE: usize = 4096;

impl Allocation {
    /// Repeats `pattern` over `range`.
    ///
    /// # Panics
    /// If the range passes the last word, or the pattern's length is no power of two up to 4,096.
    pub fn fill(&self, range: Range<u64>, pattern: &[u8]) {
        assert!(PIECE.is_multiple_of(pattern.len()));
        let needed = (range.end - range.start).min(PIECE as u64) as usize;
        let piece = pattern.repeat(needed.div_ceil(pattern.len()));

        for start in range.clone().step_by(PIECE) {
            let len = (range.end - start).min(PIECE as u64);
            self.write(start, &piece[..len as usize]);
        }
    }

    /// Copies `range` of `source` to `offset`. The two may overlap. A copy of a byte that was never
    /// written counts as never written too.
    ///
    /// # Panics
    /// If either range passes its allocation's last word.
    pub fn copy_from(&self, offset: u64, source: &Self, range: Range<u64>) {
        let total = range.end - range.start;
        let pieces = total.div_ceil(PIECE as u64);
        let goes_backwards = std::ptr::eq(self, source) && offset > range.start;

        let mut bytes = [0; PIECE];
        for step in 0..pieces {
            let piece = if goes_backwards {
                pieces - 1 - step
            } else {
                step
            };
            let done = piece * PIECE as u64;
            let len = (total - done).min(PIECE as u64);
            let (from, to) = (range.start + done, offset + done);

            let gaps = match (source.written(), self.written()) {
                (Some(written), Some(_)) => gaps(written, from..from + len),
                _ => Vec::new(),
            };
            source.read(from, &mut bytes[..len as usize]);
            self.write(to, &bytes[..len as usize]);

            if let Some(written) = self.written() {
                for gap in gaps {
                    written.remove(gap.start - from + to..gap.end - from + to);
                }
            }
        }
    }
}

/// The parts of `range` that have not been written.
fn gaps(written: &Written, range: Range<u64>) -> Vec<Range<u64>> {
    if written.all(range.clone()) {
        return Vec::new();
    }
    if !written.any(range.clone()) {
        return vec![range];
    }

    let mut gaps: Vec<Range<u64>> = Vec::new();
    for byte in range.filter(|&byte| !written.all(byte..byte + 1)) {
        match gaps.last_mut() {
            Some(gap) if gap.end == byte => gap.end += 1,
            _ => gaps.push(byte..byte + 1),
        }
    }
    gaps
}
