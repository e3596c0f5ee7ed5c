//! Where in the program one of HIP's functions was called.
//!
//! A call only notes its return addresses. They become a file and a line when a report needs them.

use addr2line::gimli;
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, elf};
use std::ffi::{CStr, OsStr, c_void};
use std::fmt;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Enough for our own frames in an unoptimised build, those of HIP's headers, and the program's call.
const FRAMES: usize = 20;

#[derive(Clone)]
pub struct CallSite {
    /// The function of HIP's.
    pub function: &'static str,
    /// Innermost first.
    return_addresses: Box<[usize]>,
}

/// A call in the program.
pub enum Place {
    Line {
        file: String,
        line: u32,
    },
    /// It has no line table. The address is the one that `addr2line` takes.
    Code {
        object: PathBuf,
        address: u64,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{file}:{line}"),
            Self::Code { object, address } => write!(f, "{}+{address:#x}", object.display()),
        }
    }
}

impl CallSite {
    /// The call of `function` that this thread is in.
    pub fn here(function: &'static str) -> Self {
        let mut frames = [0; FRAMES];
        // SAFETY: there is room for that many addresses.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), FRAMES as i32) };
        Self {
            function,
            return_addresses: frames[..count.max(0) as usize].into(),
        }
    }

    /// Something that no call of the program's did.
    pub fn implicit(function: &'static str) -> Self {
        Self {
            function,
            return_addresses: Box::default(),
        }
    }

    /// The innermost call that is neither ours nor in one of HIP's headers, which wrap some functions in templates.
    pub fn place(&self) -> Option<Place> {
        let own_base = object_at(object_at as *const () as usize)?.dli_fbase;
        for &return_address in &self.return_addresses {
            let object = object_at(return_address)?;
            if object.dli_fbase == own_base {
                continue;
            }

            // The byte before a return address belongs to the call.
            let offset = (return_address - 1 - object.dli_fbase as usize) as u64;
            let path = path_of(&object);
            let file = std::fs::read(&path).unwrap_or_default();
            let elf = ElfFile64::<LittleEndian>::parse(&*file).ok();
            let is_fixed = elf
                .as_ref()
                .is_some_and(|elf| elf.elf_header().e_type.get(LittleEndian) == elf::ET_EXEC);
            let address = if is_fixed {
                return_address as u64 - 1
            } else {
                offset
            };

            let lines = elf
                .and_then(|elf| lines_at(&elf, address))
                .unwrap_or_default();
            if lines.is_empty() {
                return Some(Place::Code {
                    object: path,
                    address,
                });
            }
            if let Some(place) = lines.into_iter().find(|place| !is_in_hip_header(place)) {
                return Some(place);
            }
        }
        None
    }
}

impl fmt::Display for CallSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some(place) => write!(f, "{} at {place}", self.function),
            None => f.write_str(self.function),
        }
    }
}

/// The executable or the library that is loaded at `address`.
pub fn object_at(address: usize) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `info` if it succeeds.
    unsafe {
        (libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0).then(|| info.assume_init())
    }
}

/// The file of a loaded object.
pub fn path_of(object: &libc::Dl_info) -> PathBuf {
    // The loader calls the executable by `argv[0]`, which need not be a path to it.
    // SAFETY: `getauxval` has no conditions.
    let headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    let is_executable =
        object_at(headers as usize).is_some_and(|main| main.dli_fbase == object.dli_fbase);
    if is_executable || object.dli_fname.is_null() {
        return std::env::current_exe().unwrap_or_default();
    }

    // SAFETY: the loader keeps the name for as long as the object is loaded.
    let name = unsafe { CStr::from_ptr(object.dli_fname) };
    OsStr::from_bytes(name.to_bytes()).into()
}

fn is_in_hip_header(place: &Place) -> bool {
    let Place::Line { file, .. } = place else {
        return false;
    };
    Path::new(file).ends_with("hip/hip_runtime_api.h")
}

/// The line of an instruction, and then those of the calls that it was inlined through.
fn lines_at(elf: &ElfFile64<'_, LittleEndian>, address: u64) -> Option<Vec<Place>> {
    let section = |id: gimli::SectionId| {
        let found = elf
            .elf_section_table()
            .section_by_name(LittleEndian, id.name().as_bytes());
        let bytes = found.and_then(|(_, header)| header.data(LittleEndian, elf.data()).ok());
        Ok::<_, ()>(gimli::EndianSlice::new(
            bytes.unwrap_or_default(),
            gimli::LittleEndian,
        ))
    };
    let context = addr2line::Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()?;

    let mut lines = Vec::new();
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    while let Some(frame) = frames.next().ok()? {
        if let Some(addr2line::Location {
            file: Some(file),
            line: Some(line),
            ..
        }) = frame.location
        {
            lines.push(Place::Line {
                file: file.into(),
                line,
            });
        }
    }
    Some(lines)
}
