//! Tells a race from what only looks like one: racing stores of the same value.

use crate::access::WaveAccess;
use crate::location::Location;
use crate::observer::Checker;
use crate::span::lanes;
use crate::stamp::Stamp;
use std::ops::Range;
use wavejit_ir::AccessKind;
use wavejit_ir::instrument::Event;
use wavejit_memory::{Heap, Probed};

impl Checker<'_> {
    /// Whether a race is excused because both accesses are stores, and `part` of the element that
    /// this lane of the wave stores is what memory holds when its turn comes.
    pub fn is_same_store(
        &self,
        access: &WaveAccess<'_>,
        earlier: Stamp,
        lane: u32,
        location: Location<'_>,
        mut part: Range<u64>,
    ) -> bool {
        if self.settings.same_value || access.touch.kind != AccessKind::Write {
            return false;
        }
        match &self.program.sites[earlier.site()].event {
            Event::Access(touch) if touch.kind == AccessKind::Write => {}
            _ => return false,
        }
        let heap = self.dispatch.memory.heap();
        if access.touch.stores_reduction {
            // Its lanes may differ, but each wave that repeats it leaves the same: the last lane's.
            let Probed {
                mask,
                addresses,
                local,
                ..
            } = *access.probed;
            let address = addresses.at(lane);
            let rivals = lanes(mask).filter(|&other| addresses.at(other) == address);
            let last = rivals.last().unwrap_or(lane);
            return part.all(|byte| {
                location.held_byte(address, byte, local, heap) == access.stored_byte(last, byte)
            });
        }
        part.all(|byte| {
            access.held_byte(lane, location, byte, heap) == access.stored_byte(lane, byte)
        })
    }
}

impl WaveAccess<'_> {
    /// One byte of the element that a lane stores.
    fn stored_byte(&self, lane: u32, byte: u64) -> u8 {
        let element = self.touch.cell.narrow((self.probed.value)(lane));
        (element >> (8 * byte)) as u8
    }

    /// What that byte replaces, for the lane that aims at `location`.
    fn held_byte(&self, lane: u32, location: Location<'_>, byte: u64, heap: &Heap) -> u8 {
        let probed = self.probed;
        let address = probed.addresses.at(lane) + byte;

        // The probe comes before the store, so the earlier lanes' values are not in memory yet.
        let earlier_lanes = probed.mask & ((1 << lane) - 1);
        let bytes = lanes(earlier_lanes)
            .map(|other| (other, address.wrapping_sub(probed.addresses.at(other))));
        if let Some((other, byte)) = bytes.filter(|&(_, byte)| byte < self.size).last() {
            return self.stored_byte(other, byte);
        }

        location.held_byte(probed.addresses.at(lane), byte, probed.local, heap)
    }
}
