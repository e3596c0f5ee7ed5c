//! Internal to `wavejit`, with no stable API: loading modules, packing arguments and running launches.
//!
//! A [`Launch`] is a checked geometry with packed arguments. An [`Executable`] runs it on one engine, with the
//! caller's thread and some [`Workers`], and turns a fault into a [`Report`].

#![forbid(unsafe_code)]

pub mod aql;
mod arguments;
mod executable;
mod launch;
mod observed;
mod printf;
mod report;
mod schedule;
mod supervised;
mod trace;

pub use arguments::{Argument, ArgumentError, describe_param, param_title};
pub use executable::{Engine, Executable, Failure};
pub use launch::{Launch, LaunchError, Request, array_bytes, default_wave_size};
pub use observed::{InstrumentedKernel, LaunchObserver};
pub use printf::{Printer, PrintfSink};
pub use report::{BadAccess, Report, ReportKind, Site, byte_count, verb};
pub use schedule::{Control, Workers, WorkersError};
pub use supervised::Shuffle;
pub use trace::{TraceStep, WorkItem};
