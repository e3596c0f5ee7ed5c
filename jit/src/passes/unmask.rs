//! Turns the masked code of a program for a whole wave back into branches and loops that lanes take
//! on their own.
//!
//! Machine code runs every lane through everything, with a select on each result, and jumps only
//! when a mask is empty. A lane whose bit is off merely *idles*: it touches no memory, changes no
//! vote, and keeps its values. Then it may as well not be there.
//!
//! | Part | Does |
//! |---|---|
//! | `branches` | Makes `if mask` of a jump over code that no lane of the mask would run |
//! | `loops` | Lets each lane leave a loop that runs until a mask is empty |
//! | `skips`, `recognise` | Find the jumps and the loops for which that is right |
//! | `idle_lane` | Follows a lane whose bit is off, to show that it only idles |
//! | `wave_loads` | Marks the loads that the wave makes as one, which idle lanes need not join |
//!
//! The selects are left for `simplify`, to which their mask is then a constant.

mod branches;
mod definitions;
mod idle_lane;
mod loops;
mod recognise;
mod skips;
mod wave_loads;

use super::{Context, Optimised};
use crate::analysis::index::Index;
use crate::analysis::shape::Shapes;
use crate::options::{Optimisation, Switches};
use definitions::Definitions;
use recognise::MaskedLoop;
use rustc_hash::FxHashSet;
use skips::Skip;
use wavejit_ir::{Inst, InstKind, Kernel, Loc, Op, Prune, Region, Type, Value, WaveOp, prune};

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if !kernel.whole_waves || !context.switches.allows(Optimisation::Unmask) || !has_vote(kernel) {
        return false;
    }

    let zeros = Type::ALL.map(|ty| kernel.new_value(ty));
    let yes = kernel.new_value(Type::Bool);
    let constant = |bits, value| inst(InstKind::Const(bits), &[value], Loc::default());
    let constants = zeros
        .into_iter()
        .map(|zero| constant(0, zero))
        .chain([constant(1, yes)]);
    kernel.body.insts.splice(..0, constants);

    let index = Index::of(kernel);
    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);
    wave_loads::mark(&mut kernel.body, &index, &shapes);
    let definitions = Definitions::new(
        kernel,
        &index,
        shapes,
        context.variant.wave_size,
        zeros,
        yes,
    );

    // The body is taken out, so that the kernel can give new values while it is edited.
    let mut body = Region {
        insts: std::mem::take(&mut kernel.body.insts),
        exit: kernel.body.exit.clone(),
    };
    let mut pass = Unmasker {
        kernel,
        switches: context.switches,
        definitions: &definitions,
        unseen_when_idle: &optimised.unseen_when_idle,
        changed: false,
    };
    pass.visit(&mut body);
    let changed = pass.changed;

    kernel.body = body;
    prune(kernel, Prune::Everything);
    changed
}

fn has_vote(kernel: &Kernel) -> bool {
    let mut found = false;
    kernel.body.each_inst(&mut |inst| {
        found |= matches!(inst.kind, InstKind::Wave { op, .. } if op == WaveOp::Any);
    });
    found
}

fn inst(kind: InstKind, results: &[Value], loc: Loc) -> Inst {
    Inst {
        kind,
        results: results.into(),
        loc,
    }
}

struct Unmasker<'k, 'a> {
    kernel: &'k mut Kernel,
    switches: &'a Switches,
    definitions: &'a Definitions<'a>,
    /// See [`Optimised::unseen_when_idle`].
    unseen_when_idle: &'a FxHashSet<Value>,
    changed: bool,
}

impl Unmasker<'_, '_> {
    /// Unmasks inner and later constructs first. An idle lane does not enter those, so each
    /// instruction is followed about once.
    fn visit(&mut self, region: &mut Region) {
        for position in (0..region.insts.len()).rev() {
            let inst = &mut region.insts[position];
            if inst.kind.label().is_none() {
                continue;
            }
            for inner in inst.kind.regions_mut() {
                self.visit(inner);
            }

            let as_loop = || MaskedLoop::of(inst, self.definitions);
            if let Some(masked) = self.switches.attempt(Optimisation::Unmask, as_loop) {
                self.unmask_loop(inst, &masked);
                self.changed = true;
                continue;
            }

            let as_skip = || Skip::at(region, position, self.definitions, self.unseen_when_idle);
            if let Some(skip) = self.switches.attempt(Optimisation::Unmask, as_skip) {
                let [before, after] = self.unmask_branch(&mut region.insts[position], &skip);
                region.insts.splice(position + 1..position + 1, after);
                region.insts.splice(position..position, before);
                self.changed = true;
            }
        }
    }

    /// Adds a pure operation to `insts`, and gives its result.
    fn pure(&mut self, insts: &mut Vec<Inst>, op: Op, ty: Type, args: &[Value], loc: Loc) -> Value {
        let result = self.kernel.new_value(op.result_type(ty));
        let args = args.into();
        insts.push(inst(InstKind::Pure { op, ty, args }, &[result], loc));
        result
    }
}
