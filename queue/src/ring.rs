//! The ring of packets: any number of producers, one consumer.
//!
//! Indices are totals that only grow. A producer reserves slots by compare-and-swap, only once they are free, and
//! stores its first header last; the consumer trusts headers alone, so it sees a batch whole or not at all. A slot
//! is retired after its packet's work, so the read index is also the count of completed packets, and whatever goes
//! with a slot is not reused early.
//!
//! A count alone cannot show that it was this queue which did the work, or that anything ran at all. So each packet
//! has a *token* beside its slot: the ring's random *nonce* plus the packet's index, never zero or [`POISON`]. The
//! last token starts as poison. The consumer writes a packet's token after its work, and then the count.
//!
//! `tests/model` checks this file, the bell and the signals with `loom`.

use super::bell::{ANY_RING, Bell};
use super::sync::{AtomicBool, AtomicU64, Mutex};
use std::ops::Deref;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use wavejit_runtime::aql::{INVALID, Words};

/// The last token, and the state, of a queue that has run nothing.
pub const POISON: u64 = 0xdead_dead_dead_dead;

/// Set in the write index when the ring closes, which puts it past every limit.
const CLOSED: u64 = 1 << 63;

#[repr(C, align(64))]
struct Slot<T> {
    /// The low byte of the first word is the packet's type, which is [`INVALID`] while the slot is empty.
    words: [AtomicU64; 8],
    token: AtomicU64,
    ends_batch: AtomicBool,
    /// What the batch that ends here keeps alive.
    retained: Mutex<Option<T>>,
}

impl<T> Slot<T> {
    fn empty() -> Self {
        Self {
            words: [INVALID.into(), 0, 0, 0, 0, 0, 0, 0].map(AtomicU64::new),
            token: AtomicU64::new(POISON),
            ends_batch: AtomicBool::new(false),
            retained: Mutex::new(None),
        }
    }

    fn swap_retained(&self, new: Option<T>) -> Option<T> {
        let mut retained = self.retained.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut *retained, new)
    }
}

/// Keeps what one side writes off the cache lines of the other. Processors fetch lines in pairs.
#[repr(align(128))]
struct CachePadded<T>(T);

impl<T> Deref for CachePadded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// What the consumer has done. It writes the token before the count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion<Word = u64> {
    /// The token of the last packet that is counted, or of a later one.
    pub token: Word,
    /// The packets that are complete.
    pub count: Word,
}

/// Why there was no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    Full,
    Closed,
}

/// `T` is what a batch keeps alive until its last packet has run.
pub struct Ring<T> {
    slots: Box<[Slot<T>]>,
    nonce: u64,
    closed: AtomicBool,
    write_index: CachePadded<AtomicU64>,
    done: CachePadded<Completion<AtomicU64>>,
    /// The count of completed packets at the last end of a batch. Waiters poll this, since polling `done` would take
    /// its cache line from the consumer at every packet.
    done_batches: CachePadded<AtomicU64>,
    /// Wakes the consumer.
    doorbell: CachePadded<Bell>,
    /// Wakes those who wait for a count of completed packets.
    progress: CachePadded<Bell>,
}

impl<T> Ring<T> {
    /// `capacity` is a power of two.
    pub fn new(capacity: usize, seed: u64) -> Self {
        Self {
            slots: (0..capacity).map(|_| Slot::empty()).collect(),
            // Tokens count up from here, and would take 2^62 packets to reach poison or zero.
            nonce: (1 << 62) | (seed >> 2),
            closed: AtomicBool::new(false),
            write_index: CachePadded(AtomicU64::new(0)),
            done: CachePadded(Completion {
                token: AtomicU64::new(POISON),
                count: AtomicU64::new(0),
            }),
            done_batches: CachePadded(AtomicU64::new(0)),
            doorbell: CachePadded(Bell::default()),
            progress: CachePadded(Bell::default()),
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
        self.write_index.load(Acquire) & !CLOSED
    }

    pub fn completion(&self) -> Completion {
        // Read in the opposite order to the consumer's writes, so that the token is never older than the count.
        let count = self.done.count.load(Acquire);
        let token = self.done.token.load(Acquire);
        Completion { token, count }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Acquire)
    }

    /// Takes `count` slots, at most the capacity, and gives the first index. [`Ring::publish`] must follow.
    pub fn reserve(&self, count: u64, timeout: Duration) -> Result<u64, NoRoom> {
        // The write index only grows, so there is no room before this many packets are complete.
        let mark = (self.reserved() + count).saturating_sub(self.capacity());

        let outcome = self.progress.wait(mark, timeout, || {
            if self.is_closed() {
                return Some(Err(NoRoom::Closed));
            }
            self.try_reserve(count).map(Ok)
        });
        outcome.unwrap_or(Err(NoRoom::Full))
    }

    fn try_reserve(&self, count: u64) -> Option<u64> {
        // Packet i may take its slot once packet i - capacity is complete.
        let limit = self.done.count.load(Acquire) + self.capacity();
        let advance = |first: u64| (first + count <= limit).then_some(first + count);
        self.write_index
            .fetch_update(Relaxed, Relaxed, advance)
            .ok()
    }

    /// Fills the slots reserved from `first` on, and rings once. No packet may be of the invalid type.
    pub fn publish(&self, first: u64, packets: impl Iterator<Item = Words>, retained: T) {
        // Everything but the first header, which is where the consumer will be looking.
        let mut first_header = 0;
        let mut last = first;
        for (words, index) in packets.zip(first..) {
            let slot = self.slot(index);
            if index == first {
                first_header = words[0];
            } else {
                slot.words[0].store(words[0], Relaxed);
            }
            for (place, &word) in slot.words[1..].iter().zip(&words[1..]) {
                place.store(word, Relaxed);
            }
            slot.token.store(self.token(index), Relaxed);
            slot.ends_batch.store(false, Relaxed);
            last = index;
        }
        self.slot(last).ends_batch.store(true, Relaxed);
        self.slot(last).swap_retained(Some(retained));

        // This one store releases the whole batch.
        self.slot(first).words[0].store(first_header, Release);
        self.doorbell.ring_all();
    }

    /// Waits until `count` packets, of which the last ends a batch, are complete, or the ring is closed.
    pub fn wait_for(&self, count: u64, timeout: Duration) {
        self.progress.wait(count, timeout, || {
            let is_over = self.done_batches.load(Acquire) >= count || self.is_closed();
            is_over.then_some(())
        });
    }

    /// Makes the consumer look at its stop request.
    pub fn nudge(&self) {
        self.doorbell.ring_all();
    }

    /// For the consumer: packet `index`, if it is there. Those before it must have been found.
    pub fn peek(&self, index: u64) -> Option<Words> {
        let words = &self.slot(index).words;
        if words[0].load(Acquire) as u8 == INVALID {
            return None;
        }
        Some(std::array::from_fn(|n| words[n].load(Relaxed)))
    }

    /// For the consumer: waits for packet `index`. None after `timeout`, or once `stop` is set and nudged.
    pub fn next(&self, index: u64, stop: &AtomicBool, timeout: Duration) -> Option<Words> {
        let mut packet = None;
        self.doorbell.wait(ANY_RING, timeout, || {
            if stop.load(Acquire) {
                return Some(());
            }
            packet = self.peek(index);
            packet.is_some().then_some(())
        });
        packet
    }

    /// For the consumer: what the batch keeps alive, if packet `index` is its last.
    pub fn take_retained(&self, index: u64) -> Option<T> {
        // The flag spares the other packets the lock.
        let slot = self.slot(index);
        if slot.ends_batch.load(Relaxed) {
            slot.swap_retained(None)
        } else {
            None
        }
    }

    /// For the consumer: says that packet `index` has run, well or not.
    pub fn post_token(&self, index: u64) {
        let token = self.slot(index).token.load(Relaxed);
        self.done.token.store(token, Release);
    }

    /// For the consumer: counts packet `index` as complete, and frees its slot.
    pub fn retire(&self, index: u64) {
        // A producer may take the slot as soon as the count has grown, so every use of it comes first.
        let slot = self.slot(index);
        let ends_batch = slot.ends_batch.load(Relaxed);
        self.post_token(index);
        slot.words[0].store(INVALID.into(), Relaxed);

        self.done.count.store(index + 1, Release);
        if ends_batch {
            self.done_batches.store(index + 1, Release);
        }
        self.progress.ring(index + 1);
    }

    /// For the consumer: refuses further packets, and wakes every waiter. Gives the packets from `index` on, each once
    /// its producer has written it or `patience` has passed.
    pub fn close(&self, index: u64, patience: Duration) -> impl Iterator<Item = (u64, Words)> {
        let end = self.write_index.fetch_or(CLOSED, Relaxed);
        self.closed.store(true, Release);
        self.progress.ring_all();

        (index..end).map_while(move |index| {
            let words = self
                .doorbell
                .wait(ANY_RING, patience, || self.peek(index))?;
            Some((index, words))
        })
    }
}
