//! The one error type.

use crate::location::clip;
use crate::queue::Flaw;
use crate::render::Message;
use crate::{Fault, Location};
use annotate_snippets::{Level, Renderer};
use std::fmt;
use std::path::Path;
use wavejit_ir::Place;
use wavejit_runtime::Failure;

/// Characters in one part of a message, which may quote a file.
const MESSAGE_SHOWN: usize = 1000;

/// The result of anything in wavejit that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`]. It displays as the command line's JSON spells it, such as `program`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// A file of kernels is malformed, unsupported or past a limit.
    Program,
    /// A request makes no sense: an unknown kernel, wrong arguments, an impossible launch, a bad setting.
    Usage,
    /// Memory could not be had.
    Memory,
    /// The kernel faulted or ran out of time; see [`Error::fault`].
    Fault,
    /// The launch was cancelled, or a queue ended before the work that was waited for.
    Cancelled,
    /// A wait ran out of time: the host's, or a queued packet's.
    WaitTimeout,
    /// A queue had no room for a batch in the time allowed.
    QueueFull,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Io => "io",
            Self::Program => "program",
            Self::Usage => "usage",
            Self::Memory => "memory",
            Self::Fault => "fault",
            Self::Cancelled => "cancelled",
            Self::WaitTimeout => "wait_timeout",
            Self::QueueFull => "queue_full",
        })
    }
}

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    title: String,
    /// Shown at the location.
    detail: String,
    location: Option<Location>,
    notes: Vec<String>,
    fault: Option<Fault>,
    packet: Option<u64>,
    flaw: Option<Flaw>,
}

/// Why something failed.
///
/// It displays as one line. [`Error::render`] gives the whole report, and so does `Debug`, for the sake of `unwrap`
/// and of a `main` that returns it. The wording may change between releases; the accessors do not.
#[derive(Clone)]
pub struct Error(Box<Inner>);

impl Error {
    pub(crate) fn new(kind: ErrorKind, title: impl fmt::Display) -> Self {
        Self(Box::new(Inner {
            kind,
            title: printable(&title.to_string()),
            detail: String::new(),
            location: None,
            notes: Vec::new(),
            fault: None,
            packet: None,
            flaw: None,
        }))
    }

    pub(crate) fn io(verb: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Io,
            format!("cannot {verb} {}: {cause}", path.display()),
        )
    }

    pub(crate) fn in_program(error: wavejit_frontends::Error) -> Self {
        let place = Place {
            span: error.span,
            ..Place::default()
        };
        Self::new(ErrorKind::Program, error.message).at(Location::new(&error.source, place))
    }

    pub(crate) fn of_fault(fault: Fault) -> Self {
        let mut error = Self::new(ErrorKind::Fault, &fault.report.title).about(&fault);
        if let Some(other) = &fault.other_barrier {
            error = error.note(format!("the other barrier is at {other}"));
        }
        error.0.fault = Some(fault);
        error
    }

    /// Shows where a fault was, and who made it.
    pub(crate) fn about(mut self, fault: &Fault) -> Self {
        self.0.detail = printable(&fault.report.detail);
        self.0.location = fault.location().cloned();
        self.note(fault.culprit())
    }

    pub(crate) fn of_failure(kernel: &wavejit_ir::Kernel, failure: &Failure) -> Self {
        let (name, file) = (&kernel.name, &kernel.source.name);
        match failure {
            Failure::Fault(report) => Self::of_fault(Fault::new(kernel, (**report).clone())),
            Failure::Compile(error) => Self::new(
                ErrorKind::Program,
                format!("cannot compile kernel `{name}` of {file}: {error}"),
            ),
            Failure::Cancelled => Self::new(
                ErrorKind::Cancelled,
                format!("kernel `{name}` was cancelled"),
            ),
        }
    }

    pub(crate) fn in_packet(mut self, index: u64) -> Self {
        self.0.packet = Some(index);
        self
    }

    pub(crate) fn with_flaw(mut self, flaw: Flaw) -> Self {
        self.0.flaw = Some(flaw);
        self
    }

    /// Says what was being done.
    pub(crate) fn context(mut self, context: &str) -> Self {
        self.0.title = format!("{}: {}", printable(context), self.0.title);
        self
    }

    pub(crate) fn at(mut self, location: Location) -> Self {
        self.0.location = Some(location);
        self
    }

    pub(crate) fn note(mut self, note: impl AsRef<str>) -> Self {
        self.0.notes.push(printable(note.as_ref()));
        self
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The fault, if the kind is [`ErrorKind::Fault`].
    pub fn fault(&self) -> Option<&Fault> {
        self.0.fault.as_ref()
    }

    /// The index of the packet at which a [queue](crate::queue) halted, if that is the error.
    pub fn packet(&self) -> Option<u64> {
        self.0.packet
    }

    /// What is wrong with the bytes, if [`Packet::decode`](crate::queue::Packet::decode) refused them.
    pub fn flaw(&self) -> Option<Flaw> {
        self.0.flaw
    }

    /// The place in a kernel's file, if it has one.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The report of several lines that the command line prints, with the source text where there is some.
    pub fn render(&self) -> String {
        self.render_with(&Renderer::plain())
    }

    pub(crate) fn render_with(&self, renderer: &Renderer) -> String {
        self.render_as(Level::ERROR, renderer)
    }

    pub(crate) fn render_as(&self, level: Level<'_>, renderer: &Renderer) -> String {
        let Inner {
            title,
            detail,
            location,
            notes,
            ..
        } = &*self.0;
        let message = Message {
            title,
            detail,
            location: location.as_ref(),
            notes,
        };
        message.render(level, renderer)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{}: ", printable(&location.to_string()))?;
        }
        f.write_str(&self.0.title)?;
        if self.0.detail.is_empty() {
            Ok(())
        } else {
            write!(f, ": {}", self.0.detail)
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}\n{}", self.kind(), self.render())
    }
}

impl std::error::Error for Error {}

/// Users' text as one line of bounded length that cannot command a terminal.
pub(crate) fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.into()
        }
    };
    clip(text, MESSAGE_SHOWN).chars().map(escape).collect()
}
