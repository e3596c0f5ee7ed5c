//! Where the kernel's values are in the plan, and the lowering of queries and pure operations.
//!
//! A value's shape decides its form: a uniform or affine value is in scalars, a boolean may be a
//! mask, and anything else is in a slot.

use super::Lowering;
use crate::analysis::index::Def;
use crate::analysis::shape::{Shape, is_library_call};
use crate::context::{self, frame};
use crate::options::Optimisation;
use crate::plan::*;
use smallvec::SmallVec;
use wavejit_ir::{Op, Query, Type, Type::*, Value};

/// The forms in which the plan has one value. Those that end up unused are removed later.
#[derive(Clone)]
pub struct LoweredValue {
    pub lanes: Lanes,
    /// For a boolean in a slot, its mask.
    pub mask: Option<Reg>,
    pub reload: Option<Box<Reload>>,
}

/// How to load a scalar again, straight into all lanes. That saves keeping it in a vector register
/// through the stretch that uses it.
#[derive(Clone)]
pub struct Reload {
    pub access: LaneAccess,
    /// Memory still holds the value as long as the builder's epoch is this.
    pub epoch: u32,
}

impl From<Lanes> for LoweredValue {
    fn from(lanes: Lanes) -> Self {
        Self {
            lanes,
            mask: None,
            reload: None,
        }
    }
}

impl From<Reg> for LoweredValue {
    fn from(reg: Reg) -> Self {
        Lanes::splat(reg).into()
    }
}

impl Lowering<'_> {
    /// Records a value, in the form that its shape promises to later code.
    pub fn define(&mut self, value: Value, mut lowered: LoweredValue) {
        if let Lanes::Slot(src) = lowered.lanes
            && self.kernel.type_of(value) == Bool
            && lowered.mask.is_none()
        {
            let dst = self.b.new_mask();
            self.b.push(Step::Lane(LaneOp::Ballot { dst, src }));
            lowered.mask = Some(dst);
        }
        self.values[value.index()] = Some(lowered);
    }

    pub fn lowered(&self, value: Value) -> &LoweredValue {
        self.values[value.index()]
            .as_ref()
            .expect("values are defined before they are used")
    }

    /// A value as the operand of a lane operation.
    pub fn lanes(&mut self, value: Value) -> Lanes {
        let lowered = self.lowered(value);
        let from = match &lowered.reload {
            Some(reload) if reload.epoch == self.b.epoch => reload.access.clone(),
            _ => return lowered.lanes.clone(),
        };
        let dst = self.b.new_slot(from.cell.value_type());
        self.b.push(Step::Lane(LaneOp::Load { dst, from }));
        Lanes::Slot(dst)
    }

    /// The scalar of a uniform value.
    pub fn scalar(&self, value: Value) -> Reg {
        self.in_run(value, 0)
    }

    /// The value in the first lane of a run. Its shape must have a stride.
    pub fn in_run(&self, value: Value, run: usize) -> Reg {
        let runs = self.lowered(value).lanes.regs();
        runs[run % runs.len()]
    }

    pub fn constant(&mut self, result: Value, bits: u64) -> LoweredValue {
        self.b.constant(self.kernel.type_of(result), bits).into()
    }

    /// Each lane's number.
    pub fn lane_ids(&mut self) -> Lanes {
        let firsts = (0..self.variant.lanes()).step_by(self.variant.run_lanes() as usize);
        let firsts = firsts.map(|first| self.b.constant(U32, first.into()));
        Lanes::Runs(firsts.collect(), 1)
    }

    pub fn query(&mut self, query: Query) -> LoweredValue {
        let mut field = |triple: u32, dimension: u8, level| {
            let offset = context::component(triple, dimension.into());
            self.b.field(offset, U32, level).into()
        };
        match query {
            Query::WorkgroupId(d) => field(context::WORKGROUP_ID, d, Level::Workgroup),
            Query::WorkgroupCount(d) => field(context::WORKGROUP_COUNT, d, Level::Launch),
            Query::GridSize(d) => field(context::GRID_SIZE, d, Level::Launch),
            Query::GlobalOffset(d) => field(context::GLOBAL_OFFSET, d, Level::Launch),
            Query::WaveId => self.b.frame_field(frame::WAVE_ID, U32).into(),
            Query::LaneId => self.lane_ids().into(),
            Query::LaneExists => Lanes::Bits(self.b.frame_field(frame::LIVE, U64)).into(),
            Query::LocalId(d) => self.local_ids(d.into()).into(),
            Query::Undefined(_) => self.b.constant(U32, 0).into(),
            Query::GlobalId(_) | Query::WorkgroupSize(_) | Query::WaveSize | Query::GroupBytes => {
                unreachable!("the first pass answers {query:?}")
            }
        }
    }

    /// The ids that the runner has written to the frame: one for each run, or else for each lane.
    fn local_ids(&mut self, dimension: usize) -> Lanes {
        let offset = |entry| frame::local_id(self.variant, dimension, entry);
        if self.variant.run.is_none() {
            return Lanes::Slot(self.b.input_slot(Home::Frame(offset(0))));
        }

        // Within a run, one id counts up and the others stay.
        let counts = dimension == self.variant.axis();
        let stride = u64::from(counts);

        // If each run is a whole row, all start at 0, and so they share what is made from that id.
        let row = self.variant.workgroup[dimension];
        if counts && self.variant.run == Some(row) && self.variant.wave_size.is_multiple_of(row) {
            let zero = self.b.constant(U32, 0);
            return Lanes::Runs(Runs::from_elem(zero, self.variant.runs()), stride);
        }
        let firsts = (0..self.variant.runs()).map(|run| self.b.frame_field(offset(run), U32));
        Lanes::Runs(firsts.collect(), stride)
    }

    pub fn pure(&mut self, result: Value, op: Op, ty: Type, args: &[Value]) -> LoweredValue {
        // A value with a stride is computed for the first lane of each run only.
        let shape = self.shapes.shape(result);
        if let Some(stride) = shape.stride() {
            let runs = match shape {
                Shape::Uniform => 1,
                _ => self.variant.runs(),
            };
            let mut firsts = Runs::new();
            for run in 0..runs {
                let args: Runs = args.iter().map(|&arg| self.in_run(arg, run)).collect();
                firsts.push(self.b.op(op, ty, &args));
            }
            return Lanes::Runs(firsts, stride).into();
        }

        if op == Op::Pack
            && let Some(loaded) = self.loaded_pairs.get(args)
        {
            return loaded.clone().into();
        }

        // A value that is known in every lane is read from a table.
        if op.result_type(ty).bits() == 32
            && let Some(table) = self.tables.get(&result)
            && let Some(slot) = self
                .b
                .table(table.iter().map(|&bits| bits as u32).collect())
        {
            return Lanes::Slot(slot).into();
        }

        // A boolean may need no work on lanes at all.
        let mask = self.logic_on_masks(op, ty, args);
        if let (Shape::Bits, Some(mask)) = (shape, mask) {
            return Lanes::Bits(mask).into();
        }
        if let Some(comparison) = self.shapes.id_comparison(result) {
            return Lanes::Bits(self.compare_with_id(op, ty, comparison)).into();
        }

        if (op, ty) == (Op::Mul, U64)
            && let Some(a) = self.before_extension(args[0])
            && let Some(b) = self.before_extension(args[1])
            && self.switches.take(Optimisation::Narrow)
        {
            return self.b.lane_op(Op::MulWide, U32, &[a, b]).into();
        }

        let operands: SmallVec<[Lanes; 3]> = args.iter().map(|&arg| self.lanes(arg)).collect();
        if is_library_call(op) {
            let output = self.b.new_slot(ty);
            let call = self.call(None, Service::Library(op, ty), operands.to_vec());
            self.push_call(call, Some(output));
            return Lanes::Slot(output).into();
        }

        let ty = self.cheapest_type(op, ty, args);
        LoweredValue {
            lanes: self.b.lane_op(op, ty, &operands),
            mask,
            reload: None,
        }
    }

    /// The unsigned 32 bits that a 64-bit value extends.
    fn before_extension(&mut self, value: Value) -> Option<Lanes> {
        match self.index.def(value) {
            Def::Pure(Op::ToU64, U32, [word, ..]) => Some(self.lanes(word)),
            Def::Const(bits) if bits <= U32.mask() => Some(self.b.splat(U32, bits)),
            _ => None,
        }
    }

    /// Vector units compare and convert signed integers best, so those stand in where no operand
    /// has its top bit set.
    fn cheapest_type(&self, op: Op, ty: Type, args: &[Value]) -> Type {
        let prefers_signed = ty.is_int() && matches!(op, Op::Lt | Op::Le | Op::ToF32 | Op::ToF64);
        let is_non_negative = |&arg: &Value| self.shapes.range(arg).is_non_negative(ty);
        if prefers_signed && args.iter().all(is_non_negative) {
            ty.signed()
        } else {
            ty
        }
    }

    /// The mask of a Boolean operation, from those of its operands, unless a ballot is cheaper.
    fn logic_on_masks(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Reg> {
        if ty != Bool || op.result_type(ty) != Bool {
            return None;
        }
        if op == Op::Not {
            let masks = [self.mask_of(args[0]), self.b.all_lanes()];
            return Some(self.b.op(Op::Xor, U64, &masks));
        }

        // Two comparisons take one ballot if they are joined first. Anything else is likely to
        // have its mask already.
        let is_comparison = |&arg: &Value| {
            self.shapes.shape(arg) == Shape::Varying
                && !matches!(self.index.def(arg), Def::Pure(_, Bool, _))
        };
        if args.iter().all(is_comparison) {
            return None;
        }
        let masks = [self.mask_of(args[0]), self.mask_of(args[1])];
        Some(self.b.op(op, U64, &masks))
    }
}
