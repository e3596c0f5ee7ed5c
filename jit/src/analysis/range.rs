//! The range and the known bits of integers.
//!
//! **Lattice.** An unsigned interval `min..=max`, together with a mask of the bits that may be set.
//! A constant is at the bottom, and [`ValueRange::any`] at the top. Signed values are described by
//! their bits.
//!
//! **Invariant.** The value lies in the interval and has no bit outside the mask. A value has one
//! range, whichever tests its lanes have passed. For a value held in scalars it therefore holds in
//! every lane of every run, active or not, and bounds checks may rely on it. For a varying value it
//! holds only in active lanes, as do the ranges of [`narrowing`].

pub mod narrowing;

use crate::variant::Variant;
use wavejit_ir::{Cell, Op, Query, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueRange {
    pub min: u64,
    pub max: u64,
    /// The bits that may be set. The others are known to be zero.
    pub bits: u64,
}

/// Every bit up to the highest one of `value`.
fn bits_up_to(value: u64) -> u64 {
    u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0)
}

/// Every bit but the lowest `zeros`.
fn bits_above(zeros: u32) -> u64 {
    u64::MAX.checked_shl(zeros).unwrap_or(0)
}

impl ValueRange {
    /// Lets the interval and the mask tighten each other.
    fn new(min: u64, max: u64, bits: u64) -> Self {
        Self {
            min,
            max: max.min(bits),
            bits: bits & bits_up_to(max),
        }
    }

    pub fn any(ty: Type) -> Self {
        Self::up_to(ty.mask())
    }

    pub fn up_to(max: u64) -> Self {
        Self::new(0, max, u64::MAX)
    }

    pub fn between(min: u64, max: u64) -> Self {
        Self::new(min, max, u64::MAX)
    }

    pub fn exactly(value: u64) -> Self {
        Self {
            min: value,
            max: value,
            bits: value,
        }
    }

    pub fn constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }

    /// Whether no bit can be set in both values, so that their `or` is their sum.
    pub fn shares_no_bit_with(self, other: Self) -> bool {
        self.bits & other.bits == 0
    }

    /// The range of a value that is one or the other.
    pub fn join(self, other: Self) -> Self {
        Self::new(
            self.min.min(other.min),
            self.max.max(other.max),
            self.bits | other.bits,
        )
    }

    /// The range of a value that is in both. If there is none, any range will do.
    pub fn meet(self, other: Self) -> Self {
        let bits = self.bits & other.bits;
        let max = self.max.min(other.max) & bits_above(bits.trailing_zeros());
        let both = Self::new(self.min.max(other.min), max, bits);
        if both.min <= both.max { both } else { self }
    }

    /// The range of a value that starts in this one, and takes up to `count` steps.
    pub fn stepped(self, step: u64, count: u64, ty: Type) -> Self {
        // The factors are at most 2^63 and below 2^64 in size, so the product fits.
        let moved = ty.signed().int_value(step) * i128::from(count);
        let low = moved.min(0).saturating_add(self.min.into());
        let high = moved.max(0).saturating_add(self.max.into());
        Self::wrapped(ty, low, high, self.bits_of_sum(Self::exactly(step)))
    }

    /// Whether the value is the same number as a signed and as an unsigned `ty`.
    pub fn is_non_negative(self, ty: Type) -> bool {
        self.max <= ty.mask() >> 1
    }

    /// Whether steps of `stride` from lane to lane never pass the point at which `ty` wraps.
    pub fn never_wraps(self, ty: Type, stride: u64) -> bool {
        // A step that wrapped would join two values that are 2^bits - step apart, and the range has
        // none so far apart. A signed type wraps in the middle of the unsigned numbers, so the
        // range must not span that.
        let step = ty.signed().int_value(stride).unsigned_abs();
        let has_one_sign = !ty.is_signed() || self.is_non_negative(ty) || self.min > ty.mask() >> 1;
        has_one_sign && u128::from(self.max - self.min) + step <= ty.mask().into()
    }

    pub fn of_load(cell: Cell) -> Self {
        match cell {
            Cell::U8 | Cell::U16 => Self::up_to((1 << (8 * cell.size())) - 1),
            _ => Self::any(cell.value_type()),
        }
    }

    pub fn of_query(query: Query, variant: &Variant) -> Self {
        let size = |d: u8| variant.workgroup[usize::from(d)];
        let below = |count: u32| Self::up_to(u64::from(count) - 1);
        match query {
            // In a single row, the last run counts on past the last work-item.
            Query::LocalId(d) if usize::from(d) == variant.axis() && variant.is_one_row() => {
                below((variant.waves() - 1) * variant.wave_size + variant.lanes())
            }
            Query::LocalId(d) => below(size(d)),
            Query::LaneId => below(variant.lanes()),
            Query::WaveId => below(variant.waves()),
            Query::WorkgroupId(d) if let Some(limit) = variant.grid_limit => {
                below(limit.div_ceil(size(d)))
            }
            Query::GridSize(_) | Query::WorkgroupCount(_)
                if let Some(limit) = variant.grid_limit =>
            {
                Self::up_to(limit.into())
            }
            _ => Self::any(query.result_type()),
        }
    }

    /// The exact interval `low..=high`, wrapped into `ty`. It stays an interval only if both ends
    /// wrap equally often.
    fn wrapped(ty: Type, low: i128, high: i128, bits: u64) -> Self {
        let (min, max) = if low >> ty.bits() == high >> ty.bits() {
            (low as u64, high as u64)
        } else {
            (0, u64::MAX)
        };
        Self::new(min & ty.mask(), max & ty.mask(), bits & ty.mask())
    }

    /// The bits that a sum or a difference may have: it keeps the low zeros that both operands
    /// have.
    fn bits_of_sum(self, other: Self) -> u64 {
        bits_above((self.bits | other.bits).trailing_zeros())
    }

    fn sum(self, other: Self, ty: Type) -> Self {
        let low = i128::from(self.min) + i128::from(other.min);
        let high = i128::from(self.max) + i128::from(other.max);
        Self::wrapped(ty, low, high, self.bits_of_sum(other))
    }

    fn difference(self, other: Self, ty: Type) -> Self {
        let low = i128::from(self.min) - i128::from(other.max);
        let high = i128::from(self.max) - i128::from(other.min);
        Self::wrapped(ty, low, high, self.bits_of_sum(other))
    }

    fn product(self, other: Self, ty: Type) -> Self {
        let bits = bits_above(self.bits.trailing_zeros() + other.bits.trailing_zeros());
        let Some(high) = i128::from(self.max).checked_mul(other.max.into()) else {
            return Self::new(0, ty.mask(), bits);
        };
        let low = i128::from(self.min) * i128::from(other.min);
        Self::wrapped(ty, low, high, bits)
    }

    fn shifted_left(self, count: u32, ty: Type) -> Self {
        let product = self.product(Self::exactly(1 << count), ty);
        Self::new(
            product.min,
            product.max,
            product.bits & (self.bits << count),
        )
    }

    fn shifted_right(self, count: u32) -> Self {
        Self::new(self.min >> count, self.max >> count, self.bits >> count)
    }

    /// The range of a boolean.
    fn of_test(always_holds: bool, never_holds: bool) -> Self {
        Self::new(always_holds.into(), (!never_holds).into(), 1)
    }

    /// The range of an operation's result. Operands that it lacks are ignored.
    pub fn of_op(op: Op, ty: Type, [a, b, c]: [Self; 3]) -> Self {
        let unknown = Self::any(op.result_type(ty));
        if op == Op::Select {
            return b.join(c);
        }
        if ty.is_float() {
            return unknown;
        }

        // The intervals are unsigned, so they order signed operands only if those are not negative.
        let is_unsigned = |range: Self| !ty.is_signed() || range.is_non_negative(ty);
        let both_unsigned = is_unsigned(a) && is_unsigned(b);
        let are_apart = a.max < b.min || b.max < a.min;
        let either_bits = a.bits | b.bits;
        let shift = b.constant().map(|count| count as u32 % ty.bits());

        match op {
            Op::Add => a.sum(b, ty),
            Op::Sub => a.difference(b, ty),
            Op::Mul => a.product(b, ty),
            Op::Div if both_unsigned && b.min > 0 => Self::up_to(a.max / b.min),
            Op::Rem if both_unsigned && b.min > 0 => Self::up_to(a.max.min(b.max - 1)),
            Op::Min if both_unsigned => Self::new(a.min.min(b.min), a.max.min(b.max), either_bits),
            Op::Max if both_unsigned => Self::new(a.min.max(b.min), a.max.max(b.max), either_bits),

            Op::Shl => shift.map_or(unknown, |count| a.shifted_left(count, ty)),
            Op::Shr if is_unsigned(a) => {
                shift.map_or(Self::up_to(a.max), |count| a.shifted_right(count))
            }
            Op::And => Self::new(0, a.max.min(b.max), a.bits & b.bits),
            // Neither `or` nor `xor` is more than the sum.
            Op::Or => Self::new(a.min.max(b.min), a.max.saturating_add(b.max), either_bits),
            Op::Xor => Self::new(0, a.max.saturating_add(b.max), either_bits),
            Op::Clz | Op::Ctz | Op::Popcount => Self::up_to(ty.bits().into()),

            Op::Lt if both_unsigned => Self::of_test(a.max < b.min, a.min >= b.max),
            Op::Le if both_unsigned => Self::of_test(a.max <= b.min, a.min > b.max),
            Op::Eq => Self::of_test(false, are_apart),
            Op::Ne => Self::of_test(are_apart, false),

            Op::ToU32 | Op::ToI32 => Self::wrapped(Type::U32, a.min.into(), a.max.into(), a.bits),
            Op::ToU64 | Op::ToI64 if is_unsigned(a) => a,
            Op::High => a.shifted_right(32),
            Op::Pack => Self::new(
                a.min | b.min << 32,
                a.max | b.max << 32,
                a.bits | b.bits << 32,
            ),
            _ => unknown,
        }
    }
}
