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
pub const MAX_LEVELS_STUDIED: u32 = 8;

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
pub struct Contents {
    pub loop_levels: u32,
    has_atomic_read: bool,
    has_plain_read: bool,
    pub has_barrier: bool,
    /// Whether it has been given a yield,
    pub yields: bool,
    /// and one for a loop that only waits.
    pub idles: bool,
}

impl Contents {
    /// What `inst` is, leaving out what it holds.
    pub fn of(kernel: &Kernel, inst: &Inst) -> Self {
        let mut contents = Self::default();
        match inst.kind {
            InstKind::Barrier(Barrier::Whole | Barrier::Wait) => contents.has_barrier = true,
            InstKind::Barrier(Barrier::Yield) => contents.yields = true,
            InstKind::Barrier(Barrier::Idle) => contents.idles = true,
            _ => match shared_read(kernel, inst) {
                Some(access) if access.sync.is_some() => contents.has_atomic_read = true,
                Some(_) => contents.has_plain_read = true,
                None => {}
            },
        }
        contents
    }

    pub fn add(&mut self, other: Self) {
        self.loop_levels = self.loop_levels.max(other.loop_levels);
        self.has_atomic_read |= other.has_atomic_read;
        self.has_plain_read |= other.has_plain_read;
        self.has_barrier |= other.has_barrier;
        self.yields |= other.yields;
        self.idles |= other.idles;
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
            let mut inside = Contents::of(self.kernel, inst);
            for region in inst.kind.regions() {
                inside.add(self.region(region));
            }

            if let InstKind::Loop { label, body, .. } = &inst.kind {
                inside.loop_levels += 1;
                if let Some(how) = self.judge(inst, body, inside) {
                    self.found.insert(*label, how);
                }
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
        let study = Study::of(kernel, copies, whole, body, contents);

        let waits = study.polls().any(|(_, access)| access.sync.is_some())
            || (plain_loads_may_poll && !study.volatile_polls().is_empty());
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
pub fn shared_read<'k>(kernel: &Kernel, inst: &'k Inst) -> Option<&'k Access> {
    let (access, kind) = inst.kind.access()?;
    let is_shared = match access.space {
        Space::Global => true,
        Space::Kernarg => false,
        Space::Array(array) => kernel.array(array).sharing == Sharing::Group,
    };
    (is_shared && kind != AccessKind::Write).then_some(access)
}

/// What is known of one loop.
pub struct Study<'a, 'k> {
    kernel: &'k Kernel,
    copies: &'a Copies<'k>,
    /// All that it holds.
    insts: Vec<&'k Inst>,
    /// If it writes private memory, the instructions that may reach that. Unoptimised code gets at its
    /// variables by flat addresses, so each such instruction also seems to follow a link elsewhere.
    on_stack: FxHashSet<Loc>,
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

impl<'a, 'k> Study<'a, 'k> {
    /// Studies the loop `whole`, which has this `body` with these `contents`.
    pub fn of(
        kernel: &'k Kernel,
        copies: &'a Copies<'k>,
        whole: &'k Inst,
        body: &'k Region,
        contents: Contents,
    ) -> Self {
        let mut insts = Vec::new();
        body.each_inst(&mut |inst| insts.push(inst));
        let retry_tests = copies.retry_tests(&insts);
        let dependences = Dependences::of(kernel, whole, contents.has_barrier, &retry_tests);

        let mut on_stack = FxHashSet::default();
        let mut writes_stack = false;
        for inst in &insts {
            if let Some((access, kind)) = inst.kind.access()
                && matches!(access.space, Space::Array(_))
                && Shared::of(kernel, access.space).is_none()
            {
                on_stack.insert(inst.loc);
                writes_stack |= kind != AccessKind::Read;
            }
        }
        if !(writes_stack && kernel.whole_waves) {
            on_stack.clear();
        }

        Self {
            kernel,
            copies,
            insts,
            on_stack,
            carried: dependences.carried(),
            deciding: dependences.deciding(Follow::Everything),
            dependences,
        }
    }

    /// The reads of shared memory that help to decide whether the loop goes on, and their results.
    pub fn polls(&self) -> impl Iterator<Item = (Value, &'k Access)> {
        let deciding = self.insts.iter().copied();
        deciding
            .filter(|inst| has_result_in(&self.deciding, inst))
            .filter_map(|inst| Some((inst.results[0], shared_read(self.kernel, inst)?)))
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
        insts.any(|inst| {
            has_result_in(&surely_deciding, inst)
                && self.advances(inst)
                && !self.on_stack.contains(&inst.loc)
        })
    }

    /// The plain loads that decide, and read one place again and again. Compilers leave such a load
    /// in a loop if it is volatile, but also for the bound of a counter, if they cannot tell that the
    /// loop's stores miss it or that it is safe to load early.
    fn volatile_polls(&self) -> Vec<(Value, &'k Access)> {
        let has_counter = self.has_counter();
        let mut hoistable = FxHashMap::default();
        let mut could_be_hoisted = |space| {
            let test = || space != Space::Global && !self.writes(space);
            *hoistable.entry(space).or_insert_with(test)
        };
        self.polls()
            .filter(|(_, access)| access.sync.is_none() && !self.moves(access))
            .filter(|(_, access)| !has_counter || could_be_hoisted(access.space))
            .collect()
    }

    /// The volatile polls that surely read a flag. Unoptimised code, which keeps its counters in
    /// private memory, hoists nothing.
    pub fn flags(&self) -> Vec<(Value, &'k Access)> {
        if !self.on_stack.is_empty() && self.has_counter() {
            return Vec::new();
        }
        self.volatile_polls()
    }

    /// See [`Waiting::Only`]. Here doubt counts against, since a thread sleeps in such a loop.
    fn only_waits(&self) -> bool {
        // One work-item may poll for its workgroup, and tell the others through group memory.
        let is_global_poll =
            |access: &Access| access.space == Space::Global && access.sync.is_some();
        let may_relay = self.polls().any(|(_, access)| is_global_poll(access));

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
