//! One instruction being lifted: the lanes that it acts in, its flags, and its destination.

use super::expr::Expr;
use super::nans::Fetched;
use super::state::WaveState;
use crate::amdgpu::instruction::{EXEC, Instruction, M0, NULL, Ty, Unit, V0, VCC};
use std::cell::Cell;
use wavejit_ir::Type;
use wavejit_ir::address::{LOW_WINDOWS, WINDOW_BITS};

/// What a meaning is given: its instruction, and the wave to read and change.
pub struct Step<'a> {
    pub wave: &'a WaveState,
    pub instruction: &'a Instruction,
    next_address: u64,
    /// The lanes that it writes: EXEC as it was, less those that a move across lanes cancels.
    active: Cell<Option<Expr<'a>>>,
    /// Whether the meaning has dealt with an integer `clamp`, by calling [`Step::exact`].
    widened: Cell<bool>,
    pub(super) denormals: Cell<Denormals>,
    pub(super) fetched: [Cell<Option<Fetched<'a>>>; 3],
}

/// What an instruction does with a denormal result.
#[derive(Clone, Copy)]
pub enum Denormals {
    ByMode,
    Kept,
    Flushed,
}

/// EXEC's bits before and after an instruction.
pub struct ExecChange<'a> {
    pub old: Expr<'a>,
    pub new: Expr<'a>,
}

/// The type in which a meaning sees an operand of type `ty`.
pub(super) fn ir_type(ty: Ty) -> Type {
    match ty {
        Ty::I16 | Ty::I32 => Type::I32,
        Ty::F16 | Ty::Bf16 | Ty::High16 | Ty::K16 | Ty::F32 | Ty::K32 => Type::F32,
        Ty::U64 | Ty::Bits64 => Type::U64,
        Ty::I64 => Type::I64,
        Ty::F64 => Type::F64,
        _ => Type::U32,
    }
}

impl<'a> Step<'a> {
    pub fn new(wave: &'a WaveState, instruction: &'a Instruction, next_address: u64) -> Self {
        Self {
            wave,
            instruction,
            next_address,
            active: Cell::new(None),
            widened: Cell::new(false),
            denormals: Cell::new(Denormals::ByMode),
            fetched: Default::default(),
        }
    }

    /// The lanes that the instruction writes. EXEC is read once, since the instruction may set it.
    pub fn active(&self) -> Expr<'a> {
        let active = self.active.get().unwrap_or_else(|| self.wave.exec());
        self.active.set(Some(active));
        active
    }

    /// Cancels the write in the lanes where `allowed` is false.
    pub fn restrict(&self, allowed: Expr<'a>) {
        self.active.set(Some(self.active() & allowed));
    }

    /// Whether the result follows the fields of MODE that are for f32.
    pub(super) fn gives_singles(&self) -> bool {
        matches!(self.instruction.result_type, Ty::F32 | Ty::Singles)
    }

    pub fn scc(&self) -> Expr<'a> {
        self.wave.scc()
    }

    /// Each lane's bit of VCC.
    pub fn vcc(&self) -> Expr<'a> {
        self.wave.mask(VCC)
    }

    pub fn m0(&self) -> Expr<'a> {
        self.wave.dword(M0)
    }

    /// EXEC as an integer.
    pub fn exec_bits(&self) -> Expr<'a> {
        self.wave.get(EXEC, self.wave.mask_type())
    }

    /// The address of the instruction after this one.
    pub fn next_address(&self) -> Expr<'a> {
        // Compilers extend it from 48 bits, which changes an address beyond the low windows.
        if self.next_address >= (LOW_WINDOWS as u64) << WINDOW_BITS {
            self.wave.cuts_addresses.set(true);
        }
        self.wave.ir.constant(Type::U64, self.next_address)
    }

    /// Gives `result`, and puts a `test` of it in SCC or, for a vector instruction, in the carry.
    pub fn flag(&self, result: Expr<'a>, test: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Expr<'a> {
        let Instruction { unit, carry, .. } = *self.instruction;

        if unit != Unit::Vector {
            self.wave.set_scc(test(result));
        } else if carry != NULL {
            self.wave.set_mask(carry, self.active() & test(result));
        }
        result
    }

    pub fn flag_nonzero(&self, result: Expr<'a>) -> Expr<'a> {
        self.flag(result, |result| result.ne(0))
    }

    /// Replaces EXEC with a function of it, and sets SCC if any lane is left.
    pub fn change_exec(&self, change: impl FnOnce(Expr<'a>) -> Expr<'a>) -> ExecChange<'a> {
        let old = self.wave.get(EXEC, ir_type(self.instruction.result_type));
        let new = self.flag_nonzero(change(old));
        self.wave.set(EXEC, new, None);

        ExecChange { old, new }
    }

    /// An integer in a type that cannot wrap if the result is to be clamped.
    pub fn exact(&self, integer: Expr<'a>) -> Expr<'a> {
        if !self.instruction.clamp {
            return integer;
        }
        self.widened.set(true);
        integer.to_i64()
    }

    /// `a + b + carry`, which flags the carry out.
    pub fn add_carrying(&self, a: Expr<'a>, b: Expr<'a>, carry: Option<Expr<'a>>) -> Expr<'a> {
        // An unsigned sum has wrapped iff it is less than its first term.
        let partial = a + b;
        let carry = carry.map(Expr::to_u32);
        let wrapped = match carry {
            None => self.flag(partial, |sum| sum.lt(a)),
            Some(carry) => self.flag(partial + carry, |sum| partial.lt(a) | sum.lt(partial)),
        };
        if !self.instruction.clamp {
            return wrapped;
        }

        let exact = self.exact(a) + self.exact(b);
        match carry {
            None => exact,
            Some(carry) => exact + self.exact(carry),
        }
    }

    /// `a - b - borrow`, which flags the borrow out.
    pub fn sub_borrowing(&self, a: Expr<'a>, b: Expr<'a>, borrow: Option<Expr<'a>>) -> Expr<'a> {
        let partial = a - b;
        let borrow = borrow.map(Expr::to_u32);
        let wrapped = match borrow {
            None => self.flag(partial, |_| a.lt(b)),
            Some(borrow) => self.flag(partial - borrow, |_| a.lt(b) | partial.lt(borrow)),
        };
        if !self.instruction.clamp {
            return wrapped;
        }

        let exact = self.exact(a) - self.exact(b);
        match borrow {
            None => exact,
            Some(borrow) => exact - self.exact(borrow),
        }
    }

    /// The bits that a meaning's `value` leaves in a destination of type `ty`.
    pub fn finish(&self, value: Expr<'a>, ty: Ty) -> Expr<'a> {
        match ty {
            Ty::F16 | Ty::High16 => self.finish_half(value),
            Ty::F32 | Ty::F64 | Ty::Singles => self.finish_float(value),
            Ty::Raw | Ty::Bits16 => value,
            Ty::U16 => self.finish_integer(value, 0, u16::MAX.into()),
            Ty::I16 => self.finish_integer(value, i16::MIN.into(), i16::MAX.into()),
            Ty::I32 => self.finish_integer(value, i32::MIN.into(), i32::MAX.into()),
            _ => self.finish_integer(value, 0, u32::MAX.into()),
        }
    }

    /// Applies `clamp` to an integer result whose type holds `least` to `greatest`.
    fn finish_integer(&self, value: Expr<'a>, least: i64, greatest: i64) -> Expr<'a> {
        if self.widened.get() {
            return value.clamp(least, greatest).low();
        }

        // On a conversion from a float, which saturates anyway, `clamp` only enables an exception.
        // Packed operations other than sums ignore it.
        let is_from_float = ir_type(self.instruction.source_types[0]).is_float();
        let ignores_clamp = is_from_float || self.instruction.unit == Unit::Packed;
        if self.instruction.clamp && !ignores_clamp {
            self.wave.refuse("is not supported with `clamp`");
        }
        value
    }

    /// Writes to the destination: a VGPR in the active lanes, anything else as a whole.
    pub fn write(&self, value: Expr<'a>) {
        let dst = self.instruction.dst;

        match self.instruction.result_type {
            Ty::Scc => self.wave.set_scc(value),
            Ty::Exec if self.wave.isa.is_gfx9() => {
                let lanes = self.active() & value;
                self.wave.set_mask(self.instruction.carry, lanes);
                self.wave.set_mask(EXEC, lanes);
            }
            Ty::Mask | Ty::Exec => self.wave.set_mask(dst, self.active() & value),
            // Only gfx9 has 16-bit results that reach the other half.
            ty if ty.bits() == 16 && dst >= V0 && !self.wave.isa.is_gfx9() => {
                let half = [self.writes_high_half()];
                self.wave.set_dword(dst, value, Some(self.active()), &half);
            }
            _ if dst >= V0 => {
                self.wave.set(dst, value, Some(self.active()));
                self.note_quiet_result();
            }
            _ => self.wave.set(dst, value, None),
        }
    }
}
