//! The gfx9 generation (CDNA2 and CDNA3): its encodings, the names of its opcodes, and how its waves
//! start.
//!
//! Encodings and their fields are named as in the chapter on microcode formats of AMD's CDNA3
//! instruction set manual. gfx90a and gfx942 differ in some opcodes, and in a few bits of the memory
//! encodings.

mod memory;
mod opcodes;
mod start;
#[cfg(test)]
mod tests;
mod vector;

pub use opcodes::ALL as TABLES;
pub use start::{check_descriptor, start_wave};

use super::decoded::Decoded;
use super::encoding::{Reader, scalar};
use super::instruction::{A0, Code, V0};
use super::{Isa, Refusal};

const SCALAR: scalar::Tables = scalar::Tables {
    sop1: &opcodes::SOP1,
    sop2: &opcodes::SOP2,
    sopc: &opcodes::SOPC,
    sopk: &opcodes::SOPK,
    sopp: &opcodes::SOPP,
};

/// Decodes the instruction that `code` starts with.
pub fn decode(isa: Isa, code: &[u8]) -> Result<Decoded, Refusal> {
    /// VOP3P takes the highest opcodes of VOP3.
    const IS_VOP3P: u32 = 0xd38 >> 3;

    let mut reader = Reader::new(isa, code);
    let dword = reader.dword()?;

    let first = match dword >> 24 {
        0x00..=0x7f => vector::short(&mut reader)?,
        0x80..=0xbf => scalar::decode(&mut reader, &SCALAR)?,
        0xc0..=0xc3 => memory::scalar(&mut reader)?,
        _ if dword >> 23 == IS_VOP3P => vector::vop3p(&mut reader)?,
        0xd0..=0xd3 => vector::vop3(&mut reader)?,
        0xd8..=0xdb => memory::data_share(&mut reader)?,
        0xdc..=0xdf => memory::flat(&mut reader)?,
        0xe0..=0xe3 => memory::buffer(&mut reader)?,
        0xe8..=0xeb => memory::typed_buffer(&mut reader)?,
        0xf0..=0xf3 => return Err("image instructions are not supported".into()),
        _ => return Err(reader.unknown()),
    };

    Ok(Decoded {
        first,
        second: None,
        size: reader.size(),
    })
}

/// Fields name AGPRs as they do VGPRs, and a bit elsewhere tells which are meant. This gives the
/// AGPR in place of a VGPR if that bit `is_set`, and leaves any other operand alone.
fn accumulator_if(is_set: bool, code: Code) -> Code {
    if is_set && code >= V0 {
        code - V0 + A0
    } else {
        code
    }
}
