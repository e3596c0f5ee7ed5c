//! The kinds of code that the JIT can make for this processor, all of which must give the same results.

use wavejit_jit::{Options, Target, VectorBits};

/// A width of vectors, and the instructions that the code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The instructions.
    pub target: Target,
    /// The width.
    pub vector_bits: VectorBits,
}

impl Machine {
    /// This processor at each width that it has.
    pub fn each_width() -> Vec<Self> {
        let at_width = |vector_bits| Self {
            target: Target::Host,
            vector_bits,
        };
        VectorBits::of_host().map(at_width).collect()
    }

    /// Those, and the older encodings in which Cranelift can make its own vectors here.
    pub fn all() -> Vec<Self> {
        let older: &[Target] = match VectorBits::widest(Target::Host) {
            VectorBits::Bits512 => &[Target::NoAvx512, Target::NoAvx2],
            _ if cfg!(target_arch = "x86_64") => &[Target::NoAvx2],
            _ => &[],
        };

        let mut all = Self::each_width();
        all.extend(older.iter().map(|&target| Self {
            target,
            vector_bits: VectorBits::Bits128,
        }));
        all
    }

    /// The options that compile for it, with every optimisation and every verifier.
    pub fn options(self) -> Options {
        Options {
            disabled: Vec::new(),
            target: self.target,
            max_vector_bits: Some(self.vector_bits),
            verify: true,
        }
    }
}
