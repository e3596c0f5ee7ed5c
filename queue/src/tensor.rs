//! The tensor commands: what each one's descriptor means, what memory it needs, and which kernel runs it.
//!
//! A command's parameter block holds its operands' addresses, and its descriptor six 32-bit words. Its kernel takes
//! those addresses and then those words, in the same order. `docs/queues.md` defines each.

use crate::work::locate;
use smallvec::{SmallVec, smallvec};
use std::sync::{Arc, OnceLock};
use wavejit_ir::{Geometry, Kernel, Source};
use wavejit_memory::Snapshot;
use wavejit_runtime::aql::{Words, put};
use wavejit_runtime::{Engine, Executable, Request};

/// The most elements in an operand, so that the kernels' 32-bit indices cannot wrap.
const MAX_ELEMENTS: u64 = 1 << 31;
/// The lanes of the kernels that give a wave to each row.
const LANES: u32 = 32;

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

const GDN_WORDS: &[&str] = &["tokens", "heads", "key_dim", "value_dim"];

/// By opcode: the command, its name, the names of its sizes, and of the words after them.
const COMMANDS: [(Tensor, &str, &[&str], &[&str]); 11] = [
    (
        Tensor::Matmul,
        "MATMUL",
        &["m", "n", "k"],
        &["transposed", "bf16"],
    ),
    (
        Tensor::Eltwise,
        "ELTWISE",
        &["rows", "cols", "b_rows", "b_cols"],
        &["operation", "scale"],
    ),
    (Tensor::Reduce, "REDUCE", &["rows", "cols"], &["operation"]),
    (Tensor::Softmax, "SOFTMAX", &["rows", "cols"], &[]),
    (
        Tensor::Embedding,
        "EMBEDDING",
        &["count", "cols", "rows"],
        &["bf16"],
    ),
    (
        Tensor::Rope,
        "ROPE",
        &["tokens", "heads", "head_dim"],
        &["theta"],
    ),
    (
        Tensor::KvAppend,
        "KV_APPEND",
        &["tokens", "width", "capacity"],
        &[],
    ),
    (
        Tensor::Attention,
        "ATTENTION",
        &["tokens", "heads", "kv_heads", "head_dim", "capacity"],
        &[],
    ),
    (Tensor::GdnGate, "GDN_GATE", &["tokens", "heads"], &[]),
    (Tensor::Gdn, "GDN", GDN_WORDS, &[]),
    (Tensor::GdnChunk, "GDN_CHUNK", GDN_WORDS, &[]),
];

macro_rules! sources {
    ($($name:ident: $file:literal),*) => {
        /// A file in `kernels/`.
        #[derive(Clone, Copy)]
        enum File { $($name),* }
        const SOURCES: &[(&str, &str)] =
            &[$((concat!($file, ".sfir"), include_str!(concat!("kernels/", $file, ".sfir")))),*];
    };
}
sources!(
    Matmul: "matmul", MatmulTransposed: "matmul_transposed", Eltwise: "eltwise", Reduce: "reduce", Softmax: "softmax",
    Embedding: "embedding", Rope: "rope", KvAppend: "kv_append", Attention: "attention", GdnGate: "gdn_gate", Gdn: "gdn"
);

/// A file, and whether its weights are `bf16`, as it is written, or `f32`.
#[derive(Clone, Copy)]
pub(crate) struct Choice(File, bool);

/// The kernels of one device, each read when it is first needed.
#[derive(Default)]
pub(crate) struct Kernels([[OnceLock<Executable>; 2]; SOURCES.len()]);

impl Kernels {
    pub fn get(&self, Choice(file, bf16): Choice, engine: &Engine) -> &Executable {
        self.0[file as usize][usize::from(bf16)].get_or_init(|| {
            let (name, text) = SOURCES[file as usize];
            let text = if bf16 {
                text.into()
            } else {
                text.replace("*bf16", "*f32")
            };
            let source = Source::new(format!("<built in>/{name}"), text);
            let mut kernels =
                wavejit_frontends::text::parse(Arc::new(source)).expect("the tests run each");
            Executable::new(kernels.remove(0).into(), engine)
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Written,
    /// Written, and free to be the very same memory as an operand that is read.
    InPlace,
}

#[derive(Clone, Copy)]
struct Operand {
    name: &'static str,
    role: Role,
    elements: u64,
    element_bytes: u64,
}

impl Role {
    fn of(self, name: &'static str, sizes: &[u32]) -> Operand {
        let elements = sizes
            .iter()
            .fold(1, |product: u64, &size| product.saturating_mul(size.into()));
        Operand {
            name,
            role: self,
            elements,
            element_bytes: 4,
        }
    }
}

/// A descriptor that makes sense.
pub(crate) struct Plan {
    pub kernel: Choice,
    grid: [u32; 3],
    operands: SmallVec<[Operand; 7]>,
}

impl Tensor {
    pub(crate) fn of(opcode: u16) -> Option<Self> {
        COMMANDS
            .get(usize::from(opcode.checked_sub(Self::Matmul as u16)?))
            .map(|row| row.0)
    }

    fn row(
        self,
    ) -> (
        Self,
        &'static str,
        &'static [&'static str],
        &'static [&'static str],
    ) {
        COMMANDS[self as usize - Self::Matmul as usize]
    }

    /// Its name in the manual.
    pub fn name(self) -> &'static str {
        self.row().1
    }

    pub(crate) fn describe(self, words: [u32; 6]) -> String {
        let show = |(&name, word): (&&str, u32)| match name {
            "scale" | "theta" => format!("{name} {}", f32::from_bits(word)),
            _ => format!("{name} {word}"),
        };
        self.row()
            .2
            .iter()
            .chain(self.row().3)
            .zip(words)
            .map(show)
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(crate) fn plan(self, words: [u32; 6]) -> Result<Plan, String> {
        use Role::{InPlace, Read, Written};
        let require = |holds: bool, rule: &str| {
            if holds {
                Ok(())
            } else {
                Err(format!("{rule}, but it has {}", self.describe(words)))
            }
        };
        require(
            !words[..self.row().2.len()].contains(&0),
            "no size may be 0",
        )?;
        let weights = |name, sizes: &[u32], bf16: u32| {
            require(bf16 <= 1, "bf16 must be 0 or 1")?;
            Ok::<_, String>(Operand {
                element_bytes: if bf16 == 1 { 2 } else { 4 },
                ..Read.of(name, sizes)
            })
        };
        let position = Read.of("`position`", &[1]);
        let (file, grid, operands): (_, _, SmallVec<[Operand; 7]>) = match (self, words) {
            (Self::Matmul, [m, n, k, transposed, bf16, _]) => {
                require(transposed <= 1, "transposed must be 0 or 1")?;
                let operands = smallvec![
                    Written.of("`c`", &[m, n]),
                    Read.of("`a`", &[m, k]),
                    weights("`b`", &[n, k], bf16)?
                ];
                match transposed {
                    0 => (File::Matmul, [n, m, 1], operands),
                    _ => (File::MatmulTransposed, [LANES, n.div_ceil(32), m], operands),
                }
            }
            (Self::Eltwise, [rows, cols, b_rows, b_cols, operation, _]) => {
                require(operation < 8, "the operation must be 0 to 7")?;
                let fits = [1, rows].contains(&b_rows) && [1, cols].contains(&b_cols);
                require(fits, "each size of `b` must be 1 or that of `a`")?;
                let b = Read.of("`b`", &[b_rows, b_cols, u32::from(operation < 3)]);
                (
                    File::Eltwise,
                    [cols, rows, 1],
                    smallvec![
                        InPlace.of("`out`", &[rows, cols]),
                        Read.of("`a`", &[rows, cols]),
                        b
                    ],
                )
            }
            (Self::Reduce, [rows, cols, operation, ..]) => {
                require(operation < 4, "the operation must be 0 to 3")?;
                (
                    File::Reduce,
                    [LANES, rows, 1],
                    smallvec![Written.of("`out`", &[rows]), Read.of("`a`", &[rows, cols])],
                )
            }
            (Self::Softmax, [rows, cols, ..]) => {
                let operands = smallvec![
                    InPlace.of("`out`", &[rows, cols]),
                    Read.of("`a`", &[rows, cols])
                ];
                (File::Softmax, [LANES, rows, 1], operands)
            }
            (Self::Embedding, [count, cols, rows, bf16, ..]) => {
                let (out, table) = (
                    Written.of("`out`", &[count, cols]),
                    weights("`table`", &[rows, cols], bf16)?,
                );
                (
                    File::Embedding,
                    [cols, count, 1],
                    smallvec![out, Read.of("`indices`", &[count]), table],
                )
            }
            (Self::Rope, [tokens, heads, head_dim, theta, ..]) => {
                require(head_dim % 2 == 0, "head_dim must be even")?;
                let theta = f32::from_bits(theta);
                require(
                    theta.is_finite() && theta > 0.,
                    "theta must be positive and finite",
                )?;
                (
                    File::Rope,
                    [head_dim / 2, tokens, 1],
                    smallvec![Written.of("`x`", &[tokens, heads, head_dim]), position],
                )
            }
            (Self::KvAppend, [tokens, width, capacity, ..]) => {
                let [keys, values] =
                    ["`keys`", "`values`"].map(|name| Written.of(name, &[capacity, width]));
                let [k, v] = ["`k`", "`v`"].map(|name| Read.of(name, &[tokens, width]));
                (
                    File::KvAppend,
                    [width, tokens, 1],
                    smallvec![keys, values, position, k, v],
                )
            }
            (Self::Attention, [tokens, heads, kv_heads, head_dim, capacity, _]) => {
                require(heads % kv_heads == 0, "kv_heads must divide heads")?;
                let [keys, values] = ["`keys`", "`values`"]
                    .map(|name| Read.of(name, &[capacity, kv_heads, head_dim]));
                let step = [tokens, heads, head_dim];
                let operands = smallvec![
                    Written.of("`out`", &step),
                    Read.of("`q`", &step),
                    keys,
                    values,
                    position
                ];
                (File::Attention, [LANES, heads, tokens], operands)
            }
            (Self::GdnGate, [tokens, heads, ..]) => {
                let written = ["`g`", "`beta`"].map(|name| Written.of(name, &[tokens, heads]));
                let read = ["`a`", "`b`"].map(|name| Read.of(name, &[tokens, heads]));
                let constants = ["`a_log`", "`dt_bias`"].map(|name| Read.of(name, &[heads]));
                (
                    File::GdnGate,
                    [heads, tokens, 1],
                    [written, read, constants].as_flattened().into(),
                )
            }
            (Self::Gdn | Self::GdnChunk, [tokens, heads, key_dim, value_dim, ..]) => {
                require(
                    self == Self::GdnChunk || tokens == 1,
                    "it takes one token, and GDN_CHUNK more",
                )?;
                let [q, k] = ["`q`", "`k`"].map(|name| Read.of(name, &[tokens, heads, key_dim]));
                let [g, beta] = ["`g`", "`beta`"].map(|name| Read.of(name, &[tokens, heads]));
                let (wide, state) = (
                    [tokens, heads, value_dim],
                    Written.of("`state`", &[heads, key_dim, value_dim]),
                );
                let operands = smallvec![
                    Written.of("`out`", &wide),
                    state,
                    q,
                    k,
                    Read.of("`v`", &wide),
                    g,
                    beta
                ];
                (File::Gdn, [value_dim, heads, 1], operands)
            }
        };
        let small = operands
            .iter()
            .all(|operand| operand.elements <= MAX_ELEMENTS);
        require(small, "an operand may have at most 2^31 elements")?;
        Ok(Plan {
            kernel: Choice(
                file,
                operands.iter().any(|operand| operand.element_bytes == 2),
            ),
            grid,
            operands,
        })
    }
}

impl Plan {
    /// Checks that each operand is in a live buffer, and that no result depends on the order of the work-items.
    pub fn check(&self, addresses: &Words, memory: &Snapshot) -> Result<(), String> {
        let used = || {
            self.operands
                .iter()
                .zip(addresses)
                .filter(|(operand, _)| operand.elements > 0)
        };
        let bytes = |operand: &Operand| operand.elements * operand.element_bytes;
        for (n, (this, &start)) in used().enumerate() {
            locate(
                memory,
                this.name,
                start,
                bytes(this),
                this.role != Role::Read,
            )?;
            // Written operands come first.
            for (earlier, &at) in used()
                .take(n)
                .filter(|(earlier, _)| earlier.role != Role::Read)
            {
                let in_place =
                    earlier.role == Role::InPlace && (at, bytes(earlier)) == (start, bytes(this));
                if at < start + bytes(this) && start < at + bytes(earlier) && !in_place {
                    return Err(format!(
                        "{} is written, and overlaps {}",
                        earlier.name, this.name
                    ));
                }
            }
        }
        Ok(())
    }

    /// The shape and the argument block of the launch.
    pub fn launch(
        &self,
        kernel: &Kernel,
        addresses: &Words,
        words: [u32; 6],
    ) -> (Request, Vec<u8>) {
        let signature = &kernel.signature;
        let mut kernarg = vec![0; signature.kernarg_bytes as usize];
        let values = addresses[..self.operands.len()]
            .iter()
            .copied()
            .chain(words.map(u64::from));
        for (param, value) in signature.params.iter().zip(values) {
            put(
                &mut kernarg,
                param.offset as usize,
                param.size as usize,
                value,
            );
        }
        let (workgroup, wave_size) = signature
            .required_workgroup
            .zip(signature.wave_size)
            .expect("each kernel states its shape");
        let geometry = Geometry {
            grid: self.grid,
            workgroup,
            offset: [0; 3],
            dimensions: 3,
            wave_size,
        };
        (
            Request {
                geometry,
                group_bytes: 0,
            },
            kernarg,
        )
    }
}
