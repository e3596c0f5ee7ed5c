//! Which tasks come before which, as vector clocks.
//!
//! A clock has an entry for each *chain*: a sequence of tasks of which each comes after the last. A task goes to the
//! first chain whose end it comes after. So there are about as many chains as tasks that are unordered at one time,
//! however many streams and branches of graphs a program makes in its life.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// With this many, a task that fits no chain is taken to come after the end of one. That can only hide a race.
const MAX_CHAINS: usize = 256;

/// A task's place in its chain.
#[derive(Clone, Copy)]
pub struct Stamp {
    chain: usize,
    /// From 1.
    position: u64,
}

/// A set of tasks: how many of the first in each chain.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Vec<u64>>);

impl Clock {
    fn count(&self, chain: usize) -> u64 {
        self.0.get(chain).copied().unwrap_or(0)
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        self.count(stamp.chain) >= stamp.position
    }

    pub fn add(&mut self, stamp: Stamp) {
        if !self.has(stamp) {
            let counts = Arc::make_mut(&mut self.0);
            counts.resize(counts.len().max(stamp.chain + 1), 0);
            counts[stamp.chain] = stamp.position;
        }
    }

    pub fn join(&mut self, other: &Self) {
        for (chain, &position) in other.0.iter().enumerate() {
            self.add(Stamp { chain, position });
        }
    }
}

/// Something that the host has asked for. Clones are the same task.
#[derive(Clone, Debug)]
pub struct Task {
    /// Tasks are numbered as they are submitted.
    pub(super) ticket: u64,
    /// Once it has ended: itself, and all that came before it.
    end: Arc<OnceLock<Clock>>,
}

/// A task that has not ended.
struct Pending {
    /// What the host had seen when it submitted it.
    seen_by_host: Clock,
    /// What is known so far to come before it.
    clock: Clock,
    /// Tasks that come before it, and are not in `clock` yet.
    after: Vec<Task>,
}

#[derive(Default)]
pub struct Timeline {
    next_ticket: u64,
    /// The tasks that the host may know to have ended. All its threads count as one.
    host: Clock,
    /// Every task that has a stamp.
    all: Clock,
    /// By ticket.
    pending: BTreeMap<u64, Pending>,
}

impl Timeline {
    pub fn submit(&mut self, after: Vec<Task>) -> Task {
        let ticket = self.next_ticket;
        self.next_ticket += 1;

        let pending = Pending {
            seen_by_host: self.host.clone(),
            clock: self.host.clone(),
            after,
        };
        self.pending.insert(ticket, pending);
        Task {
            ticket,
            end: Arc::default(),
        }
    }

    pub fn next_ticket(&self) -> u64 {
        self.next_ticket
    }

    pub fn host(&self) -> &Clock {
        &self.host
    }

    pub fn all(&self) -> &Clock {
        &self.all
    }

    /// What comes before every task that has yet to end, or to be submitted.
    pub fn horizon(&self) -> Clock {
        // The host only ever learns more, so the oldest task has the least.
        let oldest = self.pending.values().next();
        oldest.map_or(&self.host, |task| &task.seen_by_host).clone()
    }

    /// What comes before a task whose turn has come. One that has ended already is taken to come after all.
    pub fn before(&mut self, task: &Task) -> Clock {
        let Some(pending) = self.pending.get_mut(&task.ticket) else {
            return self.all.clone();
        };
        for earlier in std::mem::take(&mut pending.after) {
            if let Some(end) = earlier.end.get() {
                pending.clock.join(end);
            }
        }
        pending.clock.clone()
    }

    /// Gives a stamp to a task that comes after `clock`, and adds it there.
    pub fn stamp(&mut self, clock: &mut Clock) -> Stamp {
        let chains = self.all.0.len();
        let fitting = (0..chains).find(|&chain| clock.count(chain) >= self.all.count(chain));
        let chain = fitting.unwrap_or(chains.min(MAX_CHAINS - 1));

        let position = self.all.count(chain) + 1;
        let stamp = Stamp { chain, position };
        self.all.add(stamp);
        clock.add(stamp);
        stamp
    }

    /// Ends a task, unless it has ended.
    pub fn end(&mut self, task: &Task, clock: Clock) {
        self.pending.remove(&task.ticket);
        task.end.get_or_init(|| clock);
    }

    /// Notes that the host has seen a task end.
    pub fn observe(&mut self, task: &Task) {
        if let Some(end) = task.end.get() {
            self.host.join(end);
        }
    }

    /// Notes that the host may have known `clock` ever since `ticket` was the next.
    pub fn tell_host(&mut self, clock: &Clock, ticket: u64) {
        self.host.join(clock);
        for (_, pending) in self.pending.range_mut(ticket..) {
            pending.clock.join(clock);
        }
    }

    #[cfg(test)]
    pub fn chains(&self) -> usize {
        self.all.0.len()
    }
}
