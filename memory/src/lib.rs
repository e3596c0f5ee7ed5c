//! Internal to `wavejit`, with no stable API: device allocations and checked access to them.
//!
//! Rust code touches device bytes only as whole `AtomicU64` words, so no kernel or host thread can cause a
//! data race in it. [`Dispatch::access`] is the one place that turns an address into bytes; the JIT's inline
//! checks are shortcuts that fall back to it.

mod allocation;
mod dispatch;
mod float_mode;
mod local;
mod probe;
mod table;
mod written;

pub use allocation::{AllocError, Allocation, Label};
pub use dispatch::{Action, Dispatch, Location, Poll, Stop};
pub use float_mode::with_ieee_floats;
pub use local::{ArrayLayout, LocalMemory};
pub use probe::{Addresses, Observer, Probed, Supervision};
pub use table::{Aim, Buffer, Memory, Region, Snapshot, Window, window_centre};
pub use written::Written;
