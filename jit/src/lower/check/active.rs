//! The check for a masked access to a group array, which lets idle lanes point outside it.
//!
//! In a reduction or a scan, `if i < half { a[i] += a[i + half] }`, the idle lanes of a wave often
//! do. So this tests only the lanes of each run from its first active one to its last:
//!
//! ```text
//! offset < max(len, reach) - reach        where reach = (last - first) * stride + size - 1
//! ```
//!
//! and `offset` is that of the first active lane. It is the test of `runs`, for a shorter run. A run
//! with no active lane is taken as one lane at offset 0.
//!
//! The idle lanes still load, and a store may write their old bytes back. They lie less than
//! [`IDLE_REACH`] from an active lane, and the context has that much room on both sides of its arrays.
//! So they touch only the thread's own memory, and change none of it.
//!
//! Often ranges show that no lane at all lies before the array, or that far past it. Then it is enough
//! to test the last active lane.

use super::{Outcome, pattern_of};
use crate::context::IDLE_REACH;
use crate::lower::Lowering;
use crate::lower::address::{Bounds, Sum, Term};
use crate::options::Optimisation;
use crate::plan::*;
use smallvec::SmallVec;
use wavejit_ir::{Access, Op, Space, Type::*};

/// The active lanes of one run. Their numbers count from its start.
struct ActiveLanes {
    are_none: Reg,
    first: Reg,
    last: Reg,
}

impl Lowering<'_> {
    /// The runs for [`Self::check_active_lanes`], if it suits an access with this stride.
    pub(super) fn runs_if_sparing_idle_lanes(
        &mut self,
        access: &Access,
        sum: &Sum,
        stride: u64,
    ) -> Option<usize> {
        let runs = self.runs_within_reach(sum, stride)?;
        let lanes_differ = stride != 0 || !self.is_uniform(&sum.scalars);
        let suits = matches!(access.space, Space::Array(_))
            && !self.is_private(access)
            && lanes_differ
            && self.mask != self.b.all_lanes()
            && !self.b.has_wide_masks()
            && self.switches.take(Optimisation::IdleLanes);
        suits.then_some(runs)
    }

    pub(super) fn check_active_lanes(
        &mut self,
        access: &Access,
        sum: &Sum,
        stride: u64,
        runs: usize,
    ) -> Outcome {
        let bases: Runs = (0..runs).map(|run| self.base_in_run(sum, run)).collect();
        // An array has the same bounds for writing as for reading.
        let bounds = self.bounds(access, false, |_| bases[0]);

        let stays_near = self.stays_near(sum, bounds);

        let mut passes = self.b.constant(Bool, 1);
        let mut pointers = Runs::new();
        let mut tests = SmallVec::new();
        for (run, &base) in bases.iter().enumerate() {
            let active = self.active_lanes(run, runs);
            let (test, pointer);
            if stays_near {
                let start = self.add_in_run(base, &sum.indices, run);
                test = self.test_last_lane(sum, stride, bounds, start, &active);
                pointer = self.b.op(Op::Add, U64, &[bounds.host, start]);
            } else {
                test = self.test_active_lanes(sum, stride, bounds, (run, base), &active);
                let skipped = self.b.op_with(Op::Mul, U64, active.first, stride);
                let host = self.b.op(Op::Sub, U64, &[bounds.host, skipped]);
                pointer = self.b.op(Op::Add, U64, &[host, test.offset]);
            }

            let is_inside = self.b.op(Op::Lt, U64, &[test.offset, test.limit]);
            passes = self.b.op(Op::And, Bool, &[passes, is_inside]);
            tests.push(test);
            pointers.push(pointer);
        }

        Outcome {
            passes,
            pointers,
            host_offset: bounds.host_offset,
            pattern: pattern_of(stride),
            evidence: Evidence::ActiveLanes { tests },
            exact: self.exact_address(bases, sum.indices.first().copied()),
        }
    }

    /// Whether ranges show that every lane lies in the array, or within [`IDLE_REACH`] after it.
    fn stays_near(&self, sum: &Sum, bounds: Bounds) -> bool {
        let (Some(greatest), Some(len)) = (self.greatest_offset(sum), self.b.bits(bounds.len))
        else {
            return false;
        };
        u128::from(greatest + u64::from(sum.size)) <= len + u128::from(IDLE_REACH)
    }

    /// For a run that stays near its array, and whose first lane is at the offset `start`.
    fn test_last_lane(
        &mut self,
        sum: &Sum,
        stride: u64,
        bounds: Bounds,
        start: Reg,
        active: &ActiveLanes,
    ) -> RunTest {
        let b = &mut self.b;
        let to_last = b.op_with(Op::Mul, U64, active.last, stride);
        let last = b.op(Op::Add, U64, &[start, to_last]);
        let zero = b.constant(U64, 0);
        let offset = b.op(Op::Select, U64, &[active.are_none, zero, last]);

        let reach = u64::from(sum.size) - 1;
        let at_least_reach = b.op_with(Op::Max, I64, bounds.len, reach);
        let limit = b.op_with(Op::Sub, U64, at_least_reach, reach);
        RunTest { offset, limit }
    }

    fn active_lanes(&mut self, run: usize, runs: usize) -> ActiveLanes {
        let (b, lanes) = (&mut self.b, self.variant.lanes() / runs as u32);
        let mut bits = self.mask;
        if runs > 1 {
            bits = b.op_with(Op::Shr, U64, bits, run as u64 * u64::from(lanes));
            bits = b.op_with(Op::And, U64, bits, first_lanes(lanes) as u64);
        }

        let are_none = b.op_with(Op::Eq, U64, bits, 0);
        let with_lane_0 = b.op_with(Op::Or, U64, bits, 1);
        let above_last = b.op(Op::Clz, U64, &[with_lane_0]);
        let bits = b.op(Op::Select, U64, &[are_none, with_lane_0, bits]);
        ActiveLanes {
            are_none,
            first: b.op(Op::Ctz, U64, &[bits]),
            last: b.op_with(Op::Xor, U64, above_last, u64::from(u64::BITS - 1)),
        }
    }

    /// `base` is the sum of the scalar terms in that run. An array's bounds start at 0.
    fn test_active_lanes(
        &mut self,
        sum: &Sum,
        stride: u64,
        bounds: Bounds,
        (run, base): (usize, Reg),
        active: &ActiveLanes,
    ) -> RunTest {
        let mut offset = base;
        let mut len = bounds.len;
        if let Some(index) = sum.indices.first() {
            let bytes = self.scaled_in_lane(index, stride, run, active.first);
            offset = self.b.op(Op::Add, U64, &[base, bytes]);

            // An index that wraps between the active lanes leaves them unevenly spaced. As in `runs`,
            // the bounds then end with the element of the greatest index. Past a base of 0 or more,
            // that is beyond every array.
            let base_is_small = self.b.bits(base).is_some_and(|base| base < 1 << 31);
            if index.ty.bits() == 32 && !base_is_small {
                let to_last_end = index.ty.int_max() * index.scale + u64::from(sum.size);
                let last_end = self.b.op_with(Op::Add, U64, base, to_last_end);
                len = self.b.op(Op::Min, I64, &[len, last_end]);
            }
        }

        let b = &mut self.b;
        let zero = b.constant(U64, 0);
        let offset = b.op(Op::Select, U64, &[active.are_none, zero, offset]);

        let steps = b.op(Op::Sub, U64, &[active.last, active.first]);
        let to_last = b.op_with(Op::Mul, U64, steps, stride);
        let reach = b.op_with(Op::Add, U64, to_last, u64::from(sum.size) - 1);
        let at_least_reach = b.op(Op::Max, I64, &[len, reach]);
        let limit = b.op(Op::Sub, U64, &[at_least_reach, reach]);
        RunTest { offset, limit }
    }

    /// The bytes that an index adds in one lane of a run. It steps in its own type, so an index that
    /// has wrapped in the lanes before is right in this one.
    fn scaled_in_lane(&mut self, index: &Term, stride: u64, run: usize, mut lane: Reg) -> Reg {
        let (ty, at_start) = (index.ty.unsigned(), self.in_run(index.value, run));
        let b = &mut self.b;
        if ty == U32 {
            lane = b.op(Op::ToU32, U64, &[lane]);
        }

        let passed = b.op_with(Op::Mul, ty, lane, stride / index.scale);
        let mut value = b.op(Op::Add, ty, &[at_start, passed]);
        if ty == U32 {
            value = b.op(Op::ToU64, index.ty, &[value]);
        }
        b.op_with(Op::Mul, U64, value, index.scale)
    }
}
