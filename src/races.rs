//! Races between whole launches and copies, for the HIP library's streams. This is no part of the stable API.
//!
//! The host makes a [`Task`] for each piece of work when it is asked for, and says which tasks it comes after. When
//! its turn comes, the host runs it through the [`Detector`]. Two tasks race if they touch the same bytes, at least one
//! writes, not both are atomic, and neither comes after the other. Which of them ran first does not matter.
//!
//! ```
//! use wavejit::races::{Access, Detector};
//!
//! let device = wavejit::Device::new()?;
//! let buffer = device.zeros::<u8>(8)?;
//! let bytes = device.span(buffer.address(), 8)?;
//!
//! let detector = Detector::new();
//! let fill = detector.submit([]);
//! let (ordered, unordered) = (detector.submit([&fill]), detector.submit([]));
//!
//! let (write, read) = ([(Access::Write, bytes.clone())], [(Access::Read, bytes.clone())]);
//! detector.access(&fill, "a fill", &write, || bytes.fill(&[1]).unwrap());
//! assert!(detector.access(&ordered, "a copy", &read, || {}).is_empty());
//! let races = detector.access(&unordered, "another copy", &read, || {});
//! assert_eq!(races[0].labels(), [&"another copy", &"a fill"]);
//! # Ok::<(), wavejit::Error>(())
//! ```
//!
//! `docs/hip-runtime.md` says which flags in memory order tasks too, and what can be missed.

use crate::error::printable;
use crate::json::{location_json, merged, without_nulls};
use crate::{Checks, Error, ErrorKind, FaultKind, Finding, Launch, Location, Result, Span};
use annotate_snippets::{Level, Renderer};
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use wavejit_checker::between::{self, Tasks, Touches, Use};

/// One piece of work. Clones are the same task.
#[derive(Clone, Debug)]
pub struct Task(between::Task);

/// What a task that is no kernel does to some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It reads them.
    Read,
    /// It writes them.
    Write,
    /// It reads them as a flag, and so comes after the task that wrote them.
    AtomicRead,
    /// It writes them as a flag.
    AtomicWrite,
    /// It gives up their whole buffer, which races with any access.
    Free,
}

/// Finds races between the tasks of one device. `T` is the label by which a [`Race`] names a task.
///
/// Every task must be ended, by one of the methods that run it or by [`Detector::end`], and only once the tasks that
/// it comes after have ended. Any thread may do that, but tasks run one at a time, except for kernels that may wait.
pub struct Detector<T>(Tasks<T>);

impl<T> Default for Detector<T> {
    fn default() -> Self {
        Self(Tasks::default())
    }
}

impl<T> fmt::Debug for Detector<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detector").finish_non_exhaustive()
    }
}

impl<T> Detector<T> {
    /// One that knows no task.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new task. It comes after these, and after all that have been [observed](Detector::observe).
    pub fn submit<'a>(&self, after: impl IntoIterator<Item = &'a Task>) -> Task {
        let after = after.into_iter().map(|task| task.0.clone());
        Task(self.0.submit(after.collect()))
    }

    /// Notes that a thread of the host has waited for a task, which has ended. This also lets the detector forget it.
    pub fn observe(&self, task: &Task) {
        self.0.observe(&task.0);
    }

    /// Runs a task that is a launch. Gives what [`Launch::check`] does, and its races with the tasks that have ended.
    pub fn check(
        &self,
        task: &Task,
        label: T,
        launch: &mut Launch<'_>,
        checks: &Checks,
    ) -> Result<(Vec<Finding>, Vec<Race<T>>)> {
        let may_wait = launch.kernel.checked().may_wait();
        let mut findings = Ok(Vec::new());
        let races = self.0.run(&task.0, label, may_wait, || {
            let mut touches = Touches::default();
            findings = launch.check_touching(checks, Some(&mut touches));
            touches
        });
        Ok((findings?, races.into_iter().map(Race::new).collect()))
    }

    /// Runs a task whose `body` makes these accesses and waits for no other task. Gives its races with those that
    /// have ended.
    pub fn access(
        &self,
        task: &Task,
        label: T,
        accesses: &[(Access, Span)],
        body: impl FnOnce(),
    ) -> Vec<Race<T>> {
        let mut touches = Touches::default();
        for (access, span) in accesses {
            let how = match access {
                Access::Read => Use::Read,
                Access::Write => Use::Write,
                Access::AtomicRead => Use::AtomicRead,
                Access::AtomicWrite => Use::AtomicWrite,
                Access::Free => Use::Free,
            };
            touches.add(
                how,
                span.buffer_address,
                &span.allocation,
                span.offsets.clone(),
            );
        }

        let races = self.0.run(&task.0, label, false, || {
            body();
            touches
        });
        races.into_iter().map(Race::new).collect()
    }

    /// Runs a task whose `body` is the host's own code, which may signal the host's threads and wait for them.
    pub fn call_host(&self, task: &Task, body: impl FnOnce()) {
        self.0.call_host(&task.0, body);
    }

    /// Ends a task that touches no memory, or that will not run. It does nothing to one that has ended.
    pub fn end(&self, task: &Task) {
        self.0.pass(&task.0);
    }
}

/// One task's part in a race.
#[derive(Debug)]
struct Side<T> {
    label: Arc<T>,
    /// Such as "atomic write".
    action: &'static str,
    kernel: Option<String>,
    location: Option<Location>,
}

impl<T> Side<T> {
    fn new(side: between::Side<T>) -> Self {
        let kernel = side.kernel.as_deref();
        let locate = |(kernel, loc): (&wavejit_ir::Kernel, _)| {
            Location::new(&kernel.source, kernel.place(loc).clone())
        };
        Self {
            action: match side.how {
                Use::Read => "read",
                Use::Write => "write",
                Use::AtomicRead => "atomic read",
                Use::AtomicWrite => "atomic write",
                Use::Free => "release",
            },
            kernel: kernel.map(|kernel| kernel.name.clone()),
            location: kernel.zip(side.loc).map(locate),
            label: side.label,
        }
    }
}

impl<T: fmt::Display> Side<T> {
    fn describe(&self) -> String {
        format!("{} by {}", self.action, self.label)
    }

    fn report(&self, title: &str) -> Error {
        let report = Error::new(ErrorKind::Fault, title).note(self.describe());
        match &self.location {
            Some(location) => report.at(location.clone()),
            None => report,
        }
    }

    fn json(&self, message: &str, address: u64) -> Value {
        without_nulls(json!({
            "kind": FaultKind::DataRace.to_string(),
            "message": printable(message),
            "kernel": self.kernel,
            "location": self.location.as_ref().map(location_json),
            "address": address,
        }))
    }
}

/// Two tasks that race. Of each pair that it gives, the first is of the task that was submitted later.
#[derive(Debug)]
pub struct Race<T> {
    address: u64,
    sides: [Side<T>; 2],
    notes: Vec<String>,
}

impl<T> Race<T> {
    fn new(race: between::Race<T>) -> Self {
        Self {
            address: race.address,
            sides: race.sides.map(Side::new),
            notes: Vec::new(),
        }
    }

    /// The device address of the first byte at which they conflict.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Their labels.
    pub fn labels(&self) -> [&T; 2] {
        self.sides.each_ref().map(|side| &*side.label)
    }

    /// For a kernel, an instruction that made such an access in the same 4 KiB of the buffer.
    pub fn locations(&self) -> [Option<&Location>; 2] {
        self.sides.each_ref().map(|side| side.location.as_ref())
    }

    /// Whether a rule of [`Checks::suppress`] leaves it out.
    pub fn is_suppressed(&self, checks: &Checks) -> bool {
        checks.suppresses(FaultKind::DataRace, &self.locations())
    }

    /// Adds a line to its [report](Race::render).
    pub fn add_note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

impl<T: fmt::Display> Race<T> {
    fn title(&self) -> String {
        format!("data race between two operations at {:#x}", self.address)
    }

    /// A report of several lines, like [`Finding::render`].
    pub fn render(&self) -> String {
        let [later, earlier] = &self.sides;
        let later = self
            .notes
            .iter()
            .fold(later.report(&self.title()), Error::note);
        let earlier = earlier.report("nothing orders it after this access");
        format!(
            "{}\n{}",
            later.render(),
            earlier.render_as(Level::NOTE, &Renderer::plain())
        )
    }

    /// One line of JSON, with those fields of [`Finding::to_json`] that it has.
    pub fn to_json(&self) -> String {
        let [later, earlier] = &self.sides;
        let other = earlier.describe();
        let message = format!("{}: {}; and {other}", self.title(), later.describe());
        let more = json!({"count": 1, "earlier": earlier.json(&other, self.address)});
        merged(later.json(&message, self.address), more).to_string()
    }
}
