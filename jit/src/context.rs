//! The layout of the memory that generated code works in.
//!
//! Each thread has a *context*: the fields below, the argument block, the workgroup's arrays, values that do
//! not outlive a segment, and then one *frame* per wave, which holds the wave's ids and what it keeps across
//! barriers.

use crate::variant::{MAX_RUNS, Variant};
use wavejit_ir::Kernel;
use wavejit_memory::{ArrayLayout, LocalMemory};

/// `i64`: work left before the next poll.
pub const FUEL: u32 = 0;
/// `u32`: set by a service when the workgroup must stop.
pub const STOPPED: u32 = 8;
/// `u32`: set until the values that the whole launch shares have been computed.
pub const FRESH: u32 = 12;
/// Pointer to the service's environment.
pub const ENVIRONMENT: u32 = 16;
/// Pointer to the windows, and the `u64` index of the last.
pub const WINDOWS: u32 = 24;
pub const LAST_WINDOW: u32 = 32;
/// Pointers to the first frame, and past the last.
pub const FRAMES: u32 = 40;
pub const FRAMES_END: u32 = 48;
/// Three `u32` each.
pub const WORKGROUP_ID: u32 = 56;
pub const WORKGROUP_COUNT: u32 = 68;
pub const GRID_SIZE: u32 = 80;
pub const GLOBAL_OFFSET: u32 = 92;
/// A service call's frame pointer, its 16-byte mask, and the scalars of its operands in 8 bytes each.
pub const CALL_FRAME: u32 = 104;
pub const CALL_MASK: u32 = 112;
pub const CALL_SCALARS: u32 = 128;
const CALL_OPERANDS: u32 = 4;
/// The argument block.
pub const KERNARG: u32 = CALL_SCALARS + 8 * CALL_OPERANDS * MAX_RUNS;

/// Fields of a frame.
pub mod frame {
    use super::*;

    /// 16 bytes: the lanes that have a work-item.
    pub const LIVE: u32 = 0;
    /// `u32`: the segment to run next.
    pub const SEGMENT: u32 = 16;
    /// `u32`.
    pub const WAVE_ID: u32 = 20;
    const IDS: u32 = 32;

    /// The local id in a dimension: one `u32` per run, or per lane if there are no runs.
    pub fn local_ids(variant: &Variant, dimension: usize) -> u32 {
        IDS + 4
            * dimension as u32
            * if variant.run.is_some() {
                MAX_RUNS
            } else {
                variant.lanes()
            }
    }
}

/// Where a kernel's arrays lie in the context.
pub struct Arrays {
    pub start: u32,
    pub bytes: u32,
    pub layout: Vec<ArrayLayout>,
}

impl Arrays {
    pub fn within<'a>(&'a self, context: &'a mut [u8]) -> LocalMemory<'a> {
        LocalMemory {
            layout: &self.layout,
            bytes: &mut context[self.start as usize..][..self.bytes as usize],
        }
    }

    pub fn of(kernel: &Kernel, variant: &Variant) -> Self {
        let lanes = variant.waves() * variant.wave_size;
        let (layout, bytes) = ArrayLayout::of(&kernel.arrays, lanes, variant.group_bytes);
        Self {
            start: (KERNARG + variant.kernarg_bytes).next_multiple_of(64),
            bytes: bytes as u32,
            layout,
        }
    }
}
