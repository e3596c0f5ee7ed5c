//! The tensor commands: their opcodes, and the names of their words.
//!
//! A command's parameter block holds its operands' addresses, and its descriptor six 32-bit words. Its kernel takes
//! those addresses and then those words, in the same order. `docs/queues.md` defines each. `plan` says what the words
//! mean, `operand` checks the memory that they imply, and `kernels` holds the code.

mod kernels;
mod operand;
mod plan;

pub(crate) use kernels::Kernels;

/// The address of each operand, in a command's parameter block.
pub type OperandAddresses = [u64; 8];
/// The sizes and then the options in a command's descriptor. Those that it does not use are ignored.
pub type TensorWords = [u32; 6];

/// A tensor command, numbered by its opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`docs/queues.md` defines each")]
pub enum Tensor {
    Matmul = 16,
    Eltwise,
    Reduce,
    Softmax,
    Embedding,
    Rope,
    KvAppend,
    Attention,
    GdnGate,
    Gdn,
    GdnChunk,
}

/// The `operation` word of ELTWISE. `kernels/eltwise.sfir` tests for these numbers.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "`docs/queues.md` defines each")]
pub enum EltwiseOp {
    Add,
    Subtract,
    Multiply,
    Scale,
    Silu,
    Gelu,
    Sigmoid,
    Rsqrt,
}

/// The `operation` word of REDUCE. `kernels/reduce.sfir` tests for these numbers.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "`docs/queues.md` defines each")]
pub enum ReduceOp {
    Sum,
    SumOfSquares,
    Max,
    ArgMax,
}

/// What a command and its words are called.
struct Names {
    command: &'static str,
    /// The first words, none of which may be 0.
    sizes: &'static [&'static str],
    /// The words after them.
    options: &'static [&'static str],
}

impl Tensor {
    const ALL: [Self; 11] = [
        Self::Matmul,
        Self::Eltwise,
        Self::Reduce,
        Self::Softmax,
        Self::Embedding,
        Self::Rope,
        Self::KvAppend,
        Self::Attention,
        Self::GdnGate,
        Self::Gdn,
        Self::GdnChunk,
    ];

    pub(crate) fn of(opcode: u16) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|&tensor| tensor as u16 == opcode)
    }

    fn names(self) -> Names {
        const GDN_SIZES: &[&str] = &["tokens", "heads", "key_dim", "value_dim"];
        const ATTENTION_SIZES: &[&str] = &["tokens", "heads", "kv_heads", "head_dim", "capacity"];
        const ELTWISE_SIZES: &[&str] = &["rows", "cols", "b_rows", "b_cols"];

        let names = |command, sizes, options| Names {
            command,
            sizes,
            options,
        };
        match self {
            Self::Matmul => names("MATMUL", &["m", "n", "k"], &["transposed", "bf16"]),
            Self::Eltwise => names("ELTWISE", ELTWISE_SIZES, &["operation", "scale"]),
            Self::Reduce => names("REDUCE", &["rows", "cols"], &["operation"]),
            Self::Softmax => names("SOFTMAX", &["rows", "cols"], &[]),
            Self::Embedding => names("EMBEDDING", &["count", "cols", "rows"], &["bf16"]),
            Self::Rope => names("ROPE", &["tokens", "heads", "head_dim"], &["theta"]),
            Self::KvAppend => names("KV_APPEND", &["tokens", "width", "capacity"], &[]),
            Self::Attention => names("ATTENTION", ATTENTION_SIZES, &[]),
            Self::GdnGate => names("GDN_GATE", &["tokens", "heads"], &[]),
            Self::Gdn => names("GDN", GDN_SIZES, &[]),
            Self::GdnChunk => names("GDN_CHUNK", GDN_SIZES, &[]),
        }
    }

    /// Its name in the manual.
    pub fn name(self) -> &'static str {
        self.names().command
    }

    /// Each word that it uses, with its name.
    pub(crate) fn describe(self, words: TensorWords) -> String {
        let Names { sizes, options, .. } = self.names();
        let mut parts = Vec::new();
        for (&name, word) in sizes.iter().chain(options).zip(words) {
            parts.push(match name {
                "scale" | "theta" => format!("{name} {}", f32::from_bits(word)),
                _ => format!("{name} {word}"),
            });
        }
        parts.join(", ")
    }
}
