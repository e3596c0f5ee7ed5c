//! Loads and stores.
//!
//! A check has vouched for each lane's element, and so for the bytes between two elements of a run.
//! Nothing here touches any other byte, and a store touches only elements. So each access starts
//! from the list of its lanes' addresses, and moves together whichever of those are adjacent.

mod load;
mod store;

use super::code::Address;
use super::translate::Translator;
use crate::plan::{LaneAccess, Pattern};
use smallvec::SmallVec;
use std::ops::Range;

/// A run holds a multiple of this many lanes.
const LANES_IN_QUAD: u32 = 4;

/// The addresses of some lanes' elements.
type Addresses = SmallVec<[Address; 16]>;

/// Whether elements of `size` bytes lie side by side.
fn are_adjacent(addresses: &[Address], size: u32) -> bool {
    addresses
        .windows(2)
        .all(|pair| pair[1] == pair[0].plus(size))
}

impl Translator<'_> {
    fn run_lanes(&self, access: &LaneAccess) -> u32 {
        self.plan.variant.lanes() / access.pointer.runs.len() as u32
    }

    /// Where the pointer of a run points.
    fn run_address(&mut self, access: &LaneAccess, run: usize) -> Address {
        let pointer = self.scalars.pointer(access.pointer.runs[run]);
        pointer.plus(access.pointer.offset)
    }

    /// The lane that stands in for this one. A strip's spare lanes repeat the wave's last four.
    fn real_lane(&self, lane: u32) -> u32 {
        lane.min(self.plan.variant.lanes() - LANES_IN_QUAD + lane % LANES_IN_QUAD)
    }

    /// For an access whose lanes are evenly spaced.
    fn addresses(&mut self, access: &LaneAccess, lanes: Range<u32>) -> Addresses {
        let Pattern::Strided(stride) = access.pattern else {
            unreachable!("the legaliser expands scatters, and other loads go their own way")
        };
        let run_lanes = self.run_lanes(access);

        let mut addresses = Addresses::new();
        for lane in lanes {
            let lane = self.real_lane(lane);
            let start = self.run_address(access, (lane / run_lanes) as usize);
            addresses.push(start.plus(lane % run_lanes * stride));
        }
        addresses
    }

    /// Those of some lanes that the wave has, cut where a run ends.
    fn by_runs(&self, access: &LaneAccess, lanes: Range<u32>) -> SmallVec<[Range<u32>; 4]> {
        let run_lanes = self.run_lanes(access);
        let firsts = (0..self.plan.variant.lanes()).step_by(run_lanes as usize);
        let parts = firsts.map(|first| first.max(lanes.start)..lanes.end.min(first + run_lanes));
        parts.filter(|part| !part.is_empty()).collect()
    }
}
