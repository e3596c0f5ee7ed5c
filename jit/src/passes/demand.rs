//! Looks through the selects of a program for a whole wave, whose old value mostly no lane can see.
//!
//! ```text
//! x = select m, a + b, old_x
//! y = select m, x * 2, old_y
//! if m { store out[i], y }              if m { store out[i], (a + b) * 2 }
//! ```
//!
//! Going backwards, each value gets a [`Demand`]: no lane, the lanes in which one or two booleans
//! hold, or all lanes. An operand `select(m, new, old)` that is demanded only within `m` is replaced by
//! `new`.
//!
//! **Invariant.** In its demanded lanes, every value is what it was before the pass. All reasoning
//! is about those old values.
//!
//! A backward sweep meets the jump to a loop's head before it knows the demands on the parameters.
//! So those are guessed, and sweeps repeat until every guess is borne out. Only then does a last
//! sweep change the kernel.

mod conditions;
mod lattice;

use super::{Context, Optimised};
use crate::analysis::index::{Def, Index, Side, goes_to_end, only_goes_to_end, target};
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use conditions::Conditions;
use lattice::{Demand, Lattice};
use rustc_hash::FxHashSet;
use wavejit_ir::{Inst, InstKind, Label, Loc, Op, Prune, Region, Type, Value, WaveOp, prune};

/// After this many sweeps, a wrong guess makes every loop parameter demanded in all lanes.
const MAX_GUESSES: usize = 4;

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if !kernel.whole_waves || !context.switches.allows(Optimisation::Demand) {
        return false;
    }

    let zeros = Type::ALL.map(|ty| kernel.new_value(ty));
    let define_zero = |value| Inst {
        kind: InstKind::Const(0),
        results: [value].into_iter().collect(),
        loc: Loc::default(),
    };
    kernel.body.insts.splice(..0, zeros.map(define_zero));

    let mut index = Index::of(kernel);
    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);
    let conditions = Conditions::of(kernel, &mut index, &shapes);
    let mut pass = Sweeper {
        index: &index,
        types: &kernel.types,
        lattice: Lattice::new(&index, &kernel.types, shapes, conditions),
        zeros,
        demands: vec![Demand::Nowhere; kernel.types.len()],
        guesses: vec![Demand::Nowhere; kernel.types.len()],
        sweeps: 0,
        guessed_wrong: true,
        is_editing: false,
        changed: false,
        unblended: FxHashSet::default(),
        unseen_when_idle: FxHashSet::default(),
        arms: Vec::new(),
    };
    while pass.guessed_wrong {
        pass.sweep(&mut kernel.body);
    }
    pass.is_editing = true;
    pass.sweep(&mut kernel.body);

    let changed = pass.changed && context.switches.take(Optimisation::Demand);
    optimised.unblended = pass.unblended;
    optimised.unseen_when_idle = pass.unseen_when_idle;
    prune(kernel, Prune::Everything);
    changed
}

struct Sweeper<'a> {
    index: &'a Index,
    types: &'a [Type],
    lattice: Lattice<'a>,
    /// A zero of each type, to stand for a value that no lane looks at.
    zeros: [Value; Type::ALL.len()],

    /// For each value, the union of what its uses so far demand.
    demands: Vec<Demand>,
    /// For each loop parameter, a demand in terms of its sibling parameters or of values from
    /// outside the loop.
    guesses: Vec<Demand>,
    sweeps: usize,
    guessed_wrong: bool,

    /// Whether this is the last sweep.
    is_editing: bool,
    changed: bool,
    unblended: FxHashSet<Value>,
    unseen_when_idle: FxHashSet<Value>,

    /// The arms of divergent `if`s around the current instruction, outermost first.
    arms: Vec<Arm>,
}

#[derive(Clone, Copy)]
struct Arm {
    label: Label,
    /// Covers the lanes that run it.
    lanes: Demand,
    /// Holds in none of them.
    others: Option<Value>,
}

impl Sweeper<'_> {
    fn sweep(&mut self, body: &mut Region) {
        self.guessed_wrong = false;
        self.demands.fill(Demand::Nowhere);
        self.region(body);
        self.sweeps += 1;
    }

    /// Notes that an operand is needed in some lanes, and replaces it by its source in those.
    fn require(&mut self, operand: &mut Value, mut demand: Demand) {
        if demand == Demand::Nowhere || self.index.constant(*operand).is_some() {
            return;
        }
        let mut source = self.lattice.source_of(*operand, demand);

        // The masks within an arm say nothing of its condition, which is what matters to a value
        // from outside.
        let entered = self
            .arms
            .partition_point(|arm| !self.index.is_defined_before(source, arm.label));
        if let Some(&Arm { lanes, .. }) = self.arms.get(entered)
            && !self.lattice.covers(lanes, demand)
        {
            demand = match (lanes.mask(), demand.mask()) {
                (Some(arm), Some(inner)) => Demand::WithinBoth(arm, inner),
                _ => lanes,
            };
            source = self.lattice.source_of(source, demand);
        }

        if self.index.constant(source).is_none() {
            let so_far = self.demands[source.index()];
            self.demands[source.index()] = self.lattice.union(so_far, demand);
        }
        if self.is_editing && source != *operand {
            *operand = source;
            self.changed = true;
        }
    }

    fn region(&mut self, region: &mut Region) {
        if let Some((label, side)) = target(&region.exit) {
            self.jump(label, side, region.exit.args_mut());
        }
        for inst in region.insts.iter_mut().rev() {
            if inst.kind.label().is_some() {
                self.construct(inst);
            } else {
                self.instruction(inst);
            }
        }
    }

    /// Sweeps an arm of the `if` called `label`, which only the lanes of `mask` run, and none of
    /// `others`.
    fn arm(&mut self, region: &mut Region, label: Label, [mask, others]: [Option<Value>; 2]) {
        let outer_arms = self.arms.len();
        self.arms.extend(mask.map(|mask| Arm {
            label,
            lanes: Demand::Within(mask),
            others,
        }));
        self.region(region);
        self.arms.truncate(outer_arms);
    }

    /// The lanes of `demand` in which `mask` holds, or more.
    fn narrowed(&mut self, demand: Demand, mask: Value) -> Demand {
        let is_whole_arm = self.arms.last().is_some_and(|arm| arm.lanes == demand);
        let demand = if is_whole_arm && self.lattice.is_mask(mask) {
            Demand::Everywhere
        } else {
            demand
        };
        self.lattice.narrowed(demand, mask)
    }

    fn jump(&mut self, label: Label, side: Side, args: &mut [Value]) {
        let old_args = args.to_vec();
        for (&phi, arg) in self.index.join(label, side).phis.iter().zip(args) {
            let demand = match side {
                Side::Head => self.guesses[phi.index()],
                Side::End => self.demands[phi.index()],
            };
            let demand = self.lattice.on_jump(demand, (label, side), &old_args);

            // What no lane looks at is mostly a register's stale value, which need not stay alive.
            if side == Side::End && self.lattice.varies(phi) && self.is_out_of_reach(demand) {
                if self.is_editing && self.index.constant(*arg).is_none() {
                    *arg = self.zeros[self.types[phi.index()] as usize];
                    self.changed = true;
                }
                continue;
            }
            self.require(arg, demand);
        }
    }

    /// Whether none of the lanes that run the current region is demanded.
    fn is_out_of_reach(&mut self, demand: Demand) -> bool {
        let lanes = self.arms.last().and_then(|arm| arm.others);
        self.lattice
            .covers(lanes.map_or(Demand::Nowhere, Demand::Within), demand)
    }

    fn instruction(&mut self, inst: &mut Inst) {
        let demand = match inst.results.first() {
            Some(result) => self.demands[result.index()],
            None => Demand::Everywhere,
        };

        match &mut inst.kind {
            InstKind::Pure { op, args, .. } if *op == Op::Select => {
                let where_chosen = self.narrowed(demand, args[0]);
                let elsewhere = match self.lattice.conditions.negation(args[0]) {
                    Some(negation) => self.narrowed(demand, negation),
                    None => demand,
                };
                self.require(&mut args[0], demand);
                self.require(&mut args[1], where_chosen);
                self.require(&mut args[2], elsewhere);
            }
            // One side of an `and` matters only where the other holds. Both cannot rely on that at
            // once, so it goes to a comparison, whose operands have the selects.
            InstKind::Pure { op, ty, args } if (*op, *ty) == (Op::And, Type::Bool) => {
                let is_comparison =
                    |arg| matches!(self.index.def(arg), Def::Pure(_, ty, _) if ty != Type::Bool);
                let is_phi = |arg| matches!(self.index.def(arg), Def::Phi(..));
                let is_not = |arg| matches!(self.index.def(arg), Def::Pure(Op::Not, ..));
                // Compilers keep the other lanes' bits of a boolean as `old and not mask`.
                let keeps_bits = is_phi(args[0]) && is_not(args[1]);
                let (test, mask) =
                    if keeps_bits || (is_comparison(args[0]) && !is_comparison(args[1])) {
                        (0, 1)
                    } else {
                        (1, 0)
                    };
                let within_mask = self.narrowed(demand, args[mask]);
                self.require(&mut args[test], within_mask);
                self.require(&mut args[mask], demand);
            }
            InstKind::Pure { args, .. } => {
                for arg in args {
                    self.require(arg, demand);
                }
            }
            InstKind::Wave { .. } if demand == Demand::Nowhere => {}
            // Memory and other lanes see the operands of every active lane.
            other => other.each_operand_mut(|operand| self.require(operand, Demand::Everywhere)),
        }
    }

    fn construct(&mut self, inst: &mut Inst) {
        self.find_unseen_when_idle(inst);
        let unblended = self.find_unblended(inst);
        self.lattice
            .restate_results(&mut self.demands, &inst.results);

        match &mut inst.kind {
            InstKind::If {
                label,
                cond,
                then,
                otherwise,
            } => {
                let mask = self.lattice.is_mask(*cond).then_some(*cond);
                let negation = mask.and_then(|mask| self.lattice.conditions.negation(mask));
                self.second_arm(otherwise, &unblended, *label, [negation, mask]);
                self.arm(then, *label, [mask, negation]);
                self.require(cond, Demand::Everywhere);
            }
            InstKind::Loop {
                label,
                params,
                init,
                body,
            } => {
                self.region(body);
                for &param in params.iter() {
                    self.check_guess(*label, param, params);
                }
                self.jump(*label, Side::Head, init);
            }
            InstKind::Block { body, .. } => self.region(body),
            _ => unreachable!("only constructs have labels"),
        }
    }

    /// Notes the values that an `if any(mask)` gives only for the lanes of the mask.
    fn find_unseen_when_idle(&mut self, inst: &Inst) {
        if self.is_editing
            && let InstKind::If { cond, .. } = inst.kind
            && let Def::Wave(WaveOp::Any, mask) = self.index.def(cond)
        {
            for &result in &inst.results {
                let demand = self.demands[result.index()];
                if self.lattice.covers(Demand::Within(mask), demand) {
                    self.unseen_when_idle.insert(result);
                }
            }
        }
    }

    /// The results of an `if` that only the lanes of its first arm look at.
    fn find_unblended(&mut self, inst: &mut Inst) -> Vec<Value> {
        let mut found = Vec::new();
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &mut inst.kind
        else {
            return found;
        };

        // The lowering writes such a result without a mask, so only the first arm's end may write
        // it later.
        let is_plain = goes_to_end(then, *label)
            && only_goes_to_end(otherwise, *label)
            && self.index.join(*label, Side::End).jumps.len() == 2;
        if !is_plain || !self.lattice.is_mask(*cond) {
            return found;
        }

        for (&result, unseen) in inst.results.iter().zip(otherwise.exit.args_mut()) {
            let (ty, demand) = (self.types[result.index()], self.demands[result.index()]);
            if ty == Type::Bool || !self.lattice.covers(Demand::Within(*cond), demand) {
                continue;
            }
            found.push(result);
            if self.is_editing {
                *unseen = self.zeros[ty as usize];
                self.unblended.insert(result);
            }
        }
        found
    }

    /// Sweeps an `if`'s second arm, from which the `unblended` results demand nothing.
    fn second_arm(
        &mut self,
        arm: &mut Region,
        unblended: &[Value],
        label: Label,
        masks: [Option<Value>; 2],
    ) {
        let hide =
            |result: &Value| std::mem::replace(&mut self.demands[result.index()], Demand::Nowhere);
        let hidden: Vec<_> = unblended.iter().map(hide).collect();

        self.arm(arm, label, masks);

        for (result, demand) in unblended.iter().zip(hidden) {
            self.demands[result.index()] = demand;
        }
    }

    /// Widens the guess for a loop's parameter if the body turned out to demand more.
    fn check_guess(&mut self, label: Label, param: Value, params: &[Value]) {
        let (guess, demand) = (self.guesses[param.index()], self.demands[param.index()]);
        if self.is_editing || self.lattice.covers(guess, demand) {
            return;
        }
        self.guessed_wrong = true;
        if self.sweeps >= MAX_GUESSES {
            self.guesses.fill(Demand::Everywhere);
            return;
        }

        // First try the loop's own mask, and then one from outside.
        let index = self.index;
        let is_outside = |_: &mut Lattice, mask| index.is_defined_before(mask, label);
        self.guesses[param.index()] = match (self.lattice.by_sibling(demand, params), demand.mask())
        {
            (Some(sibling), _) if guess == Demand::Nowhere => sibling,
            (_, Some(mask)) => self.lattice.widen(mask, is_outside),
            _ => Demand::Everywhere,
        };
    }
}
