//! Explores the interleavings of the ring, the bell and the signals with `loom`. Their source files are compiled
//! here against loom's types. Its timed waits never time out, so a lost wake-up shows as a deadlock.

#[path = "../../src/bell.rs"]
mod bell;
#[path = "../../src/ring.rs"]
mod ring;
#[path = "../../src/signal.rs"]
mod signal;

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, fence};
    pub use loom::sync::{Condvar, Mutex};

    /// One look stands for any number.
    pub fn spin<T>(_: std::time::Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready()
    }
}

use loom::cell::Cell;
use loom::thread;
use ring::{Completion, NoRoom, Ring};
use signal::{Signal, Unmet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;
use sync::AtomicBool;

const FOR_EVER: Duration = Duration::MAX;

fn explore(preemptions: usize, test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(test);
}

/// loom's threads need not be `Send`, so plain memory can be shared, and it checks each access for a race.
fn plain() -> std::rc::Rc<Cell<u64>> {
    Cell::new(0).into()
}

fn packet(id: u64) -> [u64; 8] {
    [4 | id << 16, id, id, id, id, id, id, id]
}

fn push(ring: &Ring<u64>, ids: &[u64]) -> u64 {
    let first = ring.reserve(ids.len() as u64, FOR_EVER).unwrap();
    ring.publish(first, ids.iter().copied().map(packet), ids[0]);
    first
}

#[test]
fn batches_arrive_once_and_whole_across_the_wrap() {
    explore(2, || {
        let ring = Arc::new(Ring::new(2, 7));
        let producers = [&[1, 2][..], &[3]].map(|ids| {
            let ring = ring.clone();
            thread::spawn(move || push(&ring, ids))
        });
        let stop = AtomicBool::new(false);
        let seen = [0, 1, 2].map(|index| {
            let words = ring.next(index, &stop, FOR_EVER).unwrap();
            assert_eq!(words, packet(words[1]));
            if words[1] == 1 {
                assert_eq!(ring.peek(index + 1), Some(packet(2)));
            }
            let retained = ring.take_retained(index);
            ring.retire(index);
            (words[1], retained)
        });
        let [a, b, c] = [(1, None), (2, Some(1)), (3, Some(3))];
        let firsts = producers.map(|producer| producer.join().unwrap());
        assert!((seen, firsts) == ([a, b, c], [0, 2]) || (seen, firsts) == ([c, a, b], [1, 0]));
        assert_eq!(ring.peek(3), None);
    });
}

#[test]
fn inputs_reach_the_consumer_and_its_work_and_token_come_before_the_count() {
    explore(3, || {
        let (ring, memory) = (Arc::new(Ring::new(2, 7)), plain());
        let consumer = thread::spawn({
            let (ring, memory) = (ring.clone(), memory.clone());
            move || {
                ring.next(0, &AtomicBool::new(false), FOR_EVER).unwrap();
                memory.set(memory.get() + 1);
                ring.retire(0);
            }
        });
        memory.set(41);
        push(&ring, &[1]);
        ring.wait_for(1, FOR_EVER);
        let Completion { count, token } = ring.completion();
        assert_eq!((count, token, memory.get()), (1, ring.token(0), 42));
        consumer.join().unwrap();
    });
}

#[test]
fn a_stop_wakes_the_consumer_and_closing_wakes_every_waiter() {
    explore(2, || {
        let (ring, stop) = (
            Arc::new(Ring::<u64>::new(2, 7)),
            Arc::new(AtomicBool::new(false)),
        );
        ring.reserve(2, FOR_EVER).unwrap();
        let consumer = thread::spawn({
            let (ring, stop) = (ring.clone(), stop.clone());
            move || {
                assert_eq!(ring.next(0, &stop, FOR_EVER), None);
                drop(ring.close(0, FOR_EVER));
            }
        });
        let producer = thread::spawn({
            let ring = ring.clone();
            move || assert_eq!(ring.reserve(1, FOR_EVER), Err(NoRoom::Closed))
        });
        stop.store(true, Release);
        ring.nudge();
        ring.wait_for(2, FOR_EVER);
        consumer.join().unwrap();
        producer.join().unwrap();
    });
}

#[test]
fn a_batch_that_races_with_closing_is_refused_or_handed_over() {
    explore(3, || {
        let ring = Arc::new(Ring::new(2, 7));
        let producer = thread::spawn({
            let ring = ring.clone();
            move || {
                ring.reserve(2, FOR_EVER)
                    .map(|first| ring.publish(first, [1, 2].map(packet).into_iter(), 0))
            }
        });
        let left: Vec<_> = ring.close(0, FOR_EVER).collect();
        match producer.join().unwrap() {
            Ok(()) => assert_eq!(left, [(0, packet(1)), (1, packet(2))]),
            Err(why) => assert_eq!((why, left), (NoRoom::Closed, Vec::new())),
        }
    });
}

#[test]
fn a_signal_loses_no_change_and_hands_over_memory() {
    explore(3, || {
        let signal = Arc::new(Signal::new(2, Arc::default()));
        let writers = [plain(), plain()].map(|memory| {
            let (signal, written) = (signal.clone(), memory.clone());
            let writer = thread::spawn(move || {
                written.set(5);
                signal.add(-1);
            });
            (memory, writer)
        });
        assert_eq!(signal.wait(|value| value == 0, FOR_EVER), Ok(0));
        assert!(writers.iter().all(|(memory, _)| memory.get() == 5));
        for (_, writer) in writers {
            writer.join().unwrap();
        }
    });
}

#[test]
fn abandoning_wakes_a_waiter_but_keeps_earlier_changes() {
    explore(3, || {
        let signal = Arc::new(Signal::new(0, Arc::default()));
        let waiter = thread::spawn({
            let signal = signal.clone();
            move || [1, 2].map(|wanted| signal.wait(|value| value >= wanted, FOR_EVER))
        });
        signal.store(1);
        signal.abandon();
        assert_eq!(waiter.join().unwrap(), [Ok(1), Err(Unmet::Abandoned(1))]);
    });
}
