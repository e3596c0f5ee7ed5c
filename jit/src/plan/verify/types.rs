//! The rule that operands have the sizes that their steps expect.
//!
//! A plan's values are bits, which each step takes as the type that it names, so only sizes have
//! to agree. A wide mask counts as a 64-bit value.

use super::{Verdict, Verifier, require};
use crate::plan::*;
use wavejit_ir::{Type, Type::*};

const MISMATCH: &str = "an operand or a result has the wrong type";

impl Verifier<'_> {
    fn is_reg(&self, reg: Reg, ty: Type) -> bool {
        self.plan.reg(reg).ty.bits() == ty.bits()
    }

    fn is_slot(&self, slot: Slot, ty: Type) -> bool {
        self.plan.slot(slot).size == lane_bytes(ty)
    }

    fn is_mask(&self, reg: Reg) -> bool {
        let is_wide = self.plan.variant.lanes() > u64::BITS;
        self.is_reg(reg, U64) && self.plan.reg(reg).wide == is_wide
    }

    /// Whether the registers divide the wave into whole vectors.
    fn are_runs(&self, runs: &[Reg], ty: Type) -> bool {
        let variant = &self.plan.variant;
        let vectors = variant.lanes() / variant.capabilities.vector_lanes;
        vectors.is_multiple_of(runs.len() as u32) && runs.iter().all(|&reg| self.is_reg(reg, ty))
    }

    fn are_lanes(&self, lanes: &Lanes, ty: Type) -> bool {
        match lanes {
            Lanes::Slot(slot) => self.is_slot(*slot, ty),
            Lanes::Runs(runs, _) => self.are_runs(runs, ty),
            Lanes::Bits(mask) => ty == Bool && self.is_mask(*mask),
        }
    }

    fn is_scalar_pointer(&self, pointer: &Pointer) -> bool {
        pointer.runs.len() == 1 && self.is_reg(pointer.runs[0], U64)
    }

    fn is_access(&self, access: &LaneAccess) -> bool {
        let has_indices = match access.pattern {
            Pattern::Indexed { indices, table, .. } => {
                self.is_slot(indices, U32) && table.is_none_or(|table| self.is_reg(table, U64))
            }
            Pattern::Strided(_) | Pattern::Broadcast => true,
        };
        has_indices
            && self.are_runs(&access.pointer.runs, U64)
            && access.mask.is_none_or(|mask| self.is_mask(mask))
    }

    fn is_matrix(&self, matrix: &MatrixStep) -> bool {
        let mut slots = matrix.operands().chain(matrix.results.iter().copied());
        matrix.has_its_slots() && slots.all(|slot| self.is_slot(slot, U32))
    }

    /// A routine checks its own addresses, but trusts the sizes of its slots.
    fn suits_routine(&self, call: &Call, access: &ExactAccess) -> bool {
        let [base, indices @ Lanes::Slot(_), stored @ ..] = &call.operands[..] else {
            return false;
        };
        let outputs = call.output.into_iter().chain(call.second_output);
        let values: Vec<_> = stored
            .iter()
            .cloned()
            .chain(outputs.map(Lanes::Slot))
            .collect();
        let value_type = if access.size() < 8 { U32 } else { U64 };

        base.as_splat().is_some()
            && self.are_lanes(indices, access.address.index_type)
            && values.len() as u32 == access.size().div_ceil(8)
            && values
                .iter()
                .all(|value| matches!(*value, Lanes::Slot(slot) if self.is_slot(slot, value_type)))
    }

    pub(super) fn types(&self, step: &Step) -> Verdict {
        let size = |slot: Slot| self.plan.slot(slot).size;
        let agree = match *step {
            Step::Pure { dst, op, ty, args } => {
                let mut operands = op.info().operands.iter().zip(args);
                self.is_reg(dst, op.result_type(ty))
                    && operands.all(|(operand, arg)| self.is_reg(arg, operand.resolve(ty)))
            }
            Step::Move { dst, src } => self.is_reg(dst, self.plan.reg(src).ty),
            Step::Load {
                dst: value,
                cell,
                from: ref pointer,
            }
            | Step::Store {
                src: value,
                cell,
                to: ref pointer,
            }
            | Step::Atomic {
                dst: value,
                cell,
                at: ref pointer,
                ..
            } => self.is_reg(value, cell.value_type()) && self.is_scalar_pointer(pointer),
            Step::Extract {
                dst: value,
                slot,
                lane,
            }
            | Step::Insert {
                src: value,
                slot,
                lane,
            } => self.is_slot(slot, self.plan.reg(value).ty) && self.is_reg(lane, U64),
            Step::Address { dst, .. } => self.is_reg(dst, U64),
            Step::Shuffle { dst, src, sources } => {
                size(dst) == size(src) && self.is_slot(sources, U32)
            }
            Step::Permute { dst, src, .. } => self.is_slot(dst, U32) && self.is_slot(src, U32),
            Step::Matrix(ref matrix) => self.is_matrix(matrix),
            Step::Call(ref call) => {
                if let Service::Matrix(matrix) = &call.service {
                    require(self.is_matrix(matrix), MISMATCH)?;
                }
                if let Service::Access(access) = &call.service
                    && access.by_routine.is_some()
                {
                    require(self.suits_routine(call, access), MISMATCH)?;
                }
                self.is_mask(call.mask) && call.unless.is_none_or(|flag| self.is_reg(flag, Bool))
            }
            Step::Fence | Step::Declare(_) => true,
            Step::Lane(_) | Step::Stretch(_) => {
                step.lane_ops().iter().all(|op| self.lane_types_agree(op))
            }
        };
        require(agree, MISMATCH)
    }

    fn lane_types_agree(&self, lane_op: &LaneOp) -> bool {
        match lane_op {
            LaneOp::Pure { dst, op, ty, args } => {
                let mut operands = op.info().operands.iter().zip(args);
                args.len() == op.info().operands.len()
                    && self.is_slot(*dst, op.result_type(*ty))
                    && operands.all(|(operand, arg)| self.are_lanes(arg, operand.resolve(*ty)))
            }
            LaneOp::Move { dst, src } => [Bool, U32, U64]
                .into_iter()
                .any(|ty| self.is_slot(*dst, ty) && self.are_lanes(src, ty)),
            LaneOp::Load { dst, from } => {
                self.is_access(from) && self.is_slot(*dst, from.cell.value_type())
            }
            LaneOp::WideLoad { dsts, from } => {
                let fits = |&dst: &Slot| self.is_slot(dst, from.cell.value_type());
                self.is_access(from) && dsts.iter().all(fits)
            }
            LaneOp::Store { to, .. } | LaneOp::WideStore { to, .. } => {
                let fits = |src| self.are_lanes(src, to.cell.value_type());
                self.is_access(to) && lane_op.operands().iter().all(fits)
            }
            LaneOp::Ballot { dst, src } => self.is_mask(*dst) && self.is_slot(*src, Bool),
            LaneOp::Reduce { dst, src, .. } => self.is_reg(*dst, U32) && self.are_lanes(src, U32),
        }
    }
}
