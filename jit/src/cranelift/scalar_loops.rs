//! Finds the innermost loops that work on scalars alone, such as the walk of one lane.
//!
//! A register whose home is in memory is loaded at each use, since Cranelift cannot tell that no
//! store changes it. In such a loop those loads would be a third of the work, so they are made once,
//! on the way in, and so is the arithmetic that no round changes.

use crate::options::{Optimisation, Switches};
use crate::plan::{Block, BlockId, Home, Plan, Reg, Step, Touch, innermost_loops};
use rustc_hash::{FxHashMap, FxHashSet};

/// With more than this, most would only move to the stack.
const MAX_INVARIANTS: usize = 24;

pub struct ScalarLoop {
    /// Its last block in the plan's order.
    pub last: BlockId,
    /// The registers in memory that it reads and does not write.
    pub invariants: Vec<Reg>,
    /// Its operations that give the same in every round, in order.
    pub hoisted: Vec<Step>,
}

/// The loops by their first blocks, which are their only ways in.
pub fn find(plan: &Plan, switches: &Switches) -> FxHashMap<BlockId, ScalarLoop> {
    // For each block, the first and the last position from which it is entered.
    let mut sources = vec![(usize::MAX, 0); plan.blocks.len()];
    for (position, &id) in plan.order.iter().enumerate() {
        for target in plan.block(id).exit.targets() {
            let (first, last) = &mut sources[target.0 as usize];
            (*first, *last) = (position.min(*first), position);
        }
    }

    let mut found = FxHashMap::default();
    for positions in innermost_loops(plan.loops.clone()) {
        let ids = &plan.order[positions.clone()];
        let &[head, .., last] = ids else {
            continue;
        };

        let is_entered_from_within = |id: &BlockId| {
            let (first, last) = sources[id.0 as usize];
            positions.contains(&first) && positions.contains(&last)
        };
        let suits = |&id: &BlockId| {
            let block = plan.block(id);
            block.part == plan.block(head).part && is_scalar(block)
        };
        if !ids.iter().all(suits) || !ids[1..].iter().all(is_entered_from_within) {
            continue;
        }

        let scalar_loop = ScalarLoop::of(plan, ids, last);
        let values = scalar_loop.invariants.len() + scalar_loop.hoisted.len();
        if (1..=MAX_INVARIANTS).contains(&values) && switches.take(Optimisation::Hoist) {
            found.insert(head, scalar_loop);
        }
    }
    found
}

/// Whether a block makes no call, after which every register would have to be loaded again.
fn is_scalar(block: &Block) -> bool {
    use Step::*;
    let is_simple = |step: &Step| {
        matches!(
            step,
            Pure { .. } | Move { .. } | Load { .. } | Store { .. } | Extract { .. } | Insert { .. }
        )
    };
    !block.resumes && block.steps.iter().all(is_simple)
}

impl ScalarLoop {
    fn of(plan: &Plan, ids: &[BlockId], last: BlockId) -> Self {
        let steps = || ids.iter().flat_map(|&id| &plan.block(id).steps);
        let is_in_memory = |reg| matches!(plan.reg(reg).home, Home::Context(_) | Home::Frame(_));

        let (mut invariants, mut changing) = (Vec::new(), FxHashSet::default());
        for step in steps() {
            step.touches(&mut |touch| match touch {
                Touch::Read(reg) if is_in_memory(reg) => invariants.push(reg),
                Touch::Write(reg) => drop(changing.insert(reg)),
                _ => {}
            });
        }
        invariants.sort_unstable_by_key(|reg| reg.0);
        invariants.dedup();
        invariants.retain(|reg| !changing.contains(reg));

        // No operation traps, and nothing else writes its result. So one may run early, unless that
        // goes to a home that something else may still be using.
        let mut hoisted = Vec::new();
        for step in steps() {
            if let Step::Pure { dst, args, .. } = step
                && !is_in_memory(*dst)
                && args.iter().all(|arg| !changing.contains(arg))
            {
                changing.remove(dst);
                hoisted.push(step.clone());
            }
        }
        Self {
            last,
            invariants,
            hoisted,
        }
    }
}
