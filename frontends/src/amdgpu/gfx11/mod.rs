//! The gfx11 generation (RDNA3 and RDNA3.5): its encodings, the names of its opcodes, and how its
//! waves start.
//!
//! Encodings and their fields are named as in the chapter on microcode formats of AMD's RDNA3
//! instruction set manual. Those of arithmetic are gfx12's too, and are in `encoding/`.

mod memory;
mod opcodes;
mod start;
#[cfg(test)]
mod tests;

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
    vop2_packed: Some(&opcodes::VOP2_PACKED),
    vopd: &opcodes::VOPD,
    vopd_packed: &opcodes::VOPD_PACKED,
};

/// Decodes the instruction that `code` starts with.
pub fn decode(code: &[u8]) -> Result<Decoded, Refusal> {
    let mut reader = Reader::new(Isa::Gfx11, code);
    let mut second = None;

    // The top byte of the first dword is enough to tell the encodings apart.
    let first = match reader.dword()? >> 24 {
        0x00..=0x7f => vector::short(&mut reader, &VECTOR)?,
        0x80..=0xbf => scalar::decode(&mut reader, &SCALAR)?,
        0xc8..=0xcb => {
            let [x, y] = vector::dual(&mut reader, &VECTOR)?;
            second = Some(Box::new(y));
            x
        }
        0xcc => vector::vop3p(&mut reader, &VECTOR)?,
        0xd4..=0xd7 => vector::vop3(&mut reader, &VECTOR)?,
        0xd8..=0xdb => memory::data_share(&mut reader)?,
        0xdc..=0xdf => memory::flat(&mut reader)?,
        0xe0..=0xe3 => memory::buffer(&mut reader)?,
        0xe8..=0xeb => memory::typed_buffer(&mut reader)?,
        0xf4..=0xf7 => memory::scalar(&mut reader)?,
        0xf0..=0xf3 => return Err("image instructions are not supported".into()),
        _ => return Err(reader.unknown()),
    };

    Ok(Decoded {
        first,
        second,
        size: reader.size(),
    })
}
