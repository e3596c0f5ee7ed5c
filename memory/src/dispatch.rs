//! What an engine is given to run, and the checked access that every address ends in.

use crate::allocation::from_bytes;
use crate::{LocalMemory, Snapshot};
use wavejit_ir::address::{KERNARG, PACKET, QUEUE, offset_in_window};
use wavejit_ir::{Access, AccessKind, AtomicOp, Cell, Fault, FaultCause, Geometry, Space};

/// One launch, as the engines see it.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    /// Its shape, validated.
    pub geometry: Geometry,
    /// The group bytes that it asks for. With them, the kernel's group arrays are within the limit.
    pub group_bytes: u32,
    /// The argument block, hidden arguments filled in as the signature says.
    pub kernarg: &'a [u8],
    /// What machine code finds at [`PACKET`].
    pub packet: &'a [u8],
    /// What machine code finds at [`QUEUE`].
    pub queue: &'a [u8],
    /// Every allocation that it can reach.
    pub memory: &'a Snapshot,
}

/// Why an engine did not finish its workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The kernel faulted.
    Fault(Fault),
    /// [`Poll`] said to stop, in this workgroup.
    Interrupted(u64),
}

/// Asked, with the running workgroup's index, whether to go on. An engine asks after a bounded amount of work
/// (some tens of microseconds), counted across workgroups and loops.
pub type Poll<'a> = dyn FnMut(u64) -> bool + 'a;

/// The part of an [`Access`] that does not depend on the lane.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// See [`Access::space`].
    pub space: Space,
    /// See [`Access::cell`].
    pub cell: Cell,
    /// Whether the access is atomic.
    pub atomic: bool,
    /// See [`Access::padded`].
    pub padded: bool,
}

impl From<&Access> for Location {
    fn from(access: &Access) -> Self {
        Self {
            space: access.space,
            cell: access.cell,
            atomic: access.sync.is_some(),
            padded: access.padded,
        }
    }
}

/// What one lane does to memory. The operands are values' bits.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "as the instructions of the same names")]
pub enum Action {
    Load,
    Store(u64),
    Atomic {
        op: AtomicOp,
        value: u64,
        expected: u64,
    },
}

impl Action {
    fn kind(self) -> AccessKind {
        match self {
            Self::Load => AccessKind::Read,
            Self::Store(_) => AccessKind::Write,
            Self::Atomic { .. } => AccessKind::Update,
        }
    }

    fn apply(self, cell: Cell, old: u64) -> u64 {
        match self {
            Self::Load => old,
            Self::Store(value) => cell.narrow(value),
            Self::Atomic {
                op,
                value,
                expected,
            } => op.eval(cell.value_type(), old, value, expected),
        }
    }
}

impl Dispatch<'_> {
    /// Makes one lane's access, and gives the value that memory held. `lane` counts across the workgroup: the
    /// wave's id times the wave size, plus the lane's id.
    pub fn access(
        &self,
        local: &mut LocalMemory,
        lane: u32,
        location: Location,
        address: u64,
        action: Action,
    ) -> Result<u64, FaultCause> {
        let Location { space, cell, .. } = location;
        let size = cell.size();
        let old = match space {
            Space::Global => self.global(location, address, action),
            Space::Kernarg => constant(self.kernarg, address, size, action),
            Space::Array(array) => local.range(array, lane, address, size).map(|range| {
                let old = from_bytes(&local.bytes[range.clone()]);
                local.bytes[range]
                    .copy_from_slice(&action.apply(cell, old).to_le_bytes()[..size as usize]);
                old
            }),
        };
        old.map(|raw| cell.widen(raw))
            .ok_or(FaultCause::OutOfBounds {
                kind: action.kind(),
                space,
                address,
                size,
            })
    }

    /// Fills `out` from `address` on, as plain loads by `lane` would, if all of it lies in one buffer or array.
    pub fn read(
        &self,
        local: &LocalMemory,
        lane: u32,
        space: Space,
        address: u64,
        out: &mut [u8],
    ) -> bool {
        let offset = offset_in_window(address);
        let copied = match space {
            Space::Array(array) => local
                .range(array, lane, address, out.len() as u32)
                .map(|range| out.copy_from_slice(&local.bytes[range])),
            Space::Global => self
                .memory
                .find(address)
                .filter(|found| offset + out.len() as u64 <= found.0.len())
                .map(|found| found.0.read(offset, out)),
            Space::Kernarg => None,
        };
        copied.is_some()
    }

    fn global(&self, location: Location, address: u64, action: Action) -> Option<u64> {
        let size = location.cell.size();
        let offset = offset_in_window(address);
        let (allocation, read_only) = match address - offset {
            KERNARG => return constant(self.kernarg, offset, size, action),
            PACKET => return constant(self.packet, offset, size, action),
            QUEUE => return constant(self.queue, offset, size, action),
            _ => self.memory.find(address)?,
        };
        let end = if location.padded {
            allocation.len().next_multiple_of(4)
        } else {
            allocation.len()
        };
        if offset + u64::from(size) > end {
            None
        } else if let Action::Load = action {
            Some(allocation.load(offset, size, location.atomic))
        } else {
            (offset >= read_only)
                .then(|| allocation.update(offset, size, |old| action.apply(location.cell, old)))
        }
    }
}

fn constant(bytes: &[u8], offset: u64, size: u32, action: Action) -> Option<u64> {
    let bytes = bytes
        .get(usize::try_from(offset).ok()?..)?
        .get(..size as usize)?;
    matches!(action, Action::Load).then(|| from_bytes(bytes))
}
