//! Gathers the lane operations of each block into stretches.
//!
//! A stretch lets one strip of lanes run ahead of the next, so it may hold nothing by which lanes
//! could see each other: no store together with another access to the same space, and no use of
//! a whole slot or a ballot that the stretch itself makes.
//!
//! One stretch is open at a time. A scalar step goes before it if it can, and otherwise waits until
//! after it, so only a lane operation that cannot join closes it.

use super::{LaneOp, Plan, Step, Touch};
use crate::options::{Optimisation, Switches};
use rustc_hash::FxHashMap;
use wavejit_ir::Space;

/// Longer stretches gain nothing, and cost the register allocator.
const MAX_STRETCH: usize = 160;

/// The phases in which something was last read and last written.
#[derive(Clone, Copy, Default)]
struct LastUse {
    read: u32,
    written: u32,
}

/// Time runs in phases: the scalar steps `before` the open stretch are at `now`, the stretch is
/// at `now + 1`, and the scalar steps that have to come `after` it are at `now + 2`.
#[derive(Default)]
struct Scheduler {
    regs: usize,
    variables: Vec<LastUse>,
    spaces: FxHashMap<Space, LastUse>,
    last_effect: u32,
    last_access: u32,
    now: u32,
    before: Vec<Step>,
    stretch: Vec<LaneOp>,
    after: Vec<Step>,
}

pub fn form_stretches(plan: &mut Plan, switches: &Switches) {
    let mut scheduler = Scheduler {
        regs: plan.regs.len(),
        variables: vec![LastUse::default(); plan.variables()],
        ..Scheduler::default()
    };
    for block in &mut plan.blocks {
        for step in std::mem::take(&mut block.steps) {
            scheduler.place(step, switches);
        }
        scheduler.close_stretch();
        block.steps = std::mem::take(&mut scheduler.before);
    }
}

/// Whether no access may move across the step, whatever its space.
fn orders_memory(step: &Step) -> bool {
    matches!(step, Step::Fence | Step::Atomic { .. })
}

impl Scheduler {
    fn place(&mut self, step: Step, switches: &Switches) {
        let earliest = self.earliest_phase(&step);
        let phase = if let Step::Lane(_) = step {
            let fits = earliest <= self.now + 1 && self.stretch.len() < MAX_STRETCH;
            let joins = fits && (self.stretch.is_empty() || switches.take(Optimisation::Fuse));
            if !joins {
                self.close_stretch();
            }
            self.now + 1
        } else if earliest <= self.now {
            self.now
        } else {
            self.now + 2
        };
        self.record(&step, phase);

        let closes = orders_memory(&step);
        match step {
            Step::Lane(op) => self.stretch.push(op),
            _ if phase == self.now => self.before.push(step),
            _ => self.after.push(step),
        }
        if closes {
            self.close_stretch();
        }
    }

    fn close_stretch(&mut self) {
        if !self.stretch.is_empty() {
            let stretch = std::mem::take(&mut self.stretch);
            self.before.push(Step::Stretch(stretch));
        }
        self.before.append(&mut self.after);
        self.now += 2;
    }

    /// The first phase in which a step comes after all that it depends on.
    fn earliest_phase(&self, step: &Step) -> u32 {
        let is_lane_op = matches!(step, Step::Lane(_));
        let mut earliest = 0;
        if orders_memory(step) {
            earliest = self.last_access;
        }

        step.touches(&mut |touch| {
            // Within a stretch, an operation may depend on another only through its own lane.
            let is_own_lane = matches!(touch, Touch::ReadLanes(_) | Touch::WriteLanes(_));
            let delay = u32::from(is_lane_op && !is_own_lane);
            earliest = earliest.max(self.last_conflict(touch) + delay);
        });
        earliest
    }

    /// The phase of the last step that must stay before one with this touch.
    fn last_conflict(&self, touch: Touch) -> u32 {
        let last = match (touch.variable(self.regs), touch) {
            (Some(variable), _) => self.variables[variable],
            (_, Touch::ReadMemory(space) | Touch::WriteMemory(space)) => {
                self.spaces.get(&space).copied().unwrap_or_default()
            }
            _ => return self.last_effect,
        };
        if touch.writes() {
            last.read.max(last.written)
        } else {
            last.written
        }
    }

    fn record(&mut self, step: &Step, phase: u32) {
        let is_lane_op = matches!(step, Step::Lane(_));
        step.touches(&mut |touch| {
            let last = match (touch.variable(self.regs), touch) {
                (Some(variable), _) => &mut self.variables[variable],
                (_, Touch::ReadMemory(space) | Touch::WriteMemory(space)) => {
                    self.last_access = self.last_access.max(phase);
                    self.spaces.entry(space).or_default()
                }
                _ => {
                    self.last_effect = phase;
                    return;
                }
            };

            if touch.writes() {
                last.written = last.written.max(phase);
            } else if is_lane_op && matches!(touch, Touch::ReadStored(_)) {
                // Lanes read each other's parts, so none may change its own in this stretch.
                last.read = last.read.max(phase + 1);
            } else {
                last.read = last.read.max(phase);
            }
        });
    }
}
