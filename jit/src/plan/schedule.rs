//! Gathers the lane operations of each block into stretches.
//!
//! A stretch lets one strip of lanes run ahead of the next, so it may hold nothing by which lanes
//! could see each other: no store together with an access that another lane may make to the same
//! bytes, and no use of a whole slot or a ballot that the stretch itself makes.
//!
//! A block runs in *phases*: scalar steps in the even ones, and lane operations in the odd.
//!
//! 1. `graph` finds which steps must follow which.
//! 2. Each step gets the earliest phase that this allows, which makes the phases as few as can be.
//! 3. Lane operations that could wait move to the phase where the fewest values need saving.
//! 4. `order` arranges each phase's lane operations, and cuts them into stretches if they are many.

mod graph;
mod order;
#[cfg(test)]
mod tests;

use super::{Plan, Step};
use crate::options::{Optimisation, Switches};
use graph::{Graph, GraphBuilder, Tie};

type Phase = u32;

pub fn form_stretches(plan: &mut Plan, switches: &Switches) {
    let mut builder = GraphBuilder::new(plan);
    for block in &mut plan.blocks {
        let lane_ops = block.steps.iter().filter(|step| is_lane_op(step)).count();
        let steps = std::mem::take(&mut block.steps);
        block.steps = if lane_ops > 1 && switches.take(Optimisation::Fuse) {
            let graph = builder.graph(&steps);
            schedule(steps, &graph, switches)
        } else {
            steps.into_iter().map(in_own_stretch).collect()
        };
    }
}

fn is_lane_op(step: &Step) -> bool {
    matches!(step, Step::Lane(_))
}

fn in_own_stretch(step: Step) -> Step {
    match step {
        Step::Lane(op) => Step::Stretch(vec![op]),
        scalar => scalar,
    }
}

fn schedule(steps: Vec<Step>, graph: &Graph, switches: &Switches) -> Vec<Step> {
    let reorders = switches.take(Optimisation::Schedule);
    let mut phases = earliest_phases(&steps, graph);
    if reorders {
        phases = cheapest_phases(graph, &phases);
    }

    // The sort is stable, so the scalar steps of a phase keep their order.
    let mut by_phase: Vec<usize> = (0..steps.len()).collect();
    by_phase.sort_by_key(|&step| phases[step]);

    let mut arranger = order::Arranger::new(graph, &phases);
    let mut steps: Vec<Option<Step>> = steps.into_iter().map(Some).collect();
    let mut scheduled = Vec::new();
    for members in by_phase.chunk_by(|&a, &b| phases[a] == phases[b]) {
        if !is_for_lanes(phases[members[0]]) {
            scheduled.extend(members.iter().filter_map(|&step| steps[step].take()));
            continue;
        }
        for stretch in arranger.stretches(members, reorders) {
            let ops = stretch.iter().map(|&step| match steps[step].take() {
                Some(Step::Lane(op)) => op,
                _ => unreachable!("each lane operation is in one stretch, and no other step is"),
            });
            scheduled.push(Step::Stretch(ops.collect()));
        }
    }
    scheduled
}

fn is_for_lanes(phase: Phase) -> bool {
    !phase.is_multiple_of(2)
}

fn earliest_phases(steps: &[Step], graph: &Graph) -> Vec<Phase> {
    let mut phases: Vec<Phase> = Vec::with_capacity(steps.len());
    for (number, step) in steps.iter().enumerate() {
        let mut phase = 0;
        for edge in graph.edges_to(number) {
            phase = phase.max(phases[edge.from] + Phase::from(edge.tie == Tie::Apart));
        }
        if is_for_lanes(phase) != is_lane_op(step) {
            phase += 1;
        }
        phases.push(phase);
    }
    phases
}

/// A value that is used in another phase than its own is stored and loaded again. So a lane
/// operation waits until it is needed, unless it can use up a value in the phase that makes it.
fn cheapest_phases(graph: &Graph, earliest: &[Phase]) -> Vec<Phase> {
    /// What one round brings forward may use up more values in the next.
    const ROUNDS: usize = 2;

    let lane_phases = earliest.iter().copied().filter(|&each| is_for_lanes(each));
    let last = lane_phases.max().unwrap_or(1);
    let latest = |&phase: &Phase| if is_for_lanes(phase) { last } else { phase };
    let mut phases: Vec<Phase> = earliest.iter().map(latest).collect();
    if last == 1 {
        return phases;
    }
    bring_before_successors(graph, &mut phases);

    // For each value, the first phase in which all its users can run.
    let mut all_users_ready = vec![0; phases.len()];
    for (user, &ready) in earliest.iter().enumerate() {
        for maker in graph.operands(user) {
            all_users_ready[maker] = ready.max(all_users_ready[maker]);
        }
    }

    for _ in 0..ROUNDS {
        for user in 0..phases.len() {
            for maker in graph.operands(user) {
                if all_users_ready[maker] <= phases[maker] {
                    phases[user] = phases[user].min(phases[maker]);
                }
            }
        }
        bring_before_successors(graph, &mut phases);
    }
    phases
}

/// Moves lane operations forward as far as the steps that follow them demand. No step is before
/// its earliest phase, so none is moved past its own.
fn bring_before_successors(graph: &Graph, phases: &mut [Phase]) {
    for step in (0..phases.len()).rev() {
        for edge in graph.edges_to(step) {
            if !is_for_lanes(phases[edge.from]) {
                continue;
            }
            let mut latest = phases[step] - Phase::from(edge.tie == Tie::Apart);
            if !is_for_lanes(latest) {
                latest -= 1;
            }
            phases[edge.from] = phases[edge.from].min(latest);
        }
    }
}
