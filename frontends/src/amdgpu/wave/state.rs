//! A wave's state as IR variables: its registers, its masks and its float mode.
//!
//! Every lane runs every instruction. A scalar register is a variable that is the same in all
//! lanes, and EXEC is a boolean. Masks in other registers are bits, which only [`WaveState::mask`]
//! and [`WaveState::set_mask`] look into.

use super::expr::{Emitter, Expr};
use super::nans::QuietRegisters;
use super::touched::Touched;
use crate::amdgpu::instruction::{
    A0, CODES, Code, EXEC, EXEC_HIGH, NULL, is_register, register_name,
};
use crate::amdgpu::{Isa, Refusal};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, OnceCell, RefCell};
use wavejit_ir::{
    self as ir, Array, ArrayId, Builder, Extent, Mark, Place, Query, Sharing, Type, Value, Var,
    WaveOp,
};

/// What is fixed about a kernel's waves before its first instruction.
pub struct Resources {
    pub isa: Isa,
    /// 32 or 64.
    pub lanes: u32,
    pub vgprs: Code,
    pub group_bytes: u32,
    /// Scratch for each work-item.
    pub private_bytes: u32,
    /// The first value of MODE.
    pub mode: u32,
}

/// The IR under construction, and the variables that stand for one wave's registers in it.
pub struct WaveState {
    pub ir: Emitter,
    pub isa: Isa,
    /// The array that is group memory.
    pub group: ArrayId,
    /// 32 or 64.
    pub lanes: i64,
    /// The VGPRs that the kernel has.
    pub vgprs: Code,
    /// Whether the kernel is for the checker, and so gets marks.
    pub is_for_checking: bool,
    /// Whether the instruction being lifted changes EXEC only for arms that just compute.
    pub is_in_detour: Cell<bool>,
    /// Why the instruction being lifted is refused.
    pub refusal: OnceCell<Refusal>,
    /// The bits of MODE that the instructions so far can change.
    pub changed_mode: Cell<i64>,
    /// Whether the instructions so far may drop the high bits of an address.
    pub cuts_addresses: Cell<bool>,
    /// The results of the loads that a compiler may have added to round an instruction's size up.
    pub spare_loads: RefCell<FxHashSet<Value>>,
    /// While gfx9's indexing mode is on, a bit for each operand that M0 moves.
    pub indexed_operands: Cell<Option<u8>>,
    /// The registers that the instruction being lifted has used, if those are asked for.
    pub touched: Touched,
    pub(super) quiet: QuietRegisters,
    private: OnceCell<ArrayId>,
    pub private_bytes: u32,
    registers: [OnceCell<Var>; CODES as usize],
    /// The VGPRs whose halves have variables too. See [`WaveState::follow_halves`].
    halves: FxHashMap<Code, [Var; 2]>,
    exec: Var,
    scc: Var,
    clock: OnceCell<Var>,
    mode: Var,
    first_mode: i64,
    /// The bits of MODE that are not taken to keep their first value.
    variable_mode: i64,
}

impl WaveState {
    /// A wave of the kernel `name`, in which every lane that exists is active.
    ///
    /// `variable_mode` has the bits of MODE that the kernel may change. The others are constants,
    /// so the code for modes that it never enters is left out.
    pub fn new(name: &str, resources: &Resources, variable_mode: i64) -> Self {
        let mut builder = Builder::new(name);
        builder.whole_waves = true;
        let group = builder.array(Array {
            name: "group".into(),
            sharing: Sharing::Group,
            element: ir::Cell::U8,
            bytes: resources.group_bytes,
            extent: Extent::Plus,
        });

        let wave = Self {
            isa: resources.isa,
            group,
            lanes: resources.lanes.into(),
            vgprs: resources.vgprs,
            is_for_checking: false,
            is_in_detour: Cell::new(false),
            refusal: OnceCell::new(),
            changed_mode: Cell::new(0),
            cuts_addresses: Cell::new(false),
            spare_loads: RefCell::default(),
            indexed_operands: Cell::new(None),
            touched: Touched::default(),
            quiet: QuietRegisters::default(),
            private: OnceCell::new(),
            private_bytes: resources.private_bytes,
            registers: [const { OnceCell::new() }; _],
            halves: FxHashMap::default(),
            exec: builder.var(Type::Bool),
            scc: builder.var(Type::Bool),
            clock: OnceCell::new(),
            mode: builder.var(Type::U32),
            first_mode: resources.mode.into(),
            variable_mode,
            ir: Emitter::new(builder),
        };

        wave.ir.u32(resources.mode).assign_to(wave.mode);
        wave.ir.query(Query::LaneExists).assign_to(wave.exec);
        wave
    }

    /// Makes this a wave for the checker, in which every register that has no value yet is undefined.
    pub fn start_checking(&mut self) {
        self.is_for_checking = true;

        for code in (0..CODES).filter(|&code| self.has_variable(code)) {
            if self.registers[usize::from(code)].get().is_none() {
                self.ir.builder().at(Place {
                    operation: register_name(code).into(),
                    ..Place::default()
                });
                self.ir
                    .query(Query::Undefined(code))
                    .assign_to(self.var(code));
            }
        }
    }

    fn has_variable(&self, code: Code) -> bool {
        is_register(code) && (code < A0 || self.isa.is_gfx9())
    }

    /// Refuses the instruction being lifted. Lifting it may go on, since the result is thrown away.
    pub fn refuse(&self, why: impl Into<Refusal>) {
        self.refusal.get_or_init(|| why.into());
    }

    /// Forgets what is known only along straight code. Call it wherever control can leave or join.
    pub fn end_block(&self) {
        self.quiet.forget_all();
        if self.indexed_operands.take().is_some() {
            self.refuse("ends a basic block with VGPR indexing on, which is not supported");
        }
    }

    /// The array that is scratch. A kernel that never uses it has none.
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

    /// The variable of a register, which is made at its first use.
    fn var(&self, code: Code) -> Var {
        let exists = self.has_variable(code);
        let register = match self.registers.get(usize::from(code)) {
            Some(register) if exists => register,
            _ => {
                self.refuse("names a register that does not exist");
                &self.registers[0]
            }
        };
        *register.get_or_init(|| self.ir.builder().var(Type::U32))
    }

    /// One register.
    pub fn dword(&self, code: Code) -> Expr<'_> {
        match code {
            NULL => self.ir.u32(0),
            EXEC => self.ballot(self.exec()).low(),
            EXEC_HIGH if self.lanes == 64 => self.ballot(self.exec()).high(),
            _ => {
                self.touched.read(code);
                self.ir.get(self.var(code), Type::U32)
            }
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
            EXEC if value.bits() == self.lanes => self.set_mask(EXEC, lanes_of(value)),
            _ if value.bits() == 64 => {
                self.set(code, value.low(), lanes);
                self.set(code + 1, value.unsigned().high(), lanes);
            }
            // Half of a 64-bit EXEC is written by writing the whole.
            EXEC => self.set(EXEC, value.unsigned().pack(self.dword(EXEC_HIGH)), None),
            EXEC_HIGH if self.lanes == 64 => {
                self.set(EXEC, self.dword(EXEC).pack(value.unsigned()), None)
            }
            _ => self.set_dword(code, value, lanes, &[false, true]),
        }
    }

    /// Writes a register whose `value` differs from the old one at most in the given `halves`.
    pub fn set_dword(&self, code: Code, value: Expr, lanes: Option<Expr>, halves: &[bool]) {
        let assign = |value: Expr, var| {
            let merged = match lanes {
                Some(lanes) => lanes.pick(value.unsigned(), self.ir.get(var, Type::U32)),
                None => value,
            };
            merged.assign_to(var);
        };

        assign(value, self.var(code));
        self.touched.write(code);
        self.quiet.forget(code);
        if let Some(vars) = self.halves.get(&code) {
            for &is_high in halves {
                assign(value.unsigned().half(is_high), vars[usize::from(is_high)]);
            }
        }
    }

    /// Gives each half of the VGPR `code` a variable beside that of the whole.
    ///
    /// Compilers may keep unrelated values in the halves. An element of an array is then seen to
    /// stay the same in a loop that changes its neighbour, and need not be cut out in each round.
    pub fn follow_halves(&mut self, code: Code) {
        if self.halves.contains_key(&code) {
            return;
        }
        let vars = [false, true].map(|is_high| {
            let var = self.ir.builder().var(Type::U32);
            self.dword(code).half(is_high).assign_to(var);
            var
        });
        self.halves.insert(code, vars);
    }

    /// One half of a register, if that has a variable.
    pub fn followed_half(&self, code: Code, is_high: bool) -> Option<Expr<'_>> {
        let vars = self.halves.get(&code)?;
        self.touched.read(code);
        Some(self.ir.get(vars[usize::from(is_high)], Type::U32))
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

    /// The mask of the lanes where `lanes` holds.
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
            EXEC => {
                if self.is_for_checking && !self.is_in_detour.get() {
                    let lanes = lanes.value();
                    self.ir.builder().mark(Mark::Decides, Some(lanes));
                }
                lanes.assign_to(self.exec);
                self.quiet.forget_all();
            }
            _ => self.set(code, self.ballot(lanes), None),
        }
    }

    pub fn scc(&self) -> Expr<'_> {
        self.ir.get(self.scc, Type::Bool)
    }

    pub fn set_scc(&self, value: Expr) {
        value.assign_to(self.scc);
    }

    /// The wave's clock, after `ticks` more. Only reading it moves it, so runs repeat and waits on
    /// it end.
    pub fn clock(&self, ticks: i64) -> Expr<'_> {
        let var = *self.clock.get_or_init(|| self.ir.builder().var(Type::U64));
        let now = self.ir.get(var, Type::U64) + ticks;
        now.assign_to(var);
        now
    }

    /// The bits of MODE that are in `field`.
    pub fn mode(&self, field: i64) -> Expr<'_> {
        if field & self.variable_mode == 0 {
            self.ir.u32(self.first_mode as u32) & field
        } else {
            self.ir.get(self.mode, Type::U32) & field
        }
    }

    /// Replaces `field` of MODE with `bits`, which has no others.
    pub fn set_mode(&self, field: i64, bits: Expr) {
        // Writing the first value again changes nothing, and leaves those bits constant.
        let changed = match bits.known() {
            Some(bits) => bits as i64 ^ (self.first_mode & field),
            None => field,
        };
        self.quiet.forget_all();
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
