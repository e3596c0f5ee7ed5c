//! The encodings of memory instructions: SMEM, VDS, VFLAT, VGLOBAL, VSCRATCH and VBUFFER.

use super::opcodes::{BUFFER, DS, FLAT, GLOBAL, SCRATCH, SMEM};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::encoding::{Bits, Opcodes, Reader, bit, bits};
use crate::amdgpu::instruction::NULL;

pub fn scalar(reader: &mut Reader) -> Result<Operation, Refusal> {
    /// Counts in pairs of SGPRs.
    const SBASE: Bits = bits(5, 0);
    const SDATA: Bits = bits(12, 6);
    const OP: Bits = bits(18, 13);
    const SCOPE: Bits = bits(22, 21);
    const IOFFSET: Bits = bits(55, 32);
    const SOFFSET: Bits = bits(63, 57);

    let mut operation = reader.start(2, &SMEM, reader.field(OP))?;
    let instruction = &mut operation.instruction;

    instruction.dst = reader.code(SDATA);
    instruction.base = 2 * reader.code(SBASE);
    instruction.scalar_offset = reader.code(SOFFSET);
    instruction.offset = reader.signed(IOFFSET);
    instruction.scope = reader.field(SCOPE) as u8;
    Ok(operation)
}

pub fn data_share(reader: &mut Reader) -> Result<Operation, Refusal> {
    const OFFSET: Bits = bits(15, 0);
    const OP: Bits = bits(25, 18);
    const ADDR: Bits = bits(39, 32);
    const DATA0: Bits = bits(47, 40);
    const DATA1: Bits = bits(55, 48);
    const VDST: Bits = bits(63, 56);

    let mut operation = reader.start(2, &DS, reader.field(OP))?;
    let instruction = &mut operation.instruction;

    instruction.dst = reader.vgpr(VDST);
    instruction.src = [ADDR, DATA0, DATA1].map(|field| reader.vgpr(field));
    instruction.offset = reader.field(OFFSET) as i32;
    Ok(operation)
}

/// The fields that the four encodings of three dwords share.
fn vector_memory(reader: &mut Reader, table: &Opcodes) -> Result<Operation, Refusal> {
    const SADDR: Bits = bits(6, 0);
    const OP: Bits = bits(21, 14);
    const VDST: Bits = bits(39, 32);
    const SCOPE: Bits = bits(51, 50);
    /// The lowest bit of the temporal hint, which on an atomic asks for the old value.
    const RETURNS: Bits = bit(52);
    const VSRC: Bits = bits(62, 55);
    const VADDR: Bits = bits(71, 64);
    const IOFFSET: Bits = bits(95, 72);

    let mut operation = reader.start(3, table, reader.field(OP))?;
    let instruction = &mut operation.instruction;

    instruction.dst = reader.vgpr(VDST);
    instruction.src = [reader.vgpr(VADDR), reader.vgpr(VSRC), NULL];
    instruction.base = reader.code(SADDR);
    instruction.offset = reader.signed(IOFFSET);
    instruction.scope = reader.field(SCOPE) as u8;
    instruction.returns = reader.is_set(RETURNS);
    Ok(operation)
}

pub fn global(reader: &mut Reader) -> Result<Operation, Refusal> {
    vector_memory(reader, &GLOBAL)
}

pub fn flat(reader: &mut Reader) -> Result<Operation, Refusal> {
    let mut operation = vector_memory(reader, &FLAT)?;
    operation.instruction.base = NULL;
    Ok(operation)
}

pub fn scratch(reader: &mut Reader) -> Result<Operation, Refusal> {
    /// Whether a VGPR takes part in the address.
    const SVE: Bits = bit(49);

    let mut operation = vector_memory(reader, &SCRATCH)?;
    if !reader.is_set(SVE) {
        operation.instruction.src[0] = NULL;
    }
    Ok(operation)
}

pub fn buffer(reader: &mut Reader) -> Result<Operation, Refusal> {
    const SOFFSET: Bits = bits(6, 0);
    const RSRC: Bits = bits(49, 41);
    const OFFEN: Bits = bit(62);
    const IDXEN: Bits = bit(63);

    let mut operation = vector_memory(reader, &BUFFER)?;
    let instruction = &mut operation.instruction;
    instruction.base = reader.code(RSRC);
    instruction.scalar_offset = reader.code(SOFFSET);

    // The address's VGPRs hold the record's index and then the offset. Either may be left out.
    let mut next = instruction.src[0];
    if reader.is_set(IDXEN) {
        instruction.record = next;
        next += 1;
    }
    let offset = if reader.is_set(OFFEN) { next } else { NULL };

    // One field names both the data and the destination.
    instruction.src = [offset, instruction.dst, NULL];
    Ok(operation)
}
