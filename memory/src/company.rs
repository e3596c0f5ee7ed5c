//! Keeps checked launches that can signal to each other from seeing writes that are then undone.
//!
//! The checker may undo a launch and run it again. That is safe only while no other launch can be
//! reading its flags or adding to its counters.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The checked launches of a device that use atomics or fences.
#[derive(Default)]
pub struct Company {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    /// Whether one of them has the device to itself.
    is_reserved: bool,
    present: usize,
    /// How many have ever joined.
    arrivals: u64,
}

/// One launch's membership, which ends when this is dropped.
pub struct Presence<'a> {
    company: &'a Company,
    /// The count of arrivals when it joined, if nobody else was there.
    alone_since: Option<u64>,
    has_reserved: bool,
}

impl Company {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until nobody has the device reserved. A launch that `may_wait` must let others in, since
    /// it may be waiting for them. Any other reserves the device if it is alone.
    pub fn join(&self, may_wait: bool) -> Presence<'_> {
        let state = self
            .released
            .wait_while(self.lock(), |state| state.is_reserved);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);

        let is_alone = state.present == 0;
        state.present += 1;
        state.arrivals += 1;
        state.is_reserved = is_alone && !may_wait;
        Presence {
            company: self,
            alone_since: is_alone.then_some(state.arrivals),
            has_reserved: state.is_reserved,
        }
    }
}

impl Presence<'_> {
    /// Says whether the launch has been alone so far. If so, it stays alone.
    pub fn reserve(&mut self) -> bool {
        let mut state = self.company.lock();
        self.has_reserved = self.alone_since == Some(state.arrivals);
        state.is_reserved |= self.has_reserved;
        self.has_reserved
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        let mut state = self.company.lock();
        state.present -= 1;
        if self.has_reserved {
            state.is_reserved = false;
            self.company.released.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_launch_that_was_always_alone_can_reserve() {
        let company = Company::default();
        assert!(company.join(false).reserve());
        assert!(company.join(true).reserve());

        let mut waiting = company.join(true);
        assert!(!company.join(false).reserve());
        assert!(!waiting.reserve());
    }
}
