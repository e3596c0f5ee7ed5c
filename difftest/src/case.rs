//! A kernel with everything that a run of it needs.

use crate::engine::{Ending, Engine};
use std::sync::Arc;
use wavejit_ir::{Geometry, Image, Kernel, Param, ParamKind};
use wavejit_jit::Options;
use wavejit_memory::{Allocation, Buffer, Dispatch, Memory};
use wavejit_runtime::{Argument, Executable, Launch, Request};

/// One argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A buffer that starts with these bytes.
    Buffer(Vec<u8>),
    /// The buffer of an earlier argument.
    Same(usize),
    /// A number's bits.
    Scalar(u64),
    /// A buffer of gigabytes, of which only the end takes up memory and is compared.
    Large {
        /// The zero bytes that it starts with.
        zeros: u64,
        /// The bytes after those.
        tail: Vec<u8>,
    },
    /// Bytes passed by value.
    Bytes(Vec<u8>),
    /// This many bytes of dynamic group memory.
    Group(u32),
}

impl Arg {
    /// For a buffer of its own: how many zeros it starts with, and the bytes that follow.
    pub(crate) fn contents(&self) -> Option<(u64, &[u8])> {
        match self {
            Self::Buffer(bytes) => Some((0, bytes)),
            Self::Large { zeros, tail } => Some((*zeros, tail)),
            _ => None,
        }
    }
}

/// A kernel and its launch.
#[derive(Clone)]
pub struct Case {
    /// The kernel.
    pub kernel: Arc<Kernel>,
    /// The launch's shape.
    pub geometry: Geometry,
    /// The launch's group bytes.
    pub group_bytes: u32,
    /// One per parameter.
    pub args: Vec<Arg>,
    /// How the JIT compiles it.
    pub options: Options,
}

/// What a run leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// The bytes of each [`Arg::Buffer`] and the tail of each [`Arg::Large`], by argument; empty
    /// for the other arguments.
    pub buffers: Vec<Vec<u8>>,
}

impl Case {
    /// Runs the case on `engine`, in fresh memory.
    pub fn run(&self, engine: Engine) -> Outcome {
        let run = |dispatch: Dispatch<'_>| engine.run(&self.kernel, &self.options, dispatch).0;
        let (ending, buffers) = self.with_dispatch(run);
        Outcome { ending, buffers }
    }

    /// Sets the launch up in fresh memory for `job`, and gives its result and [`Outcome::buffers`].
    ///
    /// # Panics
    /// If the runtime refuses the launch, or the host has no room for it.
    pub fn with_dispatch<T>(&self, job: impl FnOnce(Dispatch<'_>) -> T) -> (T, Vec<Vec<u8>>) {
        self.try_with_dispatch(job)
            .unwrap_or_else(|why| panic!("the case cannot be launched: {why}"))
    }

    /// As [`Case::with_dispatch`], or says why there can be no such launch.
    pub(crate) fn try_with_dispatch<T>(
        &self,
        job: impl FnOnce(Dispatch<'_>) -> T,
    ) -> Result<(T, Vec<Vec<u8>>), String> {
        let memory = Memory::default();
        let image = self.kernel.signature.image.as_ref();
        let _image = image.map(|image| load_image(&memory, image)).transpose()?;

        let mut buffers = Vec::new();
        for arg in &self.args {
            buffers.push(upload(&memory, arg)?);
        }
        let launch = self.launch(&memory, &buffers)?;
        let result = job(launch.dispatch());

        let contents = self.args.iter().zip(&buffers).map(|(arg, buffer)| {
            let (zeros, before) = arg.contents().unwrap_or_default();
            let mut after = vec![0; before.len()];
            if let Some(buffer) = buffer {
                buffer.allocation().read(zeros, &mut after);
            }
            after
        });
        Ok((result, contents.collect()))
    }

    /// Has the runtime pack the arguments, so that the hidden ones and the dispatch packet are what
    /// users get.
    fn launch(&self, memory: &Memory, buffers: &[Option<Buffer>]) -> Result<Launch, String> {
        let address = |position: usize| buffers[position].as_ref().map_or(0, Buffer::address);
        let params: &[Param] = &self.kernel.signature.params;
        let mut arguments = Vec::new();
        for (position, (param, arg)) in params.iter().zip(&self.args).enumerate() {
            arguments.push(match (arg, param.kind) {
                (Arg::Buffer(_) | Arg::Large { .. }, _) => Argument::Address(address(position)),
                (Arg::Same(earlier), _) => Argument::Address(address(*earlier)),
                (Arg::Scalar(bits), ParamKind::Scalar(cell)) => Argument::Scalar(cell, *bits),
                (Arg::Scalar(bits), _) => Argument::Address(*bits),
                (Arg::Bytes(bytes), _) => Argument::Bytes(bytes),
                (Arg::Group(bytes), _) => Argument::Group(*bytes),
            });
        }

        let request = Request {
            geometry: self.geometry,
            group_bytes: self.group_bytes,
        };
        let executable =
            Executable::new(self.kernel.clone(), &wavejit_runtime::Engine::Interpreter);
        Launch::new(&executable, request, &arguments, memory).map_err(|error| error.to_string())
    }
}

fn upload(memory: &Memory, arg: &Arg) -> Result<Option<Buffer>, String> {
    let Some((zeros, bytes)) = arg.contents() else {
        return Ok(None);
    };
    let buffer = memory
        .allocate(zeros + bytes.len() as u64)
        .map_err(|error| error.to_string())?;
    buffer.allocation().write(zeros, bytes);
    Ok(Some(buffer))
}

fn load_image(memory: &Memory, image: &Image) -> Result<Buffer, String> {
    let bytes = Allocation::zeroed(image.size.into()).map_err(|error| error.to_string())?;
    for (offset, piece) in &image.pieces {
        bytes.write((*offset).into(), piece);
    }
    memory
        .map_at(image.address, Arc::new(bytes), image.read_only.into())
        .ok_or_else(|| format!("no image can lie at {:#x}", image.address))
}
