//! The layout of the memory that generated code works in.
//!
//! Each thread has a *context*. In order, it holds:
//!
//! 1. the fields below, the argument block and, if the kernel yields, the fields of [`pause`];
//! 2. the workgroup's arrays;
//! 3. constant tables, the variables that do not outlive a segment, and the wide units' scratch;
//! 4. one *frame* for each wave, with the wave's ids and what it keeps across barriers.

use crate::variant::{MAX_RUNS, Variant};
use wavejit_ir::Kernel;
use wavejit_memory::{ArrayLayout, LocalMemory};

/// The context, its parts and each frame start at a multiple of this. No vector is larger.
pub const CACHE_LINE: u32 = 64;

/// The context has at least this many bytes on both sides of its arrays, since idle lanes may point
/// that far outside them.
pub const IDLE_REACH: u32 = 1024;

/// `i64`: the work left before the next poll.
pub const FUEL: u32 = 0;
/// `u32`: set by the service when the workgroup must stop.
pub const STOPPED: u32 = 8;
/// `u32`: set until the values that the whole launch shares have been computed.
pub const FRESH: u32 = 12;
/// Pointer to the service's environment.
pub const ENVIRONMENT: u32 = 16;
/// Pointer to the table of windows.
pub const WINDOWS: u32 = 24;
/// `u64`: the index of the last window.
pub const LAST_WINDOW: u32 = 32;
/// Pointer to the first frame.
pub const FRAMES: u32 = 40;
/// Pointer past the last frame of this workgroup.
pub const FRAMES_END: u32 = 48;

// Three `u32` each: see `component`.
pub const WORKGROUP_ID: u32 = 56;
pub const WORKGROUP_COUNT: u32 = 68;
pub const GRID_SIZE: u32 = 80;
pub const GLOBAL_OFFSET: u32 = 92;

// A call of the service passes here those of its registers that have no home in memory.
/// Pointer to the calling wave's frame.
pub const CALL_FRAME: u32 = 104;
/// `u128`: the call's mask.
pub const CALL_MASK: u32 = 112;
/// The registers of the call's operands: see `call_scalar`.
const CALL_SCALARS: u32 = 128;
/// A base, an index, a value and an expected value.
pub const MAX_CALL_OPERANDS: usize = 4;

/// The argument block.
pub const KERNARG: u32 = call_scalar(MAX_CALL_OPERANDS * MAX_RUNS as usize);

/// One dimension of a field that has three.
pub fn component(triple: u32, dimension: usize) -> u32 {
    triple + (dimension * size_of::<u32>()) as u32
}

/// Where a call passes a register, by its position among those of all its operands.
pub const fn call_scalar(position: usize) -> u32 {
    CALL_SCALARS + (position * size_of::<u64>()) as u32
}

/// The fields with which a workgroup goes on after it has yielded.
pub mod pause {
    use super::{KERNARG, Variant};

    /// The bit in [`yielded`] of a wave that has only waited.
    pub const IDLE: u32 = 1;
    /// The bit of any other.
    pub const BUSY: u32 = 2;

    /// `u64`: the barrier that the other waves wait at, as the driver notes it.
    pub fn waiting(variant: &Variant) -> u32 {
        (KERNARG + variant.kernarg_bytes).next_multiple_of(size_of::<u64>() as u32)
    }

    /// `u32`: the bits of the waves that have yielded in this round.
    pub fn yielded(variant: &Variant) -> u32 {
        waiting(variant) + size_of::<u64>() as u32
    }

    pub fn end(variant: &Variant) -> u32 {
        yielded(variant) + size_of::<u32>() as u32
    }
}

/// The fields of a frame.
pub mod frame {
    use super::{MAX_RUNS, Variant};

    /// `u128`: the lanes that have a work-item.
    pub const LIVE: u32 = 0;
    /// `u32`: the segment to run next.
    pub const SEGMENT: u32 = 16;
    /// `u32`: the wave's number in its workgroup.
    pub const WAVE_ID: u32 = 20;
    /// `u32`: 1 if the wave ended its last turn by yielding, and otherwise 0.
    pub const HAS_YIELDED: u32 = 24;
    /// The local ids follow, from the next whole vector on.
    const FIXED_FIELDS_END: u32 = 28;

    /// `u32`: a local id. There is an entry for each run, or for each lane if there are no runs.
    pub fn local_id(variant: &Variant, dimension: usize, entry: usize) -> u32 {
        let entries = match variant.run {
            Some(_) => MAX_RUNS,
            None => variant.slot_lanes(),
        };
        let start = FIXED_FIELDS_END.next_multiple_of(variant.capabilities.vector_bytes());
        let position = dimension * entries as usize + entry;
        start + (position * size_of::<u32>()) as u32
    }

    /// Where the plan's own variables may start: past the ids of all three dimensions.
    pub fn fields_end(variant: &Variant) -> u32 {
        local_id(variant, 3, 0)
    }
}

/// Where a kernel's arrays lie in the context.
pub struct Arrays {
    pub start: u32,
    pub bytes: u32,
    pub layout: Vec<ArrayLayout>,
}

impl Arrays {
    pub fn of(kernel: &Kernel, variant: &Variant) -> Self {
        let lanes = variant.waves() * variant.wave_size;
        let (layout, bytes) = ArrayLayout::of(&kernel.arrays, lanes, variant.group_bytes);
        let fields_end = if kernel.yields() {
            pause::end(variant)
        } else {
            KERNARG + variant.kernarg_bytes
        };
        let room_before = if kernel.arrays.is_empty() {
            0
        } else {
            IDLE_REACH
        };
        Self {
            start: fields_end.max(room_before).next_multiple_of(CACHE_LINE),
            bytes: bytes as u32,
            layout,
        }
    }

    /// Makes room for the arrays that the passes have added. The start never moves down, since the
    /// fields before it depend on the kernel as it was written.
    pub fn include_added(&mut self, optimised: &Kernel, variant: &Variant) {
        let start = self.start;
        *self = Self::of(optimised, variant);
        self.start = self.start.max(start);
    }

    /// Where the plan's own variables may start.
    pub fn end(&self) -> u32 {
        let room_after = if self.layout.is_empty() {
            0
        } else {
            IDLE_REACH
        };
        self.start + self.bytes + room_after
    }

    /// Their bytes in the context.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.bytes as usize
    }

    pub fn within<'a>(&'a self, context: &'a mut [u8]) -> LocalMemory<'a> {
        LocalMemory {
            layout: &self.layout,
            bytes: &mut context[self.range()],
        }
    }
}
