//! Finds when a slot is *live*: when some path leads to a read of it with no write on the way.
//!
//! Each slot is traced by itself, backwards from its reads, so the work is in proportion to the
//! lives that are asked about.

use super::{Plan, Slot, Step, Touch};
use std::ops::Range;

/// The blocks that all traces together may visit, for each step of the plan.
const VISITS_PER_STEP: usize = 64;

/// A point in program order. Each step takes two: it reads at the first, and writes at the second.
pub type Time = u32;

/// The time at which a step writes, if so many steps and exits come before it.
pub fn write_time(steps_before: usize) -> Time {
    2 * steps_before as Time + 1
}

#[derive(Clone, Copy)]
struct Mention {
    /// The position of its block in the plan's order.
    block: usize,
    /// For a read, the first time at which the step no longer needs the value.
    time: Time,
    writes: bool,
}

pub struct Liveness {
    predecessors: Vec<Vec<usize>>,
    /// The time at which each block starts, and last that at which the plan ends.
    starts: Vec<Time>,
    /// For each slot of interest, in program order.
    mentions: Vec<Vec<Mention>>,
    /// For each block, what the latest trace that came to it has found.
    marks: Vec<Marks>,
    visits_left: usize,
}

/// Each field names the slot for which it holds.
#[derive(Clone, Copy, Default)]
struct Marks {
    written: Option<Slot>,
    live_in: Option<Slot>,
    live_out: Option<Slot>,
}

/// When one slot is live.
pub struct Life {
    /// In no order. They may touch and overlap.
    pub spans: Vec<Range<Time>>,
    /// The positions of the blocks at whose start it is live.
    pub enters: Vec<usize>,
}

impl Liveness {
    pub fn new(plan: &Plan, is_of_interest: impl Fn(Slot) -> bool) -> Self {
        let mut mentions = vec![Vec::new(); plan.slots.len()];
        let mut starts = Vec::with_capacity(plan.order.len() + 1);
        let mut steps_before = 0;
        for (block, &id) in plan.order.iter().enumerate() {
            starts.push(write_time(steps_before) - 1);
            for step in &plan.block(id).steps {
                step.touches(&mut |touch| {
                    let Some(slot) = touch.slot().filter(|&slot| is_of_interest(slot)) else {
                        return;
                    };
                    // Only an operation on a lane's own values may write over its operand.
                    let writes = touch.writes();
                    let is_own_lane = matches!((step, touch), (Step::Lane(_), Touch::ReadLanes(_)));
                    let time = write_time(steps_before) + Time::from(!writes && !is_own_lane);
                    mentions[slot.0 as usize].push(Mention {
                        block,
                        time,
                        writes,
                    });
                });
                steps_before += 1;
            }
            steps_before += 1;
        }
        starts.push(write_time(steps_before) - 1);

        Self {
            predecessors: plan.predecessors(),
            starts,
            mentions,
            marks: vec![Marks::default(); plan.order.len()],
            visits_left: VISITS_PER_STEP * steps_before,
        }
    }

    /// Traces a slot of interest, which must not have been traced before. Gives `None` once the
    /// traces have taken too long, as they can when many slots live through many blocks.
    pub fn life(&mut self, slot: Slot) -> Option<Life> {
        if self.visits_left == 0 {
            return None;
        }
        let mentions = std::mem::take(&mut self.mentions[slot.0 as usize]);
        let by_block = || mentions.chunk_by(|a, b| a.block == b.block);
        let this = Some(slot);

        // It is live at the start of each block that reads it first.
        let mut enters = Vec::new();
        for in_block in by_block() {
            let marks = &mut self.marks[in_block[0].block];
            if in_block.iter().any(|mention| mention.writes) {
                marks.written = this;
            }
            if !in_block[0].writes {
                marks.live_in = this;
                enters.push(in_block[0].block);
            }
        }

        // So it is at the end of their predecessors, and all through those that do not write it.
        let mut spans = Vec::new();
        let mut next = 0;
        while let Some(&block) = enters.get(next) {
            next += 1;
            for &from in &self.predecessors[block] {
                let marks = &mut self.marks[from];
                if std::mem::replace(&mut marks.live_out, this) == this || marks.written == this {
                    continue;
                }
                spans.push(self.starts[from]..self.starts[from + 1]);
                if std::mem::replace(&mut marks.live_in, this) != this {
                    enters.push(from);
                }
            }
        }
        self.visits_left = self.visits_left.saturating_sub(enters.len());

        // Within a block, it is live from each write to the last read before the next.
        for in_block in by_block() {
            let block = in_block[0].block;
            let mut until = (self.marks[block].live_out == this).then(|| self.starts[block + 1]);
            for mention in in_block.iter().rev() {
                if !mention.writes {
                    until.get_or_insert(mention.time);
                } else if let Some(end) = until.take() {
                    spans.push(mention.time..end);
                }
            }
            if let Some(end) = until {
                spans.push(self.starts[block]..end);
            }
        }
        Some(Life { spans, enters })
    }
}
