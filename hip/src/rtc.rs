//! The `hiprtc*` functions, which programs linked against HIP 5 or 6 may take from this library.
//!
//! Compiling needs no GPU, so each call goes to AMD's `libhiprtc`, if the machine has one.

use crate::{loader, report};
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

/// `HIPRTC_ERROR_INTERNAL_ERROR`.
const INTERNAL_ERROR: c_int = 11;

/// Every parameter is a pointer or an integer, so each takes one register or one slot of the stack.
type Word = usize;

/// Looks where the loader does, which includes what is loaded already, then where the program would have found AMD's
/// `libamdhip64`, and then in ROCm's directory.
fn open() -> Option<usize> {
    let rocm = PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let own = format!("libhiprtc.so.{}", loader::major_version());
    let names = [
        &own,
        "libhiprtc.so",
        "libhiprtc.so.7",
        "libhiprtc.so.6",
        "libhiprtc.so.5",
    ];

    let mut directories = vec![PathBuf::new()];
    directories.extend(loader::program_search_path());
    directories.push(rocm.join("lib"));

    for directory in directories {
        for name in names {
            let path = CString::new(directory.join(name).into_os_string().into_vec()).ok()?;
            // SAFETY: the path is a C string, and the program has asked for this library's work.
            let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
            if !library.is_null() {
                return Some(library as usize);
            }
        }
    }

    report::warn(
        "hiprtc needs AMD's libhiprtc, which was not found: set ROCM_PATH, or add its directory to LD_LIBRARY_PATH",
    );
    None
}

fn find(name: &str) -> Option<*mut c_void> {
    static LIBRARY: OnceLock<Option<usize>> = OnceLock::new();
    let library = (*LIBRARY.get_or_init(open))?;

    let symbol = CString::new(name).ok()?;
    // SAFETY: the library is never closed, and the name is a C string.
    let function = unsafe { libc::dlsym(library as *mut c_void, symbol.as_ptr()) };
    if function.is_null() {
        report::warn(&format!("{name} is not in this machine's libhiprtc"));
    }
    (!function.is_null()).then_some(function)
}

/// Exports functions that call their namesakes, or give `$failure` if there are none.
macro_rules! forward {
    ($result:ty, $failure:expr; $($name:ident($($parameter:ident),*);)*) => {$(
        /// Calls AMD's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: Word),*) -> $result {
            let Some(function) = find(stringify!($name)) else {
                return $failure;
            };
            type Namesake = unsafe extern "C" fn($($parameter: Word),*) -> $result;
            // SAFETY: it has these parameters, and the program keeps its contract.
            unsafe { std::mem::transmute::<*mut c_void, Namesake>(function)($($parameter),*) }
        }
    )*};
}

forward! {
    *const c_char, c"AMD's libhiprtc was not found".as_ptr();
    hiprtcGetErrorString(result);
}

forward! {
    c_int, INTERNAL_ERROR;
    hiprtcVersion(major, minor);
    hiprtcCreateProgram(program, source, name, header_count, headers, header_names);
    hiprtcDestroyProgram(program);
    hiprtcAddNameExpression(program, expression);
    hiprtcCompileProgram(program, option_count, options);
    hiprtcGetLoweredName(program, expression, name);
    hiprtcGetProgramLog(program, log);
    hiprtcGetProgramLogSize(program, bytes);
    hiprtcGetCode(program, code);
    hiprtcGetCodeSize(program, bytes);
    hiprtcGetBitcode(program, bitcode);
    hiprtcGetBitcodeSize(program, bytes);
    hiprtcLinkCreate(option_count, options, values, state);
    hiprtcLinkAddFile(state, input_type, path, option_count, options, values);
    hiprtcLinkAddData(state, input_type, image, bytes, name, option_count, options, values);
    hiprtcLinkComplete(state, binary, bytes);
    hiprtcLinkDestroy(state);
}
