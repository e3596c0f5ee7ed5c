//! The resident thread of a queue: takes packets in order, and does each wholly before the next.
//!
//! That is the strongest order that the barrier bit and the fence scopes can ask for, so they need no code here.

mod exit;
mod wait;

use crate::capture::Recorder;
use crate::checking::Inspection;
use crate::command::{Command, operands, title};
use crate::resident::Shared;
use crate::signal::Signal;
use crate::status::State;
use crate::timeline::Timeline;
use crate::{Cause, FileError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use wavejit_runtime::Control;
use wavejit_runtime::aql::{Body, NO_SIGNAL, Packet, Words};

/// An idle consumer needs no clock: packets and the stop request both ring.
const IDLE_SLEEP: Duration = Duration::from_secs(3600);

/// The files that a queue writes.
pub(crate) struct Logs {
    pub capture: Option<Recorder>,
    pub timeline: Option<Timeline>,
}

struct Consumer<'a> {
    queue: &'a Shared,
    logs: &'a mut Logs,
    control: Control<'a>,
    /// The packet in hand, or the next.
    index: u64,
}

/// What the consumer does after a packet that completed.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Continue,
    Exit,
}

/// Runs the queue to its end, and finishes its files.
pub(crate) fn consume(queue: &Shared, mut logs: Logs) -> Result<(), FileError> {
    let control = Control {
        timeout: Some(queue.settings.kernel_timeout),
        cancel: Some(&queue.stop),
        progress: Some(Box::new(|_, _| queue.beat())),
        ..Control::default()
    };
    let mut consumer = Consumer {
        queue,
        logs: &mut logs,
        control,
        index: 0,
    };

    // Waiters must hear of a bug too, rather than time out.
    let ended = match catch_unwind(AssertUnwindSafe(|| consumer.run())) {
        Ok(ended) => ended,
        Err(_) => Err(Cause::Refused("wavejit panicked, which is a bug".into())),
    };
    let halt = consumer.exit(ended);
    drop(consumer);

    // Both files are finished, even if the first fails.
    let capture = logs
        .capture
        .map_or(Ok(()), |capture| capture.finish(halt.as_deref()));
    let timeline = logs.timeline.map_or(Ok(()), Timeline::finish);
    capture.and(timeline)
}

impl<'a> Consumer<'a> {
    /// The check of the packet in hand, if the queue checks.
    fn inspection(&self) -> Option<Inspection<'a>> {
        Some(self.queue.checking.as_ref()?.of_packet(self.index))
    }

    fn set_state(&self, state: State) {
        self.queue.vitals.state.store(state as u64, Release);
    }

    /// Returns at a STOP command, or with why the packet in hand failed.
    fn run(&mut self) -> Result<(), Cause> {
        loop {
            let words = self.next_packet()?;
            self.set_state(State::Executing);
            self.queue.beat();

            let packet = Packet::decode(&words).map_err(|error| error.to_string())?;
            if let Some(capture) = &mut self.logs.capture {
                capture.packet(&self.queue.agent, &words, &packet);
            }

            // A packet with a bad completion signal is refused before it has any effect.
            let completion = self.signal(packet.completion)?;
            let next = self.execute_timed(&packet.body, &words)?;
            self.complete(completion);
            if next == Next::Exit {
                return Ok(());
            }
        }
    }

    /// Waits for packet `self.index`, or for the request to stop.
    fn next_packet(&self) -> Result<Words, Cause> {
        let Shared { ring, stop, .. } = self.queue;
        while !stop.load(Acquire) {
            if let Some(words) = ring.peek(self.index) {
                return Ok(words);
            }
            self.set_state(State::Idle);
            if let Some(words) = ring.next(self.index, stop, IDLE_SLEEP) {
                return Ok(words);
            }
        }
        Err(Cause::Stopped)
    }

    /// Tells everyone that the packet in hand is done, and moves on.
    fn complete(&mut self, completion: Option<Arc<Signal>>) {
        let ring = &self.queue.ring;

        // This comes before anyone is told, since the host may then change the results, and expects the batch to
        // have let go of its buffers.
        let retained = ring.take_retained(self.index);
        let ends_batch = retained.is_some();
        if ends_batch || completion.is_some() {
            self.record_results();
        }
        drop(retained);

        if let Some(signal) = completion {
            signal.add(-1);
        }
        ring.retire(self.index);
        self.index += 1;
    }

    /// Others are about to hear from this queue, or it from them, so a capture must have its results so far.
    fn record_results(&mut self) {
        if let Some(capture) = &mut self.logs.capture {
            capture.results(&self.queue.agent);
        }
    }

    fn signal(&self, handle: u64) -> Result<Option<Arc<Signal>>, Cause> {
        if handle == NO_SIGNAL {
            return Ok(None);
        }
        self.queue.agent.signal(handle).map(Some)
    }

    /// Executes a packet, and notes it in the timeline whether it completes or not.
    fn execute_timed(&mut self, body: &Body, words: &Words) -> Result<Next, Cause> {
        // Without a timeline, the clock is not read.
        let started = self.logs.timeline.is_some().then(Instant::now);
        let result = self.execute(body, words);

        if let (Some(timeline), Some(started)) = (&mut self.logs.timeline, started) {
            let title = title(body, Some(&self.queue.agent));
            timeline.packet(self.index, &title, &operands(body), started);
        }
        result
    }

    fn execute(&mut self, body: &Body, words: &Words) -> Result<Next, Cause> {
        let Shared { agent, vitals, .. } = self.queue;
        let inspection = self.inspection();
        match *body {
            Body::Dispatch(dispatch) => {
                agent.dispatch(&dispatch, words, &mut self.control, inspection)?
            }
            Body::BarrierAnd(handles) | Body::BarrierOr(handles) => self.barrier(body, handles)?,
            Body::Agent { function, args, .. } => {
                vitals.last_opcode.store(function.into(), Relaxed);
                match Command::decode(function, args)? {
                    Command::Stop => return Ok(Next::Exit),
                    command => self.command(body, command)?,
                }
            }
        }
        Ok(Next::Continue)
    }

    /// Does the commands that wait or post. The agent does those that touch memory, since a replay needs them too.
    fn command(&mut self, body: &Body, command: Command) -> Result<(), Cause> {
        let Shared { agent, ring, .. } = self.queue;
        let inspection = self.inspection();
        match command {
            Command::Delay(time) => self.delay(body, time)?,
            Command::SemWait { signal, value } => self.semaphore_wait(body, signal, value)?,
            Command::SemPost { signal, amount } => {
                self.record_results();
                agent.signal(signal)?.add(amount);
            }
            Command::GroupPost {
                group,
                member,
                sequence,
            } => {
                self.record_results();
                agent
                    .group(group)?
                    .post(member, sequence, ring.token(self.index))?;
            }
            _ => agent.apply(command, &mut self.control, inspection)?,
        }
        Ok(())
    }
}
