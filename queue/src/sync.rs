//! What the bell, the ring and the signals are built from. The `loom` test compiles those three files against a
//! module of its own in place of this one.

pub use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, fence};
pub use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// About what it costs to sleep and be woken, several times over.
const SPIN: Duration = Duration::from_micros(100);
/// Reading the clock costs more than a poll does.
const POLLS_PER_CLOCK_READ: u32 = 64;

/// Polls briefly, and for no longer than `limit`.
pub fn spin<T>(limit: Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < limit.min(SPIN) {
        for _ in 0..POLLS_PER_CLOCK_READ {
            std::hint::spin_loop();
            if let Some(found) = ready() {
                return Some(found);
            }
        }
        // The thread that we wait for may need this core.
        std::thread::yield_now();
    }
    None
}
