//! Lowers an optimised kernel to a plan.
//!
//! Lowering walks the kernel once, and keeps the mask of the active lanes. Code runs only when that
//! mask is not empty, except in the arms that `control` predicates. Each file adds the methods for
//! one kind of instruction to [`Lowering`].

mod address;
mod anchors;
mod atomics;
mod check;
mod control;
mod driver;
mod fold;
mod late_test;
mod masks;
mod matrix;
mod memory;
mod prefetch;
mod probe;
mod scattered;
mod tiles;
mod values;
mod walk;
mod wave;
mod wide;
mod window;

pub use check::MAX_STRIDE;

use crate::analysis::index::Index;
use crate::analysis::range::narrowing::PassedTest;
use crate::analysis::shape::Shapes;
use crate::context::Arrays;
use crate::options::{Optimisation, Switches};
use crate::passes::{Optimised, Table};
use crate::plan::builder::Builder;
use crate::plan::{BlockId, Call, Lanes, Reg, Service, Slot, Step};
use crate::program::AccessShape;
use crate::variant::Variant;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{AccessKind, Inst, InstKind, Kernel, Loc, Scope, Value};

pub struct Lowered<'a> {
    /// Holds the plan, and is ready for the legaliser to go on with.
    pub builder: Builder<'a>,
    pub accesses: Vec<(Loc, AccessKind, AccessShape)>,
    /// A shorter run with which more values would be affine.
    shorter_run: Option<u32>,
    shapes: Shapes,
}

impl Lowered<'_> {
    fn scattered_accesses(&self) -> usize {
        let shapes = self.accesses.iter().map(|&(_, _, shape)| shape);
        shapes
            .filter(|&shape| shape == AccessShape::Scattered)
            .count()
    }
}

/// The plan's variant may have shorter runs than `variant`, if that leaves fewer accesses scattered.
pub fn lower<'a>(
    optimised: &Optimised,
    variant: &Variant,
    arrays: &Arrays,
    switches: &'a Switches,
) -> Lowered<'a> {
    let index = Index::of(&optimised.kernel);
    let plain = lower_with(optimised, &index, variant, None, arrays, switches);
    if plain.shorter_run.is_none()
        || plain.scattered_accesses() == 0
        || !switches.allows(Optimisation::ShortRuns)
    {
        return plain;
    }

    let shortened = Variant {
        run: plain.shorter_run,
        ..*variant
    };
    let across_wave = (variant.runs() == 1).then_some(&plain.shapes);
    let shortened = lower_with(optimised, &index, &shortened, across_wave, arrays, switches);
    let is_better = shortened.scattered_accesses() < plain.scattered_accesses();
    if is_better && switches.take(Optimisation::ShortRuns) {
        shortened
    } else {
        plain
    }
}

fn lower_with<'a>(
    optimised: &Optimised,
    index: &Index,
    variant: &Variant,
    shapes_across_wave: Option<&Shapes>,
    arrays: &Arrays,
    switches: &'a Switches,
) -> Lowered<'a> {
    let kernel = &optimised.kernel;
    let mut b = Builder::new(*variant, arrays.end(), switches);
    let mut lowering = Lowering {
        kernel,
        unblended: optimised.unblended.clone(),
        tables: &optimised.tables,
        shapes: match shapes_across_wave {
            Some(shapes) => shapes.in_shorter_runs(kernel, index, variant, switches),
            None => Shapes::of(kernel, index, variant, switches),
        },
        shapes_across_wave,
        one_lane_shapes: None,
        anchors: anchors::Anchors::find(kernel, index),
        index,
        variant,
        arrays,
        switches,
        values: vec![None; kernel.types.len()],
        labels: vec![None; kernel.labels as usize],
        driver: driver::Driver::new(&mut b, kernel),
        passed_tests: Vec::new(),
        neighbours: check::Neighbours::default(),
        walk: None,
        wide: None,
        loaded_pairs: FxHashMap::default(),
        // The driver sets these two when it starts the kernel's body.
        mask: Reg::CONTEXT,
        idle: BlockId::ENTRY,
        loc: Loc::default(),
        accesses: Vec::new(),
        b,
    };
    lowering.workgroup();

    Lowered {
        builder: lowering.b.with_switches(switches),
        accesses: lowering.accesses,
        shorter_run: lowering.shapes.shorter_run,
        shapes: lowering.shapes,
    }
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    unblended: FxHashSet<Value>,
    tables: &'a FxHashMap<Value, Table>,
    index: &'a Index,
    shapes: Shapes,
    /// If the wave was one run before it was cut into shorter ones, the shapes that held then.
    shapes_across_wave: Option<&'a Shapes>,
    /// What `walk` puts in the place of `shapes`, kept for the next loop that it lowers.
    one_lane_shapes: Option<Shapes>,
    anchors: anchors::Anchors,
    variant: &'a Variant,
    arrays: &'a Arrays,
    switches: &'a Switches,
    b: Builder<'a>,
    /// Where each of the kernel's values is, once it has been lowered.
    values: Vec<Option<values::LoweredValue>>,
    labels: Vec<Option<control::JumpTargets>>,
    driver: driver::Driver,
    /// The tests that every active lane has passed.
    passed_tests: Vec<PassedTest>,
    neighbours: check::Neighbours,
    /// Present while code for a single lane is being made.
    walk: Option<walk::Walk>,
    /// The wide access of which some parts are still to come.
    wide: Option<wide::Wide>,
    /// The qwords that wide loads have read, by their halves.
    loaded_pairs: FxHashMap<[Value; 2], Lanes>,
    /// The active lanes.
    mask: Reg,
    /// Where to go when no lane is left active: the next place at which lanes wait.
    idle: BlockId,
    /// Where the current instruction comes from.
    loc: Loc,
    accesses: Vec<(Loc, AccessKind, AccessShape)>,
}

impl Lowering<'_> {
    /// Lowers an instruction that is not a construct.
    fn simple(&mut self, inst: &Inst) {
        let result = inst.results.first().copied();
        let lowered = match &inst.kind {
            InstKind::Const(bits) => result.map(|result| self.constant(result, *bits)),
            InstKind::Pure { op, ty, args } => {
                result.map(|result| self.pure(result, *op, *ty, args))
            }
            InstKind::Query(query) => Some(self.query(*query)),
            InstKind::Wave { op, ty, args } => Some(self.wave(*op, *ty, args)),
            InstKind::Matrix { product, args } => return self.matrix(product, args, &inst.results),
            InstKind::Barrier(barrier) => {
                self.barrier(*barrier);
                None
            }
            InstKind::Probe {
                site,
                access,
                value,
            } => self.probe(*site, access.as_ref(), *value, result.is_some()),
            InstKind::Mark(..) => None,
            InstKind::Fence(sync) => {
                // One thread runs a whole workgroup, so within one all is in order already.
                if sync.scope != Scope::Workgroup {
                    self.b.push(Step::Fence);
                }
                None
            }
            _ => self.memory(inst),
        };

        if let (Some(result), Some(lowered)) = (result, lowered) {
            self.define(result, lowered);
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
            second_output: None,
            redirects: Vec::new(),
        }
    }

    fn push_call(&mut self, call: Call, output: Option<Slot>) {
        self.b.push(Step::Call(Box::new(Call { output, ..call })));
    }
}
