//! Gathers the findings of a program's processes into one report.
//!
//! Each process appends a finding to a shared log as it is made, as one line of JSON, so a process that is killed
//! loses none.

use crate::cli::terminal::counted;
use crate::{Error, Result};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct Report<'a> {
    log: PathBuf,
    destination: Option<Destination<'a>>,
}

/// The file of `--report`.
struct Destination<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Report<'a> {
    /// Starts a log in `scratch`. A `path` that cannot be written is refused here, before the program has run.
    pub fn new(scratch: &Path, path: Option<&'a Path>) -> Result<Self> {
        let log = scratch.join("findings.jsonl");
        File::create(&log).map_err(|error| Error::io("write", &log, error))?;

        let mut destination = None;
        if let Some(path) = path {
            let file = File::options().create(true).append(true).open(path);
            let file = file.map_err(|error| Error::io("write", path, error))?;
            destination = Some(Destination { path, file });
        }
        Ok(Self { log, destination })
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Empties the file, so that an earlier run's report cannot pass for this one's.
    pub fn discard_earlier(&mut self) {
        if let Some(destination) = &self.destination {
            // This fails for a pipe or a terminal, which hold no earlier report.
            let _ = destination.file.set_len(0);
        }
    }

    /// Writes the report, and says whether there was any fault or finding.
    pub fn finish(self) -> Result<bool> {
        let log = fs::read(&self.log).map_err(|error| Error::io("read", &self.log, error))?;

        let mut findings: Vec<Value> = Vec::new();
        let mut damaged = 0;
        for line in log.split_inclusive(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(finding) => findings.push(finding),
                Err(_) => damaged += 1,
            }
        }

        // The library has printed each finding, but a test runner may have swallowed that.
        if !log.is_empty() {
            let mut summary = counted(findings.len() as u64, "finding");
            if damaged > 0 {
                summary += &format!(", and {damaged} that a process did not finish writing");
            }
            let _ = writeln!(io::stderr(), "wavejit: {summary}");
        }

        if let Some(Destination { path, mut file }) = self.destination {
            let text = format!("{}\n", json!({"findings": findings}));
            file.write_all(text.as_bytes())
                .map_err(|error| Error::io("write", path, error))?;
        }
        Ok(!log.is_empty())
    }
}
