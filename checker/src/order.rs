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

use crate::clock::Clock;
use crate::stamp::{LANE_BITS, LANE_MASK, NEVER, Settled, Stamp};
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavejit_ir::instrument::Touch;
use wavejit_ir::{AccessKind, Scope, Space, Sync};
use wavejit_memory::Heap;

/// In a clock's key, the agent that stands for its whole workgroup. No lane has this number.
const EVERYONE: u32 = LANE_MASK;
/// Roughly what a place in one of [`Order::released`] takes.
const RELEASED_ENTRY_BYTES: usize = 32;

/// One for each [`Scope`], narrowest first.
type PerScope<T> = [T; 2];

/// The clocks of one agent of the running workgroup.
#[derive(Default)]
struct AgentClocks {
    /// What it has acquired since the last barrier.
    acquired: Clock,
    /// What its relaxed reads have seen, which a fence would acquire.
    seen: PerScope<Clock>,
    /// What its fences have released, which a relaxed write passes on.
    fenced: PerScope<Clock>,
}

/// What an atomic access aims at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variable {
    space: Space,
    address: u64,
}

/// What an agent knew when it made a store that may be atomic. Few such stores are, so the clock of
/// the release is made only if an atomic read sees one.
struct PossibleRelease {
    /// The store's time, which nothing later has.
    time: u32,
    barrier_time: u32,
    shared: Clock,
    acquired: Clock,
}

/// The start of a stint other than a workgroup's first.
struct Resumption {
    time: u32,
    /// The workgroup's position in [`Order::starts`].
    turn: usize,
}

/// What the order keeps of a workgroup that is set aside. The fields are those of [`Order`].
pub struct PausedOrder {
    barrier_time: u32,
    shared: Clock,
    agents: FxHashMap<u32, AgentClocks>,
    released: FxHashMap<Variable, Clock>,
    arrivals: FxHashMap<u32, u32>,
}

/// An agent is named by its first lane in the workgroup.
#[derive(Default)]
pub struct Order {
    agent_lanes: u32,
    now: u32,
    /// When the running workgroup started.
    workgroup_start: u32,
    /// When it last went on after it was set aside, or else when it started.
    stint_start: u32,
    /// What that workgroup did before this time lies behind a barrier.
    barrier_time: u32,
    /// When each workgroup started, in the order in which they ran.
    starts: Vec<u32>,
    resumptions: Vec<Resumption>,
    /// In the order of their times.
    possible_releases: Vec<PossibleRelease>,

    /// What every agent of the running workgroup knows, through a barrier.
    shared: Clock,
    /// An agent has an entry only once it has used atomics or fences to order.
    agents: FxHashMap<u32, AgentClocks>,
    /// What each variable hands over within the running workgroup, and to any.
    released: PerScope<FxHashMap<Variable, Clock>>,
    /// The agents that went on after arriving at the coming barrier, and when they arrived.
    arrivals: FxHashMap<u32, u32>,
}

/// Names an agent in a clock, among those of all workgroups.
fn clock_key(workgroup_start: u32, agent: u32) -> u64 {
    u64::from(workgroup_start) << LANE_BITS | u64::from(agent)
}

/// The indices in a [`PerScope`] of `scope` and of any narrower one.
fn scopes_within(scope: Scope) -> Range<usize> {
    0..scope as usize + 1
}

impl Order {
    pub fn new(agent_lanes: u32) -> Self {
        Self {
            agent_lanes,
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
        self.barrier_time = time;
        self.now = time;
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> u64 {
        let variables: usize = self.released.iter().map(FxHashMap::capacity).sum();
        let tables = variables * RELEASED_ENTRY_BYTES + self.starts.capacity() * size_of::<u32>();
        let resumptions = self.resumptions.capacity() * size_of::<Resumption>();
        let releases = self.possible_releases.capacity() * size_of::<PossibleRelease>();
        Clock::total_bytes() + (tables + resumptions + releases) as u64
    }

    pub fn begin_workgroup(&mut self) {
        self.now += 1;
        self.workgroup_start = self.now;
        self.stint_start = self.now;
        self.barrier_time = self.now;
        self.starts.push(self.now);

        // Only what was released at device scope outlives a workgroup.
        self.shared = Clock::default();
        self.agents.clear();
        self.arrivals.clear();
        self.released[Scope::Workgroup as usize].clear();
    }

    /// Takes out all that belongs to the running workgroup.
    pub fn set_aside(&mut self) -> PausedOrder {
        PausedOrder {
            barrier_time: self.barrier_time,
            shared: std::mem::take(&mut self.shared),
            agents: std::mem::take(&mut self.agents),
            released: std::mem::take(&mut self.released[Scope::Workgroup as usize]),
            arrivals: std::mem::take(&mut self.arrivals),
        }
    }

    /// Goes on with the workgroup that started after `turn` others.
    pub fn resume(&mut self, turn: usize, paused: PausedOrder) {
        // If no other has run meanwhile, its stint goes on.
        if self.workgroup_start != self.starts[turn] {
            self.now += 1;
            let time = self.now;
            self.resumptions.push(Resumption { time, turn });
            self.workgroup_start = self.starts[turn];
            self.stint_start = time;
        }

        self.barrier_time = paused.barrier_time;
        self.shared = paused.shared;
        self.agents = paused.agents;
        self.released[Scope::Workgroup as usize] = paused.released;
        self.arrivals = paused.arrivals;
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

    #[inline]
    pub fn settled(&self, space: Space) -> Settled {
        // Each workgroup has its own arrays, so there earlier workgroups count for nothing.
        let from = if space == Space::Global {
            self.stint_start
        } else {
            NEVER
        };
        Settled {
            from,
            count: self.barrier_time.saturating_sub(from),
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
        self.now == self.barrier_time && !self.has_clocks()
    }

    #[inline]
    fn has_clocks(&self) -> bool {
        !self.shared.is_empty() || !self.agents.is_empty()
    }

    fn agent_of(&self, lane: u32) -> u32 {
        // The test spares a division.
        if self.agent_lanes == 1 {
            lane
        } else {
            lane - lane % self.agent_lanes
        }
    }

    /// Whether the agent of `lane` knows of an access through an atomic or a split barrier, or from
    /// an earlier stint of its workgroup.
    #[inline]
    pub fn has_acquired(&self, lane: u32, access: Stamp) -> bool {
        let was_set_aside = self.stint_start != self.workgroup_start;
        (was_set_aside && self.remembers(lane, access))
            || (self.has_clocks() && self.clocks_know(lane, access))
    }

    /// Whether an access is the running workgroup's, and lies behind a barrier or is the agent's own.
    fn remembers(&self, lane: u32, access: Stamp) -> bool {
        let is_ordered = access.time() < self.barrier_time
            || self.agent_of(access.lane()) == self.agent_of(lane);
        is_ordered && self.starts[self.turn_at(access.time())] == self.workgroup_start
    }

    fn clocks_know(&self, lane: u32, access: Stamp) -> bool {
        // A clock may know of it through its agent, or through a later barrier of its workgroup.
        let start = self.starts[self.turn_at(access.time())];
        let workgroup = clock_key(start, EVERYONE);
        let agent = clock_key(start, self.agent_of(access.lane()));
        let knows = |clock: &Clock| {
            access.time() < clock.get(workgroup) || access.time() < clock.get(agent)
        };

        let own = self.agents.get(&self.agent_of(lane));
        own.is_some_and(|own| knows(&own.acquired)) || knows(&self.shared)
    }

    /// Whether an access that is not settled is ordered before what `lane` does now.
    pub fn precedes(&self, access: Stamp, lane: u32) -> bool {
        let is_own = !self.is_of_earlier_stint(access)
            && self.agent_of(access.lane()) == self.agent_of(lane);
        is_own || self.has_acquired(lane, access)
    }

    /// What the wave does from here on is not ordered by the coming barrier.
    pub fn arrive(&mut self, lane: u32) {
        self.now += 1;
        self.arrivals.insert(self.agent_of(lane), self.now);
    }

    /// Opens a barrier for a workgroup of this many lanes.
    pub fn open_barrier(&mut self, lanes: u32) {
        self.now += 1;

        // A split barrier settles only what came before the first arrival. The clock says how much
        // more it orders of each agent.
        let first_arrival = self.arrivals.values().copied().min();
        self.barrier_time = first_arrival.unwrap_or(self.now);
        if first_arrival.is_some() {
            for agent in (0..lanes).step_by(self.agent_lanes as usize) {
                let arrival = self.arrivals.remove(&agent).unwrap_or(self.now);
                self.shared
                    .raise(clock_key(self.workgroup_start, agent), arrival);
            }
        }

        // Order is transitive: what one agent has acquired, all know from here on.
        for agent in self.agents.values_mut() {
            self.shared.join(&std::mem::take(&mut agent.acquired));
        }
    }

    /// All that is ordered before this point of the agent of `lane`.
    fn release(&mut self, lane: u32) -> Clock {
        // The step parts what the agent has done from what it does next.
        self.now += 1;
        let agent = self.agent_of(lane);

        let mut clock = self.shared.clone();
        if let Some(own) = self.agents.get(&agent) {
            clock.join(&own.acquired);
        }
        if self.barrier_time > self.workgroup_start {
            clock.raise(clock_key(self.workgroup_start, EVERYONE), self.barrier_time);
        }
        clock.raise(clock_key(self.workgroup_start, agent), self.now);
        clock
    }

    /// Notes that the agent of `lane` has just made a store that may be atomic.
    pub fn may_have_released(&mut self, lane: u32) {
        let own = self.agents.get(&self.agent_of(lane));
        self.possible_releases.push(PossibleRelease {
            time: self.now,
            barrier_time: self.barrier_time,
            shared: self.shared.clone(),
            acquired: own.map(|own| own.acquired.clone()).unwrap_or_default(),
        });
        self.now += 1;
    }

    /// Gives the agent of `lane` all that was ordered before such a store.
    pub fn acquire_from(&mut self, store: Stamp, lane: u32) {
        let releases = &self.possible_releases;
        let Ok(position) = releases.binary_search_by_key(&store.time(), |each| each.time) else {
            return;
        };
        let release = &releases[position];
        let start = self.starts[self.turn_at(release.time)];
        let storer = self.agent_of(store.lane());

        let own = self.agents.entry(self.agent_of(lane)).or_default();
        own.acquired.join(&release.shared);
        own.acquired.join(&release.acquired);
        own.acquired
            .raise(clock_key(start, EVERYONE), release.barrier_time);
        own.acquired
            .raise(clock_key(start, storer), release.time + 1);
    }

    pub fn fence(&mut self, lane: u32, sync: Sync) {
        let agent = self.agent_of(lane);

        if sync.order.acquires()
            && let Some(own) = self.agents.get_mut(&agent)
        {
            for seen in &mut own.seen[scopes_within(sync.scope)] {
                own.acquired.join(&std::mem::take(seen));
            }
        }

        if sync.order.releases() {
            let clock = self.release(lane);
            let own = self.agents.entry(agent).or_default();
            own.fenced[scopes_within(sync.scope)].fill(clock);
        }
    }

    /// The part of an atomic access that comes before its check: it learns what was released there.
    pub fn before_atomic(&mut self, lane: u32, touch: &Touch, sync: Sync, address: u64) {
        if !touch.listens {
            return;
        }

        let variable = Variable {
            space: touch.space,
            address,
        };
        for scope in scopes_within(sync.scope) {
            let Some(released) = self.released[scope].get(&variable) else {
                continue;
            };
            let own = self.agents.entry(self.agent_of(lane)).or_default();
            if sync.order.acquires() {
                own.acquired.join(released);
            } else {
                own.seen[scope].join(released);
            }
        }
    }

    /// The part that comes after: a write leaves a clock for those who read it.
    pub fn after_atomic(&mut self, lane: u32, touch: &Touch, sync: Sync, address: u64) {
        // A `printf` or a `malloc` must hide no race.
        if Heap::is_bookkeeping(address) {
            return;
        }

        let variable = Variable {
            space: touch.space,
            address,
        };

        // An update carries on a release sequence, and a store ends it.
        match touch.kind {
            AccessKind::Read => return,
            AccessKind::Update => {}
            AccessKind::Write => {
                for released in &mut self.released {
                    released.remove(&variable);
                }
            }
        }

        let released_now = if sync.order.releases() {
            Some(self.release(lane))
        } else {
            None
        };
        let own = self.agents.get(&self.agent_of(lane));

        // No other workgroup can read an array, whatever scope the access states.
        let widest = if touch.space == Space::Global {
            sync.scope
        } else {
            Scope::Workgroup
        };
        for scope in scopes_within(widest) {
            let clock = match (&released_now, own) {
                (Some(clock), _) => clock,
                (None, Some(own)) => &own.fenced[scope],
                (None, None) => continue,
            };
            self.released[scope]
                .entry(variable)
                .or_default()
                .join(clock);
        }
    }
}
