//! Internal to `wavejit`, with no stable API: loading modules, packing arguments and running launches.
//!
//! A [`module`] gives an [`Executable`] for each of its kernels. A [`Launch`] is a checked geometry with packed
//! arguments. The executable runs it on one engine, with the caller's thread and some [`Workers`], and turns a
//! fault into a [`Report`]. An [`InstrumentedKernel`] runs it for an observer, such as the checker.

#![forbid(unsafe_code)]

pub mod aql;
mod arguments;
mod control;
mod executable;
mod gaps;
mod host;
mod launch;
pub mod module;
mod observed;
mod printf;
mod report;
mod resident;
mod schedule;
mod screened;
mod shuffle;
mod stack;
mod supervised;
mod trace;

pub use arguments::{Argument, ArgumentError, describe_param, param_title};
pub use control::Control;
pub use executable::{CodeOrigin, Engine, Executable, Failure};
pub use launch::{Launch, LaunchError, Request, array_bytes, default_wave_size};
pub use observed::{InstrumentedKernel, LaunchObserver};
pub use printf::{Printer, PrintfSink};
pub use report::{BadAccess, Report, ReportKind, Site, byte_count, verb};
pub use resident::resident_workgroups;
pub use schedule::{Turns, Workers, WorkersError, run_alone};
pub use screened::{ScreenedKernel, ScreenedLaunch, Screener};
pub use shuffle::Shuffle;
pub use trace::{TraceStep, WorkItem};
pub use wavejit_jit::{Screening, target_of};
