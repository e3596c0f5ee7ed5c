//! The library's place in the process: staying loaded, forking, and exiting.

use crate::loaded_object::LoadedObject;
use crate::scheduler;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Keeps the library in memory whatever the program closes, since our threads and handlers run its code. Gives its
/// handle for `dlsym`.
pub fn stay_loaded() -> *mut c_void {
    // `dlopen` takes the loader's lock, which a plugin's constructor holds while it calls us. So no thread may wait
    // here for another.
    static HANDLE: OnceLock<usize> = OnceLock::new();
    if let Some(&handle) = HANDLE.get() {
        return handle as *mut c_void;
    }

    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    let handle = match LoadedObject::own() {
        // SAFETY: the path is a C string, and with `RTLD_NOLOAD` nothing new is loaded.
        Some(library) => unsafe { libc::dlopen(library.name.as_ptr(), flags) },
        None => std::ptr::null_mut(),
    };
    let _ = HANDLE.set(handle as usize);
    handle
}

/// Prepares for `fork` and `exit`, before the first work is submitted.
///
/// Exit handlers run in reverse order. So ours, which is registered this late, finishes the pending work before the
/// destructors of the program's globals free what it uses.
pub fn watch() {
    static WATCHING: Once = Once::new();
    // SAFETY: the handlers are functions of this library, which stays loaded.
    WATCHING.call_once(|| unsafe {
        libc::atexit(before_exit);
        libc::pthread_atfork(
            Some(scheduler::before_fork),
            Some(scheduler::after_fork_in_parent),
            Some(scheduler::after_fork_in_child),
        );
    });
}

/// Whether the process has begun to exit.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// Nothing is torn down, so later handlers and destructors can still call anything.
extern "C" fn before_exit() {
    IS_EXITING.store(true, Relaxed);
    scheduler::finish_all();
}
