//! The conditions of a kernel's divergent selects and `if`s, and their negations.
//!
//! A demand names one boolean. So that it can also name the lanes in which a condition is false,
//! each gets a negation, which exists only in the index.

use crate::analysis::index::{Def, Index, Side, goes_to_end, only_goes_to_end};
use crate::analysis::shape::Shapes;
use rustc_hash::FxHashMap;
use wavejit_ir::{InstKind, Kernel, Label, Op, Type, Value};

#[derive(Default)]
pub struct Conditions {
    negations: FxHashMap<Value, Value>,
    one_armed_ifs: FxHashMap<Label, Value>,
}

impl Conditions {
    pub fn of(kernel: &Kernel, index: &mut Index, shapes: &Shapes) -> Self {
        let mut conditions = Self::default();
        kernel.body.each_inst(&mut |inst| {
            let cond = match &inst.kind {
                InstKind::Pure { op, args, .. } if *op == Op::Select => args[0],
                InstKind::If { cond, .. } => *cond,
                _ => return,
            };
            if shapes.is_uniform(cond) {
                return;
            }

            conditions.negate(cond, index);

            if let InstKind::If {
                label,
                then,
                otherwise,
                ..
            } = &inst.kind
                && goes_to_end(then, *label)
                && only_goes_to_end(otherwise, *label)
                && index.join(*label, Side::End).jumps.len() == 2
            {
                conditions.one_armed_ifs.insert(*label, cond);
            }
        });

        // A result may be needed only where a sibling is false.
        for phi in index.phis.clone() {
            let is_result = matches!(index.def(phi), Def::Phi(_, Side::End, _));
            if is_result && kernel.type_of(phi) == Type::Bool && !shapes.is_uniform(phi) {
                let incoming: Vec<_> = index.incoming(phi).collect();
                for flag in incoming.into_iter().chain([phi]) {
                    conditions.negate(flag, index);
                }
            }
        }
        conditions
    }

    fn negate(&mut self, flag: Value, index: &mut Index) {
        let negate = || match index.def(flag) {
            Def::Pure(Op::Not, _, [inverse, ..]) => inverse,
            _ => index.add_negation(flag),
        };
        self.negations.entry(flag).or_insert_with(negate);
    }

    pub fn negation(&self, cond: Value) -> Option<Value> {
        self.negations.get(&cond).copied()
    }

    /// The condition of an `if` whose end is reached only from the end of its first arm, and from a
    /// second arm that does nothing else.
    pub fn of_one_armed_if(&self, label: Label) -> Option<Value> {
        self.one_armed_ifs.get(&label).copied()
    }
}
