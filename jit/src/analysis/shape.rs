//! Lane shapes and divergence.
//!
//! The lattice is `Uniform < Affine(0) < Varying` and `Affine(stride) < Varying`, with `Bits` in place of
//! `Varying` for the booleans that are kept only as masks. A shape describes the active lanes wherever the
//! value is visible. That holds across loops because values leave a construct only through its label, and a
//! target that lanes can reach at different times makes all its values varying.

use super::fields::{self, Outcome};
use super::index::{Def, Index, Side, padded, target};
use super::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::{MAX_RUNS, Variant};
use wavejit_ir::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The same in every lane.
    Uniform,
    /// One scalar per run, plus the stride (wrapping) for each lane into the run.
    Affine(u64),
    /// A boolean that is made as a mask of bits.
    Bits,
    Varying,
}

impl Shape {
    /// The step from lane to lane within a run, if it is known.
    pub fn stride(self) -> Option<u64> {
        match self {
            Self::Uniform => Some(0),
            Self::Affine(stride) => Some(stride),
            Self::Bits | Self::Varying => None,
        }
    }
}

/// How lanes move through one construct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    /// Per [`Side`]: lanes may get there at different times, and wait for the others.
    pub divergent: [bool; 2],
    /// Some lanes may leave, by its end or further, while others stay.
    pub sheds: bool,
    /// Lanes may leave without passing its end.
    pub escapes: bool,
    /// Some jump reaches its end.
    pub ends: bool,
}

impl Flow {
    fn parks_lanes(self) -> bool {
        self.divergent != [false; 2]
    }
}

/// A comparison of a 32-bit value that counts up across each run with one that is the same throughout it.
#[derive(Clone, Copy)]
pub struct IdComparison {
    pub id: Value,
    pub bound: Value,
    /// Whether `id` is the comparison's first operand.
    pub id_is_first: bool,
}

/// Whether an operation that the passes have left is done by the service, lane by lane.
pub fn is_library_call(op: Op) -> bool {
    matches!(op, Op::Sin | Op::Cos)
}

pub struct Shapes {
    id_comparisons: Vec<Option<IdComparison>>,
    shapes: Vec<Option<Shape>>,
    facts: Vec<ValueRange>,
    flows: Vec<Flow>,
    /// For an affine value, the bit at which the lane's position in its run starts, if that is a field.
    fields: Vec<Option<u32>>,
    /// A shorter run with which more values would be affine.
    pub shorter_run: Option<u32>,
}

/// After this many rounds every loop parameter is taken as varying, which keeps the analysis linear.
const PATIENCE: usize = 8;

impl Shapes {
    pub fn of(kernel: &Kernel, index: &Index, variant: &Variant, switches: &Switches) -> Self {
        let found = Self {
            shapes: vec![None; kernel.types.len()],
            facts: kernel.types.iter().map(|&ty| ValueRange::any(ty)).collect(),
            fields: vec![None; kernel.types.len()],
            shorter_run: None,
            id_comparisons: vec![None; kernel.types.len()],
            flows: vec![Flow::default(); kernel.labels as usize],
        };
        let mut solver = Solver {
            kernel,
            index,
            variant,
            switches,
            found,
            open: Vec::new(),
            round: 0,
            changed: true,
        };
        while std::mem::take(&mut solver.changed) {
            solver.region(&kernel.body);
            solver.round += 1;
        }
        solver.found
    }

    /// The shapes in a wave of one lane, where every value is uniform and nothing diverges.
    pub fn for_one_lane(&self) -> Self {
        let converged = |flow: &Flow| Flow {
            ends: flow.ends,
            ..Flow::default()
        };
        Self {
            id_comparisons: vec![None; self.shapes.len()],
            shapes: vec![Some(Shape::Uniform); self.shapes.len()],
            facts: self.facts.clone(),
            flows: self.flows.iter().map(converged).collect(),
            fields: Vec::new(),
            shorter_run: None,
        }
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.shapes[value.index()].unwrap_or(Shape::Uniform)
    }

    pub fn range(&self, value: Value) -> ValueRange {
        self.facts[value.index()]
    }

    pub fn id_comparison(&self, value: Value) -> Option<IdComparison> {
        self.id_comparisons[value.index()]
    }

    pub fn flow(&self, label: Label) -> Flow {
        self.flows[label.index()]
    }
}

struct Solver<'a> {
    kernel: &'a Kernel,
    index: &'a Index,
    variant: &'a Variant,
    switches: &'a Switches,
    found: Shapes,
    open: Vec<Label>,
    round: usize,
    /// Something that this round has already relied on has changed.
    changed: bool,
}

impl Solver<'_> {
    fn region(&mut self, region: &Region) {
        for inst in &region.insts {
            if let Some(label) = inst.kind.label() {
                self.construct(inst, label);
                if !self.found.flow(label).ends {
                    return;
                }
            } else if let Some(&result) = inst.results.first() {
                let (mut shape, facts) = self.simple(inst, self.kernel.type_of(result));
                self.found.id_comparisons[result.index()] = match &inst.kind {
                    InstKind::Pure { ty, args, .. } if shape == Shape::Bits && ty.is_int() => {
                        let id_is_first = self.found.shape(args[0]).stride() == Some(1);
                        Some(IdComparison {
                            id: args[usize::from(!id_is_first)],
                            bound: args[usize::from(id_is_first)],
                            id_is_first,
                        })
                    }
                    _ => None,
                };
                self.found.fields[result.index()] = None;
                match self.field_outcome(&inst.kind) {
                    Outcome::At(at) => {
                        (shape, self.found.fields[result.index()]) =
                            (Shape::Affine(1 << at), Some(at))
                    }
                    Outcome::Gone => shape = Shape::Affine(0),
                    Outcome::Cut(bits)
                        if 1 << bits
                            >= self
                                .variant
                                .capabilities
                                .vector_lanes
                                .max(self.variant.lanes() / MAX_RUNS) =>
                    {
                        self.found.shorter_run =
                            Some(self.found.shorter_run.unwrap_or(u32::MAX).min(1 << bits));
                    }
                    _ => {}
                }
                self.found.facts[result.index()] = facts;
                self.found.shapes[result.index()] = Some(self.allowed(shape, result));
            }
        }
        self.exit(&region.exit);
    }

    fn field_outcome(&self, kind: &InstKind) -> Outcome {
        let run = self
            .variant
            .run
            .filter(|&run| run.is_power_of_two() && self.variant.wave_size.is_multiple_of(run));
        let Some(run) = run.filter(|_| self.switches.allows(Optimisation::Affine)) else {
            return Outcome::Lost;
        };
        let (op, ty, mut args) = match kind {
            InstKind::Query(Query::LocalId(0) | Query::LaneId) => return Outcome::At(0),
            InstKind::Pure { op, ty, args } if ty.is_int() && args.len() <= 2 => {
                (*op, *ty, [args[0], args[args.len() - 1]])
            }
            _ => return Outcome::Lost,
        };
        if op.is_commutative() && self.found.fields[args[0].index()].is_none() {
            args.reverse();
        }
        let is_alone =
            op.info().operands.len() == 1 || self.found.shape(args[1]).stride() == Some(0);
        match self.found.fields[args[0].index()].filter(|_| is_alone) {
            Some(at) => fields::follow(
                op,
                ty,
                at,
                run.trailing_zeros(),
                args.map(|arg| self.found.range(arg)),
            ),
            None => Outcome::Lost,
        }
    }

    fn allowed(&self, shape: Shape, value: Value) -> Shape {
        let optimisation = match shape {
            Shape::Affine(0) if self.variant.runs() == 1 => {
                return self.allowed(Shape::Uniform, value);
            }
            Shape::Uniform if !matches!(self.index.def(value), Def::Const(_)) => {
                Optimisation::Uniform
            }
            Shape::Affine(_) => Optimisation::Affine,
            _ => return shape,
        };
        if self.switches.take(optimisation) {
            shape
        } else {
            self.top(value)
        }
    }

    fn top(&self, value: Value) -> Shape {
        if self.kernel.type_of(value) == Type::Bool {
            Shape::Bits
        } else {
            Shape::Varying
        }
    }

    fn construct(&mut self, inst: &Inst, label: Label) {
        match &inst.kind {
            InstKind::If { cond, .. } if self.found.shape(*cond) != Shape::Uniform => {
                self.found.flows[label.index()].divergent[Side::End as usize] = true;
            }
            InstKind::Loop { params, init, .. } => {
                let is_divergent =
                    self.found.flow(label).divergent[Side::Head as usize] || self.round >= PATIENCE;
                params
                    .iter()
                    .zip(init)
                    .for_each(|(&param, &init)| _ = self.merge(param, init, is_divergent));
            }
            _ => {}
        }
        let before = self.found.flow(label).divergent;
        self.open.push(label);
        inst.kind.regions().for_each(|region| self.region(region));
        self.open.pop();
        self.changed |= self.found.flow(label).divergent != before;
        for &result in inst.results.iter().filter(|_| self.round == 0) {
            let incoming = self
                .index
                .incoming(result)
                .map(|value| self.found.range(value));
            self.found.facts[result.index()] = incoming
                .reduce(ValueRange::join)
                .unwrap_or(self.found.range(result));
        }
    }

    fn exit(&mut self, exit: &Exit) {
        if let Exit::Trap(..) = exit {
            return;
        }
        let target = target(exit);
        let mut is_divergent = false;
        for &label in self.open.iter().rev() {
            let flow = &mut self.found.flows[label.index()];
            if let Some((_, side)) = target.filter(|target| target.0 == label) {
                is_divergent |= flow.divergent[Side::Head as usize];
                flow.divergent[side as usize] |= is_divergent;
                is_divergent = flow.divergent[side as usize];
                flow.ends |= side == Side::End;
                flow.sheds |= is_divergent;
                break;
            }
            is_divergent |= flow.parks_lanes();
            flow.escapes = true;
            flow.sheds |= is_divergent;
        }
        let Some((label, side)) = target else { return };
        for (&phi, &arg) in self.index.join(label, side).phis.iter().zip(exit.args()) {
            let grew = self.merge(phi, arg, is_divergent);
            self.changed |= grew && side == Side::Head;
        }
    }

    /// Lets `arg` flow into `phi`, and says whether its shape grew.
    fn merge(&mut self, phi: Value, arg: Value, is_divergent: bool) -> bool {
        let old = self.found.shapes[phi.index()];
        let new = match (old, self.found.shape(arg)) {
            (_, Shape::Varying) => self.top(phi),
            _ if is_divergent => self.top(phi),
            (None, shape) => shape,
            (Some(old), shape) if old == shape => old,
            (Some(old), shape) if old.stride() == Some(0) && shape.stride() == Some(0) => {
                Shape::Affine(0)
            }
            _ => self.top(phi),
        };
        self.found.shapes[phi.index()] = Some(self.allowed(new, phi));
        self.found.shapes[phi.index()] != old
    }

    fn simple(&self, inst: &Inst, ty: Type) -> (Shape, ValueRange) {
        let found = &self.found;
        match &inst.kind {
            InstKind::Const(bits) => (Shape::Uniform, ValueRange::exactly(*bits)),
            InstKind::Pure { op, ty, args } => {
                let args = padded(args);
                (
                    self.pure(*op, *ty, args),
                    ValueRange::of_op(*op, *ty, args.map(|arg| found.range(arg))),
                )
            }
            InstKind::Query(query) => {
                let shape = match query {
                    Query::LocalId(d) if self.variant.run.is_some() => {
                        Shape::Affine((*d == 0).into())
                    }
                    Query::LocalId(_) => Shape::Varying,
                    Query::LaneId => Shape::Affine(1),
                    Query::LaneExists => Shape::Bits,
                    _ => Shape::Uniform,
                };
                (shape, ValueRange::of_query(*query, self.variant))
            }
            InstKind::Wave { op, args, .. } => {
                let shape = match op {
                    WaveOp::InverseBallot if found.shape(args[0]) == Shape::Uniform => Shape::Bits,
                    WaveOp::InverseBallot
                    | WaveOp::Shuffle
                    | WaveOp::PrefixSum
                    | WaveOp::PrefixSumInclusive => Shape::Varying,
                    _ => Shape::Uniform,
                };
                (shape, ValueRange::any(ty))
            }
            InstKind::Load(access) => {
                let is_shared = match access.space {
                    Space::Array(array) => self.kernel.array(array).sharing == Sharing::Group,
                    _ => access.sync.is_none(),
                };
                let mut shape = if is_shared {
                    Shape::Uniform
                } else {
                    Shape::Varying
                };
                inst.kind
                    .each_operand(|operand| shape = without_stride([shape, found.shape(operand)]));
                (shape, ValueRange::of_load(access.cell))
            }
            _ => (Shape::Varying, ValueRange::any(ty)),
        }
    }

    fn pure(&self, op: Op, ty: Type, args: [Value; 3]) -> Shape {
        let shapes = args.map(|arg| self.found.shape(arg));
        let [a, b, c] = shapes.map(Shape::stride);
        let facts = args.map(|arg| self.found.range(arg));
        let plain = without_stride(shapes);
        if is_library_call(op) {
            return Shape::Varying;
        }
        if plain != Shape::Varying {
            return plain;
        }
        if op.result_type(ty) == Type::Bool {
            let from_masks = ty == Type::Bool && !shapes.contains(&Shape::Varying);
            let counts_lanes = ty.is_int()
                && ty.bits() == 32
                && self.variant.run_lanes() < 64
                && matches!((a, b), (Some(1), Some(0)) | (Some(0), Some(1)))
                && self.switches.take(Optimisation::ScalarCompare);
            return if from_masks || counts_lanes {
                Shape::Bits
            } else {
                Shape::Varying
            };
        }
        let constant = self.index.constant(args[1]);
        let stride = match op {
            _ if !ty.is_int() => None,
            Op::Add => a.zip(b).map(|(a, b)| a.wrapping_add(b)),
            Op::Or if facts[0].bits & facts[1].bits == 0 => {
                a.zip(b).map(|(a, b)| a.wrapping_add(b))
            }
            Op::Sub => a.zip(b).map(|(a, b)| a.wrapping_sub(b)),
            Op::Neg | Op::Not => a.map(u64::wrapping_neg),
            Op::Mul | Op::Shl => a
                .zip(constant)
                .map(|(a, constant)| op.eval(ty, [a, constant, 0])),
            Op::Select if a == Some(0) && b == c => b,
            Op::ToU32 => a,
            Op::ToU64 => a
                .filter(|&a| facts[0].never_wraps(ty, a))
                .map(|a| ty.signed().int_value(a) as u64),
            _ => None,
        };
        stride.map_or(Shape::Varying, |stride| {
            Shape::Affine(stride & op.result_type(ty).mask())
        })
    }
}

/// The shape of any function of operands with these shapes.
fn without_stride<const N: usize>(shapes: [Shape; N]) -> Shape {
    if shapes.iter().all(|&shape| shape == Shape::Uniform) {
        Shape::Uniform
    } else if shapes.iter().all(|shape| shape.stride() == Some(0)) {
        Shape::Affine(0)
    } else {
        Shape::Varying
    }
}
