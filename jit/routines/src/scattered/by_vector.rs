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

use super::{Job, lanes_of};
use crate::vector::{MAX_LANES, Vector, device};
use std::arch::x86_64::{__m128i, _mm_setzero_si128};
use std::mem::MaybeUninit;
use wavejit_ir::{Cell, Type};

const REACH: u32 = 1 << 30;

/// Only this many bytes of a buffer are served here.
const MAX_LEN: u64 = 1 << 31;

const DWORD: u32 = 4;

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

    // SAFETY: the mask is not empty, and has no bit past the lanes.
    let leader_in = |lane| unsafe { site.address::<LONG>(wave, origin, lane) } as u32;
    let wave_leader = leader_in(job.mask.trailing_zeros());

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
                leader: leader_in(lane),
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
    #[inline(always)]
    unsafe fn gather<const SIZE: u32>(&self, values: [*mut u8; 2], is_signed: bool) -> Option<()> {
        // SAFETY: the caller's promises are those that these need.
        unsafe {
            let offsets = self.offsets.or_else(self.mask, V::splat(self.leader));
            match SIZE {
                8 | 16 => self.gather_qwords::<SIZE>(offsets, values),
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
            for (quad, &offsets) in quads.iter_mut().zip(offsets.as_chunks().0) {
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
            let around = offsets.and(V::splat(!(DWORD - 1)));
            let before = offsets.and(V::splat(DWORD - 1));
            if around.above(self.len.checked_sub(DWORD)?) | before.above(DWORD - size) != 0 {
                return None;
            }
            let dwords = self.dwords(around, self.leader & !(DWORD - 1));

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

    /// Loads one or two qwords for each lane. Every offset must be valid.
    #[inline(always)]
    unsafe fn gather_qwords<const SIZE: u32>(&self, offsets: V, values: [*mut u8; 2]) {
        // SAFETY: the caller vouches for `SIZE` bytes at each offset, and for the slots.
        unsafe {
            let mut room = MaybeUninit::uninit();
            let offsets = spill(offsets, &mut room);

            // A vector holds the qwords of half the lanes.
            for (half, offsets) in offsets.chunks(V::LANES / 2).enumerate() {
                let position = (self.first + half * V::LANES / 2) * size_of::<u64>();
                let pairs = offsets.as_chunks::<2>().0;

                let (mut even, mut odd) = (no_quads(), no_quads());
                if SIZE == 8 {
                    for (quad, &pair) in even.iter_mut().zip(pairs) {
                        *quad = device::load_qwords(self.host, pair);
                    }
                    V::from_quads(even).write(values[0].add(position));
                    continue;
                }

                for (number, pair) in pairs.iter().enumerate() {
                    even[number] = device::load_quad(self.host, pair[0]);
                    odd[number] = device::load_quad(self.host, pair[1]);
                }
                let [firsts, seconds] = V::from_quads(even).unzip_qwords(V::from_quads(odd));
                firsts.write(values[0].add(position));
                seconds.write(values[1].add(position));
            }
        }
    }

    /// Stores the active lanes in order, so that the last wins where they share an address.
    #[inline(always)]
    unsafe fn scatter<const SIZE: u32>(&self, values: [*mut u8; 2]) {
        let value_bytes = SIZE.clamp(DWORD, 8) as usize;

        // SAFETY: only active lanes are stored, each at the offset that was checked for it.
        unsafe {
            let values = values.map(|slot| slot.add(self.first * value_bytes));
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
                (0..V::LANES).for_each(store);
            } else {
                lanes_of(self.mask.into()).for_each(|lane| store(lane as usize));
            }
        }
    }
}

#[inline(always)]
fn no_quads() -> [__m128i; 4] {
    // SAFETY: every x86-64 processor has SSE2.
    [unsafe { _mm_setzero_si128() }; 4]
}

/// A vector's lanes in memory, from where they are loaded more cheaply than they are extracted.
#[repr(align(64))]
struct Spilled {
    _lanes: [u32; MAX_LANES],
}

#[inline(always)]
unsafe fn spill<V: Vector>(vector: V, room: &mut MaybeUninit<Spilled>) -> &[u32] {
    // SAFETY: there is room for any vector, and the caller vouches for the processor.
    unsafe { vector.write(room.as_mut_ptr().cast()) };

    // Otherwise the compiler would see through the memory, and extract after all.
    std::hint::black_box(&mut *room);

    // SAFETY: this many lanes have just been written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), V::LANES) }
}
