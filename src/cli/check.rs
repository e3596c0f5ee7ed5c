//! `wavejit check`.

use super::outcome::{Failure, Output};
use super::results::Results;
use super::run::{self, heading, timed};
use super::setup::Setup;
use super::terminal::counted;
use crate::json::merged;
use crate::{Checks, Finding, Result};
use annotate_snippets::Renderer;
use serde_json::json;

/// The findings that are printed as text. JSON has them all.
const SHOWN: usize = 50;

/// What counts as a finding.
#[derive(clap::Args)]
#[command(next_help_heading = "Checking")]
#[group(id = "checking", multiple = true)]
pub struct CheckFlags {
    /// Leave findings out: KIND, KIND@LINE, KIND@FILE:LINE or KIND@0xINSTRUCTION, as in data_race@scan.hip:12; repeatable
    #[arg(long, value_name = "RULE")]
    pub suppress: Vec<String>,
    /// Report racing stores of the same value too
    #[arg(long)]
    pub same_value_stores: bool,
    /// Refuse a launch that needs more shadow memory than this [default: 4096]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(1..=1 << 24))]
    pub shadow_limit: Option<u64>,
}

impl CheckFlags {
    pub fn checks(&self) -> Result<Checks> {
        let mut checks = Checks::new().same_value_stores(self.same_value_stores);
        if let Some(mib) = self.shadow_limit {
            checks = checks.shadow_limit(mib << 20);
        }
        for rule in &self.suppress {
            checks = checks.suppress(rule)?;
        }
        Ok(checks)
    }
}

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    run: run::Flags,
    #[command(flatten)]
    checks: CheckFlags,
}

/// Fails if there are findings.
pub fn require_none(setup: &Setup<'_>, findings: Vec<Finding>) -> Result<(), Failure> {
    if findings.is_empty() {
        return Ok(());
    }

    let Output { mut text, json } = heading(setup, true)?;
    text += &counted(findings.len() as u64, "finding");

    let mut shown: Vec<_> = findings.iter().take(SHOWN).collect();
    if findings.len() > SHOWN {
        // The last may be the fault that ended the launch.
        shown.extend(findings.last());
        text += &format!("; {SHOWN} and the last are shown, and --json lists all");
    }
    text += "\n";

    let render = |finding: &Finding| finding.render_with(&Renderer::styled());
    Err(Failure::Reported {
        reports: shown.into_iter().map(render).collect(),
        output: Box::new(Output { text, json }),
        findings,
    })
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    let checks = flags.checks.checks()?;
    let (setup, compile) = flags.run.compile(true)?;
    let results = Results::new(&flags.run.results, &setup)?;

    let (findings, run) = timed(|| setup.watched().check(&checks))?;
    require_none(&setup, findings)?;
    results.finish()?;

    let Output { mut text, json } = heading(&setup, false)?;
    text += &format!(
        "compiled in {compile:.1?}, checked in {run:.1?}\nno findings\n{}",
        results.summary()
    );
    let more =
        json!({"compile_s": compile.as_secs_f64(), "run_s": run.as_secs_f64(), "findings": []});
    Ok(Output {
        text,
        json: merged(json, more),
    })
}
