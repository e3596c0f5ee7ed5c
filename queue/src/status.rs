//! What a consumer tells of itself, and the check that turns its completion into a verdict.

use crate::Cause;
use crate::ring::{Completion, POISON};
use std::fmt;
use std::sync::Arc;

/// What a consumer is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum State {
    Boot,
    Idle,
    Executing,
    Waiting,
    Exited,
}

impl State {
    /// Poison is no state: the consumer has yet to write one.
    pub(crate) fn of(word: u64) -> Self {
        [Self::Idle, Self::Executing, Self::Waiting, Self::Exited]
            .into_iter()
            .find(|&state| state as u64 == word)
            .unwrap_or(Self::Boot)
    }
}

/// The packet at which a queue ended, other than by a STOP command.
#[derive(Debug)]
pub struct Halt {
    /// Its index.
    pub index: u64,
    /// What it is; empty if the queue was idle.
    pub title: String,
    /// Why it did not complete.
    pub cause: Cause,
}

/// A look at a queue.
#[derive(Clone, Debug)]
pub struct Status {
    /// What its consumer is doing.
    pub state: State,
    /// Grows with each packet, and many times a second during one.
    pub heartbeat: u64,
    /// The packets that have been given a slot.
    pub published: u64,
    /// The packets that are complete.
    pub completed: u64,
    /// The opcode of the last command that was started.
    pub last_opcode: Option<u16>,
    /// While waiting: which packet waits for what.
    pub waiting: Option<String>,
    /// Why it halted, if it has.
    pub halt: Option<Arc<Halt>>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the queue has completed {} of {} packets, and ",
            self.completed, self.published
        )?;
        match (self.state, &self.waiting) {
            (State::Boot, _) => write!(f, "has not started"),
            (State::Idle, _) => write!(f, "is idle"),
            (State::Waiting, Some(waiting)) => write!(f, "{waiting}"),
            (State::Executing | State::Waiting, _) => {
                write!(f, "is running packet {}", self.completed)
            }
            (State::Exited, _) => write!(f, "has exited"),
        }
    }
}

/// Stands for a published batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    /// The queue's count of completed packets once the batch is done.
    pub count: u64,
    /// The token of its last packet.
    pub token: u64,
}

/// Why a batch cannot be called complete, in the order of the checks.
#[derive(Debug)]
pub enum Incomplete {
    /// The queue has run nothing.
    Poison,
    /// It halted at or before the batch's last packet.
    Halted(Arc<Halt>),
    /// It has completed too few packets.
    Count,
    /// The batch was published to another queue.
    Token,
}

impl Ticket {
    /// Judges a queue's count and last token. Its tokens count up from `first_token`.
    pub(crate) fn check(
        self,
        Completion { count, token }: Completion,
        halt: Option<&Arc<Halt>>,
        first_token: u64,
    ) -> Result<(), Incomplete> {
        if token == POISON {
            Err(Incomplete::Poison)
        } else if let Some(halt) = halt.filter(|halt| halt.index < self.count) {
            Err(Incomplete::Halted(halt.clone()))
        } else if count < self.count {
            Err(Incomplete::Count)
        } else if self.token != first_token + self.count - 1 || token < self.token {
            Err(Incomplete::Token)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checks_come_in_order() {
        let halt = Arc::new(Halt {
            index: 2,
            title: String::new(),
            cause: Cause::Stopped,
        });
        let ours = Ticket {
            count: 3,
            token: 102,
        };
        let foreign = Ticket {
            count: 3,
            token: 902,
        };
        let before_halt = Ticket {
            count: 2,
            token: 101,
        };
        let running =
            |ticket: Ticket, count, token| ticket.check(Completion { count, token }, None, 100);
        let halted = |ticket: Ticket, count, token| {
            ticket.check(Completion { count, token }, Some(&halt), 100)
        };

        assert!(matches!(
            halted(foreign, 0, POISON),
            Err(Incomplete::Poison)
        ));
        assert!(matches!(
            halted(foreign, 2, 102),
            Err(Incomplete::Halted(_))
        ));
        assert!(matches!(running(foreign, 2, 101), Err(Incomplete::Count)));
        assert!(matches!(running(foreign, 3, 102), Err(Incomplete::Token)));
        assert!(matches!(running(ours, 3, 101), Err(Incomplete::Token)));

        assert!(running(ours, 3, 102).is_ok());
        assert!(running(ours, 7, 106).is_ok());
        assert!(halted(before_halt, 2, 102).is_ok());
    }
}
