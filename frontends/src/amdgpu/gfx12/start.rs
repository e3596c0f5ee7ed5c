//! How a gfx12 wave starts: what its descriptor may ask for, and the first values of its registers.

use crate::amdgpu::instruction::{Code, TTMP0, V0};
use crate::amdgpu::wave::{Resources, WaveState, mode};
use crate::amdgpu::{Descriptor, Field, Isa, KernelMetadata, Refusal};
use wavejit_ir::address::{KERNARG, PACKET, QUEUE};
use wavejit_ir::limits::DEFAULT_STACK_BYTES;
use wavejit_ir::{Query, Type};

/// Where the descriptor's first register holds the low byte of MODE: rounding and denormals.
const FLOAT_MODE_SHIFT: u32 = 12;

/// The registers that say where a wave is in the grid.
const WORKGROUP_Y_AND_Z: Code = TTMP0 + 7;
const WAVE_INFO: Code = TTMP0 + 8;
const WORKGROUP_X: Code = TTMP0 + 9;

/// Fields of [`WAVE_INFO`].
const WAVE_ID_SHIFT: i64 = 25;
const Y_AND_Z_ARE_VALID: i64 = 1 << 30;

/// The bits of v0 that each axis of the local id takes.
const LOCAL_ID_BITS: i64 = 10;

/// Descriptor fields that must be 0, and what a kernel asks for with each.
const UNSUPPORTED_FIELDS: [(Field, &str); 5] = [
    (Field::DynamicVgprs, "dynamic VGPRs"),
    (Field::Exceptions, "traps on arithmetic exceptions"),
    (Field::SegmentBuffer, "a scratch resource in SGPRs"),
    (Field::FlatScratchInit, "a scratch address in SGPRs"),
    (Field::KernargPreload, "preloaded arguments"),
];

/// Refuses a descriptor that contradicts the metadata, or asks for what is not supported.
pub fn check_descriptor(descriptor: &Descriptor, metadata: &KernelMetadata) -> Result<(), Refusal> {
    let lanes = if descriptor.get(Field::Wave32) != 0 {
        32
    } else {
        64
    };
    let stated = metadata.wavefront_size;
    if lanes != stated {
        return Err(format!(
            "its descriptor asks for waves of {lanes}, and its metadata for {stated}"
        ));
    }

    for (field, what) in UNSUPPORTED_FIELDS {
        if descriptor.get(field) != 0 {
            let name = field.name();
            return Err(format!(
                "its descriptor asks for {what} (`{name}`), which is not supported"
            ));
        }
    }
    Ok(())
}

/// The state in which a kernel starts. [`WaveState::new`] explains `variable_mode`.
pub fn start_wave(
    descriptor: &Descriptor,
    metadata: &KernelMetadata,
    variable_mode: i64,
) -> WaveState {
    let resources = resources(descriptor, metadata);
    let wave = WaveState::new(&metadata.name, &resources, variable_mode);

    set_user_sgprs(&wave, descriptor);
    set_ids(&wave, descriptor);
    wave
}

fn resources(descriptor: &Descriptor, metadata: &KernelMetadata) -> Resources {
    const MAX_VGPRS: Code = 256;

    let lanes = metadata.wavefront_size;
    let vgprs_per_block = if lanes == 32 { 8 } else { 4 };
    let blocks = descriptor.get(Field::VgprBlocks) as Code + 1;

    let mut private_bytes = descriptor.get(Field::PrivateBytes);
    if metadata.uses_dynamic_stack {
        private_bytes = private_bytes.saturating_add(DEFAULT_STACK_BYTES);
    }

    let mut mode = descriptor.get(Field::Rsrc1) >> FLOAT_MODE_SHIFT & 0xff;
    if descriptor.get(Field::HalfOverflow) != 0 {
        mode |= mode::SATURATES as u32;
    }

    let group_bytes = descriptor.get(Field::GroupBytes);
    Resources {
        isa: Isa::Gfx12,
        lanes,
        vgprs: (vgprs_per_block * blocks).min(MAX_VGPRS),
        group_bytes: group_bytes.max(metadata.group_segment_fixed_size),
        private_bytes,
        mode,
    }
}

/// The values that the descriptor asks for fill the SGPRs from s0 on, in this order.
fn set_user_sgprs(wave: &WaveState, descriptor: &Descriptor) {
    let wide = |bits| wave.ir.constant(Type::U64, bits);
    let values = [
        (Field::DispatchPointer, wide(PACKET)),
        (Field::QueuePointer, wide(QUEUE)),
        (Field::KernargPointer, wide(KERNARG)),
        (Field::DispatchId, wide(0)),
        (Field::PrivateSize, wave.ir.u32(wave.private_bytes)),
    ];

    let mut next = 0;
    for (field, value) in values {
        if descriptor.get(field) != 0 {
            wave.set(next, value, None);
            next += value.bits() as Code / 32;
        }
    }
}

/// Sets the ids of the workgroup, the wave and the work-item.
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

    let last_axis = descriptor.get(Field::WorkItemIds).min(2) as u8;
    let mut local_id = ir.query(Query::LocalId(0));
    for axis in 1..=last_axis {
        local_id = local_id | ir.query(Query::LocalId(axis)) << (LOCAL_ID_BITS * i64::from(axis));
    }
    wave.set(V0, local_id, None);
}
