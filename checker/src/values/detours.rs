//! Holds back the racing values that have only chosen other values: by deciding a jump whose arms just
//! compute, or the address of a load.
//!
//! Triton lets spare waves repeat the work of the first, `tanh`, loads and all, and store none of it.
//! A shadow does not follow a choice that a jump makes. So such a choice counts as a use if the wave
//! goes on to store anything at all that others can see. What the load gives is racing too, since it
//! may be the reason why the wave stores nothing.

use super::{Undefined, ones};
use crate::finding::{Race, Use};
use crate::observer::Checker;
use wavejit_ir::instrument::Touch;
use wavejit_memory::Probed;

/// One lane of the coming load, whose address a racing value decides.
pub struct Misaimed {
    pub tag: u32,
    pub used: Use,
}

struct Held {
    /// The sites of the race. One value is enough for each pair.
    sites: [usize; 2],
    tag: u32,
    used: Use,
}

/// For each wave of one workgroup.
#[derive(Default)]
pub struct Detours(Vec<Vec<Held>>);

impl Detours {
    pub fn add(&mut self, wave: u32, race: Race, tag: u32, used: Use) {
        let wave = wave as usize;
        if wave >= self.0.len() {
            self.0.resize_with(wave + 1, Vec::new);
        }
        let sites = [race.later, race.earlier].map(|side| side.stamp.site());
        if self.0[wave].iter().all(|held| held.sites != sites) {
            self.0[wave].push(Held { sites, tag, used });
        }
    }

    /// The tags that a wave's store makes count, with their branches.
    #[inline(always)]
    pub fn take(&mut self, wave: u32) -> impl Iterator<Item = (u32, Use)> + use<> {
        let held = self.0.get_mut(wave as usize).map(std::mem::take);
        let held = held.unwrap_or_default().into_iter();
        held.map(|held| (held.tag, held.used))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Checker<'_> {
    /// Makes what a load gives racing, in the lanes where its address is.
    #[cold]
    pub(super) fn taint_misaimed(&mut self, probed: &Probed<'_>, touch: &Touch) {
        let loc = self.program.sites[probed.site as usize].loc;
        let bits = ones(touch.cell.size().into());
        let wave_size = self.dispatch.geometry.wave_size;

        for Misaimed { tag, used } in std::mem::take(&mut self.values.misaimed) {
            let in_workgroup = used.witness.stamp.lane();
            let (wave, lane) = (in_workgroup / wave_size, in_workgroup % wave_size);

            // The load is not made where a buffer resource finds it out of range.
            let is_made = used.witness.loc(self.program) == loc
                && wave == probed.wave
                && probed.mask >> lane & 1 != 0;
            if !is_made {
                continue;
            }

            // If it is about to fault, the race may be why.
            match self.locate(touch.space, in_workgroup, probed.addresses.at(lane)) {
                Some(_) => self.values.taint(lane, Undefined { bits, tag }),
                None => self.report_use(tag, used),
            }
        }
    }
}
