//! What each tensor command's words mean: the rules that they must keep, its operands, its kernel and its grid.

use super::kernels::{KernelFile, Weights};
use super::operand::{self, Operand};
use super::{EltwiseOp, OperandAddresses, ReduceOp, Tensor, TensorWords};
use smallvec::SmallVec;
use wavejit_ir::{Geometry, Kernel};
use wavejit_memory::Snapshot;
use wavejit_runtime::Request;
use wavejit_runtime::aql::put;

/// The most elements in an operand, so that the kernels' 32-bit indices cannot wrap.
const MAX_ELEMENTS: u64 = 1 << 31;
/// The most operands of any command: those of GDN.
const MAX_OPERANDS: usize = 7;
/// The lanes of the kernels that give a wave to each row.
const LANES: u32 = 32;
/// The columns of `c` that one wave of `kernels/matmul_transposed.sfir` computes.
const COLUMNS_PER_WAVE: u32 = 32;

/// A command whose words make sense.
pub(crate) struct Plan {
    pub file: KernelFile,
    pub weights: Weights,
    /// In work-items.
    grid: [u32; 3],
    /// In the order of the parameter block.
    operands: SmallVec<[Operand; MAX_OPERANDS]>,
}

/// A rule that a command's words break.
type BrokenRule = &'static str;

fn require(holds: bool, rule: BrokenRule) -> Result<(), BrokenRule> {
    if holds { Ok(()) } else { Err(rule) }
}

impl Tensor {
    /// Validates a descriptor's words.
    pub(crate) fn plan(self, words: TensorWords) -> Result<Plan, String> {
        Plan::of(self, words).map_err(|rule| format!("{rule}, but it has {}", self.describe(words)))
    }
}

impl Plan {
    fn new(file: KernelFile, grid: [u32; 3], operands: &[Operand]) -> Self {
        Self {
            file,
            weights: Weights::F32,
            grid,
            operands: operands.into(),
        }
    }

    fn of(tensor: Tensor, words: TensorWords) -> Result<Self, BrokenRule> {
        let sizes = &words[..tensor.names().sizes.len()];
        require(!sizes.contains(&0), "no size may be 0")?;

        let plan = match tensor {
            Tensor::Matmul => matmul(words)?,
            Tensor::Eltwise => eltwise(words)?,
            Tensor::Reduce => reduce(words)?,
            Tensor::Softmax => softmax(words),
            Tensor::Embedding => embedding(words)?,
            Tensor::Rope => rope(words)?,
            Tensor::KvAppend => kv_append(words),
            Tensor::Attention => attention(words)?,
            Tensor::GdnGate => gdn_gate(words),
            Tensor::Gdn => gdn(words)?,
            Tensor::GdnChunk => gdn_chunk(words),
        };

        let all_fit = plan
            .operands
            .iter()
            .all(|operand| operand.elements <= MAX_ELEMENTS);
        require(all_fit, "an operand may have at most 2^31 elements")?;
        Ok(plan)
    }

    /// Checks that each operand is in a live buffer, and that none that is written overlaps another.
    pub fn check(&self, addresses: &OperandAddresses, memory: &Snapshot) -> Result<(), String> {
        operand::check(&self.operands, addresses, memory)
    }

    /// The shape of the launch of `kernel`, which is the one in this plan's file.
    pub fn request(&self, kernel: &Kernel) -> Request {
        let signature = &kernel.signature;
        let geometry = Geometry {
            grid: self.grid,
            workgroup: signature.required_workgroup.expect("each kernel states it"),
            offset: [0; 3],
            dimensions: 3,
            wave_size: signature.wave_size.expect("each kernel states it"),
        };
        Request {
            geometry,
            group_bytes: 0,
        }
    }

    /// Its argument block: the operands' addresses, and then as many of the words as it takes.
    pub fn kernarg(
        &self,
        kernel: &Kernel,
        addresses: &OperandAddresses,
        words: TensorWords,
    ) -> Vec<u8> {
        let addresses = &addresses[..self.operands.len()];
        let values = addresses.iter().copied().chain(words.map(u64::from));

        let mut kernarg = vec![0; kernel.signature.kernarg_bytes as usize];
        for (param, value) in kernel.signature.params.iter().zip(values) {
            put(
                &mut kernarg,
                param.offset as usize,
                param.size as usize,
                value,
            );
        }
        kernarg
    }
}

fn weights_of(bf16: u32) -> Result<Weights, BrokenRule> {
    match bf16 {
        0 => Ok(Weights::F32),
        1 => Ok(Weights::Bf16),
        _ => Err("bf16 must be 0 or 1"),
    }
}

/// The position of a step's first token, which the kernel reads when it runs.
fn position() -> Operand {
    Operand::read("`position`", &[1])
}

fn matmul([m, n, k, transposed, bf16, _]: TensorWords) -> Result<Plan, BrokenRule> {
    require(transposed <= 1, "transposed must be 0 or 1")?;
    let weights = weights_of(bf16)?;

    let operands = [
        Operand::written("`c`", &[m, n]),
        Operand::read("`a`", &[m, k]),
        Operand::weights("`b`", &[n, k], weights),
    ];
    let plan = if transposed == 1 {
        let grid = [LANES, n.div_ceil(COLUMNS_PER_WAVE), m];
        Plan::new(KernelFile::MatmulTransposed, grid, &operands)
    } else {
        Plan::new(KernelFile::Matmul, [n, m, 1], &operands)
    };
    Ok(Plan { weights, ..plan })
}

fn eltwise([rows, cols, b_rows, b_cols, operation, _]: TensorWords) -> Result<Plan, BrokenRule> {
    require(
        operation <= EltwiseOp::Rsqrt as u32,
        "the operation must be 0 to 7",
    )?;
    let broadcasts = [1, rows].contains(&b_rows) && [1, cols].contains(&b_cols);
    require(broadcasts, "each size of `b` must be 1 or that of `a`")?;

    let is_binary = operation <= EltwiseOp::Multiply as u32;
    let b_shape = if is_binary { [b_rows, b_cols] } else { [0, 0] };
    let operands = [
        Operand::in_place("`out`", &[rows, cols]),
        Operand::read("`a`", &[rows, cols]),
        Operand::read("`b`", &b_shape),
    ];
    Ok(Plan::new(KernelFile::Eltwise, [cols, rows, 1], &operands))
}

fn reduce([rows, cols, operation, ..]: TensorWords) -> Result<Plan, BrokenRule> {
    require(
        operation <= ReduceOp::ArgMax as u32,
        "the operation must be 0 to 3",
    )?;

    let operands = [
        Operand::written("`out`", &[rows]),
        Operand::read("`a`", &[rows, cols]),
    ];
    Ok(Plan::new(KernelFile::Reduce, [LANES, rows, 1], &operands))
}

fn softmax([rows, cols, ..]: TensorWords) -> Plan {
    let operands = [
        Operand::in_place("`out`", &[rows, cols]),
        Operand::read("`a`", &[rows, cols]),
    ];
    Plan::new(KernelFile::Softmax, [LANES, rows, 1], &operands)
}

fn embedding([count, cols, rows, bf16, ..]: TensorWords) -> Result<Plan, BrokenRule> {
    let weights = weights_of(bf16)?;

    let operands = [
        Operand::written("`out`", &[count, cols]),
        Operand::read("`indices`", &[count]),
        Operand::weights("`table`", &[rows, cols], weights),
    ];
    let plan = Plan::new(KernelFile::Embedding, [cols, count, 1], &operands);
    Ok(Plan { weights, ..plan })
}

fn rope([tokens, heads, head_dim, theta, ..]: TensorWords) -> Result<Plan, BrokenRule> {
    require(head_dim % 2 == 0, "head_dim must be even")?;
    let theta = f32::from_bits(theta);
    require(
        theta.is_finite() && theta > 0.,
        "theta must be positive and finite",
    )?;

    let operands = [
        Operand::written("`x`", &[tokens, heads, head_dim]),
        position(),
    ];
    let pairs = head_dim / 2;
    Ok(Plan::new(KernelFile::Rope, [pairs, tokens, 1], &operands))
}

fn kv_append([tokens, width, capacity, ..]: TensorWords) -> Plan {
    let operands = [
        Operand::written("`keys`", &[capacity, width]),
        Operand::written("`values`", &[capacity, width]),
        position(),
        Operand::read("`k`", &[tokens, width]),
        Operand::read("`v`", &[tokens, width]),
    ];
    Plan::new(KernelFile::KvAppend, [width, tokens, 1], &operands)
}

fn attention(words: TensorWords) -> Result<Plan, BrokenRule> {
    let [tokens, heads, kv_heads, head_dim, capacity, _] = words;
    require(heads % kv_heads == 0, "kv_heads must divide heads")?;

    let operands = [
        Operand::written("`out`", &[tokens, heads, head_dim]),
        Operand::read("`q`", &[tokens, heads, head_dim]),
        Operand::read("`keys`", &[capacity, kv_heads, head_dim]),
        Operand::read("`values`", &[capacity, kv_heads, head_dim]),
        position(),
    ];
    Ok(Plan::new(
        KernelFile::Attention,
        [LANES, heads, tokens],
        &operands,
    ))
}

fn gdn_gate([tokens, heads, ..]: TensorWords) -> Plan {
    let operands = [
        Operand::written("`g`", &[tokens, heads]),
        Operand::written("`beta`", &[tokens, heads]),
        Operand::read("`a`", &[tokens, heads]),
        Operand::read("`b`", &[tokens, heads]),
        Operand::read("`a_log`", &[heads]),
        Operand::read("`dt_bias`", &[heads]),
    ];
    Plan::new(KernelFile::GdnGate, [heads, tokens, 1], &operands)
}

fn gdn(words @ [tokens, ..]: TensorWords) -> Result<Plan, BrokenRule> {
    require(tokens == 1, "it takes one token, and GDN_CHUNK more")?;
    Ok(gdn_chunk(words))
}

fn gdn_chunk([tokens, heads, key_dim, value_dim, ..]: TensorWords) -> Plan {
    let operands = [
        Operand::written("`out`", &[tokens, heads, value_dim]),
        Operand::written("`state`", &[heads, key_dim, value_dim]),
        Operand::read("`q`", &[tokens, heads, key_dim]),
        Operand::read("`k`", &[tokens, heads, key_dim]),
        Operand::read("`v`", &[tokens, heads, value_dim]),
        Operand::read("`g`", &[tokens, heads]),
        Operand::read("`beta`", &[tokens, heads]),
    ];
    Plan::new(KernelFile::Gdn, [value_dim, heads, 1], &operands)
}
