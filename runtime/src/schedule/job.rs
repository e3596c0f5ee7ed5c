//! One launch in flight: how threads claim its workgroups, and agree on which stop was the earliest.

use super::turns::{Taker, Turns};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::Thread;
use wavejit_memory::{Poll, Stop};

/// A chunk is at most this fraction of a thread's share of what is left. So chunks shrink towards the end, and the
/// threads finish together.
const CHUNKS_PER_SHARE: u64 = 4;
/// Engines poll by work done, so the count of polls sizes chunks without a clock. This is the aim.
const POLLS_PER_CHUNK: u64 = 2;

/// Runs some workgroups in order on this thread.
pub(crate) type Run<'a> = dyn FnMut(Range<u64>, &mut Poll<'_>) -> Result<(), Stop> + 'a;

/// Something that has workgroups.
pub(crate) trait Work: Send + Sync + 'static {
    /// Sets up this thread to run them, for as long as `body` takes.
    fn with_runner(&self, body: impl FnOnce(&mut Run<'_>));
}

pub(crate) struct Job<W> {
    pub work: W,
    /// The number of workgroups.
    pub(super) total: u64,
    pub(super) workgroup_items: u32,
    /// Present if its kernel yields.
    pub(super) turns: Option<Turns>,
    /// The workgroups that have yielded and not finished, on all threads.
    pub(super) set_aside: AtomicUsize,
    /// The threads that take turns and may be doing more than wait.
    pub(super) working: AtomicUsize,
    /// The first workgroup that nobody has claimed.
    next: AtomicU64,
    /// Workgroups from here on must stop, or not start.
    pub(super) end: AtomicU64,
    /// Helpers that may be running a chunk. One counts itself before it claims.
    helping: AtomicUsize,
    /// The stop in the earliest workgroup.
    first_stop: Mutex<Option<Stop>>,
}

impl<W> Job<W> {
    pub fn new(work: W, total: u64, workgroup_items: u32, turns: Option<Turns>) -> Arc<Self> {
        Arc::new(Self {
            work,
            total,
            workgroup_items,
            turns,
            set_aside: AtomicUsize::new(0),
            working: AtomicUsize::new(0),
            next: AtomicU64::new(0),
            end: AtomicU64::new(total),
            helping: AtomicUsize::new(0),
            first_stop: Mutex::new(None),
        })
    }

    pub(super) fn unclaimed(&self) -> u64 {
        self.total.saturating_sub(self.next.load(Relaxed))
    }

    /// Whether a claim is worth making. After an interruption one is, since it must be recorded.
    pub(super) fn is_claimable(&self) -> bool {
        self.unclaimed() > 0 && !(self.has_stopped() && self.first_stop().is_some())
    }

    /// Whether some workgroup has stopped, or the launch has been interrupted.
    pub(super) fn has_stopped(&self) -> bool {
        self.end.load(SeqCst) < self.total
    }

    pub(super) fn has_helpers(&self) -> bool {
        self.helping.load(SeqCst) > 0
    }

    /// Stops every workgroup at its next poll.
    pub(super) fn interrupt(&self) {
        self.end.store(0, SeqCst);
    }

    pub(super) fn first_stop(&self) -> MutexGuard<'_, Option<Stop>> {
        self.first_stop
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the next chunk, of up to `wanted` workgroups.
    pub(super) fn claim(&self, wanted: u64, threads: usize) -> Option<Range<u64>> {
        let fair = if threads == 1 {
            self.total
        } else {
            self.unclaimed() / (CHUNKS_PER_SHARE * threads as u64)
        };
        let len = wanted.min(fair).max(1);

        let start = self.next.fetch_add(len, SeqCst);
        (start < self.total).then(|| start..self.total.min(start + len))
    }

    /// Keeps the earliest stop. Later workgroups are interrupted; earlier ones go on, since they may fault too.
    pub(super) fn record(&self, stop: Stop) {
        let workgroup = stop.workgroup();
        self.end.fetch_min(workgroup, SeqCst);

        let mut first = self.first_stop();
        if first.is_none_or(|first| workgroup < first.workgroup()) {
            *first = Some(stop);
        }
    }
}

impl<W: Work> Job<W> {
    /// Runs chunks until none is left or one stops, and counts their workgroups. `watch` hears every poll.
    pub(super) fn drain(&self, threads: usize, mut watch: impl FnMut(u64)) -> u64 {
        let mut done = 0;
        self.work.with_runner(|run| {
            if let Some(turns) = self.turns {
                done = Taker::drain(self, turns, threads, run, &mut watch);
                return;
            }

            let mut wanted = 1;
            while let Some(chunk) = self.claim(wanted, threads) {
                if chunk.start >= self.end.load(SeqCst) {
                    self.record(Stop::Interrupted(chunk.start));
                    break;
                }

                let len = chunk.end - chunk.start;
                let mut polls = 0u64;
                let mut poll = |workgroup| {
                    polls += 1;
                    watch(workgroup);
                    workgroup < self.end.load(Relaxed)
                };
                if let Err(stop) = run(chunk, &mut poll) {
                    self.record(stop);
                    break;
                }

                done += len;
                wanted = len.saturating_mul(POLLS_PER_CHUNK) / polls.max(1);
            }
        });
        done
    }

    /// The part of one of `helpers` helpers. It first starts the others, as a binary tree, so that the caller has
    /// to wake only one.
    pub(super) fn help(job: Weak<Self>, helpers: usize, threads: usize, caller: Thread) {
        let Some(this) = job.upgrade() else {
            return;
        };
        if this.unclaimed() == 0 {
            return;
        }

        let others = helpers - 1;
        for half in [others.div_ceil(2), others / 2] {
            if half > 0 {
                let job = job.clone();
                let caller = caller.clone();
                rayon::spawn(move || Self::help(job, half, threads, caller));
            }
        }

        this.helping.fetch_add(1, SeqCst);
        this.drain(threads, |_| {});
        let was_last = this.helping.fetch_sub(1, SeqCst) == 1;
        if was_last {
            caller.unpark();
        }
    }
}
