//! Recognises a loop that runs until a mask is empty, and in which the lanes outside that mask only
//! idle.

use super::definitions::Definitions;
use super::idle_lane::{IdleLane, Term};
use crate::analysis::index::{Def, Side, target};
use crate::analysis::loops::{Loop, Test};
use rustc_hash::FxHashSet;
use wavejit_ir::{Barrier, Exit, Inst, InstKind, Label, Op, Region, Value};

/// A result of the loop in a lane that is off from the start.
#[derive(Clone, Copy)]
pub enum IdleResult {
    Value(Value),
    /// An operation on values from before the loop.
    Term(Term),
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
    pub idle_results: Vec<IdleResult>,
}

impl MaskedLoop {
    pub fn of<'a>(inst: &Inst, definitions: &'a Definitions<'a>) -> Option<Self> {
        let lp = Loop::of(inst)?;
        let next = lp.next()?;
        let (test, exit, stays) = lp
            .tests()
            .find_map(|test| Some((test, test.exit?, mask_of(&test, definitions)?)))?;
        let mask_position = next.iter().position(|&arg| arg == stays)?;
        let mask = lp.params[mask_position];

        let rest_of_body = || lp.before(&test).iter().chain(lp.after(&test));
        if !rest_of_body().all(is_self_contained) {
            return None;
        }

        // Follow a lane through the rest of the round in which its bit goes off, and through any
        // later round, in which the bit must stay off.
        let mut leaving = IdleLane::new(definitions, stays, lp.label);
        let mut idle = IdleLane::new(definitions, mask, lp.label);
        let only_idles = leaving.insts(lp.after(&test))?
            && idle.insts(lp.before(&test))?
            && idle.insts(lp.after(&test))?
            && idle.known.value(stays) == definitions.no;
        if !only_idles {
            return None;
        }

        // A loop whose first mask is empty still runs up to its test.
        let starts_full = definitions.def(lp.init[mask_position]) == Def::Const(1);
        if idle.needs_company && !starts_full {
            return None;
        }

        let mut rounds = Rounds {
            lp,
            next,
            leaving,
            idle,
        };
        let idle_result = |&result: &Value| rounds.idle_result(result, definitions);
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

/// The mask of a test that lanes pass unless it is empty.
fn mask_of(test: &Test, definitions: &Definitions) -> Option<Value> {
    let vote = if test.passes_if {
        test.cond
    } else {
        definitions.negated(test.cond)?
    };
    definitions.voted_on(vote)
}

/// A lane in the round in which its bit goes off, and in any later one.
struct Rounds<'k, 'a> {
    lp: Loop<'k>,
    next: &'k [Value],
    leaving: IdleLane<'a>,
    idle: IdleLane<'a>,
}

impl Rounds<'_, '_> {
    /// The lane must end with the result that it had when its bit went off. So that must be a
    /// constant of the loop, or be saved in parameters in that round, and kept there in every later
    /// one.
    fn idle_result(&mut self, result: Value, definitions: &Definitions) -> Option<IdleResult> {
        if definitions.is_defined_before(result, self.lp.label) {
            return Some(IdleResult::Value(result));
        }
        let at_first = self.leaving.known.value(result);
        let later = self.idle.known.value(result);
        if at_first == later && definitions.is_defined_before(later, self.lp.label) {
            return Some(IdleResult::Value(later));
        }

        if let Some(position) = self.kept_position(later) {
            let is_saved = self.leaving.known.value(self.next[position]) == at_first;
            return is_saved.then_some(IdleResult::Value(self.lp.init[position]));
        }

        // The parameters may be the halves of the result, or the result a half of one.
        let mut saved = self.idle.known.term_of(later)?;
        if !matches!(saved.op, Op::Pack | Op::ToU32 | Op::High | Op::ToU64) {
            return None;
        }
        let mut initial = saved;
        for (saved, initial) in saved.args.iter_mut().zip(&mut initial.args) {
            let position = self.kept_position(*saved)?;
            *saved = self.leaving.known.value(self.next[position]);
            *initial = self.lp.init[position];
        }
        (self.leaving.known.find(saved)? == at_first).then_some(IdleResult::Term(initial))
    }

    /// The position of a parameter that an idle lane never changes.
    fn kept_position(&mut self, param: Value) -> Option<usize> {
        let position = self.lp.params.iter().position(|&each| each == param)?;
        (self.idle.known.value(self.next[position]) == param).then_some(position)
    }
}

/// Whether an instruction is left only by its end or by a trap, and holds no barrier other than
/// those of machine code, which take no notice of lanes.
fn is_self_contained(outer: &Inst) -> bool {
    let mut labels = FxHashSet::default();
    let mut has_barrier = false;
    let mut note = |inst: &Inst| {
        labels.extend(inst.kind.label());
        has_barrier |= matches!(inst.kind, InstKind::Barrier(kind) if !matches!(kind, Barrier::Arrive | Barrier::Wait));
    };
    note(outer);
    for region in outer.kind.regions() {
        region.each_inst(&mut note);
    }

    let jumps_out = outer.kind.regions().any(|region| leaves(region, &labels));
    !has_barrier && !jumps_out
}

/// Whether a lane can jump out of a region to a label that is not one of `own`, or return.
fn leaves(region: &Region, own: &FxHashSet<Label>) -> bool {
    let mut inner = region.insts.iter().flat_map(|inst| inst.kind.regions());
    let by_own_exit = || match target(&region.exit) {
        Some((label, _)) => !own.contains(&label),
        None => region.exit == Exit::Return && !region.insts.last().is_some_and(never_ends),
    };
    inner.any(|inner| leaves(inner, own)) || by_own_exit()
}

/// Whether `inst` is a construct whose end no jump reaches. The `return` after it is a placeholder.
fn never_ends(inst: &Inst) -> bool {
    let Some(label) = inst.kind.label() else {
        return false;
    };
    let mut ends = false;
    for region in inst.kind.regions() {
        region.each_exit(&mut |exit| ends |= target(exit) == Some((label, Side::End)));
    }
    !ends
}
