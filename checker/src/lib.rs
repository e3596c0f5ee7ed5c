//! Internal to `wavejit`, with no stable API: the checker. It finds data races, reads of unwritten memory, and waves
//! that meet at different barriers.
//!
//! It observes an instrumented kernel on one thread. `order` knows which accesses are ordered, `shadow` remembers
//! accesses, and `access` holds each new one against both, unless `log` can put it off. Every race that it reports is
//! a pair of accesses that the run really made and that nothing orders.

#![forbid(unsafe_code)]

mod access;
mod clock;
mod finding;
mod log;
mod order;
mod shadow;
mod span;

pub use finding::Finding;

use finding::{Findings, Problem, Witness};
use order::{MAX_SITES, MAX_TIME, Order, Stamp};
use shadow::Shadow;
use wavejit_ir::instrument::{Event, Instrumented, Touch};
use wavejit_memory::{ArrayLayout, Dispatch, Observer, Probed, Written};
use wavejit_runtime::{
    Control, Executable, Failure, InstrumentedKernel, Launch, LaunchObserver, Shuffle,
};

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
            memory_limit: 4 << 30,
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

struct Checker<'a> {
    program: &'a Instrumented,
    dispatch: Dispatch<'a>,
    settings: CheckSettings,
    layout: Vec<ArrayLayout>,
    order: Order,
    shadow: Shadow,
    /// Whether only whole barriers order the kernel's accesses, so that logs can be used.
    is_simple: bool,
    /// The arrays, and then a buffer for each window.
    regions: Vec<log::Region>,
    /// The bytes in their logs.
    logged: u64,
    /// Room for the addresses of an access that is replayed.
    replayed: Vec<u64>,
    /// The bytes of the running workgroup's arrays that it has written.
    written: Written,
    /// The barriers that each wave has passed, and the most that any has.
    passed: Vec<u64>,
    opened: u64,
    /// The first wave to pass the latest barrier.
    opener: Stamp,
    findings: Findings<'a>,
    error: Option<CheckError>,
}

impl<'a> Checker<'a> {
    fn new(
        program: &'a Instrumented,
        dispatch: Dispatch<'a>,
        settings: CheckSettings,
    ) -> Result<Self, CheckError> {
        if program.sites.len() > MAX_SITES {
            return Err(CheckError::Sites);
        }
        let (lanes, wave_size) = (
            ArrayLayout::lanes(&dispatch.geometry),
            dispatch.geometry.wave_size,
        );
        let (layout, bytes) = ArrayLayout::of(&program.kernel.arrays, lanes, dispatch.group_bytes);
        let no_room =
            |error: &dyn ToString| CheckError::Host(settings.memory_limit, error.to_string());
        Ok(Self {
            order: Order::new(if program.kernel.whole_waves {
                wave_size
            } else {
                1
            }),
            shadow: Shadow::new(settings.memory_limit).map_err(|error| no_room(&error))?,
            written: Written::new(bytes as u64).map_err(|error| no_room(&error))?,
            passed: vec![0; (lanes / wave_size) as usize],
            opened: 0,
            is_simple: !program.acquires
                && !program
                    .sites
                    .iter()
                    .any(|site| matches!(site.event, Event::Arrive)),
            regions: layout.iter().map(|_| log::Region::default()).collect(),
            logged: 0,
            replayed: Vec::new(),
            opener: Stamp(0),
            findings: Findings::new(program),
            error: None,
            program,
            dispatch,
            settings,
            layout,
        })
    }

    fn is_within_limits(&mut self) -> bool {
        if self.order.now() > MAX_TIME {
            self.error = Some(CheckError::Time);
        } else if self.shadow.bytes() + self.logged + self.order.bytes() + self.findings.bytes()
            > self.settings.memory_limit
        {
            self.error = Some(CheckError::Memory(self.settings.memory_limit));
        }
        self.error.is_none()
    }

    #[inline(always)]
    fn touch(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<(), shadow::Full> {
        if self.is_simple && self.put_off(probed, touch)? {
            Ok(())
        } else {
            self.access(probed, touch)
        }
    }

    /// No wave passes a barrier before all have reached it, so the first to pass opens it.
    fn resume(&mut self, probed: &Probed<'_>, first_lane: u32) -> bool {
        let passed = &mut self.passed[probed.wave as usize];
        *passed += 1;
        let stamp = self.order.stamp(probed.site, first_lane);
        if *passed > self.opened {
            (self.opened, self.opener) = (*passed, stamp);
            self.order
                .barrier(ArrayLayout::lanes(&self.dispatch.geometry));
            return self.is_within_limits();
        }
        if stamp.site() != self.opener.site() {
            let [later, earlier] = [stamp, self.opener].map(|stamp| Witness { stamp, address: 0 });
            self.findings.next_access();
            self.findings
                .add(Problem::DifferentBarrier, later, Some(earlier));
        }
        true
    }
}

impl Observer for Checker<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        let first = probed.wave * self.dispatch.geometry.wave_size;
        match &self.program.sites[probed.site as usize].event {
            Event::Access(touch) => match self.touch(probed, touch) {
                Ok(()) if self.is_simple || touch.sync.is_none() => return true,
                Ok(()) => {}
                Err(shadow::Full) => {
                    self.error = Some(CheckError::Memory(self.settings.memory_limit))
                }
            },
            Event::Resume => return self.resume(probed, first),
            &Event::Fence(sync) if self.program.kernel.whole_waves => self.order.fence(first, sync),
            &Event::Fence(sync) => {
                span::lanes(probed.mask).for_each(|lane| self.order.fence(first + lane, sync))
            }
            Event::Arrive => self.order.arrive(first),
            Event::Step(..) => {}
        }
        self.is_within_limits()
    }
}

impl LaunchObserver for Checker<'_> {
    fn begin_workgroup(&mut self) -> bool {
        self.order.begin_workgroup();
        self.written.clear();
        self.passed.fill(self.opened);
        self.is_within_limits()
    }
}

/// A kernel with the checker's probes. Keep it between launches, since it holds their compiled code.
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

    /// Runs a launch on this thread, and gives its findings. A fault or a timeout is the last of them.
    pub fn check(
        &self,
        launch: &Launch,
        settings: CheckSettings,
        control: &mut Control<'_>,
    ) -> Result<Vec<Finding>, CheckError> {
        // A kernel that does not compile is refused before any shadow memory is reserved.
        self.compile(launch).map_err(CheckError::Stopped)?;

        let dispatch = launch.dispatch();
        let mut checker = Checker::new(self.0.program(), dispatch, settings)?;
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
