//! Happens-before: which earlier accesses are ordered before what an agent does now.
//!
//! Workgroups run one after another, and one counter tells the time: it steps when a workgroup
//! starts, when a wave arrives at a split barrier, when a barrier opens and at each release, or
//! store that may be one. So a time names its workgroup, and those from the workgroup's start up to
//! its last barrier lie behind that barrier. That answers nearly every question with one comparison.
//!
//! A workgroup that waits is set aside while others run, so its times come in several *stints*. The
//! comparison then answers for the latest stint, and [`Order::has_acquired`] for the earlier ones.
//!
//! Only what atomics and split barriers hand over needs vector clocks. A clock that has time `t`
//! for an agent knows of all that the agent did before `t`.
//!
//! [`atomics`] has what atomics and fences do to the clocks. In machine code, a write that is ordered
//! before an access may still be hidden from it, which is the matter of [`visibility`].

mod atomics;
mod visibility;

pub use atomics::Variable;
pub use visibility::Missing;

use crate::clock::{Clock, Effort};
use crate::stamp::{LANE_BITS, LANE_MASK, NEVER, Settled, Stamp};
use atomics::{History, PossibleRelease, Released};
use rustc_hash::{FxHashMap, FxHashSet};
use visibility::WaveUpkeep;
use wavejit_ir::Space;
use wavejit_ir::instrument::Touch;
use wavejit_ir::instrument::ordering::Followed;

/// In a clock's key, the agent that stands for its whole workgroup. No lane has this number,
const EVERYONE: u32 = LANE_MASK;
/// nor this one, whose time is that of the workgroup's last write-back.
const WRITTEN_BACK: u32 = LANE_MASK - 1;
/// Roughly what a wave's list of waits takes, besides their times.
const WAITS_ENTRY_BYTES: usize = 64;

/// One for each [`Scope`](wavejit_ir::Scope), narrowest first.
type PerScope<T> = [T; 2];
/// When each wave, by its key in a clock, waited for writes that were in flight.
type Waits = FxHashMap<u64, Vec<u32>>;

/// The clocks of one agent of the running workgroup.
#[derive(Default)]
struct AgentClocks {
    /// What it has acquired since the last barrier.
    acquired: Clock,
    /// The variable that it last acquired from, and the version of that one's history.
    last_acquired: PerScope<Option<(Variable, u64)>>,
    /// What its relaxed reads have seen, which a fence would acquire.
    seen: PerScope<Released>,
    /// What its fences have released, which a relaxed write passes on.
    fenced: PerScope<Released>,
}

/// An agent among those of all workgroups.
#[derive(Clone, Copy)]
struct Party {
    /// When its workgroup started.
    start: u32,
    agent: u32,
}

/// What an agent knew at some time.
#[derive(Clone, Default)]
struct Knowledge {
    barrier_time: u32,
    shared: Clock,
    acquired: Clock,
}

/// What an agent knows or knew of others, borrowed.
struct View<'a> {
    /// When its workgroup started.
    start: u32,
    barrier_time: u32,
    clocks: [Option<&'a Clock>; 2],
}

impl<'a> View<'a> {
    fn of(start: u32, knowledge: &'a Knowledge) -> Self {
        Self {
            start,
            barrier_time: knowledge.barrier_time,
            clocks: [Some(&knowledge.acquired), Some(&knowledge.shared)],
        }
    }

    fn has_after(&self, key: u64, time: u32, effort: Effort) -> bool {
        let mut clocks = self.clocks.into_iter().flatten();
        clocks.any(|clock| time < clock.get(key, effort))
    }

    /// Whether it knows of what `party` did at `time`: through that agent, or through a later barrier
    /// of its workgroup.
    fn knows(&self, party: Party, time: u32, effort: Effort) -> bool {
        (party.start == self.start && time < self.barrier_time)
            || self.has_after(clock_key(party.start, party.agent), time, effort)
            || self.has_after(clock_key(party.start, EVERYONE), time, effort)
    }
}

/// The start of a stint other than a workgroup's first.
struct Resumption {
    time: u32,
    /// The workgroup's position in [`Order::starts`].
    turn: usize,
}

/// What the order keeps of a workgroup until it ends.
#[derive(Default)]
pub struct WorkgroupOrder {
    /// What it did before this time lies behind a barrier.
    barrier_time: u32,
    /// What every agent knows, through a barrier.
    shared: Clock,
    /// An agent has an entry only once it has used atomics or fences to order.
    agents: FxHashMap<u32, AgentClocks>,
    /// The agents that went on after arriving at the coming barrier, and when they arrived.
    arrivals: FxHashMap<u32, u32>,

    /// What each variable hands over at workgroup scope.
    histories: FxHashMap<Variable, History>,
    /// Those at workgroup scope since the last barrier, in the order of their times.
    possible_releases: Vec<PossibleRelease>,
    /// The variables that each agent uses as flags or locks.
    watched: FxHashSet<(u32, Variable)>,

    waves: Vec<WaveUpkeep>,
    /// What it knew when it last passed the grid's barrier.
    at_grid_barrier: Knowledge,
    /// The waits for group memory.
    waits: Waits,
    /// For each memory: the writes before this time were complete at the last barrier,
    complete_until: [u32; 2],
    /// and this is the time of the first that a wave has left in flight at the coming one.
    first_late: [Option<u32>; 2],
}

/// An agent is named by its first lane in the workgroup.
#[derive(Default)]
pub struct Order {
    agent_lanes: u32,
    followed: Followed,
    now: u32,
    /// When the running workgroup started.
    workgroup_start: u32,
    /// When it last went on after it was set aside, or else when it started.
    stint_start: u32,
    running: WorkgroupOrder,
    /// When each workgroup started, in the order in which they ran.
    starts: Vec<u32>,
    resumptions: Vec<Resumption>,

    /// What each variable hands over at device scope.
    histories: FxHashMap<Variable, History>,
    /// Those at device scope, in the order of their times.
    possible_releases: Vec<PossibleRelease>,
    /// The time up to which each agent and workgroup has released at device scope, by its key.
    released_until: FxHashMap<u64, u32>,
    /// The waits for global memory,
    waits: Waits,
    /// and how many there are in all.
    global_waits: usize,
}

/// Names an agent in a clock, among those of all workgroups.
fn clock_key(workgroup_start: u32, agent: u32) -> u64 {
    u64::from(workgroup_start) << LANE_BITS | u64::from(agent)
}

impl Order {
    pub fn new(agent_lanes: u32, followed: Followed) -> Self {
        Self {
            agent_lanes,
            followed,
            ..Self::default()
        }
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn workgroup_start(&self) -> u32 {
        self.workgroup_start
    }

    /// Goes back or forth to a time in a launch that only barriers order.
    pub fn go_to(&mut self, time: u32) {
        // Usually the time is in the latest workgroup, and that needs no search.
        let last = self.starts.len() - 1;
        let turn = if time >= self.starts[last] {
            last
        } else {
            self.turn_at(time)
        };

        self.workgroup_start = self.starts[turn];
        self.stint_start = self.workgroup_start;
        self.running.barrier_time = time;
        self.now = time;
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> u64 {
        let running = &self.running;
        let variables = self.histories.capacity() + running.histories.capacity();
        let releases = self.possible_releases.capacity() + running.possible_releases.capacity();
        let parts = [
            variables * size_of::<(Variable, History)>(),
            releases * size_of::<PossibleRelease>(),
            self.released_until.capacity() * size_of::<(u64, u32)>(),
            self.waits.len() * WAITS_ENTRY_BYTES,
            (self.global_waits + self.starts.capacity()) * size_of::<u32>(),
            self.resumptions.capacity() * size_of::<Resumption>(),
        ];
        Clock::total_bytes() + parts.iter().sum::<usize>() as u64
    }

    pub fn begin_workgroup(&mut self) {
        self.now += 1;
        self.workgroup_start = self.now;
        self.stint_start = self.now;
        self.starts.push(self.now);

        // Only what was released at device scope outlives a workgroup.
        self.running = WorkgroupOrder {
            barrier_time: self.now,
            complete_until: [self.now; 2],
            ..WorkgroupOrder::default()
        };
    }

    /// Takes out all that belongs to the running workgroup.
    pub fn set_aside(&mut self) -> WorkgroupOrder {
        std::mem::take(&mut self.running)
    }

    /// Goes on with the workgroup that started after `turn` others.
    pub fn resume(&mut self, turn: usize, paused: WorkgroupOrder) {
        // If no other has run meanwhile, its stint goes on.
        if self.workgroup_start != self.starts[turn] {
            self.now += 1;
            let time = self.now;
            self.resumptions.push(Resumption { time, turn });
            self.workgroup_start = self.starts[turn];
            self.stint_start = time;
        }
        self.running = paused;
    }

    /// How many workgroups started before the one that was running at `time`.
    pub fn turn_at(&self, time: u32) -> usize {
        let started = self.starts.partition_point(|&start| start <= time) - 1;
        let resumed = self.resumptions.partition_point(|each| each.time <= time);
        match self.resumptions[..resumed].last() {
            Some(latest) if latest.time > self.starts[started] => latest.turn,
            _ => started,
        }
    }

    /// The stamp of an access that a lane of the workgroup makes now.
    #[inline]
    pub fn stamp(&self, site: u32, lane: u32) -> Stamp {
        Stamp::new(self.now, site, lane)
    }

    /// The times of the accesses to `space` that lie behind a barrier.
    #[inline]
    pub fn settled(&self, space: Space) -> Settled {
        self.settled_until(space, self.running.barrier_time)
    }

    /// Those of them that `touch` by `lane` surely sees too.
    #[inline]
    pub fn visible(&self, touch: &Touch, lane: u32) -> Settled {
        self.settled_until(touch.space, self.visible_until(touch, lane))
    }

    #[inline]
    fn settled_until(&self, space: Space, time: u32) -> Settled {
        // Each workgroup has its own arrays, so there earlier workgroups count for nothing.
        let from = if space == Space::Global {
            self.stint_start
        } else {
            NEVER
        };
        Settled {
            from,
            count: time.saturating_sub(from),
        }
    }

    /// Unless the kernel yields, that is to say: of an earlier workgroup.
    #[inline]
    pub fn is_of_earlier_stint(&self, stamp: Stamp) -> bool {
        stamp.time() < self.stint_start
    }

    /// Whether no agent of this workgroup knows of another's accesses, except through the last
    /// barrier.
    #[inline]
    pub fn is_barriers_only(&self) -> bool {
        self.now == self.running.barrier_time && !self.has_clocks()
    }

    #[inline]
    fn has_clocks(&self) -> bool {
        !self.running.shared.is_empty() || !self.running.agents.is_empty()
    }

    fn agent_of(&self, lane: u32) -> u32 {
        // The test spares a division.
        if self.agent_lanes == 1 {
            lane
        } else {
            lane - lane % self.agent_lanes
        }
    }

    /// Who made an access.
    fn party(&self, access: Stamp) -> Party {
        let start = if self.is_of_earlier_stint(access) {
            self.starts[self.turn_at(access.time())]
        } else {
            self.workgroup_start
        };
        let agent = self.agent_of(access.lane());
        Party { start, agent }
    }

    pub fn is_of_running_workgroup(&self, access: Stamp) -> bool {
        self.party(access).start == self.workgroup_start
    }

    /// What the agent of `lane` knows now.
    fn view(&self, lane: u32) -> View<'_> {
        let own = self.running.agents.get(&self.agent_of(lane));
        View {
            start: self.workgroup_start,
            barrier_time: self.running.barrier_time,
            clocks: [own.map(|own| &own.acquired), Some(&self.running.shared)],
        }
    }

    /// The same, to keep.
    fn knowledge(&self, lane: u32) -> Knowledge {
        let own = self.running.agents.get(&self.agent_of(lane));
        Knowledge {
            barrier_time: self.running.barrier_time,
            shared: self.running.shared.clone(),
            acquired: own.map(|own| own.acquired.clone()).unwrap_or_default(),
        }
    }

    /// Whether it is quick to see that an access is ordered before what `lane` does now.
    #[inline]
    pub fn plainly_precedes(&self, access: Stamp, lane: u32) -> bool {
        self.is_ordered(access, lane, Effort::Quick)
    }

    /// Whether [`Self::precedes`] would have to work out deferred joins.
    pub fn is_costly_to_ask(&self, access: Stamp, lane: u32) -> bool {
        let own = || self.running.agents.get(&self.agent_of(lane));
        self.has_clocks()
            && (self.running.shared.has_deferred()
                || own().is_some_and(|own| own.acquired.has_deferred()))
            && !self.plainly_precedes(access, lane)
    }

    /// Whether an access is ordered before what `lane` does now.
    pub fn precedes(&self, access: Stamp, lane: u32) -> bool {
        self.plainly_precedes(access, lane) || self.is_ordered(access, lane, Effort::Full)
    }

    #[inline]
    fn is_ordered(&self, access: Stamp, lane: u32, effort: Effort) -> bool {
        // Most questions need no search for the workgroup of the access.
        let was_set_aside = self.stint_start != self.workgroup_start;
        if self.is_of_earlier_stint(access) && !was_set_aside && !self.has_clocks() {
            return false;
        }

        let party = self.party(access);
        let is_own = party.start == self.workgroup_start && party.agent == self.agent_of(lane);
        if is_own || !self.has_clocks() {
            let is_behind_barrier = access.time() < self.running.barrier_time;
            return is_own || (party.start == self.workgroup_start && is_behind_barrier);
        }
        self.view(lane).knows(party, access.time(), effort)
    }

    /// What the wave does from here on is not ordered by the coming barrier.
    pub fn arrive(&mut self, lane: u32) {
        self.now += 1;
        self.note_late_writes(lane);
        self.running.arrivals.insert(self.agent_of(lane), self.now);
    }

    /// Opens a barrier for a workgroup of this many lanes.
    pub fn open_barrier(&mut self, lanes: u32) {
        self.now += 1;
        let running = &mut self.running;

        // A split barrier settles only what came before the first arrival. The clock says how much
        // more it orders of each agent.
        let first_arrival = running.arrivals.values().copied().min();
        let barrier_time = first_arrival.unwrap_or(self.now);
        running.barrier_time = barrier_time;
        if first_arrival.is_some() {
            for agent in (0..lanes).step_by(self.agent_lanes as usize) {
                let arrival = running.arrivals.remove(&agent).unwrap_or(self.now);
                let key = clock_key(self.workgroup_start, agent);
                running.shared.raise(key, arrival);
            }
        }

        // Order is transitive: what one agent has acquired, all know from here on.
        for agent in running.agents.values_mut() {
            let mut acquired = std::mem::take(&mut agent.acquired);
            if !acquired.is_empty() {
                // This way round, the latest news stays quick to find.
                acquired.join(&running.shared);
                running.shared = acquired;
            }
        }

        let releases = &mut running.possible_releases;
        releases.retain(|release| release.time >= barrier_time);
        self.hand_over_at_barrier();
    }
}
