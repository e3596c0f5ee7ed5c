//! Checked launches and their settings.

use crate::finding::merge_repeats;
use crate::{Error, ErrorKind, Fault, FaultKind, Finding, Launch, Location, Result};
use std::path::Path;
use wavejit_checker::between::Touches;
use wavejit_checker::{CheckError, CheckSettings};

/// The kinds that need not end a launch.
const SUPPRESSIBLE: [FaultKind; 5] = [
    FaultKind::DataRace,
    FaultKind::UninitializedRead,
    FaultKind::BarrierDivergence,
    FaultKind::MissingWait,
    FaultKind::UndefinedRegister,
];

/// Findings to leave out.
#[derive(Clone, Debug)]
struct Suppression {
    kind: FaultKind,
    place: Place,
}

impl Suppression {
    fn parse(rule: &str) -> Option<Self> {
        let (kind, place) = match rule.split_once('@') {
            Some((kind, place)) => (kind, Place::parse(place)?),
            None => (rule, Place::Anywhere),
        };
        let kind = SUPPRESSIBLE
            .into_iter()
            .find(|known| known.to_string() == kind)?;
        Some(Self { kind, place })
    }

    fn matches(&self, kind: FaultKind, sides: &[Option<&Location>]) -> bool {
        let is_here = matches!(self.place, Place::Anywhere)
            || sides.iter().flatten().any(|side| self.place.has(side));
        self.kind == kind && is_here
    }
}

#[derive(Clone, Debug)]
enum Place {
    Anywhere,
    /// A line of the kernel's file or of its source. That file's path must end with `file`, which may be empty.
    Line {
        file: String,
        line: usize,
    },
    Instruction(u64),
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let (file, line) = text.rsplit_once(':').unwrap_or(("", text));
        if file.is_empty()
            && let Some(digits) = text.strip_prefix("0x")
        {
            return u64::from_str_radix(digits, 16).ok().map(Self::Instruction);
        }
        Some(Self::Line {
            file: file.into(),
            line: line.parse().ok()?,
        })
    }

    fn has(&self, location: &Location) -> bool {
        let mut frames = location.stack().iter().chain(location.other_stack());
        match self {
            Self::Anywhere => true,
            Self::Instruction(offset) => frames.any(|frame| frame.instruction_offset() == *offset),
            Self::Line { file, line } => {
                let is_it = |path: &str, at: usize| at == *line && Path::new(path).ends_with(file);
                let in_file = location.line().is_some_and(|at| is_it(location.file(), at));
                let in_source =
                    frames.any(|frame| frame.line() != 0 && is_it(frame.file(), frame.line()));
                in_file || in_source
            }
        }
    }
}

/// The settings of [`Launch::check`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Checks {
    pub(crate) settings: CheckSettings,
    suppressed: Vec<Suppression>,
}

impl Checks {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the findings that `rule` names: `KIND`, `KIND@LINE`, `KIND@FILE:LINE` or `KIND@0xINSTRUCTION`,
    /// as in `data_race@scan.cl:12`. Any side of a finding may be at the place. A fault that ends the launch is
    /// never left out.
    pub fn suppress(mut self, rule: &str) -> Result<Self> {
        let Some(suppression) = Suppression::parse(rule) else {
            let kinds = SUPPRESSIBLE.map(|kind| kind.to_string()).join(", ");
            return Err(
                Error::new(ErrorKind::Usage, format!("cannot suppress `{rule}`"))
                    .note("write KIND, KIND@LINE, KIND@FILE:LINE or KIND@0xINSTRUCTION")
                    .note(format!("the kinds are {kinds}")),
            );
        };
        self.suppressed.push(suppression);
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

    /// The findings that no rule suppresses, with the repeats among them counted.
    pub(crate) fn sift(&self, findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
        merge_repeats(findings.filter(|finding| !self.hides(finding)))
    }

    fn hides(&self, finding: &Finding) -> bool {
        let sides = [Some(finding.fault()), finding.earlier(), finding.used()];
        self.suppresses(finding.kind(), &sides.map(|side| side?.location()))
    }

    pub(crate) fn suppresses(&self, kind: FaultKind, sides: &[Option<&Location>]) -> bool {
        self.suppressed.iter().any(|rule| rule.matches(kind, sides))
    }
}

impl Launch<'_> {
    /// Runs the launch, looking for data races, undefined values and missing waits. The findings are the same on
    /// every run, in the order in which they first occur; a fault or a timeout ends the launch and is the last.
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
        self.check_touching(checks, None)
    }

    /// The same, which can also say what the launch has touched.
    pub(crate) fn check_touching(
        &mut self,
        checks: &Checks,
        touches: Option<&mut Touches>,
    ) -> Result<Vec<Finding>> {
        let settings = CheckSettings {
            footprint: touches.is_some(),
            ..checks.settings
        };
        let kernel = self.kernel;
        let launch = self.validate()?;
        let workers = &kernel.device().0.context.workers;
        let result = kernel
            .checked()
            .check(launch, settings, workers, &mut self.control()?);
        let checked = result.map_err(|error| self.unchecked(error))?;

        if let Some((touches, footprint)) = touches.zip(checked.footprint) {
            *touches = Touches::of_launch(kernel.checked(), &footprint)
                .map_err(|error| self.unchecked(error))?;
        }

        let found = checked.findings.into_iter();
        let mut findings = checks.sift(found.map(|found| Finding::new(kernel.ir(), found)));
        let fault = checked.fault.map(|report| Fault::new(kernel.ir(), report));
        findings.extend(fault.map(Finding::from));
        Ok(findings)
    }

    /// The error for a launch that could not be checked to its end.
    fn unchecked(&self, error: CheckError) -> Error {
        match error {
            CheckError::Stopped(failure) => self.failed(failure),
            error => unchecked(self.kernel.name(), &error),
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn compile_checked(&mut self) -> Result<()> {
        let (kernel, launch) = (self.kernel, self.validate()?);
        let compiled = kernel.checked().compile(launch, &self.control()?);
        compiled.map_err(|error| self.unchecked(error))
    }
}

/// The error for a launch of the kernel `name` that is past what the checker can do.
pub(crate) fn unchecked(name: &str, error: &CheckError) -> Error {
    let kind = match error {
        CheckError::Sites | CheckError::Lift(_) => ErrorKind::Program,
        _ => ErrorKind::Memory,
    };
    Error::new(
        kind,
        format!("cannot check this launch of kernel `{name}`: {error}"),
    )
}
