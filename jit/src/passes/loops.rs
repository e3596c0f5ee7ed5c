//! Rewrites a loop: unrolls it whole, joins its rounds, or copies it.

use super::jam::Jam;
use super::rewrite::{Left, Rewriter, Round, empty_region};
use super::unroll;
use crate::analysis::index::{Def, Side};
use crate::analysis::range::ValueRange;
use crate::options::Optimisation;
use wavejit_ir::*;

/// Longer loops are not searched for loads that do not change.
const MAX_SEARCHED: usize = 128;

impl Rewriter<'_> {
    pub fn repeat(
        &mut self,
        inst: &Inst,
        old: Label,
        params: &[Value],
        init: &[Value],
        body: &Region,
    ) -> Left {
        let mut init = self.values(init);
        let outside = |value: Value| self.graph.bits(self.renamed[value.index()]?);
        let constants = init.iter().map(|&value| self.graph.bits(value)).collect();
        if !self.is_first()
            && self.graph.switches.allows(Optimisation::Simplify)
            && unroll::is_worthwhile(old, params, constants, body, outside)
            && self.may_reshape(Optimisation::Unroll)
        {
            loop {
                self.rename(params, &init);
                match self.inline(body) {
                    Exit::Continue(label, args) if label == old => init = args,
                    exit => return self.dissolved(inst, exit),
                }
            }
        }
        let hoisted = self.hoist_loads(old, body);
        let label = self.open(old);
        let init = self.carried(old, Side::Head, &init);
        let first_inside = self.graph.types.len();
        let types = self.carried_types(old, Side::Head).into_iter();
        let received: Vec<_> = types
            .map(|ty| self.graph.new_value(ty, Def::Opaque, ValueRange::any(ty)))
            .collect();
        let scope = self.graph.enter();
        self.receive(old, Side::Head, &received);
        if let Round::Jamming(jams) = self.round
            && let Some(jam) = jams.get(&old)
        {
            self.join_rounds(jam, params, body);
        }
        let exit = self.inline_without(body, &hoisted);
        let exit = self.jump(exit);
        let body = self.graph.leave(scope, exit);
        self.close(
            inst,
            old,
            InstKind::Loop {
                label,
                params: received,
                init,
                body,
            },
            first_inside,
        )
    }

    /// Copies out the loads that every round starts with and that cannot change, and gives their positions.
    fn hoist_loads(&mut self, old: Label, body: &Region) -> Vec<usize> {
        if !matches!(self.round, Round::Later) || body.insts.len() > MAX_SEARCHED {
            return Vec::new();
        }
        let is_plain_load =
            |inst: &Inst| matches!(inst.kind, InstKind::Load(access) if access.sync.is_none());
        let only_reads = |inst: &Inst| {
            is_plain_load(inst)
                || inst.kind.is_removable()
                || matches!(inst.kind, InstKind::If { .. })
                    && inst.kind.regions().all(|arm| arm.insts.is_empty())
        };
        let (mut fixed, mut hoisted) = (Vec::new(), Vec::new());
        for (position, inst) in body.insts.iter().enumerate() {
            let mut is_fixed = is_plain_load(inst) || matches!(inst.kind, InstKind::Pure { .. });
            inst.kind.each_operand(|operand| {
                is_fixed &= self.index.is_defined_before(operand, old) || fixed.contains(&operand)
            });
            if is_fixed {
                fixed.push(inst.results[0]);
                hoisted.push(position);
            } else if !inst.kind.is_removable() {
                // What follows may not run, or must not fault first.
                break;
            }
        }
        // A loop that reads nothing else may be waiting for another workgroup.
        let (moved, left): (Vec<_>, Vec<_>) = (0..body.insts.len())
            .filter(|&at| is_plain_load(&body.insts[at]))
            .partition(|at| hoisted.contains(at));
        if moved.is_empty()
            || left.is_empty()
            || !body.insts.iter().all(only_reads)
            || !self.may_reshape(Optimisation::Invariants)
        {
            return Vec::new();
        }
        hoisted
            .iter()
            .for_each(|&position| _ = self.inst(&body.insts[position]));
        hoisted
    }

    /// Adds a branch that runs several rounds and continues, if no active lane would leave in any of them.
    fn join_rounds(&mut self, jam: &Jam, params: &[Value], body: &Region) {
        let entry = self.values(params);
        let mut all_stay = self.graph.constant(Type::Bool, 1);
        for _ in 0..jam.rounds {
            for inst in body.insts.iter().filter(|inst| {
                inst.results
                    .iter()
                    .any(|result| jam.counters.contains(result))
            }) {
                self.inst(inst);
            }
            let (cond, stays_if) = jam.cond;
            let stays =
                self.graph
                    .op_with(Op::Xor, Type::Bool, self.value(cond), (!stays_if).into());
            all_stay = self.graph.op(Op::And, Type::Bool, &[stays, all_stay]);
            let steps = params
                .iter()
                .zip(body.exit.args())
                .filter(|step| jam.counters.contains(step.0));
            let (counters, next): (Vec<_>, Vec<_>) =
                steps.map(|(&param, &arg)| (param, self.value(arg))).unzip();
            self.rename(&counters, &next);
        }
        let cond = if jam.is_uniform {
            all_stay
        } else {
            self.graph.wave(WaveOp::All, Type::Bool, &[all_stay])
        };
        let scope = self.graph.enter();
        let mut exit = body.exit.clone();
        exit.args_mut().copy_from_slice(&entry);
        for _ in 0..jam.rounds {
            self.rename(params, exit.args());
            exit = self.inline_without(body, &[jam.test]);
        }
        let (exit, label) = (self.jump(exit), self.new_label());
        let then = self.graph.leave(scope, exit);
        self.graph.push(
            InstKind::If {
                label,
                cond,
                then,
                otherwise: empty_region(label),
            },
            &[],
        );
        self.rename(params, &entry);
    }
}
