//! How a command ends: what it prints, as text or JSON, and its exit status.

use crate::json::{error_json, merged};
use crate::{Error, ErrorKind};
use annotate_snippets::Renderer;
use serde_json::Value;
use std::io::{self, Write};
use std::process::ExitCode;

const SUCCEEDED: u8 = 0;
const FAILED: u8 = 1;
const REFUSED: u8 = 2;

/// What a command that succeeded has to say, in both forms.
pub struct Output {
    pub text: String,
    pub json: Value,
}

impl Output {
    /// An output with no text.
    pub fn of_json(json: Value) -> Self {
        let text = String::new();
        Self { text, json }
    }

    /// Adds the text and the keys of `more`.
    pub fn append(&mut self, more: Output) {
        self.text += &more.text;
        self.json = merged(self.json.take(), more.json);
    }
}

pub enum Failure {
    /// A fault, or refused input.
    Error(Error),
    /// A comparison that failed.
    Check {
        title: String,
        notes: Vec<String>,
        json: Value,
    },
    /// A run that went wrong and still has something to say, with the reports for standard error.
    Reported {
        reports: Vec<String>,
        output: Output,
    },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Prints how a command ended, and gives its exit status.
pub fn report(result: Result<Output, Failure>, as_json: bool) -> ExitCode {
    let (status, output) = match result {
        Ok(output) => (SUCCEEDED, output),
        Err(Failure::Error(error)) => {
            complain(&error);
            let is_fault = error.fault().is_some();
            let status = if is_fault { FAILED } else { REFUSED };
            (status, Output::of_json(error_json(&error)))
        }
        Err(Failure::Check { title, notes, json }) => {
            let mut error = Error::new(ErrorKind::Fault, title);
            for note in notes {
                error = error.note(note);
            }
            complain(&error);
            (FAILED, Output::of_json(json))
        }
        Err(Failure::Reported { reports, output }) => {
            for report in reports {
                tell(&format!("{report}\n"));
            }
            (FAILED, output)
        }
    };
    print(output, as_json, status)
}

/// Ends with what clap has to say, which may be help.
pub fn report_usage(error: &clap::Error, as_json: bool) -> ExitCode {
    // A closed pipe changes nothing about the status.
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }

    // The JSON message is clap's first paragraph, on one line.
    let text = error.to_string();
    let paragraph = text.split("\n\n").next().unwrap_or_default();
    let line = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    let error = Error::new(ErrorKind::Usage, line.trim_start_matches("error: "));
    print(Output::of_json(error_json(&error)), as_json, REFUSED)
}

fn print(output: Output, as_json: bool, status: u8) -> ExitCode {
    let text = if as_json {
        format!("{}\n", output.json)
    } else {
        output.text
    };

    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // A reader that has left, such as `head`, has all that it wanted.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(&Error::io("write to", "standard output".as_ref(), error));
            ExitCode::from(status.max(REFUSED))
        }
        _ => ExitCode::from(status),
    }
}

fn complain(error: &Error) {
    tell(&error.render_with(&Renderer::styled()));
}

fn tell(report: &str) {
    // There is nowhere left to tell of a failure here.
    let _ = writeln!(anstream::stderr(), "{report}");
}
