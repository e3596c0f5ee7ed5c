//! Structured control flow as branches and masks.
//!
//! A jump to a target that is not divergent takes all of the construct's remaining lanes, and is a real jump. A
//! divergent one adds its lanes to the target's mask, blends its values in, and goes to `idle`; the target runs
//! when nothing before it has lanes left.

use super::Lowering;
use crate::analysis::index::{Side, goes_to_end, only_goes_to_end, target};
use crate::analysis::shape::Shape;
use crate::context;
use crate::options::Optimisation;
use crate::plan::{self, BlockId, LaneOp, Lanes, Level, Reg, Runs, Service, Step};
use wavejit_ir::{Type::*, *};

/// An arm with more instructions than this is worth a jump.
const MAX_PREDICATED: usize = 16;

#[derive(Clone, Copy)]
pub struct Target {
    block: BlockId,
    /// The lanes that have arrived.
    arrived: Reg,
    is_divergent: bool,
    /// No lane can have arrived yet, as long as the jump is no deeper in loops than this.
    untouched_at_depth: Option<u32>,
}

/// By [`Side`].
pub type JumpTargets = [Target; 2];

impl Lowering<'_> {
    /// Says whether lanes get past the instructions.
    pub fn insts(&mut self, insts: &[Inst]) -> bool {
        insts.iter().all(|inst| {
            self.loc = inst.loc;
            self.b.limit_block_size();
            match inst.kind.label() {
                None => self.simple(inst),
                Some(label) => self.construct(inst, label),
            }
            inst.kind
                .label()
                .is_none_or(|label| self.shapes.flow(label).ends)
        })
    }

    pub fn region(&mut self, region: &Region) {
        if !self.insts(&region.insts) {
            return;
        }
        match (&region.exit, target(&region.exit)) {
            (exit, Some((label, side))) => self.jump(label, side, exit.args()),
            (&Exit::Trap(trap, loc), _) => {
                self.loc = loc;
                self.b.continue_in_new_block();
                self.b.mark_cold();
                self.push_call(self.call(None, Service::Trap(trap), Vec::new()), None);
                self.b.end(plan::Exit::Return);
            }
            _ => self.leave_kernel(),
        }
    }

    /// Gives each phi of a target its registers or its slot.
    fn declare(&mut self, phis: &[Value]) {
        for &phi in phis {
            let (ty, shape) = (self.kernel.type_of(phi), self.shapes.shape(phi));
            let lanes = match (shape, shape.stride()) {
                (Shape::Bits, _) => Lanes::Bits(self.b.new_mask()),
                (_, Some(stride)) => {
                    let runs = if shape == Shape::Uniform {
                        1
                    } else {
                        self.variant.runs()
                    };
                    Lanes::Runs(
                        (0..runs).map(|_| self.b.new_reg(ty, Level::Wave)).collect(),
                        stride,
                    )
                }
                _ => Lanes::Slot(self.b.new_slot(ty)),
            };
            if let Lanes::Slot(slot) = lanes {
                self.b.push(Step::Declare(slot));
            }
            for &reg in lanes.regs() {
                let zero = self.b.constant(self.b.plan.reg(reg).ty, 0);
                self.b.assign(reg, zero);
            }
            self.define(phi, lanes.into());
        }
    }

    /// Gives the phis their values all at once: in the lanes of `only`, if that is given.
    pub fn pass(&mut self, phis: &[Value], args: &[Value], only: Option<Reg>) {
        let (mut scalars, mut slots) = (Vec::new(), Vec::new());
        for (&phi, &arg) in phis.iter().zip(args).filter(|(phi, arg)| phi != arg) {
            let ty = self.kernel.type_of(phi);
            match self.lowered(phi).lanes.clone() {
                Lanes::Runs(runs, _) => scalars.extend(
                    runs.iter()
                        .enumerate()
                        .map(|(run, &dst)| (dst, self.in_run(arg, run))),
                ),
                Lanes::Bits(dst) => {
                    let new = self.mask_of(arg);
                    let blend = |mask| {
                        let differs = self.b.op(Op::Xor, U64, &[dst, new]);
                        let changes = self.b.both(differs, mask);
                        self.b.op(Op::Xor, U64, &[dst, changes])
                    };
                    scalars.push((dst, only.map_or(new, blend)));
                }
                Lanes::Slot(dst) => {
                    let new = self.lanes(arg);
                    let src = match only.filter(|_| !self.unblended.contains(&phi)) {
                        Some(mask) => self.b.lane_op(
                            Op::Select,
                            ty,
                            &[Lanes::Bits(mask), new, Lanes::Slot(dst)],
                        ),
                        None => Lanes::Slot(self.b.copy(ty, new)),
                    };
                    slots.push(LaneOp::Move { dst, src });
                }
            }
        }
        slots.into_iter().for_each(|op| self.b.push(Step::Lane(op)));
        self.b.forget();
        let copies: Runs = scalars
            .iter()
            .map(|&(_, src)| self.b.copy_scalar(src))
            .collect();
        scalars
            .iter()
            .zip(copies)
            .for_each(|(&(dst, _), src)| self.b.assign(dst, src));
    }

    fn target(&mut self, label: Label, side: Side) -> &mut Target {
        &mut self.labels[label.index()]
            .as_mut()
            .expect("jumps go to open constructs")[side as usize]
    }

    /// Lets the active lanes arrive at a target, without going there.
    fn arrive(&mut self, label: Label, side: Side, args: &[Value]) -> Target {
        let target = *self.target(label, side);
        self.target(label, side).untouched_at_depth = None;
        let is_first = !target.is_divergent || target.untouched_at_depth == Some(self.b.depth);
        let mask = self.b.copy_scalar(self.mask);
        self.pass(
            &self.index.join(label, side).phis,
            args,
            (!is_first).then_some(mask),
        );
        let arrived = if is_first {
            mask
        } else {
            self.b.op(Op::Or, U64, &[target.arrived, mask])
        };
        self.b.assign(target.arrived, arrived);
        target
    }

    pub fn jump(&mut self, label: Label, side: Side, args: &[Value]) {
        let target = self.arrive(label, side, args);
        self.b.end(plan::Exit::Jump(if target.is_divergent {
            self.idle
        } else {
            target.block
        }));
    }

    fn construct(&mut self, inst: &Inst, label: Label) {
        if !self.predicate(inst) && !self.walk(inst, label) {
            self.in_lockstep(inst, label);
        }
    }

    pub fn in_lockstep(&mut self, inst: &Inst, label: Label) {
        let flow = self.shapes.flow(label);
        let (entry_mask, outer_idle) = (self.mask, self.idle);
        let [end, head] = [Side::End, Side::Head].map(|side| Target {
            block: self.b.new_block(),
            arrived: self.b.new_mask(),
            is_divergent: flow.divergent[side as usize],
            untouched_at_depth: (side == Side::End).then_some(self.b.depth),
        });
        self.labels[label.index()] = Some([end, head]);
        self.declare(&inst.results);
        let none = self.b.constant_mask(0);
        self.b.assign(end.arrived, none);
        if end.is_divergent {
            self.idle = end.block;
        }
        match &inst.kind {
            InstKind::If {
                cond,
                then,
                otherwise,
                ..
            } if self.shapes.shape(*cond) == Shape::Uniform => {
                let arms = [(then, self.b.new_block()), (otherwise, self.b.new_block())];
                self.b
                    .end(plan::Exit::Branch(self.scalar(*cond), arms[0].1, arms[1].1));
                for (arm, block) in arms {
                    self.b.start(block);
                    self.mask = entry_mask;
                    self.region(arm);
                }
            }
            InstKind::If {
                cond,
                then,
                otherwise,
                ..
            } => self.diverge(label, *cond, then, otherwise),
            InstKind::Loop {
                params, init, body, ..
            } => self.repeat(label, params, init, body),
            other => other.regions().for_each(|body| self.region(body)),
        }
        self.idle = outer_idle;
        self.b.start(end.block);
        self.mask = if flow.escapes {
            end.arrived
        } else {
            entry_mask
        };
        if !flow.ends {
            self.b.end(plan::Exit::Jump(outer_idle));
        } else if flow.escapes && end.is_divergent {
            self.b.continue_if(end.arrived, outer_idle);
        }
    }

    fn diverge(&mut self, label: Label, cond: Value, then: &Region, otherwise: &Region) {
        let (entry_mask, end) = (self.mask, self.idle);
        let holds = self.mask_of(cond);
        let taken = self.b.both(entry_mask, holds);
        let rest = self.b.op(Op::Xor, U64, &[entry_mask, taken]);
        let only_ends = |arm: &Region| only_goes_to_end(arm, label);
        let mut arms = vec![(then, taken), (otherwise, rest)];
        if let Some(trivial) = arms.iter().rposition(|arm| only_ends(arm.0)) {
            let (arm, mask) = arms.remove(trivial);
            self.mask = mask;
            self.arrive(label, Side::End, arm.exit.args());
        }
        let last = arms.len() - 1;
        for (position, (arm, mask)) in arms.into_iter().enumerate() {
            let next = if position == last {
                end
            } else {
                self.b.new_block()
            };
            (self.mask, self.idle) = (mask, next);
            self.b.continue_if(mask, next);
            self.region(arm);
            if position != last {
                self.b.start(next);
            }
        }
    }

    /// Runs a divergent `if` that only loads under its mask, which may be empty, so that no block ends.
    fn predicate(&mut self, inst: &Inst) -> bool {
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            return false;
        };
        let is_harmless = |inst: &Inst| match &inst.kind {
            InstKind::Load(access) => access.sync.is_none(),
            kind => matches!(kind, InstKind::Pure { op, .. } if !math::is_approximate(*op)),
        };
        let applies = self.shapes.shape(*cond) != Shape::Uniform
            && [then, otherwise].iter().all(|arm| goes_to_end(arm, *label))
            && otherwise.insts.is_empty()
            && then.insts.len() <= MAX_PREDICATED
            && then.insts.iter().all(is_harmless)
            && inst
                .results
                .iter()
                .all(|&result| self.kernel.type_of(result) != Bool);
        if !applies || !self.switches.take(Optimisation::Predicate) {
            return false;
        }
        let entry_mask = self.mask;
        let holds = self.mask_of(*cond);
        self.mask = self.b.both(entry_mask, holds);
        for inst in &then.insts {
            self.loc = inst.loc;
            self.simple(inst);
        }
        self.mask = entry_mask;
        for ((&result, &new), &old) in inst
            .results
            .iter()
            .zip(then.exit.args())
            .zip(otherwise.exit.args())
        {
            let mut lanes = self.lanes(new);
            if !self.unblended.contains(&result) {
                let choice = [self.lanes(*cond), lanes, self.lanes(old)];
                lanes = self
                    .b
                    .lane_op(Op::Select, self.kernel.type_of(result), &choice);
            }
            self.define(result, lanes.into());
        }
        true
    }

    fn repeat(&mut self, label: Label, params: &[Value], init: &[Value], body: &Region) {
        let head = *self.target(label, Side::Head);
        let (entry_mask, after) = (self.mask, self.idle);
        self.declare(params);
        self.pass(params, init, None);
        let running = self.b.new_mask();
        self.b.assign(running, entry_mask);
        let none = self.b.constant_mask(0);
        self.b.assign(head.arrived, none);
        self.b.depth += 1;
        let (top, start) = self.b.open_loop();
        if head.is_divergent {
            self.b.assign(head.arrived, none);
            self.idle = head.block;
        }
        if self.shapes.flow(label).sheds {
            self.mask = running;
        }
        let first_slot = self.b.plan.slots.len();
        if !self.test_late(label, params, body) {
            self.region(body);
        }
        self.b.start(head.block);
        if head.is_divergent {
            self.b.continue_if(head.arrived, after);
        }
        self.b.assign(running, head.arrived);
        self.burn_fuel(self.b.plan.slots.len() - first_slot);
        self.b.end(plan::Exit::Jump(top));
        self.b.close_loop(start);
        self.b.depth -= 1;
    }

    /// Pays for a round of a loop with about this many lane operations, and polls when the fuel is gone.
    fn burn_fuel(&mut self, lane_ops: usize) {
        if let Some(walk) = self.walk {
            let left = self.b.op_with(Op::Sub, U64, walk.rounds_left, 1);
            self.b.assign(walk.rounds_left, left);
            return self.b.continue_if(left, walk.give_up);
        }
        let fuel = self.b.field(context::FUEL, I64, Level::Driver);
        let left = self.b.op_with(Op::Sub, I64, fuel, 4 + lane_ops as u64);
        self.b.assign(fuel, left);
        let empty = self.b.constant(I64, 0);
        let has_fuel = self.b.op(Op::Le, I64, &[empty, left]);
        let mask = self.b.constant_mask(0);
        self.push_call(
            plan::Call {
                mask,
                ..self.call(Some(has_fuel), Service::Poll, Vec::new())
            },
            None,
        );
    }
}
