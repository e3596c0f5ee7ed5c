//! `wavejit exec`: runs a program with our HIP library in place of AMD's.

#[cfg(target_os = "linux")]
mod environment;
#[cfg(target_os = "linux")]
mod library;
#[cfg(target_os = "linux")]
mod python;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod supervise;

use super::check::CheckFlags;
use super::flags::WidthFlag;
use super::outcome;
use crate::{Error, ErrorKind, Result};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use wavejit_frontends::amdgpu::Card;

/// Why this build has no HIP library, or nothing if it may have one.
const ABSENT: &str = env!("WAVEJIT_HIP_ABSENT");

#[derive(clap::Args)]
#[command(mut_group("checking", |group| group.requires("check")))]
pub struct Flags {
    /// Look for data races, undefined values and missing waits too
    #[arg(long)]
    check: bool,
    #[arg(long, value_name = "NAME", default_value = Card::DEFAULT, value_parser = card,
          help = format!("The GPU that the program sees: {}", Card::names()))]
    gpu: String,
    /// Stop any launch that takes longer than this; 0 for no limit
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = super::flags::seconds)]
    timeout: Duration,
    /// Write the faults and findings of all the program's processes to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    width: WidthFlag,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    checks: CheckFlags,
}

fn card(name: &str) -> Result<String, String> {
    let (_, target) = Card::find(name).map_err(|why| format!("it {why}"))?;
    Ok(target.to_string())
}

/// Runs the program and ends as it did. No other thread may be running, or it would take the program's signals.
pub fn execute(flags: &Flags, as_json: bool) -> ExitCode {
    let result = if as_json {
        let message =
            "`exec` leaves standard output to the program; use --report FILE instead of --json";
        Err(Error::new(ErrorKind::Usage, message))
    } else {
        run(flags)
    };
    result.unwrap_or_else(|error| outcome::report(Err(error.into()), as_json))
}

fn no_library(why: &str) -> Error {
    let message = format!("this wavejit has no HIP library: {why}");
    Error::new(ErrorKind::Usage, message)
}

#[cfg(not(target_os = "linux"))]
fn run(_: &Flags) -> Result<ExitCode> {
    Err(no_library(ABSENT))
}

#[cfg(target_os = "linux")]
fn run(flags: &Flags) -> Result<ExitCode> {
    use std::os::unix::process::ExitStatusExt;

    if !ABSENT.is_empty() {
        return Err(no_library(ABSENT));
    }

    // A width or a rule is refused here, once, rather than by each process that asks for a device.
    let vector_bits = flags.width.chosen()?;
    let _ = flags.checks.checks()?;

    // The program may change its directory, so no path that it gets is relative. `tempfile` sees to that.
    let scratch = library::private_folder("wavejit-exec-", &std::env::temp_dir())
        .map_err(|error| Error::io("write to", &std::env::temp_dir(), error))?;
    let folder = library::provide(scratch.path())?;
    let mut report = report::Report::new(scratch.path(), flags.report.as_deref())?;

    let mut command = std::process::Command::new(&flags.command[0]);
    command.args(&flags.command[1..]);
    environment::redirect_hip(&mut command, &folder);
    environment::pass_settings(&mut command, flags, vector_bits, report.log());

    let program = supervise::Program::start(command)?;
    report.discard_earlier();
    let status = program.wait()?;
    let has_findings = report.finish()?;
    drop(scratch);

    Ok(match (status.signal(), status.code()) {
        (Some(signal), _) => supervise::die_of(signal),
        (_, Some(0)) if has_findings => ExitCode::FAILURE,
        (_, code) => ExitCode::from(code.unwrap_or(1) as u8),
    })
}
