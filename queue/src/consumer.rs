//! The resident thread of a queue: takes packets in order, and does each wholly before the next.
//!
//! That is the strongest order that the barrier bit and the fence scopes can ask for, so they need no code here.

use crate::Cause;
use crate::capture::Recorder;
use crate::command::{Command, operands, title};
use crate::resident::Shared;
use crate::signal::Signal;
use crate::status::{Halt, State};
use crate::timeline::Timeline;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use wavejit_runtime::Control;
use wavejit_runtime::aql::{Body, Packet, Words};

/// Between heartbeats during a wait.
const BEAT: Duration = Duration::from_millis(50);
/// An idle consumer needs no clock: packets and the stop request both ring.
const IDLE: Duration = Duration::from_secs(3600);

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

/// Runs the queue to its end, and finishes its files.
pub(crate) fn consume(queue: &Shared, mut logs: Logs) -> Result<(), crate::FileError> {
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
    let ended = catch_unwind(AssertUnwindSafe(|| consumer.run()));
    let halt = consumer
        .leave(ended.unwrap_or_else(|_| Err("wavejit panicked, which is a bug".to_owned().into())));
    drop(consumer);
    let capture = logs
        .capture
        .map_or(Ok(()), |capture| capture.finish(halt.as_deref()));
    capture.and(logs.timeline.map_or(Ok(()), Timeline::finish))
}

impl Consumer<'_> {
    fn set_state(&self, state: State) {
        self.queue.vitals.state.store(state as u64, Release);
    }

    /// Returns at a STOP command, or with why the packet in hand failed.
    fn run(&mut self) -> Result<(), Cause> {
        let Shared {
            ring, agent, stop, ..
        } = self.queue;
        loop {
            if stop.load(Acquire) {
                return Err(Cause::Stopped);
            }
            let words = ring.peek(self.index).or_else(|| {
                self.set_state(State::Idle);
                ring.next(self.index, stop, IDLE)
            });
            let Some(words) = words else { continue };
            self.set_state(State::Executing);
            self.queue.beat();
            let packet = Packet::decode(&words).map_err(|error| error.to_string())?;
            if let Some(capture) = &mut self.logs.capture {
                capture.packet(agent, &words, &packet);
            }
            let completion = self.signal(packet.completion)?;
            let started = self.logs.timeline.as_ref().map(|_| Instant::now());
            let result = self.execute(&packet.body, &words);
            if let Some((timeline, started)) = self.logs.timeline.as_mut().zip(started) {
                timeline.packet(
                    self.index,
                    &title(&packet.body, Some(agent)),
                    &operands(&packet.body),
                    started,
                );
            }
            let stops = result?;

            // Before anyone is told, since the host may then change the results, and expects its buffers let go.
            let cargo = ring.unload(self.index);
            if cargo.is_some() || completion.is_some() {
                self.checkpoint();
            }
            drop(cargo);
            completion.inspect(|signal| signal.add(-1));
            ring.retire(self.index);
            self.index += 1;
            if stops {
                return Ok(());
            }
        }
    }

    /// Others are about to hear from this queue, or it from them, so memory may change hands.
    fn checkpoint(&mut self) {
        if let Some(capture) = &mut self.logs.capture {
            capture.results(&self.queue.agent);
        }
    }

    fn signal(&self, handle: u64) -> Result<Option<Arc<Signal>>, Cause> {
        (handle != 0)
            .then(|| self.queue.agent.signal(handle))
            .transpose()
    }

    /// Says whether the packet is a STOP.
    fn execute(&mut self, body: &Body, words: &Words) -> Result<bool, Cause> {
        match *body {
            Body::Dispatch(dispatch) => {
                self.queue
                    .agent
                    .dispatch(&dispatch, words, &mut self.control)?
            }
            Body::BarrierAnd(handles) | Body::BarrierOr(handles) => self.barrier(body, handles)?,
            Body::Agent { function, args, .. } => {
                self.queue
                    .vitals
                    .last_opcode
                    .store(function.into(), Relaxed);
                let command = Command::decode(function, args)?;
                self.command(body, command)?;
                return Ok(command == Command::Stop);
            }
        }
        Ok(false)
    }

    fn command(&mut self, body: &Body, command: Command) -> Result<(), Cause> {
        let (agent, limit) = (&self.queue.agent, self.queue.settings.wait_timeout);
        match command {
            Command::Delay(time) if time > limit => Err(format!(
                "a delay of {time:?} is past the queue's wait timeout of {limit:?}"
            )
            .into()),
            Command::Delay(time) => {
                match self.wait(body, time, || Some(format!("{time:?} to pass"))) {
                    Err(Cause::Timeout(_)) => Ok(()),
                    ended => ended,
                }
            }
            Command::SemPost { signal, amount } => {
                self.checkpoint();
                agent.signal(signal).map(|signal| signal.add(amount))
            }
            Command::SemWait {
                signal: handle,
                value,
            } => {
                let signal = agent.signal(handle)?;
                let unmet = || Some(signal.load()).filter(|&seen| seen < value);
                self.wait(body, limit, || {
                    unmet().map(|seen| Want {
                        handle,
                        value,
                        seen,
                    })
                })
            }
            Command::GroupPost {
                group,
                member,
                sequence,
            } => {
                self.checkpoint();
                Ok(agent
                    .group(group)?
                    .post(member, sequence, self.queue.ring.token(self.index))?)
            }
            _ => agent.apply(command, &mut self.control),
        }
    }

    fn barrier(&mut self, body: &Body, handles: [u64; 5]) -> Result<(), Cause> {
        let mut left = Vec::new();
        for handle in handles {
            left.extend(self.signal(handle)?.map(|signal| (handle, signal)));
        }
        let (any, count) = (matches!(body, Body::BarrierOr(_)), left.len());
        if any && count == 0 {
            return Err("it names no signal, so it could never end"
                .to_owned()
                .into());
        }
        self.wait(body, self.queue.settings.wait_timeout, || {
            // Each must be seen at 0, not all together.
            left.retain(|(_, signal)| signal.load() != 0);
            let met = if any {
                left.len() < count
            } else {
                left.is_empty()
            };
            let want = |(handle, signal): &(u64, Arc<Signal>)| Want {
                handle: *handle,
                value: 0,
                seen: signal.load(),
            };
            (!met).then(|| {
                Wants(
                    left.iter().map(want).collect(),
                    if any { " or " } else { " and " },
                )
            })
        })
    }

    /// Waits until nothing is `lacking`, while telling the status what is.
    fn wait<T: ToString>(
        &mut self,
        body: &Body,
        limit: Duration,
        mut lacking: impl FnMut() -> Option<T>,
    ) -> Result<(), Cause> {
        self.checkpoint();
        let (queue, start) = (self.queue, Instant::now());
        let mut wanted = lacking();
        while let Some(what) = wanted.as_ref().map(T::to_string) {
            if queue.stop.load(Acquire) {
                return Err(Cause::Stopped);
            }
            let Some(left) = limit.checked_sub(start.elapsed()) else {
                return Err(Cause::Timeout(format!("it waited {limit:?} for {what}")));
            };
            *queue.waiting.lock().unwrap_or_else(PoisonError::into_inner) = format!(
                "packet {} ({}) waits for {what}",
                self.index,
                title(body, None)
            );
            self.set_state(State::Waiting);
            queue.beat();
            queue.agent.bell.wait(0, left.min(BEAT), || {
                wanted = lacking();
                (wanted.is_none() || queue.stop.load(Acquire)).then_some(())
            });
        }
        Ok(())
    }

    /// Reports the end, lets go of what the packets that will not run hold, and wakes everyone who waits for them.
    fn leave(&self, ended: Result<(), Cause>) -> Option<Arc<Halt>> {
        let Shared { ring, agent, .. } = self.queue;
        let halt = ended.err().map(|cause| {
            let packet = ring
                .peek(self.index)
                .and_then(|words| Packet::decode(&words).ok());
            let title = packet
                .map(|packet| title(&packet.body, Some(agent)))
                .unwrap_or_default();
            let halt = self
                .queue
                .halt
                .get_or_init(|| {
                    Arc::new(Halt {
                        index: self.index,
                        title,
                        cause,
                    })
                })
                .clone();
            packet.inspect(|_| ring.post_token(self.index));
            halt
        });
        self.set_state(State::Exited);
        for (index, words) in ring.close(self.index, self.queue.settings.wait_timeout.max(BEAT)) {
            // A handle that names nothing has no waiters.
            let _ = Packet::decode(&words).map(|packet| self.abandon(&packet));
            drop(ring.unload(index));
        }
        halt
    }

    fn abandon(&self, packet: &Packet) -> Result<(), Cause> {
        let agent = &self.queue.agent;
        agent
            .signal(packet.completion)
            .iter()
            .for_each(|signal| signal.abandon());
        let Body::Agent { function, args, .. } = packet.body else {
            return Ok(());
        };
        match Command::decode(function, args)? {
            Command::SemPost { signal, .. } => agent.signal(signal)?.abandon(),
            Command::GroupPost { group, member, .. } => agent.group(group)?.abandon(member)?,
            _ => {}
        }
        Ok(())
    }
}

/// A signal that is not yet where a packet wants it.
struct Want {
    handle: u64,
    value: i64,
    seen: i64,
}

impl std::fmt::Display for Want {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "signal {:#x} to reach {} from {}",
            self.handle, self.value, self.seen
        )
    }
}

/// Several of those, and the word between them.
struct Wants(smallvec::SmallVec<[Want; 5]>, &'static str);

impl std::fmt::Display for Wants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(Want::to_string)
                .collect::<Vec<_>>()
                .join(self.1),
        )
    }
}
