//! The packets that wait: barriers, SEM_WAIT and DELAY. While one does, the queue's status says for what.

use super::Consumer;
use crate::Cause;
use crate::bell::ANY_RING;
use crate::command::title;
use crate::status::State;
use smallvec::SmallVec;
use std::fmt;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};
use wavejit_runtime::aql::{BARRIER_SIGNALS, Body};

/// Between heartbeats during a wait.
pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);

impl Consumer<'_> {
    pub(super) fn delay(&mut self, body: &Body, time: Duration) -> Result<(), Cause> {
        let limit = self.queue.settings.wait_timeout;
        if time > limit {
            let why = format!("a delay of {time:?} is past the queue's wait timeout of {limit:?}");
            return Err(Cause::Refused(why));
        }

        // A delay is a wait that is never met, so timing out is its success.
        match self.wait(body, time, || Some(format!("{time:?} to pass"))) {
            Err(Cause::Timeout(_)) => Ok(()),
            ended => ended,
        }
    }

    pub(super) fn semaphore_wait(
        &mut self,
        body: &Body,
        handle: u64,
        wanted: i64,
    ) -> Result<(), Cause> {
        let signal = self.queue.agent.signal(handle)?;
        self.wait(body, self.queue.settings.wait_timeout, || {
            let seen = signal.load();
            (seen < wanted).then_some(AwaitedSignal {
                handle,
                wanted,
                seen,
            })
        })
    }

    pub(super) fn barrier(
        &mut self,
        body: &Body,
        handles: [u64; BARRIER_SIGNALS],
    ) -> Result<(), Cause> {
        let mut pending = Vec::new();
        for handle in handles {
            if let Some(signal) = self.signal(handle)? {
                pending.push((handle, signal));
            }
        }

        let named = pending.len();
        let one_is_enough = matches!(body, Body::BarrierOr(_));
        if one_is_enough && named == 0 {
            return Err(Cause::Refused(
                "it names no signal, so it could never end".into(),
            ));
        }

        self.wait(body, self.queue.settings.wait_timeout, || {
            // Each must be seen at 0 at some time, not all together.
            pending.retain(|(_, signal)| signal.load() != 0);
            if pending.is_empty() || (one_is_enough && pending.len() < named) {
                return None;
            }

            let signals = pending.iter().map(|(handle, signal)| AwaitedSignal {
                handle: *handle,
                wanted: 0,
                seen: signal.load(),
            });
            Some(AwaitedSignals {
                signals: signals.collect(),
                one_is_enough,
            })
        })
    }

    /// Waits for up to `limit`, until `awaited` gives nothing more to wait for.
    ///
    /// `awaited` is polled in a spin, so it gives a cheap value, which is put into words once a heartbeat.
    fn wait<T: ToString>(
        &mut self,
        body: &Body,
        limit: Duration,
        mut awaited: impl FnMut() -> Option<T>,
    ) -> Result<(), Cause> {
        self.record_results();
        let queue = self.queue;
        let start = Instant::now();

        let mut outstanding = awaited();
        while let Some(what) = outstanding.as_ref().map(T::to_string) {
            if queue.stop.load(Acquire) {
                return Err(Cause::Stopped);
            }
            let Some(time_left) = limit.checked_sub(start.elapsed()) else {
                return Err(Cause::Timeout(format!("it waited {limit:?} for {what}")));
            };

            let status = format!(
                "packet {} ({}) waits for {what}",
                self.index,
                title(body, None)
            );
            *queue.waiting.lock().unwrap_or_else(PoisonError::into_inner) = status;
            self.set_state(State::Waiting);
            queue.beat();

            let sleep = time_left.min(HEARTBEAT_INTERVAL);
            queue.agent.bell.wait(ANY_RING, sleep, || {
                outstanding = awaited();
                (outstanding.is_none() || queue.stop.load(Acquire)).then_some(())
            });
        }
        Ok(())
    }
}

/// A signal that is not yet where a packet wants it.
struct AwaitedSignal {
    handle: u64,
    wanted: i64,
    seen: i64,
}

impl fmt::Display for AwaitedSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            handle,
            wanted,
            seen,
        } = self;
        write!(f, "signal {handle:#x} to reach {wanted} from {seen}")
    }
}

/// The signals that a barrier still waits for.
struct AwaitedSignals {
    signals: SmallVec<[AwaitedSignal; BARRIER_SIGNALS]>,
    one_is_enough: bool,
}

impl fmt::Display for AwaitedSignals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signals: Vec<_> = self.signals.iter().map(ToString::to_string).collect();
        let conjunction = if self.one_is_enough { " or " } else { " and " };
        f.write_str(&signals.join(conjunction))
    }
}
