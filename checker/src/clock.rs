//! Vector clocks that share their structure.
//!
//! A clock may have an entry for every work-item of a launch, and every atomic location may hold one. As
//! persistent Patricia tries, a copy costs nothing, and a join costs only as much as the two clocks differ.

use std::cell::Cell;
use std::rc::Rc;

thread_local! {
    /// A check runs on one thread, so this counts its nodes.
    static NODES: Cell<u64> = const { Cell::new(0) };
}

enum Below {
    Time(u32),
    /// The keys in which the node's bit is clear, and those in which it is set.
    Halves([Rc<Node>; 2]),
}

struct Node {
    /// One of its keys. They all agree above `bit`.
    key: u64,
    /// The highest bit in which its keys differ; 0 for a single key.
    bit: u64,
    below: Below,
}

impl Node {
    fn new(key: u64, bit: u64, below: Below) -> Rc<Self> {
        NODES.set(NODES.get() + 1);
        Rc::new(Self { key, bit, below })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        NODES.set(NODES.get() - 1);
    }
}

/// Gives `a` or `b` itself wherever one has all that the other has.
fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    let differs = (a.key ^ b.key).checked_ilog2().map_or(0, |bit| 1 << bit);
    let side = |bit: u64| usize::from(b.key & bit != 0);
    let halves = match (&a.below, &b.below) {
        _ if Rc::ptr_eq(a, b) => return a.clone(),
        _ if differs > a.bit => {
            let mut halves = [a.clone(), b.clone()];
            halves.rotate_left(1 - side(differs));
            return Node::new(a.key, differs, Below::Halves(halves));
        }
        (Below::Time(ours), Below::Time(theirs)) => {
            return if ours >= theirs { a } else { b }.clone();
        }
        (Below::Halves(ours), Below::Halves(theirs)) if a.bit == b.bit => {
            [0, 1].map(|n| join(&ours[n], &theirs[n]))
        }
        (Below::Halves(ours), _) => [0, 1].map(|n| {
            if n == side(a.bit) {
                join(&ours[n], b)
            } else {
                ours[n].clone()
            }
        }),
        (Below::Time(_), Below::Halves(_)) => unreachable!("`a` branches at least as high as `b`"),
    };
    let is_same = |node: &&Rc<Node>| matches!(&node.below, Below::Halves(own) if (0..2).all(|n| Rc::ptr_eq(&own[n], &halves[n])));
    [a, b]
        .into_iter()
        .find(is_same)
        .cloned()
        .unwrap_or_else(|| Node::new(a.key, a.bit, Below::Halves(halves)))
}

/// A time for each key, by default 0.
#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

impl Clock {
    /// The bytes that this thread's clocks take, with their reference counts and the allocator's headers.
    pub fn total_bytes() -> u64 {
        NODES.get() * (size_of::<Node>() as u64 + 32)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, key: u64) -> u32 {
        let Some(mut node) = self.0.as_ref() else {
            return 0;
        };
        loop {
            match &node.below {
                Below::Time(time) => return if node.key == key { *time } else { 0 },
                Below::Halves(halves) => node = &halves[usize::from(key & node.bit != 0)],
            }
        }
    }

    /// Takes the later time for each key.
    pub fn join(&mut self, other: &Self) {
        self.0 = match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => Some(join(ours, theirs)),
            (ours, theirs) => ours.as_ref().or(theirs.as_ref()).cloned(),
        };
    }

    pub fn raise(&mut self, key: u64, time: u32) {
        if self.get(key) < time {
            self.join(&Self(Some(Node::new(key, 0, Below::Time(time)))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_agree_with_plain_vectors() {
        let mut rng = fastrand::Rng::with_seed(1);
        let keys: [u64; 40] = std::array::from_fn(|n| rng.u64(..8) << rng.u32(6..60) | n as u64);
        let mut clocks = vec![(Clock::default(), [0; 40]); 6];
        for _ in 0..3000 {
            let (other, times) = clocks[rng.usize(..6)].clone();
            let (clock, model) = &mut clocks[rng.usize(..6)];
            let (n, time) = (rng.usize(..40), rng.u32(1..1000));
            match rng.u8(..8) {
                0 => (*clock, *model) = (Clock::default(), [0; 40]),
                1 | 2 => {
                    clock.join(&other);
                    *model = std::array::from_fn(|n| model[n].max(times[n]));
                }
                _ => {
                    clock.raise(keys[n], time);
                    model[n] = model[n].max(time);
                }
            }
            assert_eq!(keys.map(|key| clock.get(key)), *model);
        }
        drop(clocks);
        assert_eq!(Clock::total_bytes(), 0);
    }
}
