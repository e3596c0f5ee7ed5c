//! Recognises a loop that runs until a mask is empty, and in which the lanes outside that mask only
//! idle.

use super::idle_lane::IdleLane;
use crate::analysis::index::{Def, Index, target};
use crate::analysis::loops::{Loop, Test};
use rustc_hash::FxHashSet;
use wavejit_ir::{Exit, Inst, InstKind, Label, Op, Type, Value, WaveOp};

/// What is known of the values that the kernel had before the pass. Those made since, for inner
/// loops, are opaque.
pub struct Definitions {
    pub index: Index,
    pub types: Vec<Type>,
    /// The constants false and true.
    pub no: Value,
    pub yes: Value,
}

impl Definitions {
    fn is_known(&self, value: Value) -> bool {
        value.index() < self.types.len()
    }

    pub fn def(&self, value: Value) -> Def {
        if self.is_known(value) {
            self.index.def(value)
        } else {
            Def::Opaque
        }
    }

    pub fn constant(&self, holds: bool) -> Value {
        if holds { self.yes } else { self.no }
    }

    fn is_defined_before(&self, value: Value, construct: Label) -> bool {
        self.is_known(value) && self.index.is_defined_before(value, construct)
    }

    /// The operand of a `not`.
    fn negated(&self, value: Value) -> Option<Value> {
        match self.def(value) {
            Def::Pure(Op::Not, Type::Bool, [inverse, ..]) => Some(inverse),
            _ => None,
        }
    }

    /// The mask of a test that lanes pass unless it is empty.
    fn mask_of(&self, test: &Test) -> Option<Value> {
        let vote = if test.passes_if {
            test.cond
        } else {
            self.negated(test.cond)?
        };
        match self.def(vote) {
            Def::Wave(WaveOp::Any, mask) => Some(mask),
            _ => None,
        }
    }
}

/// A loop that can be unmasked.
pub struct MaskedLoop {
    /// The position of the mask among the parameters.
    pub mask_position: usize,
    /// The position of the test in the body.
    pub test_position: usize,
    /// The mask of the next round.
    pub stays: Value,
    /// The lanes that have left, if the loop collects them. Compilers restore EXEC from such a
    /// mask.
    pub has_left: Option<Value>,
    /// The jump out of the loop.
    pub exit: Exit,
    /// What that jump carries in a lane that is off from the start.
    pub idle_results: Vec<Value>,
}

impl MaskedLoop {
    pub fn of(inst: &Inst, definitions: &Definitions) -> Option<Self> {
        let lp = Loop::of(inst)?;
        let next = lp.next()?;
        let (test, exit, stays) = lp
            .tests()
            .find_map(|test| Some((test, test.exit?, definitions.mask_of(&test)?)))?;
        let mask_position = next.iter().position(|&arg| arg == stays)?;
        let mask = lp.params[mask_position];

        let rest_of_body = || lp.before(&test).iter().chain(lp.after(&test));
        if !rest_of_body().all(is_self_contained) {
            return None;
        }

        // Follow a lane through the rest of the round in which its bit goes off, and through any
        // later round, in which the bit must stay off.
        let leaving = IdleLane::follow(definitions, stays, lp.after(&test))?;
        let idle = IdleLane::follow(definitions, mask, rest_of_body())?;
        if idle.value(stays) != definitions.no {
            return None;
        }

        // The lane must end with the results that it had when its bit went off. So each must be a
        // constant of the loop, or be saved in a parameter in that round, and kept there in every
        // later one.
        let idle_result = |&result: &Value| {
            if result == stays {
                return Some(definitions.no);
            }
            if definitions.is_defined_before(result, lp.label) {
                return Some(result);
            }
            let param = idle.value(result);
            let position = lp.params.iter().position(|&each| each == param)?;
            let is_saved = leaving.value(next[position]) == result;
            let is_kept = idle.value(next[position]) == param;
            (is_saved && is_kept).then_some(lp.init[position])
        };
        let idle_results = exit.args().iter().map(idle_result).collect::<Option<_>>()?;

        // `stays` is `mask and not has_left`.
        let has_left = match definitions.def(stays) {
            Def::Pure(Op::And, _, [a, b, _]) if a == mask => definitions.negated(b),
            Def::Pure(Op::And, _, [a, b, _]) if b == mask => definitions.negated(a),
            _ => None,
        };
        Some(Self {
            mask_position,
            test_position: test.position,
            stays,
            has_left,
            exit: exit.clone(),
            idle_results,
        })
    }
}

/// Whether an instruction holds no barrier, and is left only by its end or by a trap.
fn is_self_contained(outer: &Inst) -> bool {
    let mut labels = FxHashSet::default();
    let mut has_barrier = false;
    let mut note = |inst: &Inst| {
        labels.extend(inst.kind.label());
        has_barrier |= matches!(inst.kind, InstKind::Barrier(_));
    };
    note(outer);
    for region in outer.kind.regions() {
        region.each_inst(&mut note);
    }

    let mut jumps_out = false;
    for region in outer.kind.regions() {
        region.each_exit(&mut |exit| {
            jumps_out |= match target(exit) {
                Some((label, _)) => !labels.contains(&label),
                None => *exit == Exit::Return,
            };
        });
    }
    !has_barrier && !jumps_out
}
