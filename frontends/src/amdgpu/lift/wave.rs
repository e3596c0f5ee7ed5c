//! A wave's state as IR variables: its registers, its masks and its float mode, and their first values.
//!
//! Every lane runs every instruction. A scalar register is a variable that is the same in all lanes, and EXEC
//! is a boolean. Masks in other registers are bits, which only [`Wave::mask`] and [`Wave::set_mask`] look into.

use super::{Emitter, Expr, Job};
use crate::amdgpu::decode::{Code, EXEC, NULL, TTMP0, V0};
use crate::amdgpu::{Field, Refusal};
use std::cell::{Cell, OnceCell};
use wavejit_ir::address::{KERNARG, PACKET, QUEUE};
use wavejit_ir::{self as ir, Array, ArrayId, Builder, Extent, Query, Sharing, Type, Var, WaveOp};

const EXEC_HIGH: Code = EXEC + 1;

/// The scratch that a kernel with a dynamic stack gets beyond its fixed size.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;

/// The bit of MODE that makes f16 and 8-bit results saturate. Rounding is in bits 0 to 3, denormals in 4 to 7.
pub const SATURATES: i64 = 1 << 23;

pub struct Wave {
    pub ir: Emitter,
    pub group: ArrayId,
    /// 32 or 64.
    pub lanes: i64,
    /// The VGPRs that the kernel has.
    pub vgprs: Code,
    /// Why the instruction being lifted is refused.
    pub refusal: OnceCell<Refusal>,
    /// The bits of MODE that the instructions so far can change.
    pub changed_mode: Cell<i64>,
    /// Whether the instructions so far may drop the high bits of an address.
    pub cuts_addresses: Cell<bool>,
    private: OnceCell<ArrayId>,
    private_bytes: u32,
    registers: [OnceCell<Var>; 2 * V0 as usize],
    exec: Var,
    scc: Var,
    clock: OnceCell<Var>,
    mode: Var,
    first_mode: i64,
    /// The bits of MODE that are not taken to keep their first value.
    variable_mode: i64,
}

impl Wave {
    /// The state in which `job`'s kernel starts.
    pub fn start(job: &Job, variable_mode: i64) -> Self {
        let field = |field| job.descriptor.get(field);
        let mut builder = Builder::new(&job.metadata.name);
        builder.whole_waves = true;
        let group = builder.array(Array {
            name: "group".into(),
            sharing: Sharing::Group,
            element: ir::Cell::U8,
            bytes: field(Field::GroupBytes).max(job.metadata.group_segment_fixed_size),
            extent: Extent::Plus,
        });
        let stack = if job.metadata.uses_dynamic_stack {
            DYNAMIC_STACK_BYTES
        } else {
            0
        };
        let first_mode =
            field(Field::Rsrc1) >> 12 & 0xff | field(Field::HalfOverflow) << SATURATES.ilog2();
        let lanes = job.metadata.wavefront_size;
        let wave = Self {
            group,
            lanes: lanes.into(),
            vgprs: (V0 / lanes as Code * (field(Field::VgprBlocks) as Code + 1)).min(V0),
            refusal: OnceCell::new(),
            changed_mode: Cell::new(0),
            cuts_addresses: Cell::new(false),
            private: OnceCell::new(),
            private_bytes: field(Field::PrivateBytes).saturating_add(stack),
            registers: [const { OnceCell::new() }; _],
            exec: builder.var(Type::Bool),
            scc: builder.var(Type::Bool),
            clock: OnceCell::new(),
            mode: builder.var(Type::U32),
            first_mode: first_mode.into(),
            variable_mode,
            ir: Emitter::new(builder),
        };
        wave.ir.u32(first_mode).assign_to(wave.mode);
        wave.set_first_values(field);
        wave
    }

    fn set_first_values(&self, field: impl Fn(Field) -> u32) {
        let ir = &self.ir;
        ir.query(Query::LaneExists).assign_to(self.exec);
        let user_sgprs = [
            (Field::DispatchPointer, Type::U64, PACKET),
            (Field::QueuePointer, Type::U64, QUEUE),
            (Field::KernargPointer, Type::U64, KERNARG),
            (Field::DispatchId, Type::U64, 0),
            (Field::PrivateSize, Type::U32, self.private_bytes.into()),
        ];
        let mut next = 0;
        for (_, ty, bits) in user_sgprs
            .into_iter()
            .filter(|&(enabled, ..)| field(enabled) != 0)
        {
            self.set(next, ir.constant(ty, bits), None);
            next += ty.bits() as Code / 32;
        }
        let mut y_and_z = ir.query(Query::WorkgroupId(1));
        if field(Field::WorkgroupIdZ) != 0 {
            y_and_z = y_and_z & 0xffff | ir.query(Query::WorkgroupId(2)) << 16;
        }
        self.set(TTMP0 + 7, y_and_z, None);
        self.set(TTMP0 + 8, ir.query(Query::WaveId) << 25 | 1 << 30, None);
        self.set(TTMP0 + 9, ir.query(Query::WorkgroupId(0)), None);
        let local_id = (1..=field(Field::WorkItemIds).min(2) as u8)
            .fold(ir.query(Query::LocalId(0)), |id, axis| {
                id | ir.query(Query::LocalId(axis)) << (10 * i64::from(axis))
            });
        self.set(V0, local_id, None);
    }

    /// Refuses the instruction being lifted. Lifting it may go on, since the result is thrown away.
    pub fn refuse(&self, why: impl Into<Refusal>) {
        self.refusal.get_or_init(|| why.into());
    }

    pub fn private(&self) -> ArrayId {
        *self.private.get_or_init(|| {
            self.ir.builder().array(Array {
                name: "private".into(),
                sharing: Sharing::Private,
                element: ir::Cell::U8,
                bytes: self
                    .private_bytes
                    .checked_next_multiple_of(4)
                    .unwrap_or(u32::MAX),
                extent: Extent::Fixed,
            })
        })
    }

    fn var(&self, code: Code) -> Var {
        let register = self
            .registers
            .get(usize::from(code))
            .filter(|_| !(128..V0).contains(&code));
        let register = register.unwrap_or_else(|| {
            self.refuse("names a register that does not exist");
            &self.registers[0]
        });
        *register.get_or_init(|| self.ir.builder().var(Type::U32))
    }

    pub fn dword(&self, code: Code) -> Expr<'_> {
        match code {
            NULL => self.ir.u32(0),
            EXEC => self.ballot(self.exec()).low(),
            EXEC_HIGH if self.lanes == 64 => self.ballot(self.exec()).high(),
            _ => self.ir.get(self.var(code), Type::U32),
        }
    }

    /// One register or a pair, as `ty` needs.
    pub fn get(&self, code: Code, ty: Type) -> Expr<'_> {
        match ty.bits() {
            64 if code == NULL => self.ir.constant(ty, 0),
            64 if code == EXEC && self.lanes == 64 => self.ballot(self.exec()).cast(ty),
            64 => self.dword(code).pack(self.dword(code + 1)).cast(ty),
            _ => self.dword(code).cast(ty),
        }
    }

    /// Writes one register or a pair, in the given lanes or else in all that run.
    pub fn set(&self, code: Code, value: Expr, lanes: Option<Expr>) {
        match code {
            NULL => {}
            EXEC if value.bits() == self.lanes => lanes_of(value).assign_to(self.exec),
            _ if value.bits() == 64 => {
                self.set(code, value.low(), lanes);
                self.set(code + 1, value.unsigned().high(), lanes);
            }
            EXEC => self.set(EXEC, value.unsigned().pack(self.dword(EXEC_HIGH)), None),
            EXEC_HIGH if self.lanes == 64 => {
                self.set(EXEC, self.dword(EXEC).pack(value.unsigned()), None)
            }
            _ => lanes
                .map_or(value, |lanes| {
                    lanes.pick(value.unsigned(), self.dword(code))
                })
                .assign_to(self.var(code)),
        }
    }

    pub fn exec(&self) -> Expr<'_> {
        self.ir.get(self.exec, Type::Bool)
    }

    /// The integer with a bit for each lane.
    pub fn mask_type(&self) -> Type {
        if self.lanes == 64 {
            Type::U64
        } else {
            Type::U32
        }
    }

    pub fn ballot<'a>(&self, lanes: Expr<'a>) -> Expr<'a> {
        let bits = lanes.across(WaveOp::Ballot, None);
        if self.lanes == 64 {
            bits
        } else {
            bits.to_u32()
        }
    }

    /// Each lane's bit of the mask at `code`.
    pub fn mask(&self, code: Code) -> Expr<'_> {
        if code == EXEC {
            self.exec()
        } else {
            lanes_of(self.get(code, self.mask_type()))
        }
    }

    pub fn set_mask(&self, code: Code, lanes: Expr) {
        match code {
            EXEC => lanes.assign_to(self.exec),
            _ => self.set(code, self.ballot(lanes), None),
        }
    }

    pub fn scc(&self) -> Expr<'_> {
        self.ir.get(self.scc, Type::Bool)
    }

    pub fn set_scc(&self, value: Expr) {
        value.assign_to(self.scc);
    }

    /// The wave's clock, after `ticks` more. Only reading it moves it, so runs repeat and waits on it end.
    pub fn clock(&self, ticks: i64) -> Expr<'_> {
        let var = *self.clock.get_or_init(|| self.ir.builder().var(Type::U64));
        let now = self.ir.get(var, Type::U64) + ticks;
        now.assign_to(var);
        now
    }

    /// The bits of MODE that are in `field`.
    pub fn mode(&self, field: i64) -> Expr<'_> {
        let is_fixed = field & self.variable_mode == 0;
        (if is_fixed {
            self.ir.u32(self.first_mode as u32)
        } else {
            self.ir.get(self.mode, Type::U32)
        }) & field
    }

    /// Replaces `field` of MODE with `bits`, which has no others.
    pub fn set_mode(&self, field: i64, bits: Expr) {
        let changed = bits
            .known()
            .map_or(field, |bits| bits as i64 ^ self.first_mode & field);
        self.changed_mode.set(self.changed_mode.get() | changed);
        (self.ir.get(self.mode, Type::U32) & !field | bits).assign_to(self.mode);
    }
}

/// Each lane's bit of a scalar that is as wide as the wave.
pub fn lanes_of(bits: Expr) -> Expr {
    match bits.known() {
        Some(all) if all == 0 || all == bits.ty.mask() => bits.ir.constant(Type::Bool, all),
        _ if bits.bits() == 64 => bits.unsigned().across(WaveOp::InverseBallot, None),
        _ => bits.unsigned().to_u64().across(WaveOp::InverseBallot, None),
    }
}
