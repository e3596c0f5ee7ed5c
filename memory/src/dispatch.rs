//! What an engine is given to run, and the checked access that every address ends in.

use crate::allocation::from_bytes;
use crate::{GroupPart, Heap, LocalMemory, Region, Snapshot, window_centre};
use wavejit_ir::address::{HEAP, HOST_CALLS, KERNARG, PACKET, QUEUE};
use wavejit_ir::calls::{Caller, read_record};
use wavejit_ir::{Access, AccessKind, AtomicOp, Cell, Fault, FaultCause, Geometry, Op, Space};

/// A padded access may run on to the next multiple of this.
const PADDED_TO: u64 = 4;

/// One launch, as the engines see it.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    /// Its shape, validated.
    pub geometry: Geometry,
    /// The group bytes that it asks for. With them, the kernel's group arrays are within the limit,
    /// but for any gaps between `group_parts`.
    pub group_bytes: u32,
    /// In a checked launch with group arguments, how they share the array that it extends. Otherwise none.
    pub group_parts: &'a [GroupPart],
    /// The argument block, hidden arguments filled in as the signature says.
    pub kernarg: &'a [u8],
    /// What machine code finds at [`PACKET`].
    pub packet: &'a [u8],
    /// What machine code finds at [`QUEUE`].
    pub queue: &'a [u8],
    /// Every allocation that it can reach.
    pub memory: &'a Snapshot,
    /// What answers at [`HOST_CALLS`].
    pub host: Option<&'a dyn Host>,
}

/// Serves a launch's host calls, as the kernel accesses the buffer for them.
pub trait Host: Sync {
    /// Atomically replaces `size` bytes by a function of them, and gives the old ones. None is a
    /// fault.
    fn update(&self, heap: &Heap, address: u64, size: u32, new: &dyn Fn(u64) -> u64)
    -> Option<u64>;

    /// Hears the real calls that led to `fault`, innermost first.
    fn note_calls(&self, fault: Fault, calls: Vec<Caller>);
}

/// Why an engine did not finish its workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The kernel faulted.
    Fault(Fault),
    /// [`Poll`] said to stop, in this workgroup.
    Interrupted(u64),
    /// Some of a workgroup's waves have yielded, and the others have ended or wait at a barrier. The runner keeps
    /// it, and goes on with it when it is asked to run it again.
    Yielded {
        /// Its index.
        workgroup: u64,
        /// Whether each of those waves has only waited since it last yielded.
        is_idle: bool,
    },
}

impl Stop {
    /// The index of the workgroup that stopped.
    pub fn workgroup(self) -> u64 {
        match self {
            Self::Fault(Fault { workgroup, .. })
            | Self::Interrupted(workgroup)
            | Self::Yielded { workgroup, .. } => workgroup,
        }
    }

    /// The same stop, in the workgroup of this index.
    pub fn in_workgroup(mut self, index: u64) -> Self {
        match &mut self {
            Self::Fault(Fault { workgroup, .. })
            | Self::Interrupted(workgroup)
            | Self::Yielded { workgroup, .. } => *workgroup = index,
        }
        self
    }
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
    /// See [`Access::aligned`].
    pub aligned: bool,
}

impl From<&Access> for Location {
    fn from(access: &Access) -> Self {
        Self {
            space: access.space,
            cell: access.cell,
            atomic: access.sync.is_some(),
            padded: access.padded,
            aligned: access.aligned,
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

    /// Whether its operands alone show that it leaves a cell's bytes from `first` on as they are. So it is with
    /// every word that a compiler makes of a narrower atomic.
    fn keeps_bytes_from(self, cell: Cell, first: u32) -> bool {
        let tail = |bits: u64| (bits & cell.value_type().mask()) >> (8 * first);
        match self {
            Self::Load => true,
            Self::Store(_) => false,
            Self::Atomic {
                op,
                value,
                expected,
            } => match op {
                AtomicOp::CompareSwap => tail(value) == tail(expected),
                AtomicOp::Apply(Op::And) => tail(!value) == 0,
                AtomicOp::Apply(Op::Or | Op::Xor) => tail(value) == 0,
                _ => false,
            },
        }
    }
}

impl Dispatch<'_> {
    /// Tells the host the real calls of the wave that made `fault`, before its arrays are gone.
    #[cold]
    pub fn note_calls(&self, fault: Fault, local: &LocalMemory) {
        let lane = fault.wave * self.geometry.wave_size + fault.lane;
        let mut arrays = local.layout.iter();
        if let Some(host) = self.host
            && let Some(record) = arrays.find_map(|array| array.call_record(local.bytes, lane))
        {
            host.note_calls(fault, read_record(&record));
        }
    }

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
        if location.aligned && !address.is_multiple_of(size.into()) {
            return Err(FaultCause::Misaligned {
                space,
                address,
                size,
            });
        }

        let old = match space {
            Space::Global => self.global(location, address, action),
            Space::Kernarg => constant(self.kernarg, address, size, action),
            Space::Array(array) => {
                local.update(array, lane, address, size, |old| action.apply(cell, old))
            }
        };
        old.or_else(|| self.past_the_end(local, lane, location, address, action))
            .map(|raw| cell.widen(raw))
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
        let size = out.len() as u32;
        match space {
            Space::Array(array) => return local.read(array, lane, address, out),
            Space::Global => {
                let Some(region) = self.memory.region(address) else {
                    return false;
                };
                let Some(offset) = region.offset_of(address, size.into()) else {
                    return false;
                };
                region.allocation.read(offset, out);
            }
            Space::Kernarg => return false,
        }
        true
    }

    fn global(&self, location: Location, address: u64, action: Action) -> Option<u64> {
        let size = location.cell.size();
        let launch_bytes = match window_centre(address) {
            KERNARG => self.kernarg,
            PACKET => self.packet,
            QUEUE => self.queue,
            HOST_CALLS => return self.served(location, address, action),
            _ => {
                let region = self.memory.region(address)?;
                let offset = region.offset_of(address, size.into())?;
                return in_region(region, offset, size, location, action);
            }
        };
        let offset = address.wrapping_sub(window_centre(address));
        constant(launch_bytes, offset, size, action)
    }

    /// Makes an access to the buffer for host calls, or to the device heap.
    #[cold]
    fn served(&self, location: Location, address: u64, action: Action) -> Option<u64> {
        let heap = self.memory.heap();
        let size = location.cell.size();
        let new = |old| action.apply(location.cell, old);

        if address >= HEAP {
            heap.update(address, size, location.padded, &new)
        } else {
            self.host?.update(heap, address, size, &new)
        }
    }

    /// Makes an access that is not wholly in bounds, if it is padded and reaches no further than padding allows.
    #[cold]
    fn past_the_end(
        &self,
        local: &mut LocalMemory,
        lane: u32,
        location: Location,
        address: u64,
        action: Action,
    ) -> Option<u64> {
        let Location {
            space,
            cell,
            padded,
            ..
        } = location;
        if !padded {
            return None;
        }

        let (offset, len) = match space {
            Space::Global => {
                let region = self.memory.region(address)?;
                (address.checked_sub(region.start)?, region.allocation.len())
            }
            Space::Array(array) => (address, local.layout[array.0 as usize].bytes.into()),
            Space::Kernarg => return None,
        };
        let end = offset.checked_add(cell.size().into())?;
        if end <= len || end > len.next_multiple_of(PADDED_TO) {
            return None;
        }

        // Only these bytes exist. What follows them may belong to somebody else.
        let inside = len.saturating_sub(offset) as u32;
        if !action.keeps_bytes_from(cell, inside) {
            return None;
        }
        if inside == 0 {
            return Some(0);
        }

        if let Space::Array(array) = space {
            return local.update(array, lane, offset, inside, |old| action.apply(cell, old));
        }

        let region = self.memory.region(address)?;
        in_region(region, offset, inside, location, action)
    }
}

/// Makes an access to `size` bytes that lie inside `region`, unless it writes constant ones.
fn in_region(
    region: Region<'_>,
    offset: u64,
    size: u32,
    location: Location,
    action: Action,
) -> Option<u64> {
    let allocation = region.allocation;
    match action {
        Action::Load => Some(allocation.load(offset, size, location.atomic)),
        _ if offset < region.read_only => None,
        _ => Some(allocation.update(offset, size, |old| action.apply(location.cell, old))),
    }
}

fn constant(bytes: &[u8], offset: u64, size: u32, action: Action) -> Option<u64> {
    let bytes = bytes
        .get(usize::try_from(offset).ok()?..)?
        .get(..size as usize)?;
    matches!(action, Action::Load).then(|| from_bytes(bytes))
}
