//! What the loader knows: which of AMD's libraries this one stands in for, and where the others may be.
//!
//! One file serves under every name, and the loader remembers the name under which it was first asked for.

use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

/// For a name without a version, as clients that call `dlopen` give.
const USUAL_VERSION: u32 = 6;

/// The major version of HIP that the program was built for: 5, 6 or 7.
pub fn major_version() -> u32 {
    static VERSION: LazyLock<u32> = LazyLock::new(|| {
        let version = own_path().and_then(|path| version_in(&path));
        version.unwrap_or(USUAL_VERSION)
    });
    *VERSION
}

/// The path by which this library was loaded. The loader does not resolve links in it.
fn own_path() -> Option<String> {
    // SAFETY: `Dl_info` is plain data. If `dladdr` succeeds, the name in it is a C string that lasts as long as the
    // library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(own_path as *const libc::c_void, &mut info) == 0 {
            return None;
        }
        Some(
            CStr::from_ptr(info.dli_fname)
                .to_string_lossy()
                .into_owned(),
        )
    }
}

/// `Dl_serinfo`. Its entries follow it, and then their names.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct SearchList {
    bytes: usize,
    count: c_uint,
}

/// `Dl_serpath`.
#[repr(C)]
struct SearchEntry {
    directory: *const c_char,
    flags: c_uint,
}

/// The directories in which the loader looks for the program's libraries. They include its `RUNPATH`, which does not
/// count when this library calls `dlopen`.
pub fn program_search_path() -> Vec<PathBuf> {
    // SAFETY: this follows dlinfo(3). The first request gives the size of the list, and the second fills a buffer that
    // has that size and begins with the first's answer. The names are C strings inside that buffer.
    unsafe {
        let program = libc::dlopen(std::ptr::null(), libc::RTLD_LAZY);
        let mut list = SearchList::default();
        if program.is_null()
            || libc::dlinfo(program, libc::RTLD_DI_SERINFOSIZE, (&raw mut list).cast()) != 0
        {
            return Vec::new();
        }

        let mut buffer = vec![list; 1 + list.bytes / size_of::<SearchList>()];
        let start = buffer.as_mut_ptr();
        if libc::dlinfo(program, libc::RTLD_DI_SERINFO, start.cast()) != 0 {
            return Vec::new();
        }

        let entries: &[SearchEntry] =
            std::slice::from_raw_parts(start.add(1).cast(), list.count as usize);
        entries
            .iter()
            .map(|entry| OsStr::from_bytes(CStr::from_ptr(entry.directory).to_bytes()).into())
            .collect()
    }
}

fn version_in(path: &str) -> Option<u32> {
    let file = path.rsplit('/').next()?;
    let (_, version) = file.split_once(".so.")?;
    let major = version.split('.').next()?.parse().ok()?;
    (5..=7).contains(&major).then_some(major)
}
