//! Decides which reads of machine code give a racing value.
//!
//! Compilers hoist loads out of the branches that guard them, and Triton lets every wave load what
//! only one keeps. So a race with a read counts only if the value is used.
//!
//! If the write came first, the race is known at the read, and the value is followed from there. If
//! the read came first, it is too late for that. The write then goes into a [`Foresight`], and the
//! launch is replayed, in the same order, with the knowledge of what is to come.

use crate::finding::{Entry, Problem, Race, RacingRead, Witness};
use crate::hull::Hull;
use crate::observer::Checker;
use crate::span::lanes;
use crate::stamp::Stamp;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::instrument::Touch;
use wavejit_ir::{AccessKind, AtomicOp, Loc, Space};
use wavejit_memory::Probed;

/// A replay follows this many races of one pair of places, and as many updates in all. Of the later
/// ones it follows [a sample](is_foreseen).
const ALL_FORESEEN: u64 = 1 << 16;
/// The coming writes to one dword that a read is compared with.
const MAX_COMPARED: usize = 4;
/// The reads of shared memory that are remembered for each wave.
const RECENT_READS: usize = 8;

/// Whether a replay follows the race of this number. Each time that the numbers double, it takes half
/// as many, so its memory hardly grows. It takes them in runs, so as to have every lane of a wave.
fn is_foreseen(number: u64) -> bool {
    const RUN: u64 = 256;
    let one_in = number.div_ceil(ALL_FORESEEN).next_power_of_two();
    (number / RUN).is_multiple_of(one_in)
}

#[derive(Clone, Copy)]
pub struct RecentRead {
    loc: Loc,
    pub stamp: Stamp,
    space: Space,
    hull: Hull,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Memory {
    space: Space,
    /// When the workgroup started whose array it is; 0 for the buffers.
    workgroup: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Dword {
    memory: Memory,
    number: u64,
}

#[derive(Clone, Copy)]
struct Foreseen {
    race: Race,
    /// Whether the write is one of several lanes' equal stores, and the race only a suspicion.
    is_update: bool,
}

/// The writes of a launch that raced with earlier reads, in the order of their times.
#[derive(Default)]
pub struct Foresight {
    writes: FxHashMap<Dword, Vec<Foreseen>>,
    hulls: FxHashMap<Memory, Hull>,
    count: u64,
    updates: u64,
}

impl Foresight {
    pub fn has_updates(&self) -> bool {
        self.updates > 0
    }
}

#[derive(Default)]
pub struct Racing {
    /// What an earlier run has found.
    pub known: Foresight,
    /// What this one finds.
    pub found: Foresight,
    /// For each wave, the latest first.
    recent: Vec<Vec<RecentRead>>,
    /// The loads that were followed by a compare-and-swap of what they read.
    guesses: FxHashSet<Loc>,
}

impl Racing {
    pub fn bytes(&self) -> u64 {
        // Most dwords have a list of their own.
        (self.known.count + self.found.count) * 2 * size_of::<Foreseen>() as u64
    }

    /// The wave's latest read that may have been of `address`.
    pub fn recent_read(&self, wave: u32, space: Space, address: u64) -> Option<RecentRead> {
        let mut reads = self.recent.get(wave as usize)?.iter();
        let has_it = |read: &&RecentRead| {
            read.space == space && (read.hull.start..read.hull.end).contains(&address)
        };
        reads.find(has_it).copied()
    }

    fn remember(&mut self, wave: u32, read: RecentRead) {
        let wave = wave as usize;
        if wave >= self.recent.len() {
            self.recent.resize(wave + 1, Vec::new());
        }
        let reads = &mut self.recent[wave];
        match reads.first_mut() {
            // The parts of a wide load, or the rounds of a loop, take one place.
            Some(last)
                if last.loc == read.loc
                    && last.space == read.space
                    && last.stamp.time() == read.stamp.time() =>
            {
                last.hull.include(read.hull.start, read.hull.bytes());
            }
            _ => {
                reads.truncate(RECENT_READS - 1);
                reads.insert(0, read);
            }
        }
    }
}

impl Checker<'_> {
    fn memory_of(&self, space: Space) -> Memory {
        let workgroup = match space {
            Space::Global => 0,
            _ => self.order.workgroup_start(),
        };
        Memory { space, workgroup }
    }

    fn dwords(
        &self,
        space: Space,
        address: u64,
        bytes: u64,
    ) -> impl Iterator<Item = Dword> + use<> {
        let memory = self.memory_of(space);
        let numbers = address / 4..address.saturating_add(bytes).div_ceil(4);
        numbers.map(move |number| Dword { memory, number })
    }

    /// Makes the racing bytes undefined in what an access reads, whose addresses lie in `hull`.
    pub fn follow_races(&mut self, probed: &Probed<'_>, touch: &Touch, hull: Hull) {
        if self.program.kernel.is_private(touch.space) {
            return;
        }

        if touch.kind == AccessKind::Update {
            if touch.update == Some(AtomicOp::CompareSwap) {
                let racing = &mut self.racing;
                let guess = racing.recent_read(probed.wave, touch.space, hull.start);
                racing.guesses.extend(guess.map(|read| read.loc));
            }
            return self.foresee_races();
        }

        let (space, size) = (touch.space, u64::from(touch.cell.size()));
        let loc = self.program.sites[probed.site as usize].loc;
        let stamp = self.order.stamp(probed.site, self.first_lane(probed));
        let read = RecentRead {
            loc,
            stamp,
            space,
            hull,
        };
        self.racing.remember(probed.wave, read);

        for RacingRead { race, .. } in std::mem::take(&mut self.findings.racing_reads) {
            if !self.is_guess(race.later, race.earlier) {
                let lane = race.later.stamp.lane() - self.first_lane(probed);
                self.taint_racing(lane, race.later, size, race);
            }
        }
        let foreseen = self.racing.known.hulls.get(&self.memory_of(space));
        if foreseen.is_some_and(|foreseen| foreseen.start < hull.end && hull.start < foreseen.end) {
            for lane in lanes(probed.mask) {
                self.recall_races(probed, touch, lane);
            }
        }
    }

    /// Keeps the races of the latest write with earlier reads, for a replay.
    pub fn foresee_races(&mut self) {
        for RacingRead { race, count } in std::mem::take(&mut self.findings.racing_reads) {
            if is_foreseen(count) && !self.is_guess(race.earlier, race.later) {
                self.foresee(race, false);
            }
        }
    }

    /// Keeps a store that two lanes make, to see in a replay whether its value depends on a read
    /// there by the `other`.
    pub fn foresee_update(&mut self, write: Witness, other: Witness, touch: &Touch) {
        self.racing.found.updates += 1;
        if is_foreseen(self.racing.found.updates) {
            let race = Race {
                later: write,
                earlier: other,
                bytes: touch.cell.size().into(),
                settled: self.order.settled(touch.space),
                missing: None,
            };
            self.foresee(race, true);
        }
    }

    fn foresee(&mut self, race: Race, is_update: bool) {
        let Some(touch) = race.later.touch(self.program) else {
            return;
        };
        for dword in self.dwords(touch.space, race.earlier.address, race.bytes) {
            let found = &mut self.racing.found;
            let writes = found.writes.entry(dword).or_default();
            writes.push(Foreseen { race, is_update });
            found.count += 1;

            let hull = found.hulls.entry(dword.memory).or_insert(Hull::EMPTY);
            hull.include(4 * dword.number, 4);
        }
    }

    /// Makes the bytes undefined that one lane reads and a coming write races with.
    fn recall_races(&mut self, probed: &Probed<'_>, touch: &Touch, lane: u32) {
        let size = u64::from(touch.cell.size());
        let read = Witness {
            stamp: self
                .order
                .stamp(probed.site, self.first_lane(probed) + lane),
            address: probed.addresses.at(lane),
        };

        for dword in self.dwords(touch.space, read.address, size) {
            let Some(writes) = self.racing.known.writes.get(&dword) else {
                continue;
            };
            let is_past = |write: &Foreseen| write.race.later.stamp.time() < read.stamp.time();
            let coming = writes[writes.partition_point(is_past)..].iter();
            let coming: Vec<_> = coming.take(MAX_COMPARED).copied().collect();

            for Foreseen { race, is_update } in coming {
                if is_update {
                    let is_others = race.earlier.stamp.lane() == read.stamp.lane();
                    // With a barrier between, every lane is meant to store what one would.
                    if is_others
                        && self.is_same_workgroup(read.stamp, race)
                        && !race.settled.contains(read.stamp)
                    {
                        self.taint_updated(lane, read, size, race.later);
                    }
                } else if self.will_race(touch, read.stamp, race) {
                    let earlier = Witness {
                        stamp: read.stamp,
                        ..race.earlier
                    };
                    self.taint_racing(lane, read, size, Race { earlier, ..race });
                }
            }
        }
    }

    /// Whether a read that comes before the write of `race` is by that write's workgroup.
    fn is_same_workgroup(&self, read: Stamp, race: Race) -> bool {
        read.time() >= race.settled.from
    }

    /// Whether a read races with the write of a race that is still to come.
    ///
    /// The shadow remembered at most two reads, and others may be the ones that are used. Those
    /// that the same wave made at the same time race too. Where only barriers order, it is plain to
    /// see of any.
    fn will_race(&self, touch: &Touch, read: Stamp, race: Race) -> bool {
        let wave = |stamp: Stamp| stamp.lane() / self.dispatch.geometry.wave_size;
        let (known, write) = (race.earlier.stamp, race.later.stamp);
        let is_atomic = |side: Witness| {
            let touch = side.touch(self.program);
            touch.is_some_and(|touch| touch.sync.is_some())
        };
        if touch.sync.is_some() && !is_atomic(race.earlier) {
            return false;
        }
        if read.time() == known.time() && wave(read) == wave(known) {
            return true;
        }

        let is_own = wave(read) == wave(write) && self.is_same_workgroup(read, race);
        !(self.program.acquires || self.yields || is_own || race.settled.contains(read))
    }

    /// Whether `read` only makes the first guess of a compare-and-swap loop, which puts a stale one
    /// right, and `write` is atomic. Or `write` is narrow, and races with the swap itself unless the
    /// two are about different bytes.
    fn is_guess(&self, read: Witness, write: Witness) -> bool {
        let touch = write.touch(self.program);
        self.racing.guesses.contains(&read.loc(self.program))
            && touch.is_some_and(|touch| touch.sync.is_some() || touch.cell.size() < 4)
    }

    /// Whether a finding is only the race of such a guess. That may have shown after the race did.
    pub fn is_race_of_guess(&self, entry: &Entry) -> bool {
        entry.problem == Problem::Race
            && entry.earlier.is_some_and(|earlier| {
                self.is_guess(earlier, entry.later) || self.is_guess(entry.later, earlier)
            })
    }
}

#[test]
fn a_replay_follows_all_early_races_and_a_few_of_every_later_stretch() {
    let followed =
        |numbers: std::ops::Range<u64>| numbers.filter(|&n| is_foreseen(n)).count() as u64;
    assert_eq!(followed(1..ALL_FORESEEN + 1), ALL_FORESEEN);
    assert_eq!(
        followed(8 * ALL_FORESEEN + 1..16 * ALL_FORESEEN + 1),
        ALL_FORESEEN / 2
    );
}
