//! Instructions on the general registers, and moves between those and the scalars' places.

use super::LoopEmitter;
use super::places::Place;
use crate::plan::Reg;
use crate::wide::assembler::Placed;
use crate::wide::code::Address;
use crate::wide::forms::Form;
use iced_x86::Code::{self, *};
use iced_x86::Register;
use wavejit_ir::Type;

/// Where a step works out a result that cannot go straight to its place.
pub const RESULT: Register = Register::RAX;
/// Where it puts an operand that an instruction cannot take as it is.
pub const OPERAND: Register = Register::R11;

/// An instruction's encodings for 32 bits and for 64.
#[derive(Clone, Copy)]
pub struct Sized(pub Code, pub Code);

impl Sized {
    pub fn of(self, size: u32) -> Code {
        if size == 8 { self.1 } else { self.0 }
    }
}

/// An instruction of two operands, the second of which may be a number.
#[derive(Clone, Copy)]
pub struct Binary {
    plain: Sized,
    with_number: Sized,
}

macro_rules! binaries {
    ($($name:ident: $a:ident, $b:ident, $c:ident, $d:ident;)*) => {
        $(pub const $name: Binary = Binary { plain: Sized($a, $b), with_number: Sized($c, $d) };)*
    };
}

binaries! {
    ADD: Add_r32_rm32, Add_r64_rm64, Add_rm32_imm32, Add_rm64_imm32;
    SUB: Sub_r32_rm32, Sub_r64_rm64, Sub_rm32_imm32, Sub_rm64_imm32;
    AND: And_r32_rm32, And_r64_rm64, And_rm32_imm32, And_rm64_imm32;
    OR: Or_r32_rm32, Or_r64_rm64, Or_rm32_imm32, Or_rm64_imm32;
    XOR: Xor_r32_rm32, Xor_r64_rm64, Xor_rm32_imm32, Xor_rm64_imm32;
    COMPARE: Cmp_r32_rm32, Cmp_r64_rm64, Cmp_rm32_imm32, Cmp_rm64_imm32;
}

/// The bytes that a scalar has in memory.
pub fn size_of_type(ty: Type) -> u32 {
    if ty == Type::Bool { 1 } else { ty.bits() / 8 }
}

/// The first `size` bytes of a register.
pub fn part(register: Register, size: u32) -> Placed {
    let number = register as u32 - Register::RAX as u32;
    Placed::Register(match size {
        // The four names after `bl` are those of second bytes, such as `ah`.
        1 if number >= 4 => Register::SPL + (number - 4),
        1 => Register::AL + number,
        2 => Register::AX + number,
        4 => Register::EAX + number,
        _ => register,
    })
}

/// A number as the operand of an instruction on `size` bytes, if it fits.
fn number(bits: u64, size: u32) -> Option<Placed> {
    match size {
        8 => i32::try_from(bits as i64).ok().map(Placed::Immediate32To64),
        _ => Some(Placed::Immediate32(bits as u32)),
    }
}

fn cut(bits: u64, size: u32) -> u64 {
    bits & u64::MAX >> (u64::BITS - 8 * size)
}

/// None of the moves here changes the flags.
impl LoopEmitter<'_, '_> {
    pub fn emit(&mut self, code: Code, operands: &[Placed]) {
        self.out.assembler.emit(Form::general(code), operands);
    }

    pub fn place(&self, reg: Reg) -> Place {
        self.places.of(self.plan, reg)
    }

    pub fn size(&self, reg: Reg) -> u32 {
        size_of_type(self.plan.reg(reg).ty)
    }

    pub fn load_number(&mut self, to: Register, bits: u64) {
        match u32::try_from(bits) {
            Ok(small) => self.emit(Mov_r32_imm32, &[part(to, 4), Placed::Immediate32(small)]),
            Err(_) => self.emit(Mov_r64_imm64, &[part(to, 8), Placed::Immediate64(bits)]),
        }
    }

    /// Fills a register from `size` bytes, and with zeros.
    pub fn load_bytes(&mut self, to: Register, from: Placed, size: u32) {
        let code = match size {
            1 => Movzx_r32_rm8,
            2 => Movzx_r32_rm16,
            4 => Mov_r32_rm32,
            _ => Mov_r64_rm64,
        };
        self.emit(code, &[part(to, size.max(4)), from]);
    }

    pub fn store_bytes(&mut self, to: Placed, from: Register, size: u32) {
        let code = match size {
            1 => Mov_rm8_r8,
            2 => Mov_rm16_r16,
            4 => Mov_rm32_r32,
            _ => Mov_rm64_r64,
        };
        self.emit(code, &[to, part(from, size)]);
    }

    /// Fills a register with a scalar that is cut to `size` bytes, and with zeros.
    pub fn load(&mut self, to: Register, reg: Reg, size: u32) {
        let own = self.size(reg);
        match self.place(reg) {
            Place::Const(bits) => self.load_number(to, cut(bits, size.min(own))),
            Place::Memory(field) => {
                self.load_bytes(to, Placed::Memory(field.into()), size.min(own))
            }
            Place::Register(from) if size < own => self.load_bytes(to, part(from, size), size),
            Place::Register(from) if from == to => {}
            Place::Register(from) => self.load_bytes(to, part(from, 8), 8),
        }
    }

    /// A register whose first `size` bytes are the scalar: its own, or else `spare`.
    pub fn in_register(&mut self, reg: Reg, size: u32, spare: Register) -> Register {
        if let Place::Register(own) = self.place(reg) {
            return own;
        }
        self.load(spare, reg, size);
        spare
    }

    /// A scalar of 4 or 8 bytes as an instruction's last operand, in a register or in memory.
    pub fn operand(&mut self, reg: Reg, size: u32) -> Placed {
        match self.place(reg) {
            Place::Memory(field) if self.size(reg) >= size => Placed::Memory(field.into()),
            _ => part(self.in_register(reg, size, OPERAND), size),
        }
    }

    /// Applies an instruction to a register and a scalar.
    pub fn apply(&mut self, binary: Binary, to: Register, reg: Reg, size: u32) {
        if let Place::Const(bits) = self.place(reg)
            && let Some(number) = number(cut(bits, self.size(reg)), size)
        {
            return self.emit(binary.with_number.of(size), &[part(to, size), number]);
        }
        let operand = self.operand(reg, size);
        self.emit(binary.plain.of(size), &[part(to, size), operand]);
    }

    /// The register in which to work out `dst`. It holds none of `still_needed`.
    pub fn target(&self, dst: Reg, still_needed: &[Reg]) -> Register {
        let place = self.place(dst);
        match place {
            Place::Register(own) if still_needed.iter().all(|&reg| self.place(reg) != place) => own,
            _ => RESULT,
        }
    }

    /// Sets a scalar from a register that has `size` bytes, and zeros after them.
    pub fn write(&mut self, dst: Reg, from: Register, size: u32) {
        let own = self.size(dst);
        match self.place(dst) {
            Place::Register(to) if own < size => self.load_bytes(to, part(from, own), own),
            Place::Register(to) if to == from => {}
            Place::Register(to) => self.load_bytes(to, part(from, 8), 8),
            Place::Memory(field) => self.store_bytes(Placed::Memory(field.into()), from, own),
            Place::Const(_) => unreachable!("nothing writes a constant"),
        }
    }

    /// Sets a scalar from `size` bytes of memory.
    pub fn write_from(&mut self, dst: Reg, from: Placed, size: u32) {
        let target = self.target(dst, &[]);
        self.load_bytes(target, from, size);
        self.write(dst, target, size);
    }

    /// Stores a scalar in `size` bytes of memory.
    pub fn store(&mut self, to: Placed, reg: Reg, size: u32) {
        let from = self.in_register(reg, size, OPERAND);
        self.store_bytes(to, from, size);
    }

    pub fn copy(&mut self, dst: Reg, src: Reg) {
        let size = self.size(src);
        let from = self.in_register(src, size, self.target(dst, &[]));
        self.write(dst, from, size);
    }

    pub fn write_address(&mut self, dst: Reg, address: Address) {
        let target = self.target(dst, &[]);
        self.emit(Lea_r64_m, &[part(target, 8), Placed::Memory(address)]);
        self.write(dst, target, 8);
    }
}
