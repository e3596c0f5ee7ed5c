//! Serves a gather or a scatter one vector of lanes at a time.
//!
//! The addresses become 32-bit offsets into the bounds, which are checked in the active lanes. The
//! inactive ones then get the offset of an active one, so every offset is safe to follow.
//!
//! # Why 32 bits are enough
//! A 64-bit offset is valid only if its high half is 0. A 32-bit index gives the offset
//! `origin + index * scale`, where `origin = base - start`. That is computed only when both terms lie
//! within [`REACH`] of 0, so the sum fits in an `i32`. As a `u32`, a negative one is at least 2^31,
//! which is above every limit.

use super::{Job, lanes_of, qwords};
use crate::vector::{Vector, device, no_quads, spill};
use std::mem::MaybeUninit;
use wavejit_ir::{Cell, Type};

const REACH: u32 = 1 << 30;

/// Only this many bytes of a buffer are served here.
const MAX_LEN: u64 = 1 << 31;

const DWORD: u32 = 4;

/// How far past a lane's element a prefetch goes.
const PREFETCH_BYTES: usize = 256;

/// The lanes of one vector, of which some are active.
struct Strip<V> {
    /// The number of its first lane in the wave.
    first: usize,
    mask: u32,
    /// Each active lane's offset, which has been checked.
    offsets: V,
    /// The offset of the first active lane.
    leader: u32,
    host: *mut u8,
    len: u32,
}

/// Gives `None` if it has given up. The job's site and the processor must be vouched for.
#[inline(always)]
pub(super) unsafe fn serve<V: Vector, const SIZE: u32, const WRITES: bool, const LONG: bool>(
    job: Job,
) -> Option<()> {
    let Job { site, wave, .. } = job;
    let len = job.bounds.len.min(MAX_LEN) as u32;
    let limit = len.checked_sub(SIZE)?;
    let origin = job.base.wrapping_sub(job.bounds.start);

    let indices = site.indices.of(wave);
    let values = [site.values[0].of(wave), site.values[1].of(wave)];

    // SAFETY: it is asked only about the lanes of a vector that has an active one.
    let offset_in = |lane| unsafe { site.address::<LONG>(wave, origin, lane) } as u32;
    let wave_leader = offset_in(job.mask.trailing_zeros());

    let mut rest = job.mask;
    while rest != 0 {
        let lane = rest.trailing_zeros();
        let first = lane as usize / V::LANES * V::LANES;
        let mask = (rest >> first) as u32 & ((1 << V::LANES) - 1);
        rest ^= u64::from(mask) << first;

        // SAFETY: the slots hold whole vectors. An offset is followed only once it is known to be
        // at most `limit`, so that the lane's bytes lie inside the bounds.
        unsafe {
            let (offsets, inexact) = offsets_of::<V, LONG>(&job, origin, indices, first)?;
            if (inexact | offsets.above(limit)) & mask != 0 {
                return None;
            }

            let strip = Strip {
                first,
                mask,
                offsets,
                leader: offset_in(lane),
                host: job.bounds.host,
                len,
            };
            if WRITES {
                // Several cells may be stored lane by lane only if no two lanes overlap in part.
                let is_one_cell = SIZE < 8
                    || (SIZE == 8 && matches!(site.cell, Cell::U64 | Cell::I64 | Cell::F64));
                let apart = offsets.sub(V::splat(wave_leader));
                if !is_one_cell && apart.with_any_of(SIZE - 1) & mask != 0 {
                    return None;
                }
                strip.scatter::<SIZE>(values);
            } else {
                // Lanes that walk a row each take turns, so that each asks about once for a line.
                if site.prefetches() {
                    let turn = strip.leader / SIZE % V::LANES as u32;
                    let offset = offset_in(first as u32 + turn);
                    device::prefetch(strip.host.wrapping_add(offset as usize + PREFETCH_BYTES));
                }
                strip.gather::<SIZE>(values, matches!(site.cell, Cell::I8 | Cell::I16))?;
            }
        }
    }
    Some(())
}

/// The offsets of the lanes from `first` on, and the lanes in which 32 bits may not be enough.
#[inline(always)]
unsafe fn offsets_of<V: Vector, const LONG: bool>(
    job: &Job,
    origin: u64,
    indices: *const u8,
    first: usize,
) -> Option<(V, u32)> {
    let site = job.site;

    // SAFETY: the slot has an index of its type for each lane, and holds whole vectors.
    unsafe {
        if LONG {
            let from = indices.add(first * size_of::<u64>());
            let numbers = [V::read(from), V::read(from.add(V::BYTES as usize))];
            let [low, high] = V::halves_of_sums(numbers, origin);
            return Some((low, high.with_any_of(u32::MAX)));
        }

        if origin.wrapping_add(REACH.into()) >= 2 * u64::from(REACH) {
            return None;
        }

        // An index that is at most this far from 0 stays within reach when it is scaled.
        let near = (REACH >> (u32::BITS - site.scale.leading_zeros())) - 1;
        let below = if site.index_type == Type::I32 {
            near
        } else {
            0
        };

        let index = V::read(indices.add(first * size_of::<u32>()));
        let is_far = index.add(V::splat(below)).above(below + near);
        let offsets = index.mul(V::splat(site.scale)).add(V::splat(origin as u32));
        Some((offsets, is_far))
    }
}

/// Each method needs the processor to have `V`, and `values` to be the site's slots.
impl<V: Vector> Strip<V> {
    /// Where its lanes start in the slots.
    #[inline(always)]
    fn own_part<const SIZE: u32>(&self, values: [*mut u8; 2]) -> [*mut u8; 2] {
        values.map(|slot| slot.wrapping_add(self.first * SIZE.clamp(DWORD, 8) as usize))
    }

    #[inline(always)]
    unsafe fn gather<const SIZE: u32>(&self, values: [*mut u8; 2], is_signed: bool) -> Option<()> {
        // SAFETY: the caller's promises are those that these need.
        unsafe {
            let offsets = self.offsets.or_else(self.mask, V::splat(self.leader));
            match SIZE {
                8 | 16 => {
                    qwords::gather::<V, SIZE>(self.host, offsets, self.own_part::<SIZE>(values))
                }
                _ => {
                    let loaded = match SIZE {
                        DWORD => self.dwords(offsets, self.leader),
                        _ => self.narrow_cells(offsets, SIZE, is_signed)?,
                    };
                    loaded.write(values[0].add(self.first * size_of::<u32>()));
                }
            }
        }
        Some(())
    }

    /// The dwords at these offsets, all of which must be valid. `leader` is one of them.
    #[inline(always)]
    unsafe fn dwords(&self, offsets: V, leader: u32) -> V {
        // A window of two vectors starts at the last multiple of a vector before the leader. It holds
        // the lanes if they are equal, count up from the leader, or are a shuffle of an aligned block.
        let window = leader & !(V::BYTES - DWORD);
        let dwords_of_window = 2 * V::BYTES - DWORD;

        // SAFETY: the window is tested against the bounds, and the caller vouches for the offsets.
        unsafe {
            let within = offsets.sub(V::splat(window));
            if within.with_any_of(!dwords_of_window) == 0 && window + 2 * V::BYTES <= self.len {
                let from = self.host.add(window as usize);
                let table = [V::load(from), V::load(from.add(V::BYTES as usize))];
                return within.shr(V::splat(DWORD.ilog2())).pick(table);
            }

            let mut room = MaybeUninit::uninit();
            let offsets = spill(offsets, &mut room);
            let mut quads = no_quads();
            for (quad, offsets) in quads.iter_mut().zip(offsets.as_chunks().0) {
                *quad = device::load_dwords(self.host, offsets);
            }
            V::from_quads(quads)
        }
    }

    /// Loads the dword around each 8- or 16-bit cell, and cuts the cell out of it.
    #[inline(always)]
    unsafe fn narrow_cells(&self, offsets: V, size: u32, is_signed: bool) -> Option<V> {
        // SAFETY: the dwords are tested against the bounds before they are loaded.
        unsafe {
            // Aligned dwords may all lie in one window. But if a cell straddles two, as in a pixel of
            // three bytes, each dword starts at its cell.
            let straddles = offsets.and(V::splat(DWORD - 1)).above(DWORD - size) != 0;
            let kept_bits = if straddles { u32::MAX } else { !(DWORD - 1) };
            let around = offsets.and(V::splat(kept_bits));
            let before = offsets.sub(around);
            if around.above(self.len.checked_sub(DWORD)?) != 0 {
                return None;
            }
            let dwords = self.dwords(around, self.leader & kept_bits);

            // The cell goes to the top of its lane, and from there to the bottom.
            let spare_bits = V::splat(8 * (DWORD - size));
            let at_top = dwords.shl(spare_bits.sub(before.shl(V::splat(3))));
            Some(if is_signed {
                at_top.shr_signed(spare_bits)
            } else {
                at_top.shr(spare_bits)
            })
        }
    }

    /// Stores the active lanes in order, so that the last wins where they share an address.
    #[inline(always)]
    unsafe fn scatter<const SIZE: u32>(&self, values: [*mut u8; 2]) {
        let value_bytes = SIZE.clamp(DWORD, 8) as usize;

        // SAFETY: only active lanes are stored, each at the offset that was checked for it.
        unsafe {
            let values = self.own_part::<SIZE>(values);
            if SIZE >= 8 && self.mask == (1 << V::LANES) - 1 {
                return qwords::scatter::<V, SIZE>(self.host, self.offsets, values);
            }
            if SIZE == DWORD {
                let skipped = DWORD * self.mask.trailing_zeros();
                let steps = V::lane_numbers().shl(V::splat(DWORD.ilog2()));
                let if_adjacent = steps.add(V::splat(self.leader.wrapping_sub(skipped)));
                if self.offsets.sub(if_adjacent).with_any_of(u32::MAX) & self.mask == 0 {
                    let start = self.host.add(self.leader as usize);
                    let lane_0 = start.wrapping_sub(skipped as usize);
                    return V::read(values[0]).store_masked(lane_0, self.mask);
                }
            }

            let mut room = MaybeUninit::uninit();
            let offsets = spill(self.offsets, &mut room);
            let store = |lane: usize| {
                let to = self.host.add(offsets[lane % V::LANES] as usize);
                let value = |slot: usize| {
                    let from = values[slot].add(lane * value_bytes);
                    match value_bytes {
                        4 => from.cast::<u32>().read().into(),
                        _ => from.cast::<u64>().read(),
                    }
                };
                device::store(to, SIZE.min(8), value(0));
                if SIZE == 16 {
                    device::store(to.add(8), 8, value(1));
                }
            };

            // A loop of a known length is written out.
            if self.mask == (1 << V::LANES) - 1 {
                for lane in 0..V::LANES {
                    store(lane);
                }
            } else {
                for lane in lanes_of(self.mask.into()) {
                    store(lane as usize);
                }
            }
        }
    }
}
