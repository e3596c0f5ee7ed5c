//! Device buffers whose element type and shape are known only at run time.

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
    /// Whether it came from a NumPy file of `bool`, which kernels see as `u8`.
    pub boolean: bool,
}

impl Array {
    /// The bytes that an array of `shape` takes.
    pub fn bytes_for(cell: Cell, shape: &[u64]) -> Result<u64> {
        // An empty dimension must not hide absurd ones.
        let bound = shape
            .iter()
            .try_fold(cell.size().into(), |bytes: u64, &len| {
                bytes.checked_mul(len.max(1))
            });
        let refuse = |why| Err(Error::new(ErrorKind::Memory, why));
        match bound {
            _ if shape.len() > MAX_DIMENSIONS => {
                refuse(format!("the limit is {MAX_DIMENSIONS} dimensions"))
            }
            None => refuse(format!("the shape {shape:?} is past any memory")),
            Some(bytes) => Ok(if shape.contains(&0) { 0 } else { bytes }),
        }
    }

    pub fn zeros(device: &Device, cell: Cell, shape: Vec<u64>) -> Result<Self> {
        Ok(Self {
            buffer: device.allocate(Self::bytes_for(cell, &shape)?)?,
            cell,
            shape,
            boolean: false,
        })
    }

    pub fn unwritten(device: &Device, cell: Cell, shape: Vec<u64>) -> Result<Self> {
        Ok(Self {
            buffer: device.allocate_unwritten(Self::bytes_for(cell, &shape)?)?,
            cell,
            shape,
            boolean: false,
        })
    }

    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        let copy = Self {
            boolean: self.boolean,
            ..Self::zeros(device, self.cell, self.shape.clone())?
        };
        copy.assign(self);
        Ok(copy)
    }

    /// Takes the bytes of `other`, which has as many.
    pub fn assign(&self, other: &Self) {
        self.pieces()
            .for_each(|piece| self.bytes().write(piece.start, &other.read(piece)));
    }

    pub fn bytes(&self) -> &Allocation {
        self.buffer.allocation()
    }

    pub fn len(&self) -> u64 {
        self.bytes().len() / u64::from(self.cell.size())
    }

    pub fn get(&self, index: u64) -> Number {
        let size = self.cell.size();
        Number {
            cell: self.cell,
            bits: self.bytes().load(index * u64::from(size), size, false),
        }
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
            let indices = piece.start / size..piece.end / size;
            let bytes = indices
                .flat_map(|index| element(index).to_le_bytes().into_iter().take(size as usize));
            self.bytes().write(piece.start, &bytes.collect::<Vec<_>>());
        }
    }

    pub fn read_from(&self, mut reader: impl Read) -> io::Result<()> {
        self.pieces().try_for_each(|piece| {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            reader
                .read_exact(&mut bytes)
                .map(|()| self.bytes().write(piece.start, &bytes))
        })
    }

    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        self.pieces()
            .try_for_each(|piece| writer.write_all(&self.read(piece)))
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
