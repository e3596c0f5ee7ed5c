//! `wavejit check`.

use super::outcome::{Failure, Output, fault_json, merged, without_nulls};
use super::results::Results;
use super::run::{self, heading, timed};
use super::setup::Setup;
use super::terminal::counted;
use crate::{Checks, Finding, Result};
use annotate_snippets::Renderer;
use serde_json::{Value, json};

/// The findings that are printed as text. JSON has them all.
const SHOWN: usize = 50;

/// What counts as a finding.
#[derive(clap::Args)]
#[command(next_help_heading = "Checking")]
#[group(id = "checking", multiple = true)]
pub struct CheckFlags {
    /// Leave findings out: KIND, KIND@LINE, KIND@FILE:LINE or KIND@0xINSTRUCTION
    #[arg(long, value_name = "RULE")]
    suppress: Vec<String>,
    /// Report racing stores of the same value too
    #[arg(long)]
    same_value_stores: bool,
    /// Refuse a launch that needs more shadow memory than this [default: 4096]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(1..=1 << 24))]
    shadow_limit: Option<u64>,
}

impl CheckFlags {
    pub fn checks(&self) -> Result<Checks> {
        let checks = Checks::new().same_value_stores(self.same_value_stores);
        let checks = self
            .shadow_limit
            .map(|mib| mib << 20)
            .into_iter()
            .fold(checks, Checks::shadow_limit);
        self.suppress
            .iter()
            .try_fold(checks, |checks, rule| checks.suppress(rule))
    }
}

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    run: run::Flags,
    #[command(flatten)]
    checks: CheckFlags,
}

fn finding_json(finding: &Finding) -> Value {
    let earlier = finding
        .earlier()
        .map(|earlier| fault_json(earlier, earlier.report.detail.clone()));
    let more = without_nulls(json!({"count": finding.count(), "earlier": earlier}));
    merged(fault_json(finding.fault(), finding.to_string()), more)
}

/// Fails if there are findings.
pub fn require_none(setup: &Setup<'_>, findings: &[Finding]) -> Result<(), Failure> {
    if findings.is_empty() {
        return Ok(());
    }
    let Output { mut text, json } = heading(setup, true)?;
    text += &counted(findings.len() as u64, "finding");
    text += &if findings.len() > SHOWN {
        format!("; {SHOWN} and the last are shown, and --json lists all\n")
    } else {
        "\n".into()
    };
    // The last may be the fault that ended the launch.
    let shown = findings
        .iter()
        .take(SHOWN)
        .chain(findings.iter().skip(SHOWN).last());
    Err(Failure::Reported {
        reports: shown
            .map(|finding| finding.render_with(&Renderer::styled()))
            .collect(),
        output: Output {
            text,
            json: merged(
                json,
                json!({"findings": findings.iter().map(finding_json).collect::<Vec<_>>()}),
            ),
        },
    })
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    let checks = flags.checks.checks()?;
    let (setup, compile) = flags.run.compile(true)?;
    let results = Results::new(&flags.run.results, &setup)?;
    let (findings, run) = timed(|| setup.watched().check(&checks))?;
    require_none(&setup, &findings)?;
    results.finish()?;

    let Output { mut text, json } = heading(&setup, true)?;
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
