//! How the device's address space is cut up.
//!
//! Addresses are cut into *windows* of 2³⁶ bytes, and each window into *slots* of one size. A slot
//! holds at most one buffer, which starts at the slot's centre or after it. So an access that misses
//! its buffer by less than half a slot, in either direction, still aims at that buffer and at no
//! other.
//!
//! Windows are centred on multiples of 2³⁶, and most are a single slot:
//!
//! ```text
//!          window 8: one slot              window 1280: sixteen slots
//!   ├───────────────┬──────────────┤  …  ├──┬──┼──┬──┼──┬──┼─ … ─┼──┬──┤
//!                   ▲ 8 << 36               ▲     ▲     ▲           ▲
//!                   the buffer              each buffer
//! ```

use std::ops::Range;
use wavejit_ir::address::WINDOW_BITS;

/// Adding this to an address moves the start of its window to a multiple of 2³⁶.
pub const HALF_WINDOW: u64 = 1 << (WINDOW_BITS - 1);

/// A slot's successive buffers start at multiples of this fraction of its size.
const STEPS_PER_SLOT: u64 = 512;

/// The number of the window that holds `address`.
#[inline]
pub(crate) fn window_of(address: u64) -> usize {
    (address.wrapping_add(HALF_WINDOW) >> WINDOW_BITS) as usize
}

/// The centre of the window that holds `address`.
pub fn window_centre(address: u64) -> u64 {
    (window_of(address) as u64) << WINDOW_BITS
}

/// The addresses of a window other than the first.
pub(crate) fn window_addresses(window: usize) -> Range<u64> {
    let centre = (window as u64) << WINDOW_BITS;
    centre - HALF_WINDOW..centre + HALF_WINDOW
}

/// The place of one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub window: usize,
    /// Its position among the window's slots.
    pub index: usize,
    /// The logarithm of its size.
    pub bits: u32,
}

impl Slot {
    /// The slot that holds `address`, if its window is cut into slots of 2^`bits` bytes.
    #[inline]
    pub fn of(address: u64, bits: u32) -> Self {
        let within_window = address.wrapping_add(HALF_WINDOW) % (1 << WINDOW_BITS);
        Self {
            window: window_of(address),
            index: (within_window >> bits) as usize,
            bits,
        }
    }

    /// How many slots of 2^`bits` bytes a window has.
    pub fn per_window(bits: u32) -> usize {
        1 << (WINDOW_BITS - bits)
    }

    /// The largest buffer that a slot of 2^`bits` bytes holds.
    pub fn capacity(bits: u32) -> u64 {
        1 << (bits - 1)
    }

    /// Where its first buffer starts.
    pub fn centre(self) -> u64 {
        let window_centre = (self.window as u64) << WINDOW_BITS;
        let from_window_start = ((self.index as u64) << self.bits) + Self::capacity(self.bits);
        window_centre + from_window_start - HALF_WINDOW
    }

    /// Whether a buffer of `len` bytes may lie at `start`.
    pub fn holds(self, start: u64, len: u64) -> bool {
        let end = self.centre() + Self::capacity(self.bits);
        (self.centre()..end).contains(&start) && len <= end - start
    }

    fn step(self) -> u64 {
        (1 << self.bits) / STEPS_PER_SLOT
    }

    /// Where the buffer after one that ended at `end` starts, so that stale pointers miss it.
    pub fn start_after(self, end: u64) -> u64 {
        (end + self.step() / 2).next_multiple_of(self.step())
    }

    /// Whether `address` is more likely meant for an earlier buffer than for the one at `start`.
    pub fn is_of_earlier_buffer(self, address: u64, start: u64) -> bool {
        let margin = self.step() / 4;
        start - self.centre() >= self.step()
            && (self.centre() - margin..start - margin).contains(&address)
    }
}
