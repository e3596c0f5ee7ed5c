//! Lowers an optimised kernel to a plan.
//!
//! The lowering keeps the mask of the active lanes. Code runs only when that mask is not empty, except in the
//! arms that `control` predicates.

mod address;
mod check;
mod control;
mod driver;
mod memory;
mod values;
mod wave;

use crate::analysis::index::Index;
use crate::analysis::shape::Shapes;
use crate::context::Arrays;
use crate::options::Switches;
use crate::passes::Optimised;
use crate::plan::builder::Builder;
use crate::plan::{BlockId, Call, Lanes, Plan, Reg, Service, Slot, Step};
use crate::program::AccessShape;
use crate::variant::Variant;
use rustc_hash::FxHashSet;
use wavejit_ir::{AccessKind, Inst, InstKind, Kernel, Loc, Scope, Value};

pub struct Lowered {
    pub plan: Plan,
    pub accesses: Vec<(Loc, AccessKind, AccessShape)>,
}

pub fn lower(optimised: &Optimised, variant: &Variant, arrays: &Arrays, switches: &Switches) -> Lowered {
    let kernel = &optimised.kernel;
    let index = Index::of(kernel);
    let mut b = Builder::new(*variant, arrays.start + arrays.bytes, switches);
    let mut lowering = Lowering {
        kernel,
        loose: &optimised.loose,
        shapes: Shapes::of(kernel, &index, variant, switches),
        anchors: address::anchors(kernel, &index),
        index: &index,
        variant,
        arrays,
        switches,
        held: vec![None; kernel.types.len()],
        labels: vec![None; kernel.labels as usize],
        driver: driver::Driver::new(&mut b, kernel),
        mask: Reg::CONTEXT,
        idle: BlockId(0),
        loc: Loc::default(),
        accesses: Vec::new(),
        b,
    };
    lowering.workgroup();
    let mut plan = lowering.b.plan;
    plan.finish(switches);
    Lowered { plan, accesses: lowering.accesses }
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    loose: &'a FxHashSet<Value>,
    index: &'a Index,
    shapes: Shapes,
    anchors: Vec<Option<Value>>,
    variant: &'a Variant,
    arrays: &'a Arrays,
    switches: &'a Switches,
    b: Builder<'a>,
    held: Vec<Option<values::Held>>,
    labels: Vec<Option<control::Targets>>,
    driver: driver::Driver,
    /// The active lanes.
    mask: Reg,
    /// Where to go when no lane is left active: the next place at which lanes wait.
    idle: BlockId,
    loc: Loc,
    accesses: Vec<(Loc, AccessKind, AccessShape)>,
}

impl Lowering<'_> {
    /// Lowers an instruction that is not a construct.
    fn simple(&mut self, inst: &Inst) {
        let result = inst.results.first().copied();
        let held = match (&inst.kind, result) {
            (InstKind::Const(bits), Some(result)) => Some(self.constant(result, *bits)),
            (InstKind::Pure { op, ty, args }, Some(result)) => Some(self.pure(result, *op, *ty, args)),
            (InstKind::Query(query), _) => Some(self.query(*query)),
            (InstKind::Wave { op, ty, args }, _) => Some(self.wave(*op, *ty, args)),
            (InstKind::Barrier(barrier), _) => return self.barrier(*barrier),
            // One thread runs a whole workgroup.
            (InstKind::Fence(sync), _) if sync.scope == Scope::Workgroup => None,
            (InstKind::Fence(_), _) => return self.b.push(Step::Fence),
            _ => self.memory(inst),
        };
        if let (Some(result), Some(held)) = (result, held) {
            self.define(result, held);
        }
    }

    /// A call of the service for the active lanes, with no output.
    fn call(&self, unless: Option<Reg>, service: Service, operands: Vec<Lanes>) -> Call {
        Call {
            unless,
            service,
            loc: self.loc,
            mask: self.mask,
            operands,
            output: None,
            redirects: Vec::new(),
        }
    }

    fn push_call(&mut self, call: Call, output: Option<Slot>) {
        self.b.push(Step::Call(Box::new(Call { output, ..call })));
    }
}
