//! One launch and its options.

use crate::args::Form;
use crate::contents::Contents;
use crate::{Args, Error, ErrorKind, Grid, Kernel, Result};
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use wavejit_queue::Variant;
use wavejit_runtime::{
    ArgumentError, Control, Failure, LaunchError, Request, describe_param, param_title,
};

/// How many parameters a message lists.
const PARAMS_SHOWN: usize = 32;

/// A launch that has not run yet; see [`Kernel::configure`].
///
/// ```
/// use std::time::Duration;
/// use wavejit::{Device, FaultKind, Grid};
///
/// let module = Device::new()?.load_bytes("spin.sfir", "sfir 2\nkernel spin() {\n  loop {\n  }\n}\n")?;
/// let kernel = module.only_kernel()?;
/// let error = kernel.configure(Grid::items(1), ()).timeout(Duration::from_millis(10)).run().unwrap_err();
/// assert_eq!(error.fault().unwrap().kind(), FaultKind::Timeout);
/// # Ok::<(), wavejit::Error>(())
/// ```
#[must_use = "a launch does nothing until it is run"]
pub struct Launch<'a> {
    pub(crate) kernel: &'a Kernel,
    grid: Grid,
    pub(crate) args: Args<'a>,
    wave_size: Option<u32>,
    group_bytes: u32,
    pub(crate) control: Control<'a>,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(kernel: &'a Kernel, grid: Grid, args: Args<'a>) -> Self {
        Self {
            kernel,
            grid,
            args,
            wave_size: None,
            group_bytes: 0,
            control: Control::default(),
        }
    }

    /// Sets the lanes in a wave: for SFIR 1 to 128, by default 32. Machine code has its own.
    pub fn wave_size(mut self, lanes: u32) -> Self {
        self.wave_size = Some(lanes);
        self
    }

    /// Gives each workgroup this much group memory beyond the kernel's own. SFIR v1 gets the larger of the two.
    pub fn group_bytes(mut self, bytes: u32) -> Self {
        self.group_bytes = bytes;
        self
    }

    /// Ends the launch with [`FaultKind::Timeout`](crate::FaultKind::Timeout) once it has run this long.
    /// Compilation does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.control.timeout = Some(timeout);
        self
    }

    /// Ends the launch with [`ErrorKind::Cancelled`] soon after any thread sets `flag`.
    pub fn cancel_on(mut self, flag: &'a AtomicBool) -> Self {
        self.control.cancel = Some(flag);
        self
    }

    /// Calls `report` with roughly how many workgroups are done, and how many there are: many times a second,
    /// and once on success, always on the launching thread.
    pub fn progress(mut self, report: impl FnMut(u64, u64) + 'a) -> Self {
        self.control.progress = Some(Box::new(report));
        self
    }

    /// Runs the workgroups, and the waves of each, in an order that depends only on `seed`, on one thread. A
    /// kernel that waits for an earlier workgroup or wave may then never end.
    pub fn schedule_seed(mut self, seed: u64) -> Self {
        self.control.schedule_seed = Some(seed);
        self
    }

    /// Validates the launch and compiles the kernel for it, so that running it, or one like it, need not.
    pub fn compile(&self) -> Result<()> {
        self.kernel
            .executable
            .compile(&self.validate()?)
            .map_err(|failure| self.failed(failure))
    }

    /// Runs the launch and waits for its end. After a fault, a timeout or cancellation, what the kernel's buffers
    /// hold is unspecified.
    pub fn run(&mut self) -> Result<()> {
        let (launch, workers) = (self.validate()?, &self.kernel.device().0.workers);
        self.kernel
            .executable
            .run(launch, workers, &mut self.control)
            .map_err(|failure| self.failed(failure))
    }

    pub(crate) fn explain(&self) -> Result<wavejit_jit::Explanation> {
        self.kernel
            .executable
            .explain(&self.validate()?)
            .map_err(|failure| self.failed(failure))
    }

    pub(crate) fn validate(&self) -> Result<wavejit_runtime::Launch> {
        let (ir, memory) = (self.kernel.ir(), &self.kernel.device().0.memory);
        let wave_size = self.wave_size.unwrap_or(Variant::usual(ir).wave_size);
        let geometry = self
            .grid
            .geometry(&ir.signature, wave_size)
            .map_err(|why| self.kernel.refusal(why))?;
        let request = Request {
            geometry,
            group_bytes: self.group_bytes,
        };
        let launch = match self.args.0 {
            Form::List(ref list) => {
                wavejit_runtime::Launch::new(&self.kernel.executable, request, list, memory)
            }
            Form::Arena(arena, _) if !memory.owns(arena) => {
                Err(ArgumentError::Foreign("the arena".into()).into())
            }
            Form::Arena(arena, kernarg) => {
                wavejit_runtime::Launch::raw(ir, request, arena.allocation().clone(), kernarg)
            }
        };
        launch.map_err(|error| match error {
            LaunchError::Argument(error @ ArgumentError::Count { .. }) => {
                self.kernel.wrong_count(error)
            }
            error => self.kernel.refusal(error),
        })
    }

    pub(crate) fn failed(&self, failure: Failure) -> Error {
        Error::of_failure(self.kernel.ir(), &failure)
    }
}

impl Kernel {
    pub(crate) fn refusal(&self, why: impl fmt::Display) -> Error {
        let message = format!(
            "cannot launch kernel `{}` of {}: {why}",
            self.name(),
            self.module.name()
        );
        Error::new(ErrorKind::Usage, message)
    }

    /// A refusal that lists the parameters.
    pub(crate) fn wrong_count(&self, error: ArgumentError) -> Error {
        let (params, mut error) = (&self.ir().signature.params, self.refusal(error));
        if params.is_empty() && matches!(self.module.contents(), Contents::SfirV1(_)) {
            error = error.note(
                "without a `kernarg_layout`, SFIR v1 takes an arena and a raw argument block",
            );
        }
        params
            .iter()
            .enumerate()
            .take(PARAMS_SHOWN)
            .fold(error, |error, (index, param)| {
                error.note(format!(
                    "{} is {}",
                    param_title(index, param),
                    describe_param(param)
                ))
            })
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            kernel, grid, args, ..
        } = self;
        f.debug_struct("Launch")
            .field("kernel", kernel)
            .field("grid", grid)
            .field("args", args)
            .finish_non_exhaustive()
    }
}
