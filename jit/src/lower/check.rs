//! Checks all the addresses of a wave's access at once, and turns them into host pointers.
//!
//! A check may fail for an access that is valid; the service then decides. It must never pass unless every byte
//! that the fast path touches, for inactive lanes too, lies inside the bounds.

use super::Lowering;
use super::address::{Bounds, Sum, Term};
use crate::options::Optimisation;
use crate::plan::*;
use crate::program::AccessShape;
use wavejit_ir::address::MAX_ALLOCATION;
use wavejit_ir::{Access, Cell, Op, Space, Type, Type::*};

/// A load whose check may fail needs room for a wave's worth of its stride, so that is bounded.
const MAX_STRIDE: u64 = 256;

/// An access whose fast path may run if `passes`.
pub struct Checked {
    pub passes: Reg,
    pub pointer: Pointer,
    pub pattern: Pattern,
    /// For the service, the address is `base + index * scale`.
    pub base: Lanes,
    pub index: (Lanes, Type),
    pub scale: u32,
}

impl Checked {
    pub fn shape(&self, cell: Cell) -> AccessShape {
        match self.pattern {
            Pattern::Broadcast => AccessShape::Uniform,
            Pattern::Strided(stride) if stride == cell.size() => AccessShape::Contiguous,
            Pattern::Strided(_) => AccessShape::Strided,
            Pattern::Indexed { .. } => AccessShape::Scattered,
        }
    }
}

/// What a check needs to know beside the address.
#[derive(Clone, Copy)]
pub struct Needs {
    pub writes: bool,
    /// The lanes will be served one at a time, so only one pointer is of use.
    pub one_by_one: bool,
    /// An address that is no multiple of the size must go to the service.
    pub aligned: bool,
}

impl Lowering<'_> {
    pub fn check(&mut self, access: &Access, mut needs: Needs) -> Checked {
        let sum = self.sum_of(access);
        let size = u64::from(access.cell.size());
        // The host's own atomics must never be misaligned, so global memory is always tested.
        if access.space != Space::Global && needs.aligned {
            needs.aligned = !self.is_multiple(&sum, size);
        }

        let lane_stride = u64::from(self.lane_stride(access));
        let stride = match &sum.others[..] {
            [] if lane_stride == 0
                && (self.is_uniform(&sum.scalars) || !needs.writes && !needs.one_by_one) =>
            {
                Some(0)
            }
            _ if needs.one_by_one => None,
            [] if lane_stride != 0
                && self.is_uniform(&sum.scalars)
                && self.variant.lanes() == self.variant.wave_size =>
            {
                Some(lane_stride).filter(|&stride| {
                    stride >= size
                        && (stride <= MAX_STRIDE || needs.writes || self.is_proven(access, &sum))
                })
            }
            [term] if lane_stride == 0 && term.scale <= MAX_STRIDE => {
                (self.shapes.shape(term.value).stride())
                    .and_then(|step| step.checked_mul(term.scale))
                    .filter(|stride| (size..=MAX_STRIDE).contains(stride))
            }
            _ => None,
        };
        let optimisation = if stride == Some(size) {
            Optimisation::Contiguous
        } else {
            Optimisation::Strided
        };
        match stride.filter(|&stride| stride == 0 || self.switches.take(optimisation)) {
            Some(stride) => self.check_runs(access, &sum, stride, needs),
            None => self.check_lanes(access, &sum, needs),
        }
    }

    /// Whether known bits show that `sum` is a multiple of `size`, which is a power of two.
    fn is_multiple(&self, sum: &Sum, size: u64) -> bool {
        let mut terms = sum.scalars.iter().chain(&sum.others);
        sum.constant.is_multiple_of(size)
            && terms.all(|term| {
                let zeros = self.shapes.range(term.value).bits.trailing_zeros();
                zeros + term.scale.trailing_zeros() >= size.trailing_zeros()
            })
    }

    /// Whether ranges show that an address held in scalars is inside its array in every lane.
    fn is_proven(&self, access: &Access, sum: &Sum) -> bool {
        let len = match access.space {
            // Ranges say nothing of a varying value that the demand pass has left undefined in some lanes.
            _ if self.walk.is_some() => return false,
            Space::Global => return false,
            Space::Kernarg => self.variant.kernarg_bytes,
            Space::Array(array) => self.arrays.layout[array.0 as usize].bytes,
        };
        self.range_of(sum)
            .is_some_and(|range| range.max + u64::from(access.cell.size()) <= len.into())
            && self.switches.take(Optimisation::ProveBounds)
    }

    /// Moves `host` to the running wave's copies of a private array.
    fn own_copies(&mut self, access: &Access, host: Reg) -> Reg {
        let bytes = u64::from(self.lane_stride(access)) * u64::from(self.variant.wave_size);
        if bytes == 0 {
            return host;
        }
        let wave = self.b.frame_field(crate::context::frame::WAVE_ID, U32);
        let wave = self.b.op(Op::ToU64, U32, &[wave]);
        let copies = self.b.op_with(Op::Mul, U64, wave, bytes);
        self.b.op(Op::Add, U64, &[host, copies])
    }

    pub fn lane_stride(&self, access: &Access) -> u32 {
        let Space::Array(array) = access.space else {
            return 0;
        };
        self.arrays.layout[array.0 as usize].lane_stride
    }

    /// The sum of the constant and the scalar terms, for each run that differs.
    fn bases(&mut self, sum: &Sum, runs: usize) -> Runs {
        let constant = self.b.constant(U64, sum.constant);
        (0..runs)
            .map(|run| self.add_in_run(constant, &sum.scalars, run))
            .collect()
    }

    /// In each run, the lanes are `stride` bytes apart.
    fn check_runs(&mut self, access: &Access, sum: &Sum, stride: u64, needs: Needs) -> Checked {
        let size = u64::from(access.cell.size());
        let term = sum.others.first().copied();
        let runs = if term.is_none() && self.is_uniform(&sum.scalars) {
            1
        } else {
            self.variant.runs()
        };
        let span = size
            + if term.is_some() {
                stride * u64::from(self.variant.run_lanes() - 1)
            } else {
                0
            };
        let bases = self.bases(sum, runs);
        let bounds = self.bounds(access, needs.writes, |lowering| {
            let points = term.is_some_and(|term| term.ty.bits() == 64);
            lowering.add_in_run(bases[0], if points { &sum.others } else { &[] }, 0)
        });
        let host = self.own_copies(access, bounds.host);
        let mut checked = Checked {
            passes: self.b.constant(Bool, 1),
            pointer: Pointer {
                runs: Runs::new(),
                offset: bounds.host_offset,
                space: Some(access.space),
                via: None,
            },
            pattern: if stride == 0 {
                Pattern::Broadcast
            } else {
                Pattern::Strided(stride as u32)
            },
            base: Lanes::Runs(bases.clone(), 0),
            index: term.map_or((self.b.splat(U32, 0), U32), |term| {
                (self.held(term.value).lanes.clone(), term.ty)
            }),
            scale: term.map_or(0, |term| term.scale as u32),
        };
        if !needs.aligned && self.is_proven(access, sum) {
            checked.pointer.offset += sum.constant as i32;
            for run in 0..runs {
                let start = self.add_in_run(host, &sum.scalars, run);
                checked
                    .pointer
                    .runs
                    .push(self.add_in_run(start, &sum.others, run));
            }
            return checked;
        }
        let constant = self.b.constant(U64, sum.constant);
        for run in 0..runs {
            // The parts that change least go first, so that they can be hoisted.
            let before_start = self.b.op(Op::Sub, U64, &[constant, bounds.start]);
            let base_offset = self.add_in_run(before_start, &sum.scalars, run);
            let offset = self.add_in_run(base_offset, &sum.others, run);
            let mut len = bounds.len;
            if let Some(term) = term.filter(|term| term.ty.bits() == 32)
                && !self
                    .shapes
                    .range(term.value)
                    .never_wraps(term.ty, stride / term.scale)
            {
                // The index must not wrap within the run, so the bounds end where it would.
                let reach = term.ty.int_range().1 as u64 * term.scale + size;
                let wraps_at = self.b.op_with(Op::Add, U64, base_offset, reach);
                len = self.b.op(Op::Min, I64, &[len, wraps_at]);
            }
            let len = self.b.op_with(Op::Max, I64, len, span - 1);
            let starts = self.b.op_with(Op::Sub, U64, len, span - 1);
            checked
                .pointer
                .runs
                .push(self.b.op(Op::Add, U64, &[host, offset]));
            let is_inside = self.b.op(Op::Lt, U64, &[offset, starts]);
            checked.passes = self.b.op(Op::And, Bool, &[checked.passes, is_inside]);
            if needs.aligned {
                checked.passes = self.and_aligned(checked.passes, offset, size);
            }
        }
        checked
    }

    fn and_aligned(&mut self, passes: Reg, offset: Reg, size: u64) -> Reg {
        let excess = self.b.op_with(Op::And, U64, offset, size - 1);
        let is_aligned = self.b.op_with(Op::Eq, U64, excess, 0);
        self.b.op(Op::And, Bool, &[passes, is_aligned])
    }

    /// Each lane has its own address. The greatest index is checked, with those of inactive lanes made 0.
    fn check_lanes(&mut self, access: &Access, sum: &Sum, needs: Needs) -> Checked {
        let size = u64::from(access.cell.size());
        let has_base = self.is_uniform(&sum.scalars);
        let (base, (index, index_type), mut scale, bounds, (first, count, mut indices)) = match &sum
            .others[..]
        {
            &([]
            | [
                Term {
                    ty: I32 | U32,
                    scale: 1..0x1_0000,
                    ..
                },
            ]) if has_base => {
                let base = self.bases(sum, 1)[0];
                let bounds = self.bounds(access, needs.writes, |_| base);
                let (index, ty, scale) = match sum.others.first() {
                    Some(term) => (self.lanes(term.value), term.ty, term.scale),
                    None => (self.b.splat(U32, 0), U32, 1),
                };
                // Indices below 0 are rare when the base is an argument, so they are left to the service.
                let is_argument = sum.constant == 0
                    && matches!(sum.scalars[..], [only] if self.anchors[only.value.index()] == Some(only.value));
                let valid =
                    self.valid_indices(base, (index.clone(), ty), scale, size, bounds, is_argument);
                (Lanes::splat(base), (index, ty), scale, bounds, valid)
            }
            _ => {
                let addresses = self.addresses(access);
                let bounds = self.bounds(access, needs.writes, |lowering| {
                    lowering.in_first_lane(U64, addresses.clone())
                });
                let valid = self.valid_offsets(addresses.clone(), size, bounds);
                (addresses, (self.b.splat(U32, 0), U32), 1, bounds, valid)
            }
        };
        let service_scale = scale as u32;
        if needs.aligned && scale % size != 0 {
            let excess = self.b.lane_op_with(Op::And, U32, indices.clone(), size - 1);
            let choice = [
                self.b.lane_op_with(Op::Eq, U32, excess, 0),
                indices,
                self.b.splat(U32, u64::MAX),
            ];
            indices = self.b.lane_op(Op::Select, U32, &choice);
        }
        indices = self.b.masked(U32, indices, self.mask);
        let greatest = self.b.reduce(Op::Max, U32, 0, indices.clone());
        let greatest = self.b.op(Op::ToU64, U32, &[greatest]);
        let mut passes = self.b.op(Op::Lt, U64, &[greatest, count]);
        if needs.aligned {
            passes = self.and_aligned(passes, first, size);
        }
        if !self.switches.take(Optimisation::Gather) {
            passes = self.b.constant(Bool, 0);
        }
        let host = self.b.op(Op::Add, U64, &[bounds.host, first]);
        let host = self.own_copies(access, host);
        let lane_stride = u64::from(self.lane_stride(access));
        if scale != 1 && (scale != size || lane_stride != 0) {
            indices = self.b.lane_op_with(Op::Mul, U32, indices, scale);
            scale = 1;
        }
        if lane_stride != 0 {
            let own = Lanes::Runs(Runs::from_slice(&[self.b.constant(U32, 0)]), lane_stride);
            indices = self.b.lane_op(Op::Add, U32, &[indices, own]);
            if self.variant.lanes() != self.variant.wave_size {
                indices = self.b.masked(U32, indices, self.mask);
            }
        }
        let pointer = Pointer {
            runs: Runs::from_slice(&[host]),
            offset: bounds.host_offset,
            space: Some(access.space),
            via: None,
        };
        let pattern = self.b.indexed(indices, scale as u32);
        Checked {
            passes,
            pointer,
            pattern,
            base,
            index: (index, index_type),
            scale: service_scale,
        }
    }

    /// The offset that the least valid index gives, the number of valid ones, and each lane's, counted from it.
    fn valid_indices(
        &mut self,
        base: Reg,
        (index, ty): (Lanes, Type),
        scale: u64,
        size: u64,
        bounds: Bounds,
        from_zero: bool,
    ) -> (Reg, Reg, Lanes) {
        let (min, max) = ty.int_range();
        let b = &mut self.b;
        let base_offset = b.op(Op::Sub, U64, &[base, bounds.start]);
        // Further than this, no index is valid, and the arithmetic below could overflow.
        let far = MAX_ALLOCATION << 16;
        let raised = b.op_with(Op::Max, I64, base_offset, far.wrapping_neg());
        let base_offset = b.op_with(Op::Min, I64, raised, far);
        let floor = |b: &mut builder::Builder, bytes: Reg| {
            if scale.is_power_of_two() {
                return b.op_with(Op::Shr, I64, bytes, scale.trailing_zeros().into());
            }
            let steps = (2 * far).div_ceil(scale);
            let positive = b.op_with(Op::Add, U64, bytes, steps * scale);
            let quotient = b.op_with(Op::Div, U64, positive, scale);
            b.op_with(Op::Sub, U64, quotient, steps)
        };
        let below = floor(b, base_offset);
        let least = b.op(Op::Neg, U64, &[below]);
        let least = if from_zero {
            b.constant(U64, 0)
        } else {
            b.op_with(Op::Max, I64, least, min as u64)
        };
        let last = b.op_with(Op::Sub, U64, bounds.len, size);
        let room = b.op(Op::Sub, U64, &[last, base_offset]);
        let greatest = floor(b, room);
        let greatest = b.op_with(Op::Min, I64, greatest, max as u64);
        let between = b.op(Op::Sub, U64, &[greatest, least]);
        let count = b.op_with(Op::Add, U64, between, 1);
        let count = b.op_with(Op::Max, I64, count, 0);
        // All ones marks a bad index, and one that is multiplied out must still fit.
        let count = b.op_with(
            Op::Min,
            I64,
            count,
            u64::from(u32::MAX) / if scale == size { 1 } else { scale },
        );
        let skipped = b.op_with(Op::Mul, U64, least, scale);
        let first = b.op(Op::Add, U64, &[base_offset, skipped]);
        let none = b.constant(U64, 0);
        let starts_outside = b.op(Op::Lt, I64, &[first, none]);
        let count = b.op(Op::Select, U64, &[starts_outside, none, count]);
        let least = b.op(Op::ToU32, U64, &[least]);
        let indices = if b.bits(least) == Some(0) {
            index
        } else {
            b.lane_op(Op::Sub, U32, &[index, Lanes::splat(least)])
        };
        (first, count, indices)
    }

    /// As [`Self::valid_indices`], for whole addresses and a scale of 1.
    fn valid_offsets(&mut self, addresses: Lanes, size: u64, bounds: Bounds) -> (Reg, Reg, Lanes) {
        let b = &mut self.b;
        let count = b.op_with(Op::Sub, U64, bounds.len, size - 1);
        let count = b.op_with(Op::Max, I64, count, 0);
        let count = b.op_with(Op::Min, I64, count, u32::MAX.into());
        // A window starts at a multiple of 2^32.
        let start = b.op(Op::High, U64, &[bounds.start]);
        let [low, high] = [Op::ToU32, Op::High]
            .map(|half| b.lane_op(half, U64, std::slice::from_ref(&addresses)));
        let choice = [
            b.lane_op(Op::Eq, U32, &[high, Lanes::splat(start)]),
            low,
            b.splat(U32, u64::MAX),
        ];
        (
            b.constant(U64, 0),
            count,
            b.lane_op(Op::Select, U32, &choice),
        )
    }

    /// The whole address in each lane.
    fn addresses(&mut self, access: &Access) -> Lanes {
        let base = access.base.map(|base| self.lanes(base));
        let Some((index, ty)) = access.index else {
            return base.unwrap_or_else(|| self.b.splat(U64, 0));
        };
        let mut offsets = self.lanes(index);
        if ty.bits() == 32 {
            offsets = self.b.lane_op(Op::ToU64, ty, &[offsets]);
        }
        offsets = match access.scale {
            scale if scale.is_power_of_two() => {
                self.b
                    .lane_op_with(Op::Shl, U64, offsets, scale.trailing_zeros().into())
            }
            scale => self.b.lane_op_with(Op::Mul, U64, offsets, scale.into()),
        };
        base.map_or(offsets.clone(), |base| {
            self.b.lane_op(Op::Add, U64, &[base, offsets])
        })
    }
}
