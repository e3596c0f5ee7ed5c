//! What a launch is given: its buffers, their names, and the arguments that point at them.

use super::argument::Builder;
use super::array::Array;
use super::flags::LaunchFlags;
use super::npy;
use super::number::Number;
use crate::args::Form;
use crate::device::read_file;
use crate::{Arg, Args, Device, Error, ErrorKind, Kernel, Result};
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use wavejit_ir::limits::MAX_KERNARG_BYTES;
use wavejit_ir::{Cell, Param, ParamKind};
use wavejit_runtime::{Argument, ArgumentError, param_title};

/// Where a value stands on the command line: `2` is argument 2, and `2.0` is the first thing in its brackets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArgPath {
    pub argument: usize,
    inner: Vec<usize>,
}

impl ArgPath {
    pub fn of_argument(argument: usize) -> Self {
        Self {
            argument,
            inner: Vec::new(),
        }
    }

    pub fn child(&self, position: usize) -> Self {
        let mut child = self.clone();
        child.inner.push(position);
        child
    }

    pub fn is_inner(&self) -> bool {
        !self.inner.is_empty()
    }

    /// All of its positions, the argument's first.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        std::iter::once(self.argument).chain(self.inner.iter().copied())
    }

    /// What reports call the buffer here, within `param`: `rows`, `rows.1`, or `arg0.1` if `param` has no name.
    pub fn name(&self, param: &Param) -> Option<String> {
        if param.name.is_empty() {
            return self.is_inner().then(|| format!("arg{self}"));
        }
        let suffix: String = self.inner.iter().map(|at| format!(".{at}")).collect();
        Some(format!("{}{suffix}", param.name))
    }
}

impl fmt::Display for ArgPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.argument)?;
        for position in &self.inner {
            write!(f, ".{position}")?;
        }
        Ok(())
    }
}

impl FromStr for ArgPath {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let positions = text.trim().split('.').map(str::parse);
        let mut inner: Vec<usize> = positions.collect::<Result<_, _>>()?;
        let argument = inner.remove(0);
        Ok(Self { argument, inner })
    }
}

/// One argument, or one part of it, ready for launches.
#[derive(Clone)]
pub enum Given {
    /// An address `offset` bytes into one of [`Inputs::buffers`].
    Pointer {
        buffer: usize,
        offset: u64,
    },
    Scalar(Number),
    /// Bytes by value, and the alignment that they need within a struct.
    Bytes {
        bytes: Vec<u8>,
        align: usize,
    },
    Group(u32),
    Null,
}

/// The buffer that stands at some path.
#[derive(Clone, Copy)]
pub struct Mention {
    /// Its index in [`Inputs::buffers`].
    pub buffer: usize,
    /// Whether it is shown and written under this path. A `same:` in brackets is not, or else a table of the rows
    /// of one matrix would repeat the matrix for each row.
    pub is_listed: bool,
}

#[derive(Default)]
pub struct Inputs {
    /// Each buffer once, in the order of allocation.
    pub buffers: Vec<Array>,
    pub mentions: BTreeMap<ArgPath, Mention>,
    /// The files that `--arg` has read.
    pub files: Vec<PathBuf>,
    arguments: Vec<Given>,
    /// The argument block of SFIR v1's raw form, whose one buffer is the arena and counts as argument 0.
    raw_kernarg: Option<Vec<u8>>,
}

impl Inputs {
    pub fn read(flags: &LaunchFlags, kernel: &Kernel) -> Result<Self> {
        if flags.arena.is_some() || flags.kernarg.is_some() {
            return Self::read_raw(flags, kernel.device());
        }

        let params = &kernel.ir().signature.params;
        if params.len() != flags.args.len() {
            return Err(kernel.wrong_count(ArgumentError::Count {
                wanted: params.len(),
                given: flags.args.len(),
            }));
        }

        let mut inputs = Self::default();
        for (index, (text, param)) in flags.args.iter().zip(params).enumerate() {
            let mut builder = Builder {
                inputs: &mut inputs,
                device: kernel.device(),
                param,
                seed: flags.seed,
            };
            let given = builder.argument(text, index).map_err(|error| {
                let title = param_title(index, param);
                match error.kind() {
                    ErrorKind::Io => error.note(format!("it is {title}")),
                    _ => error.context(&format!("cannot use `{text}` as {title}")),
                }
            })?;
            inputs.arguments.push(given);
        }
        Ok(inputs)
    }

    fn read_raw(flags: &LaunchFlags, device: &Device) -> Result<Self> {
        let kernarg = match &flags.kernarg {
            Some(path) => read_bytes(path, MAX_KERNARG_BYTES.into())?,
            None => Vec::new(),
        };
        let arena = match &flags.arena {
            Some(path) => read_arena(device, path)?,
            None => Array::zeros(device, Cell::U8, vec![0])?,
        };

        let mention = Mention {
            buffer: 0,
            is_listed: true,
        };
        Ok(Self {
            buffers: vec![arena],
            mentions: BTreeMap::from([(ArgPath::of_argument(0), mention)]),
            raw_kernarg: Some(kernarg),
            ..Self::default()
        })
    }

    /// Any arguments that `params` accept.
    pub fn placeholders(params: &[Param]) -> Self {
        let placeholder = |param: &Param| match param.kind {
            ParamKind::Buffer(_) => Given::Null,
            ParamKind::Scalar(_) | ParamKind::Bytes(_) => Given::Bytes {
                bytes: vec![0; param.size as usize],
                align: 1,
            },
            ParamKind::GroupOffset { .. } => Given::Group(0),
        };
        Self {
            arguments: params.iter().map(placeholder).collect(),
            ..Self::default()
        }
    }

    /// The same bytes on `device`. The pointers among them hold there only if `device` has so far allocated what
    /// ours had before these buffers, since addresses follow the order of allocation.
    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        let buffers = self.buffers.iter().map(|array| array.copy_to(device));
        Ok(Self {
            buffers: buffers.collect::<Result<_>>()?,
            mentions: self.mentions.clone(),
            files: self.files.clone(),
            arguments: self.arguments.clone(),
            raw_kernarg: self.raw_kernarg.clone(),
        })
    }

    /// A copy on a device of its own, where no stray pointer can reach it.
    pub fn set_aside(&self) -> Result<Self> {
        self.copy_to(&Device::for_storage()?)
    }

    /// Makes every buffer as it is in `copy`.
    pub fn restore(&self, copy: &Self) {
        for (array, original) in self.buffers.iter().zip(&copy.buffers) {
            array.assign(original);
        }
    }

    pub fn is_raw(&self) -> bool {
        self.raw_kernarg.is_some()
    }

    pub fn array(&self, path: &ArgPath) -> Option<&Array> {
        Some(&self.buffers[self.mentions.get(path)?.buffer])
    }

    /// The buffers that are shown and written, in the order of the command line.
    pub fn listed(&self) -> impl Iterator<Item = (&ArgPath, &Array)> {
        self.mentions
            .iter()
            .filter(|(_, mention)| mention.is_listed)
            .map(|(path, mention)| (path, &self.buffers[mention.buffer]))
    }

    pub fn args(&self) -> Args<'_> {
        match &self.raw_kernarg {
            Some(kernarg) => Args(Form::Arena(&self.buffers[0].buffer, kernarg)),
            None => self.arguments.iter().map(|given| self.arg(given)).collect(),
        }
    }

    fn arg<'a>(&'a self, given: &'a Given) -> Arg<'a> {
        match *given {
            Given::Pointer { buffer, offset: 0 } => {
                let array = &self.buffers[buffer];
                Arg(Argument::Buffer(&array.buffer, array.cell))
            }
            Given::Pointer { buffer, offset } => Arg::address(self.address(buffer, offset)),
            Given::Scalar(number) => Arg(Argument::Scalar(number.cell, number.bits)),
            Given::Bytes { ref bytes, .. } => Arg::bytes(bytes),
            Given::Group(bytes) => Arg::group(bytes),
            Given::Null => Arg::null(),
        }
    }

    pub fn address(&self, buffer: usize, offset: u64) -> u64 {
        self.buffers[buffer].buffer.address() + offset
    }
}

fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "npy")
}

/// The bytes of a file, up to `limit`; of a NumPy file, those of its elements.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    if !is_npy(path) {
        return read_file(path, limit);
    }

    let array = npy::read(&Device::for_storage()?, path)?;
    let len = array.bytes().len();
    if len > limit {
        let why = format!("it is past the limit of {limit} bytes");
        return Err(Error::io("read", path, why));
    }
    Ok(array.read(0..len))
}

fn read_arena(device: &Device, path: &Path) -> Result<Array> {
    if is_npy(path) {
        return npy::read(device, path);
    }

    let failed = |error| Error::io("read", path, error);
    let file = File::open(path).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    if !metadata.is_file() {
        return Err(Error::io("read", path, "an arena must be a regular file"));
    }

    let arena = Array::zeros(device, Cell::U8, vec![metadata.len()])
        .map_err(|why| Error::io("read", path, why))?;
    arena.read_from(file).map_err(failed)?;
    Ok(arena)
}
