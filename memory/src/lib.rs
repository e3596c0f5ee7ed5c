//! Internal to `wavejit`, with no stable API: device allocations and checked access to them.
//!
//! An [`Allocation`] is bytes. [`Memory`] gives it an address, in a slot of the address space, and
//! a launch holds a [`Snapshot`] of all of them. [`Snapshot::aim`] is the one function that turns an
//! address into a region, and [`Dispatch::access`] makes a checked access with it. The JIT's inline
//! checks are shortcuts that fall back to that.
//!
//! Rust code touches device bytes only as whole `AtomicU64` words, so no kernel or host thread can
//! cause a data race in it.

mod alias;
mod allocation;
mod company;
mod dispatch;
mod float_mode;
mod group;
mod heap;
#[cfg(target_os = "linux")]
mod host_space;
mod local;
mod placement;
mod probe;
mod slot;
mod snapshot;
mod storage;
mod table;
mod transfer;
mod written;

pub use allocation::{AllocError, Allocation, Label};
pub use company::{Company, Presence};
pub use dispatch::{Action, Dispatch, Host, Location, Poll, Stop};
pub use float_mode::with_ieee_floats;
pub use group::GroupPart;
pub use heap::{Heap, HeapAim, HeapRegion};
pub use local::{ArrayLayout, Interleaving, LocalMemory};
pub use probe::{Addresses, Observer, Probed, Supervision};
pub use slot::{HALF_WINDOW, window_centre};
pub use snapshot::{Aim, Region, SlotBounds, Snapshot, Window};
pub use table::{Buffer, Memory};
pub use written::Written;
