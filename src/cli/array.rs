//! Device buffers whose element type and shape are known only at run time.

use super::npy::FileType;
use super::number::Number;
use crate::{Device, Error, ErrorKind, Result};
use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::ops::Range;
use wavejit_ir::Cell;
use wavejit_memory::{Allocation, Buffer};

/// Bytes moved at a time, so that no buffer is ever held twice.
const PIECE: u64 = 1 << 16;
/// Elements previewed at each end.
const PREVIEW: u64 = 4;
const MAX_DIMENSIONS: usize = 64;

pub struct Array {
    pub buffer: Buffer,
    pub cell: Cell,
    pub shape: Vec<u64>,
    /// The type of the NumPy file that it came from, which `--out` gives it again.
    pub file_type: Option<FileType>,
}

impl Array {
    /// The bytes that an array of `shape` takes.
    pub fn bytes_for(cell: Cell, shape: &[u64]) -> Result<u64> {
        let refuse = |why| Error::new(ErrorKind::Memory, why);
        if shape.len() > MAX_DIMENSIONS {
            return Err(refuse(format!("the limit is {MAX_DIMENSIONS} dimensions")));
        }

        // An empty dimension must not hide absurd ones.
        let mut bytes = u64::from(cell.size());
        for &len in shape {
            bytes = bytes
                .checked_mul(len.max(1))
                .ok_or_else(|| refuse(format!("the shape {shape:?} is past any memory")))?;
        }
        Ok(if shape.contains(&0) { 0 } else { bytes })
    }

    pub fn zeros(device: &Device, cell: Cell, shape: Vec<u64>) -> Result<Self> {
        Ok(Self {
            buffer: device.allocate(Self::bytes_for(cell, &shape)?)?,
            cell,
            shape,
            file_type: None,
        })
    }

    /// Zeros that a check takes as never written.
    pub fn unwritten(device: &Device, cell: Cell, shape: Vec<u64>) -> Result<Self> {
        Ok(Self {
            buffer: device.allocate_unwritten(Self::bytes_for(cell, &shape)?)?,
            cell,
            shape,
            file_type: None,
        })
    }

    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        let mut copy = match self.bytes().written() {
            Some(_) => Self::unwritten(device, self.cell, self.shape.clone())?,
            None => Self::zeros(device, self.cell, self.shape.clone())?,
        };
        copy.file_type = self.file_type.clone();
        if let Some(label) = self.bytes().label() {
            copy.bytes().set_label(label.clone());
        }
        copy.assign(self);
        Ok(copy)
    }

    /// Takes the bytes of `other`, which has as many, and its record of which were never written.
    pub fn assign(&self, other: &Self) {
        for piece in self.pieces() {
            self.bytes().write(piece.start, &other.read(piece));
        }
        if let (Some(ours), Some(theirs)) = (self.bytes().written(), other.bytes().written()) {
            ours.copy_from(theirs);
        }
    }

    pub fn bytes(&self) -> &Allocation {
        self.buffer.allocation()
    }

    pub fn len(&self) -> u64 {
        self.bytes().len() / u64::from(self.cell.size())
    }

    pub fn get(&self, index: u64) -> Number {
        self.get_as(self.cell, index)
    }

    /// Element `index`, if the bytes were an array of `cell`.
    pub fn get_as(&self, cell: Cell, index: u64) -> Number {
        let offset = index * u64::from(cell.size());
        let bits = self.bytes().load(offset, cell.size(), false);
        Number { cell, bits }
    }

    /// The index in each dimension of element `index`.
    pub fn position(&self, mut index: u64) -> Vec<u64> {
        let mut position = vec![0; self.shape.len()];
        for (coordinate, len) in position.iter_mut().zip(&self.shape).rev() {
            *coordinate = index % len;
            index /= len;
        }
        position
    }

    /// Ranges of bytes that cover the array and hold whole elements.
    pub fn pieces(&self) -> impl Iterator<Item = Range<u64>> {
        let len = self.bytes().len();
        (0..len.div_ceil(PIECE)).map(move |piece| piece * PIECE..len.min((piece + 1) * PIECE))
    }

    pub fn read(&self, piece: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (piece.end - piece.start) as usize];
        self.bytes().read(piece.start, &mut bytes);
        bytes
    }

    /// Sets each element, in order, to the bits that `element` gives for its index.
    pub fn fill(&self, mut element: impl FnMut(u64) -> u64) {
        let size = u64::from(self.cell.size());
        for piece in self.pieces() {
            let mut bytes = Vec::new();
            for index in piece.start / size..piece.end / size {
                bytes.extend(&element(index).to_le_bytes()[..size as usize]);
            }
            self.bytes().write(piece.start, &bytes);
        }
    }

    pub fn read_from(&self, mut reader: impl Read) -> io::Result<()> {
        for piece in self.pieces() {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            reader.read_exact(&mut bytes)?;
            self.bytes().write(piece.start, &bytes);
        }
        Ok(())
    }

    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        for piece in self.pieces() {
            writer.write_all(&self.read(piece))?;
        }
        Ok(())
    }

    /// The type and shape, as `f32[64, 64]`.
    pub fn describe(&self) -> String {
        format!("{}{:?}", self.cell, self.shape)
    }

    /// The elements at both ends.
    pub fn preview(&self) -> String {
        let show = |range: Range<u64>| {
            range
                .map(|index| self.get(index).to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        match self.len() {
            len if len <= 2 * PREVIEW => format!("[{}]", show(0..len)),
            len => format!("[{}, ..., {}]", show(0..PREVIEW), show(len - PREVIEW..len)),
        }
    }

    pub fn json(&self) -> Value {
        let first: Vec<_> = (0..self.len().min(2 * PREVIEW))
            .map(|index| self.get(index).json())
            .collect();
        json!({"type": self.cell.name(), "shape": self.shape, "preview": first})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restoring_a_buffer_makes_its_unwritten_bytes_unwritten_again() {
        let device = Device::builder().threads(1).build().unwrap();
        let array = Array::unwritten(&device, Cell::U8, vec![100]).unwrap();
        array.bytes().write(0, &[7; 8]);
        let original = array.copy_to(&device).unwrap();

        array.bytes().write(0, &[9; 50]);
        array.assign(&original);

        let written = array.bytes().written().unwrap();
        assert!(written.all(0..8) && !written.any(8..100));
        assert_eq!(array.read(7..9), [7, 0]);
    }
}
