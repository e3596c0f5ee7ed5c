//! Barriers, fences, messages, clocks and the MODE register.

use crate::amdgpu::instruction::Ty;
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::{Barrier, Order, Scope, Sync, TrapKind};

const WORKGROUP_BARRIER: u64 = 0xffff_ffff;
const FREE_VGPRS: u64 = 3;
const GET_REAL_TIME: u16 = 131;
const MODE_REGISTER: i32 = 1;
const CYCLES_LOW_REGISTER: i32 = 29;
const CYCLES_HIGH_REGISTER: i32 = 30;
const TICKS_PER_READ: i64 = 1000;

fn barrier(s: &Step, half: Barrier) {
    if s.source(0).known() != Some(WORKGROUP_BARRIER) {
        s.wave
            .refuse("is supported only for the workgroup's barrier, -1");
    }
    s.wave.ir.builder().barrier(half);
}

pub fn barrier_signal(s: &Step) {
    barrier(s, Barrier::Arrive);
}

pub fn barrier_wait(s: &Step) {
    barrier(s, Barrier::Wait);
}

/// The work-items that an instruction's scope field stands for.
pub fn scope(s: &Step) -> Scope {
    if s.instruction.scope < 2 {
        Scope::Workgroup
    } else {
        Scope::Device
    }
}

pub fn fence(s: &Step, order: Order) {
    s.wave.ir.builder().fence(Sync {
        scope: scope(s),
        order,
    });
}

/// Faults where `condition` holds.
pub fn unsupported_if(condition: Expr, message: &str) {
    condition.when(|| condition.ir.builder().trap(TrapKind::Unsupported, message));
}

/// Library code holds messages on paths that most kernels never take, so one faults only when it is sent.
pub fn send_message(s: &Step) {
    if s.source(0).known() != Some(FREE_VGPRS) {
        unsupported_if(
            s.wave.ir.u32(0).eq(0),
            "the kernel sends a message to the host, and host calls are not supported",
        );
    }
}

/// `s_sendmsg_rtn`, whose source field is the message.
pub fn ask<'a>(s: &Step<'a>) -> Expr<'a> {
    if s.instruction.src[0] != GET_REAL_TIME {
        s.wave.refuse("is supported only for MSG_RTN_GET_REALTIME");
    }
    s.wave.clock(TICKS_PER_READ)
}

pub fn set_mode<'a>(s: &Step<'a>, offset: i64, width: i64, value: Expr<'a>) {
    let field = ((1 << width) - 1) << offset;
    let bits = value.unsigned() << offset & field;
    s.wave.set_mode(field, bits);
}

/// The register that `s_getreg` or `s_setreg` names, and the offset and the width of the field.
fn register_field(s: &Step) -> (i32, i64, i64) {
    let immediate = s.instruction.offset;
    (
        immediate & 63,
        (immediate >> 6 & 31).into(),
        ((immediate >> 11 & 31) + 1).into(),
    )
}

pub fn get_field<'a>(s: &Step<'a>) -> Expr<'a> {
    let (register, offset, width) = register_field(s);
    let field = ((1 << width) - 1) << offset;
    let bits = match register {
        MODE_REGISTER => s.wave.mode(field),
        CYCLES_LOW_REGISTER => s.wave.clock(TICKS_PER_READ).low() & field,
        CYCLES_HIGH_REGISTER => s.wave.clock(0).high() & field,
        _ => {
            s.wave.refuse(format!(
                "reads hardware register {register}, and only MODE and the clock are supported"
            ));
            s.wave.ir.u32(0)
        }
    };
    bits >> offset
}

pub fn set_mode_field(s: &Step) {
    let (register, offset, width) = register_field(s);
    if register != MODE_REGISTER {
        s.wave.refuse(format!(
            "writes hardware register {register}, and only MODE is supported"
        ));
    }
    set_mode(s, offset, width, s.half(1, Ty::U32, false));
}
