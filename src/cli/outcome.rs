//! How a command ends: what it prints, as text or JSON, and its exit status.

use crate::json::{error_json, finding_json, merged};
use crate::{Error, ErrorKind, Finding};
use annotate_snippets::Renderer;
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;
use std::io::{self, BufWriter, Write};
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
        output: Box<Output>,
        /// Those of a check, which JSON lists after the output's own keys.
        findings: Vec<Finding>,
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
        Err(Failure::Reported {
            reports,
            output,
            findings,
        }) => {
            for report in reports {
                tell(&format!("{report}\n"));
            }
            return print(*output, &findings, as_json, FAILED);
        }
    };
    print(output, &[], as_json, status)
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
    print(Output::of_json(error_json(&error)), &[], as_json, REFUSED)
}

/// Makes one finding's JSON at a time, since all of them together could take gigabytes.
struct FindingsJson<'a>(&'a [Finding]);

impl serde::Serialize for FindingsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(finding_json))
    }
}

fn write_json(out: &mut impl Write, json: &Value, findings: &[Finding]) -> io::Result<()> {
    if let (Value::Object(fields), [_, ..]) = (json, findings) {
        let mut serializer = serde_json::Serializer::new(&mut *out);
        let mut object = serializer.serialize_map(None)?;
        for (key, value) in fields {
            object.serialize_entry(key, value)?;
        }
        object.serialize_entry("findings", &FindingsJson(findings))?;
        object.end()?;
    } else {
        serde_json::to_writer(&mut *out, json)?;
    }
    writeln!(out)
}

fn print(output: Output, findings: &[Finding], as_json: bool, status: u8) -> ExitCode {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let written = if as_json {
        write_json(&mut stdout, &output.json, findings)
    } else {
        stdout.write_all(output.text.as_bytes())
    };

    match written.and_then(|()| stdout.flush()) {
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
