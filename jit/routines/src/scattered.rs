//! Gathers and scatters: accesses in which each lane has an address of its own.
//!
//! The routine looks up the memory that the access aims at, and tries three ways in turn. Each
//! checks every address before it follows it, and looks at the active lanes alone.
//!
//! 1. `by_vector` serves a vector of lanes at a time. It finds out at run time when their addresses
//!    are equal, adjacent or close together, as most are that the compiler could not follow.
//! 2. `by_lane` serves any lanes that lie inside that memory.
//! 3. The site's `exact` path does whatever is left, and faults.
//!
//! A way that gives up may have served some lanes. The next starts again from the first, which
//! does no harm: a load or a store can be repeated.
//!
//! Nothing here uses the processor's own gathers. On Zen 4 one of 16 dwords takes twice as long as
//! loading them one by one, and on many Intel processors a microcode update has made them slow too.

mod by_lane;
mod by_vector;
mod qwords;
#[cfg(test)]
mod tests;

use crate::vector::{Vector, Ymm, Zmm};
use crate::{Entry, Extension, Memory, Place, Wave, Width};
use wavejit_ir::address::WINDOW_BITS;
use wavejit_ir::{Cell, Type};
use wavejit_memory::{HALF_WINDOW, SlotBounds, Window};

/// With up to this many active lanes, it is quicker to serve just those.
const FEW_LANES: u32 = 8;

/// One gather or scatter. Lane `i` is at `base + indices[i] * scale`, modulo 2^64, where `base` is
/// the routine's scalar.
///
/// # Safety
/// Whoever calls an entry with a site vouches for it: its slots lie in the wave's memory, each with
/// `lanes` values of the size given here; `memory` describes live memory; and the mask has no bit
/// past `lanes`.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// What the addresses count in.
    pub memory: Memory,
    /// The slot of the indices.
    pub indices: Place,
    /// A 32-bit index is extended as its type says. One of 64 bits needs a scale of 1.
    pub index_type: Type,
    /// From 1 to 2^16.
    pub scale: u32,
    /// What the kernel moves at a time. All lanes move one cell before any moves the next.
    pub cell: Cell,
    /// The bytes that each lane moves: one cell, or adjacent ones that make 8 or 16.
    pub size: u32,
    /// The slots of the values. Up to 4 bytes take a 32-bit slot, 8 a 64-bit one, and 16 two such.
    pub values: [Place; 2],
    /// The lanes in a slot: a multiple of those in a vector, up to 64.
    pub lanes: u32,
    /// Makes the access exactly.
    pub exact: Entry<Site>,
    /// What `exact` knows this access by.
    pub number: u32,
}

/// The bytes that an access may touch. The address `start + i` is at `host + i`, for `i < len`.
#[derive(Clone, Copy)]
struct Bounds {
    start: u64,
    len: u64,
    host: *mut u8,
}

/// One call of a routine.
#[derive(Clone, Copy)]
struct Job<'a> {
    site: &'a Site,
    wave: Wave,
    base: u64,
    /// Not empty.
    mask: u64,
    bounds: Bounds,
}

impl Site {
    /// The routine for this access.
    pub fn entry(&self, extension: Extension, writes: bool) -> Entry<Self> {
        macro_rules! entry {
            ($wide:literal, $size:literal) => {
                match (writes, self.index_type.bits() == 64) {
                    (false, false) => start::<$wide, $size, false, false>,
                    (false, true) => start::<$wide, $size, false, true>,
                    (true, false) => start::<$wide, $size, true, false>,
                    (true, true) => start::<$wide, $size, true, true>,
                }
            };
            ($wide:literal) => {
                match self.size {
                    1 => entry!($wide, 1),
                    2 => entry!($wide, 2),
                    4 => entry!($wide, 4),
                    8 => entry!($wide, 8),
                    16 => entry!($wide, 16),
                    size => panic!("no routine moves {size} bytes"),
                }
            };
        }

        match extension.width() {
            Width::Avx2 => entry!(false),
            Width::Avx512 => entry!(true),
        }
    }

    #[inline(always)]
    fn prefetches(&self) -> bool {
        matches!(
            self.memory,
            Memory::Global {
                prefetches: true,
                ..
            }
        )
    }

    /// One lane's address. The lane must be below `lanes`.
    #[inline(always)]
    unsafe fn address<const LONG: bool>(&self, wave: Wave, base: u64, lane: u32) -> u64 {
        let indices = self.indices.of(wave);
        if LONG {
            // SAFETY: the slot has a 64-bit index for each lane.
            return base.wrapping_add(unsafe { indices.cast::<u64>().add(lane as usize).read() });
        }

        // SAFETY: the slot has a 32-bit index for each lane.
        let bits = unsafe { indices.cast::<u32>().add(lane as usize).read() };
        let index = match self.index_type {
            Type::I32 => bits as i32 as u64,
            _ => bits.into(),
        };
        base.wrapping_add(index.wrapping_mul(self.scale.into()))
    }

    /// The bounds of the memory that the first active lane aims at. A wrong guess of the buffer only
    /// leaves the access to the exact path.
    #[inline(always)]
    unsafe fn bounds<const LONG: bool>(
        &self,
        wave: Wave,
        base: u64,
        mask: u64,
        writes: bool,
    ) -> Bounds {
        let (windows, last_window) = match self.memory {
            Memory::Global {
                windows,
                last_window,
                ..
            } => (windows as usize, last_window as usize),
            Memory::Context { offset, len } => {
                return Bounds {
                    start: 0,
                    len: len.into(),
                    host: wave.context.wrapping_add(offset as usize),
                };
            }
        };

        // A 32-bit index does not lead far from the base, which is known sooner.
        let mut example = base;
        if LONG {
            // SAFETY: the mask is not empty, and has no bit past the lanes.
            example = unsafe { self.address::<LONG>(wave, base, mask.trailing_zeros()) };
        }

        // These are the steps of `Snapshot::aim`. The last window stands for all later ones.
        let shifted = example.wrapping_add(HALF_WINDOW);
        // SAFETY: the context holds the launch's table, and the index into it is clamped. A window
        // has 2^(WINDOW_BITS - slot_bits) slots, so the index into those is in range too.
        let slot = unsafe {
            let table = wave.context.add(windows).cast::<usize>().read();
            let last = wave.context.add(last_window).cast::<u64>().read();
            let number = (shifted >> WINDOW_BITS).min(last) as usize;
            let window = &*std::ptr::with_exposed_provenance::<Window>(table).add(number);

            let index = (shifted & ((1 << WINDOW_BITS) - 1)) >> window.slot_bits;
            let slots = std::ptr::with_exposed_provenance::<SlotBounds>(window.slots as usize);
            &*slots.add(index as usize)
        };

        // A code object's image starts with bytes that may only be read.
        let (start, len, host) = if writes {
            (slot.writable_start, slot.writable, slot.writable_host)
        } else {
            (slot.start, slot.readable, slot.host)
        };
        let host = std::ptr::with_exposed_provenance_mut(host as usize);
        Bounds { start, len, host }
    }
}

// Each routine is compiled for the bytes that a lane moves, for their direction, and for whether the
// indices are `LONG`: of 64 bits. `WIDE` ones use AVX-512.

/// Chooses the first way. It saves no register, so that a few lanes do not pay for many.
#[target_feature(enable = "popcnt")]
unsafe extern "C" fn start<
    const WIDE: bool,
    const SIZE: u32,
    const WRITES: bool,
    const LONG: bool,
>(
    site: &Site,
    wave: Wave,
    base: u64,
    mask: u64,
) -> bool {
    // SAFETY: the caller vouches for the site, and an `Extension` chose this entry.
    unsafe {
        match mask.count_ones() {
            0 => false,
            1..=FEW_LANES => by_lane::serve::<SIZE, WRITES, LONG>(site, wave, base, mask),
            _ if WIDE => with_avx512::<SIZE, WRITES, LONG>(site, wave, base, mask),
            _ => with_avx2::<SIZE, WRITES, LONG>(site, wave, base, mask),
        }
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
unsafe extern "C" fn with_avx2<const SIZE: u32, const WRITES: bool, const LONG: bool>(
    site: &Site,
    wave: Wave,
    base: u64,
    mask: u64,
) -> bool {
    // SAFETY: the caller vouches for the site and for the processor.
    unsafe { serve::<Ymm, SIZE, WRITES, LONG>(site, wave, base, mask) }
}

#[inline(never)]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
unsafe extern "C" fn with_avx512<const SIZE: u32, const WRITES: bool, const LONG: bool>(
    site: &Site,
    wave: Wave,
    base: u64,
    mask: u64,
) -> bool {
    // SAFETY: the caller vouches for the site and for the processor.
    unsafe { serve::<Zmm, SIZE, WRITES, LONG>(site, wave, base, mask) }
}

/// The mask is not empty.
#[inline(always)]
unsafe fn serve<V: Vector, const SIZE: u32, const WRITES: bool, const LONG: bool>(
    site: &Site,
    wave: Wave,
    base: u64,
    mask: u64,
) -> bool {
    // SAFETY: the caller vouches for the site and for the processor.
    unsafe {
        let job = Job {
            site,
            wave,
            base,
            mask,
            bounds: site.bounds::<LONG>(wave, base, mask, WRITES),
        };
        if by_vector::serve::<V, SIZE, WRITES, LONG>(job).is_some() {
            return false;
        }
        by_lane::serve::<SIZE, WRITES, LONG>(site, wave, base, mask)
    }
}

/// The lanes of a mask, in order.
#[inline(always)]
fn lanes_of(mut mask: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(lane)
    })
}
