//! Finds the loads that look plain but that the code around them shows to be atomic.
//!
//! The IR finds most of those by the loops that wait on them. Unoptimised code hides that among its
//! variables, but two signs remain: an acquire straight after the load, and a pause in its loop. Such
//! a load is lifted as atomic, so its loop yields and the checker lets it order.

use super::Lifter;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::flow::{Function, Site};
use crate::amdgpu::instruction::Unit;
use crate::amdgpu::meanings::memory::Transfer;
use crate::amdgpu::meanings::{Flow, Meaning};
use std::ops::RangeInclusive;

fn name(site: &Site) -> &'static str {
    site.decoded.first.row.name
}

fn is_barrier(site: &Site) -> bool {
    name(site).starts_with("s_barrier")
}

/// Where a jump or a branch goes. Its immediate counts dwords from the next instruction.
fn destination(jump: &Site) -> u32 {
    let dwords = jump.decoded.first.instruction.literal;
    jump.next().wrapping_add(dwords.wrapping_mul(4))
}

/// Whether the first of `sites` is followed by an acquire for the workgroup that is no barrier's.
fn is_acquired(sites: &[Site]) -> bool {
    let is_hint = |site: &&Site| matches!(site.decoded.first.row.meaning, Meaning::Hint);
    let mut next = sites[1..].iter().filter(|site| !is_hint(site));
    let invalidates = |site: &Site| match name(site) {
        "global_inv" => site.decoded.first.instruction.scope == 1,
        name => name == "buffer_gl0_inv",
    };
    next.next().is_some_and(invalidates) && !next.next().is_some_and(is_barrier)
}

/// Whether the rest of the block looks at what the first of `sites` loads, and leaves shared memory
/// alone until it has branched. A plain load that a fence happens to follow is seldom used so.
fn is_tested_first(sites: &[Site]) -> bool {
    let loaded = sites[0].decoded.first.instruction.dst;
    let mut rest = sites[1..].iter().map(|site| &site.decoded.first);
    let is_shared_access = |operation: &Operation| {
        matches!(operation.row.meaning, Meaning::Memory(_))
            && matches!(operation.instruction.unit, Unit::Ds | Unit::Global)
    };
    rest.clone()
        .any(|operation| operation.instruction.src.contains(&loaded))
        && !rest.any(is_shared_access)
}

impl Lifter<'_> {
    /// The offsets that the innermost loop around each `s_sleep` spans, if it has no barrier.
    ///
    /// Only a loop that uses the stack counts. Optimised code needs no such help, and also jumps back
    /// from blocks that were moved out of line.
    pub(super) fn pausing_loops(&self, function: &Function) -> Vec<RangeInclusive<u32>> {
        let sites = || function.sites.iter();
        let is_jump = |site: &&Site| {
            let meaning = &site.decoded.first.row.meaning;
            matches!(meaning, Meaning::Flow(Flow::Jump | Flow::Branch(..)))
        };

        let surroundings = self.surroundings_in(function);
        let uses_stack = |site: &Site| surroundings.is_scratch(&site.decoded.first.instruction);

        let around = |pause: &Site| {
            // The range of a jump forwards is empty.
            let jumps = sites().filter(is_jump);
            jumps
                .map(|jump| destination(jump)..=jump.offset)
                .filter(|span| span.contains(&pause.offset))
                .min_by_key(|span| span.end() - span.start())
        };
        sites()
            .filter(|site| name(site) == "s_sleep")
            .filter_map(around)
            .filter(|span| {
                let inside = || sites().filter(|site| span.contains(&site.offset));
                inside().any(uses_stack) && !inside().any(is_barrier)
            })
            .collect()
    }
}

/// Whether the first of `sites`, which are the rest of a block, loads a flag.
pub(super) fn loads_flag(sites: &[Site], pausing_loops: &[RangeInclusive<u32>]) -> bool {
    let site = &sites[0];
    let operation = &site.decoded.first;
    matches!(
        operation.instruction.unit,
        Unit::Ds | Unit::Flat | Unit::Global
    ) && matches!(
        operation.row.meaning,
        Meaning::Memory(Transfer::Load(_, 1 | 2))
    ) && (is_acquired(sites) && is_tested_first(sites)
        || pausing_loops.iter().any(|span| span.contains(&site.offset)))
}
