//! Chooses how many lanes each round of a stretch's loop works on.
//!
//! More lanes hide latency and the loop's overhead, but need more registers and more compile time.

use super::function::Emitter;
use super::stretch::Usages;
use crate::analysis::cost::instructions_per_quad;
use crate::options::Optimisation;
use crate::plan::{LaneAccess, LaneOp, Pattern, Plan, Step};
use wavejit_ir::Op;

/// Vector registers that a strip may fill. A few more than x86 has, since a rare spill is cheap.
const REGISTERS: u32 = 18;

// The budgets are in machine instructions, as `cost` counts them.
/// What the copies of all the stretches of a plan may take together.
const PLAN_BUDGET: u32 = 2400;
/// From the plan's budget, no stretch gets more than this many times its cost.
const MAX_SHARE: u32 = 4;
/// What any stretch of a plan within its budget may take, and one in a loop of any plan.
const SMALL_BUDGET: u32 = 64;
/// What a stretch in a loop may take, in a plan within its budget.
const LOOP_BUDGET: u32 = 192;

#[derive(Clone, Copy)]
pub struct StripShape {
    /// The quads of a strip, whose operations are interleaved.
    pub quads: u32,
    /// The strips that are written out, one after another, in each round.
    pub strips: u32,
}

/// About how many machine instructions one copy of each stretch takes.
pub fn plan_cost(plan: &Plan) -> u32 {
    const LOOP: u32 = 4;
    let stretches = plan.steps().filter(|step| matches!(step, Step::Stretch(_)));
    stretches
        .map(|step| LOOP + total_cost(step.lane_ops()))
        .sum()
}

fn total_cost(ops: &[LaneOp]) -> u32 {
    ops.iter().map(cost).sum()
}

/// About how many machine instructions an operation takes for each quad.
fn cost(lane_op: &LaneOp) -> u32 {
    match *lane_op {
        LaneOp::Move { .. } => 0,
        LaneOp::Pure { op, ty, .. } => instructions_per_quad(op, ty),
        // A step of a reduction of floats may be a `min`.
        LaneOp::Reduce { ty, .. } if ty.is_float() => instructions_per_quad(Op::Min, ty),
        _ => lane_op.access().map_or(1, access_cost),
    }
}

fn access_cost(access: &LaneAccess) -> u32 {
    match access.pattern {
        // Each lane loads its index, and then its element.
        Pattern::Indexed { .. } => 8,
        // Each lane moves by itself.
        Pattern::Strided(stride) if stride != access.cell.size() => 4,
        Pattern::Strided(_) | Pattern::Broadcast => 1,
    }
}

impl Emitter<'_, '_> {
    /// The shape for a stretch that becomes `loops` loops, each over `quads` quads.
    pub fn strip_shape(
        &self,
        ops: &[LaneOp],
        usages: &Usages,
        quads: u32,
        loops: u32,
    ) -> StripShape {
        // Write out as many quads as the budget allows.
        let cost = total_cost(ops).max(1);
        let budget = self.budget(cost);
        let fits = |&copies: &u32| quads.is_multiple_of(copies) && copies * loops * cost <= budget;
        let most_copies = || [8, 4, 2].into_iter().find(fits);
        let Some(copies) = self.switches.attempt(Optimisation::WideStrips, most_copies) else {
            return StripShape {
                quads: 1,
                strips: 1,
            };
        };

        // Interleave as many of them as the registers hold.
        let pressure = self.pressure(ops, usages);
        let fits = |&width: &u32| width <= copies && width * pressure <= REGISTERS;
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        StripShape {
            quads: width,
            strips: copies / width,
        }
    }

    /// A small plan can afford several copies of everything, and a loop is worth more than code
    /// that runs once.
    fn budget(&self, cost: u32) -> u32 {
        let share = (PLAN_BUDGET / self.plan_cost.max(1)).min(MAX_SHARE) * cost;
        let is_in_loop = self.depth > 0;
        match (share, is_in_loop) {
            (0, false) => 0,
            (0, true) => SMALL_BUDGET,
            (_, false) => share.max(SMALL_BUDGET),
            (_, true) => share.max(LOOP_BUDGET),
        }
    }

    /// The most vectors for each quad that are alive at once.
    fn pressure(&self, ops: &[LaneOp], usages: &Usages) -> u32 {
        // How the number of live vectors changes at each operation.
        let mut changes = vec![0i32; ops.len() + 1];
        for (&slot, usage) in usages {
            let Some(first_read) = usage.first_read else {
                continue;
            };
            // What comes from memory is not loaded until it is needed.
            let born = match usage.first_write {
                Some(write) if !usage.is_carried && !matches!(ops[write], LaneOp::Load { .. }) => {
                    write.min(usage.last_read)
                }
                _ => first_read,
            };
            let vectors = self.plan.slot(slot).size as i32 / 4;
            changes[born] += vectors;
            changes[usage.last_read] -= vectors;
        }

        let (mut alive, mut most) = (0, 1);
        for change in changes {
            alive += change;
            most = alive.max(most);
        }
        most as u32
    }
}
