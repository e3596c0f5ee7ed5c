//! The scalar steps of a loop.

use super::LoopEmitter;
use super::conditions::Condition;
use super::general::{ADD, AND, Binary, OPERAND, OR, RESULT, SUB, Sized, XOR, part, size_of_type};
use super::places::Place;
use crate::plan::{Plan, Pointer, Reg, Slot, Step, Touch};
use crate::wide::assembler::Placed;
use crate::wide::code::{Address, Base};
use crate::wide::unit::field_of;
use iced_x86::Code::*;
use wavejit_ir::{Cell, Op, Type};

/// The registers in which a scalar step is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    General,
    /// As if it were an operation on lanes.
    Vector,
}

/// Gives `None` for a step that only Cranelift has.
pub fn way_of(plan: &Plan, step: &Step) -> Option<Way> {
    match *step {
        Step::Pure { op, ty, args, .. } => {
            if is_general(op, ty) {
                return Some(Way::General);
            }
            // A scalar step may cut or extend its operands, and a lane operation does not.
            let mut operands = op.info().operands.iter().zip(args);
            let fits =
                operands.all(|(want, arg)| want.resolve(ty).bits() == plan.reg(arg).ty.bits());
            let is_there = plan.variant.capabilities.has_operation(op, ty);
            (fits && is_there).then_some(Way::Vector)
        }
        Step::Move { .. }
        | Step::Load { .. }
        | Step::Store { .. }
        | Step::Extract { .. }
        | Step::Insert { .. }
        | Step::Address { .. } => Some(Way::General),
        _ => None,
    }
}

fn is_general(op: Op, ty: Type) -> bool {
    use Op::*;
    match op {
        Select => true,
        Add | Sub | Mul | Neg | Min | Max | And | Or | Xor | Not | Shl | Shr | Eq | Ne | Lt
        | Le | Clz | Ctz | Popcount | ToI32 | ToU32 | ToI64 | ToU64 | High | Pack | MulWide => {
            !ty.is_float()
        }
        _ => false,
    }
}

/// As [`Step::touches`], but without the repeats that fill up an operation's operands.
pub fn touches(step: &Step, visit: &mut impl FnMut(Touch)) {
    let Step::Pure { dst, op, args, .. } = step else {
        return step.touches(visit);
    };
    for &arg in &args[..op.info().operands.len()] {
        visit(Touch::Read(arg));
    }
    visit(Touch::Write(*dst));
}

impl LoopEmitter<'_, '_> {
    /// For a step whose [`Way`] is the general registers.
    pub fn scalar_step(&mut self, step: &Step) {
        match *step {
            Step::Move { dst, src } => self.copy(dst, src),
            Step::Pure { dst, op, ty, args } => match Condition::of(self.plan, step) {
                Some((_, condition)) => {
                    let flags = self.evaluate(condition);
                    self.write_flags(dst, flags);
                }
                None => self.pure(dst, op, ty, args),
            },
            Step::Load {
                dst,
                cell,
                ref from,
            } => {
                let from = self.pointee(from);
                let widening = match cell {
                    Cell::I8 => Movsx_r32_rm8,
                    Cell::I16 => Movsx_r32_rm16,
                    _ => return self.write_from(dst, from, cell.size()),
                };
                let target = self.target(dst, &[]);
                self.emit(widening, &[part(target, 4), from]);
                self.write(dst, target, 4);
            }
            Step::Store { cell, ref to, src } => {
                let to = self.pointee(to);
                self.store(to, src, cell.size());
            }
            Step::Extract { dst, slot, lane } => {
                let from = self.lane_of(slot, lane);
                self.write_from(dst, from, self.size(dst));
            }
            Step::Insert { slot, lane, src } => {
                let to = self.lane_of(slot, lane);
                self.store(to, src, self.size(src));
            }
            Step::Address { dst, slot } => self.write_address(dst, self.home(slot)),
            _ => unreachable!("a loop with any other scalar step is left to Cranelift"),
        }
    }

    fn pointee(&mut self, pointer: &Pointer) -> Placed {
        Placed::Memory(Address {
            base: Base::Register(self.in_register(pointer.runs[0], 8, RESULT)),
            offset: pointer.offset,
        })
    }

    pub fn home(&self, slot: Slot) -> Address {
        let field = field_of(self.plan.slot(slot).home);
        field
            .expect("a slot that a scalar step reaches is in memory")
            .into()
    }

    fn lane_of(&mut self, slot: Slot, lane: Reg) -> Placed {
        self.load(RESULT, lane, 8);
        Placed::Indexed(self.home(slot), self.plan.slot(slot).size)
    }

    fn pure(&mut self, dst: Reg, op: Op, ty: Type, [a, b, c]: [Reg; 3]) {
        let size = size_of_type(ty).max(4);
        match op {
            Op::Add => self.binary(ADD, dst, ty, self.in_best_order(dst, [a, b])),
            Op::And => self.binary(AND, dst, ty, self.in_best_order(dst, [a, b])),
            Op::Or => self.binary(OR, dst, ty, self.in_best_order(dst, [a, b])),
            Op::Xor => self.binary(XOR, dst, ty, self.in_best_order(dst, [a, b])),
            Op::Sub => self.binary(SUB, dst, ty, [a, b]),
            Op::Mul => {
                let target = self.target(dst, &[b]);
                self.load(target, a, size);
                let operands = [part(target, size), self.operand(b, size)];
                self.emit(Sized(Imul_r32_rm32, Imul_r64_rm64).of(size), &operands);
                self.write(dst, target, size);
            }
            Op::Shl | Op::Shr => self.shift(dst, op, ty, [a, b]),

            Op::Select => {
                let flags = self.test(a);
                self.choose(dst, flags, [b, c], ty);
            }
            Op::Min | Op::Max => {
                let is_less = self.compare(Op::Lt, ty, [a, b]);
                let takes_first = if op == Op::Min { is_less } else { !is_less };
                self.choose(dst, takes_first, [a, b], ty);
            }

            Op::Neg => self.in_place(Sized(Neg_rm32, Neg_rm64), dst, a, size),
            Op::Not => self.in_place(Sized(Not_rm32, Not_rm64), dst, a, size),
            Op::Clz => self.count(Sized(Lzcnt_r32_rm32, Lzcnt_r64_rm64), dst, a, size),
            Op::Ctz => self.count(Sized(Tzcnt_r32_rm32, Tzcnt_r64_rm64), dst, a, size),
            Op::Popcount => self.count(Sized(Popcnt_r32_rm32, Popcnt_r64_rm64), dst, a, size),
            _ => self.resize(dst, op, ty, [a, b]),
        }
    }

    /// For an operation whose operands may change places. An instruction overwrites its first, and
    /// only its second can be a number.
    fn in_best_order(&self, dst: Reg, [a, b]: [Reg; 2]) -> [Reg; 2] {
        let swaps = self.place(b) == self.place(dst) || matches!(self.place(a), Place::Const(_));
        if swaps { [b, a] } else { [a, b] }
    }

    fn binary(&mut self, binary: Binary, dst: Reg, ty: Type, [a, b]: [Reg; 2]) {
        let size = size_of_type(ty);
        let target = self.target(dst, &[b]);
        self.load(target, a, size);
        self.apply(binary, target, b, size.max(4));
        self.write(dst, target, size);
    }

    fn in_place(&mut self, code: Sized, dst: Reg, a: Reg, size: u32) {
        let target = self.target(dst, &[]);
        self.load(target, a, size);
        self.emit(code.of(size), &[part(target, size)]);
        self.write(dst, target, size);
    }

    fn count(&mut self, code: Sized, dst: Reg, a: Reg, size: u32) {
        let (target, operand) = (self.target(dst, &[]), self.operand(a, size));
        self.emit(code.of(size), &[part(target, size), operand]);
        self.write(dst, target, 4);
    }

    /// As in the IR, the machine takes the count modulo the width.
    fn shift(&mut self, dst: Reg, op: Op, ty: Type, [a, count]: [Reg; 2]) {
        let size = size_of_type(ty);
        let (by_number, by_register) = match (op, ty.is_signed()) {
            (Op::Shl, _) => (
                Sized(Shl_rm32_imm8, Shl_rm64_imm8),
                Sized(VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64),
            ),
            (_, false) => (
                Sized(Shr_rm32_imm8, Shr_rm64_imm8),
                Sized(VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64),
            ),
            (_, true) => (
                Sized(Sar_rm32_imm8, Sar_rm64_imm8),
                Sized(VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64),
            ),
        };

        let target = self.target(dst, &[]);
        if let Place::Const(count) = self.place(count) {
            self.load(target, a, size);
            let count = Placed::Immediate(count as u8);
            self.emit(by_number.of(size), &[part(target, size), count]);
        } else {
            let count = part(self.in_register(count, 4, RESULT), size);
            let operands = [part(target, size), self.operand(a, size), count];
            self.emit(by_register.of(size), &operands);
        }
        self.write(dst, target, size);
    }

    /// An operation between integers of 32 bits and of 64.
    fn resize(&mut self, dst: Reg, op: Op, ty: Type, [a, b]: [Reg; 2]) {
        const HALF: Placed = Placed::Immediate(u32::BITS as u8);
        let size = size_of_type(op.result_type(ty));
        let (target, other) = (self.target(dst, &[]), part(OPERAND, 8));
        let whole = part(target, 8);

        match op {
            Op::ToI64 | Op::ToU64 if ty == Type::I32 => {
                let operand = self.operand(a, 4);
                self.emit(Movsxd_r64_rm32, &[whole, operand]);
            }
            Op::High => {
                self.load(target, a, 8);
                self.emit(Shr_rm64_imm8, &[whole, HALF]);
            }
            Op::Pack => {
                self.load(OPERAND, b, 4);
                self.emit(Shl_rm64_imm8, &[other, HALF]);
                self.load(target, a, 4);
                self.emit(Or_r64_rm64, &[whole, other]);
            }
            Op::MulWide => {
                self.load(OPERAND, b, 4);
                self.load(target, a, 4);
                self.emit(Imul_r64_rm64, &[whole, other]);
            }
            _ => self.load(target, a, size.min(size_of_type(ty))),
        }
        self.write(dst, target, size);
    }
}
