//! Proves that one per-lane boolean implies another: that one mask lies within another.
//!
//! Masks are mostly narrowed by `and`, which a search of their structure follows far, and by
//! induction through loops too. Where that fails, a truth table decides what lies nearby.

use super::{Gate, TruthTable};
use crate::analysis::index::{Def, Index};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use wavejit_ir::{Value, WaveOp};

/// Steps that the search may take for one question.
const MAX_STEPS: u32 = 96;
/// Gates and votes that one truth table may open up.
const MAX_OPENED: usize = 24;

/// The claim that `wide` holds in every lane in which `narrow` does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim {
    narrow: Value,
    wide: Value,
}

pub struct Prover<'a> {
    index: &'a Index,
    /// Only answers to whole questions are kept, since those of the steps may rest on a hypothesis.
    answers: FxHashMap<Claim, bool>,
    /// What the inductions under way assume of the round before.
    hypotheses: Vec<Claim>,
    steps_left: u32,
}

impl<'a> Prover<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self {
            index,
            answers: FxHashMap::default(),
            hypotheses: Vec::new(),
            steps_left: 0,
        }
    }

    /// Whether `wide` is known to hold in every lane in which `narrow` does.
    pub fn implies(&mut self, narrow: Value, wide: Value) -> bool {
        if narrow == wide {
            return true;
        }
        let claim = Claim { narrow, wide };
        if let Some(&answer) = self.answers.get(&claim) {
            return answer;
        }

        self.steps_left = MAX_STEPS;
        let answer = self.by_structure(narrow, wide) || self.by_truth_table(narrow, wide);
        self.answers.insert(claim, answer);
        answer
    }

    fn by_structure(&mut self, narrow: Value, wide: Value) -> bool {
        let claim = Claim { narrow, wide };
        if narrow == wide || self.hypotheses.contains(&claim) {
            return true;
        }
        if let Some(&answer) = self.answers.get(&claim) {
            return answer;
        }
        if self.steps_left == 0 {
            return false;
        }
        self.steps_left -= 1;

        if self.index.constant(narrow) == Some(0) || self.index.constant(wide) == Some(1) {
            return true;
        }
        let narrow_gate = Gate::behind(self.index.def(narrow));
        let wide_gate = Gate::behind(self.index.def(wide));

        if let (Some((Gate::Not, [x, _])), Some((Gate::Not, [y, _]))) = (narrow_gate, wide_gate) {
            return self.by_structure(y, x);
        }

        // One part is enough: `x and y` lies within `x`, which lies within `x or y`.
        if let Some((Gate::And, [x, y])) = narrow_gate
            && (self.by_structure(x, wide) || self.by_structure(y, wide))
        {
            return true;
        }
        if let Some((Gate::Or, [x, y])) = wide_gate
            && (self.by_structure(narrow, x) || self.by_structure(narrow, y))
        {
            return true;
        }

        // Both parts are needed.
        if let Some((Gate::Or | Gate::Xor, [x, y])) = narrow_gate {
            return self.by_structure(x, wide) && self.by_structure(y, wide);
        }
        if let Some((Gate::And, [x, y])) = wide_gate
            && self.by_structure(narrow, x)
            && self.by_structure(narrow, y)
        {
            return true;
        }

        self.by_induction(claim)
    }

    /// A claim about a phi holds if it holds of what every jump carries, assuming that it held
    /// before.
    fn by_induction(&mut self, claim: Claim) -> bool {
        let (index, Claim { narrow, wide }) = (self.index, claim);
        let Def::Phi(label, side, _) = index.def(narrow) else {
            return false;
        };

        self.hypotheses.push(claim);
        let mut carried = index.incoming(narrow);
        let holds = if index.position_in(wide, label, side).is_some() {
            carried
                .zip(index.incoming(wide))
                .all(|(narrow, wide)| self.by_structure(narrow, wide))
        } else {
            // `wide` must not change from round to round.
            index.is_defined_before(wide, label)
                && carried.all(|narrow| self.by_structure(narrow, wide))
        };
        self.hypotheses.pop();
        holds
    }

    /// Opens up the logic behind both values, latest first, while few enough variables are left to
    /// try every case.
    fn by_truth_table(&self, narrow: Value, wide: Value) -> bool {
        let mut pending = BTreeSet::from([narrow, wide]);
        let mut opened = Vec::new();
        let mut variables = Vec::new();

        // Values are numbered in program order, so a gate's inputs are met after it.
        while let Some(value) = pending.pop_last() {
            // A vote holds wherever its operand does, and perhaps elsewhere: it is that operand
            // `or` a variable.
            let (gate, inputs, is_vote) = match self.index.def(value) {
                Def::Wave(WaveOp::Any, operand) => (Gate::Or, [operand; 2], true),
                def if let Some((gate, inputs)) = Gate::behind(def) => (gate, inputs, false),
                _ => {
                    variables.push(value);
                    continue;
                }
            };

            let new_inputs = inputs.iter().filter(|input| !pending.contains(input));
            let needed =
                variables.len() + pending.len() + new_inputs.count() + usize::from(is_vote);
            let has_room = opened.len() < MAX_OPENED && needed <= TruthTable::MAX_VARIABLES;
            if has_room {
                pending.extend(inputs);
                let inputs = if is_vote { [inputs[0], value] } else { inputs };
                opened.push((value, gate, inputs));
            }
            if is_vote || !has_room {
                variables.push(value);
            }
        }

        let mut tables = FxHashMap::default();
        for (n, variable) in variables.into_iter().enumerate() {
            tables.insert(variable, TruthTable::variable(n));
        }
        for (value, gate, [x, y]) in opened.into_iter().rev() {
            tables.insert(value, tables[&x].through(gate, tables[&y]));
        }
        tables[&narrow].implies(tables[&wide])
    }
}
