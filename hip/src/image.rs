//! Finds the end of a code object or a bundle in memory. HIP's functions are given only its start.

use object::LittleEndian as LE;
use object::elf::{ELFMAG, FileHeader64, SHT_NOBITS, SectionHeader64};
use std::slice;

const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8] = b"CCOB";

/// No module that loads is longer, and no bundle has more entries. A header that says otherwise is damaged.
pub const MAX_BYTES: u64 = 1 << 28;
const MAX_ENTRIES: u64 = 256;

/// Whether a file starts as machine code does.
pub fn is_one(file: &[u8]) -> bool {
    [&ELFMAG, BUNDLE, COMPRESSED_BUNDLE]
        .iter()
        .any(|magic| file.starts_with(magic))
}

/// The start of an image, which is readable for as far as its own headers say.
struct Image(*const u8);

/// The image at `start`, unless it is of no known kind.
///
/// # Safety
/// `start` is a C string, or an image that is as long as it says. The result must not outlive it.
pub unsafe fn at<'a>(start: *const u8) -> Option<&'a [u8]> {
    let image = Image(start);
    let len = if image.starts_with(&ELFMAG) {
        image.elf_len()?
    } else if image.starts_with(BUNDLE) {
        image.bundle_len()?
    } else if image.starts_with(COMPRESSED_BUNDLE) {
        image.compressed_len()?
    } else {
        return None;
    };
    // SAFETY: the caller's promise.
    (len <= MAX_BYTES).then(|| unsafe { slice::from_raw_parts(start, len as usize) })
}

impl Image {
    fn read<T: object::Pod>(&self, offset: u64) -> Option<T> {
        // SAFETY: callers read only what an earlier part of the image says is there, and any bytes are a `T`.
        (offset < MAX_BYTES)
            .then(|| unsafe { self.0.add(offset as usize).cast::<T>().read_unaligned() })
    }

    /// Reads no further than the first byte that differs.
    fn starts_with(&self, magic: &[u8]) -> bool {
        (0..)
            .zip(magic)
            .all(|(offset, &byte)| self.read(offset) == Some(byte))
    }

    /// Linkers put the table of sections last, but need not.
    fn elf_len(&self) -> Option<u64> {
        let header: FileHeader64<LE> = self.read(0)?;
        let entry_bytes = size_of::<SectionHeader64<LE>>() as u64;
        if u64::from(header.e_shentsize.get(LE)) != entry_bytes {
            return None;
        }

        let table = header.e_shoff.get(LE);
        let mut end = table.checked_add(u64::from(header.e_shnum.get(LE)) * entry_bytes)?;
        for offset in (table..end).step_by(entry_bytes as usize) {
            let section: SectionHeader64<LE> = self.read(offset)?;
            if section.sh_type.get(LE) != SHT_NOBITS {
                end = end.max(
                    section
                        .sh_offset
                        .get(LE)
                        .checked_add(section.sh_size.get(LE))?,
                );
            }
        }
        Some(end)
    }

    /// After the magic comes a count, and for each entry its offset, its size, and an id with its length first.
    fn bundle_len(&self) -> Option<u64> {
        let mut at = BUNDLE.len() as u64;
        let count = self.read::<u64>(at).filter(|&count| count <= MAX_ENTRIES)?;
        at += 8;

        let mut end = 0;
        for _ in 0..count {
            let [offset, size, id_bytes]: [u64; 3] = self.read(at)?;
            end = end.max(offset.checked_add(size)?);
            at = (at + 24).checked_add(id_bytes)?;
        }
        Some(end.max(at))
    }

    /// After the magic come a version, a method, and the length, whose width depends on the version.
    fn compressed_len(&self) -> Option<u64> {
        match self.read::<u16>(4)? {
            2 => self.read::<u32>(8).map(u64::from),
            3 => self.read(8),
            _ => None,
        }
    }
}
