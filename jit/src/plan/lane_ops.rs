//! Appends lane operations to a plan, and shares them within a block.

use super::builder::{Builder, Key};
use super::*;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Type::*};

/// Each table takes room in every thread's context.
const MAX_TABLES: usize = 64;

/// An operation, or none for a copy, and its operands.
pub(super) type LaneKey = (Option<(Op, Type)>, SmallVec<[Lanes; 2]>);

impl Builder<'_> {
    pub fn lane_op(&mut self, op: Op, ty: Type, args: &[Lanes]) -> Lanes {
        let spread = |arg: &Lanes| match arg {
            Lanes::Bits(_) => self.shared_lanes(None, smallvec![arg.clone()]),
            _ => arg.clone(),
        };
        let args = args.iter().map(spread).collect();
        self.shared_lanes(Some((op, ty)), args)
    }

    /// The result of an operation, or a copy if there is none, made once per block.
    fn shared_lanes(&mut self, operation: Option<(Op, Type)>, args: SmallVec<[Lanes; 2]>) -> Lanes {
        let key = (operation, args);
        if let Some(&known) = self.lanes_in_block.get(&key) {
            return Lanes::Slot(known);
        }
        let dst = self.new_slot(operation.map_or(Bool, |(op, ty)| op.result_type(ty)));
        self.push(Step::Lane(match operation {
            Some((op, ty)) => LaneOp::Pure {
                dst,
                op,
                ty,
                args: key.1.clone(),
            },
            None => LaneOp::Move {
                dst,
                src: key.1[0].clone(),
            },
        }));
        self.lanes_in_block.insert(key, dst);
        Lanes::Slot(dst)
    }

    /// A slot that holds these constants from the start, while there is room for one.
    pub fn table(&mut self, lanes: Box<[u32]>) -> Option<Slot> {
        if self.tables.len() < MAX_TABLES && !self.tables.contains_key(&lanes) {
            let (slot, offset) = (self.new_slot(U32), self.plan.context_bytes);
            self.plan.slots[slot.0 as usize].home = Home::Context(offset);
            self.plan.context_bytes += 4 * self.plan.variant.lanes();
            self.plan.tables.push((offset, lanes.clone()));
            self.tables.insert(lanes.clone(), slot);
        }
        self.tables.get(&lanes).copied()
    }

    /// Combines the 32-bit values of all lanes by an operation for which their order does not matter.
    pub fn reduce(&mut self, op: Op, ty: Type, identity: u64, src: Lanes) -> Reg {
        let slot = self.stored(ty, src);
        let info = RegInfo {
            ty,
            wide: false,
            level: Level::Wave,
            home: Home::Local,
        };
        self.derive(Key::Reduce(op, ty, slot), info, |dst| {
            Step::Lane(LaneOp::Reduce {
                dst,
                op,
                ty,
                identity,
                src: Lanes::Slot(slot),
            })
        })
    }

    pub fn address_of(&mut self, slot: Slot) -> Reg {
        let dst = self.new_reg(U64, Level::Wave);
        self.push(Step::Address { dst, slot });
        dst
    }

    /// The pattern of a load that takes its indices from `indices`.
    pub fn indexed(&mut self, indices: Lanes, scale: u32) -> Pattern {
        let indices = self.stored(U32, indices);
        Pattern::Indexed {
            indices,
            table: self.address_of(indices),
            scale,
        }
    }

    pub fn lane_op_with(&mut self, op: Op, ty: Type, a: Lanes, bits: u64) -> Lanes {
        let constant = self.splat(op.info().operands[1].resolve(ty), bits);
        self.lane_op(op, ty, &[a, constant])
    }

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
        if let Lanes::Slot(slot) = value {
            slot
        } else {
            self.copy(ty, value)
        }
    }

    /// The value in one lane. Anything but one scalar must be in a slot.
    pub fn extract(&mut self, ty: Type, value: &Lanes, lane: Reg) -> Reg {
        let &Lanes::Slot(slot) = value else {
            return value.regs()[0];
        };
        let dst = self.new_reg(ty, Level::Wave);
        self.push(Step::Extract { dst, slot, lane });
        dst
    }

    /// `value` in a form that [`Self::extract`] takes.
    pub fn extractable(&mut self, ty: Type, value: Lanes) -> Lanes {
        if matches!(&value, Lanes::Runs(runs, 0) if runs.len() == 1) {
            value
        } else {
            Lanes::Slot(self.stored(ty, value))
        }
    }
}
