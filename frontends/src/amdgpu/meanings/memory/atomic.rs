//! Atomic updates: those that the IR has, and the others as a loop around a compare-and-swap.

use super::transfer::Update;
use crate::amdgpu::instruction::{Code, Unit};
use crate::amdgpu::wave::cross_lane::lane_id;
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::{Access, AtomicOp, Op, Order, Scope, Space, Sync, Type};

/// Applies `update` at `access`, and gives the old value.
pub fn apply<'a>(s: &Step<'a>, mut access: Access, update: Update) -> Expr<'a> {
    let wave = s.wave;
    let ty = access.cell.value_type();
    let [_, data, second_data] = s.instruction.src;

    // Machine code does not say what an atomic orders, so each is taken to order everything. The
    // checker judges apart from that whether the writes that it orders are visible.
    let scope = if access.space == Space::Global {
        Scope::Device
    } else {
        Scope::Workgroup
    };
    access.sync = Some(Sync {
        scope,
        order: Order::AcqRel,
    });
    access.aligned = true;

    let value = wave.get(data, ty);
    match update {
        Update::Native(AtomicOp::CompareSwap) => {
            // Only the data share has a field for the expected value. Elsewhere it follows the
            // data.
            let expected = match s.instruction.unit {
                Unit::Ds => second_data,
                _ => data + ty.bits() as Code / 32,
            };
            emit(
                access,
                AtomicOp::CompareSwap,
                value,
                Some(wave.get(expected, ty)),
            )
        }
        Update::CompareWithFirst => {
            let new = wave.get(second_data, ty);
            emit(access, AtomicOp::CompareSwap, new, Some(value))
        }
        Update::Native(op) => emit(access, op, value, None),
        Update::Computed(compute) => {
            let second = wave.get(second_data, ty);
            swap_until_unchanged(s, access, |old| compute([old, value, second]))
        }
    }
}

/// `ds_gws_barrier`: waits until as many other waves have come as the first active lane says.
///
/// The low half of the cell counts the waves that have come, and the high half the times that the
/// barrier has opened.
pub fn meet(s: &Step, mut access: Access) {
    let wave = s.wave;
    let ir = &wave.ir;
    let ordered = |order| {
        let scope = Scope::Device;
        Some(Sync { scope, order })
    };
    access.sync = ordered(Order::AcqRel);
    let add = |amount| emit(access, AtomicOp::Apply(Op::Add), amount, None);

    let is_first = lane_id(s).eq(wave.ballot(s.active()).lowest_one());
    is_first.when(|| {
        let others = wave.dword(s.instruction.src[0]);
        let before = add(ir.constant(Type::U64, 1));

        // Carrying the count into the high half empties the barrier and opens it at once.
        let open = || _ = add((!others).to_u64());
        let wait = || {
            let poll = Access {
                sync: ordered(Order::Acquire),
                ..access
            };
            let rounds = ir.builder().begin_loop();
            let now = ir.emit(Type::U64, |builder| builder.load(poll));
            let has_opened = now.high().ne(before.high());
            has_opened.when(|| ir.builder().break_to(rounds));
            ir.builder().end();
        };
        before.low().eq(others).either(open, wait);
    });
}

/// Replaces the cell with `new` of its value, trying again while others change it meanwhile.
fn swap_until_unchanged<'a>(
    s: &Step<'a>,
    access: Access,
    new: impl FnOnce(Expr<'a>) -> Expr<'a>,
) -> Expr<'a> {
    let ir = &s.wave.ir;
    let ty = access.cell.value_type();

    // An `or` of 0 reads the cell, and is checked as the update that it begins.
    let first = emit(access, AtomicOp::Apply(Op::Or), ir.constant(ty, 0), None).value();
    let guess = ir.builder().local_var(first);

    let retry = ir.builder().begin_loop();
    let old = ir.get(guess, ty);
    let found = emit(access, AtomicOp::CompareSwap, new(old), Some(old));
    found.assign_to(guess);
    found.eq(old).when(|| ir.builder().break_to(retry));
    ir.builder().end();

    ir.get(guess, ty)
}

fn emit<'a>(access: Access, op: AtomicOp, value: Expr<'a>, expected: Option<Expr<'a>>) -> Expr<'a> {
    let operand = value.value();
    let expected = expected.map(Expr::value);

    value.ir.emit(access.cell.value_type(), |builder| {
        builder.atomic(access, op, operand, expected)
    })
}
