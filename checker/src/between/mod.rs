//! Finds races between *tasks*: whole launches, copies and fills that a host runs side by side.
//!
//! The host says which tasks come after which, and which it has seen end; `timeline` keeps that order. When a task
//! ends, its `touches` are judged against the `history` of each `page`, and join it. A race is two tasks that
//! conflict and of which neither comes before the other, so it does not matter which ran first.
//!
//! # Order that the host does not state
//!
//! Tasks and the host also signal each other through flags in memory. Nothing says when in a kernel a flag was set
//! or seen, so the whole of one task is taken to come before the whole of the other. That can hide a race, and
//! cannot make one up.
//!
//! | A task | Is taken to |
//! |---|---|
//! | Atomically reads what an earlier one wrote | Come after that one |
//! | Atomically reads the host's memory, or is host code | Come after all that the host has seen by its end |
//! | Sets a flag in the host's memory, or is host code | Be seen by the host from its start |
//!
//! For that, a task must be recorded before any that has seen its flag. So tasks take turns, each running and being
//! recorded under one lock. Only a kernel that may wait runs outside it, since it may wait for another task. What it
//! has signalled or passed on is not known until it ends. So a task that ends meanwhile, and that could have heard
//! from it, by a flag or through the host, is taken to come after all that has run.

mod bytes;
mod history;
mod page;
#[cfg(test)]
mod tests;
mod timeline;
mod touches;

pub use history::{Race, Side};
pub use timeline::Task;
pub use touches::{Touches, Use};

use history::History;
use page::Done;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use timeline::{Stamp, Timeline};

/// The tasks of one device. `T` is what the host calls each.
pub struct Tasks<T> {
    /// Its lock is the turn, and is taken before the others.
    history: Mutex<History<T>>,
    timeline: Mutex<Timeline>,
    /// The running tasks that may wait, by ticket, with the next ticket when each began.
    waiting: Mutex<BTreeMap<u64, u64>>,
}

impl<T> Default for Tasks<T> {
    fn default() -> Self {
        Self {
            history: Mutex::default(),
            timeline: Mutex::default(),
            waiting: Mutex::default(),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What is known of a task when it begins.
struct Start {
    /// The first task that the host may have submitted because of a flag that this one set.
    next_ticket: u64,
    /// One that may wait has its stamp from the start, so that others can come after it before it ends.
    stamp: Option<Stamp>,
}

impl<T> Tasks<T> {
    /// A new task, which comes after these and after all that the host has seen end.
    pub fn submit(&self, after: Vec<Task>) -> Task {
        lock(&self.timeline).submit(after)
    }

    /// Notes that the host has seen a task end.
    pub fn observe(&self, task: &Task) {
        lock(&self.timeline).observe(task);
    }

    /// Ends a task that has touched nothing, unless it has ended.
    pub fn pass(&self, task: &Task) {
        lock(&self.waiting).remove(&task.ticket);
        let mut timeline = lock(&self.timeline);
        let clock = timeline.before(task);
        timeline.end(task, clock);
    }

    /// Runs and ends a task that is the host's own code, which may signal the host's threads and wait for them.
    pub fn call_host(&self, task: &Task, body: impl FnOnce()) {
        let mut timeline = lock(&self.timeline);
        let (mut clock, next_ticket) = (timeline.before(task), timeline.next_ticket());
        timeline.tell_host(&clock, next_ticket);
        drop(timeline);

        body();

        let mut timeline = lock(&self.timeline);
        clock.join(&timeline.before(task));
        clock.join(timeline.host());
        timeline.end(task, clock);
    }

    /// Runs and ends a task whose `body` says what it touched, and gives its races with the tasks that have ended.
    pub fn run(
        &self,
        task: &Task,
        label: T,
        may_wait: bool,
        body: impl FnOnce() -> Touches,
    ) -> Vec<Race<T>> {
        let mut history = lock(&self.history);
        let start = self.begin(task, may_wait);

        let touches;
        if may_wait {
            drop(history);
            touches = body();
            history = lock(&self.history);
        } else {
            touches = body();
        }
        self.end(&mut history, task, label, start, touches)
    }

    fn begin(&self, task: &Task, may_wait: bool) -> Start {
        let mut timeline = lock(&self.timeline);
        let next_ticket = timeline.next_ticket();
        let stamp = may_wait.then(|| {
            let mut clock = timeline.before(task);
            timeline.stamp(&mut clock)
        });
        drop(timeline);

        if may_wait {
            lock(&self.waiting).insert(task.ticket, next_ticket);
        }
        Start { next_ticket, stamp }
    }

    /// Whether a task that is ending may have heard from one that is still running.
    fn may_have_heard(&self, task: &Task, touches: &Touches) -> bool {
        let mut waiting = lock(&self.waiting);
        waiting.remove(&task.ticket);
        let mut others = waiting.values();
        others.any(|&next_ticket| task.ticket >= next_ticket || touches.listens())
    }

    fn end(
        &self,
        history: &mut History<T>,
        task: &Task,
        label: T,
        start: Start,
        touches: Touches,
    ) -> Vec<Race<T>> {
        let mut clock = lock(&self.timeline).before(task);
        history.acquire(&touches, &mut clock);
        let may_have_heard = self.may_have_heard(task, &touches);
        let (listens_to_host, signals_host) = (touches.listens_to_host(), touches.signals_host());

        let mut timeline = lock(&self.timeline);
        if may_have_heard {
            clock.join(timeline.all());
        } else if listens_to_host {
            clock.join(timeline.host());
        }
        let stamp = start.stamp.unwrap_or_else(|| timeline.stamp(&mut clock));
        clock.add(stamp);

        // While this task is still pending, so that what it races with is not forgotten.
        let horizon = timeline.horizon();
        if signals_host {
            timeline.tell_host(&clock, start.next_ticket);
        }
        timeline.end(task, clock.clone());
        drop(timeline);

        let done = Done {
            ticket: task.ticket,
            stamp,
            clock,
            kernel: touches.kernel.clone(),
            hides_atomic_stores: touches.hides_atomic_stores,
            label: Arc::new(label),
        };
        history.record(done, touches, &horizon)
    }
}
