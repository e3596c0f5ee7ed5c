//! What atomics and fences hand over.
//!
//! A release leaves what its agent knows at a *variable*, and an acquire takes it from there.

use super::{EVERYONE, Knowledge, Order, Party, WRITTEN_BACK, clock_key};
use crate::clock::{Clock, Effort};
use crate::stamp::{NEVER, Stamp};
use std::ops::Range;
use wavejit_ir::instrument::Touch;
use wavejit_ir::{AccessKind, Scope, Space, Sync};
use wavejit_memory::Heap;

/// What an atomic access aims at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variable {
    pub space: Space,
    pub address: u64,
}

/// What one release, or several together, hand over.
#[derive(Clone, Default)]
pub struct Released {
    clock: Clock,
    /// What the latest of them says of its own agent and workgroup, as keys and times. `clock` has
    /// that too, but may not answer quickly, and under a lock it is all that is asked.
    latest: [(u64, u32); 3],
}

impl Released {
    fn add(&mut self, later: &Self) {
        if !later.clock.is_empty() {
            self.clock.join(&later.clock);
            self.latest = later.latest;
        }
    }

    fn hand_to(&self, clock: &mut Clock) {
        clock.join(&self.clock);
        if clock.has_deferred() {
            for (key, time) in self.latest {
                clock.raise(key, time);
            }
        }
    }
}

/// What is known of a variable at one scope.
#[derive(Default)]
pub struct History {
    released: Released,
    /// How many releases have been added.
    version: u64,
    /// When it was last read by something that listens.
    heard: u32,
    /// Whether an atomic load has read it.
    is_loaded: bool,
}

/// What an agent knew when it made a store that may be atomic. Few such stores are, so the clock of
/// the release is made only if an atomic read sees one.
pub struct PossibleRelease {
    /// The store's time, which nothing later has.
    pub time: u32,
    knowledge: Knowledge,
}

/// The indices in a [`PerScope`](super::PerScope) of `scope` and of any narrower one.
fn scopes_within(scope: Scope) -> Range<usize> {
    0..scope as usize + 1
}

impl Variable {
    /// No other workgroup can read an array, whatever scope the access states.
    fn scopes(self, stated: Scope) -> Range<usize> {
        match self.space {
            Space::Global => scopes_within(stated),
            _ => scopes_within(Scope::Workgroup),
        }
    }
}

impl Order {
    /// All that is ordered before this point of the agent of `lane`.
    fn release(&mut self, lane: u32) -> Released {
        // The step parts what the agent has done from what it does next.
        self.now += 1;
        let (start, agent) = (self.workgroup_start, self.agent_of(lane));

        let mut clock = match self.running.agents.get(&agent) {
            Some(own) => own.acquired.clone(),
            None => Clock::default(),
        };
        clock.join(&self.running.shared);

        let written_back = clock_key(start, WRITTEN_BACK);
        let barrier_time = Some(self.running.barrier_time).filter(|&time| time > start);
        let latest = [
            (clock_key(start, agent), self.now),
            (clock_key(start, EVERYONE), barrier_time.unwrap_or(NEVER)),
            (written_back, clock.get(written_back, Effort::Quick)),
        ];
        for (key, time) in latest {
            clock.raise(key, time);
        }
        Released { clock, latest }
    }

    /// Notes that the agent of `lane` has just made a store that may be atomic at `scope`.
    pub fn may_have_released(&mut self, lane: u32, space: Space, scope: Scope) {
        self.before_possible_release(lane, space);
        let release = PossibleRelease {
            time: self.now,
            knowledge: self.knowledge(lane),
        };
        match scope {
            Scope::Workgroup => self.running.possible_releases.push(release),
            Scope::Device => self.possible_releases.push(release),
        }
        self.now += 1;
    }

    /// Gives the agent of `lane` all that was ordered before such a store.
    pub fn acquire_from(&mut self, store: Stamp, lane: u32) {
        let lists = [&self.running.possible_releases, &self.possible_releases];
        let found = lists.into_iter().find_map(|releases| {
            let position = releases.binary_search_by_key(&store.time(), |each| each.time);
            Some(&releases[position.ok()?].knowledge)
        });
        let Some(known) = found else {
            return;
        };
        let Party { start, agent } = self.party(store);
        let reader = self.agent_of(lane);

        let acquired = &mut self.running.agents.entry(reader).or_default().acquired;
        acquired.join(&known.shared);
        acquired.join(&known.acquired);
        acquired.raise(clock_key(start, EVERYONE), known.barrier_time);
        acquired.raise(clock_key(start, agent), store.time() + 1);
    }

    pub fn fence(&mut self, lane: u32, sync: Sync) {
        let agent = self.agent_of(lane);

        if sync.order.acquires()
            && let Some(own) = self.running.agents.get_mut(&agent)
        {
            for seen in &mut own.seen[scopes_within(sync.scope)] {
                std::mem::take(seen).hand_to(&mut own.acquired);
            }
        }

        if sync.order.releases() {
            let released = self.release(lane);
            let own = self.running.agents.entry(agent).or_default();
            own.fenced[scopes_within(sync.scope)].fill(released);
        }
    }

    /// An atomic read by the agent of `lane` learns what was released at `variable`.
    pub fn listen(&mut self, lane: u32, variable: Variable, sync: Sync, kind: AccessKind) {
        let agent = self.agent_of(lane);
        for scope in variable.scopes(sync.scope) {
            let histories = [&mut self.running.histories, &mut self.histories];
            let Some(history) = histories[scope].get_mut(&variable) else {
                continue;
            };
            history.heard = self.now;
            history.is_loaded |= kind == AccessKind::Read;
            if history.released.clock.is_empty() {
                continue;
            }

            let own = self.running.agents.entry(agent).or_default();
            if sync.order.acquires() {
                // Most rounds of a waiting loop bring no news.
                let news = Some((variable, history.version));
                if std::mem::replace(&mut own.last_acquired[scope], news) != news {
                    history.released.hand_to(&mut own.acquired);
                }
            } else {
                own.seen[scope].add(&history.released);
            }
        }
    }

    /// Notes that a read has just seen an unmarked store to `variable`.
    pub fn hear(&mut self, variable: Variable) {
        let histories = match variable.space {
            Space::Global => &mut self.histories,
            _ => &mut self.running.histories,
        };
        histories.entry(variable).or_default().heard = self.now;
    }

    fn histories_of(&self, variable: Variable) -> impl Iterator<Item = &History> {
        let histories = [&self.running.histories, &self.histories].into_iter();
        histories.filter_map(move |each| each.get(&variable))
    }

    /// Whether something has listened to `variable` after `time`.
    pub(super) fn was_heard_after(&self, variable: Variable, time: u32) -> bool {
        self.histories_of(variable)
            .any(|history| history.heard > time)
    }

    /// Whether `lane` knows of an `update` of `variable` only because other updates followed it there.
    ///
    /// If the program ignores their results, that is luck. Where the kernel does not show whether it
    /// does, a plain read gives it away: whoever takes the last ticket has no need to read the count.
    pub fn knows_only_by_counting(&self, update: Stamp, lane: u32, variable: Variable) -> bool {
        let party = self.party(update);
        let is_own = party.start == self.workgroup_start && party.agent == self.agent_of(lane);

        // The update's own release took the next time, so any later one knows of that too.
        !is_own
            && !self.histories_of(variable).any(|history| history.is_loaded)
            && !self
                .view(lane)
                .knows(party, update.time() + 1, Effort::Full)
    }

    /// An atomic write by the agent of `lane` leaves a clock at each of its `addresses`.
    pub fn publish(
        &mut self,
        lane: u32,
        touch: &Touch,
        sync: Sync,
        addresses: impl Iterator<Item = u64>,
    ) {
        let Touch { space, kind, .. } = *touch;

        // A `printf` or a `malloc` must hide no race.
        let mut addresses = addresses.filter(|&at| !Heap::is_bookkeeping(at)).peekable();
        if addresses.peek().is_none() {
            return;
        }

        let released = if sync.order.releases() {
            self.before_handing_over(lane, space);
            let released = self.release(lane);
            [released.clone(), released]
        } else {
            let own = self.running.agents.get(&self.agent_of(lane));
            own.map(|own| own.fenced.clone()).unwrap_or_default()
        };

        if space == Space::Global && sync.scope == Scope::Device {
            // An update whose result is ignored is seldom a signal, least of all for itself.
            let is_heeded = touch.listens && !touch.role.may_be_ignored;
            let is_signal = is_heeded || kind == AccessKind::Write || !sync.order.releases();
            let [(agent, time), everyone, _] = released[Scope::Device as usize].latest;
            for (key, time) in [(agent, time - u32::from(!is_signal)), everyone] {
                if time != NEVER {
                    self.released_until.insert(key, time);
                }
            }
        }

        for address in addresses {
            let variable = Variable { space, address };
            let histories = [&mut self.running.histories, &mut self.histories];
            for (scope, histories) in histories.into_iter().enumerate() {
                // An update carries on a release sequence, and a store ends it.
                if kind == AccessKind::Write
                    && let Some(history) = histories.get_mut(&variable)
                {
                    history.released = Released::default();
                }
                if variable.scopes(sync.scope).contains(&scope) && !released[scope].clock.is_empty()
                {
                    let history = histories.entry(variable).or_default();
                    history.released.add(&released[scope]);
                    history.version += 1;
                }
            }
        }
    }

    /// Whether an access is another workgroup's, and no release seems to have followed it. If so,
    /// whatever conflicts with it will race with it. This is only a guess at what is worth keeping.
    pub fn seems_unreleased(&self, access: Stamp) -> bool {
        let Party { start, agent } = self.party(access);
        let covers = |agent| {
            let until = self.released_until.get(&clock_key(start, agent));
            until.is_some_and(|&time| access.time() < time)
        };
        start != self.workgroup_start && !covers(agent) && !covers(EVERYONE)
    }

    /// Notes that the agent of `lane` uses `variable` as a flag or a lock.
    pub fn watch(&mut self, lane: u32, variable: Variable) {
        let agent = self.agent_of(lane);
        self.running.watched.insert((agent, variable));
    }

    pub fn watches(&self, lane: u32, variable: Variable) -> bool {
        self.running
            .watched
            .contains(&(self.agent_of(lane), variable))
    }
}
