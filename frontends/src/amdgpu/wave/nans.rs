//! Tells which sources are signalling NaNs, which a minimum or maximum in IEEE mode must know.
//!
//! Arithmetic never gives one, and compilers rely on that: they put every other operand of a
//! maximum through arithmetic first, in the same basic block. So remembering which registers hold
//! results of arithmetic saves nearly all of the tests.

use super::expr::Expr;
use super::mode::IEEE;
use super::step::Step;
use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Code, Instruction, Part, Ty, V0, has_bit};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use wavejit_ir::Type;

/// The VGPRs that hold no signalling NaN in any active lane, and the type that this is true of.
#[derive(Default)]
pub struct QuietRegisters(RefCell<FxHashMap<Code, Ty>>);

impl QuietRegisters {
    /// For a register that is written. It may be the high half of an f64.
    pub fn forget(&self, code: Code) {
        let mut quiet = self.0.borrow_mut();
        if code >= V0 && !quiet.is_empty() {
            quiet.remove(&code);
            if quiet.get(&(code - 1)) == Some(&Ty::F64) {
                quiet.remove(&(code - 1));
            }
        }
    }

    pub fn forget_all(&self) {
        self.0.borrow_mut().clear();
    }
}

/// A source as it was last read, before it became a number.
#[derive(Clone, Copy)]
pub struct Fetched<'a> {
    pub bits: Expr<'a>,
    pub ty: Ty,
    pub is_high: bool,
}

impl<'a> Step<'a> {
    /// Whether MODE is IEEE, and source `index` is not known to be a result of arithmetic.
    pub fn may_signal(&self, index: usize) -> Expr<'a> {
        match self.fetched[index].get() {
            Some(Fetched { ty, .. })
                if self.wave.isa != Isa::Gfx12 && !self.is_quiet(index, ty) =>
            {
                self.wave.mode(IEEE).ne(0)
            }
            _ => self.wave.ir.constant(Type::Bool, 0),
        }
    }

    /// Whether sources 0 and 1, which have been read, are sure to be the same.
    pub fn reads_one_value_twice(&self) -> bool {
        let Instruction {
            src,
            neg,
            abs,
            dpp,
            sdwa,
            ..
        } = *self.instruction;
        let [first, second] = [0, 1].map(|index| {
            let is_high = self.fetched[index].get().map(|fetched| fetched.is_high);
            (
                src[index],
                is_high,
                has_bit(neg, index),
                has_bit(abs, index),
            )
        });

        first == second && dpp.is_none() && sdwa.is_none()
    }

    /// Whether MODE is IEEE and source `index`, which has been read as a float, is a signalling NaN.
    pub fn signals(&self, index: usize) -> Expr<'a> {
        let never = || self.wave.ir.constant(Type::Bool, 0);
        let Some(Fetched { bits, ty, is_high }) = self.fetched[index].get() else {
            return never();
        };

        let test = || {
            if ty == Ty::F16 {
                let half = if is_high { bits >> 16 } else { bits };
                return ((half & 0x7fff) - 0x7c01).lt(0x1ff);
            }

            let value = bits.float();
            let (top, quiet_bit) = match ty {
                Ty::F64 => (bits.high(), 1 << 19),
                _ => (bits, 1 << 22),
            };
            value.is_nan() & (top & quiet_bit).eq(0)
        };
        self.may_signal(index).choose(test, never)
    }

    fn is_quiet(&self, index: usize, ty: Ty) -> bool {
        let Instruction { src, dpp, sdwa, .. } = *self.instruction;
        let is_plain = sdwa.is_none() && (dpp.is_none() || index != 0);

        is_plain && self.wave.quiet.0.borrow().get(&src[index]) == Some(&ty)
    }

    /// Records that the destination has just been written, if that was with a float.
    pub(super) fn note_quiet_result(&self) {
        let Instruction {
            dst,
            result_type,
            dpp,
            sdwa,
            ..
        } = *self.instruction;

        // DPP may leave some active lanes as they were.
        let is_whole = dpp.is_none() && sdwa.is_none_or(|sdwa| sdwa.destination == Part::Dword);
        if self.wave.isa == Isa::Gfx12 || !is_whole {
            return;
        }

        let mut quiet = self.wave.quiet.0.borrow_mut();
        match result_type {
            Ty::F32 | Ty::F64 => quiet.extend([(dst, result_type)]),
            Ty::Singles => quiet.extend([(dst, Ty::F32), (dst + 1, Ty::F32)]),
            _ => {}
        }
    }
}
