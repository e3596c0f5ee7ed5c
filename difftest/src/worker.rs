//! Worker processes, which keep a crash in generated code away from the fuzzer.
//!
//! A worker lives until it crashes. It says [`READY`], and then answers each line of JSON on its standard input with
//! one on its standard output. Requests name cases by their recipes, so a case costs two short messages.

use crate::trial::{Bench, Report, Request, Symptom};
use crate::{Checker, Subject};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

const READY: &str = "wavejit fuzz worker";
/// Polls bound a run, so only a compiler that loops, or code that fails to poll, takes this long.
const PATIENCE: Duration = Duration::from_secs(300);

/// Makes this process a worker, until its standard input ends.
pub fn serve(subject: &Subject, checker: Checker) -> io::Result<()> {
    let mut bench = Bench::new(subject, checker);
    let mut output = io::stdout();
    writeln!(output, "\n{READY}")?;
    for line in io::stdin().lines() {
        let report = bench.answer(&serde_json::from_str(&line?)?);
        output.write_all(line_of(&report)?.as_bytes())?;
    }
    Ok(())
}

fn line_of(message: &impl serde::Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(message)? + "\n")
}

/// Why a worker gave no answer.
pub(crate) struct Death {
    pub symptom: Symptom,
    pub words: String,
}

/// The fuzzer's end of a worker. It starts a process whenever it has none.
pub(crate) struct Worker<'a> {
    command: &'a (dyn Fn() -> Command + Sync),
    process: Option<Process>,
}

impl<'a> Worker<'a> {
    pub fn new(command: &'a (dyn Fn() -> Command + Sync)) -> Self {
        Self {
            command,
            process: None,
        }
    }

    /// The answer to `request`, or how the worker died of it. An error means that no worker can be started.
    pub fn ask(&mut self, request: &Request) -> io::Result<Result<Report, Death>> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::start((self.command)())?,
        };
        // If the worker is dead, the lack of an answer shows it.
        _ = process.requests.write_all(line_of(request)?.as_bytes());

        let (symptom, words) = match process.lines.recv_timeout(PATIENCE) {
            Ok(line) => match serde_json::from_str(&line) {
                Ok(report) => {
                    self.process = Some(process);
                    return Ok(Ok(report));
                }
                Err(_) => (
                    Symptom::Crash,
                    "the run damages its process's memory".into(),
                ),
            },
            Err(RecvTimeoutError::Timeout) => (
                Symptom::Hang,
                format!("the run does not end within {PATIENCE:?}"),
            ),
            Err(RecvTimeoutError::Disconnected) => (
                Symptom::Crash,
                format!("the run crashes with {}", process.stop()?),
            ),
        };
        Ok(Err(Death { symptom, words }))
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    /// Its standard output. A thread reads that, because a read cannot time out.
    lines: Receiver<String>,
}

impl Process {
    fn start(mut command: Command) -> io::Result<Self> {
        // Its last words would be repeated at every step of shrinking.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn()?;
        let requests = child.stdin.take().expect("it is piped");
        let output = BufReader::new(child.stdout.take().expect("it is piped"));

        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let mut process = Self {
            child,
            requests,
            lines,
        };
        if process.lines.iter().any(|line| line == READY) {
            Ok(process)
        } else {
            Err(io::Error::other(format!(
                "it ended with {}",
                process.stop()?
            )))
        }
    }

    /// A process that is already dying keeps the status that it is dying with.
    fn stop(&mut self) -> io::Result<std::process::ExitStatus> {
        self.child.kill()?;
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.stop();
    }
}
