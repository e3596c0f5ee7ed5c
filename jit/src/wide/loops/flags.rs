//! Tests that leave their answer in the processor's flags, and the instructions that read it there.

use super::LoopEmitter;
use super::conditions::Condition;
use super::general::{COMPARE, RESULT, Sized, part, size_of_type};
use crate::plan::Reg;
use crate::wide::assembler::{Label, Placed};
use iced_x86::Code::{self, *};
use wavejit_ir::{Op, Type};

/// The instructions that act if the flags say one thing.
#[derive(Clone, Copy)]
struct Users {
    jump: Code,
    set: Code,
    copy: Sized,
}

/// What the flags say if a condition holds, and what if it does not.
#[derive(Clone, Copy)]
pub struct Flags([Users; 2]);

macro_rules! flags {
    ($($name:ident: $([$jump:ident, $set:ident, $copy_32:ident, $copy_64:ident]),*;)*) => {
        $(const $name: Flags = Flags([$(Users { jump: $jump, set: $set, copy: Sized($copy_32, $copy_64) }),*]);)*
    };
}

flags! {
    EQUAL: [Je_rel32_64, Sete_rm8, Cmove_r32_rm32, Cmove_r64_rm64],
        [Jne_rel32_64, Setne_rm8, Cmovne_r32_rm32, Cmovne_r64_rm64];
    LESS: [Jl_rel32_64, Setl_rm8, Cmovl_r32_rm32, Cmovl_r64_rm64],
        [Jge_rel32_64, Setge_rm8, Cmovge_r32_rm32, Cmovge_r64_rm64];
    LESS_OR_EQUAL: [Jle_rel32_64, Setle_rm8, Cmovle_r32_rm32, Cmovle_r64_rm64],
        [Jg_rel32_64, Setg_rm8, Cmovg_r32_rm32, Cmovg_r64_rm64];
    BELOW: [Jb_rel32_64, Setb_rm8, Cmovb_r32_rm32, Cmovb_r64_rm64],
        [Jae_rel32_64, Setae_rm8, Cmovae_r32_rm32, Cmovae_r64_rm64];
    BELOW_OR_EQUAL: [Jbe_rel32_64, Setbe_rm8, Cmovbe_r32_rm32, Cmovbe_r64_rm64],
        [Ja_rel32_64, Seta_rm8, Cmova_r32_rm32, Cmova_r64_rm64];
}

impl std::ops::Not for Flags {
    type Output = Self;

    fn not(self) -> Self {
        let Self([yes, no]) = self;
        Self([no, yes])
    }
}

impl LoopEmitter<'_, '_> {
    /// Tests whether a scalar is not zero.
    pub fn test(&mut self, reg: Reg) -> Flags {
        if let Some(condition) = self.deferred.get(reg) {
            return self.evaluate(condition);
        }
        let size = self.size(reg).max(4);
        let held = self.in_register(reg, size, RESULT);
        self.test_bytes(part(held, size), size)
    }

    /// Tests whether some bytes of a register are not all zero.
    pub fn test_bytes(&mut self, register: Placed, size: u32) -> Flags {
        let code = match size {
            1 => Test_rm8_r8,
            4 => Test_rm32_r32,
            _ => Test_rm64_r64,
        };
        self.emit(code, &[register, register]);
        !EQUAL
    }

    pub fn evaluate(&mut self, condition: Condition) -> Flags {
        match condition {
            Condition::Compare { op, ty, args } => self.compare(op, ty, args),
            Condition::Not(reg) => !self.test(reg),
            Condition::Copy(reg) => self.test(reg),
        }
    }

    pub fn compare(&mut self, op: Op, ty: Type, [a, b]: [Reg; 2]) -> Flags {
        let size = size_of_type(ty).max(4);
        let first = self.in_register(a, size, RESULT);
        self.apply(COMPARE, first, b, size);

        match (op, ty.is_signed()) {
            (Op::Eq, _) => EQUAL,
            (Op::Ne, _) => !EQUAL,
            (Op::Lt, true) => LESS,
            (Op::Lt, false) => BELOW,
            (_, true) => LESS_OR_EQUAL,
            (_, false) => BELOW_OR_EQUAL,
        }
    }

    pub fn jump_if(&mut self, flags: Flags, to: Label) {
        self.emit(flags.0[0].jump, &[Placed::Label(to)]);
    }

    pub fn jump(&mut self, to: Label) {
        self.emit(Jmp_rel32_64, &[Placed::Label(to)]);
    }

    pub fn write_flags(&mut self, dst: Reg, flags: Flags) {
        self.emit(flags.0[0].set, &[part(RESULT, 1)]);
        self.write_from(dst, part(RESULT, 1), 1);
    }

    pub fn choose(&mut self, dst: Reg, flags: Flags, [yes, no]: [Reg; 2], ty: Type) {
        let size = size_of_type(ty).max(4);
        let target = self.target(dst, &[yes]);
        self.load(target, no, size);
        let yes = self.operand(yes, size);
        self.emit(flags.0[0].copy.of(size), &[part(target, size), yes]);
        self.write(dst, target, size_of_type(ty));
    }
}
