//! Emits a stretch as a loop over strips of lanes, with one loop for each run if its operands differ by run.

use super::function::Emitter;
use super::strip::{Hoisted, Strip};
use super::vector::QUAD;
use super::vector::vector_type;
use crate::analysis::cost::instructions_per_quad;
use crate::options::Optimisation;
use crate::plan::{Home, LaneOp, Lanes, Pattern, Plan, Reg, Slot, Step, Touch};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder, Value, types::*};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use wavejit_ir::{Op, Type};

/// Vector registers that a strip may fill. A few more than x86 has, since a rare spill is cheap.
const REGISTERS: u32 = 18;
/// Instructions that the copies of all the stretches of a plan may take together.
const PLAN_BUDGET: u32 = 2400;

/// How a stretch uses one slot.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// It is read before it is written, so it must keep its old value until the strip ends.
    pub is_carried: bool,
    pub last_write: Option<usize>,
    first_read: Option<usize>,
    last_read: usize,
}

fn usages(ops: &[LaneOp]) -> FxHashMap<Slot, Usage> {
    let mut usages: FxHashMap<Slot, Usage> = FxHashMap::default();
    for (position, op) in ops.iter().enumerate() {
        op.touches(&mut |touch| match touch {
            Touch::ReadLanes(slot) => {
                let usage = usages.entry(slot).or_default();
                usage.is_carried |= usage.last_write.is_none();
                usage.first_read.get_or_insert(position);
                usage.last_read = position;
            }
            Touch::WriteLanes(slot) => usages.entry(slot).or_default().last_write = Some(position),
            _ => {}
        });
    }
    usages
}

/// About how many machine instructions one copy of each stretch takes.
pub fn plan_cost(plan: &Plan) -> u32 {
    let steps = plan.blocks.iter().flat_map(|block| &block.steps);
    steps
        .map(|step| {
            if let Step::Stretch(ops) = step {
                4 + ops.iter().map(cost).sum::<u32>()
            } else {
                0
            }
        })
        .sum()
}

/// About how many machine instructions an operation takes per quad.
fn cost(op: &LaneOp) -> u32 {
    match *op {
        LaneOp::Move { .. } => 0,
        LaneOp::Load {
            from: ref access, ..
        }
        | LaneOp::Store { to: ref access, .. } => match access.pattern {
            Pattern::Indexed { .. } => 8,
            Pattern::Strided(stride) if stride != access.cell.size() => 4,
            _ => 1,
        },
        LaneOp::Pure { op, ty, .. } => instructions_per_quad(op, ty),
        // A step of a reduction of floats may be a `min`.
        LaneOp::Reduce { ty, .. } if ty.is_float() => instructions_per_quad(Op::Min, ty),
        _ => 1,
    }
}

impl Emitter<'_, '_> {
    /// The most vectors per quad that are alive at once.
    fn pressure(&self, ops: &[LaneOp], usages: &FxHashMap<Slot, Usage>) -> u32 {
        let mut changes = vec![0i32; ops.len() + 1];
        for (&slot, usage) in usages {
            let Some(first_read) = usage.first_read else {
                continue;
            };
            let is_computed =
                |&write: &usize| !usage.is_carried && !matches!(ops[write], LaneOp::Load { .. });
            let vectors = self.plan.slot(slot).size as i32 / 4;
            changes[usage
                .last_write
                .filter(is_computed)
                .unwrap_or(first_read)
                .min(usage.last_read)] += vectors;
            changes[usage.last_read] -= vectors;
        }
        let alive = changes.iter().scan(0, |alive, change| {
            *alive += change;
            Some(*alive)
        });
        alive.max().unwrap_or(0).max(1) as u32
    }

    /// Quads per strip, and strips to write out in each round. Wider strips hide latency and loop overhead, and cost
    /// compile time.
    fn strip_width(
        &self,
        ops: &[LaneOp],
        usages: &FxHashMap<Slot, Usage>,
        quads: u32,
        loops: u32,
    ) -> (u32, u32) {
        let cost = ops.iter().map(cost).sum::<u32>().max(1);
        // A small plan can afford several copies of everything, and a loop is worth more than code that runs once.
        let share = (PLAN_BUDGET / self.plan_cost.max(1)).min(4) * cost;
        let budget = match (share, self.depth) {
            (0, 0) => 0,
            (0, _) => 64,
            (_, 0) => share.max(64),
            _ => share.max(192),
        };
        let fits = |&copies: &u32| quads.is_multiple_of(copies) && copies * loops * cost <= budget;
        let Some(copies) = self.switches.attempt(Optimisation::WideStrips, || {
            [8, 4, 2].into_iter().find(fits)
        }) else {
            return (1, 1);
        };
        let pressure = self.pressure(ops, usages);
        let width = [4, 2]
            .into_iter()
            .find(|&width| width <= copies && width * pressure <= REGISTERS)
            .unwrap_or(1);
        (width, copies / width)
    }

    pub fn stretch(&mut self, ops: &[LaneOp]) {
        let runs = ops.iter().flat_map(|op| {
            op.operands()
                .iter()
                .map(Lanes::regs)
                .chain(op.access().map(|access| &access.pointer.runs[..]))
        });
        let loops = runs.map(<[Reg]>::len).fold(1, usize::max) as u32;
        let lanes = self.plan.variant.lanes() / loops;
        let usages = usages(ops);
        let (quads, copies) = self.strip_width(ops, &usages, lanes / QUAD, loops);
        let start = |op: &LaneOp| match *op {
            LaneOp::Ballot { dst, .. } => Some(self.ops.constant(self.type_of(dst), 0)),
            LaneOp::Reduce { ty, identity, .. } => {
                Some(self.ops.constant(vector_type(ty), identity.into()))
            }
            _ => None,
        };
        let mut totals: Vec<Value> = ops.iter().filter_map(start).collect();
        for first in (0..loops).map(|run| run * lanes) {
            let hoisted = self.hoist(ops, first);
            let body = (quads * copies * QUAD != lanes).then(|| self.ops.b.create_block());
            let position = body.map(|body| {
                let zero = self.ops.constant(I64, 0);
                let args: Vec<BlockArg> = totals
                    .iter()
                    .chain([&zero])
                    .map(|&value| value.into())
                    .collect();
                self.ops.b.ins().jump(body, &args);
                for total in &mut totals {
                    *total = self
                        .ops
                        .b
                        .append_block_param(body, self.ops.type_of(*total));
                }
                self.ops.b.switch_to_block(body);
                self.ops.b.append_block_param(body, I64)
            });
            let mut strip = Strip::new(&hoisted, first, position, quads);
            (0..copies).for_each(|_| self.strip(&mut strip, ops, &usages, &mut totals));
            if let Some((body, position)) = body.zip(position) {
                let next = self
                    .ops
                    .b
                    .ins()
                    .iadd_imm_u(position, i64::from(quads * copies * QUAD));
                let goes_on = self
                    .ops
                    .b
                    .ins()
                    .icmp_imm_u(IntCC::NotEqual, next, i64::from(lanes));
                let args: Vec<BlockArg> = totals
                    .iter()
                    .chain([&next])
                    .map(|&value| value.into())
                    .collect();
                let after = self.ops.b.create_block();
                self.ops.b.ins().brif(goes_on, body, &args, after, &[]);
                self.ops.b.switch_to_block(after);
            }
        }
        let results = ops
            .iter()
            .filter(|op| matches!(op, LaneOp::Ballot { .. } | LaneOp::Reduce { .. }));
        results
            .zip(totals)
            .for_each(|(op, total)| self.finish_total(op, total));
    }

    fn finish_total(&mut self, op: &LaneOp, total: Value) {
        match *op {
            LaneOp::Ballot { dst, .. } => self.write(dst, total),
            LaneOp::Reduce { dst, op, ty, .. } => {
                let total = [[2, 3, 0, 1], [1, 0, 3, 2]]
                    .into_iter()
                    .fold(total, |total, words| {
                        let swapped = self.ops.shuffle(total, total, words, vector_type(ty));
                        self.ops
                            .vector(op, ty, &[smallvec![total], smallvec![swapped]])[0]
                    });
                let total = self.ops.b.ins().extractlane(total, 0);
                self.write(dst, total);
            }
            _ => {}
        }
    }

    /// Reads the pointers and spreads the scalars of the loop that starts at lane `first`.
    fn hoist(&mut self, ops: &[LaneOp], first: u32) -> Hoisted {
        let mut hoisted = Hoisted::default();
        for op in ops {
            let is_shift = matches!(
                op,
                LaneOp::Pure {
                    op: Op::Shl | Op::Shr,
                    ..
                }
            );
            for operand in op.operands().iter().take(if is_shift { 1 } else { 3 }) {
                let Lanes::Runs(runs, 0) = operand else {
                    continue;
                };
                let (reg, _) = self.run_at(runs, first);
                let info = self.plan.reg(reg);
                if !matches!(info.home, Home::Const(_)) && !hoisted.splats.contains_key(&reg) {
                    let mut scalar = self.read(reg);
                    if info.ty == Type::Bool {
                        scalar = self.ops.b.ins().bmask(I32, scalar);
                    }
                    hoisted
                        .splats
                        .insert(reg, self.ops.b.ins().splat(vector_type(info.ty), scalar));
                }
            }
            if let Some(Pattern::Indexed { table, .. }) = op.access().map(|access| access.pattern) {
                hoisted
                    .scalars
                    .entry(table)
                    .or_insert_with(|| self.read(table));
            }
            if let Some((reg, _)) = op
                .access()
                .map(|access| self.run_at(&access.pointer.runs, first))
            {
                hoisted.scalars.entry(reg).or_insert_with(|| self.read(reg));
            }
        }
        hoisted.scalars.insert(Reg::FRAME, self.read(Reg::FRAME));
        hoisted
    }

    /// The scalar that stands for a lane, and how far that lane is past the first that it stands for.
    pub fn run_at(&self, runs: &[Reg], lane: u32) -> (Reg, u32) {
        let lanes = self.plan.variant.lanes() / runs.len() as u32;
        (runs[(lane / lanes) as usize], lane % lanes)
    }
}
