//! A launch that runs at once, returns its findings, and lets Python handle its signals meanwhile.

use super::{Reply, reply};
use crate::call::Result;
use crate::code::Function;
use crate::handles::Handle;
use crate::launch::{Arguments, Dim3, KernelLaunch, Shape, findings_of};
use crate::settings::settings;
use crate::status::Status;
use crate::{report, runtime, scheduler};
use serde_json::{Value, json};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavejit::{ErrorKind, Finding};

/// Functions of Python's own C interface.
#[repr(C)]
pub struct Interpreter {
    /// `PyEval_SaveThread`, which gives up the interpreter's lock.
    unlock: unsafe extern "C" fn() -> *mut c_void,
    /// `PyEval_RestoreThread`.
    lock: unsafe extern "C" fn(*mut c_void),
    /// `PyErr_CheckSignals`, which is not 0 if a signal's handler has raised an exception.
    check_signals: unsafe extern "C" fn() -> c_int,
}

/// The fixed part of a request. The kernel's argument block follows it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Request {
    function: Handle,
    grid: Dim3,
    block_threads: u32,
    shared_bytes: u32,
    is_cooperative: u32,
}

/// Runs a launch. The caller holds the interpreter's lock, and has it again afterwards.
///
/// The reply is `{"findings": [{"fields", "text", "is_fault"}]}`. Nothing of that is printed or recorded yet, since
/// the caller knows the arguments' names. If a signal's handler raises an exception, the launch stops and leaves it set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavejitLaunch(python: &Interpreter, request: *const Request) -> Reply {
    // SAFETY: the caller holds the lock. It is taken again below, by the same thread, for each call into Python.
    let thread = unsafe { (python.unlock)() };
    let is_interrupted = || {
        // SAFETY: progress is reported on the launching thread, which gave up the lock above.
        unsafe {
            (python.lock)(thread);
            let has_raised = (python.check_signals)() != 0;
            (python.unlock)();
            has_raised
        }
    };

    // SAFETY: the caller gives a request, and the kernel's arguments after it.
    let outcome = reply(|| run(&unsafe { accept(request) }?, is_interrupted));
    // SAFETY: this thread gave up the lock above, and `reply` lets no panic pass.
    unsafe { (python.lock)(thread) };
    outcome
}

/// # Safety
/// `request` is followed by a value for each of its kernel's parameters.
unsafe fn accept(request: *const Request) -> Result<KernelLaunch> {
    // SAFETY: the caller's promise.
    let (fixed, arguments) = unsafe { (request.read_unaligned(), request.add(1).cast()) };

    let block = Dim3([fixed.block_threads, 1, 1]);
    let shared_bytes = fixed.shared_bytes as usize;
    let refusal = Status::InvalidConfiguration;
    let shape = Shape::of_blocks(fixed.grid, block, shared_bytes, refusal)?;

    let function = Function::get(fixed.function)?;
    // SAFETY: the caller's promise.
    let mut launch = unsafe { KernelLaunch::new(function, shape, Arguments::Block(arguments)) }?;
    if fixed.is_cooperative != 0 {
        launch.require_resident()?;
        launch.is_cooperative = true;
    }
    Ok(launch)
}

fn run(request: &KernelLaunch, is_interrupted: impl Fn() -> bool) -> Result<Value> {
    // The program may have used HIP itself, too.
    scheduler::finish_all();
    runtime::health()?;

    let kernel = &*request.function.loaded()?.runnable()?;
    let must_stop = AtomicBool::new(false);
    let launch = request
        .configure(kernel)?
        .cancel_on(&must_stop)
        .progress(|done, all| {
            if done < all && !must_stop.load(Relaxed) {
                must_stop.store(is_interrupted(), Relaxed);
            }
        });

    let findings = match findings_of(launch, settings()?.checks.as_ref()) {
        Ok(findings) => findings,
        Err(error) if error.kind() == ErrorKind::Cancelled => Vec::new(),
        Err(error) => {
            report::unsupported(&error, Some(kernel.name()));
            return Ok(json!({"error": error.render()}));
        }
    };

    if findings.is_empty() {
        return Ok(Value::Null);
    }
    Ok(json!({"findings": findings.iter().map(describe).collect::<Vec<_>>()}))
}

fn describe(finding: &Finding) -> Value {
    let fields: Value = serde_json::from_str(&finding.to_json()).unwrap_or_default();
    json!({"fields": fields, "text": finding.render(), "is_fault": report::is_fault(finding)})
}
