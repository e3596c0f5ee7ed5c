//! `wavejit bench`.

use super::check::{CheckFlags, require_none};
use super::compare::Results;
use super::outcome::{Failure, Output, merged};
use super::run::{self, heading, timed};
use super::terminal::{Progress, counted, table};
use crate::{Device, Launch};
use serde_json::json;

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
    let once = |launch: &mut Launch<'_>| {
        if flags.check {
            launch.check(&checks)
        } else {
            launch.run().map(|()| Vec::new())
        }
    };
    let (setup, compile) = flags.run.compile(flags.check)?;
    let results = Results::new(&flags.run.results, &setup)?;
    let originals = flags
        .fresh
        .then(|| setup.inputs.copy_to(&Device::builder().threads(1).build()?))
        .transpose()?;
    let findings = once(&mut setup.watched())?;
    require_none(&setup, &findings)?;
    results.finish()?;

    let (mut launch, mut progress, mut times) =
        (setup.launch(), Progress::new("launches"), Vec::new());
    for done in 0..flags.runs {
        progress.show(done.into(), flags.runs.into());
        if let Some(originals) = &originals {
            setup
                .inputs
                .arrays()
                .zip(originals.arrays())
                .for_each(|((_, array), (_, original))| array.assign(original));
        }
        let (findings, time) = timed(|| once(&mut launch)).map_err(|error| match originals {
            None => error.note(
                "the launch ran on the last one's output; --fresh restores the buffers each time",
            ),
            Some(_) => error,
        })?;
        require_none(&setup, &findings)?;
        times.push(time);
    }
    times.sort_unstable();
    let last = times.len() - 1;
    let median = (times[last / 2] + times[last.div_ceil(2)]) / 2;
    let figures = [
        ("compile", compile),
        ("min", times[0]),
        ("median", median),
        ("max", times[last]),
    ];

    let Output { mut text, json } = heading(&setup, flags.check)?;
    text += &format!("{}\n", counted(flags.runs, "run"));
    text += &table(figures.map(|(name, time)| [name.into(), format!("{time:.2?}")]));
    text += &results.summary();
    let seconds = figures
        .iter()
        .map(|(name, time)| (format!("{name}_s"), time.as_secs_f64()))
        .collect();
    Ok(Output {
        text,
        json: merged(merged(json, json!({"runs": flags.runs})), seconds),
    })
}
