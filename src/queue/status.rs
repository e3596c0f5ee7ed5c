//! What a queue is doing, and why it halted.

use crate::check::unchecked;
use crate::error::printable;
use crate::{Error, ErrorKind};
use std::fmt;
use wavejit_queue::{self as inner, Cause, Halt};

/// What a queue's thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It has yet to look at the ring.
    Boot,
    /// The ring is empty.
    Idle,
    /// It is running a packet.
    Executing,
    /// A packet waits for signals or for time to pass.
    Waiting,
    /// It has met a STOP, or halted.
    Exited,
}

/// A look at a queue. It displays as a sentence that says how far the queue is, and which packet waits for what.
#[derive(Clone)]
pub struct Status(pub(super) inner::Status);

impl Status {
    /// What the queue's thread is doing.
    pub fn state(&self) -> State {
        match self.0.state {
            inner::State::Boot => State::Boot,
            inner::State::Idle => State::Idle,
            inner::State::Executing => State::Executing,
            inner::State::Waiting => State::Waiting,
            inner::State::Exited => State::Exited,
        }
    }

    /// A count that grows with each packet, and many times a second during a kernel or a wait. It rests while the
    /// queue is idle.
    pub fn heartbeat(&self) -> u64 {
        self.0.heartbeat
    }

    /// The packets that have been published.
    pub fn published(&self) -> u64 {
        self.0.published
    }

    /// The packets that are complete, which is also the index of the one in hand.
    pub fn completed(&self) -> u64 {
        self.0.completed
    }

    /// The opcode of the last built-in command that was started.
    pub fn last_opcode(&self) -> Option<u16> {
        self.0.last_opcode
    }

    /// Why the queue halted, if it has.
    pub fn error(&self) -> Option<Error> {
        self.0.halt.as_deref().map(halt_error)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.to_string()))?;
        if let Some(error) = self.error() {
            write!(f, ": {error}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Status({self})")
    }
}

pub(crate) fn halt_error(halt: &Halt) -> Error {
    let Halt {
        index,
        title,
        cause,
    } = halt;
    let error = match cause {
        Cause::Refused(why) => Error::new(ErrorKind::Usage, why),
        Cause::Timeout(why) => Error::new(ErrorKind::WaitTimeout, why),
        Cause::Kernel(kernel, failure) => Error::of_failure(kernel, failure),
        Cause::Unchecked(kernel, error) => unchecked(&kernel.name, error),
        Cause::Stopped => Error::new(ErrorKind::Cancelled, "the queue was stopped"),
    };
    let packet = if title.is_empty() {
        format!("packet {index}")
    } else {
        format!("packet {index} ({title})")
    };
    error.context(&packet).in_packet(*index)
}
