//! Scalar loops over the lanes of a mask, in order.

use super::builder::Builder;
use super::{BlockId, Exit, Level, Reg};
use wavejit_ir::{Op, Type::U64};

/// A loop whose body is being built.
#[derive(Clone, Copy)]
pub struct LaneLoop {
    /// The number of this round's lane.
    pub lane: Reg,
    /// The lanes that have not had their turn, unless the loop simply counts through all of them.
    left: Option<Reg>,
    head: (BlockId, usize),
}

impl Builder<'_> {
    /// The mask must not be empty.
    pub fn begin_lanes(&mut self, mask: Reg) -> LaneLoop {
        if mask == self.all_lanes() {
            let (lane, zero) = (self.new_reg(U64, Level::Wave), self.constant(U64, 0));
            self.assign(lane, zero);
            return LaneLoop {
                lane,
                left: None,
                head: self.open_loop(),
            };
        }
        let left = self.new_mask();
        self.assign(left, mask);
        let head = self.open_loop();
        LaneLoop {
            lane: self.op(Op::Ctz, U64, &[left]),
            left: Some(left),
            head,
        }
    }

    pub fn end_lanes(
        &mut self,
        LaneLoop {
            lane,
            left,
            head: (head, start),
        }: LaneLoop,
    ) {
        let (state, next, goes_on) = if let Some(left) = left {
            let below = self.op_with(Op::Sub, U64, left, 1);
            let rest = self.op(Op::And, U64, &[left, below]);
            (left, rest, rest)
        } else {
            let next = self.op_with(Op::Add, U64, lane, 1);
            (
                lane,
                next,
                self.op_with(Op::Ne, U64, next, self.plan.variant.lanes().into()),
            )
        };
        self.assign(state, next);
        let after = self.new_block();
        self.end(Exit::Branch(goes_on, head, after));
        self.close_loop(start);
        self.start(after);
    }

    pub fn for_each_lane(&mut self, mask: Reg, body: impl FnOnce(&mut Self, Reg)) {
        let lanes = self.begin_lanes(mask);
        body(self, lanes.lane);
        self.end_lanes(lanes);
    }
}
