//! Drops the steps that nothing needs.
//!
//! A step is needed if it has an effect, or if it writes a variable that an exit or a needed step
//! reads. Where in the plan that read is does not matter.

use super::{Plan, Reg, Step, Touch};

/// For each variable, the steps that write it. The lists are linked through one vector, since
/// nearly all have one entry.
struct Writers {
    /// Per variable, the position of its last write in `writes`.
    last: Vec<Option<u32>>,
    writes: Vec<Write>,
}

struct Write {
    step: usize,
    earlier: Option<u32>,
}

impl Writers {
    fn add(&mut self, variable: usize, step: usize) {
        let earlier = self.last[variable].replace(self.writes.len() as u32);
        self.writes.push(Write { step, earlier });
    }

    /// Moves the steps that write a variable to `needed`. A second call finds none.
    fn drain_into(&mut self, variable: usize, needed: &mut Vec<usize>) {
        let mut next = self.last[variable].take();
        while let Some(position) = next {
            let write = &self.writes[position as usize];
            needed.push(write.step);
            next = write.earlier;
        }
    }
}

pub fn remove(plan: &mut Plan) {
    let mut is_needed = needed_steps(plan).into_iter();
    for block in &mut plan.blocks {
        block.steps.retain(|_| is_needed.next() == Some(true));
    }
}

/// Whether each of [`Plan::steps`] is needed.
fn needed_steps(plan: &Plan) -> Vec<bool> {
    let regs = plan.regs.len();
    let steps: Vec<&Step> = plan.steps().collect();
    let mut writers = Writers {
        last: vec![None; plan.variables()],
        writes: Vec::new(),
    };

    // Start from the steps with an effect.
    let mut pending = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        step.touches(&mut |touch| match touch.variable(regs) {
            Some(variable) if touch.writes() => writers.add(variable, number),
            None if matches!(touch, Touch::Effect | Touch::WriteMemory(_)) => pending.push(number),
            _ => {}
        });
    }

    // Add what the exits read, and the frame pointer, which every home in a frame implies.
    for block in &plan.blocks {
        if let Some(reg) = block.exit.operand() {
            writers.drain_into(reg.0 as usize, &mut pending);
        }
    }
    writers.drain_into(Reg::FRAME.0 as usize, &mut pending);

    let mut is_needed = vec![false; steps.len()];
    while let Some(number) = pending.pop() {
        if is_needed[number] {
            continue;
        }
        is_needed[number] = true;
        steps[number].touches(&mut |touch| {
            if let Some(variable) = touch.variable(regs)
                && !touch.writes()
            {
                writers.drain_into(variable, &mut pending);
            }
        });
    }
    is_needed
}
