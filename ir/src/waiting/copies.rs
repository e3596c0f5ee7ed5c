//! Follows values back through copies, in order to tell a retry from a wait.
//!
//! ```text
//! loop(guess = first) {
//!   found = atomic_cas sum[0], guess, guess + x
//!   if found == guess { break }                     a *retry test*
//!   continue(found)
//! }
//! ```
//!
//! Such a test fails only if another work-item has just got its own update in, so it waits for
//! nobody. A lock differs in that it expects a fixed value, not the one that it last found.

use crate::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most copies that are followed. A longer chain, or a circle, has an unknown origin.
const MAX_COPIES: usize = 32;

pub struct Copies<'k> {
    /// The instruction that makes each value, unless that is a copy.
    makers: FxHashMap<Value, &'k Inst>,
    /// What each copy is a copy of. The low half of a pair of registers stands for both.
    sources: FxHashMap<Value, Value>,
}

impl<'k> Copies<'k> {
    pub fn of(kernel: &'k Kernel) -> Self {
        let mut masks = FxHashSet::default();
        find_masks_of_atomics(&kernel.body, &mut masks);

        let mut copies = Self {
            makers: FxHashMap::default(),
            sources: FxHashMap::default(),
        };
        kernel.body.each_inst(&mut |inst| copies.note(inst, &masks));
        copies
    }

    /// Machine code writes a register by a select or an `if` on its mask. Under one of `masks`,
    /// that is a copy in all the lanes that make the atomic access.
    fn note(&mut self, inst: &'k Inst, masks: &FxHashSet<Value>) {
        use Op::*;
        match &inst.kind {
            InstKind::Pure {
                op: Select, args, ..
            } if masks.contains(&args[0]) => self.copy(&inst.results, &args[1..]),
            InstKind::Pure {
                op: AsSigned | AsUnsigned | AsFloat | Pack | ToU32,
                args,
                ..
            } => self.copy(&inst.results, args),
            InstKind::If {
                label, cond, then, ..
            } if masks.contains(cond) => {
                if matches!(then.exit, Exit::Break(target, _) if target == *label) {
                    self.copy(&inst.results, then.exit.args());
                }
            }
            InstKind::Loop {
                label,
                params,
                body,
                ..
            } => {
                if let Some(next) = only_continue(body, *label) {
                    self.copy(params, next);
                }
            }
            InstKind::Const(_) | InstKind::Load(_) | InstKind::Atomic { .. } => {
                self.makers.insert(inst.results[0], inst);
            }
            _ => {}
        }
    }

    fn copy(&mut self, copies: &[Value], sources: &[Value]) {
        let pairs = copies.iter().copied().zip(sources.iter().copied());
        self.sources.extend(pairs);
    }

    fn origin(&self, mut value: Value) -> Value {
        for _ in 0..MAX_COPIES {
            match self.sources.get(&value) {
                Some(&source) => value = source,
                None => break,
            }
        }
        value
    }

    fn maker(&self, value: Value) -> Option<&'k InstKind> {
        self.makers.get(&self.origin(value)).map(|inst| &inst.kind)
    }

    pub fn is_zero(&self, value: Value) -> bool {
        self.maker(value) == Some(&InstKind::Const(0))
    }

    /// The results of the retry tests among `insts`, which are all that one loop holds.
    pub fn retry_tests(&self, insts: &[&Inst]) -> FxHashSet<Value> {
        let reads = insts.iter().filter(|inst| inst.kind.access().is_some());
        let read_in_loop: FxHashSet<Value> =
            reads.flat_map(|inst| &inst.results).copied().collect();

        // The guess must be what the same place was last seen to hold.
        let is_retry = |found: Value, guess: Value| {
            let Some(InstKind::Atomic {
                access,
                expected: Some(expected),
                ..
            }) = self.maker(found)
            else {
                return false;
            };
            let guess = self.origin(guess);
            let guessed_from = self.maker(guess).and_then(InstKind::access);
            guess == self.origin(*expected)
                && read_in_loop.contains(&guess)
                && guessed_from.is_some_and(|(read, _)| is_same_place(read, access))
        };

        let mut tests = FxHashSet::default();
        for inst in insts {
            if let InstKind::Pure {
                op: Op::Eq | Op::Ne,
                args,
                ..
            } = &inst.kind
                && (is_retry(args[0], args[1]) || is_retry(args[1], args[0]))
            {
                tests.insert(inst.results[0]);
            }
        }
        tests
    }
}

fn is_same_place(a: &Access, b: &Access) -> bool {
    (a.space, a.base, a.index, a.scale) == (b.space, b.base, b.index, b.scale)
}

/// Collects the conditions under which atomic updates are made, and says whether `region` has any.
fn find_masks_of_atomics(region: &Region, masks: &mut FxHashSet<Value>) -> bool {
    let mut has_atomic = false;
    for inst in &region.insts {
        has_atomic |= matches!(inst.kind, InstKind::Atomic { .. });
        for (position, inner) in inst.kind.regions().enumerate() {
            if !find_masks_of_atomics(inner, masks) {
                continue;
            }
            has_atomic = true;
            if let (InstKind::If { cond, .. }, 0) = (&inst.kind, position) {
                masks.insert(*cond);
            }
        }
    }
    has_atomic
}

/// What the jump to a loop's next round carries, if there is just one outside any inner loop.
fn only_continue(body: &Region, label: Label) -> Option<&[Value]> {
    let mut jumps = Vec::new();
    let mut pending = vec![body];
    while let Some(region) = pending.pop() {
        if matches!(region.exit, Exit::Continue(target, _) if target == label) {
            jumps.push(region.exit.args());
        }
        for inst in &region.insts {
            if !matches!(inst.kind, InstKind::Loop { .. }) {
                pending.extend(inst.kind.regions());
            }
        }
    }
    match jumps[..] {
        [only] => Some(only),
        _ => None,
    }
}
