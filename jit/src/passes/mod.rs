//! The passes over the IR, and the order in which they run.
//!
//! Each round copies the kernel (`rewrite`) through a simplifying builder (`graph`, with `rules`, `logic` and
//! `halves`), changing what its jumps carry on the way (`carry`). The first round also folds in the launch shape
//! (`specialise`) and replaces operations that have no instruction (`expand`). Programs for a whole wave then lose
//! the selects that no lane can see (`demand`).

mod carry;
mod demand;
mod expand;
mod graph;
mod halves;
mod implication;
mod logic;
mod rewrite;
mod rules;
mod specialise;
mod tables;
mod unroll;

pub use tables::Table;

use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Kernel, Prune, Value, VerifyError, prune};

const MAX_ROUNDS: usize = 5;

/// A kernel ready to be lowered.
pub struct Optimised {
    pub kernel: Kernel,
    /// Results of `if`s whose value matters only in the lanes that took the first arm.
    pub loose: FxHashSet<Value>,
    /// The values that are known in every lane.
    pub tables: FxHashMap<Value, Table>,
}

pub fn optimise(
    kernel: &Kernel,
    variant: &Variant,
    switches: &Switches,
    verify: bool,
) -> Result<Optimised, VerifyError> {
    let (mut optimised, _) = rewrite::rewrite(kernel, variant, switches, true);
    let mut settled = false;
    for round in 1.. {
        let kernel = &mut optimised.kernel;
        prune(kernel, Prune::Everything);
        // The second round flattens branches, which is easier while selects still name their masks.
        if round > 1 && kernel.whole_waves && switches.allows(Optimisation::Demand) {
            let changed;
            (optimised.loose, changed) = demand::look_through_selects(kernel, variant, switches);
            settled &= !changed;
            prune(kernel, Prune::Everything);
        }
        if verify {
            wavejit_ir::verify(kernel)?;
        }
        if settled || round == MAX_ROUNDS {
            break;
        }
        let reshaped;
        (optimised, reshaped) = rewrite::rewrite(kernel, variant, switches, false);
        settled = !reshaped;
    }
    Ok(optimised)
}
