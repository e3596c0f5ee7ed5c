//! The ranges of a loop's parameters, where they count or shrink.
//!
//! ```text
//! loop(i = 0, offset = id) {            The test ends the loop in round 15 at the latest,
//!   j = add i, 1                        so i is in 0..=15,
//!   if j == 16 { break }                and offset is at most 15 * 64 past id.
//!   continue(j, offset + 64)
//! }
//! ```
//!
//! The bound is on the rounds of the whole wave. So the ranges hold in lanes that have left the
//! loop too, whose scalars go on counting.

use super::Shapes;
use crate::analysis::index::{Def, Index, Side};
use crate::analysis::loops::{Loop, Test};
use crate::analysis::range::ValueRange;
use wavejit_ir::{Op, Type, Value};

/// A loop's first values are followed through at most this many operations.
const MAX_DEPTH: u32 = 6;

/// Looks at one loop, once the values before it have their ranges.
pub struct Counters<'a> {
    lp: Loop<'a>,
    index: &'a Index,
    found: &'a Shapes,
}

/// A value that is `first + offset + step * round`, wrapping, where rounds count from 0.
struct Counter {
    first: Value,
    offset: u64,
    step: u64,
}

impl<'a> Counters<'a> {
    pub fn new(lp: Loop<'a>, index: &'a Index, found: &'a Shapes) -> Self {
        Self { lp, index, found }
    }

    /// The parameters that have a range.
    pub fn ranges(&self, type_of: impl Fn(Value) -> Type) -> Vec<(Value, ValueRange)> {
        let tests = self.lp.tests().filter(|test| test.exit.is_some());
        let last_round = tests.filter_map(|test| self.last_round(test)).min();

        let mut ranges = Vec::new();
        for (&param, &first) in self.lp.params.iter().zip(self.lp.init) {
            let first = self.found.range(first);
            if self.only_shrinks(param, first) {
                ranges.push((param, ValueRange::up_to(first.max)));
            } else if let Some(last_round) = last_round
                && let Some(counter) = self.counter(param)
            {
                let range = first.stepped(counter.step, last_round, type_of(param));
                ranges.push((param, range));
            }
        }
        ranges
    }

    /// Whether every round shifts a parameter right, filling it with zeros.
    fn only_shrinks(&self, param: Value, first: ValueRange) -> bool {
        let mut later = self.index.incoming(param).skip(1);
        later.all(|next| match self.index.def(next) {
            Def::Pure(Op::Shr, ty, [shifted, ..]) => shifted == param && first.max <= ty.int_max(),
            _ => false,
        })
    }

    /// A value as another plus a constant.
    fn without_constant(&self, value: Value) -> (Value, u64) {
        if let Def::Pure(Op::Add, ty, [rest, addend, _]) = self.index.def(value)
            && ty.is_int()
            && let Some(bits) = self.index.constant(addend)
        {
            return (rest, bits);
        }
        (value, 0)
    }

    /// The only way round the loop must be at the end of its body, after all its tests.
    fn counter(&self, value: Value) -> Option<Counter> {
        let entry_and_one_jump = self.index.join(self.lp.label, Side::Head).jumps.len() == 2;
        let next = self.lp.next().filter(|_| entry_and_one_jump)?;

        let (param, offset) = self.without_constant(value);
        let position = self.index.position_in(param, self.lp.label, Side::Head)?;
        let (stepped, step) = self.without_constant(next[position]);
        (stepped == param && step != 0).then_some(Counter {
            first: self.lp.init[position],
            offset,
            step,
        })
    }

    /// A round by which every lane has failed a test.
    fn last_round(&self, test: Test) -> Option<u64> {
        let (cond, passes_if) = match self.index.def(test.cond) {
            Def::Pure(Op::Not, Type::Bool, [opposite, ..]) => (opposite, !test.passes_if),
            _ => (test.cond, test.passes_if),
        };
        let Def::Pure(op, ty, [a, b, _]) = self.index.def(cond) else {
            return None;
        };
        match (op, passes_if) {
            _ if !ty.is_int() => None,
            (Op::Ne, true) | (Op::Eq, false) => self.reaches(a, self.index.constant(b)?, ty),
            (Op::Lt | Op::Le, true) => self.exceeds(a, b, op == Op::Lt, ty),
            (Op::Lt | Op::Le, false) => self.exceeds(b, a, op == Op::Le, ty),
            _ => None,
        }
    }

    /// The round in which a counter that starts from a constant is `end`.
    fn reaches(&self, value: Value, end: u64, ty: Type) -> Option<u64> {
        let counter = self.counter(value)?;
        let start = self.index.constant(counter.first)?;
        let distance = end.wrapping_sub(start).wrapping_sub(counter.offset);

        let [distance, step] = [distance, counter.step].map(|bits| ty.signed().int_value(bits));
        if distance % step != 0 {
            return None;
        }
        u64::try_from(distance / step).ok()
    }

    /// A round by which a counter that goes up has been past a constant, or at it if `is_strict`.
    fn exceeds(&self, value: Value, bound: Value, is_strict: bool, ty: Type) -> Option<u64> {
        let counter = self.counter(value)?;
        if !self.is_defined_in_every_lane(counter.first, MAX_DEPTH) {
            return None;
        }
        let first = self.found.range(counter.first);
        let failing = u128::from(self.index.constant(bound)?) + u128::from(!is_strict);
        let [least, greatest] =
            [first.min, first.max].map(|bits| u128::from(bits) + u128::from(counter.offset));

        // A lane's counter is at most `greatest` in round 0, and below `failing + step` after any
        // round that it passed. If those fit the type, it neither wraps nor turns negative.
        let step = u128::from(counter.step);
        let fits = greatest.max(failing + step) <= ty.int_max().into();
        fits.then(|| failing.saturating_sub(least).div_ceil(step) as u64)
    }

    /// Only a phi can be left undefined in the lanes that do not look at it.
    fn is_defined_in_every_lane(&self, value: Value, depth: u32) -> bool {
        match self.index.def(value) {
            Def::Phi(..) => false,
            Def::Pure(op, _, args) => {
                let mut args = args.into_iter().take(op.info().operands.len());
                depth > 0 && args.all(|arg| self.is_defined_in_every_lane(arg, depth - 1))
            }
            _ => true,
        }
    }
}
