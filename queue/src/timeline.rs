//! A queue's packets as complete events in Chrome's trace format.

use crate::output::{FileError, Output};
use serde_json::json;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) struct Timeline {
    output: Output,
    start: Instant,
}

impl Timeline {
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let mut output = Output::create(path)?;

        // The first event only names the track. With it there, each later one can start with a comma.
        let name = json!({"name": "thread_name", "ph": "M", "pid": 1, "tid": 1, "args": {"name": "queue"}});
        output.write(|file| write!(file, "{{\"traceEvents\":[\n{name}"));
        Ok(Self {
            output,
            start: Instant::now(),
        })
    }

    /// Notes a packet that has just ended.
    pub fn packet(&mut self, index: u64, title: &str, operands: &str, started: Instant) {
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        let event = json!({
            "name": title, "ph": "X", "pid": 1, "tid": 1,
            "ts": micros(started - self.start), "dur": micros(started.elapsed()),
            "args": {"index": index, "operands": operands},
        });
        self.output.write(|file| write!(file, ",\n{event}"));
    }

    pub fn finish(mut self) -> Result<(), FileError> {
        self.output.write(|file| writeln!(file, "\n]}}"));
        self.output.finish()
    }
}
