//! Memory instructions. Each unit makes a [`Location`] from its operands in its own way, and every
//! [`Transfer`] works at any location.

mod atomic;
mod location;
mod resource;
mod transfer;

pub use transfer::{Transfer, Update};

use crate::amdgpu::instruction::{Instruction, NULL, Unit};
use crate::amdgpu::wave::{Expr, Step};
use location::{Location, plus};
use resource::Record;
use wavejit_ir::address::{GROUP_APERTURE, PRIVATE_APERTURE};
use wavejit_ir::{ArrayId, Space, Type};

/// Lifts a memory instruction. `function_swaps_words` says whether [`Transfer::swaps_a_word`] holds
/// of any instruction in the same function.
pub fn lift<'a>(s: &'a Step<'a>, transfer: Transfer, function_swaps_words: bool) {
    let unit = s.instruction.unit;
    let padded = unit == Unit::ScalarMemory || transfer.may_be_widened(function_swaps_words);
    let addressing = Addressing {
        s,
        transfer,
        padded,
    };

    match unit {
        Unit::ScalarMemory => addressing.scalar(),
        Unit::Flat => addressing.flat(),
        Unit::Global => addressing.global(),
        Unit::Ds => addressing.data_share(),
        Unit::Scratch => addressing.scratch(),
        Unit::Buffer => addressing.buffer(),
        Unit::Scalar | Unit::Vector | Unit::Packed => s.wave.refuse("has no address"),
    }
}

/// A memory instruction whose address is yet to be made.
struct Addressing<'a> {
    s: &'a Step<'a>,
    transfer: Transfer,
    padded: bool,
}

impl<'a> Addressing<'a> {
    /// A scalar load runs whatever EXEC holds, and rounds each part of its address down.
    fn scalar(&self) {
        let Instruction {
            base,
            scalar_offset,
            offset,
            ..
        } = *self.s.instruction;
        let wave = self.s.wave;
        let size = match self.transfer {
            Transfer::Load(cell, _) => cell.size() as i32,
            _ => 4,
        };
        let aligned = |value: Expr<'a>| value & i64::from(-size);

        let index = (scalar_offset != NULL).then(|| aligned(wave.dword(scalar_offset)));
        let mut location = self.in_global(aligned(wave.get(base, Type::U64)), index);
        location.offset = offset & -size;
        location.transfer(self.transfer);
    }

    /// The high half of each lane's address says which memory it is in.
    fn flat(&self) {
        let wave = self.s.wave;
        let address = self.s.instruction.src[0];
        let low = wave.dword(address);
        let high = wave.dword(address + 1);
        let is_in = |aperture: u64| high.eq((aperture >> 32) as i64);

        let group = || self.in_array(wave.group, low).transfer(self.transfer);
        let private = || self.in_array(wave.private(), low).transfer(self.transfer);
        let global = || self.in_global(low.pack(high), None).transfer(self.transfer);
        let outside_group = || is_in(PRIVATE_APERTURE).either(private, global);
        self.s
            .active()
            .when(|| is_in(GROUP_APERTURE).either(group, outside_group));
    }

    /// The address is a pair of VGPRs, or a pair of SGPRs plus one VGPR.
    fn global(&self) {
        let Instruction { src, base, .. } = *self.s.instruction;
        let wave = self.s.wave;

        let location = if base == NULL {
            self.in_global(wave.get(src[0], Type::U64), None)
        } else {
            self.in_global(wave.get(base, Type::U64), Some(wave.dword(src[0])))
        };
        self.transfer_in_active_lanes(&location);
    }

    fn data_share(&self) {
        let index = self.s.wave.dword(self.s.instruction.src[0]);
        self.transfer_in_active_lanes(&self.in_array(self.s.wave.group, index));
    }

    /// The address is the sum of a VGPR and an SGPR, either of which may be absent.
    fn scratch(&self) {
        let Instruction { src, base, .. } = *self.s.instruction;
        let wave = self.s.wave;

        let index = match (src[0], base) {
            (NULL, only) | (only, NULL) => wave.dword(only),
            (vgpr, sgpr) => wave.dword(vgpr) + wave.dword(sgpr),
        };
        self.transfer_in_active_lanes(&self.in_array(wave.private(), index));
    }

    fn buffer(&self) {
        let Record { start, limit } = Record::of(self.s);
        let index = self.s.wave.dword(self.s.instruction.src[0]);
        let mut limited = self.in_global(start, Some(index));
        limited.limit = Some(limit);

        let dwords = match self.transfer {
            Transfer::Load(_, count) | Transfer::Store(_, count) if count > 1 => count,
            _ => return self.transfer_in_active_lanes(&limited),
        };

        // The range applies to each dword, but few accesses straddle its end, and a whole one is
        // faster.
        let index = plus(index, limited.offset);
        let mut whole = self.in_global(start, Some(index));
        whole.offset = 0;
        let fits = limit.admits(index, 4 * i64::from(dwords));

        let at_once = || whole.transfer(self.transfer);
        let dword_by_dword = || limited.transfer(self.transfer);
        self.s
            .active()
            .when(|| fits.either(at_once, dword_by_dword));
    }

    fn transfer_in_active_lanes(&self, location: &Location) {
        self.s.active().when(|| location.transfer(self.transfer));
    }

    fn in_global(&self, base: Expr<'a>, index: Option<Expr<'a>>) -> Location<'a> {
        self.location(Space::Global, Some(base), index)
    }

    fn in_array(&self, array: ArrayId, index: Expr<'a>) -> Location<'a> {
        self.location(Space::Array(array), None, Some(index))
    }

    fn location(
        &self,
        space: Space,
        base: Option<Expr<'a>>,
        index: Option<Expr<'a>>,
    ) -> Location<'a> {
        Location {
            s: self.s,
            space,
            base,
            index,
            offset: self.s.instruction.offset,
            limit: None,
            padded: self.padded,
        }
    }
}
