//! Strides through bit operations, as in `id & 63` and `id >> 5`, and comparisons such as `id < 64`
//! that no run straddles.
//!
//! **Lattice.** A value has a *field* that starts at some bit, or has none.
//!
//! **Invariant.** The field's bits are the lane's position in its run, and the value's other bits
//! are the same throughout the run. So an operation that keeps the whole field, or drops it, leaves
//! the value affine.

use super::{Shape, Shapes};
use crate::analysis::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use wavejit_ir::{InstKind, Op, Query, Type, Value};

pub struct Fields {
    /// The bits in a field, if runs are aligned powers of two. Otherwise no value has one.
    width: Option<u32>,
    /// For each value, the bit at which its field starts.
    starts: Vec<Option<u32>>,
    /// The local id that counts up across a run.
    counting_id: Query,
    shortest_run: u32,
    /// A shorter run with which more values would be affine.
    pub shorter_run: Option<u32>,
}

/// What an operation makes of its operand's field.
enum Outcome {
    /// The field now starts at this bit.
    At(u32),
    /// The result is the same throughout the run.
    Dropped,
    /// The operation cuts the field after this many bits. With runs that much shorter, it would
    /// not.
    Cut(u32),
    Unknown,
}

impl Fields {
    pub fn new(values: usize, variant: &Variant, switches: &Switches) -> Self {
        let has_fields = |run: &u32| {
            run.is_power_of_two()
                && variant.wave_size.is_multiple_of(*run)
                && switches.allows(Optimisation::Affine)
        };
        Self {
            width: variant.run.filter(has_fields).map(u32::ilog2),
            starts: vec![None; values],
            counting_id: Query::LocalId(variant.axis() as u8),
            shortest_run: (variant.lanes() / variant.max_runs())
                .max(variant.capabilities.vector_lanes),
            shorter_run: None,
        }
    }

    /// Notes the field of an instruction's result, and gives the result's shape if fields decide
    /// it.
    pub fn follow(&mut self, kind: &InstKind, result: Value, found: &Shapes) -> Option<Shape> {
        let outcome = self.outcome(kind, self.width?, found);
        self.starts[result.index()] = None;
        match outcome {
            Outcome::At(start) => {
                self.starts[result.index()] = Some(start);
                Some(Shape::Affine(1 << start))
            }
            Outcome::Dropped => Some(Shape::Affine(0)),
            Outcome::Cut(bits) => {
                let run = 1 << bits;
                if run >= self.shortest_run {
                    self.shorter_run = Some(self.shorter_run.map_or(run, |other| other.min(run)));
                }
                None
            }
            Outcome::Unknown => None,
        }
    }

    fn outcome(&self, kind: &InstKind, width: u32, found: &Shapes) -> Outcome {
        let (op, ty, args) = match kind {
            InstKind::Query(query) if [self.counting_id, Query::LaneId].contains(query) => {
                return Outcome::At(0);
            }
            InstKind::Pure { op, ty, args } if ty.is_int() && args.len() <= 2 => (*op, *ty, args),
            _ => return Outcome::Unknown,
        };

        // One operand must have a field, and any other must be the same throughout the run.
        let (mut own, mut other) = (args[0], args[args.len() - 1]);
        let is_order = matches!(op, Op::Lt | Op::Le);
        if (op.is_commutative() || is_order) && self.starts[own.index()].is_none() {
            std::mem::swap(&mut own, &mut other);
        }
        let Some(start) = self.starts[own.index()] else {
            return Outcome::Unknown;
        };
        if args.len() == 2 && found.shape(other).stride() != Some(0) {
            return Outcome::Unknown;
        }

        let field = Field { start, width };
        if is_order {
            // `x < n` and `n <= x` part the numbers before `n`, and the other two after it.
            let parts_before = (op == Op::Lt) == (own == args[0]);
            return field.compared_with(found.range(other), parts_before);
        }
        field.through(op, ty, found.range(own), found.range(other))
    }
}

#[derive(Clone, Copy)]
struct Field {
    start: u32,
    width: u32,
}

impl Field {
    /// A run's values differ only below the field's end. So they all lie on one side of any multiple
    /// of the power of two there.
    fn compared_with(self, bound: ValueRange, parts_before: bool) -> Outcome {
        let zeros = match bound.constant() {
            _ if parts_before => bound.bits.trailing_zeros(),
            Some(bits) => bits.trailing_ones(),
            None => 0,
        };
        if zeros >= self.start + self.width {
            Outcome::Dropped
        } else {
            Outcome::Unknown
        }
    }

    /// `own` is the range of the first operand, which has this field, and `other` that of the
    /// second.
    fn through(self, op: Op, ty: Type, own: ValueRange, other: ValueRange) -> Outcome {
        let Self { start, width } = self;
        let whole = (1u64 << width) - 1;
        // The bits of the field that the other operand may have too.
        let overlap = (other.bits >> start) & whole;
        let constant = other.constant().map(|count| count as u32 % ty.bits());

        // A field must stay clear of the sign bit, which shifts and extensions copy.
        let moved_to = |start: u32| {
            if start + width < op.result_type(ty).bits() {
                Outcome::At(start)
            } else {
                Outcome::Unknown
            }
        };
        // No carry starts in the field or enters it, if the addend lies above it or shares no bit
        // with the value.
        let adds_no_carry = other.bits.trailing_zeros() >= start + width
            || other.bits & (own.bits | whole << start) == 0;

        match (op, constant) {
            (Op::And, _) if overlap == 0 => Outcome::Dropped,
            (Op::And, Some(_)) if overlap == whole => Outcome::At(start),
            // The mask keeps only the field's low bits, or only its high ones.
            (Op::And, Some(_)) if (overlap + 1).is_power_of_two() => {
                Outcome::Cut(overlap.count_ones())
            }
            (Op::And, Some(_)) if (whole - overlap + 1).is_power_of_two() => {
                Outcome::Cut(overlap.trailing_zeros())
            }
            (Op::Or | Op::Xor, _) if overlap == 0 => Outcome::At(start),
            (Op::Add, _) if adds_no_carry => Outcome::At(start),
            (Op::Shl, Some(count)) => moved_to(start + count),
            (Op::Shr, Some(count)) if count <= start => Outcome::At(start - count),
            (Op::Shr, Some(count)) if count >= start + width => Outcome::Dropped,
            (Op::Shr, Some(count)) => Outcome::Cut(count - start),
            (Op::ToU32 | Op::ToU64, _) => moved_to(start),
            _ => Outcome::Unknown,
        }
    }
}
