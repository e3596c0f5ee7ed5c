//! Faults, as both engines report them. The runtime turns one into words.

use crate::{AccessKind, Loc, Space};

/// Which kind of fault a kernel raises by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TrapKind {
    /// The program asked to stop.
    Trap,
    /// SFIR v1 read a register that the lane had not written.
    UndefinedRegister,
    /// The program reached something that wavejit cannot do.
    Unsupported,
}

/// A fault that a kernel raises by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trap {
    /// Its kind.
    pub kind: TrapKind,
    /// What to tell the user; may be empty.
    pub message: String,
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultCause {
    /// An access outside its buffer or array, or a write to read-only memory.
    OutOfBounds {
        /// What the access does.
        kind: AccessKind,
        /// What its address counts from.
        space: Space,
        /// Its first byte.
        address: u64,
        /// Its bytes.
        size: u32,
    },
    /// An [aligned](crate::Access::aligned) update whose address is no multiple of its size.
    Misaligned {
        /// What its address counts from.
        space: Space,
        /// Its first byte.
        address: u64,
        /// Its bytes.
        size: u32,
    },
    /// A lane that has not returned is masked off at a barrier. The fault's lane is the first such.
    MaskedAtBarrier,
    /// The wave reached a barrier other than the one that an earlier wave waits at. The fault's
    /// lane is 0.
    DifferentBarrier {
        /// The barrier that the earlier wave waits at.
        other: Loc,
    },
    /// An entry of [`crate::Kernel::traps`].
    Trap(u32),
}

/// The first fault that a workgroup makes when its waves run in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What went wrong.
    pub cause: FaultCause,
    /// In which instruction.
    pub loc: Loc,
    /// In which workgroup, counted as [`crate::Geometry::workgroup_at`] does.
    pub workgroup: u64,
    /// In which of its waves.
    pub wave: u32,
    /// In which lane.
    pub lane: u32,
}
