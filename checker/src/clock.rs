//! Vector clocks that share their structure.
//!
//! A clock may have an entry for every work-item of a launch, and every atomic location may hold
//! one. As persistent Patricia tries, a copy costs nothing, and a join costs only as much as the
//! two clocks differ.

use std::cell::Cell;
use std::rc::Rc;

/// A node's reference counts and the allocator's header.
const NODE_OVERHEAD_BYTES: u64 = 32;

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

    /// Whether its halves are these very nodes.
    fn has_halves(&self, [clear, set]: &[Rc<Node>; 2]) -> bool {
        match &self.below {
            Below::Halves(own) => Rc::ptr_eq(&own[0], clear) && Rc::ptr_eq(&own[1], set),
            Below::Time(_) => false,
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        NODES.set(NODES.get() - 1);
    }
}

/// The later time for each key. It gives `a` or `b` itself wherever one has all that the other has,
/// so that clocks go on sharing their nodes.
fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    // From here on, `a` branches at least as high as `b`.
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    if Rc::ptr_eq(a, b) {
        return a.clone();
    }

    // If their keys differ above that, they have none in common, and are the halves of a new node.
    let difference = highest_bit(a.key ^ b.key);
    if difference > a.bit {
        let halves = if a.key & difference == 0 {
            [a.clone(), b.clone()]
        } else {
            [b.clone(), a.clone()]
        };
        return Node::new(a.key, difference, Below::Halves(halves));
    }

    let halves = match (&a.below, &b.below) {
        (Below::Time(ours), Below::Time(theirs)) => {
            let later = if ours >= theirs { a } else { b };
            return later.clone();
        }
        (Below::Halves([clear, set]), Below::Halves(theirs)) if a.bit == b.bit => {
            [join(clear, &theirs[0]), join(set, &theirs[1])]
        }
        // All of `b` belongs in one half of `a`.
        (Below::Halves([clear, set]), _) => {
            if b.key & a.bit == 0 {
                [join(clear, b), set.clone()]
            } else {
                [clear.clone(), join(set, b)]
            }
        }
        (Below::Time(_), Below::Halves(_)) => unreachable!("`a` branches at least as high as `b`"),
    };

    if a.has_halves(&halves) {
        a.clone()
    } else if b.has_halves(&halves) {
        b.clone()
    } else {
        Node::new(a.key, a.bit, Below::Halves(halves))
    }
}

/// `bits` with all but the highest cleared.
fn highest_bit(bits: u64) -> u64 {
    bits.checked_ilog2().map_or(0, |position| 1 << position)
}

/// A time for each key, by default 0.
#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

impl Clock {
    /// The bytes that this thread's clocks take.
    pub fn total_bytes() -> u64 {
        NODES.get() * (size_of::<Node>() as u64 + NODE_OVERHEAD_BYTES)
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
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => self.0 = Some(join(ours, theirs)),
            (None, Some(theirs)) => self.0 = Some(theirs.clone()),
            (_, None) => {}
        }
    }

    /// Makes the time for `key` at least `time`.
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
