//! The source file and line of each instruction, from DWARF line tables.

use super::object::Elf;
use addr2line::gimli;
use object::{LittleEndian as LE, read::elf::SectionHeader};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// The instructions that were made from one line.
struct Row {
    offsets: Range<u64>,
    file: Arc<str>,
    line: u32,
}

/// The line table of a code object.
#[derive(Default)]
pub struct Lines {
    /// In rising order.
    rows: Vec<Row>,
}

impl Lines {
    /// Gives nothing for absent or damaged tables: they only add detail to messages.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let elf = Elf::parse(file).ok()?;
        let section = |name: &str| {
            let (_, header) = elf
                .elf_section_table()
                .section_by_name(LE, name.as_bytes())?;
            header.data(LE, file).ok()
        };

        // Most objects have no line table, and need none of the work below.
        section(".debug_line")?;
        let dwarf = gimli::Dwarf::load(|id| {
            let bytes = section(id.name()).unwrap_or(&[]);
            Ok::<_, ()>(gimli::EndianSlice::new(bytes, gimli::LittleEndian))
        });
        let context = addr2line::Context::from_dwarf(dwarf.ok()?).ok()?;

        let mut shared_names = FxHashMap::<&str, Arc<str>>::default();
        let mut rows = Vec::new();
        for (start, size, location) in context.find_location_range(0, u64::MAX).ok()? {
            let (Some(name), Some(line)) = (location.file, location.line) else {
                continue;
            };
            let name = shared_names.entry(name).or_insert_with(|| name.into());
            rows.push(Row {
                offsets: start..start.saturating_add(size),
                file: name.clone(),
                line,
            });

            // A row takes at least a byte, unless units that overlap repeat each other's.
            if rows.len() == file.len() {
                break;
            }
        }

        rows.sort_by_key(|row| row.offsets.start);
        Some(Self { rows })
    }

    /// The file and line of the instruction at `offset`.
    pub fn find(&self, offset: u64) -> Option<(Arc<str>, u32)> {
        let after = self.rows.partition_point(|row| row.offsets.start <= offset);
        let row = self.rows[..after].last()?;
        if !row.offsets.contains(&offset) {
            return None;
        }
        Some((row.file.clone(), row.line))
    }
}
