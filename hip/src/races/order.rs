//! Which earlier operations HIP promises that a new one comes after.
//!
//! The scheduler knows only of unfinished work, and runs a graph's nodes one by one. This remembers each stream's
//! latest operations until the host has waited for them, and keeps a graph's branches apart. The scheduler's order
//! always includes this one, so a task's turn never comes before that of one which it comes after.

use super::Tracked;
use super::origin::{Label, Origin};
use crate::handles::Handle;
use crate::scheduler::Blocking;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use wavejit::races::{Detector, Task};

/// An operation's place in a launch of a graph.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    /// The ticket of the operation with which the launch began.
    pub launch: u64,
    /// The nodes that it depends on.
    pub after: &'a [Task],
}

/// An operation that is being submitted.
pub struct Submitted<'a> {
    pub stream: Handle,
    pub blocking: Blocking,
    pub ticket: u64,
    /// A point in another stream that it waits for.
    pub after: Option<&'a Task>,
    pub branch: Option<Branch<'a>>,
}

/// The end of a stream: its latest operation that was no branch, and then the branches since.
#[derive(Default)]
struct Tail {
    tasks: Vec<Task>,
    /// The tickets of the first and the last of them.
    first_ticket: u64,
    last_ticket: u64,
}

/// The ends of some streams, as they were when a thread began to wait for them.
#[derive(Default)]
pub struct Awaited {
    tasks: Vec<Task>,
    /// Each stream, with its last ticket then.
    streams: Vec<(Handle, u64)>,
}

#[derive(Default)]
pub struct Order {
    detector: Arc<Detector<Label>>,
    /// By stream. A destroyed stream keeps its tail, since the legacy stream and the host can still wait for it.
    tails: BTreeMap<Handle, Tail>,
    legacy: Option<Handle>,
    /// The blocking streams that have had work since the legacy stream last had.
    ahead_of_legacy: BTreeSet<Handle>,
}

impl Order {
    /// The other streams whose ends new work in a stream of this kind comes after.
    fn implied_by(&self, blocking: Blocking) -> Vec<Handle> {
        match blocking {
            Blocking::Legacy => self.ahead_of_legacy.iter().copied().collect(),
            Blocking::Yes => self.legacy.into_iter().collect(),
            Blocking::No => Vec::new(),
        }
    }

    /// Makes the task of an operation.
    pub fn submit(&mut self, new: Submitted<'_>, origin: Origin) -> (Task, Tracked) {
        let own = self.tails.get(&new.stream);

        // If another thread has put work into the stream meanwhile, the rest of the graph runs in the stream's order.
        let is_undisturbed =
            |branch: &Branch<'_>| own.is_some_and(|tail| tail.first_ticket == branch.launch);
        let branch = new.branch.filter(is_undisturbed);
        let own = own.map_or(&[][..], |tail| &tail.tasks);
        let (own, dependencies) = match branch {
            Some(branch) => (&own[..1], branch.after),
            None => (own, &[][..]),
        };

        let implied = self.implied_by(new.blocking);
        let tails = implied.iter().filter_map(|stream| self.tails.get(stream));
        let others = tails.flat_map(|tail| &tail.tasks).chain(new.after);
        let task = self
            .detector
            .submit(own.iter().chain(dependencies).chain(others));

        let tail = self.tails.entry(new.stream).or_default();
        if branch.is_none() {
            tail.tasks.clear();
            tail.first_ticket = new.ticket;
        }
        tail.tasks.push(task.clone());
        tail.last_ticket = new.ticket;

        match new.blocking {
            // The next branch does not come after this one, and so must wait for those streams itself.
            Blocking::Legacy if branch.is_some() => {}
            Blocking::Legacy => {
                self.legacy = Some(new.stream);
                self.ahead_of_legacy.clear();
            }
            Blocking::Yes => drop(self.ahead_of_legacy.insert(new.stream)),
            Blocking::No => {}
        }

        let tracked = Tracked {
            detector: self.detector.clone(),
            task: task.clone(),
            origin,
        };
        (task, tracked)
    }

    fn ends(&self, streams: impl IntoIterator<Item = Handle>) -> Awaited {
        let mut awaited = Awaited::default();
        for stream in streams {
            if let Some(tail) = self.tails.get(&stream) {
                awaited.tasks.extend_from_slice(&tail.tasks);
                awaited.streams.push((stream, tail.last_ticket));
            }
        }
        awaited
    }

    /// What a thread that waits for a stream sees end. For the legacy stream, that includes the blocking ones.
    pub fn end_of(&self, stream: Handle, blocking: Blocking) -> Awaited {
        let others = self.ahead_of_legacy.iter().copied();
        match blocking {
            Blocking::Legacy => self.ends(others.chain([stream])),
            Blocking::Yes | Blocking::No => self.ends([stream]),
        }
    }

    /// What a thread that waits for the device sees end.
    pub fn end_of_all(&self) -> Awaited {
        self.ends(self.tails.keys().copied())
    }

    /// Notes that the host has seen an operation end.
    pub fn observe(&self, task: &Task) {
        self.detector.observe(task);
    }

    /// Notes that the host has seen these ends. All later work comes after them, so they need not be kept.
    pub fn observe_ends(&mut self, awaited: &Awaited) {
        awaited.tasks.iter().for_each(|task| self.observe(task));
        for (stream, ticket) in &awaited.streams {
            if self
                .tails
                .get(stream)
                .is_some_and(|tail| tail.last_ticket == *ticket)
            {
                self.tails.remove(stream);
                self.ahead_of_legacy.remove(stream);
            }
        }
    }
}
