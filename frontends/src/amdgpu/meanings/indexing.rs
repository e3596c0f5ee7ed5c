//! gfx9's indexing mode, in which M0 is added to the numbers of some VGPR operands.
//!
//! Compilers turn it on just for a few moves, so the lifter follows it through a basic block, and
//! those become the relative moves that later GPUs have.

use super::lanes;
use super::row::Row;
use crate::amdgpu::instruction::{A0, M0, OPSEL_DESTINATION, Unit, V0, has_bit};
use crate::amdgpu::wave::Step;

/// The fields of M0: the index, and a bit for each of three sources and for the destination.
const INDEX: i64 = 0xff;
const OPERANDS_SHIFT: i64 = 12;
const OPERANDS: i64 = 0xf << OPERANDS_SHIFT;

/// `s_set_gpr_idx_on`, whose second source field holds the operands' bits.
pub fn turn_on(s: &Step) {
    s.wave.indexed_operands.set(Some(0));
    set_operands(s, s.instruction.src[1].into());
    set_index(s);
}

pub fn turn_off(s: &Step) {
    s.wave.indexed_operands.set(None);
}

pub fn set_index(s: &Step) {
    s.wave.set(M0, s.m0() & !INDEX | s.source(0) & INDEX, None);
}

pub fn set_operands(s: &Step, bits: u32) {
    let operands = bits as u8 & 0xf;
    let m0 = s.m0() & !OPERANDS | i64::from(operands) << OPERANDS_SHIFT;
    s.wave.set(M0, m0, None);

    if s.wave.indexed_operands.get().is_some() {
        s.wave.indexed_operands.set(Some(operands));
    }
}

/// Lifts the instruction if the mode is on and bears on it, and tells whether that was so.
pub fn intercept(s: &Step, row: &Row) -> bool {
    let instruction = s.instruction;
    let Some(operands) = s.wave.indexed_operands.get() else {
        return false;
    };

    // Only the mode's own instructions are known to keep M0's bits for the operands.
    if instruction.dst == M0 && row.result_dwords() != 0 {
        s.wave
            .refuse("writes M0 with VGPR indexing on, which is not supported");
    }
    if !matches!(instruction.unit, Unit::Vector | Unit::Packed) {
        return false;
    }

    let has_modifiers = instruction.dpp.is_some()
        || instruction.sdwa.is_some()
        || instruction.clamp
        || instruction.neg | instruction.abs != 0;
    let has_agpr = instruction.dst >= A0 || instruction.src[0] >= A0;
    if row.name != "v_mov_b32" || has_modifiers || has_agpr {
        s.wave
            .refuse("is not supported with VGPR indexing on: only a plain `v_mov_b32` is");
        return true;
    }

    let index = s.m0() & INDEX;
    let mut value = s.source(0);
    if has_bit(operands, 0) && instruction.src[0] >= V0 {
        value = lanes::read_relative(s, value, index);
    }
    if has_bit(operands, OPSEL_DESTINATION) {
        lanes::write_relative(s, value, index);
    } else {
        s.write(value);
    }
    true
}
