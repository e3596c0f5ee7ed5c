//! Turns the selects that stand for an array in registers back into indexed accesses.
//!
//! A GPU's compiler keeps a small array in registers. To read it at a variable index it makes a
//! chain of selects, and to write it a select for each element. Indexed registers are lifted to the
//! same two forms.
//!
//! ```text
//! loop(a0, a1, a2) {                         store t[0], a0; store t[1], a1; store t[2], a2
//!   y = select i == 1, a1, a0                loop {
//!   x = select i == 2, a2, y                   x = load t[i]
//!   b0 = select i == 0, x + 1, a0              store t[i], x + 1
//!   b1 = select i == 1, x + 1, a1              continue
//!   b2 = select i == 2, x + 1, a2            }
//!   continue(b0, b1, b2)
//! }
//! ```
//!
//! The pass removes no select itself. It adds private arrays that *shadow* the values, and knows at
//! each point which value each *cell* of them holds. A value that a cell holds can be loaded from
//! there, and what is then unused is pruned. So nothing rests on guessing where the programmer's
//! array began or ended: a poor choice of cells only costs stores. An index that matches no select
//! reads the chain's last value and writes a spare cell, so no new access can fault.
//!
//! | Module | Does |
//! |---|---|
//! | `words` | Sees every value as 32-bit words, so that joined pairs of registers hide nothing |
//! | `recognise` | Finds the reads and the writes |
//! | `fields` | Moves the mask after a read into its elements |
//! | `place` | Chooses their cells |
//! | `track` | Follows what the cells hold, and adds the accesses |
//! | `emit` | Makes the instructions for those |

mod emit;
mod fields;
mod place;
mod recognise;
mod track;
mod words;

use super::{Context, Optimised};
use crate::analysis::index::Index;
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use place::Placement;
use recognise::Indexing;
use wavejit_ir::{Access, InstKind, Kernel, Prune, Region, Space, prune};

// What things cost, in operations on a wave.
/// A select, with its comparison.
const SELECT_COST: f64 = 2.0;
/// An access in which all lanes use one cell.
const ROW_COST: f64 = 1.0;
/// A gather or a scatter, with its check.
const SCATTERED_COST: f64 = 20.0;
/// The rounds that a loop is taken to make.
const ROUNDS: f64 = 8.0;

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &optimised.kernel;
    if !context.switches.allows(Optimisation::Indexing) || !recognise::may_find_any(kernel) {
        return false;
    }

    let index = Index::of(kernel);
    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);
    let mut indexings = recognise::all(kernel, &index, &shapes);
    fields::mask_elements(kernel, &index, &mut indexings);

    // What an array saves shows only once it is made. If some do not pay, the rest are tried alone.
    for _attempt in 0..2 {
        if indexings.is_empty() {
            return false;
        }
        let placement = Placement::choose(kernel, &index, &indexings);
        let mut shadowed = track::shadow(kernel, &index, &indexings, &placement);
        remove_unused(&mut shadowed, kernel.arrays.len());

        let gains = gains(kernel, &shadowed, &indexings, &placement, &shapes);
        let pays = |array: usize| gains[array] > 0.0;
        if !gains.is_empty() && (0..gains.len()).all(pays) {
            context.switches.take(Optimisation::Indexing);
            optimised.kernel = shadowed;
            optimised.unblended.clear();
            return true;
        }

        let mut sites = placement.sites.iter();
        indexings.retain(|_| sites.next().unwrap().is_some_and(|site| pays(site.array)));
    }
    false
}

/// Which of the new arrays an access is to, if any. The kernel had `old_arrays` before.
fn new_array(access: &Access, old_arrays: usize) -> Option<usize> {
    match access.space {
        Space::Array(array) => (array.0 as usize).checked_sub(old_arrays),
        Space::Global | Space::Kernarg => None,
    }
}

/// Prunes the kernel, and the unused loads of the new arrays too, since those cannot fault.
fn remove_unused(kernel: &mut Kernel, old_arrays: usize) {
    fn remove_loads(region: &mut Region, is_used: &[bool], old_arrays: usize) {
        region.insts.retain(|inst| match &inst.kind {
            InstKind::Load(access) if new_array(access, old_arrays).is_some() => {
                is_used[inst.results[0].index()]
            }
            _ => true,
        });
        for inst in &mut region.insts {
            for inner in inst.kind.regions_mut() {
                remove_loads(inner, is_used, old_arrays);
            }
        }
    }

    prune(kernel, Prune::Everything);
    let is_used = used_values(kernel);
    remove_loads(&mut kernel.body, &is_used, old_arrays);
    prune(kernel, Prune::Everything);
}

/// By value, whether it is an operand or a jump's argument.
fn used_values(kernel: &Kernel) -> Vec<bool> {
    let mut is_used = vec![false; kernel.types.len()];
    kernel.body.each_inst(&mut |inst| {
        inst.kind
            .each_operand(|value| is_used[value.index()] = true);
    });
    kernel.body.each_exit(&mut |exit| {
        for value in exit.args() {
            is_used[value.index()] = true;
        }
    });
    is_used
}

/// For each new array, the cost of the selects that it has made needless, less that of its accesses.
fn gains(
    old: &Kernel,
    shadowed: &Kernel,
    indexings: &[Indexing],
    placement: &Placement,
    shapes: &Shapes,
) -> Vec<f64> {
    let mut gains = vec![0.0; placement.arrays.len()];
    let is_used = used_values(shadowed);

    for (indexing, site) in indexings.iter().zip(&placement.sites) {
        let Some(site) = site else {
            continue;
        };
        let selects = indexing.selects.iter();
        let removed = selects.filter(|select| !is_used[select.index()]).count();

        let mut gain = removed as f64 * SELECT_COST;
        if !shapes.is_uniform(indexing.index) {
            gain -= SCATTERED_COST;
        }
        gains[site.array] += gain * ROUNDS.powi(indexing.loop_depth);
    }

    charge_accesses(&shadowed.body, 1.0, old.arrays.len(), &mut gains);
    gains
}

/// Takes the cost of a region's accesses from `gains`. The region is taken to run `times` times.
fn charge_accesses(region: &Region, times: f64, old_arrays: usize, gains: &mut [f64]) {
    for inst in &region.insts {
        if let Some((access, _)) = inst.kind.access()
            && let Some(array) = new_array(access, old_arrays)
        {
            gains[array] -= ROW_COST * times;
        }

        let inner_times = match inst.kind {
            InstKind::Loop { .. } => times * ROUNDS,
            _ => times,
        };
        for inner in inst.kind.regions() {
            charge_accesses(inner, inner_times, old_arrays, gains);
        }
    }
}
