//! AQL packets as bytes, for programs that make or read their own.

use crate::{Device, Error, ErrorKind, Kernel, Result};
use std::fmt;
use wavejit_queue::{operands, title};
use wavejit_runtime::aql::{self, Body, PacketError, Words};

/// The type of a [`Packet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PacketKind {
    /// Runs a kernel.
    KernelDispatch,
    /// Waits until each of its signals has been 0.
    BarrierAnd,
    /// Waits until one of its signals is 0.
    BarrierOr,
    /// Runs a built-in command.
    AgentDispatch,
}

/// Where a kernel dispatch's argument block lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kernarg {
    /// Nowhere, which suits a kernel without explicit arguments.
    Null,
    /// In a live buffer of the device.
    Device,
    /// Anywhere else, such as in host memory or a dropped buffer. The pointer is never followed.
    Foreign,
}

/// Why bytes are not a [`Packet`]; see [`Error::flaw`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flaw {
    /// There are not 64 of them.
    Length,
    /// The type is still "invalid", as in a slot that has not been written.
    Invalid,
    /// The type is not that of a dispatch or a barrier.
    Type,
    /// A fence has no defined scope.
    Scope,
    /// The dispatch has no dimensions.
    Dimensions,
    /// A workgroup size is 0.
    ZeroWorkgroup,
    /// The grid is smaller than the workgroup.
    SmallGrid,
    /// A dimension that the dispatch does not use has a size other than 1.
    UnusedDimension,
}

fn refusal(error: PacketError) -> Error {
    Error::new(ErrorKind::Usage, error).with_flaw(match error {
        PacketError::Length(_) => Flaw::Length,
        PacketError::Invalid => Flaw::Invalid,
        PacketError::Type(_) => Flaw::Type,
        PacketError::Scope => Flaw::Scope,
        PacketError::Dimensions => Flaw::Dimensions,
        PacketError::ZeroWorkgroup(_) => Flaw::ZeroWorkgroup,
        PacketError::SmallGrid { .. } => Flaw::SmallGrid,
        PacketError::UnusedDimension(_) => Flaw::UnusedDimension,
    })
}

/// A valid AQL packet, laid out as in `hsa.h`. It displays as a summary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Packet {
    pub(super) words: Words,
    body: Body,
}

impl Packet {
    /// Validates 64 bytes. Handles, addresses and opcodes are checked when the packet runs.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        aql::to_words(bytes).and_then(Self::of).map_err(refusal)
    }

    pub(super) fn of(words: Words) -> Result<Self, PacketError> {
        Ok(Self {
            words,
            body: aql::Packet::decode(&words)?.body,
        })
    }

    /// Its bytes.
    pub fn encode(&self) -> [u8; 64] {
        aql::to_bytes(&self.words)
    }

    /// Its type.
    pub fn kind(&self) -> PacketKind {
        match self.body {
            Body::Dispatch(_) => PacketKind::KernelDispatch,
            Body::BarrierAnd(_) => PacketKind::BarrierAnd,
            Body::BarrierOr(_) => PacketKind::BarrierOr,
            Body::Agent { .. } => PacketKind::AgentDispatch,
        }
    }

    /// For a kernel dispatch, what its argument pointer is to `device` now.
    pub fn kernarg(&self, device: &Device) -> Option<Kernarg> {
        let Body::Dispatch(dispatch) = self.body else {
            return None;
        };
        Some(match dispatch.kernarg {
            0 => Kernarg::Null,
            address if device.0.agent.has_address(address) => Kernarg::Device,
            _ => Kernarg::Foreign,
        })
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = format!("{} {}", title(&self.body, None), operands(&self.body));
        f.write_str(summary.trim_end())
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Packet({self})")
    }
}

impl Kernel {
    /// What a [`Packet`] calls it, in the field `kernel_object`, for as long as its module lives. For machine code
    /// this is the address of its descriptor.
    pub fn handle(&self) -> u64 {
        self.device().0.agent.kernel_handle(self.dispatchable())
    }
}
