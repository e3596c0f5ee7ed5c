//! The source file and line of each instruction, from DWARF line tables.

use super::object::Elf;
use addr2line::gimli;
use object::{LittleEndian as LE, read::elf::SectionHeader};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// Ranges of offsets in rising order, each with its file and line.
#[derive(Default)]
pub struct Lines(Vec<(Range<u64>, Arc<str>, u32)>);

impl Lines {
    /// Gives nothing for absent or damaged tables: they only add detail to messages.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let elf = Elf::parse(file).ok()?;
        let section = |name: &str| {
            elf.elf_section_table()
                .section_by_name(LE, name.as_bytes())?
                .1
                .data(LE, file)
                .ok()
        };
        section(".debug_line")?;
        let dwarf = gimli::Dwarf::load(|id| {
            Ok::<_, ()>(gimli::EndianSlice::new(
                section(id.name()).unwrap_or(&[]),
                gimli::LittleEndian,
            ))
        });
        let context = addr2line::Context::from_dwarf(dwarf.ok()?).ok()?;
        let mut names = FxHashMap::<&str, Arc<str>>::default();
        let rows =
            context
                .find_location_range(0, u64::MAX)
                .ok()?
                .filter_map(|(start, size, location)| {
                    let name = names
                        .entry(location.file?)
                        .or_insert_with_key(|&name| name.into());
                    Some((
                        start..start.saturating_add(size),
                        name.clone(),
                        location.line?,
                    ))
                });
        // A row takes at least a byte, unless units that overlap repeat each other's.
        let mut rows: Vec<_> = rows.take(file.len()).collect();
        rows.sort_by_key(|row| row.0.start);
        Some(Self(rows))
    }

    pub fn find(&self, offset: u64) -> Option<(Arc<str>, u32)> {
        let (range, file, line) =
            self.0[..self.0.partition_point(|row| row.0.start <= offset)].last()?;
        range.contains(&offset).then(|| (file.clone(), *line))
    }
}
