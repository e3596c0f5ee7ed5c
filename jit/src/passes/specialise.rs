//! The first pass: folds in what the variant knows of the launch, and expands what has no
//! instruction.
//!
//! ```text
//! i = global_id x                       i = (workgroup_id x) * 64 + (local_id x)
//! n = workgroup_size x                  n = 64
//! ```
//!
//! That is right because code runs only for launches of its own
//! [`Variant`](crate::variant::Variant). It has no off switch: the lowering knows only the queries
//! and the operations that this pass leaves.

use super::rewrite::{Next, Rewriter, rewrite};
use super::simplifier::Simplifier;
use super::{Context, Optimised, expand, flatten};
use wavejit_ir::{
    Access, Cell, HiddenKind, Inst, InstKind, Kernel, Op, Query, Space, Type, Value, address,
};

pub(super) fn run(kernel: &Kernel, context: Context) -> Optimised {
    let copy = rewrite(
        kernel,
        context,
        &[
            &expand::rewrite,
            &rewrite_query,
            &flatten::rewrite_except_skips,
        ],
    );
    copy.optimised
}

fn rewrite_query(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    let InstKind::Query(query) = inst.kind else {
        return None;
    };
    let value = answer(&mut rewriter.out, query);
    rewriter.rename(&inst.results, &[value]);
    Some(Next::FallThrough)
}

/// The answer to a query, in terms of the few that the lowering knows.
fn answer(out: &mut Simplifier, query: Query) -> Value {
    let variant = out.variant;
    let size = |d: u8| u64::from(variant.workgroup[usize::from(d)]);
    // Whether lanes that have no work-item run too.
    let has_spare_lanes = out.original.whole_waves && !variant.full_waves;

    let known = match query {
        Query::GlobalId(d) => {
            let offset = answer(out, Query::GlobalOffset(d));
            let group = answer(out, Query::WorkgroupId(d));
            let local = answer(out, Query::LocalId(d));
            let start = out.op_with(Op::Mul, Type::U32, group, size(d));
            let first = out.op(Op::Add, Type::U32, &[start, offset]);
            return out.op(Op::Add, Type::U32, &[first, local]);
        }
        Query::LocalId(d) if size(d) == 1 => 0,
        // The lowering's ids count on through the spare lanes, where the IR's are 0.
        Query::LocalId(_) if has_spare_lanes => {
            let exists = out.query(Query::LaneExists);
            let id = out.query(query);
            let zero = out.constant(Type::U32, 0);
            return out.op(Op::Select, Type::U32, &[exists, id, zero]);
        }
        Query::WorkgroupSize(d) => size(d),
        Query::GlobalOffset(_) if variant.grid_limit.is_some() => 0,
        Query::WaveId if variant.waves() == 1 => 0,
        Query::WaveSize => variant.wave_size.into(),
        Query::GroupBytes => variant.group_bytes.into(),
        Query::LaneExists if !has_spare_lanes => 1,
        _ => return out.query(query),
    };
    out.constant(query.result_type(), known)
}

/// The value of a load from a constant address, if the variant decides it or it is an argument.
pub fn known_load(out: &mut Simplifier, access: &Access) -> Option<Value> {
    let index = access.index.map(|(index, _)| index);
    let mut operands = access.base.into_iter().chain(index);
    if !operands.all(|operand| out.bits(operand).is_some()) {
        return None;
    }
    let at = access.address(|operand| out.bits(operand).unwrap_or(0));

    match access.space {
        Space::Kernarg => argument(out, access.cell, at),
        Space::Global => constant_of(out, access.cell, at, packet_byte)
            .or_else(|| argument(out, access.cell, at.checked_sub(address::KERNARG)?)),
        Space::Array(_) => None,
    }
}

/// A load that lies within the argument block cannot fault or change, so it is made once, at the
/// top.
fn argument(out: &mut Simplifier, cell: Cell, offset: u64) -> Option<Value> {
    if offset.checked_add(cell.size().into())? > out.variant.kernarg_bytes.into() {
        return None;
    }
    if let Some(constant) = constant_of(out, cell, offset, hidden_byte) {
        return Some(constant);
    }
    let cell = if cell == Cell::I32 { Cell::U32 } else { cell };
    Some(out.kernarg(cell, offset))
}

/// The constant that a load from `start` gives, if `byte_at` knows all its bytes.
fn constant_of(
    out: &mut Simplifier,
    cell: Cell,
    start: u64,
    byte_at: fn(&Simplifier, u64) -> Option<u8>,
) -> Option<Value> {
    let mut raw = 0;
    for position in 0..u64::from(cell.size()) {
        let byte = byte_at(out, start.checked_add(position)?)?;
        raw |= u64::from(byte) << (8 * position);
    }
    Some(out.constant(cell.value_type(), cell.widen(raw)))
}

/// The byte at an address, if it is part of the workgroup's size in the dispatch packet. Older code
/// objects read the size there.
fn packet_byte(out: &Simplifier, at: u64) -> Option<u8> {
    if !out.original.signature.amd_abi {
        return None;
    }
    let offset = at.checked_sub(address::PACKET)?;
    address::packet_workgroup_size_byte(out.variant.workgroup, offset)
}

/// The byte at an offset in the argument block, if it is part of a hidden argument that the variant
/// decides.
fn hidden_byte(out: &Simplifier, at: u64) -> Option<u8> {
    let variant = out.variant;

    // The runtime writes them in order, and at most 8 bytes of each, so the last that covers the
    // byte counts.
    for hidden in out.original.signature.hidden.iter().rev() {
        let start = u64::from(hidden.offset);
        if !(start..start + u64::from(hidden.size.min(8))).contains(&at) {
            continue;
        }
        let value = match hidden.kind {
            HiddenKind::WorkgroupSize(d) => *variant.workgroup.get(usize::from(d))?,
            HiddenKind::Remainder(d) if *variant.divides.get(usize::from(d))? => 0,
            HiddenKind::GlobalOffset(_) if variant.grid_limit.is_some() => 0,
            _ => return None,
        };
        return Some(u64::from(value).to_le_bytes()[(at - start) as usize]);
    }
    None
}
