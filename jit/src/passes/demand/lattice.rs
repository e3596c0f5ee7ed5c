//! Demands: sets of lanes, and how they combine.
//!
//! **Lattice.** `Nowhere < WithinBoth(mask, _) < Within(mask) < Everywhere`, where masks are ordered
//! by implication. Every operation here may answer with more lanes than the truth, which only loses an
//! optimisation.

use super::conditions::Conditions;
use crate::analysis::boolean::Prover;
use crate::analysis::index::{Def, Index, Side};
use crate::analysis::shape::Shapes;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Label, Op, Type, Value, WaveOp};

/// Bounds the walks along chains of selects and of masks.
const MAX_STEPS: usize = 16;

/// The lanes in which a value matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Nowhere,
    /// Those in which this boolean holds.
    Within(Value),
    /// Those in which both do. The first is more likely to be EXEC, and is kept if only one can be.
    WithinBoth(Value, Value),
    Everywhere,
}

impl Demand {
    /// The mask that matters most.
    pub fn mask(self) -> Option<Value> {
        match self {
            Self::Within(mask) | Self::WithinBoth(mask, _) => Some(mask),
            Self::Nowhere | Self::Everywhere => None,
        }
    }
}

pub struct Lattice<'a> {
    index: &'a Index,
    types: &'a [Type],
    shapes: Shapes,
    prover: Prover<'a>,
    pub conditions: Conditions,
}

impl<'a> Lattice<'a> {
    pub fn new(
        index: &'a Index,
        types: &'a [Type],
        shapes: Shapes,
        conditions: Conditions,
    ) -> Self {
        Self {
            index,
            types,
            shapes,
            conditions,
            prover: Prover::new(index),
        }
    }

    /// Whether a value is a boolean that tells lanes apart.
    pub fn is_mask(&self, value: Value) -> bool {
        match self.types.get(value.index()) {
            Some(&ty) => ty == Type::Bool && !self.shapes.is_uniform(value),
            // The negation of a mask.
            None => true,
        }
    }

    /// Whether `wide` is known to hold every lane of `narrow`.
    pub fn covers(&mut self, wide: Demand, narrow: Demand) -> bool {
        match (wide, narrow) {
            (Demand::Everywhere, _) | (_, Demand::Nowhere) => true,
            (Demand::Within(wide), Demand::Within(narrow)) => self.prover.implies(narrow, wide),
            (Demand::WithinBoth(first, second), _) => {
                self.covers(Demand::Within(first), narrow)
                    && self.covers(Demand::Within(second), narrow)
            }
            (Demand::Within(wide), Demand::WithinBoth(first, second)) => {
                wide == second
                    || self.prover.implies(first, wide)
                    || self.prover.implies(second, wide)
            }
            _ => false,
        }
    }

    /// The first mask that `mask` was narrowed from, itself included, that `accepts` takes.
    pub fn widen(
        &mut self,
        mask: Value,
        mut accepts: impl FnMut(&mut Self, Value) -> bool,
    ) -> Demand {
        let mut candidates: SmallVec<[Value; MAX_STEPS]> = smallvec![mask];
        for step in 0..MAX_STEPS {
            let Some(&candidate) = candidates.get(step) else {
                break;
            };
            if self.is_mask(candidate)
                && accepts(self, candidate)
                && self.prover.implies(mask, candidate)
            {
                return Demand::Within(candidate);
            }

            // Behind a loop's parameter lies the mask that the loop was entered with.
            match self.index.def(candidate) {
                Def::Pure(Op::And | Op::Or, _, [a, b, _]) => candidates.extend([a, b]),
                _ => candidates.extend(self.index.incoming(candidate).next()),
            }
        }
        Demand::Everywhere
    }

    pub fn union(&mut self, a: Demand, b: Demand) -> Demand {
        if self.covers(a, b) {
            return a;
        }
        if self.covers(b, a) {
            return b;
        }
        let Some(mask) = a.mask() else {
            return Demand::Everywhere;
        };
        let wider = self.widen(mask, |lattice, wider| {
            lattice.covers(Demand::Within(wider), b)
        });
        match (a, wider) {
            (Demand::WithinBoth(_, second), Demand::Everywhere)
                if self.covers(Demand::Within(second), b) =>
            {
                Demand::Within(second)
            }
            _ => wider,
        }
    }

    /// A demand that covers the lanes of `demand` in which `mask` holds.
    pub fn narrowed(&mut self, demand: Demand, mask: Value) -> Demand {
        let within = Demand::Within(mask);
        if !self.is_mask(mask) {
            return demand;
        }
        if self.covers(demand, within) {
            return within;
        }
        match demand {
            _ if self.covers(within, demand) => demand,
            Demand::WithinBoth(first, second) if self.prover.implies(mask, first) => {
                Demand::WithinBoth(mask, second)
            }
            Demand::Within(first) | Demand::WithinBoth(first, _) => Demand::WithinBoth(first, mask),
            Demand::Nowhere | Demand::Everywhere => demand,
        }
    }

    /// Restates a demand on a loop's parameter in terms of a sibling, which each jump can replace
    /// by its own value.
    pub fn by_sibling(&mut self, demand: Demand, siblings: &[Value]) -> Option<Demand> {
        demand.mask()?;
        let masks = self.masks_among(siblings).into_iter();
        masks
            .map(Demand::Within)
            .find(|&candidate| self.covers(candidate, demand))
    }

    /// The same for each result of a construct, with up to two siblings or their negations.
    pub fn restate_results(&mut self, demands: &mut [Demand], results: &[Value]) {
        let mut candidates = self.masks_among(results);
        let negations = candidates
            .iter()
            .map(|&mask| self.conditions.negation(mask));
        let negations: Vec<_> = negations.flatten().collect();
        candidates.extend(negations);

        for result in results {
            let demand = demands[result.index()];
            let Some(mask) = demand.mask() else {
                continue;
            };
            let mut covering = candidates
                .iter()
                .filter(|&&candidate| self.covers(Demand::Within(candidate), demand));
            demands[result.index()] = match (covering.next(), covering.next()) {
                (Some(&first), Some(&second)) => Demand::WithinBoth(first, second),
                (Some(&only), None) if only != mask => Demand::WithinBoth(only, mask),
                _ => demand,
            };
        }
    }

    fn masks_among(&self, values: &[Value]) -> Vec<Value> {
        let masks = values.iter().filter(|&&value| self.is_mask(value));
        masks.take(MAX_STEPS).copied().collect()
    }

    /// What a demand on a phi is on one jump, where its siblings are what that jump carries.
    pub fn on_jump(&self, demand: Demand, target: (Label, Side), args: &[Value]) -> Demand {
        let carried = |mask| {
            let (flag, holds) = match self.index.def(mask) {
                Def::Pure(Op::Not, _, [flag, ..]) => (flag, false),
                _ => (mask, true),
            };
            let Some(position) = self.index.position_in(flag, target.0, target.1) else {
                return Demand::Within(mask);
            };
            match self.index.constant(args[position]) {
                Some(bits) if (bits != 0) == holds => Demand::Everywhere,
                Some(_) => Demand::Nowhere,
                None if holds => Demand::Within(args[position]),
                None => {
                    let negation = self.conditions.negation(args[position]);
                    negation.map_or(Demand::Everywhere, Demand::Within)
                }
            }
        };

        match demand {
            Demand::Within(mask) => carried(mask),
            Demand::WithinBoth(first, second) => match (carried(first), carried(second)) {
                (Demand::Within(first), Demand::Within(second)) => {
                    Demand::WithinBoth(first, second)
                }
                (Demand::Everywhere, other) | (other, Demand::Everywhere) => other,
                _ => Demand::Nowhere,
            },
            Demand::Nowhere | Demand::Everywhere => demand,
        }
    }

    /// Whether a phi would be held lane by lane whatever one jump gave it.
    pub fn varies(&self, phi: Value) -> bool {
        self.shapes.shape(phi).stride().is_none()
    }

    /// The earliest value found that equals `value` in the demanded lanes.
    pub fn source_of(&mut self, mut value: Value, demand: Demand) -> Value {
        for _ in 0..MAX_STEPS {
            match self.step_back(value, demand) {
                Some(earlier) => value = earlier,
                None => break,
            }
        }
        value
    }

    /// Whether the condition `mask` is known to be false in every lane of `demand`.
    fn excludes(&mut self, mask: Value, demand: Demand) -> bool {
        let negation = self.conditions.negation(mask);
        negation.is_some_and(|negation| self.covers(Demand::Within(negation), demand))
    }

    /// Whether `flag` is `old and not mask`, where the mask covers `demand`. So compilers keep the
    /// bits of the lanes outside EXEC.
    fn keeps_other_bits(&mut self, flag: Value, demand: Demand) -> bool {
        let Def::Pure(Op::And, _, [a, b, _]) = self.index.def(flag) else {
            return false;
        };
        [a, b].into_iter().any(|part| match self.index.def(part) {
            Def::Pure(Op::Not, _, [mask, ..]) => self.covers(Demand::Within(mask), demand),
            _ => false,
        })
    }

    /// An operand of `value` that equals it in the demanded lanes.
    fn step_back(&mut self, value: Value, demand: Demand) -> Option<Value> {
        match self.index.def(value) {
            Def::Pure(Op::Select, _, [mask, new, old]) => {
                if self.covers(Demand::Within(mask), demand) {
                    return Some(new);
                }
                self.excludes(mask, demand).then_some(old)
            }
            Def::Wave(WaveOp::ReadFirst, read) => self.shapes.is_uniform(read).then_some(read),
            Def::Phi(label, Side::End, _) => {
                let cond = self.conditions.of_one_armed_if(label)?;
                let old = self.index.incoming(value).last()?;
                self.excludes(cond, demand).then_some(old)
            }
            Def::Pure(Op::And, Type::Bool, [a, b, _]) => {
                for (dropped, kept) in [(a, b), (b, a)] {
                    if self.covers(Demand::Within(dropped), demand)
                        || self.prover.implies(kept, dropped)
                    {
                        return Some(kept);
                    }
                }
                None
            }
            Def::Pure(Op::Or, Type::Bool, [a, b, _]) => {
                for (dropped, kept) in [(a, b), (b, a)] {
                    if self.prover.implies(dropped, kept) || self.keeps_other_bits(dropped, demand)
                    {
                        return Some(kept);
                    }
                }
                None
            }
            _ => None,
        }
    }
}
