//! A module for `LD_AUDIT` that leads glibc's loader to our HIP library. The root's `build.rs` compiles it.
//!
//! `LD_LIBRARY_PATH` alone loses to an `RPATH`, to `dlopen` with a full path, and to a script that sets the variable
//! anew. See rtld-audit(7) for the interface.
//!
//! Every process under `wavejit exec` loads the module, in a namespace of its own. It uses no C library, so that no
//! second copy of that is loaded with it.

#![no_std]
// Or the compiler would turn loops into calls of `strlen` and `memcpy`.
#![no_builtins]

mod redirect;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod static_tls;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod system_call;

use core::ffi::{c_int, c_uint};

const PATH_MAX: usize = 4096;

#[used]
#[unsafe(link_section = ".init_array")]
static INITIALISER: unsafe extern "C" fn(c_int, *const *const u8, *mut *const u8) = initialise;

unsafe extern "C" fn initialise(
    _: c_int,
    _arguments: *const *const u8,
    environment: *mut *const u8,
) {
    // SAFETY: glibc calls initialisers with the process's arguments and environment, which are lists of C strings
    // that end in a null pointer. It calls this one before the program starts.
    unsafe {
        let mut len = 0;
        while !(*environment.add(len)).is_null() {
            len += 1;
        }
        let environment = core::ptr::slice_from_raw_parts_mut(environment, len);

        redirect::read_folder(&*environment);
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        static_tls::begin(_arguments, environment);
    }
}

/// Agrees on the first version of the interface, which has all that is needed.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(_newest: c_uint) -> c_uint {
    1
}

/// `strip_prefix`, without its call of `memcmp`.
fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let rest = text.get(prefix.len()..)?;
    text.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

/// # Safety
/// `start` must be a C string that outlives the result.
unsafe fn c_string<'a>(start: *const u8) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: the string goes on up to its zero.
    unsafe {
        while *start.add(len) != 0 {
            len += 1;
        }
        core::slice::from_raw_parts(start, len)
    }
}

/// Required of every `no_std` library. Nothing here can panic.
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
