//! The many ways in which a program asks for a launch.
//!
//! Those that name a kernel by its stub refuse a shape with `hipErrorInvalidConfiguration`, and those that take a
//! `hipFunction_t` with `hipErrorInvalidValue`.

use crate::call::{Address, Result, call};
use crate::code::Function;
use crate::event::Event;
use crate::fat_binary::function_at;
use crate::graph::capture;
use crate::handles::Handle;
use crate::launch::{Arguments, Dim3, KernelLaunch, Shape};
use crate::operation::Operation;
use crate::status::Status;
use crate::stream::{Stream, per_thread_twins};
use std::ffi::{c_int, c_uint, c_void};

/// `void **`: a pointer to each argument, or an `extra` list.
pub type Pointers = *const *const c_void;

/// The launch of a kernel that the program names by its stub.
///
/// # Safety
/// `arguments` have a value for each of the kernel's parameters.
pub(crate) unsafe fn of_stub(
    stub: Address,
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    arguments: Arguments,
) -> Result<KernelLaunch> {
    let function = function_at(stub)?;
    let shape = Shape::of_blocks(grid, block, shared_bytes, Status::InvalidConfiguration)?;
    // SAFETY: the caller's promise.
    let launch = unsafe { KernelLaunch::new(function, shape, arguments) }?;
    Ok(KernelLaunch {
        stub: Some(stub),
        ..launch
    })
}

/// The launch of a `hipFunction_t`.
///
/// # Safety
/// `pointers` or `extra` has a value for each of the kernel's parameters.
pub(crate) unsafe fn of_function(
    function: Handle,
    shape: Result<Shape>,
    pointers: Pointers,
    extra: Pointers,
) -> Result<KernelLaunch> {
    // SAFETY: the caller's promise.
    unsafe {
        KernelLaunch::new(
            Function::get(function)?,
            shape?,
            Arguments::either(pointers, extra)?,
        )
    }
}

pub(crate) fn submit(launch: KernelLaunch, stream: Handle) -> Result {
    Stream::get(stream)?.enqueue(Operation::Launch(launch))
}

pub(crate) fn submit_cooperative(launch: KernelLaunch, stream: Handle) -> Result {
    launch.require_resident()?;
    submit(
        KernelLaunch {
            is_cooperative: true,
            ..launch
        },
        stream,
    )
}

/// Submits a launch between two events, either of which may be null. A capture keeps only the launch.
fn submit_timed(launch: KernelLaunch, stream: Handle, start: Handle, stop: Handle) -> Result {
    let event = |handle| (handle != 0).then(|| Event::get(handle)).transpose();
    let (start, stop, stream) = (event(start)?, event(stop)?, Stream::get(stream)?);

    if capture::is_capturing(&stream) {
        return stream.enqueue(Operation::Launch(launch));
    }
    if let Some(start) = start {
        start.record(&stream)?;
    }
    stream.submit(Operation::Launch(launch))?;
    stop.map_or(Ok(()), |stop| stop.record(&stream))
}

/// Launches a registered kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchKernel(
    stub: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    shared_bytes: usize,
    stream: Handle,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipExtLaunchKernel(stub, grid, block, arguments, shared_bytes, stream, 0, 0, 0) }
}

/// Launches a registered kernel between two events. The flags allow an overlap that never happens here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipExtLaunchKernel(
    stub: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    shared_bytes: usize,
    stream: Handle,
    start: Handle,
    stop: Handle,
    _flags: c_int,
) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let launch = unsafe {
            of_stub(
                stub,
                grid,
                block,
                shared_bytes,
                Arguments::Pointers(arguments),
            )
        }?;
        submit_timed(launch, stream, start, stop)
    })
}

/// Launches a registered kernel whose blocks may wait for each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchCooperativeKernel(
    stub: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    shared_bytes: c_uint,
    stream: Handle,
) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let launch = unsafe {
            of_stub(
                stub,
                grid,
                block,
                shared_bytes as usize,
                Arguments::Pointers(arguments),
            )
        }?;
        submit_cooperative(launch, stream)
    })
}

/// Launches a module's kernel over a grid of blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLaunchKernel(
    function: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    stream: Handle,
    arguments: Pointers,
    extra: Pointers,
) -> Status {
    let (grid, block) = (
        Dim3([grid_x, grid_y, grid_z]),
        Dim3([block_x, block_y, block_z]),
    );
    let shape = Shape::of_blocks(grid, block, shared_bytes as usize, Status::InvalidValue);
    call(|| {
        // SAFETY: the program's promise.
        let launch = unsafe { of_function(function, shape, arguments, extra) }?;
        submit(launch, stream)
    })
}

/// Launches a module's kernel whose blocks may wait for each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLaunchCooperativeKernel(
    function: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    stream: Handle,
    arguments: Pointers,
) -> Status {
    let (grid, block) = (
        Dim3([grid_x, grid_y, grid_z]),
        Dim3([block_x, block_y, block_z]),
    );
    let shape = Shape::of_blocks(grid, block, shared_bytes as usize, Status::InvalidValue);
    call(|| {
        // SAFETY: the program's promise.
        let launch = unsafe { of_function(function, shape, arguments, std::ptr::null()) }?;
        submit_cooperative(launch, stream)
    })
}

/// Exports the launch of a module's kernel over a grid of threads, between two events. It has an old name and a new
/// one, each with C's linkage and with C++'s. The new one takes flags too, which are not read.
macro_rules! launches_over_threads {
    ($($name:ident = $symbol:literal;)*) => {$(
        /// Launches a module's kernel over a grid of threads, between two events.
        #[unsafe(export_name = $symbol)]
        pub unsafe extern "C" fn $name(
            function: Handle,
            threads_x: c_uint, threads_y: c_uint, threads_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint,
            shared_bytes: usize, stream: Handle,
            arguments: Pointers, extra: Pointers,
            start: Handle, stop: Handle,
        ) -> Status {
            let (threads, block) = (Dim3([threads_x, threads_y, threads_z]), Dim3([block_x, block_y, block_z]));
            let shape = Shape::of_threads(threads, block, shared_bytes, Status::InvalidValue);
            // SAFETY: the program's promise.
            call(|| submit_timed(unsafe { of_function(function, shape, arguments, extra) }?, stream, start, stop))
        }
    )*};
}

launches_over_threads! {
    hipExtModuleLaunchKernel = "hipExtModuleLaunchKernel";
    hipHccModuleLaunchKernel = "hipHccModuleLaunchKernel";
    hipExtModuleLaunchKernel_cpp =
        "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";
    hipHccModuleLaunchKernel_cpp =
        "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_";
}

per_thread_twins! {
    hipLaunchKernel_spt = hipLaunchKernel[stream](
        stub: Address, grid: Dim3, block: Dim3, arguments: Pointers, shared_bytes: usize, stream: Handle
    );
    hipLaunchCooperativeKernel_spt = hipLaunchCooperativeKernel[stream](
        stub: Address, grid: Dim3, block: Dim3, arguments: Pointers, shared_bytes: c_uint, stream: Handle
    );
}
