//! A code object as it lies in device memory: its segments and their relocations.
//!
//! An offset counts from the image's first byte. It is the address that `llvm-objdump` prints.

use super::Refusal;
use super::object::{Elf, damaged};
use object::read::elf::{ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex, elf};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The most bytes that the segments may span. It keeps offsets within 32 bits.
const MAX_IMAGE_BYTES: u64 = 1 << 31;

struct Segment {
    offset: u32,
    file: Range<usize>,
    executable: bool,
}

/// Bytes that hold an address.
struct Relocation {
    offset: u32,
    /// Which bytes of the address they are.
    part: Range<usize>,
    target: Target,
}

enum Target {
    Offset(u64),
    Absolute(u64),
    /// A symbol that only the kernels that load this entry of the global offset table need.
    Undefined(String),
}

/// The loadable part of a code object.
pub struct Image {
    file: Arc<[u8]>,
    /// In rising order, without overlap.
    segments: Vec<Segment>,
    /// In rising order.
    relocations: Vec<Relocation>,
    /// The global offset table.
    table: Range<u64>,
    pointed_to_code: OnceLock<BTreeSet<u32>>,
    size: u64,
    read_only: u64,
}

impl Image {
    pub(super) fn parse(elf: &Elf, file: Arc<[u8]>) -> Result<Self, Refusal> {
        let headers = |kind| {
            elf.elf_program_headers()
                .iter()
                .filter(move |header| header.p_type(LE) == kind)
        };
        let end_of = |header: &elf::ProgramHeader64<LE>| {
            header.p_vaddr(LE).saturating_add(header.p_memsz(LE))
        };
        let constant_to = headers(elf::PT_GNU_RELRO)
            .next()
            .map_or(0..0, |relro| relro.p_vaddr(LE)..end_of(relro));
        let (mut segments, mut size, mut stored, mut first_writable) = (Vec::new(), 0, 0, None);
        for header in headers(elf::PT_LOAD) {
            let (offset, end) = (header.p_vaddr(LE), end_of(header));
            let bytes = header
                .data(LE, &*file)
                .map_err(|()| damaged("a segment lies past its end"))?
                .len();
            stored += bytes;
            if end > MAX_IMAGE_BYTES {
                return Err(format!(
                    "its segments span {end} bytes; the limit is {MAX_IMAGE_BYTES}"
                ));
            }
            if offset < size || bytes as u64 > end - offset || stored > file.len() {
                return Err(damaged("its segments overlap"));
            }
            let flags = header.p_flags(LE);
            if flags.contains(elf::PF_W)
                && !(constant_to.contains(&offset) && end <= constant_to.end)
            {
                first_writable.get_or_insert(offset);
            }
            let start = if bytes == 0 {
                0
            } else {
                header.p_offset(LE) as usize
            };
            let executable = flags.contains(elf::PF_X);
            segments.push(Segment {
                offset: offset as u32,
                file: start..start + bytes,
                executable,
            });
            size = end;
        }
        let got = elf.elf_section_table().section_by_name(LE, b".got");
        let table = got.map_or(0..0, |(_, got)| {
            got.sh_addr(LE)..got.sh_addr(LE).saturating_add(got.sh_size(LE))
        });
        let relocations = relocations(elf, size, &table)?;
        Ok(Self {
            file,
            segments,
            relocations,
            table,
            pointed_to_code: OnceLock::new(),
            size,
            read_only: first_writable.unwrap_or(size),
        })
    }

    /// The bytes that it takes in device memory.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How many of its first bytes are constant.
    pub fn read_only(&self) -> u64 {
        self.read_only
    }

    /// Fills zeroed memory at the device address `base`, by calling `write` with offsets and bytes.
    pub fn load(&self, base: u64, mut write: impl FnMut(u64, &[u8])) {
        for segment in &self.segments {
            write(segment.offset.into(), &self.file[segment.file.clone()]);
        }
        for Relocation {
            offset,
            part,
            target,
        } in &self.relocations
        {
            let address = match *target {
                Target::Offset(offset) => base.wrapping_add(offset),
                Target::Absolute(address) => address,
                Target::Undefined(_) => 0,
            };
            write((*offset).into(), &address.to_le_bytes()[part.clone()]);
        }
    }

    /// The whole code object.
    pub fn file(&self) -> &Arc<[u8]> {
        &self.file
    }

    fn rest_of_segment(&self, offset: u32) -> Option<(&Segment, &[u8])> {
        let segment =
            self.segments[..self.segments.partition_point(|s| s.offset <= offset)].last()?;
        Some((
            segment,
            self.file[segment.file.clone()].get((offset - segment.offset) as usize..)?,
        ))
    }

    /// The stored bytes from `offset` to the end of its segment.
    pub(super) fn bytes(&self, offset: u32) -> Option<&[u8]> {
        Some(self.rest_of_segment(offset)?.1)
    }

    /// As [`Image::bytes`], if an instruction can start there.
    pub(super) fn code(&self, offset: u32) -> Option<&[u8]> {
        let (segment, bytes) = self.rest_of_segment(offset)?;
        (segment.executable && offset.is_multiple_of(4) && !bytes.is_empty()).then_some(bytes)
    }

    /// The offset that an entry of the global offset table points to. Other data may change, or be
    /// walked by a loop.
    pub(super) fn table_entry(&self, offset: u32) -> Result<Option<u32>, Refusal> {
        if !self.table.contains(&offset.into()) {
            return Ok(None);
        }
        let found = self
            .relocations
            .binary_search_by_key(&offset, |relocation| relocation.offset);
        match found.map(|index| &self.relocations[index].target) {
            Ok(&Target::Offset(target)) => Ok(target.try_into().ok()),
            Ok(Target::Undefined(name)) => Err(undefined(name)),
            _ => Ok(None),
        }
    }

    /// The code that data points to: constructors, virtual functions and tables of functions.
    pub(super) fn pointed_to_code(&self) -> &BTreeSet<u32> {
        self.pointed_to_code.get_or_init(|| {
            let pointers =
                self.relocations
                    .iter()
                    .filter_map(|relocation| match relocation.target {
                        Target::Offset(target) => target.try_into().ok(),
                        _ => None,
                    });
            pointers
                .filter(|&target| self.code(target).is_some())
                .collect()
        })
    }
}

fn undefined(name: &str) -> Refusal {
    format!("needs the undefined symbol `{name}`; link the code that defines it")
}

fn relocations(elf: &Elf, size: u64, table: &Range<u64>) -> Result<Vec<Relocation>, Refusal> {
    let (sections, symbols) = (elf.elf_section_table(), elf.elf_dynamic_symbol_table());
    let Some((_, section)) = sections.section_by_name(LE, b".rela.dyn") else {
        return Ok(Vec::new());
    };
    let entries = section
        .rela(LE, elf.data())
        .map_err(damaged)?
        .map_or(&[][..], |(entries, _)| entries);
    let mut relocations = Vec::new();
    for entry in entries {
        let (offset, addend) = (entry.r_offset.get(LE), entry.r_addend.get(LE) as u64);
        let refuse = |why: &str| format!("the relocation at offset {offset:#x} {why}");
        let (part, relative) = match entry.r_type(LE, false).0 {
            0 => continue,
            1 | 6 => (0..4, false),
            2 => (4..8, false),
            3 => (0..8, false),
            13 => (0..8, true),
            other => {
                return Err(refuse(&format!(
                    "has type {other}, which is a linker's to resolve"
                )));
            }
        };
        if offset.saturating_add(part.len() as u64) > size {
            return Err(damaged(refuse("lies outside the segments")));
        }
        let target = match entry.r_sym(LE, false) {
            _ if relative => Target::Offset(addend),
            0 => Target::Absolute(addend),
            index => {
                let symbol = symbols
                    .symbol(SymbolIndex(index as usize))
                    .map_err(damaged)?;
                let value = symbol.st_value(LE).wrapping_add(addend);
                if symbol.is_undefined(LE) && !symbol.is_weak() {
                    let name = symbols.symbol_name(LE, symbol).map_err(damaged)?;
                    let name = String::from_utf8_lossy(&name[..name.len().min(256)]);
                    if !table.contains(&offset) {
                        return Err(refuse(&undefined(&name)));
                    }
                    Target::Undefined(name.into())
                } else if symbol.is_undefined(LE) || symbol.is_absolute(LE) {
                    Target::Absolute(value)
                } else {
                    Target::Offset(value)
                }
            }
        };
        relocations.push(Relocation {
            offset: offset as u32,
            part,
            target,
        });
    }
    relocations.sort_by_key(|relocation| relocation.offset);
    Ok(relocations)
}
