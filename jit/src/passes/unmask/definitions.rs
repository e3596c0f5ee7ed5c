//! What is known of the values and constructs that the kernel had before the pass. Those made
//! since, for inner constructs, are opaque.

use crate::analysis::boolean::Prover;
use crate::analysis::index::{Def, Index, Side};
use crate::analysis::shape::Shapes;
use std::cell::{Cell, RefCell};
use wavejit_ir::{Barrier, InstKind, Kernel, Label, Op, Type, Value, WaveOp};

/// How many instructions all idle lanes together may follow, for each value of the kernel. This
/// keeps the pass linear, and giving up only loses an optimisation.
const STEPS_PER_VALUE: usize = 16;

pub struct Definitions<'a> {
    pub index: &'a Index,
    types: Vec<Type>,
    labels: u32,
    shapes: Shapes,
    prover: RefCell<Prover<'a>>,
    steps_left: Cell<usize>,
    /// The constants false and true.
    pub no: Value,
    pub yes: Value,
    /// By type.
    pub zeros: [Value; Type::ALL.len()],
    /// Whether some barrier minds which lanes have returned.
    pub has_whole_barrier: bool,
    /// Whether the low half of a ballot has all its lanes.
    pub masks_fit_in_32_bits: bool,
    /// The same for the whole of a ballot.
    pub masks_fit_in_64_bits: bool,
}

impl<'a> Definitions<'a> {
    pub fn new(
        kernel: &Kernel,
        index: &'a Index,
        shapes: Shapes,
        wave_size: u32,
        zeros: [Value; Type::ALL.len()],
        yes: Value,
    ) -> Self {
        let mut has_whole_barrier = false;
        kernel.body.each_inst(&mut |inst| {
            has_whole_barrier |= matches!(inst.kind, InstKind::Barrier(Barrier::Whole));
        });
        Self {
            index,
            types: kernel.types.clone(),
            labels: kernel.labels,
            shapes,
            prover: RefCell::new(Prover::new(index)),
            steps_left: Cell::new(STEPS_PER_VALUE * kernel.types.len()),
            no: zeros[Type::Bool as usize],
            yes,
            zeros,
            has_whole_barrier,
            masks_fit_in_32_bits: wave_size <= u32::BITS,
            masks_fit_in_64_bits: wave_size <= u64::BITS,
        }
    }

    /// Pays for following one instruction, unless the budget is spent.
    pub fn take_step(&self) -> Option<()> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        Some(())
    }

    fn is_known(&self, value: Value) -> bool {
        value.index() < self.types.len()
    }

    pub fn def(&self, value: Value) -> Def {
        if self.is_known(value) {
            self.index.def(value)
        } else {
            Def::Opaque
        }
    }

    pub fn constant(&self, holds: bool) -> Value {
        if holds { self.yes } else { self.no }
    }

    pub fn is_boolean(&self, value: Value) -> bool {
        self.types.get(value.index()) == Some(&Type::Bool)
    }

    pub fn is_defined_before(&self, value: Value, construct: Label) -> bool {
        self.is_known(value) && self.index.is_defined_before(value, construct)
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.is_known(value) && self.shapes.is_uniform(value)
    }

    /// Whether a number is held in scalars, which it cannot be once lanes define it apart.
    pub fn is_scalar_number(&self, value: Value) -> bool {
        !self.is_boolean(value) && self.shapes.shape(value).stride().is_some()
    }

    /// Whether the lanes that enter a construct went through it together before the pass.
    pub fn keeps_lanes_together(&self, label: Label) -> bool {
        label.0 < self.labels && {
            let flow = self.shapes.flow(label);
            !flow.has_divergent_exit && !flow.is_divergent(Side::End)
        }
    }

    /// Whether lanes may leave a construct without passing its end.
    pub fn has_outward_jump(&self, label: Label) -> bool {
        label.0 < self.labels && self.shapes.flow(label).has_outward_jump
    }

    /// Whether `wide` is known to hold in every lane in which `narrow` does.
    pub fn implies(&self, narrow: Value, wide: Value) -> bool {
        self.is_known(narrow)
            && self.is_known(wide)
            && self.prover.borrow_mut().implies(narrow, wide)
    }

    /// The operand of a `not`.
    pub fn negated(&self, value: Value) -> Option<Value> {
        match self.def(value) {
            Def::Pure(Op::Not, Type::Bool, [inverse, ..]) => Some(inverse),
            _ => None,
        }
    }

    /// The operand of an `any`.
    pub fn voted_on(&self, vote: Value) -> Option<Value> {
        match self.def(vote) {
            Def::Wave(WaveOp::Any, mask) => Some(mask),
            _ => None,
        }
    }
}
