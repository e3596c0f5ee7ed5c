//! What a kernel did wrong.

use crate::Location;
use std::fmt;
use wavejit_runtime::{Report, ReportKind};

/// The kind of a [`Fault`]. It displays as the command line's JSON spells it, such as `out_of_bounds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access outside its buffer or array, or a write to read-only memory.
    OutOfBounds,
    /// An access to a buffer that was dropped before the launch.
    UseAfterFree,
    /// SFIR v1 read a register that the work-item had not written; or, in a check, machine code named one that its
    /// kernel does not declare.
    UndefinedRegister,
    /// The work-items of a workgroup did not all reach the same barrier.
    BarrierDivergence,
    /// The kernel asked to stop.
    Trap,
    /// The kernel used something that wavejit lacks.
    Unsupported,
    /// The launch ran out of time.
    Timeout,
    /// Two conflicting accesses that nothing orders. Only a [check](crate::Launch::check) finds this.
    DataRace,
    /// A read of memory that nothing has written, or in machine code of such a register. Only a check finds this.
    UninitializedRead,
    /// An atomic instruction of machine code whose address is not a multiple of its size.
    Misaligned,
    /// Machine code touches a register before it has waited for the load that writes it. Only a check finds this.
    MissingWait,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OutOfBounds => "out_of_bounds",
            Self::UseAfterFree => "use_after_free",
            Self::UndefinedRegister => "undefined_register",
            Self::BarrierDivergence => "barrier_divergence",
            Self::Trap => "trap",
            Self::Unsupported => "unsupported",
            Self::Timeout => "timeout",
            Self::DataRace => "data_race",
            Self::UninitializedRead => "uninitialized_read",
            Self::Misaligned => "misaligned",
            Self::MissingWait => "missing_wait",
        })
    }
}

/// The first fault of the earliest workgroup that made one (see [`Error::fault`](crate::Error::fault)), or one side
/// of a [`Finding`](crate::Finding).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    kernel: String,
    location: Option<Location>,
    pub(crate) other_barrier: Option<Location>,
    pub(crate) report: Report,
}

impl Fault {
    pub(crate) fn new(kernel: &wavejit_ir::Kernel, report: Report) -> Self {
        let locate = |place: &wavejit_ir::Place| Location::new(&kernel.source, place.clone());
        Self {
            kernel: kernel.name.clone(),
            location: report.site.as_ref().map(|site| locate(&site.place)),
            other_barrier: report.other_barrier.as_deref().map(locate),
            report,
        }
    }

    /// Its kind.
    pub fn kind(&self) -> FaultKind {
        match self.report.kind {
            ReportKind::OutOfBounds => FaultKind::OutOfBounds,
            ReportKind::UseAfterFree => FaultKind::UseAfterFree,
            ReportKind::UndefinedRegister => FaultKind::UndefinedRegister,
            ReportKind::BarrierDivergence => FaultKind::BarrierDivergence,
            ReportKind::Trap => FaultKind::Trap,
            ReportKind::Unsupported => FaultKind::Unsupported,
            ReportKind::Timeout => FaultKind::Timeout,
            ReportKind::DataRace => FaultKind::DataRace,
            ReportKind::UninitializedRead => FaultKind::UninitializedRead,
            ReportKind::Misaligned => FaultKind::Misaligned,
            ReportKind::MissingWait => FaultKind::MissingWait,
        }
    }

    /// Whether it is the [trap](FaultKind::Trap) of a failed `assert` in HIP or Triton.
    pub fn is_assertion(&self) -> bool {
        self.report.is_assertion
    }

    /// The name of the kernel.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// The operation that faulted. A timeout has none.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// The id of the workgroup; for a timeout, of the earliest that had not finished.
    pub fn workgroup(&self) -> [u32; 3] {
        self.report.workgroup
    }

    /// The global id of the work-item. A timeout has none, nor has a spare lane of machine code's last wave.
    pub fn work_item(&self) -> Option<[u32; 3]> {
        self.report.site.as_ref()?.work_item
    }

    /// The position of the wave in its workgroup.
    pub fn wave(&self) -> Option<u32> {
        self.report.site.as_ref().map(|site| site.wave)
    }

    /// The position of the lane in its wave.
    pub fn lane(&self) -> Option<u32> {
        self.report.site.as_ref().map(|site| site.lane)
    }

    /// The address of a bad access: a device address, or an offset into group or private memory.
    pub fn address(&self) -> Option<u64> {
        self.report.access.as_ref().map(|access| access.address)
    }

    /// The bytes of a bad access.
    pub fn size(&self) -> Option<u32> {
        self.report.access.as_ref().map(|access| access.size)
    }

    /// The distance in bytes of a bad access from the start of the buffer or array that it aimed at.
    pub fn offset(&self) -> Option<i64> {
        self.report.access.as_ref().map(|access| access.offset)
    }

    /// The name of the parameter or array that a bad access aimed at.
    pub fn buffer(&self) -> Option<&str> {
        self.report.access.as_ref()?.buffer.as_deref()
    }

    /// The position of the argument that a bad access aimed at.
    pub fn argument(&self) -> Option<usize> {
        self.report.access.as_ref()?.argument
    }

    /// Who faulted, in words.
    pub(crate) fn culprit(&self) -> String {
        let id = |[x, y, z]: [u32; 3]| format!("({x}, {y}, {z})");
        let workgroup = format!("workgroup {}", id(self.workgroup()));
        let Some(site) = &self.report.site else {
            return format!("{workgroup} had not finished");
        };
        let item = site.work_item.map_or("no work-item".into(), |item| {
            format!("work-item {}", id(item))
        });
        format!(
            "{item}: {workgroup}, wave {}, lane {}",
            site.wave, site.lane
        )
    }
}
