//! Replaces a short counted loop by its rounds.
//!
//! ```text
//! loop(i = 0, sum = 0) {                a0 = load a[0]
//!   if i == 2 { break(sum) }            a1 = load a[1]
//!   continue(i + 1, sum + load a[i])    sum = a0 + a1
//! }
//! ```
//!
//! The part of the loop that is constant is run here first. If that decides every branch in every
//! round, all lanes take one path, and the copies of the body fold to straight code with no jump to
//! the loop left in it.

use super::rewrite::{Next, Rewriter};
use crate::analysis::cost;
use crate::analysis::index::{goes_to_end, padded};
use crate::analysis::loops::{Loop, only_steers};
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use wavejit_ir::{Exit, Inst, InstKind, Value};

pub fn rewrite(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    let lp = Loop::of(inst)?;

    // Without `simplify` the tests would not fold, and the copying below would never end.
    let applies = rewriter.out.switches.allows(Optimisation::Simplify) && ends_soon(rewriter, lp);
    if !applies || !rewriter.may_restructure(Optimisation::Unroll) {
        return None;
    }

    let mut carried = rewriter.values(lp.init);
    loop {
        rewriter.rename(lp.params, &carried);
        match rewriter.inline(lp.body) {
            Exit::Continue(label, next) if label == lp.label => carried = next,
            exit => return Some(rewriter.after_inlined(inst, exit)),
        }
    }
}

/// Whether constants alone take the loop to its end, within the budget.
fn ends_soon(rewriter: &Rewriter, lp: Loop) -> bool {
    let mut trial = Trial {
        rewriter,
        inside: FxHashMap::default(),
        insts: 0,
    };
    let mut carried = trial.constants(lp.init);
    if lp.body.insts.len() > cost::UNROLL_INSTS || carried.iter().all(Option::is_none) {
        return false;
    }

    // A test at the top runs once more than the rest of the body.
    for _ in 0..=cost::UNROLL_ROUNDS {
        trial.inside.extend(lp.params.iter().copied().zip(carried));
        let Some(exit) = trial.round(lp) else {
            return false;
        };
        if trial.insts > cost::UNROLL_INSTS {
            return false;
        }
        match exit {
            Exit::Continue(label, next) if *label == lp.label => carried = trial.constants(next),
            _ => return true,
        }
    }
    false
}

/// A run of a loop in which only constants are known.
struct Trial<'r, 'a> {
    rewriter: &'r Rewriter<'a>,
    /// The loop's own values in the current round.
    inside: FxHashMap<Value, Option<u64>>,
    /// The instructions that the rounds so far would leave.
    insts: usize,
}

impl Trial<'_, '_> {
    fn constant(&self, value: Value) -> Option<u64> {
        match self.inside.get(&value) {
            Some(&known) => known,
            None => self.rewriter.constant(value),
        }
    }

    fn constants(&self, values: &[Value]) -> Vec<Option<u64>> {
        values.iter().map(|&value| self.constant(value)).collect()
    }

    /// Runs the body once. Gives the exit that it takes, or `None` if it cannot be unrolled.
    fn round<'k>(&mut self, lp: Loop<'k>) -> Option<&'k Exit> {
        for inst in &lp.body.insts {
            let result = match &inst.kind {
                InstKind::Const(bits) => Some(*bits),
                InstKind::Pure { op, ty, args } => match padded(args).map(|a| self.constant(a)) {
                    [Some(a), Some(b), Some(c)] => Some(op.eval(*ty, [a, b, c])),
                    _ => None,
                },
                InstKind::If {
                    label,
                    cond,
                    then,
                    otherwise,
                } if only_steers(inst) && inst.results.is_empty() => {
                    let arm = match self.constant(*cond)? {
                        0 => otherwise,
                        _ => then,
                    };
                    if goes_to_end(arm, *label) {
                        continue;
                    }
                    return Some(&arm.exit);
                }
                InstKind::If { .. } | InstKind::Block { .. } | InstKind::Loop { .. } => {
                    return None;
                }
                // Copies of a barrier would be different barriers.
                InstKind::Barrier(_) => return None,
                _ => None,
            };

            if result.is_none() {
                self.insts += 1;
            }
            for &value in &inst.results {
                self.inside.insert(value, result);
            }
        }
        Some(&lp.body.exit)
    }
}
