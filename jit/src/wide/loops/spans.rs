//! Where in the whole plan each variable is mentioned, which tells what a loop shares with the rest.

use crate::plan::{Level, Plan, Reg, Slot, Touch};
use std::ops::RangeInclusive;

/// The first and the last block that mention a variable, as positions in the plan's order.
#[derive(Clone, Copy)]
struct Span {
    first: usize,
    last: usize,
}

/// What a variable that a loop mentions has to do with the code around the loop.
///
/// As in `plan::homes`, a variable lives from its first mention, so one that starts within a loop
/// carries nothing from round to round.
#[derive(Clone, Copy)]
pub struct Sharing {
    /// It may have a value when the loop starts.
    pub enters: bool,
    /// Its value may be needed when the loop ends, if only in the next round of an outer loop.
    pub leaves: bool,
}

pub struct Spans {
    regs: Vec<Span>,
    slots: Vec<Span>,
    /// For each register, how often it is mentioned. An operation counts each operand once.
    mentions: Vec<u32>,
}

impl Spans {
    pub fn new(plan: &Plan) -> Self {
        let unmentioned = Span {
            first: usize::MAX,
            last: 0,
        };
        let mut spans = Self {
            regs: vec![unmentioned; plan.regs.len()],
            slots: vec![unmentioned; plan.slots.len()],
            mentions: vec![0; plan.regs.len()],
        };

        for (position, &id) in plan.order.iter().enumerate() {
            let mut mention = |touch: Touch| {
                let span = match (touch, touch.slot()) {
                    (Touch::Read(reg) | Touch::Write(reg), _) => {
                        spans.mentions[reg.0 as usize] += 1;
                        &mut spans.regs[reg.0 as usize]
                    }
                    (_, Some(slot)) => &mut spans.slots[slot.0 as usize],
                    _ => return,
                };
                span.first = span.first.min(position);
                span.last = position;
            };

            let block = plan.block(id);
            for step in &block.steps {
                super::scalar::touches(step, &mut mention);
            }
            block.exit.operand().map(Touch::Read).map(mention);
        }
        spans
    }

    /// Whether a register is written in one place, and read in one.
    pub fn has_one_use(&self, reg: Reg) -> bool {
        self.mentions[reg.0 as usize] == 2
    }

    pub fn of_reg(&self, plan: &Plan, reg: Reg, blocks: &RangeInclusive<usize>) -> Sharing {
        let info = plan.reg(reg);
        let outlasts_waves = info.is_input || info.level == Level::Driver;
        self.regs[reg.0 as usize].sharing(outlasts_waves, blocks)
    }

    pub fn of_slot(&self, plan: &Plan, slot: Slot, blocks: &RangeInclusive<usize>) -> Sharing {
        self.slots[slot.0 as usize].sharing(plan.slot(slot).is_input, blocks)
    }
}

impl Span {
    fn sharing(self, always_has_value: bool, blocks: &RangeInclusive<usize>) -> Sharing {
        let enters = always_has_value || self.first < *blocks.start();
        Sharing {
            enters,
            leaves: enters || self.last > *blocks.end(),
        }
    }
}
