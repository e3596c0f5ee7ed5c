//! One launch and its options.

use crate::args::{Form, unpack};
use crate::progress::Progress;
use crate::{Args, Error, ErrorKind, Grid, Kernel, Result};
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use wavejit_runtime::{
    ArgumentError, Control, Failure, LaunchError, Request, default_wave_size, describe_param,
    param_title,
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
    pub(crate) is_cooperative: bool,
    pub(crate) options: ControlOptions<'a>,
}

/// The options that act on a launch while it runs: a [`Control`], in a form that is `Send`.
#[derive(Default)]
pub(crate) struct ControlOptions<'a> {
    timeout: Option<Duration>,
    cancel: Option<&'a AtomicBool>,
    progress: Option<Progress<'a>>,
    schedule_seed: Option<u64>,
}

impl ControlOptions<'_> {
    pub fn any_is_set(&self) -> bool {
        self.timeout.is_some()
            || self.cancel.is_some()
            || self.progress.is_some()
            || self.schedule_seed.is_some()
    }
}

impl<'a> Launch<'a> {
    pub(crate) fn new(kernel: &'a Kernel, grid: Grid, args: Args<'a>) -> Self {
        Self {
            kernel,
            grid,
            args,
            wave_size: None,
            group_bytes: 0,
            is_cooperative: false,
            options: ControlOptions::default(),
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

    /// Says that the workgroups wait for each other. The launch is refused with [`ErrorKind::Usage`] if it has more
    /// than [`Kernel::resident_workgroups`], and HIP's `this_grid().sync()` works in it.
    pub fn cooperative(mut self) -> Self {
        self.is_cooperative = true;
        self
    }

    /// Ends the launch with [`FaultKind::Timeout`](crate::FaultKind::Timeout) once it has run this long.
    /// Compilation does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Ends the launch with [`ErrorKind::Cancelled`] soon after any thread sets `flag`.
    pub fn cancel_on(mut self, flag: &'a AtomicBool) -> Self {
        self.options.cancel = Some(flag);
        self
    }

    /// Calls `report` with roughly how many workgroups are done, and how many there are: many times a second,
    /// and once on success, always on the launching thread.
    ///
    /// `report` need not be `Send`, so it stays with the thread that gives it. On any other the launch is refused
    /// with [`ErrorKind::Usage`], and dropping the launch leaks `report`; use [`Launch::progress_send`] there.
    pub fn progress(mut self, report: impl FnMut(u64, u64) + 'a) -> Self {
        self.options.progress = Some(Progress::on_this_thread(report));
        self
    }

    /// Like [`Launch::progress`], for a launch that may run on any thread.
    pub fn progress_send(mut self, report: impl FnMut(u64, u64) + Send + 'a) -> Self {
        self.options.progress = Some(Progress::AnyThread(Box::new(report)));
        self
    }

    /// Runs the workgroups, and the waves of each, in an order that depends only on `seed`, on one thread. If
    /// there are more than [`Kernel::resident_workgroups`], one that waits for an earlier one may then never end.
    pub fn schedule_seed(mut self, seed: u64) -> Self {
        self.options.schedule_seed = Some(seed);
        self
    }

    /// Validates the launch and compiles the kernel for it, so that running it, or one like it, need not.
    pub fn compile(&self) -> Result<()> {
        let launch = self.validate()?;
        let compiled = self.kernel.executable.compile(&launch);
        compiled.map_err(|failure| self.failed(failure))
    }

    /// Runs the launch and waits for its end. After a fault, a timeout or cancellation, what the kernel's buffers
    /// hold is unspecified.
    pub fn run(&mut self) -> Result<()> {
        let kernel = self.kernel;
        let launch = self.validate()?;
        let workers = &kernel.device().0.context.workers;

        let result = kernel.executable.run(launch, workers, &mut self.control()?);
        result.map_err(|failure| self.failed(failure))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn explain(&self) -> Result<wavejit_jit::Explanation> {
        let launch = self.validate()?;
        let explanation = self.kernel.executable.explain(&launch);
        explanation.map_err(|failure| self.failed(failure))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn accesses(
        &self,
    ) -> Result<
        Vec<(
            wavejit_ir::Loc,
            wavejit_ir::AccessKind,
            wavejit_jit::AccessShape,
        )>,
    > {
        let launch = self.validate()?;
        let accesses = self.kernel.executable.accesses(&launch);
        accesses.map_err(|failure| self.failed(failure))
    }

    /// Its options, for one run on this thread.
    pub(crate) fn control(&mut self) -> Result<Control<'_>> {
        let mut control = Control {
            timeout: self.options.timeout,
            cancel: self.options.cancel,
            progress: None,
            schedule_seed: self.options.schedule_seed,
        };

        if let Some(progress) = &mut self.options.progress {
            let Some(callback) = progress.callback() else {
                let error = self
                    .kernel
                    .refusal("its progress callback belongs to another thread");
                return Err(error.note(
                    "give the callback with `progress_send`, or on the thread that runs the launch",
                ));
            };
            control.progress = Some(Box::new(callback));
        }
        Ok(control)
    }

    /// Checks the grid and the arguments against the kernel, and packs them.
    pub(crate) fn validate(&self) -> Result<wavejit_runtime::Launch> {
        let kernel = self.kernel;
        let memory = &kernel.device().0.context.memory;

        let wave_size = self.wave_size.unwrap_or(default_wave_size(kernel.ir()));
        let geometry = self
            .grid
            .geometry(&kernel.ir().signature, wave_size)
            .map_err(|why| kernel.refusal(why))?;
        let request = Request {
            geometry,
            group_bytes: self.group_bytes,
        };

        let launch = match &self.args.0 {
            Form::List(list) => {
                wavejit_runtime::Launch::new(&kernel.executable, request, list, memory)
            }
            Form::Packed(block) => {
                let Some(list) = unpack(&kernel.ir().signature.params, block) else {
                    let why = format!(
                        "its arguments do not fit in a block of {} bytes",
                        block.len()
                    );
                    return Err(kernel.refusal(why));
                };
                wavejit_runtime::Launch::new(&kernel.executable, request, &list, memory)
            }
            Form::Arena(arena, kernarg) => {
                if !memory.owns(arena) {
                    return Err(kernel.refusal(ArgumentError::Foreign("the arena".into())));
                }
                wavejit_runtime::Launch::raw(
                    kernel.ir(),
                    request,
                    arena.allocation().clone(),
                    kernarg,
                )
            }
        };
        let launch = match launch {
            Ok(launch) if self.is_cooperative => launch.cooperative(kernel.ir(), memory),
            other => other,
        };
        launch.map_err(|error| match error {
            LaunchError::Argument(error @ ArgumentError::Count { .. }) => kernel.wrong_count(error),
            error => kernel.refusal(error),
        })
    }

    pub(crate) fn failed(&self, failure: Failure) -> Error {
        Error::of_failure(self.kernel.ir(), &failure)
    }
}

impl Kernel {
    /// How many workgroups of this many work-items can wait for each other, on either engine and for any number of
    /// threads. It is 512, or as few as 64 if each takes megabytes of memory.
    pub fn resident_workgroups(&self, workgroup_items: u32) -> u32 {
        wavejit_runtime::resident_workgroups(self.ir(), workgroup_items)
    }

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
        let params = &self.ir().signature.params;
        let mut error = self.refusal(error);

        if params.is_empty() && self.module.contents().is_sfir_v1() {
            error = error.note(
                "without a `kernarg_layout`, SFIR v1 takes an arena and a raw argument block",
            );
        }
        for (index, param) in params.iter().enumerate().take(PARAMS_SHOWN) {
            let title = param_title(index, param);
            error = error.note(format!("{title} is {}", describe_param(param)));
        }
        error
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
