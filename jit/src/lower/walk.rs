//! Runs a loop one lane at a time, where each lane walks a range of its own, as in a row of a sparse matrix.
//!
//! Vectors do such a loop no good: its loads are scattered, and the wave waits for its longest lane. The loop has
//! no effect but its results, so nothing can tell that a lane ran ahead. If a check fails, or the lanes take too
//! long, the attempt is dropped and the wave runs the loop in lockstep from the start, which faults exactly.

use super::Lowering;
use crate::analysis::index::target;
use crate::analysis::shape::Shape;
use crate::context;
use crate::options::Optimisation;
use crate::plan::{self, BlockId, Lanes, Level, Reg, Step};
use rustc_hash::FxHashSet;
use wavejit_ir::{Type::*, *};

/// Rounds that a wave's lanes may take together, without a poll.
const MAX_ROUNDS: u64 = 1 << 18;
const MAX_INSTS: usize = 48;
/// With more arithmetic than this for each scattered load, vectors win.
const MAX_INSTS_PER_LOAD: usize = 8;

/// The state of the lowering while it makes the code for one lane.
#[derive(Clone, Copy)]
pub struct Walk {
    pub label: Label,
    pub rounds_left: Reg,
    pub give_up: BlockId,
}

impl Lowering<'_> {
    /// The values from outside that a loop uses, if it is worth walking.
    fn inputs_of_walk(&self, inst: &Inst, label: Label) -> Option<Vec<Value>> {
        let InstKind::Loop {
            params, init, body, ..
        } = &inst.kind
        else {
            return None;
        };
        let flow = self.shapes.flow(label);
        let is_slot = |&result: &Value| self.shapes.shape(result) == Shape::Varying;
        (flow.sheds
            && flow.ends
            && !flow.escapes
            && body.insts.len() <= MAX_INSTS
            && inst.results.iter().all(is_slot))
        .then_some(())?;
        let (mut inputs, mut loads) = (init.clone(), 0);
        // What comes from scattered loads must not steer the loop, or one lane could not keep several in flight.
        let mut loaded = FxHashSet::default();
        for _ in 0..2 {
            loads = 0;
            for inst in &body.insts {
                let (mut is_loaded, mut varies) = (false, false);
                inst.kind.each_operand(|operand| {
                    is_loaded |= loaded.contains(&operand);
                    varies |= self.shapes.shape(operand) == Shape::Varying;
                    inputs.push(operand);
                });
                match &inst.kind {
                    InstKind::Pure { op, .. } if !math::is_approximate(*op) => {}
                    InstKind::Load(access)
                        if access.sync.is_none() && self.lane_stride(access) == 0 =>
                    {
                        loads += usize::from(varies);
                        is_loaded |= varies;
                    }
                    InstKind::If { .. } if !is_loaded => {
                        for arm in inst.kind.regions() {
                            (arm.insts.is_empty() && target(&arm.exit).is_some()).then_some(())?;
                            inputs.extend(arm.exit.args());
                        }
                    }
                    _ => return None,
                }
                loaded.extend(inst.results.iter().filter(|_| is_loaded));
            }
            let carried: Vec<_> = params
                .iter()
                .zip(body.exit.args())
                .filter(|step| loaded.contains(step.1))
                .collect();
            loaded.extend(carried.into_iter().map(|step| *step.0));
        }
        inputs.extend(body.exit.args());
        inputs.retain(|&input| {
            self.index.is_defined_before(input, label) && self.shapes.shape(input) != Shape::Uniform
        });
        inputs.sort_unstable();
        inputs.dedup();
        let pays = body.insts.len() <= loads * MAX_INSTS_PER_LOAD && target(&body.exit).is_some();
        (pays
            && inputs
                .iter()
                .all(|&input| self.kernel.type_of(input) != Bool))
        .then_some(inputs)
    }

    /// Lowers a loop both ways, if it is worth walking.
    pub fn walk(&mut self, inst: &Inst, label: Label) -> bool {
        let attempt = || self.inputs_of_walk(inst, label);
        let Some(inputs) = self.switches.attempt(Optimisation::Walk, attempt) else {
            return false;
        };
        let types = |values: &[Value]| {
            values
                .iter()
                .map(|&value| self.kernel.type_of(value))
                .collect::<Vec<_>>()
        };
        let (input_types, result_types) = (types(&inputs), types(&inst.results));
        let held: Vec<_> = inputs
            .iter()
            .map(|&input| self.lowered(input).clone())
            .collect();
        let sources: Vec<_> = held
            .iter()
            .zip(&input_types)
            .map(|(held, &ty)| self.b.extractable(ty, held.lanes.clone()))
            .collect();
        let outputs: Vec<_> = result_types.iter().map(|&ty| self.b.new_slot(ty)).collect();
        outputs
            .iter()
            .for_each(|&slot| self.b.push(Step::Declare(slot)));
        let walk = Walk {
            label,
            rounds_left: self.b.new_reg(U64, Level::Wave),
            give_up: self.b.new_block(),
        };
        let all_rounds = self.b.constant(U64, MAX_ROUNDS);
        self.b.assign(walk.rounds_left, all_rounds);

        let (mask, reported) = (self.mask, self.accesses.len());
        let lanes = self.b.begin_lanes(mask);
        for ((&input, source), &ty) in inputs.iter().zip(&sources).zip(&input_types) {
            self.values[input.index()] = Some(self.b.extract(ty, source, lanes.lane).into());
        }
        let one_lane = self.one_lane_shapes.take();
        let one_lane = one_lane.unwrap_or_else(|| self.shapes.for_one_lane());
        let whole_wave = std::mem::replace(&mut self.shapes, one_lane);
        (self.walk, self.mask) = (Some(walk), self.b.all_lanes());
        self.in_lockstep(inst, label);
        (self.walk, self.mask) = (None, mask);
        self.one_lane_shapes = Some(std::mem::replace(&mut self.shapes, whole_wave));
        for (&result, &slot) in inst.results.iter().zip(&outputs) {
            self.b.push(Step::Insert {
                slot,
                lane: lanes.lane,
                src: self.scalar(result),
            });
        }
        self.b.end_lanes(lanes);
        let spent = self.b.op(Op::Sub, U64, &[all_rounds, walk.rounds_left]);
        let fuel = self.b.field(context::FUEL, I64, Level::Driver);
        let left = self.b.op(Op::Sub, I64, &[fuel, spent]);
        self.b.assign(fuel, left);
        let done = self.b.new_block();
        self.b.end(plan::Exit::Jump(done));

        inputs
            .iter()
            .zip(held)
            .for_each(|(input, held)| self.values[input.index()] = Some(held));
        self.accesses.truncate(reported);
        self.b.start(walk.give_up).cold = true;
        self.in_lockstep(inst, label);
        for (&result, &dst) in inst.results.iter().zip(&outputs) {
            self.b.push(Step::Lane(plan::LaneOp::Move {
                dst,
                src: self.lowered(result).lanes.clone(),
            }));
            self.define(result, Lanes::Slot(dst).into());
        }
        self.b.end(plan::Exit::Jump(done));
        self.b.start(done);
        true
    }
}
