//! Capture and replay.
//!
//! A capture alternates between memory and runs of packets. A run ends wherever memory may change hands: at the end
//! of a batch, at a wait, and before a signal or a group is changed. Before a run the recorder stores the pages that
//! differ from its own copy as inputs, and after it as results. A replay therefore needs no signals and no other
//! queue, and can tell whether it got what the queue got.

mod format;
mod list;
mod pages;
mod record;
mod replay;

pub use format::Halted;
pub use list::{Listed, ListedPacket, list};
pub(super) use record::Recorder;
pub use replay::{Difference, ReplayError, Replayed, replay};
