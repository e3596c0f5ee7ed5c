//! Merges `if`s that follow each other and test one condition, or a condition and its opposite.
//!
//! ```text
//! r = if c { A; a } else { old }        s = if c { A; a } else { B; b }
//! s = if not c { B; b } else { r }
//! ```
//!
//! That is how a GPU runs an `else`. As long as the arms are apart, `old` seems to be needed, and
//! it is whatever the register held before: a temporary of earlier code, which is then kept alive
//! and hides that code's pattern. Arms on one condition also get to share their work.
//!
//! Pure operations may lie between the two. Those that use the first's results go after the merged
//! `if`, and are copied into an arm that needs them. The others go before it.
//!
//! Each lane runs what it ran before, in the same company. The one change of order is that the
//! second's arm for `c` now runs before the first's other arm, so one of those must be pure.

use super::{Context, Optimised};
use crate::analysis::index::{Def, Index, Side, goes_to_end};
use crate::options::{Optimisation, Switches};
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Exit, Inst, InstKind, Kernel, Op, Region, Value, WaveOp};

/// The most instructions between two `if`s.
const MAX_BETWEEN: usize = 96;

/// The most of those that may be copied into the arms.
const MAX_COPIED: usize = 12;

/// Values are left out of program order, and some unused, so `simplify` must follow.
pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if kernel.labels < 2 || !context.switches.allows(Optimisation::Flatten) {
        return false;
    }

    let index = Index::of(kernel);
    // The body is taken out, so that the kernel can give new values while it is edited.
    let mut body = Region {
        insts: std::mem::take(&mut kernel.body.insts),
        exit: kernel.body.exit.clone(),
    };
    let mut merger = Merger {
        indexed_values: kernel.types.len(),
        kernel,
        index: &index,
        switches: context.switches,
        changed: false,
    };
    merger.visit(&mut body);

    let changed = merger.changed;
    kernel.body = body;
    changed
}

/// A condition without its `not`.
#[derive(Clone, Copy)]
struct Literal {
    flag: Value,
    is_negated: bool,
}

/// An `if` that later ones may still be merged into.
struct Open {
    branch: Inst,
    cond: Literal,
    /// Whether each arm is pure.
    is_pure: [bool; 2],
    /// The pure operations since, in order.
    between: Vec<Inst>,
    /// Its results, and those of `between` that are made from them.
    dependent: FxHashSet<Value>,
}

impl Open {
    fn close(self, insts: &mut Vec<Inst>) {
        insts.push(self.branch);
        insts.extend(self.between);
    }
}

struct Merger<'a> {
    kernel: &'a mut Kernel,
    index: &'a Index,
    /// Later values are copies, of which the index knows nothing.
    indexed_values: usize,
    switches: &'a Switches,
    changed: bool,
}

impl Merger<'_> {
    fn visit(&mut self, region: &mut Region) {
        let is_if = |inst: &&Inst| matches!(inst.kind, InstKind::If { .. });
        if region.insts.iter().filter(is_if).count() >= 2 {
            region.insts = self.merged(std::mem::take(&mut region.insts));
        }
        for inst in &mut region.insts {
            for inner in inst.kind.regions_mut() {
                self.visit(inner);
            }
        }
    }

    fn merged(&mut self, old: Vec<Inst>) -> Vec<Inst> {
        let mut insts = Vec::with_capacity(old.len());
        let mut open: Option<Open> = None;

        for mut inst in old {
            if let Some(first) = &mut open {
                if is_pure(&inst) && first.between.len() < MAX_BETWEEN {
                    if uses_any(&inst, &first.dependent) {
                        first.dependent.insert(inst.results[0]);
                    }
                    first.between.push(inst);
                    continue;
                }
                if self.try_merge(first, &mut inst, &mut insts) {
                    continue;
                }
            }
            if let Some(first) = open.take() {
                first.close(&mut insts);
            }

            match self.condition_of(&inst) {
                Some(cond) => {
                    open = Some(Open {
                        cond,
                        is_pure: purity_of_arms(&inst),
                        between: Vec::new(),
                        dependent: inst.results.iter().copied().collect(),
                        branch: inst,
                    });
                }
                None => insts.push(inst),
            }
        }
        if let Some(first) = open {
            first.close(&mut insts);
        }
        insts
    }

    /// The condition of an `if` whose end is reached from the ends of both arms, and no other way.
    fn condition_of(&self, inst: &Inst) -> Option<Literal> {
        let InstKind::If { label, cond, .. } = inst.kind else {
            return None;
        };
        let is_plain = inst.kind.regions().all(|arm| goes_to_end(arm, label))
            && self.index.join(label, Side::End).jumps.len() == 2;
        if !is_plain || cond.index() >= self.indexed_values {
            return None;
        }

        let (flag, is_negated) = match self.index.def(cond) {
            Def::Pure(Op::Not, _, [flag, ..]) => (flag, true),
            _ => (cond, false),
        };
        // A jump on an empty mask must keep the form that `unmask` knows.
        let is_vote = matches!(self.index.def(flag), Def::Wave(WaveOp::Any, _));
        (!is_vote).then_some(Literal { flag, is_negated })
    }

    /// Moves the arms of `second` into `first`, if that is right, and what must precede both into
    /// `before`.
    fn try_merge(&mut self, first: &mut Open, second: &mut Inst, before: &mut Vec<Inst>) -> bool {
        let Some(cond) = self.condition_of(second) else {
            return false;
        };
        if cond.flag != first.cond.flag {
            return false;
        }

        // From here on, the second's arms are listed in the order of the first's.
        let is_opposite = cond.is_negated != first.cond.is_negated;
        let mut is_pure = purity_of_arms(second);
        let mut arms: Vec<_> = second.kind.regions_mut().collect();
        if is_opposite {
            is_pure.reverse();
            arms.reverse();
        }
        let keeps_order = is_pure[0] || (first.is_pure[1] && (!is_opposite || is_pure[1]));
        if !keeps_order {
            return false;
        }

        let needed: Vec<_> = arms.iter_mut().map(|arm| needed_by(arm, first)).collect();
        let copies: usize = needed.iter().map(Vec::len).sum();
        if copies > MAX_COPIED || !self.switches.take(Optimisation::Flatten) {
            return false;
        }

        let old_results = first.branch.results.clone();
        for ((own, arm), needed) in first.branch.kind.regions_mut().zip(arms).zip(needed) {
            let given = own.exit.args().iter().copied();
            let mut renamed: FxHashMap<_, _> = old_results.iter().copied().zip(given).collect();
            for position in needed {
                let copy = self.copy(&first.between[position], &mut renamed);
                own.insts.push(copy);
            }
            each_use(arm, &mut |value| rename(value, &renamed));

            own.insts.append(&mut arm.insts);
            let Exit::Break(_, args) = &mut own.exit else {
                unreachable!("both arms go to the end")
            };
            args.extend(arm.exit.args());
        }

        let is_independent = |inst: &mut Inst| !first.dependent.contains(&inst.results[0]);
        before.extend(first.between.extract_if(.., is_independent));
        first.branch.results.extend_from_slice(&second.results);
        first.dependent.extend(&second.results);
        first.is_pure = [0, 1].map(|arm| first.is_pure[arm] && is_pure[arm]);
        self.changed = true;
        true
    }

    fn copy(&mut self, inst: &Inst, renamed: &mut FxHashMap<Value, Value>) -> Inst {
        let mut copy = inst.clone();
        copy.kind.each_operand_mut(|value| rename(value, renamed));
        copy.results[0] = self.kernel.new_value(self.kernel.type_of(inst.results[0]));
        renamed.insert(inst.results[0], copy.results[0]);
        copy
    }
}

/// The positions of the dependent operations after `first` that `arm` needs, in order.
fn needed_by(arm: &mut Region, first: &Open) -> Vec<usize> {
    let mut used = FxHashSet::default();
    each_use(arm, &mut |value| {
        if first.dependent.contains(value) {
            used.insert(*value);
        }
    });

    let mut positions = Vec::new();
    for (position, inst) in first.between.iter().enumerate().rev() {
        if first.dependent.contains(&inst.results[0]) && used.contains(&inst.results[0]) {
            inst.kind.each_operand(|operand| {
                used.insert(operand);
            });
            positions.push(position);
        }
    }
    positions.reverse();
    positions
}

fn is_pure(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Pure { .. })
}

fn purity_of_arms(branch: &Inst) -> [bool; 2] {
    let mut purity = [false; 2];
    for (is_pure_arm, arm) in purity.iter_mut().zip(branch.kind.regions()) {
        *is_pure_arm = arm.insts.iter().all(is_pure);
    }
    purity
}

fn uses_any(inst: &Inst, values: &FxHashSet<Value>) -> bool {
    let mut found = false;
    inst.kind
        .each_operand(|operand| found |= values.contains(&operand));
    found
}

fn rename(value: &mut Value, renamed: &FxHashMap<Value, Value>) {
    *value = *renamed.get(value).unwrap_or(value);
}

/// Visits the operands and the jumps' values in a region and all that it holds.
fn each_use(region: &mut Region, visit: &mut impl FnMut(&mut Value)) {
    for inst in &mut region.insts {
        inst.kind.each_operand_mut(&mut *visit);
        for inner in inst.kind.regions_mut() {
            each_use(inner, visit);
        }
    }
    region.exit.args_mut().iter_mut().for_each(visit);
}
