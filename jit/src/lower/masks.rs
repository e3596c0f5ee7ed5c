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
        let lanes = u64::from(self.variant.run_lanes());
        let may_wrap = !self.shapes.range(comparison.id).never_wraps(ty, 1);

        let mut mask = self.b.constant_mask(0);
        for number in 0..self.variant.runs() {
            let first = self.in_run(comparison.id, number);
            let bound = self.in_run(comparison.bound, number);
            let b = &mut self.b;
            let run = RunOfIds {
                first: b.op(Op::ToI64, ty, &[first]),
                lanes,
                ty,
                may_wrap,
            };
            let bound = b.op(Op::ToI64, ty, &[bound]);

            // `bound < id` is the opposite of `id <= bound`, and `bound <= id` of `id < bound`.
            let (mut part, is_opposite) = match (op, comparison.id_is_first) {
                (Op::Lt, true) => (run.below(b, bound), false),
                (Op::Le, true) => (run.up_to(b, bound), false),
                (Op::Lt, false) => (run.up_to(b, bound), true),
                (Op::Le, false) => (run.below(b, bound), true),
                _ => (run.equal_to(b, bound), op == Op::Ne),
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

/// The ids in one run of fewer than 64 lanes. Its methods give masks that start at its first lane,
/// and take bounds that have been extended to 64 bits.
struct RunOfIds {
    /// The id in its first lane, extended to 64 bits.
    first: Reg,
    lanes: u64,
    ty: Type,
    /// The ids may pass the greatest value of their type, and start again from the least.
    may_wrap: bool,
}

impl RunOfIds {
    /// The mask of the first `count` lanes, for any signed count.
    fn first_lanes(&self, b: &mut Builder, count: Reg) -> Reg {
        let count = b.op_with(Op::Max, I64, count, 0);
        let count = b.op_with(Op::Min, I64, count, self.lanes);
        let count = b.op(Op::ToU32, U64, &[count]);
        let one = b.constant(U64, 1);
        let next_lane = b.op(Op::Shl, U64, &[one, count]);
        b.op_with(Op::Sub, U64, next_lane, 1)
    }

    fn below(&self, b: &mut Builder, bound: Reg) -> Reg {
        let count = b.op(Op::Sub, U64, &[bound, self.first]);
        let lanes = self.first_lanes(b, count);
        if !self.may_wrap {
            return lanes;
        }

        // From the lane at which they wrap, ids are 2^32 less, so that many more are below.
        let past_greatest = b.constant(U64, self.ty.int_max() + 1);
        let wraps_at = b.op(Op::Sub, U64, &[past_greatest, self.first]);
        let ends_at = b.op_with(Op::Add, U64, count, 1 << 32);
        let ends = [self.first_lanes(b, wraps_at), self.first_lanes(b, ends_at)];
        let wrapped = b.op(Op::Xor, U64, &ends);
        b.op(Op::Or, U64, &[lanes, wrapped])
    }

    fn up_to(&self, b: &mut Builder, bound: Reg) -> Reg {
        let past_bound = b.op_with(Op::Add, U64, bound, 1);
        self.below(b, past_bound)
    }

    /// Only the lane `bound - first`, modulo 2^32, can be equal.
    fn equal_to(&self, b: &mut Builder, bound: Reg) -> Reg {
        let bound = b.op(Op::ToU32, U64, &[bound]);
        let first = b.op(Op::ToU32, U64, &[self.first]);
        let lane = b.op(Op::Sub, U32, &[bound, first]);

        let (none, one) = (b.constant(U64, 0), b.constant(U64, 1));
        let is_in_run = b.op_with(Op::Lt, U32, lane, self.lanes);
        let bit = b.op(Op::Shl, U64, &[one, lane]);
        b.op(Op::Select, U64, &[is_in_run, bit, none])
    }
}
