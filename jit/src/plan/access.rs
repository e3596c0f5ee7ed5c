//! How a plan names memory: pointers, the patterns in which lanes follow them, and the checks
//! that vouch for both.

use super::{Reg, Runs, Slot};
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Cell, Space};

/// A host address: a register plus a constant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// One register for the whole wave, or one for each equal part of it.
    pub runs: Runs,
    pub offset: i32,
    pub origin: Origin,
}

/// What a pointer points into, and so why it may be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The kernel's memory.
    Checked {
        check: CheckId,
        space: Space,
        /// Each lane has a copy of the space, and no active lane touches another's.
        is_private: bool,
        /// The slot that it points into instead, if the check has failed and the service has read
        /// the values.
        spare: Option<Slot>,
        /// It is not the pointer of the check, but the address that the check gives to this lane.
        lane: Option<Reg>,
    },
    /// A slot, whose lanes are being exchanged.
    Slot(Slot),
    /// The runner's data, which no launch changes: the argument block, or the table of windows.
    Runner,
}

impl Pointer {
    /// One address for the whole wave.
    pub fn new(address: Reg, offset: i32, origin: Origin) -> Self {
        Self {
            runs: smallvec![address],
            offset,
            origin,
        }
    }

    /// The kernel's memory that it may point into.
    pub fn space(&self) -> Option<Space> {
        match self.origin {
            Origin::Checked { space, .. } => Some(space),
            Origin::Slot(_) | Origin::Runner => None,
        }
    }

    pub fn is_private(&self) -> bool {
        matches!(
            self.origin,
            Origin::Checked {
                is_private: true,
                ..
            }
        )
    }

    /// The slot that it may point into.
    pub fn slot(&self) -> Option<Slot> {
        match self.origin {
            Origin::Checked { spare, .. } => spare,
            Origin::Slot(slot) => Some(slot),
            Origin::Runner => None,
        }
    }
}

/// Where each lane's element lies, counted from its run's pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// This many bytes after that of the lane before, which it does not overlap.
    Strided(u32),
    /// At the pointer.
    Broadcast,
    /// At the lane's `u32` index times `scale` bytes: a gather or a scatter.
    Indexed {
        indices: Slot,
        /// Where a gather finds the indices: the address of their slot, unless the service has
        /// redirected it. Without one, it reads the slot.
        table: Option<Reg>,
        scale: u32,
    },
}

/// The memory that the lanes of a wave load or store.
#[derive(Clone, Debug)]
pub struct LaneAccess {
    pub cell: Cell,
    pub pointer: Pointer,
    pub pattern: Pattern,
    /// The lanes that take part, unless all do. A load leaves any value in the others.
    pub mask: Option<Reg>,
    pub prefetch: Option<Prefetch>,
}

/// A hint at the bytes that later waves will want, for an access of adjacent cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// Those that follow this wave's.
    Following,
    /// Those that are the register's value past each run's.
    Ahead(Reg),
}

impl LaneAccess {
    /// One part of a wide access.
    pub fn nth_cell(&self, number: usize) -> Self {
        let mut part = self.clone();
        part.pointer.offset += number as i32 * self.cell.size() as i32;
        part
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckId(pub u32);

/// A promise: if `passes` holds, every lane, active or not, may touch `size` bytes at the address
/// that `pointer` and `pattern` give it. For the lanes of `mask`, that is the address that the
/// kernel means.
///
/// A check makes no code. Ordinary steps compute its registers, and the verifier ties them to the
/// accesses.
#[derive(Clone, Debug)]
pub struct Check {
    pub passes: Reg,
    pub pointer: Pointer,
    pub pattern: Pattern,
    pub size: u32,
    /// The bytes may be written too.
    pub writes: bool,
    /// The active lanes, unless all are.
    pub mask: Option<Reg>,
    pub evidence: Evidence,
}

/// Why a [`Check`] may make its promise.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// The ranges of the address's terms show that no lane's offset is past `greatest`, in an
    /// array of `len` bytes. Nothing is tested at run time.
    Range { greatest: u64, len: u32 },
    /// Each run was tested against the `len` bytes at `host`.
    Runs {
        host: Reg,
        len: Reg,
        /// In a private array, the distance between the lanes' copies of those bytes; else 0.
        lane_stride: u32,
        tests: SmallVec<[RunTest; 1]>,
    },
    /// Each run was tested from its first active lane to its last, in a group array. The other lanes
    /// stay inside the context.
    ActiveLanes { tests: SmallVec<[RunTest; 1]> },
    /// Ranges show that the active lanes are inside the group array of `len` bytes at `start` in the
    /// context. Each run's pointer is clamped, so that the other lanes stay near it.
    Clamped { start: u32, len: u32 },
    /// Ranges show that a table starts no later than this in an array of `len` bytes. The lanes'
    /// indices into it are clamped.
    Table { greatest_start: u64, len: u32 },
    /// Its bytes are among those of another check.
    Part(CheckId),
    /// The greatest of the lanes' indices was tested: `greatest < count`.
    Indices { greatest: Reg, count: Reg },
}

/// The test `offset < limit`, where `offset` is that of a run's first lane and `limit` is the
/// number of offsets at which the whole run fits.
#[derive(Clone, Copy, Debug)]
pub struct RunTest {
    pub offset: Reg,
    pub limit: Reg,
}
