//! Turns an engine's fault into what a user needs to know: which work-item did what, to which buffer.

mod overrun;
mod target;

use std::time::Duration;
use target::AccessTarget;
use wavejit_ir::{AccessKind, Fault, FaultCause, Geometry, Kernel, Loc, Place, Space, TrapKind};
use wavejit_memory::Dispatch;

/// The kinds of fault that users tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ReportKind {
    OutOfBounds,
    UseAfterFree,
    UndefinedRegister,
    BarrierDivergence,
    Trap,
    Unsupported,
    Timeout,
    DataRace,
    UninitializedRead,
    Misaligned,
    MissingWait,
}

/// The lane that faulted, and its instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The instruction.
    pub place: Place,
    /// The wave's position in its workgroup.
    pub wave: u32,
    /// The lane's position in its wave.
    pub lane: u32,
    /// The global id, unless the lane has no work-item.
    pub work_item: Option<[u32; 3]>,
}

/// An access that faulted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadAccess {
    /// Its first byte, in its own address space.
    pub address: u64,
    /// Its bytes.
    pub size: u32,
    /// Its distance from the start of what it aimed at.
    pub offset: i64,
    /// The name of the argument or array that it aimed at.
    pub buffer: Option<String>,
    /// The position of that argument.
    pub argument: Option<usize>,
}

/// A fault in words and figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Its kind.
    pub kind: ReportKind,
    /// What happened, in which kernel.
    pub title: String,
    /// The particulars; may be empty.
    pub detail: String,
    /// The id of the workgroup.
    pub workgroup: [u32; 3],
    /// Where in it; a timeout has no such place.
    pub site: Option<Site>,
    /// The access, if one faulted.
    pub access: Option<BadAccess>,
    /// The barrier that other waves wait at.
    pub other_barrier: Option<Box<Place>>,
    /// Whether it is the trap of a failed assertion.
    pub is_assertion: bool,
}

impl Report {
    /// A report of `what`, with no site or access yet.
    pub fn new(
        kernel: &Kernel,
        workgroup: [u32; 3],
        kind: ReportKind,
        what: &str,
        detail: String,
    ) -> Self {
        let title = format!("{what} in kernel `{}`", kernel.name);
        Self {
            kind,
            title,
            detail,
            workgroup,
            site: None,
            access: None,
            other_barrier: None,
            is_assertion: false,
        }
    }

    pub(crate) fn of_timeout(
        kernel: &Kernel,
        geometry: &Geometry,
        workgroup: u64,
        timeout: Duration,
    ) -> Self {
        let detail = format!("the launch was still running after {timeout:?}");
        Self::new(
            kernel,
            geometry.workgroup_at(workgroup).id,
            ReportKind::Timeout,
            "timeout",
            detail,
        )
    }

    /// The report of a fault, without what only the host knows of it.
    pub fn of_fault(kernel: &Kernel, dispatch: &Dispatch<'_>, fault: Fault) -> Self {
        let Fault { wave, lane, .. } = fault;
        let geometry = &dispatch.geometry;
        let workgroup = geometry.workgroup_at(fault.workgroup);
        let new = |kind, what: &str, detail: &str| {
            Self::new(kernel, workgroup.id, kind, what, detail.into())
        };
        let divergence = |detail| new(ReportKind::BarrierDivergence, "barrier divergence", detail);

        let report = match fault.cause {
            FaultCause::OutOfBounds {
                kind,
                space,
                address,
                size,
            } => {
                let target = AccessTarget::of(kernel, dispatch, space, address);
                let explanation = target.explain(kind, size);
                Self {
                    access: Some(target.access(size)),
                    ..new(explanation.kind, &explanation.what, &explanation.detail)
                }
            }
            FaultCause::Misaligned {
                space,
                address,
                size,
            } => {
                let (access, words) = Self::aim(kernel, dispatch, space, address, size);
                let detail =
                    format!("{words}; a GPU faults unless the address is a multiple of {size}");
                Self {
                    access: Some(access),
                    ..new(ReportKind::Misaligned, "misaligned atomic update", &detail)
                }
            }
            FaultCause::MaskedAtBarrier => {
                divergence("part of a wave reached this barrier without the rest")
            }
            FaultCause::DifferentBarrier { other } => Self {
                other_barrier: Some(Box::new(kernel.place(other).clone())),
                ..divergence("a wave reached this barrier while an earlier one waits at another")
            },
            FaultCause::Trap(index) => {
                let trap = &kernel.traps[index as usize];
                let (kind, what) = match trap.kind {
                    TrapKind::Trap => (ReportKind::Trap, "trap"),
                    TrapKind::UndefinedRegister => {
                        (ReportKind::UndefinedRegister, "undefined register")
                    }
                    TrapKind::Unsupported => (ReportKind::Unsupported, "unsupported operation"),
                };
                new(kind, what, &trap.message)
            }
        };
        report.by(kernel, geometry, fault.loc, wave, lane)
    }

    /// Says who in its workgroup did it, and where.
    pub fn by(self, kernel: &Kernel, geometry: &Geometry, loc: Loc, wave: u32, lane: u32) -> Self {
        let workgroup = geometry.workgroup_with_id(self.workgroup);
        let local_id = workgroup.local_id(wave * geometry.wave_size + lane);
        let work_item = local_id.map(|local_id| geometry.global_id(&workgroup, local_id));
        Self {
            site: Some(Site {
                place: kernel.place(loc).clone(),
                wave,
                lane,
                work_item,
            }),
            ..self
        }
    }

    /// What an access aims at, in figures and in words.
    pub fn aim(
        kernel: &Kernel,
        dispatch: &Dispatch<'_>,
        space: Space,
        address: u64,
        size: u32,
    ) -> (BadAccess, String) {
        let target = AccessTarget::of(kernel, dispatch, space, address);
        (target.access(size), target.describe(size))
    }
}

/// What messages call an access.
pub fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Update => "atomic update",
    }
}

/// A count with its unit, such as `1 byte`.
pub fn byte_count(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
