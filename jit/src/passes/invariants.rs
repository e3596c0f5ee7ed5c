//! Moves loads that cannot change out of a loop that writes nothing.
//!
//! ```text
//! loop(j = first) {                     end = load starts[row + 1]
//!   end = load starts[row + 1]          loop(j = first) {
//!   if j >= end { break }                 if j >= end { break }
//!   ... load values[j] ...                ... load values[j] ...
//! }                                     }
//! ```
//!
//! Only loads at the very start of the body move. Every lane that enters the loop makes those
//! before anything else that shows, so they fault as before. Later rounds would read the same: this
//! wave stores nothing meanwhile, and with no atomic, fence or barrier in the loop, no other's
//! store is ordered before them.

use super::rewrite::{Next, Rewriter};
use crate::analysis::index::Index;
use crate::analysis::loops::{Loop, is_plain_load, only_steers};
use crate::options::Optimisation;
use wavejit_ir::{Inst, InstKind};

/// Longer loops are not searched, since the search is quadratic.
const MAX_SEARCHED_INSTS: usize = 128;

pub fn rewrite(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    let lp = Loop::of(inst)?;
    let insts = &lp.body.insts;
    let writes_nothing =
        |inst: &Inst| is_plain_load(inst) || inst.kind.is_removable() || only_steers(inst);
    if insts.len() > MAX_SEARCHED_INSTS || !insts.iter().all(writes_nothing) {
        return None;
    }

    // A loop that would be left with no load may be waiting for another workgroup to write.
    let hoisted = leading_invariants(lp, &rewriter.index);
    let all_loads = insts.iter().filter(|inst| is_plain_load(inst)).count();
    let hoisted_loads = hoisted.iter().filter(|&&at| is_plain_load(&insts[at]));
    let applies = (1..all_loads).contains(&hoisted_loads.count());
    if !applies || !rewriter.may_restructure(Optimisation::Invariants) {
        return None;
    }

    for &position in &hoisted {
        rewriter.inst(&insts[position]);
    }
    Some(rewriter.copy_loop(lp, |rewriter| rewriter.inline_without(lp.body, &hoisted)))
}

/// The positions of the loads and pure operations that every round starts with, and whose operands
/// never change.
fn leading_invariants(lp: Loop, index: &Index) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut results = Vec::new();

    for (position, inst) in lp.body.insts.iter().enumerate() {
        let mut is_invariant = is_plain_load(inst) || matches!(inst.kind, InstKind::Pure { .. });
        inst.kind.each_operand(|operand| {
            is_invariant &=
                index.is_defined_before(operand, lp.label) || results.contains(&operand);
        });

        if is_invariant {
            positions.push(position);
            results.push(inst.results[0]);
        } else if !inst.kind.is_removable() {
            // What follows may not run, or must not fault first.
            break;
        }
    }
    positions
}
