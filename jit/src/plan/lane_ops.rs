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
        self.plan.context_bytes += lane_bytes(U32) * self.plan.variant.lanes();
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
        let table = self.address_of(indices);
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

    /// Appends a load or a store, or widens the one before it if this one moves the next dword.
    pub fn push_access(&mut self, op: LaneOp) {
        // Only scalar arithmetic may lie between the two, since the earlier one moves down.
        let steps = &mut self.plan.blocks[self.current.0 as usize].steps;
        let is_arithmetic = |step: &Step| matches!(step, Step::Pure { .. });
        if let Some(position) = steps.iter().rposition(|step| !is_arithmetic(step))
            && let Step::Lane(earlier) = &steps[position]
            && let Some(wide) = widened(earlier, &op, &mut self.plan.checks)
        {
            steps.remove(position);
            steps.push(Step::Lane(wide));
        } else {
            steps.push(Step::Lane(op));
        }
    }
}

/// One access that does the work of two, if each lane's dword in `next` follows its last in
/// `earlier` and ranges prove both. The earlier one's check is widened to vouch for it.
fn widened(earlier: &LaneOp, next: &LaneOp, checks: &mut [Check]) -> Option<LaneOp> {
    const DWORD: u32 = 4;
    let (first, last) = (earlier.access()?, next.access()?);
    let (Origin::Checked { check, .. }, Origin::Checked { check: own, .. }) =
        (first.pointer.origin, last.pointer.origin)
    else {
        return None;
    };
    let Pattern::Strided(stride) = first.pattern else {
        return None;
    };

    let is_proven = |id: CheckId| matches!(checks[id.0 as usize].evidence, Evidence::Range { .. });
    let size = checks[check.0 as usize].size;
    let follows = is_proven(check)
        && is_proven(own)
        && first.cell.size() == DWORD
        && (first.cell, first.pattern, first.mask) == (last.cell, last.pattern, last.mask)
        && first.pointer.space() == last.pointer.space()
        && first.pointer.runs == last.pointer.runs
        && first.pointer.offset + size as i32 == last.pointer.offset
        && size + DWORD <= stride;
    if !follows {
        return None;
    }

    let access = first.clone();
    let wide = match (earlier, next) {
        (LaneOp::Load { dst: before, .. }, LaneOp::Load { dst, .. }) => LaneOp::WideLoad {
            dsts: vec![*before, *dst],
            from: access,
        },
        (LaneOp::WideLoad { dsts, .. }, LaneOp::Load { dst, .. }) => LaneOp::WideLoad {
            dsts: [&dsts[..], &[*dst]].concat(),
            from: access,
        },
        (LaneOp::Store { .. } | LaneOp::WideStore { .. }, LaneOp::Store { .. }) => {
            let srcs = [earlier.operands(), next.operands()].concat();
            LaneOp::WideStore { to: access, srcs }
        }
        _ => return None,
    };

    // The later check has proved that the last dword fits, so all before it do.
    let Evidence::Range { greatest, len } = checks[own.0 as usize].evidence else {
        return None;
    };
    let greatest = greatest.checked_sub(size.into())?;
    checks[check.0 as usize].evidence = Evidence::Range { greatest, len };
    checks[check.0 as usize].size += DWORD;
    Some(wide)
}
