//! Recognises a jump that is taken when a mask is empty, over code in which the lanes outside that
//! mask only idle.

use super::definitions::Definitions;
use super::idle_lane::{Arrivals, IdleLane, Origin, Term};
use crate::analysis::cost::Cost;
use crate::analysis::index::{Side, goes_to_end, target};
use rustc_hash::FxHashSet;
use wavejit_ir::{Exit, Inst, InstKind, Region, Value, WaveOp};

/// How many operations are copied in front of one `if`, and how long a chain of them may be.
const MAX_COPIED: usize = 64;
const MAX_COPIED_DEPTH: u32 = 10;

/// How many uniform values are brought out of one `if` for its idle lanes.
const MAX_SHARED: usize = 8;

/// How many instructions before its `if` a vote is looked for.
const MAX_VOTE_AGE: usize = 32;

/// An `if` that can be unmasked. Its *busy* arm runs unless the mask is empty.
pub struct Skip {
    pub vote: Value,
    pub mask: Value,
    pub is_busy_first: bool,
    /// For each value of the other arm's jump.
    pub outcomes: Vec<Outcome>,
    /// The busy arm's values that outcomes need in front of the `if`, in order.
    pub copied: Vec<(Value, Term)>,
    pub afterwards: Afterwards,
}

/// The busy arm's values that outcomes need after the `if`.
#[derive(Default)]
pub struct Afterwards {
    /// Uniform ones, such as inner votes, which the lanes of the mask bring out.
    pub shared: Vec<Value>,
    /// Those that are made from them, in order.
    pub copied: Vec<(Value, Term)>,
}

/// What one value is when an idle lane has gone the long way.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// The same as by the jump, or nothing that anyone looks at.
    Unchanged,
    /// This value, from outside or among those copied.
    Idle(Value),
    /// This value, from outside or among those of [`Afterwards`].
    IdleAfterwards(Value),
    /// This value, from outside or among those copied, in all lanes.
    Uniform(Value),
    /// What it is in the lanes of the mask, which all agree.
    Shared,
}

impl Skip {
    /// Recognises the instruction at `position`.
    pub fn at<'a>(
        region: &Region,
        position: usize,
        definitions: &'a Definitions<'a>,
        unseen_when_idle: &FxHashSet<Value>,
    ) -> Option<Self> {
        let inst = &region.insts[position];
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            return None;
        };
        let (vote, busy, empty) = match definitions.negated(*cond) {
            Some(vote) => (vote, otherwise, then),
            None => (*cond, then, otherwise),
        };
        let mask = definitions.voted_on(vote)?;

        // The other arm's instructions will be moved in front of the `if`.
        let is_pure = |inst: &Inst| matches!(inst.kind, InstKind::Pure { .. });
        if !empty.insts.iter().all(is_pure) {
            return None;
        }
        if definitions.is_uniform(mask) {
            // The vote is the mask, and there are no idle lanes.
            return Some(Self {
                vote,
                mask,
                is_busy_first: vote == *cond,
                outcomes: vec![Outcome::Unchanged; empty.exit.args().len()],
                copied: Vec::new(),
                afterwards: Afterwards::default(),
            });
        }

        let (end, phis) = match empty.exit {
            Exit::Break(end, _) => (Some(end), &definitions.index.join(end, Side::End).phis[..]),
            Exit::Return if !definitions.has_whole_barrier => (None, &[][..]),
            _ => return None,
        };
        // A uniform number must stay so, which only the `if`'s own results can. An early exit may
        // not cost any other construct its scalars.
        let is_own = |phi: Value| end == Some(*label) && definitions.is_uniform(phi);
        if end != Some(*label) && phis.iter().any(|&phi| definitions.is_scalar_number(phi)) {
            return None;
        }

        let mut lane = IdleLane::new(definitions, mask, *label);
        if !is_fresh(vote, &region.insts[..position], definitions) {
            lane.lose_company();
        }
        let is_together = lane.has_company();
        let expected = lane.values(empty.exit.args());
        // Only if the lane gets to the arm's end has it met all the values that are visible there.
        let is_followed_whole = lane.insts(&busy.insts)?;
        if is_followed_whole {
            lane.rest(&[], &busy.exit)?;
        }
        if end != Some(*label) && lane.passes_end(*label, &inst.results) {
            lane.rest(&region.insts[position + 1..], &region.exit)?;
        }
        let Arrivals(jumps) = lane.only_arrivals(target(&empty.exit))?;

        // What holds in an idle lane says nothing of a uniform result, since there may be no such
        // lane. So those are copied as they are written, and first.
        let mut copied = Vec::new();
        let mut uniform = vec![None; phis.len()];
        let is_plain =
            goes_to_end(busy, *label) && definitions.index.join(*label, Side::End).jumps.len() == 2;
        if is_plain {
            let mut as_written = |value| lane.known.origin(value, false);
            for (position, (&phi, &arg)) in phis.iter().zip(busy.exit.args()).enumerate() {
                if is_own(phi)
                    && is_followed_whole
                    && copy(arg, &mut as_written, &mut copied, MAX_COPIED_DEPTH)
                {
                    uniform[position] = Some(arg);
                }
            }
        }

        let can_share = is_plain && end == Some(*label) && is_together && is_followed_whole;
        let mut afterwards = Afterwards::default();
        let mut when_idle = |value| lane.known.origin(value, true);
        let mut outcomes = Vec::new();
        for (position, &phi) in phis.iter().enumerate() {
            let brought = jumps[0][position];
            let is_certain = jumps.iter().all(|args| args[position] == brought);
            let is_unchanged = (is_certain && brought == expected[position])
                || (end == Some(*label) && unseen_when_idle.contains(&phi));

            let outcome = match uniform[position] {
                Some(value) => Outcome::Uniform(value),
                None if is_own(phi) && is_together => Outcome::Shared,
                None if is_own(phi) => return None,
                None if is_unchanged => Outcome::Unchanged,
                None if is_certain
                    && copy(brought, &mut when_idle, &mut copied, MAX_COPIED_DEPTH) =>
                {
                    Outcome::Idle(brought)
                }
                None if is_certain
                    && can_share
                    && afterwards.add(brought, &mut when_idle, busy, definitions) =>
                {
                    Outcome::IdleAfterwards(brought)
                }
                None => return None,
            };
            outcomes.push(outcome);
        }
        Some(Self {
            vote,
            mask,
            is_busy_first: vote == *cond,
            outcomes,
            copied,
            afterwards,
        })
    }
}

impl Afterwards {
    /// As [`copy`], but the uniform values that are visible at the end of `busy` serve too.
    fn add(
        &mut self,
        value: Value,
        origin_of: &mut impl FnMut(Value) -> Origin,
        busy: &Region,
        definitions: &Definitions,
    ) -> bool {
        let is_shareable = |value: Value| {
            let maker = busy.insts.iter().find(|inst| inst.results.contains(&value));
            maker.is_some_and(|inst| match inst.kind {
                // This pass makes these, so their shapes may not be known.
                InstKind::Wave {
                    op: WaveOp::Any | WaveOp::ReduceOr,
                    ..
                } => true,
                _ => definitions.is_uniform(value),
            })
        };
        let shared = &mut self.shared;
        let mut origin_or_shared = |value| match origin_of(value) {
            Origin::Unknown if shared.contains(&value) => Origin::Outside,
            Origin::Unknown if shared.len() < MAX_SHARED && is_shareable(value) => {
                shared.push(value);
                Origin::Outside
            }
            origin => origin,
        };
        copy(
            value,
            &mut origin_or_shared,
            &mut self.copied,
            MAX_COPIED_DEPTH,
        )
    }
}

/// Lists the cheap operations that make `value` from values outside, and says
/// whether those are all that it takes.
fn copy(
    value: Value,
    origin_of: &mut impl FnMut(Value) -> Origin,
    copied: &mut Vec<(Value, Term)>,
    depth: u32,
) -> bool {
    let term = match origin_of(value) {
        Origin::Outside => return true,
        Origin::Unknown => return false,
        Origin::Pure(_) if copied.iter().any(|&(each, _)| each == value) => return true,
        Origin::Pure(term) => term,
    };

    let can_copy = depth > 0
        && copied.len() < MAX_COPIED
        && Cost::of_op(term.op) == Cost::Cheap
        && term
            .args
            .iter()
            .all(|&arg| copy(arg, origin_of, copied, depth - 1));
    if can_copy {
        copied.push((value, term));
    }
    can_copy
}

/// Whether a vote was taken among the very lanes that get past `before`. Otherwise the lanes that
/// voted yes may be elsewhere.
fn is_fresh(vote: Value, before: &[Inst], definitions: &Definitions) -> bool {
    let loses_lanes = |inst: &Inst| {
        inst.kind
            .label()
            .is_some_and(|label| definitions.has_outward_jump(label))
    };
    let recent = before.iter().rev().take(MAX_VOTE_AGE);
    recent
        .take_while(|inst| !loses_lanes(inst))
        .any(|inst| inst.results.contains(&vote))
}
