//! A kernel with everything that a run of it needs.

use crate::engine::{Ending, Engine};
use std::sync::Arc;
use wavejit_ir::{Geometry, Kernel};
use wavejit_jit::Options;
use wavejit_memory::{Buffer, Dispatch, Memory};

/// One argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A buffer that starts with these bytes.
    Buffer(Vec<u8>),
    /// The buffer of an earlier argument.
    Same(usize),
    /// A number's bits.
    Scalar(u64),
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
    /// The bytes of each [`Arg::Buffer`], by argument; empty for the other arguments.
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
    pub fn with_dispatch<T>(&self, job: impl FnOnce(Dispatch<'_>) -> T) -> (T, Vec<Vec<u8>>) {
        let memory = Memory::default();
        let upload = |arg: &Arg| {
            let Arg::Buffer(bytes) = arg else { return None };
            let buffer = memory
                .allocate(bytes.len() as u64)
                .expect("a case's buffers are small");
            buffer.allocation().write(0, bytes);
            Some(buffer)
        };
        let buffers: Vec<_> = self.args.iter().map(upload).collect();
        let address = |position: usize| buffers[position].as_ref().map_or(0, Buffer::address);
        let mut kernarg = vec![0; self.kernel.signature.kernarg_bytes as usize];
        for (position, (param, arg)) in self
            .kernel
            .signature
            .params
            .iter()
            .zip(&self.args)
            .enumerate()
        {
            let bits = match *arg {
                Arg::Buffer(_) => address(position),
                Arg::Same(earlier) => address(earlier),
                Arg::Scalar(bits) => bits,
            };
            let size = param.size as usize;
            kernarg[param.offset as usize..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        let result = job(Dispatch {
            geometry: self.geometry,
            group_bytes: self.group_bytes,
            kernarg: &kernarg,
            packet: &[],
            queue: &[],
            memory: &memory.snapshot(),
        });
        let download = |buffer: &Buffer| {
            let mut bytes = vec![0; buffer.allocation().len() as usize];
            buffer.allocation().read(0, &mut bytes);
            bytes
        };
        (
            result,
            buffers
                .iter()
                .map(|buffer| buffer.as_ref().map(download).unwrap_or_default())
                .collect(),
        )
    }
}
