//! Where in the program one of HIP's functions was called.
//!
//! A call only notes its return addresses. They become a file and a line when a report needs them.

use crate::loaded_object::LoadedObject;
use addr2line::gimli;
use object::LittleEndian;
use object::read::elf::{ElfFile64, SectionHeader};
use std::fmt;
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
        let own = LoadedObject::own()?;
        for &return_address in &self.return_addresses {
            // The byte before a return address belongs to the call.
            let call = return_address.checked_sub(1)?;
            let object = LoadedObject::at(call)?;
            if object.bias == own.bias {
                continue;
            }

            let address = (call - object.bias) as u64;
            let object = object.path();
            let lines = lines_at(&object, address).unwrap_or_default();
            if lines.is_empty() {
                return Some(Place::Code { object, address });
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

fn is_in_hip_header(place: &Place) -> bool {
    let Place::Line { file, .. } = place else {
        return false;
    };
    Path::new(file).ends_with("hip/hip_runtime_api.h")
}

/// The line of an instruction, and then those of the calls that it was inlined through.
fn lines_at(object: &Path, address: u64) -> Option<Vec<Place>> {
    let file = std::fs::read(object).ok()?;
    let elf = ElfFile64::<LittleEndian>::parse(&*file).ok()?;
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
