//! Finds the lanes of one wave that store to one address at once.
//!
//! Lockstep orders a wave's instructions, but not the lanes within one: only one store survives. If
//! the values differ, that is a race. If they are the same it is usually meant, as when every lane
//! stores the wave's sum. But it is a lost update if each lane has added to what it read there.

use crate::finding::{Problem, Witness};
use crate::observer::Checker;
use crate::span::lanes;
use crate::values::{MAX_LANES, ones};
use smallvec::SmallVec;
use wavejit_ir::Cell;
use wavejit_ir::instrument::Touch;
use wavejit_memory::{Addresses, Probed};

/// One lane's part in a store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Aimed {
    pub address: u64,
    pub lane: u32,
}

/// Pairs of lanes whose elements of `size` bytes overlap. Each lane that overlaps any is in one.
///
/// In a reduction every lane stores the wave's result to one address, so this must be quick.
#[inline(always)]
pub fn overlapping(
    addresses: Addresses<'_>,
    mask: u128,
    size: u64,
) -> impl Iterator<Item = [Aimed; 2]> + use<> {
    let are_apart = matches!(
        addresses,
        Addresses::Runs { firsts: [_], stride, .. } if stride.cast_signed().unsigned_abs() >= size
    );
    let mut sorted = SmallVec::<[Aimed; MAX_LANES]>::new();
    if !are_apart {
        sorted.extend(lanes(mask).map(|lane| Aimed {
            address: addresses.at(lane),
            lane,
        }));
        sorted.sort_unstable();
    }

    let neighbours = (1..sorted.len()).map(move |high| [sorted[high - 1], sorted[high]]);
    neighbours.filter(move |[low, high]| low.address.saturating_add(size) > high.address)
}

/// Whether two lanes that overlap store the same in the bytes that they share.
pub fn store_alike(probed: &Probed<'_>, cell: Cell, [low, high]: [Aimed; 2]) -> bool {
    let stored = |side: Aimed| cell.narrow((probed.value)(side.lane));
    let apart = high.address - low.address;
    (stored(low) >> (8 * apart) ^ stored(high)) & ones(u64::from(cell.size()) - apart) == 0
}

impl Checker<'_> {
    /// Reports the collisions of a plain store by machine code.
    pub fn check_collisions(&mut self, probed: &Probed<'_>, touch: &Touch) {
        let size = u64::from(touch.cell.size());
        let first_lane = self.first_lane(probed);
        let is_shared = |address| {
            let location = self.locate(touch.space, first_lane, address);
            location.is_some_and(|location| location.object.is_some())
        };
        if !is_shared(probed.addresses.at(probed.mask.trailing_zeros())) {
            return;
        }

        // What a lane stores that is undefined anyway cannot be told from what another does.
        let mask = probed.mask & !self.values.storing_lanes;
        let mut last_address = None;
        for [low, high] in overlapping(probed.addresses, mask, size) {
            let witness = |side: Aimed| Witness {
                stamp: self.order.stamp(probed.site, first_lane + side.lane),
                address: high.address,
            };
            let (earlier, later) = (witness(low), witness(high));

            let are_alike = touch.stores_reduction && low.address == high.address
                || store_alike(probed, touch.cell, [low, high]);
            if !are_alike || self.settings.same_value {
                self.findings.next_access();
                self.findings.add(Problem::Collision, later, Some(earlier));
            } else if last_address.replace(high.address) != Some(high.address)
                && let Some(read) = self
                    .racing
                    .recent_read(probed.wave, touch.space, high.address)
                && read.stamp.time() >= self.order.workgroup_start()
                && !self.order.settled(touch.space).contains(read.stamp)
                && self.changes_memory(probed, touch, high)
            {
                self.foresee_update(later, earlier, touch);
            }
        }
    }

    /// Whether a lane stores anything but what memory holds. If not, it has no update to lose: the
    /// lanes past the end of a tile often add 0 to one counter.
    fn changes_memory(&self, probed: &Probed<'_>, touch: &Touch, side: Aimed) -> bool {
        let Some(location) = self.locate(touch.space, self.first_lane(probed), side.address) else {
            return false;
        };
        let heap = self.dispatch.memory.heap();
        let stored = touch.cell.narrow((probed.value)(side.lane));

        (0..u64::from(touch.cell.size())).any(|byte| {
            location.held_byte(side.address, byte, probed.local, heap)
                != (stored >> (8 * byte)) as u8
        })
    }
}
