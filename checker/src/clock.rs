//! Vector clocks that share their structure.
//!
//! A clock may have an entry for every work-item of a launch, and every atomic location may hold
//! one. As persistent Patricia tries, a copy costs nothing, and a join costs only as much as the
//! two clocks differ.
//!
//! That is little while order passes along one chain, as through a lock. Clocks that have met
//! through many variables differ nearly everywhere, and yet are seldom asked anything. So a join that
//! proves costly is [deferred](Deferred) until a question needs it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// A node's reference counts and the allocator's header.
const NODE_OVERHEAD_BYTES: u64 = 32;
/// The pairs of nodes that a join may visit before it is deferred: a few paths through a large trie.
const JOIN_BUDGET: u64 = 96;

thread_local! {
    /// A check runs on one thread, so this counts its nodes and its deferred joins.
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

/// The later time for each key, unless that takes more visits than are left in `budget`. It gives `a`
/// or `b` itself wherever one has all that the other has, so that clocks go on sharing their nodes.
fn join(a: &Rc<Node>, b: &Rc<Node>, budget: &mut u64) -> Option<Rc<Node>> {
    // From here on, `a` branches at least as high as `b`.
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    if Rc::ptr_eq(a, b) {
        return Some(a.clone());
    }
    *budget = budget.checked_sub(1)?;

    // If their keys differ above that, they have none in common, and are the halves of a new node.
    let difference = highest_bit(a.key ^ b.key);
    if difference > a.bit {
        let halves = if a.key & difference == 0 {
            [a.clone(), b.clone()]
        } else {
            [b.clone(), a.clone()]
        };
        return Some(Node::new(a.key, difference, Below::Halves(halves)));
    }

    let halves = match (&a.below, &b.below) {
        (Below::Time(ours), Below::Time(theirs)) => {
            let later = if ours >= theirs { a } else { b };
            return Some(later.clone());
        }
        (Below::Halves([clear, set]), Below::Halves(theirs)) if a.bit == b.bit => [
            join(clear, &theirs[0], budget)?,
            join(set, &theirs[1], budget)?,
        ],
        // All of `b` belongs in one half of `a`.
        (Below::Halves([clear, set]), _) => {
            if b.key & a.bit == 0 {
                [join(clear, b, budget)?, set.clone()]
            } else {
                [clear.clone(), join(set, b, budget)?]
            }
        }
        (Below::Time(_), Below::Halves(_)) => unreachable!("`a` branches at least as high as `b`"),
    };

    Some(if a.has_halves(&halves) {
        a.clone()
    } else if b.has_halves(&halves) {
        b.clone()
    } else {
        Node::new(a.key, a.bit, Below::Halves(halves))
    })
}

/// `bits` with all but the highest cleared.
fn highest_bit(bits: u64) -> u64 {
    bits.checked_ilog2().map_or(0, |position| 1 << position)
}

/// A time for each key, by default 0.
#[derive(Clone, Default)]
struct Trie(Option<Rc<Node>>);

impl Trie {
    fn get(&self, key: u64) -> u32 {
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

    /// Takes the later time for each key if `budget` allows, and says whether it did.
    fn try_join(&mut self, other: &Self, mut budget: u64) -> bool {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => match join(ours, theirs, &mut budget) {
                None => return false,
                joined => self.0 = joined,
            },
            (None, Some(theirs)) => self.0 = Some(theirs.clone()),
            (_, None) => {}
        }
        true
    }

    fn join(&mut self, other: &Self) {
        self.try_join(other, u64::MAX);
    }
}

/// The join of a trie and of up to two other such joins. Once it has been worked out, the trie has it
/// all.
struct Deferred {
    trie: RefCell<Trie>,
    rest: RefCell<[Option<Rc<Deferred>>; 2]>,
}

impl Deferred {
    fn new(trie: Trie, rest: [Option<Rc<Self>>; 2]) -> Rc<Self> {
        NODES.set(NODES.get() + 1);
        Rc::new(Self {
            trie: trie.into(),
            rest: rest.into(),
        })
    }

    fn is_worked_out(&self) -> bool {
        self.rest.borrow().iter().all(Option::is_none)
    }

    /// Joins can be nested as deep as a launch is long, so this has a stack of its own.
    fn work_out(self: &Rc<Self>) {
        let mut pending = vec![self.clone()];
        while let Some(join) = pending.pop() {
            let rest = join.rest.borrow().clone();
            if let Some(part) = rest
                .into_iter()
                .flatten()
                .find(|part| !part.is_worked_out())
            {
                pending.extend([join, part]);
                continue;
            }
            for part in join.rest.take().into_iter().flatten() {
                join.trie.borrow_mut().join(&part.trie.borrow());
            }
        }
    }
}

impl Drop for Deferred {
    /// It does not recurse, for the same reason.
    fn drop(&mut self) {
        NODES.set(NODES.get() - 1);
        let mut pending: Vec<_> = self.rest.take().into_iter().flatten().collect();
        while let Some(join) = pending.pop() {
            if let Some(last_use) = Rc::into_inner(join) {
                pending.extend(last_use.rest.take().into_iter().flatten());
            }
        }
    }
}

/// How hard a clock looks for an answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// It leaves deferred joins alone, so its time may be too early.
    Quick,
    Full,
}

/// A time for each key, by default 0: the later of those in its two parts.
#[derive(Clone, Default)]
pub struct Clock {
    trie: Trie,
    deferred: Option<Rc<Deferred>>,
}

impl Clock {
    /// The bytes that this thread's clocks take.
    pub fn total_bytes() -> u64 {
        NODES.get() * (size_of::<Node>() as u64 + NODE_OVERHEAD_BYTES)
    }

    pub fn is_empty(&self) -> bool {
        self.trie.0.is_none() && self.deferred.is_none()
    }

    /// Whether a quick answer may differ from a full one.
    pub fn has_deferred(&self) -> bool {
        self.deferred.is_some()
    }

    pub fn get(&self, key: u64, effort: Effort) -> u32 {
        let time = self.trie.get(key);
        match &self.deferred {
            Some(deferred) if effort == Effort::Full => {
                deferred.work_out();
                time.max(deferred.trie.borrow().get(key))
            }
            _ => time,
        }
    }

    /// Takes the later time for each key. What this clock could answer quickly, it still can.
    pub fn join(&mut self, other: &Self) {
        let is_joined = self.trie.try_join(&other.trie, JOIN_BUDGET);
        let left_over = if is_joined {
            Trie::default()
        } else {
            other.trie.clone()
        };

        self.deferred = match (self.deferred.take(), &other.deferred) {
            (ours, None) if is_joined => ours,
            (None, theirs) if is_joined => theirs.clone(),
            (Some(ours), Some(theirs)) if is_joined && Rc::ptr_eq(&ours, theirs) => Some(ours),
            (ours, theirs) => Some(Deferred::new(left_over, [ours, theirs.clone()])),
        };
    }

    /// Makes the time for `key` at least `time`, even in a quick answer.
    pub fn raise(&mut self, key: u64, time: u32) {
        if self.trie.get(key) < time {
            let entry = Node::new(key, 0, Below::Time(time));
            self.trie.join(&Trie(Some(entry)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: usize = 200;

    #[test]
    fn clocks_agree_with_plain_vectors() {
        let mut rng = fastrand::Rng::with_seed(1);
        let keys: [u64; KEYS] = std::array::from_fn(|n| rng.u64(..8) << rng.u32(8..60) | n as u64);
        let mut clocks = vec![(Clock::default(), [0; KEYS]); 6];
        let mut with_deferred = 0;

        for _ in 0..1000 {
            let (other, times) = clocks[rng.usize(..6)].clone();
            let (clock, model) = &mut clocks[rng.usize(..6)];
            match rng.u8(..8) {
                0 => (*clock, *model) = (Clock::default(), [0; KEYS]),
                1..=4 => {
                    clock.join(&other);
                    *model = std::array::from_fn(|n| model[n].max(times[n]));
                }
                _ => {
                    for _ in 0..rng.usize(..60) {
                        let (n, time) = (rng.usize(..KEYS), rng.u32(1..1000));
                        clock.raise(keys[n], time);
                        model[n] = model[n].max(time);
                    }
                }
            }

            // Not always, so that deferred joins pile up.
            if rng.u8(..4) == 0 {
                with_deferred += u32::from(clock.has_deferred());
                assert!((0..KEYS).all(|n| clock.get(keys[n], Effort::Quick) <= model[n]));
                assert_eq!(keys.map(|key| clock.get(key, Effort::Full)), *model);
            }
        }
        assert!(with_deferred > 20);
        drop(clocks);
        assert_eq!(Clock::total_bytes(), 0);
    }

    #[test]
    fn clocks_that_meet_through_many_variables_take_linear_memory() {
        let bytes_after = |agents: u32| {
            let mut rng = fastrand::Rng::with_seed(1);
            let mut variables = vec![Clock::default(); 64];
            for agent in 1..agents {
                let mut own = Clock::default();
                own.raise(agent.into(), agent);
                for _ in 0..2 {
                    let variable = &mut variables[rng.usize(..64)];
                    own.join(variable);
                    *variable = own.clone();
                }
            }
            Clock::total_bytes()
        };
        assert!(bytes_after(10_000) < 20 * bytes_after(1000));
    }
}
