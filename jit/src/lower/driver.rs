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
//!
//! A yield ends a segment too, but the round is then not over. After the last wave the code
//! returns, so that other workgroups can run. When it is called again it goes on with that round,
//! and passes over every wave that did not yield.

use super::Lowering;
use crate::context::{self, frame, pause};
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
    /// The field [`pause::yielded`], if the kernel yields.
    yielded: Option<Reg>,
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

        // If the code can return in the middle of a round, what it knows of the round is in the context.
        let yields = kernel.yields();
        let waiting = if yields {
            b.field(pause::waiting(&variant), U64, Level::Driver)
        } else {
            b.new_reg(U64, Level::Driver)
        };
        Self {
            segments: vec![b.new_block(), b.new_block()],
            waiting,
            yielded: yields.then(|| b.field(pause::yielded(&variant), U32, Level::Driver)),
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
        let is_resumed = self.start_round(nobody);

        let dispatch = self.b.continue_in_new_block();
        let unless_passed_over = is_resumed.map(|is_resumed| self.segment_to_run(is_resumed));
        self.b.end(Exit::Jump(self.driver.segments[FIRST_SEGMENT]));
        self.one_wave();

        // Only now is it known whether there are segments to choose between.
        let has_segments = self.b.plan.has_segments();
        if has_segments {
            self.set_segment(ENDED);
            let segment =
                unless_passed_over.unwrap_or_else(|| self.b.frame_field(frame::SEGMENT, U32));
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
            let mut is_done = self.b.op(Op::Eq, U64, &[self.driver.waiting, nobody]);
            if let Some(yielded) = self.driver.yielded {
                let is_paused = self.b.op_with(Op::Ne, U32, yielded, 0);
                is_done = self.b.op(Op::Or, Bool, &[is_done, is_paused]);
            }
            self.b.continue_if(is_done, round);
        }
        self.b.end(Exit::Return);
    }

    /// If the kernel yields, gives a `u32` that is 1 if this is the rest of a round, and otherwise 0.
    fn start_round(&mut self, nobody: Reg) -> Option<Reg> {
        let waiting = self.driver.waiting;
        let Some(yielded) = self.driver.yielded else {
            self.b.assign(waiting, nobody);
            return None;
        };

        let is_new = self.b.op_with(Op::Eq, U32, yielded, 0);
        let still_waiting = self.b.op(Op::Select, U64, &[is_new, nobody, waiting]);
        let [zero, one] = [0, 1].map(|bits| self.b.constant(U32, bits));
        let flag = self.b.op(Op::Select, U32, &[is_new, zero, one]);

        let is_resumed = self.b.new_reg(U32, Level::Driver);
        self.b.assign(is_resumed, flag);
        self.b.assign(waiting, still_waiting);
        self.b.assign(yielded, zero);
        Some(is_resumed)
    }

    /// The wave's next segment. In the rest of a round, a wave that did not yield has had its turn,
    /// and is passed over as if it had ended.
    fn segment_to_run(&mut self, is_resumed: Reg) -> Reg {
        let has_yielded = self.b.frame_field(frame::HAS_YIELDED, U32);
        let takes_turn = self.b.op(Op::Eq, U32, &[has_yielded, is_resumed]);
        let next = self.b.frame_field(frame::SEGMENT, U32);
        let ended = self.b.constant(U32, ENDED as u64);
        let segment = self.b.op(Op::Select, U32, &[takes_turn, next, ended]);

        let zero = self.b.constant(U32, 0);
        self.b.assign(has_yielded, zero);
        segment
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
            Barrier::Yield => return self.yield_turn(pause::BUSY),
            Barrier::Idle => return self.yield_turn(pause::IDLE),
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
        self.end_segment();
    }

    /// Lets the other waves run, and then other workgroups.
    fn yield_turn(&mut self, bit: u32) {
        let yielded = self.driver.yielded.expect("the kernel yields");
        let with_this_wave = self.b.op_with(Op::Or, U32, yielded, bit.into());
        self.b.assign(yielded, with_this_wave);

        let has_yielded = self.b.frame_field(frame::HAS_YIELDED, U32);
        let one = self.b.constant(U32, 1);
        self.b.assign(has_yielded, one);
        self.end_segment();
    }

    /// Goes to the next wave, and starts the segment with which this one will go on.
    fn end_segment(&mut self) {
        self.set_segment(self.driver.segments.len());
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
