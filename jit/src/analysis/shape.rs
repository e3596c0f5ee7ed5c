//! How each value differs from lane to lane, and where lanes part.
//!
//! **Lattice.** `Uniform < Affine(0) < Varying` and `Affine(stride) < Varying`, with `Bits` in
//! place of `Varying` for the booleans that are kept only as masks. A value starts with no shape,
//! and only ever rises.
//!
//! **Invariant.** A shape describes the active lanes wherever the value is visible. That holds
//! across loops because values leave a construct only through its label, and a target that lanes
//! can reach at different times makes all its values varying.
//!
//! `solver` follows control flow to a fixed point, `transfer` gives the shape of one instruction,
//! and `fields` follows ids through bit operations. Each value's range is found on the way,
//! and `counters` has those of a loop's parameters.

mod counters;
mod fields;
mod solver;
mod transfer;

use super::cost::Cost;
use super::index::{Index, Side};
use super::range::ValueRange;
use crate::options::Switches;
use crate::variant::Variant;
use wavejit_ir::{Kernel, Label, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The same in every lane.
    Uniform,
    /// One scalar per run, plus the stride (wrapping) for each lane into the run.
    Affine(u64),
    /// A boolean that is made as a mask of bits.
    Bits,
    /// Anything.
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
    /// By [`Side`].
    divergent: [bool; 2],
    /// Some lanes may leave, by its end or further, while others stay.
    pub has_divergent_exit: bool,
    /// Lanes may leave without passing its end.
    pub has_outward_jump: bool,
    /// Some jump reaches its end.
    pub reaches_end: bool,
}

impl Flow {
    /// Whether lanes may get to this side at different times, and wait there for the others.
    pub fn is_divergent(self, side: Side) -> bool {
        self.divergent[side as usize]
    }
}

/// A comparison of a 32-bit value that counts up across each run with one that is the same
/// throughout it. Its mask can be made by counting lanes, so its shape is [`Shape::Bits`].
#[derive(Clone, Copy)]
pub struct IdComparison {
    pub id: Value,
    pub bound: Value,
    /// Whether `id` is the comparison's first operand.
    pub id_is_first: bool,
}

/// Whether the service does an operation, lane by lane. Its result is then varying, whatever its
/// operands are.
pub fn is_library_call(op: Op) -> bool {
    Cost::of_op(op) == Cost::Call
}

/// What is known of every value and every construct of a kernel.
pub struct Shapes {
    /// `None` for a value that no lane reaches.
    shapes: Vec<Option<Shape>>,
    ranges: Vec<ValueRange>,
    id_comparisons: Vec<Option<IdComparison>>,
    flows: Vec<Flow>,
    /// A shorter run with which more values would be affine.
    pub shorter_run: Option<u32>,
}

impl Shapes {
    pub fn of(kernel: &Kernel, index: &Index, variant: &Variant, switches: &Switches) -> Self {
        solver::solve(kernel, index, variant, None, switches)
    }

    /// The same for a wave that was one run, with these shapes, before it was cut into shorter ones.
    pub fn in_shorter_runs(
        &self,
        kernel: &Kernel,
        index: &Index,
        variant: &Variant,
        switches: &Switches,
    ) -> Self {
        solver::solve(kernel, index, variant, Some(self), switches)
    }

    /// The shapes in a wave of one lane, where every value is uniform and nothing diverges.
    pub fn for_one_lane(&self) -> Self {
        let converged = |flow: &Flow| Flow {
            reaches_end: flow.reaches_end,
            ..Flow::default()
        };
        Self {
            shapes: vec![Some(Shape::Uniform); self.shapes.len()],
            ranges: self.ranges.clone(),
            id_comparisons: vec![None; self.shapes.len()],
            flows: self.flows.iter().map(converged).collect(),
            shorter_run: None,
        }
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.shapes[value.index()].unwrap_or(Shape::Uniform)
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.shape(value) == Shape::Uniform
    }

    pub fn is_varying(&self, value: Value) -> bool {
        self.shape(value) == Shape::Varying
    }

    pub fn range(&self, value: Value) -> ValueRange {
        self.ranges[value.index()]
    }

    pub fn id_comparison(&self, value: Value) -> Option<IdComparison> {
        self.id_comparisons[value.index()]
    }

    pub fn flow(&self, label: Label) -> Flow {
        self.flows[label.index()]
    }
}
