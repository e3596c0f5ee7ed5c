//! Happens-before: which earlier accesses are ordered before what an agent does now.
//!
//! An *agent* is a work-item, or in machine code a wave. Workgroups run one after another, and one counter tells
//! the time: it steps when a workgroup starts, when a barrier opens and at each release. So a time names its
//! workgroup, and those from `start` up to `floor` lie behind a barrier. That answers nearly every question with
//! one comparison. Only what atomics hand over needs vector clocks.

use super::clock::Clock;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavejit_ir::instrument::Touch;
use wavejit_ir::{AccessKind, Scope, Space, Sync};

const LANE_BITS: u32 = 11;
/// In a clock's key, the agent that stands for its whole workgroup.
const EVERYONE: u32 = (1 << LANE_BITS) - 1;
/// The sites that a stamp can tell apart.
pub const MAX_SITES: usize = 1 << (32 - LANE_BITS);
/// Leaves room for the steps of one probe.
pub const MAX_TIME: u32 = u32::MAX - 1024;

/// One lane's access: its time, its site, and its lane within the workgroup. 0 stands for none.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(pub u64);

impl Stamp {
    pub fn time(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn site(self) -> usize {
        self.0 as u32 as usize >> LANE_BITS
    }

    pub fn lane(self) -> u32 {
        self.0 as u32 & EVERYONE
    }
}

/// The times of accesses that nothing in the running workgroup can race with any more.
#[derive(Clone, Copy)]
pub struct Settled {
    from: u32,
    count: u32,
}

impl Settled {
    #[inline]
    pub fn has(self, stamp: Stamp) -> bool {
        (stamp.time() == 0) | (stamp.time().wrapping_sub(self.from) < self.count)
    }

    /// Whether every time up to `time` is.
    #[inline]
    pub fn reaches(self, time: u32) -> bool {
        time == 0 || self.from == 0 && time < self.count
    }
}

/// What one agent of the running workgroup has. The pairs are indexed by [`Scope`].
#[derive(Default)]
struct Agent {
    /// What it has acquired since the last barrier.
    known: Clock,
    /// What its atomic reads have seen, which a fence would acquire.
    seen: [Clock; 2],
    /// What its fences have released, which an atomic write passes on.
    fenced: [Clock; 2],
}

#[derive(Default)]
pub struct Order {
    /// Lanes in an agent.
    width: u32,
    now: u32,
    /// When the running workgroup started.
    start: u32,
    floor: u32,
    /// When each workgroup started, in the order in which they ran.
    starts: Vec<u32>,
    /// What every agent of the running workgroup knows, through a barrier.
    shared: Clock,
    agents: FxHashMap<u32, Agent>,
    /// What each location hands over within the running workgroup, and to any.
    released: [FxHashMap<(Space, u64), Clock>; 2],
    /// The waves that went on after arriving at the coming barrier, and when.
    arrivals: FxHashMap<u32, u32>,
}

fn key(start: u32, agent: u32) -> u64 {
    u64::from(start) << LANE_BITS | u64::from(agent)
}

/// The indices of `scope` and of any narrower one.
fn within(scope: Scope) -> Range<usize> {
    0..scope as usize + 1
}

impl Order {
    pub fn new(width: u32) -> Self {
        Self {
            width,
            ..Self::default()
        }
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn start(&self) -> u32 {
        self.start
    }

    /// Goes back or forth to a time in a launch that only barriers order.
    pub fn go_to(&mut self, time: u32) {
        let last = self.starts.len() - 1;
        let turn = if time >= self.starts[last] {
            last
        } else {
            self.turn_of(Stamp(u64::from(time) << 32))
        };
        (self.start, self.floor, self.now) = (self.starts[turn], time, time);
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> u64 {
        let entries: usize = self.released.iter().map(FxHashMap::capacity).sum();
        Clock::total_bytes() + (32 * entries + 4 * self.starts.capacity()) as u64
    }

    pub fn begin_workgroup(&mut self) {
        self.now += 1;
        (self.start, self.floor, self.shared) = (self.now, self.now, Clock::default());
        self.starts.push(self.now);
        self.agents.clear();
        self.arrivals.clear();
        self.released[Scope::Workgroup as usize].clear();
    }

    /// How many workgroups ran before the one that made `stamp`.
    pub fn turn_of(&self, stamp: Stamp) -> usize {
        self.starts.partition_point(|&start| start <= stamp.time()) - 1
    }

    #[inline]
    pub fn stamp(&self, site: u32, lane: u32) -> Stamp {
        Stamp(u64::from(self.now) << 32 | u64::from(site << LANE_BITS | lane))
    }

    /// Each workgroup has its own arrays, so there earlier workgroups count for nothing.
    #[inline]
    pub fn settled(&self, space: Space) -> Settled {
        let from = if space == Space::Global {
            self.start
        } else {
            0
        };
        Settled {
            from,
            count: self.floor - from,
        }
    }

    #[inline]
    pub fn is_foreign(&self, stamp: Stamp) -> bool {
        stamp.time() < self.start
    }

    /// Whether no agent of this workgroup knows of another's accesses, except through the last barrier.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.now == self.floor && self.shared.is_empty() && self.agents.is_empty()
    }

    /// The first lane of the agent that `lane` belongs to.
    fn agent(&self, lane: u32) -> u32 {
        if self.width == 1 {
            lane
        } else {
            lane - lane % self.width
        }
    }

    /// Whether an atomic or a split barrier has told the agent of `lane` of an access.
    #[inline]
    pub fn has_heard(&self, lane: u32, of: Stamp) -> bool {
        !(self.shared.is_empty() && self.agents.is_empty()) && self.look_up(lane, of)
    }

    fn look_up(&self, lane: u32, stamp: Stamp) -> bool {
        let keys = [EVERYONE, self.agent(stamp.lane())]
            .map(|agent| key(self.starts[self.turn_of(stamp)], agent));
        let own = self.agents.get(&self.agent(lane)).map(|agent| &agent.known);
        own.into_iter()
            .chain([&self.shared])
            .any(|clock| keys.iter().any(|&key| stamp.time() < clock.get(key)))
    }

    /// Whether an access that is not settled is ordered before what `lane` does now.
    pub fn precedes(&self, stamp: Stamp, lane: u32) -> bool {
        !self.is_foreign(stamp) && self.agent(stamp.lane()) == self.agent(lane)
            || self.has_heard(lane, stamp)
    }

    /// What the wave does from here on is not ordered by the coming barrier.
    pub fn arrive(&mut self, lane: u32) {
        self.now += 1;
        self.arrivals.insert(self.agent(lane), self.now);
    }

    /// Opens a barrier for a workgroup of this many lanes.
    pub fn barrier(&mut self, lanes: u32) {
        self.now += 1;
        self.floor = self.arrivals.values().copied().min().unwrap_or(self.now);
        if !self.arrivals.is_empty() {
            for agent in (0..lanes).step_by(self.width as usize) {
                self.shared.raise(
                    key(self.start, agent),
                    self.arrivals.remove(&agent).unwrap_or(self.now),
                );
            }
        }
        self.agents
            .values_mut()
            .for_each(|agent| self.shared.join(&std::mem::take(&mut agent.known)));
    }

    /// All that is ordered before this point of the agent of `lane`.
    fn release(&mut self, lane: u32) -> Clock {
        self.now += 1;
        let (agent, mut clock) = (self.agent(lane), self.shared.clone());
        self.agents
            .get(&agent)
            .into_iter()
            .for_each(|agent| clock.join(&agent.known));
        if self.floor > self.start {
            clock.raise(key(self.start, EVERYONE), self.floor);
        }
        clock.raise(key(self.start, agent), self.now);
        clock
    }

    pub fn fence(&mut self, lane: u32, sync: Sync) {
        let id = self.agent(lane);
        if let Some(agent) = self.agents.get_mut(&id).filter(|_| sync.order.acquires()) {
            agent.seen[within(sync.scope)]
                .iter_mut()
                .for_each(|seen| agent.known.join(&std::mem::take(seen)));
        }
        if sync.order.releases() {
            let clock = self.release(lane);
            self.agents.entry(id).or_default().fenced[within(sync.scope)].fill(clock);
        }
    }

    /// The part of an atomic access that comes before its check.
    pub fn read(&mut self, lane: u32, touch: &Touch, sync: Sync, address: u64) {
        for scope in within(sync.scope).filter(|_| touch.listens) {
            if let Some(clock) = self.released[scope].get(&(touch.space, address)) {
                let agent = self.agents.entry(self.agent(lane)).or_default();
                if sync.order.acquires() {
                    &mut agent.known
                } else {
                    &mut agent.seen[scope]
                }
                .join(clock);
            }
        }
    }

    /// The part that comes after. An update carries on what the location held, and a store does not.
    pub fn write(&mut self, lane: u32, touch: &Touch, sync: Sync, address: u64) {
        let location = (touch.space, address);
        match touch.kind {
            AccessKind::Read => return,
            AccessKind::Write => self
                .released
                .iter_mut()
                .for_each(|released| _ = released.remove(&location)),
            AccessKind::Update => {}
        }
        let own = sync.order.releases().then(|| self.release(lane));
        let agent = self.agents.get(&self.agent(lane));
        for scope in within(if touch.space == Space::Global {
            sync.scope
        } else {
            Scope::Workgroup
        }) {
            if let Some(clock) = own.as_ref().or(agent.map(|agent| &agent.fenced[scope])) {
                self.released[scope]
                    .entry(location)
                    .or_default()
                    .join(clock);
            }
        }
    }
}
