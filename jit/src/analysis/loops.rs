//! The parts of a loop, and its tests.
//!
//! The IR's loops have no condition: they repeat until every lane has jumped out. What a programmer
//! calls the test is an `if` somewhere in the body, and this is the one place that recognises it.
//!
//! ```text
//! loop(i = 0) {               `params` and `init`
//!   done = ge i, n
//!   if done { break }         a `Test` at position 1, which lanes pass if `done` is false
//!   j = add i, 1
//!   continue(j)               `next`
//! }
//! ```

use super::index::{Side, only_goes_to_end, target};
use wavejit_ir::{Exit, Inst, InstKind, Label, Region, Value};

/// A view of a loop instruction.
#[derive(Clone, Copy)]
pub struct Loop<'k> {
    pub inst: &'k Inst,
    pub label: Label,
    pub params: &'k [Value],
    pub init: &'k [Value],
    pub body: &'k Region,
}

/// An `if` directly in a loop's body that has no results, and does nothing for the lanes that
/// *pass* it.
#[derive(Clone, Copy)]
pub struct Test<'k> {
    /// Its place among the body's instructions.
    pub position: usize,
    pub cond: Value,
    /// The value of `cond` in the lanes that pass.
    pub passes_if: bool,
    /// The jump by which the other lanes leave, if a `break` is all that they do.
    pub exit: Option<&'k Exit>,
}

impl<'k> Loop<'k> {
    pub fn of(inst: &'k Inst) -> Option<Self> {
        match &inst.kind {
            InstKind::Loop {
                label,
                params,
                init,
                body,
            } => Some(Self {
                inst,
                label: *label,
                params,
                init,
                body,
            }),
            _ => None,
        }
    }

    /// The parameters' values in the next round, if the body ends by going round again.
    pub fn next(&self) -> Option<&'k [Value]> {
        let exit = &self.body.exit;
        (target(exit) == Some((self.label, Side::Head))).then_some(exit.args())
    }

    /// The body's instruction at `position`, if it is a test.
    pub fn test_at(&self, position: usize) -> Option<Test<'k>> {
        let inst = &self.body.insts[position];
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            return None;
        };
        if !inst.results.is_empty() {
            return None;
        }

        let (passes_if, failing) = if only_goes_to_end(then, *label) {
            (true, otherwise)
        } else if only_goes_to_end(otherwise, *label) {
            (false, then)
        } else {
            return None;
        };
        let breaks_out = matches!(failing.exit, Exit::Break(to, _) if to != *label);
        Some(Test {
            position,
            cond: *cond,
            passes_if,
            exit: (breaks_out && failing.insts.is_empty()).then_some(&failing.exit),
        })
    }

    /// Every test, in program order.
    pub fn tests(&self) -> impl Iterator<Item = Test<'k>> {
        (0..self.body.insts.len()).filter_map(|position| self.test_at(position))
    }

    pub fn before(&self, test: &Test) -> &'k [Inst] {
        &self.body.insts[..test.position]
    }

    pub fn after(&self, test: &Test) -> &'k [Inst] {
        &self.body.insts[test.position + 1..]
    }
}

/// Whether `inst` is an `if` that only chooses where lanes go: neither arm has an instruction.
pub fn only_steers(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::If { .. }) && inst.kind.regions().all(|arm| arm.insts.is_empty())
}

/// Whether `inst` is a load that is not atomic. Running it for more lanes or fewer times shows only
/// if it faults.
pub fn is_plain_load(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Load(access) if access.sync.is_none())
}
