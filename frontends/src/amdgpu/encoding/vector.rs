//! The encodings of vector arithmetic on gfx11 and gfx12: VOP1, VOP2, VOPC, VOP3, VOP3P and VOPD, and
//! their DPP words.

use super::{Bits, Opcodes, Reader, bit, bits, imply_third_source};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::instruction::{
    Code, Dpp, EXEC, Instruction, NULL, OPSEL_DESTINATION, Ty, Unit, V0, VCC,
};
use crate::amdgpu::meanings::Meaning;
use std::ops::RangeInclusive;

/// Codes of source 0 that say that a DPP word follows, which names the real source.
const DPP8: Code = 233;
const DPP8_FETCH_INACTIVE: Code = 234;
const DPP16: Code = 250;

/// A generation's opcodes for these encodings.
pub struct Tables {
    /// With the short encodings' opcodes, as VOP3 numbers them.
    pub vop3: &'static Opcodes,
    pub vop3p: &'static Opcodes,
    /// Opcodes of VOP2, numbered in that way too, for dot products that add to their destination.
    pub vop2_packed: Option<&'static Opcodes>,
    pub vopd: &'static Opcodes,
    /// Such dot products in VOPD.
    pub vopd_packed: &'static Opcodes,
}

/// VOP1, VOP2 and VOPC.
pub fn short(reader: &mut Reader, tables: &Tables) -> Result<Operation, Refusal> {
    const SRC0: Bits = bits(8, 0);
    const VSRC1: Bits = bits(16, 9);
    const VDST: Bits = bits(24, 17);
    const VOP1_OP: Bits = bits(16, 9);
    const VOP2_OP: Bits = bits(30, 25);
    const VOPC_OP: Bits = bits(24, 17);
    /// The other two encodings take the highest values of VOP2's opcode.
    const IS_VOPC: u32 = 0x3e;
    const IS_VOP1: u32 = 0x3f;
    /// Where VOP3 numbers each encoding's opcodes. VOPC's are at 0, and its own follow VOP1's.
    const FIRST_VOP2: u32 = 0x100;
    const FIRST_VOP1: u32 = 0x180;
    const FIRST_VOP3_ONLY: u32 = 0x200;
    /// The modifiers in a DPP16 word, for sources 0 and 1.
    const DPP_NEG: [Bits; 2] = [bit(20), bit(22)];
    const DPP_ABS: [Bits; 2] = [bit(21), bit(23)];

    let (opcode, dst) = match reader.field(VOP2_OP) {
        IS_VOPC => (reader.field(VOPC_OP), VCC),
        IS_VOP1 => (FIRST_VOP1 + reader.field(VOP1_OP), reader.vgpr(VDST)),
        opcode => (FIRST_VOP2 + opcode, reader.vgpr(VDST)),
    };
    if opcode >= FIRST_VOP3_ONLY {
        return Err(reader.unknown());
    }

    let has_opcode = |table: &&Opcodes| table.find(opcode, reader.isa).is_some();
    let table = tables.vop2_packed.filter(has_opcode).unwrap_or(tables.vop3);
    let mut operation = reader.start(1, table, opcode)?;
    operation.instruction.dst = dst;
    operation.instruction.carry = VCC;
    operation.instruction.src = [reader.code(SRC0), reader.vgpr(VSRC1), NULL];
    imply_third_source(&mut operation.instruction);
    settle_destination(&mut operation);

    let instruction = &mut operation.instruction;
    if let Some(word) = literal_or_dpp(reader, instruction)? {
        for source in 0..2 {
            instruction.neg |= (DPP_NEG[source].of(word) as u8) << source;
            instruction.abs |= (DPP_ABS[source].of(word) as u8) << source;
        }
    }

    if instruction.unit == Unit::Packed {
        if instruction.neg | instruction.abs != 0 {
            return Err(format!(
                "`{}` is not supported with modifiers",
                operation.name
            ));
        }
        accumulate(instruction);
    } else if !matches!(operation.row.meaning, Meaning::Packed(_)) {
        select_halves(instruction);
    }
    Ok(operation)
}

/// Gives a dot product of two sources the operands of its VOP3P form.
fn accumulate(instruction: &mut Instruction) {
    instruction.src[2] = instruction.dst;
    if instruction.is_inline(0) {
        // The constant serves as both halves.
        instruction.opsel_hi &= !1;
    }
}

/// The short encodings have no `opsel`. The top bit of a 16-bit VGPR's number picks its high half.
fn select_halves(instruction: &mut Instruction) {
    const HIGH_HALF: Code = 128;

    let mut select = |code: &mut Code, ty: Ty, opsel_bit: usize| {
        if ty.bits() == 16 && *code >= V0 + HIGH_HALF {
            *code -= HIGH_HALF;
            instruction.opsel |= 1 << opsel_bit;
        }
    };
    select(&mut instruction.src[0], instruction.source_types[0], 0);
    select(&mut instruction.src[1], instruction.source_types[1], 1);
    select(
        &mut instruction.dst,
        instruction.result_type,
        OPSEL_DESTINATION,
    );
}

/// VOP3, and VOP3SD, which has a second, scalar destination.
pub fn vop3(reader: &mut Reader, tables: &Tables) -> Result<Operation, Refusal> {
    const ABS: Bits = bits(10, 8);
    const OPSEL: Bits = bits(14, 11);
    const SDST: Bits = bits(14, 8);
    const OP: Bits = bits(25, 16);
    const OMOD: Bits = bits(60, 59);
    /// Sums with a carry in; then `v_div_scale`, `v_mad_co` and sums with only a carry out.
    const VOP3SD: [RangeInclusive<u32>; 2] = [0x120..=0x122, 0x2fc..=0x302];

    let opcode = reader.field(OP);
    let mut operation = long(reader, tables.vop3, opcode)?;
    let instruction = &mut operation.instruction;

    instruction.omod = reader.field(OMOD) as u8;
    if VOP3SD.iter().any(|opcodes| opcodes.contains(&opcode)) {
        instruction.carry = reader.code(SDST);
    } else {
        instruction.abs = reader.field(ABS) as u8;
        instruction.opsel = reader.field(OPSEL) as u8;
    }
    Ok(operation)
}

pub fn vop3p(reader: &mut Reader, tables: &Tables) -> Result<Operation, Refusal> {
    const NEG_HI: Bits = bits(10, 8);
    const OPSEL: Bits = bits(13, 11);
    /// The bit of source 2 lies apart from those of sources 0 and 1.
    const OPSEL_HI2: Bits = bit(14);
    const OP: Bits = bits(22, 16);
    const OPSEL_HI: Bits = bits(60, 59);

    let mut operation = long(reader, tables.vop3p, reader.field(OP))?;
    let instruction = &mut operation.instruction;

    instruction.abs = reader.field(NEG_HI) as u8;
    instruction.opsel = reader.field(OPSEL) as u8;
    instruction.opsel_hi = (reader.field(OPSEL_HI) | reader.field(OPSEL_HI2) << 2) as u8;
    Ok(operation)
}

/// What VOP3 and VOP3P share.
fn long(reader: &mut Reader, table: &Opcodes, opcode: u32) -> Result<Operation, Refusal> {
    const VDST: Bits = bits(7, 0);
    const CLAMP: Bits = bit(15);
    const SOURCES: [Bits; 3] = [bits(40, 32), bits(49, 41), bits(58, 50)];
    const NEG: Bits = bits(63, 61);

    let mut operation = reader.start(2, table, opcode)?;
    let instruction = &mut operation.instruction;

    // An instruction whose literal is implied has only its short form.
    let types = instruction.source_types;
    if types.contains(&Ty::K16) || types.contains(&Ty::K32) {
        return Err(reader.unknown());
    }

    instruction.dst = reader.vgpr(VDST);
    instruction.src = SOURCES.map(|field| reader.code(field));
    instruction.neg = reader.field(NEG) as u8;
    instruction.clamp = reader.is_set(CLAMP);
    settle_destination(&mut operation);
    literal_or_dpp(reader, &mut operation.instruction)?;
    Ok(operation)
}

/// The destination was read as a VGPR, but the same field names an SGPR if the result is scalar.
fn settle_destination(operation: &mut Operation) {
    let instruction = &mut operation.instruction;
    let is_scalar = matches!(operation.row.meaning, Meaning::ToScalar(_));

    if instruction.result_type == Ty::Exec {
        instruction.dst = EXEC;
        instruction.carry = NULL;
    } else if is_scalar || instruction.result_type == Ty::Mask {
        instruction.dst %= V0;
    }
}

/// Reads the dword that may follow the encoding. Gives it if it is DPP16, which holds modifiers
/// too.
fn literal_or_dpp(
    reader: &mut Reader,
    instruction: &mut Instruction,
) -> Result<Option<u32>, Refusal> {
    const SRC0: Bits = bits(7, 0);
    const LANE_SELECTORS: Bits = bits(31, 8);
    const DPP_CTRL: Bits = bits(16, 8);
    const FETCH_INACTIVE: Bits = bit(18);
    const BOUND_CTRL: Bits = bit(19);
    const BANK_MASK: Bits = bits(27, 24);
    const ROW_MASK: Bits = bits(31, 28);

    let kind = instruction.src[0];
    if !matches!(kind, DPP8 | DPP8_FETCH_INACTIVE | DPP16) {
        reader.literal(instruction)?;
        return Ok(None);
    }

    // The DPP word takes the place of a literal.
    let word = reader.dword()?;
    instruction.src[0] = V0 + SRC0.of(word) as Code;
    if instruction.reads_literal() {
        return Err(reader.unknown());
    }

    if kind != DPP16 {
        instruction.dpp = Some(Dpp::Eight {
            selectors: LANE_SELECTORS.of(word),
            fetch_inactive: kind == DPP8_FETCH_INACTIVE,
        });
        return Ok(None);
    }

    instruction.dpp = Some(Dpp::Row {
        control: DPP_CTRL.of(word) as u16,
        fetch_inactive: FETCH_INACTIVE.of(word) != 0,
        zero_invalid: BOUND_CTRL.of(word) != 0,
        bank_mask: BANK_MASK.of(word) as u8,
        row_mask: ROW_MASK.of(word) as u8,
    });
    Ok(Some(word))
}

/// The fields of one half of VOPD.
struct DualHalf {
    opcode: Bits,
    src0: Bits,
    vsrc1: Bits,
}

/// VOPD: two operations, X and Y, that are issued together.
pub fn dual(reader: &mut Reader, tables: &Tables) -> Result<[Operation; 2], Refusal> {
    const X: DualHalf = DualHalf {
        opcode: bits(25, 22),
        src0: bits(8, 0),
        vsrc1: bits(16, 9),
    };
    const Y: DualHalf = DualHalf {
        opcode: bits(21, 17),
        src0: bits(40, 32),
        vsrc1: bits(48, 41),
    };
    const VDSTY: Bits = bits(55, 49);
    const VDSTX: Bits = bits(63, 56);

    // One destination is even and the other odd, so Y's lowest bit is left out.
    reader.dword()?;
    let x_dst = reader.vgpr(VDSTX);
    let y_dst = V0 + (reader.code(VDSTY) << 1 | !x_dst & 1);
    let mut x = dual_half(reader, tables, &X, x_dst)?;
    let mut y = dual_half(reader, tables, &Y, y_dst)?;

    // They share one literal.
    if x.instruction.reads_literal() || y.instruction.reads_literal() {
        x.instruction.literal = reader.dword()?;
        y.instruction.literal = x.instruction.literal;
    }
    Ok([x, y])
}

fn dual_half(
    reader: &mut Reader,
    tables: &Tables,
    half: &DualHalf,
    dst: Code,
) -> Result<Operation, Refusal> {
    let opcode = reader.field(half.opcode);
    let table = if tables.vopd_packed.find(opcode, reader.isa).is_some() {
        tables.vopd_packed
    } else {
        tables.vopd
    };
    let mut operation = reader.start(2, table, opcode)?;
    let instruction = &mut operation.instruction;

    instruction.dst = dst;
    instruction.src = [reader.code(half.src0), reader.vgpr(half.vsrc1), dst];
    imply_third_source(instruction);

    if instruction.unit == Unit::Packed {
        accumulate(instruction);
    }
    Ok(operation)
}
