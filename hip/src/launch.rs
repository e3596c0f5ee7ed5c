//! One launch of a kernel: checking its shape, taking its arguments, and running it when its turn comes.

use crate::call::{Address, Result, require};
use crate::call_site::CallSite;
use crate::code::{Function, Loaded};
use crate::gpu::{MAX_BLOCK_THREADS, MAX_GRID_BLOCKS, SHARED_BYTES, blocks_per_multiprocessor};
use crate::races::Tracked;
use crate::settings::settings;
use crate::status::Status;
use crate::{allocations, report, runtime};
use std::ffi::c_void;
use std::sync::Arc;
use wavejit::{Args, Checks, ErrorKind, FaultKind, Finding, Grid, Kernel, Launch, Resources};

/// `dim3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    fn product(self) -> u64 {
        self.0
            .iter()
            .fold(1, |product: u64, &size| product.saturating_mul(size.into()))
    }
}

/// The sizes of a launch, which the GPU allows.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// Threads, not blocks.
    pub threads: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
}

/// Refuses a launch whose `count` of something is past a `limit`. It says so, since `<<<...>>>` has no result that a
/// program would have to look at.
fn require_at_most(count: u64, what: &str, limit: u64, refusal: Status) -> Result {
    if count > limit {
        report::refusal(|| {
            let call = CallSite::here("a launch");
            format!("{call} was refused: it has {count} {what}, and the most is {limit}")
        });
    }
    require(count <= limit, refusal)
}

fn require_shared_memory(bytes: u64) -> Result {
    require_at_most(
        bytes,
        "bytes of shared memory",
        SHARED_BYTES.into(),
        Status::InvalidValue,
    )
}

impl Shape {
    /// A grid of blocks. A size that the GPU does not allow fails with `refusal`, which depends on the function.
    pub fn of_blocks(
        grid: Dim3,
        block: Dim3,
        shared_bytes: usize,
        refusal: Status,
    ) -> Result<Self> {
        let mut threads = Dim3::default();
        for (d, limit) in MAX_GRID_BLOCKS.into_iter().enumerate() {
            require_at_most(
                grid.0[d].into(),
                "blocks in one dimension",
                limit.into(),
                refusal,
            )?;
            threads.0[d] = grid.0[d]
                .checked_mul(block.0[d])
                .ok_or(Status::InvalidConfiguration)?;
        }
        Self::of_threads(threads, block, shared_bytes, refusal)
    }

    /// A grid of threads, whose last blocks may be partial.
    pub fn of_threads(
        threads: Dim3,
        mut block: Dim3,
        shared_bytes: usize,
        refusal: Status,
    ) -> Result<Self> {
        require(threads.product() != 0, refusal)?;
        require(block.product() != 0, Status::InvalidConfiguration)?;
        require_at_most(
            block.product(),
            "threads in a block",
            MAX_BLOCK_THREADS.into(),
            refusal,
        )?;
        require_shared_memory(shared_bytes as u64)?;

        for d in 0..3 {
            block.0[d] = block.0[d].min(threads.0[d]);
        }
        Ok(Self {
            threads,
            block,
            shared_bytes: shared_bytes as u32,
        })
    }

    pub fn grid(&self) -> Dim3 {
        Dim3([0, 1, 2].map(|d| self.threads.0[d].div_ceil(self.block.0[d])))
    }

    fn check_against(&self, kernel: &Resources) -> Result {
        let is_whole = (0..3).all(|d| self.threads.0[d].is_multiple_of(self.block.0[d]));
        let is_required = kernel
            .required_workgroup
            .is_none_or(|required| required == self.block.0);

        // AMD's runtime has this code for a block that is past the kernel's `__launch_bounds__`.
        require_at_most(
            self.block.product(),
            "threads in a block of a kernel with `__launch_bounds__`",
            kernel.max_workgroup_items.into(),
            Status::LaunchFailure,
        )?;
        require_shared_memory(u64::from(self.shared_bytes) + u64::from(kernel.group_bytes))?;
        require(
            is_required && (is_whole || !kernel.whole_workgroups),
            Status::InvalidValue,
        )
    }
}

/// A launch's arguments, as the program gives them.
#[derive(Clone, Copy)]
pub(crate) enum Arguments {
    /// A pointer to each value. It may be null if there are none.
    Pointers(*const *const c_void),
    /// A block that has each value at its offset.
    Block(*const u8),
}

impl Arguments {
    /// The arguments of a function that takes either pointers or an `extra` list, which names a block.
    ///
    /// # Safety
    /// `extra` is null, or a list of keys and values that ends with `HIP_LAUNCH_PARAM_END`.
    pub unsafe fn either(
        pointers: *const *const c_void,
        mut extra: *const *const c_void,
    ) -> Result<Self> {
        const BUFFER_POINTER: usize = 1;
        // As in AMD's runtime, the size is not read: programs give it in different widths.
        const BUFFER_SIZE: usize = 2;
        const END: usize = 3;

        if extra.is_null() {
            return Ok(Self::Pointers(pointers));
        }
        require(pointers.is_null(), Status::InvalidValue)?;

        let mut block = std::ptr::null();
        // SAFETY: the caller's promise.
        unsafe {
            loop {
                match *extra as usize {
                    BUFFER_POINTER => block = *extra.add(1),
                    BUFFER_SIZE => {}
                    END => return Ok(Self::Block(block.cast())),
                    _ => return Err(Status::InvalidValue),
                }
                extra = extra.add(2);
            }
        }
    }

    /// Copies them, since the program may change its own at once.
    ///
    /// # Safety
    /// They have a value for each of the kernel's parameters.
    unsafe fn pack(self, function: &Loaded) -> Result<Vec<u8>> {
        let mut block = vec![0; function.argument_bytes];
        for (index, parameter) in function.kernel.parameters().enumerate() {
            let value = match self {
                // SAFETY: the caller's promise.
                Self::Pointers(pointers) if !pointers.is_null() => unsafe {
                    (*pointers.add(index)).cast()
                },
                Self::Block(start) if !start.is_null() => start.wrapping_add(parameter.offset),
                _ => std::ptr::null(),
            };
            require(!value.is_null(), Status::InvalidValue)?;

            let place = &mut block[parameter.offset..][..parameter.size];
            // SAFETY: the caller's promise.
            unsafe {
                place
                    .as_mut_ptr()
                    .copy_from_nonoverlapping(value, place.len())
            };
            if parameter.is_pointer
                && let Some(pointer) = place.first_chunk_mut()
            {
                *pointer =
                    allocations::device_address(Address::from_le_bytes(*pointer)).to_le_bytes();
            }
        }
        Ok(block)
    }
}

/// A launch that its kernel allows.
#[derive(Clone)]
pub(crate) struct KernelLaunch {
    pub function: Arc<Function>,
    pub shape: Shape,
    /// Each value at its offset.
    pub arguments: Vec<u8>,
    /// What the program called the kernel, unless that was the function's own handle.
    pub stub: Option<Address>,
    /// Whether its blocks may meet at a barrier.
    pub is_cooperative: bool,
}

impl KernelLaunch {
    /// # Safety
    /// `arguments` have a value for each of the kernel's parameters.
    pub unsafe fn new(function: Arc<Function>, shape: Shape, arguments: Arguments) -> Result<Self> {
        let loaded = function.loaded()?;
        shape.check_against(&loaded.resources)?;
        // SAFETY: the caller's promise.
        let arguments = unsafe { arguments.pack(loaded) }?;
        Ok(Self {
            function,
            shape,
            arguments,
            stub: None,
            is_cooperative: false,
        })
    }

    /// Fails unless the GPU holds all its blocks at once, as a cooperative launch needs.
    pub fn require_resident(&self) -> Result {
        let gpu = settings()?.gpu;
        let Shape {
            block,
            shared_bytes,
            ..
        } = self.shape;
        let kernel = self.function.loaded()?.runnable()?;

        let each =
            blocks_per_multiprocessor(gpu, &kernel, block.product() as u32, shared_bytes.into());
        let fits = self.shape.grid().product() <= u64::from(each * gpu.multiprocessors);
        require(fits, Status::CooperativeLaunchTooLarge)
    }

    /// The launch of `kernel`, which is its function's.
    pub fn configure<'a>(&'a self, kernel: &'a Kernel) -> Result<Launch<'a>> {
        let grid = Grid::new(self.shape.threads.0, self.shape.block.0);
        let mut launch = kernel
            .configure(grid, Args::packed(&self.arguments))
            .group_bytes(self.shape.shared_bytes);
        if self.is_cooperative {
            launch = launch.cooperative();
        }
        if let Some(timeout) = settings()?.timeout {
            launch = launch.timeout(timeout);
        }
        Ok(launch)
    }

    pub fn run(&self, tracked: Option<&Tracked>) -> Result {
        let kernel = &*self.function.loaded()?.runnable()?;
        let mut launch = self.configure(kernel)?.cancel_on(&runtime::IS_HALTED);

        let checks = settings()?.checks.as_ref();
        let findings = match tracked.zip(checks) {
            Some((tracked, checks)) => {
                let name = kernel.demangled_name();
                tracked.check(
                    name.as_deref().unwrap_or(kernel.name()),
                    &mut launch,
                    checks,
                )
            }
            None => findings_of(launch, checks),
        };
        let findings = match findings {
            Ok(findings) => findings,
            Err(error) if error.kind() == ErrorKind::Cancelled => return runtime::health(),
            Err(error) => {
                report::unsupported(&error, Some(kernel.name()));
                return Err(Status::LaunchFailure);
            }
        };

        let mut outcome = Ok(());
        for finding in findings {
            if report::is_fault(&finding) {
                outcome = Err(status_of(&finding));
            }
            report::finding(kernel, finding);
        }
        outcome
    }
}

/// Runs a launch. A fault that ends it is its last finding, and no error.
pub(crate) fn findings_of(
    mut launch: Launch<'_>,
    checks: Option<&Checks>,
) -> wavejit::Result<Vec<Finding>> {
    let result = match checks {
        Some(checks) => launch.check(checks),
        None => launch.run().map(|()| Vec::new()),
    };
    result.or_else(|error| match error.fault() {
        Some(fault) => Ok(vec![Finding::from(fault.clone())]),
        None => Err(error),
    })
}

/// The code that a GPU gives for a fault.
fn status_of(fault: &Finding) -> Status {
    match fault.kind() {
        FaultKind::OutOfBounds | FaultKind::UseAfterFree | FaultKind::Misaligned => {
            Status::IllegalAddress
        }
        FaultKind::Timeout => Status::LaunchTimeOut,
        FaultKind::Trap if fault.fault().is_assertion() => Status::Assert,
        _ => Status::LaunchFailure,
    }
}
