//! Internal to `wavejit`, with no stable API: the checker. It finds data races, uses of undefined
//! values, overruns into a neighbour, and waves that meet at different barriers.
//!
//! # How it works
//!
//! [`CheckedKernel`] first tries to prove on all threads that a launch has no finding, with the
//! `screen`. If that has a doubt, it restores memory from its `footprint`, and the `exact` check runs
//! the launch on one thread, a workgroup at a time, with a probe at each access, fence and barrier.
//!
//! An *agent* is what runs in program order: a work-item, or in machine code a wave. An *object* is
//! memory that agents share: a group array, a buffer, or a region of the device heap.
//!
//! 1. `observer` hears each probe. Barriers, fences and atomics go through `synchronise` to `order`,
//!    which keeps the happens-before relation as one counter, and as vector clocks (`clock`) where it
//!    must.
//! 2. `defer` takes the accesses that cannot race with anything so far, and only writes them in a
//!    `log`. It replays them if a conflicting access ever comes.
//! 3. `access` checks the others, a `span` of lanes at a time if it can. It finds their `location`,
//!    asks `shadow` for the `stamp` of each earlier access there whose `class` conflicts, and asks
//!    `order` whether that one is ordered before this one. Then it records the new access.
//! 4. `values` follows what unwritten memory and `racing` reads give, up to a use that does harm.
//! 5. What is wrong, and is not among the `excuses`, becomes a `finding`, with its `calls` and its
//!    `wording`.
//!
//! `collision` compares the lanes of one store, and `overrun` finds the accesses that leave a variable
//! or a group argument for its neighbour. While a workgroup waits for another, `set_aside` keeps what
//! the checker knows of it. [`between`] compares the footprints of whole launches.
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
pub mod between;
mod calls;
mod class;
mod clock;
mod collision;
mod defer;
mod exact;
mod excuses;
mod finding;
mod footprint;
mod hull;
mod location;
mod log;
mod observer;
mod order;
mod overrun;
mod racing;
mod screen;
mod set_aside;
mod shadow;
mod span;
mod stamp;
mod synchronise;
mod values;
mod wording;

pub use class::Class;
pub use footprint::{Footprint, Touched};
pub use wording::Finding;

use stamp::{MAX_SITES, MAX_TIME};
use std::sync::{Arc, OnceLock};
use wavejit_ir::{InstKind, Kernel, Scope, Space};
use wavejit_memory::Presence;
use wavejit_runtime::{
    Control, Executable, Failure, InstrumentedKernel, Launch, Report, ScreenedKernel,
    ScreenedLaunch, Screening, Workers,
};

const DEFAULT_MEMORY_LIMIT: u64 = 4 << 30;

/// How to check a launch.
#[derive(Clone, Copy, Debug)]
pub struct CheckSettings {
    /// Whether racing stores of the same value are findings.
    pub same_value: bool,
    /// The most bytes that the checker may use.
    pub memory_limit: u64,
    /// Whether to give the launch's [`Footprint`].
    pub footprint: bool,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self {
            same_value: false,
            memory_limit: DEFAULT_MEMORY_LIMIT,
            footprint: false,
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
    #[error("{0}")]
    Lift(String),
}

/// What a check has found.
pub struct Checked {
    /// In the order in which they first occurred.
    pub findings: Vec<Finding>,
    /// The fault or the timeout that ended the launch.
    pub fault: Option<Report>,
    /// Present if the settings ask for it.
    pub footprint: Option<Footprint>,
    /// Whether the screen was enough.
    pub is_screened: bool,
}

/// One launch that is being checked.
struct Job<'a> {
    launch: &'a Arc<Launch>,
    settings: CheckSettings,
    /// Present if the kernel can signal to other launches or to the host.
    presence: Option<Presence<'a>>,
}

impl Job<'_> {
    /// Says whether no other launch can have seen this one's writes, and if so keeps it that way.
    fn reserve(&mut self) -> bool {
        self.presence.as_mut().is_none_or(Presence::reserve)
    }
}

/// The forms in which a kernel is checked. Each is made when a launch first needs it.
struct Forms {
    /// As [`Executable::for_checking`] gives it.
    kernel: Arc<Kernel>,
    yields: bool,
    can_signal: bool,
    exact: OnceLock<InstrumentedKernel>,
    /// For the launches that need no footprint, and for those that do.
    screened: [OnceLock<Option<ScreenedKernel>>; 2],
    traits: Arc<screen::Traits>,
}

/// Whether a kernel has an atomic access to global memory, or a fence that reaches other workgroups.
fn can_signal(kernel: &Kernel) -> bool {
    let mut can_signal = false;
    kernel.body.each_inst(&mut |inst| {
        can_signal |= match (&inst.kind, inst.kind.access()) {
            (InstKind::Fence(sync), _) => sync.scope == Scope::Device,
            (_, Some((access, _))) => access.space == Space::Global && access.sync.is_some(),
            _ => false,
        };
    });
    can_signal
}

/// A kernel that can be checked. Keep it between launches, since it holds their compiled code.
pub struct CheckedKernel {
    original: Arc<Executable>,
    forms: OnceLock<Result<Forms, String>>,
}

impl CheckedKernel {
    /// Nothing is made until a launch needs it.
    pub fn new(original: Arc<Executable>) -> Self {
        Self {
            original,
            forms: OnceLock::new(),
        }
    }

    fn forms(&self) -> Result<&Forms, CheckError> {
        let forms = self.forms.get_or_init(|| {
            let kernel = self.original.for_checking();
            let kernel = kernel.map_err(|error| error.to_string())?;
            Ok(Forms {
                yields: kernel.yields(),
                can_signal: can_signal(&kernel),
                traits: Arc::new(screen::Traits::of(&kernel)),
                kernel,
                exact: OnceLock::new(),
                screened: Default::default(),
            })
        });
        forms.as_ref().map_err(|why| CheckError::Lift(why.clone()))
    }

    fn exact<'a>(&self, forms: &'a Forms) -> &'a InstrumentedKernel {
        let instrument = || InstrumentedKernel::for_checking(&self.original, &forms.kernel);
        forms.exact.get_or_init(instrument)
    }

    /// The code for screening `launch`, if the kernel can be screened.
    fn screened<'a>(
        &self,
        forms: &'a Forms,
        launch: &Launch,
        settings: CheckSettings,
        control: &Control<'_>,
    ) -> Option<ScreenedLaunch<'a>> {
        // The screen excuses stores of the same value, and has its own order.
        if settings.same_value || control.schedule_seed.is_some() {
            return None;
        }
        let screening = match settings.footprint {
            false => Screening::Suspects,
            true => Screening::AllBuffers,
        };
        let instrument = || ScreenedKernel::new(&self.original, &forms.kernel, screening);
        let kernel = forms.screened[usize::from(settings.footprint)].get_or_init(instrument);

        // Twins of its arrays can take a kernel past a limit that the exact check keeps within.
        kernel.as_ref()?.compile(launch).ok()
    }

    /// The kernel whose places a [`Footprint`] names.
    pub fn kernel(&self) -> Result<&Arc<Kernel>, CheckError> {
        Ok(&self.forms()?.kernel)
    }

    /// Whether it may wait for another launch, or for the host.
    pub fn may_wait(&self) -> bool {
        self.forms().is_ok_and(|forms| forms.yields)
    }

    /// Makes the code ready that a check of `launch` starts with.
    pub fn compile(&self, launch: Launch, control: &Control<'_>) -> Result<(), CheckError> {
        let forms = self.forms()?;
        let launch = &launch.with_group_gaps(&forms.kernel);
        match self.screened(forms, launch, CheckSettings::default(), control) {
            Some(_) => Ok(()),
            None => self
                .exact(forms)
                .compile(launch)
                .map_err(CheckError::Stopped),
        }
    }

    /// Runs a launch, and gives its findings.
    pub fn check(
        &self,
        launch: Launch,
        settings: CheckSettings,
        workers: &Workers,
        control: &mut Control<'_>,
    ) -> Result<Checked, CheckError> {
        let forms = self.forms()?;
        let launch = Arc::new(launch.with_group_gaps(&forms.kernel));
        let screened = self.screened(forms, &launch, settings, control);

        let company = launch.dispatch().memory.company();
        let mut job = Job {
            launch: &launch,
            settings,
            presence: forms.can_signal.then(|| company.join(forms.yields)),
        };
        if let Some(screened) = screened
            && job.reserve()
            && let Some(checked) = screen::check(&screened, &forms.traits, &job, workers, control)?
        {
            return Ok(checked);
        }
        exact::check(self.exact(forms), &mut job, control)
    }
}
