//! Staging: the tensor commands. Their sizes come from their operands' shapes.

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
    rows: usize,
    cols: usize,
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

    fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    /// It must be `f32`, and of this shape.
    fn role(self, name: &'static str, shape: [usize; 2]) -> Operand<'a> {
        Operand {
            name,
            matrix: self,
            cell: Cell::F32,
            shape,
        }
    }

    /// It may also be `bf16`.
    fn weights(self, name: &'static str, shape: [usize; 2]) -> Operand<'a> {
        Operand {
            cell: if self.cell == Cell::Bf16 {
                Cell::Bf16
            } else {
                Cell::F32
            },
            ..self.role(name, shape)
        }
    }

    /// It must have this many elements, in a row or in a column.
    fn list(self, name: &'static str, cell: Cell, len: usize) -> Operand<'a> {
        Operand {
            cell,
            ..self.role(name, if self.rows == 1 { [1, len] } else { [len, 1] })
        }
    }

    fn is_bf16(&self) -> usize {
        (self.cell == Cell::Bf16).into()
    }

    /// How many heads of `head_dim` make a row.
    fn heads(&self, tensor: Tensor, head_dim: usize) -> Result<usize> {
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
struct Operand<'a> {
    name: &'static str,
    matrix: Matrix<'a>,
    cell: Cell,
    shape: [usize; 2],
}

/// The first element of a `u32` matrix is read when the command runs, so a batch can serve every step.
fn position(matrix: Matrix<'_>) -> Operand<'_> {
    matrix.list("`position`", Cell::U32, 1)
}

/// What [`Batch::eltwise`] makes of each element x. A second operand may have one row, one column or both, which
/// are then broadcast.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Eltwise<'a> {
    /// x + b.
    Add(Matrix<'a>),
    /// x - b.
    Subtract(Matrix<'a>),
    /// x · b.
    Multiply(Matrix<'a>),
    /// x times a constant.
    Scale(f32),
    /// x · sigmoid(x).
    Silu,
    /// GELU in its tanh form: x/2 · (1 + tanh(sqrt(2/π) · (x + 0.044715 x³))).
    Gelu,
    /// 1 / (1 + exp(-x)).
    Sigmoid,
    /// 1 / sqrt(x).
    Rsqrt,
}

/// What [`Batch::reduce`] makes of each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum.
    Sum,
    /// The sum of the squares.
    SumOfSquares,
    /// The greatest number; NaN if the row has only NaNs.
    Max,
    /// The first position of the greatest number, as a `u32`; 0 if the row has only NaNs.
    ArgMax,
}

/// The keys and values of past tokens: a row for each position, with the heads side by side.
#[derive(Clone, Copy, Debug)]
pub struct KvCache<'a> {
    keys: Matrix<'a>,
    values: Matrix<'a>,
    position: Matrix<'a>,
}

impl<'a> KvCache<'a> {
    /// `position` is one `u32`: the row of a step's first token. It is read when a command runs, so one batch can
    /// serve every step.
    pub fn new(keys: Matrix<'a>, values: Matrix<'a>, position: impl Into<Matrix<'a>>) -> Self {
        Self {
            keys,
            values,
            position: position.into(),
        }
    }

    fn operands(self) -> [Operand<'a>; 3] {
        let shape = self.keys.shape();
        [
            self.keys.role("`keys`", shape),
            self.values.role("`values`", shape),
            position(self.position),
        ]
    }
}

/// The inputs of the gated delta rule. Each has a row for each token, with the heads side by side.
#[derive(Clone, Copy, Debug)]
pub struct GdnInputs<'a>([Matrix<'a>; 5]);

impl<'a> GdnInputs<'a> {
    /// `g` and `beta` have one column for each head. `q` and `k` are used as they are, without normalising.
    pub fn new(
        q: Matrix<'a>,
        k: Matrix<'a>,
        v: Matrix<'a>,
        g: Matrix<'a>,
        beta: Matrix<'a>,
    ) -> Self {
        Self([q, k, v, g, beta])
    }
}

/// What a command writes comes first, and must not overlap its other operands unless it says so.
impl Batch {
    /// MATMUL: `c` = `a` · `b`, where `b` is `f32` or `bf16`.
    pub fn matmul<'a>(
        &mut self,
        c: impl Into<Matrix<'a>>,
        a: impl Into<Matrix<'a>>,
        b: Matrix<'a>,
    ) -> Result<&mut Self> {
        self.product(c.into(), a.into(), b, false)
    }

    /// MATMUL: `c` = `a` · `b`ᵀ, where `b` is `f32` or `bf16`. This is how PyTorch stores a linear layer.
    pub fn matmul_transposed<'a>(
        &mut self,
        c: impl Into<Matrix<'a>>,
        a: impl Into<Matrix<'a>>,
        b: Matrix<'a>,
    ) -> Result<&mut Self> {
        self.product(c.into(), a.into(), b, true)
    }

    fn product(&mut self, c: Matrix, a: Matrix, b: Matrix, transposed: bool) -> Result<&mut Self> {
        let [m, k] = a.shape();
        let (n, shape) = if transposed {
            (b.rows, [b.rows, k])
        } else {
            (b.cols, [k, b.cols])
        };
        let operands = [
            c.role("`c`", [m, n]),
            a.role("`a`", [m, k]),
            b.weights("`b`", shape),
        ];
        self.tensor(
            Tensor::Matmul,
            &operands,
            &[m, n, k, transposed.into(), b.is_bf16()],
        )
    }

    /// ELTWISE: `out` = `operation` of `a`. `out` may be the very same matrix as either operand.
    pub fn eltwise<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        a: impl Into<Matrix<'a>>,
        operation: Eltwise<'a>,
    ) -> Result<&mut Self> {
        let (out, a) = (out.into(), a.into());
        let (code, b, scale) = match operation {
            Eltwise::Add(b) => (0, b, 0.),
            Eltwise::Subtract(b) => (1, b, 0.),
            Eltwise::Multiply(b) => (2, b, 0.),
            Eltwise::Scale(scale) => (3, a, scale),
            Eltwise::Silu => (4, a, 0.),
            Eltwise::Gelu => (5, a, 0.),
            Eltwise::Sigmoid => (6, a, 0.),
            Eltwise::Rsqrt => (7, a, 0.),
        };
        let operands = [
            out.role("`out`", a.shape()),
            a.role("`a`", a.shape()),
            b.role("`b`", b.shape()),
        ];
        self.tensor(
            Tensor::Eltwise,
            &operands,
            &[
                a.rows,
                a.cols,
                b.rows,
                b.cols,
                code,
                scale.to_bits() as usize,
            ],
        )
    }

    /// REDUCE: `out`, a row or a column, gets one element for each row of `a`.
    pub fn reduce<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        a: impl Into<Matrix<'a>>,
        operation: Reduce,
    ) -> Result<&mut Self> {
        let (a, cell) = (
            a.into(),
            if operation == Reduce::ArgMax {
                Cell::U32
            } else {
                Cell::F32
            },
        );
        let operands = [
            out.into().list("`out`", cell, a.rows),
            a.role("`a`", a.shape()),
        ];
        self.tensor(
            Tensor::Reduce,
            &operands,
            &[a.rows, a.cols, operation as usize],
        )
    }

    /// SOFTMAX: of each row of `a`. `out` may be the very same matrix.
    pub fn softmax<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        a: impl Into<Matrix<'a>>,
    ) -> Result<&mut Self> {
        let a = a.into();
        self.tensor(
            Tensor::Softmax,
            &[
                out.into().role("`out`", a.shape()),
                a.role("`a`", a.shape()),
            ],
            &a.shape(),
        )
    }

    /// EMBEDDING: `out` gets the rows of `table`, `f32` or `bf16`, that the `u32` `indices` name. An index past the
    /// table is a fault.
    pub fn embedding<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        indices: impl Into<Matrix<'a>>,
        table: Matrix<'a>,
    ) -> Result<&mut Self> {
        let out = out.into();
        let operands = [
            out.role("`out`", [out.rows, table.cols]),
            indices.into().list("`indices`", Cell::U32, out.rows),
            table.weights("`table`", table.shape()),
        ];
        self.tensor(
            Tensor::Embedding,
            &operands,
            &[out.rows, table.cols, table.rows, table.is_bf16()],
        )
    }

    /// ROPE: in place, rotates pair (i, i + d/2) of each head of `x` by its position times theta^(-2i/d), where d is
    /// `head_dim`. `first` is one `u32`, read when the command runs: the position of the first row.
    pub fn rope<'a>(
        &mut self,
        x: impl Into<Matrix<'a>>,
        first: impl Into<Matrix<'a>>,
        head_dim: usize,
        theta: f32,
    ) -> Result<&mut Self> {
        let x = x.into();
        let words = [
            x.rows,
            x.heads(Tensor::Rope, head_dim)?,
            head_dim,
            theta.to_bits() as usize,
        ];
        self.tensor(
            Tensor::Rope,
            &[x.role("`x`", x.shape()), position(first.into())],
            &words,
        )
    }

    /// KV_APPEND: writes the rows of `k` and `v` into the cache, at its position. Passing its end is a fault.
    pub fn kv_append<'a>(
        &mut self,
        cache: KvCache<'a>,
        k: impl Into<Matrix<'a>>,
        v: impl Into<Matrix<'a>>,
    ) -> Result<&mut Self> {
        let (k, [capacity, width], [keys, values, position]) =
            (k.into(), cache.keys.shape(), cache.operands());
        let operands = [
            keys,
            values,
            position,
            k.role("`k`", [k.rows, width]),
            v.into().role("`v`", [k.rows, width]),
        ];
        self.tensor(Tensor::KvAppend, &operands, &[k.rows, width, capacity])
    }

    /// ATTENTION: softmax(q · K / sqrt(`head_dim`)) · V for each head. Row t of `q` sees the cache up to and
    /// including its position plus t. If `q` has more heads than the cache, neighbours share one.
    pub fn attention<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        q: impl Into<Matrix<'a>>,
        cache: KvCache<'a>,
        head_dim: usize,
    ) -> Result<&mut Self> {
        let (tensor, q, [keys, values, position]) = (Tensor::Attention, q.into(), cache.operands());
        let (heads, kv_heads) = (
            q.heads(tensor, head_dim)?,
            cache.keys.heads(tensor, head_dim)?,
        );
        let operands = [
            out.into().role("`out`", q.shape()),
            q.role("`q`", q.shape()),
            keys,
            values,
            position,
        ];
        self.tensor(
            tensor,
            &operands,
            &[q.rows, heads, kv_heads, head_dim, cache.keys.rows],
        )
    }

    /// GDN_GATE: `g` = -exp(`a_log`) · softplus(`a` + `dt_bias`), and `beta` = sigmoid(`b`). `a_log` and `dt_bias`
    /// have one element for each column of the others.
    pub fn gdn_gate<'a>(
        &mut self,
        [g, beta]: [Matrix<'a>; 2],
        [a, b]: [Matrix<'a>; 2],
        a_log: impl Into<Matrix<'a>>,
        dt_bias: impl Into<Matrix<'a>>,
    ) -> Result<&mut Self> {
        let shape = a.shape();
        let operands = [
            g.role("`g`", shape),
            beta.role("`beta`", shape),
            a.role("`a`", shape),
            b.role("`b`", shape),
            a_log.into().list("`a_log`", Cell::F32, a.cols),
            dt_bias.into().list("`dt_bias`", Cell::F32, a.cols),
        ];
        self.tensor(Tensor::GdnGate, &operands, &shape)
    }

    /// GDN: one token's step of the gated delta rule. For each head, S = exp(g) · S; S += k ⊗ beta · (v - Sᵀk); and
    /// `out` = Sᵀq. `state` stacks the heads' S: it has a row for each column of `k`, as wide as one head of `v`.
    pub fn gdn<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        state: Matrix<'a>,
        inputs: GdnInputs<'a>,
    ) -> Result<&mut Self> {
        self.delta_rule(Tensor::Gdn, out.into(), state, inputs)
    }

    /// GDN_CHUNK: gives the very bits of [`Batch::gdn`] for each row in turn.
    pub fn gdn_chunk<'a>(
        &mut self,
        out: impl Into<Matrix<'a>>,
        state: Matrix<'a>,
        inputs: GdnInputs<'a>,
    ) -> Result<&mut Self> {
        self.delta_rule(Tensor::GdnChunk, out.into(), state, inputs)
    }

    fn delta_rule(
        &mut self,
        tensor: Tensor,
        out: Matrix,
        state: Matrix,
        inputs: GdnInputs,
    ) -> Result<&mut Self> {
        let [q, k, v, g, beta] = inputs.0;
        let [tokens, heads] = g.shape();
        let (key_dim, value_dim) = (k.heads(tensor, heads)?, v.heads(tensor, heads)?);
        let operands = [
            out.role("`out`", [tokens, v.cols]),
            state.role("`state`", [k.cols, value_dim]),
            q.role("`q`", [tokens, k.cols]),
            k.role("`k`", [tokens, k.cols]),
            v.role("`v`", [tokens, v.cols]),
            g.role("`g`", [tokens, heads]),
            beta.role("`beta`", [tokens, heads]),
        ];
        self.tensor(tensor, &operands, &[tokens, heads, key_dim, value_dim])
    }

    fn tensor(
        &mut self,
        tensor: Tensor,
        operands: &[Operand],
        sizes: &[usize],
    ) -> Result<&mut Self> {
        let refuse = |why: String| usage(why).context(tensor.name());
        let (mut block, mut words) = ([0; 8], [0; 6]);
        for (
            address,
            &Operand {
                name,
                matrix,
                cell,
                shape: [rows, cols],
            },
        ) in block.iter_mut().zip(operands)
        {
            if (matrix.cell, matrix.shape()) != (cell, [rows, cols]) {
                let given = format!("{}x{} {}", matrix.rows, matrix.cols, matrix.cell);
                return Err(refuse(format!(
                    "{name} must be {rows}x{cols} {cell}, but is {given}"
                )));
            }
            let (start, size) = (matrix.start as u64, u64::from(cell.size()));
            if start > matrix.buffer.allocation().len() / size {
                return Err(refuse(format!(
                    "{name} starts at element {start}, past the end of its buffer"
                )));
            }
            *address = self
                .address(name, matrix.buffer)
                .map_err(|error| error.context(tensor.name()))?
                + start * size;
        }
        for (word, &size) in words.iter_mut().zip(sizes) {
            *word = size
                .try_into()
                .map_err(|_| refuse(format!("a size of {size} does not fit in 32 bits")))?;
        }
        self.stage
            .push_tensor(&self.device.0.agent, tensor, block, words)
            .map_err(refuse)?;
        Ok(self)
    }
}
