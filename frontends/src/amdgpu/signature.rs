//! Turns a kernel's metadata into the signature that the runtime packs arguments by.

use super::{Argument, KernelMetadata, Refusal, ValueKind};
use wavejit_ir::address::{GROUP_APERTURE, HOST_CALLS, PRIVATE_APERTURE, QUEUE};
use wavejit_ir::limits::{MAX_GROUP_BYTES, MAX_KERNARG_BYTES};
use wavejit_ir::{Cell, Hidden, HiddenKind, Param, ParamKind, Signature};

/// OpenCL C's scalar types, which let a user write a bare number for an argument.
const SCALARS: [(&str, Cell); 11] = [
    ("char", Cell::I8),
    ("uchar", Cell::U8),
    ("short", Cell::I16),
    ("ushort", Cell::U16),
    ("int", Cell::I32),
    ("uint", Cell::U32),
    ("long", Cell::I64),
    ("ulong", Cell::U64),
    ("half", Cell::F16),
    ("float", Cell::F32),
    ("double", Cell::F64),
];

enum Role {
    Explicit(ParamKind),
    Hidden(HiddenKind),
    Padding,
}

fn role(argument: &Argument) -> Result<Role, Refusal> {
    use {HiddenKind::*, ValueKind::*};
    let object = |what| {
        Err(format!(
            "is {what}, which wavejit does not support; pass a buffer instead"
        ))
    };
    Ok(Role::Hidden(match &argument.value_kind {
        ByValue => {
            let named = SCALARS
                .iter()
                .find(|(name, _)| argument.type_name.as_deref() == Some(name));
            let cell = named
                .map(|&(_, cell)| cell)
                .filter(|cell| cell.size() == argument.size);
            return Ok(Role::Explicit(ParamKind::Bytes(cell)));
        }
        GlobalBuffer => return Ok(Role::Explicit(ParamKind::Buffer(None))),
        DynamicSharedPointer => {
            return match argument.pointee_align.unwrap_or(1) {
                align @ ..=MAX_GROUP_BYTES if align.is_power_of_two() => {
                    Ok(Role::Explicit(ParamKind::GroupOffset { align }))
                }
                align => Err(format!("asks for the impossible alignment {align}")),
            };
        }
        Image => return object("an image"),
        Sampler => return object("a sampler"),
        Pipe => return object("a pipe"),
        Queue => return object("a device queue"),
        Unknown(kind) => return Err(format!("has the unknown kind `{kind}`")),
        HiddenNone => return Ok(Role::Padding),
        HiddenBlockCountX => FullGroups(0),
        HiddenBlockCountY => FullGroups(1),
        HiddenBlockCountZ => FullGroups(2),
        HiddenGroupSizeX => WorkgroupSize(0),
        HiddenGroupSizeY => WorkgroupSize(1),
        HiddenGroupSizeZ => WorkgroupSize(2),
        HiddenRemainderX => Remainder(0),
        HiddenRemainderY => Remainder(1),
        HiddenRemainderZ => Remainder(2),
        HiddenGlobalOffsetX => GlobalOffset(0),
        HiddenGlobalOffsetY => GlobalOffset(1),
        HiddenGlobalOffsetZ => GlobalOffset(2),
        HiddenGridDims => Dimensions,
        HiddenDynamicLdsSize => GroupBytes,
        HiddenPrintfBuffer => PrintfBuffer,
        HiddenHostcallBuffer => Constant(HOST_CALLS),
        HiddenMultigridSyncArg => Missing("multigrid synchronisation"),
        HiddenHeapV1 => Missing("the device heap"),
        HiddenDefaultQueue | HiddenCompletionAction => Missing("device-side enqueue"),
        HiddenPrivateBase => Constant(PRIVATE_APERTURE >> 32),
        HiddenSharedBase => Constant(GROUP_APERTURE >> 32),
        HiddenQueuePtr => Constant(QUEUE),
    }))
}

pub fn signature(kernel: &KernelMetadata) -> Result<Signature, Refusal> {
    let bytes = kernel.kernarg_segment_size;
    if bytes > MAX_KERNARG_BYTES {
        return Err(format!(
            "it has {bytes} bytes of arguments; the limit is {MAX_KERNARG_BYTES}"
        ));
    }
    let mut signature = Signature {
        // The segment is 16-aligned on hardware, and compilers may widen a load up to that.
        kernarg_bytes: bytes.next_multiple_of(16),
        required_workgroup: kernel.reqd_workgroup_size.filter(|size| *size != [0; 3]),
        max_workgroup_items: Some(kernel.max_flat_workgroup_size),
        whole_workgroups: kernel.uniform_work_group_size,
        wave_size: Some(kernel.wavefront_size),
        ..Signature::default()
    };
    for (position, argument) in kernel.args.iter().enumerate() {
        let &Argument { offset, size, .. } = argument;
        let refuse = |why: &str| format!("argument {position}, at offset {offset}, {why}");
        if offset.checked_add(size).is_none_or(|end| end > bytes) {
            return Err(refuse("lies outside the argument block"));
        }
        match (role(argument).map_err(|why| refuse(&why))?, size) {
            (Role::Explicit(kind @ ParamKind::Bytes(_)), _)
            | (Role::Explicit(kind @ ParamKind::Buffer(_)), 8)
            | (Role::Explicit(kind @ ParamKind::GroupOffset { .. }), 4) => {
                let name = argument.name.clone().unwrap_or_default();
                signature.params.push(Param {
                    name,
                    offset,
                    size,
                    kind,
                });
            }
            (Role::Hidden(kind), 1..=8) => signature.hidden.push(Hidden { offset, size, kind }),
            (Role::Padding, _) => {}
            _ => return Err(refuse(&format!("cannot have {size} bytes"))),
        }
    }
    Ok(signature)
}
