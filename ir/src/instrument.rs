//! Puts probes into a kernel, for the checker or the tracer. Both engines run the result.

mod insert;
mod survey;

use crate::*;
use insert::{Inserter, Purpose};
use std::sync::Arc;
use survey::Survey;

/// A probed access.
#[derive(Clone, Debug)]
pub struct Touch {
    /// What its address counts from.
    pub space: Space,
    /// The element's type.
    pub cell: Cell,
    /// What it does.
    pub kind: AccessKind,
    /// Present exactly when it is atomic.
    pub sync: Option<Sync>,
    /// Whether what memory held matters, to the program or to the value left there.
    pub needs_old: bool,
    /// Whether it can learn of a release.
    pub listens: bool,
    /// Where the earlier and the later parts of the same machine load lie, counted from this one.
    pub parts: [Vec<i64>; 2],
}

/// What a probe tells of.
#[derive(Clone, Debug)]
pub enum Event {
    /// An access is about to be made. A store's probe has the value.
    Access(Touch),
    /// A fence.
    Fence(Sync),
    /// The wave arrives at a barrier, and may touch memory before it waits.
    Arrive,
    /// The wave has passed a barrier.
    Resume,
    /// For tracing: an operation, the type of the probe's value if it has one, and the space and
    /// size of its access.
    Step(String, Option<Type>, Option<(Space, u32)>),
}

/// One probe.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the types say it all")]
pub struct Site {
    pub loc: Loc,
    pub event: Event,
}

/// A kernel with probes.
pub struct Instrumented {
    /// It does what the original does.
    pub kernel: Arc<Kernel>,
    /// The probes, by number.
    pub sites: Vec<Site>,
    /// Whether anything in it can acquire. If not, only barriers order its accesses.
    pub acquires: bool,
}

impl Order {
    /// Whether it has acquire semantics.
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcqRel)
    }

    /// Whether it has release semantics.
    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcqRel)
    }
}

impl Instrumented {
    /// Probes every access that another work-item can see or that can read unwritten memory, and
    /// all that orders them.
    pub fn for_checking(kernel: &Kernel) -> Self {
        let survey = Survey::of(kernel);
        let acquires = survey.acquires(kernel);
        let mut inserter = Inserter::new(
            kernel,
            Purpose::Checking {
                survey: &survey,
                acquires,
            },
        );
        inserter.run();
        Self {
            kernel: inserter.kernel.into(),
            sites: inserter.sites,
            acquires,
        }
    }

    /// Probes every operation but constants and control flow.
    pub fn for_tracing(kernel: &Kernel) -> Self {
        let mut inserter = Inserter::new(kernel, Purpose::Tracing);
        inserter.run();
        Self {
            kernel: inserter.kernel.into(),
            sites: inserter.sites,
            acquires: false,
        }
    }
}
