//! Checks all the addresses of a wave's access at once, and turns them into host pointers.
//!
//! A check may fail for an access that is valid; the service then decides. It must never pass
//! unless every byte that the fast path touches, for inactive lanes too, lies inside the bounds.
//! Only `active` and `clamped` let inactive lanes go a little further, into the thread's own memory.
//!
//! An access gets there in four steps:
//!
//! 1. `address` takes its address apart, and `window` finds the [`Bounds`] that it aims at.
//! 2. This file chooses between the two kinds of check. A *run* is the lanes of a wave that lie in
//!    one row of the workgroup, often all of them. Where the lanes of a run are evenly spaced,
//!    `runs` tests one scalar for each run, or proves the access from ranges, and `neighbours`
//!    share one test. Otherwise `indices`
//!    tests the greatest of the lanes' indices, unless ranges prove a look-up in a `table`, or a
//!    routine makes the access (`scattered`).
//! 3. `memory` makes the access, with the service behind it.
//! 4. `plan::verify` ties the access to the [`Check`] that this file has recorded.
//!
//! [`Bounds`]: super::address::Bounds

mod active;
mod clamped;
mod indices;
mod interleaved;
mod neighbours;
mod runs;
mod table;

pub use neighbours::{Neighbours, ends_straight_code};

use super::Lowering;
use super::address::{Sum, Term};
use crate::context::frame;
use crate::options::Optimisation;
use crate::plan::*;
use crate::program::AccessShape;
use wavejit_ir::{Access, Op, Space, Type::*};

/// A load whose check may fail needs room for a wave's worth of its stride, so that is bounded.
pub const MAX_STRIDE: u64 = 256;

/// What a check needs to know beside the address.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub writes: bool,
    /// The lanes will be served one at a time, so a pointer for each run is of no use.
    pub one_by_one: bool,
    /// An address that is no multiple of the size must go to the service. Only atomics ask for
    /// this, and they go `one_by_one`.
    pub aligned: bool,
}

/// An access's address as the service takes it: `base + index * scale`.
pub struct ExactAddress {
    pub base: Lanes,
    pub index: Lanes,
    pub form: AddressForm,
}

/// An access whose fast path may run if `passes`. The first fields are those of its [`Check`].
pub struct Checked {
    pub passes: Reg,
    pub pointer: Pointer,
    pub pattern: Pattern,
    pub mask: Option<Reg>,
    pub exact: ExactAddress,
}

impl Checked {
    /// Each lane touches `size` bytes.
    pub fn shape(&self, size: u32) -> AccessShape {
        match self.pattern {
            Pattern::Broadcast => AccessShape::Uniform,
            Pattern::Strided(stride) if stride == size => AccessShape::Contiguous,
            Pattern::Strided(_) => AccessShape::Strided,
            Pattern::Indexed { .. } => AccessShape::Scattered,
        }
    }
}

/// What either kind of check works out.
struct Outcome {
    passes: Reg,
    /// The host address of each run, or of index 0, is one of these plus `host_offset`.
    pointers: Runs,
    host_offset: i32,
    pattern: Pattern,
    evidence: Evidence,
    exact: ExactAddress,
}

fn pattern_of(stride: u64) -> Pattern {
    match stride {
        0 => Pattern::Broadcast,
        _ => Pattern::Strided(stride as u32),
    }
}

impl Lowering<'_> {
    pub fn check(&mut self, access: &Access, sum: &Sum, mut needs: Needs) -> Checked {
        let size = sum.size;

        // In an interleaved array, a misaligned element may lie in two rows.
        let interleaving = self.interleaving(access);
        needs.aligned |= interleaving.is_some();

        // The host's own atomics must never be misaligned, so global memory is always tested.
        if needs.aligned && access.space != Space::Global {
            needs.aligned = !self.is_multiple(sum, size.into());
        }

        let outcome = match self.even_stride(access, sum, needs) {
            Some(stride) if self.may_use_stride(stride, size.into()) => match interleaving {
                Some(interleaving) => self.check_row(access, sum, interleaving, needs),
                None => self.check_evenly_spaced(access, sum, stride, needs),
            },
            _ => self.check_indices(access, sum, needs),
        };
        self.record(access, size, needs, outcome)
    }

    /// The cheapest check for an access whose lanes are `stride` bytes apart in each run.
    fn check_evenly_spaced(
        &mut self,
        access: &Access,
        sum: &Sum,
        stride: u64,
        needs: Needs,
    ) -> Outcome {
        if needs.aligned || self.prove(access, sum).is_some() {
            return self.check_runs(access, sum, stride, needs);
        }

        let apart = self.with_constants_apart(access, sum);
        if let Some(outcome) = self.clamp_if_proven(access, &apart, sum, stride) {
            return outcome;
        }
        if let Some(outcome) = self.check_with_neighbours(access, &apart, sum, stride, needs) {
            return outcome;
        }
        self.test_evenly_spaced(access, sum, stride, needs)
    }

    fn test_evenly_spaced(
        &mut self,
        access: &Access,
        sum: &Sum,
        stride: u64,
        needs: Needs,
    ) -> Outcome {
        match self.runs_if_sparing_idle_lanes(access, sum, stride) {
            Some(runs) => self.check_active_lanes(access, sum, stride, runs),
            None => self.check_runs(access, sum, stride, needs),
        }
    }

    /// Adds the check to the plan, for `size` bytes in each lane.
    fn record(&mut self, access: &Access, size: u32, needs: Needs, outcome: Outcome) -> Checked {
        let pointer = Pointer {
            runs: outcome.pointers,
            offset: outcome.host_offset,
            origin: Origin::Checked {
                check: self.b.next_check(),
                space: access.space,
                is_private: self.is_private(access),
                spare: None,
                lane: None,
            },
        };
        let mask = (self.mask != self.b.all_lanes()).then_some(self.mask);
        self.b.add_check(Check {
            passes: outcome.passes,
            pointer: pointer.clone(),
            pattern: outcome.pattern,
            size,
            writes: needs.writes,
            mask,
            evidence: outcome.evidence,
        });
        Checked {
            passes: outcome.passes,
            pointer,
            pattern: outcome.pattern,
            mask,
            exact: outcome.exact,
        }
    }

    /// The stride that [`Self::check`] would find, or `None` if the access is scattered.
    pub fn stride_of(&self, access: &Access, sum: &Sum, needs: Needs) -> Option<u64> {
        // A wide access may need either switch.
        let may_step = self.switches.allows(Optimisation::Contiguous)
            && self.switches.allows(Optimisation::Strided);
        let stride = self.even_stride(access, sum, needs)?;
        (stride == 0 || may_step).then_some(stride)
    }

    /// The bytes from each lane's element to the next in its run, if those are constant and the
    /// fast path can use them. Elements are then either the same or do not overlap.
    fn even_stride(&self, access: &Access, sum: &Sum, needs: Needs) -> Option<u64> {
        let size = u64::from(sum.size);
        let lane_stride = u64::from(self.lane_stride(access));
        let is_uniform = self.is_uniform(&sum.scalars);

        // One address for the whole wave; for a plain load, one for each run will do.
        if sum.indices.is_empty() && lane_stride == 0 {
            let is_plain_load = !needs.writes && !needs.one_by_one;
            return (is_uniform || is_plain_load).then_some(0);
        }
        if needs.one_by_one {
            return None;
        }

        match sum.indices[..] {
            // Each lane is at the same offset of its own private array. The lanes that only pad a
            // wave to whole vectors have none. A store or a proven load needs no spare slot, so
            // its stride may be any.
            [] => {
                let applies = is_uniform
                    && self.variant.lanes() == self.variant.wave_size
                    && lane_stride >= size
                    && (lane_stride <= MAX_STRIDE
                        || needs.writes
                        || self.prove(access, sum).is_some());
                applies.then_some(lane_stride)
            }
            [index] if lane_stride == 0 && index.scale <= MAX_STRIDE => {
                let step = self.shapes.shape(index.value).stride()?;
                let stride = step.checked_mul(index.scale)?;
                (size..=MAX_STRIDE).contains(&stride).then_some(stride)
            }
            _ => None,
        }
    }

    fn may_use_stride(&self, stride: u64, size: u64) -> bool {
        if stride == 0 {
            true
        } else if stride == size {
            self.switches.take(Optimisation::Contiguous)
        } else {
            self.switches.take(Optimisation::Strided)
        }
    }

    /// Whether known bits show that `sum` is a multiple of `size`, which is a power of two.
    fn is_multiple(&self, sum: &Sum, size: u64) -> bool {
        sum.constant.is_multiple_of(size) && sum.terms().all(|term| self.is_multiple_of(term, size))
    }

    pub fn is_multiple_of(&self, term: &Term, size: u64) -> bool {
        let zeros = self.shapes.range(term.value).bits.trailing_zeros();
        zeros + term.scale.trailing_zeros() >= size.trailing_zeros()
    }

    /// The bytes from one lane's element of a private array to the next lane's; 0 for any other
    /// memory.
    pub fn lane_stride(&self, access: &Access) -> u32 {
        match self.interleaving(access) {
            Some(interleaving) => interleaving.unit,
            None => self.copy_bytes(access),
        }
    }

    /// The room that each lane's copy of a private array takes; 0 for any other memory.
    fn copy_bytes(&self, access: &Access) -> u32 {
        match access.space {
            Space::Array(array) => self.arrays.layout[array.0 as usize].lane_stride,
            Space::Global | Space::Kernarg => 0,
        }
    }

    /// Moves `host` from the first wave's copies of a private array to the running wave's.
    fn in_own_wave(&mut self, access: &Access, host: Reg) -> Reg {
        let wave_bytes = u64::from(self.copy_bytes(access)) * u64::from(self.variant.wave_size);
        if wave_bytes == 0 {
            return host;
        }
        let wave = self.b.frame_field(frame::WAVE_ID, U32);
        let wave = self.b.op(Op::ToU64, U32, &[wave]);
        let earlier_waves = self.b.op_with(Op::Mul, U64, wave, wave_bytes);
        self.b.op(Op::Add, U64, &[host, earlier_waves])
    }

    /// The constant and the scalar terms of an address, in one run.
    pub fn base_in_run(&mut self, sum: &Sum, run: usize) -> Reg {
        let constant = self.b.constant(U64, sum.constant);
        self.add_in_run(constant, &sum.scalars, run)
    }

    /// Whether the address that lies `offset` bytes into its bounds, and at `host` in the host's
    /// memory, is a multiple of the access's size.
    fn is_aligned(&mut self, access: &Access, offset: Reg, host: Reg) -> Reg {
        // A buffer may start anywhere, but its host addresses are as aligned as its own. In any
        // other space, an address is an offset.
        let address = match access.space {
            Space::Global => host,
            Space::Array(_) | Space::Kernarg => offset,
        };
        let low_bits = u64::from(access.cell.size()) - 1;
        let excess = self.b.op_with(Op::And, U64, address, low_bits);
        self.b.op_with(Op::Eq, U64, excess, 0)
    }
}
