//! Internal to `wavejit`, with no stable API: the reference interpreter.
//!
//! It is the oracle for the JIT, so it does what the IR's comments say in the plainest way: every
//! value is held per lane, and nothing is analysed or rewritten. This file runs workgroups and
//! their barriers.

#![forbid(unsafe_code)]

mod across;
mod lanes;
mod wave;

use std::collections::VecDeque;
use std::ops::Range;
use wave::{Halt, Shared, Wave};
use wavejit_ir::{Barrier, Fault, FaultCause, Inst, InstKind, Kernel};
use wavejit_memory::{
    ArrayLayout, Dispatch, LocalMemory, Poll, Stop, Supervision, with_ieee_floats,
};

/// Zeroing this many bytes of arrays counts as one unit of work towards the next poll.
const ZEROED_BYTES_PER_WORK: usize = 256;

/// Runs workgroups of one launch on one thread.
pub struct Runner<'a> {
    kernel: &'a Kernel,
    dispatch: Dispatch<'a>,
    layout: Vec<ArrayLayout>,
    local: Vec<u8>,
    /// Waves that have ended, kept for their storage.
    spare: Vec<Wave<'a>>,
    /// Work since the last poll.
    work: usize,
}

impl<'a> Runner<'a> {
    /// Prepares to run `kernel`.
    pub fn new(kernel: &'a Kernel, dispatch: Dispatch<'a>) -> Self {
        let lanes = ArrayLayout::lanes(&dispatch.geometry);
        let (layout, bytes) = ArrayLayout::of(&kernel.arrays, lanes, dispatch.group_bytes);
        Self {
            kernel,
            dispatch,
            layout,
            local: vec![0; bytes],
            spare: Vec::new(),
            work: 0,
        }
    }

    /// Runs `workgroups` in order, up to the first fault.
    pub fn run(&mut self, workgroups: Range<u64>, poll: &mut Poll<'_>) -> Result<(), Stop> {
        self.supervised(workgroups, poll, &mut Supervision::default())
    }

    /// As [`Runner::run`], with an observer or an order for the waves.
    pub fn supervised(
        &mut self,
        mut workgroups: Range<u64>,
        poll: &mut Poll<'_>,
        supervision: &mut Supervision<'_>,
    ) -> Result<(), Stop> {
        with_ieee_floats(|| {
            workgroups.try_for_each(|index| self.workgroup(index, poll, supervision))
        })
    }

    /// Runs one workgroup in rounds. In a round, each wave runs until it ends or reaches a barrier.
    fn workgroup(
        &mut self,
        index: u64,
        poll: &mut Poll<'_>,
        supervision: &mut Supervision<'_>,
    ) -> Result<(), Stop> {
        let workgroup = self.dispatch.geometry.workgroup_at(index);
        self.local.fill(0);
        self.work += self.local.len() / ZEROED_BYTES_PER_WORK;

        let waves = workgroup.items().div_ceil(self.dispatch.geometry.wave_size);
        let mut unstarted: VecDeque<_> = (0..waves).map(|turn| supervision.wave(turn)).collect();
        let mut shared = Shared {
            dispatch: self.dispatch,
            workgroup,
            local: LocalMemory {
                layout: &self.layout,
                bytes: &mut self.local,
            },
            work: &mut self.work,
            poll: &mut || poll(index),
            observe: &mut |probed| supervision.observe(probed),
        };

        // The waves that the last barrier let go, those that wait at the next, and where the first
        // of these waits.
        let mut released = VecDeque::new();
        let mut waiting = VecDeque::new();
        let mut meeting_at: Option<&Inst> = None;
        loop {
            if unstarted.is_empty() && released.is_empty() {
                // The round is over: every wave has ended or waits.
                std::mem::swap(&mut released, &mut waiting);
                meeting_at = None;
            }

            // The first round starts each wave only when its turn comes, so that without barriers
            // one wave's storage serves them all.
            let mut wave = if let Some(id) = unstarted.pop_front() {
                let mut wave = self
                    .spare
                    .pop()
                    .unwrap_or_else(|| Wave::new(self.kernel, &shared));
                wave.start(id, &shared);
                wave
            } else if let Some(wave) = released.pop_front() {
                wave
            } else {
                return Ok(());
            };

            let id = wave.id;
            let fault = |cause, loc, lane| {
                Stop::Fault(Fault {
                    cause,
                    loc,
                    workgroup: index,
                    wave: id,
                    lane,
                })
            };
            match wave.resume(&mut shared) {
                Ok(()) => self.spare.push(wave),
                Err(Halt::Barrier(barrier)) => {
                    let other = *meeting_at.get_or_insert(barrier);
                    if !can_meet(barrier, other) {
                        let cause = FaultCause::DifferentBarrier { other: other.loc };
                        return Err(fault(cause, barrier.loc, 0));
                    }
                    waiting.push_back(wave);
                }
                Err(Halt::Fault { cause, loc, lane }) => {
                    return Err(fault(cause, loc, lane as u32));
                }
                Err(Halt::Interrupted) => return Err(Stop::Interrupted(index)),
            }
        }
    }
}

/// Whether two waves may wait at these barriers at once.
fn can_meet(a: &Inst, b: &Inst) -> bool {
    let is_machine_wait = |inst: &Inst| matches!(inst.kind, InstKind::Barrier(Barrier::Wait));
    std::ptr::eq(a, b) || (is_machine_wait(a) && is_machine_wait(b))
}
