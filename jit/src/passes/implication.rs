//! Proves that one per-lane boolean implies another, through logic and, by induction, through loops.

use crate::analysis::index::{Def, Index};
use rustc_hash::FxHashMap;
use wavejit_ir::{Op, Type, Value};

/// Steps that one question may take. Giving up only loses an optimisation.
const BUDGET: u32 = 96;

pub struct Prover<'a> {
    index: &'a Index,
    answers: FxHashMap<(Value, Value), bool>,
    assumed: Vec<(Value, Value)>,
    budget: u32,
}

impl<'a> Prover<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { index, answers: FxHashMap::default(), assumed: Vec::new(), budget: 0 }
    }

    /// Whether `b` holds in every lane in which `a` does.
    pub fn implies(&mut self, a: Value, b: Value) -> bool {
        self.budget = BUDGET;
        let answer = self.prove(a, b);
        if a != b {
            self.answers.insert((a, b), answer);
        }
        answer
    }

    fn prove(&mut self, a: Value, b: Value) -> bool {
        if a == b || self.assumed.contains(&(a, b)) {
            return true;
        }
        if let Some(&answer) = self.answers.get(&(a, b)) {
            return answer;
        }
        if self.budget == 0 {
            return false;
        }
        self.budget -= 1;
        let index = self.index;
        let logic = |value| match index.def(value) {
            Def::Pure(op, Type::Bool, [x, y, _]) => Some((op, [x, y])),
            _ => None,
        };
        match (logic(a), logic(b)) {
            _ if index.constant(a) == Some(0) || index.constant(b) == Some(1) => true,
            (Some((Op::And, parts)), _) if parts.into_iter().any(|part| self.prove(part, b)) => true,
            (_, Some((Op::Or, parts))) if parts.into_iter().any(|part| self.prove(a, part)) => true,
            (Some((Op::Or | Op::Xor, parts)), _) => parts.into_iter().all(|part| self.prove(part, b)),
            (_, Some((Op::And, parts))) if parts.into_iter().all(|part| self.prove(a, part)) => true,
            _ => self.by_induction(a, b),
        }
    }

    fn by_induction(&mut self, a: Value, b: Value) -> bool {
        let index = self.index;
        let Def::Phi(label, side, _) = index.def(a) else { return false };
        self.assumed.push((a, b));
        let holds = match index.def(b) {
            Def::Phi(other, other_side, _) if (other, other_side) == (label, side) => {
                index.incoming(a).zip(index.incoming(b)).all(|(a, b)| self.prove(a, b))
            }
            _ => index.is_defined_before(b, label) && index.incoming(a).all(|a| self.prove(a, b)),
        };
        self.assumed.pop();
        holds
    }
}
