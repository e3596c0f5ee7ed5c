//! `wavejit run`.

use super::flags::{EngineFlags, LaunchFlags, ResultFlags, engine_name};
use super::outcome::{Failure, Output};
use super::results::Results;
use super::setup::{Setup, chosen_gpu, load_kernel};
use super::terminal::{counted, table};
use crate::Result;
use crate::error::printable;
use crate::json::merged;
use serde_json::json;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
#[group(id = "run")]
pub struct Flags {
    #[command(flatten)]
    pub launch: LaunchFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    pub results: ResultFlags,
}

#[derive(clap::Args)]
pub struct Command {
    /// Print each operation of the work-item with this global id, and its value
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = super::flags::work_item)]
    trace: Option<[u32; 3]>,
    #[command(flatten)]
    flags: Flags,
}

impl Flags {
    /// Sets the launch up, and gives the time from reading the kernel's file to runnable code, inputs aside.
    pub fn compile(&self, checked: bool) -> Result<(Setup<'_>, Duration)> {
        let device = self.engine.device(&self.launch)?;
        let (kernel, loading) = timed(|| load_kernel(&self.launch, &device))?;
        let setup = Setup::new(&self.launch, kernel)?;
        let ((), compiling) = timed(|| {
            if checked {
                setup.launch().compile_checked()
            } else {
                setup.launch().compile()
            }
        })?;
        Ok((setup, loading + compiling))
    }
}

pub fn timed<T>(action: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((action()?, start.elapsed()))
}

/// Describes the launch and what ran it. A trace or a finding comes from a run that `is_alone` on one thread.
pub fn heading(setup: &Setup<'_>, is_alone: bool) -> Result<Output> {
    let geometry = setup.launch().validate()?.dispatch().geometry;
    let name = setup.kernel.name();
    let device = setup.kernel.device();
    let engine = engine_name(device.engine());
    let threads = if is_alone || setup.flags.schedule_seed.is_some() {
        1
    } else {
        device.threads()
    };

    let text = format!(
        "{}: {} in {} of {}; {engine}, {}\n",
        printable(name),
        counted(geometry.item_total(), "work-item"),
        counted(geometry.workgroup_total(), "workgroup"),
        geometry.workgroup_items(),
        counted(threads as u64, "thread"),
    );
    let json = json!({
        "kernel": name,
        "engine": engine,
        "threads": threads,
        "grid": geometry.grid,
        "workgroup": geometry.workgroup,
        "wave_size": geometry.wave_size,
    });
    let mut output = Output { text, json };
    output.append(chosen_gpu(&setup.kernel));
    Ok(output)
}

pub fn execute(Command { trace, flags }: &Command) -> Result<Output, Failure> {
    let (setup, compile) = flags.compile(false)?;
    let results = Results::new(&flags.results, &setup)?;

    let start = Instant::now();
    let steps = match *trace {
        Some(item) => super::trace::run(&setup, item)?,
        None => {
            setup.run()?;
            Output::of_json(json!({}))
        }
    };
    let run = start.elapsed();
    results.finish()?;

    let mut rows = Vec::new();
    let mut buffers = Vec::new();
    for (path, array) in setup.inputs.listed() {
        let name = setup.name(path).unwrap_or_default();
        rows.push([path.to_string(), name, array.describe(), array.preview()]);
        buffers.push(merged(setup.buffer_json(path), array.json()));
    }

    let Output { mut text, json } = heading(&setup, trace.is_some())?;
    text += &steps.text;
    text += &format!("compiled in {compile:.1?}, ran in {run:.1?}\n");
    text += &table(rows);
    text += &results.summary();

    let more = json!({
        "compile_s": compile.as_secs_f64(),
        "run_s": run.as_secs_f64(),
        "buffers": buffers,
    });
    Ok(Output {
        text,
        json: merged(merged(json, more), steps.json),
    })
}
