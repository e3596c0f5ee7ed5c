//! What becomes of a launch's buffers: `--expect` and `--out`.

use super::array::Array;
use super::compare::{Comparison, Rule};
use super::flags::{Expectation, ResultFlags};
use super::inputs::Inputs;
use super::npy::{self, FileType};
use super::outcome::Failure;
use super::setup::Setup;
use super::staging::Destination;
use crate::error::printable;
use crate::{Device, Error, ErrorKind, Result};
use wavejit_ir::Cell;

/// One `--expect`, with its file read.
struct Reference<'a> {
    flag: &'a Expectation,
    actual: &'a Array,
    read_as: Cell,
    expected: Array,
}

impl<'a> Reference<'a> {
    fn read(flag: &'a Expectation, setup: &'a Setup<'_>, device: &Device) -> Result<Self> {
        let refuse = |why| {
            let message = format!("cannot compare with {}: {why}", flag.file.display());
            Error::new(ErrorKind::Usage, message)
        };
        let Some(actual) = setup.inputs.array(&flag.path) else {
            return Err(refuse(format!("argument {} is not a buffer", flag.path)));
        };

        let mut expected = npy::read(device, &flag.file)?;
        if actual.cell == Cell::Bf16 && expected.cell == Cell::U16 {
            expected.cell = Cell::Bf16;
        }
        let Some(read_as) = type_to_compare(actual, &expected) else {
            return Err(refuse(format!(
                "it holds {}, but {} is {}",
                expected.describe(),
                setup.title(&flag.path),
                actual.describe()
            )));
        };

        Ok(Self {
            flag,
            actual,
            read_as,
            expected,
        })
    }
}

/// The type as which `actual` lines up with `expected`, element for element, if there is one.
fn type_to_compare(actual: &Array, expected: &Array) -> Option<Cell> {
    let is_plain_bytes = actual.cell == Cell::U8 && actual.shape.len() == 1;
    if is_plain_bytes && actual.bytes().len() == expected.bytes().len() {
        return Some(expected.cell);
    }

    let either_is_flat = actual.shape.len() <= 1 || expected.shape.len() <= 1;
    let lines_up = actual.shape == expected.shape || either_is_flat;
    if actual.len() != expected.len() || !lines_up {
        return None;
    }

    let is_opaque = |array: &Array| array.file_type.as_ref().is_some_and(FileType::is_opaque);
    match (actual.cell, expected.cell) {
        (Cell::U16, Cell::Bf16) => Some(Cell::Bf16),
        (ours, theirs) if ours != theirs && (is_opaque(actual) || is_opaque(expected)) => None,
        (ours, _) => Some(ours),
    }
}

/// What happens to a launch's buffers after it has run. All that can be refused is refused before.
pub struct Results<'a> {
    setup: &'a Setup<'a>,
    flags: &'a ResultFlags,
    references: Vec<Reference<'a>>,
    destination: Option<Destination<'a>>,
}

impl<'a> Results<'a> {
    pub fn new(flags: &'a ResultFlags, setup: &'a Setup<'a>) -> Result<Self> {
        // On a device of their own, where no stray pointer can reach them.
        let device = Device::for_storage()?;
        let mut references = Vec::new();
        for flag in &flags.expect {
            references.push(Reference::read(flag, setup, &device)?);
        }

        let destination = match &flags.out {
            Some(folder) => Some(Destination::new(folder, setup, flags)?),
            None => None,
        };
        Ok(Self {
            setup,
            flags,
            references,
            destination,
        })
    }

    /// Writes the buffers, so that a mismatch can be looked into, and then compares them.
    pub fn finish(&self) -> Result<(), Failure> {
        self.write(&self.setup.inputs)?;
        self.compare()
    }

    /// Does what `--out` asks with `buffers`, which are the launch's or a copy of them.
    pub fn write(&self, buffers: &Inputs) -> Result<()> {
        match &self.destination {
            Some(destination) => destination.write(buffers),
            None => Ok(()),
        }
    }

    /// Does what `--expect` asks.
    pub fn compare(&self) -> Result<(), Failure> {
        let ResultFlags { rtol, atol, .. } = *self.flags;
        for reference in &self.references {
            let comparison = Comparison {
                actual: reference.actual,
                read_as: reference.read_as,
                expected: &reference.expected,
                rule: Rule::SameValue { rtol, atol },
            };
            if let Some(mismatch) = comparison.mismatch() {
                let Expectation { path, file } = reference.flag;
                let differs = format!("differs from {}", file.display());
                return Err(mismatch.failure(self.setup, path, &differs, ["actual", "expected"]));
            }
        }
        Ok(())
    }

    /// Lines that say what was done.
    pub fn summary(&self) -> String {
        let mut lines = Vec::new();
        for Expectation { path, file } in &self.flags.expect {
            let title = self.setup.title(path);
            lines.push(format!("{title} matches {}", file.display()));
        }
        if let Some(folder) = &self.flags.out {
            let is_raw = self.setup.inputs.is_raw();
            let what = if is_raw { "arena" } else { "buffers" };
            lines.push(format!("wrote the {what} to {}", folder.display()));
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}
