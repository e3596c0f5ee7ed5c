//! Where undefined values come from, and the finding that a use of each makes.

use super::{Undefined, ones};
use crate::finding::{Problem, Race, Use, Witness};
use crate::observer::Checker;
use rustc_hash::FxHashMap;
use wavejit_ir::instrument::undefined::tag::{self, Source};

/// Past this many, a read shares the origin of the last one at its site. A finding then has the
/// right instruction, but may have the address of another lane.
const MAX_ORIGINS: usize = 1 << 20;

/// One lane's read.
#[derive(Clone, Copy)]
pub enum Origin {
    Unwritten(Witness),
    Racing(Race),
    /// Its lane and another go on to store the same value there. That is a lost update if the value
    /// is made from this read, and otherwise harmless.
    Updated {
        read: Witness,
        write: Witness,
    },
}

struct Entry {
    origin: Origin,
    /// The tag of another reason why the same value is undefined.
    also: Option<u32>,
    is_reported: bool,
}

#[derive(Default)]
pub struct Origins {
    entries: Vec<Entry>,
    /// The tag of the latest at each site.
    latest: FxHashMap<usize, u32>,
}

impl Origins {
    pub fn bytes(&self) -> u64 {
        size_of_val(&self.entries[..]) as u64
    }

    /// Gives the tag of a copy of the value.
    pub fn add(&mut self, origin: Origin, read: Witness, also: Option<u32>) -> u32 {
        let latest = self.latest.entry(read.stamp.site()).or_default();
        if self.entries.len() < MAX_ORIGINS || *latest == 0 {
            self.entries.push(Entry {
                origin,
                also,
                is_reported: false,
            });
            *latest = tag::COPY | self.entries.len() as u32;
        }
        *latest
    }

    pub fn get(&self, tag: u32) -> Option<Origin> {
        match tag::source(tag) {
            Source::Read(number) => Some(self.entries[number as usize - 1].origin),
            _ => None,
        }
    }
}

impl Checker<'_> {
    /// Makes the bytes of `read`'s value undefined that `race` is about. `lane` counts in the wave.
    pub fn taint_racing(&mut self, lane: u32, read: Witness, size: u64, race: Race) {
        let start = race.earlier.address.max(read.address);
        let end = (race.earlier.address + race.bytes).min(read.address + size);
        if start < end {
            let bits = ones(end - start) << (8 * (start - read.address));
            self.taint(lane, read, bits, Origin::Racing(race));
        }
    }

    /// Makes all of `read`'s value undefined, but only to see whether `write` stores it.
    pub fn taint_updated(&mut self, lane: u32, read: Witness, size: u64, write: Witness) {
        if self.values.tag_in(lane).is_none() {
            self.taint(lane, read, ones(size), Origin::Updated { read, write });
        }
    }

    fn taint(&mut self, lane: u32, read: Witness, bits: u64, origin: Origin) {
        let also = self.values.tag_in(lane);
        let tag = self.values.origins.add(origin, read, also);
        self.values.taint(lane, Undefined { bits, tag });
    }

    pub(super) fn report_use(&mut self, tag: u32, used: Use) {
        let mut next = Some(tag);
        while let Some(tag) = next.take() {
            let number = match tag::source(tag) {
                Source::Read(number) => number,
                Source::Computation(loc) => {
                    let problem = Problem::ComputedFromRegister(loc);
                    return self.findings.add_use(problem, used.witness, used);
                }
                Source::Register(loc) => {
                    let problem = Problem::Register(loc);
                    return self.findings.add_use(problem, used.witness, used);
                }
            };

            let entry = &mut self.values.origins.entries[number as usize - 1];
            if std::mem::replace(&mut entry.is_reported, true) {
                return;
            }
            next = entry.also;
            match entry.origin {
                Origin::Unwritten(read) => self.findings.add_use(Problem::Unwritten, read, used),
                Origin::Racing(Race { later, earlier, .. }) => {
                    self.findings.confirm(Problem::Race, later, earlier, used);
                }
                Origin::Updated { .. } => {}
            }
        }
    }
}
