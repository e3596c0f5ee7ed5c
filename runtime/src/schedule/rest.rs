//! How a thread gives up its core while none of its workgroups finishes.

use std::thread;
use std::time::{Duration, Instant};

/// For this long, a thread that only waits just offers its core to others. After that it sleeps.
const BEFORE_SLEEP: Duration = Duration::from_micros(200);
/// A nap is this many times shorter than the wait so far, so that it prolongs the wait little,
const WAIT_PER_NAP: u32 = 8;
/// and no longer than this.
const MAX_NAP: Duration = Duration::from_millis(1);
/// How often a thread offers its core while it cannot tell whether it waits or works.
const BETWEEN_OFFERS: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Rest {
    waiting_since: Option<Instant>,
    last_offer: Option<Instant>,
}

impl Rest {
    pub fn after_waiting(&mut self) {
        let since = self.waiting_since.get_or_insert_with(Instant::now);
        let waited = since.elapsed();
        if waited < BEFORE_SLEEP {
            thread::yield_now();
        } else {
            thread::sleep(MAX_NAP.min(waited / WAIT_PER_NAP));
        }
    }

    pub fn after_doubtful_work(&mut self) {
        self.waiting_since = None;
        let last_offer = self.last_offer.get_or_insert_with(Instant::now);
        if last_offer.elapsed() >= BETWEEN_OFFERS {
            thread::yield_now();
            self.last_offer = None;
        }
    }
}
