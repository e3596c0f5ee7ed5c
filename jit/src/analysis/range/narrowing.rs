//! Narrows ranges by the tests that the active lanes have passed.
//!
//! ```text
//! if id < 128 {                         id is in 0..=127 here,
//!   load a[id * 8]                      so id * 8 is in 0..=1016
//! }
//! ```
//!
//! **Invariant.** A narrowed range holds in the active lanes, and says nothing if there are none.
//! So it may show that an access does not fault, but never that its pointer is safe to follow.

use super::ValueRange;
use crate::analysis::index::{Def, Index};
use crate::analysis::shape::Shapes;
use wavejit_ir::{Op, Type, Value};

/// Conditions and values are followed through at most this many operations.
const MAX_DEPTH: u32 = 6;
/// Only the latest tests are consulted, which keeps the work linear.
const MAX_CONSULTED: usize = 16;

/// The condition of a branch, and its value in the lanes that have gone one way.
#[derive(Clone, Copy)]
pub struct PassedTest {
    pub cond: Value,
    pub holds: bool,
}

/// What some tests show of values that are held in scalars.
pub struct Narrowing<'a> {
    index: &'a Index,
    shapes: &'a Shapes,
    /// The latest entry for a value is the narrowest.
    narrowed: Vec<(Value, ValueRange)>,
}

impl<'a> Narrowing<'a> {
    pub fn by(tests: &[PassedTest], index: &'a Index, shapes: &'a Shapes) -> Self {
        let mut narrowing = Self {
            index,
            shapes,
            narrowed: Vec::new(),
        };

        // A signed `x < n` says nothing until `0 <= x` is known, which may be tested later.
        let latest = &tests[tests.len().saturating_sub(MAX_CONSULTED)..];
        for test in latest.iter().chain(latest) {
            narrowing.assume(test.cond, test.holds, MAX_DEPTH);
        }
        narrowing
    }

    fn assume(&mut self, cond: Value, holds: bool, depth: u32) {
        let (Def::Pure(op, ty, [a, b, _]), 1..) = (self.index.def(cond), depth) else {
            return;
        };
        match (op, ty, holds) {
            (Op::Not, Type::Bool, _) => self.assume(a, !holds, depth - 1),
            (Op::And, Type::Bool, true) | (Op::Or, Type::Bool, false) => {
                self.assume(a, holds, depth - 1);
                self.assume(b, holds, depth - 1);
            }
            _ if !ty.is_int() || !self.is_in_scalars(a) || !self.is_in_scalars(b) => {}
            (Op::Lt | Op::Le, _, true) => self.assume_order([a, b], op == Op::Lt, ty),
            (Op::Lt | Op::Le, _, false) => self.assume_order([b, a], op == Op::Le, ty),
            (Op::Eq, _, true) | (Op::Ne, _, false) => {
                self.narrow(a, self.tested(b));
                self.narrow(b, self.tested(a));
            }
            (Op::Ne, _, true) | (Op::Eq, _, false) => {
                let range = self.tested(a);
                if self.index.constant(b) == Some(range.min) && range.min < range.max {
                    self.narrow(a, ValueRange::between(range.min + 1, range.max));
                }
            }
            _ => {}
        }
    }

    /// Ranges are unsigned, so they learn from a signed order only if `low` is not negative. Then
    /// neither is `high`.
    fn assume_order(&mut self, [low, high]: [Value; 2], is_strict: bool, ty: Type) {
        let (below, gap) = (self.tested(low), u64::from(is_strict));
        if below.max > ty.int_max() {
            return;
        }
        let greatest = self.tested(high).max.min(ty.int_max());
        let least = below.min.saturating_add(gap);
        if least <= greatest {
            self.narrow(low, ValueRange::between(below.min, greatest - gap));
            self.narrow(high, ValueRange::between(least, greatest));
        }
    }

    fn narrow(&mut self, value: Value, to: ValueRange) {
        let before = self.tested(value);
        let after = before.meet(to);
        if after != before {
            self.narrowed.push((value, after));
        }
    }

    /// A varying value may be undefined in lanes that do not look at it, so nothing relies on it.
    fn is_in_scalars(&self, value: Value) -> bool {
        self.shapes.shape(value).stride().is_some()
    }

    /// The range of a value, by the tests of that very value.
    fn tested(&self, value: Value) -> ValueRange {
        let latest = self.narrowed.iter().rfind(|(each, _)| *each == value);
        latest.map_or(self.shapes.range(value), |&(_, range)| range)
    }

    /// The range of a value, by its tests and by those of the values that it is made from.
    pub fn range(&self, value: Value) -> ValueRange {
        self.range_to_depth(value, MAX_DEPTH)
    }

    fn range_to_depth(&self, value: Value, depth: u32) -> ValueRange {
        let own = self.tested(value);
        let (Def::Pure(op, ty, args), 1..) = (self.index.def(value), depth) else {
            return own;
        };
        if self.narrowed.is_empty() || !self.is_in_scalars(value) {
            return own;
        }

        let mut operands = [own; 3];
        for (operand, arg) in operands.iter_mut().zip(args).take(op.info().operands.len()) {
            *operand = self.range_to_depth(arg, depth - 1);
        }
        own.meet(ValueRange::of_op(op, ty, operands))
    }
}
