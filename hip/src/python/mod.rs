//! What the Python package `wavejit_triton` needs and HIP has no function for. Its `library.py` is the other side.
//!
//! A test suite differs from a HIP program in two ways. Its tensors live in the host's memory, and are only
//! [lent](loans) to the device. And a fault must fail one test, so a [launch] returns its findings and halts nothing.

pub mod launch;
pub mod loans;

use crate::call::{Result, contained};
use crate::code::Function;
use crate::gpu::{MULTIPROCESSOR_THREADS, SHARED_BYTES};
use crate::handles::Handle;
use crate::report;
use crate::settings::settings;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};

/// JSON text that lasts until the thread's next reply, or null if there is nothing to say. A failure is
/// `{"status": CODE}` with a code of HIP's, or `{"error": TEXT}`.
type Reply = *const c_char;

fn reply(body: impl FnOnce() -> Result<Value>) -> Reply {
    thread_local! {
        static LAST: RefCell<CString> = RefCell::default();
    }

    let mut value = Value::Null;
    if let Err(status) = contained(|| body().map(|result| value = result)) {
        value = json!({"status": status.0});
    }
    if value.is_null() {
        return std::ptr::null();
    }

    LAST.with_borrow_mut(|last| {
        *last = CString::new(value.to_string()).expect("JSON escapes every zero byte");
        last.as_ptr()
    })
}

/// Describes the GPU that the program sees.
#[unsafe(no_mangle)]
pub extern "C" fn wavejitDescribeGpu() -> Reply {
    reply(|| {
        let gpu = settings()?.gpu;
        Ok(json!({
            "name": settings()?.target,
            "product": gpu.product,
            "major": gpu.major,
            "minor": gpu.minor,
            "wave_size": gpu.simd.wave_size,
            "multiprocessors": gpu.multiprocessors,
            "multiprocessor_threads": MULTIPROCESSOR_THREADS,
            "multiprocessor_registers": gpu.multiprocessor_registers(),
            "shared_bytes": SHARED_BYTES,
            "memory_bytes": gpu.memory_bytes,
            "memory_bus_bits": gpu.memory_bus_bits,
            "l2_bytes": gpu.l2_bytes,
            "clock_khz": gpu.clock_khz,
        }))
    })
}

/// Describes what a `hipFunction_t` uses, or says why it cannot run.
#[unsafe(no_mangle)]
pub extern "C" fn wavejitDescribeFunction(function: Handle) -> Reply {
    reply(|| {
        let function = Function::get(function)?;
        let resources = match function.loaded() {
            Ok(loaded) => loaded.resources,
            Err(status) => {
                // The function keeps only the code of its refusal, so the module is asked for the words again.
                let name = function.name.to_string_lossy();
                let refusal = function.binary.module()?.kernel(&name).err();
                return Ok(json!({"error": refusal.ok_or(status)?.render()}));
            }
        };

        Ok(json!({
            "vector_registers": resources.vector_registers,
            "private_bytes": resources.private_bytes,
            "max_threads": resources.max_workgroup_items,
        }))
    })
}

/// Adds a finding, which is a JSON object, to those that `wavejit exec` reports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavejitRecord(finding: *const c_char) {
    // SAFETY: the caller gives a C string.
    let text = unsafe { CStr::from_ptr(finding) };
    if let Ok(finding @ Value::Object(_)) = serde_json::from_slice(text.to_bytes()) {
        report::record(finding);
    }
}
