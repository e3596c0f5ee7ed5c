//! The encodings of memory instructions: SMEM, DS, FLAT with its global and scratch forms, MUBUF and
//! MTBUF.

use super::opcodes::{BUFFER, DS, FLAT, GLOBAL, SCRATCH, SMEM, TYPED};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::encoding::{Bits, Opcodes, Reader, bit, bits};
use crate::amdgpu::instruction::{Instruction, NULL, Unit, ZERO};
use crate::amdgpu::meanings::Meaning;
use crate::amdgpu::meanings::memory::Transfer;

/// Fields that the vector encodings share.
const VADDR: Bits = bits(39, 32);
const VDATA: Bits = bits(47, 40);
const VDST: Bits = bits(63, 56);

pub fn scalar(reader: &mut Reader) -> Result<Operation, Refusal> {
    /// Counts in pairs of SGPRs.
    const SBASE: Bits = bits(5, 0);
    const SDATA: Bits = bits(12, 6);
    const OP: Bits = bits(25, 18);
    const OFFSET: Bits = bits(52, 32);
    const SOFFSET: Bits = bits(63, 57);

    let mut operation = reader.start(2, &SMEM, reader.field(OP))?;
    let instruction = &mut operation.instruction;

    instruction.dst = reader.code(SDATA);
    instruction.base = 2 * reader.code(SBASE);
    instruction.scalar_offset = reader.code(SOFFSET);
    instruction.offset = reader.signed(OFFSET);
    Ok(operation)
}

pub fn data_share(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(15, 0);
    const GDS: Bits = bit(17);
    const OP: Bits = bits(25, 18);
    const DATA1: Bits = bits(55, 48);

    let mut operation = reader.start(2, &DS, reader.field(OP))?;
    // The barrier across the grid is a part of the global data share, and always has this bit.
    if !matches!(operation.row.meaning, Meaning::Memory(Transfer::Meet)) {
        refuse_flag(reader, &operation, GDS, "gds")?;
    }
    let instruction = &mut operation.instruction;

    instruction.dst = reader.vgpr(VDST);
    instruction.src = [VADDR, VDATA, DATA1].map(|field| reader.vgpr(field));
    instruction.offset = reader.field(OFFSET) as i32;
    Ok(operation)
}

/// Refuses an instruction that has this bit set, unless it will be refused by its name.
fn refuse_flag(
    reader: &Reader,
    operation: &Operation,
    flag: Bits,
    name: &str,
) -> Result<(), Refusal> {
    if reader.is_set(flag) && !matches!(operation.row.meaning, Meaning::Unsupported) {
        return Err(format!(
            "`{}` is not supported with `{name}`",
            operation.name
        ));
    }
    Ok(())
}

/// Turns the bits that steer the caches into a scope, as LLVM's memory model uses them. Only SLC
/// lies elsewhere in each encoding.
fn read_cache_bits(reader: &Reader, slc: Bits, instruction: &mut Instruction) {
    const DLC: Bits = bit(13);
    const GLC: Bits = bit(14);
    const DEVICE: u8 = 2;
    const SYSTEM: u8 = 3;

    // On an atomic GLC asks for the old value instead, and the scope is not looked at.
    instruction.returns = reader.is_set(GLC);

    // With SLC the others are only a hint not to keep the data. Without, DLC marks a volatile
    // access, and GLC one that goes past the caches near the wave.
    if reader.is_set(slc) {
        return;
    }
    if reader.is_set(DLC) {
        instruction.scope = SYSTEM;
    } else if reader.is_set(GLC) {
        instruction.scope = DEVICE;
    }
}

/// FLAT, whose segment field makes it a flat, a scratch or a global instruction.
pub fn flat(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(12, 0);
    /// A flat offset has no sign.
    const FLAT_OFFSET: Bits = bits(11, 0);
    const SLC: Bits = bit(15);
    const SEG: Bits = bits(17, 16);
    const OP: Bits = bits(24, 18);
    const SADDR: Bits = bits(54, 48);
    /// Whether a VGPR takes part in a scratch address.
    const SVE: Bits = bit(55);

    let segments = [&FLAT, &SCRATCH, &GLOBAL];
    let table = segments.get(reader.field(SEG) as usize);
    let table = table.ok_or_else(|| reader.unknown())?;
    let mut operation = reader.start(2, table, reader.field(OP))?;
    let instruction = &mut operation.instruction;

    instruction.dst = reader.vgpr(VDST);
    instruction.src = [reader.vgpr(VADDR), reader.vgpr(VDATA), NULL];
    read_cache_bits(reader, SLC, instruction);

    if instruction.unit == Unit::Flat {
        instruction.offset = reader.field(FLAT_OFFSET) as i32;
    } else {
        instruction.offset = reader.signed(OFFSET);
        instruction.base = reader.code(SADDR);
    }
    if instruction.unit == Unit::Scratch && !reader.is_set(SVE) {
        instruction.src[0] = NULL;
    }
    Ok(operation)
}

/// MUBUF.
pub fn buffer(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OP: Bits = bits(25, 18);

    with_resource(reader, &BUFFER, OP)
}

/// MTBUF. Its instructions are known only to be refused, so their formats are not read.
pub fn typed_buffer(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OP: Bits = bits(18, 15);

    with_resource(reader, &TYPED, OP)
}

/// What MUBUF and MTBUF share.
fn with_resource(reader: &mut Reader, table: &Opcodes, opcode: Bits) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(11, 0);
    const SLC: Bits = bit(12);
    /// Counts in fours of SGPRs.
    const SRSRC: Bits = bits(52, 48);
    const TFE: Bits = bit(53);
    const OFFEN: Bits = bit(54);
    const IDXEN: Bits = bit(55);
    const SOFFSET: Bits = bits(63, 56);

    let mut operation = reader.start(2, table, reader.field(opcode))?;
    refuse_flag(reader, &operation, TFE, "tfe")?;
    let instruction = &mut operation.instruction;

    instruction.base = 4 * reader.code(SRSRC);
    instruction.offset = reader.field(OFFSET) as i32;
    read_cache_bits(reader, SLC, instruction);

    // Compilers write a constant 0 for an offset that is left out.
    if reader.code(SOFFSET) != ZERO {
        instruction.scalar_offset = reader.code(SOFFSET);
    }

    // The address's VGPRs hold the record's index and then the offset. Either may be left out.
    let mut next = reader.vgpr(VADDR);
    if reader.is_set(IDXEN) {
        instruction.record = next;
        next += 1;
    }
    let offset = if reader.is_set(OFFEN) { next } else { NULL };

    // One field names both the data and the destination.
    instruction.dst = reader.vgpr(VDATA);
    instruction.src = [offset, instruction.dst, NULL];
    Ok(operation)
}
