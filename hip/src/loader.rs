//! Which of AMD's libraries this one stands in for.
//!
//! One file serves under every name, and the loader remembers the name under which it was first asked for.

use std::ffi::CStr;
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

fn version_in(path: &str) -> Option<u32> {
    let file = path.rsplit('/').next()?;
    let (_, version) = file.split_once(".so.")?;
    let major = version.split('.').next()?.parse().ok()?;
    (5..=7).contains(&major).then_some(major)
}
