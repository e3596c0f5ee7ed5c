//! The places of phis, and the moves by which a jump fills them.

use crate::analysis::index::Def;
use crate::analysis::shape::Shape;
use crate::lower::Lowering;
use crate::plan::{LaneOp, Lanes, Level, Reg, Runs, Step};
use rustc_hash::FxHashSet;
use wavejit_ir::{Op, Type, Value};

/// A move between scalar registers.
struct ScalarMove {
    dst: Reg,
    src: Reg,
}

impl Lowering<'_> {
    /// Gives each phi of a target its registers or its slot.
    pub fn declare_phis(&mut self, phis: &[Value]) {
        for &phi in phis {
            let ty = self.kernel.type_of(phi);
            let lanes = match self.shapes.shape(phi) {
                Shape::Uniform => Lanes::Runs(self.new_regs(self.held_as(phi), 1), 0),
                Shape::Affine(stride) => {
                    Lanes::Runs(self.new_regs(ty, self.variant.runs()), stride)
                }
                Shape::Bits => Lanes::Bits(self.b.new_mask()),
                Shape::Varying => {
                    let slot = self.b.new_slot(ty);
                    self.b.push(Step::Declare(slot));
                    Lanes::Slot(slot)
                }
            };
            self.define(phi, lanes.into());
        }
    }

    /// The type of a scalar phi's register. Machine code carries floats in integers, and a sum that
    /// changed its kind of register twice in each round would take three times as long.
    fn held_as(&self, phi: Value) -> Type {
        let float_behind = |arg| match self.index.def(arg) {
            Def::Pure(op, ty, _) => Some(op.result_type(ty)).filter(|ty| ty.is_float()),
            _ => None,
        };
        let float = self.index.incoming(phi).find_map(float_behind);
        float.unwrap_or(self.kernel.type_of(phi))
    }

    /// Gives the scalars of a construct's results a first value, since a blend reads the old one.
    pub fn clear_phis(&mut self, phis: &[Value]) {
        for &phi in phis {
            for &reg in self.lowered(phi).lanes.clone().regs() {
                let zero = self.b.constant(self.b.plan.reg(reg).ty, 0);
                self.b.assign(reg, zero);
            }
        }
    }

    fn new_regs(&mut self, ty: Type, count: usize) -> Runs {
        let regs = (0..count).map(|_| self.b.new_reg(ty, Level::Wave));
        regs.collect()
    }

    /// Gives the phis their values all at once: in the lanes of `only`, if that is given.
    ///
    /// One phi may be the argument of another, so such an argument is copied before any phi is
    /// written.
    pub fn assign_phis(&mut self, phis: &[Value], args: &[Value], only: Option<Reg>) {
        let mut overwritten = FxHashSet::default();
        for (&phi, &arg) in phis.iter().zip(args) {
            if phi != arg
                && let Lanes::Slot(slot) = self.lowered(phi).lanes
            {
                overwritten.insert(slot);
            }
        }

        let mut scalar_moves = Vec::new();
        let mut lane_moves = Vec::new();
        for (&phi, &arg) in phis.iter().zip(args) {
            if phi == arg {
                continue;
            }
            match self.lowered(phi).lanes.clone() {
                // A target with such a phi is not divergent, so there is nothing to blend.
                Lanes::Runs(runs, _) => {
                    for (run, &dst) in runs.iter().enumerate() {
                        let src = self.in_run(arg, run);
                        scalar_moves.push(ScalarMove { dst, src });
                    }
                }
                Lanes::Bits(dst) => {
                    let mut src = self.mask_of(arg);
                    if let Some(mask) = only {
                        src = self.blend_bits(mask, src, dst);
                    }
                    scalar_moves.push(ScalarMove { dst, src });
                }
                Lanes::Slot(dst) => {
                    let (ty, new) = (self.kernel.type_of(phi), self.lanes(arg));
                    let src = match only {
                        Some(mask) if !self.unblended.contains(&phi) => {
                            let choice = [Lanes::Bits(mask), new, Lanes::Slot(dst)];
                            self.b.lane_op(Op::Select, ty, &choice)
                        }
                        _ => match new {
                            Lanes::Slot(slot) if overwritten.contains(&slot) => {
                                Lanes::Slot(self.b.copy(ty, new))
                            }
                            // Scalars are safe, since their moves come last.
                            _ => new,
                        },
                    };
                    lane_moves.push(LaneOp::Move { dst, src });
                }
            }
        }

        for lane_move in lane_moves {
            self.b.push(Step::Lane(lane_move));
        }
        // What the builder has worked out from the phis' old values no longer holds.
        self.b.forget();
        let overwritten: FxHashSet<Reg> = scalar_moves.iter().map(|each| each.dst).collect();
        for scalar_move in &mut scalar_moves {
            if overwritten.contains(&scalar_move.src) {
                scalar_move.src = self.b.copy_scalar(scalar_move.src);
            }
        }
        for ScalarMove { dst, src } in scalar_moves {
            self.b.assign(dst, src);
        }
    }

    /// The bits of `new` within `mask`, and those of `old` elsewhere.
    fn blend_bits(&mut self, mask: Reg, new: Reg, old: Reg) -> Reg {
        let differs = self.b.op(Op::Xor, Type::U64, &[old, new]);
        let changes = self.b.both(differs, mask);
        self.b.op(Op::Xor, Type::U64, &[old, changes])
    }
}
