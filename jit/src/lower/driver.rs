//! The loop over a workgroup's waves, and barriers.
//!
//! A barrier ends a segment: the wave notes in its frame which segment comes next, and the next wave runs. When
//! the last wave has had its turn and some wave waits, another round starts.

use super::Lowering;
use crate::context::{self, frame};
use crate::plan::builder::Builder;
use crate::plan::{BlockId, Call, Exit, Lanes, Level, Reg, Service};
use wavejit_ir::{Barrier, Kernel, Op, Type::*};

/// The segment of a wave that has ended. A wave starts with segment 0.
const ENDED: u64 = 1;
/// What [`Driver::waiting`] holds when no wave waits.
const NOBODY: u64 = u64::MAX;

pub struct Driver {
    /// Where each segment starts.
    segments: Vec<BlockId>,
    next_wave: BlockId,
    /// The barrier that this round's waves wait at: its `Loc`, with a number above that tells it from others.
    waiting: Reg,
    /// The lanes of the running wave that have returned.
    returned: Reg,
    /// The lanes that the wave started with.
    live: Reg,
}

impl Driver {
    pub fn new(b: &mut Builder, kernel: &Kernel) -> Self {
        let variant = b.plan.variant;
        let live = if variant.full_waves || kernel.whole_waves {
            b.constant_mask(u128::MAX >> (128 - variant.wave_size))
        } else {
            b.frame_field(frame::LIVE, U64)
        };
        let (first, next_wave) = (b.new_block(), b.new_block());
        let (waiting, returned) = (b.new_reg(U64, Level::Driver), b.new_mask());
        Self {
            segments: vec![first, next_wave],
            next_wave,
            waiting,
            returned,
            live,
        }
    }
}

impl Lowering<'_> {
    pub fn workgroup(&mut self) {
        let Driver {
            next_wave,
            waiting,
            returned,
            live,
            ..
        } = self.driver;
        let round = self.b.continue_in_new_block();
        let frames = self.b.field(context::FRAMES, U64, Level::Driver);
        self.b.assign(Reg::FRAME, frames);
        let nobody = self.b.constant(U64, NOBODY);
        self.b.assign(waiting, nobody);
        let dispatch = self.b.continue_in_new_block();
        self.b.end(Exit::Jump(self.driver.segments[0]));

        self.b.start(self.driver.segments[0]);
        let none = self.b.constant_mask(0);
        self.b.assign(returned, none);
        let ended = self.b.new_block();
        (self.mask, self.idle) = (live, ended);
        self.region(&self.kernel.body);

        let has_segments = self.b.plan.has_segments();
        self.b.start(ended);
        if has_segments {
            self.set_segment(ENDED);
            let segment = self.b.frame_field(frame::SEGMENT, U32);
            self.b.plan.blocks[dispatch.0 as usize].exit =
                Exit::Switch(segment, self.driver.segments.clone());
        }
        self.b.end(Exit::Jump(next_wave));

        self.b.start(next_wave);
        let next = self
            .b
            .op(Op::Add, U64, &[Reg::FRAME, self.b.plan.frame_stride]);
        self.b.assign(Reg::FRAME, next);
        let end = self.b.field(context::FRAMES_END, U64, Level::Driver);
        let is_last = self.b.op(Op::Eq, U64, &[Reg::FRAME, end]);
        self.b.continue_if(is_last, dispatch);
        if has_segments {
            let is_done = self.b.op(Op::Eq, U64, &[waiting, nobody]);
            self.b.continue_if(is_done, round);
        }
        self.b.end(Exit::Return);
    }

    fn set_segment(&mut self, segment: u64) {
        let (field, segment) = (
            self.b.frame_field(frame::SEGMENT, U32),
            self.b.constant(U32, segment),
        );
        self.b.assign(field, segment);
    }

    /// The active lanes return.
    pub fn leave_kernel(&mut self) {
        let returned = self.b.op(Op::Or, U64, &[self.driver.returned, self.mask]);
        self.b.assign(self.driver.returned, returned);
        self.b.end(Exit::Jump(self.idle));
    }

    pub fn barrier(&mut self, barrier: Barrier) {
        let Driver {
            waiting,
            returned,
            live,
            next_wave,
            ..
        } = self.driver;
        let segment = self.driver.segments.len() as u64;
        let number = if barrier == Barrier::Whole {
            segment
        } else {
            0
        };
        let here = self.b.constant(U64, number << 32 | u64::from(self.loc.0));
        match barrier {
            Barrier::Arrive => return,
            Barrier::Wait => {}
            Barrier::Whole => {
                if self.mask != live {
                    let present = self.b.op(Op::Or, U64, &[self.mask, returned]);
                    let mask = self.b.op(Op::Xor, U64, &[present, live]);
                    let is_whole = self.b.op_with(Op::Eq, U64, mask, 0);
                    self.push_call(
                        Call {
                            mask,
                            ..self.call(Some(is_whole), Service::MaskedAtBarrier, Vec::new())
                        },
                        None,
                    );
                }
                let tests = [NOBODY, number << 32 | u64::from(self.loc.0)]
                    .map(|at| self.b.op_with(Op::Eq, U64, waiting, at));
                let agrees = self.b.op(Op::Or, Bool, &tests);
                let call = self.call(
                    Some(agrees),
                    Service::DifferentBarrier,
                    vec![Lanes::splat(waiting)],
                );
                self.push_call(Call { mask: live, ..call }, None);
            }
        }
        self.b.assign(waiting, here);
        self.set_segment(segment);
        self.b.end(Exit::Jump(next_wave));
        let resume = self.b.new_block();
        self.b.start(resume).resumes = true;
        self.driver.segments.push(resume);
    }
}
