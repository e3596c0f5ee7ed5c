//! Operations across the lanes of a wave.

use super::Lowering;
use super::values::Held;
use crate::analysis::shape::Shape;
use crate::plan::*;
use wavejit_ir::{Cell, Op, Type, Type::*, Value, WaveOp};

impl Lowering<'_> {
    pub fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Held {
        match op {
            WaveOp::Ballot | WaveOp::BallotHigh | WaveOp::Any | WaveOp::All => {
                self.vote(op, args[0]).into()
            }
            WaveOp::InverseBallot => self.inverse_ballot(args[0]).into(),
            WaveOp::Shuffle => self.shuffle(ty, args[0], args[1]).into(),
            WaveOp::ReadFirst => self.read_first(ty, args[0]).into(),
            WaveOp::ReadLane => {
                let lane = self.read_first(U32, args[1]);
                let lane =
                    self.modulo_wave_size(|lowering, op, by| lowering.b.op_with(op, U32, lane, by));
                let lane = self.b.op(Op::ToU64, U32, &[lane]);
                let value = self.lanes(args[0]);
                let value = self.b.masked(ty, value, self.mask);
                let value = self.b.extractable(ty, value);
                self.b.extract(ty, &value, lane).into()
            }
            _ => self.fold(op, ty, args[0]),
        }
    }

    fn modulo_wave_size<T>(&mut self, apply: impl FnOnce(&mut Self, Op, u64) -> T) -> T {
        let size = u64::from(self.variant.wave_size);
        if size.is_power_of_two() {
            apply(self, Op::And, size - 1)
        } else {
            apply(self, Op::Rem, size)
        }
    }

    fn vote(&mut self, op: WaveOp, flag: Value) -> Reg {
        let holds = self.mask_of(flag);
        let votes = self.b.both(self.mask, holds);
        match op {
            WaveOp::Any => self.b.op_with(Op::Ne, U64, votes, 0),
            WaveOp::All => self.b.op(Op::Eq, U64, &[votes, self.mask]),
            _ if self.b.has_wide_masks() => {
                let half = self.b.op_with(
                    Op::Shr,
                    U64,
                    votes,
                    if op == WaveOp::Ballot { 0 } else { 64 },
                );
                let dst = self.b.new_reg(U64, Level::Wave);
                self.b.push(Step::Move { dst, src: half });
                dst
            }
            WaveOp::Ballot => votes,
            _ => self.b.constant(U64, 0),
        }
    }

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
            let high = self.b.op_with(Op::Shl, U64, mask, 64);
            mask = self.b.op(Op::Or, U64, &[mask, high]);
        }
        let all = self.b.all_lanes();
        Lanes::Bits(self.b.op(Op::And, U64, &[mask, all]))
    }

    pub fn read_first(&mut self, ty: Type, value: Value) -> Reg {
        let lanes = self.held(value).lanes.clone();
        self.in_first_lane(ty, lanes)
    }

    /// The value in the first active lane; in some lane, if none is active.
    pub fn in_first_lane(&mut self, ty: Type, lanes: Lanes) -> Reg {
        let lanes = self.b.extractable(ty, lanes);
        let last = self.b.constant_mask(1 << (self.variant.lanes() - 1));
        let not_empty = self.b.op(Op::Or, U64, &[self.mask, last]);
        let lane = self.b.op(Op::Ctz, U64, &[not_empty]);
        self.b.extract(ty, &lanes, lane)
    }

    fn shuffle(&mut self, ty: Type, value: Value, source: Value) -> Lanes {
        let (table, size) = (self.tables.get(&source), u64::from(self.variant.wave_size));
        let value = self.held(value).lanes.clone();
        let value = self.b.masked(ty, value, self.mask);
        let slot = self.b.stored(ty, value);
        let cell = if ty.bits() == 64 {
            Cell::U64
        } else {
            Cell::U32
        };
        if let Some(table) = table.filter(|_| cell == Cell::U32) {
            let padding = std::iter::repeat(0);
            let sources = table
                .iter()
                .map(|lane| (lane % size) as u8)
                .chain(padding)
                .take(self.variant.lanes() as usize);
            return self.permute(slot, sources.collect());
        }
        let source = self.lanes(source);
        let indices =
            self.modulo_wave_size(|lowering, op, by| lowering.b.lane_op_with(op, U32, source, by));
        let (pattern, address) = (
            self.b.indexed(indices, cell.size()),
            self.b.address_of(slot),
        );
        self.load_from_slot(slot, Runs::from_slice(&[address]), cell, pattern)
    }

    fn load_from_slot(&mut self, slot: Slot, runs: Runs, cell: Cell, pattern: Pattern) -> Lanes {
        let (dst, from) = (
            self.b.new_slot(cell.value_type()),
            Pointer {
                runs,
                offset: 0,
                space: None,
                via: Some(slot),
            },
        );
        self.b.push(Step::Lane(LaneOp::Load {
            dst,
            cell,
            from,
            pattern,
        }));
        Lanes::Slot(dst)
    }

    /// A shuffle whose pattern is known.
    fn permute(&mut self, src: Slot, sources: Box<[u8]>) -> Lanes {
        // When each half of the wave reads one lane, as in a matrix product, the stretch need not end.
        let (halves, runs) = (sources.chunks(sources.len() / 2), self.variant.runs());
        if sources.len().is_multiple_of(8)
            && runs.is_power_of_two()
            && halves
                .clone()
                .all(|half| half.iter().all(|&lane| lane == half[0]))
        {
            let address = self.b.address_of(src);
            let runs = halves
                .map(|half| {
                    self.b
                        .op_with(Op::Add, U64, address, 4 * u64::from(half[0]))
                })
                .collect();
            return self.load_from_slot(src, runs, Cell::U32, Pattern::Broadcast);
        }
        let dst = self.b.new_slot(U32);
        self.b.push(Step::Permute { dst, src, sources });
        Lanes::Slot(dst)
    }

    /// Reductions and prefix sums. Those whose order matters, as in a sum of floats, go lane by lane.
    fn fold(&mut self, op: WaveOp, ty: Type, value: Value) -> Held {
        let (step, start) = op
            .fold(ty)
            .expect("every other wave operation has its own lowering");
        let mut value = self.lanes(value);
        let is_prefix = matches!(op, WaveOp::PrefixSum | WaveOp::PrefixSumInclusive);
        if !is_prefix && ty.bits() == 32 && (ty.is_int() || step != Op::Add) {
            if self.mask != self.b.all_lanes() {
                let choice = [Lanes::Bits(self.mask), value, self.b.splat(ty, start)];
                value = self.b.lane_op(Op::Select, ty, &choice);
            }
            return self.b.reduce(step, ty, start, value).into();
        }
        let value = self.b.extractable(ty, value);
        let (total, start, slot) = (
            self.b.new_reg(ty, Level::Wave),
            self.b.constant(ty, start),
            self.b.new_slot(ty),
        );
        self.b.assign(total, start);
        self.b.push(Step::Declare(slot));
        self.b.for_each_lane(self.mask, |b, lane| {
            let element = b.extract(ty, &value, lane);
            let next = b.op(step, ty, &[total, element]);
            b.push(Step::Insert {
                slot,
                lane,
                src: if op == WaveOp::PrefixSum { total } else { next },
            });
            b.assign(total, next);
        });
        if is_prefix {
            Lanes::Slot(slot).into()
        } else {
            total.into()
        }
    }
}
