//! Tests of the library as a shared object.
//!
//! The command's tests of `exec` have this name too, so that `cargo test --test exec` builds the library for them.

#![cfg(target_os = "linux")]

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;

#[test]
fn the_library_stays_loaded_when_its_last_user_closes_it() {
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name("libwavejit_hip.so");
    let path = CString::new(path.as_os_str().as_bytes()).unwrap();

    // SAFETY: the path is a C string, and the handle is closed once.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        assert_eq!(libc::dlclose(library), 0);
        assert!(!libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD).is_null());
    }
}
