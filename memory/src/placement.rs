//! Chooses the slot of each new buffer.
//!
//! The more room there is round a buffer, the further an access can miss it and still be caught. So
//! a buffer gets a whole window while there are any, and smaller slots only when thousands are
//! alive. All of those lie below 2⁴⁷, since buffer instructions and the host keep no more bits.
//!
//! A stale pointer must keep faulting. So freed slots wait their turn, oldest first, and a slot's
//! next buffer starts past the end of its last.

use crate::slot::{Slot, window_centre, window_of};
use std::collections::VecDeque;
use std::ops::Range;
use wavejit_ir::address::{FIRST_WINDOW, LOW_WINDOWS, WINDOW_BITS};

const MAX_WINDOWS: usize = 1 << 20;

/// A freed slot is passed over for a smaller one until this many wait behind it.
const QUARANTINE: usize = 256;

/// Windows whose slots have one size.
struct Tier {
    windows: Range<usize>,
    slot_bits: u32,
}

/// In the order of use. The last few low windows are left out: hosts put their own mappings there.
const TIERS: [Tier; 5] = [
    Tier {
        windows: FIRST_WINDOW..1280,
        slot_bits: WINDOW_BITS,
    },
    Tier {
        windows: 1280..1536,
        slot_bits: 32,
    },
    Tier {
        windows: 1536..1792,
        slot_bits: 28,
    },
    Tier {
        windows: 1792..2032,
        slot_bits: 24,
    },
    Tier {
        windows: LOW_WINDOWS..MAX_WINDOWS,
        slot_bits: WINDOW_BITS,
    },
];

/// The tier past 2⁴⁷, a last resort.
const HIGH_TIER: usize = TIERS.len() - 1;

/// A slot that holds no buffer.
#[derive(Clone, Copy)]
pub(crate) struct Vacancy {
    pub slot: Slot,
    /// Where its next buffer should start.
    pub start: u64,
}

/// The vacant slots of one tier.
#[derive(Default)]
struct Vacancies {
    /// How many of its slots, from the first on, have ever been handed out.
    used: usize,
    /// Oldest first.
    freed: VecDeque<Vacancy>,
}

/// The vacant slots of a device.
#[derive(Default)]
pub(crate) struct Placement([Vacancies; TIERS.len()]);

impl Placement {
    /// Takes the best vacancy for a buffer that needs `room` bytes after the vacancy's start.
    pub fn take(&mut self, room: u64) -> Option<Vacancy> {
        let fits = |tier: &usize| room <= Slot::capacity(TIERS[*tier].slot_bits);
        let quarantined = (0..HIGH_TIER).filter(fits).map(|tier| (tier, QUARANTINE));
        let any = (0..=HIGH_TIER).filter(fits).map(|tier| (tier, 0));

        let mut vacancy = quarantined
            .chain(any)
            .find_map(|(tier, must_wait)| self.take_from(tier, must_wait))?;
        if !vacancy.slot.holds(vacancy.start, room) {
            vacancy.start = vacancy.slot.centre();
        }
        Some(vacancy)
    }

    /// A slot that was never used, or else the oldest freed one if `must_wait` wait behind it.
    fn take_from(&mut self, tier: usize, must_wait: usize) -> Option<Vacancy> {
        let Tier { windows, slot_bits } = &TIERS[tier];
        let vacancies = &mut self.0[tier];
        let per_window = Slot::per_window(*slot_bits);

        // The table grows with the highest window in use, so high ones are reused at once.
        let reuses_first = tier == HIGH_TIER && !vacancies.freed.is_empty();
        if vacancies.used < windows.len() * per_window && !reuses_first {
            let slot = Slot {
                window: windows.start + vacancies.used / per_window,
                index: vacancies.used % per_window,
                bits: *slot_bits,
            };
            vacancies.used += 1;
            let start = slot.centre();
            return Some(Vacancy { slot, start });
        }

        if vacancies.freed.len() > must_wait {
            return vacancies.freed.pop_front();
        }
        None
    }

    /// Takes back the slot of a buffer that ended at `end`.
    pub fn give_back(&mut self, slot: Slot, end: u64) {
        if let Some(tier) = tier_of(slot) {
            let start = slot.start_after(end);
            self.0[tier].freed.push_back(Vacancy { slot, start });
        }
    }

    /// The slot in which a recording had a buffer at `start`. Later buffers get later slots.
    pub fn take_recorded(&mut self, start: u64) -> Option<Slot> {
        let window = window_of(start);
        if !(FIRST_WINDOW..MAX_WINDOWS).contains(&window) {
            return None;
        }

        // In a window of several slots no buffer starts at the centre, where two of them meet. So
        // one that does had the whole window, as every buffer has in some captures of version 1.
        let bits = if start == window_centre(start) {
            WINDOW_BITS
        } else {
            let tier = TIERS.iter().find(|tier| tier.windows.contains(&window))?;
            tier.slot_bits
        };

        let slot = Slot::of(start, bits);
        if let Some(tier) = tier_of(slot) {
            let earlier_windows = window - TIERS[tier].windows.start;
            let position = earlier_windows * Slot::per_window(bits) + slot.index;
            self.0[tier].used = self.0[tier].used.max(position + 1);
        }
        Some(slot)
    }
}

fn tier_of(slot: Slot) -> Option<usize> {
    let has_slot = |tier: &Tier| tier.windows.contains(&slot.window) && tier.slot_bits == slot.bits;
    TIERS.iter().position(has_slot)
}
