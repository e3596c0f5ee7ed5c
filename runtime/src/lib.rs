//! Internal to `wavejit`, with no stable API: argument packing, launches and queues.
//!
//! A [`Launch`] is a checked geometry with packed arguments. An [`Executable`] runs it on one engine, with the
//! caller's thread and some [`Workers`], and turns a fault into a [`Report`].

#![forbid(unsafe_code)]

mod arguments;
mod check;
mod executable;
mod launch;
mod printf;
pub mod queue;
mod report;
mod schedule;
mod supervised;
mod trace;

pub use arguments::{Argument, ArgumentError, describe_param, param_title};
pub use check::{CheckError, CheckSettings, Finding};
pub use executable::{Engine, Executable, Failure};
pub use launch::{Launch, LaunchError, Request, array_bytes};
pub use printf::{Printer, PrintfSink};
pub use report::{BadAccess, Report, ReportKind, Site};
pub use schedule::{Control, Workers, WorkersError};
pub use trace::{TraceStep, WorkItem};
