//! Turns the launch flags into a kernel with its arguments on a device.

use super::flags::LaunchFlags;
use super::inputs::{ArgPath, Inputs};
use super::outcome::Output;
use super::{terminal, tips};
use crate::{Device, Dims, Grid, Kernel, Launch, Module, Result};
use serde_json::{Value, json};
use wavejit_runtime::module::Contents;

/// Without a grid, a kernel is compiled for this many work-items, or else for this many whole workgroups.
const TYPICAL_ITEMS: u32 = 1 << 20;
const TYPICAL_GROUPS: [u32; 2] = [64, 1];

/// The file that the flags name.
pub fn load_module(flags: &LaunchFlags, device: &Device) -> Result<Module> {
    let file = &flags.kernel;
    device
        .load(file)
        .map_err(|error| tips::for_load(error, file))
}

/// The kernel that the flags name.
pub fn load_kernel(flags: &LaunchFlags, device: &Device) -> Result<Kernel> {
    let module = load_module(flags, device)?;
    let kernel = match &flags.entry {
        Some(name) => module.kernel(name),
        None if module.kernel_names().len() > 1 => module
            .only_kernel()
            .map_err(|error| error.note("choose one with --entry NAME")),
        None => module.only_kernel(),
    }?;

    match flags.stack_bytes {
        Some(bytes) => kernel.with_stack_bytes(bytes),
        None => Ok(kernel),
    }
}

/// Says which GPU's code a kernel is. The text, which is a line, does so only if the file had a choice.
pub fn chosen_gpu(kernel: &Kernel) -> Output {
    let (Some(gpu), Contents::MachineCode(code)) = (kernel.gpu(), kernel.module.contents()) else {
        return Output::of_json(json!({}));
    };

    let text = match code.container.targets.len() {
        0 | 1 => String::new(),
        count => format!("code for {gpu}, of {count} targets; --gpu chooses\n"),
    };
    Output {
        text,
        json: json!({"gpu": gpu}),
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
        let typical = match workgroup {
            Some(workgroup) => Grid::groups(TYPICAL_GROUPS, workgroup),
            None => Grid::items(TYPICAL_ITEMS),
        };

        let inputs = if flags.args.is_empty() && flags.arena.is_none() && flags.kernarg.is_none() {
            Inputs::placeholders(&signature.params)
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
        let flags = self.flags;
        let mut grid = self.grid;
        if let Some(offset) = flags.offset {
            grid = grid.offset(offset);
        }

        let mut launch = self
            .kernel
            .configure(grid, self.inputs.args())
            .group_bytes(flags.group_bytes);
        if let Some(lanes) = flags.wave_size {
            launch = launch.wave_size(lanes);
        }
        if let Some(seed) = flags.schedule_seed {
            launch = launch.schedule_seed(seed);
        }
        if !flags.timeout.is_zero() {
            launch = launch.timeout(flags.timeout);
        }
        launch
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

    /// How messages name the buffer at `path`.
    pub fn title(&self, path: &ArgPath) -> String {
        if self.inputs.is_raw() {
            return "the arena".into();
        }
        match self.name(path) {
            Some(name) => format!("argument {path} (`{name}`)"),
            None => format!("argument {path}"),
        }
    }

    /// The name of that buffer, if it has one.
    pub fn name(&self, path: &ArgPath) -> Option<String> {
        if self.inputs.is_raw() {
            return Some("arena".into());
        }
        path.name(&self.kernel.ir().signature.params[path.argument])
    }

    /// The JSON keys that say which buffer is meant.
    pub fn buffer_json(&self, path: &ArgPath) -> Value {
        let mut json = json!({"argument": path.argument, "name": self.name(path)});
        if path.is_inner() {
            json["path"] = path.to_string().into();
        }
        json
    }
}
