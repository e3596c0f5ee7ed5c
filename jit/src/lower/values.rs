//! How values are held, and pure operations on them.

use super::Lowering;
use crate::analysis::index::Def;
use crate::analysis::shape::{IdComparison, Shape, is_library_call};
use crate::context::{self, frame};
use crate::plan::*;
use smallvec::SmallVec;
use wavejit_ir::{Cell, Op, Query, Type, Type::*, Value};

/// Where a value is. Forms that end up unused are removed from the plan later.
#[derive(Clone)]
pub struct Held {
    pub lanes: Lanes,
    /// For a boolean in a slot, its mask.
    pub mask: Option<Reg>,
    /// For a scalar that was read from memory: where, and the builder's epoch then.
    pub source: Option<Box<(Pointer, Cell, u32)>>,
}

impl From<Lanes> for Held {
    fn from(lanes: Lanes) -> Self {
        Self {
            lanes,
            mask: None,
            source: None,
        }
    }
}

impl From<Reg> for Held {
    fn from(reg: Reg) -> Self {
        Lanes::splat(reg).into()
    }
}

impl Lowering<'_> {
    /// Records a value, in the form that its shape promises to later code.
    pub fn define(&mut self, value: Value, mut held: Held) {
        if let (Lanes::Slot(src), Bool, None) = (&held.lanes, self.kernel.type_of(value), held.mask)
        {
            let dst = self.b.new_mask();
            self.b.push(Step::Lane(LaneOp::Ballot { dst, src: *src }));
            held.mask = Some(dst);
        }
        self.held[value.index()] = Some(held);
    }

    pub fn held(&self, value: Value) -> &Held {
        self.held[value.index()]
            .as_ref()
            .expect("values are defined before they are used")
    }

    pub fn lanes(&mut self, value: Value) -> Lanes {
        // Reading it again where it is used saves keeping it in a register through the stretch.
        if let Some((from, cell, _)) = self
            .held(value)
            .source
            .as_deref()
            .filter(|source| source.2 == self.b.epoch)
            .cloned()
        {
            let dst = self.b.new_slot(cell.value_type());
            self.b.push(Step::Lane(LaneOp::Load {
                dst,
                cell,
                from,
                pattern: Pattern::Broadcast,
            }));
            return Lanes::Slot(dst);
        }
        self.held(value).lanes.clone()
    }

    /// The scalar of a uniform value.
    pub fn scalar(&self, value: Value) -> Reg {
        self.held(value).lanes.regs()[0]
    }

    /// The value in the first lane of a run. Its shape must have a stride.
    pub fn in_run(&self, value: Value, run: usize) -> Reg {
        let runs = self.held(value).lanes.regs();
        runs[run % runs.len()]
    }

    /// A boolean as a mask, in which the bits of inactive lanes mean nothing.
    pub fn mask_of(&mut self, value: Value) -> Reg {
        let held = self.held(value).clone();
        match held.lanes {
            Lanes::Runs(runs, _) => self.join_runs(runs.len(), |lowering, run, lanes| {
                let choice = [
                    runs[run],
                    lowering.b.constant_mask(lanes),
                    lowering.b.constant_mask(0),
                ];
                lowering.b.op(Op::Select, U64, &choice)
            }),
            Lanes::Bits(mask) => mask,
            Lanes::Slot(_) => held
                .mask
                .expect("`define` gives every boolean in a slot a mask"),
        }
    }

    /// The union of one mask per run. `part` gets the run's number and the mask of all its lanes.
    fn join_runs(
        &mut self,
        runs: usize,
        mut part: impl FnMut(&mut Self, usize, u128) -> Reg,
    ) -> Reg {
        let lanes = self.variant.lanes() as usize / runs;
        (0..runs).fold(self.b.constant_mask(0), |mask, run| {
            let part = part(self, run, u128::MAX >> (128 - lanes) << (run * lanes));
            self.b.op(Op::Or, U64, &[part, mask])
        })
    }

    pub fn constant(&mut self, result: Value, bits: u64) -> Held {
        self.b.constant(self.kernel.type_of(result), bits).into()
    }

    /// Each lane's number.
    pub fn lane_ids(&mut self) -> Lanes {
        let step = u64::from(self.variant.run_lanes());
        Lanes::Runs(
            (0..self.variant.runs() as u64)
                .map(|run| self.b.constant(U32, run * step))
                .collect(),
            1,
        )
    }

    pub fn query(&mut self, query: Query) -> Held {
        let mut field =
            |first: u32, d: u8, level| self.b.field(first + 4 * u32::from(d), U32, level).into();
        match query {
            Query::WorkgroupId(d) => field(context::WORKGROUP_ID, d, Level::Workgroup),
            Query::WorkgroupCount(d) => field(context::WORKGROUP_COUNT, d, Level::Launch),
            Query::GridSize(d) => field(context::GRID_SIZE, d, Level::Launch),
            Query::GlobalOffset(d) => field(context::GLOBAL_OFFSET, d, Level::Launch),
            Query::WaveId => self.b.frame_field(frame::WAVE_ID, U32).into(),
            Query::LaneId => self.lane_ids().into(),
            Query::LaneExists => Lanes::Bits(self.b.frame_field(frame::LIVE, U64)).into(),
            Query::LocalId(d) => {
                let first = frame::local_ids(self.variant, d.into());
                if self.variant.run.is_some() {
                    let runs = (0..self.variant.runs() as u32)
                        .map(|run| self.b.frame_field(first + 4 * run, U32));
                    return Lanes::Runs(runs.collect(), (d == 0).into()).into();
                }
                let table = self.b.new_slot(U32);
                self.b.plan.slots[table.0 as usize].home = Home::Frame(first);
                Lanes::Slot(table).into()
            }
            Query::GlobalId(_) | Query::WorkgroupSize(_) | Query::WaveSize | Query::GroupBytes => {
                unreachable!("the first pass answers {query:?}")
            }
        }
    }

    pub fn pure(&mut self, result: Value, op: Op, ty: Type, args: &[Value]) -> Held {
        let shape = self.shapes.shape(result);
        if let Some(stride) = shape.stride() {
            let runs = (0..if shape == Shape::Uniform {
                1
            } else {
                self.variant.runs()
            })
                .map(|run| {
                    let args: SmallVec<[Reg; 3]> =
                        args.iter().map(|&arg| self.in_run(arg, run)).collect();
                    self.b.op(op, ty, &args)
                });
            return Lanes::Runs(runs.collect(), stride).into();
        }
        let table = self
            .tables
            .get(&result)
            .filter(|_| op.result_type(ty).bits() == 32);
        if let Some(slot) = table.and_then(|table| {
            self.b
                .table(table.iter().map(|&bits| bits as u32).collect())
        }) {
            return Lanes::Slot(slot).into();
        }
        let is_logic = ty == Bool && op.result_type(ty) == Bool;
        let is_test = |&arg: &Value| {
            self.shapes.shape(arg) == Shape::Varying
                && !matches!(self.index.def(arg), Def::Pure(_, Bool, _))
        };
        // Two comparisons take one ballot if they are joined first. Anything else likely has its mask already.
        let joins_tests = op != Op::Not && args.iter().all(is_test);
        let mask = (is_logic && !joins_tests).then(|| self.logic(op, args));
        if let (Shape::Bits, Some(mask)) = (shape, mask) {
            return Lanes::Bits(mask).into();
        }
        if let Some(comparison) = self.shapes.id_comparison(result) {
            return Lanes::Bits(self.compare_with_id(op, ty, comparison)).into();
        }
        let operands: SmallVec<[Lanes; 3]> = args.iter().map(|&arg| self.lanes(arg)).collect();
        if is_library_call(op) {
            let output = self.b.new_slot(ty);
            self.push_call(
                self.call(None, Service::Library(op, ty), operands.to_vec()),
                Some(output),
            );
            return Lanes::Slot(output).into();
        }
        // Vector units do these better on signed integers.
        let prefers_signed = matches!(op, Op::Lt | Op::Le | Op::ToF32 | Op::ToF64)
            && ty.is_int()
            && args
                .iter()
                .all(|&arg| self.shapes.range(arg).is_non_negative(ty));
        let lanes = self
            .b
            .lane_op(op, if prefers_signed { ty.signed() } else { ty }, &operands);
        Held {
            mask,
            ..lanes.into()
        }
    }

    fn logic(&mut self, op: Op, args: &[Value]) -> Reg {
        let a = self.mask_of(args[0]);
        let b = if op == Op::Not {
            self.b.all_lanes()
        } else {
            self.mask_of(args[1])
        };
        self.b
            .op(if op == Op::Not { Op::Xor } else { op }, U64, &[a, b])
    }

    /// Compares a 32-bit value that counts up across each run with one that does not, by counting lanes.
    fn compare_with_id(&mut self, op: Op, ty: Type, comparison: IdComparison) -> Reg {
        let IdComparison {
            id,
            bound,
            id_is_first,
        } = comparison;
        let may_wrap = !self.shapes.range(id).never_wraps(ty, 1);
        let run_lanes = u64::from(self.variant.run_lanes());
        self.join_runs(self.variant.runs(), |lowering, run, _| {
            let [first, bound] = [id, bound].map(|value| lowering.in_run(value, run));
            let b = &mut lowering.b;
            let [first, bound] = [first, bound].map(|reg| b.op(Op::ToI64, ty, &[reg]));
            let first_lanes = |b: &mut builder::Builder, count: Reg| {
                let count = b.op_with(Op::Max, I64, count, 0);
                let count = b.op_with(Op::Min, I64, count, run_lanes);
                let shift = [b.constant(U64, 1), b.op(Op::ToU32, U64, &[count])];
                let next = b.op(Op::Shl, U64, &shift);
                b.op_with(Op::Sub, U64, next, 1)
            };
            let below = |b: &mut builder::Builder, inclusive: bool| {
                let bound = b.op_with(Op::Add, U64, bound, inclusive.into());
                let count = b.op(Op::Sub, U64, &[bound, first]);
                let lanes = first_lanes(b, count);
                if !may_wrap {
                    return lanes;
                }
                // Lanes past the greatest value start again from the least.
                let past = b.constant(U64, ty.int_range().1 as u64 + 1);
                let ends = [
                    b.op(Op::Sub, U64, &[past, first]),
                    b.op_with(Op::Add, U64, count, 1 << 32),
                ];
                let ends = ends.map(|count| first_lanes(b, count));
                let wrapped = b.op(Op::Xor, U64, &ends);
                b.op(Op::Or, U64, &[lanes, wrapped])
            };
            let (lanes, inverted) = match op {
                Op::Lt | Op::Le => (below(b, (op == Op::Le) == id_is_first), !id_is_first),
                _ => {
                    let halves = [bound, first].map(|wide| b.op(Op::ToU32, U64, &[wide]));
                    let lane = b.op(Op::Sub, U32, &halves);
                    let one = b.constant(U64, 1);
                    let choice = [
                        b.op_with(Op::Lt, U32, lane, run_lanes),
                        b.op(Op::Shl, U64, &[one, lane]),
                        b.constant(U64, 0),
                    ];
                    (b.op(Op::Select, U64, &choice), op == Op::Ne)
                }
            };
            let lanes = b.op_with(
                Op::Xor,
                U64,
                lanes,
                if inverted { (1 << run_lanes) - 1 } else { 0 },
            );
            let lanes = b.mask_from(lanes);
            b.op_with(Op::Shl, U64, lanes, run as u64 * run_lanes)
        })
    }
}
