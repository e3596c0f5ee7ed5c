//! Tidies the graph of blocks that lowering leaves.
//!
//! A stretch ends with its block, so blocks that always follow each other are merged. Blocks that
//! only jump are bypassed, and those that nothing reaches are dropped.

use super::{Block, BlockId, Exit, Plan, Reg, Step};
use crate::options::{Optimisation, Switches};

/// No merged block is longer, since functions are cut only between blocks.
const MAX_MERGED_STEPS: usize = 600;

impl Plan {
    /// The blocks from which a wave can come to each block, all as positions in the plan's order.
    ///
    /// After a barrier a wave goes on in the next block, although the other waves run in between.
    /// The launch's preamble counts as always run, since the context keeps its results.
    pub(super) fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut positions = vec![None; self.blocks.len()];
        for (position, id) in self.order.iter().enumerate() {
            positions[id.0 as usize] = Some(position);
        }

        let mut predecessors = vec![Vec::new(); self.order.len()];
        for (position, &id) in self.order.iter().enumerate() {
            if self.block(id).resumes {
                predecessors[position].push(position - 1);
            }
            for target in self.block(id).exit.targets() {
                let skips_launch = id == BlockId::ENTRY && target == BlockId::WORKGROUP_PREAMBLE;
                if let Some(to) = positions[target.0 as usize]
                    && !self.block(target).resumes
                    && !skips_launch
                {
                    predecessors[to].push(position);
                }
            }
        }
        predecessors
    }
}

pub fn tidy(plan: &mut Plan, switches: &Switches) {
    if !switches.take(Optimisation::MergeBlocks) {
        return;
    }
    bypass_empty(plan);
    drop_unreachable(plan);
    merge_chains(plan);
    spread_coldness(plan);
}

/// Lets the exits that lead to a block that only jumps forwards go where it does.
fn bypass_empty(plan: &mut Plan) {
    let mut is_head = vec![false; plan.blocks.len()];
    for blocks in &plan.loops {
        is_head[plan.order[*blocks.start()].0 as usize] = true;
    }

    // Going backwards, a forward jump finds its target's destination already known.
    let mut destinations: Vec<Option<BlockId>> = vec![None; plan.blocks.len()];
    for &id in plan.order.iter().rev() {
        let block = plan.block(id);
        let is_fixed = block.resumes || is_preamble(id) || is_head[id.0 as usize];
        let onward = match block.exit {
            // The block before a loop may be the one that shows that a check has passed.
            Exit::Jump(to) if block.steps.is_empty() && !is_fixed && !is_head[to.0 as usize] => {
                destinations[to.0 as usize]
            }
            _ => None,
        };
        destinations[id.0 as usize] = onward.or(Some(id));
    }

    let destination = |id: BlockId| destinations[id.0 as usize].unwrap_or(id);
    for block in &mut plan.blocks {
        match &mut block.exit {
            Exit::Jump(to) => *to = destination(*to),
            Exit::Branch(_, yes, no) => {
                (*yes, *no) = (destination(*yes), destination(*no));
                if yes == no {
                    block.exit = Exit::Jump(*yes);
                }
            }
            Exit::Switch(..) | Exit::Return => {}
        }
    }
}

fn is_preamble(id: BlockId) -> bool {
    id.0 <= BlockId::WORKGROUP_PREAMBLE.0
}

fn drop_unreachable(plan: &mut Plan) {
    // A wave resumes only where it has waited, whatever else the switch between segments names.
    let mut resumes_at = vec![None; plan.blocks.len()];
    for pair in plan.order.windows(2) {
        if plan.block(pair[1]).resumes {
            resumes_at[pair[0].0 as usize] = Some(pair[1]);
        }
    }

    let mut pending = vec![BlockId::ENTRY];
    let mut is_kept = vec![false; plan.blocks.len()];
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_kept[id.0 as usize], true) {
            let targets = plan.block(id).exit.targets().into_iter();
            pending.extend(targets.filter(|&target| !plan.block(target).resumes));
            pending.extend(resumes_at[id.0 as usize]);
        }
    }

    // The switch still needs a block for each of its cases.
    for (block, is_kept) in plan.blocks.iter_mut().zip(&mut is_kept) {
        if block.resumes && !std::mem::replace(is_kept, true) {
            block.steps.clear();
            block.exit = Exit::Return;
        }
    }
    keep_only(plan, &is_kept);
}

/// Appends each block to the one before it, if that is the only way to it.
fn merge_chains(plan: &mut Plan) {
    let mut entrances = vec![0u32; plan.blocks.len()];
    for &id in &plan.order {
        for target in plan.block(id).exit.targets() {
            entrances[target.0 as usize] += 1;
        }
    }
    let mut follows_loop_boundary = vec![false; plan.order.len() + 1];
    for blocks in &plan.loops {
        follows_loop_boundary[*blocks.start()] = true;
        follows_loop_boundary[*blocks.end() + 1] = true;
    }

    let mut is_kept = vec![true; plan.blocks.len()];
    let mut open = BlockId::ENTRY;
    for (position, id) in plan.order.clone().into_iter().enumerate().skip(1) {
        let (first, second) = (plan.block(open), plan.block(id));
        let merges = matches!(first.exit, Exit::Jump(to) if to == id)
            && entrances[id.0 as usize] == 1
            && !follows_loop_boundary[position]
            && !is_preamble(open)
            && !second.resumes
            && first.steps.len() + second.steps.len() <= MAX_MERGED_STEPS
            && !changes_wave(first)
            && !changes_wave(second);
        if !merges {
            open = id;
            continue;
        }

        let second = plan.block_mut(id);
        let mut steps = std::mem::take(&mut second.steps);
        let (exit, cold) = (second.exit.clone(), second.cold);
        let first = plan.block_mut(open);
        first.steps.append(&mut steps);
        first.exit = exit;
        first.cold |= cold;
        is_kept[id.0 as usize] = false;
    }
    keep_only(plan, &is_kept);
}

/// Every home in a frame depends on the frame pointer without touching it, so the scheduler must
/// not find a wave's work in one block with a step that moves it.
fn changes_wave(block: &Block) -> bool {
    let moves_frame = |step: &Step| matches!(step, Step::Move { dst, .. } if *dst == Reg::FRAME);
    block.steps.iter().any(moves_frame)
}

/// Takes the other blocks out of program order, and empties them.
fn keep_only(plan: &mut Plan, is_kept: &[bool]) {
    let mut kept_before = Vec::with_capacity(plan.order.len() + 1);
    for id in std::mem::take(&mut plan.order) {
        kept_before.push(plan.order.len());
        if is_kept[id.0 as usize] {
            plan.order.push(id);
        } else {
            let block = plan.block_mut(id);
            block.steps.clear();
            block.exit = Exit::Return;
        }
    }
    kept_before.push(plan.order.len());

    for blocks in std::mem::take(&mut plan.loops) {
        let (start, end) = (kept_before[*blocks.start()], kept_before[*blocks.end() + 1]);
        if start < end {
            plan.loops.push(start..=end - 1);
        }
    }
}

/// A block is cold if only cold blocks lead forwards to it.
fn spread_coldness(plan: &mut Plan) {
    for (position, from) in plan.predecessors().into_iter().enumerate() {
        let mut earlier = from.iter().filter(|&&from| from < position).peekable();
        if earlier.peek().is_some() && earlier.all(|&from| plan.block(plan.order[from]).cold) {
            plan.block_mut(plan.order[position]).cold = true;
        }
    }
}
