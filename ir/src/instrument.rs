//! Puts probes into a kernel, for the checker or the tracer. Both engines run the result.

mod insert;
pub mod ordering;
pub mod origins;
mod reductions;
mod roles;
pub mod screen;
mod shadow_probes;
mod survey;
pub mod undefined;

pub use roles::{Role, Watch};

use crate::*;
use insert::{Inserter, Purpose};
use ordering::Followed;
use shadow_probes::ShadowProbes;
use std::sync::Arc;
use survey::Survey;
use undefined::Usage;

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
    /// What else it may do to order accesses.
    pub role: Role,
    /// What it does, if it is an atomic update.
    pub update: Option<AtomicOp>,
    /// Whether it may be a word that a compiler has put around a narrower access.
    pub may_be_widened: bool,
    /// Whether it is such an update, beside narrow accesses that it may leave alone. Its probe's
    /// value then has the bits that it can change.
    pub is_masked: bool,
    /// Whether it stores to group memory a result that each lane has rounded in its own way.
    pub stores_reduction: bool,
    /// Whether it is the first, and the last, of the accesses that one machine instruction was
    /// lifted to.
    pub is_first_part: bool,
    /// See `is_first_part`.
    pub is_last_part: bool,
}

/// What a probe tells of.
#[derive(Clone, Debug)]
pub enum Event {
    /// An access is about to be made. A store's probe has the value. Where values have shadows, the
    /// answer to a read's probe is the shadow of what it reads.
    Access(Touch),
    /// A fence.
    Fence(Sync),
    /// The wave does something to make writes visible.
    Upkeep(Upkeep),
    /// The wave arrives at a barrier, and may touch memory before it waits.
    Arrive,
    /// The wave has passed a barrier.
    Resume,
    /// The coming access stores a value, or its high half, whose shadow is the probe's value.
    StoresUndefined {
        /// Whether it is the high half of 8 bytes.
        is_high: bool,
    },
    /// The answer is the high half of the undefined bits of the 8 bytes that were just read.
    AsksHighBits,
    /// An undefined value is about to be used. The probe's value is its tag.
    Uses(Usage),
    /// The instruction breaks a rule of the hardware.
    Mistake(Arc<Mistake>),
    /// An access is about to be made through a pointer that may be from a variable.
    Reach(origins::Reach),
    /// One such pointer is subtracted from another. The halves of the probe's value are their tags.
    SubtractsPointers,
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
    /// The upkeep that has probes.
    pub followed: Followed,
    /// Whether its values have [shadows](undefined), so that a read is judged by its uses. That is so
    /// for machine code.
    pub has_shadows: bool,
    /// Whether it has both an atomic `or` and an atomic `and`. It may then fill a bitmap bit by bit.
    pub sets_and_clears_bits: bool,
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

/// See [`Instrumented::has_shadows`]. A shadow of a mask takes its lanes to fit in 64 bits.
fn has_shadows(kernel: &Kernel) -> bool {
    let signature = &kernel.signature;
    signature.amd_abi && signature.wave_size.is_some_and(|lanes| lanes <= 64)
}

impl Instrumented {
    /// Probes every access that another work-item can see or that can read unwritten memory, all
    /// that orders them, and in machine code the uses of undefined values.
    pub fn for_checking(kernel: &Kernel) -> Self {
        let mut kernel = kernel.clone();
        let has_shadows = has_shadows(&kernel);
        if has_shadows {
            prune(&mut kernel, Prune::Everything);
        }

        let survey = Survey::of(&kernel);
        let acquires = survey.acquires(&kernel);
        let followed = Followed::of(&kernel, survey.roles.caches, acquires);
        let purpose = Purpose::Checking {
            survey: &survey,
            acquires,
            followed,
        };
        let (mut kernel, mut sites) = Inserter::run(kernel, purpose);

        if has_shadows {
            let mut probes = ShadowProbes {
                survey: &survey,
                sites: &mut sites,
            };
            undefined::follow(&mut kernel, &mut probes);
        }
        origins::probe_reaches(&mut kernel, &mut sites);

        let has_update = |op| {
            sites.iter().any(|site| match &site.event {
                Event::Access(touch) => touch.update == Some(AtomicOp::Apply(op)),
                _ => false,
            })
        };
        Self {
            kernel: kernel.into(),
            sets_and_clears_bits: has_update(Op::Or) && has_update(Op::And),
            sites,
            acquires,
            followed,
            has_shadows,
        }
    }

    /// Probes every operation but constants and control flow.
    pub fn for_tracing(kernel: &Kernel) -> Self {
        let (kernel, sites) = Inserter::run(kernel.clone(), Purpose::Tracing);
        Self {
            kernel: kernel.into(),
            sites,
            acquires: false,
            followed: Followed::default(),
            has_shadows: false,
            sets_and_clears_bits: false,
        }
    }
}
