//! The encodings of memory instructions: SMEM, DS, FLAT with its global and scratch forms, MUBUF and
//! MTBUF.

use super::accumulator_if;
use super::opcodes::{DS, FLAT, GLOBAL, MTBUF, MUBUF, SCRATCH, SMEM};
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::encoding::{Bits, Opcodes, Reader, bit, bits};
use crate::amdgpu::instruction::{Instruction, NULL, Unit, ZERO};
use crate::amdgpu::meanings::Meaning;
use crate::amdgpu::meanings::memory::Transfer;
use crate::amdgpu::{Isa, Refusal};
use std::ops::RangeInclusive;

/// Fields that the vector encodings share.
const VADDR: Bits = bits(39, 32);
const VDATA: Bits = bits(47, 40);
const VDST: Bits = bits(63, 56);
/// Whether the data and the destination are AGPRs. DS has this bit elsewhere.
const ACC: Bits = bit(55);

pub fn scalar(reader: &mut Reader) -> Result<Operation, Refusal> {
    /// Counts in pairs of SGPRs.
    const SBASE: Bits = bits(5, 0);
    const SDATA: Bits = bits(12, 6);
    const SOFFSET_ENABLE: Bits = bit(14);
    const IMM: Bits = bit(17);
    const OP: Bits = bits(25, 18);
    /// Without `IMM`, the offset's field names an SGPR.
    const OFFSET: Bits = bits(52, 32);
    const OFFSET_SGPR: Bits = bits(38, 32);
    const SOFFSET: Bits = bits(63, 57);

    let mut operation = reader.start(2, &SMEM, reader.field(OP))?;
    let instruction = &mut operation.instruction;
    instruction.dst = reader.operand(SDATA);
    instruction.base = 2 * reader.code(SBASE);

    if reader.is_set(IMM) {
        instruction.offset = reader.signed(OFFSET);
    }
    if reader.is_set(SOFFSET_ENABLE) {
        instruction.scalar_offset = reader.operand(SOFFSET);
    } else if !reader.is_set(IMM) {
        instruction.scalar_offset = reader.operand(OFFSET_SGPR);
    }
    Ok(operation)
}

pub fn data_share(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(15, 0);
    const GDS: Bits = bit(16);
    const OP: Bits = bits(24, 17);
    const DS_ACC: Bits = bit(25);
    const DATA1: Bits = bits(55, 48);

    let mut operation = reader.start(2, &DS, reader.field(OP))?;
    // The barrier across the grid is a part of the global data share, and always has this bit.
    let may_be_global = matches!(
        operation.row.meaning,
        Meaning::Unsupported | Meaning::Memory(Transfer::Meet)
    );
    if reader.is_set(GDS) && !may_be_global {
        return Err(format!("`{}` is not supported with `gds`", operation.name));
    }

    let data = |field| accumulator_if(reader.is_set(DS_ACC), reader.vgpr(field));
    let instruction = &mut operation.instruction;
    instruction.dst = data(VDST);
    instruction.src = [reader.vgpr(VADDR), data(VDATA), data(DATA1)];
    instruction.offset = reader.field(OFFSET) as i32;
    Ok(operation)
}

/// Where an encoding has the bits that steer the caches. gfx90a calls the first two GLC and SLC,
/// and makes no use of the third.
struct CacheBits {
    sc0: Bits,
    nt: Bits,
    sc1: Bits,
}

impl CacheBits {
    /// Turns them into a scope, as LLVM's memory model of each GPU uses them.
    fn read(&self, reader: &Reader, instruction: &mut Instruction) {
        const DEVICE: u8 = 2;

        // On an atomic the first bit asks for the old value instead, and the scope is not looked at.
        instruction.returns = reader.is_set(self.sc0);

        if reader.isa == Isa::Gfx942 {
            instruction.scope = (reader.field(self.sc0) | reader.field(self.sc1) << 1) as u8;
        } else if reader.is_set(self.sc0) && !reader.is_set(self.nt) {
            // GLC goes past the compute unit's cache. With SLC it is only a hint not to keep the data.
            instruction.scope = DEVICE;
        }
    }
}

/// FLAT, whose segment field makes it a flat, a scratch or a global instruction.
pub fn flat(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(12, 0);
    /// A flat offset has no sign.
    const FLAT_OFFSET: Bits = bits(11, 0);
    /// On gfx90a, whether a load goes to group memory. On gfx942, whether a VGPR takes part in a
    /// scratch address.
    const LDS_OR_SVE: Bits = bit(13);
    const SEG: Bits = bits(15, 14);
    const OP: Bits = bits(24, 18);
    const SADDR: Bits = bits(54, 48);
    const NO_SADDR: u32 = 0x7f;
    const CACHE: CacheBits = CacheBits {
        sc0: bit(16),
        nt: bit(17),
        sc1: bit(25),
    };
    /// gfx942's loads to group memory.
    const LOADS_TO_GROUP: RangeInclusive<u32> = 38..=42;

    let segments = [&FLAT, &SCRATCH, &GLOBAL];
    let table = segments.get(reader.field(SEG) as usize);
    let table = table.ok_or_else(|| reader.unknown())?;
    let mut operation = reader.start(2, table, reader.field(OP))?;

    let data = |field| accumulator_if(reader.is_set(ACC), reader.vgpr(field));
    let instruction = &mut operation.instruction;
    instruction.dst = data(VDST);
    instruction.src = [reader.vgpr(VADDR), data(VDATA), NULL];
    CACHE.read(reader, instruction);

    if instruction.unit == Unit::Flat {
        instruction.offset = reader.field(FLAT_OFFSET) as i32;
        return Ok(operation);
    }

    instruction.offset = reader.signed(OFFSET);
    if reader.field(SADDR) != NO_SADDR {
        instruction.base = reader.operand(SADDR);
    }

    let scratch_has_vgpr;
    if reader.isa == Isa::Gfx942 {
        instruction.to_group = LOADS_TO_GROUP.contains(&reader.field(OP));
        scratch_has_vgpr = reader.is_set(LDS_OR_SVE);
    } else {
        instruction.to_group = reader.is_set(LDS_OR_SVE);
        scratch_has_vgpr = instruction.base == NULL;
    }
    if instruction.unit == Unit::Scratch && !scratch_has_vgpr {
        instruction.src[0] = NULL;
    }
    Ok(operation)
}

/// MUBUF.
pub fn buffer(reader: &mut Reader) -> Result<Operation, Refusal> {
    const LDS: Bits = bit(16);
    const OP: Bits = bits(24, 18);
    const CACHE: CacheBits = CacheBits {
        sc0: bit(14),
        nt: bit(17),
        sc1: bit(15),
    };

    let mut operation = with_resource(reader, &MUBUF, OP)?;
    operation.instruction.to_group = reader.is_set(LDS);
    CACHE.read(reader, &mut operation.instruction);
    Ok(operation)
}

/// MTBUF. Its instructions are known only to be refused, so their formats are not read.
pub fn typed_buffer(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OP: Bits = bits(18, 15);

    with_resource(reader, &MTBUF, OP)
}

/// What MUBUF and MTBUF share.
fn with_resource(reader: &mut Reader, table: &Opcodes, opcode: Bits) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(11, 0);
    const OFFEN: Bits = bit(12);
    const IDXEN: Bits = bit(13);
    /// Counts in fours of SGPRs.
    const SRSRC: Bits = bits(52, 48);
    const SOFFSET: Bits = bits(63, 56);

    let mut operation = reader.start(2, table, reader.field(opcode))?;
    let instruction = &mut operation.instruction;
    instruction.base = 4 * reader.code(SRSRC);
    instruction.offset = reader.field(OFFSET) as i32;

    // There is no null register, so a constant 0 stands for an offset that is left out.
    if reader.operand(SOFFSET) != ZERO {
        instruction.scalar_offset = reader.operand(SOFFSET);
    }

    // The address's VGPRs hold the record's index and then the offset. Either may be left out.
    let mut next = reader.vgpr(VADDR);
    if reader.is_set(IDXEN) {
        instruction.record = next;
        next += 1;
    }
    let offset = if reader.is_set(OFFEN) { next } else { NULL };

    // One field names both the data and the destination.
    instruction.dst = accumulator_if(reader.is_set(ACC), reader.vgpr(VDATA));
    instruction.src = [offset, instruction.dst, NULL];
    Ok(operation)
}
