//! Decides which loops may wait: those in which a *poll* helps to decide whether they go on.
//!
//! A poll is an atomic read of shared memory, or a plain load that machine code uses as a volatile
//! one. A loop that is wrongly taken to wait only runs a little slower, and one that is missed may
//! never end. So doubt counts for waiting.

use super::copies::Copies;
use super::dependences::{Dependences, Follow, Node};
use crate::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// A loop is studied along with all that it holds. So that the time stays linear, one with more
/// levels of loops than this is just taken to wait if it holds an atomic read.
const MAX_LEVELS_STUDIED: u32 = 8;

/// What a loop that may wait does in its rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// Nothing but wait: until memory changes, each round is like the last.
    Only,
    /// It may get something done too, as a loop that takes jobs from a queue does.
    MayWork,
}

pub fn that_may_wait(kernel: &Kernel) -> FxHashMap<Label, Waiting> {
    let mut search = Search {
        kernel,
        copies: None,
        takes_uncounted: false,
        found: FxHashMap::default(),
    };
    search.region(&kernel.body);

    // Once a workgroup can be set aside, a later one that never ends or yields would keep it from
    // going on. So in such a kernel every loop that no counter bounds yields too.
    if !search.found.is_empty() {
        search.takes_uncounted = true;
        search.region(&kernel.body);
    }
    search.found
}

/// What a region holds, at any depth.
#[derive(Clone, Copy, Default)]
struct Contents {
    loop_levels: u32,
    has_atomic_read: bool,
    has_plain_read: bool,
    has_barrier: bool,
}

impl Contents {
    fn add(&mut self, other: Self) {
        self.loop_levels = self.loop_levels.max(other.loop_levels);
        self.has_atomic_read |= other.has_atomic_read;
        self.has_plain_read |= other.has_plain_read;
        self.has_barrier |= other.has_barrier;
    }
}

struct Search<'k> {
    kernel: &'k Kernel,
    /// Made when the first loop needs it.
    copies: Option<Copies<'k>>,
    /// Whether a loop with no poll counts too, if it has no counter.
    takes_uncounted: bool,
    found: FxHashMap<Label, Waiting>,
}

impl<'k> Search<'k> {
    fn region(&mut self, region: &'k Region) -> Contents {
        let mut contents = Contents::default();
        for inst in &region.insts {
            let mut inside = Contents::default();
            for region in inst.kind.regions() {
                inside.add(self.region(region));
            }

            match &inst.kind {
                InstKind::Loop { label, body, .. } => {
                    inside.loop_levels += 1;
                    if let Some(how) = self.judge(inst, body, inside) {
                        self.found.insert(*label, how);
                    }
                }
                InstKind::Barrier(Barrier::Whole | Barrier::Wait) => inside.has_barrier = true,
                _ => match shared_read(self.kernel, inst) {
                    Some(access) if access.sync.is_some() => inside.has_atomic_read = true,
                    Some(_) => inside.has_plain_read = true,
                    None => {}
                },
            }
            contents.add(inside);
        }
        contents
    }

    fn judge(&mut self, whole: &'k Inst, body: &'k Region, contents: Contents) -> Option<Waiting> {
        let kernel = self.kernel;

        // Machine code has no mark for a load that is volatile or atomic only within a workgroup.
        // Such a load waits for another wave, which a barrier lets run anyway.
        let plain_loads_may_poll =
            kernel.whole_waves && contents.has_plain_read && !contents.has_barrier;
        if !contents.has_atomic_read && !plain_loads_may_poll && !self.takes_uncounted {
            return None;
        }
        if contents.loop_levels > MAX_LEVELS_STUDIED {
            return contents.has_atomic_read.then_some(Waiting::MayWork);
        }

        let copies = self.copies.get_or_insert_with(|| Copies::of(kernel));
        let mut insts = Vec::new();
        body.each_inst(&mut |inst| insts.push(inst));
        let retry_tests = copies.retry_tests(&insts);
        let dependences = Dependences::of(kernel, whole, contents.has_barrier, &retry_tests);
        let study = Study {
            kernel,
            copies,
            insts,
            carried: dependences.carried(),
            deciding: dependences.deciding(Follow::Everything),
            dependences,
        };

        let waits = study.polls().any(|access| access.sync.is_some())
            || (plain_loads_may_poll && study.has_volatile_poll());
        if !waits {
            (self.takes_uncounted && !study.has_counter()).then_some(Waiting::MayWork)
        } else if study.only_waits() {
            Some(Waiting::Only)
        } else {
            Some(Waiting::MayWork)
        }
    }
}

/// The access of `inst`, if it reads memory that others can write.
fn shared_read<'k>(kernel: &Kernel, inst: &'k Inst) -> Option<&'k Access> {
    let (access, kind) = inst.kind.access()?;
    let is_shared = match access.space {
        Space::Global => true,
        Space::Kernarg => false,
        Space::Array(array) => kernel.array(array).sharing == Sharing::Group,
    };
    (is_shared && kind != AccessKind::Write).then_some(access)
}

/// What is known of one loop.
struct Study<'a, 'k> {
    kernel: &'k Kernel,
    copies: &'a Copies<'k>,
    /// All that it holds.
    insts: Vec<&'k Inst>,
    dependences: Dependences,
    /// What is computed from the values that one round hands to the next.
    carried: FxHashSet<Node>,
    /// What helps to decide whether it goes on.
    deciding: FxHashSet<Node>,
}

fn has_result_in(nodes: &FxHashSet<Node>, inst: &Inst) -> bool {
    let mut results = inst.results.iter();
    results.any(|&result| nodes.contains(&Node::Value(result)))
}

impl<'k> Study<'_, 'k> {
    /// The reads of shared memory that help to decide whether the loop goes on.
    fn polls(&self) -> impl Iterator<Item = &'k Access> {
        let deciding = self.insts.iter().copied();
        deciding
            .filter(|inst| has_result_in(&self.deciding, inst))
            .filter_map(|inst| shared_read(self.kernel, inst))
    }

    /// Whether an access may aim elsewhere in each round.
    fn moves(&self, access: &Access) -> bool {
        let index = access.index.map(|(index, _)| index);
        let mut parts = access.base.into_iter().chain(index);
        parts.any(|part| self.carried.contains(&Node::Value(part)))
    }

    /// Whether `inst` takes the loop further in each round: it counts, or it follows a link.
    fn advances(&self, inst: &Inst) -> bool {
        match &inst.kind {
            InstKind::Pure {
                op: Op::Add | Op::Sub | Op::Mul | Op::Fma,
                ..
            } => has_result_in(&self.carried, inst),
            _ => shared_read(self.kernel, inst).is_some_and(|access| self.moves(access)),
        }
    }

    fn writes(&self, space: Space) -> bool {
        let mut accesses = self.insts.iter().filter_map(|inst| inst.kind.access());
        accesses.any(|(access, kind)| access.space == space && kind != AccessKind::Read)
    }

    /// Whether something that advances helps to decide whether the loop goes on.
    fn has_counter(&self) -> bool {
        let surely_deciding = self.dependences.deciding(Follow::Fresh);
        let mut insts = self.insts.iter();
        insts.any(|inst| has_result_in(&surely_deciding, inst) && self.advances(inst))
    }

    /// Whether a plain load decides that reads one place again and again. Compilers leave such a
    /// load in a loop if it is volatile, but also for the bound of a counter, if they cannot tell
    /// that the loop's stores miss it or that it is safe to load early.
    fn has_volatile_poll(&self) -> bool {
        let has_counter = self.has_counter();
        let fixed_polls = self.polls().filter(|access| !self.moves(access));
        let spaces: FxHashSet<Space> = fixed_polls.map(|access| access.space).collect();
        let could_be_hoisted = |space| space != Space::Global && !self.writes(space);
        spaces
            .into_iter()
            .any(|space| !has_counter || could_be_hoisted(space))
    }

    /// See [`Waiting::Only`]. Here doubt counts against, since a thread sleeps in such a loop.
    fn only_waits(&self) -> bool {
        // One work-item may poll for its workgroup, and tell the others through group memory.
        let is_global_poll =
            |access: &Access| access.space == Space::Global && access.sync.is_some();
        let may_relay = self.polls().any(is_global_poll);

        let works = |inst: &Inst| match &inst.kind {
            InstKind::Store(access, _) => match access.space {
                Space::Array(array) => {
                    self.kernel.array(array).sharing == Sharing::Group && !may_relay
                }
                Space::Global | Space::Kernarg => true,
            },
            InstKind::Atomic {
                op: AtomicOp::Apply(Op::Add | Op::Sub | Op::Xor),
                value,
                ..
            } if !self.copies.is_zero(*value) => true,
            _ => self.advances(inst),
        };
        !self.insts.iter().any(|inst| works(inst))
    }
}
