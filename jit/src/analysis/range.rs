//! Ranges and possible bits of integers.
//!
//! The lattice is an unsigned interval together with a mask of the bits that may be set. ValueRange ignore control
//! flow. For a value held in scalars they therefore hold in every lane of every run, active or not, and bounds
//! checks may rely on them. For a varying value they hold only in active lanes.

use crate::variant::{SMALL_GRID, Variant};
use wavejit_ir::{Cell, Op, Query, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueRange {
    pub min: u64,
    pub max: u64,
    pub bits: u64,
}

fn smear(value: u64) -> u64 {
    u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0)
}

fn above(zeros: u32) -> u64 {
    u64::MAX.checked_shl(zeros).unwrap_or(0)
}

impl ValueRange {
    fn new(min: u64, max: u64, bits: u64) -> Self {
        Self {
            min,
            max: max.min(bits),
            bits: bits & smear(max),
        }
    }

    pub fn any(ty: Type) -> Self {
        Self::up_to(ty.mask())
    }

    pub fn up_to(max: u64) -> Self {
        Self::new(0, max, u64::MAX)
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

    pub fn join(self, other: Self) -> Self {
        Self::new(
            self.min.min(other.min),
            self.max.max(other.max),
            self.bits | other.bits,
        )
    }

    /// Whether the value is the same number as a signed and as an unsigned `ty`.
    pub fn is_non_negative(self, ty: Type) -> bool {
        self.max <= ty.mask() >> 1
    }

    /// Whether steps of `stride` from lane to lane never pass the point at which `ty` wraps.
    pub fn never_wraps(self, ty: Type, stride: u64) -> bool {
        let step = ty.signed().int_value(stride).unsigned_abs();
        let one_sign = !ty.is_signed() || self.is_non_negative(ty) || self.min > ty.mask() >> 1;
        one_sign && u128::from(self.max - self.min) + step <= ty.mask().into()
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
            Query::LocalId(0) if size(1) * size(2) == 1 => {
                below((variant.waves() - 1) * variant.wave_size + variant.lanes())
            }
            Query::LocalId(d) => below(size(d)),
            Query::LaneId => below(variant.lanes()),
            Query::WaveId => below(variant.waves()),
            Query::WorkgroupId(d) if variant.small_ids => below(SMALL_GRID.div_ceil(size(d))),
            Query::GridSize(_) | Query::WorkgroupCount(_) if variant.small_ids => {
                Self::up_to(SMALL_GRID.into())
            }
            _ => Self::any(query.result_type()),
        }
    }

    /// The exact interval `low..=high`, wrapped into `ty`.
    fn wrapped(ty: Type, low: i128, high: i128, bits: u64) -> Self {
        let (min, max) = if low >> ty.bits() == high >> ty.bits() {
            (low as u64, high as u64)
        } else {
            (0, u64::MAX)
        };
        Self::new(min & ty.mask(), max & ty.mask(), bits & ty.mask())
    }

    fn product(self, other: Self, ty: Type) -> Self {
        let bits = above(self.bits.trailing_zeros() + other.bits.trailing_zeros());
        match i128::from(self.max).checked_mul(other.max.into()) {
            Some(high) => {
                Self::wrapped(ty, i128::from(self.min) * i128::from(other.min), high, bits)
            }
            None => Self::new(0, ty.mask(), bits),
        }
    }

    fn shifted_right(self, count: u32) -> Self {
        Self::new(self.min >> count, self.max >> count, self.bits >> count)
    }

    /// The facts of an operation's result. Operands that it lacks are ignored.
    pub fn of_op(op: Op, ty: Type, [a, b, c]: [Self; 3]) -> Self {
        let unknown = Self::any(op.result_type(ty));
        if op == Op::Select {
            return b.join(c);
        }
        if ty.is_float() {
            return unknown;
        }
        let wide = i128::from;
        let low_zeros = above((a.bits | b.bits).trailing_zeros());
        let count = b.constant().map(|count| count as u32 % ty.bits());
        let unsigned = |facts: Self| !ty.is_signed() || facts.is_non_negative(ty);
        let both_unsigned = unsigned(a) && unsigned(b);
        let decided = |yes: bool, no: bool| Self::new(yes.into(), (!no).into(), 1);
        match op {
            Op::Add => Self::wrapped(
                ty,
                wide(a.min) + wide(b.min),
                wide(a.max) + wide(b.max),
                low_zeros,
            ),
            Op::Sub => Self::wrapped(
                ty,
                wide(a.min) - wide(b.max),
                wide(a.max) - wide(b.min),
                low_zeros,
            ),
            Op::Mul => a.product(b, ty),
            Op::Shl => count.map_or(unknown, |count| {
                let product = a.product(Self::exactly(1 << count), ty);
                Self::new(product.min, product.max, product.bits & a.bits << count)
            }),
            Op::Shr if unsigned(a) => {
                count.map_or(Self::up_to(a.max), |count| a.shifted_right(count))
            }
            Op::And => Self::new(0, a.max.min(b.max), a.bits & b.bits),
            Op::Or => Self::new(
                a.min.max(b.min),
                a.max.saturating_add(b.max),
                a.bits | b.bits,
            ),
            Op::Xor => Self::new(0, a.max.saturating_add(b.max), a.bits | b.bits),
            Op::Min if both_unsigned => {
                Self::new(a.min.min(b.min), a.max.min(b.max), a.bits | b.bits)
            }
            Op::Max if both_unsigned => {
                Self::new(a.min.max(b.min), a.max.max(b.max), a.bits | b.bits)
            }
            Op::Div if both_unsigned && b.min > 0 => Self::up_to(a.max / b.min),
            Op::Rem if both_unsigned && b.min > 0 => Self::up_to(a.max.min(b.max - 1)),
            Op::Clz | Op::Ctz | Op::Popcount => Self::up_to(ty.bits().into()),
            Op::Lt if both_unsigned => decided(a.max < b.min, a.min >= b.max),
            Op::Le if both_unsigned => decided(a.max <= b.min, a.min > b.max),
            Op::Eq => decided(false, a.max < b.min || b.max < a.min),
            Op::Ne => decided(a.max < b.min || b.max < a.min, false),
            Op::ToU32 | Op::ToI32 => Self::wrapped(Type::U32, wide(a.min), wide(a.max), a.bits),
            Op::ToU64 | Op::ToI64 if unsigned(a) => a,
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
