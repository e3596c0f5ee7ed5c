//! Gives the two slots of a copy one name where their lives allow, and drops the copy.
//!
//! ```text
//! s2 = add s1, s0                       s1 = add s1, s0
//! s1 = s2
//! ```
//!
//! Slots are joined in *classes*. Two classes *interfere*, and stay apart, if one is written while
//! the other is live, unless that write is a copy between the two. So a loop updates its parameters
//! in place, and the arm of a branch that changes nothing is left empty.

use super::liveness::{Liveness, Time, write_time};
use super::*;
use crate::options::Optimisation;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use wavejit_ir::Op;

/// A move from one slot to another.
struct SlotCopy {
    dst: Slot,
    src: Slot,
    /// Of its block.
    cold: bool,
    depth: u32,
}

#[derive(Default)]
struct Class {
    /// The start and the end of each span in which some member is live. None touches another.
    spans: BTreeMap<Time, Time>,
    /// When a member is written, and from which slot if that is by a copy.
    writes: Vec<(Time, Option<Slot>)>,
}

impl Class {
    fn is_live(&self, time: Time) -> bool {
        let latest = self.spans.range(..=time).next_back();
        latest.is_some_and(|(_, &end)| time < end)
    }

    fn add_span(&mut self, mut span: Range<Time>) {
        while let Some((&start, &end)) = self.spans.range(..=span.end).next_back()
            && end >= span.start
        {
            self.spans.remove(&start);
            span = span.start.min(start)..span.end.max(end);
        }
        self.spans.insert(span.start, span.end);
    }
}

/// A class with more writes takes no more members, so that the tests for interference stay quick.
const MAX_WRITES: usize = 512;

/// A forest of slots, with a class at each root that may be joined to another.
struct Classes {
    parents: Vec<Slot>,
    classes: Vec<Option<Box<Class>>>,
}

impl Classes {
    /// The smaller of two trees goes under the greater, so the way up is short.
    fn root(&self, mut slot: Slot) -> Slot {
        while self.parents[slot.0 as usize] != slot {
            slot = self.parents[slot.0 as usize];
        }
        slot
    }

    /// Joins the classes of two slots, unless they interfere.
    fn try_join(&mut self, a: Slot, b: Slot) {
        let roots = [self.root(a), self.root(b)];
        let [Some(a), Some(b)] = roots.map(|root| self.classes[root.0 as usize].as_deref()) else {
            return;
        };
        if roots[0] == roots[1] || a.writes.len() + b.writes.len() > MAX_WRITES {
            return;
        }

        let overwrites = |writer: &Class, other: &Class| {
            writer.writes.iter().any(|&(time, src)| {
                other.is_live(time) && !src.is_some_and(|src| roots.contains(&self.root(src)))
            })
        };
        if overwrites(a, b) || overwrites(b, a) {
            return;
        }

        let [child, root] = if a.writes.len() < b.writes.len() {
            roots
        } else {
            [roots[1], roots[0]]
        };
        self.parents[child.0 as usize] = root;
        if let Some(child) = self.classes[child.0 as usize].take()
            && let Some(root) = &mut self.classes[root.0 as usize]
        {
            root.writes.extend(child.writes);
            for (start, end) in child.spans {
                root.add_span(start..end);
            }
        }
    }
}

pub fn slots(plan: &mut Plan, switches: &Switches) {
    let mut copies = copies(plan);
    if copies.is_empty() || !switches.take(Optimisation::Coalesce) {
        return;
    }

    // The copies that run most often have the first chance.
    copies.sort_by_key(|copy| (copy.cold, Reverse(copy.depth)));
    let mut classes = lone_classes(plan, &copies);
    for copy in &copies {
        classes.try_join(copy.dst, copy.src);
    }
    rename(plan, &classes);
}

/// The destination and the source, if the step copies a slot.
fn as_copy(step: &Step) -> Option<[Slot; 2]> {
    match *step {
        Step::Lane(LaneOp::Move {
            dst,
            src: Lanes::Slot(src),
        }) => Some([dst, src]),
        _ => None,
    }
}

/// The copies whose slots may both be renamed.
fn copies(plan: &Plan) -> Vec<SlotCopy> {
    let is_pinned = pinned_slots(plan);
    let mut copies = Vec::new();
    for &id in &plan.order {
        let Block { cold, depth, .. } = *plan.block(id);
        for [dst, src] in plan.block(id).steps.iter().filter_map(as_copy) {
            let is_free = !is_pinned[dst.0 as usize] && !is_pinned[src.0 as usize];
            if is_free && plan.slot(dst).size == plan.slot(src).size {
                copies.push(SlotCopy {
                    dst,
                    src,
                    cold,
                    depth,
                });
            }
        }
    }
    copies
}

/// The slots that keep their names to themselves: inputs, those that [`rename_step`] does not
/// reach, and those from which the verifier must be able to tell that an index is in bounds.
fn pinned_slots(plan: &Plan) -> Vec<bool> {
    let mut is_pinned: Vec<bool> = plan.slots.iter().map(|slot| slot.is_input).collect();
    let mut is_index = vec![false; plan.slots.len()];

    // A check names its indices even if the lanes are served one by one, and only extract them.
    for check in &plan.checks {
        if let Pattern::Indexed { indices, .. } = check.pattern {
            is_pinned[indices.0 as usize] = true;
            is_index[indices.0 as usize] = true;
        }
    }

    // Going backwards, the use of an index comes before its definition.
    let blocks = plan.order.iter().rev().map(|&id| plan.block(id));
    for step in blocks.flat_map(|block| block.steps.iter().rev()) {
        step.touches(&mut |touch| {
            let Some(slot) = touch.slot() else {
                return;
            };
            let is_renamed = match step {
                Step::Lane(_) => !matches!(touch, Touch::ReadStored(_)),
                // A call that may be skipped does not always write its output.
                Step::Call(call)
                    if call.unless.is_none()
                        && [call.output, call.second_output].contains(&Some(slot)) =>
                {
                    true
                }
                Step::Call(_) => matches!(touch, Touch::ReadLanes(_)),
                Step::Declare(_)
                | Step::Extract { .. }
                | Step::Insert { .. }
                | Step::Permute { .. } => true,
                _ => false,
            };
            is_pinned[slot.0 as usize] |= !is_renamed;
        });

        match step {
            Step::Address { slot, .. } => is_index[slot.0 as usize] = true,
            Step::Lane(LaneOp::Reduce {
                op: Op::Max,
                src: Lanes::Slot(tested),
                ..
            }) => {
                // What the tested indices are made from does not matter.
                is_pinned[tested.0 as usize] = true;
                is_index[tested.0 as usize] = false;
            }
            Step::Lane(LaneOp::Pure { dst, op, args, .. }) if is_index[dst.0 as usize] => {
                if let (Op::Mul | Op::Add, [Lanes::Slot(source), Lanes::Runs(..)])
                | (Op::Select, [_, Lanes::Slot(source), Lanes::Runs(..)]) = (op, &args[..])
                {
                    is_pinned[source.0 as usize] = true;
                    is_index[source.0 as usize] = true;
                }
            }
            _ => {}
        }
    }
    is_pinned
}

/// A class for each slot of the copies.
fn lone_classes(plan: &Plan, copies: &[SlotCopy]) -> Classes {
    let mut is_copied = vec![false; plan.slots.len()];
    for copy in copies {
        is_copied[copy.dst.0 as usize] = true;
        is_copied[copy.src.0 as usize] = true;
    }

    let mut liveness = Liveness::new(plan, |slot| is_copied[slot.0 as usize]);
    let mut classes: Vec<Option<Box<Class>>> = Vec::new();
    classes.resize_with(plan.slots.len(), || None);
    for slot in copies.iter().flat_map(|copy| [copy.dst, copy.src]) {
        if std::mem::take(&mut is_copied[slot.0 as usize])
            && let Some(mut life) = liveness.life(slot)
        {
            let class = classes[slot.0 as usize].insert(Box::default());
            life.spans.sort_unstable_by_key(|span| span.start);
            // Spans that follow each other are joined first, which is cheaper.
            life.spans.dedup_by(|later, earlier| {
                let touches = later.start <= earlier.end;
                if touches {
                    earlier.end = earlier.end.max(later.end);
                }
                touches
            });
            class.spans = life
                .spans
                .iter()
                .map(|span| (span.start, span.end))
                .collect();
        }
    }

    let mut steps_before = 0;
    for &id in &plan.order {
        for step in &plan.block(id).steps {
            // A declared slot may hold anything, and so another's value too.
            if !matches!(step, Step::Declare(_)) {
                step.touches(&mut |touch| {
                    if let Touch::WriteLanes(slot) = touch
                        && let Some(class) = &mut classes[slot.0 as usize]
                    {
                        let src = as_copy(step).map(|[_, src]| src);
                        class.writes.push((write_time(steps_before), src));
                    }
                });
            }
            steps_before += 1;
        }
        steps_before += 1;
    }

    let parents = (0..plan.slots.len() as u32).map(Slot).collect();
    Classes { parents, classes }
}

/// Names each slot for its class, and drops the steps that this leaves with nothing to do.
fn rename(plan: &mut Plan, classes: &Classes) {
    let mut is_written = vec![false; plan.slots.len()];
    for id in &plan.order {
        plan.blocks[id.0 as usize].steps.retain_mut(|step| {
            rename_step(step, |slot| *slot = classes.root(*slot));

            // A declaration is needed only as the first write. Later it would end a value's life.
            let is_idle = match *step {
                Step::Declare(slot) => is_written[slot.0 as usize],
                _ => as_copy(step).is_some_and(|[dst, src]| dst == src),
            };
            step.touches(&mut |touch| {
                if let Touch::WriteLanes(slot) = touch {
                    is_written[slot.0 as usize] |= !is_idle;
                }
            });
            !is_idle
        });
    }
}

fn rename_step(step: &mut Step, rename: impl Fn(&mut Slot)) {
    let rename_operand = |operand: &mut Lanes| {
        if let Lanes::Slot(slot) = operand {
            rename(slot);
        }
    };
    match step {
        Step::Lane(LaneOp::Pure { dst, args, .. }) => {
            rename(dst);
            args.iter_mut().for_each(rename_operand);
        }
        Step::Lane(LaneOp::Move { dst, src }) => {
            rename(dst);
            rename_operand(src);
        }
        Step::Lane(LaneOp::Store { src, .. } | LaneOp::Reduce { src, .. }) => rename_operand(src),
        Step::Lane(LaneOp::WideLoad { dsts, .. }) => dsts.iter_mut().for_each(&rename),
        Step::Lane(LaneOp::WideStore { srcs, .. }) => srcs.iter_mut().for_each(rename_operand),
        Step::Lane(LaneOp::Load { dst: slot, .. } | LaneOp::Ballot { src: slot, .. })
        | Step::Declare(slot)
        | Step::Extract { slot, .. }
        | Step::Insert { slot, .. } => rename(slot),
        Step::Permute { dst, src, .. } => {
            rename(dst);
            rename(src);
        }
        Step::Call(call) => {
            call.operands.iter_mut().for_each(rename_operand);
            call.output.iter_mut().for_each(&rename);
            call.second_output.iter_mut().for_each(&rename);
        }
        // The slots of other steps are pinned.
        _ => {}
    }
}
