//! Internal to `wavejit`, with no stable API: HSA queues, and the resident protocol that is carried on them.
//!
//! A producer fills a [`Stage`] with AQL [`Packet`](wavejit_runtime::aql::Packet)s and publishes it to a [`Queue`], whose thread takes them from
//! the ring in order. Packets hold only numbers: the [`Agent`] turns handles into objects, and every address is
//! looked up in its memory, so no packet can hurt the host.
//!
//! In the order in which a packet meets them: `stage`, `resident`, `ring`, `consumer`, and then `work` or `tensor`.
//! `checking` runs a kernel, plainly or under the checker.
//! `bell` is what every wait sleeps on. `ring` states the protocol, and `docs/queues.md` the formats.

#![forbid(unsafe_code)]

mod agent;
mod bell;
mod capture;
mod checking;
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

pub use agent::{Agent, Arena, Dispatchable, Named, Variant};
pub use capture::{Difference, Halted, Listed, ListedPacket, ReplayError, Replayed, list, replay};
pub use checking::{Checking, Found};
pub use command::{Command, operands, title};
pub use group::{Group, Pending};
pub use output::FileError;
pub use resident::{Queue, Settings, StartError, Unpublished};
pub use signal::{Signal, Unmet};
pub use stage::Stage;
pub use status::{Halt, Incomplete, State, Status, Ticket};
pub use tensor::{EltwiseOp, OperandAddresses, ReduceOp, Tensor, TensorWords};
pub use work::Cause;
