//! The calls that generated code makes to the service, for the work that has no fast path.

use super::{Lanes, MatrixStep, Pattern, Reg, Slot};
use smallvec::SmallVec;
use wavejit_ir::{AccessKind, AtomicOp, Loc, Op, Space, Type};
use wavejit_memory::Location;
use wavejit_routines::Memory;

#[derive(Clone, Debug)]
pub struct Call {
    /// The call is skipped when this holds.
    pub unless: Option<Reg>,
    pub service: Service,
    pub loc: Loc,
    /// The lanes to serve.
    pub mask: Reg,
    pub operands: Vec<Lanes>,
    pub output: Option<Slot>,
    /// For the second qword of each lane, in a gather of 16 bytes.
    pub second_output: Option<Slot>,
    pub redirects: Vec<Redirect>,
}

impl Call {
    /// Whether the code calls a routine, which turns to the service only if it must.
    pub fn goes_to_routine(&self) -> bool {
        match &self.service {
            Service::Matrix(_) => true,
            Service::Access(access) => access.by_routine.is_some(),
            _ => false,
        }
    }
}

/// A pointer that a call defines, so that the same code can go on whether it was made or skipped.
#[derive(Clone, Copy, Debug)]
pub struct Redirect {
    pub dst: Reg,
    /// Its value if the call is skipped.
    pub fast: Reg,
    /// Otherwise it is the address of this byte of the call's output.
    pub output_offset: u32,
}

#[derive(Clone, Debug)]
pub enum Service {
    /// Asks whether to go on, and refuels.
    Poll,
    /// Makes an access lane by lane. The operands are its base, its index, and then its values.
    Access(ExactAccess),
    /// Computes a function from the math library.
    Library(Op, Type),
    /// Runs the micro-kernel, on the slots that the step names.
    Matrix(Box<MatrixStep>),
    Trap(u32),
    /// The mask holds the lanes that are missing at a barrier.
    MaskedAtBarrier,
    /// The low half of the operand is the `Loc` of the barrier that earlier waves wait at.
    DifferentBarrier,
    /// Tells the observer. With an address, the operands start with its base and its index. The
    /// probe's value comes last.
    Probe {
        site: u32,
        address: Option<AddressForm>,
        /// The observer may read what that address holds, to compare it with the value.
        space: Option<Space>,
    },
}

/// How a call's first two operands make an address: `base + index * scale`.
#[derive(Clone, Copy, Debug)]
pub struct AddressForm {
    pub index_type: Type,
    pub scale: u32,
}

impl AddressForm {
    pub fn address(&self, base: u64, index: u64) -> u64 {
        let index = self.index_type.int_value(index) as u64;
        base.wrapping_add(index.wrapping_mul(self.scale.into()))
    }
}

/// An access that is checked and made for each active lane in turn, and so faults exactly.
#[derive(Clone, Debug)]
pub struct ExactAccess {
    pub location: Location,
    /// See [`wavejit_ir::Access::by_wave`].
    pub by_wave: bool,
    pub kind: AccessKind,
    pub op: Option<AtomicOp>,
    pub address: AddressForm,
    pub layout: OutputLayout,
    /// In a wide access, the places of the cells that follow the first. All lanes make one before
    /// any makes the next.
    pub later_parts: SmallVec<[Loc; 3]>,
    /// The addresses of those cells wrap at 2^32.
    pub has_32_bit_address: bool,
    /// A routine tries the access first, in this memory. The operands are then a scalar and slots.
    pub by_routine: Option<Memory>,
}

impl ExactAccess {
    pub fn space(&self) -> Space {
        self.location.space
    }

    /// The bytes that each lane touches.
    pub fn size(&self) -> u32 {
        self.location.cell.size() * (1 + self.later_parts.len() as u32)
    }
}

/// How the service leaves what it has read in its output slot. For a load this mimics the memory
/// that the fast path expects, so that its code can go on from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputLayout {
    /// One cell for each lane, `stride` bytes apart.
    Strided { stride: u32 },
    /// Cells side by side, of which only the first in each run of `lanes` is filled in.
    Broadcast { lanes: u32 },
    /// Cells side by side, followed by the indices that find them at this scale.
    Indexed { scale: u32 },
    /// One value for each lane, as in any slot. A wide access has a slot for each qword.
    Values,
}

impl OutputLayout {
    /// The room for a lane's cell in [`Self::Indexed`], which is enough for the largest.
    const CELL_ROOM: u32 = 8;

    /// The layout that stands in for the memory of a load with a pointer for each `run_lanes`.
    pub fn for_load(pattern: Pattern, run_lanes: u32) -> Self {
        match pattern {
            Pattern::Strided(stride) => Self::Strided { stride },
            Pattern::Broadcast => Self::Broadcast { lanes: run_lanes },
            Pattern::Indexed { scale, .. } => Self::Indexed { scale },
        }
    }

    /// The offset of what a lane has read, with cells of `size` bytes.
    pub fn cell_offset(self, lane: u32, size: u32) -> u32 {
        match self {
            Self::Strided { stride } => lane * stride,
            Self::Broadcast { lanes } => (lane - lane % lanes) * size,
            Self::Indexed { .. } => lane * size,
            Self::Values => lane * self.bytes_per_lane(size),
        }
    }

    /// The size of the output slot for each lane, with cells of `size` bytes.
    pub fn bytes_per_lane(self, size: u32) -> u32 {
        match self {
            Self::Strided { stride } => stride.next_multiple_of(4),
            Self::Broadcast { .. } => size.next_multiple_of(4),
            Self::Values => size.clamp(4, 8),
            Self::Indexed { .. } => Self::CELL_ROOM + size_of::<u32>() as u32,
        }
    }

    /// The offset of the indices of [`Self::Indexed`], in a wave of this many lanes.
    pub fn indices_offset(lanes: u32) -> u32 {
        Self::CELL_ROOM * lanes
    }
}
