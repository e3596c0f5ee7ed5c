//! What a check found.

use crate::error::printable;
use crate::{Error, ErrorKind, Fault, FaultKind};
use annotate_snippets::{Level, Renderer};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;

/// One thing that [`Launch::check`](crate::Launch::check) found, with all its repeats at the same places.
///
/// It displays as one line. [`Finding::render`] gives the whole report, and so does `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    fault: Fault,
    earlier: Option<Box<Fault>>,
    used: Option<Box<Fault>>,
    count: u64,
    pub(crate) packet: Option<u64>,
    notes: Vec<String>,
}

/// A fault that ended a launch, as a check would list it.
impl From<Fault> for Finding {
    fn from(fault: Fault) -> Self {
        Self {
            fault,
            earlier: None,
            used: None,
            count: 1,
            packet: None,
            notes: Vec::new(),
        }
    }
}

impl Finding {
    pub(crate) fn new(kernel: &wavejit_ir::Kernel, found: wavejit_checker::Finding) -> Self {
        let fault = |report| Fault::new(kernel, report);
        Self {
            fault: fault(found.report),
            earlier: found.earlier.map(fault).map(Box::new),
            used: found.used.map(fault).map(Box::new),
            count: found.count,
            packet: None,
            notes: Vec::new(),
        }
    }

    /// Its kind.
    pub fn kind(&self) -> FaultKind {
        self.fault.kind()
    }

    /// Its first occurrence; of a race's two accesses, the one that ran later.
    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    /// The other access of a race, with the offset at which the two meet; or, in machine code, the barrier that an
    /// earlier wave waited at, or the load that was not waited for.
    pub fn earlier(&self) -> Option<&Fault> {
        self.earlier.as_deref()
    }

    /// In machine code, where the value of the uninitialised or racing read does harm: at a branch, in an address,
    /// or in a store to a buffer.
    pub fn used(&self) -> Option<&Fault> {
        self.used.as_deref()
    }

    /// How often it occurred.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The index of the packet that made it, if a [queue](crate::queue::QueueBuilder::check) found it.
    pub fn packet(&self) -> Option<u64> {
        self.packet
    }

    /// Adds a line to its [report](Finding::render), for what only the host knows, such as where a buffer was made.
    pub fn add_note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// The report of several lines that the command line prints.
    pub fn render(&self) -> String {
        self.render_with(&Renderer::plain())
    }

    pub(crate) fn render_with(&self, renderer: &Renderer) -> String {
        let mut error = Error::of_fault(self.fault.clone());
        if let Some(packet) = self.packet {
            error = error.note(format!("in packet {packet}"));
        }
        for note in &self.notes {
            error = error.note(note);
        }
        if self.count > 1 {
            error = error.note(format!("this happened {} times", self.count));
        }

        let mut text = error.render_with(renderer);
        for side in self.earlier.iter().chain(&self.used) {
            let note = Error::new(ErrorKind::Fault, &side.report.title).about(side);
            text += "\n";
            text += &note.render_as(Level::NOTE, renderer);
        }
        text
    }
}

/// What a reader of the source can tell of one side of a finding.
#[derive(PartialEq, Eq, Hash)]
struct SourceSide {
    title: String,
    operation: Option<String>,
    argument: Option<usize>,
    buffer: Option<String>,
    /// The file and line of each frame.
    lines: Vec<(String, usize)>,
}

impl SourceSide {
    /// None unless every frame has a line.
    fn of(side: &Fault) -> Option<Self> {
        let location = side.location()?;
        let frames = location.stack().iter().chain(location.other_stack());
        let lines: Vec<_> = frames
            .map(|frame| (frame.file().into(), frame.line()))
            .collect();
        let has_lines = !lines.is_empty() && lines.iter().all(|&(_, line)| line != 0);
        has_lines.then(|| Self {
            title: side.report.title.clone(),
            operation: location.operation().map(Into::into),
            argument: side.argument(),
            buffer: side.buffer().map(Into::into),
            lines,
        })
    }
}

/// Counts as repeats the races and reads that differ only in their instructions, as an unrolled loop's do. The other
/// kinds are about the instructions themselves.
pub(crate) fn merge_repeats(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    let mut positions = HashMap::new();
    for finding in findings {
        let sides = [Some(finding.fault()), finding.earlier(), finding.used()];
        let sides: Option<Vec<_>> = sides.into_iter().flatten().map(SourceSide::of).collect();
        let is_about_source = matches!(
            finding.kind(),
            FaultKind::DataRace | FaultKind::UninitializedRead
        );

        if is_about_source && let Some(sides) = sides {
            match positions.entry((finding.packet, sides)) {
                Entry::Vacant(first) => _ = first.insert(merged.len()),
                Entry::Occupied(first) => {
                    merged[*first.get()].count += finding.count;
                    continue;
                }
            }
        }
        merged.push(finding);
    }
    merged
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Error::of_fault(self.fault.clone()))?;
        if let Some(other) = self.earlier().and_then(Fault::location) {
            write!(f, "; the other is at {}", printable(&other.to_string()))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render())
    }
}
