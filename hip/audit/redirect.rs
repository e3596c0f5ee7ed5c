//! Makes the loader take our HIP library wherever a program asks for AMD's.

use crate::{PATH_MAX, after, c_string};
use core::ffi::c_uint;
use core::ptr;

/// The folder that has our library under each of AMD's names.
const FOLDER_VARIABLE: &[u8] = b"WAVEJIT_HIP_FOLDER=";
const STEM: &[u8] = b"libamdhip64";

/// The name as the program gave it, before any search.
const LA_SER_ORIG: c_uint = 0x01;
/// A candidate in one of the system's folders, which are searched last.
const LA_SER_DEFAULT: c_uint = 0x40;

/// The folder and a slash, followed by the name that was last given to the loader.
static mut PATH: [u8; PATH_MAX] = [0; PATH_MAX];
/// The length of the folder and its slash, or 0 outside `wavejit exec`.
static mut FOLDER_LEN: usize = 0;

/// Copies the folder out of the environment, which a program may overwrite later.
///
/// # Safety
/// Only before the program starts. The entries must be C strings.
pub unsafe fn read_folder(environment: &[*const u8]) {
    for &entry in environment {
        // SAFETY: see above; no other thread exists yet.
        unsafe {
            if let Some(folder) = after(c_string(entry), FOLDER_VARIABLE) {
                FOLDER_LEN = write_path(0, [folder, b"/"]).unwrap_or(0);
            }
        }
    }
}

/// Gives the file to try in place of `name`, or null to pass over it.
///
/// # Safety
/// Only for the loader, which gives a C string and holds its lock until it has used the answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(name: *const u8, _: *mut usize, step: c_uint) -> *const u8 {
    // SAFETY: see above.
    let (path, folder_len) = unsafe { (c_string(name), FOLDER_LEN) };
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let Some(our_file) = our_name_for(file) else {
        return name;
    };

    // A bare name is redirected during the search. If it were changed here, and the library were loaded already
    // under another name, glibc would not connect the two and would abort as it checked symbol versions.
    let is_bare = file.len() == path.len();
    if folder_len == 0 || is_bare {
        return name;
    }

    // SAFETY: the loader's lock keeps other threads out.
    if unsafe { write_path(folder_len, [our_file, b"\0"]) }.is_none() {
        return name;
    }
    let ours = (&raw const PATH).cast::<u8>();
    // SAFETY: the path was just ended with a zero.
    let is_ours = matches!(after(path, unsafe { c_string(ours) }), Some([]));

    // The loader records a candidate's own path even if it is given another, which misleads debuggers. So pass over
    // candidates while `LD_LIBRARY_PATH` may still lead to ours.
    if is_ours || step == LA_SER_ORIG || step == LA_SER_DEFAULT {
        ours
    } else {
        ptr::null()
    }
}

/// Our name with the same major version, if `file` is AMD's library: `libamdhip64.so`, perhaps with a version after
/// it, and in a Python wheel perhaps with a hash, as in `libamdhip64-1a2b3c4d.so.6.3.42134`.
fn our_name_for(file: &[u8]) -> Option<&'static [u8]> {
    let mut rest = after(file, STEM)?;
    if let [b'-', ..] = rest {
        let dot = rest.iter().position(|&byte| byte == b'.')?;
        rest = rest.get(dot..)?;
    }

    match after(rest, b".so")? {
        [b'.', b'5'] | [b'.', b'5', b'.', ..] => Some(b"libamdhip64.so.5"),
        [b'.', b'6'] | [b'.', b'6', b'.', ..] => Some(b"libamdhip64.so.6"),
        [b'.', b'7'] | [b'.', b'7', b'.', ..] => Some(b"libamdhip64.so.7"),
        [] => Some(b"libamdhip64.so"),
        // We do not know another version's layouts.
        _ => None,
    }
}

/// Writes `parts` into [`PATH`] from `start`, and gives where they end, if they fit.
///
/// # Safety
/// Nothing else may be using [`PATH`].
unsafe fn write_path(start: usize, parts: [&[u8]; 2]) -> Option<usize> {
    let mut end = start;
    for part in parts {
        for &byte in part {
            if end >= PATH_MAX {
                return None;
            }
            // SAFETY: the caller has the array to itself.
            unsafe { PATH[end] = byte };
            end += 1;
        }
    }
    Some(end)
}
