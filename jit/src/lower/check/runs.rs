//! The check for an access whose lanes are evenly spaced within each run.
//!
//! Let `offset` be the address of a run's first lane minus the start of the bounds, modulo 2^64,
//! and `span` the bytes from there to the end of its last lane's element. The run is inside if
//!
//! ```text
//! offset + span <= len
//! ```
//!
//! That sum could overflow, so the test is the unsigned `offset < limit`, with
//!
//! ```text
//! limit = max(len, span - 1) - (span - 1)
//! ```
//!
//! If `len < span`, then `limit` is 0 and the test fails. Otherwise it is `len - span + 1`, so the
//! test says `offset <= len - span`. An address before the start has an offset far past any `len`.
//! `len` is at most 2^35, and `span` below 2^21 even for `neighbours`, so `limit` does not
//! overflow, signed or not.
//!
//! The fast path uses `host + offset` for this very `offset`, so it does not matter if the
//! arithmetic that led to it wrapped. Nor does it matter where the bounds start.
//!
//! In a private array every lane has the same offset, into a copy of its own, so `span` is one
//! element. The copies exist for all lanes of every wave, a partial one too (`Arrays::of`).

use super::{ExactAddress, Needs, Outcome, pattern_of};
use crate::lower::Lowering;
use crate::lower::address::{Bounds, Sum, Term};
use crate::options::Optimisation;
use crate::plan::*;
use smallvec::SmallVec;
use wavejit_ir::{Access, Op, Space, Type::*};

/// Ranges prove an access only from values below this, which are the same signed or unsigned.
pub(super) const MAX_PROVEN_VALUE: u64 = 1 << 31;
/// With scales below this a term is below 2^51. An address starts as two terms, and each of the
/// `MAX_OPENED_TERMS` adds at most one, so their sum cannot overflow.
pub(super) const MAX_PROVEN_SCALE: u64 = 1 << 20;

impl Lowering<'_> {
    /// The lanes of each run are `stride` bytes apart. `sum` has at most one index.
    pub(super) fn check_runs(
        &mut self,
        access: &Access,
        sum: &Sum,
        stride: u64,
        needs: Needs,
    ) -> Outcome {
        let index = sum.indices.first().copied();
        let runs = self.runs_of(sum);

        let bases: Runs = (0..runs).map(|run| self.base_in_run(sum, run)).collect();
        let mut bounds = self.bounds(access, needs.writes, |lowering| match index {
            // A 64-bit index may be the pointer, and the base a mere offset.
            Some(index) if index.ty.bits() == 64 => lowering.add_in_run(bases[0], &[index], 0),
            _ => bases[0],
        });
        bounds.host = self.in_own_wave(access, bounds.host);

        let exact = self.exact_address(bases, index);
        let pattern = pattern_of(stride);
        let mut passes = self.b.constant(Bool, 1);
        let mut pointers = Runs::new();

        if !needs.aligned
            && let Some(evidence) = self.prove(access, sum)
        {
            // These bounds start at 0. The constant is left to the instruction, so that
            // neighbouring accesses share their pointers. It lies inside the array, so the offset
            // is one into the context, and fits.
            for run in 0..runs {
                let base = self.add_in_run(bounds.host, &sum.scalars, run);
                pointers.push(self.add_in_run(base, &sum.indices, run));
            }
            return Outcome {
                passes,
                pointers,
                host_offset: bounds.host_offset + sum.constant as i32,
                pattern,
                evidence,
                exact,
            };
        }

        let mut tests = SmallVec::new();
        for run in 0..runs {
            let test = self.test_run(sum, stride, bounds, run);
            let pointer = self.b.op(Op::Add, U64, &[bounds.host, test.offset]);
            let is_inside = self.b.op(Op::Lt, U64, &[test.offset, test.limit]);
            passes = self.b.op(Op::And, Bool, &[passes, is_inside]);

            if needs.aligned {
                let is_aligned = self.is_aligned(access, test.offset, pointer);
                passes = self.b.op(Op::And, Bool, &[passes, is_aligned]);
            }
            pointers.push(pointer);
            tests.push(test);
        }

        // The first lane's alignment holds for the others only if they are whole elements apart.
        // In a private array they all have the same address.
        if needs.aligned && index.is_some() && !stride.is_multiple_of(sum.size.into()) {
            passes = self.b.constant(Bool, 0);
        }

        let evidence = Evidence::Runs {
            host: bounds.host,
            len: bounds.len,
            lane_stride: self.lane_stride(access),
            tests,
        };
        Outcome {
            passes,
            pointers,
            host_offset: bounds.host_offset,
            pattern,
            evidence,
            exact,
        }
    }

    /// The runs that need a pointer and a test of their own. One serves if each run starts where the
    /// one before would go on: the whole wave is then the run that the top of this file speaks of.
    pub(super) fn runs_of(&self, sum: &Sum) -> usize {
        let steps_across_wave = |index: &Term| {
            let shape = self.shapes.shape(index.value);
            let across_wave = self.shapes_across_wave;
            across_wave.is_some_and(|shapes| shapes.shape(index.value) == shape)
        };
        if self.is_uniform(&sum.scalars) && sum.indices.iter().all(steps_across_wave) {
            1
        } else {
            self.variant.runs()
        }
    }

    /// The `offset` and the `limit` of one run, as the top of this file defines them.
    pub(super) fn test_run(
        &mut self,
        sum: &Sum,
        stride: u64,
        bounds: Bounds,
        run: usize,
    ) -> RunTest {
        let size = u64::from(sum.size);
        let index = sum.indices.first();

        // Without an index all lanes are at one offset, if in different copies of a private array.
        let run_lanes = self.variant.lanes() / self.runs_of(sum) as u32;
        let span = match index {
            Some(_) => stride * u64::from(run_lanes - 1) + size,
            None => size,
        };

        // The parts that change least go first, so that they can be hoisted.
        let constant = self.b.constant(U64, sum.constant);
        let fixed_offset = self.b.op(Op::Sub, U64, &[constant, bounds.start]);
        let base_offset = self.add_in_run(fixed_offset, &sum.scalars, run);
        let offset = self.add_in_run(base_offset, &sum.indices, run);

        // If a 32-bit index wraps within the run, its lanes are not evenly spaced after all. So the
        // bounds end no later than the element with the greatest index does. A minimum with `len`
        // can only make the test stricter, even if the sum overflows: a negative one gives a limit
        // of 0.
        let mut len = bounds.len;
        if let Some(index) = index
            && index.ty.bits() == 32
            && self.may_wrap(index, stride)
        {
            let to_last_end = index.ty.int_max() * index.scale + size;
            let last_end = self.b.op_with(Op::Add, U64, base_offset, to_last_end);
            len = self.b.op(Op::Min, I64, &[len, last_end]);
        }

        let at_least_span = self.b.op_with(Op::Max, I64, len, span - 1);
        let limit = self.b.op_with(Op::Sub, U64, at_least_span, span - 1);
        RunTest { offset, limit }
    }

    fn may_wrap(&self, index: &Term, stride: u64) -> bool {
        let step = stride / index.scale;
        !self.shapes.range(index.value).never_wraps(index.ty, step)
    }

    /// The service's form of an address with at most one index.
    pub(super) fn exact_in_runs(&mut self, sum: &Sum) -> ExactAddress {
        let runs = if self.is_uniform(&sum.scalars) {
            1
        } else {
            self.variant.runs()
        };
        let bases = (0..runs).map(|run| self.base_in_run(sum, run)).collect();
        self.exact_address(bases, sum.indices.first().copied())
    }

    pub(super) fn exact_address(&mut self, bases: Runs, index: Option<Term>) -> ExactAddress {
        let (index, index_type, scale) = match index {
            Some(term) => (self.lowered(term.value).lanes.clone(), term.ty, term.scale),
            None => (self.b.splat(U32, 0), U32, 0),
        };
        let scale = scale as u32;
        ExactAddress {
            base: Lanes::Runs(bases, 0),
            index,
            form: AddressForm { index_type, scale },
        }
    }

    /// Shows from ranges alone, if it can, that an address which is held in scalars is inside its
    /// array in every lane: no term is negative, and the sum of their maxima leaves room.
    pub(super) fn prove(&self, access: &Access, sum: &Sum) -> Option<Evidence> {
        let len = match access.space {
            Space::Global => return None,
            Space::Kernarg => self.variant.kernarg_bytes,
            Space::Array(array) => self.arrays.layout[array.0 as usize].bytes,
        };

        let greatest = self.greatest_offset(sum)?;
        let fits = greatest + u64::from(sum.size) <= len.into();
        let is_proven = fits && self.switches.take(Optimisation::ProveBounds);
        is_proven.then_some(Evidence::Range { greatest, len })
    }

    /// The most that such an address can be in any lane, if no term can be negative.
    pub(super) fn greatest_offset(&self, sum: &Sum) -> Option<u64> {
        // A walking lane holds varying values in scalars too. Their ranges say nothing of the
        // lanes in which the demand pass has left them undefined.
        if self.walk.is_some() || sum.constant >= MAX_PROVEN_VALUE {
            return None;
        }
        let mut greatest = sum.constant;
        for term in sum.terms() {
            let max = self.shapes.range(term.value).max;
            if max >= MAX_PROVEN_VALUE || term.scale >= MAX_PROVEN_SCALE {
                return None;
            }
            greatest += max * term.scale;
        }
        Some(greatest)
    }
}
