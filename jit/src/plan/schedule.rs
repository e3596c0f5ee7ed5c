//! Drops the steps that nothing needs, and gathers lane operations into stretches.
//!
//! A stretch lets one strip of lanes run ahead of the next, so it may hold nothing by which lanes could see each
//! other: no store together with another access to the same space, and no use of a whole slot or a ballot that
//! the stretch itself makes.

use super::*;
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use wavejit_ir::Space;

/// Longer stretches gain nothing, and cost the register allocator.
const MAX_STRETCH: usize = 160;

impl Touch {
    /// The register or slot, numbered as [`Plan::vars`] does, and whether it is written.
    pub(super) fn var(self, regs: usize) -> Option<(usize, bool)> {
        match self {
            Self::Read(reg) => Some((reg.0 as usize, false)),
            Self::Write(reg) => Some((reg.0 as usize, true)),
            Self::ReadLanes(slot) | Self::ReadStored(slot) => Some((regs + slot.0 as usize, false)),
            Self::WriteLanes(slot) => Some((regs + slot.0 as usize, true)),
            Self::ReadMemory(_) | Self::WriteMemory(_) | Self::Effect => None,
        }
    }
}

pub fn remove_dead_steps(plan: &mut Plan) {
    let regs = plan.regs.len();
    let steps: Vec<&Step> = plan.blocks.iter().flat_map(|block| &block.steps).collect();
    // Per variable, a linked list of the steps that write it.
    let mut last_write = vec![None; plan.vars()];
    let mut writes: Vec<(usize, Option<u32>)> = Vec::new();
    let mut pending = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        step.touches(&mut |touch| match (touch, touch.var(regs)) {
            (Touch::Effect | Touch::WriteMemory(_), _) => pending.push(number),
            (_, Some((var, true))) => {
                let earlier = last_write[var].replace(writes.len() as u32);
                writes.push((number, earlier));
            }
            _ => {}
        });
    }
    let mut need = |var: usize, pending: &mut Vec<usize>| {
        let chain =
            std::iter::successors(last_write[var].take(), |&write| writes[write as usize].1);
        pending.extend(chain.map(|write| writes[write as usize].0));
    };
    let roots = plan
        .blocks
        .iter()
        .filter_map(|block| block.exit.operand())
        .chain([Reg::FRAME]);
    roots.for_each(|reg| need(reg.0 as usize, &mut pending));
    let mut is_needed = vec![false; steps.len()];
    while let Some(number) = pending.pop() {
        if !std::mem::replace(&mut is_needed[number], true) {
            steps[number].touches(&mut |touch| {
                if let Some((var, false)) = touch.var(regs) {
                    need(var, &mut pending);
                }
            });
        }
    }
    let mut is_needed = is_needed.into_iter();
    plan.blocks
        .iter_mut()
        .for_each(|block| block.steps.retain(|_| is_needed.next() == Some(true)));
}

/// When something was last read and last written.
#[derive(Clone, Copy, Default)]
struct Times {
    /// Counts one phase more if lanes read each other's parts of a slot, which no lane may then change in that stretch.
    read: u32,
    written: u32,
}

/// Time runs in phases: the scalar steps `before` the open stretch are at `now`, the stretch at `now + 1`, and the
/// scalar steps that have to come `after` it at `now + 2`.
struct Scheduler {
    regs: usize,
    vars: Vec<Times>,
    spaces: FxHashMap<Space, Times>,
    effect: u32,
    any_access: u32,
    now: u32,
    before: Vec<Step>,
    stretch: Vec<LaneOp>,
    after: Vec<Step>,
}

pub fn form_stretches(plan: &mut Plan, switches: &Switches) {
    let mut scheduler = Scheduler {
        regs: plan.regs.len(),
        vars: vec![Times::default(); plan.vars()],
        spaces: FxHashMap::default(),
        effect: 0,
        any_access: 0,
        now: 0,
        before: Vec::new(),
        stretch: Vec::new(),
        after: Vec::new(),
    };
    for block in &mut plan.blocks {
        for step in std::mem::take(&mut block.steps) {
            scheduler.place(step, switches);
        }
        scheduler.close_stretch();
        block.steps = std::mem::take(&mut scheduler.before);
    }
}

impl Scheduler {
    fn close_stretch(&mut self) {
        if !self.stretch.is_empty() {
            self.before
                .push(Step::Stretch(std::mem::take(&mut self.stretch)));
        }
        self.before.append(&mut self.after);
        self.now += 2;
    }

    /// The earliest phase for a step. What lanes must not share a stretch over counts one phase more.
    fn earliest(&self, step: &Step) -> u32 {
        let is_lane = matches!(step, Step::Lane(_));
        let is_barrier = matches!(step, Step::Fence | Step::Atomic { .. });
        let mut earliest = if is_barrier { self.any_access } else { 0 };
        step.touches(&mut |touch| {
            let (times, writes) = match (touch, touch.var(self.regs)) {
                (_, Some((var, writes))) => (self.vars[var], writes),
                (Touch::ReadMemory(space), _) => {
                    (self.spaces.get(&space).copied().unwrap_or_default(), false)
                }
                (Touch::WriteMemory(space), _) => {
                    (self.spaces.get(&space).copied().unwrap_or_default(), true)
                }
                _ => (
                    Times {
                        read: 0,
                        written: self.effect,
                    },
                    false,
                ),
            };
            let last = if writes {
                times.read.max(times.written)
            } else {
                times.written
            };
            let is_own_lane = matches!(touch, Touch::ReadLanes(_) | Touch::WriteLanes(_));
            earliest = earliest.max(last + u32::from(is_lane && !is_own_lane));
        });
        earliest
    }

    fn place(&mut self, step: Step, switches: &Switches) {
        let earliest = self.earliest(&step);
        let phase = if let Step::Lane(_) = step {
            let fits = earliest <= self.now + 1 && self.stretch.len() < MAX_STRETCH;
            if !fits || !self.stretch.is_empty() && !switches.take(Optimisation::Fuse) {
                self.close_stretch();
            }
            self.now + 1
        } else if earliest <= self.now {
            self.now
        } else {
            self.now + 2
        };
        step.touches(&mut |touch| {
            let (times, writes) = match (touch, touch.var(self.regs)) {
                (_, Some((var, writes))) => (&mut self.vars[var], writes),
                (Touch::ReadMemory(space) | Touch::WriteMemory(space), _) => {
                    self.any_access = self.any_access.max(phase);
                    (
                        self.spaces.entry(space).or_default(),
                        matches!(touch, Touch::WriteMemory(_)),
                    )
                }
                _ => return self.effect = phase,
            };
            let time = if writes {
                &mut times.written
            } else {
                &mut times.read
            };
            let is_shared = matches!((touch, &step), (Touch::ReadStored(_), Step::Lane(_)));
            *time = (phase + u32::from(is_shared)).max(*time);
        });
        let is_barrier = matches!(step, Step::Fence | Step::Atomic { .. });
        match step {
            Step::Lane(op) => self.stretch.push(op),
            _ if phase == self.now => self.before.push(step),
            _ => self.after.push(step),
        }
        if is_barrier {
            self.close_stretch();
        }
    }
}
