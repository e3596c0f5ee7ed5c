//! Proves that one per-lane boolean implies another, through logic and, by induction, through loops.

use crate::analysis::index::{Def, Index};
use rustc_hash::FxHashMap;
use wavejit_ir::{Op, Type, Value, WaveOp};

/// Steps that one question may take. Giving up only loses an optimisation.
const BUDGET: u32 = 96;
/// A truth table is a `u128`.
const MAX_VARIABLES: usize = 7;
const MAX_GATES: usize = 24;

pub struct Prover<'a> {
    index: &'a Index,
    answers: FxHashMap<(Value, Value), bool>,
    assumed: Vec<(Value, Value)>,
    budget: u32,
}

impl<'a> Prover<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self {
            index,
            answers: FxHashMap::default(),
            assumed: Vec::new(),
            budget: 0,
        }
    }

    /// Whether `b` holds in every lane in which `a` does.
    pub fn implies(&mut self, a: Value, b: Value) -> bool {
        self.budget = BUDGET;
        let answer =
            self.prove(a, b) || !self.answers.contains_key(&(a, b)) && self.by_truth_table(a, b);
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
            (Some((Op::And, parts)), _) if parts.into_iter().any(|part| self.prove(part, b)) => {
                true
            }
            (_, Some((Op::Or, parts))) if parts.into_iter().any(|part| self.prove(a, part)) => true,
            (Some((Op::Or | Op::Xor, parts)), _) => {
                parts.into_iter().all(|part| self.prove(part, b))
            }
            (_, Some((Op::And, parts))) if parts.into_iter().all(|part| self.prove(a, part)) => {
                true
            }
            _ => self.by_induction(a, b),
        }
    }

    /// Opens up the logic behind both values, latest first, while few enough unknowns are left to try every case.
    fn by_truth_table(&self, a: Value, b: Value) -> bool {
        let inputs = |value| match self.index.def(value) {
            Def::Pure(_, Type::Bool, [x, y, _]) => Some([x, y]),
            Def::Wave(WaveOp::Any, mask) => Some([mask; 2]),
            _ => None,
        };
        let (mut open, mut gates, mut variables) = (
            std::collections::BTreeSet::from([a, b]),
            Vec::new(),
            Vec::new(),
        );
        // Values are numbered in program order, so a gate's inputs are opened after it.
        while let Some(value) = open.pop_last() {
            let is_vote = matches!(self.index.def(value), Def::Wave(..));
            let has_room = |inputs: &[Value; 2]| {
                let added = inputs.iter().filter(|input| !open.contains(input)).count();
                gates.len() < MAX_GATES
                    && open.len() + variables.len() + added + usize::from(is_vote) <= MAX_VARIABLES
            };
            let inputs = inputs(value).filter(has_room);
            open.extend(inputs.into_iter().flatten());
            gates.extend(inputs.map(|inputs| (value, inputs)));
            variables.extend((inputs.is_none() || is_vote).then_some(value));
        }
        let column = |variable: usize| !(u128::MAX / ((1 << (1 << variable)) + 1));
        let mut tables: FxHashMap<_, _> = variables.into_iter().zip((0..).map(column)).collect();
        for &(gate, inputs) in gates.iter().rev() {
            let [x, y] = inputs.map(|input| tables[&input]);
            let table = match self.index.def(gate) {
                Def::Pure(Op::And, ..) => x & y,
                Def::Pure(Op::Or, ..) => x | y,
                Def::Pure(Op::Xor, ..) => x ^ y,
                Def::Pure(..) => !x,
                // A vote holds wherever its operand does, and perhaps elsewhere.
                _ => x | tables[&gate],
            };
            tables.insert(gate, table);
        }
        tables[&a] & !tables[&b] == 0
    }

    fn by_induction(&mut self, a: Value, b: Value) -> bool {
        let index = self.index;
        let Def::Phi(label, side, _) = index.def(a) else {
            return false;
        };
        self.assumed.push((a, b));
        let holds = match index.def(b) {
            Def::Phi(other, other_side, _) if (other, other_side) == (label, side) => index
                .incoming(a)
                .zip(index.incoming(b))
                .all(|(a, b)| self.prove(a, b)),
            _ => index.is_defined_before(b, label) && index.incoming(a).all(|a| self.prove(a, b)),
        };
        self.assumed.pop();
        holds
    }
}
