//! One instruction being lifted: its operands, with everything that encodings and modifiers do to them.
//!
//! A source is fetched (from another lane, under DPP), cut to a half, flushed, then given `abs` and `neg`. A
//! result is finished, which `result.rs` does for floats, and merged into its register.

use super::result::Denormals;
use super::wave::{Wave, lanes_of};
use super::{Expr, lanes};
use crate::amdgpu::decode::{Code, EXEC, Instruction, LITERAL, M0, NULL, V0, VCC};
use crate::amdgpu::table::{Alu, Meaning, Ty, Unit};
use std::cell::Cell;
use wavejit_ir::Type;
use wavejit_ir::address::{GROUP_APERTURE, PRIVATE_APERTURE};
use wavejit_ir::address::{LOW_WINDOWS, WINDOW_BITS};

/// The inline float constants, from code 240 on. The last is 1/2π, which the hardware rounds down in an f64.
const INLINE_FLOATS: [f64; 9] = [
    0.5,
    -0.5,
    1.0,
    -1.0,
    2.0,
    -2.0,
    4.0,
    -4.0,
    f64::from_bits(0x3fc4_5f30_6dc9_c882),
];

/// The bits of MODE that keep denormal inputs; the next bit up keeps results.
pub const KEEPS_F32: i64 = 1 << 4;
pub const KEEPS_F16_F64: i64 = 1 << 6;

pub struct Step<'a> {
    pub wave: &'a Wave,
    pub instruction: &'a Instruction,
    next_address: u64,
    /// The lanes that it writes: EXEC as it was before, less those that a move across lanes cancels.
    active: Cell<Option<Expr<'a>>>,
    /// Whether the meaning has dealt with an integer `clamp`.
    widened: Cell<bool>,
    pub(super) denormals: Cell<Denormals>,
}

fn bit(bits: u8, index: usize) -> bool {
    bits >> index & 1 != 0
}

fn ir_type(ty: Ty) -> Type {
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
    pub fn new(wave: &'a Wave, instruction: &'a Instruction, next_address: u64) -> Self {
        Self {
            wave,
            instruction,
            next_address,
            active: Cell::new(None),
            widened: Cell::new(false),
            denormals: Cell::new(Denormals::ByMode),
        }
    }

    pub fn active(&self) -> Expr<'a> {
        let active = self.active.get().unwrap_or_else(|| self.wave.exec());
        self.active.set(Some(active));
        active
    }

    /// Cancels the write in the lanes where `allowed` is false.
    pub fn restrict(&self, allowed: Expr<'a>) {
        self.active.set(Some(self.active() & allowed));
    }

    /// The bits of the operand `code`, in 32 or 64 bits.
    fn bits(&self, code: Code, ty: Ty) -> Expr<'a> {
        let (wave, literal, wide) = (self.wave, self.instruction.literal, ty.bits() == 64);
        let width = ir_type(ty).unsigned();
        let bits = match (code, ty) {
            (..128 | V0.., _) => return wave.get(code, width),
            (128..=192, _) => u64::from(code - 128),
            (193..=208, _) => 192u64.wrapping_sub(code.into()),
            (235..=238, _) => {
                let base = if code < 237 {
                    GROUP_APERTURE
                } else {
                    PRIVATE_APERTURE
                };
                if code.is_multiple_of(2) {
                    base | u64::from(u32::MAX)
                } else {
                    base
                }
            }
            (240..=248, Ty::F16 | Ty::Bits16 | Ty::Pair) => {
                half::f16::from_f64(INLINE_FLOATS[usize::from(code - 240)])
                    .to_bits()
                    .into()
            }
            (240..=248, Ty::Bf16) => {
                Type::F32.float_bits(INLINE_FLOATS[usize::from(code - 240)]) >> 16
            }
            (240..=248, _) => width
                .float()
                .float_bits(INLINE_FLOATS[usize::from(code - 240)]),
            (253, _) => {
                return if wide {
                    wave.scc().to_u64()
                } else {
                    wave.scc().to_u32()
                };
            }
            (LITERAL, Ty::F64 | Ty::Bits64) => u64::from(literal) << 32,
            (LITERAL, Ty::I64) => literal as i32 as u64,
            (LITERAL, _) => literal.into(),
            _ => {
                wave.refuse(format!("has the unsupported operand code {code}"));
                0
            }
        };
        wave.ir.constant(width, bits)
    }

    fn fetch(&self, index: usize, ty: Ty) -> Expr<'a> {
        let bits = self.bits(self.instruction.src[index], ty);
        match self.instruction.dpp {
            Some(dpp) if index == 0 => lanes::dpp(self, bits, dpp),
            _ => bits,
        }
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

    pub fn flush_half(&self, keeps: i64, bits: Expr<'a>) -> Expr<'a> {
        self.flush_unless(keeps, bits, || {
            bits.unless((bits & 0x7c00).eq(0), bits & 0x8000)
        })
    }

    /// The number that a register's `bits` stand for.
    pub fn interpret(&self, bits: Expr<'a>, ty: Ty, high: bool) -> Expr<'a> {
        let value = bits.cast(ir_type(ty));
        match ty {
            Ty::U16 | Ty::I16 | Ty::Bits16 if high => value >> 16,
            Ty::U16 | Ty::Bits16 => value & 0xffff,
            Ty::I16 => value.to_i16(),
            Ty::F16 | Ty::K16 => self
                .flush_half(KEEPS_F16_F64, if high { bits >> 16 } else { bits })
                .widen_f16(),
            Ty::Bf16 => if high { bits >> 16 } else { bits }.widen_bf16(),
            Ty::F32 | Ty::K32 => self.flush_unless(KEEPS_F32, value, || value.flush()),
            Ty::F64 => self.flush_unless(KEEPS_F16_F64, value, || value.flush()),
            _ => value,
        }
    }

    /// Source `index` without its modifiers, or the given half of it.
    pub fn half(&self, index: usize, ty: Ty, high: bool) -> Expr<'a> {
        self.interpret(self.fetch(index, ty), ty, high)
    }

    /// Source `index` as the low or the high half of a packed operation reads it.
    pub fn packed(&self, index: usize, ty: Ty, high: bool) -> Expr<'a> {
        let Instruction {
            opsel,
            opsel_hi,
            neg,
            abs,
            ..
        } = *self.instruction;
        let (select, negate) = if high { (opsel_hi, abs) } else { (opsel, neg) };
        match ty {
            Ty::No => self.wave.ir.u32(0),
            _ => modify(
                self.half(index, ty, bit(select, index)),
                ty,
                false,
                bit(negate, index),
            ),
        }
    }

    pub fn source(&self, index: usize) -> Expr<'a> {
        let Instruction {
            row,
            src,
            opsel,
            opsel_hi,
            neg,
            abs,
            ..
        } = *self.instruction;
        let ty = match row.sources()[index] {
            Ty::No | Ty::Pair => return self.wave.ir.u32(0),
            Ty::Raw => return self.fetch(index, Ty::Raw),
            Ty::Mask if src[index] < 128 => return self.wave.mask(src[index]),
            Ty::Mask => {
                return lanes_of(self.fetch(
                    index,
                    if self.wave.lanes == 64 {
                        Ty::U64
                    } else {
                        Ty::U32
                    },
                ));
            }
            Ty::Mix if bit(opsel_hi, index) => Ty::F16,
            Ty::Mix => Ty::F32,
            ty => ty,
        };

        // In a dot product of pairs, an inline addend fills both halves.
        let fills = row.sources()[0] == Ty::Pair && self.instruction.is_inline(index);
        modify(
            self.half(index, ty, bit(opsel, index) && !fills),
            ty,
            bit(abs, index),
            bit(neg, index),
        )
    }

    /// What the destination holds, read as the result's type.
    pub fn old(&self) -> Expr<'a> {
        let ty = self.instruction.row.result();
        self.interpret(
            self.bits(self.instruction.dst, ty),
            ty,
            bit(self.instruction.opsel, 3),
        )
    }

    pub fn scc(&self) -> Expr<'a> {
        self.wave.scc()
    }

    pub fn vcc(&self) -> Expr<'a> {
        self.wave.mask(VCC)
    }

    pub fn m0(&self) -> Expr<'a> {
        self.wave.dword(M0)
    }

    pub fn exec_bits(&self) -> Expr<'a> {
        self.wave.get(EXEC, self.wave.mask_type())
    }

    pub fn next_address(&self) -> Expr<'a> {
        // Compilers extend it from 48 bits.
        self.wave
            .cuts_addresses
            .update(|cuts| cuts || self.next_address >= (LOW_WINDOWS as u64) << WINDOW_BITS);
        self.wave.ir.constant(Type::U64, self.next_address)
    }

    /// Gives `result`, and puts a fact about it in SCC or, for a vector instruction, in the carry mask.
    pub fn flag(&self, result: Expr<'a>, fact: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Expr<'a> {
        match (self.instruction.row.unit, self.instruction.carry) {
            (Unit::Vector, NULL) => {}
            (Unit::Vector, carry) => self.wave.set_mask(carry, self.active() & fact(result)),
            _ => self.wave.set_scc(fact(result)),
        }
        result
    }

    pub fn flag_nonzero(&self, result: Expr<'a>) -> Expr<'a> {
        self.flag(result, |result| result.ne(0))
    }

    /// Gives EXEC's old and new bits.
    pub fn change_exec(&self, change: impl FnOnce(Expr<'a>) -> Expr<'a>) -> (Expr<'a>, Expr<'a>) {
        let old = self.wave.get(EXEC, ir_type(self.instruction.row.result()));
        let new = self.flag_nonzero(change(old));
        self.wave.set(EXEC, new, None);
        (old, new)
    }

    /// An integer in a type that cannot wrap if the result is to be clamped.
    pub fn exact(&self, integer: Expr<'a>) -> Expr<'a> {
        self.widened.set(self.instruction.clamp);
        if self.instruction.clamp {
            integer.to_i64()
        } else {
            integer
        }
    }

    pub fn add_carrying(&self, a: Expr<'a>, b: Expr<'a>, carry: Option<Expr<'a>>) -> Expr<'a> {
        let (partial, carry) = (a + b, carry.map(Expr::to_u32));
        let sum = match carry {
            None => self.flag(partial, |sum| sum.lt(a)),
            Some(carry) => self.flag(partial + carry, |sum| partial.lt(a) | sum.lt(partial)),
        };
        if self.instruction.clamp {
            carry
                .into_iter()
                .fold(self.exact(a) + self.exact(b), |sum, c| sum + self.exact(c))
        } else {
            sum
        }
    }

    pub fn sub_borrowing(&self, a: Expr<'a>, b: Expr<'a>, borrow: Option<Expr<'a>>) -> Expr<'a> {
        let (partial, borrow) = (a - b, borrow.map(Expr::to_u32));
        let rest = match borrow {
            None => self.flag(partial, |_| a.lt(b)),
            Some(borrow) => self.flag(partial - borrow, |_| a.lt(b) | partial.lt(borrow)),
        };
        if self.instruction.clamp {
            borrow
                .into_iter()
                .fold(self.exact(a) - self.exact(b), |rest, c| {
                    rest - self.exact(c)
                })
        } else {
            rest
        }
    }

    /// The bits that a meaning's `value` leaves in a destination of type `ty`.
    pub fn finish(&self, value: Expr<'a>, ty: Ty) -> Expr<'a> {
        let (least, greatest) = match ty {
            Ty::F16 | Ty::High16 => return self.finish_half(value),
            Ty::F32 | Ty::F64 => return self.finish_float(value),
            Ty::Raw | Ty::Bits16 => return value,
            Ty::U16 => (0, 0xffff),
            Ty::I16 => (-0x8000, 0x7fff),
            Ty::I32 => (i32::MIN.into(), i32::MAX.into()),
            _ => (0, u32::MAX.into()),
        };
        if self.widened.get() {
            return value.clamp(least, greatest).low();
        }

        // On a conversion from a float, which saturates anyway, `clamp` only enables an exception. Packed
        // operations other than sums ignore it.
        let row = self.instruction.row;
        let ignores_clamp = ir_type(row.sources()[0]).is_float() || row.unit == Unit::Packed;
        if self.instruction.clamp && !ignores_clamp {
            self.wave.refuse("is not supported with `clamp`");
        }
        value
    }

    /// What the destination is to hold. It is not written yet, since a dual-issue partner may read it.
    pub fn evaluate(&self, alu: &Alu) -> Expr<'a> {
        let Instruction {
            row,
            src,
            dst,
            opsel,
            ..
        } = *self.instruction;
        if let Meaning::Packed(_) = row.meaning {
            let [low, high] = [false, true].map(|high| {
                let sources =
                    std::array::from_fn(|index| self.packed(index, alu.sources[index], high));
                self.finish((alu.compute)(self, sources), alu.result)
            });
            return low.join_halves(high);
        }
        if matches!(row.meaning, Meaning::ToScalar(_)) && alu.result != Ty::U32 && src[0] >= V0 {
            self.wave.refuse("cannot read a VGPR");
        }
        let value = (alu.compute)(self, std::array::from_fn(|index| self.source(index)));
        if value.ty == Type::Bool {
            return value;
        }
        let bits = self.finish(value, alu.result);
        match alu.result.bits() {
            16 if dst < V0 => bits & 0xffff,
            16 => self
                .wave
                .dword(dst)
                .with_half(bits, bit(opsel, 3) || alu.result == Ty::High16),
            _ => bits,
        }
    }

    /// Writes to the destination: a VGPR in the active lanes, anything else as a whole.
    pub fn write(&self, value: Expr<'a>) {
        let dst = self.instruction.dst;
        match self.instruction.row.result() {
            Ty::Scc => self.wave.set_scc(value),
            Ty::Mask | Ty::Exec => self.wave.set_mask(dst, self.active() & value),
            _ => self
                .wave
                .set(dst, value, (dst >= V0).then(|| self.active())),
        }
    }
}

/// On an integer type the modifiers act on the top bit, which is how moves and selects take them.
fn modify(value: Expr, ty: Ty, abs: bool, neg: bool) -> Expr {
    let (is_float, sign) = (value.ty.is_float(), 1 << (ty.bits() - 1));
    let magnitude = match abs {
        false => value,
        true if is_float => value.abs(),
        true => value & !sign,
    };
    let modified = match neg {
        false => magnitude,
        true if is_float => -magnitude,
        true => magnitude ^ sign,
    };

    if ty == Ty::I16 && (abs || neg) {
        modified.to_i16()
    } else {
        modified
    }
}
