//! Operands that are only part of a register: 16-bit results, and gfx9's sub-dword addressing (SDWA).

use super::expr::Expr;
use super::step::Step;
use crate::amdgpu::instruction::{
    Instruction, OPSEL_DESTINATION, Part, Sdwa, Ty, Unused, V0, has_bit,
};

/// The offset and the width of `part`, in bits, unless it is the whole.
fn place(part: Part) -> Option<(i64, i64)> {
    match part {
        Part::Byte(index) => Some((8 * i64::from(index), 8)),
        Part::Word(index) => Some((16 * i64::from(index), 16)),
        Part::Dword => None,
    }
}

/// What source `index` reads of its `dword`.
pub fn source(dword: Expr<'_>, sdwa: Sdwa, index: usize) -> Expr<'_> {
    let Some((offset, width)) = place(sdwa.sources[index]) else {
        return dword;
    };

    if sdwa.extends_sign[index] {
        dword.signed().element(width, offset / width).unsigned()
    } else {
        dword.element(width, offset / width)
    }
}

impl<'a> Step<'a> {
    /// What the destination is to hold when the result is `bits`. If the result has 16 bits, those
    /// above them may be anything.
    pub fn placed(&self, bits: Expr<'a>) -> Expr<'a> {
        let Instruction {
            dst,
            result_type,
            sdwa,
            clears_high_half,
            ..
        } = *self.instruction;

        if let Some(sdwa) = sdwa
            && result_type.bits() <= 32
            && let Some((offset, width)) = place(sdwa.destination)
        {
            let mask = (1 << width) - 1;
            let part = || (bits.unsigned() & mask) << offset;
            return match sdwa.unused {
                Unused::Zeros => part(),
                Unused::Sign => bits.signed().element(width, 0).unsigned() << offset,
                Unused::Kept => self.wave.dword(dst) & !(mask << offset) | part(),
            };
        }

        if result_type.bits() != 16 {
            return bits;
        }
        if dst < V0 || clears_high_half {
            return bits.unsigned() & 0xffff;
        }
        self.wave
            .dword(dst)
            .with_half(bits, self.writes_high_half())
    }

    /// Which half of its VGPR a 16-bit result goes to.
    pub(super) fn writes_high_half(&self) -> bool {
        let Instruction {
            result_type, opsel, ..
        } = *self.instruction;
        has_bit(opsel, OPSEL_DESTINATION) || result_type == Ty::High16
    }
}
