//! The loop over a workgroup's waves, and barriers.
//!
//! A barrier ends a *segment*: the wave notes in its frame which segment comes next, and the next
//! wave runs. When the last wave has had its turn and some wave waits, another round starts.
//!
//! ```text
//! round:      frame = the first; nobody waits
//! dispatch:   go to the segment that the frame names
//!             ... the kernel: each barrier, and its end, go to next_wave ...
//! next_wave:  frame = the next; if there is one, go to dispatch
//!             if some wave waits, go to round
//! ```

use super::Lowering;
use crate::context::{self, frame};
use crate::plan::builder::Builder;
use crate::plan::{BlockId, Exit, Lanes, Level, Reg, Service, first_lanes};
use wavejit_ir::{Barrier, InstKind, Kernel, Op, Type::*};

/// The segment with which a wave starts, as the runner sets it.
const FIRST_SEGMENT: usize = 0;
/// The segment of a wave that has ended. It leads straight to the next wave.
const ENDED: usize = 1;
/// What [`Driver::waiting`] holds when no wave waits.
const NOBODY: u64 = u64::MAX;

pub struct Driver {
    /// Where each segment starts.
    segments: Vec<BlockId>,
    /// The first barrier that a wave of this round waited at: its `Loc` in the low half, and its
    /// identity in the high half. Machine code's barriers have none, so theirs is 0.
    waiting: Reg,
    /// The lanes of the running wave that have returned.
    returned: Reg,
    /// The lanes that the wave started with.
    live: Reg,
    /// Whether some barrier has an identity, so that waves can wait at different ones.
    has_whole_barrier: bool,
}

impl Driver {
    pub fn new(b: &mut Builder, kernel: &Kernel) -> Self {
        let variant = b.plan.variant;
        let live = if variant.full_waves || kernel.whole_waves {
            b.constant_mask(first_lanes(variant.wave_size))
        } else {
            b.frame_field(frame::LIVE, U64)
        };
        let mut has_whole_barrier = false;
        kernel.body.each_inst(&mut |inst| {
            has_whole_barrier |= inst.kind == InstKind::Barrier(Barrier::Whole);
        });
        Self {
            segments: vec![b.new_block(), b.new_block()],
            waiting: b.new_reg(U64, Level::Driver),
            returned: b.new_mask(),
            live,
            has_whole_barrier,
        }
    }

    fn next_wave(&self) -> BlockId {
        self.segments[ENDED]
    }
}

impl Lowering<'_> {
    /// Lowers the kernel, inside the loop over the waves.
    pub fn workgroup(&mut self) {
        let round = self.b.continue_in_new_block();
        let frames = self.b.field(context::FRAMES, U64, Level::Driver);
        self.b.assign(Reg::FRAME, frames);
        let nobody = self.b.constant(U64, NOBODY);
        self.b.assign(self.driver.waiting, nobody);

        let dispatch = self.b.continue_in_new_block();
        self.b.end(Exit::Jump(self.driver.segments[FIRST_SEGMENT]));
        self.one_wave();

        // Only now is it known whether there are segments to choose between.
        let has_segments = self.b.plan.has_segments();
        if has_segments {
            self.set_segment(ENDED);
            let segment = self.b.frame_field(frame::SEGMENT, U32);
            let segments = self.driver.segments.clone();
            self.b.plan.block_mut(dispatch).exit = Exit::Switch(segment, segments);
        }
        self.b.end(Exit::Jump(self.driver.next_wave()));

        self.b.start(self.driver.next_wave());
        let next = self.b.op(Op::Add, U64, &[Reg::FRAME, Reg::FRAME_BYTES]);
        self.b.assign(Reg::FRAME, next);
        let end = self.b.field(context::FRAMES_END, U64, Level::Driver);
        let was_last = self.b.op(Op::Eq, U64, &[Reg::FRAME, end]);
        self.b.continue_if(was_last, dispatch);

        if has_segments {
            let is_done = self.b.op(Op::Eq, U64, &[self.driver.waiting, nobody]);
            self.b.continue_if(is_done, round);
        }
        self.b.end(Exit::Return);
    }

    /// Lowers the kernel's body, and starts the block that a wave reaches when it has ended.
    fn one_wave(&mut self) {
        self.b.start(self.driver.segments[FIRST_SEGMENT]);
        let none = self.b.constant_mask(0);
        self.b.assign(self.driver.returned, none);

        let ended = self.b.new_block();
        self.mask = self.driver.live;
        self.idle = ended;
        self.region(&self.kernel.body);
        self.b.start(ended);
    }

    fn set_segment(&mut self, segment: usize) {
        let field = self.b.frame_field(frame::SEGMENT, U32);
        let segment = self.b.constant(U32, segment as u64);
        self.b.assign(field, segment);
    }

    /// The active lanes return.
    pub fn leave_kernel(&mut self) {
        let returned = self.b.op(Op::Or, U64, &[self.driver.returned, self.mask]);
        self.b.assign(self.driver.returned, returned);
        self.b.end(Exit::Jump(self.idle));
    }

    pub fn barrier(&mut self, barrier: Barrier) {
        let segment = self.driver.segments.len();
        let identity = match barrier {
            Barrier::Arrive => return,
            Barrier::Wait => 0,
            Barrier::Whole => {
                self.require_all_lanes();
                segment as u64
            }
        };

        let mut waiting = self.b.constant(U64, identity << 32 | u64::from(self.loc.0));
        if self.driver.has_whole_barrier {
            waiting = self.meet_earlier_waves(identity, waiting);
        }
        self.b.assign(self.driver.waiting, waiting);
        self.set_segment(segment);
        self.b.end(Exit::Jump(self.driver.next_wave()));

        let resume = self.b.new_block();
        self.b.start(resume).resumes = true;
        self.driver.segments.push(resume);
    }

    /// Faults unless every lane is here or has returned.
    fn require_all_lanes(&mut self) {
        if self.mask == self.driver.live {
            return;
        }
        let present = self.b.op(Op::Or, U64, &[self.mask, self.driver.returned]);
        let missing = self.b.op(Op::Xor, U64, &[present, self.driver.live]);
        let is_whole = self.b.op_with(Op::Eq, U64, missing, 0);

        let mut call = self.call(Some(is_whole), Service::MaskedAtBarrier, Vec::new());
        call.mask = missing;
        self.push_call(call, None);
    }

    /// Faults if an earlier wave of this round waits at a barrier of another identity. Gives the
    /// round's first barrier, which is `here` if no wave waits yet.
    fn meet_earlier_waves(&mut self, identity: u64, here: Reg) -> Reg {
        let waiting = self.driver.waiting;
        let is_first = self.b.op_with(Op::Eq, U64, waiting, NOBODY);
        let their_identity = self.b.op_with(Op::Shr, U64, waiting, 32);
        let is_same = self.b.op_with(Op::Eq, U64, their_identity, identity);
        let agrees = self.b.op(Op::Or, Bool, &[is_first, is_same]);

        let operands = vec![Lanes::splat(waiting)];
        let mut call = self.call(Some(agrees), Service::DifferentBarrier, operands);
        call.mask = self.driver.live;
        self.push_call(call, None);
        self.b.op(Op::Select, U64, &[is_first, here, waiting])
    }
}
