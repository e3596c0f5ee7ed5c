//! Checked launches and their settings.

use crate::{Error, ErrorKind, Fault, FaultKind, Finding, Launch, Location, Result};
use std::path::Path;
use wavejit_checker::{CheckError, CheckSettings};

/// The kinds that need not end a launch.
const SUPPRESSIBLE: [FaultKind; 3] = [
    FaultKind::DataRace,
    FaultKind::UninitializedRead,
    FaultKind::BarrierDivergence,
];

#[derive(Clone, Debug)]
enum Place {
    Anywhere,
    /// A line of the kernel's file or of its source, and how that file's path must end.
    Line(String, usize),
    Instruction(u64),
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let (file, line) = text.rsplit_once(':').unwrap_or(("", text));
        match text.strip_prefix("0x").filter(|_| file.is_empty()) {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(Self::Instruction),
            None => line.parse().ok().map(|line| Self::Line(file.into(), line)),
        }
    }

    fn has(&self, location: &Location) -> bool {
        match self {
            Self::Anywhere => true,
            Self::Instruction(offset) => location.instruction_offset() == Some(*offset),
            Self::Line(file, line) => {
                let origin = location.origin();
                let mut lines = location
                    .line()
                    .map(|line| (location.file(), line))
                    .into_iter()
                    .chain(origin);
                lines.any(|(path, at)| at == *line && Path::new(path).ends_with(file))
            }
        }
    }
}

/// The settings of [`Launch::check`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Checks {
    settings: CheckSettings,
    suppressed: Vec<(FaultKind, Place)>,
}

impl Checks {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the findings that `rule` names: `KIND`, `KIND@LINE`, `KIND@FILE:LINE` or `KIND@0xINSTRUCTION`,
    /// as in `data_race@scan.cl:12`. Either side of a finding may be at the place. A fault that ends the launch is
    /// never left out.
    pub fn suppress(mut self, rule: &str) -> Result<Self> {
        let (kind, place) = rule
            .split_once('@')
            .map_or((rule, Some(Place::Anywhere)), |(kind, place)| {
                (kind, Place::parse(place))
            });
        let kind = SUPPRESSIBLE
            .into_iter()
            .find(|known| known.to_string() == kind);
        self.suppressed.push(kind.zip(place).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("cannot suppress `{rule}`"))
                .note("write KIND, KIND@LINE, KIND@FILE:LINE or KIND@0xINSTRUCTION")
                .note(format!(
                    "the kinds are {}",
                    SUPPRESSIBLE.map(|kind| kind.to_string()).join(", ")
                ))
        })?);
        Ok(self)
    }

    /// Whether racing stores of the same value are findings; by default they are not.
    pub fn same_value_stores(mut self, report: bool) -> Self {
        self.settings.same_value = report;
        self
    }

    /// Sets the most shadow memory, by default 4 GiB. A launch that needs more ends with [`ErrorKind::Memory`].
    pub fn shadow_limit(mut self, bytes: u64) -> Self {
        self.settings.memory_limit = bytes;
        self
    }

    fn hides(&self, finding: &Finding) -> bool {
        let sides = || {
            finding
                .earlier()
                .into_iter()
                .chain([finding.fault()])
                .filter_map(Fault::location)
        };
        // Barrier divergence that has one side is the fault that ended the launch.
        let is_fault =
            finding.kind() == FaultKind::BarrierDivergence && finding.earlier().is_none();
        !is_fault
            && self
                .suppressed
                .iter()
                .any(|(kind, place)| *kind == finding.kind() && sides().any(|at| place.has(at)))
    }
}

impl Launch<'_> {
    /// Runs the launch on this thread, looking for data races and reads of unwritten memory. The findings come in
    /// the order in which they first occurred; a fault or a timeout ends the launch and is the last.
    ///
    /// ```
    /// use wavejit::{Checks, Device, FaultKind, Grid};
    ///
    /// let device = Device::new()?;
    /// let text = "sfir 2\nkernel last(out: *u32) {\n  i = global_id x\n  store out[0], i\n}\n";
    /// let (kernel, out) = (device.load_bytes("last.sfir", text)?.only_kernel()?, device.zeros::<u32>(1)?);
    /// let findings = kernel.configure(Grid::items(64), (&out,)).check(&Checks::new())?;
    /// assert_eq!(findings[0].kind(), FaultKind::DataRace);
    /// # Ok::<(), wavejit::Error>(())
    /// ```
    pub fn check(&mut self, checks: &Checks) -> Result<Vec<Finding>> {
        let (kernel, launch) = (self.kernel, self.validate()?);
        let found = kernel
            .checked()
            .check(&launch, checks.settings, &mut self.control)
            .map_err(|error| match error {
                CheckError::Stopped(failure) => self.failed(failure),
                error => {
                    let kind = if let CheckError::Sites = error {
                        ErrorKind::Program
                    } else {
                        ErrorKind::Memory
                    };
                    Error::new(
                        kind,
                        format!(
                            "cannot check this launch of kernel `{}`: {error}",
                            kernel.name()
                        ),
                    )
                }
            })?;
        let findings = found
            .into_iter()
            .map(|found| Finding::new(kernel.ir(), found));
        Ok(findings.filter(|finding| !checks.hides(finding)).collect())
    }

    pub(crate) fn compile_checked(&self) -> Result<()> {
        self.kernel
            .checked()
            .compile(&self.validate()?)
            .map_err(|failure| self.failed(failure))
    }
}
