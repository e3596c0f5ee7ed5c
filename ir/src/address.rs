//! The layout of global addresses: the size of a window, and the windows that have a fixed use.
//! `memory/src/slot.rs` says how allocations lie in the others.

/// The logarithm of a window's size. Windows are centred on the multiples of that size.
pub const WINDOW_BITS: u32 = 36;
/// The largest allocation. It starts at a window's centre, and the half before it catches negative
/// indices.
pub const MAX_ALLOCATION: u64 = 1 << (WINDOW_BITS - 1);
/// Where machine code's flat addresses reach group memory. No allocation lies here.
pub const GROUP_APERTURE: u64 = 1 << WINDOW_BITS;
/// Where machine code's flat addresses reach private memory. No allocation lies here.
pub const PRIVATE_APERTURE: u64 = 2 << WINDOW_BITS;
/// The launch's argument block, read-only.
pub const KERNARG: u64 = 3 << WINDOW_BITS;
/// The launch's 64-byte AQL dispatch packet, read-only.
pub const PACKET: u64 = 4 << WINDOW_BITS;

/// Where the workgroup's size starts in the [`PACKET`]: a little-endian `u16` for each dimension.
pub const PACKET_WORKGROUP_SIZE: usize = 4;

/// The packet's byte at `offset`, if that is part of the workgroup's size.
pub fn packet_workgroup_size_byte(workgroup: [u32; 3], offset: u64) -> Option<u8> {
    let offset = usize::try_from(offset).ok()?;
    let position = offset.checked_sub(PACKET_WORKGROUP_SIZE)?;
    let size = workgroup.get(position / size_of::<u16>())?;
    Some(size.to_le_bytes()[position % size_of::<u16>()])
}

/// The 256 bytes that describe the launch's queue, read-only.
pub const QUEUE: u64 = 5 << WINDOW_BITS;
/// The windows of the launch's own bytes: [`KERNARG`], [`PACKET`] and [`QUEUE`]. Those are written and
/// cannot change, and any other access here faults.
pub const LAUNCH_WINDOWS: std::ops::Range<u64> = KERNARG - MAX_ALLOCATION..QUEUE + MAX_ALLOCATION;
/// Where machine code finds the buffer for host calls. This window holds no allocation: the host
/// serves each access to it.
pub const HOST_CALLS: u64 = 6 << WINDOW_BITS;
/// In that window, where a failed assertion leaves its arguments.
pub const ASSERTIONS: u64 = HOST_CALLS + (1 << 29);
/// In that window, the state of the device heap's allocator.
pub const HEAP: u64 = HOST_CALLS + (1 << 30);
/// In that window, where the heap's blocks start. Only ROCm's library uses what lies before.
pub const HEAP_BLOCKS: u64 = HOST_CALLS + (1 << 31);
/// The first window that holds allocations. (Window 0 holds an SFIR v1 arena, or nothing.)
pub const FIRST_WINDOW: usize = 8;
/// The windows whose addresses fit in 47 bits; see
/// [`Signature::short_addresses`](crate::Signature).
pub const LOW_WINDOWS: usize = 1 << (47 - WINDOW_BITS);
