//! Timeouts, cancellation, progress and seeded schedules: what a caller can ask of a running launch.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Between reports of progress.
pub(crate) const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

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

impl<'a> Control<'a> {
    /// The same, without reports of progress.
    pub(crate) fn unwatched(&self) -> Control<'a> {
        Self {
            progress: None,
            ..*self
        }
    }

    /// Whether the flag for cancelling is set.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(|flag| flag.load(Relaxed))
    }

    /// Whether a launch that has run for `elapsed` is cancelled or out of time.
    pub(crate) fn must_stop(&self, elapsed: Duration) -> bool {
        self.is_cancelled() || self.timeout.is_some_and(|timeout| elapsed >= timeout)
    }

    pub(crate) fn report_progress(&mut self, done: u64, total: u64) {
        if let Some(progress) = &mut self.progress {
            progress(done, total);
        }
    }
}
