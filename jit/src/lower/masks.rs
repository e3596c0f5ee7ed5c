//! Makes masks from scalars, with no work on lanes.

use super::Lowering;
use crate::analysis::shape::IdComparison;
use crate::plan::builder::Builder;
use crate::plan::*;
use wavejit_ir::{Op, Type, Type::*, Value};

impl Lowering<'_> {
    /// A boolean as a mask, in which the bits of inactive lanes mean nothing.
    pub fn mask_of(&mut self, value: Value) -> Reg {
        let lowered = self.lowered(value);
        match lowered.lanes.clone() {
            Lanes::Bits(mask) => mask,
            Lanes::Slot(_) => lowered.mask.expect("`define` gives such a boolean a mask"),
            Lanes::Runs(flags, _) => self.mask_of_runs(&flags),
        }
    }

    /// All the lanes of each run whose flag holds.
    fn mask_of_runs(&mut self, flags: &[Reg]) -> Reg {
        let run_lanes = self.variant.lanes() / flags.len() as u32;
        let none = self.b.constant_mask(0);
        let mut mask = none;
        for (run, &flag) in flags.iter().enumerate() {
            let whole_run = first_lanes(run_lanes) << (run as u32 * run_lanes);
            let whole_run = self.b.constant_mask(whole_run);
            let part = self.b.op(Op::Select, U64, &[flag, whole_run, none]);
            mask = self.b.op(Op::Or, U64, &[part, mask]);
        }
        mask
    }

    /// Compares a 32-bit id, which counts up across each run, with a bound that does not. The lanes
    /// below the bound are the first few of the run, so it is enough to count them.
    pub fn compare_with_id(&mut self, op: Op, ty: Type, comparison: IdComparison) -> Reg {
        // The mask of the first `n` lanes is `(1 << n) - 1`, so a run of 64 is counted in halves.
        let pieces = if self.variant.run_lanes() == u64::BITS {
            2
        } else {
            1
        };
        let lanes = u64::from(self.variant.run_lanes()) / pieces as u64;
        let may_wrap = !self.shapes.range(comparison.id).never_wraps(ty, 1);
        let bound_may_be_greatest = self.shapes.range(comparison.bound).max >= ty.int_max();

        let mut mask = self.b.constant_mask(0);
        for number in 0..self.variant.runs() * pieces {
            let start = self.in_run(comparison.id, number / pieces);
            let bound = self.in_run(comparison.bound, number / pieces);
            let b = &mut self.b;
            let first = b.op_with(Op::Add, U32, start, (number % pieces) as u64 * lanes);
            let run = RunOfIds { first, lanes, ty };

            // `bound < id` is the opposite of `id <= bound`, and `bound <= id` of `id < bound`.
            let is_inclusive = (op == Op::Le) == comparison.id_is_first;
            let (mut part, is_opposite) = if matches!(op, Op::Eq | Op::Ne) {
                (run.equal_to(b, bound), op == Op::Ne)
            } else if may_wrap || is_inclusive && bound_may_be_greatest {
                (
                    run.below_wrapping(b, bound, is_inclusive),
                    !comparison.id_is_first,
                )
            } else {
                let end = b.op_with(Op::Add, U32, bound, is_inclusive.into());
                (run.below(b, end), !comparison.id_is_first)
            };
            if is_opposite {
                part = b.op_with(Op::Xor, U64, part, (1 << lanes) - 1);
            }

            let part = b.mask_from(part);
            let part = b.op_with(Op::Shl, U64, part, number as u64 * lanes);
            mask = b.op(Op::Or, U64, &[part, mask]);
        }
        mask
    }
}

/// The ids in fewer than 64 lanes of one run. Its methods give masks that start at its first lane.
struct RunOfIds {
    /// The id in its first lane.
    first: Reg,
    lanes: u64,
    ty: Type,
}

impl RunOfIds {
    /// For ids that do not wrap.
    fn below(&self, b: &mut Builder, bound: Reg) -> Reg {
        let end = b.op(Op::Max, self.ty, &[bound, self.first]);
        let count = b.op(Op::Sub, U32, &[end, self.first]);
        let count = b.op_with(Op::Min, U32, count, self.lanes);
        let one = b.constant(U64, 1);
        let next_lane = b.op(Op::Shl, U64, &[one, count]);
        b.op_with(Op::Sub, U64, next_lane, 1)
    }

    /// For ids that may pass the greatest value of their type, and start again from the least.
    ///
    /// Count lanes modulo 2^32. The id is the least in the lane `start`, and `bound` in the lane
    /// `end`. The lanes below the bound are those from `start` to `end`, or, if `end` comes first,
    /// all but those from `end` to `start`.
    fn below_wrapping(&self, b: &mut Builder, bound: Reg, is_inclusive: bool) -> Reg {
        let least = b.constant(U32, self.ty.int_max() + 1);
        let start = b.op(Op::Sub, U32, &[least, self.first]);
        let end = b.op(Op::Sub, U32, &[bound, self.first]);

        // Both have every bit past the run's last lane, so those cancel.
        let from_start = self.lanes_from(b, start, 0);
        let from_end = self.lanes_from(b, end, is_inclusive.into());
        let between = b.op(Op::Xor, U64, &[from_start, from_end]);

        let others = b.op_with(Op::Xor, U64, between, (1 << self.lanes) - 1);
        let end_is_first = b.op(Op::Lt, U32, &[end, start]);
        b.op(Op::Select, U64, &[end_is_first, others, between])
    }

    /// Every bit from `lane + skipped` on, or from the end of the run if that comes first.
    fn lanes_from(&self, b: &mut Builder, lane: Reg, skipped: u64) -> Reg {
        let count = b.op_with(Op::Min, U32, lane, self.lanes - skipped);
        let ones = b.constant(U64, u64::MAX << skipped);
        b.op(Op::Shl, U64, &[ones, count])
    }

    /// Only the lane `bound - first`, modulo 2^32, can be equal.
    fn equal_to(&self, b: &mut Builder, bound: Reg) -> Reg {
        let lane = b.op(Op::Sub, U32, &[bound, self.first]);

        let (none, one) = (b.constant(U64, 0), b.constant(U64, 1));
        let is_in_run = b.op_with(Op::Lt, U32, lane, self.lanes);
        let bit = b.op(Op::Shl, U64, &[one, lane]);
        b.op(Op::Select, U64, &[is_in_run, bit, none])
    }
}
