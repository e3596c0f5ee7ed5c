//! The ring of packets: any number of producers, one consumer.
//!
//! Indices are totals that only grow. A producer reserves slots by compare-and-swap, only once they are free, and
//! stores its first header last; the consumer trusts headers alone, so it sees a batch whole or not at all. A slot
//! is retired after its packet's work, so the read index is also the count of completed packets, and whatever goes
//! with a slot is not reused early.

use super::bell::Bell;
use super::sync::{AtomicBool, AtomicU64, Mutex};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use wavejit_runtime::aql::INVALID;

/// The last token, and the state, of a queue that has run nothing.
pub const POISON: u64 = 0xdead_dead_dead_dead;

/// Set in the write index when the ring closes, which puts it past every limit.
const CLOSED: u64 = 1 << 63;

#[repr(C, align(64))]
struct Slot<T> {
    words: [AtomicU64; 8],
    token: AtomicU64,
    ends_batch: AtomicBool,
    /// What the batch that ends here keeps alive.
    cargo: Mutex<Option<T>>,
}

/// Keeps what one side writes off the cache lines of the other.
#[repr(align(128))]
struct Apart<T>(T);

/// What the consumer has done. It writes the token before the count.
struct Completion {
    token: AtomicU64,
    count: AtomicU64,
}

/// Why there was no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    Full,
    Closed,
}

pub struct Ring<T> {
    slots: Box<[Slot<T>]>,
    nonce: u64,
    closed: AtomicBool,
    write: Apart<AtomicU64>,
    done: Apart<Completion>,
    /// The count of completed packets at the last end of a batch. Waiters poll this, since polling `done` would take
    /// its cache line from the consumer at every packet.
    done_batches: Apart<AtomicU64>,
    doorbell: Apart<Bell>,
    progress: Apart<Bell>,
}

impl<T> Ring<T> {
    /// `capacity` is a power of two.
    pub fn new(capacity: usize, seed: u64) -> Self {
        let slot = |_| Slot {
            words: [INVALID, 0, 0, 0, 0, 0, 0, 0].map(|word| AtomicU64::new(word.into())),
            token: AtomicU64::new(POISON),
            ends_batch: AtomicBool::new(false),
            cargo: Mutex::new(None),
        };
        Self {
            slots: (0..capacity).map(slot).collect(),
            // Tokens count up from here, and would take 2^62 packets to reach poison or zero.
            nonce: 1 << 62 | seed >> 2,
            closed: AtomicBool::new(false),
            write: Apart(AtomicU64::new(0)),
            done: Apart(Completion {
                token: AtomicU64::new(POISON),
                count: AtomicU64::new(0),
            }),
            done_batches: Apart(AtomicU64::new(0)),
            doorbell: Apart(Bell::default()),
            progress: Apart(Bell::default()),
        }
    }

    pub fn capacity(&self) -> u64 {
        self.slots.len() as u64
    }

    /// Which slot holds packet `index`.
    pub fn position(&self, index: u64) -> u64 {
        index & (self.capacity() - 1)
    }

    fn slot(&self, index: u64) -> &Slot<T> {
        &self.slots[self.position(index) as usize]
    }

    /// The token of packet `index`.
    pub fn token(&self, index: u64) -> u64 {
        self.nonce.wrapping_add(index)
    }

    /// The packets that have been given a slot.
    pub fn reserved(&self) -> u64 {
        self.write.0.load(Acquire) & !CLOSED
    }

    /// The count of completed packets, and the token of the last of them or of a later one.
    pub fn completion(&self) -> (u64, u64) {
        (
            self.done.0.count.load(Acquire),
            self.done.0.token.load(Acquire),
        )
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Acquire)
    }

    /// Takes `count` slots, at most the capacity, and gives the first index. [`Ring::publish`] must follow.
    pub fn reserve(&self, count: u64, timeout: Duration) -> Result<u64, NoRoom> {
        // The write index only grows, so there is no room before this many packets are complete.
        let mark = (self.reserved() + count).saturating_sub(self.capacity());
        let attempt = || {
            if self.is_closed() {
                return Some(Err(NoRoom::Closed));
            }
            let limit = self.done.0.count.load(Acquire) + self.capacity();
            let advance = |first| Some(first + count).filter(|&end| end <= limit);
            self.write
                .0
                .fetch_update(Relaxed, Relaxed, advance)
                .ok()
                .map(Ok)
        };
        self.progress
            .0
            .wait(mark, timeout, attempt)
            .unwrap_or(Err(NoRoom::Full))
    }

    /// Fills the slots reserved from `first` on, and rings once. No packet may be of the invalid type.
    pub fn publish(&self, first: u64, packets: impl Iterator<Item = [u64; 8]>, cargo: T) {
        let (mut first_header, mut last) = (0, first);
        for (words, index) in packets.zip(first..) {
            let slot = self.slot(index);
            let held_back = usize::from(index == first);
            slot.words
                .iter()
                .zip(words)
                .skip(held_back)
                .for_each(|(to, word)| to.store(word, Relaxed));
            slot.token.store(self.token(index), Relaxed);
            slot.ends_batch.store(false, Relaxed);
            if index == first {
                first_header = words[0];
            }
            last = index;
        }
        self.slot(last).ends_batch.store(true, Relaxed);
        *self
            .slot(last)
            .cargo
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(cargo);
        self.slot(first).words[0].store(first_header, Release);
        self.doorbell.0.ring_all();
    }

    /// Waits until `count` packets, of which the last ends a batch, are complete, or the ring is closed.
    pub fn wait_for(&self, count: u64, timeout: Duration) {
        let ended =
            || (self.done_batches.0.load(Acquire) >= count || self.is_closed()).then_some(());
        self.progress.0.wait(count, timeout, ended);
    }

    /// Makes the consumer look at its stop request.
    pub fn nudge(&self) {
        self.doorbell.0.ring_all();
    }

    /// For the consumer: packet `index`, if it is there. Those before it must have been found.
    pub fn peek(&self, index: u64) -> Option<[u64; 8]> {
        let words = &self.slot(index).words;
        (words[0].load(Acquire) as u8 != INVALID)
            .then(|| std::array::from_fn(|n| words[n].load(Relaxed)))
    }

    /// For the consumer: waits for packet `index`. None after `timeout`, or once `stop` is set and nudged.
    pub fn next(&self, index: u64, stop: &AtomicBool, timeout: Duration) -> Option<[u64; 8]> {
        let arrived = || {
            if stop.load(Acquire) {
                Some(None)
            } else {
                self.peek(index).map(Some)
            }
        };
        self.doorbell.0.wait(0, timeout, arrived).flatten()
    }

    /// For the consumer: the cargo of the batch, if packet `index` is its last.
    pub fn unload(&self, index: u64) -> Option<T> {
        let slot = self.slot(index);
        let take = || {
            slot.cargo
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .take()
        };
        slot.ends_batch.load(Relaxed).then(take).flatten()
    }

    /// For the consumer: says that packet `index` has run, well or not.
    pub fn post_token(&self, index: u64) {
        self.done
            .0
            .token
            .store(self.slot(index).token.load(Relaxed), Release);
    }

    /// For the consumer: counts packet `index` as complete, and frees its slot.
    pub fn retire(&self, index: u64) {
        let slot = self.slot(index);
        let ends_batch = slot.ends_batch.load(Relaxed);
        self.post_token(index);
        slot.words[0].store(INVALID.into(), Relaxed);
        self.done.0.count.store(index + 1, Release);
        if ends_batch {
            self.done_batches.0.store(index + 1, Release);
        }
        self.progress.0.ring(index + 1);
    }

    /// For the consumer: refuses further packets, and wakes every waiter. Gives the packets from `index` on, each once
    /// its producer has written it or `patience` has passed.
    pub fn close(&self, index: u64, patience: Duration) -> impl Iterator<Item = (u64, [u64; 8])> {
        let end = self.write.0.fetch_or(CLOSED, Relaxed);
        self.closed.store(true, Release);
        self.progress.0.ring_all();
        (index..end).map_while(move |index| {
            Some((
                index,
                self.doorbell.0.wait(0, patience, || self.peek(index))?,
            ))
        })
    }
}
