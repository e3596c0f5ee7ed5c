//! Emits a stretch as a loop over strips of lanes, or as one loop for each run if its operands
//! differ by run.
//!
//! A ballot or a reduction keeps a running *total* through those loops.

use super::function::Emitter;
use super::strip::{Hoisted, Strip};
use super::strip_shape::StripShape;
use super::vector::{QUAD, vector_type};
use crate::plan::{Home, LaneOp, Lanes, Pattern, Reg, Slot, Touch};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Value, types::*};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::ops::Range;
use wavejit_ir::{Op, Type};

/// How a stretch uses one slot. The numbers are positions among its operations.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// It is read before it is written.
    pub is_carried: bool,
    pub first_write: Option<usize>,
    pub last_write: Option<usize>,
    pub first_read: Option<usize>,
    pub last_read: usize,
}

pub type Usages = FxHashMap<Slot, Usage>;

/// Where a lane lies among the runs of an operand.
pub struct PlaceInRun {
    /// The scalar of its run.
    pub reg: Reg,
    pub lanes_before: u32,
}

fn usages(ops: &[LaneOp]) -> Usages {
    let mut usages = Usages::default();
    for (position, op) in ops.iter().enumerate() {
        op.touches(&mut |touch| match touch {
            Touch::ReadLanes(slot) => {
                let usage = usages.entry(slot).or_default();
                usage.is_carried |= usage.last_write.is_none();
                usage.first_read.get_or_insert(position);
                usage.last_read = position;
            }
            Touch::WriteLanes(slot) => {
                let usage = usages.entry(slot).or_default();
                usage.first_write.get_or_insert(position);
                usage.last_write = Some(position);
            }
            _ => {}
        });
    }
    usages
}

/// The most runs that any operand or pointer has.
fn most_runs(ops: &[LaneOp]) -> u32 {
    let mut runs = 1;
    for op in ops {
        for operand in op.operands() {
            runs = runs.max(operand.regs().len());
        }
        if let Some(access) = op.access() {
            runs = runs.max(access.pointer.runs.len());
        }
    }
    runs as u32
}

/// What a jump to the head of a stretch's loop passes.
fn loop_args(totals: &[Value], position: Value) -> Vec<BlockArg> {
    let values = totals.iter().copied().chain([position]);
    values.map(BlockArg::from).collect()
}

impl Emitter<'_, '_> {
    pub fn stretch(&mut self, ops: &[LaneOp]) {
        let loops = most_runs(ops);
        let lanes = self.plan.variant.lanes() / loops;
        let usages = usages(ops);
        let shape = self.strip_shape(ops, &usages, lanes / QUAD, loops);

        let mut totals: Vec<Value> = ops.iter().filter_map(|op| self.start_total(op)).collect();
        for run in 0..loops {
            let lanes = run * lanes..(run + 1) * lanes;
            self.strip_loop(ops, &usages, shape, lanes, &mut totals);
        }

        let has_total = |op: &&LaneOp| matches!(op, LaneOp::Ballot { .. } | LaneOp::Reduce { .. });
        for (op, total) in ops.iter().filter(has_total).zip(totals) {
            self.finish_total(op, total);
        }
    }

    /// Emits the operations for these lanes, in a loop unless one round covers them all.
    fn strip_loop(
        &mut self,
        ops: &[LaneOp],
        usages: &Usages,
        shape: StripShape,
        lanes: Range<u32>,
        totals: &mut [Value],
    ) {
        let hoisted = self.hoist(ops, lanes.start);
        let all_lanes = lanes.end - lanes.start;
        let lanes_per_round = shape.quads * shape.strips * QUAD;

        let head = (lanes_per_round != all_lanes).then(|| self.ops.b.create_block());
        let position = head.map(|head| self.enter_loop(head, totals));

        let mut strip = Strip::new(&hoisted, lanes.start, position, shape.quads);
        for _ in 0..shape.strips {
            self.strip(&mut strip, ops, usages, totals);
        }

        if let (Some(head), Some(position)) = (head, position) {
            let b = &mut self.ops.b;
            let next = b.ins().iadd_imm_u(position, i64::from(lanes_per_round));
            let end = i64::from(all_lanes);
            let goes_on = b.ins().icmp_imm_u(IntCC::NotEqual, next, end);
            let after = b.create_block();
            let args = loop_args(totals, next);
            b.ins().brif(goes_on, head, &args, after, &[]);
            b.switch_to_block(after);
        }
    }

    /// Makes the totals parameters of the loop's head, and gives the number of lanes done so far.
    fn enter_loop(&mut self, head: Block, totals: &mut [Value]) -> Value {
        let zero = self.ops.constant(I64, 0);
        self.ops.b.ins().jump(head, &loop_args(totals, zero));
        for total in totals {
            let ty = self.ops.type_of(*total);
            *total = self.ops.b.append_block_param(head, ty);
        }
        self.ops.b.switch_to_block(head);
        self.ops.b.append_block_param(head, I64)
    }

    fn start_total(&mut self, op: &LaneOp) -> Option<Value> {
        match *op {
            LaneOp::Ballot { dst, .. } => Some(self.ops.constant(self.type_of(dst), 0)),
            LaneOp::Reduce { ty, identity, .. } => {
                Some(self.ops.constant(vector_type(ty), identity.into()))
            }
            _ => None,
        }
    }

    fn finish_total(&mut self, op: &LaneOp, mut total: Value) {
        const SWAP_HALVES: [u8; 4] = [2, 3, 0, 1];
        const SWAP_NEIGHBOURS: [u8; 4] = [1, 0, 3, 2];
        match *op {
            LaneOp::Ballot { dst, .. } => self.write(dst, total),
            LaneOp::Reduce { dst, op, ty, .. } => {
                for words in [SWAP_HALVES, SWAP_NEIGHBOURS] {
                    let swapped = self.ops.shuffle(total, total, words, vector_type(ty));
                    let args = [smallvec![total], smallvec![swapped]];
                    total = self.ops.vector(op, ty, &args)[0];
                }
                let total = self.ops.b.ins().extractlane(total, 0);
                self.write(dst, total);
            }
            _ => {}
        }
    }

    /// Reads the pointers and splats the scalars of the loop that starts at lane `first`.
    fn hoist(&mut self, ops: &[LaneOp], first: u32) -> Hoisted {
        let mut hoisted = Hoisted::default();
        for op in ops {
            // A shift's count stays a scalar.
            let operands = match op {
                LaneOp::Pure {
                    op: Op::Shl | Op::Shr,
                    args,
                    ..
                } => &args[..1],
                _ => op.operands(),
            };
            for operand in operands {
                if let Lanes::Runs(runs, 0) = operand {
                    self.hoist_splat(&mut hoisted, self.place_in_run(runs, first).reg);
                }
            }

            op.touches(&mut |touch| match touch {
                Touch::WriteMemory(space) if !hoisted.stored.contains(&space) => {
                    hoisted.stored.push(space);
                }
                _ => {}
            });
            if let Some(access) = op.access() {
                if let Pattern::Indexed {
                    table: Some(table), ..
                } = access.pattern
                {
                    self.hoist_pointer(&mut hoisted, table);
                }
                let pointer = self.place_in_run(&access.pointer.runs, first).reg;
                self.hoist_pointer(&mut hoisted, pointer);
            }
        }
        self.hoist_pointer(&mut hoisted, Reg::FRAME);
        hoisted
    }

    fn hoist_pointer(&mut self, hoisted: &mut Hoisted, reg: Reg) {
        let entry = hoisted.pointers.entry(reg);
        entry.or_insert_with(|| self.read(reg));
    }

    /// A constant is left to the strips, where it is an operand in memory and takes no register.
    fn hoist_splat(&mut self, hoisted: &mut Hoisted, reg: Reg) {
        let info = self.plan.reg(reg);
        if matches!(info.home, Home::Const(_)) || hoisted.splats.contains_key(&reg) {
            return;
        }
        let mut scalar = self.read(reg);
        if info.ty == Type::Bool {
            scalar = self.ops.b.ins().bmask(I32, scalar);
        }
        let splat = self.ops.b.ins().splat(vector_type(info.ty), scalar);
        hoisted.splats.insert(reg, splat);
    }

    pub fn place_in_run(&self, runs: &[Reg], lane: u32) -> PlaceInRun {
        let run_lanes = self.plan.variant.lanes() / runs.len() as u32;
        PlaceInRun {
            reg: runs[(lane / run_lanes) as usize],
            lanes_before: lane % run_lanes,
        }
    }
}
