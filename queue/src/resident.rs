//! A queue as its producers see it: a ring, and the thread that stays resident on it.

use crate::capture::Recorder;
use crate::consumer::{Logs, consume};
use crate::ring::{NoRoom, POISON, Ring};
use crate::stage::{Retained, SLOT_BLOCK_BYTES, Stage, constant_memory};
use crate::status::{Halt, Incomplete, State, Status, Ticket};
use crate::timeline::Timeline;
use crate::{Agent, Checking, FileError, Found};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use wavejit_checker::CheckSettings;
use wavejit_memory::{AllocError, Buffer};

const MAX_CAPACITY: usize = 1 << 16;
/// The consumer compiles kernels, and the passes recurse.
const CONSUMER_STACK_BYTES: usize = 8 << 20;

/// How a queue is made.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Slots in the ring.
    pub capacity: usize,
    /// The longest that a kernel runs.
    pub kernel_timeout: Duration,
    /// The longest that a packet waits.
    pub wait_timeout: Duration,
    /// How to check its kernels, if at all.
    pub check: Option<CheckSettings>,
    /// Where to record it.
    pub capture: Option<PathBuf>,
    /// Where to write its timeline.
    pub timeline: Option<PathBuf>,
}

/// Why there is no queue.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum StartError {
    #[error("a queue's capacity must be a power of two from 2 to {MAX_CAPACITY}, not {0}")]
    Capacity(usize),
    #[error("a queue's capture and its timeline need different files")]
    SameFile,
    #[error(transparent)]
    Memory(#[from] AllocError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the host cannot start the queue's thread: {0}")]
    Thread(std::io::Error),
}

/// Why a batch was not published. None of it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unpublished {
    /// It has no packets, or more than the ring has slots.
    Size,
    /// No room came in time.
    Full,
    /// The queue has exited.
    Closed,
}

/// What the consumer writes at every packet, away from what producers read.
#[repr(align(128))]
pub(crate) struct Vitals {
    /// A [`State`]. This and the opcode are poison until the consumer first writes them.
    pub state: AtomicU64,
    pub last_opcode: AtomicU64,
    heartbeat: AtomicU64,
}

/// What the producers and the consumer both see.
pub(crate) struct Shared {
    pub agent: Arc<Agent>,
    pub settings: Settings,
    pub ring: Ring<Arc<Retained>>,
    pub stop: AtomicBool,
    pub vitals: Vitals,
    /// Which packet waits for what. It is stale unless the state is [`State::Waiting`].
    pub waiting: Mutex<String>,
    pub halt: OnceLock<Arc<Halt>>,
    pub checking: Option<Checking>,
    /// A block for each slot, which holds the arguments or parameters of the packet that is in it.
    slot_blocks: Buffer,
}

impl Shared {
    /// Only the consumer beats, so this needs no atomic update.
    pub fn beat(&self) {
        let heartbeat = &self.vitals.heartbeat;
        heartbeat.store(heartbeat.load(Relaxed) + 1, Relaxed);
    }
}

/// A ring and its consumer. Dropping it stops the consumer and joins it.
pub struct Queue {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Result<(), FileError>>>,
}

impl Queue {
    /// Creates its files and starts its thread.
    pub fn new(agent: Arc<Agent>, settings: Settings) -> Result<Self, StartError> {
        let capacity = settings.capacity;
        if !capacity.is_power_of_two() || !(2..=MAX_CAPACITY).contains(&capacity) {
            return Err(StartError::Capacity(capacity));
        }
        if settings.capture.is_some() && settings.capture == settings.timeline {
            return Err(StartError::SameFile);
        }

        let slot_blocks = constant_memory(&agent.memory, capacity as u64 * SLOT_BLOCK_BYTES)?;
        let capture = settings
            .capture
            .as_deref()
            .map(Recorder::create)
            .transpose()?;
        let timeline = settings
            .timeline
            .as_deref()
            .map(Timeline::create)
            .transpose()?;
        let logs = Logs { capture, timeline };

        let random_seed = RandomState::new().hash_one(());
        let shared = Arc::new(Shared {
            agent,
            checking: settings.check.map(Checking::new),
            settings,
            ring: Ring::new(capacity, random_seed),
            stop: false.into(),
            vitals: Vitals {
                state: POISON.into(),
                last_opcode: POISON.into(),
                heartbeat: 0.into(),
            },
            waiting: Mutex::default(),
            halt: OnceLock::new(),
            slot_blocks,
        });

        // A new thread inherits the float mode of its creator.
        let queue = Arc::clone(&shared);
        let thread = thread::Builder::new()
            .name("wavejit-queue".into())
            .stack_size(CONSUMER_STACK_BYTES)
            .spawn(move || wavejit_memory::with_ieee_floats(|| consume(&queue, logs)))
            .map_err(StartError::Thread)?;
        Ok(Self {
            shared,
            thread: Some(thread),
        })
    }

    /// How it was made.
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Copies a batch into the ring, whole, waiting up to `timeout` for room.
    pub fn publish(&self, stage: &Stage, timeout: Duration) -> Result<Ticket, Unpublished> {
        let Shared {
            ring, slot_blocks, ..
        } = &*self.shared;
        let count = stage.packets().len() as u64;
        if !(1..=ring.capacity()).contains(&count) {
            return Err(Unpublished::Size);
        }

        let first = ring.reserve(count, timeout).map_err(|why| match why {
            NoRoom::Full => Unpublished::Full,
            NoRoom::Closed => Unpublished::Closed,
        })?;

        // The slots are ours now, and so are their blocks.
        let packets = (0..count).map(|n| {
            let block_offset = ring.position(first + n) * SLOT_BLOCK_BYTES;
            stage.place(n as usize, slot_blocks, block_offset)
        });
        ring.publish(first, packets, Arc::clone(&stage.retained));

        let last = first + count - 1;
        Ok(Ticket {
            count: last + 1,
            token: ring.token(last),
        })
    }

    /// Waits up to `timeout` for a batch, and then judges it.
    pub fn wait(&self, ticket: Ticket, timeout: Duration) -> Result<(), Incomplete> {
        let Shared { ring, halt, .. } = &*self.shared;

        // Another queue's ticket is refused without waiting.
        if ticket.token != ring.token(ticket.count - 1) {
            return Err(Incomplete::Token);
        }

        ring.wait_for(ticket.count, timeout);
        ticket.check(ring.completion(), halt.get(), ring.token(0))
    }

    /// A look at it. The figures are read one after another, while it runs.
    pub fn status(&self) -> Status {
        let Shared {
            ring,
            vitals,
            waiting,
            halt,
            ..
        } = &*self.shared;
        let state = State::of(vitals.state.load(Acquire));
        let waiting = || {
            waiting
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone()
        };

        Status {
            state,
            heartbeat: vitals.heartbeat.load(Relaxed),
            // In this order, so that no more are complete than published.
            completed: ring.completion().count,
            published: ring.reserved(),
            // Poison does not fit in an opcode.
            last_opcode: vitals.last_opcode.load(Relaxed).try_into().ok(),
            waiting: (state == State::Waiting).then(waiting),
            halt: halt.get().cloned(),
        }
    }

    /// What its checks have found since the last call.
    pub fn take_found(&self) -> Vec<Found> {
        let checking = self.shared.checking.as_ref();
        checking.map(Checking::take).unwrap_or_default()
    }

    /// Asks the consumer to stop at once, even inside a kernel or a wait.
    pub fn stop(&self) {
        self.shared.stop.store(true, Release);
        self.shared.ring.nudge();
        self.shared.agent.bell.ring_all();
    }

    /// Stops the consumer, waits for its thread to end, and says whether its files were written.
    pub fn join(&mut self) -> Result<(), FileError> {
        self.stop();
        match self.thread.take() {
            // The consumer reports a panic as a halt.
            Some(thread) => thread.join().unwrap_or(Ok(())),
            None => Ok(()),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Nobody is left to tell.
        let _ = self.join();
    }
}
