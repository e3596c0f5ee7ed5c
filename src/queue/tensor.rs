//! Staging: the tensor commands. Their sizes come from their operands' shapes.

use super::Batch;
use super::batch::usage;
use super::matrix::{Matrix, Operand};
use crate::Result;
use wavejit_ir::Cell;
use wavejit_queue::{EltwiseOp, OperandAddresses, ReduceOp, Tensor, TensorWords};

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
            self.keys.operand("`keys`", shape),
            self.values.operand("`values`", shape),
            position(self.position),
        ]
    }
}

/// The inputs of the gated delta rule. Each has a row for each token, with the heads side by side.
#[derive(Clone, Copy, Debug)]
pub struct GdnInputs<'a> {
    q: Matrix<'a>,
    k: Matrix<'a>,
    v: Matrix<'a>,
    g: Matrix<'a>,
    beta: Matrix<'a>,
}

impl<'a> GdnInputs<'a> {
    /// `g` and `beta` have one column for each head. `q` and `k` are used as they are, without normalising.
    pub fn new(
        q: Matrix<'a>,
        k: Matrix<'a>,
        v: Matrix<'a>,
        g: Matrix<'a>,
        beta: Matrix<'a>,
    ) -> Self {
        Self { q, k, v, g, beta }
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
            c.operand("`c`", [m, n]),
            a.operand("`a`", [m, k]),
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

        // The kernel does not read `b` for an operation that has none, so `a` stands in.
        let (code, b, scale) = match operation {
            Eltwise::Add(b) => (EltwiseOp::Add, b, 0.),
            Eltwise::Subtract(b) => (EltwiseOp::Subtract, b, 0.),
            Eltwise::Multiply(b) => (EltwiseOp::Multiply, b, 0.),
            Eltwise::Scale(scale) => (EltwiseOp::Scale, a, scale),
            Eltwise::Silu => (EltwiseOp::Silu, a, 0.),
            Eltwise::Gelu => (EltwiseOp::Gelu, a, 0.),
            Eltwise::Sigmoid => (EltwiseOp::Sigmoid, a, 0.),
            Eltwise::Rsqrt => (EltwiseOp::Rsqrt, a, 0.),
        };
        let operands = [
            out.operand("`out`", a.shape()),
            a.operand("`a`", a.shape()),
            b.operand("`b`", b.shape()),
        ];
        self.tensor(
            Tensor::Eltwise,
            &operands,
            &[
                a.rows,
                a.cols,
                b.rows,
                b.cols,
                code as usize,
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
        let a = a.into();
        let (code, cell) = match operation {
            Reduce::Sum => (ReduceOp::Sum, Cell::F32),
            Reduce::SumOfSquares => (ReduceOp::SumOfSquares, Cell::F32),
            Reduce::Max => (ReduceOp::Max, Cell::F32),
            Reduce::ArgMax => (ReduceOp::ArgMax, Cell::U32),
        };

        let operands = [
            out.into().list("`out`", cell, a.rows),
            a.operand("`a`", a.shape()),
        ];
        self.tensor(Tensor::Reduce, &operands, &[a.rows, a.cols, code as usize])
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
                out.into().operand("`out`", a.shape()),
                a.operand("`a`", a.shape()),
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
            out.operand("`out`", [out.rows, table.cols]),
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
            &[x.operand("`x`", x.shape()), position(first.into())],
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
        let k = k.into();
        let [capacity, width] = cache.keys.shape();
        let [keys, values, position] = cache.operands();

        let operands = [
            keys,
            values,
            position,
            k.operand("`k`", [k.rows, width]),
            v.into().operand("`v`", [k.rows, width]),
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
        let tensor = Tensor::Attention;
        let q = q.into();
        let heads = q.heads(tensor, head_dim)?;
        let kv_heads = cache.keys.heads(tensor, head_dim)?;
        let [keys, values, position] = cache.operands();

        let operands = [
            out.into().operand("`out`", q.shape()),
            q.operand("`q`", q.shape()),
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
            g.operand("`g`", shape),
            beta.operand("`beta`", shape),
            a.operand("`a`", shape),
            b.operand("`b`", shape),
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
        let GdnInputs { q, k, v, g, beta } = inputs;
        let [tokens, heads] = g.shape();
        let key_dim = k.heads(tensor, heads)?;
        let value_dim = v.heads(tensor, heads)?;

        let operands = [
            out.operand("`out`", [tokens, v.cols]),
            state.operand("`state`", [k.cols, value_dim]),
            q.operand("`q`", [tokens, k.cols]),
            k.operand("`k`", [tokens, k.cols]),
            v.operand("`v`", [tokens, v.cols]),
            g.operand("`g`", [tokens, heads]),
            beta.operand("`beta`", [tokens, heads]),
        ];
        self.tensor(tensor, &operands, &[tokens, heads, key_dim, value_dim])
    }

    /// Adds a command. `operands` and `sizes` are in the order of its row in `docs/queues.md`.
    fn tensor(
        &mut self,
        tensor: Tensor,
        operands: &[Operand],
        sizes: &[usize],
    ) -> Result<&mut Self> {
        let refuse = |why: String| usage(why).context(tensor.name());

        let mut addresses = OperandAddresses::default();
        for (address, operand) in addresses.iter_mut().zip(operands) {
            *address = operand
                .stage(self)
                .map_err(|error| error.context(tensor.name()))?;
        }

        let mut words = TensorWords::default();
        for (word, &size) in words.iter_mut().zip(sizes) {
            *word = u32::try_from(size)
                .map_err(|_| refuse(format!("a size of {size} does not fit in 32 bits")))?;
        }

        let agent = &self.device.0.agent;
        self.stage
            .push_tensor(agent, tensor, addresses, words)
            .map_err(refuse)?;
        Ok(self)
    }
}
