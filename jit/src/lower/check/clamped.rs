//! An access to a group array that the tests around it prove, though only for its active lanes.
//!
//! ```text
//! if id < half { a[id] += a[id + half] }          with half <= 128, in an array of 256
//! ```
//!
//! No active lane faults, so nothing is tested and the service is never called. But a run of idle
//! lanes may point anywhere, so each run's pointer is clamped. Say that every active lane's offset
//! is in `least..=greatest`, and that a run's last lane is `reach` bytes past its first. A run with
//! an active lane then starts in `least - reach..=greatest`, and so this leaves it where it is:
//!
//! ```text
//! least - reach + min(offset - (least - reach), greatest - least + reach)       unsigned, in 32 bits
//! ```
//!
//! Whatever `offset` is, even if the ranges are wrong, all lanes then lie within `reach` of the
//! array. That is at most [`IDLE_REACH`], so it is the thread's own memory, as in `active`.

use super::runs::{MAX_PROVEN_SCALE, MAX_PROVEN_VALUE};
use super::{Outcome, pattern_of};
use crate::analysis::range::narrowing::Narrowing;
use crate::context::IDLE_REACH;
use crate::lower::Lowering;
use crate::lower::address::Sum;
use crate::options::Optimisation;
use crate::plan::*;
use wavejit_ir::{Access, Op, Space, Type::*};

/// What the terms of an address add up to in the active lanes, without its constant.
struct TermsRange {
    least: u64,
    greatest: u64,
}

impl Lowering<'_> {
    /// The lanes of each run are `stride` bytes apart. The service would be given `exact`.
    pub(super) fn clamp_if_proven(
        &mut self,
        access: &Access,
        sum: &Sum,
        exact: &Sum,
        stride: u64,
    ) -> Option<Outcome> {
        let Space::Array(array) = access.space else {
            return None;
        };
        let runs = self.runs_within_reach(sum, stride)?;
        if self.is_private(access) || self.walk.is_some() {
            return None;
        }

        let layout = self.arrays.layout[array.0 as usize];
        let terms = self.range_of_terms(sum)?;
        let constant = i64::from(i32::try_from(sum.constant as i64).ok()?);
        let least = constant + terms.least as i64;
        let end = constant + terms.greatest as i64 + i64::from(sum.size);
        if least < 0 || end > layout.bytes.into() || !self.switches.take(Optimisation::ProveBounds)
        {
            return None;
        }

        // The constant cancels out of the clamp, so neighbouring accesses share their pointers.
        let reach = stride * u64::from(self.variant.lanes() / runs as u32 - 1);
        let mut pointers = Runs::new();
        for run in 0..runs {
            let offset = self.terms_in_32_bits(sum, run);
            let b = &mut self.b;
            let distance = b.op_with(Op::Add, U32, offset, reach.wrapping_sub(terms.least));
            let greatest_distance = terms.greatest - terms.least + reach;
            let clamped = b.op_with(Op::Min, U32, distance, greatest_distance);
            let clamped = b.op(Op::ToU64, U32, &[clamped]);
            pointers.push(b.op(Op::Add, U64, &[Reg::CONTEXT, clamped]));
        }

        let start = self.arrays.start + layout.start as u32;
        Some(Outcome {
            passes: self.b.constant(Bool, 1),
            pointers,
            host_offset: (i64::from(start) + least - reach as i64) as i32,
            pattern: pattern_of(stride),
            evidence: Evidence::Clamped {
                start,
                len: layout.bytes,
            },
            exact: self.exact_in_runs(exact),
        })
    }

    /// The fewest runs in which no lane is more than [`IDLE_REACH`] from another.
    pub(super) fn runs_within_reach(&self, sum: &Sum, stride: u64) -> Option<usize> {
        let run_bytes = |runs: usize| stride * u64::from(self.variant.lanes() / runs as u32);
        let choices = [self.runs_of(sum), self.variant.runs()];
        choices
            .into_iter()
            .find(|&runs| run_bytes(runs) <= IDLE_REACH.into())
    }

    fn range_of_terms(&self, sum: &Sum) -> Option<TermsRange> {
        let narrowing = Narrowing::by(&self.passed_tests, self.index, &self.shapes);
        let (mut least, mut greatest) = (0, 0);
        for term in sum.terms() {
            let range = narrowing.range(term.value);
            if range.max >= MAX_PROVEN_VALUE || term.scale >= MAX_PROVEN_SCALE {
                return None;
            }
            least += range.min * term.scale;
            greatest += range.max * term.scale;
        }
        Some(TermsRange { least, greatest })
    }

    /// The sum of the terms in a run's first lane, modulo 2^32. In that arithmetic the lanes are
    /// evenly spaced even where an index wraps.
    fn terms_in_32_bits(&mut self, sum: &Sum, run: usize) -> Reg {
        let mut total = self.b.constant(U32, 0);
        for term in sum.terms() {
            let mut value = self.in_run(term.value, run);
            if term.ty.bits() == 64 {
                value = self.b.op(Op::ToU32, U64, &[value]);
            }
            let scaled = self.b.op_with(Op::Mul, U32, value, term.scale);
            total = self.b.op(Op::Add, U32, &[total, scaled]);
        }
        total
    }
}
