//! One thread's observer in the screen. It hands each probe to the part for its memory.

use super::buffers::Buffers;
use super::group::Group;
use super::{Doubt, Shared, require};
use crate::footprint::Footprint;
use std::sync::atomic::Ordering::Relaxed;
use wavejit_ir::Space;
use wavejit_ir::instrument::screen::{Event, Probes};
use wavejit_memory::{Dispatch, Observer, Probed};

pub struct Watcher<'a> {
    shared: &'a Shared,
    probes: &'a Probes,
    workgroup: Option<u64>,
    group: Group<'a>,
    buffers: Buffers<'a>,
}

impl<'a> Watcher<'a> {
    pub fn new(shared: &'a Shared, dispatch: Dispatch<'a>, probes: &'a Probes) -> Self {
        Self {
            shared,
            probes,
            workgroup: None,
            group: Group::new(&shared.traits, &dispatch, probes),
            buffers: Buffers::new(shared, dispatch, probes),
        }
    }

    /// The footprint has every write that has been made, whether or not there was a doubt.
    pub fn finish(mut self) -> Footprint {
        if self.buffers.end_workgroup().is_err() {
            self.shared.has_doubt.store(true, Relaxed);
        }
        self.buffers.into_footprint()
    }

    #[inline(always)]
    fn hear(&mut self, probed: &Probed<'_>) -> Result<(), Doubt> {
        if self.workgroup != Some(probed.workgroup) {
            self.workgroup = Some(probed.workgroup);
            self.group.start_workgroup();
            self.buffers.end_workgroup()?;
            require(!self.shared.has_doubt.load(Relaxed))?;
        }

        match &self.probes.events[probed.site as usize] {
            Event::Accesses(accesses) if accesses.space == Space::Global => {
                self.buffers.hear(probed, accesses)
            }
            Event::Accesses(_) => self.group.hear(probed),
            Event::Resume => {
                self.buffers.pass_barrier()?;
                self.group.hear(probed)
            }
        }
    }
}

impl Observer for Watcher<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        let is_clear = self.hear(probed).is_ok();
        if !is_clear {
            self.shared.has_doubt.store(true, Relaxed);
        }
        is_clear
    }
}
