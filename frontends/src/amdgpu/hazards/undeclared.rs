//! Finds the instructions that touch a register which the kernel's descriptor does not declare.
//!
//! A card drops a write to such a register, and reads another in its place. The descriptor counts
//! in blocks, so the rest of the last block is declared too.

use super::MAX_SUSPECTS;
use super::footprint::{Footprints, GROUP_MEMORY};
use crate::amdgpu::instruction::{A0, Code, V0, register_name};
use crate::amdgpu::wave::WaveState;
use crate::amdgpu::{Descriptor, Field};
use std::collections::{BTreeMap, BTreeSet};

/// gfx9's VGPRs and AGPRs are one file, which is declared in blocks of this many.
const VECTOR_BLOCK: Code = 8;
/// Its SGPRs are declared in blocks of 8, but given out two blocks at a time. Later generations
/// give every wave all of them.
const SCALAR_GRANT: Code = 16;
/// The SGPRs past these have names, and are always there.
const NUMBERED_SGPRS: Code = 102;

/// What is wrong with each instruction that touches an undeclared register, by its offset.
pub fn find(
    wave: &WaveState,
    descriptor: &Descriptor,
    footprints: &Footprints,
) -> BTreeMap<u32, String> {
    let touches = footprints.values().flatten();
    let declaration = Declaration {
        wave,
        descriptor,
        used: touches.map(|touch| touch.code).collect(),
    };
    let complaints: BTreeMap<Code, String> = (declaration.used.iter())
        .filter_map(|&code| Some((code, declaration.complaint(code)?)))
        .collect();

    let mut found = BTreeMap::new();
    for (&offset, footprint) in footprints {
        if let Some(complaint) = footprint
            .iter()
            .find_map(|touch| complaints.get(&touch.code))
        {
            found.insert(offset, complaint);
        }
    }
    let first = found.into_iter().take(MAX_SUSPECTS);
    first.map(|(offset, text)| (offset, text.clone())).collect()
}

struct Declaration<'a> {
    wave: &'a WaveState,
    descriptor: &'a Descriptor,
    /// Every register that the program touches.
    used: BTreeSet<Code>,
}

impl Declaration<'_> {
    /// How many registers the program needs of the kind that starts at `first` and ends before `end`.
    fn needed(&self, first: Code, end: Code) -> Code {
        let last = self.used.range(first..end).next_back();
        last.map_or(0, |last| last + 1 - first)
    }

    /// What is wrong with using `code`, if anything.
    fn complaint(&self, code: Code) -> Option<String> {
        let is_gfx9 = self.wave.isa.is_gfx9();
        let field = |field| self.descriptor.get(field) as Code;
        let beyond = |declared: Code, kind: &str, directive: &str, needed: Code| {
            format!(
                "`{}` is beyond the {declared} {kind} that the kernel's descriptor declares; \
                 raise `.amdhsa_{directive}` to {needed}",
                register_name(code)
            )
        };

        // On gfx9 `vgprs` is where the AGPRs start in the file.
        let vgprs = self.wave.vgprs;
        let file = if is_gfx9 {
            VECTOR_BLOCK * (field(Field::VgprBlocks) + 1)
        } else {
            vgprs
        };
        let sgprs = SCALAR_GRANT * (field(Field::SgprBlocks) / 2 + 1);

        match code {
            GROUP_MEMORY => None,
            A0.. if vgprs + (code - A0) >= file => {
                let needed = vgprs + self.needed(A0, GROUP_MEMORY);
                let agprs = file.saturating_sub(vgprs);
                Some(beyond(agprs, "AGPRs", "next_free_vgpr", needed))
            }
            V0..A0 if code - V0 >= file => {
                Some(beyond(file, "VGPRs", "next_free_vgpr", self.needed(V0, A0)))
            }
            // A VGPR among the AGPRs is sure to do harm only if the AGPR in its place is used too.
            V0..A0 if code - V0 >= vgprs && self.used.contains(&(A0 + (code - V0 - vgprs))) => {
                let needed = self.needed(V0, A0).next_multiple_of(4);
                Some(beyond(vgprs, "VGPRs", "accum_offset", needed))
            }
            ..NUMBERED_SGPRS if is_gfx9 && code >= sgprs => {
                let needed = self.needed(0, NUMBERED_SGPRS);
                Some(beyond(sgprs, "SGPRs", "next_free_sgpr", needed))
            }
            _ => None,
        }
    }
}
