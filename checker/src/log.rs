//! A compact list of the accesses to one object whose checks are deferred.

use crate::class::Latest;
use wavejit_memory::{Addresses, Probed};

/// A log keeps offsets in 32 bits, so they must be less than this.
pub const OFFSET_LIMIT: u64 = 1 << u32::BITS;

/// One wave's access.
pub struct Entry {
    /// The low and the high half, since a `u128` would be padded to its alignment.
    mask: [u64; 2],
    pub site: u32,
    pub time: u32,
    pub wave: u16,
    /// Its addresses are this many runs, as in [`Addresses::Runs`].
    pub runs: u8,
    run_lanes: u8,
    stride: u32,
}

impl Entry {
    pub fn mask(&self) -> u128 {
        let [low, high] = self.mask;
        u128::from(high) << u64::BITS | u128::from(low)
    }

    /// The offset of each lane in the run that starts at `first`.
    #[inline]
    pub fn offsets(&self, first: u32) -> impl Iterator<Item = u32> {
        let stride = self.stride;
        (0..u32::from(self.run_lanes))
            .map(move |lane| first.wrapping_add(stride.wrapping_mul(lane)))
    }
}

/// The deferred accesses to a buffer or a group array, and what decides whether the next can be.
#[derive(Default)]
pub struct Log {
    pub entries: Vec<Entry>,
    /// The offset at which each run of each entry starts. Those of inactive lanes may have wrapped.
    pub run_offsets: Vec<u32>,
    /// Counts every access to the object, deferred or not.
    pub latest: Latest,
    /// The address that offsets count from: that of a buffer's first byte, or 0 for an array.
    pub origin: u64,
    /// For an array: the time of the last access.
    pub visited: u32,
}

impl Log {
    pub fn bytes(&self) -> u64 {
        (size_of_val(&self.entries[..]) + size_of_val(&self.run_offsets[..])) as u64
    }

    /// Drops the accesses, and keeps their room.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.entries.clear();
        self.run_offsets.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, probed: &Probed<'_>, origin: u64, time: u32) {
        let (firsts, run_lanes, stride) = match probed.addresses {
            Addresses::Runs {
                firsts,
                lanes,
                stride,
            } => (firsts, lanes as u8, stride as u32),
            Addresses::Each(each) => (each, 1, 0),
        };

        // Most accesses have one run or two, and those need no loop.
        let offset = |address: u64| address.wrapping_sub(origin) as u32;
        match *firsts {
            [only] => self.run_offsets.push(offset(only)),
            [first, second] => self.run_offsets.extend([offset(first), offset(second)]),
            _ => self.run_offsets.extend(firsts.iter().copied().map(offset)),
        }

        self.entries.push(Entry {
            mask: [probed.mask as u64, (probed.mask >> u64::BITS) as u64],
            site: probed.site,
            time,
            wave: probed.wave as u16,
            runs: firsts.len() as u8,
            run_lanes,
            stride,
        });
    }
}
