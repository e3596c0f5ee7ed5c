//! Sweeps over the kernel in program order until no shape rises and no further target turns out
//! divergent.

use super::counters::Counters;
use super::fields::Fields;
use super::transfer::Transfer;
use super::{Flow, Shape, Shapes};
use crate::analysis::index::{Def, Index, Side, target};
use crate::analysis::loops::Loop;
use crate::analysis::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use wavejit_ir::{Exit, Inst, InstKind, Kernel, Label, Region, Type, Value};

/// After this many sweeps every loop parameter is taken as varying, which keeps the analysis
/// linear.
const MAX_OPTIMISTIC_SWEEPS: usize = 8;

pub fn solve(
    kernel: &Kernel,
    index: &Index,
    variant: &Variant,
    across_wave: Option<&Shapes>,
    switches: &Switches,
) -> Shapes {
    let values = kernel.types.len();
    let mut solver = Solver {
        transfer: Transfer {
            kernel,
            index,
            variant,
            switches,
        },
        fields: Fields::new(values, variant, switches),
        found: Shapes {
            shapes: vec![None; values],
            ranges: kernel.types.iter().map(|&ty| ValueRange::any(ty)).collect(),
            id_comparisons: vec![None; values],
            flows: vec![Flow::default(); kernel.labels as usize],
            shorter_run: None,
        },
        across_wave,
        open: Vec::new(),
        sweeps: 0,
        needs_sweep: true,
    };

    while solver.needs_sweep {
        solver.needs_sweep = false;
        solver.region(&kernel.body);
        solver.sweeps += 1;
    }
    Shapes {
        shorter_run: solver.fields.shorter_run,
        ..solver.found
    }
}

struct Solver<'a> {
    transfer: Transfer<'a>,
    fields: Fields,
    found: Shapes,
    /// If the wave was one run before it was cut into shorter ones, the shapes that held then.
    across_wave: Option<&'a Shapes>,
    /// The constructs around the current instruction, outermost first.
    open: Vec<Label>,
    sweeps: usize,
    /// Something that this sweep has already relied on has changed.
    needs_sweep: bool,
}

impl Solver<'_> {
    fn region(&mut self, region: &Region) {
        for inst in &region.insts {
            if let Some(label) = inst.kind.label() {
                self.construct(inst, label);
                if !self.found.flow(label).reaches_end {
                    return;
                }
            } else {
                for &result in &inst.results {
                    self.instruction(&inst.kind, result);
                }
            }
        }
        self.exit(&region.exit);
    }

    fn instruction(&mut self, kind: &InstKind, result: Value) {
        let by_field = self.fields.follow(kind, result, &self.found);
        let comparison = match by_field {
            Some(_) => None,
            None => self.transfer.id_comparison(kind, &self.found),
        };
        let mut shape = if comparison.is_some() {
            Shape::Bits
        } else if let Some(shape) = by_field {
            shape
        } else {
            self.transfer.shape(kind, &self.found)
        };

        // Cutting a wave into runs does not make them differ.
        let was_uniform = |shapes: &Shapes| shapes.is_uniform(result);
        if shape == Shape::Affine(0) && self.across_wave.is_some_and(was_uniform) {
            shape = Shape::Uniform;
        }

        self.found.ranges[result.index()] = self.transfer.range(kind, result, &self.found);
        self.found.id_comparisons[result.index()] = comparison;
        self.set_shape(result, shape);
    }

    /// Records a shape, or the top of the lattice if the optimisation that would use it is off.
    fn set_shape(&mut self, value: Value, mut shape: Shape) {
        let Transfer {
            index,
            variant,
            switches,
            ..
        } = self.transfer;
        if shape == Shape::Affine(0) && variant.runs() == 1 {
            shape = Shape::Uniform;
        }

        let is_allowed = match shape {
            Shape::Uniform => {
                matches!(index.def(value), Def::Const(_)) || switches.take(Optimisation::Uniform)
            }
            Shape::Affine(_) => switches.take(Optimisation::Affine),
            Shape::Bits | Shape::Varying => true,
        };
        self.found.shapes[value.index()] = Some(if is_allowed { shape } else { self.top(value) });
    }

    fn top(&self, value: Value) -> Shape {
        if self.transfer.kernel.type_of(value) == Type::Bool {
            Shape::Bits
        } else {
            Shape::Varying
        }
    }

    fn construct(&mut self, inst: &Inst, label: Label) {
        match &inst.kind {
            InstKind::If { cond, .. } if !self.found.is_uniform(*cond) => {
                self.found.flows[label.index()].divergent[Side::End as usize] = true;
            }
            InstKind::Loop { params, init, .. } => {
                let is_divergent = self.found.flow(label).is_divergent(Side::Head)
                    || self.sweeps >= MAX_OPTIMISTIC_SWEEPS;
                for (&param, &first) in params.iter().zip(init) {
                    self.merge(param, first, is_divergent);
                }
            }
            _ => {}
        }

        if self.sweeps == 0
            && let Some(lp) = Loop::of(inst)
        {
            let Transfer { kernel, index, .. } = self.transfer;
            let counters = Counters::new(lp, index, &self.found);
            for (param, range) in counters.ranges(|param| kernel.type_of(param)) {
                self.found.ranges[param.index()] = range;
            }
        }

        // Jumps that were taken as convergent must be seen again if a later one makes their target
        // divergent.
        let assumed = self.found.flow(label).divergent;
        self.open.push(label);
        for region in inst.kind.regions() {
            self.region(region);
        }
        self.open.pop();
        self.needs_sweep |= self.found.flow(label).divergent != assumed;

        // Ranges do not depend on shapes, so one sweep finds them.
        if self.sweeps == 0 {
            for &result in &inst.results {
                let incoming = self.transfer.index.incoming(result);
                let ranges = incoming.map(|value| self.found.range(value));
                if let Some(range) = ranges.reduce(ValueRange::join) {
                    self.found.ranges[result.index()] = range;
                }
            }
        }
    }

    fn exit(&mut self, exit: &Exit) {
        // A trap ends the launch, so no lane is left to wait for another.
        if let Exit::Trap(..) = exit {
            return;
        }
        let target = target(exit);
        let is_divergent = self.leave_constructs(target);
        let Some((label, side)) = target else { return };

        let phis = &self.transfer.index.join(label, side).phis;
        for (&phi, &arg) in phis.iter().zip(exit.args()) {
            let rose = self.merge(phi, arg, is_divergent);
            self.needs_sweep |= rose && side == Side::Head;
        }
    }

    /// Marks the constructs that a jump leaves on its way to `target`, or out of the kernel. Says
    /// whether lanes may reach the target at different times.
    fn leave_constructs(&mut self, target: Option<(Label, Side)>) -> bool {
        // Whether other lanes may be waiting in one of the constructs passed so far.
        let mut leaves_lanes_behind = false;

        for &label in self.open.iter().rev() {
            let flow = &mut self.found.flows[label.index()];
            leaves_lanes_behind |= flow.is_divergent(Side::Head);
            if let Some((to, side)) = target
                && to == label
            {
                flow.divergent[side as usize] |= leaves_lanes_behind;
                flow.reaches_end |= side == Side::End;
                flow.has_divergent_exit |= flow.is_divergent(side);
                return flow.is_divergent(side);
            }

            leaves_lanes_behind |= flow.is_divergent(Side::End);
            flow.has_outward_jump = true;
            flow.has_divergent_exit |= leaves_lanes_behind;
        }
        leaves_lanes_behind
    }

    /// Lets `arg` flow into `phi`, and says whether the phi's shape rose.
    fn merge(&mut self, phi: Value, arg: Value, is_divergent: bool) -> bool {
        let old = self.found.shapes[phi.index()];
        let incoming = self.found.shape(arg);
        let joined = match old {
            _ if is_divergent || incoming == Shape::Varying => self.top(phi),
            None => incoming,
            Some(old) if old == incoming => old,
            Some(old) if old.stride() == Some(0) && incoming.stride() == Some(0) => {
                Shape::Affine(0)
            }
            Some(_) => self.top(phi),
        };

        self.set_shape(phi, joined);
        self.found.shapes[phi.index()] != old
    }
}
