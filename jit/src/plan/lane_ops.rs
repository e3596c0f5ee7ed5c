//! Appends lane operations to a plan, and shares them within a block.

use super::builder::Builder;
use super::scalar_ops::ScalarKey;
use super::*;
use smallvec::SmallVec;
use wavejit_ir::{Op, Type::*};

/// Each table takes room in every thread's context.
const MAX_TABLES: usize = 64;

/// What a slot holds. Two slots with one key would hold the same.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum LaneKey {
    Pure {
        op: Op,
        ty: Type,
        args: SmallVec<[Lanes; 2]>,
    },
    /// The bits of a mask, as a boolean in each lane.
    Mask(Reg),
}

impl Builder<'_> {
    pub fn lane_op(&mut self, op: Op, ty: Type, args: &[Lanes]) -> Lanes {
        // Spreading a mask over the lanes takes several instructions, so that is shared too.
        let mut operands = SmallVec::new();
        for arg in args {
            operands.push(match *arg {
                Lanes::Bits(mask) => self.shared_slot(LaneKey::Mask(mask)),
                _ => arg.clone(),
            });
        }
        let args = operands;
        self.shared_slot(LaneKey::Pure { op, ty, args })
    }

    /// `op` on a value and a constant.
    pub fn lane_op_with(&mut self, op: Op, ty: Type, a: Lanes, bits: u64) -> Lanes {
        let constant = self.splat(op.info().operands[1].resolve(ty), bits);
        self.lane_op(op, ty, &[a, constant])
    }

    /// A slot that holds `key`: one that already does, or a new one.
    fn shared_slot(&mut self, key: LaneKey) -> Lanes {
        if let Some(&known) = self.lanes_in_block.get(&key) {
            return Lanes::Slot(known);
        }
        let dst = match key {
            LaneKey::Pure { op, ty, ref args } => {
                let dst = self.new_slot(op.result_type(ty));
                let args = args.clone();
                self.push(Step::Lane(LaneOp::Pure { dst, op, ty, args }));
                dst
            }
            LaneKey::Mask(mask) => self.copy(Bool, Lanes::Bits(mask)),
        };
        self.lanes_in_block.insert(key, dst);
        Lanes::Slot(dst)
    }

    /// A slot that holds these constants from the start, while there is room for one.
    pub fn table(&mut self, lanes: Box<[u32]>) -> Option<Slot> {
        if let Some(&known) = self.tables.get(&lanes) {
            return Some(known);
        }
        if self.tables.len() == MAX_TABLES {
            return None;
        }

        let offset = self.plan.context_bytes;
        self.plan.context_bytes += lane_bytes(U32) * self.plan.variant.slot_lanes();
        let slot = self.input_slot(Home::Context(offset));
        self.tables.insert(lanes.clone(), slot);
        self.plan.tables.push(ConstantLanes { offset, lanes });
        Some(slot)
    }

    /// Combines the 32-bit values of all lanes by an operation in which order does not matter.
    pub fn reduce(&mut self, op: Op, ty: Type, identity: u64, src: Lanes) -> Reg {
        let src = self.stored(ty, src);
        let key = ScalarKey::Reduce { op, ty, src };
        self.shared_reg(key, RegInfo::new(ty, Level::Wave), |dst| {
            Step::Lane(LaneOp::Reduce {
                dst,
                op,
                ty,
                identity,
                src: Lanes::Slot(src),
            })
        })
    }

    pub fn address_of(&mut self, slot: Slot) -> Reg {
        let dst = self.new_reg(U64, Level::Wave);
        self.push(Step::Address { dst, slot });
        dst
    }

    /// The pattern of a gather or a scatter.
    pub fn indexed(&mut self, indices: Lanes, scale: u32) -> Pattern {
        let indices = self.stored(U32, indices);
        let table = Some(self.address_of(indices));
        Pattern::Indexed {
            indices,
            table,
            scale,
        }
    }

    /// A constant in every lane.
    pub fn splat(&mut self, ty: Type, bits: u64) -> Lanes {
        Lanes::splat(self.constant(ty, bits))
    }

    /// `value` in the lanes of `mask`, and 0 in the others.
    pub fn masked(&mut self, ty: Type, value: Lanes, mask: Reg) -> Lanes {
        if mask == self.all_lanes() {
            return value;
        }
        let zero = self.splat(ty, 0);
        self.lane_op(Op::Select, ty, &[Lanes::Bits(mask), value, zero])
    }

    /// A fresh slot that holds `value`.
    pub fn copy(&mut self, ty: Type, value: Lanes) -> Slot {
        let dst = self.new_slot(ty);
        self.push(Step::Lane(LaneOp::Move { dst, src: value }));
        dst
    }

    /// Some slot that holds `value`.
    pub fn stored(&mut self, ty: Type, value: Lanes) -> Slot {
        match value {
            Lanes::Slot(slot) => slot,
            _ => self.copy(ty, value),
        }
    }

    /// `value` in a form that [`Self::extract`] takes: one scalar, or a slot.
    pub fn extractable(&mut self, ty: Type, value: Lanes) -> Lanes {
        if value.as_splat().is_some() {
            return value;
        }
        Lanes::Slot(self.stored(ty, value))
    }

    /// The value in one lane.
    pub fn extract(&mut self, ty: Type, value: &Lanes, lane: Reg) -> Reg {
        let &Lanes::Slot(slot) = value else {
            return value.regs()[0];
        };
        let dst = self.new_reg(ty, Level::Wave);
        self.push(Step::Extract { dst, slot, lane });
        dst
    }
}
