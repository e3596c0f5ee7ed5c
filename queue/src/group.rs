//! Group completion: several queues post into one block, which the host reads at once.

use crate::bell::{ANY_RING, Bell};
use crate::ring::POISON;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Clone, Copy)]
struct Post {
    sequence: u64,
    /// That of the packet that posted; poison until one has.
    token: u64,
    /// A queue halted before a packet that would have posted.
    abandoned: bool,
}

/// The last post of each member.
pub struct Group {
    block: Mutex<Vec<Post>>,
    bell: Arc<Bell>,
}

/// The members that have not reached a sequence number.
#[derive(Debug, Default)]
pub struct Pending {
    /// All of them.
    pub members: Vec<usize>,
    /// The first whose queue has halted, if one's has.
    pub abandoned: Option<usize>,
}

impl Group {
    pub(crate) fn new(members: usize, bell: Arc<Bell>) -> Self {
        let no_post = Post {
            sequence: 0,
            token: POISON,
            abandoned: false,
        };
        Self {
            block: Mutex::new(vec![no_post; members]),
            bell,
        }
    }

    fn block(&self) -> MutexGuard<'_, Vec<Post>> {
        self.block.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses a member that the group does not have.
    pub fn check_member(&self, member: u64) -> Result<(), String> {
        let count = self.block().len() as u64;
        if member < count {
            Ok(())
        } else {
            Err(format!("there is no member {member} in a group of {count}"))
        }
    }

    fn change(&self, member: u64, change: impl FnOnce(&mut Post)) -> Result<(), String> {
        self.check_member(member)?;
        change(&mut self.block()[member as usize]);
        self.bell.ring_all();
        Ok(())
    }

    pub(crate) fn post(&self, member: u64, sequence: u64, token: u64) -> Result<(), String> {
        self.change(member, |post| {
            *post = Post {
                sequence,
                token,
                abandoned: false,
            }
        })
    }

    pub(crate) fn abandon(&self, member: u64) -> Result<(), String> {
        self.change(member, |post| post.abandoned = true)
    }

    /// Who is short of `sequence` now.
    pub fn pending(&self, sequence: u64) -> Pending {
        let mut pending = Pending::default();
        for (member, post) in self.block().iter().enumerate() {
            let has_reached = post.token != POISON && post.sequence >= sequence;
            if has_reached {
                continue;
            }
            pending.members.push(member);
            if post.abandoned {
                pending.abandoned.get_or_insert(member);
            }
        }
        pending
    }

    /// Waits until nobody is short of `sequence`, one who is has halted, or time runs out.
    pub fn wait(&self, sequence: u64, timeout: Duration) -> Pending {
        let settled = self.bell.wait(ANY_RING, timeout, || {
            let pending = self.pending(sequence);
            let is_settled = pending.members.is_empty() || pending.abandoned.is_some();
            is_settled.then_some(pending)
        });
        settled.unwrap_or_else(|| self.pending(sequence))
    }
}
