//! The functions, files and lines that each instruction was made from, by DWARF and by symbols.
//!
//! Nothing is read until a report asks. Absent or damaged tables give less, and never an error:
//! they only add detail to messages.

use super::clauses::{self, Follower};
use super::object::Elf;
use super::tail_calls::Functions;
use super::{CodeObject, Image};
use gimli::{EndianArcSlice, LittleEndian};
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, elf};
use rustc_hash::FxHashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use wavejit_ir::calls::{Caller, DebugInfo, SourceFrame, SourceFrames};

type Reader = EndianArcSlice<LittleEndian>;

/// `addr2line` recurses once for each level of inlining, so a file that nests deeper than this
/// gives only each instruction's own line.
const MAX_NESTING: isize = 200;
/// Every instruction starts at a multiple of this.
const INSTRUCTION_ALIGNMENT: usize = 4;
/// How far to look on each side for the line of an instruction that has none.
const NEIGHBOURHOOD_BYTES: u64 = 512;
/// Longer names are left out. Many frames may share the bytes of one.
const MAX_NAME_BYTES: usize = 1 << 12;

/// The debugging information of a code object.
pub struct Lines {
    file: Arc<[u8]>,
    /// Read at the first question. `addr2line` fills caches as it answers, so it needs the lock.
    tables: Mutex<Option<Tables>>,
}

impl Lines {
    pub fn new(file: Arc<[u8]>) -> Self {
        let tables = Mutex::default();
        Self { file, tables }
    }

    fn ask<T>(&self, question: impl FnOnce(&mut Tables) -> T) -> T {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        question(tables.get_or_insert_with(|| Tables::read(&self.file).unwrap_or_default()))
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").finish_non_exhaustive()
    }
}

impl DebugInfo for Lines {
    fn frames(&self, offset: u64) -> Arc<SourceFrames> {
        self.ask(|tables| tables.frames(&self.file, offset))
    }

    fn tail_calls(&self, call: u32, reached: u64) -> Vec<Caller> {
        self.ask(|tables| tables.tail_calls(call, reached).unwrap_or_default())
    }
}

/// A function that has a symbol.
struct Symbol {
    offsets: Range<u64>,
    /// Where its name starts in the file. It ends at a zero.
    name: usize,
}

impl Symbol {
    fn name(&self, file: &[u8]) -> Option<String> {
        let bytes = file.get(self.name..)?;
        let len = (bytes.iter().take(MAX_NAME_BYTES)).position(|&byte| byte == 0)?;
        Some(String::from_utf8_lossy(&bytes[..len]).into_owned())
    }
}

#[derive(Default)]
struct Tables {
    dwarf: Option<addr2line::Context<Reader>>,
    /// Whether the entries of inlined functions can be read.
    is_shallow: bool,
    /// In rising order.
    symbols: Vec<Symbol>,
    image: Option<Image>,
    /// Those of each function that has been asked about, by its start.
    followers: FxHashMap<u64, FxHashMap<u64, Follower>>,
    answers: FxHashMap<u64, Arc<SourceFrames>>,
    /// By the call, and the start of the function that it has led to.
    tail_calls: FxHashMap<(u32, u64), Option<Vec<Caller>>>,
}

impl Tables {
    fn read(file: &Arc<[u8]>) -> Option<Self> {
        let elf = Elf::parse(&**file).ok()?;
        let section = |id: gimli::SectionId| {
            let found = (elf.elf_section_table()).section_by_name(LE, id.name().as_bytes());
            let bytes = found.and_then(|(_, header)| header.data(LE, &**file).ok());
            let range = match bytes {
                Some(bytes) if !bytes.is_empty() => {
                    let start = position_in(file, bytes);
                    start..start + bytes.len()
                }
                _ => 0..0,
            };
            Ok::<_, ()>(Reader::new(file.clone(), LittleEndian).range(range))
        };

        let dwarf = gimli::Dwarf::load(section).ok()?;
        Some(Self {
            is_shallow: is_shallow(&dwarf),
            dwarf: addr2line::Context::from_dwarf(dwarf).ok(),
            symbols: symbols(&elf),
            image: CodeObject::parse("", file.clone())
                .ok()
                .map(|object| object.image),
            ..Self::default()
        })
    }

    fn frames(&mut self, file: &[u8], offset: u64) -> Arc<SourceFrames> {
        if let Some(known) = self.answers.get(&offset) {
            return known.clone();
        }

        let likely = self.best_frames(file, offset);
        let frames = Arc::new(match self.follower(offset) {
            Some(follower) => self.in_clause(likely, follower),
            None => SourceFrames {
                likely,
                other: None,
            },
        });
        self.answers.insert(offset, frames.clone());
        frames
    }

    fn tail_calls(&mut self, call: u32, reached: u64) -> Option<Vec<Caller>> {
        let entry_of = |offset| Some(self.symbol_at(offset)?.offsets.start);
        let key = (call, entry_of(reached)?);
        if let Some(known) = self.tail_calls.get(&key) {
            return known.clone();
        }

        let functions = Functions {
            image: self.image.as_ref()?,
            entry_of: &entry_of,
        };
        let chain = functions.between(call, reached);
        self.tail_calls.insert(key, chain.clone());
        chain
    }

    fn symbol_at(&self, offset: u64) -> Option<&Symbol> {
        let after = (self.symbols).partition_point(|symbol| symbol.offsets.start <= offset);
        (self.symbols[..after].last()).filter(|symbol| symbol.offsets.contains(&offset))
    }

    /// The instruction at `offset`, if it follows another in a clause.
    fn follower(&mut self, offset: u64) -> Option<Follower> {
        let function = self.symbol_at(offset)?.offsets.clone();
        let image = self.image.as_ref()?;
        let followers = self.followers.entry(function.start);
        let followers = followers.or_insert_with(|| clauses::followers(image, &function));
        followers.get(&offset).copied()
    }

    /// Chooses between the frames of a `clause` and those of its `follower`'s address.
    fn in_clause(&self, mut clause: Vec<SourceFrame>, follower: Follower) -> SourceFrames {
        let has_lines = |frames: &Vec<SourceFrame>| {
            !frames.is_empty() && frames.iter().all(|frame| frame.origin.is_some())
        };
        let frames_at = |offset: Option<u64>| Some(self.stated_frames(offset?)).filter(has_lines);
        let first = frames_at(follower.first_address).map(|frames| lines(&frames));
        let own = frames_at(follower.own_address);

        let stated = lines(&clause);
        let is_confirmed = own.as_ref().is_some_and(|own| lines(own) == stated);
        if is_confirmed || !has_lines(&clause) {
            return SourceFrames {
                likely: clause,
                other: None,
            };
        }

        // Addresses that were all computed in one line say nothing of which access is where.
        let mut own = own.filter(|own| Some(lines(own)) != first);
        for frame in clause.iter_mut().chain(own.iter_mut().flatten()) {
            frame.is_approximate = true;
        }
        if let Some(outermost) = own.as_mut().and_then(|own| own.last_mut()) {
            outermost.function = clause.last().and_then(|frame| frame.function.clone());
        }

        // An address is the better guess if the first access has its own in its line, or if it comes
        // too late in the source to be for the clause's line.
        let (likely, other) = match own {
            Some(own) if first.as_ref() == Some(&stated) || lines(&own) > stated => {
                (own, Some(clause))
            }
            own => (clause, own),
        };
        SourceFrames { likely, other }
    }

    /// The frames at `offset`, innermost first, with what DWARF leaves open filled in.
    fn best_frames(&self, file: &[u8], offset: u64) -> Vec<SourceFrame> {
        let mut frames = self.stated_frames(offset);
        let symbol = self.symbol_at(offset);

        if let Some(symbol) = symbol {
            for neighbour in neighbours(offset, &symbol.offsets) {
                if frames.iter().all(|frame| frame.origin.is_some()) {
                    break;
                }
                borrow_lines(&mut frames, &self.stated_frames(neighbour));
            }
        }

        // Line tables alone name a function only if something was inlined into it.
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        if let Some(outermost) = frames.last_mut()
            && outermost.function.is_none()
        {
            outermost.function = symbol.and_then(|symbol| symbol.name(file));
        }
        frames
    }

    /// What DWARF says of `offset`, innermost first.
    fn stated_frames(&self, offset: u64) -> Vec<SourceFrame> {
        let Some(dwarf) = &self.dwarf else {
            return Vec::new();
        };
        let frame = |function, location: Option<addr2line::Location>| SourceFrame {
            function,
            origin: location.and_then(|at| Some((bounded(at.file?)?, at.line?))),
            is_approximate: false,
        };

        let mut frames = Vec::new();
        if self.is_shallow
            && let Ok(mut found) = dwarf.find_frames(offset).skip_all_loads()
        {
            while let Ok(Some(next)) = found.next() {
                let name = (next.function).and_then(|name| bounded(&name.raw_name().ok()?));
                frames.push(frame(name, next.location));
            }
        } else if let Ok(location @ Some(_)) = dwarf.find_location(offset) {
            frames.push(frame(None, location));
        }
        frames
    }
}

/// The line of each frame, outermost first, so that these compare in the order of the source.
fn lines(frames: &[SourceFrame]) -> Vec<Option<(String, u32)>> {
    frames
        .iter()
        .rev()
        .map(|frame| frame.origin.clone())
        .collect()
}

fn bounded(name: &str) -> Option<String> {
    (name.len() <= MAX_NAME_BYTES).then(|| name.into())
}

/// Where `part`, which is a slice of `file`, starts in it.
fn position_in(file: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - file.as_ptr().addr()
}

/// The offsets near `offset` in its `function`: those before it and then those after, nearest first.
fn neighbours(offset: u64, function: &Range<u64>) -> impl Iterator<Item = u64> {
    let start = function
        .start
        .max(offset.saturating_sub(NEIGHBOURHOOD_BYTES));
    let end = function.end.min(offset.saturating_add(NEIGHBOURHOOD_BYTES));
    let before = (start..=offset).rev().step_by(INSTRUCTION_ALIGNMENT);
    let after = (offset..end).step_by(INSTRUCTION_ALIGNMENT);
    before.skip(1).chain(after.skip(1))
}

/// A compiler gives no line to an instruction or a call that it has merged or moved. Such a frame
/// takes the line of a `neighbour` that is in the same function, reached by the same calls.
fn borrow_lines(frames: &mut [SourceFrame], neighbour: &[SourceFrame]) {
    for (frame, theirs) in frames.iter_mut().rev().zip(neighbour.iter().rev()) {
        if frame.function != theirs.function {
            return;
        }

        let has_own_line = frame.origin.is_some() && !frame.is_approximate;
        if frame.origin.is_none() && theirs.origin.is_some() {
            frame.origin.clone_from(&theirs.origin);
            frame.is_approximate = true;
        } else if has_own_line && frame.origin != theirs.origin {
            return;
        }
    }
}

/// Whether no entry nests deeper than [`MAX_NESTING`], as far as the entries can be read.
fn is_shallow(dwarf: &gimli::Dwarf<Reader>) -> bool {
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        let Ok(abbreviations) = dwarf.abbreviations(&header) else {
            continue;
        };
        let Ok(mut entries) = header.entries_raw(&abbreviations, None) else {
            continue;
        };

        while !entries.is_empty() {
            let Ok(entry) = entries.read_abbreviation() else {
                break;
            };
            if entries.next_depth() > MAX_NESTING {
                return false;
            }
            if entry.is_some_and(|entry| entries.skip_attributes(entry.attributes()).is_err()) {
                break;
            }
        }
    }
    true
}

fn symbols(elf: &Elf) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        for symbol in table.iter() {
            if symbol.st_type() == elf::STT_FUNC
                && !symbol.is_undefined(LE)
                && let Ok(name @ [_, ..]) = table.symbol_name(LE, symbol)
            {
                let start = symbol.st_value(LE);
                symbols.push(Symbol {
                    offsets: start..start.saturating_add(symbol.st_size(LE)),
                    name: position_in(elf.data(), name),
                });
            }
        }
    }
    symbols.sort_by_key(|symbol| (symbol.offsets.start, symbol.offsets.end));
    symbols
}
