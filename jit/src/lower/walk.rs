//! Runs a loop one lane at a time, where each lane walks a range of its own, as in a row of a
//! sparse matrix.
//!
//! ```text
//! loop(j = start, sum = 0) {            for each active lane {
//!   if j >= end { break(sum) }            the same loop, on scalars
//!   continue(j + 1, sum + load a[j])    }
//! }
//! ```
//!
//! Vectors do such a loop no good: its loads are scattered, and the wave waits for its longest
//! lane. The loop has no effect but its results, so nothing can tell that a lane ran ahead. If a
//! check fails, or the lanes take too long, the attempt is dropped and the wave runs the loop in
//! lockstep from the start, which faults exactly.

use super::Lowering;
use crate::analysis::cost;
use crate::analysis::index::target;
use crate::analysis::loops::{Loop, only_steers};
use crate::context;
use crate::options::Optimisation;
use crate::plan::{self, BlockId, LaneOp, Lanes, Level, Reg, Slot, Step};
use rustc_hash::FxHashSet;
use wavejit_ir::{Inst, InstKind, Label, Op, Region, Type::*, Value};

/// Rounds that a wave's lanes may take together, without a poll.
const MAX_ROUNDS: u64 = 1 << 18;

/// The state of the lowering while it makes the code for one lane.
#[derive(Clone, Copy)]
pub struct Walk {
    pub label: Label,
    pub rounds_left: Reg,
    /// The start of the loop's copy in lockstep.
    pub give_up: BlockId,
}

impl Lowering<'_> {
    /// Lowers `inst` both ways, if it is a loop that is worth walking.
    pub fn try_walk(&mut self, inst: &Inst) -> bool {
        let Some(lp) = Loop::of(inst) else {
            return false;
        };
        let find = || self.inputs_if_worth_walking(lp);
        let Some(inputs) = self.switches.attempt(Optimisation::Walk, find) else {
            return false;
        };

        let (give_up, outputs) = self.lane_by_lane(lp, &inputs);
        let done = self.b.new_block();
        self.b.end(plan::Exit::Jump(done));

        // The copy in lockstep leaves its results in the same slots.
        self.b.start(give_up).cold = true;
        self.in_lockstep(inst, lp.label);
        for (&result, dst) in inst.results.iter().zip(outputs) {
            let src = self.lowered(result).lanes.clone();
            self.b.push(Step::Lane(LaneOp::Move { dst, src }));
            self.define(result, Lanes::Slot(dst).into());
        }
        self.b.end(plan::Exit::Jump(done));
        self.b.start(done);
        true
    }

    /// The values from outside that a loop uses and that differ between lanes, if it is worth
    /// walking.
    fn inputs_if_worth_walking(&self, lp: Loop) -> Option<Vec<Value>> {
        // Lanes must leave at different times, and only by the loop's end, with results that live
        // in slots.
        let flow = self.shapes.flow(lp.label);
        let is_varying = |&result: &Value| self.shapes.is_varying(result);
        let size = lp.body.insts.len();
        let has_form = flow.has_divergent_exit
            && flow.reaches_end
            && !flow.has_outward_jump
            && target(&lp.body.exit).is_some()
            && lp.inst.results.iter().all(is_varying)
            && size <= cost::WALK.insts;
        if !has_form || size > self.scattered_loads(lp)? * cost::WALK_INSTS_PER_LOAD {
            return None;
        }

        let mut inputs = lp.init.to_vec();
        for inst in &lp.body.insts {
            inst.kind.each_operand(|operand| inputs.push(operand));
        }
        lp.body.each_exit(&mut |exit| inputs.extend(exit.args()));
        inputs.retain(|&input| {
            self.index.is_defined_before(input, lp.label) && !self.shapes.is_uniform(input)
        });
        inputs.sort_unstable();
        inputs.dedup();

        // A lane's value is taken from a slot, and a boolean may have only a mask.
        let is_number = |&input: &Value| self.kernel.type_of(input) != Bool;
        inputs.iter().all(is_number).then_some(inputs)
    }

    /// The scattered loads in a loop's body, or `None` if it has an instruction that rules out
    /// walking.
    fn scattered_loads(&self, lp: Loop) -> Option<usize> {
        // What comes from scattered loads must not steer the loop, or one lane could not keep
        // several in flight. The second sweep sees what reaches a test through the parameters.
        let mut loaded = FxHashSet::default();
        let mut loads = 0;
        for _sweep in 0..2 {
            loads = 0;
            for inst in &lp.body.insts {
                let (mut is_loaded, mut varies) = (false, false);
                inst.kind.each_operand(|operand| {
                    is_loaded |= loaded.contains(&operand);
                    varies |= self.shapes.is_varying(operand);
                });

                let jumps = |arm: &Region| target(&arm.exit).is_some();
                match &inst.kind {
                    InstKind::Load(access)
                        if access.sync.is_none() && self.lane_stride(access) == 0 =>
                    {
                        if varies {
                            loads += 1;
                            is_loaded = true;
                        }
                    }
                    _ if cost::WALK.admits(inst) => {}
                    _ if only_steers(inst) && inst.kind.regions().all(jumps) && !is_loaded => {}
                    _ => return None,
                }
                if is_loaded {
                    loaded.extend(inst.results.iter().copied());
                }
            }

            let steps = lp.params.iter().zip(lp.body.exit.args());
            let carrying = steps.filter(|(_, next)| loaded.contains(*next));
            let params: Vec<_> = carrying.map(|(&param, _)| param).collect();
            loaded.extend(params);
        }
        Some(loads)
    }

    /// Lowers the copy that runs one lane at a time. Gives the block at which it gives up, and its
    /// results' slots.
    fn lane_by_lane(&mut self, lp: Loop, inputs: &[Value]) -> (BlockId, Vec<Slot>) {
        // Make each input readable by lane, and a slot for each result.
        let mut in_whole_wave = Vec::new();
        let mut sources = Vec::new();
        for &input in inputs {
            let (ty, lowered) = (self.kernel.type_of(input), self.lowered(input).clone());
            sources.push(self.b.extractable(ty, lowered.lanes.clone()));
            in_whole_wave.push(lowered);
        }
        let mut outputs = Vec::new();
        for &result in &lp.inst.results {
            let slot = self.b.new_slot(self.kernel.type_of(result));
            self.b.push(Step::Declare(slot));
            outputs.push(slot);
        }

        let walk = Walk {
            label: lp.label,
            rounds_left: self.b.new_reg(U64, Level::Wave),
            give_up: self.b.new_block(),
        };
        let all_rounds = self.b.constant(U64, MAX_ROUNDS);
        self.b.assign(walk.rounds_left, all_rounds);

        // The loop over lanes.
        let lanes = self.b.begin_lanes(self.mask);
        for (&input, source) in inputs.iter().zip(&sources) {
            let ty = self.kernel.type_of(input);
            self.values[input.index()] = Some(self.b.extract(ty, source, lanes.lane).into());
        }
        self.for_one_lane(lp, walk);
        for (&result, &slot) in lp.inst.results.iter().zip(&outputs) {
            self.b.push(Step::Insert {
                slot,
                lane: lanes.lane,
                src: self.scalar(result),
            });
        }
        self.b.end_lanes(lanes);
        for (input, lowered) in inputs.iter().zip(in_whole_wave) {
            self.values[input.index()] = Some(lowered);
        }

        // The rounds are paid for afterwards, and the next loop or workgroup polls.
        let spent = self.b.op(Op::Sub, U64, &[all_rounds, walk.rounds_left]);
        let fuel = self.b.field(context::FUEL, I64, Level::Driver);
        let left = self.b.op(Op::Sub, I64, &[fuel, spent]);
        self.b.assign(fuel, left);
        (walk.give_up, outputs)
    }

    /// Lowers a loop for a wave of one lane, in which every value is uniform.
    fn for_one_lane(&mut self, lp: Loop, walk: Walk) {
        let one_lane = self.one_lane_shapes.take();
        let one_lane = one_lane.unwrap_or_else(|| self.shapes.for_one_lane());
        let whole_wave = std::mem::replace(&mut self.shapes, one_lane);
        let (mask, reported) = (self.mask, self.accesses.len());
        self.walk = Some(walk);
        self.mask = self.b.all_lanes();

        self.in_lockstep(lp.inst, lp.label);

        self.walk = None;
        self.mask = mask;
        self.one_lane_shapes = Some(std::mem::replace(&mut self.shapes, whole_wave));
        // The copy in lockstep reports the loop's accesses, with their true shapes.
        self.accesses.truncate(reported);
    }

    /// Ends a round of one lane, and gives up if the wave has had too many.
    pub fn count_round(&mut self, walk: Walk) {
        let left = self.b.op_with(Op::Sub, U64, walk.rounds_left, 1);
        self.b.assign(walk.rounds_left, left);
        self.b.continue_if(left, walk.give_up);
    }
}
