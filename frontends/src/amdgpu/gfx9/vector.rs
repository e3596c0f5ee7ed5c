//! The encodings of vector arithmetic: VOP1, VOP2 and VOPC with their SDWA and DPP words, VOP3, and
//! VOP3P with its form for matrices.

use super::accumulator_if;
use super::opcodes::{VOP3, VOP3P};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::encoding::{Bits, Opcodes, Reader, bit, bits, imply_third_source};
use crate::amdgpu::instruction::{
    Broadcast, Code, Dpp, EXEC, Instruction, NULL, Part, Sdwa, Ty, Unit, Unused, VCC,
};
use crate::amdgpu::meanings::Meaning;
use std::ops::RangeInclusive;

/// Where VOP3 numbers each encoding's opcodes. VOPC's are at 0.
const FIRST_VOP2: u32 = 0x100;
const FIRST_VOP1: u32 = 0x140;
const FIRST_VOP3_ONLY: u32 = 0x1c0;

/// The dot products that add to their destination, and `v_accvgpr_mov_b32`, as VOP3 numbers them.
const ACCUMULATING_DOTS: RangeInclusive<u32> = 0x137..=0x13a;
const ACCVGPR_MOV: u32 = 0x192;

/// `v_mac_f16`, `v_madmk_f16` and `v_madak_f16`; and the 16-bit instructions called `legacy`.
const SHORT_HALF_MADS: RangeInclusive<u32> = 0x123..=0x125;
const LEGACY_HALVES: RangeInclusive<u32> = 0x1ea..=0x1ef;

/// Fields that VOP2 and VOPC share, and that VOP3 and VOP3P share.
const VSRC1: Bits = bits(16, 9);
const LONG_VDST: Bits = bits(7, 0);
const LONG_SOURCES: [Bits; 3] = [bits(40, 32), bits(49, 41), bits(58, 50)];

/// The real source 0, in an SDWA or a DPP word.
const MOVED_SRC0: Bits = bits(39, 32);

/// VOP1, VOP2 and VOPC.
pub fn short(reader: &mut Reader) -> Result<Operation, Refusal> {
    const SRC0: Bits = bits(8, 0);
    const VDST: Bits = bits(24, 17);
    const VOP1_OP: Bits = bits(16, 9);
    const VOP2_OP: Bits = bits(30, 25);
    const VOPC_OP: Bits = bits(24, 17);
    /// The other two encodings take the highest values of VOP2's opcode.
    const IS_VOPC: u32 = 0x3e;
    const IS_VOP1: u32 = 0x3f;
    /// Codes of source 0 that say which word follows.
    const SDWA: Code = 249;
    const DPP: Code = 250;

    let opcode = match reader.field(VOP2_OP) {
        IS_VOPC => reader.field(VOPC_OP),
        IS_VOP1 => FIRST_VOP1 + reader.field(VOP1_OP),
        opcode => FIRST_VOP2 + opcode,
    };
    if opcode >= FIRST_VOP3_ONLY {
        return Err(reader.unknown());
    }

    let mut operation = reader.start(1, &VOP3, opcode)?;
    let is_comparison = opcode < FIRST_VOP2;
    let dst = if is_comparison {
        VCC
    } else {
        destination(reader, &operation, VDST)
    };

    let instruction = &mut operation.instruction;
    instruction.dst = dst;
    instruction.carry = if is_comparison { NULL } else { VCC };
    instruction.src = [reader.operand(SRC0), reader.vgpr(VSRC1), NULL];
    imply_third_source(instruction);

    match instruction.src[0] {
        SDWA => sdwa(reader, instruction, is_comparison)?,
        DPP => dpp(reader, instruction)?,
        _ => reader.literal(instruction)?,
    }

    // Either word takes the place of a literal.
    if (instruction.sdwa.is_some() || instruction.dpp.is_some()) && instruction.reads_literal() {
        return Err(reader.unknown());
    }
    add_implied_operands(&mut operation, opcode)?;
    Ok(operation)
}

/// The same field names a VGPR or, if the result is scalar, an SGPR.
fn destination(reader: &Reader, operation: &Operation, field: Bits) -> Code {
    let is_mask = matches!(operation.instruction.result_type, Ty::Mask | Ty::Exec);
    if is_mask || matches!(operation.row.meaning, Meaning::ToScalar(_)) {
        reader.operand(field)
    } else {
        reader.vgpr(field)
    }
}

/// Fills in the operands that follow from `opcode`, as VOP3 numbers it.
fn add_implied_operands(operation: &mut Operation, opcode: u32) -> Result<(), Refusal> {
    let instruction = &mut operation.instruction;

    // `v_cmpx` writes its mask to EXEC and to the registers that it names.
    if instruction.result_type == Ty::Exec {
        instruction.carry = std::mem::replace(&mut instruction.dst, EXEC);
    }

    // The 16-bit instructions that gfx8 had still clear the high half of their destination, but for
    // three. LLVM's `zeroesHigh16BitsOfDest` has the list, which was found on cards.
    instruction.clears_high_half = LEGACY_HALVES.contains(&opcode)
        || opcode < FIRST_VOP3_ONLY && !SHORT_HALF_MADS.contains(&opcode);

    if opcode == ACCVGPR_MOV {
        instruction.dst = accumulator_if(true, instruction.dst);
        instruction.src[0] = accumulator_if(true, instruction.src[0]);
    }

    // These go by the meanings of their VOP3P forms, whose modifiers do other things.
    if ACCUMULATING_DOTS.contains(&opcode) {
        if instruction.neg | instruction.abs | instruction.omod != 0 || instruction.sdwa.is_some() {
            let name = operation.name;
            return Err(format!("`{name}` is not supported with modifiers"));
        }
        instruction.unit = Unit::Packed;
        instruction.src[2] = instruction.dst;
    }
    Ok(())
}

/// One bit per source, from the fields of sources 0 and 1.
fn modifier(reader: &Reader, [first, second]: [Bits; 2]) -> u8 {
    (reader.field(first) | reader.field(second) << 1) as u8
}

/// Reads the word that picks parts of the operands.
fn sdwa(
    reader: &mut Reader,
    instruction: &mut Instruction,
    is_comparison: bool,
) -> Result<(), Refusal> {
    const DST_SEL: Bits = bits(42, 40);
    const DST_UNUSED: Bits = bits(44, 43);
    const CLAMP: Bits = bit(45);
    const OMOD: Bits = bits(47, 46);
    /// A comparison has these two in place of the four above.
    const SDST: Bits = bits(46, 40);
    const HAS_SDST: Bits = bit(47);
    /// For sources 0 and 1.
    const SEL: [Bits; 2] = [bits(50, 48), bits(58, 56)];
    const SEXT: [Bits; 2] = [bit(51), bit(59)];
    const NEG: [Bits; 2] = [bit(52), bit(60)];
    const ABS: [Bits; 2] = [bit(53), bit(61)];
    const IS_SCALAR: [Bits; 2] = [bit(55), bit(63)];

    reader.dword()?;
    let part = |field| match reader.field(field) as u8 {
        byte @ 0..=3 => Ok(Part::Byte(byte)),
        word @ 4..=5 => Ok(Part::Word(word - 4)),
        6 => Ok(Part::Dword),
        _ => Err(reader.unknown()),
    };
    let mut sdwa = Sdwa {
        sources: [Part::Dword; 2],
        extends_sign: SEXT.map(|field| reader.is_set(field)),
        destination: Part::Dword,
        unused: Unused::Zeros,
    };

    for (source, field) in [MOVED_SRC0, VSRC1].into_iter().enumerate() {
        instruction.src[source] = if reader.is_set(IS_SCALAR[source]) {
            reader.operand(field)
        } else {
            reader.vgpr(field)
        };
        if instruction.source_types[source] != Ty::No {
            sdwa.sources[source] = part(SEL[source])?;
        }
    }
    instruction.neg = modifier(reader, NEG);
    instruction.abs = modifier(reader, ABS);

    if !is_comparison {
        instruction.clamp = reader.is_set(CLAMP);
        instruction.omod = reader.field(OMOD) as u8;
        sdwa.destination = part(DST_SEL)?;
        sdwa.unused = match reader.field(DST_UNUSED) {
            0 => Unused::Zeros,
            1 => Unused::Sign,
            2 => Unused::Kept,
            _ => return Err(reader.unknown()),
        };
    } else if reader.is_set(HAS_SDST) {
        instruction.dst = reader.operand(SDST);
    }

    instruction.sdwa = Some(sdwa);
    Ok(())
}

/// Reads the word that says which lane source 0 comes from.
fn dpp(reader: &mut Reader, instruction: &mut Instruction) -> Result<(), Refusal> {
    const DPP_CTRL: Bits = bits(48, 40);
    const BOUND_CTRL: Bits = bit(51);
    const NEG: [Bits; 2] = [bit(52), bit(54)];
    const ABS: [Bits; 2] = [bit(53), bit(55)];
    const BANK_MASK: Bits = bits(59, 56);
    const ROW_MASK: Bits = bits(63, 60);

    reader.dword()?;
    instruction.src[0] = reader.vgpr(MOVED_SRC0);
    instruction.neg = modifier(reader, NEG);
    instruction.abs = modifier(reader, ABS);
    instruction.dpp = Some(Dpp::Row {
        control: reader.field(DPP_CTRL) as u16,
        fetch_inactive: false,
        zero_invalid: reader.is_set(BOUND_CTRL),
        bank_mask: reader.field(BANK_MASK) as u8,
        row_mask: reader.field(ROW_MASK) as u8,
    });
    Ok(())
}

/// VOP3A, and VOP3B, which has a second, scalar destination.
pub fn vop3(reader: &mut Reader) -> Result<Operation, Refusal> {
    const ABS: Bits = bits(10, 8);
    const OPSEL: Bits = bits(14, 11);
    const SDST: Bits = bits(14, 8);
    const OP: Bits = bits(25, 16);
    const OMOD: Bits = bits(60, 59);
    /// Sums with a carry, `v_div_scale`, and the multiply-adds of 64 bits.
    const VOP3B: [RangeInclusive<u32>; 3] = [0x119..=0x11e, 0x1e0..=0x1e1, 0x1e8..=0x1e9];

    let opcode = reader.field(OP);
    let mut operation = long(reader, &VOP3, opcode)?;
    let instruction = &mut operation.instruction;
    read_neg_and_clamp(reader, instruction);
    instruction.omod = reader.field(OMOD) as u8;

    if VOP3B.iter().any(|opcodes| opcodes.contains(&opcode)) {
        instruction.carry = reader.operand(SDST);
    } else {
        instruction.abs = reader.field(ABS) as u8;

        // An instruction that has a short form picks halves by SDWA alone.
        if opcode >= FIRST_VOP3_ONLY {
            instruction.opsel = reader.field(OPSEL) as u8;
        }
    }
    add_implied_operands(&mut operation, opcode)?;
    Ok(operation)
}

pub fn vop3p(reader: &mut Reader) -> Result<Operation, Refusal> {
    const NEG_HI: Bits = bits(10, 8);
    const OPSEL: Bits = bits(13, 11);
    /// The bit of source 2 lies apart from those of sources 0 and 1.
    const OPSEL_HI2: Bits = bit(14);
    const OP: Bits = bits(22, 16);
    const OPSEL_HI: Bits = bits(60, 59);
    /// The two moves lie among the matrix products.
    const FIRST_MATRIX: u32 = 0x3e;
    const ACCVGPR_READ: u32 = 0x58;
    const ACCVGPR_WRITE: u32 = 0x59;

    let opcode = reader.field(OP);
    let mut operation = long(reader, &VOP3P, opcode)?;
    let is_sparse = operation.name.starts_with("v_smfmac");
    let instruction = &mut operation.instruction;

    match opcode {
        ACCVGPR_READ | ACCVGPR_WRITE => {
            instruction.unit = Unit::Vector;
            instruction.dst = accumulator_if(opcode == ACCVGPR_WRITE, instruction.dst);
            instruction.src[0] = accumulator_if(opcode == ACCVGPR_READ, instruction.src[0]);
        }
        FIRST_MATRIX.. => matrix(reader, instruction, is_sparse),
        _ => {
            read_neg_and_clamp(reader, instruction);
            instruction.abs = reader.field(NEG_HI) as u8;
            instruction.opsel = reader.field(OPSEL) as u8;
            instruction.opsel_hi = (reader.field(OPSEL_HI) | reader.field(OPSEL_HI2) << 2) as u8;
        }
    }
    Ok(operation)
}

/// VOP3P-MAI, which has fields of its own in place of the modifiers.
fn matrix(reader: &Reader, instruction: &mut Instruction, is_sparse: bool) {
    const CBSZ: Bits = bits(10, 8);
    const ABID: Bits = bits(14, 11);
    const ACC_CD: Bits = bit(15);
    const ACC_A: Bits = bit(59);
    const ACC_B: Bits = bit(60);
    const BLGP: Bits = bits(63, 61);

    // A sparse product adds to its destination, and source 2 is a VGPR with its indices.
    let [a, b, c] = instruction.src;
    instruction.dst = accumulator_if(reader.is_set(ACC_CD), instruction.dst);
    instruction.src = [
        accumulator_if(reader.is_set(ACC_A), a),
        accumulator_if(reader.is_set(ACC_B), b),
        accumulator_if(reader.is_set(ACC_CD) && !is_sparse, c),
    ];
    instruction.broadcast = Broadcast {
        cbsz: reader.field(CBSZ) as u8,
        abid: reader.field(ABID) as u8,
        blgp: reader.field(BLGP) as u8,
    };
}

/// The operands of VOP3 and VOP3P.
fn long(reader: &mut Reader, table: &Opcodes, opcode: u32) -> Result<Operation, Refusal> {
    let mut operation = reader.start(2, table, opcode)?;
    operation.instruction.dst = destination(reader, &operation, LONG_VDST);

    let instruction = &mut operation.instruction;
    instruction.src = LONG_SOURCES.map(|field| reader.operand(field));

    // Only the short encodings can have a literal, whether named or implied.
    let implies_literal = matches!(instruction.source_types[2], Ty::K16 | Ty::K32);
    if implies_literal || instruction.reads_literal() {
        return Err(reader.unknown());
    }
    Ok(operation)
}

fn read_neg_and_clamp(reader: &Reader, instruction: &mut Instruction) {
    const CLAMP: Bits = bit(15);
    const NEG: Bits = bits(63, 61);

    instruction.neg = reader.field(NEG) as u8;
    instruction.clamp = reader.is_set(CLAMP);
}
