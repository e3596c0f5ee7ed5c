//! Moves 8 or 16 bytes for each lane of a vector.
//!
//! A *group* is the lanes whose elements would fill one vector. Often the elements of each group are
//! adjacent, though the groups are not, as in the rows of a tile or the pairs of a sorting network.
//! Each group then moves at once.
//!
//! # Safety
//! Both functions need a processor with `V`, and `SIZE` bytes at each offset from `host`. The
//! offsets are below 2^31. `values` are these lanes' qwords, in one slot or two.

use crate::vector::{Vector, device, no_quads, spill};
use std::arch::x86_64::__m128i;
use std::mem::MaybeUninit;

const QWORD: usize = 8;

/// Whether the elements of each group are adjacent.
#[inline(always)]
unsafe fn is_in_groups<V: Vector, const SIZE: u32>(offsets: V) -> bool {
    let group = V::BYTES / SIZE;

    // SAFETY: the caller vouches for the processor.
    unsafe {
        let firsts = V::from_fn(|lane| lane - lane % group).pick([offsets; 2]);
        let if_adjacent = firsts.add(V::from_fn(|lane| lane % group * SIZE));
        offsets.sub(if_adjacent).with_any_of(u32::MAX) == 0
    }
}

/// The first qwords of the 16-byte elements in two vectors, and the second ones.
#[inline(always)]
unsafe fn unzip<V: Vector>(elements: [V; 2]) -> [V; 2] {
    // SAFETY: the caller vouches for the processor.
    unsafe {
        [
            V::from_fn(|dword| dword / 2 * 4 + dword % 2).pick(elements),
            V::from_fn(|dword| dword / 2 * 4 + dword % 2 + 2).pick(elements),
        ]
    }
}

/// The inverse of [`unzip`].
#[inline(always)]
unsafe fn zip<V: Vector>(qwords: [V; 2]) -> [V; 2] {
    let lanes = V::LANES as u32;
    let source = |dword: u32| dword / 2 % 2 * lanes + dword / 4 * 2 + dword % 2;

    // SAFETY: the caller vouches for the processor.
    unsafe {
        [
            V::from_fn(source).pick(qwords),
            V::from_fn(|dword| source(lanes + dword)).pick(qwords),
        ]
    }
}

#[inline(always)]
pub(super) unsafe fn gather<V: Vector, const SIZE: u32>(
    host: *const u8,
    offsets: V,
    values: [*mut u8; 2],
) {
    // SAFETY: see the top of this file. The bytes of a group are those of its lanes.
    unsafe {
        let is_in_groups = is_in_groups::<V, SIZE>(offsets);
        let mut room = MaybeUninit::uninit();
        let offsets = spill(offsets, &mut room);

        // A vector holds the qwords of half the lanes.
        for (half, offsets) in offsets.chunks(V::LANES / 2).enumerate() {
            let group_of = |lane: usize| host.add(offsets[lane] as usize);
            let qwords = match (is_in_groups, SIZE) {
                (true, 8) => [V::load(group_of(0)); 2],
                (true, _) => unzip([V::load(group_of(0)), V::load(group_of(V::LANES / 4))]),
                (false, _) => load_each::<V, SIZE>(host, offsets),
            };

            let position = half * V::BYTES as usize;
            qwords[0].write(values[0].add(position));
            if SIZE == 16 {
                qwords[1].write(values[1].add(position));
            }
        }
    }
}

/// For half the lanes of a vector, the first qwords and the last.
#[inline(always)]
unsafe fn load_each<V: Vector, const SIZE: u32>(host: *const u8, offsets: &[u32]) -> [V; 2] {
    let pairs = offsets.as_chunks::<2>().0;
    let (mut even, mut odd) = (no_quads(), no_quads());

    // SAFETY: the caller vouches for `SIZE` bytes at each offset.
    unsafe {
        if SIZE == 8 {
            for (quad, &pair) in even.iter_mut().zip(pairs) {
                *quad = device::load_qwords(host, pair);
            }
            return [V::from_quads(even); 2];
        }

        for (number, pair) in pairs.iter().enumerate() {
            even[number] = device::load_quad(host, pair[0]);
            odd[number] = device::load_quad(host, pair[1]);
        }
        V::from_quads(even).unzip_qwords(V::from_quads(odd))
    }
}

/// Stores all the lanes in order, so that the last wins where they share an address.
#[inline(always)]
pub(super) unsafe fn scatter<V: Vector, const SIZE: u32>(
    host: *mut u8,
    offsets: V,
    values: [*mut u8; 2],
) {
    // SAFETY: see the top of this file. The bytes of a group are those of its lanes.
    unsafe {
        let is_in_groups = is_in_groups::<V, SIZE>(offsets);
        let mut room = MaybeUninit::uninit();
        let offsets = spill(offsets, &mut room);

        for (half, offsets) in offsets.chunks(V::LANES / 2).enumerate() {
            let position = half * V::BYTES as usize;
            let (firsts, seconds) = (values[0].add(position), values[1].add(position));

            if SIZE == 16 {
                let groups = zip([V::read(firsts), V::read(seconds)]);
                for (group, offsets) in groups.into_iter().zip(offsets.chunks(V::LANES / 4)) {
                    if is_in_groups {
                        group.store(host.add(offsets[0] as usize));
                    } else {
                        store_each(host, offsets, group);
                    }
                }
            } else if is_in_groups {
                V::read(firsts).store(host.add(offsets[0] as usize));
            } else {
                for (lane, &offset) in offsets.iter().enumerate() {
                    let bits = firsts.add(lane * QWORD).cast::<u64>().read();
                    device::store(host.add(offset as usize), SIZE, bits);
                }
            }
        }
    }
}

/// Stores each 16 bytes of a vector at an offset of their own.
#[inline(always)]
unsafe fn store_each<V: Vector>(host: *mut u8, offsets: &[u32], group: V) {
    let mut quads: [__m128i; 4] = no_quads();

    // SAFETY: the array has room for any vector, and the caller vouches for the offsets.
    unsafe {
        group.write(quads.as_mut_ptr().cast());
        for (&offset, quad) in offsets.iter().zip(quads) {
            device::store_quad(host, offset, quad);
        }
    }
}
