//! Internal to `wavejit`, with no stable API: the reference interpreter.
//!
//! It is the oracle for the JIT, so it does what the IR's comments say in the plainest way: every
//! value is held per lane, and nothing is analysed or rewritten. This file runs workgroups and
//! their barriers and yields.

#![forbid(unsafe_code)]

mod across;
mod lanes;
mod wave;

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use wave::{Halt, Shared, Wave};
use wavejit_ir::{Barrier, Fault, FaultCause, Inst, InstKind, Kernel};
use wavejit_memory::{
    ArrayLayout, Dispatch, LocalMemory, Poll, Stop, Supervision, with_ieee_floats,
};

/// Zeroing this many bytes of arrays counts as one unit of work towards the next poll.
const ZEROED_BYTES_PER_WORK: usize = 256;

/// A workgroup that has started and not ended.
#[derive(Default)]
struct InFlight<'a> {
    /// The bytes of its arrays.
    local: Vec<u8>,
    /// Its waves, in the order in which they take turns. Each is gone once it has ended.
    waves: Vec<Option<Wave<'a>>>,
    /// The turns that are still to come in this round.
    due: VecDeque<usize>,
    /// Where the first wave to reach a barrier in this round waits.
    meeting_at: Option<&'a Inst>,
}

/// Runs workgroups of one launch on one thread.
pub struct Runner<'a> {
    kernel: &'a Kernel,
    dispatch: Dispatch<'a>,
    layout: Vec<ArrayLayout>,
    local_bytes: usize,
    /// The workgroups that have yielded, by index.
    set_aside: HashMap<u64, InFlight<'a>>,
    /// The last workgroup to end, kept for its storage.
    ended: InFlight<'a>,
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
            local_bytes: bytes,
            set_aside: HashMap::new(),
            ended: InFlight::default(),
            spare: Vec::new(),
            work: 0,
        }
    }

    /// Runs `workgroups` in order, up to the first that stops. One that has yielded goes on from there.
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

    /// Starts a workgroup, or goes on with it.
    fn workgroup(
        &mut self,
        index: u64,
        poll: &mut Poll<'_>,
        supervision: &mut Supervision<'_>,
    ) -> Result<(), Stop> {
        let mut state = match self.set_aside.remove(&index) {
            Some(state) => state,
            None => self.start(index),
        };

        let result = self.rounds(index, &mut state, poll, supervision);
        match result {
            Ok(()) => self.ended = state,
            Err(Stop::Yielded { .. }) => _ = self.set_aside.insert(index, state),
            Err(Stop::Fault(fault)) => {
                let (layout, bytes) = (&self.layout, &mut state.local);
                self.dispatch
                    .note_calls(fault, &LocalMemory { layout, bytes });
            }
            Err(Stop::Interrupted(_)) => {}
        }
        result
    }

    fn start(&mut self, index: u64) -> InFlight<'a> {
        let geometry = &self.dispatch.geometry;
        let items = geometry.workgroup_at(index).items();
        let waves = items.div_ceil(geometry.wave_size) as usize;

        let mut state = std::mem::take(&mut self.ended);
        state.local.clear();
        state.local.resize(self.local_bytes, 0);
        self.work += self.local_bytes / ZEROED_BYTES_PER_WORK;

        state.waves.resize_with(waves, || None);
        state.due.extend(0..waves);
        state
    }

    /// Runs a workgroup in rounds. In a round, each wave runs until it ends or reaches a barrier. If
    /// some yield instead, the rest of the round is left for the next call.
    fn rounds(
        &mut self,
        index: u64,
        state: &mut InFlight<'a>,
        poll: &mut Poll<'_>,
        supervision: &mut Supervision<'_>,
    ) -> Result<(), Stop> {
        let order = supervision.waves;
        let mut shared = Shared {
            dispatch: self.dispatch,
            workgroup: self.dispatch.geometry.workgroup_at(index),
            local: LocalMemory {
                layout: &self.layout,
                bytes: &mut state.local,
            },
            work: &mut self.work,
            poll: &mut || poll(index),
            observe: &mut |probed, answers| {
                let goes_on = supervision.observe(probed);
                for (answer, &given) in answers.iter_mut().zip(supervision.answers()) {
                    *answer = given;
                }
                goes_on
            },
            index,
        };

        let mut yielded = VecDeque::new();
        let mut is_idle = true;
        loop {
            let Some(turn) = state.due.pop_front() else {
                if !yielded.is_empty() {
                    state.due = yielded;
                    return Err(Stop::Yielded {
                        workgroup: index,
                        is_idle,
                    });
                }

                // The round is over: every wave has ended or waits at a barrier.
                if state.meeting_at.take().is_none() {
                    return Ok(());
                }
                let waiting = (0..state.waves.len()).filter(|&turn| state.waves[turn].is_some());
                state.due.extend(waiting);
                continue;
            };

            // The first round starts each wave only when its turn comes, so that without barriers
            // one wave's storage serves them all.
            let wave = state.waves[turn].get_or_insert_with(|| {
                let spare = self.spare.pop();
                let mut wave = spare.unwrap_or_else(|| Wave::new(self.kernel, &shared));
                wave.start(order.map_or(turn as u32, |order| order[turn]), &shared);
                wave
            });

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
                Ok(()) => self.spare.extend(state.waves[turn].take()),
                Err(Halt::Barrier(barrier)) => {
                    let other = *state.meeting_at.get_or_insert(barrier);
                    if !can_meet(barrier, other) {
                        let cause = FaultCause::DifferentBarrier { other: other.loc };
                        return Err(fault(cause, barrier.loc, 0));
                    }
                }
                Err(Halt::Yield { has_only_waited }) => {
                    yielded.push_back(turn);
                    is_idle &= has_only_waited;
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
