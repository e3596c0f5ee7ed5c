//! Finds the executable or the library that lies at an address.
//!
//! `dladdr` would do, but it takes the lock that `dlclose` holds while a plugin's destructor waits for its kernels.
//! A thread that reported a fault of one of them would never finish.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct LoadedObject {
    /// What the loader calls it. The executable's is empty.
    pub name: CString,
    /// What the loader has added to the addresses in its file.
    pub bias: usize,
}

struct Search {
    address: usize,
    found: Option<LoadedObject>,
}

impl LoadedObject {
    pub fn at(address: usize) -> Option<Self> {
        let mut search = Search {
            address,
            found: None,
        };
        // SAFETY: `visit` takes a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.found
    }

    /// The one that holds this code.
    pub fn own() -> Option<Self> {
        Self::at(visit as *const () as usize)
    }

    pub fn path(&self) -> PathBuf {
        if self.name.is_empty() {
            return std::env::current_exe().unwrap_or_default();
        }
        OsStr::from_bytes(self.name.as_bytes()).into()
    }
}

/// Looks at one object. Anything but 0 ends the search.
unsafe extern "C" fn visit(
    object: *mut libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes an object, with its name and its segments, and passes our `Search` on.
    let (object, search) = unsafe { (&*object, &mut *search.cast::<Search>()) };
    // SAFETY: as above.
    let segments =
        unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };

    let in_file = (search.address as u64).wrapping_sub(object.dlpi_addr);
    let holds_it = |segment: &libc::Elf64_Phdr| {
        segment.p_type == libc::PT_LOAD && in_file.wrapping_sub(segment.p_vaddr) < segment.p_memsz
    };
    if !segments.iter().any(holds_it) {
        return 0;
    }

    search.found = Some(LoadedObject {
        // SAFETY: as above.
        name: unsafe { CStr::from_ptr(object.dlpi_name) }.into(),
        bias: object.dlpi_addr as usize,
    });
    1
}
