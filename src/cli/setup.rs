//! Turns the launch flags into a kernel with its arguments on a device.

use super::argument::Given;
use super::array::Array;
use super::flags::LaunchFlags;
use super::terminal;
use crate::args::Form;
use crate::device::read_file;
use crate::{Arg, Args, Device, Dims, Error, ErrorKind, Grid, Kernel, Launch, Result};
use std::fs::File;
use std::path::Path;
use wavejit_ir::Cell;
use wavejit_ir::limits::MAX_KERNARG_BYTES;
use wavejit_runtime::{Argument, ArgumentError, param_title};

/// What a launch is given.
pub enum Inputs {
    List(Vec<Given>),
    Arena { arena: Array, kernarg: Vec<u8> },
}

impl Inputs {
    pub fn read(flags: &LaunchFlags, kernel: &Kernel) -> Result<Self> {
        let device = kernel.device();
        if flags.arena.is_some() || flags.kernarg.is_some() {
            let kernarg = flags
                .kernarg
                .as_ref()
                .map(|path| read_file(path, MAX_KERNARG_BYTES.into()));
            let arena = match &flags.arena {
                Some(path) => read_arena(device, path)?,
                None => Array::zeros(device, Cell::U8, vec![0])?,
            };
            return Ok(Self::Arena {
                arena,
                kernarg: kernarg.transpose()?.unwrap_or_default(),
            });
        }
        let params = &kernel.ir().signature.params;
        if params.len() != flags.args.len() {
            return Err(kernel.wrong_count(ArgumentError::Count {
                wanted: params.len(),
                given: flags.args.len(),
            }));
        }
        let mut list = Vec::new();
        for (index, (text, param)) in flags.args.iter().zip(params).enumerate() {
            let given =
                Given::parse(text, param, &list, device, flags.seed).map_err(
                    |error| match error.kind() {
                        ErrorKind::Io => error.note(format!("it is {}", param_title(index, param))),
                        _ => error.context(&format!(
                            "cannot use `{text}` as {}",
                            param_title(index, param)
                        )),
                    },
                )?;
            list.push(given);
        }
        Ok(Self::List(list))
    }

    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        Ok(match self {
            Self::List(list) => Self::List(
                list.iter()
                    .map(|given| given.copy_to(device))
                    .collect::<Result<_>>()?,
            ),
            Self::Arena { arena, kernarg } => Self::Arena {
                arena: arena.copy_to(device)?,
                kernarg: kernarg.clone(),
            },
        })
    }

    /// The buffer of argument `index`. The arena counts as argument 0.
    pub fn array(&self, index: usize) -> Option<&Array> {
        match self {
            Self::Arena { arena, .. } => (index == 0).then_some(arena),
            Self::List(list) => match list.get(index)? {
                Given::Array(array) => Some(array),
                Given::Same(earlier) => self.array(*earlier),
                _ => None,
            },
        }
    }

    /// Every buffer, with its argument's position.
    pub fn arrays(&self) -> impl Iterator<Item = (usize, &Array)> {
        let count = if let Self::List(list) = self {
            list.len()
        } else {
            1
        };
        (0..count).filter_map(|index| Some((index, self.array(index)?)))
    }

    fn args(&self) -> Args<'_> {
        let list = match self {
            Self::Arena { arena, kernarg } => return Args(Form::Arena(&arena.buffer, kernarg)),
            Self::List(list) => list,
        };
        let arg = |(index, given)| match (self.array(index), given) {
            (Some(array), _) => Arg(Argument::Buffer(&array.buffer, array.cell)),
            (_, &Given::Scalar(number)) => Arg(Argument::Scalar(number.cell, number.bits)),
            (_, &Given::Group(bytes)) => Arg::group(bytes),
            (_, Given::Bytes(bytes)) => Arg::bytes(bytes),
            _ => Arg::null(),
        };
        list.iter().enumerate().map(arg).collect()
    }
}

fn read_arena(device: &Device, path: &Path) -> Result<Array> {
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

/// The kernel that the flags name.
pub fn load_kernel(flags: &LaunchFlags, device: &Device) -> Result<Kernel> {
    let module = device.load(&flags.kernel)?;
    match &flags.entry {
        Some(name) => module.kernel(name),
        None if module.kernel_names().len() > 1 => module
            .only_kernel()
            .map_err(|error| error.note("choose one with --entry NAME")),
        None => module.only_kernel(),
    }
}

/// The grid that the flags give, if they give one.
fn grid(flags: &LaunchFlags, kernel: &Kernel) -> Result<Option<Grid>> {
    let required = kernel.ir().signature.required_workgroup.map(Dims::from);
    let grid = match (flags.groups, flags.grid, flags.workgroup) {
        (Some(groups), _, workgroup) => {
            let missing = || {
                kernel.refusal("it has no required workgroup size, so --groups needs --workgroup")
            };
            Grid::groups(groups, workgroup.or(required).ok_or_else(missing)?)
        }
        (None, Some(items), Some(workgroup)) => Grid::new(items, workgroup),
        (None, Some(items), None) => Grid::items(items),
        (None, None, _) => return Ok(None),
    };
    Ok(Some(grid))
}

/// A kernel and all that a launch of it needs.
pub struct Setup<'a> {
    pub flags: &'a LaunchFlags,
    pub kernel: Kernel,
    pub grid: Grid,
    pub inputs: Inputs,
}

impl<'a> Setup<'a> {
    pub fn new(flags: &'a LaunchFlags, kernel: Kernel) -> Result<Self> {
        let missing = || kernel.refusal("give the number of work-items with --grid, or --groups");
        let grid = grid(flags, &kernel)?.ok_or_else(missing)?;
        Ok(Self {
            flags,
            grid,
            inputs: Inputs::read(flags, &kernel)?,
            kernel,
        })
    }

    /// For compiling only: a typical grid and placeholder arguments stand in for any that the flags leave out.
    pub fn typical(flags: &'a LaunchFlags, kernel: Kernel) -> Result<Self> {
        let signature = &kernel.ir().signature;
        let workgroup = flags
            .workgroup
            .or(signature.required_workgroup.map(Dims::from));
        let typical = workgroup.map_or(Grid::items(1 << 20), |workgroup| {
            Grid::groups([64, 64], workgroup)
        });
        let inputs = if flags.args.is_empty() && flags.arena.is_none() && flags.kernarg.is_none() {
            Inputs::List(signature.params.iter().map(Given::placeholder).collect())
        } else {
            Inputs::read(flags, &kernel)?
        };
        Ok(Self {
            flags,
            grid: grid(flags, &kernel)?.unwrap_or(typical),
            inputs,
            kernel,
        })
    }

    pub fn launch(&self) -> Launch<'_> {
        let LaunchFlags {
            offset,
            wave_size,
            group_bytes,
            timeout,
            ..
        } = *self.flags;
        let grid = offset.into_iter().fold(self.grid, Grid::offset);
        let launch = self
            .kernel
            .configure(grid, self.inputs.args())
            .group_bytes(group_bytes);
        let launch = wave_size.into_iter().fold(launch, Launch::wave_size);
        let launch = self
            .flags
            .schedule_seed
            .into_iter()
            .fold(launch, Launch::schedule_seed);
        if timeout.is_zero() {
            launch
        } else {
            launch.timeout(timeout)
        }
    }

    pub fn run(&self) -> Result<()> {
        self.watched().run()
    }

    /// The launch, with a progress bar if it proves long.
    pub fn watched(&self) -> Launch<'_> {
        let mut progress = terminal::Progress::new("workgroups");
        self.launch()
            .progress(move |done, total| progress.show(done, total))
    }

    /// How messages name the buffer of argument `index`.
    pub fn title(&self, index: usize) -> String {
        self.param(index)
            .map_or("the arena".into(), |param| param_title(index, param))
    }

    /// The name of that buffer, if it has one.
    pub fn name(&self, index: usize) -> Option<&str> {
        Some(self.param(index).map_or("arena", |param| &param.name)).filter(|name| !name.is_empty())
    }

    fn param(&self, index: usize) -> Option<&wavejit_ir::Param> {
        self.kernel
            .ir()
            .signature
            .params
            .get(index)
            .filter(|_| matches!(self.inputs, Inputs::List(_)))
    }
}
