//! The gfx12 generation (RDNA4): its encodings, the names of its opcodes, and how its waves start.
//!
//! Encodings and their fields are named as in the chapter on microcode formats of AMD's RDNA4
//! instruction set manual.

mod memory;
mod opcodes;
mod start;

pub use opcodes::ALL as TABLES;
pub use start::{check_descriptor, start_wave};

use super::decoded::Decoded;
use super::encoding::{Reader, scalar, vector};
use super::{Isa, Refusal};

const SCALAR: scalar::Tables = scalar::Tables {
    sop1: &opcodes::SOP1,
    sop2: &opcodes::SOP2,
    sopc: &opcodes::SOPC,
    sopk: &opcodes::SOPK,
    sopp: &opcodes::SOPP,
};

const VECTOR: vector::Tables = vector::Tables {
    vop3: &opcodes::VOP3,
    vop3p: &opcodes::VOP3P,
    vop2_packed: None,
    vopd: &opcodes::VOPD,
    vopd_packed: &opcodes::VOPD_PACKED,
};

/// Decodes the instruction that `code` starts with.
pub fn decode(code: &[u8]) -> Result<Decoded, Refusal> {
    let mut reader = Reader::new(Isa::Gfx12, code);
    let mut second = None;

    // The top byte of the first dword is enough to tell the encodings apart.
    let first = match reader.dword()? >> 24 {
        0x00..=0x7f => vector::short(&mut reader, &VECTOR)?,
        0x80..=0xbf => scalar::decode(&mut reader, &SCALAR)?,
        0xc4..=0xc7 => memory::buffer(&mut reader)?,
        0xc8..=0xcb => {
            let [x, y] = vector::dual(&mut reader, &VECTOR)?;
            second = Some(Box::new(y));
            x
        }
        0xcc => vector::vop3p(&mut reader, &VECTOR)?,
        0xd4..=0xd7 => vector::vop3(&mut reader, &VECTOR)?,
        0xd8..=0xdb => memory::data_share(&mut reader)?,
        0xec => memory::flat(&mut reader)?,
        0xed => memory::scratch(&mut reader)?,
        0xee => memory::global(&mut reader)?,
        0xf4..=0xf7 => memory::scalar(&mut reader)?,
        0xd0..=0xd3 | 0xe4..=0xe7 => return Err("image instructions are not supported".into()),
        _ => return Err(reader.unknown()),
    };

    Ok(Decoded {
        first,
        second,
        size: reader.size(),
    })
}
