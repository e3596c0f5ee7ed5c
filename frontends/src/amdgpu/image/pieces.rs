//! Cuts an image into its variables and what lies between them, by its sections and symbols.

use crate::amdgpu::object::{Elf, variable_name};
use crate::demangle::spell;
use cpp_demangle::DemangleOptions;
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, elf};
use std::ops::Range;
use wavejit_ir::variables::{Holds, Piece};

/// The sections whose symbols each stand alone. In any other a program may walk from one to the next.
const PLAIN_SECTIONS: [&[u8]; 4] = [b".rodata", b".data.rel.ro", b".data", b".bss"];
/// How the symbols of the device libraries and of C++'s virtual tables start. They are not the user's to mend.
const NOT_THE_USERS: [&str; 4] = ["__ocml", "__ockl", "__oclc", "_ZT"];

/// Pieces in rising order, which cover every offset.
pub fn pieces(elf: &Elf) -> Vec<Piece> {
    let (data, plain) = data_sections(elf);

    let mut pieces = Vec::new();
    let mut done = i64::MIN;
    let mut symbols = symbols(elf).into_iter().peekable();
    for section in data {
        if section.start < done {
            continue;
        }
        push(&mut pieces, done..section.start, Holds::NoData);
        done = section.start;

        while let Some(symbol) = symbols.next_if(|symbol| symbol.offsets.start < section.end) {
            let Range { start, end } = symbol.offsets;
            if plain.contains(&section) && done <= start && end <= section.end {
                push(&mut pieces, done..start, Holds::UnnamedData);
                pieces.push(symbol);
                done = end;
            }
        }
        push(&mut pieces, done..section.end, Holds::UnnamedData);
        done = section.end;
    }
    push(&mut pieces, done..i64::MAX, Holds::NoData);
    pieces
}

fn push(pieces: &mut Vec<Piece>, offsets: Range<i64>, holds: Holds) {
    if !offsets.is_empty() {
        pieces.push(Piece { offsets, holds });
    }
}

/// `size` bytes from `start`, if there are any and an image can have them.
fn offsets(start: u64, size: u64) -> Option<Range<i64>> {
    let end = u32::try_from(start.checked_add(size)?).ok()?;
    (size > 0).then_some(start as i64..end.into())
}

/// The sections that a program may read, in rising order, and those of them that are plain.
fn data_sections(elf: &Elf) -> (Vec<Range<i64>>, Vec<Range<i64>>) {
    let table = elf.elf_section_table();
    let holds_data = |section: &&elf::SectionHeader64<LE>| {
        let (flags, kind) = (section.sh_flags(LE), section.sh_type(LE));
        let kinds = [
            elf::SHT_PROGBITS,
            elf::SHT_NOBITS,
            elf::SHT_INIT_ARRAY,
            elf::SHT_FINI_ARRAY,
        ];
        flags.contains(elf::SHF_ALLOC)
            && !flags.contains(elf::SHF_EXECINSTR)
            && kinds.contains(&kind)
    };
    let extent =
        |section: &elf::SectionHeader64<LE>| offsets(section.sh_addr(LE), section.sh_size(LE));

    let mut data: Vec<_> = table.iter().filter(holds_data).filter_map(extent).collect();
    data.sort_by_key(|section| section.start);

    let named = |name: &&[u8]| extent(table.section_by_name(LE, name)?.1);
    (data, PLAIN_SECTIONS.iter().filter_map(named).collect())
}

/// The data symbols in rising order. Those that overlap, as aliases do, have become one.
fn symbols(elf: &Elf) -> Vec<Piece> {
    let mut found = Vec::new();
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        for symbol in table.iter() {
            if symbol.st_type() == elf::STT_OBJECT
                && !symbol.is_undefined(LE)
                && !symbol.is_absolute(LE)
                && let Ok(name) = table.symbol_name(LE, symbol)
                && let Some(offsets) = offsets(symbol.st_value(LE), symbol.st_size(LE))
            {
                found.push((offsets, name));
            }
        }
    }
    found.sort_by_key(|(offsets, _)| (offsets.start, -offsets.end));

    let mut symbols: Vec<Piece> = Vec::new();
    for (offsets, name) in found {
        match symbols.last_mut() {
            Some(last) if offsets.start < last.offsets.end => {
                last.offsets.end = last.offsets.end.max(offsets.end);
            }
            _ => push(&mut symbols, offsets, held_by(name)),
        }
    }
    symbols
}

fn held_by(symbol: &[u8]) -> Holds {
    match variable_name(symbol) {
        Some(name) if !NOT_THE_USERS.iter().any(|start| name.starts_with(start)) => {
            Holds::Variable(spell(name, DemangleOptions::new()).unwrap_or_else(|| name.into()))
        }
        _ if symbol.ends_with(b".kd") => Holds::NoData,
        _ => Holds::UnnamedData,
    }
}
