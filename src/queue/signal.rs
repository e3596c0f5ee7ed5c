//! Signals and groups: how queues and host threads hear of each other.

use crate::{Device, Error, ErrorKind, Result};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use wavejit_queue::{self as inner, Named, Unmet};

const MAX_MEMBERS: usize = 1 << 16;

/// What a wait wants of a signal's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Condition {
    /// That it is this.
    Equal(i64),
    /// That it is not this.
    NotEqual(i64),
    /// That it is less than this.
    Less(i64),
    /// That it is this or more.
    AtLeast(i64),
}

/// An HSA signal: a number that threads and packets change and wait on. Clones are the same signal.
///
/// Whoever sees a change also sees what was written to buffers before it.
#[derive(Clone)]
pub struct Signal(pub(super) Arc<Named<inner::Signal>>);

impl Signal {
    /// A signal for the queues of `device`.
    pub fn new(device: &Device, value: i64) -> Self {
        Self(device.0.agent.new_signal(value).into())
    }

    /// What a [`Packet`](super::Packet) calls it.
    pub fn handle(&self) -> u64 {
        self.0.handle()
    }

    /// Its value.
    pub fn load(&self) -> i64 {
        self.0.load()
    }

    /// Sets its value. After a queue has halted, this also makes its signals usable again.
    pub fn store(&self, value: i64) {
        self.0.store(value);
    }

    /// Adds to its value, wrapping.
    pub fn add(&self, amount: i64) {
        self.0.add(amount);
    }

    /// Waits for a value that meets `condition`, and gives it.
    ///
    /// Fails with [`ErrorKind::WaitTimeout`], or at once with [`ErrorKind::Cancelled`] if a queue has ended before a
    /// packet that would have changed the signal.
    pub fn wait(&self, condition: Condition, timeout: Duration) -> Result<i64> {
        let wanted = |seen: i64| match condition {
            Condition::Equal(value) => seen == value,
            Condition::NotEqual(value) => seen != value,
            Condition::Less(value) => seen < value,
            Condition::AtLeast(value) => seen >= value,
        };

        let unmet = |kind, seen: i64, reason: &str| {
            let handle = self.handle();
            Error::new(
                kind,
                format!("signal {handle:#x} is {seen}, not {condition:?}, {reason}"),
            )
        };
        self.0.wait(wanted, timeout).map_err(|why| match why {
            Unmet::Timeout(seen) => {
                unmet(ErrorKind::WaitTimeout, seen, &format!("after {timeout:?}"))
            }
            Unmet::Abandoned(seen) => unmet(
                ErrorKind::Cancelled,
                seen,
                "and a queue that was to change it has ended",
            ),
        })
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signal({} at {:#x})", self.load(), self.handle())
    }
}

/// A block into which several queues post how far they are, so that the host awaits them all at once; see
/// [`Batch::group_post`](super::Batch::group_post). Clones are the same group.
#[derive(Clone)]
pub struct Group(pub(super) Arc<Named<inner::Group>>);

impl Group {
    /// A group of 1 to 65,536 members, numbered from 0, none of which has posted.
    pub fn new(device: &Device, members: usize) -> Result<Self> {
        if !(1..=MAX_MEMBERS).contains(&members) {
            return Err(Error::new(
                ErrorKind::Usage,
                format!("a group has 1 to {MAX_MEMBERS} members, not {members}"),
            ));
        }
        Ok(Self(device.0.agent.new_group(members).into()))
    }

    /// What a [`Packet`](super::Packet) calls it.
    pub fn handle(&self) -> u64 {
        self.0.handle()
    }

    /// The members that have not posted, or whose last post is less than `sequence`.
    pub fn pending(&self, sequence: u64) -> Vec<usize> {
        self.0.pending(sequence).members
    }

    /// Waits until no member is [pending](Group::pending).
    ///
    /// Fails with [`ErrorKind::WaitTimeout`], or at once with [`ErrorKind::Cancelled`] if a pending member's queue has
    /// ended before its post.
    pub fn wait(&self, sequence: u64, timeout: Duration) -> Result<()> {
        let inner::Pending { members, abandoned } = self.0.wait(sequence, timeout);
        if members.is_empty() {
            return Ok(());
        }

        let (kind, reason) = match abandoned {
            Some(member) => (
                ErrorKind::Cancelled,
                format!("the queue of member {member} has ended"),
            ),
            None => (ErrorKind::WaitTimeout, format!("{timeout:?} have passed")),
        };
        Err(Error::new(
            kind,
            format!("{reason}, and members {members:?} have not posted {sequence}"),
        ))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group({:#x})", self.handle())
    }
}
