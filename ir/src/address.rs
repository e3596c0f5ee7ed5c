//! The layout of global addresses. Each allocation has its own window, which is wide enough that a
//! 32-bit index cannot reach the next allocation.

/// An address's window is its bits from here up.
pub const WINDOW_BITS: u32 = 36;
/// The largest allocation. The other half of a window catches negative indices into the next.
pub const MAX_ALLOCATION: u64 = 1 << (WINDOW_BITS - 1);
/// Where machine code's flat addresses reach group memory. No allocation lies here.
pub const GROUP_APERTURE: u64 = 1 << WINDOW_BITS;
/// Where machine code's flat addresses reach private memory. No allocation lies here.
pub const PRIVATE_APERTURE: u64 = 2 << WINDOW_BITS;
/// The launch's argument block, read-only.
pub const KERNARG: u64 = 3 << WINDOW_BITS;
/// The launch's 64-byte AQL dispatch packet, read-only.
pub const PACKET: u64 = 4 << WINDOW_BITS;
/// The 256 bytes that describe the launch's queue, read-only.
pub const QUEUE: u64 = 5 << WINDOW_BITS;
/// Where machine code finds the buffer for host calls. Nothing lies here, so that using it is a
/// fault of its own.
pub const HOST_CALLS: u64 = 6 << WINDOW_BITS;
/// The first window that holds allocations. (Window 0 holds an SFIR v1 arena, or nothing.)
pub const FIRST_WINDOW: usize = 8;
/// The windows whose addresses fit in 47 bits; see
/// [`Signature::short_addresses`](crate::Signature).
pub const LOW_WINDOWS: usize = 1 << (47 - WINDOW_BITS);
