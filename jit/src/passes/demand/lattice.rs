//! Demands: sets of lanes, and how they combine.
//!
//! **Lattice.** `Nowhere < Within(mask) < Everywhere`, where masks are ordered by implication.
//! Every operation here may answer with more lanes than the truth, which only loses an
//! optimisation.

use super::conditions::Conditions;
use crate::analysis::boolean::Prover;
use crate::analysis::index::{Def, Index, Side};
use crate::analysis::shape::Shapes;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Type, Value, WaveOp};

/// Bounds the walks along chains of selects and of masks.
const MAX_STEPS: usize = 16;

/// The lanes in which a value matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Nowhere,
    /// Those in which this boolean holds.
    Within(Value),
    Everywhere,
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
        let Demand::Within(mask) = a else {
            return Demand::Everywhere;
        };
        self.widen(mask, |lattice, wider| {
            lattice.covers(Demand::Within(wider), b)
        })
    }

    /// A demand that covers the lanes of `demand` in which `mask` holds.
    pub fn narrowed(&mut self, demand: Demand, mask: Value) -> Demand {
        if self.is_mask(mask) && self.covers(demand, Demand::Within(mask)) {
            Demand::Within(mask)
        } else {
            demand
        }
    }

    /// Restates a demand on a phi in terms of a sibling, which each jump can replace by its own
    /// value.
    pub fn by_sibling(&mut self, demand: Demand, siblings: &[Value]) -> Option<Demand> {
        if !matches!(demand, Demand::Within(_)) {
            return None;
        }
        let masks = siblings.iter().filter(|&&sibling| self.is_mask(sibling));
        let candidates: Vec<_> = masks.take(MAX_STEPS).copied().map(Demand::Within).collect();
        candidates
            .into_iter()
            .find(|&candidate| self.covers(candidate, demand))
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
            Def::Pure(Op::Or, Type::Bool, [a, b, _]) if self.prover.implies(a, b) => Some(b),
            Def::Pure(Op::Or, Type::Bool, [a, b, _]) if self.prover.implies(b, a) => Some(a),
            _ => None,
        }
    }
}
