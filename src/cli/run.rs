//! `wavejit run`.

use super::compare::Results;
use super::flags::{EngineFlags, LaunchFlags, ResultFlags, engine_name};
use super::outcome::{Failure, Output, merged};
use super::setup::{Setup, load_kernel};
use super::terminal::{counted, table};
use crate::Result;
use crate::error::printable;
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

/// One line on the launch and what ran it. A launch that is `observed` has one thread.
pub fn heading(setup: &Setup<'_>, observed: bool) -> Result<Output> {
    let geometry = setup.launch().validate()?.dispatch().geometry;
    let (name, device) = (setup.kernel.name(), setup.kernel.device());
    let engine = engine_name(device.engine());
    let threads = if observed || setup.flags.schedule_seed.is_some() {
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
        "kernel": name, "engine": engine, "threads": threads,
        "grid": geometry.grid, "workgroup": geometry.workgroup, "wave_size": geometry.wave_size,
    });
    Ok(Output { text, json })
}

pub fn execute(Command { trace, flags }: &Command) -> Result<Output, Failure> {
    let (setup, compile) = flags.compile(false)?;
    let results = Results::new(&flags.results, &setup)?;
    let (steps, run) = timed(|| match *trace {
        Some(item) => Ok(super::trace::run(&setup, item).map(Some)),
        None => setup.run().map(|()| Ok(None)),
    })?;
    let steps = steps?.unwrap_or(Output {
        text: String::new(),
        json: json!({}),
    });
    results.finish()?;

    let Output { mut text, json } = heading(&setup, trace.is_some())?;
    text += &steps.text;
    text += &format!("compiled in {compile:.1?}, ran in {run:.1?}\n");
    text += &table(setup.inputs.arrays().map(|(index, array)| {
        [
            index.to_string(),
            setup.name(index).unwrap_or_default().into(),
            array.describe(),
            array.preview(),
        ]
    }));
    text += &results.summary();
    let buffers = setup.inputs.arrays();
    let buffers: Vec<_> = buffers
        .map(|(index, array)| {
            merged(
                json!({"argument": index, "name": setup.name(index)}),
                array.json(),
            )
        })
        .collect();
    let more =
        json!({"compile_s": compile.as_secs_f64(), "run_s": run.as_secs_f64(), "buffers": buffers});
    Ok(Output {
        text,
        json: merged(merged(json, more), steps.json),
    })
}
