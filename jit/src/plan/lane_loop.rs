//! Scalar loops that serve the lanes of a mask one at a time, in order.

use super::builder::Builder;
use super::*;
use wavejit_ir::{Op, Type::*};

/// A loop whose body is being built.
#[derive(Clone, Copy)]
pub struct LaneLoop {
    /// The number of this round's lane.
    pub lane: Reg,
    /// The lanes that have not had their turn, unless the loop simply counts through all of them.
    waiting: Option<Reg>,
    head: BlockId,
    /// The position of `head` in program order.
    start: usize,
}

/// The addresses of an access whose lanes are served one at a time.
pub struct LaneAddresses {
    pointer: Pointer,
    pattern: Pattern,
    /// For each run, the address from which its lanes' offsets count.
    bases: Runs,
}

impl Builder<'_> {
    /// The body runs at least once, so the mask must not be empty.
    pub fn begin_lanes(&mut self, mask: Reg) -> LaneLoop {
        let counts = mask == self.all_lanes();
        let (state, first) = if counts {
            (self.new_reg(U64, Level::Wave), self.constant(U64, 0))
        } else {
            (self.new_mask(), mask)
        };
        self.assign(state, first);

        let (head, start) = self.open_loop();
        let (lane, waiting) = if counts {
            (state, None)
        } else {
            (self.op(Op::Ctz, U64, &[state]), Some(state))
        };
        LaneLoop {
            lane,
            waiting,
            head,
            start,
        }
    }

    pub fn end_lanes(&mut self, lanes: LaneLoop) {
        let goes_on = if let Some(waiting) = lanes.waiting {
            // `x & (x - 1)` clears the lowest bit.
            let below = self.op_with(Op::Sub, U64, waiting, 1);
            let rest = self.op(Op::And, U64, &[waiting, below]);
            self.assign(waiting, rest);
            rest
        } else {
            let next = self.op_with(Op::Add, U64, lanes.lane, 1);
            let goes_on = self.op_with(Op::Ne, U64, next, self.plan.variant.lanes().into());
            self.assign(lanes.lane, next);
            goes_on
        };

        let after = self.new_block();
        self.end(Exit::Branch(goes_on, lanes.head, after));
        self.close_loop(lanes.start);
        self.start(after);
    }

    pub fn for_each_lane(&mut self, mask: Reg, body: impl FnOnce(&mut Self, Reg)) {
        let lanes = self.begin_lanes(mask);
        body(self, lanes.lane);
        self.end_lanes(lanes);
    }

    /// Does the part of [`Self::lane_pointer`] that can be done before the loop.
    pub fn lane_addresses(&mut self, pointer: &Pointer, pattern: Pattern) -> LaneAddresses {
        let mut bases = pointer.runs.clone();
        if let Pattern::Strided(stride) = pattern {
            // Each base becomes the address that lane 0 would have if it were in that run.
            let run_bytes = u64::from(self.plan.variant.run_lanes()) * u64::from(stride);
            for (run, base) in bases.iter_mut().enumerate() {
                *base = self.op_with(Op::Sub, U64, *base, run as u64 * run_bytes);
            }
        }
        LaneAddresses {
            pointer: pointer.clone(),
            pattern,
            bases,
        }
    }

    /// The address of one lane's element. A broadcast must have one pointer for the whole wave.
    pub fn lane_pointer(&mut self, addresses: &LaneAddresses, lane: Reg) -> Pointer {
        let mut base = addresses.bases[0];
        let offset = match addresses.pattern {
            Pattern::Broadcast => self.constant(U64, 0),
            Pattern::Strided(stride) => {
                let run_lanes = u64::from(self.plan.variant.run_lanes());
                for (run, &later) in addresses.bases.iter().enumerate().skip(1) {
                    let is_earlier = self.op_with(Op::Lt, U64, lane, run as u64 * run_lanes);
                    base = self.op(Op::Select, U64, &[is_earlier, base, later]);
                }
                self.op_with(Op::Mul, U64, lane, stride.into())
            }
            Pattern::Indexed { indices, scale, .. } => {
                let index = self.extract(U32, &Lanes::Slot(indices), lane);
                let index = self.op(Op::ToU64, U32, &[index]);
                self.op_with(Op::Mul, U64, index, scale.into())
            }
        };
        let address = self.op(Op::Add, U64, &[base, offset]);

        let mut origin = addresses.pointer.origin;
        if let Origin::Checked { lane: served, .. } = &mut origin {
            *served = Some(lane);
        }
        Pointer::new(address, addresses.pointer.offset, origin)
    }
}
