//! Takes a boolean from the slots that a mask was made from, rather than from the mask's bits.
//!
//! ```text
//! r1 = ballot s1                        r1 = ballot s1
//! r2 = and r1, r0                       r2 = and r1, r0
//! s2 = bits(r2)                         s3 = bits(r0)
//!                                       s2 = and s1, s3
//! ```
//!
//! A ballot is whole only when its stretch has ended, so on the left `s2` needs another stretch.

use super::*;
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use wavejit_ir::Op;

/// A mask that takes more operations than this to make from ballots is cheaper to spread.
const MAX_OPERATIONS: u32 = 4;

/// How a mask follows from the ballots of the current block.
#[derive(Clone, Copy)]
enum Recipe {
    Ballot(Slot),
    Same(Reg),
    Logic(Op, [Reg; 2]),
}

#[derive(Clone, Copy)]
struct Known {
    recipe: Recipe,
    operations: u32,
    /// The position of the step that makes the mask.
    since: usize,
}

/// What is known of the current block up to some step.
struct Rewriter<'a> {
    slots: &'a mut Vec<SlotInfo>,
    regs: &'a [RegInfo],
    all_lanes: u128,
    masks: FxHashMap<Reg, Known>,
    /// For each variable, the position of its last write so far, counted through all blocks.
    written: Vec<usize>,
    steps: Vec<Step>,
}

/// Says whether it has changed anything.
pub fn bypass(plan: &mut Plan, switches: &Switches) -> bool {
    let mut rewriter = Rewriter {
        written: vec![0; plan.variables()],
        all_lanes: first_lanes(plan.variant.lanes()),
        slots: &mut plan.slots,
        regs: &plan.regs,
        masks: FxHashMap::default(),
        steps: Vec::new(),
    };

    let mut has_changed = false;
    let mut position = 0;
    for block in &mut plan.blocks {
        let is_ballot = |step: &Step| matches!(step, Step::Lane(LaneOp::Ballot { .. }));
        if !block.steps.iter().any(is_ballot) {
            continue;
        }

        rewriter.masks.clear();
        for mut step in std::mem::take(&mut block.steps) {
            position += 1;
            if let Step::Lane(LaneOp::Move { src, .. }) = &mut step
                && let Lanes::Bits(mask) = *src
                && let Some(known) = rewriter.masks.get(&mask)
                && rewriter.still_holds(mask, known.since)
                && switches.take(Optimisation::LaneMasks)
            {
                *src = Lanes::Slot(rewriter.in_slot(mask));
                has_changed = true;
            }
            rewriter.note(&step, position);
            rewriter.steps.push(step);
        }
        block.steps = std::mem::take(&mut rewriter.steps);
    }
    has_changed
}

impl Rewriter<'_> {
    fn note(&mut self, step: &Step, position: usize) {
        let learnt = self.recipe_of(step, position);
        step.touches(&mut |touch| {
            if touch.writes()
                && let Some(variable) = touch.variable(self.regs.len())
            {
                self.written[variable] = position;
            }
            if let Touch::Write(reg) = touch {
                self.masks.remove(&reg);
            }
        });
        self.masks.extend(learnt);
    }

    fn recipe_of(&self, step: &Step, position: usize) -> Option<(Reg, Known)> {
        let (dst, recipe, operands) = match step {
            Step::Lane(LaneOp::Ballot { dst, src }) => (*dst, Recipe::Ballot(*src), &[][..]),
            Step::Move { dst, src } => (*dst, Recipe::Same(*src), std::slice::from_ref(src)),
            Step::Pure {
                dst,
                op: op @ (Op::And | Op::Or | Op::Xor),
                ty: Type::U64,
                args,
            } => (*dst, Recipe::Logic(*op, [args[0], args[1]]), &args[..2]),
            _ => return None,
        };

        let mut known = Known {
            recipe,
            operations: u32::from(matches!(recipe, Recipe::Logic(..))),
            since: position,
        };
        let mut has_ballot = operands.is_empty();
        for operand in operands.iter().filter_map(|reg| self.masks.get(reg)) {
            has_ballot = true;
            known.operations += operand.operations;
        }

        // A move may cut a mask short.
        let info = |reg: Reg| self.regs[reg.0 as usize];
        let is_like_result = |&reg: &Reg| {
            info(reg).wide == info(dst).wide && info(reg).ty.bits() == info(dst).ty.bits()
        };
        let is_sound = operands.iter().all(is_like_result) && !operands.contains(&dst);
        (has_ballot && is_sound && known.operations <= MAX_OPERATIONS).then_some((dst, known))
    }

    /// Whether all that a mask was made from at `since` is as it was then.
    fn still_holds(&self, mask: Reg, since: usize) -> bool {
        let Some(known) = self.masks.get(&mask) else {
            return true;
        };
        let is_unchanged = |reg: Reg| {
            let made = self.written[reg.0 as usize];
            made < since && self.still_holds(reg, made)
        };
        match known.recipe {
            Recipe::Ballot(slot) => self.written[self.regs.len() + slot.0 as usize] < since,
            Recipe::Same(reg) => is_unchanged(reg),
            Recipe::Logic(_, operands) => operands.into_iter().all(is_unchanged),
        }
    }

    /// Appends the lane operations that leave a mask's booleans in a slot.
    fn in_slot(&mut self, mask: Reg) -> Slot {
        let (op, args) = match self.masks.get(&mask).map(|known| known.recipe) {
            Some(Recipe::Ballot(slot)) => return slot,
            Some(Recipe::Same(reg)) => return self.in_slot(reg),
            Some(Recipe::Logic(Op::Xor, [a, b]))
                if self.regs[b.0 as usize].home == Home::Const(self.all_lanes) =>
            {
                (Op::Not, smallvec![Lanes::Slot(self.in_slot(a))])
            }
            Some(Recipe::Logic(op, operands)) => (
                op,
                operands.map(|reg| Lanes::Slot(self.in_slot(reg))).into(),
            ),
            None => {
                let (dst, src) = (self.new_slot(), Lanes::Bits(mask));
                self.steps.push(Step::Lane(LaneOp::Move { dst, src }));
                return dst;
            }
        };

        let (dst, ty) = (self.new_slot(), Type::Bool);
        self.steps
            .push(Step::Lane(LaneOp::Pure { dst, op, ty, args }));
        dst
    }

    fn new_slot(&mut self) -> Slot {
        self.slots.push(SlotInfo {
            size: lane_bytes(Type::Bool),
            home: Home::Local,
            is_input: false,
        });
        Slot(self.slots.len() as u32 - 1)
    }
}
