//! Decides the test by which machine code asks whether its workgroup is a partial one.
//!
//! ```text
//! is_whole = workgroup_id x < full_groups x
//! size = load [select is_whole, size_at, remainder_at]          size = 256
//! ```
//!
//! That is how the device library finds a workgroup's size. Where the size divides the grid, the
//! test always holds. The size is then a constant, and ids that are multiplied by it keep their
//! strides.

use super::simplifier::{Key, Simplifier};
use crate::analysis::index::Def;
use wavejit_ir::{Hidden, HiddenKind, Op, Query, Type, Value};

/// The result of `op(a, b)`, if it is such a test or its opposite.
pub fn decide(out: &Simplifier, op: Op, ty: Type, a: Value, b: Value) -> Option<bool> {
    let (id, count, result) = match (op, ty) {
        (Op::Lt, Type::U32) => (a, b, true),
        (Op::Le, Type::U32) => (b, a, false),
        _ => return None,
    };
    let dimension = dimension_counted(out, count)?;
    let divides = *out.variant.divides.get(usize::from(dimension))?;

    // The ids in y and z share a register, and are masked out of it. That makes neither greater.
    let unmasked = out.made_with_constant(id, Op::And, Type::U32);
    let id = unmasked.map_or(id, |(whole, _)| whole);
    let is_id = out.recall(Key::Query(Query::WorkgroupId(dimension))) == Some(id);
    (divides && is_id).then_some(result)
}

/// The dimension whose whole workgroups `count` counts, if it is that hidden argument.
fn dimension_counted(out: &Simplifier, count: Value) -> Option<u8> {
    const BYTES: u64 = size_of::<u32>() as u64;
    let Def::Kernarg(at) = out.def(count) else {
        return None;
    };

    // The runtime writes them in order, so the last one that touches these bytes counts.
    let overlaps = |hidden: &&Hidden| {
        let start = u64::from(hidden.offset);
        start < at + BYTES && at < start + u64::from(hidden.size)
    };
    let last = out.original.signature.hidden.iter().rfind(overlaps)?;
    let is_exact = u64::from(last.offset) == at && u64::from(last.size) == BYTES;
    match last.kind {
        HiddenKind::FullGroups(dimension) if is_exact => Some(dimension),
        _ => None,
    }
}
