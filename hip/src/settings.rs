//! What `wavejit exec` tells the library, through the environment.

use crate::call::Result;
use crate::report;
use crate::status::Status;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use wavejit::Checks;
use wavejit_frontends::amdgpu::Card;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Settings {
    /// With `WAVEJIT_CHECK=1`, how to check each launch.
    pub checks: Option<Checks>,
    /// `WAVEJIT_GPU`: the GPU that the program sees.
    pub gpu: &'static Card,
    /// Its name, with any features that were chosen.
    pub target: String,
    /// `WAVEJIT_TIMEOUT`: the seconds that a launch may take, or 0 for no limit.
    pub timeout: Option<Duration>,
    /// `WAVEJIT_FINDINGS`: a file to which each finding is appended, as a line of JSON.
    pub findings: Option<PathBuf>,
}

/// The settings. If they make no sense, the program finds no device.
pub fn settings() -> Result<&'static Settings> {
    static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
    let settings = SETTINGS.get_or_init(|| read().map_err(|why| report::warn(&why)).ok());
    settings.as_ref().ok_or(Status::NoDevice)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| value != "0")
}

fn read() -> std::result::Result<Settings, String> {
    let name = variable("WAVEJIT_GPU").unwrap_or(Card::DEFAULT.into());
    let (gpu, target) = Card::find(&name.to_string_lossy())
        .map_err(|why| format!("WAVEJIT_GPU is {name:?}, but {why}"))?;

    let timeout = match variable("WAVEJIT_TIMEOUT") {
        None => DEFAULT_TIMEOUT,
        Some(text) => {
            let seconds = text.to_str().and_then(|text| text.parse().ok());
            let timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            timeout.ok_or_else(|| {
                format!("WAVEJIT_TIMEOUT is {text:?}, but must be a number of seconds")
            })?
        }
    };

    Ok(Settings {
        checks: is_on("WAVEJIT_CHECK").then(read_checks).transpose()?,
        gpu,
        target: target.to_string(),
        timeout: (!timeout.is_zero()).then_some(timeout),
        findings: variable("WAVEJIT_FINDINGS").map(PathBuf::from),
    })
}

fn read_checks() -> std::result::Result<Checks, String> {
    let mut checks = Checks::new().same_value_stores(is_on("WAVEJIT_SAME_VALUE_STORES"));

    if let Some(text) = variable("WAVEJIT_SHADOW_LIMIT") {
        let mib: Option<u32> = text.to_str().and_then(|text| text.parse().ok());
        let mib = mib.ok_or_else(|| {
            format!("WAVEJIT_SHADOW_LIMIT is {text:?}, but must be a number of MiB")
        })?;
        checks = checks.shadow_limit(u64::from(mib) << 20);
    }

    let rules = variable("WAVEJIT_SUPPRESS").unwrap_or_default();
    for rule in rules.to_string_lossy().lines() {
        checks = checks
            .suppress(rule)
            .map_err(|error| format!("WAVEJIT_SUPPRESS: {error}"))?;
    }
    Ok(checks)
}
