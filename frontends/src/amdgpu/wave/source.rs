//! Reads an instruction's sources, with everything that modifiers do to them.
//!
//! A source is fetched (from another lane, under DPP), cut to a part, flushed, and then given `abs`
//! and `neg`, in that order.

use super::expr::Expr;
use super::mode::{KEEPS_F16_F64, KEEPS_F32};
use super::nans::Fetched;
use super::state::lanes_of;
use super::step::{Step, ir_type};
use super::{cross_lane, parts};
use crate::amdgpu::instruction::{
    Code, EXEC, EXEC_IS_ZERO, Instruction, LITERAL, NULL, OPSEL_DESTINATION, PRIVATE_BASE,
    PRIVATE_LIMIT, SCC, SHARED_BASE, SHARED_LIMIT, Ty, VCC, VCC_IS_ZERO, ZERO, has_bit,
    inline_float, inline_integer, is_register,
};
use wavejit_ir::Type;
use wavejit_ir::address::{GROUP_APERTURE, PRIVATE_APERTURE};

const F16_SIGN: i64 = 0x8000;
const F16_EXPONENT: i64 = 0x7c00;

/// The offset of an aperture's last byte.
const APERTURE_END: u64 = u32::MAX as u64;

impl<'a> Step<'a> {
    /// Source `index`, as its type and its modifiers say.
    pub fn source(&self, index: usize) -> Expr<'a> {
        let Instruction {
            source_types,
            opsel,
            opsel_hi,
            neg,
            abs,
            ..
        } = *self.instruction;
        let ty = match source_types[index] {
            Ty::No | Ty::Pair => return self.wave.ir.u32(0),
            Ty::Raw => return self.fetch(index, Ty::Raw),
            Ty::Singles => return self.dword_of_pair(index, has_bit(opsel, index)),
            Ty::Mask => return self.mask_source(index),
            Ty::Mix if has_bit(opsel_hi, index) => Ty::F16,
            Ty::Mix => Ty::F32,
            ty => ty,
        };

        // In a dot product of pairs, an inline addend fills both halves.
        let fills_both = source_types[0] == Ty::Pair && self.instruction.is_inline(index);
        let mut value = self.half(index, ty, has_bit(opsel, index) && !fills_both);

        if has_bit(abs, index) {
            value = absolute(value, ty);
        }
        if has_bit(neg, index) {
            value = negated(value, ty);
        }
        if has_bit(abs | neg, index) {
            value = extend_new_sign(value, ty);
        }
        value
    }

    /// Source `index` as the low or the high half of a packed operation reads it.
    pub fn packed(&self, index: usize, ty: Ty, high: bool) -> Expr<'a> {
        if ty == Ty::No {
            return self.wave.ir.u32(0);
        }

        let Instruction {
            opsel,
            opsel_hi,
            neg,
            abs,
            ..
        } = *self.instruction;
        let selects = if high { opsel_hi } else { opsel };
        let negates = if high { abs } else { neg };

        let value = match ty {
            Ty::Singles => {
                let bits = self.dword_of_pair(index, has_bit(selects, index));
                self.interpret(bits, Ty::F32, false)
            }
            _ => self.half(index, ty, has_bit(selects, index)),
        };
        if has_bit(negates, index) {
            extend_new_sign(negated(value, ty), ty)
        } else {
            value
        }
    }

    /// Source `index` without its modifiers, or the given half of it.
    pub fn half(&self, index: usize, ty: Ty, is_high: bool) -> Expr<'a> {
        let Instruction { src, dpp, .. } = *self.instruction;
        if ty == Ty::U16
            && dpp.is_none()
            && let Some(half) = self.wave.followed_half(src[index], is_high)
        {
            return half;
        }

        let bits = self.fetch(index, ty);
        self.fetched[index].set(Some(Fetched { bits, ty, is_high }));

        self.interpret(bits, ty, is_high)
    }

    /// One register of the pair that is source `index`. A constant serves as both.
    fn dword_of_pair(&self, index: usize, is_high: bool) -> Expr<'a> {
        let code = self.instruction.src[index];
        let is_second = is_high && is_register(code) && code != NULL;

        self.operand_bits(code + Code::from(is_second), Ty::F32)
    }

    /// What the destination holds, read as the result's type.
    pub fn old(&self) -> Expr<'a> {
        let Instruction {
            dst,
            result_type,
            opsel,
            ..
        } = *self.instruction;
        let bits = self.operand_bits(dst, result_type);

        self.interpret(bits, result_type, has_bit(opsel, OPSEL_DESTINATION))
    }

    /// The number that a register's `bits` stand for. `high` picks the half of a 16-bit type.
    pub fn interpret(&self, bits: Expr<'a>, ty: Ty, high: bool) -> Expr<'a> {
        let value = bits.cast(ir_type(ty));
        let half = || if high { bits >> 16 } else { bits };

        match ty {
            Ty::U16 | Ty::I16 | Ty::Bits16 if high => value >> 16,
            Ty::U16 | Ty::Bits16 => value & 0xffff,
            Ty::I16 => value.to_i16(),
            Ty::F16 | Ty::K16 => self.flush_half(KEEPS_F16_F64, half()).widen_f16(),
            Ty::Bf16 => half().widen_bf16(),
            Ty::F32 | Ty::K32 => self.flush_unless(KEEPS_F32, value, || value.flush()),
            Ty::F64 => self.flush_unless(KEEPS_F16_F64, value, || value.flush()),
            _ => value,
        }
    }

    /// The `bits` of an f16, flushed if MODE lacks the bit `keeps`.
    pub fn flush_half(&self, keeps: i64, bits: Expr<'a>) -> Expr<'a> {
        let flushed = || bits.unless((bits & F16_EXPONENT).eq(0), bits & F16_SIGN);
        self.flush_unless(keeps, bits, flushed)
    }

    /// `value`, or its flushed form if MODE lacks the bit `keeps`.
    fn flush_unless(
        &self,
        keeps: i64,
        value: Expr<'a>,
        flushed: impl FnOnce() -> Expr<'a>,
    ) -> Expr<'a> {
        self.wave.mode(keeps).ne(0).choose(|| value, flushed)
    }

    /// Each lane's bit of source `index`.
    fn mask_source(&self, index: usize) -> Expr<'a> {
        let code = self.instruction.src[index];
        if code < ZERO {
            return self.wave.mask(code);
        }

        let ty = if self.wave.lanes == 64 {
            Ty::U64
        } else {
            Ty::U32
        };
        lanes_of(self.fetch(index, ty))
    }

    /// The bits of source `index`, from the lane that DPP picks or the part that SDWA does.
    fn fetch(&self, index: usize, ty: Ty) -> Expr<'a> {
        let bits = self.operand_bits(self.instruction.src[index], ty);

        match (self.instruction.dpp, self.instruction.sdwa) {
            (Some(dpp), _) if index == 0 => cross_lane::dpp(self, bits, dpp),
            (_, Some(sdwa)) if index < 2 && bits.bits() == 32 => parts::source(bits, sdwa, index),
            _ => bits,
        }
    }

    /// The bits of the operand `code`, in 32 or 64 bits.
    fn operand_bits(&self, code: Code, ty: Ty) -> Expr<'a> {
        let wave = self.wave;
        let width = ir_type(ty).unsigned();
        if is_register(code) {
            return wave.get(code, width);
        }

        let is_zero = |mask| wave.get(mask, wave.mask_type()).eq(0);
        let flag = match code {
            SCC => Some(wave.scc()),
            VCC_IS_ZERO if wave.isa.is_gfx9() => Some(is_zero(VCC)),
            EXEC_IS_ZERO if wave.isa.is_gfx9() => Some(is_zero(EXEC)),
            _ => None,
        };
        match flag {
            Some(flag) if ty.bits() == 64 => return flag.to_u64(),
            Some(flag) => return flag.to_u32(),
            None => {}
        }

        let bits = constant_bits(code, ty, self.instruction.literal).unwrap_or_else(|| {
            wave.refuse(format!("has the unsupported operand code {code}"));
            0
        });
        wave.ir.constant(width, bits)
    }
}

/// The bits of the constant operand `code`, which depend on the type that reads it.
fn constant_bits(code: Code, ty: Ty, literal: u32) -> Option<u64> {
    if let Some(integer) = inline_integer(code) {
        return Some(integer as u64);
    }

    if let Some(float) = inline_float(code) {
        return Some(match ty {
            Ty::F16 | Ty::Bits16 | Ty::Pair => half::f16::from_f64(float).to_bits().into(),
            Ty::Bf16 => Type::F32.float_bits(float) >> 16,
            _ => ir_type(ty).unsigned().float().float_bits(float),
        });
    }

    match code {
        SHARED_BASE => Some(GROUP_APERTURE),
        SHARED_LIMIT => Some(GROUP_APERTURE | APERTURE_END),
        PRIVATE_BASE => Some(PRIVATE_APERTURE),
        PRIVATE_LIMIT => Some(PRIVATE_APERTURE | APERTURE_END),
        // A literal has 32 bits: the high ones of an f64, and the low ones of an integer.
        LITERAL => Some(match ty {
            Ty::F64 | Ty::Bits64 => u64::from(literal) << 32,
            Ty::I64 => literal as i32 as u64,
            _ => literal.into(),
        }),
        _ => None,
    }
}

/// On an integer, `abs` and `neg` act on this bit, which is how moves and selects take them.
fn top_bit(ty: Ty) -> i64 {
    1 << (ty.bits() - 1)
}

fn absolute(value: Expr, ty: Ty) -> Expr {
    if value.ty.is_float() {
        value.abs()
    } else {
        value & !top_bit(ty)
    }
}

fn negated(value: Expr, ty: Ty) -> Expr {
    if value.ty.is_float() {
        -value
    } else {
        value ^ top_bit(ty)
    }
}

/// An i16 is held in 32 bits, so it is extended again once a modifier has changed its top bit.
fn extend_new_sign(value: Expr, ty: Ty) -> Expr {
    if ty == Ty::I16 { value.to_i16() } else { value }
}
