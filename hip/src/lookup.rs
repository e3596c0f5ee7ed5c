//! Finding HIP's functions by name, as Triton does. The library's own table of exports is the list.

use crate::call::{Address, Out, Result, call, name_at, require};
use crate::status::Status;
use crate::{loader, process};
use std::ffi::{CString, c_char, c_int, c_uint};

/// `hipEnablePerThreadDefaultStream`, the last of the flags.
const PER_THREAD: u64 = 2;

const FOUND: c_uint = 0;
const NOT_FOUND: c_uint = 1;

/// These take `hipDeviceProp_t`, so their names gained a suffix when HIP 6 changed it.
const REVISED: [&str; 2] = ["hipGetDeviceProperties", "hipChooseDevice"];

fn export(name: &str) -> Option<Address> {
    // `dlsym` would go on to search the libraries that ours depends on.
    let is_hip = name.trim_start_matches('_').starts_with("hip");
    let name = CString::new(name).ok().filter(|_| is_hip)?;
    // SAFETY: the handle is the library's own, and the name is a C string.
    let function = unsafe { libc::dlsym(process::stay_loaded(), name.as_ptr()) };
    (!function.is_null()).then_some(function as Address)
}

fn find(name: &str, version: c_int, flags: u64) -> Result<Option<Address>> {
    require(flags <= PER_THREAD, Status::InvalidValue)?;
    if REVISED.contains(&name) && version >= 600 {
        return Ok(export(&format!("{name}R0600")));
    }
    let twin = (flags == PER_THREAD).then(|| export(&format!("{name}_spt")));
    Ok(twin.flatten().or_else(|| export(name)))
}

/// The function called `name` in the release of HIP whose `version` is major × 100 + minor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetProcAddress(
    name: *const c_char,
    function: Out<'_, Address>,
    version: c_int,
    flags: u64,
    mut outcome: Out<'_, c_uint>,
) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let found = find(&unsafe { name_at(name) }?.to_string_lossy(), version, flags)?;
        function.set(found.unwrap_or(0))?;
        outcome.offer(if found.is_some() { FOUND } else { NOT_FOUND });
        require(found.is_some(), Status::InvalidValue)
    })
}

/// [`hipGetProcAddress`], which by default finds the twins that use the thread's own stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetProcAddress_spt(
    name: *const c_char,
    function: Out<'_, Address>,
    version: c_int,
    flags: u64,
    outcome: Out<'_, c_uint>,
) -> Status {
    let flags = if flags == 0 { PER_THREAD } else { flags };
    // SAFETY: the program's promise.
    unsafe { hipGetProcAddress(name, function, version, flags, outcome) }
}

fn own_version() -> c_int {
    loader::major_version() as c_int * 100
}

/// [`hipGetProcAddress`] for the release that the program was linked against.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetDriverEntryPoint(
    name: *const c_char,
    function: Out<'_, Address>,
    flags: u64,
    outcome: Out<'_, c_uint>,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipGetProcAddress(name, function, own_version(), flags, outcome) }
}

/// [`hipGetProcAddress_spt`] for the release that the program was linked against.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetDriverEntryPoint_spt(
    name: *const c_char,
    function: Out<'_, Address>,
    flags: u64,
    outcome: Out<'_, c_uint>,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipGetProcAddress_spt(name, function, own_version(), flags, outcome) }
}
