//! Whether a write of machine code can be seen by an access that is ordered after it.
//!
//! Barriers and atomics order the two. Between them must also lie the [`Upkeep`] that the GPU asks for:
//!
//! | The write is in | And the access is in | The writer's side needs | A plain read needs |
//! |---|---|---|---|
//! | Group memory | The same workgroup | A wait, if a barrier orders them | |
//! | Global memory | The same workgroup, if that is split between caches | A wait | An invalidation by its own wave |
//! | Global memory | Another workgroup | A wait, or a write-back if the GPU holds the write | The same if split, and one for the device by any wave of its workgroup |
//!
//! A wait or a write-back is an event with a time, like an access. So it lies between the two if it
//! comes after the write and the later access knows of it. An invalidation does if its wave knew of
//! the write by then.

use super::atomics::Variable;
use super::{Knowledge, Order, Party, View, WRITTEN_BACK, clock_key};
use crate::clock::Effort;
use crate::stamp::Stamp;
use wavejit_ir::instrument::Touch;
use wavejit_ir::{AccessKind, Scope, Shared, Space, Upkeep};

/// What keeps a write from an access that is ordered after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missing {
    Wait,
    WriteBack,
    Invalidation(Scope),
}

impl Missing {
    /// What a finding says of the write.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Wait => {
                "no release completes this access, so it may still be in flight at the barrier or \
                 atomic that hands it over"
            }
            Self::WriteBack => {
                "no release at device scope writes this access back before the atomic that hands it \
                 over"
            }
            Self::Invalidation(Scope::Workgroup) => {
                "no acquire in the reading wave follows the barrier or atomic that hands over this \
                 access"
            }
            Self::Invalidation(Scope::Device) => {
                "no acquire at device scope follows the atomic that hands over this access"
            }
        }
    }
}

/// The upkeep of one wave of the running workgroup.
#[derive(Default)]
pub struct WaveUpkeep {
    /// For each memory, the time of its first write that is in flight.
    in_flight: [Option<u32>; 2],
    /// What it knew when it last invalidated its cache for each scope, or for a wider one.
    invalidated: [Knowledge; 2],
    /// The workgroup's writes to global memory before this time were complete at a barrier that it
    /// has followed with an invalidation.
    fresh_until: u32,
}

/// The memory of an access that other waves can see.
fn memory_of(space: Space) -> Shared {
    match space {
        Space::Global => Shared::Global,
        _ => Shared::Group,
    }
}

/// Whether an access may find an old value in a cache.
fn is_cached_read(touch: &Touch) -> bool {
    touch.space == Space::Global
        && touch.kind == AccessKind::Read
        && touch.sync.is_none()
        && !touch.role.is_direct
}

impl Order {
    fn wave(&mut self, lane: u32) -> &mut WaveUpkeep {
        let wave = (lane / self.agent_lanes) as usize;
        let waves = &mut self.running.waves;
        if wave >= waves.len() {
            waves.resize_with(wave + 1, WaveUpkeep::default);
        }
        &mut waves[wave]
    }

    fn wave_if_any(&self, lane: u32) -> Option<&WaveUpkeep> {
        self.running.waves.get((lane / self.agent_lanes) as usize)
    }

    /// Notes that the wave of `lane` has just sent a write on its way.
    #[inline]
    pub fn post(&mut self, lane: u32, memory: Shared) {
        if self.followed.has(memory) {
            let now = self.now;
            self.wave(lane).in_flight[memory as usize].get_or_insert(now);
        }
    }

    /// Ends the flight of the wave's writes, and says whether it had any. If so the time must step.
    fn complete(&mut self, lane: u32, memory: Shared) -> bool {
        self.complete_up_to(self.now, lane, memory)
    }

    /// The same, for those up to and at `time`. The caller must post any later one again.
    fn complete_up_to(&mut self, time: u32, lane: u32, memory: Shared) -> bool {
        if !self.followed.has(memory) || self.wave(lane).in_flight[memory as usize].take().is_none()
        {
            return false;
        }
        let agent = self.agent_of(lane);
        let waits = match memory {
            Shared::Group => &mut self.running.waits,
            Shared::Global => {
                self.global_waits += 1;
                &mut self.waits
            }
        };
        let key = clock_key(self.workgroup_start, agent);
        waits.entry(key).or_default().push(time);
        true
    }

    pub fn keep_up(&mut self, lane: u32, upkeep: Upkeep) {
        match upkeep {
            Upkeep::Completes(memory) => self.now += u32::from(self.complete(lane, memory)),
            // The cache is the whole workgroup's.
            Upkeep::WritesBack => {
                self.now += 1;
                let agent = self.agent_of(lane);
                let own = self.running.agents.entry(agent).or_default();
                own.acquired
                    .raise(clock_key(self.workgroup_start, WRITTEN_BACK), self.now);
            }
            Upkeep::Invalidates(scope) => {
                let knowledge = self.knowledge(lane);
                let complete_until = self.running.complete_until[Shared::Global as usize];
                let wave = self.wave(lane);
                wave.invalidated[..=scope as usize].fill(knowledge);
                wave.fresh_until = complete_until;
            }
        }
    }

    /// Notes that the wave of `lane` has heard from the grid's barrier, for its workgroup.
    ///
    /// Some versions of AMD's library invalidate only before that barrier. It is enough, since every
    /// wave of the launch does so and then loads nothing until all have come.
    pub fn pass_grid_barrier(&mut self, lane: u32) {
        self.running.at_grid_barrier = self.knowledge(lane);
    }

    /// Completes the writes that an atomic write in `space` cannot overtake. The time must step next.
    pub(super) fn before_handing_over(&mut self, lane: u32, space: Space) {
        // Group memory takes a wave's accesses in order.
        self.complete(lane, Shared::Group);

        // Where waves share their cache, the one that hears of it may wait for all.
        if space != Space::Global && !self.followed.caches.splits_workgroups {
            self.complete(lane, Shared::Global);
        }
    }

    /// The same for a store that only may be atomic. One to group memory stays in flight itself, or
    /// no barrier could lack its wait in a kernel that has a flag.
    pub(super) fn before_possible_release(&mut self, lane: u32, space: Space) {
        if space == Space::Global {
            return self.before_handing_over(lane, space);
        }
        // Each such store steps the time, so the wave's others are earlier.
        self.complete_up_to(self.now - 1, lane, Shared::Group);
        self.post(lane, Shared::Group);
        if !self.followed.caches.splits_workgroups {
            self.complete(lane, Shared::Global);
        }
    }

    /// Notes the writes that the wave of `lane` leaves in flight at the coming barrier.
    pub(super) fn note_late_writes(&mut self, lane: u32) {
        let Some(in_flight) = self.wave_if_any(lane).map(|wave| wave.in_flight) else {
            return;
        };
        for (first_late, time) in self.running.first_late.iter_mut().zip(in_flight) {
            *first_late = first_late.iter().copied().chain(time).min();
        }
    }

    /// Works out how much the barrier that has just opened hands over.
    pub(super) fn hand_over_at_barrier(&mut self) {
        for wave in 0..self.running.waves.len() as u32 {
            self.note_late_writes(wave * self.agent_lanes);
        }
        let barrier_time = self.running.barrier_time;
        let first_late = std::mem::take(&mut self.running.first_late);
        self.running.complete_until =
            first_late.map(|late| late.map_or(barrier_time, |late| late.min(barrier_time)));
    }

    /// The workgroup's accesses before this time lie behind a barrier, and `touch` by `lane` sees them.
    #[inline]
    pub(super) fn visible_until(&self, touch: &Touch, lane: u32) -> u32 {
        let memory = memory_of(touch.space);
        if !self.followed.has(memory) {
            self.running.barrier_time
        } else if self.followed.caches.splits_workgroups && is_cached_read(touch) {
            self.wave_if_any(lane).map_or(0, |wave| wave.fresh_until)
        } else {
            self.running.complete_until[memory as usize]
        }
    }

    /// What keeps the access `earlier` from `later`, which is ordered after it. Each comes with its
    /// stamp, and `later` is at `address`.
    pub fn missing(
        &self,
        earlier: (Stamp, &Touch),
        later: (Stamp, &Touch),
        address: u64,
    ) -> Option<Missing> {
        let memory = memory_of(later.1.space);
        if earlier.1.kind == AccessKind::Read || !self.followed.has(memory) {
            return None;
        }

        let writer = self.party(earlier.0);
        let is_near = writer.start == self.workgroup_start;
        let shares_cache = memory == Shared::Global && !self.followed.caches.splits_workgroups;
        if is_near && (shares_cache || writer.agent == self.agent_of(later.0.lane())) {
            return None;
        }

        let question = |effort| Question {
            order: self,
            writer,
            time: earlier.0.time(),
            lane: later.0.lane(),
            is_near,
            effort,
        };
        let ask = |effort| {
            let question = question(effort);
            let on_read = || is_cached_read(later.1).then(|| question.missing_acquire())?;
            question
                .missing_release(earlier.1, address)
                .or_else(on_read)
        };
        ask(Effort::Quick)?;
        ask(Effort::Full)
    }
}

/// Whether `lane` can see what `writer` wrote at `time`.
struct Question<'a> {
    order: &'a Order,
    writer: Party,
    time: u32,
    lane: u32,
    /// Whether they are in one workgroup.
    is_near: bool,
    effort: Effort,
}

impl Question<'_> {
    fn missing_release(&self, write: &Touch, address: u64) -> Option<Missing> {
        let order = self.order;
        let view = order.view(self.lane);

        // A write that an atomic read has seen has arrived. That may have been of a wider element.
        let space = write.space;
        let was_heard = |address| order.was_heard_after(Variable { space, address }, self.time);
        if was_heard(address) || was_heard(address & !7) {
            return None;
        }

        let is_for_device = write.sync.is_some_and(|sync| sync.scope == Scope::Device);
        if !self.is_near && order.followed.caches.holds_writes && !is_for_device {
            let key = clock_key(self.writer.start, WRITTEN_BACK);
            return (!view.has_after(key, self.time, self.effort)).then_some(Missing::WriteBack);
        }
        if write.role.is_direct {
            return None;
        }

        let waits = match memory_of(space) {
            Shared::Group => &order.running.waits,
            Shared::Global => &order.waits,
        };
        let waits = waits.get(&clock_key(self.writer.start, self.writer.agent));
        let next = waits.and_then(|all| all.get(all.partition_point(|&wait| wait < self.time)));
        let is_complete = next.is_some_and(|&wait| view.knows(self.writer, wait, self.effort));
        (!is_complete).then_some(Missing::Wait)
    }

    fn missing_acquire(&self) -> Option<Missing> {
        let order = self.order;
        let at_grid_barrier = View::of(order.workgroup_start, &order.running.at_grid_barrier);
        if at_grid_barrier.knows(self.writer, self.time, self.effort) {
            return None;
        }

        let has_followed = |wave: &WaveUpkeep, scope: Scope| {
            let view = View::of(order.workgroup_start, &wave.invalidated[scope as usize]);
            view.knows(self.writer, self.time, self.effort)
        };

        let mut waves = order.running.waves.iter();
        if !self.is_near && !waves.any(|wave| has_followed(wave, Scope::Device)) {
            return Some(Missing::Invalidation(Scope::Device));
        }

        let own = order.wave_if_any(self.lane);
        let is_fresh = !order.followed.caches.splits_workgroups
            || own.is_some_and(|wave| has_followed(wave, Scope::Workgroup));
        (!is_fresh).then_some(Missing::Invalidation(Scope::Workgroup))
    }
}
