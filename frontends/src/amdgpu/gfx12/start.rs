//! How a gfx12 wave starts: what its descriptor may ask for, and the first values of its registers.

use crate::amdgpu::instruction::{Code, TTMP0};
use crate::amdgpu::wave::WaveState;
use crate::amdgpu::{Descriptor, Field, Isa, KernelMetadata, Refusal, start};
use wavejit_ir::Query;

/// The registers that say where a wave is in the grid.
const WORKGROUP_Y_AND_Z: Code = TTMP0 + 7;
const WAVE_INFO: Code = TTMP0 + 8;
const WORKGROUP_X: Code = TTMP0 + 9;

/// Fields of [`WAVE_INFO`].
const WAVE_ID_SHIFT: i64 = 25;
const Y_AND_Z_ARE_VALID: i64 = 1 << 30;

/// Descriptor fields that must be 0.
const UNSUPPORTED_FIELDS: [Field; 5] = [
    Field::DynamicVgprs,
    Field::Exceptions,
    Field::SegmentBuffer,
    Field::FlatScratchInit,
    Field::KernargPreload,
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
    let resources = start::resources(Isa::Gfx12, descriptor, metadata);
    let wave = WaveState::new(&metadata.name, &resources, variable_mode);

    start::set_user_sgprs(&wave, descriptor);
    set_ids(&wave, descriptor);
    start::set_local_id(&wave, descriptor);
    wave
}

/// Sets the ids of the workgroup and the wave.
fn set_ids(wave: &WaveState, descriptor: &Descriptor) {
    let ir = &wave.ir;

    let mut y_and_z = ir.query(Query::WorkgroupId(1));
    if descriptor.get(Field::WorkgroupIdZ) != 0 {
        y_and_z = y_and_z & 0xffff | ir.query(Query::WorkgroupId(2)) << 16;
    }
    wave.set(WORKGROUP_Y_AND_Z, y_and_z, None);

    let wave_info = ir.query(Query::WaveId) << WAVE_ID_SHIFT | Y_AND_Z_ARE_VALID;
    wave.set(WAVE_INFO, wave_info, None);
    wave.set(WORKGROUP_X, ir.query(Query::WorkgroupId(0)), None);
}
