//! Lowers an optimised kernel to a plan.
//!
//! The lowering keeps the mask of the active lanes. Code runs only when that mask is not empty, except in the
//! arms that `control` predicates.

mod address;
mod check;
mod control;
mod driver;
mod late_test;
mod memory;
mod probe;
mod values;
mod walk;
mod wave;

use crate::analysis::index::Index;
use crate::analysis::shape::Shapes;
use crate::context::Arrays;
use crate::options::{Optimisation, Switches};
use crate::passes::{Optimised, Table};
use crate::plan::builder::Builder;
use crate::plan::{BlockId, Call, Lanes, Plan, Reg, Service, Slot, Step};
use crate::program::AccessShape;
use crate::variant::Variant;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{AccessKind, Inst, InstKind, Kernel, Loc, Scope, Value};

pub struct Lowered {
    pub plan: Plan,
    pub accesses: Vec<(Loc, AccessKind, AccessShape)>,
}

/// The plan's variant may have shorter runs than `variant`, if that leaves fewer accesses scattered.
pub fn lower(
    optimised: &Optimised,
    variant: &Variant,
    arrays: &Arrays,
    switches: &Switches,
) -> Lowered {
    let index = Index::of(&optimised.kernel);
    let scattered = |lowered: &Lowered| {
        lowered
            .accesses
            .iter()
            .filter(|access| access.2 == AccessShape::Scattered)
            .count()
    };
    let (mut best, shorter_run) = lower_with(optimised, &index, variant, arrays, switches);
    if shorter_run.is_some() && scattered(&best) > 0 && switches.allows(Optimisation::ShortRuns) {
        let (other, _) = lower_with(
            optimised,
            &index,
            &Variant {
                run: shorter_run,
                ..*variant
            },
            arrays,
            switches,
        );
        if scattered(&other) < scattered(&best) && switches.take(Optimisation::ShortRuns) {
            best = other;
        }
    }
    best.plan.finish(switches);
    best
}

/// Also gives a shorter run with which more values would be affine.
fn lower_with(
    optimised: &Optimised,
    index: &Index,
    variant: &Variant,
    arrays: &Arrays,
    switches: &Switches,
) -> (Lowered, Option<u32>) {
    let kernel = &optimised.kernel;
    let mut b = Builder::new(*variant, arrays.start + arrays.bytes, switches);
    let mut lowering = Lowering {
        kernel,
        unblended: &optimised.unblended,
        tables: &optimised.tables,
        shapes: Shapes::of(kernel, index, variant, switches),
        one_lane_shapes: None,
        anchors: address::anchors(kernel, index),
        index,
        variant,
        arrays,
        switches,
        held: vec![None; kernel.types.len()],
        labels: vec![None; kernel.labels as usize],
        driver: driver::Driver::new(&mut b, kernel),
        walk: None,
        mask: Reg::CONTEXT,
        idle: BlockId(0),
        loc: Loc::default(),
        accesses: Vec::new(),
        b,
    };
    lowering.workgroup();
    (
        Lowered {
            plan: lowering.b.plan,
            accesses: lowering.accesses,
        },
        lowering.shapes.shorter_run,
    )
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    unblended: &'a FxHashSet<Value>,
    tables: &'a FxHashMap<Value, Table>,
    index: &'a Index,
    shapes: Shapes,
    /// What `walk` puts in the place of `shapes`, kept for the next loop that it lowers.
    one_lane_shapes: Option<Shapes>,
    anchors: Vec<Option<Value>>,
    variant: &'a Variant,
    arrays: &'a Arrays,
    switches: &'a Switches,
    b: Builder<'a>,
    held: Vec<Option<values::Held>>,
    labels: Vec<Option<control::JumpTargets>>,
    driver: driver::Driver,
    /// Present while code for a single lane is being made.
    walk: Option<walk::Walk>,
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
            (InstKind::Pure { op, ty, args }, Some(result)) => {
                Some(self.pure(result, *op, *ty, args))
            }
            (InstKind::Query(query), _) => Some(self.query(*query)),
            (InstKind::Wave { op, ty, args }, _) => Some(self.wave(*op, *ty, args)),
            (InstKind::Barrier(barrier), _) => return self.barrier(*barrier),
            (
                InstKind::Probe {
                    site,
                    access,
                    value,
                },
                _,
            ) => {
                return self.probe(*site, access.as_ref(), *value);
            }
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
