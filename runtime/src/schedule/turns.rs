//! One thread's part in a launch whose workgroups may wait: it gives them turns.
//!
//! A workgroup that yields is *set aside*, and stays with the thread that started it. The thread
//! works in *passes*: it starts new workgroups until some of those have yielded, and then gives
//! each that is set aside a turn, the oldest first. On one thread, that order depends only on where
//! the workgroups yield.
//!
//! The earliest unfinished workgroups, as many as may be resident, all get started. If a thread has
//! claimed one of them, then it has set aside only earlier ones, and so has room. If none has, then
//! all that are set aside are earlier, and the launch has room.

use super::job::{Job, Run};
use super::rest::Rest;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use wavejit_memory::Stop;

/// Workgroups that are claimed together stay on one thread, and need room there.
const MAX_CHUNK: u64 = 32;

// After a fault, earlier workgroups go on since they may fault too. But they may also wait for one
// that has stopped, so a thread gives up on those that it has set aside after this many
/// passes in a row in which no thread did anything but wait,
const IDLE_PASSES_AFTER_STOP: u32 = 64;
/// or turns in which they may have worked.
const WORKING_TURNS_AFTER_STOP: u32 = 1 << 14;

/// How a launch's workgroups take turns.
#[derive(Clone, Copy)]
pub struct Turns {
    /// How many may be set aside before no more are started.
    pub resident: u32,
    /// Whether a thread that only waits gives up its core.
    pub rests: bool,
}

/// What came of a pass, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Headway {
    OnlyWaited,
    MayHaveWorked,
    Finished,
}

pub(super) struct Taker<'a, 'r, W> {
    job: &'a Job<W>,
    turns: Turns,
    threads: usize,
    run: &'a mut Run<'r>,
    watch: &'a mut dyn FnMut(u64),
    /// Claimed, and not yet started.
    unstarted: Range<u64>,
    set_aside: Vec<u64>,
    /// Whether this thread counts itself in [`Job::working`].
    is_working: bool,
    finished: u64,
    idle_passes_after_stop: u32,
    working_turns_after_stop: u32,
}

impl<'a, 'r, W> Taker<'a, 'r, W> {
    /// Runs workgroups until none is left for this thread, and counts those that finish. `watch`
    /// hears every poll.
    pub fn drain(
        job: &'a Job<W>,
        turns: Turns,
        threads: usize,
        run: &'a mut Run<'r>,
        watch: &'a mut dyn FnMut(u64),
    ) -> u64 {
        let mut taker = Self {
            job,
            turns,
            threads,
            run,
            watch,
            unstarted: 0..0,
            set_aside: Vec::new(),
            is_working: false,
            finished: 0,
            idle_passes_after_stop: 0,
            working_turns_after_stop: 0,
        };
        taker.make_passes();
        taker.count_as_working(false);
        taker.finished
    }

    fn make_passes(&mut self) {
        let mut rest = Rest::default();
        let mut newcomers = 1;
        loop {
            let headway = self.start_some(newcomers).max(self.resume_all());
            if self.set_aside.is_empty() && self.unstarted.is_empty() && !self.job.is_claimable() {
                return;
            }
            self.count_as_working(headway != Headway::OnlyWaited);
            self.give_up_if_stuck(headway);

            // Few are in flight while they finish, and soon all that may be while none does.
            newcomers = match headway {
                Headway::Finished => 1,
                _ => (2 * newcomers).min(self.turns.resident),
            };

            match headway {
                Headway::Finished => rest = Rest::default(),
                Headway::MayHaveWorked if self.turns.rests => rest.after_doubtful_work(),
                Headway::OnlyWaited if self.turns.rests => {
                    rest.after_waiting();
                    // Engines poll by work done, and a resting thread does next to none.
                    let oldest = self.set_aside.first().copied();
                    (self.watch)(oldest.unwrap_or(self.job.total - self.job.unclaimed()));
                }
                _ => {}
            }
        }
    }

    /// Starts workgroups until `newcomers` of them have been set aside, or there is no room.
    fn start_some(&mut self, newcomers: u32) -> Headway {
        let resident = self.turns.resident as usize;
        let enough = resident.min(self.set_aside.len() + newcomers as usize);

        let mut headway = Headway::OnlyWaited;
        while self.set_aside.len() < enough {
            if self.unstarted.is_empty() && self.job.set_aside.load(SeqCst) < resident {
                self.unstarted = self.job.claim(MAX_CHUNK, self.threads).unwrap_or(0..0);
            }
            let Some(workgroup) = self.unstarted.next() else {
                break;
            };

            self.count_as_working(true);
            let oldest = self.set_aside.first().copied().unwrap_or(workgroup);
            let outcome = self.give_turn(workgroup, oldest);
            if outcome != Headway::Finished {
                self.set_aside.push(workgroup);
                self.job.set_aside.fetch_add(1, SeqCst);
            }
            headway = headway.max(outcome);
            if workgroup >= self.job.end.load(SeqCst) {
                self.unstarted = 0..0;
                break;
            }
        }
        headway
    }

    fn resume_all(&mut self) -> Headway {
        let mut headway = Headway::OnlyWaited;
        let mut set_aside = std::mem::take(&mut self.set_aside);
        let oldest = set_aside.first().copied().unwrap_or_default();
        set_aside.retain(|&workgroup| {
            let outcome = self.give_turn(workgroup, oldest);
            if outcome == Headway::Finished {
                self.job.set_aside.fetch_sub(1, SeqCst);
            }
            headway = headway.max(outcome);
            outcome != Headway::Finished
        });
        self.set_aside = set_aside;
        headway
    }

    /// Runs a workgroup until it yields. One that stops counts as finished. Progress is reckoned
    /// by this thread's `oldest` workgroup, so that it never goes back.
    fn give_turn(&mut self, workgroup: u64, oldest: u64) -> Headway {
        let job = self.job;
        let result = if workgroup < job.end.load(SeqCst) {
            let mut poll = |_| {
                (self.watch)(oldest);
                workgroup < job.end.load(Relaxed)
            };
            (self.run)(workgroup..workgroup + 1, &mut poll)
        } else {
            Err(Stop::Interrupted(workgroup))
        };

        match result {
            Ok(()) => self.finished += 1,
            Err(Stop::Yielded { is_idle: true, .. }) => return Headway::OnlyWaited,
            Err(Stop::Yielded { is_idle: false, .. }) => {
                self.working_turns_after_stop += u32::from(job.has_stopped());
                return Headway::MayHaveWorked;
            }
            // It may have run out of time only because it waited for the one that faulted.
            Err(Stop::Interrupted(_)) if matches!(*job.first_stop(), Some(Stop::Fault(_))) => {}
            Err(stop) => job.record(stop),
        }
        Headway::Finished
    }

    fn count_as_working(&mut self, is_working: bool) {
        if is_working && !self.is_working {
            self.job.working.fetch_add(1, SeqCst);
        } else if self.is_working && !is_working {
            self.job.working.fetch_sub(1, SeqCst);
        }
        self.is_working = is_working;
    }

    fn give_up_if_stuck(&mut self, headway: Headway) {
        if !self.job.has_stopped() {
            return;
        }
        if headway == Headway::OnlyWaited && self.job.working.load(SeqCst) == 0 {
            self.idle_passes_after_stop += 1;
        } else {
            self.idle_passes_after_stop = 0;
        }

        if self.idle_passes_after_stop >= IDLE_PASSES_AFTER_STOP
            || self.working_turns_after_stop >= WORKING_TURNS_AFTER_STOP
        {
            self.job.set_aside.fetch_sub(self.set_aside.len(), SeqCst);
            self.set_aside.clear();
        }
    }
}
