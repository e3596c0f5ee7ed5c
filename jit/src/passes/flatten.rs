//! Removes constructs that change nothing, and turns small branches into selects.
//!
//! ```text
//! if true { A } else { B }                  A
//! block { A }                               A
//! r = if c { x + 1 } else { y }             r = select c, x + 1, y
//! r = if c { A; a } else { x + 1 }          y = x + 1; r = if c { A; a } else { y }
//! if c { A; break out } else { B }          if c { A; break out }; B
//! ```
//!
//! All of these need a construct whose end is reached only from the ends of its own regions, so
//! that no jump is left without its label. Selects are right because pure operations neither fault
//! nor show in lanes that did not ask for them.

use super::expand;
use super::rewrite::{Next, Rewriter, bare_break};
use crate::analysis::cost;
use crate::analysis::index::{Def, Side, goes_to_end, target};
use crate::options::Optimisation;
use wavejit_ir::{Inst, InstKind, Label, Region, Value, WaveOp};

pub fn rewrite(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    flatten(rewriter, inst, true)
}

/// The same, but leaves the jumps on empty masks for `unmask`.
pub fn rewrite_except_skips(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    flatten(rewriter, inst, false)
}

fn flatten(rewriter: &mut Rewriter, inst: &Inst, takes_skips: bool) -> Option<Next> {
    let label = inst.kind.label()?;
    let regions = inst.kind.regions();
    let jumps_from_ends = regions.filter(|region| goes_to_end(region, label)).count();
    if rewriter.index.join(label, Side::End).jumps.len() != jumps_from_ends {
        return None;
    }

    match &inst.kind {
        InstKind::Block { body, .. } if rewriter.may_restructure(Optimisation::Flatten) => {
            Some(replace_by(rewriter, inst, body))
        }
        InstKind::If {
            cond,
            then,
            otherwise,
            ..
        } => {
            let branch = Branch {
                inst,
                label,
                cond: rewriter.value(*cond),
                then,
                otherwise,
            };
            fold_constant(rewriter, &branch)
                .or_else(|| turn_into_selects(rewriter, &branch, takes_skips))
                .or_else(|| unnest(rewriter, &branch))
                .or_else(|| run_small_arm_first(rewriter, &branch))
        }
        _ => None,
    }
}

/// An old `if`, with its new condition.
struct Branch<'k> {
    inst: &'k Inst,
    label: Label,
    cond: Value,
    then: &'k Region,
    otherwise: &'k Region,
}

/// Puts the contents of one of a construct's regions in the construct's place.
fn replace_by(rewriter: &mut Rewriter, construct: &Inst, region: &Region) -> Next {
    let exit = rewriter.inline(region);
    rewriter.after_inlined(construct, exit)
}

fn fold_constant(rewriter: &mut Rewriter, branch: &Branch) -> Option<Next> {
    let taken = match rewriter.out.bits(branch.cond)? {
        0 => branch.otherwise,
        _ => branch.then,
    };
    if !rewriter.may_restructure(Optimisation::Simplify) {
        return None;
    }
    Some(replace_by(rewriter, branch.inst, taken))
}

fn turn_into_selects(rewriter: &mut Rewriter, branch: &Branch, takes_skips: bool) -> Option<Next> {
    let arms = [branch.then, branch.otherwise];
    let results = &branch.inst.results;

    // A program for a whole wave jumps over the instructions that no lane of its mask would run.
    let is_skip = rewriter.old.whole_waves
        && matches!(rewriter.out.def(branch.cond), Def::Wave(WaveOp::Any, _));
    if is_skip && !takes_skips {
        return None;
    }
    let budget = if is_skip {
        cost::FLATTEN_SKIP
    } else {
        cost::FLATTEN
    };
    let size = branch.then.insts.len() + branch.otherwise.insts.len() + results.len();
    let is_plain = |arm: &Region| {
        goes_to_end(arm, branch.label) && arm.insts.iter().all(|inst| budget.admits(inst))
    };
    let applies = size <= budget.insts && arms.into_iter().all(is_plain);
    if !applies || !rewriter.may_restructure(Optimisation::Flatten) {
        return None;
    }

    let [yes, no] = arms.map(|arm| rewriter.inline(arm));
    for (position, &result) in results.iter().enumerate() {
        let choice = [branch.cond, yes.args()[position], no.args()[position]];
        let selected = expand::select(&mut rewriter.out, rewriter.old.type_of(result), choice);
        rewriter.rename(&[result], &[selected]);
    }
    Some(Next::FallThrough)
}

/// Runs a small arm in front of the `if`, for all lanes, which leaves one arm to branch to. So the
/// ordinary case of a library function is straight code, with one test for the rest.
fn run_small_arm_first(rewriter: &mut Rewriter, branch: &Branch) -> Option<Next> {
    let arms = [branch.then, branch.otherwise];
    let has_work = |arm: &Region| goes_to_end(arm, branch.label) && !arm.insts.is_empty();
    if !arms.into_iter().all(has_work) {
        return None;
    }

    let budget = cost::SPECULATE;
    let is_small = |arm: &&Region| {
        arm.insts.len() <= budget.insts && arm.insts.iter().all(|inst| budget.admits(inst))
    };
    let small = arms.into_iter().filter(is_small);
    let small = small.min_by_key(|arm| arm.insts.len())?;
    if !rewriter.may_restructure(Optimisation::Flatten) {
        return None;
    }

    let exit = rewriter.inline(small);
    let fill = |rewriter: &mut Rewriter, arm: &Region| {
        if std::ptr::eq(arm, small) {
            exit.clone()
        } else {
            rewriter.inline(arm)
        }
    };
    Some(rewriter.copy_if(branch.inst, fill))
}

/// When one arm leaves for good, the other need not be nested, and its values keep their shapes.
fn unnest(rewriter: &mut Rewriter, branch: &Branch) -> Option<Next> {
    let leaves = |arm: &Region| !goes_to_end(arm, branch.label);
    let has_work =
        |arm: &Region| !arm.insts.is_empty() || leaves(arm) || !branch.inst.results.is_empty();
    let is_bare_jump = |arm: &Region| arm.insts.is_empty() && target(&arm.exit).is_some();

    // The second arm may go first only if it does nothing that the first could notice.
    let then_stays =
        leaves(branch.otherwise) && is_bare_jump(branch.otherwise) && has_work(branch.then);
    let otherwise_stays = leaves(branch.then) && has_work(branch.otherwise);
    if !(then_stays || otherwise_stays) || !rewriter.may_restructure(Optimisation::Flatten) {
        return None;
    }

    let label = rewriter.new_label();
    let nothing = bare_break(label, Vec::new());
    let (then, otherwise, staying) = if then_stays {
        (
            nothing,
            rewriter.arm(branch.otherwise, branch.cond, false),
            branch.then,
        )
    } else {
        (
            rewriter.arm(branch.then, branch.cond, true),
            nothing,
            branch.otherwise,
        )
    };
    let test = InstKind::If {
        label,
        cond: branch.cond,
        then,
        otherwise,
    };
    rewriter.out.push(test, &[]);
    rewriter.assume(branch.cond, then_stays);
    Some(replace_by(rewriter, branch.inst, staying))
}
