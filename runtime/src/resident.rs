//! How many workgroups can wait for each other, and the block through which a cooperative launch's do.

use crate::aql::put;
use crate::array_bytes;
use wavejit_ir::limits::{MAX_GROUP_BYTES, MAX_RESIDENT_WORKGROUPS, MIN_RESIDENT_WORKGROUPS};
use wavejit_ir::{Geometry, Kernel, Sharing};
use wavejit_memory::{AllocError, Buffer, Memory};

/// What the resident workgroups of a launch may take together, unless they are at their fewest.
const RESIDENT_BYTES: u64 = 2 << 30;

/// How many workgroups of this many work-items are in flight at once if they wait. It is the same on both engines
/// and for any number of threads.
pub fn resident_workgroups(kernel: &Kernel, workgroup_items: u32) -> u32 {
    // At most, each lane keeps every value, as it does in the interpreter.
    let values = (kernel.types.len() * size_of::<u64>()) as u64;
    let per_lane = array_bytes(kernel, Sharing::Private, 0) + values;
    let per_workgroup = per_lane * u64::from(workgroup_items) + u64::from(MAX_GROUP_BYTES);

    let fitting = (RESIDENT_BYTES / per_workgroup) as u32;
    fitting.clamp(MIN_RESIDENT_WORKGROUPS, MAX_RESIDENT_WORKGROUPS)
}

/// The `mg_info` of AMD's device library, for a launch that is the only grid of its group.
pub(crate) fn new_grid_sync(geometry: &Geometry, memory: &Memory) -> Result<Buffer, AllocError> {
    // The offsets of the fields that are not zero. The counters of the grid's barrier are at 32.
    const ALL_GRIDS_BARRIER_ADDRESS: usize = 0;
    const GRIDS: usize = 12;
    const ITEMS_IN_ALL_GRIDS: usize = 24;
    const WORKGROUPS: usize = 40;
    // The counters of the barrier across grids follow the structure.
    const ALL_GRIDS_BARRIER: u64 = 48;
    const BYTES: usize = 56;

    let buffer = memory.allocate(BYTES as u64)?;
    let barrier = buffer.address() + ALL_GRIDS_BARRIER;
    let items = geometry.grid.into_iter().map(u64::from).product();

    let mut bytes = [0; BYTES];
    put(&mut bytes, ALL_GRIDS_BARRIER_ADDRESS, 8, barrier);
    put(&mut bytes, GRIDS, 4, 1);
    put(&mut bytes, ITEMS_IN_ALL_GRIDS, 8, items);
    put(&mut bytes, WORKGROUPS, 4, geometry.workgroup_total());
    buffer.allocation().write(0, &bytes);
    Ok(buffer)
}
