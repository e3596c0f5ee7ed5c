//! The shape and the range of one instruction's result, from those of its operands.

use super::{IdComparison, Shape, Shapes, is_library_call};
use crate::analysis::index::{Def, Index, padded};
use crate::analysis::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use wavejit_ir::{InstKind, Kernel, Op, Query, Sharing, Space, Type, Value, WaveOp};

#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub kernel: &'a Kernel,
    pub index: &'a Index,
    pub variant: &'a Variant,
    pub switches: &'a Switches,
}

impl Transfer<'_> {
    pub fn range(&self, kind: &InstKind, result: Value, found: &Shapes) -> ValueRange {
        match kind {
            InstKind::Const(bits) => ValueRange::exactly(*bits),
            InstKind::Pure { op, ty, args } => {
                let range = ValueRange::of_op(*op, *ty, padded(args).map(|arg| found.range(arg)));
                match self.bits_left_by(*op, *ty, args) {
                    Some(bits) => range.meet(ValueRange::up_to(bits)),
                    None => range,
                }
            }
            InstKind::Query(query) => ValueRange::of_query(*query, self.variant),
            InstKind::Load(access) => ValueRange::of_load(access.cell),
            _ => ValueRange::any(self.kernel.type_of(result)),
        }
    }

    /// Compilers write a remainder as `x - (x & m)`, which leaves only the bits outside `m`.
    fn bits_left_by(&self, op: Op, ty: Type, args: &[Value]) -> Option<u64> {
        let (Op::Sub, &[whole, part]) = (op, args) else {
            return None;
        };
        match self.index.def(part) {
            Def::Pure(Op::And, _, [source, mask, _]) if source == whole && ty.is_int() => {
                Some(!self.index.constant(mask)? & ty.mask())
            }
            _ => None,
        }
    }

    /// Recognises a comparison whose mask can be made by counting lanes.
    pub fn id_comparison(&self, kind: &InstKind, found: &Shapes) -> Option<IdComparison> {
        let InstKind::Pure { op, ty, args } = kind else {
            return None;
        };
        let compares_ids = op.result_type(*ty) == Type::Bool && ty.is_int() && ty.bits() == 32;
        // A run's mask is made in 64 bits.
        if !compares_ids || self.variant.run_lanes() > u64::BITS {
            return None;
        }

        let [a, b, _] = padded(args);
        let (id, bound) = match (found.shape(a).stride()?, found.shape(b).stride()?) {
            (1, 0) => (a, b),
            (0, 1) => (b, a),
            _ => return None,
        };
        let comparison = IdComparison {
            id,
            bound,
            id_is_first: id == a,
        };
        self.switches
            .take(Optimisation::ScalarCompare)
            .then_some(comparison)
    }

    pub fn shape(&self, kind: &InstKind, found: &Shapes) -> Shape {
        match kind {
            InstKind::Const(_) => Shape::Uniform,
            InstKind::Pure { op, ty, args } => self.of_pure(*op, *ty, padded(args), found),
            InstKind::Query(query) => self.of_query(*query),
            InstKind::Wave { op, args, .. } => match op {
                WaveOp::InverseBallot if found.is_uniform(args[0]) => Shape::Bits,
                WaveOp::InverseBallot
                | WaveOp::Shuffle
                | WaveOp::PrefixSum
                | WaveOp::PrefixSumInclusive => Shape::Varying,
                _ => Shape::Uniform,
            },
            InstKind::Load(access) => {
                // Lanes that read one address get one value, unless each has its own array, or
                // another thread's store may come between their atomic loads.
                let is_one_value = match access.space {
                    Space::Array(array) => self.kernel.array(array).sharing == Sharing::Group,
                    _ => access.sync.is_none(),
                };
                if !is_one_value {
                    return Shape::Varying;
                }
                let mut shape = Shape::Uniform;
                kind.each_operand(|operand| {
                    shape = of_any_function(&[shape, found.shape(operand)])
                });
                shape
            }
            _ => Shape::Varying,
        }
    }

    fn of_query(&self, query: Query) -> Shape {
        match query {
            Query::LocalId(_) if self.variant.run.is_none() => Shape::Varying,
            Query::LocalId(d) if usize::from(d) == self.variant.axis() => Shape::Affine(1),
            Query::LaneId => Shape::Affine(1),
            Query::LocalId(_) => Shape::Affine(0),
            Query::LaneExists => Shape::Bits,
            _ => Shape::Uniform,
        }
    }

    fn of_pure(&self, op: Op, ty: Type, args: [Value; 3], found: &Shapes) -> Shape {
        if is_library_call(op) {
            return Shape::Varying;
        }
        let shapes = args.map(|arg| found.shape(arg));
        let general = of_any_function(&shapes);
        if general != Shape::Varying {
            return general;
        }

        let result_type = op.result_type(ty);
        let is_logic = ty == Type::Bool && result_type == Type::Bool;
        if is_logic && !shapes.contains(&Shape::Varying) {
            return Shape::Bits;
        }
        if ty.is_int()
            && let Some(stride) = self.stride_of(op, ty, args, found)
        {
            return Shape::Affine(stride & result_type.mask());
        }
        Shape::Varying
    }

    /// The stride of an integer operation that is linear in the lane's position.
    fn stride_of(&self, op: Op, ty: Type, [a, b, c]: [Value; 3], found: &Shapes) -> Option<u64> {
        let stride = |value| found.shape(value).stride();
        let first = stride(a)?;
        match op {
            Op::Add => Some(first.wrapping_add(stride(b)?)),
            Op::Or if found.range(a).shares_no_bit_with(found.range(b)) => {
                Some(first.wrapping_add(stride(b)?))
            }
            Op::Sub => Some(first.wrapping_sub(stride(b)?)),
            // `not x` is `-x - 1`.
            Op::Neg | Op::Not => Some(first.wrapping_neg()),
            Op::Mul | Op::Shl => Some(op.eval(ty, [first, self.index.constant(b)?, 0])),
            // Whole steps survive a shift, as in the sign extension before a 24-bit product.
            Op::Shr if stride(b) == Some(0) && found.range(a).never_wraps(ty, first) => {
                let count = self.index.constant(b)? as u32 % ty.bits();
                let step = ty.signed().int_value(first);
                (step.trailing_zeros() >= count).then_some((step >> count) as u64)
            }
            Op::Select if first == 0 && stride(b) == stride(c) => stride(b),
            Op::ToU32 => Some(first),
            // A value that wraps within a run would jump by 2^32 there once it is wide.
            Op::ToU64 if found.range(a).never_wraps(ty, first) => {
                Some(ty.signed().int_value(first) as u64)
            }
            _ => None,
        }
    }
}

/// The shape of any function at all of operands with these shapes.
fn of_any_function(shapes: &[Shape]) -> Shape {
    if shapes.iter().all(|&shape| shape == Shape::Uniform) {
        Shape::Uniform
    } else if shapes.iter().all(|shape| shape.stride() == Some(0)) {
        Shape::Affine(0)
    } else {
        Shape::Varying
    }
}
