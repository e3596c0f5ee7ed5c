//! Looks through the selects of lifted code, whose old value mostly no lane can see.
//!
//! Going backwards, each value gets a *demand*: no lane, the lanes in which some boolean holds, or all lanes. An
//! operand `select(m, new, old)` that is demanded only within `m` is replaced by `new`. The invariant: in its
//! demanded lanes, every value is what it was before the pass. All reasoning is about those old values.

use super::implication::Prover;
use crate::analysis::index::{Def, Index, Side, goes_to_end, target};
use crate::analysis::shape::{Shape, Shapes};
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use rustc_hash::FxHashSet;
use wavejit_ir::*;

/// Demands on loop parameters are guessed and then checked; after this many tries, a wrong guess means all lanes.
const MAX_GUESSES: usize = 4;
/// Bounds the walks along chains of selects and of masks.
const MAX_STEPS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Nowhere,
    Within(Value),
    Everywhere,
}

/// Gives the results of `if`s that only the first arm's lanes look at, and whether any operand was replaced.
pub fn look_through_selects(
    kernel: &mut Kernel,
    variant: &Variant,
    switches: &Switches,
) -> (FxHashSet<Value>, bool) {
    let zeros = Type::ALL.map(|ty| kernel.new_value(ty));
    let zero = |value| Inst {
        kind: InstKind::Const(0),
        results: Args::from_slice(&[value]),
        loc: Loc::default(),
    };
    kernel.body.insts.splice(..0, zeros.map(zero));
    let index = Index::of(kernel);
    let mut pass = Pass {
        shapes: Shapes::of(kernel, &index, variant, switches),
        prover: Prover::new(&index),
        index: &index,
        types: &kernel.types,
        zeros,
        demands: Vec::new(),
        guesses: vec![Demand::Nowhere; kernel.types.len()],
        tries: 0,
        guessed_wrong: true,
        edits: false,
        changed: false,
        unblended: FxHashSet::default(),
    };
    while !pass.edits {
        pass.edits = !std::mem::take(&mut pass.guessed_wrong);
        pass.demands = vec![Demand::Nowhere; kernel.types.len()];
        pass.region(&mut kernel.body, Demand::Everywhere);
        pass.tries += 1;
    }
    let changed = pass.changed && switches.take(Optimisation::Demand);
    (pass.unblended, changed)
}

struct Pass<'a> {
    index: &'a Index,
    types: &'a [Type],
    shapes: Shapes,
    prover: Prover<'a>,
    zeros: [Value; 7],
    demands: Vec<Demand>,
    /// For each loop parameter, a demand in terms of its sibling parameters or of values from outside the loop.
    guesses: Vec<Demand>,
    tries: usize,
    guessed_wrong: bool,
    edits: bool,
    changed: bool,
    unblended: FxHashSet<Value>,
}

impl Pass<'_> {
    fn covers(&mut self, wide: Demand, narrow: Demand) -> bool {
        match (wide, narrow) {
            (Demand::Everywhere, _) | (_, Demand::Nowhere) => true,
            (Demand::Within(wide), Demand::Within(narrow)) => self.prover.implies(narrow, wide),
            _ => false,
        }
    }

    /// The first mask that `mask` was narrowed from, itself included, that `accepts` takes.
    fn widen(&mut self, mask: Value, mut accepts: impl FnMut(&mut Self, Value) -> bool) -> Demand {
        let mut candidates = smallvec::SmallVec::<[Value; MAX_STEPS]>::from_slice(&[mask]);
        for step in 0..MAX_STEPS {
            let Some(&candidate) = candidates.get(step) else {
                break;
            };
            if self.shapes.shape(candidate) != Shape::Uniform
                && accepts(self, candidate)
                && self.prover.implies(mask, candidate)
            {
                return Demand::Within(candidate);
            }
            match self.index.def(candidate) {
                Def::Pure(Op::And | Op::Or, _, [a, b, _]) => candidates.extend([a, b]),
                _ => candidates.extend(self.index.incoming(candidate).take(1)),
            }
        }
        Demand::Everywhere
    }

    fn union(&mut self, a: Demand, b: Demand) -> Demand {
        match a {
            _ if self.covers(a, b) => a,
            _ if self.covers(b, a) => b,
            Demand::Within(mask) => {
                self.widen(mask, |pass, wider| pass.covers(Demand::Within(wider), b))
            }
            _ => Demand::Everywhere,
        }
    }

    /// A demand that covers the lanes of `demand` in which `mask` holds.
    fn narrowed(&mut self, demand: Demand, mask: Value) -> Demand {
        let is_better =
            self.shapes.shape(mask) != Shape::Uniform && self.covers(demand, Demand::Within(mask));
        if is_better {
            Demand::Within(mask)
        } else {
            demand
        }
    }

    /// Something that equals `value` in the demanded lanes and is one step nearer its source.
    fn step_through(&mut self, value: Value, demand: Demand) -> Option<Value> {
        match self.index.def(value) {
            Def::Pure(Op::Select, _, [mask, new, _]) => {
                self.covers(Demand::Within(mask), demand).then_some(new)
            }
            Def::Pure(Op::And, Type::Bool, [a, b, _]) => [(a, b), (b, a)]
                .into_iter()
                .find(|&(wide, kept)| {
                    self.covers(Demand::Within(wide), demand) || self.prover.implies(kept, wide)
                })
                .map(|pair| pair.1),
            Def::Pure(Op::Or, Type::Bool, [a, b, _]) => [(a, b), (b, a)]
                .into_iter()
                .find(|&(part, whole)| self.prover.implies(part, whole))
                .map(|pair| pair.1),
            _ => None,
        }
    }

    fn require(&mut self, operand: &mut Value, demand: Demand) {
        if demand == Demand::Nowhere {
            return;
        }
        let mut value = *operand;
        for _ in 0..MAX_STEPS {
            let Some(nearer) = self.step_through(value, demand) else {
                break;
            };
            value = nearer;
        }
        if self.index.constant(value).is_none() {
            self.demands[value.index()] = self.union(self.demands[value.index()], demand);
        }
        if self.edits {
            self.changed |= std::mem::replace(operand, value) != value;
        }
    }

    /// `active` covers the lanes that run the region.
    fn region(&mut self, region: &mut Region, active: Demand) {
        if let Some((label, side)) = target(&region.exit) {
            self.jump(label, side, region.exit.args_mut());
        }
        region
            .insts
            .iter_mut()
            .rev()
            .for_each(|inst| self.inst(inst, active));
    }

    fn jump(&mut self, label: Label, side: Side, args: &mut [Value]) {
        let old_args = args.to_vec();
        for (&phi, arg) in self.index.join(label, side).phis.iter().zip(args) {
            let demand = match if side == Side::Head {
                &self.guesses
            } else {
                &self.demands
            }[phi.index()]
            {
                Demand::Within(mask) => match self.index.def(mask) {
                    Def::Phi(other, other_side, at) if (other, other_side) == (label, side) => {
                        Demand::Within(old_args[at])
                    }
                    _ => Demand::Within(mask),
                },
                other => other,
            };
            self.require(arg, demand);
        }
    }

    /// Restates a demand on a phi in terms of a sibling, which each jump can replace by its own value.
    fn by_sibling(&mut self, demand: Demand, siblings: &[Value]) -> Option<Demand> {
        let masks = siblings
            .iter()
            .filter(|sibling| self.types[sibling.index()] == Type::Bool);
        let masks: Vec<_> = masks
            .filter(|&&mask| self.shapes.shape(mask) != Shape::Uniform)
            .take(MAX_STEPS)
            .collect();
        let mut demands = masks.into_iter().map(|&mask| Demand::Within(mask));
        matches!(demand, Demand::Within(_))
            .then(|| demands.find(|&sibling| self.covers(sibling, demand)))?
    }

    fn inst(&mut self, inst: &mut Inst, active: Demand) {
        if inst.kind.label().is_some() {
            return self.construct(inst, active);
        }
        let demand = inst
            .results
            .first()
            .map_or(active, |result| self.demands[result.index()]);
        match &mut inst.kind {
            InstKind::Pure {
                op: Op::Select,
                args,
                ..
            } => {
                let demands = [demand, self.narrowed(demand, args[0]), demand];
                args.iter_mut()
                    .zip(demands)
                    .for_each(|(arg, demand)| self.require(arg, demand));
            }
            InstKind::Pure {
                op: Op::And,
                ty: Type::Bool,
                args,
            } => {
                let is_test =
                    |arg| matches!(self.index.def(arg), Def::Pure(_, ty, _) if ty != Type::Bool);
                let test = usize::from(is_test(args[1]) || !is_test(args[0]));
                let narrowed = self.narrowed(demand, args[1 - test]);
                self.require(&mut args[test], narrowed);
                self.require(&mut args[1 - test], demand);
            }
            InstKind::Pure { args, .. } => {
                args.iter_mut().for_each(|arg| self.require(arg, demand))
            }
            InstKind::Wave { .. } if demand == Demand::Nowhere => {}
            other => other.each_operand_mut(|operand| self.require(operand, active)),
        }
    }

    fn construct(&mut self, inst: &mut Inst, active: Demand) {
        let mut unblended = Vec::new();
        // The lowering writes a unblended result without a mask, so only the first arm's end may write it later.
        if let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &mut inst.kind
            && [&then, &otherwise]
                .iter()
                .all(|arm| goes_to_end(arm, *label))
            && self.index.join(*label, Side::End).jumps.len() == 2
            && otherwise.insts.is_empty()
            && self.shapes.shape(*cond) != Shape::Uniform
        {
            for (&result, arg) in inst.results.iter().zip(otherwise.exit.args_mut()) {
                let ty = self.types[result.index()];
                if ty != Type::Bool
                    && self.covers(Demand::Within(*cond), self.demands[result.index()])
                {
                    unblended.push(result);
                    if self.edits {
                        *arg = self.zeros[ty as usize];
                        self.unblended.insert(result);
                    }
                }
            }
        }
        for result in &inst.results {
            let demand = self.demands[result.index()];
            self.demands[result.index()] = self.by_sibling(demand, &inst.results).unwrap_or(demand);
        }
        match &mut inst.kind {
            InstKind::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                let mut hide = |result: &Value| {
                    std::mem::replace(&mut self.demands[result.index()], Demand::Nowhere)
                };
                let hidden: Vec<_> = unblended.iter().map(&mut hide).collect();
                self.region(otherwise, active);
                unblended
                    .iter()
                    .zip(hidden)
                    .for_each(|(result, demand)| self.demands[result.index()] = demand);
                let taken = if self.shapes.shape(*cond) == Shape::Uniform {
                    active
                } else {
                    Demand::Within(*cond)
                };
                self.region(then, taken);
                self.require(cond, active);
            }
            InstKind::Loop {
                label,
                params,
                init,
                body,
            } => {
                self.region(body, active);
                params
                    .iter()
                    .for_each(|&param| self.check_guess(*label, param, params));
                self.jump(*label, Side::Head, init);
            }
            other => other
                .regions_mut()
                .for_each(|body| self.region(body, active)),
        }
    }

    fn check_guess(&mut self, label: Label, param: Value, params: &[Value]) {
        let (guess, demand) = (self.guesses[param.index()], self.demands[param.index()]);
        if self.edits || self.covers(guess, demand) {
            return;
        }
        self.guessed_wrong = true;
        if self.tries >= MAX_GUESSES {
            return self.guesses.fill(Demand::Everywhere);
        }
        self.guesses[param.index()] = match (self.by_sibling(demand, params), demand) {
            (Some(sibling), _) if guess == Demand::Nowhere => sibling,
            (_, Demand::Within(mask)) => self.widen(mask, |pass, wider| {
                pass.index.is_defined_before(wider, label)
            }),
            _ => Demand::Everywhere,
        };
    }
}
