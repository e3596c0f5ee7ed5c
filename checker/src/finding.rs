//! Collects what the checker finds, once for each pair of places and the calls that lead to them.

use crate::calls::{Calls, Path};
use crate::order::Missing;
use crate::stamp::{Settled, Stamp};
use rustc_hash::FxHashMap;
use wavejit_ir::calls::Caller;
use wavejit_ir::instrument::undefined::Usage;
use wavejit_ir::instrument::{Event, Instrumented, Touch};
use wavejit_ir::{AccessKind, Loc};

/// Roughly the memory that a finding takes, its reports included.
const FINDING_BYTES: u64 = 2048;
/// The findings that one pair of instructions can have for its different callers. One more then
/// counts all the rest.
const MAX_CALLERS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Problem {
    Race,
    /// Two lanes of a wave store different values to one address, or both update it.
    Collision,
    Unwritten,
    /// The instruction here computes with a register that nothing has written.
    ComputedFromRegister(Loc),
    /// The register that this place names is used, and nothing has written it.
    Register(Loc),
    DifferentBarrier,
    Mistake,
}

/// One lane at one probe.
#[derive(Clone, Copy)]
pub struct Witness {
    pub stamp: Stamp,
    pub address: u64,
}

impl Witness {
    /// One that makes no access.
    pub fn at(stamp: Stamp) -> Self {
        Self { stamp, address: 0 }
    }

    pub fn touch(self, program: &Instrumented) -> Option<&Touch> {
        match &program.sites[self.stamp.site()].event {
            Event::Access(touch) => Some(touch),
            _ => None,
        }
    }

    pub fn is_read(self, program: &Instrumented) -> bool {
        let touch = self.touch(program);
        touch.is_some_and(|touch| touch.kind == AccessKind::Read)
    }

    pub fn loc(self, program: &Instrumented) -> Loc {
        program.sites[self.stamp.site()].loc
    }
}

/// Two accesses that conflict, and that nothing orders.
#[derive(Clone, Copy)]
pub struct Race {
    pub later: Witness,
    /// Its address is where the two meet.
    pub earlier: Witness,
    /// How many bytes they share from there.
    pub bytes: u64,
    /// What barriers had ordered before the later one.
    pub settled: Settled,
    /// What keeps the two apart, if barriers or atomics do say which comes first.
    pub missing: Option<Missing>,
}

/// What an undefined or racing value does.
#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    Decides(Usage),
    /// It is stored to a buffer, and is more than a copy.
    Stored,
    /// It is copied over bytes of a buffer that were defined.
    Replaces,
    /// It is copied to a buffer that gets nothing defined.
    FillsBuffer,
}

#[derive(Clone, Copy)]
pub struct Use {
    pub witness: Witness,
    pub harm: Harm,
}

/// Whether a finding is to be reported.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Standing {
    /// A race with a read whose value has been followed, and so far not used.
    Harmless,
    /// A race with a read that came first, so that its value was not followed.
    Unjudged,
    Sure,
}

/// Occurrences that agree in this, and in their callers, are one finding.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    problem: Problem,
    /// Sorted, so that it does not matter which came first.
    places: [u64; 2],
}

/// The real calls that led to each side of an occurrence, where its place lacks them.
#[derive(Clone, Default)]
pub struct Paths {
    pub later: Option<Path>,
    pub earlier: Option<Path>,
    pub used: Option<Path>,
}

/// One occurrence of a finding, and how many there have been.
pub struct Entry {
    pub problem: Problem,
    pub later: Witness,
    pub earlier: Option<Witness>,
    pub used: Option<Use>,
    pub paths: Paths,
    /// See [`Race::missing`].
    pub missing: Option<Missing>,
    pub standing: Standing,
    pub count: u64,
    /// The number of the access that was counted last.
    last_counted: u64,
    /// The position of the next entry with the same key.
    next: Option<usize>,
}

impl Entry {
    /// An access counts once, however many of its bytes have the finding.
    fn count_once(&mut self, access: u64) {
        if self.last_counted != access {
            self.last_counted = access;
            self.count += 1;
        }
    }
}

/// A race with a read, and how many its finding has had.
pub struct RacingRead {
    pub race: Race,
    pub count: u64,
}

pub struct Findings<'a> {
    program: &'a Instrumented,
    /// In the order in which they first occurred.
    pub entries: Vec<Entry>,
    /// Where the first finding with each key is in `entries`.
    positions: FxHashMap<Key, usize>,
    /// The number of the access that is being checked, from 1.
    current_access: u64,
    /// Those of the latest probe, if reads are judged by their uses.
    pub racing_reads: Vec<RacingRead>,
    pub calls: Calls<'a>,
}

impl<'a> Findings<'a> {
    pub fn new(program: &'a Instrumented, calls: Calls<'a>) -> Self {
        Self {
            program,
            calls,
            entries: Vec::new(),
            positions: FxHashMap::default(),
            current_access: 0,
            racing_reads: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.entries.len() as u64 * FINDING_BYTES + self.calls.bytes()
    }

    /// One access counts once for each pair of places, however many cells it has.
    pub fn next_access(&mut self) {
        self.current_access += 1;
    }

    /// A number for a place in the source.
    fn place(&self, loc: Loc) -> u64 {
        match self.program.kernel.place(loc).offset {
            Some(offset) => offset,
            // These count down from the top, where no offset is.
            None => u64::MAX - u64::from(loc.0),
        }
    }

    fn paths(&self, later: Witness, earlier: Option<Witness>) -> Paths {
        Paths {
            later: self.calls.path_of(later),
            earlier: earlier.and_then(|earlier| self.calls.path_of(earlier)),
            used: None,
        }
    }

    /// Whether an occurrence at the places of `entry` may have come by the same calls.
    fn has_same_callers(
        &self,
        entry: &Entry,
        later: Witness,
        earlier: Option<Witness>,
        paths: &Paths,
    ) -> bool {
        let place = |side: Witness| self.program.kernel.place(side.loc(self.program));
        // A path that is cut is no proof of another caller.
        let is_cut = |path: &Option<Path>| {
            path.as_ref()
                .is_some_and(|path| path.contains(&Caller::Unknown))
        };
        let agree = |(a, a_path): (Witness, &Option<Path>), (b, b_path)| {
            (place(a).offset, &place(a).callers) == (place(b).offset, &place(b).callers)
                && (a_path == b_path || is_cut(a_path) || is_cut(b_path))
        };

        let (new, old) = ((later, &paths.later), (entry.later, &entry.paths.later));
        let new_earlier = earlier.map_or(new, |earlier| (earlier, &paths.earlier));
        let old_earlier = (entry.earlier).map_or(old, |earlier| (earlier, &entry.paths.earlier));
        agree(new, old) && agree(new_earlier, old_earlier)
            || agree(new, old_earlier) && agree(new_earlier, old)
    }

    /// The finding that an occurrence belongs to. A new one is yet to be counted.
    fn entry(
        &mut self,
        problem: Problem,
        later: Witness,
        earlier: Option<Witness>,
        paths: Paths,
    ) -> &mut Entry {
        // However many uses a register has, it takes one change to mend them.
        let is_register = matches!(
            problem,
            Problem::ComputedFromRegister(_) | Problem::Register(_)
        );
        let places = match is_register {
            true => [0; 2],
            false => self.places(later, earlier.unwrap_or(later)),
        };
        let key = Key { problem, places };

        let end = self.entries.len();
        let mut position = *self.positions.entry(key).or_insert(end);
        let has_callers = self.program.has_shadows && !is_register;
        for _ in 0..MAX_CALLERS {
            match self.entries.get(position) {
                Some(entry)
                    if has_callers && !self.has_same_callers(entry, later, earlier, &paths) =>
                {
                    position = *self.entries[position].next.get_or_insert(end);
                }
                _ => break,
            }
        }

        if position == end {
            self.entries.push(Entry {
                problem,
                later,
                earlier,
                used: None,
                paths,
                missing: None,
                standing: Standing::Harmless,
                count: 0,
                last_counted: 0,
                next: None,
            });
        }
        &mut self.entries[position]
    }

    fn counted(
        &mut self,
        problem: Problem,
        later: Witness,
        earlier: Option<Witness>,
    ) -> &mut Entry {
        let current_access = self.current_access;
        let entry = self.entry(problem, later, earlier, self.paths(later, earlier));
        entry.count_once(current_access);
        entry
    }

    pub fn add(&mut self, problem: Problem, later: Witness, earlier: Option<Witness>) {
        self.counted(problem, later, earlier).standing = Standing::Sure;
    }

    pub fn add_race(&mut self, race: Race) {
        let program = self.program;
        let standing = if !program.has_shadows {
            Standing::Sure
        } else if race.later.is_read(program) {
            Standing::Harmless
        } else if race.earlier.is_read(program) {
            Standing::Unjudged
        } else {
            Standing::Sure
        };

        let entry = self.counted(Problem::Race, race.later, Some(race.earlier));
        if standing > entry.standing {
            entry.standing = standing;
        }
        let count = entry.count;
        if count == 1 {
            entry.missing = race.missing;
        }
        if standing != Standing::Sure {
            self.racing_reads.push(RacingRead { race, count });
        }
    }

    /// The places of two sides, the same whichever came first.
    fn places(&self, one: Witness, other: Witness) -> [u64; 2] {
        let [a, b] = [one, other].map(|side| self.place(side.loc(self.program)));
        [a.min(b), a.max(b)]
    }

    /// Counts one more race between two places, if they already have a finding. Says whether they do.
    pub fn repeat_race(&mut self, later: Witness, earlier: Witness) -> bool {
        let key = Key {
            problem: Problem::Race,
            places: self.places(later, earlier),
        };
        let entry = self.positions.get(&key).map(|&at| &mut self.entries[at]);
        let Some(entry) = entry.filter(|entry| entry.standing == Standing::Sure) else {
            return false;
        };
        entry.count_once(self.current_access);
        true
    }

    /// Adds a use of an undefined value that comes from `source`.
    pub fn add_use(&mut self, problem: Problem, source: Witness, used: Use) {
        self.next_access();
        let path = self.calls.path_of(used.witness);
        let entry = self.counted(problem, source, None);
        entry.standing = Standing::Sure;
        if entry.used.is_none() {
            (entry.used, entry.paths.used) = (Some(used), path);
        }
    }

    /// Notes that the value of a racing read is used. The first such read is the one to show.
    pub fn confirm(&mut self, problem: Problem, later: Witness, earlier: Witness, used: Use) {
        let paths = Paths {
            used: self.calls.path_of(used.witness),
            ..self.paths(later, Some(earlier))
        };
        self.confirm_by(problem, later, earlier, used, paths);
    }

    fn confirm_by(
        &mut self,
        problem: Problem,
        later: Witness,
        earlier: Witness,
        used: Use,
        paths: Paths,
    ) {
        let entry = self.entry(problem, later, Some(earlier), paths.clone());
        entry.standing = Standing::Sure;
        entry.count = entry.count.max(1);
        if entry.used.is_none() {
            (entry.later, entry.earlier, entry.used) = (later, Some(earlier), Some(used));
            entry.paths = paths;
        }
    }

    /// Takes over the verdicts of a replay, in which every racing read was followed.
    pub fn judge_by(&mut self, replay: &Self) {
        for entry in &mut self.entries {
            if entry.standing == Standing::Unjudged {
                entry.standing = Standing::Harmless;
            }
        }
        for entry in &replay.entries {
            if let (Some(earlier), Some(used)) = (entry.earlier, entry.used) {
                self.confirm_by(
                    entry.problem,
                    entry.later,
                    earlier,
                    used,
                    entry.paths.clone(),
                );
            }
        }
    }
}
