//! Where in the program one of HIP's functions was called.
//!
//! A call only notes its return addresses. They become a file and a line when a report needs them.

use crate::loaded_object::LoadedObject;
use addr2line::gimli;
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSymbol};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Enough for our own frames in an unoptimised build, those of HIP's headers, and the program's call.
const FRAMES: usize = 32;
/// Part of the name of the function in which the compiler wraps the launch of a kernel.
const STUB: &str = "__device_stub__";

type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Clone)]
pub struct CallSite {
    /// The function of HIP's.
    pub function: &'static str,
    /// Innermost first.
    return_addresses: Arc<[usize]>,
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
            return_addresses: Arc::default(),
        }
    }

    pub fn return_addresses(&self) -> &[usize] {
        &self.return_addresses
    }

    /// The innermost call that the program's author wrote.
    pub fn place(&self) -> Option<Place> {
        let own = LoadedObject::own()?;
        for &return_address in self.return_addresses() {
            // The byte before a return address belongs to the call.
            let call = return_address.checked_sub(1)?;
            let object = LoadedObject::at(call)?;
            if object.bias == own.bias {
                continue;
            }

            let address = (call - object.bias) as u64;
            let object = object.path();
            let file = std::fs::read(&object).unwrap_or_default();
            let elf = Elf::parse(&*file).ok();
            if elf.as_ref().is_some_and(|elf| is_in_stub(elf, address)) {
                continue;
            }

            let lines = elf
                .and_then(|elf| lines_at(&elf, address))
                .unwrap_or_default();
            if lines.is_empty() {
                return Some(Place::Code { object, address });
            }
            if let Some(frame) = lines.into_iter().find(|frame| !frame.is_wrapper()) {
                let Frame { file, line, .. } = frame;
                return Some(Place::Line { file, line });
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

/// A function that holds a call, or was inlined there.
struct Frame {
    /// Its symbol or its name, or nothing.
    function: String,
    file: String,
    line: u32,
}

impl Frame {
    /// HIP's headers wrap some functions in templates, and a stub may be inlined.
    fn is_wrapper(&self) -> bool {
        const HEADERS: [&str; 2] = ["hip/hip_runtime_api.h", "hip/hip_ext.h"];
        let is_in = |header| Path::new(&self.file).ends_with(header);
        HEADERS.into_iter().any(is_in) || self.function.contains(STUB)
    }
}

fn is_in_stub(elf: &Elf<'_>, address: u64) -> bool {
    elf.symbols().any(|symbol| {
        let is_inside = address.wrapping_sub(symbol.address()) < symbol.size();
        is_inside && symbol.name().is_ok_and(|name| name.contains(STUB))
    })
}

/// The line of an instruction, and then those of the calls that it was inlined through.
fn lines_at(elf: &Elf<'_>, address: u64) -> Option<Vec<Frame>> {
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
            let name = frame
                .function
                .map(|function| function.name.to_string_lossy());
            lines.push(Frame {
                function: name.unwrap_or_default().into(),
                file: file.into(),
                line,
            });
        }
    }
    Some(lines)
}
