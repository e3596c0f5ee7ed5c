//! Chooses the loads that prefetch.
//!
//! ```text
//! for (i = global_id; i < n; i += grid_size) sum += x[i];
//! ```
//!
//! A GPU runs the waves of such a loop side by side, and so reads `x` in order. Here one wave makes
//! all its rounds before the next starts. Each round is then on another page, and the processor sees
//! no stream to fetch ahead. But the waves to come will want the bytes just after these, so the load
//! asks for them. A prefetch cannot fault and changes no result, so a guess is enough.

use super::Lowering;
use super::address::Sum;
use crate::analysis::index::{Def, Side};
use crate::options::Optimisation;
use wavejit_ir::{Op, Space, Value};

/// How many operations back an address is followed, in search of a loop's counter.
const SEARCH_DEPTH: u32 = 5;

/// Processors follow shorter steps by themselves.
const LONG_STEP: u64 = 2048;

/// Stands for a step that is known only at run time.
const UNKNOWN: u64 = u64::MAX;

impl Lowering<'_> {
    /// Whether a load of evenly spaced lanes is to prefetch.
    pub fn prefetches_run(&self, space: Space, sum: &Sum) -> bool {
        space == Space::Global
            && self.address_step(sum) >= LONG_STEP
            && self.switches.take(Optimisation::Prefetch)
    }

    /// Whether a gather is to. Its lanes make too many streams for the processor, whatever the step.
    pub fn prefetches_lanes(&self, sum: &Sum) -> bool {
        self.address_step(sum) > 0 && self.switches.take(Optimisation::Prefetch)
    }

    fn address_step(&self, sum: &Sum) -> u64 {
        let steps = sum.terms().map(|term| {
            self.step(term.value, SEARCH_DEPTH)
                .saturating_mul(term.scale)
        });
        steps.max().unwrap_or(0)
    }

    /// Roughly how much a value grows in a round of a loop. It is 0 unless it follows a counter.
    fn step(&self, value: Value, depth: u32) -> u64 {
        let size_of = |value| self.index.constant(value).unwrap_or(UNKNOWN);
        let increment = |next| match self.index.def(next) {
            Def::Pure(Op::Add, _, [a, b, _]) if a == value => Some(size_of(b)),
            Def::Pure(Op::Add, _, [a, b, _]) if b == value => Some(size_of(a)),
            _ => None,
        };

        match self.index.def(value) {
            Def::Phi(_, Side::Head, _) => {
                self.index.incoming(value).find_map(increment).unwrap_or(0)
            }
            Def::Pure(op, _, [a, b, _]) if depth > 0 => {
                let step = |value| self.step(value, depth - 1);
                match op {
                    Op::ToU64 => step(a),
                    Op::Add => step(a).max(step(b)),
                    Op::Shl => step(a).saturating_mul(1 << (size_of(b) % 64)),
                    Op::Mul => step(a)
                        .saturating_mul(size_of(b))
                        .max(step(b).saturating_mul(size_of(a))),
                    _ => 0,
                }
            }
            _ => 0,
        }
    }
}
