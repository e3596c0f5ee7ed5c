//! Structured control flow as branches and masks.
//!
//! A jump to a target that is not divergent takes all of the construct's remaining lanes, and is a
//! real jump. A divergent one adds its lanes to the target's mask, blends its values in, and goes
//! to `idle`; the target runs when nothing before it has lanes left.

mod phis;
mod predicate;

use super::Lowering;
use super::check::ends_straight_code;
use crate::analysis::index::{Side, goes_to_end, only_goes_to_end, target};
use crate::analysis::loops::Loop;
use crate::analysis::range::narrowing::PassedTest;
use crate::context;
use crate::plan::{self, BlockId, Level, Reg, Service};
use wavejit_ir::{Exit, Inst, InstKind, Label, Op, Region, Type::*, Value};

/// The fuel that a round of a loop burns, beside one unit for each operation on lanes.
const FUEL_PER_ROUND: u64 = 4;

/// One side of a construct, as the jumps to it see it.
#[derive(Clone, Copy)]
pub struct JumpTarget {
    block: BlockId,
    /// The lanes that have arrived.
    arrived: Reg,
    is_divergent: bool,
    /// No lane can have arrived yet, as long as the jump is no deeper in loops than this.
    untouched_at_depth: Option<u32>,
}

/// By [`Side`].
pub type JumpTargets = [JumpTarget; 2];

impl Lowering<'_> {
    /// Lowers instructions, and says whether any lane can get past them.
    pub fn insts(&mut self, insts: &[Inst]) -> bool {
        for (position, inst) in insts.iter().enumerate() {
            if position == 0 || ends_straight_code(&insts[position - 1]) {
                self.find_neighbours(&insts[position..]);
            }
            self.loc = inst.loc;
            self.look_for_wide_access(&insts[position..]);
            self.b.limit_block_size();
            let Some(label) = inst.kind.label() else {
                self.simple(inst);
                continue;
            };

            if !self.try_predicate(inst) && !self.try_walk(inst) {
                self.in_lockstep(inst, label);
            }
            if !self.shapes.flow(label).reaches_end {
                return false;
            }
            self.passed_tests.extend(self.test_passed_at_end(inst));
        }
        true
    }

    /// What is known after an `if` whose end only one arm reaches.
    fn test_passed_at_end(&self, inst: &Inst) -> Option<PassedTest> {
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            return None;
        };
        let holds = goes_to_end(then, *label);
        let has_one_jump = self.index.join(*label, Side::End).jumps.len() == 1;
        let is_only_way = has_one_jump && (holds || goes_to_end(otherwise, *label));
        is_only_way.then_some(PassedTest { cond: *cond, holds })
    }

    /// Lowers code for lanes that have passed a test. What it learns holds only within it.
    fn after_test(&mut self, test: Option<PassedTest>, lower: impl FnOnce(&mut Self)) {
        let outer_tests = self.passed_tests.len();
        self.passed_tests.extend(test);
        lower(self);
        self.passed_tests.truncate(outer_tests);
    }

    /// Lowers the arm of an `if` in which `cond` has the value `holds`.
    fn arm(&mut self, arm: &Region, cond: Value, holds: bool) {
        self.after_test(Some(PassedTest { cond, holds }), |this| this.region(arm));
    }

    pub fn region(&mut self, region: &Region) {
        if !self.insts(&region.insts) {
            return;
        }

        if let Some((label, side)) = target(&region.exit) {
            self.jump(label, side, region.exit.args());
        } else if let Exit::Trap(trap, loc) = region.exit {
            self.loc = loc;
            self.b.continue_in_new_block();
            self.b.mark_cold();
            self.push_call(self.call(None, Service::Trap(trap), Vec::new()), None);
            self.b.end(plan::Exit::Return);
        } else {
            self.leave_kernel();
        }
    }

    fn jump_target(&mut self, label: Label, side: Side) -> &mut JumpTarget {
        let targets = self.labels[label.index()].as_mut();
        &mut targets.expect("jumps go to open constructs")[side as usize]
    }

    /// Lets the active lanes arrive at a target, without going there.
    fn arrive(&mut self, label: Label, side: Side, args: &[Value]) -> JumpTarget {
        let target = *self.jump_target(label, side);
        self.jump_target(label, side).untouched_at_depth = None;
        let phis = &self.index.join(label, side).phis;
        let mask = self.b.copy_scalar(self.mask);

        // The first lanes to arrive have no others' values to keep.
        let is_first = !target.is_divergent || target.untouched_at_depth == Some(self.b.depth);
        let arrived = if is_first {
            self.assign_phis(phis, args, None);
            mask
        } else {
            self.assign_phis(phis, args, Some(mask));
            self.b.op(Op::Or, U64, &[target.arrived, mask])
        };
        self.b.assign(target.arrived, arrived);
        target
    }

    pub fn jump(&mut self, label: Label, side: Side, args: &[Value]) {
        let target = self.arrive(label, side, args);
        let next = if target.is_divergent {
            self.idle
        } else {
            target.block
        };
        self.b.end(plan::Exit::Jump(next));
    }

    /// Lowers a construct in the ordinary way, with all its lanes going through it together.
    pub fn in_lockstep(&mut self, inst: &Inst, label: Label) {
        let flow = self.shapes.flow(label);
        let (entry_mask, outer_idle) = (self.mask, self.idle);

        let [end, head] = [Side::End, Side::Head].map(|side| JumpTarget {
            block: self.b.new_block(),
            arrived: self.b.new_mask(),
            is_divergent: flow.is_divergent(side),
            untouched_at_depth: (side == Side::End).then_some(self.b.depth),
        });
        self.labels[label.index()] = Some([end, head]);
        self.declare_phis(&inst.results);
        self.clear_phis(&inst.results);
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
            } => {
                // A later pass may have put work in the second arm. That arm then runs last, and
                // must leave the first one's lanes alone.
                if !only_goes_to_end(otherwise, label) {
                    for result in &inst.results {
                        self.unblended.remove(result);
                    }
                }

                if self.shapes.is_uniform(*cond) {
                    self.uniform_if(*cond, then, otherwise);
                } else {
                    self.divergent_if(label, *cond, then, otherwise);
                }
            }
            InstKind::Block { body, .. } => self.after_test(None, |this| this.region(body)),
            _ => {
                let lp = Loop::of(inst).expect("the only other construct is a loop");
                self.after_test(None, |this| this.repeat(lp));
            }
        }

        // The lanes that entered all go on from the end, unless some have jumped further without
        // the others, and then maybe none do.
        self.idle = outer_idle;
        self.b.start(end.block);
        self.mask = if flow.has_outward_jump && flow.has_divergent_exit {
            end.arrived
        } else {
            entry_mask
        };
        if !flow.reaches_end {
            self.b.end(plan::Exit::Jump(outer_idle));
        } else if flow.has_outward_jump && end.is_divergent {
            self.b.continue_if(end.arrived, outer_idle);
        }
    }

    fn uniform_if(&mut self, cond: Value, then: &Region, otherwise: &Region) {
        let entry_mask = self.mask;
        let (if_true, if_false) = (self.b.new_block(), self.b.new_block());
        let branch = plan::Exit::Branch(self.scalar(cond), if_true, if_false);
        self.b.end(branch);

        for (arm, block, holds) in [(then, if_true, true), (otherwise, if_false, false)] {
            self.b.start(block);
            self.mask = entry_mask;
            self.arm(arm, cond, holds);
        }
    }

    /// Runs one arm after the other, each under its mask.
    fn divergent_if(&mut self, label: Label, cond: Value, then: &Region, otherwise: &Region) {
        let (entry_mask, end) = (self.mask, self.idle);
        let holds = self.mask_of(cond);
        let taken = self.b.both(entry_mask, holds);
        let rest = self.b.op(Op::Xor, U64, &[entry_mask, taken]);

        // An arm that does nothing needs no block: its lanes arrive at once, and being first need
        // no blend.
        if only_goes_to_end(otherwise, label) {
            self.mask = rest;
            self.arrive(label, Side::End, otherwise.exit.args());
            self.start_masked_arm(taken, end);
            self.arm(then, cond, true);
        } else if only_goes_to_end(then, label) {
            self.mask = taken;
            self.arrive(label, Side::End, then.exit.args());
            self.start_masked_arm(rest, end);
            self.arm(otherwise, cond, false);
        } else {
            let second = self.b.new_block();
            self.start_masked_arm(taken, second);
            self.arm(then, cond, true);
            self.b.start(second);
            self.start_masked_arm(rest, end);
            self.arm(otherwise, cond, false);
        }
    }

    /// Starts an arm that runs for the lanes of `mask`, if there are any, and goes on at `next`.
    fn start_masked_arm(&mut self, mask: Reg, next: BlockId) {
        self.mask = mask;
        self.idle = next;
        self.b.continue_if(mask, next);
    }

    fn repeat(&mut self, lp: Loop) {
        let head = *self.jump_target(lp.label, Side::Head);
        let (entry_mask, after) = (self.mask, self.idle);

        // Before the first round.
        self.declare_phis(lp.params);
        self.assign_phis(lp.params, lp.init, None);
        let running = self.b.new_mask();
        self.b.assign(running, entry_mask);
        let none = self.b.constant_mask(0);
        self.b.assign(head.arrived, none);

        // A round. Its mask is that of the entry, unless lanes can leave on their own.
        self.b.depth += 1;
        let (top, start) = self.b.open_loop();
        if head.is_divergent {
            self.b.assign(head.arrived, none);
            self.idle = head.block;
        }
        if self.shapes.flow(lp.label).has_divergent_exit {
            self.mask = running;
        }
        let first_slot = self.b.plan.slots.len();
        if !self.try_late_test(lp) {
            self.region(lp.body);
        }

        // Between rounds, where the lanes that continue have gathered.
        self.b.start(head.block);
        if head.is_divergent {
            self.b.continue_if(head.arrived, after);
        }
        self.b.assign(running, head.arrived);
        match self.walk {
            Some(walk) => self.count_round(walk),
            None => self.burn_fuel(self.b.plan.slots.len() - first_slot),
        }
        self.b.end(plan::Exit::Jump(top));
        self.b.close_loop(start);
        self.b.depth -= 1;
    }

    /// Pays for a round of a loop with about this many lane operations, and polls when the fuel is
    /// gone.
    fn burn_fuel(&mut self, lane_ops: usize) {
        let cost = FUEL_PER_ROUND + lane_ops as u64;
        let fuel = self.b.field(context::FUEL, I64, Level::Driver);
        let left = self.b.op_with(Op::Sub, I64, fuel, cost);
        self.b.assign(fuel, left);

        let empty = self.b.constant(I64, 0);
        let has_fuel = self.b.op(Op::Le, I64, &[empty, left]);
        let poll = plan::Call {
            mask: self.b.constant_mask(0),
            ..self.call(Some(has_fuel), Service::Poll, Vec::new())
        };
        self.push_call(poll, None);
    }
}
