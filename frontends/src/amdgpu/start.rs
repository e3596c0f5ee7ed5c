//! What the start of a wave has in common on every generation. Each one's `start.rs` picks from it.

use super::instruction::{Code, V0};
use super::meanings::memory::scratch::SCRATCH_RESOURCE;
use super::wave::{Resources, WaveState, mode};
use super::{Descriptor, Field, Isa, KernelMetadata, Refusal};
use wavejit_ir::address::{KERNARG, PACKET, QUEUE};
use wavejit_ir::limits::DEFAULT_STACK_BYTES;
use wavejit_ir::{Query, Type};

/// Where the descriptor's first register holds the low byte of MODE: rounding and denormals.
const FLOAT_MODE_SHIFT: u32 = 12;

/// The other fields that MODE starts from, and the bit of each there.
const MODE_FLAGS: [(Field, u32); 3] = [
    (Field::Dx10Clamp, 1 << 8),
    (Field::IeeeMode, 1 << 9),
    (Field::HalfOverflow, mode::SATURATES as u32),
];

/// The bits of v0 that each axis of the local id takes.
const LOCAL_ID_BITS: i64 = 10;

/// The values that a descriptor can ask for, and the SGPRs that each takes. They fill those from s0
/// on, in this order.
const USER_SGPRS: [(Field, Code); 7] = [
    (Field::SegmentBuffer, 4),
    (Field::DispatchPointer, 2),
    (Field::QueuePointer, 2),
    (Field::KernargPointer, 2),
    (Field::DispatchId, 2),
    (Field::FlatScratchInit, 2),
    (Field::PrivateSize, 1),
];

/// Refuses a descriptor whose size of wave is not that of the metadata.
pub fn check_lanes(descriptor: &Descriptor, metadata: &KernelMetadata) -> Result<(), Refusal> {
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
    Ok(())
}

/// Refuses a descriptor that sets any of `fields`.
pub fn check_unset(descriptor: &Descriptor, fields: &[Field]) -> Result<(), Refusal> {
    let Some(field) = fields.iter().find(|&&field| descriptor.get(field) != 0) else {
        return Ok(());
    };

    let what = match field {
        Field::DynamicVgprs => "dynamic VGPRs",
        Field::Exceptions => "traps on arithmetic exceptions",
        Field::SegmentBuffer => "a scratch resource in SGPRs",
        Field::FlatScratchInit => "a scratch address in SGPRs",
        Field::KernargPreload => "preloaded arguments",
        Field::WorkgroupInfo => "the workgroup's description in an SGPR",
        _ => "a feature",
    };
    let name = field.name();
    Err(format!(
        "its descriptor asks for {what} (`{name}`), which is not supported"
    ))
}

/// What a kernel's waves have. The VGPRs are counted as gfx11 and gfx12 count them.
pub fn resources(isa: Isa, descriptor: &Descriptor, metadata: &KernelMetadata) -> Resources {
    const MAX_VGPRS: Code = 256;

    let lanes = metadata.wavefront_size;
    let vgprs_per_block = if lanes == 32 { 8 } else { 4 };
    let blocks = descriptor.get(Field::VgprBlocks) as Code + 1;

    let mut private_bytes = descriptor.get(Field::PrivateBytes);
    if metadata.uses_dynamic_stack {
        private_bytes = private_bytes.saturating_add(DEFAULT_STACK_BYTES);
    }

    let mut mode = descriptor.get(Field::Rsrc1) >> FLOAT_MODE_SHIFT & 0xff;
    for (field, bit) in MODE_FLAGS {
        if field.is_in(isa) && descriptor.get(field) != 0 {
            mode |= bit;
        }
    }

    let group_bytes = descriptor.get(Field::GroupBytes);
    Resources {
        isa,
        lanes,
        vgprs: (vgprs_per_block * blocks).min(MAX_VGPRS),
        group_bytes: group_bytes.max(metadata.group_segment_fixed_size),
        private_bytes,
        mode,
    }
}

fn wanted_user_sgprs(descriptor: &Descriptor) -> impl Iterator<Item = (Field, Code)> {
    let is_wanted = |&(field, _): &(Field, Code)| descriptor.get(field) != 0;
    USER_SGPRS.into_iter().filter(is_wanted)
}

/// How many SGPRs [`set_user_sgprs`] fills.
pub fn user_sgprs(descriptor: &Descriptor) -> Code {
    wanted_user_sgprs(descriptor).map(|(_, count)| count).sum()
}

pub fn set_user_sgprs(wave: &WaveState, descriptor: &Descriptor) {
    let ir = &wave.ir;
    let mut next = 0;

    for (field, count) in wanted_user_sgprs(descriptor) {
        let set_pair = |bits| wave.set(next, ir.constant(Type::U64, bits), None);
        match field {
            Field::SegmentBuffer => {
                for (code, dword) in (next..).zip(SCRATCH_RESOURCE) {
                    wave.set(code, ir.u32(dword), None);
                }
            }
            Field::DispatchPointer => set_pair(PACKET),
            Field::QueuePointer => set_pair(QUEUE),
            Field::KernargPointer => set_pair(KERNARG),
            Field::PrivateSize => wave.set(next, ir.u32(wave.private_bytes), None),
            // The dispatch's id, and the address that scratch would have in global memory.
            _ => set_pair(0),
        }
        next += count;
    }
}

/// Before gfx12, the axes of the workgroup's id that are wanted follow the user SGPRs. Gives the
/// SGPR after them.
pub fn set_workgroup_ids(wave: &WaveState, descriptor: &Descriptor) -> Code {
    const AXES: [Field; 3] = [
        Field::WorkgroupIdX,
        Field::WorkgroupIdY,
        Field::WorkgroupIdZ,
    ];

    let mut next = descriptor.get(Field::UserSgprs) as Code;
    for (axis, field) in (0..).zip(AXES) {
        if descriptor.get(field) != 0 {
            wave.set(next, wave.ir.query(Query::WorkgroupId(axis)), None);
            next += 1;
        }
    }
    next
}

/// Packs the axes of the work-item's id that are wanted into v0.
pub fn set_local_id(wave: &WaveState, descriptor: &Descriptor) {
    let ir = &wave.ir;
    let last_axis = descriptor.get(Field::WorkItemIds).min(2) as u8;

    let mut local_id = ir.query(Query::LocalId(0));
    for axis in 1..=last_axis {
        local_id = local_id | ir.query(Query::LocalId(axis)) << (LOCAL_ID_BITS * i64::from(axis));
    }
    wave.set(V0, local_id, None);
}
