//! The bytes of an AQL dispatch packet and of the queue that holds it, as machine code reads them.

use wavejit_ir::Geometry;
use wavejit_ir::address::{GROUP_APERTURE, PRIVATE_APERTURE};

const KERNEL_DISPATCH: u16 = 2;
const BARRIER_BIT: u16 = 1 << 8;
const SYSTEM_SCOPE: u16 = 2;

/// A kernel dispatch with the barrier bit, fences of system scope and no completion signal.
pub(crate) struct DispatchPacket {
    pub geometry: Geometry,
    /// Per work-item.
    pub private_bytes: u32,
    /// Per workgroup, fixed and dynamic together.
    pub group_bytes: u32,
    pub kernel_object: u64,
    pub kernarg: u64,
}

impl DispatchPacket {
    pub fn encode(&self) -> [u8; 64] {
        let header = KERNEL_DISPATCH | BARRIER_BIT | SYSTEM_SCOPE << 9 | SYSTEM_SCOPE << 11;
        let mut bytes = [0; 64];
        put(&mut bytes, 0, 2, header.into());
        put(&mut bytes, 2, 2, self.geometry.dimensions.into());
        for d in 0..3 {
            put(&mut bytes, 4 + 2 * d, 2, self.geometry.workgroup[d].into());
            put(&mut bytes, 12 + 4 * d, 4, self.geometry.grid[d].into());
        }
        put(&mut bytes, 24, 4, self.private_bytes.into());
        put(&mut bytes, 28, 4, self.group_bytes.into());
        put(&mut bytes, 32, 8, self.kernel_object);
        put(&mut bytes, 40, 8, self.kernarg);
        bytes
    }
}

/// The `amd_queue_t` of a direct launch: it has no ring, and tells where the apertures are.
pub(crate) static DIRECT_QUEUE: [u8; 256] = {
    const DISPATCHES_KERNELS: u64 = 1;
    let mut bytes = [0; 256];
    put(&mut bytes, 4, 4, DISPATCHES_KERNELS);
    put(&mut bytes, 64, 4, GROUP_APERTURE >> 32);
    put(&mut bytes, 68, 4, PRIVATE_APERTURE >> 32);
    bytes
};

/// Writes the low `size` bytes of `value`, little-endian.
pub(crate) const fn put(bytes: &mut [u8], offset: usize, size: usize, value: u64) {
    let field = bytes.split_at_mut(offset).1.split_at_mut(size).0;
    field.copy_from_slice(value.to_le_bytes().split_at(size).0);
}
