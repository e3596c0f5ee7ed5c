//! Works out what memory instructions mean where that depends on the code around them.
//!
//! gfx90a and gfx11 have no mark for an atomic store, and no instruction for a release: the wave
//! just waits for its stores. They do have one for an acquire. So in a program that has that, and only
//! there, such a wait is lifted as a fence.
//!
//! gfx90a reaches scratch through a buffer resource. The calling convention says which SGPRs hold it.
//! That is only a guess, so the lifted code tests it.

use super::{Job, Lifter, upkeep};
use crate::amdgpu::flow::{Function, Program, Site};
use crate::amdgpu::instruction::{Code, Instruction, NULL, Unit};
use crate::amdgpu::meanings::memory::{Surroundings, Transfer, scratch};
use crate::amdgpu::meanings::{Meaning, control};
use crate::amdgpu::{Field, Isa};
use wavejit_ir::{Hidden, HiddenKind, Order, Scope, Signature, Sync};

/// Where a function finds the scratch resource.
const PASSED_RESOURCE: Code = 0;
/// The most SGPRs that one instruction writes.
const MOST_WRITTEN: Code = 16;
/// The bits of gfx9's `s_waitcnt` that say how many vector accesses may stay unfinished.
const VECTOR_COUNT: u32 = 0xc00f;

fn transfer(site: &Site) -> Option<Transfer> {
    match site.decoded.first.row.meaning {
        Meaning::Memory(transfer) => Some(transfer),
        _ => None,
    }
}

/// What holds for all of a program. It gives `signature` what those instructions need of a launch.
pub(super) fn survey(job: &Job, program: &Program, signature: &mut Signature) -> Surroundings {
    let isa = job.image.isa;
    if isa == Isa::Gfx12 {
        return Surroundings::default();
    }
    let any = |test: &dyn Fn(&Site) -> bool| program.sites().any(test);
    let is_one_of = |site: &Site, names: &[&str]| names.contains(&site.decoded.first.row.name);

    let is_unmarked = matches!(isa, Isa::Gfx90a | Isa::Gfx11);
    signature.unmarked_atomic_stores = is_unmarked;
    let acquires = |site: &Site| is_one_of(site, &["buffer_wbinvl1_vol", "buffer_gl1_inv"]);
    let meets = |site: &Site| matches!(transfer(site), Some(Transfer::Meet));
    let reads_bases = |site: &Site| {
        is_one_of(site, &["s_getreg_b32"])
            && control::names_memory_bases(&site.decoded.first.instruction)
    };

    Surroundings {
        waits_release: is_unmarked && any(&acquires),
        pairs_may_be_atomic: is_unmarked && any(&reads_pair_atomically),
        reads_memory_bases: any(&reads_bases),
        clears_other_half: job.image.has_sramecc,
        grid_sync_argument: any(&meets).then(|| grid_sync_argument(signature)),
        ..Surroundings::default()
    }
}

fn reads_pair_atomically(site: &Site) -> bool {
    match transfer(site) {
        Some(Transfer::Load(_, 2)) => site.decoded.first.instruction.scope != 0,
        Some(Transfer::Atomic { cell, .. }) => cell.size() == 8,
        _ => false,
    }
}

/// The offset of the hidden argument for a grid barrier. A kernel that leaves the barrier to the
/// hardware may have none, and then gets one after its others.
fn grid_sync_argument(signature: &mut Signature) -> u32 {
    let kind = HiddenKind::GRID_SYNC;
    if let Some(hidden) = signature.hidden.iter().find(|hidden| hidden.kind == kind) {
        return hidden.offset;
    }

    let (offset, size) = (signature.kernarg_bytes, 8);
    signature.hidden.push(Hidden { offset, size, kind });
    signature.kernarg_bytes += size;
    offset
}

impl Lifter<'_> {
    /// What holds for all of `function`.
    pub(super) fn surroundings_in(&self, function: &Function) -> Surroundings {
        Surroundings {
            swaps_words: function.swaps_words,
            hides_workgroup_scope: upkeep::caches(self.wave.isa, self.job.descriptor)
                .hides_workgroup_scope,
            scratch_resource: self.scratch_resource(function),
            ..self.surroundings
        }
    }

    /// The first SGPR of the scratch resource, if `function` has one.
    fn scratch_resource(&self, function: &Function) -> Option<Code> {
        let descriptor = self.job.descriptor;
        if descriptor.get(Field::SegmentBuffer) == 0 {
            return None;
        }
        if function.sites[0].offset != self.job.entry || self.job.failed.is_some() {
            return Some(PASSED_RESOURCE);
        }
        if descriptor.get(Field::Scratch) == 0 {
            return None;
        }

        // A kernel puts the resource where it likes, and then adds the wave's offset to it. That
        // starts in the last of the SGPRs that have a value, and may be moved out of the way first.
        let before_offset = [
            Field::UserSgprs,
            Field::WorkgroupIdX,
            Field::WorkgroupIdY,
            Field::WorkgroupIdZ,
            Field::WorkgroupInfo,
        ];
        let count: u32 = before_offset
            .map(|field| descriptor.get(field))
            .iter()
            .sum();
        let mut holders = vec![count as Code];

        for site in &function.sites {
            let row = site.decoded.first.row;
            let Instruction { dst, src, .. } = site.decoded.first.instruction;
            match row.name {
                "s_add_co_u32" if dst == src[0] && dst % 4 == 0 && holders.contains(&src[1]) => {
                    return Some(dst);
                }
                "s_mov_b32" if holders.contains(&src[0]) && !holders.contains(&dst) => {
                    holders.push(dst);
                }
                _ => holders.retain(|holder| !(dst..dst + row.result_dwords()).contains(holder)),
            }
        }
        None
    }
}

/// What the instructions of one block have done so far.
#[derive(Default)]
pub(super) struct BlockHistory {
    /// Whether the scratch resource has been tested since it could last change.
    has_tested_resource: bool,
    /// Since the last wait: whether there was a store that may reach global memory,
    has_stored: bool,
    /// and whether there was another vector access.
    has_other_access: bool,
}

impl Lifter<'_> {
    /// Emits what must come before the instruction at `site`, and takes note of it.
    pub(super) fn prepare(&self, site: &Site, around: Surroundings, history: &mut BlockHistory) {
        let Instruction {
            unit, base, dst, ..
        } = site.decoded.first.instruction;
        // A cache instruction has a buffer instruction's fields, but no resource.
        let is_scratch =
            transfer(site).is_some() && around.is_scratch(&site.decoded.first.instruction);

        if unit == Unit::Buffer && is_scratch && !history.has_tested_resource {
            self.blame(site);
            scratch::expect_resource(self.wave, base);
            history.has_tested_resource = true;
        }
        if let Some(resource) = around.scratch_resource
            && dst != NULL
            && dst < resource + 4
            && resource < dst + MOST_WRITTEN
        {
            history.has_tested_resource = false;
        }

        if !around.waits_release {
            return;
        }
        match transfer(site) {
            Some(_) if matches!(unit, Unit::ScalarMemory | Unit::Ds) => {}
            Some(Transfer::Store(..) | Transfer::StoreHigh(_)) if !is_scratch => {
                history.has_stored = true;
            }
            Some(_) => history.has_other_access = true,
            None => self.release_if_waiting(site, history),
        }
    }

    fn release_if_waiting(&self, site: &Site, history: &mut BlockHistory) {
        let first = &site.decoded.first;
        let immediate = first.instruction.literal;
        let releases = match first.row.name {
            "s_waitcnt_vscnt" => immediate == 0,
            // gfx90a counts loads and stores together, and most of its waits are only for a load.
            "s_waitcnt" if self.wave.isa.is_gfx9() && immediate & VECTOR_COUNT == 0 => {
                let is_for_data = history.has_other_access && !history.has_stored;
                history.has_stored = false;
                history.has_other_access = false;
                !is_for_data
            }
            _ => false,
        };

        if releases {
            self.blame(site);
            self.wave.ir.builder().fence(Sync {
                scope: Scope::Device,
                order: Order::Release,
            });
        }
    }
}
