//! Shares the workgroups of one launch between the caller's thread and a pool of helpers.
//!
//! Threads claim chunks from one counter and run each in order, so the earliest unfinished workgroup is always
//! running: one that waits for an earlier one makes progress. The caller starts at once and could finish alone.
//! It calls in helpers only when the launch proves long, or the kernel's last one was, and waits only for those
//! that have begun, so neither a sleeping pool nor another launch can hold it up. It alone watches the clock.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use wavejit_memory::{Poll, Stop};

/// Work shorter than this is over before a sleeping helper could start.
const WORTH_SHARING: Duration = Duration::from_micros(20);
/// How long the caller spins for the helpers' last chunks before it sleeps.
const SPIN: Duration = Duration::from_micros(200);
/// How long it then sleeps between looks at the clock.
const NAP: Duration = Duration::from_millis(2);
pub(crate) const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);
const MAX_THREADS: usize = 1024;
const HELPER_STACK: usize = 8 << 20;

/// What the caller of a launch can do to it while it runs.
#[derive(Default)]
pub struct Control<'a> {
    /// Ends it after this long.
    pub timeout: Option<Duration>,
    /// Ends it once this is true.
    pub cancel: Option<&'a AtomicBool>,
    /// Told now and then, and at the end, about how many workgroups are done, and of how many.
    pub progress: Option<Box<dyn FnMut(u64, u64) + 'a>>,
    /// Runs it on one thread, with its workgroups and waves in the order that this gives.
    pub schedule_seed: Option<u64>,
}

impl Control<'_> {
    /// Whether it asks for anything.
    pub fn is_used(&self) -> bool {
        self.timeout.is_some()
            || self.cancel.is_some()
            || self.progress.is_some()
            || self.schedule_seed.is_some()
    }

    /// Whether the flag for cancelling is set.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(|flag| flag.load(Relaxed))
    }
}

/// Runs some workgroups in order on this thread.
pub(crate) type Run<'a> = dyn FnMut(Range<u64>, &mut Poll<'_>) -> Result<(), Stop> + 'a;

/// Something that has workgroups.
pub(crate) trait Work: Send + Sync + 'static {
    /// Sets up this thread to run them, for as long as `body` takes.
    fn with_runner(&self, body: impl FnOnce(&mut Run<'_>));
}

/// The seconds that a work-item took in a kernel's last measured launch, as the bits of an `f32`.
#[derive(Default)]
pub(crate) struct Pace(AtomicU32);

impl Pace {
    fn expects_long(&self, items: f32) -> bool {
        f32::from_bits(self.0.load(Relaxed)) * items > WORTH_SHARING.as_secs_f32()
    }

    fn record(&self, items: f32, time: Duration) {
        self.0
            .store((time.as_secs_f32() / items).to_bits(), Relaxed);
    }
}

/// One launch in flight.
pub(crate) struct Job<W> {
    pub work: W,
    total: u64,
    workgroup_items: u32,
    /// The first workgroup that nobody has claimed.
    next: AtomicU64,
    /// Workgroups from here on must stop, or not start.
    end: AtomicU64,
    /// Helpers that may be running a chunk. One counts itself before it claims.
    helping: AtomicUsize,
    /// The stop in the earliest workgroup.
    first_stop: Mutex<Option<Stop>>,
}

impl<W: Work> Job<W> {
    pub fn new(work: W, total: u64, workgroup_items: u32) -> Arc<Self> {
        let (next, helping, first_stop) = Default::default();
        Arc::new(Self {
            work,
            total,
            workgroup_items,
            next,
            end: total.into(),
            helping,
            first_stop,
        })
    }

    fn unclaimed(&self) -> u64 {
        self.total.saturating_sub(self.next.load(Relaxed))
    }

    fn claim(&self, wanted: u64, threads: usize) -> Option<Range<u64>> {
        // Chunks shrink towards the end, so that the threads finish together.
        let fair = if threads == 1 {
            self.total
        } else {
            self.unclaimed() / (4 * threads as u64)
        };
        let len = wanted.min(fair).max(1);
        let start = self.next.fetch_add(len, SeqCst);
        (start < self.total).then(|| start..self.total.min(start + len))
    }

    /// Runs chunks until none is left or one stops, and counts their workgroups. `watch` hears every poll.
    fn drain(&self, threads: usize, mut watch: impl FnMut(u64)) -> u64 {
        let mut done = 0;
        self.work.with_runner(|run| {
            let mut wanted = 1;
            while let Some(chunk) = self.claim(wanted, threads) {
                let (len, mut polls) = (chunk.end - chunk.start, 0u64);
                let result = if chunk.start < self.end.load(SeqCst) {
                    run(chunk, &mut |workgroup| {
                        polls += 1;
                        watch(workgroup);
                        workgroup < self.end.load(Relaxed)
                    })
                } else {
                    Err(Stop::Interrupted(chunk.start))
                };
                if let Err(stop) = result {
                    return self.record(stop);
                }
                done += len;
                // Engines poll by work done, so the count sizes chunks without a clock: aim at a few each.
                wanted = if polls < 2 {
                    len.saturating_mul(2)
                } else {
                    len.saturating_mul(2) / polls
                };
            }
        });
        done
    }

    /// Keeps the earliest stop. Later workgroups are interrupted; earlier ones go on, since they may fault too.
    fn record(&self, stop: Stop) {
        let workgroup = |stop: &Stop| match stop {
            Stop::Fault(fault) => fault.workgroup,
            Stop::Interrupted(workgroup) => *workgroup,
        };
        self.end.fetch_min(workgroup(&stop), SeqCst);
        let mut first = self
            .first_stop
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *first = first.iter().copied().chain([stop]).min_by_key(workgroup);
    }

    /// The part of one helper, which first calls in the other `crew - 1`, so that the caller wakes only one.
    fn help(job: Weak<Self>, crew: usize, threads: usize, caller: Thread) {
        let Some(this) = job.upgrade().filter(|this| this.unclaimed() > 0) else {
            return;
        };
        for crew in [crew / 2, (crew - 1) / 2]
            .into_iter()
            .filter(|&crew| crew > 0)
        {
            let (job, caller) = (job.clone(), caller.clone());
            rayon::spawn(move || Self::help(job, crew, threads, caller));
        }
        this.helping.fetch_add(1, SeqCst);
        this.drain(threads, |_| {});
        if this.helping.fetch_sub(1, SeqCst) == 1 {
            caller.unpark();
        }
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
    /// Lets a launch use `threads` threads, its caller's among them; by default one per core.
    pub fn new(threads: Option<usize>) -> Result<Self, WorkersError> {
        let cores =
            || thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let threads = threads.unwrap_or_else(cores);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(WorkersError::Count(threads));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads - 1)
            .stack_size(HELPER_STACK)
            .thread_name(|index| format!("wavejit-{index}"));
        Ok(Self {
            pool: (threads > 1).then(|| pool.build()).transpose()?,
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
        if caller.shared {
            if done > 0 {
                pace.record(items(done), caller.elapsed());
            }
            caller.wait_for_helpers();
        }
        if let Some(stop) = *job
            .first_stop
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
        {
            return Err(stop);
        }
        caller.report(job.total);
        Ok(())
    }
}

/// The duties of the thread that made a launch.
struct Caller<'a, 'c, W> {
    workers: &'a Workers,
    job: &'a Arc<Job<W>>,
    control: &'a mut Control<'c>,
    /// The clock starts at the first poll or when helpers are called, so a tiny launch never reads it.
    start: Option<Instant>,
    shared: bool,
    /// The workgroup that this thread was last seen in.
    reached: u64,
    next_progress: Duration,
}

impl<W: Work> Caller<'_, '_, W> {
    fn elapsed(&mut self) -> Duration {
        self.start.get_or_insert_with(Instant::now).elapsed()
    }

    fn share(&mut self) {
        self.start.get_or_insert_with(Instant::now);
        self.shared = true;
        let threads = self.workers.threads;
        let crew = (self.job.total - 1)
            .min(self.job.unclaimed())
            .min(threads as u64 - 1) as usize;
        if let Some(pool) = self.workers.pool.as_ref().filter(|_| crew > 0) {
            // A weak reference: a helper that comes too late must not keep the launch's memory alive.
            let (job, caller) = (Arc::downgrade(self.job), thread::current());
            pool.spawn(move || Job::help(job, crew, threads, caller));
        }
    }

    fn watch(&mut self, workgroup: u64) {
        self.reached = workgroup;
        let elapsed = self.elapsed();
        if self.control.is_cancelled()
            || self
                .control
                .timeout
                .is_some_and(|timeout| elapsed >= timeout)
        {
            self.job.end.store(0, SeqCst);
        } else if !self.shared && elapsed >= WORTH_SHARING {
            self.share();
        } else if elapsed >= self.next_progress {
            self.next_progress = elapsed + PROGRESS_INTERVAL;
            self.report(workgroup);
        }
    }

    fn report(&mut self, done: u64) {
        if let Some(progress) = &mut self.control.progress {
            progress(done, self.job.total);
        }
    }

    fn wait_for_helpers(&mut self) {
        let since = Instant::now();
        while self.job.helping.load(SeqCst) > 0 {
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
            self.job.end.store(0, SeqCst);
            while self.job.helping.load(SeqCst) > 0 {
                thread::park_timeout(NAP);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
                let (job, pace) = (
                    Job::new(
                        Ledger {
                            chunks: Mutex::default(),
                            per_poll,
                        },
                        total,
                        1,
                    ),
                    Pace::default(),
                );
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
