//! Shares the workgroups of one launch between the caller's thread and a pool of helpers.
//!
//! Threads claim chunks from one counter and run each in order, so the earliest unfinished workgroup is always
//! running: one that waits for an earlier one makes progress. The caller starts at once and could finish alone.
//! It calls in helpers only when the launch proves long, or the kernel's last one was, and waits only for those
//! that have begun, so neither a sleeping pool nor another launch can hold it up. It alone watches the clock.
//!
//! If the kernel may wait, a thread has several workgroups in flight: see `turns`.

mod job;
mod rest;
mod turns;

pub(crate) use job::{Job, Run, Work};
pub use turns::Turns;

use crate::control::{Control, PROGRESS_INTERVAL};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use turns::Taker;
use wavejit_memory::{Poll, Stop};

/// Work shorter than this is over before a sleeping helper could start.
const WORTH_SHARING: Duration = Duration::from_micros(20);
/// How long the caller spins for the helpers' last chunks before it sleeps.
const SPIN: Duration = Duration::from_micros(200);
/// How long it then sleeps between looks at the clock.
const NAP: Duration = Duration::from_millis(2);
const MAX_THREADS: usize = 1024;
const HELPER_STACK_BYTES: usize = 8 << 20;

/// The seconds that a work-item took in a kernel's last measured launch, as the bits of an `f32`.
#[derive(Default)]
pub(crate) struct Pace(AtomicU32);

impl Pace {
    fn expects_long(&self, items: f32) -> bool {
        f32::from_bits(self.0.load(Relaxed)) * items > WORTH_SHARING.as_secs_f32()
    }

    fn record(&self, items: f32, time: Duration) {
        let seconds_per_item = time.as_secs_f32() / items;
        self.0.store(seconds_per_item.to_bits(), Relaxed);
    }
}

/// Why there is no pool of threads.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum WorkersError {
    #[error("the number of threads must be 1 to {MAX_THREADS}, not {0}")]
    Count(usize),
    #[error("the host cannot start more threads: {0}")]
    Host(#[from] rayon::ThreadPoolBuildError),
}

/// The threads that help the callers of launches.
pub struct Workers {
    pool: Option<rayon::ThreadPool>,
    threads: usize,
}

impl Workers {
    /// Leaves every launch to its caller's thread.
    pub const NONE: Self = Self {
        pool: None,
        threads: 1,
    };

    /// Lets a launch use `threads` threads, its caller's among them; by default one per core.
    pub fn new(threads: Option<usize>) -> Result<Self, WorkersError> {
        let threads = threads.unwrap_or_else(|| match thread::available_parallelism() {
            Ok(cores) => cores.get().min(MAX_THREADS),
            Err(_) => 1,
        });
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(WorkersError::Count(threads));
        }

        // To rayon, 0 threads means one per core.
        if threads == 1 {
            return Ok(Self::NONE);
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads - 1)
            .stack_size(HELPER_STACK_BYTES)
            .thread_name(|index| format!("wavejit-{index}"))
            .build()?;
        Ok(Self {
            pool: Some(pool),
            threads,
        })
    }

    /// The most threads that one launch uses.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `job` to its end, or to its earliest stop. No thread runs any of it afterwards.
    pub(crate) fn run<W: Work>(
        &self,
        job: &Arc<Job<W>>,
        pace: &Pace,
        control: &mut Control<'_>,
    ) -> Result<(), Stop> {
        if control.is_cancelled() {
            return Err(Stop::Interrupted(0));
        }

        let items = |workgroups: u64| workgroups as f32 * job.workgroup_items as f32;
        let mut caller = Caller {
            workers: self,
            job,
            control,
            start: None,
            shared: false,
            reached: 0,
            next_progress: PROGRESS_INTERVAL,
        };
        if pace.expects_long(items(job.total)) {
            caller.share();
        }

        let done = job.drain(self.threads, |workgroup| caller.watch(workgroup));

        // A launch that was never shared was short, and has no helpers to wait for.
        if caller.shared {
            if done > 0 {
                pace.record(items(done), caller.elapsed());
            }
            caller.wait_for_helpers();
        }

        if let Some(stop) = *job.first_stop() {
            return Err(stop);
        }
        caller.control.report_progress(job.total, job.total);
        Ok(())
    }
}

/// Runs a whole launch on this thread, in the order in which [`Workers`] of one thread would. `run` takes one
/// workgroup. Only a kernel that yields needs `turns`.
pub fn run_alone(
    total: u64,
    turns: Option<Turns>,
    poll: &mut Poll<'_>,
    mut run: impl FnMut(u64, &mut Poll<'_>) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let Some(turns) = turns else {
        return (0..total).try_for_each(|workgroup| run(workgroup, poll));
    };

    let job = Job::new((), total, 0, Some(turns));
    let mut watch = |workgroup| {
        if !poll(workgroup) {
            job.interrupt();
        }
    };
    Taker::drain(
        &job,
        turns,
        1,
        &mut |one, poll| run(one.start, poll),
        &mut watch,
    );
    job.first_stop().map_or(Ok(()), Err)
}

/// The duties of the thread that made a launch.
struct Caller<'a, 'c, W> {
    workers: &'a Workers,
    job: &'a Arc<Job<W>>,
    control: &'a mut Control<'c>,
    /// The clock starts at the first poll or when helpers are called, so a tiny launch never reads it.
    start: Option<Instant>,
    /// Whether helpers have been called.
    shared: bool,
    /// The workgroup that this thread was last seen in.
    reached: u64,
    next_progress: Duration,
}

impl<W: Work> Caller<'_, '_, W> {
    fn elapsed(&mut self) -> Duration {
        self.start.get_or_insert_with(Instant::now).elapsed()
    }

    /// Calls in helpers.
    fn share(&mut self) {
        self.start.get_or_insert_with(Instant::now);
        self.shared = true;

        // No more than there are workgroups for, of which the caller takes at least one.
        let threads = self.workers.threads;
        let spare_workgroups = self.job.unclaimed().min(self.job.total - 1);
        let helpers = spare_workgroups.min(threads as u64 - 1) as usize;

        if let Some(pool) = &self.workers.pool
            && helpers > 0
        {
            // A weak reference: a helper that comes too late must not keep the launch's memory alive.
            let job = Arc::downgrade(self.job);
            let caller = thread::current();
            pool.spawn(move || Job::help(job, helpers, threads, caller));
        }
    }

    /// Does whatever the clock calls for, at a poll in `workgroup`.
    fn watch(&mut self, workgroup: u64) {
        self.reached = workgroup;
        let elapsed = self.elapsed();

        if self.control.must_stop(elapsed) {
            self.job.interrupt();
        } else if !self.shared && elapsed >= WORTH_SHARING {
            self.share();
        } else if elapsed >= self.next_progress {
            self.next_progress = elapsed + PROGRESS_INTERVAL;
            self.control.report_progress(workgroup, self.job.total);
        }
    }

    fn wait_for_helpers(&mut self) {
        let since = Instant::now();
        while self.job.has_helpers() {
            if since.elapsed() < SPIN {
                std::hint::spin_loop();
            } else {
                self.watch(self.reached);
                thread::park_timeout(NAP);
            }
        }
    }
}

impl<W> Drop for Caller<'_, '_, W> {
    /// If the progress callback panics, the helpers must still not outlast the launch.
    fn drop(&mut self) {
        if thread::panicking() {
            self.job.interrupt();
            while self.job.has_helpers() {
                thread::park_timeout(NAP);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;
    use std::sync::Mutex;

    /// Notes its chunks, each of which polls once per `per_poll` workgroups, or at most four times.
    struct Ledger {
        chunks: Mutex<Vec<Range<u64>>>,
        per_poll: u64,
    }

    impl Work for Ledger {
        fn with_runner(&self, body: impl FnOnce(&mut Run<'_>)) {
            body(&mut |chunk, poll| {
                assert!(
                    (0..(chunk.end - chunk.start) / self.per_poll)
                        .take(4)
                        .all(|_| poll(chunk.start))
                );
                self.chunks.lock().unwrap().push(chunk);
                Ok(())
            });
        }
    }

    #[test]
    fn chunks_cover_every_workgroup_once() {
        for threads in [1, 2, 7] {
            let workers = Workers::new(Some(threads)).unwrap();
            for (total, per_poll) in [(1, 1), (2, 1), (1000, 1), (99_999, 30), (1 << 63, 1 << 55)] {
                let ledger = Ledger {
                    chunks: Mutex::default(),
                    per_poll,
                };
                let job = Job::new(ledger, total, 1, None);
                let pace = Pace::default();
                pace.record(1., Duration::from_secs(1));
                assert_eq!(workers.run(&job, &pace, &mut Control::default()), Ok(()));
                let mut chunks = job.work.chunks.lock().unwrap();
                chunks.sort_by_key(|chunk| chunk.start);
                let end = chunks
                    .iter()
                    .try_fold(0, |end, chunk| (chunk.start == end).then_some(chunk.end));
                assert_eq!(end, Some(total));
            }
        }
    }
}
