//! Finds the accesses to group memory that nothing can conflict with, whatever their addresses.
//!
//! A *phase* is the code from a barrier to the next in the same region, or to the kernel's end. All
//! waves run it together. If its accesses to group memory are all reads, as of a table, or all
//! atomic, as of a histogram, then none conflicts with another.

use super::{Event, Probes};
use crate::*;
use rustc_hash::FxHashSet;

/// Sets [`super::Accesses::is_uncontested`] for the probes of `kernel`.
pub fn find_uncontested(kernel: &Kernel, probes: &mut Probes) {
    in_region(&kernel.body, true, probes);
}

fn in_region(region: &Region, is_kernel: bool, probes: &mut Probes) {
    let is_barrier = |inst: &Inst| inst.kind == InstKind::Barrier(Barrier::Whole);
    let mut phases = region.insts.split(is_barrier).skip(1).peekable();
    while let Some(phase) = phases.next() {
        if is_kernel || phases.peek().is_some() {
            in_phase(phase, probes);
        }
    }

    for inner in region.insts.iter().flat_map(|inst| inst.kind.regions()) {
        in_region(inner, false, probes);
    }
}

fn in_phase(phase: &[Inst], probes: &mut Probes) {
    let mut sites = Vec::new();
    let mut labels = FxHashSet::default();
    let mut note = |inst: &Inst| {
        labels.extend(inst.kind.label());
        if let InstKind::Probe { site, .. } = inst.kind {
            sites.push(site as usize);
        }
    };
    for inst in phase {
        note(inst);
        for region in inst.kind.regions() {
            region.each_inst(&mut note);
        }
    }

    // A wave that jumps out may do anything there, while the others are still here.
    let mut jumps_out = false;
    for region in phase.iter().flat_map(|inst| inst.kind.regions()) {
        region.each_exit(&mut |exit| {
            if let Exit::Break(label, _) | Exit::Continue(label, _) = exit {
                jumps_out |= !labels.contains(label);
            }
        });
    }

    let kind_at = |site: usize| match &probes.events[site] {
        Event::Accesses(accesses) if accesses.space != Space::Global => Some(accesses.kind),
        _ => None,
    };
    sites.retain(|&site| kind_at(site).is_some());
    let are_all = |kind| sites.iter().all(|&site| kind_at(site) == Some(kind));
    if jumps_out || !(are_all(AccessKind::Read) || are_all(AccessKind::Update)) {
        return;
    }

    for site in sites {
        if let Event::Accesses(accesses) = &mut probes.events[site] {
            accesses.is_uncontested = true;
        }
    }
}
