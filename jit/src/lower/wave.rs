//! Operations across the lanes of a wave: votes and shuffles. `fold` has the rest.

use super::Lowering;
use super::values::LoweredValue;
use crate::analysis::shape::Shape;
use crate::plan::*;
use wavejit_ir::{Op, Type, Type::*, Value, WaveOp};

/// The bits in each half of a wide mask.
const HALF_MASK_BITS: u64 = 64;

impl Lowering<'_> {
    pub fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> LoweredValue {
        match op {
            WaveOp::Ballot | WaveOp::BallotHigh | WaveOp::Any | WaveOp::All => {
                self.vote(op, args[0]).into()
            }
            WaveOp::InverseBallot => self.inverse_ballot(args[0]).into(),
            WaveOp::Shuffle => self.shuffle(ty, args[0], args[1]).into(),
            WaveOp::ReadFirst => self.read_first(ty, args[0]).into(),
            WaveOp::ReadLane => self.read_lane(ty, args[0], args[1]).into(),
            _ => self.fold(op, ty, args[0]),
        }
    }

    /// The operation and the constant that take a lane's number modulo the wave's size.
    fn modulo_wave_size(&self) -> (Op, u64) {
        let size = u64::from(self.variant.wave_size);
        if size.is_power_of_two() {
            (Op::And, size - 1)
        } else {
            (Op::Rem, size)
        }
    }

    fn vote(&mut self, op: WaveOp, flag: Value) -> Reg {
        let holds = self.mask_of(flag);
        let votes = self.b.both(self.mask, holds);
        match (op, self.b.has_wide_masks()) {
            (WaveOp::Any, _) => self.b.op_with(Op::Ne, U64, votes, 0),
            (WaveOp::All, _) => self.b.op(Op::Eq, U64, &[votes, self.mask]),
            (WaveOp::Ballot, false) => votes,
            (WaveOp::Ballot, true) => self.low_half(votes),
            (_, false) => self.b.constant(U64, 0),
            (_, true) => {
                let high = self.b.op_with(Op::Shr, U64, votes, HALF_MASK_BITS);
                self.low_half(high)
            }
        }
    }

    fn low_half(&mut self, src: Reg) -> Reg {
        let dst = self.b.new_reg(U64, Level::Wave);
        self.b.push(Step::Move { dst, src });
        dst
    }

    /// Each lane takes the bit with its own number, modulo 64.
    fn inverse_ballot(&mut self, bits: Value) -> Lanes {
        if self.shapes.shape(bits) != Shape::Uniform {
            let args = [self.lanes(bits), self.lane_ids()];
            let shifted = self.b.lane_op(Op::Shr, U64, &args);
            let low = self.b.lane_op(Op::ToU32, U64, &[shifted]);
            let bit = self.b.lane_op_with(Op::And, U32, low, 1);
            return self.b.lane_op_with(Op::Ne, U32, bit, 0);
        }

        let mut mask = self.b.mask_from(self.scalar(bits));
        if self.b.has_wide_masks() {
            let high = self.b.op_with(Op::Shl, U64, mask, HALF_MASK_BITS);
            mask = self.b.op(Op::Or, U64, &[mask, high]);
        }
        let all = self.b.all_lanes();
        Lanes::Bits(self.b.op(Op::And, U64, &[mask, all]))
    }

    pub fn read_first(&mut self, ty: Type, value: Value) -> Reg {
        let lanes = self.lowered(value).lanes.clone();
        self.in_first_lane(ty, lanes)
    }

    /// The value in the first active lane; in the last lane, if none is active.
    pub fn in_first_lane(&mut self, ty: Type, lanes: Lanes) -> Reg {
        let last = self.b.constant_mask(1 << (self.variant.lanes() - 1));
        let not_empty = self.b.op(Op::Or, U64, &[self.mask, last]);
        let mut lane = self.b.op(Op::Ctz, U64, &[not_empty]);

        // A value that steps through one run is worked out, with no trip through memory.
        if let Lanes::Runs(runs, stride @ 1..) = &lanes
            && let [start] = runs[..]
            && ty.is_int()
        {
            let ty = ty.unsigned();
            if ty == U32 {
                lane = self.b.op(Op::ToU32, U64, &[lane]);
            }
            let passed = self.b.op_with(Op::Mul, ty, lane, *stride);
            return self.b.op(Op::Add, ty, &[start, passed]);
        }

        let lanes = self.b.extractable(ty, lanes);
        self.b.extract(ty, &lanes, lane)
    }

    /// The value in the lane that the first active lane names, or 0 if that one is inactive.
    fn read_lane(&mut self, ty: Type, value: Value, source: Value) -> Reg {
        let (modulo, by) = self.modulo_wave_size();
        let lane = self.read_first(U32, source);
        let lane = self.b.op_with(modulo, U32, lane, by);
        let lane = self.b.op(Op::ToU64, U32, &[lane]);

        let value = self.lanes(value);
        let value = self.b.masked(ty, value, self.mask);
        let value = self.b.extractable(ty, value);
        self.b.extract(ty, &value, lane)
    }

    /// Each lane reads the lane that it names, and gets 0 if that one is inactive.
    fn shuffle(&mut self, ty: Type, value: Value, source: Value) -> Lanes {
        let value = self.lowered(value).lanes.clone();
        let value = self.b.masked(ty, value, self.mask);

        // Machine code shuffles EXEC in order to learn which sources are active, and often all are.
        if value.as_splat().is_some() && self.variant.lanes() == self.variant.wave_size {
            return value;
        }
        let src = self.b.stored(ty, value);

        if let Some(table) = self.tables.get(&source)
            && ty.bits() != 64
        {
            // Padding lanes read lane 0.
            let mut sources: Box<[u8]> = vec![0; self.variant.lanes() as usize].into();
            for (source, &lane) in sources.iter_mut().zip(table.iter()) {
                *source = (lane % u64::from(self.variant.wave_size)) as u8;
            }
            let dst = self.b.new_slot(ty);
            self.b.push(Step::Permute { dst, src, sources });
            return Lanes::Slot(dst);
        }

        let (modulo, by) = self.modulo_wave_size();
        let sources = self.lanes(source);
        let sources = self.b.lane_op_with(modulo, U32, sources, by);
        let sources = self.b.stored(U32, sources);
        let dst = self.b.new_slot(ty);
        self.b.push(Step::Shuffle { dst, src, sources });
        Lanes::Slot(dst)
    }
}
