//! gfx90a's scratch, which buffer instructions reach through a resource that the wave starts with.
//!
//! That resource interleaves the dwords of the wave's 64 lanes. The scalar offset is added outside
//! the interleaving, so the stack pointer counts 64 for each byte of a lane:
//!
//! ```text
//! buffer_load_dword v0, v1, s[0:3], s32 offen offset:8      private[s32 / 64 + v1 + 8]
//! ```

use super::resource::{ADDS_LANE, INTERLEAVED_AT, SWIZZLED_ON_GFX9};
use crate::amdgpu::instruction::Code;
use crate::amdgpu::meanings::control::unsupported_if;
use crate::amdgpu::wave::{Expr, WaveState};
use wavejit_ir::address::PRIVATE_APERTURE;

/// The first values of the resource's four SGPRs.
pub const SCRATCH_RESOURCE: [u32; 4] = [
    PRIVATE_APERTURE as u32,
    (PRIVATE_APERTURE >> 32) as u32 | SWIZZLED_ON_GFX9 as u32,
    u32::MAX,
    (ADDS_LANE | 3 << INTERLEAVED_AT) as u32,
];

/// The offset in each lane's scratch that a scalar offset stands for.
pub fn per_lane(scalar_offset: Expr) -> Expr {
    scalar_offset >> 6
}

/// Faults unless the SGPRs from `first` on hold [`SCRATCH_RESOURCE`].
pub fn expect_resource(wave: &WaveState, first: Code) {
    let difference = |n: Code| wave.dword(first + n) ^ i64::from(SCRATCH_RESOURCE[usize::from(n)]);
    unsupported_if(
        (difference(0) | difference(1) | difference(3)).ne(0),
        "the SGPRs that the calling convention keeps for the scratch resource hold something else",
    );
}
