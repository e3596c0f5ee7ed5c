//! Compares buffers, with each other or with what `--expect` gives.

use super::array::Array;
use super::flags::ResultFlags;
use super::npy;
use super::number::Number;
use super::outcome::Failure;
use super::setup::{Inputs, Setup};
use super::staging::Destination;
use crate::{Error, ErrorKind, Result};
use serde_json::json;
use std::path::Path;
use wavejit_ir::Cell;

/// Where two buffers first differ.
pub struct Mismatch {
    index: u64,
    /// The index in each dimension.
    position: Vec<u64>,
    values: [Number; 2],
    count: u64,
    len: u64,
}

impl Mismatch {
    /// Compares arrays of as many bytes, as the elements of `reference`. Any NaN equals any other; other floats
    /// with different bits are equal if `close` says so.
    pub fn find(ours: &Array, reference: &Array, close: impl Fn(f64, f64) -> bool) -> Option<Self> {
        let (cell, size) = (reference.cell, reference.cell.size());
        let values = |index: u64| {
            [ours, reference].map(|array| Number {
                cell,
                bits: array.bytes().load(index * u64::from(size), size, false),
            })
        };
        let differs = |&index: &u64| {
            let [a, b] = values(index);
            a != b
                && !a
                    .float()
                    .zip(b.float())
                    .is_some_and(|(a, b)| a.is_nan() && b.is_nan() || close(a, b))
        };
        let pieces = ours
            .pieces()
            .filter(|piece| ours.read(piece.clone()) != reference.read(piece.clone()));
        let mut wrong = pieces
            .flat_map(|piece| piece.start / u64::from(size)..piece.end / u64::from(size))
            .filter(differs);
        let index = wrong.next()?;
        let shape = &reference.shape;
        let position = (0..shape.len())
            .map(|d| index / shape[d + 1..].iter().product::<u64>() % shape[d])
            .collect();
        Some(Self {
            index,
            position,
            values: values(index),
            count: 1 + wrong.count() as u64,
            len: reference.len(),
        })
    }

    /// The failure for argument `index`. `sides` are the JSON keys of the two values, and name them in the message.
    pub fn failure(
        &self,
        setup: &Setup<'_>,
        index: usize,
        differs: &str,
        sides: [&str; 2],
    ) -> Failure {
        let Self {
            position,
            values: [ours, reference],
            count,
            len,
            ..
        } = self;
        let [our_side, reference_side] = sides;
        Failure::Check {
            title: format!("{} {differs} at index {position:?}", setup.title(index)),
            notes: vec![
                format!("{our_side} {ours}, {reference_side} {reference}"),
                format!("{count} of {len} elements differ"),
            ],
            json: json!({"mismatch": {
                "argument": index, "name": setup.name(index), "index": self.index, "position": position,
                our_side: ours.json(), reference_side: reference.json(), "count": count,
            }}),
        }
    }
}

/// What happens to a launch's buffers after it has run. All that can be refused is refused before.
pub struct Results<'a> {
    setup: &'a Setup<'a>,
    flags: &'a ResultFlags,
    /// An argument's position and buffer, and a file with its contents.
    expected: Vec<(usize, &'a Array, &'a Path, Array)>,
    destination: Option<Destination<'a>>,
}

impl<'a> Results<'a> {
    pub fn new(flags: &'a ResultFlags, setup: &'a Setup<'a>) -> Result<Self> {
        // On a device of their own, where no stray pointer can reach them.
        let device = crate::Device::builder().threads(1).build()?;
        let mut expected = Vec::new();
        for (index, path) in &flags.expect {
            let refuse = |why| {
                Error::new(
                    ErrorKind::Usage,
                    format!("cannot compare with {}: {why}", path.display()),
                )
            };
            let ours = setup
                .inputs
                .array(*index)
                .ok_or_else(|| refuse(format!("argument {index} is not a buffer")))?;
            let mut theirs = npy::read(&device, path)?;
            if (ours.cell, theirs.cell) == (Cell::Bf16, Cell::U16) {
                theirs.cell = Cell::Bf16;
            }
            let untyped = ours.cell == Cell::U8 && ours.shape.len() == 1;
            let flat = ours.shape.len() <= 1 || theirs.shape.len() <= 1;
            let alike = ours.cell == theirs.cell && (flat || ours.shape == theirs.shape);
            if ours.bytes().len() != theirs.bytes().len() || !(alike || untyped) {
                let title = setup.title(*index);
                return Err(refuse(format!(
                    "it holds {}, but {title} is {}",
                    theirs.describe(),
                    ours.describe()
                )));
            }
            expected.push((*index, ours, path.as_path(), theirs));
        }
        let destination = flags
            .out
            .as_ref()
            .map(|folder| Destination::new(folder, setup, flags))
            .transpose()?;
        Ok(Self {
            setup,
            flags,
            expected,
            destination,
        })
    }

    /// Writes the buffers, so that a mismatch can be looked into, and then compares them.
    pub fn finish(&self) -> Result<(), Failure> {
        self.destination.iter().try_for_each(Destination::write)?;
        let ResultFlags { rtol, atol, .. } = *self.flags;
        let close = |ours: f64, theirs: f64| {
            theirs.is_finite() && (ours - theirs).abs() <= atol + rtol * theirs.abs()
        };
        for (index, ours, path, theirs) in &self.expected {
            if let Some(mismatch) = Mismatch::find(ours, theirs, close) {
                let differs = format!("differs from {}", path.display());
                return Err(mismatch.failure(self.setup, *index, &differs, ["actual", "expected"]));
            }
        }
        Ok(())
    }

    /// Lines that say what was done.
    pub fn summary(&self) -> String {
        let matches = self.expected.iter().map(|(index, _, path, _)| {
            format!("{} matches {}", self.setup.title(*index), path.display())
        });
        let what = if matches!(self.setup.inputs, Inputs::Arena { .. }) {
            "arena"
        } else {
            "buffers"
        };
        let wrote = self
            .flags
            .out
            .iter()
            .map(|folder| format!("wrote the {what} to {}", folder.display()));
        matches
            .chain(wrote)
            .map(|line| crate::error::printable(&line) + "\n")
            .collect()
    }
}
