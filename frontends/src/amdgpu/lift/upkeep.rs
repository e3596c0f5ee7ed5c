//! Marks, for the checker, the waits and cache instructions that make writes visible.
//!
//! | | gfx12 | gfx11 | gfx942 | gfx90a |
//! |---|---|---|---|---|
//! | Counts writes to group memory | `dscnt` | `lgkmcnt` | `lgkmcnt` | `lgkmcnt` |
//! | Counts writes to global memory | `storecnt` | `vscnt` | `vmcnt` | `vmcnt` |
//! | Writes back for the device | | | `buffer_wbl2 sc1` | |
//! | Invalidates for the device | `global_inv` | `buffer_gl1_inv` | `buffer_inv sc1` | `buffer_wbinvl1_vol` |
//! | And for a workgroup that is split | `global_inv` | `buffer_gl0_inv` | `buffer_inv sc0` | The same |
//!
//! A release leaves no instruction of its own: compilers drop its wait if no write can be in flight.
//! So every wait is marked, whatever it was meant for.

use super::Lifter;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::flow::Site;
use crate::amdgpu::instruction::Unit;
use crate::amdgpu::meanings::memory::Transfer;
use crate::amdgpu::meanings::{Flow, Meaning, control};
use crate::amdgpu::{Descriptor, Field, Isa};
use wavejit_ir::{Caches, Mark, Scope, Shared, Upkeep};

/// What stands between the waves of a kernel with this descriptor.
pub(super) fn caches(isa: Isa, descriptor: &Descriptor) -> Caches {
    let splitting = if isa.is_gfx9() {
        Field::GroupSplit
    } else {
        Field::ProcessorMode
    };
    let splits_workgroups = descriptor.get(splitting) != 0;
    Caches {
        splits_workgroups,
        holds_writes: isa == Isa::Gfx942,
        hides_workgroup_scope: !splits_workgroups && isa != Isa::Gfx942,
    }
}

impl Lifter<'_> {
    /// Emits the marks that come before `sites[position]`, where `sites` are those of a block.
    pub(super) fn mark_upkeep(&self, sites: &[Site], position: usize) {
        if !self.wave.is_for_checking {
            return;
        }
        let isa = self.wave.isa;
        let operation = &sites[position].decoded.first;
        let mark = |upkeep| self.wave.ir.builder().mark(Mark::Upkeep(upkeep), None);

        for memory in Shared::ALL {
            if self.ends_flight(operation, memory) || is_awaited(sites, position, memory, isa) {
                mark(Upkeep::Completes(memory));
            }
        }

        let scope = control::scope_of(&operation.instruction);
        let name = operation.row.name;
        if name == "buffer_wbl2" && isa == Isa::Gfx942 && scope == Scope::Device {
            mark(Upkeep::WritesBack);
        }
        match name {
            // With no scope it empties no cache.
            "global_inv" | "global_wbinv" | "buffer_inv" if operation.instruction.scope != 0 => {
                mark(Upkeep::Invalidates(scope));
            }
            "buffer_gl0_inv" => mark(Upkeep::Invalidates(Scope::Workgroup)),
            "buffer_gl1_inv" | "buffer_invl2" | "buffer_wbinvl1" | "buffer_wbinvl1_vol" => {
                mark(Upkeep::Invalidates(Scope::Device));
            }
            _ => {}
        }
    }

    /// Takes the wave's writes to be complete, as it goes round a loop.
    ///
    /// LLVM 22 drops the wait of a release if only a loop's earlier round leaves writes in flight
    /// there. That is common, and no fault of the program, whose author could not mend it.
    pub(super) fn mark_next_round(&self) {
        if self.wave.is_for_checking {
            for memory in Shared::ALL {
                let mark = Mark::Upkeep(Upkeep::Completes(memory));
                self.wave.ir.builder().mark(mark, None);
            }
        }
    }

    /// Whether `operation` is as good as a wait for the wave's writes to `memory`, without being one.
    fn ends_flight(&self, operation: &Operation, memory: Shared) -> bool {
        match operation.row.name {
            // The hardware keeps a write-back behind the writes, and some compilers drop its wait.
            "buffer_wbl2" | "global_wb" | "global_wbinv" => memory == Shared::Global,
            // Where waves share their cache, compilers let one wait for all after a barrier.
            "s_barrier" | "s_barrier_signal" => {
                let caches = caches(self.wave.isa, self.job.descriptor);
                memory == Shared::Global && !caches.splits_workgroups
            }
            _ => matches!(operation.row.meaning, Meaning::Flow(Flow::Stop)),
        }
    }

    /// Marks the memory instruction that is being lifted, if it needs no upkeep.
    pub(super) fn mark_if_direct(&self, operation: &Operation, transfer: Transfer) {
        let instruction = &operation.instruction;
        let is_direct = match transfer {
            // The wave waits for the result, on the counter of loads.
            Transfer::Atomic { returns, .. } => returns || instruction.returns,
            Transfer::Meet => true,
            // Such loads are counted off across the rounds of a loop, which is not followed.
            Transfer::Load(..) if instruction.to_group => true,
            // GLC goes past the first cache even where it does not stand for a scope.
            Transfer::Load(..) | Transfer::LoadHalf { .. } => {
                instruction.returns && matches!(self.wave.isa, Isa::Gfx90a | Isa::Gfx11)
            }
            _ => false,
        };
        if is_direct && self.wave.is_for_checking {
            self.wave.ir.builder().mark(Mark::Direct, None);
        }
    }
}

/// Whether a wait makes all writes to `memory` complete that come before `sites[position]`.
///
/// A wait for 0 does so where it stands. One for `n` spares the last `n` operations on its counter.
/// If there are writes among those, its mark goes before the first of them. Earlier blocks are not
/// searched, so their writes count as complete.
fn is_awaited(sites: &[Site], position: usize, memory: Shared, isa: Isa) -> bool {
    let operation = |site: &'_ Site| -> Option<u32> { awaited(&site.decoded.first, memory, isa) };
    let counts = |site: &&Site| is_counted(&site.decoded.first, memory, isa);
    let writes = |site: &Site| writes(&site.decoded.first);
    let (before, rest) = sites.split_at(position);

    if let Some(count) = operation(&rest[0]) {
        let mut spared = before.iter().rev().filter(counts).take(count as usize);
        return !spared.any(writes);
    }
    if !counts(&&rest[0]) || !writes(&rest[0]) {
        return false;
    }

    // Look for a wait that spares this write, and none before it.
    let earlier = before.iter().rev().filter(counts);
    let to_earlier_write = earlier.take(MAX_COUNT as usize).position(writes);
    let mut issued = 0;
    for site in rest {
        issued += u32::from(counts(&site));
        match operation(site) {
            Some(count) if count < issued => return false,
            Some(count) if to_earlier_write.is_none_or(|gap| count <= issued + gap as u32) => {
                return true;
            }
            _ if issued > MAX_COUNT => return false,
            _ => {}
        }
    }
    false
}

/// The most that any counter holds.
const MAX_COUNT: u32 = 63;

/// The count that `operation` waits for, on the counter of writes to `memory`.
fn awaited(operation: &Operation, memory: Shared, isa: Isa) -> Option<u32> {
    let immediate = operation.instruction.literal;
    let (field, most) = match (operation.row.name, isa, memory) {
        // gfx12 keeps the old instruction, but ignores its operand.
        ("s_wait_idle", ..) | ("s_waitcnt", Isa::Gfx12, _) => return Some(0),
        ("s_waitcnt", Isa::Gfx11, Shared::Group) => (immediate >> 4, MAX_COUNT),
        ("s_waitcnt", Isa::Gfx11, Shared::Global) => return None,
        ("s_waitcnt", _, Shared::Group) => (immediate >> 8, 15),
        ("s_waitcnt", _, Shared::Global) => (immediate & 0xf | immediate >> 14 << 4, MAX_COUNT),
        ("s_wait_storecnt_dscnt", _, Shared::Global) => (immediate >> 8, MAX_COUNT),
        ("s_wait_storecnt" | "s_waitcnt_vscnt", _, Shared::Global)
        | ("s_wait_dscnt" | "s_waitcnt_lgkmcnt", _, Shared::Group)
        | ("s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt", _, Shared::Group) => {
            (immediate, MAX_COUNT)
        }
        _ => return None,
    };

    // A field of all ones is how an instruction leaves a counter out.
    Some(field & most).filter(|&count| count != most)
}

/// Whether `operation` may add to the counter of writes to `memory`.
fn is_counted(operation: &Operation, memory: Shared, isa: Isa) -> bool {
    match (operation.instruction.unit, memory) {
        (Unit::Ds | Unit::Flat, Shared::Group) => true,
        (Unit::ScalarMemory, Shared::Group) => isa != Isa::Gfx12,
        (Unit::Flat | Unit::Global | Unit::Scratch | Unit::Buffer, Shared::Global) => {
            isa.is_gfx9() || writes(operation)
        }
        _ => false,
    }
}

/// Whether `operation` writes memory and gives nothing back.
fn writes(operation: &Operation) -> bool {
    match operation.row.meaning {
        Meaning::Memory(Transfer::Atomic { returns, .. }) => {
            !returns && !operation.instruction.returns
        }
        _ => operation.row.name.contains("_store"),
    }
}
