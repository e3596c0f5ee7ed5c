//! The steps of a HIP program, in few words, and a process of its own for each test that needs one.

use serde_json::Value;
use std::ffi::{CStr, CString, c_void};
use std::process::Command;
use std::sync::atomic::AtomicI32;
use std::sync::{Mutex, MutexGuard, PoisonError};
use wavejit_hip::allocate::{hipHostMalloc, hipMalloc};
use wavejit_hip::call::{Address, Out, hipGetLastError};
use wavejit_hip::copy::{Direction, hipMemcpy};
use wavejit_hip::device::hipDeviceReset;
use wavejit_hip::launch_forms::hipModuleLaunchKernel;
use wavejit_hip::module::{hipModuleGetFunction, hipModuleLoad};
use wavejit_hip::status::Status;

pub type Handle = u64;

/// The process has one device. This gives a test sole use of it, freshly reset.
pub fn fresh_device() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    ok(hipDeviceReset());
    ok(hipGetLastError());
    turn
}

#[track_caller]
pub fn ok(status: Status) {
    assert_eq!(status, Status::Success);
}

/// The result of a call that must succeed.
#[track_caller]
pub fn got<T: Default>(call: impl FnOnce(Out<'_, T>) -> Status) -> T {
    let mut value = T::default();
    ok(call((&mut value).into()));
    value
}

/// The status of a call whose result does not matter.
pub fn status_of<T: Default>(call: impl FnOnce(Out<'_, T>) -> Status) -> Status {
    call((&mut T::default()).into())
}

pub fn object_path(name: &str) -> String {
    format!(
        "{}/../tests/amdgpu/objects/{name}",
        env!("CARGO_MANIFEST_DIR")
    )
}

pub fn module(name: &str) -> Handle {
    let path = CString::new(object_path(name)).unwrap();
    // SAFETY: the path is a C string.
    got(|module| unsafe { hipModuleLoad(module, path.as_ptr()) })
}

pub fn function(module: Handle, name: &CStr) -> Handle {
    // SAFETY: the name is a C string.
    got(|function| unsafe { hipModuleGetFunction(function, module, name.as_ptr()) })
}

/// One of the kernels in `runtime.cl`.
pub fn kernel(name: &CStr) -> Handle {
    function(module("runtime.hsaco"), name)
}

/// Each of `values` as an argument. The host is little-endian, so one serves for a narrower parameter too.
pub fn pointers_to(values: &[u64]) -> Vec<*const c_void> {
    values
        .iter()
        .map(|value| std::ptr::from_ref(value).cast())
        .collect()
}

/// Launches `blocks` of `threads`.
pub fn launch(
    function: Handle,
    [blocks, threads]: [u32; 2],
    stream: Handle,
    arguments: &[u64],
) -> Status {
    let pointers = pointers_to(arguments);
    let no_extra = std::ptr::null();
    // SAFETY: the tests give each kernel all its arguments.
    unsafe {
        hipModuleLaunchKernel(
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            stream,
            pointers.as_ptr(),
            no_extra,
        )
    }
}

pub fn malloc(bytes: usize) -> Address {
    got(|pointer| hipMalloc(pointer, bytes))
}

/// A copy in which any host memory is the test's own, and large enough.
pub fn memcpy(to: Address, from: Address, bytes: usize) -> Status {
    // SAFETY: as above.
    unsafe { hipMemcpy(to, from, bytes, Direction::Default) }
}

pub fn upload(values: &[i32]) -> Address {
    let pointer = malloc(size_of_val(values));
    ok(memcpy(
        pointer,
        values.as_ptr() as Address,
        size_of_val(values),
    ));
    pointer
}

pub fn download<const N: usize>(pointer: Address) -> [i32; N] {
    let mut values = [0; N];
    ok(memcpy(values.as_mut_ptr() as Address, pointer, 4 * N));
    values
}

/// An `int` in pinned or managed memory, which must not be used after that is freed.
pub fn shared_int(pointer: Address) -> &'static AtomicI32 {
    // SAFETY: the memory is mapped and aligned, and the runtime touches it only atomically.
    unsafe { AtomicI32::from_ptr(pointer as *mut i32) }
}

pub fn pinned(bytes: usize) -> Address {
    got(|pointer| hipHostMalloc(pointer, bytes, 0))
}

/// What a process has reported.
pub struct Reported {
    pub stdout: String,
    pub stderr: String,
    pub findings: Vec<Value>,
}

/// Runs the current test again, in a process with these settings. There `body` runs, and the result is `None`.
pub fn in_process(settings: &[(&str, &str)], body: impl FnOnce()) -> Option<Reported> {
    if std::env::var_os("WAVEJIT_TEST_CHILD").is_some() {
        body();
        return None;
    }

    let findings = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .env("WAVEJIT_TEST_CHILD", "1")
        .env("WAVEJIT_FINDINGS", findings.path())
        .envs(settings.iter().copied())
        .output()
        .unwrap();

    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{stdout}{stderr}"
    );
    let lines = std::fs::read_to_string(findings.path()).unwrap();
    let findings = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    Some(Reported {
        stdout,
        stderr,
        findings,
    })
}
