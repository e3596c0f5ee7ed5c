//! A code object as it lies in device memory: its segments and their relocations.
//!
//! An offset counts from the image's first byte. It is the address that `llvm-objdump` prints.

mod pieces;
mod relocation;

use super::object::{Elf, damaged};
use super::{Isa, Refusal, TargetId};
use object::read::elf::{ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use relocation::{Address, Relocation};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use wavejit_ir::variables::Piece;

/// The most bytes that the segments may span. It keeps offsets within 32 bits.
const MAX_IMAGE_BYTES: u64 = 1 << 31;

/// Instructions start at multiples of this.
const INSTRUCTION_ALIGN: u32 = 4;

struct Segment {
    offset: u32,
    /// Where its stored bytes are in the file. The rest of it is zeros.
    file: Range<usize>,
    executable: bool,
}

/// The offsets that a program header covers.
fn extent(header: &elf::ProgramHeader64<LE>) -> Range<u64> {
    let start = header.p_vaddr(LE);
    start..start.saturating_add(header.p_memsz(LE))
}

/// The offsets of the global offset table; none if there is no table.
fn global_offset_table(elf: &Elf) -> Range<u64> {
    let Some((_, section)) = elf.elf_section_table().section_by_name(LE, b".got") else {
        return 0..0;
    };
    let start = section.sh_addr(LE);
    start..start.saturating_add(section.sh_size(LE))
}

/// The loadable part of a code object.
pub struct Image {
    /// The instruction set of its code.
    pub isa: Isa,
    /// Whether its code is for a GPU whose registers have ECC.
    pub(super) has_sramecc: bool,
    file: Arc<[u8]>,
    /// In rising order, without overlap.
    segments: Vec<Segment>,
    /// In rising order.
    relocations: Vec<Relocation>,
    /// The global offset table.
    table: Range<u64>,
    size: u64,
    read_only: u64,
    /// Only the checker asks for these.
    pieces: OnceLock<Arc<[Piece]>>,
}

impl Image {
    pub(super) fn parse(elf: &Elf, file: Arc<[u8]>, target: TargetId) -> Result<Self, Refusal> {
        let headers = elf.elf_program_headers();
        // What is marked writable only for the sake of its relocations.
        let relro = headers
            .iter()
            .find(|header| header.p_type(LE) == elf::PT_GNU_RELRO)
            .map_or(0..0, extent);

        let mut segments = Vec::new();
        let mut size = 0;
        let mut stored_total = 0;
        let mut first_writable = None;
        for header in headers {
            if header.p_type(LE) != elf::PT_LOAD {
                continue;
            }
            let Range { start, end } = extent(header);
            let stored = header
                .data(LE, &*file)
                .map_err(|()| damaged("a segment lies past its end"))?
                .len();
            stored_total += stored;

            if end > MAX_IMAGE_BYTES {
                return Err(format!(
                    "its segments span {end} bytes; the limit is {MAX_IMAGE_BYTES}"
                ));
            }
            // Segments that shared the file's bytes would make a small file slow to load.
            if start < size || stored as u64 > end - start || stored_total > file.len() {
                return Err(damaged("its segments overlap"));
            }

            let flags = header.p_flags(LE);
            let is_relro = relro.contains(&start) && end <= relro.end;
            if flags.contains(elf::PF_W) && !is_relro {
                first_writable.get_or_insert(start);
            }

            // A segment that stores nothing may have any file offset.
            let in_file = if stored == 0 {
                0
            } else {
                header.p_offset(LE) as usize
            };
            segments.push(Segment {
                offset: start as u32,
                file: in_file..in_file + stored,
                executable: flags.contains(elf::PF_X),
            });
            size = end;
        }

        let table = global_offset_table(elf);
        let relocations = relocation::read(elf, size, &table)?;
        Ok(Self {
            isa: target.processor.isa,
            has_sramecc: target.has_sramecc(),
            file,
            segments,
            relocations,
            table,
            size,
            read_only: first_writable.unwrap_or(size),
            pieces: OnceLock::new(),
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
        for relocation in &self.relocations {
            let address = match relocation.address {
                Address::InImage(offset) => base.wrapping_add(offset),
                Address::Absolute(address) => address,
                Address::Undefined(_) => 0,
            };
            write(
                relocation.offset.into(),
                &address.to_le_bytes()[relocation.part.clone()],
            );
        }
    }

    /// The whole code object.
    pub fn file(&self) -> &Arc<[u8]> {
        &self.file
    }

    /// Its variables, and what lies between them.
    pub(super) fn pieces(&self) -> Result<Arc<[Piece]>, Refusal> {
        let elf = Elf::parse(&*self.file).map_err(damaged)?;
        Ok(self
            .pieces
            .get_or_init(|| pieces::pieces(&elf).into())
            .clone())
    }

    fn rest_of_segment(&self, offset: u32) -> Option<(&Segment, &[u8])> {
        let after = self
            .segments
            .partition_point(|segment| segment.offset <= offset);
        let segment = self.segments[..after].last()?;
        let stored = &self.file[segment.file.clone()];
        let rest = stored.get((offset - segment.offset) as usize..)?;
        Some((segment, rest))
    }

    /// The stored bytes from `offset` to the end of its segment.
    pub(super) fn bytes(&self, offset: u32) -> Option<&[u8]> {
        let (_, bytes) = self.rest_of_segment(offset)?;
        Some(bytes)
    }

    /// As [`Image::bytes`], if an instruction can start there.
    pub(super) fn code(&self, offset: u32) -> Option<&[u8]> {
        let (segment, bytes) = self.rest_of_segment(offset)?;
        let is_code =
            segment.executable && offset.is_multiple_of(INSTRUCTION_ALIGN) && !bytes.is_empty();
        is_code.then_some(bytes)
    }

    /// The offset that an entry of the global offset table points to. Other data may change, or be
    /// walked by a loop.
    pub(super) fn table_entry(&self, offset: u32) -> Result<Option<u32>, Refusal> {
        if !self.table.contains(&offset.into()) {
            return Ok(None);
        }
        let Ok(index) = self
            .relocations
            .binary_search_by_key(&offset, |relocation| relocation.offset)
        else {
            return Ok(None);
        };
        match &self.relocations[index].address {
            &Address::InImage(target) => Ok(target.try_into().ok()),
            Address::Absolute(_) => Ok(None),
            Address::Undefined(name) => Err(relocation::undefined(name)),
        }
    }

    /// The code that data points to: constructors, virtual functions and tables of functions.
    pub(super) fn pointed_to_code(&self) -> BTreeSet<u32> {
        let mut functions = BTreeSet::new();
        for relocation in &self.relocations {
            if let Address::InImage(target) = relocation.address
                && let Ok(target) = u32::try_from(target)
                && self.code(target).is_some()
            {
                functions.insert(target);
            }
        }
        functions
    }
}
