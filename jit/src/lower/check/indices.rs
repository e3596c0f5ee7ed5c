//! The check for an access in which each lane has an address of its own.
//!
//! Each address is turned into a 32-bit index, counted from the first valid element, so that the
//! valid indices are those below some `count`. Inactive lanes get index 0. One reduction then
//! finds the greatest index, and the test is `greatest < count`.
//!
//! [`indices_from_base`] and [`indices_from_addresses`] are the two ways to get [`Indices`], and
//! each says why its promise holds.

use super::{ExactAddress, Needs, Outcome};
use crate::lower::Lowering;
use crate::lower::address::{Bounds, Sum, Term};
use crate::options::Optimisation;
use crate::plan::builder::Builder;
use crate::plan::*;
use wavejit_ir::address::MAX_ALLOCATION;
use wavejit_ir::{Access, Op, Type, Type::*};

/// The scale of a 32-bit index is below this, so the index reaches less than 2^48 bytes.
const MAX_SCALE: u64 = 1 << 16;
/// From a base this far from the bounds, 2^51 bytes, no such index reaches them.
const FAR: u64 = MAX_ALLOCATION << 16;
const _: () = assert!(FAR > (MAX_SCALE << 32) + MAX_ALLOCATION && FAR < 1 << 60);

/// An index that is never below a count, since no count is greater.
const INVALID: u64 = u32::MAX as u64;

/// The lanes' addresses as indices. For every `i < count`:
///
/// - the element at offset `first + i * scale` lies inside the bounds;
/// - a lane whose index is `i` means that element;
/// - `i * scale` fits in 32 bits, unless `scale` is the element's size.
struct Indices {
    first: Reg,
    count: Reg,
    scale: u64,
    lanes: Lanes,
}

/// An address as `base + index * scale`, with one base for all lanes and a 32-bit index.
pub struct IndexedAddress {
    pub base: Reg,
    pub index: Lanes,
    pub index_type: Type,
    pub scale: u64,
    /// Indices below 0 may be left to the service.
    is_rarely_negative: bool,
}

impl Lowering<'_> {
    pub(super) fn check_indices(&mut self, access: &Access, sum: &Sum, needs: Needs) -> Outcome {
        if let Some(outcome) = self.prove_indices(access, sum, needs) {
            return outcome;
        }
        if !needs.writes
            && !needs.one_by_one
            && let Some(lookup) = self.as_lookup(access, sum)
        {
            return self.check_lookup(access, sum, lookup);
        }
        let size = u64::from(access.cell.size());

        let (bounds, valid, exact);
        if let Some(address) = self.as_indexed(sum) {
            bounds = self.bounds(access, needs.writes, |_| address.base);
            valid = indices_from_base(&mut self.b, &address, size, bounds);
            exact = ExactAddress {
                base: Lanes::splat(address.base),
                index: address.index,
                form: AddressForm {
                    index_type: address.index_type,
                    scale: address.scale as u32,
                },
            };
        } else {
            let addresses = self.whole_addresses(access);
            bounds = self.bounds(access, needs.writes, |lowering| {
                lowering.in_first_lane(U64, addresses.clone())
            });
            valid = indices_from_addresses(&mut self.b, &addresses, size, bounds);
            exact = ExactAddress {
                base: addresses,
                index: self.b.splat(U32, 0),
                form: AddressForm {
                    index_type: U32,
                    scale: 1,
                },
            };
        }

        // A lane is aligned if the first element is, and it lies whole elements further on.
        let mut indices = valid.lanes;
        if needs.aligned && !valid.scale.is_multiple_of(size) {
            let excess = self.b.lane_op_with(Op::And, U32, indices.clone(), size - 1);
            let is_multiple = self.b.lane_op_with(Op::Eq, U32, excess, 0);
            indices = invalid_unless(&mut self.b, is_multiple, indices);
        }

        // Index 0 is valid whenever the test passes, even if no lane is active.
        indices = self.b.masked(U32, indices, self.mask);

        // The access goes on from the very slot that is tested.
        indices = Lanes::Slot(self.b.stored(U32, indices));
        let greatest = self.b.reduce(Op::Max, U32, 0, indices.clone());
        let greatest = self.b.op(Op::ToU64, U32, &[greatest]);
        let count = valid.count;
        let mut passes = self.b.op(Op::Lt, U64, &[greatest, count]);

        let pointer = self.b.op(Op::Add, U64, &[bounds.host, valid.first]);
        if needs.aligned {
            let is_aligned = self.is_aligned(access, valid.first, pointer);
            passes = self.b.op(Op::And, Bool, &[passes, is_aligned]);
        }
        if !self.switches.take(Optimisation::Gather) {
            passes = self.b.constant(Bool, 0);
        }

        let (pointer, pattern) = match self.interleaving(access) {
            Some(interleaving) => {
                let offsets =
                    self.offsets_in_rows(access, interleaving, valid.first, indices, valid.scale);
                (bounds.host, self.indexed_pattern(access, offsets, 1))
            }
            None => (pointer, self.indexed_pattern(access, indices, valid.scale)),
        };
        Outcome {
            passes,
            pointers: Runs::from_slice(&[self.in_own_wave(access, pointer)]),
            host_offset: bounds.host_offset,
            pattern,
            evidence: Evidence::Indices { greatest, count },
            exact,
        }
    }

    /// Ranges hold in the active lanes, and an atomic update of a group array serves no others. So
    /// they can prove it, as that of a histogram's bin, although its index varies.
    fn prove_indices(&mut self, access: &Access, sum: &Sum, needs: Needs) -> Option<Outcome> {
        let [index] = sum.indices[..] else {
            return None;
        };
        let applies = needs.one_by_one
            && !needs.aligned
            && !self.is_private(access)
            && index.ty.bits() == 32
            && self.is_uniform(&sum.scalars);
        if !applies {
            return None;
        }
        let evidence = self.prove(access, sum)?;

        // An array's bounds start at 0, and the index times its scale is less than their length.
        let bounds = self.bounds(access, needs.writes, |_| Reg::CONTEXT);
        let pointer = self.add_in_run(bounds.host, &sum.scalars, 0);
        let indices = self.lanes(index.value);
        Some(Outcome {
            passes: self.b.constant(Bool, 1),
            pointers: Runs::from_slice(&[pointer]),
            host_offset: bounds.host_offset + sum.constant as i32,
            pattern: self.indexed_pattern(access, indices, index.scale),
            evidence,
            exact: self.exact_in_runs(sum),
        })
    }

    /// The pattern that finds each lane's element from its checked index.
    fn indexed_pattern(&mut self, access: &Access, mut indices: Lanes, mut scale: u64) -> Pattern {
        let size = u64::from(access.cell.size());
        let lane_stride = u64::from(self.lane_stride(access));

        // A pattern scales by 1 or by the element's size. Anything else is multiplied out, as are
        // the indices of a private array, which is small, so that bytes can be added to them.
        if scale != 1 && (scale != size || lane_stride != 0) {
            indices = self.b.lane_op_with(Op::Mul, U32, indices, scale);
            scale = 1;
        }

        if lane_stride != 0 {
            // This adds `lane * lane_stride`. A wave's copies have at most 2^7 * 2^18 bytes.
            let zero = self.b.constant(U32, 0);
            let own_copies = Lanes::Runs(Runs::from_slice(&[zero]), lane_stride);
            indices = self.b.lane_op(Op::Add, U32, &[indices, own_copies]);

            // Padding lanes have no copy, so they go to that of lane 0.
            if self.variant.lanes() != self.variant.wave_size {
                indices = self.b.masked(U32, indices, self.mask);
            }
        }
        self.b.indexed(indices, scale as u32)
    }

    pub fn as_indexed(&mut self, sum: &Sum) -> Option<IndexedAddress> {
        let is_small = |term: &Term| term.ty.bits() == 32 && (1..MAX_SCALE).contains(&term.scale);
        if sum.indices.len() > 1
            || !sum.indices.iter().all(is_small)
            || !self.is_uniform(&sum.scalars)
        {
            return None;
        }

        let base = self.base_in_run(sum, 0);
        let (index, index_type, scale) = match sum.indices.first() {
            Some(term) => (self.lanes(term.value), term.ty, term.scale),
            None => (self.b.splat(U32, 0), U32, 1),
        };

        // A buffer argument usually points at the start of its buffer.
        let is_argument = match sum.scalars[..] {
            [only] => sum.constant == 0 && self.anchors.of(only.value) == Some(only.value),
            _ => false,
        };
        Some(IndexedAddress {
            base,
            index,
            index_type,
            scale,
            is_rarely_negative: is_argument,
        })
    }

    /// The whole 64-bit address in each lane.
    pub fn whole_addresses(&mut self, access: &Access) -> Lanes {
        let base = access.base.map(|base| self.lanes(base));
        let Some((index, ty)) = access.index else {
            return base.unwrap_or_else(|| self.b.splat(U64, 0));
        };

        let mut index = self.lanes(index);
        if ty.bits() == 32 {
            index = self.b.lane_op(Op::ToU64, ty, &[index]);
        }
        let scale = u64::from(access.scale);
        let offsets = if scale.is_power_of_two() {
            self.b
                .lane_op_with(Op::Shl, U64, index, scale.ilog2().into())
        } else {
            self.b.lane_op_with(Op::Mul, U64, index, scale)
        };

        match base {
            Some(base) => self.b.lane_op(Op::Add, U64, &[base, offsets]),
            None => offsets,
        }
    }
}

/// With `offset = base - start`, the element at index `i` is inside the bounds just if
///
/// ```text
/// 0 <= offset + i * scale <= len - size
/// ```
///
/// that is, if `least <= i <= greatest`, where
///
/// ```text
/// least    = -floor(offset / scale)
/// greatest =  floor((len - size - offset) / scale)
/// ```
///
/// Both are then cut to the range of the index's type, in which `i - least`, modulo 2^32, is
/// below `greatest - least + 1` for just those `i`. Raising `least` or lowering the count only
/// leaves more to the service.
///
/// All this is in signed 64-bit arithmetic. Nothing overflows, since `|offset| <= FAR`,
/// `len <= MAX_ALLOCATION`, and no value is much more than twice `FAR`.
fn indices_from_base(
    b: &mut Builder,
    address: &IndexedAddress,
    size: u64,
    bounds: Bounds,
) -> Indices {
    let scale = address.scale;
    let (type_min, type_max) = address.index_type.int_range();
    let zero = b.constant(U64, 0);

    // No index is valid at a distance of `FAR` or more, so clamping changes no answer: `greatest`
    // is then below the index's type, or `least` above it, or `first` negative.
    let offset = b.op(Op::Sub, U64, &[address.base, bounds.start]);
    let offset = b.op_with(Op::Max, I64, offset, FAR.wrapping_neg());
    let offset = b.op_with(Op::Min, I64, offset, FAR);

    let least = if address.is_rarely_negative {
        zero
    } else {
        let before_base = floor_div(b, offset, scale);
        let least = b.op(Op::Neg, U64, &[before_base]);
        b.op_with(Op::Max, I64, least, type_min as u64)
    };

    let last_offset = b.op_with(Op::Sub, U64, bounds.len, size);
    let room = b.op(Op::Sub, U64, &[last_offset, offset]);
    let greatest = floor_div(b, room, scale);
    let greatest = b.op_with(Op::Min, I64, greatest, type_max as u64);

    // The count must leave out `INVALID`, and any index that would not fit once it is scaled.
    let max_count = if scale == size {
        INVALID
    } else {
        INVALID / scale
    };
    let between = b.op(Op::Sub, U64, &[greatest, least]);
    let count = b.op_with(Op::Add, U64, between, 1);
    let count = b.op_with(Op::Max, I64, count, 0);
    let count = b.op_with(Op::Min, I64, count, max_count);

    // Where `least` was taken to be 0, its element may lie before the start. Then none is valid.
    let skipped = b.op_with(Op::Mul, U64, least, scale);
    let first = b.op(Op::Add, U64, &[offset, skipped]);
    let starts_outside = b.op(Op::Lt, I64, &[first, zero]);
    let count = b.op(Op::Select, U64, &[starts_outside, zero, count]);

    let least = b.op(Op::ToU32, U64, &[least]);
    Indices {
        first,
        count,
        scale,
        lanes: counted_from(b, least, address.index.clone()),
    }
}

/// `floor(bytes / scale)`, for a signed `bytes` that is within `2 * FAR` of 0.
fn floor_div(b: &mut Builder, bytes: Reg, scale: u64) -> Reg {
    if scale.is_power_of_two() {
        return b.op_with(Op::Shr, I64, bytes, scale.ilog2().into());
    }
    // Unsigned division rounds down, so add a multiple of `scale` that leaves nothing negative.
    let bias = (2 * FAR).div_ceil(scale);
    let positive = b.op_with(Op::Add, U64, bytes, bias * scale);
    let quotient = b.op_with(Op::Div, U64, positive, scale);
    b.op_with(Op::Sub, U64, quotient, bias)
}

/// Makes indices, with a scale of 1, from whole addresses, in 32-bit halves since vectors compare
/// those best. A lane is valid if
///
/// ```text
/// high(address) == high(start)   and   low(address) - low(start) < count, modulo 2^32
/// count = min(len - size + 1, 2^32 - 1 - low(start)), or 0 if that is negative
/// ```
///
/// An address below `start` wraps to an index of at least `2^32 - low(start)`, which is past
/// `count`. For any other, the index is `address - start`, and at most `len - size`. Addresses past
/// the next multiple of 2^32 are left to the service.
fn indices_from_addresses(
    b: &mut Builder,
    addresses: &Lanes,
    size: u64,
    bounds: Bounds,
) -> Indices {
    let start_low = b.op(Op::ToU32, U64, &[bounds.start]);
    let start_high = b.op(Op::High, U64, &[bounds.start]);

    let max_count = b.op(Op::Not, U32, &[start_low]);
    let max_count = b.op(Op::ToU64, U32, &[max_count]);
    let count = b.op_with(Op::Sub, U64, bounds.len, size - 1);
    let count = b.op_with(Op::Max, I64, count, 0);
    let count = b.op(Op::Min, I64, &[count, max_count]);

    let addresses = std::slice::from_ref(addresses);
    let low = b.lane_op(Op::ToU32, U64, addresses);
    let high = b.lane_op(Op::High, U64, addresses);
    let is_near = b.lane_op(Op::Eq, U32, &[high, Lanes::splat(start_high)]);
    let offsets = counted_from(b, start_low, low);
    Indices {
        first: b.constant(U64, 0),
        count,
        scale: 1,
        lanes: invalid_unless(b, is_near, offsets),
    }
}

/// `indices - least`, modulo 2^32.
fn counted_from(b: &mut Builder, least: Reg, indices: Lanes) -> Lanes {
    if b.bits(least) == Some(0) {
        return indices;
    }
    b.lane_op(Op::Sub, U32, &[indices, Lanes::splat(least)])
}

fn invalid_unless(b: &mut Builder, is_valid: Lanes, indices: Lanes) -> Lanes {
    let invalid = b.splat(U32, INVALID);
    b.lane_op(Op::Select, U32, &[is_valid, indices, invalid])
}
