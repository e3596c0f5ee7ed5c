//! Internal to `wavejit`, with no stable API: the checker. It finds data races, reads of unwritten
//! memory, and waves that meet at different barriers.
//!
//! # How it works
//!
//! [`CheckedKernel`] adds a probe to each access, fence and barrier of a kernel, and runs it on one
//! thread, a workgroup at a time. An *agent* is what runs in program order: a work-item, or in
//! machine code a wave. An *object* is memory that agents share: a group array, a buffer,
//! or a region of the device heap.
//!
//! 1. `observer` hears each probe. Barriers, fences and atomics go to `order`, which keeps the
//!    happens-before relation as one counter, and as vector clocks (`clock`) where it must.
//! 2. `defer` takes the accesses that cannot race with anything so far, and only writes them in a
//!    `log`. It replays them if a conflicting access ever comes.
//! 3. `access` checks the others, a `span` of lanes at a time if it can. It finds their `location`,
//!    asks `shadow` for the `stamp` of each earlier access there whose `class` conflicts, and asks
//!    `order` whether that one is ordered before this one. Then it records the new access.
//! 4. What is wrong, and is not among the `excuses`, becomes a `finding`.
//!
//! While a workgroup waits for another, `set_aside` keeps what the checker knows of it.
//!
//! # Why it is right
//!
//! **Every race that it reports is real.** The shadow holds only stamps of accesses that the run
//! made. A cell is never wider than an access to it, so two accesses that meet in a cell share its
//! bytes. The pair is reported only if `order` knows of no barrier, release or program order
//! between them; that one ran first on this thread counts for nothing.
//!
//! **Where only barriers order, a cell on which there is a race has a finding,** unless the race is
//! excused, although the cell keeps just two stamps of each class. There an access races with a
//! conflicting one in two cases:
//!
//! - That one is an earlier workgroup's, in a buffer. A first stamp is replaced only by its own
//!   workgroup, so the cell still has an earlier workgroup's.
//! - That one is another agent's, since the last barrier. Then the first stamp is from since that
//!   barrier too, and if two agents have been there, the second is by a different one. They cannot
//!   both be the agent that comes now.
//!
//! With releases and acquires, two stamps may be too few. `docs/checking.md` lists what can be
//! missed, and where machine code hides an order that its source had.
//!
//! **The shortcuts change no finding.** An access is deferred, or checked as a span, only if none
//! of its lanes has a finding. Either way the shadow ends as if they had taken turns.

#![forbid(unsafe_code)]

mod access;
mod class;
mod clock;
mod defer;
mod excuses;
mod finding;
mod location;
mod log;
mod observer;
mod order;
mod set_aside;
mod shadow;
mod span;
mod stamp;

pub use finding::Finding;

use observer::Checker;
use stamp::{MAX_SITES, MAX_TIME};
use wavejit_ir::instrument::Instrumented;
use wavejit_runtime::{Control, Executable, Failure, InstrumentedKernel, Launch, Shuffle};

const DEFAULT_MEMORY_LIMIT: u64 = 4 << 30;

/// How to check a launch.
#[derive(Clone, Copy, Debug)]
pub struct CheckSettings {
    /// Whether racing stores of the same value are findings.
    pub same_value: bool,
    /// The most bytes that the checker may use.
    pub memory_limit: u64,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self {
            same_value: false,
            memory_limit: DEFAULT_MEMORY_LIMIT,
        }
    }
}

/// Why a launch could not be checked.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum CheckError {
    #[error("the launch did not finish")]
    Stopped(Failure),
    #[error(
        "its shadow memory is past the limit of {0} bytes; check a smaller launch, or raise the limit"
    )]
    Memory(u64),
    #[error("the host cannot reserve {0} bytes of shadow memory ({1}); lower the limit")]
    Host(u64, String),
    #[error(
        "it is past the limit of {MAX_TIME} workgroups, barriers and releases; check a smaller launch"
    )]
    Time,
    #[error("the kernel is past the limit of {MAX_SITES} accesses, fences and barriers")]
    Sites,
}

/// A kernel with the checker's probes. Keep it between launches, since it holds their compiled
/// code.
pub struct CheckedKernel(InstrumentedKernel);

impl CheckedKernel {
    /// Adds the probes. Nothing is compiled until a launch needs it.
    pub fn new(original: &Executable) -> Self {
        let program = Instrumented::for_checking(original.kernel());
        Self(InstrumentedKernel::new(original, program))
    }

    /// Makes the code for checking `launch` ready.
    pub fn compile(&self, launch: &Launch) -> Result<(), Failure> {
        self.0.compile(launch)
    }

    /// Runs a launch on this thread, and gives its findings. A fault or a timeout is the last of
    /// them.
    pub fn check(
        &self,
        launch: &Launch,
        settings: CheckSettings,
        control: &mut Control<'_>,
    ) -> Result<Vec<Finding>, CheckError> {
        // A kernel that does not compile is refused before any shadow memory is reserved.
        self.compile(launch).map_err(CheckError::Stopped)?;

        let dispatch = launch.dispatch();
        let mut checker = Checker::new(self.0.program(), self.0.yields(), dispatch, settings)?;
        let result = self.0.run(launch, control, &mut checker);
        if let Some(error) = checker.error {
            // The checker interrupted the launch, so `result` says nothing about the kernel.
            return Err(error);
        }

        let shuffle = Shuffle::new(&dispatch.geometry, control.schedule_seed);
        let mut findings = checker
            .findings
            .reports(&dispatch, &checker.order, &shuffle);
        match result {
            Ok(()) => {}
            Err(Failure::Fault(report)) => findings.push(Finding {
                report: *report,
                earlier: None,
                count: 1,
            }),
            Err(failure) => return Err(CheckError::Stopped(failure)),
        }
        Ok(findings)
    }
}
