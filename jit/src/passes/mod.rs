//! The passes over the IR, and the order in which they run.
//!
//! Each round copies the kernel (`rewrite`, with `branches` and `loops`) through a simplifying builder (`graph`, with `rules`, `logic` and
//! `halves`), changing what its jumps carry on the way (`carry`). The first round also folds in the launch shape
//! (`specialise`) and replaces operations that have no instruction (`expand`). Programs for a whole wave then lose
//! the selects that no lane can see (`demand`), and get real divergent loops (`unmask`).

mod branches;
mod carry;
mod demand;
mod expand;
mod graph;
mod halves;
mod implication;
mod jam;
mod logic;
mod loops;
mod rewrite;
mod rules;
mod specialise;
mod tables;
mod unmask;
mod unroll;

pub use tables::Table;

use crate::analysis::index::Index;
use crate::analysis::shape::Shapes;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use rewrite::Round;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Kernel, Label, Prune, Value, VerifyError, prune};

const MAX_ROUNDS: usize = 5;

/// A kernel ready to be lowered.
pub struct Optimised {
    pub kernel: Kernel,
    /// Results of `if`s whose value matters only in the lanes that took the first arm.
    pub unblended: FxHashSet<Value>,
    /// The values that are known in every lane.
    pub tables: FxHashMap<Value, Table>,
}

pub fn optimise(
    kernel: &Kernel,
    variant: &Variant,
    switches: &Switches,
    verify: bool,
) -> Result<Optimised, VerifyError> {
    let (mut optimised, _) = rewrite::rewrite(kernel, variant, switches, Round::First);
    let (mut settled, mut jammed) = (false, false);
    for round in 1.. {
        let kernel = &mut optimised.kernel;
        prune(kernel, Prune::Everything);
        // The second round flattens branches, which is easier while selects still name their masks.
        if round > 1 && kernel.whole_waves && switches.allows(Optimisation::Demand) {
            let changed;
            (optimised.unblended, changed) =
                demand::look_through_selects(kernel, variant, switches);
            settled &= !changed;
            prune(kernel, Prune::Everything);
        }
        if kernel.whole_waves
            && (2..MAX_ROUNDS).contains(&round)
            && switches.allows(Optimisation::Unmask)
        {
            settled &= !unmask::unmask_loops(kernel, switches);
            prune(kernel, Prune::Everything);
        }
        if verify {
            wavejit_ir::verify(kernel)?;
        }
        if settled || round >= MAX_ROUNDS {
            let may_jam =
                !std::mem::replace(&mut jammed, true) && switches.allows(Optimisation::Jam);
            let Some(jams) = may_jam
                .then(|| find_jams(kernel, variant, switches))
                .filter(|jams| !jams.is_empty())
            else {
                break;
            };
            switches.take(Optimisation::Jam);
            (optimised, _) = rewrite::rewrite(kernel, variant, switches, Round::Jamming(&jams));
            continue;
        }
        let reshaped;
        (optimised, reshaped) = rewrite::rewrite(kernel, variant, switches, Round::Later);
        settled = !reshaped;
    }
    Ok(optimised)
}

fn find_jams(
    kernel: &Kernel,
    variant: &Variant,
    switches: &Switches,
) -> FxHashMap<Label, jam::Jam> {
    let index = Index::of(kernel);
    jam::find(
        kernel,
        &index,
        &Shapes::of(kernel, &index, variant, switches),
    )
}
