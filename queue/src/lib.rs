//! Internal to `wavejit`, with no stable API: HSA queues, and the resident protocol that is carried on them.
//!
//! A producer fills a [`Stage`] with AQL [`Packet`]s and publishes it to a [`Queue`], whose thread takes them from
//! the ring in order. Packets hold only numbers: the [`Agent`] turns handles into objects, and every address is
//! looked up in its memory, so no packet can hurt the host.

#![forbid(unsafe_code)]

mod agent;
mod bell;
mod capture;
mod command;
mod consumer;
mod group;
mod output;
mod resident;
mod ring;
mod signal;
mod stage;
mod status;
mod sync;
mod tensor;
mod timeline;
mod work;

pub use agent::{Agent, Dispatchable, Named, Variant};
pub use capture::{Difference, Halted, Listed, ReplayError, Replayed, list, replay};
pub use command::{Command, operands, title};
pub use group::{Group, Pending};
pub use output::FileError;
pub use resident::{Queue, Settings, StartError, Unpublished};
pub use signal::{Signal, Unmet};
pub use stage::Stage;
pub use status::{Halt, Incomplete, State, Status, Ticket};
pub use tensor::Tensor;
pub use wavejit_runtime::aql::{
    Body, KernelDispatch, Packet, PacketError, Scope, Words, to_bytes, to_words,
};
pub use work::Cause;
