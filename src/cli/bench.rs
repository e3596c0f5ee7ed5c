//! `wavejit bench`.

use super::check::{CheckFlags, require_none};
use super::inputs::Inputs;
use super::outcome::{Failure, Output};
use super::results::Results;
use super::run::{self, heading, timed};
use super::setup::Setup;
use super::terminal::{Progress, counted, table};
use crate::{Checks, Finding, Launch, Result};
use std::time::Duration;

#[derive(clap::Args)]
#[command(mut_group("checking", |group| group.requires("check")))]
pub struct Flags {
    /// Launches to time, after one to warm up
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    runs: u32,
    /// Restore the buffers before each launch, for a kernel that cannot run on its own output
    #[arg(long)]
    fresh: bool,
    /// Time them with the checker on; a finding ends the benchmark
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    run: run::Flags,
    #[command(flatten)]
    checks: CheckFlags,
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    let checks = flags.checks.checks()?;
    let checks = flags.check.then_some(&checks);
    let (setup, compile) = flags.run.compile(flags.check)?;
    let results = Results::new(&flags.run.results, &setup)?;
    let originals = flags.fresh.then(|| setup.inputs.set_aside()).transpose()?;

    // The warm-up is the launch that `run` would make, so its result is the one to compare and to write.
    let findings = launch_once(&mut setup.watched(), checks)?;
    require_none(&setup, findings)?;
    if let Err(mismatch) = results.compare() {
        results.write(&setup.inputs)?;
        return Err(mismatch);
    }

    // The files wait until the end: writing them would disturb the times, and a later fault must leave none.
    let wants_files = flags.run.results.out.is_some();
    let first_result = wants_files.then(|| setup.inputs.set_aside()).transpose()?;
    let times = time_launches(&setup, flags.runs, checks, originals.as_ref())?;
    if let Some(buffers) = &first_result {
        results.write(buffers)?;
    }

    let last = times.len() - 1;
    let median = (times[last / 2] + times[last.div_ceil(2)]) / 2;
    let figures = [
        ("compile", compile),
        ("min", times[0]),
        ("median", median),
        ("max", times[last]),
    ];

    let Output { mut text, mut json } = heading(&setup, false)?;
    let vector_bits = setup.kernel.device().vector_bits();
    text += &counted(flags.runs, "run");
    if let Some(bits) = vector_bits {
        text += &format!(" with {bits}-bit vectors");
    }
    text += "\n";
    text += &table(figures.map(|(name, time)| [name.into(), format!("{time:.2?}")]));
    text += &results.summary();

    json["vector_bits"] = vector_bits.into();
    json["runs"] = flags.runs.into();
    for (name, time) in figures {
        json[format!("{name}_s")] = time.as_secs_f64().into();
    }
    Ok(Output { text, json })
}

fn launch_once(launch: &mut Launch<'_>, checks: Option<&Checks>) -> Result<Vec<Finding>> {
    match checks {
        Some(checks) => launch.check(checks),
        None => launch.run().map(|()| Vec::new()),
    }
}

/// The times of `runs` launches, shortest first. Each starts from `originals`, if there are any.
fn time_launches(
    setup: &Setup<'_>,
    runs: u32,
    checks: Option<&Checks>,
    originals: Option<&Inputs>,
) -> Result<Vec<Duration>, Failure> {
    const STALE: &str =
        "the launch ran on the last one's output; --fresh restores the buffers each time";

    let mut launch = setup.launch();
    let mut progress = Progress::new("launches");
    let mut times = Vec::new();
    for done in 0..runs {
        progress.show(done.into(), runs.into());
        if let Some(originals) = originals {
            setup.inputs.restore(originals);
        }

        let (findings, time) = match timed(|| launch_once(&mut launch, checks)) {
            Ok(outcome) => outcome,
            Err(error) if originals.is_none() => return Err(error.note(STALE).into()),
            Err(error) => return Err(error.into()),
        };
        require_none(setup, findings)?;
        times.push(time);
    }

    times.sort_unstable();
    Ok(times)
}
