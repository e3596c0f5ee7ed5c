//! How a gfx11 wave starts: what its descriptor may ask for, and the first values of its registers.

use crate::amdgpu::wave::WaveState;
use crate::amdgpu::{Descriptor, Field, Isa, KernelMetadata, Refusal, start};

/// Descriptor fields that must be 0. The hardware finds scratch by itself, as gfx12 does.
const UNSUPPORTED_FIELDS: [Field; 5] = [
    Field::Exceptions,
    Field::SegmentBuffer,
    Field::FlatScratchInit,
    Field::KernargPreload,
    Field::WorkgroupInfo,
];

/// Refuses a descriptor that contradicts the metadata, or asks for what is not supported.
pub fn check_descriptor(descriptor: &Descriptor, metadata: &KernelMetadata) -> Result<(), Refusal> {
    start::check_lanes(descriptor, metadata)?;
    start::check_unset(descriptor, &UNSUPPORTED_FIELDS)
}

/// The state in which a kernel starts. [`WaveState::new`] explains `variable_mode`.
pub fn start_wave(
    descriptor: &Descriptor,
    metadata: &KernelMetadata,
    variable_mode: i64,
) -> WaveState {
    let resources = start::resources(Isa::Gfx11, descriptor, metadata);
    let wave = WaveState::new(&metadata.name, &resources, variable_mode);

    start::set_user_sgprs(&wave, descriptor);
    start::set_workgroup_ids(&wave, descriptor);
    start::set_local_id(&wave, descriptor);
    wave
}
