//! Barriers, fences, messages, clocks and the MODE register.

use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Instruction, Ty};
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::{Barrier, Order, Scope, Sync, TrapKind};

/// The id of the barrier that all the waves of a workgroup share.
const WORKGROUP_BARRIER: u64 = 0xffff_ffff;

/// Messages.
const FREE_VGPRS: u64 = 3;
const GET_REAL_TIME: u16 = 131;

/// The hardware registers that can be read.
#[derive(Clone, Copy, PartialEq)]
enum Register {
    Mode,
    /// gfx12's STATE_PRIV.
    State,
    /// HW_ID, or HW_ID1.
    HardwareId,
    /// gfx942's XCC_ID.
    Die,
    /// SH_MEM_BASES.
    MemoryBases,
    /// gfx11's SHADER_CYCLES.
    ShortCycles,
    CyclesLow,
    CyclesHigh,
}

impl Register {
    fn numbered(number: i32, isa: Isa) -> Option<Self> {
        Some(match (number, isa) {
            (1, _) => Self::Mode,
            (4, Isa::Gfx12) => Self::State,
            // gfx11 has no register 4, but older versions of HIP's `__smid` read it there too.
            (4, _) | (23, Isa::Gfx11 | Isa::Gfx12) => Self::HardwareId,
            (MEMORY_BASES_REGISTER, Isa::Gfx90a | Isa::Gfx942 | Isa::Gfx11) => Self::MemoryBases,
            (20, Isa::Gfx942) => Self::Die,
            (29, Isa::Gfx11) => Self::ShortCycles,
            (29, Isa::Gfx12) => Self::CyclesLow,
            (30, Isa::Gfx12) => Self::CyclesHigh,
            _ => return None,
        })
    }
}

const MEMORY_BASES_REGISTER: i32 = 15;
/// What that register gives as the top 16 bits of flat addresses in group and in private memory.
/// The usual apertures have none of those bits set, so a program that reads it has these besides.
pub const GROUP_BASE: i64 = 0x1000;
pub const PRIVATE_BASE: i64 = 0x2000;

/// The bits of gfx11's clock.
const SHORT_CYCLES: i64 = (1 << 20) - 1;

/// Where STATE_PRIV has SCC.
const STATE_SCC: u32 = 1 << 9;

/// From this bit up, the hardware id names the unit that runs the wave. Below it is the wave's own
/// slot there, which no two running waves share, so that no constant would be true.
const PROCESSOR_OFFSET: i64 = 8;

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

/// `s_barrier`, which signals and waits at once.
pub fn whole_barrier(s: &Step) {
    s.wave.ir.builder().barrier(Barrier::Wait);
}

/// The work-items that an instruction's scope field stands for.
pub fn scope(s: &Step) -> Scope {
    scope_of(s.instruction)
}

pub fn scope_of(instruction: &Instruction) -> Scope {
    if instruction.scope < DEVICE_SCOPE {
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

/// An instruction that empties the cache between the wave and others in `scope`.
pub fn acquire(s: &Step, scope: Scope) {
    let order = Order::Acquire;
    s.wave.ir.builder().fence(Sync { scope, order });
}

/// `buffer_wbl2`. On gfx90a it has no scope, and is always for the system.
pub fn write_back(s: &Step) {
    let scope = match s.wave.isa {
        Isa::Gfx90a => Scope::Device,
        _ => scope(s),
    };
    let order = Order::Release;
    s.wave.ir.builder().fence(Sync { scope, order });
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
    time(s)
}

pub fn time<'a>(s: &Step<'a>) -> Expr<'a> {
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
    fn of(instruction: &Instruction) -> Self {
        let immediate = instruction.offset;
        Self {
            register: immediate & 63,
            offset: i64::from(immediate >> 6 & 31),
            width: i64::from(immediate >> 11 & 31) + 1,
        }
    }
}

/// Whether this `s_getreg` or `s_setreg` names SH_MEM_BASES.
pub fn names_memory_bases(instruction: &Instruction) -> bool {
    RegisterField::of(instruction).register == MEMORY_BASES_REGISTER
}

/// `s_getreg`.
pub fn get_field<'a>(s: &Step<'a>) -> Expr<'a> {
    let RegisterField {
        register,
        offset,
        width,
    } = RegisterField::of(s.instruction);
    let field = ((1 << width) - 1) << offset;

    let bits = match Register::numbered(register, s.wave.isa) {
        Some(Register::Mode) => s.wave.mode(field),
        Some(Register::CyclesLow) => time(s).low() & field,
        Some(Register::CyclesHigh) => s.wave.clock(0).high() & field,
        Some(Register::ShortCycles) => time(s).low() & (field & SHORT_CYCLES),
        // All waves are on the first processor of the first die.
        Some(Register::HardwareId) if offset >= PROCESSOR_OFFSET => s.wave.ir.u32(0),
        Some(Register::Die) => s.wave.ir.u32(0),
        Some(Register::MemoryBases) => {
            s.wave.ir.u32((GROUP_BASE << 16 | PRIVATE_BASE) as u32) & field
        }
        // HIP's `__smid` reads this, as it has the number that HW_ID had on older GPUs. Apart from
        // SCC it holds priorities and states of suspension, which no wave has here.
        Some(Register::State) => s.scc().pick(s.wave.ir.u32(STATE_SCC), 0) & field,
        Some(Register::HardwareId) | None => {
            s.wave.refuse(format!(
                "reads hardware register {register}, and only MODE, STATE_PRIV, SH_MEM_BASES, the \
                 clock and the numbers of the processor and the die are supported"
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
    } = RegisterField::of(s.instruction);
    if Register::numbered(register, s.wave.isa) != Some(Register::Mode) {
        s.wave.refuse(format!(
            "writes hardware register {register}, and only MODE is supported"
        ));
    }

    set_mode(s, offset, width, s.half(1, Ty::U32, false));
}
