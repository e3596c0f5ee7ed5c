//! The encodings of scalar arithmetic and program control: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Bits, Opcodes, Reader, bits, imply_third_source};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::instruction::{Code, LITERAL, NULL, Ty};

const SSRC0: Bits = bits(7, 0);
const SSRC1: Bits = bits(15, 8);
const SDST: Bits = bits(22, 16);
const SIMM16: Bits = bits(15, 0);

const SOP1_OP: Bits = bits(15, 8);
const SOP2_OP: Bits = bits(29, 23);
const SOPC_SOPP_OP: Bits = bits(22, 16);

/// The other encodings take the highest values of SOP2's opcode.
const FIRST_SOPK: u32 = 0x60;
const IS_SOP1: u32 = 0x7d;
const IS_SOPC: u32 = 0x7e;
const IS_SOPP: u32 = 0x7f;

/// A generation's opcodes for these encodings.
pub struct Tables {
    pub sop1: &'static Opcodes,
    pub sop2: &'static Opcodes,
    pub sopc: &'static Opcodes,
    pub sopk: &'static Opcodes,
    pub sopp: &'static Opcodes,
}

pub fn decode(reader: &mut Reader, tables: &Tables) -> Result<Operation, Refusal> {
    let dst = reader.operand(SDST);

    match reader.field(SOP2_OP) {
        IS_SOP1 => with_sources(reader, tables.sop1, SOP1_OP, dst),
        IS_SOPC => with_sources(reader, tables.sopc, SOPC_SOPP_OP, NULL),
        IS_SOPP => sopp(reader, tables.sopp),
        opcode @ FIRST_SOPK.. => sopk(reader, tables.sopk, opcode - FIRST_SOPK),
        _ => with_sources(reader, tables.sop2, SOP2_OP, dst),
    }
}

/// SOP1, SOP2 and SOPC.
fn with_sources(
    reader: &mut Reader,
    table: &Opcodes,
    opcode: Bits,
    dst: Code,
) -> Result<Operation, Refusal> {
    let mut operation = reader.start(1, table, reader.field(opcode))?;
    let instruction = &mut operation.instruction;

    instruction.dst = dst;
    instruction.src = [reader.operand(SSRC0), reader.operand(SSRC1), NULL];
    imply_third_source(instruction);
    reader.literal(instruction)?;
    Ok(operation)
}

/// The immediate is source 0.
fn sopp(reader: &mut Reader, table: &Opcodes) -> Result<Operation, Refusal> {
    let mut operation = reader.start(1, table, reader.field(SOPC_SOPP_OP))?;

    operation.instruction.src[0] = LITERAL;
    operation.instruction.literal = reader.signed(SIMM16) as u32;
    operation.instruction.offset = reader.field(SIMM16) as i32;
    Ok(operation)
}

/// The immediate is source 0, and the destination doubles as source 1.
fn sopk(reader: &mut Reader, table: &Opcodes, opcode: u32) -> Result<Operation, Refusal> {
    let mut operation = reader.start(1, table, opcode)?;
    let instruction = &mut operation.instruction;
    let immediate = reader.signed(SIMM16);
    instruction.offset = immediate;

    if instruction.source_types[1] == Ty::K32 {
        // The immediate names a hardware register here, and a literal is the value.
        instruction.src = [LITERAL, LITERAL, NULL];
        instruction.literal = reader.dword()?;
    } else if instruction.result_type == Ty::Scc {
        // `s_cmpk` is `s_cmp` of the register with the immediate, which is extended as its type is.
        instruction.src = [reader.operand(SDST), LITERAL, NULL];
        instruction.literal = match instruction.source_types[1] {
            Ty::I32 => immediate as u32,
            _ => reader.field(SIMM16),
        };
    } else {
        instruction.dst = reader.operand(SDST);
        instruction.src = [LITERAL, instruction.dst, NULL];
        instruction.literal = immediate as u32;
    }
    Ok(operation)
}
