//! The process's one device, which is made on first use and never destroyed, and whether a fault has halted it.
//!
//! As on a GPU, a kernel's fault is not the launch's error. It stops all work on the device, and every later call
//! that needs the device fails with its code, until `hipDeviceReset`.

use crate::call::Result;
use crate::settings::settings;
use crate::status::Status;
use crate::{process, report};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use wavejit::Device;

/// The code of the fault that halted the device, or 0.
static FAULT: AtomicI32 = AtomicI32::new(0);

/// Cancels the launches that are running on other streams when one faults.
pub static IS_HALTED: AtomicBool = AtomicBool::new(false);

/// The device, unless it is halted.
pub fn device() -> Result<&'static Device> {
    static DEVICE: OnceLock<Option<Device>> = OnceLock::new();

    health()?;
    let target = &settings()?.target;
    let device = DEVICE.get_or_init(|| {
        let builder = Device::builder()
            .gpu(target)
            .share_address_space()
            .on_printf(print);
        builder
            .build()
            .map_err(|error| report::warn(&error.to_string()))
            .ok()
    });
    process::stay_loaded();
    device.as_ref().ok_or(Status::NotInitialized)
}

/// Fails with the code of the fault that halted the device, if one has.
pub fn health() -> Result {
    match Status(FAULT.load(SeqCst)) {
        Status::Success => Ok(()),
        fault => Err(fault),
    }
}

/// Halts the device. The first code stays.
pub fn halt(status: Status) {
    let _ = FAULT.compare_exchange(0, status.0, SeqCst, SeqCst);
    IS_HALTED.store(true, SeqCst);
}

/// Lets a halted device, whose streams are empty, work again.
pub fn resume() {
    IS_HALTED.store(false, SeqCst);
    FAULT.store(0, SeqCst);
}

/// A kernel's text goes through C's `stdout`, so that it keeps its place among the program's own.
fn print(text: &str) {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is the C library's stream, which locks itself, and the bytes are those of `text`.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
