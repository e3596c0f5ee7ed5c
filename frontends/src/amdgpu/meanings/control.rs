//! Barriers, fences, messages, clocks and the MODE register.

use crate::amdgpu::instruction::Ty;
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::{Barrier, Order, Scope, Sync, TrapKind};

/// The id of the barrier that all the waves of a workgroup share.
const WORKGROUP_BARRIER: u64 = 0xffff_ffff;

/// Messages.
const FREE_VGPRS: u64 = 3;
const GET_REAL_TIME: u16 = 131;

/// Hardware registers.
const MODE_REGISTER: i32 = 1;
const STATE_REGISTER: i32 = 4;
const HARDWARE_ID_REGISTER: i32 = 23;
const CYCLES_LOW_REGISTER: i32 = 29;
const CYCLES_HIGH_REGISTER: i32 = 30;

/// Where STATE_PRIV has SCC.
const STATE_SCC: u32 = 1 << 9;

/// From this bit up, HW_ID1 names the wave's workgroup processor. Below it is the wave's own slot
/// there, which no two running waves share, so that no constant would be true.
const PROCESSOR_OFFSET: i64 = 10;

/// The narrowest value of the scope field that reaches beyond a workgroup.
const DEVICE_SCOPE: u8 = 2;

/// How far the clock moves each time that it is read.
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
    if s.instruction.scope < DEVICE_SCOPE {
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

/// Library code holds messages on paths that most kernels never take, so one faults only when it is
/// sent.
pub fn send_message(s: &Step) {
    if s.source(0).known() != Some(FREE_VGPRS) {
        unsupported_if(
            s.wave.ir.u32(0).eq(0),
            "the kernel sends a message to the host, which is not supported",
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

/// Puts `value` in the `width` bits of MODE from `offset` up.
pub fn set_mode<'a>(s: &Step<'a>, offset: i64, width: i64, value: Expr<'a>) {
    let field = ((1 << width) - 1) << offset;
    let bits = value.unsigned() << offset & field;
    s.wave.set_mode(field, bits);
}

/// The bits of a hardware register that `s_getreg` or `s_setreg` names.
struct RegisterField {
    register: i32,
    offset: i64,
    width: i64,
}

impl RegisterField {
    /// The immediate has 6 bits of register, 5 of offset, and 5 of width less one.
    fn of(s: &Step) -> Self {
        let immediate = s.instruction.offset;
        Self {
            register: immediate & 63,
            offset: i64::from(immediate >> 6 & 31),
            width: i64::from(immediate >> 11 & 31) + 1,
        }
    }
}

/// `s_getreg`.
pub fn get_field<'a>(s: &Step<'a>) -> Expr<'a> {
    let RegisterField {
        register,
        offset,
        width,
    } = RegisterField::of(s);
    let field = ((1 << width) - 1) << offset;

    let bits = match register {
        MODE_REGISTER => s.wave.mode(field),
        CYCLES_LOW_REGISTER => s.wave.clock(TICKS_PER_READ).low() & field,
        CYCLES_HIGH_REGISTER => s.wave.clock(0).high() & field,
        // All waves are on the first processor.
        HARDWARE_ID_REGISTER if offset >= PROCESSOR_OFFSET => s.wave.ir.u32(0),
        // HIP's `__smid` reads this, as it has the number that HW_ID had on older GPUs. Apart from
        // SCC it holds priorities and states of suspension, which no wave has here.
        STATE_REGISTER => s.scc().pick(s.wave.ir.u32(STATE_SCC), 0) & field,
        _ => {
            s.wave.refuse(format!(
                "reads hardware register {register}, and only MODE, STATE_PRIV, the clock and the \
                 processor's number in HW_ID1 are supported"
            ));
            s.wave.ir.u32(0)
        }
    };
    bits >> offset
}

/// `s_setreg`.
pub fn set_mode_field(s: &Step) {
    let RegisterField {
        register,
        offset,
        width,
    } = RegisterField::of(s);
    if register != MODE_REGISTER {
        s.wave.refuse(format!(
            "writes hardware register {register}, and only MODE is supported"
        ));
    }

    set_mode(s, offset, width, s.half(1, Ty::U32, false));
}
