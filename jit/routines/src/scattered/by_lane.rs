//! Serves a gather or a scatter one lane at a time, with whole 64-bit addresses.
//!
//! This is for a few lanes, and for what vectors leave: buffers of gigabytes, the last bytes of a
//! buffer, and wide stores that may overlap in part.

use super::Site;
use crate::Wave;
use crate::vector::device;
use wavejit_ir::Cell;

/// The bytes of a 64-bit slot's value, which holds up to two cells.
const QWORD: u32 = 8;

/// A few lanes that walk a buffer are mostly in the rows of a sparse structure. The rows of the
/// waves to come are about this far on.
const PREFETCH_BYTES: usize = 1024;

/// The end of a loop over each lane would be mispredicted in most calls. So a round serves this many,
/// and the last repeats its last lane, which changes nothing.
const LANES_IN_ROUND: u32 = 4;

/// An [`Entry`](crate::Entry), for a mask that is not empty.
#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub unsafe extern "C" fn serve<const SIZE: u32, const WRITES: bool, const LONG: bool>(
    site: &Site,
    wave: Wave,
    base: u64,
    mask: u64,
) -> bool {
    // SAFETY: the caller vouches for the site.
    let bounds = unsafe { site.bounds::<LONG>(wave, base, mask, WRITES) };
    let valid_offsets = bounds.len.saturating_sub(u64::from(SIZE) - 1);
    let value_bytes = SIZE.clamp(4, QWORD);

    // Only stores can tell in which order the cells are moved.
    let has_dword_cells = matches!(site.cell, Cell::U32 | Cell::I32 | Cell::F32);
    let cell = if WRITES && SIZE >= QWORD && has_dword_cells {
        4
    } else {
        SIZE.min(QWORD)
    };
    let is_signed = SIZE < 4 && matches!(site.cell, Cell::I8 | Cell::I16);
    let sign = if is_signed { 1 << (8 * cell - 1) } else { 0 };

    let last_lane = 1 << mask.ilog2();

    // The copy cannot change, so its fields stay in registers.
    let own = *site;
    for at in (0..SIZE).step_by(cell as usize) {
        let slot = site.values[(at / QWORD) as usize].of(wave);
        let mut rest = mask;
        while rest != 0 {
            for _ in 0..LANES_IN_ROUND {
                let lane = (rest | last_lane).trailing_zeros();
                rest &= rest.wrapping_sub(1);

                // SAFETY: the mask has no bit past the lanes.
                let offset =
                    unsafe { own.address::<LONG>(wave, base, lane) }.wrapping_sub(bounds.start);
                if offset >= valid_offsets {
                    // SAFETY: it has the contract of this function.
                    return unsafe { (site.exact)(site, wave, base, mask) };
                }

                // SAFETY: the lane's bytes lie inside the bounds, as was just tested. The value is
                // this lane's part of its slot.
                unsafe {
                    let element = bounds.host.add(offset as usize + at as usize);
                    let value = slot.add((lane * value_bytes + at % QWORD) as usize);
                    if WRITES {
                        device::store(element, cell, device::load(value, cell));
                    } else {
                        if own.prefetches() {
                            device::prefetch(element.wrapping_add(PREFETCH_BYTES));
                        }
                        let bits = (device::load(element, cell) ^ sign).wrapping_sub(sign);
                        device::store(value, cell.max(4), bits);
                    }
                }
            }
        }
    }
    false
}
