//! Runs the streams' operations: those of one stream in order, and different streams side by side.
//!
//! Waking another thread costs more than a tiny kernel does, so submitting work wakes nobody. A thread that waits
//! for some work runs it itself, with whatever that depends on, and nothing else: another stream's kernel might be
//! waiting for this very thread. Work that nobody waits for is noticed by a *watcher*, which looks in every
//! [`TICK`] while the program is busy, and is given to a *runner*, a thread of ours.

mod points;

pub use points::{Ends, Point};

use crate::handles::{Handle, lock};
use crate::operation::Operation;
use crate::races::Tracked;
use crate::races::order::{Branch, Order, Submitted};
use crate::races::origin::Origin;
use crate::{process, report};
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

const TICK: Duration = Duration::from_micros(100);
/// The watcher goes to sleep after this many ticks with nothing new.
const QUIET_TICKS: u32 = 100;
/// How many streams can run at once with no thread of the program's waiting for them.
const MAX_RUNNERS: usize = 64;
const RUNNER_STACK_BYTES: usize = 8 << 20;
/// A thread that submits to a stream with this much pending waits for room.
const MAX_PENDING: usize = 1 << 16;

/// How a stream is ordered with the legacy default stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocking {
    /// It is that stream.
    Legacy,
    /// Each waits for the other's earlier work.
    Yes,
    No,
}

/// A point in a stream. It is reached when all that was submitted to the stream up to it has run.
#[derive(Clone, Copy)]
pub struct Mark {
    stream: Handle,
    /// Operations are numbered in the order of their submission, across all streams.
    pub ticket: u64,
}

struct Task {
    ticket: u64,
    /// Taken by the thread that runs it.
    operation: Option<Operation>,
    after: Vec<Mark>,
    /// It goes with the operation.
    tracked: Option<Box<Tracked>>,
}

/// The unfinished work of one stream. Never empty.
struct Queue {
    blocking: Blocking,
    tasks: VecDeque<Task>,
}

struct State {
    queues: BTreeMap<Handle, Queue>,
    next_ticket: u64,
    /// The program's threads that sleep on [`PROGRESS`].
    sleepers: usize,
    threads: Threads,
    /// Present once races are looked for. It is under this lock so that both see submissions in one order.
    order: Option<Order>,
}

struct Threads {
    runners: usize,
    /// Those that sleep on [`WORK`].
    idle_runners: usize,
    has_watcher: bool,
    /// Whether the watcher sleeps on [`ACTIVITY`].
    is_watcher_asleep: bool,
}

const NO_THREADS: Threads = Threads {
    runners: 0,
    idle_runners: 0,
    has_watcher: false,
    is_watcher_asleep: false,
};

type Guard = MutexGuard<'static, State>;

static STATE: Mutex<State> = Mutex::new(State {
    queues: BTreeMap::new(),
    next_ticket: 0,
    sleepers: 0,
    threads: NO_THREADS,
    order: None,
});
static PROGRESS: Condvar = Condvar::new();
static WORK: Condvar = Condvar::new();
static ACTIVITY: Condvar = Condvar::new();

thread_local! {
    static IS_RUNNER: Cell<bool> = const { Cell::new(false) };
    /// The lock, while this thread forks.
    static HELD: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

fn sleep_on(condition: &Condvar, state: Guard) -> Guard {
    condition
        .wait(state)
        .unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn first_task(&self, stream: Handle) -> Option<&Task> {
        self.queues.get(&stream)?.tasks.front()
    }

    fn has_reached(&self, mark: Mark) -> bool {
        self.first_task(mark.stream)
            .is_none_or(|first| first.ticket > mark.ticket)
    }

    /// The ends of the unfinished streams whose kind is `wanted`.
    fn ends(&self, wanted: impl Fn(Blocking) -> bool) -> Vec<Mark> {
        let mut ends = Vec::new();
        for (&stream, queue) in &self.queues {
            if let Some(last) = queue.tasks.back().filter(|_| wanted(queue.blocking)) {
                ends.push(Mark {
                    stream,
                    ticket: last.ticket,
                });
            }
        }
        ends
    }

    /// What new work in a stream of this kind must wait for in others.
    fn implied_by(&self, blocking: Blocking) -> Vec<Mark> {
        match blocking {
            Blocking::Legacy => self.ends(|other| other == Blocking::Yes),
            Blocking::Yes => self.ends(|other| other == Blocking::Legacy),
            Blocking::No => Vec::new(),
        }
    }

    fn can_start(&self, task: &Task) -> bool {
        task.operation.is_some() && task.after.iter().all(|&mark| self.has_reached(mark))
    }

    /// The stream with the oldest task that can start, and that task's ticket.
    fn oldest_ready(&self) -> Option<Mark> {
        let ready = self.queues.iter().filter_map(|(&stream, queue)| {
            let first = queue.tasks.front().filter(|task| self.can_start(task))?;
            Some(Mark {
                stream,
                ticket: first.ticket,
            })
        });
        ready.min_by_key(|mark| mark.ticket)
    }

    /// A stream whose first task can start, and must run before `mark` is reached.
    fn next_towards(&self, mut mark: Mark) -> Option<Handle> {
        // A task waits only for earlier ones, so this ends.
        loop {
            let first = self.first_task(mark.stream)?;
            match first.after.iter().find(|&&other| !self.has_reached(other)) {
                Some(&other) => mark = other,
                None => {
                    let operation = first.operation.as_ref()?;
                    return (!operation.needs_runner() || IS_RUNNER.get()).then_some(mark.stream);
                }
            }
        }
    }

    /// Has a runner take the oldest task that can start, if there is one.
    fn call_runner(&mut self) {
        if self.oldest_ready().is_none() {
            return;
        }
        if self.threads.idle_runners > 0 {
            WORK.notify_one();
        } else if self.threads.runners < MAX_RUNNERS && spawn("wavejit-stream", run_streams) {
            // It counts as idle until it has the lock, so that no second one is started for the same task.
            self.threads.runners += 1;
            self.threads.idle_runners += 1;
        }
    }

    fn alert_watcher(&mut self) {
        if !self.threads.has_watcher {
            self.threads.has_watcher = spawn("wavejit-watcher", watch);
        } else if std::mem::take(&mut self.threads.is_watcher_asleep) {
            ACTIVITY.notify_one();
        }
    }
}

fn spawn(name: &str, body: fn()) -> bool {
    let builder = thread::Builder::new().name(name.into());
    let spawned = builder.stack_size(RUNNER_STACK_BYTES).spawn(body);
    spawned
        .map_err(|error| report::warn(&format!("cannot start a thread: {error}")))
        .is_ok()
}

/// Runs the first task of `stream`, without the lock.
fn run_first(mut state: Guard, stream: Handle) -> Guard {
    let first = state
        .queues
        .get_mut(&stream)
        .and_then(|queue| queue.tasks.front_mut());
    let taken = first.and_then(|task| Some((task.operation.take()?, task.tracked.take())));
    let Some((operation, tracked)) = taken else {
        return state;
    };
    drop(state);
    operation.run(tracked);
    drop(operation);

    let mut state = lock(&STATE);
    if let Some(queue) = state.queues.get_mut(&stream) {
        queue.tasks.pop_front();
        if queue.tasks.is_empty() {
            state.queues.remove(&stream);
        }
    }
    if state.sleepers > 0 {
        PROGRESS.notify_all();
    }
    if !state.queues.is_empty() {
        state.alert_watcher();
    }
    state
}

/// The life of a runner.
fn run_streams() {
    IS_RUNNER.set(true);
    let mut state = lock(&STATE);
    loop {
        state.threads.idle_runners -= 1;
        while let Some(ready) = state.oldest_ready() {
            state = run_first(state, ready.stream);
        }
        state.threads.idle_runners += 1;
        state = sleep_on(&WORK, state);
    }
}

/// The life of the watcher.
fn watch() {
    let mut quiet_ticks = 0;
    let mut state = lock(&STATE);
    loop {
        let first_new_ticket = state.next_ticket;
        drop(state);
        thread::sleep(TICK);
        state = lock(&STATE);

        // Work that is younger than a tick may yet be run by the thread that submitted it.
        let ready = state.oldest_ready();
        if ready.is_some_and(|task| task.ticket < first_new_ticket) {
            state.call_runner();
        }

        let is_quiet = ready.is_none() && state.next_ticket == first_new_ticket;
        quiet_ticks = if is_quiet { quiet_ticks + 1 } else { 0 };
        if quiet_ticks == QUIET_TICKS {
            state.threads.is_watcher_asleep = true;
            state = sleep_on(&ACTIVITY, state);
            quiet_ticks = 0;
        }
    }
}

/// Puts `operation` at the end of a stream, to run once `after` has been reached too. Gives the point after it.
///
/// With an `origin`, its races are looked for. A `branch` matters only to that.
pub fn submit(
    stream: Handle,
    blocking: Blocking,
    operation: Operation,
    after: Option<&Point>,
    branch: Option<Branch<'_>>,
    origin: Option<Origin>,
) -> Point {
    process::watch();
    let mut state = lock(&STATE);

    let ticket = state.next_ticket;
    state.next_ticket += 1;
    let mut marks = state.implied_by(blocking);
    marks.extend(after.map(|point| point.mark));

    let tracking = origin.map(|origin| {
        let submitted = Submitted {
            stream,
            blocking,
            ticket,
            after: after.and_then(|point| point.task.as_ref()),
            branch,
        };
        state
            .order
            .get_or_insert_default()
            .submit(submitted, origin)
    });
    let (task, tracked) = tracking.unzip();

    let queue = state.queues.entry(stream).or_insert_with(|| Queue {
        blocking,
        tasks: VecDeque::new(),
    });
    queue.tasks.push_back(Task {
        ticket,
        operation: Some(operation),
        after: marks,
        tracked: tracked.map(Box::new),
    });
    let oldest = queue.tasks[0].ticket;
    let is_full = queue.tasks.len() > MAX_PENDING;

    state.alert_watcher();
    drop(state);
    if is_full {
        wait(Mark {
            stream,
            ticket: oldest,
        });
    }
    let mark = Mark { stream, ticket };
    Point { mark, task }
}

/// What a thread must wait for to see the end of a stream. For the legacy stream, that includes the blocking ones.
pub fn end_of(stream: Handle, blocking: Blocking) -> Ends {
    let state = lock(&STATE);
    let mut marks = match blocking {
        Blocking::Legacy => state.implied_by(blocking),
        Blocking::Yes | Blocking::No => Vec::new(),
    };
    if let Some(last) = state
        .queues
        .get(&stream)
        .and_then(|queue| queue.tasks.back())
    {
        marks.push(Mark {
            stream,
            ticket: last.ticket,
        });
    }
    let awaited = state
        .order
        .as_ref()
        .map(|order| order.end_of(stream, blocking));
    Ends { marks, awaited }
}

/// Whether new work in a stream could start at once.
pub fn is_clear(stream: Handle, blocking: Blocking) -> bool {
    let state = lock(&STATE);
    !state.queues.contains_key(&stream) && state.implied_by(blocking).is_empty()
}

/// Whether `mark` has been reached. A thread that asks is not going to run the work, so a runner is called.
fn poll(mark: Mark) -> bool {
    let mut state = lock(&STATE);
    let is_reached = state.has_reached(mark);
    if !is_reached {
        state.call_runner();
    }
    is_reached
}

/// Returns once `mark` has been reached. That is no promise to the program, so it excuses no race.
pub fn wait(mark: Mark) {
    let mut state = lock(&STATE);
    while !state.has_reached(mark) {
        if let Some(stream) = state.next_towards(mark) {
            state = run_first(state, stream);
        } else {
            state.call_runner();
            state.sleepers += 1;
            state = sleep_on(&PROGRESS, state);
            state.sleepers -= 1;
        }
    }
}

/// Waits for all that has been submitted so far. A callback would wait for itself, so there this does nothing.
pub fn finish_all() {
    if !IS_RUNNER.get() {
        let state = lock(&STATE);
        let ends = Ends {
            marks: state.ends(|_| true),
            awaited: state.order.as_ref().map(Order::end_of_all),
        };
        drop(state);
        ends.wait();
    }
}

/// Takes the lock, so that the child does not inherit it from a thread that the child lacks.
pub extern "C" fn before_fork() {
    HELD.set(Some(ManuallyDrop::new(lock(&STATE))));
}

pub extern "C" fn after_fork_in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

/// The child has none of our threads, and the pending work is its parent's.
pub extern "C" fn after_fork_in_child() {
    if let Some(mut state) = HELD.take().map(ManuallyDrop::into_inner) {
        std::mem::forget(std::mem::take(&mut state.queues));
        std::mem::forget(state.order.take());
        state.sleepers = 0;
        state.threads = NO_THREADS;
    }
}
