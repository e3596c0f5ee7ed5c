//! Lets threads sleep until a counter reaches their mark, at no system call for the ringer while nobody's is reached.
//!
//! A sleeper publishes its mark and then looks at its condition; a ringer changes the condition and then looks at
//! the mark. Each has a full fence in between, so one of them sees the other and no wake-up is lost.

use super::sync::{AtomicU64, Condvar, Mutex, fence, spin};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

const NOBODY: u64 = u64::MAX;

pub struct Bell {
    /// The least mark of any sleeper. Written only under the lock.
    mark: AtomicU64,
    lock: Mutex<()>,
    rung: Condvar,
}

impl Default for Bell {
    fn default() -> Self {
        Self {
            mark: AtomicU64::new(NOBODY),
            lock: Mutex::new(()),
            rung: Condvar::new(),
        }
    }
}

impl Bell {
    /// Wakes the sleepers, if `reached` is at the mark of one.
    pub fn ring(&self, reached: u64) {
        fence(SeqCst);
        if self.mark.load(Relaxed) <= reached {
            let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
            self.mark.store(NOBODY, Relaxed);
            drop(guard);
            self.rung.notify_all();
        }
    }

    /// Wakes the sleepers, whatever their marks.
    pub fn ring_all(&self) {
        self.ring(NOBODY - 1);
    }

    /// Waits until `ready` gives something, spinning briefly and then sleeping until a ring reaches `mark`.
    pub fn wait<T>(
        &self,
        mark: u64,
        timeout: Duration,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        if let Some(found) = ready() {
            return Some(found);
        }
        let start = Instant::now();
        if let Some(found) = spin(timeout, &mut ready) {
            return Some(found);
        }
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            self.mark.store(self.mark.load(Relaxed).min(mark), Relaxed);
            fence(SeqCst);
            let (found, left) = (ready(), timeout.saturating_sub(start.elapsed()));
            if found.is_some() || left.is_zero() {
                return found;
            }
            guard = self
                .rung
                .wait_timeout(guard, left)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }
}
