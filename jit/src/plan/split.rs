//! Cuts a plan into functions, since Cranelift's time per instruction grows with the function.

use super::{Block, Plan, Step};
use crate::options::{Optimisation, Switches};

/// A function ends at about this weight.
const FUNCTION_WEIGHT: usize = 1200;
/// A cut inside a loop is paid for in every round, so each loop around it, up to this many, lets
/// the function grow by as much again.
const MAX_LOOPS_COUNTED: u32 = 2;

/// Roughly, the instructions that a block becomes.
fn weight(block: &Block, has_units: bool) -> usize {
    const EXIT: usize = 2;
    const STRETCH_LOOP: usize = 4;
    const LANE_OP: usize = 2;
    const CALL: usize = 8;

    let steps = block.steps.iter().map(|step| match step {
        Step::Stretch(_) if has_units => CALL,
        Step::Stretch(ops) => STRETCH_LOOP + LANE_OP * ops.len(),
        Step::Call(_) => CALL,
        _ => 1,
    });
    EXIT + steps.sum::<usize>()
}

pub fn into_functions(plan: &mut Plan, switches: &Switches) {
    let has_units = plan.variant.capabilities.extension.is_some();
    let mut part = 0;
    let mut filled = 0;
    let mut depth_before = 0;
    for id in &plan.order {
        let block = &mut plan.blocks[id.0 as usize];

        let loops_around_cut = block.depth.min(depth_before).min(MAX_LOOPS_COUNTED);
        let limit = FUNCTION_WEIGHT * (1 + loops_around_cut as usize);
        if filled > limit && switches.take(Optimisation::Split) {
            part += 1;
            filled = 0;
        }

        block.part = part;
        filled += weight(block, has_units);
        depth_before = block.depth;
    }
}
