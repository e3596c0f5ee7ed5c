//! The operands of the tensor commands: parts of buffers, with shapes.

use super::Batch;
use super::batch::usage;
use crate::buffer::cell_of;
use crate::{Buffer, Element, Result};
use std::fmt;
use wavejit_ir::Cell;
use wavejit_queue::Tensor;

/// Rows that lie one after another in a buffer. A `&Buffer` converts to one row of all its elements.
///
/// Elements are `f32`, except where a command says otherwise. A command checks that the matrix is in its buffer.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    buffer: &'a wavejit_memory::Buffer,
    cell: Cell,
    start: usize,
    pub(super) rows: usize,
    pub(super) cols: usize,
}

impl<'a> Matrix<'a> {
    /// The first `rows * cols` elements of `buffer`.
    pub fn new<T: Element>(buffer: &'a Buffer<T>, rows: usize, cols: usize) -> Self {
        Self {
            buffer: &buffer.raw,
            cell: cell_of::<T>(),
            start: 0,
            rows,
            cols,
        }
    }

    /// The same shape, from element `start` of the buffer on.
    #[must_use]
    pub fn at(self, start: usize) -> Self {
        Self { start, ..self }
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    /// It must be `f32`, and of this shape.
    pub(super) fn operand(self, name: &'static str, shape: [usize; 2]) -> Operand<'a> {
        Operand {
            name,
            matrix: self,
            cell: Cell::F32,
            shape,
        }
    }

    /// It may also be `bf16`.
    pub(super) fn weights(self, name: &'static str, shape: [usize; 2]) -> Operand<'a> {
        Operand {
            cell: if self.cell == Cell::Bf16 {
                Cell::Bf16
            } else {
                Cell::F32
            },
            ..self.operand(name, shape)
        }
    }

    /// It must have this many elements, in a row or in a column.
    pub(super) fn list(self, name: &'static str, cell: Cell, len: usize) -> Operand<'a> {
        Operand {
            cell,
            ..self.operand(name, if self.rows == 1 { [1, len] } else { [len, 1] })
        }
    }

    pub(super) fn is_bf16(&self) -> usize {
        (self.cell == Cell::Bf16).into()
    }

    /// How many heads of `head_dim` make a row.
    pub(super) fn heads(&self, tensor: Tensor, head_dim: usize) -> Result<usize> {
        let whole = self
            .cols
            .checked_div(head_dim)
            .filter(|heads| heads * head_dim == self.cols);
        whole.ok_or_else(|| {
            usage(format!(
                "{}: {head_dim} does not divide a row of {}",
                tensor.name(),
                self.cols
            ))
        })
    }
}

impl<'a, T: Element> From<&'a Buffer<T>> for Matrix<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::new(buffer, 1, buffer.len())
    }
}

impl fmt::Debug for Matrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            buffer,
            cell,
            start,
            rows,
            cols,
        } = self;
        write!(
            f,
            "Matrix({rows}x{cols} {cell} from element {start} at {:#x})",
            buffer.address()
        )
    }
}

/// A matrix, and what its command wants it to be.
pub(super) struct Operand<'a> {
    name: &'static str,
    matrix: Matrix<'a>,
    cell: Cell,
    shape: [usize; 2],
}

impl Operand<'_> {
    /// Checks that the matrix is what is wanted, has `batch` hold its buffer, and gives the address of its start.
    pub(super) fn stage(&self, batch: &mut Batch) -> Result<u64> {
        let Self {
            name,
            matrix,
            cell,
            shape,
        } = *self;
        if matrix.cell != cell || matrix.shape() != shape {
            let [rows, cols] = shape;
            let given = format!("{}x{} {}", matrix.rows, matrix.cols, matrix.cell);
            return Err(usage(format!(
                "{name} must be {rows}x{cols} {cell}, but is {given}"
            )));
        }

        // The queue checks where it ends. This keeps the address from overflowing, or reaching another buffer.
        let start = matrix.start as u64;
        let size = u64::from(cell.size());
        if start > matrix.buffer.allocation().len() / size {
            return Err(usage(format!(
                "{name} starts at element {start}, past the end of its buffer"
            )));
        }
        Ok(batch.address(name, matrix.buffer)? + start * size)
    }
}
