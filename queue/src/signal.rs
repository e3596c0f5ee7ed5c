//! HSA signals: a number that threads and packets change and wait on.

use super::bell::{ANY_RING, Bell};
use super::sync::{AtomicBool, AtomicI64};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::Duration;

/// Why a wait ended with its condition unmet. Each holds the value last seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmet {
    /// Time ran out.
    Timeout(i64),
    /// A queue halted before a packet that would have changed the signal.
    Abandoned(i64),
}

/// A change releases what its thread wrote before, and a read acquires it.
pub struct Signal {
    value: AtomicI64,
    abandoned: AtomicBool,
    /// Shared by a device's signals, since a barrier waits on several at once.
    bell: Arc<Bell>,
}

impl Signal {
    pub(super) fn new(value: i64, bell: Arc<Bell>) -> Self {
        Self {
            value: AtomicI64::new(value),
            abandoned: AtomicBool::new(false),
            bell,
        }
    }

    /// The value.
    pub fn load(&self) -> i64 {
        self.value.load(Acquire)
    }

    /// Sets the value, and makes an abandoned signal usable again.
    pub fn store(&self, value: i64) {
        self.abandoned.store(false, Release);
        self.value.store(value, Release);
        self.bell.ring_all();
    }

    /// Adds to the value, wrapping.
    pub fn add(&self, amount: i64) {
        self.value.fetch_add(amount, AcqRel);
        self.bell.ring_all();
    }

    /// Says that a change which a queue owed will never come.
    pub(super) fn abandon(&self) {
        self.abandoned.store(true, Release);
        self.bell.ring_all();
    }

    /// Waits for a value that `wanted` accepts, and gives it.
    pub fn wait(&self, wanted: impl Fn(i64) -> bool, timeout: Duration) -> Result<i64, Unmet> {
        let mut seen = 0;
        let ended = self.bell.wait(ANY_RING, timeout, || {
            // In this order, so that what the queue did before it halted still counts.
            let abandoned = self.abandoned.load(Acquire);
            seen = self.load();
            if wanted(seen) {
                Some(Ok(seen))
            } else if abandoned {
                Some(Err(Unmet::Abandoned(seen)))
            } else {
                None
            }
        });
        ended.unwrap_or(Err(Unmet::Timeout(seen)))
    }
}
