//! What a node does.

use super::kernel_node::KernelNode;
use super::memory_node::GraphMemory;
use crate::call::{Address, Result, require};
use crate::event::Event;
use crate::handles::Handle;
use crate::loader;
use crate::operation::Operation;
use crate::pitched::{PitchedCopy, PitchedFill};
use crate::scheduler::Point;
use crate::status::Status;
use crate::stream::{Placement, Stream};
use crate::stream_work::{HostFunction, host_call};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) enum Work {
    Kernel(KernelNode),
    Copy(Arc<PitchedCopy>),
    Fill(PitchedFill),
    Host {
        function: HostFunction,
        data: Address,
    },
    /// A graph that belongs to the node.
    Child(Handle),
    Empty,
    Wait(Handle),
    Record(Handle),
    Allocate(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
    /// A captured write of a value, or wait for one.
    Value(Operation),
}

/// `hipGraphNodeType`, with the numbers of HIP 6 and 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Kernel = 0,
    Copy = 1,
    Fill = 2,
    Host = 3,
    Child = 4,
    Empty = 5,
    Wait = 6,
    Record = 7,
    Allocate = 10,
    Free = 11,
    Value = 14,
}

impl Kind {
    /// Its number in the program's release. HIP 5.2 counts from 1.
    pub fn number(self) -> c_int {
        self as c_int + c_int::from(loader::major_version() == 5)
    }
}

impl Work {
    /// What a capture keeps of an operation.
    pub fn of(operation: Operation) -> Result<Self> {
        Ok(match operation {
            Operation::Launch(launch) => Self::Kernel(KernelNode::new(launch)?),
            Operation::Copy(transfer) => Self::Copy(Arc::new(transfer.into())),
            Operation::PitchedCopy(copy) => Self::Copy(copy),
            Operation::Fill(fill) => Self::Fill(fill.into()),
            Operation::PitchedFill(fill) => Self::Fill(fill),
            Operation::Nothing => Self::Empty,
            other => Self::Value(other),
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Kernel(_) => Kind::Kernel,
            Self::Copy(_) => Kind::Copy,
            Self::Fill(_) => Kind::Fill,
            Self::Host { .. } => Kind::Host,
            Self::Child(_) => Kind::Child,
            Self::Empty => Kind::Empty,
            Self::Wait(_) => Kind::Wait,
            Self::Record(_) => Kind::Record,
            Self::Allocate(_) => Kind::Allocate,
            Self::Free(_) => Kind::Free,
            Self::Value(_) => Kind::Value,
        }
    }

    pub fn manages_memory(&self) -> bool {
        matches!(self, Self::Allocate(_) | Self::Free(_))
    }

    /// False for two copies between different kinds of memory. An executable graph cannot swap those.
    pub fn has_same_direction(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Copy(old), Self::Copy(new)) => old.direction() == new.direction(),
            _ => true,
        }
    }

    /// Takes on other parameters. A kernel's node keeps its attributes.
    pub fn replace(&mut self, mut new: Self) -> Result {
        require(self.kind() == new.kind(), Status::InvalidValue)?;
        if let (Self::Kernel(old), Self::Kernel(new)) = (&*self, &mut new) {
            new.attributes = old.attributes;
        }
        *self = new;
        Ok(())
    }

    /// Its caption in a drawing.
    pub fn label(&self) -> String {
        match self {
            Self::Kernel(kernel) => {
                format!("KERNEL {}", kernel.launch.function.name.to_string_lossy())
            }
            Self::Copy(copy) => format!("MEMCPY {}", copy.params.extent),
            Self::Fill(fill) => format!("MEMSET {}", fill.extent),
            Self::Host { .. } => "HOST".into(),
            Self::Child(graph) => format!("graph_{graph:x}"),
            Self::Empty => "EMPTY".into(),
            Self::Wait(event) => format!("EVENT_WAIT {event:#x}"),
            Self::Record(event) => format!("EVENT_RECORD {event:#x}"),
            Self::Allocate(memory) => format!("MEM_ALLOC {:#x}", memory.address()),
            Self::Free(memory) => format!("MEM_FREE {:#x}", memory.address()),
            Self::Value(_) => "BATCH_MEM_OP".into(),
        }
    }

    /// Puts it in a stream. A child graph's nodes are submitted on their own. Gives the point after it, unless it
    /// does nothing.
    pub fn submit(&self, stream: &Stream, placement: Placement<'_>) -> Result<Option<Point>> {
        let operation = match self {
            Self::Kernel(kernel) => Operation::Launch(kernel.to_launch()),
            Self::Copy(copy) => Operation::PitchedCopy(copy.clone()),
            Self::Fill(fill) => Operation::PitchedFill(*fill),
            // SAFETY: the program asked for this call at each launch.
            Self::Host { function, data } => unsafe { host_call(*function, *data as *mut c_void) },
            Self::Allocate(memory) => memory.allocation(),
            Self::Free(memory) => memory.release(),
            Self::Value(operation) => operation.clone(),
            Self::Child(_) | Self::Empty => return Ok(None),
            Self::Record(event) => {
                return Event::get(*event)?.record_at(stream, placement).map(Some);
            }
            Self::Wait(event) => {
                let recording = Event::get(*event)?.recording();
                let after = recording.as_ref().map(|recording| &recording.point);
                return stream
                    .place(Operation::Nothing, Placement { after, ..placement })
                    .map(Some);
            }
        };
        stream.place(operation, placement).map(Some)
    }
}
