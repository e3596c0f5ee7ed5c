//! Rewrites an `if`: folds it, turns it into selects, or lifts out the arm that stays.

use super::rewrite::{Left, Rewriter, empty_region};
use crate::analysis::index::{Def, goes_to_end, target};
use crate::options::Optimisation;
use wavejit_ir::*;

/// An `if` becomes selects when its arms and results are no more than this.
const MAX_SPECULATED: usize = 12;
/// The same for machine code's jumps over instructions that no lane would run, which have their selects already.
const MAX_UNSKIPPED: usize = 32;

impl Rewriter<'_> {
    pub fn branch(&mut self, inst: &Inst, old: Label, cond: Value, arms: [&Region; 2]) -> Left {
        let cond = self.value(cond);
        let ends = arms.map(|arm| goes_to_end(arm, old));
        if self.is_left_only_at_ends(inst, old) {
            if let Some(bits) = self
                .graph
                .bits(cond)
                .filter(|_| self.may_reshape(Optimisation::Simplify))
            {
                let exit = self.inline(arms[usize::from(bits == 0)]);
                return self.dissolved(inst, exit);
            }
            if ends == [true; 2]
                && self.is_cheap(inst, cond, arms)
                && self.may_reshape(Optimisation::Flatten)
            {
                let [yes, no] = arms.map(|arm| self.inline(arm));
                for ((&result, &yes), &no) in inst.results.iter().zip(yes.args()).zip(no.args()) {
                    let selected =
                        self.graph
                            .expanded(Op::Select, self.old.type_of(result), &[cond, yes, no]);
                    self.rename(&[result], &[selected]);
                }
                return None;
            }
            // When one arm leaves for good, the other need not be nested, and its values keep their shapes. The
            // second arm may go first only if it does nothing that the first could notice.
            let is_bare_jump = |arm: &Region| arm.insts.is_empty() && target(&arm.exit).is_some();
            let has_work =
                |arm: usize| !arms[arm].insts.is_empty() || !ends[arm] || !inst.results.is_empty();
            let stays = [0, 1].into_iter().find(|&arm| {
                !ends[1 - arm]
                    && has_work(arm)
                    && if arm == 0 {
                        is_bare_jump(arms[1])
                    } else {
                        true
                    }
            });
            if let Some(stays) = stays.filter(|_| self.may_reshape(Optimisation::Flatten)) {
                let label = self.new_label();
                let mut regions = [self.region(arms[1 - stays]), empty_region(label)];
                regions.rotate_left(1 - stays);
                let [then, otherwise] = regions;
                self.graph.push(
                    InstKind::If {
                        label,
                        cond,
                        then,
                        otherwise,
                    },
                    &[],
                );
                let exit = self.inline(arms[stays]);
                return self.dissolved(inst, exit);
            }
        }
        let first_inside = self.graph.types.len();
        let label = self.open(old);
        let [then, otherwise] = arms.map(|arm| self.region(arm));
        self.close(
            inst,
            old,
            InstKind::If {
                label,
                cond,
                then,
                otherwise,
            },
            first_inside,
        )
    }

    fn is_cheap(&self, inst: &Inst, cond: Value, arms: [&Region; 2]) -> bool {
        let insts = arms.iter().flat_map(|arm| &arm.insts);
        let is_plain = |inst: &Inst| match inst.kind {
            InstKind::Pure { op, .. } => {
                !math::is_approximate(op) && !matches!(op, Op::Div | Op::Rem | Op::Sqrt)
            }
            _ => false,
        };
        let is_skip =
            self.old.whole_waves && matches!(self.graph.def(cond), Def::Wave(WaveOp::Any, _));
        insts.clone().count() + inst.results.len()
            <= if is_skip {
                MAX_UNSKIPPED
            } else {
                MAX_SPECULATED
            }
            && insts.clone().all(is_plain)
    }
}
