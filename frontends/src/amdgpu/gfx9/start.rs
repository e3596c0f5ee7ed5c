//! How a gfx9 wave starts: what its descriptor may ask for, and the first values of its registers.

use crate::amdgpu::instruction::Code;
use crate::amdgpu::wave::{Resources, WaveState};
use crate::amdgpu::{Descriptor, Field, Isa, KernelMetadata, Refusal, start};
use wavejit_ir::address::KERNARG;
use wavejit_ir::{Access, Cell, Space, Type};

/// A kernel's registers are one file, with the AGPRs from a multiple of this on.
const ACCUM_OFFSET_UNIT: Code = 4;

/// Refuses a descriptor that contradicts the metadata, or asks for what is not supported.
pub fn check_descriptor(
    isa: Isa,
    descriptor: &Descriptor,
    metadata: &KernelMetadata,
) -> Result<(), Refusal> {
    if descriptor.get(Field::Wave32) != 0 {
        let name = isa.name();
        return Err(format!(
            "its descriptor asks for waves of 32, and {name} has only waves of 64"
        ));
    }
    start::check_lanes(descriptor, metadata)?;
    start::check_unset(descriptor, &[Field::Exceptions, Field::WorkgroupInfo])?;

    // gfx942 sets scratch up by itself.
    if isa == Isa::Gfx942 {
        start::check_unset(descriptor, &[Field::SegmentBuffer, Field::FlatScratchInit])?;
    }

    let preloaded = descriptor.get(Field::PreloadLength);
    let needed = u32::from(start::user_sgprs(descriptor)) + preloaded;
    let stated = descriptor.get(Field::UserSgprs);
    if needed > stated {
        return Err(format!(
            "its descriptor asks for values in {needed} user SGPRs, and states that it has {stated}"
        ));
    }
    Ok(())
}

/// The state in which a kernel starts. [`WaveState::new`] explains `variable_mode`.
pub fn start_wave(
    isa: Isa,
    descriptor: &Descriptor,
    metadata: &KernelMetadata,
    variable_mode: i64,
) -> WaveState {
    let resources = Resources {
        vgprs: ACCUM_OFFSET_UNIT * (descriptor.get(Field::AccumOffset) as Code + 1),
        ..start::resources(isa, descriptor, metadata)
    };
    let wave = WaveState::new(&metadata.name, &resources, variable_mode);

    start::set_user_sgprs(&wave, descriptor);
    preload_arguments(&wave, descriptor);
    start::set_local_id(&wave, descriptor);

    // On gfx90a one more SGPR has the offset of the wave's scratch. Each wave has a scratch of its
    // own here, so that is 0.
    let next = start::set_workgroup_ids(&wave, descriptor);
    if isa == Isa::Gfx90a && descriptor.get(Field::Scratch) != 0 {
        wave.set(next, wave.ir.u32(0), None);
    }
    wave
}

/// Copies dwords of the arguments to the SGPRs that follow the other user SGPRs.
fn preload_arguments(wave: &WaveState, descriptor: &Descriptor) {
    let ir = &wave.ir;
    let first_sgpr = start::user_sgprs(descriptor);
    let first_dword = descriptor.get(Field::PreloadOffset);

    for n in 0..descriptor.get(Field::PreloadLength) {
        let address = KERNARG + 4 * u64::from(first_dword + n);
        let access = Access {
            space: Space::Global,
            cell: Cell::U32,
            base: Some(ir.constant(Type::U64, address).value()),
            index: None,
            scale: 1,
            sync: None,
            padded: true,
            aligned: false,
            by_wave: false,
        };
        let dword = ir.emit(Type::U32, |builder| builder.load(access));
        wave.set(first_sgpr + n as Code, dword, None);
    }
}
