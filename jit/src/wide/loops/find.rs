//! Chooses the loops that become units as a whole.

use super::scalar::{Way, way_of};
use crate::options::{Optimisation, Switches};
use crate::plan::{Block, BlockId, Exit, Home, Plan, Reg, Step, Touch, innermost_loops};
use crate::wide::unit::is_part_of_unit;
use std::ops::RangeInclusive;

/// A scalar operation that needs the vector registers is slower there than in Cranelift's code. A
/// loop may have one for this many operations on lanes.
const LANE_OPS_PER_DETOUR: usize = 4;

/// Each is the positions of its blocks in the plan's order. They do not overlap, and the first
/// comes first.
pub fn whole_loops(plan: &Plan, switches: &Switches) -> Vec<RangeInclusive<usize>> {
    // For each position, the blocks before it that work on lanes.
    let mut working = vec![0];
    for &id in &plan.order {
        let works = plan.block(id).steps.iter().any(has_lane_work);
        working.push(working[working.len() - 1] + usize::from(works));
    }

    // A loop that serves lanes one at a time has no such block, and may lie within a unit.
    let mut loops = plan.loops.clone();
    loops.retain(|blocks| working[*blocks.end() + 1] > working[*blocks.start()]);
    if loops.is_empty() {
        loops.extend(loop_over_waves(plan));
    }

    let mut chosen = innermost_loops(loops);
    chosen.retain(|blocks| {
        suits(plan, &plan.order[blocks.clone()]) && switches.take(Optimisation::WholeLoops)
    });
    chosen
}

/// In a kernel with no barrier and no loop of its own, this is the innermost one.
fn loop_over_waves(plan: &Plan) -> Option<RangeInclusive<usize>> {
    // A unit keeps the frame's address in a register, where another function would not find it.
    if plan.has_segments() || plan.reg(Reg::FRAME).home != Home::Function {
        return None;
    }

    // The last jump backwards is the one to the next wave.
    let mut positions = vec![usize::MAX; plan.blocks.len()];
    let mut found = None;
    for (position, &id) in plan.order.iter().enumerate() {
        positions[id.0 as usize] = position;
        for target in plan.block(id).exit.targets() {
            let start = positions[target.0 as usize];
            if start <= position {
                found = Some(start..=position);
            }
        }
    }
    found
}

fn has_lane_work(step: &Step) -> bool {
    is_part_of_unit(step) && !matches!(step, Step::Declare(_))
}

/// Whether a step is a call that is made every time its block runs.
pub fn always_calls(step: &Step) -> bool {
    matches!(step, Step::Call(call) if call.unless.is_none())
}

fn suits(plan: &Plan, blocks: &[BlockId]) -> bool {
    let part = plan.block(blocks[0]).part;
    let (mut lane_ops, mut detours) = (0, 0);

    for block in blocks.iter().map(|&id| plan.block(id)) {
        if block.part != part || block.resumes || matches!(block.exit, Exit::Switch(..)) {
            return false;
        }
        if has_wide_register(plan, block) {
            return false;
        }

        for step in &block.steps {
            lane_ops += step.lane_ops().len();
            match step {
                // The service costs far more than a whole loop would save.
                Step::Call(call) if always_calls(step) && !block.cold => {
                    if !call.goes_to_routine() {
                        return false;
                    }
                }
                Step::Call(_) => {}
                _ if is_part_of_unit(step) => {}
                _ => match way_of(plan, step) {
                    Some(Way::General) => {}
                    Some(Way::Vector) => detours += 1,
                    None => return false,
                },
            }
        }
    }
    detours * LANE_OPS_PER_DETOUR <= lane_ops
}

/// A mask of more than 64 lanes does not fit in a general register.
fn has_wide_register(plan: &Plan, block: &Block) -> bool {
    let mut found = block.exit.operand().is_some_and(|reg| plan.reg(reg).wide);
    for step in &block.steps {
        step.touches(&mut |touch| {
            if let Touch::Read(reg) | Touch::Write(reg) = touch {
                found |= plan.reg(reg).wide;
            }
        });
    }
    found
}
