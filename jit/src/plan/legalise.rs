//! Expands the steps that a code generator lacks into ones that it has.
//!
//! [`is_legal`] says which steps those are, by the plan's [`Capabilities`], and [`expand`] gives
//! each its expansion. An expansion is written with the builder, as lowering is, and may add
//! blocks and loops. It passes on through [`emit`] whatever may need expanding in turn.

use super::builder::Builder;
use super::*;
use crate::capabilities::{Capabilities, are_dense};
use wavejit_ir::{Cell, Loc, Op, Space, Type, Type::*};

pub fn legalise(b: &mut Builder) {
    // Program order is built afresh, with the new blocks after the one that they come from.
    let order = std::mem::take(&mut b.plan.order);
    let loops = std::mem::take(&mut b.plan.loops);
    let mut new_positions = Vec::with_capacity(order.len() + 1);
    for id in order {
        new_positions.push(b.plan.order.len());
        legalise_block(b, id);
    }
    new_positions.push(b.plan.order.len());

    for blocks in loops {
        let first = new_positions[*blocks.start()];
        let last = new_positions[*blocks.end() + 1] - 1;
        b.plan.loops.push(first..=last);
    }
}

fn legalise_block(b: &mut Builder, id: BlockId) {
    let steps = &b.plan.block(id).steps;
    if steps.iter().all(|step| is_legal(step, &b.plan)) {
        b.plan.order.push(id);
        return;
    }

    let block = b.plan.block_mut(id);
    let room = Vec::with_capacity(block.steps.len());
    let steps = std::mem::replace(&mut block.steps, room);
    let exit = block.exit.clone();
    b.depth = block.depth;
    b.start(id);
    for step in steps {
        emit(b, step);
    }
    b.end(exit);
}

/// Appends a step, or its expansion.
fn emit(b: &mut Builder, step: Step) {
    if is_legal(&step, &b.plan) {
        b.push(step);
    } else {
        // The builder has not seen what the steps since the last expansion overwrote.
        b.forget();
        expand(b, step);
    }
}

/// Whether the code generator takes a step as it is.
pub(super) fn is_legal(step: &Step, plan: &Plan) -> bool {
    let variant = &plan.variant;
    let can = &variant.capabilities;
    match step {
        Step::Shuffle { src, .. } => can.shuffles && plan.slot(*src).size == lane_bytes(U32),
        Step::Matrix(_) => can.matrix_products,
        Step::Permute { sources, .. } => can.shuffles || !is_two_broadcasts(sources, variant),
        _ => step.lane_ops().iter().all(|op| is_legal_lane_op(op, can)),
    }
}

fn is_legal_lane_op(op: &LaneOp, can: &Capabilities) -> bool {
    match op {
        LaneOp::WideLoad { .. } | LaneOp::WideStore { .. } if !can.wide_accesses => false,
        LaneOp::Load { from, .. } | LaneOp::WideLoad { from, .. } => {
            from.mask.is_none() || can.masked_loads
        }
        LaneOp::Store { to, .. } | LaneOp::WideStore { to, .. } => match to.pattern {
            // No other thread sees a workgroup's arrays, so there it does no harm to write back
            // what the other lanes' elements held.
            Pattern::Strided(stride) => {
                let size = to.cell.size();
                let has_own_mask = can.masked_stores && (stride == size || are_dense(size, stride));
                to.mask.is_none() || has_own_mask || to.pointer.space() != Some(Space::Global)
            }
            Pattern::Indexed { .. } | Pattern::Broadcast => can.scatters,
        },
        LaneOp::Pure { op, ty, .. } => can.has_operation(*op, *ty),
        _ => true,
    }
}

fn expand(b: &mut Builder, step: Step) {
    match step {
        Step::Lane(LaneOp::Pure { dst, op, ty, args }) => lane_by_lane(b, dst, op, ty, &args),
        Step::Lane(LaneOp::WideLoad { dsts, mut from })
            if b.plan.variant.capabilities.wide_accesses =>
        {
            from.mask = None;
            b.push(Step::Lane(LaneOp::WideLoad { dsts, from }));
        }
        Step::Lane(LaneOp::WideStore { to, srcs }) if b.plan.variant.capabilities.wide_accesses => {
            masked_store(b, &to, srcs);
        }
        Step::Lane(LaneOp::WideLoad { dsts, from }) => {
            for (number, dst) in dsts.into_iter().enumerate() {
                let from = from.nth_cell(number);
                emit(b, Step::Lane(LaneOp::Load { dst, from }));
            }
        }
        Step::Lane(LaneOp::WideStore { to, srcs }) => {
            for (number, src) in srcs.into_iter().enumerate() {
                let to = to.nth_cell(number);
                emit(b, Step::Lane(LaneOp::Store { to, src }));
            }
        }
        Step::Lane(LaneOp::Load { dst, mut from }) => {
            // A check vouches for the inactive lanes too, so they may as well load.
            from.mask = None;
            b.push(Step::Lane(LaneOp::Load { dst, from }));
        }
        Step::Lane(LaneOp::Store { to, src }) => match (to.pattern, to.mask) {
            (Pattern::Strided(_), Some(_)) => masked_store(b, &to, vec![src]),
            _ => store_lane_by_lane(b, &to, src),
        },
        Step::Shuffle { dst, src, sources } => shuffle_through_memory(b, dst, src, sources),
        Step::Permute { dst, src, sources } => broadcast_halves(b, dst, src, &sources),
        Step::Matrix(matrix) => call_micro_kernel(b, matrix),
        _ => unreachable!("every step that can be illegal has an expansion"),
    }
}

/// In line, a product would be hundreds of instructions, each in vectors as narrow as the target's.
fn call_micro_kernel(b: &mut Builder, matrix: Box<MatrixStep>) {
    let call = Call {
        unless: None,
        service: Service::Matrix(matrix),
        // It cannot fault, so no report needs its place.
        loc: Loc::default(),
        mask: b.all_lanes(),
        operands: Vec::new(),
        output: None,
        second_output: None,
        redirects: Vec::new(),
    };
    b.push(Step::Call(Box::new(call)));
}

/// An operation that only scalars have. It is defined for any operands, so all lanes do it.
fn lane_by_lane(b: &mut Builder, dst: Slot, op: Op, ty: Type, args: &[Lanes]) {
    let operands: Vec<_> = args
        .iter()
        .map(|arg| b.extractable(ty, arg.clone()))
        .collect();
    b.push(Step::Declare(dst));

    let all = b.all_lanes();
    b.for_each_lane(all, |b, lane| {
        let own: Runs = operands
            .iter()
            .map(|operand| b.extract(ty, operand, lane))
            .collect();
        let src = b.op(op, ty, &own);
        b.push(Step::Insert {
            slot: dst,
            lane,
            src,
        });
    });
}

/// Most waves are whole, and store vectors. The others store lane by lane.
fn masked_store(b: &mut Builder, to: &LaneAccess, srcs: Vec<Lanes>) {
    let mask = to
        .mask
        .expect("an evenly spaced store with no mask is legal");
    let partial = b.new_block();
    let done = b.new_block();
    let all = b.all_lanes();
    let is_whole = b.op(Op::Eq, U64, &[mask, all]);
    b.continue_if(is_whole, partial);

    let unmasked = LaneAccess {
        mask: None,
        ..to.clone()
    };
    b.push(Step::Lane(match &srcs[..] {
        [src] => LaneOp::Store {
            to: unmasked,
            src: src.clone(),
        },
        _ => LaneOp::WideStore {
            to: unmasked,
            srcs: srcs.clone(),
        },
    }));
    b.end(Exit::Jump(done));

    b.start(partial);
    for (number, src) in srcs.into_iter().enumerate() {
        store_lane_by_lane(b, &to.nth_cell(number), src);
    }
    b.end(Exit::Jump(done));
    b.start(done);
}

/// The mask is not empty: only loads are ever run with no active lane.
fn store_lane_by_lane(b: &mut Builder, to: &LaneAccess, src: Lanes) {
    let cell = to.cell;
    let values = b.extractable(cell.value_type(), src);
    let addresses = b.lane_addresses(&to.pointer, to.pattern);
    let mask = to.mask.unwrap_or_else(|| b.all_lanes());

    b.for_each_lane(mask, |b, lane| {
        let to = b.lane_pointer(&addresses, lane);
        let src = b.extract(cell.value_type(), &values, lane);
        b.push(Step::Store { cell, to, src });
    });
}

/// A shuffle is a gather from the slot that holds the values.
fn shuffle_through_memory(b: &mut Builder, dst: Slot, src: Slot, sources: Slot) {
    let cell = match b.plan.slot(src).size {
        8 => Cell::U64,
        _ => Cell::U32,
    };
    let pattern = b.indexed(Lanes::Slot(sources), cell.size());
    let from = LaneAccess {
        cell,
        pointer: Pointer::new(b.address_of(src), 0, Origin::Slot(src)),
        pattern,
        mask: None,
        prefetch: None,
    };
    b.push(Step::Lane(LaneOp::Load { dst, from }));
}

/// Whether each half of the wave reads one lane, and a stretch can be cut
/// into such halves.
fn is_two_broadcasts(sources: &[u8], variant: &Variant) -> bool {
    let half = sources.len() / 2;
    let is_broadcast = |lanes: &[u8]| lanes.iter().all(|&lane| lane == lanes[0]);
    half.is_multiple_of(variant.capabilities.vector_lanes as usize)
        && variant.runs().is_power_of_two()
        && sources.chunks(half).all(is_broadcast)
}

/// A load is a lane operation, so unlike a permutation it can join the stretch that uses it.
fn broadcast_halves(b: &mut Builder, dst: Slot, src: Slot, sources: &[u8]) {
    let cell = Cell::U32;
    let address = b.address_of(src);
    let mut runs = Runs::new();
    for half in sources.chunks(sources.len() / 2) {
        let offset = u32::from(half[0]) * cell.size();
        runs.push(b.op_with(Op::Add, U64, address, offset.into()));
    }

    let pointer = Pointer {
        runs,
        offset: 0,
        origin: Origin::Slot(src),
    };
    let from = LaneAccess {
        cell,
        pointer,
        pattern: Pattern::Broadcast,
        mask: None,
        prefetch: None,
    };
    b.push(Step::Lane(LaneOp::Load { dst, from }));
}
