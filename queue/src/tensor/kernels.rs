//! The SFIR kernels that run the tensor commands, which are built into the library.

use crate::checking::Runnable;
use std::sync::{Arc, OnceLock};
use wavejit_ir::Source;
use wavejit_runtime::{Engine, Executable};

macro_rules! kernel_files {
    ($($variant:ident: $stem:literal,)*) => {
        /// A file in `kernels/`.
        #[derive(Clone, Copy)]
        pub(crate) enum KernelFile { $($variant),* }

        /// The name and the text of each [`KernelFile`], in order.
        const SOURCES: &[(&str, &str)] =
            &[$((concat!($stem, ".sfir"), include_str!(concat!("../kernels/", $stem, ".sfir")))),*];
    };
}

kernel_files! {
    Matmul: "matmul",
    MatmulTransposed: "matmul_transposed",
    Eltwise: "eltwise",
    Reduce: "reduce",
    Softmax: "softmax",
    Embedding: "embedding",
    Rope: "rope",
    KvAppend: "kv_append",
    Attention: "attention",
    GdnGate: "gdn_gate",
    Gdn: "gdn",
}

/// The type of a command's weights. A command without weights counts as `F32`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weights {
    F32,
    Bf16,
}

/// The kernels of one device, by file and by [`Weights`]. Each is read when it is first needed.
#[derive(Default)]
pub(crate) struct Kernels([[OnceLock<Runnable>; 2]; SOURCES.len()]);

impl Kernels {
    pub fn get(&self, file: KernelFile, weights: Weights, engine: &Engine) -> &Runnable {
        self.0[file as usize][weights as usize].get_or_init(|| {
            // The files are written for `bf16`, and only the type of one parameter depends on that.
            let (name, text) = SOURCES[file as usize];
            let text = match weights {
                Weights::Bf16 => text.into(),
                Weights::F32 => text.replace("*bf16", "*f32"),
            };

            let source = Arc::new(Source::new(format!("<built in>/{name}"), text));
            let mut kernels = wavejit_frontends::text::parse(source).expect("the tests run each");
            Runnable::new(Executable::new(kernels.remove(0).into(), engine).into())
        })
    }
}
