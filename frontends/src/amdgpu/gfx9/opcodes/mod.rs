//! The names of gfx9's opcodes, by encoding. A name leads to the instruction's meaning.
//!
//! Opcodes and names are LLVM's, and a test compares every one with its disassembler.

mod memory;
mod scalar;
mod vector;

pub use memory::{DS, FLAT, GLOBAL, MTBUF, MUBUF, SCRATCH, SMEM};
pub use scalar::{SOP1, SOP2, SOPC, SOPK, SOPP};
pub use vector::{VOP3, VOP3P};

use crate::amdgpu::encoding::Opcodes;

pub const ALL: &[&Opcodes] = &[
    &SOP1, &SOP2, &SOPC, &SOPK, &SOPP, &SMEM, &VOP3, &VOP3P, &DS, &FLAT, &GLOBAL, &SCRATCH, &MUBUF,
    &MTBUF,
];
