//! Appends scalar work to a plan. It is folded, shared within a block, and hoisted to the start of
//! the workgroup or of the launch when its operands allow.

use super::builder::Builder;
use super::*;
use crate::analysis::index::padded;
use crate::context::frame;
use crate::options::Optimisation;
use wavejit_ir::{Cell, Op, Operand, Type::*};

/// Nothing more is hoisted into a preamble this long.
const MAX_HOISTED_STEPS: usize = 600;

/// What a register holds. Two registers with one key would hold the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ScalarKey {
    Const { ty: Type, wide: bool, bits: u128 },
    ContextField { offset: u32, ty: Type },
    FrameField { offset: u32, ty: Type },
    Pure { op: Op, ty: Type, args: [Reg; 3] },
    Load { cell: Cell, base: Reg, offset: i32 },
    Reduce { op: Op, ty: Type, src: Slot },
}

/// The operation that defines a register.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    op: Op,
    ty: Type,
    args: [Reg; 3],
}

impl Builder<'_> {
    /// The one register for a value that is there before the plan starts.
    fn input(&mut self, key: ScalarKey, home: Home, info: RegInfo) -> Reg {
        *self.everywhere.entry(key).or_insert_with(|| {
            self.plan.regs.push(RegInfo {
                home,
                is_input: true,
                ..info
            });
            Reg(self.plan.regs.len() as u32 - 1)
        })
    }

    fn any_constant(&mut self, ty: Type, wide: bool, bits: u128) -> Reg {
        let info = RegInfo {
            wide,
            ..RegInfo::new(ty, Level::Launch)
        };
        self.input(ScalarKey::Const { ty, wide, bits }, Home::Const(bits), info)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Reg {
        self.any_constant(ty.unsigned(), false, (bits & ty.mask()).into())
    }

    pub fn constant_mask(&mut self, bits: u128) -> Reg {
        self.any_constant(U64, self.has_wide_masks(), bits)
    }

    /// The mask of every lane, padding included.
    pub fn all_lanes(&mut self) -> Reg {
        self.constant_mask(first_lanes(self.plan.variant.lanes()))
    }

    /// The value of a register that is a constant.
    pub fn bits(&self, reg: Reg) -> Option<u128> {
        self.plan.constant(reg)
    }

    /// Whether `cond` is a constant other than zero.
    pub fn always_holds(&self, cond: Reg) -> bool {
        self.bits(cond).is_some_and(|bits| bits != 0)
    }

    /// A field of the context that changes at `level`.
    pub fn field(&mut self, offset: u32, ty: Type, level: Level) -> Reg {
        let key = ScalarKey::ContextField { offset, ty };
        self.input(key, Home::Context(offset), RegInfo::new(ty, level))
    }

    /// A field of the running wave's frame.
    pub fn frame_field(&mut self, offset: u32, ty: Type) -> Reg {
        let key = ScalarKey::FrameField { offset, ty };
        let info = RegInfo {
            wide: offset == frame::LIVE && self.has_wide_masks(),
            ..RegInfo::new(ty, Level::Wave)
        };
        self.input(key, Home::Frame(offset), info)
    }

    /// Overwrites a register, extending or cutting the value to fit.
    pub fn assign(&mut self, dst: Reg, src: Reg) {
        self.forget();
        self.variables.insert(dst);
        self.push(Step::Move { dst, src });
    }

    /// A register that keeps the value that `src` has now.
    pub fn copy_scalar(&mut self, src: Reg) -> Reg {
        let RegInfo { ty, wide, .. } = self.plan.reg(src);
        let dst = self.add_reg(RegInfo {
            wide,
            ..RegInfo::new(ty, Level::Wave)
        });
        self.push(Step::Move { dst, src });
        dst
    }

    /// A register that holds `key`: one that already does, or a new one that `step` defines.
    pub(super) fn shared_reg(
        &mut self,
        key: ScalarKey,
        mut info: RegInfo,
        step: impl FnOnce(Reg) -> Step,
    ) -> Reg {
        let known = self.scalars_in_block.get(&key);
        if let Some(&known) = known.or_else(|| self.everywhere.get(&key)) {
            return known;
        }

        if let Some(preamble) = self.preamble_for(info.level) {
            let dst = self.add_reg(info);
            self.everywhere.insert(key, dst);
            self.plan.block_mut(preamble).steps.push(step(dst));
            return dst;
        }

        // It is computed by each wave, so nothing that uses it can be hoisted either.
        info.level = Level::Wave;
        let dst = self.add_reg(info);
        self.scalars_in_block.insert(key, dst);
        self.push(step(dst));
        dst
    }

    /// The block to which work that changes at `level` is hoisted, if it is.
    fn preamble_for(&self, level: Level) -> Option<BlockId> {
        let preamble = match level {
            Level::Launch => BlockId::LAUNCH_PREAMBLE,
            Level::Workgroup => BlockId::WORKGROUP_PREAMBLE,
            Level::Driver | Level::Wave => return None,
        };
        let has_room = self.plan.block(preamble).steps.len() < MAX_HOISTED_STEPS;
        (has_room && self.switches.take(Optimisation::Hoist)).then_some(preamble)
    }

    /// Reads the runner's data, which does not change during a launch.
    pub fn load_fixed(&mut self, cell: Cell, base: Reg, offset: i32) -> Reg {
        let key = ScalarKey::Load { cell, base, offset };
        let info = RegInfo::new(cell.value_type(), self.plan.reg(base).level);
        let from = Pointer::new(base, offset, Origin::Runner);
        self.shared_reg(key, info, |dst| Step::Load { dst, cell, from })
    }

    /// `op` on a register and a constant.
    pub fn op_with(&mut self, op: Op, ty: Type, a: Reg, bits: u64) -> Reg {
        let operands = op.info().operands;
        let constant = if self.plan.reg(a).wide && operands[1] == operands[0] {
            self.constant_mask(bits.into())
        } else {
            self.constant(operands[1].resolve(ty), bits)
        };
        self.op(op, ty, &[a, constant])
    }

    pub fn op(&mut self, op: Op, ty: Type, args: &[Reg]) -> Reg {
        // A constant goes second, where the rules for folding look for it.
        let mut args = padded(args);
        if op.is_commutative() && self.bits(args[0]).is_some() {
            args = padded(&[args[1], args[0]]);
        }

        let infos = args.map(|arg| self.plan.reg(arg));
        let has_wide_operand = infos.iter().any(|info| info.wide);
        if let Some(folded) = self.fold(op, ty, args, has_wide_operand) {
            return folded;
        }

        if !has_wide_operand && let Some(joined) = self.join_with_operand(op, ty, args) {
            return joined;
        }

        // The result changes as often as any operand does. It is a mask if it is made of masks.
        let level = infos[0].level.max(infos[1].level).max(infos[2].level);
        let info = RegInfo {
            wide: has_wide_operand && op.info().result == Operand::Same && op != Op::Ctz,
            ..RegInfo::new(op.result_type(ty), level)
        };
        let key = ScalarKey::Pure { op, ty, args };
        let result = self.shared_reg(key, info, |dst| Step::Pure { dst, op, ty, args });
        self.recipes.insert(result, Recipe { op, ty, args });
        result
    }

    /// The operands of `reg`, if this operation made it and they still hold what they did then.
    pub(super) fn operands_of(&self, reg: Reg, op: Op, ty: Type) -> Option<[Reg; 3]> {
        let recipe = self.recipes.get(&reg)?;
        let args = recipe.args;
        let may_have_changed = args.iter().any(|arg| self.variables.contains(arg))
            && self.scalars_in_block.get(&ScalarKey::Pure { op, ty, args }) != Some(&reg);
        (recipe.op == op && recipe.ty == ty && !may_have_changed).then_some(args)
    }

    /// The result, if constant operands make it known or simpler.
    fn fold(&mut self, op: Op, ty: Type, args: [Reg; 3], wide: bool) -> Option<Reg> {
        use Op::*;
        let is_int = !ty.is_float();
        let folded = match (op, args.map(|arg| self.bits(arg))) {
            (_, [Some(a), Some(b), Some(c)]) if !wide => {
                let bits = op.eval(ty, [a as u64, b as u64, c as u64]);
                self.constant(op.result_type(ty), bits)
            }
            (Eq, [Some(a), Some(b), _]) if is_int => self.constant(Bool, (a == b).into()),
            (Select, [Some(0), ..]) => args[2],
            (Select, [Some(_), ..]) => args[1],
            (Add | Sub | Or | Xor | Shl | Shr, [_, Some(0), _]) if is_int => args[0],
            (And, [_, Some(0), _]) => args[1],
            (And, [_, Some(bits), _]) if bits == ty.mask().into() && !wide => args[0],
            (Max, [_, Some(0), _]) if is_int && !ty.is_signed() => args[0],
            (Mul, [_, Some(factor), _]) if is_int && factor.is_power_of_two() => {
                self.op_with(Shl, ty, args[0], factor.trailing_zeros().into())
            }
            _ => return None,
        };
        Some(folded)
    }

    /// The result, if the way in which the first operand was made gives a shorter one. These are
    /// the pairs that turning booleans into masks and back leaves.
    fn join_with_operand(&mut self, op: Op, ty: Type, [a, b, c]: [Reg; 3]) -> Option<Reg> {
        let constant = |reg| self.bits(reg).map(|bits| bits as u64);
        match op {
            Op::Not => Some(self.operands_of(a, op, ty)?[0]),
            Op::Select => {
                let [opposite, ..] = self.operands_of(a, Op::Not, Bool)?;
                Some(self.op(op, ty, &[opposite, c, b]))
            }
            Op::Xor => {
                let [source, first, _] = self.operands_of(a, op, ty)?;
                let flipped = constant(first)? ^ constant(b)?;
                Some(self.op_with(op, ty, source, flipped))
            }
            Op::Ne if ty.is_int() => {
                let [cond, yes, no] = self.operands_of(a, Op::Select, ty)?;
                let other = constant(b)?;
                (constant(yes)? != other && constant(no)? == other).then_some(cond)
            }
            _ => None,
        }
    }

    /// A 64-bit integer as a mask.
    pub fn mask_from(&mut self, src: Reg) -> Reg {
        if !self.has_wide_masks() {
            return src;
        }
        let dst = self.new_mask();
        self.push(Step::Move { dst, src });
        dst
    }

    /// The lanes of both masks. Masks have no bits past the last lane.
    pub fn both(&mut self, a: Reg, b: Reg) -> Reg {
        let all = self.all_lanes();
        if a == all || a == b {
            b
        } else if b == all {
            a
        } else {
            self.op(Op::And, U64, &[a, b])
        }
    }
}
