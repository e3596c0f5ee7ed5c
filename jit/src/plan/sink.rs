//! Moves a lane operation to the one later block that uses its result, if no more must be saved
//! for that. The arm of a branch then does its own work, and costs nothing when it is not taken.
//!
//! ```text
//! s1 = shr s0, 23                       branch r0, b1, b2
//! branch r0, b1, b2                     b1: s1 = shr s0, 23
//! b1: s2 = add s1, 1                        s2 = add s1, 1
//! ```

use super::*;
use crate::options::Optimisation;

// The costs are for each byte of a lane's value.
/// Of loading a value in a block that may not run.
const LOAD: u32 = 1;
/// Of storing a value in one block, and loading it in such another.
const SAVE: u32 = 3;

/// The blocks that do something to a slot, by their positions in the plan's order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Blocks {
    #[default]
    None,
    One(usize),
    Many,
}

impl Blocks {
    fn add(&mut self, block: usize) {
        let is_only = matches!(*self, Self::None) || *self == Self::One(block);
        *self = if is_only {
            Self::One(block)
        } else {
            Self::Many
        };
    }
}

#[derive(Clone, Copy, Default)]
struct Census {
    reads: u32,
    writes: u32,
    blocks: Blocks,
}

pub fn lane_ops(plan: &mut Plan, switches: &Switches) {
    if !switches.allows(Optimisation::Schedule) {
        return;
    }
    let is_worth_moving = worth_moving(plan);
    let earliest_sources = earliest_sources(plan);
    let regs = plan.regs.len();

    // The walk goes backwards, so an operation's users have already found their blocks.
    let mut readers = vec![Blocks::None; plan.slots.len()];
    let mut next_writes = vec![usize::MAX; plan.variables()];
    let mut arrivals: Vec<Vec<Step>> = vec![Vec::new(); plan.order.len()];
    for here in (0..plan.order.len()).rev() {
        let id = plan.order[here];
        let mut kept = Vec::with_capacity(plan.block(id).steps.len());
        for step in std::mem::take(&mut plan.block_mut(id).steps)
            .into_iter()
            .rev()
        {
            let mut block = here;
            if let Some(dst) = pure_result(&step)
                && is_worth_moving[dst.0 as usize]
                && let Blocks::One(user) = readers[dst.0 as usize]
                && (earliest_sources[user]..user).contains(&here)
                && operands_last_until(&step, user, &next_writes, regs)
                && switches.take(Optimisation::Schedule)
            {
                block = user;
            }

            let is_cold = plan.block(plan.order[block]).cold;
            step.touches(&mut |touch| match touch {
                Touch::ReadLanes(slot) if is_cold || matches!(step, Step::Lane(_)) => {
                    readers[slot.0 as usize].add(block);
                }
                // Such a use would wait for a stretch of its own.
                Touch::ReadLanes(slot) | Touch::ReadStored(slot) => {
                    readers[slot.0 as usize] = Blocks::Many;
                }
                _ => {
                    if let Some(variable) = touch.variable(regs).filter(|_| touch.writes()) {
                        next_writes[variable] = here;
                    }
                }
            });

            if block == here {
                kept.push(step);
            } else {
                arrivals[block].push(step);
            }
        }
        kept.reverse();
        plan.block_mut(id).steps = kept;
    }

    for (position, steps) in arrivals.into_iter().enumerate() {
        let block = plan.block_mut(plan.order[position]);
        block.steps.splice(0..0, steps.into_iter().rev());
    }
}

/// The slot that a step writes, if it works on nothing but slots and scalars.
fn pure_result(step: &Step) -> Option<Slot> {
    match *step {
        Step::Lane(LaneOp::Pure { dst, .. } | LaneOp::Move { dst, .. }) => Some(dst),
        _ => None,
    }
}

/// Whether nothing that a step reads is written again before `block` starts.
///
/// Only writes between the two in program order matter. The step dominates its users, so a path
/// that goes back round a loop passes it again.
fn operands_last_until(step: &Step, block: usize, next_writes: &[usize], regs: usize) -> bool {
    let mut all_last = true;
    step.touches(&mut |touch| {
        if let Some(variable) = touch.variable(regs).filter(|_| !touch.writes()) {
            all_last &= next_writes[variable] >= block;
        }
    });
    all_last
}

/// For each block, the earliest from which work may move to it: not into a loop, where it would be
/// repeated, nor across a barrier, where its operands would need room in every frame.
fn earliest_sources(plan: &Plan) -> Vec<usize> {
    let mut earliest = Vec::with_capacity(plan.order.len());
    let mut segment_start = 0;
    for (position, &id) in plan.order.iter().enumerate() {
        if plan.block(id).resumes {
            segment_start = position;
        }
        earliest.push(segment_start);
    }
    for blocks in &plan.loops {
        for source in &mut earliest[blocks.clone()] {
            *source = (*source).max(*blocks.start());
        }
    }
    earliest
}

/// For each slot, whether it has one write, whose operands cost no more to bring to another block
/// than the slot itself would.
fn worth_moving(plan: &Plan) -> Vec<bool> {
    let steps = || {
        let blocks = plan.order.iter().map(|&id| plan.block(id)).enumerate();
        blocks.flat_map(|(position, block)| block.steps.iter().map(move |step| (position, step)))
    };

    let mut censuses = vec![Census::default(); plan.slots.len()];
    for (position, step) in steps() {
        step.touches(&mut |touch| {
            if let Some(slot) = touch.slot() {
                let census = &mut censuses[slot.0 as usize];
                census.blocks.add(position);
                census.writes += u32::from(touch.writes());
                census.reads += u32::from(!touch.writes());
            }
        });
    }

    // For each slot that is worth moving, the cost of its operands.
    let mut costs: Vec<Option<u32>> = vec![None; plan.slots.len()];
    for (_, step) in steps() {
        let Some(dst) = pure_result(step).filter(|dst| censuses[dst.0 as usize].writes == 1) else {
            continue;
        };
        let mut cost = 0;
        step.touches(&mut |touch| {
            let Touch::ReadLanes(slot) = touch else {
                return;
            };
            let (info, census) = (plan.slot(slot), censuses[slot.0 as usize]);
            cost += match costs[slot.0 as usize] {
                _ if info.is_input || census.blocks == Blocks::Many => LOAD * info.size,
                // Nothing else uses it, so it will come along.
                Some(own_cost) if census.reads == 1 => own_cost,
                _ => SAVE * info.size,
            };
        });
        costs[dst.0 as usize] = (cost <= SAVE * plan.slot(dst).size).then_some(cost);
    }
    costs.iter().map(Option::is_some).collect()
}
