//! Group completion: several queues post into one block, which the host reads at once.

use crate::bell::Bell;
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
        Self {
            block: Mutex::new(vec![
                Post {
                    sequence: 0,
                    token: POISON,
                    abandoned: false
                };
                members
            ]),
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
        let block = self.block();
        let is_short =
            |&member: &usize| block[member].token == POISON || block[member].sequence < sequence;
        let members: Vec<_> = (0..block.len()).filter(is_short).collect();
        Pending {
            abandoned: members
                .iter()
                .copied()
                .find(|&member| block[member].abandoned),
            members,
        }
    }

    /// Waits until nobody is short of `sequence`, one who is has halted, or time runs out.
    pub fn wait(&self, sequence: u64, timeout: Duration) -> Pending {
        let ended = || {
            Some(self.pending(sequence))
                .filter(|it| it.members.is_empty() || it.abandoned.is_some())
        };
        self.bell
            .wait(0, timeout, ended)
            .unwrap_or_else(|| self.pending(sequence))
    }
}
