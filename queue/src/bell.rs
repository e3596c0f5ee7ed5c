//! Lets threads sleep until a counter reaches their mark, at no system call for the ringer while nobody's is reached.
//!
//! A sleeper publishes its mark and then looks at its condition; a ringer changes the condition and then looks at
//! the mark. Each has a full fence in between, so one of them sees the other and no wake-up is lost.

use super::sync::{AtomicU64, Condvar, Mutex, fence, spin};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// The mark of a sleeper that every ring wakes.
pub const ANY_RING: u64 = 0;
/// The mark while nobody sleeps, which no ring reaches.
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
            // A sleeper holds the lock from its last look until it sleeps, so the notice cannot fall in between.
            // All wake, and those that are still waiting set their marks again.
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

            let found = ready();
            let time_left = timeout.saturating_sub(start.elapsed());
            if found.is_some() || time_left.is_zero() {
                return found;
            }

            let woken = self.rung.wait_timeout(guard, time_left);
            (guard, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }
}
