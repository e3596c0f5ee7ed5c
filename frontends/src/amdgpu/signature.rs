//! Turns a kernel's metadata into the signature that the runtime packs arguments by.

use super::{Argument, KernelMetadata, Refusal, ValueKind};
use wavejit_ir::address::{GROUP_APERTURE, HEAP, HOST_CALLS, PRIVATE_APERTURE, QUEUE};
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

/// The argument block has this alignment on hardware, and compilers may widen a load up to it.
const KERNARG_ALIGN: u32 = 16;

/// Who fills in an argument.
enum Role {
    Explicit(ParamKind),
    Hidden(HiddenKind),
    Padding,
}

impl Role {
    fn allows_size(&self, size: u32) -> bool {
        match self {
            Self::Explicit(ParamKind::Buffer(_)) => size == 8,
            Self::Explicit(ParamKind::GroupOffset { .. }) => size == 4,
            Self::Hidden(_) => (1..=8).contains(&size),
            Self::Explicit(_) | Self::Padding => true,
        }
    }
}

impl Argument {
    /// The type of the elements behind a pointer to a scalar or a vector of OpenCL C.
    pub fn pointee_type(&self) -> Option<Cell> {
        let pointee = self.type_name.as_deref()?.strip_suffix('*')?;
        scalar_called(pointee.trim_end_matches(|c: char| c.is_ascii_digit()))
    }
}

fn scalar_called(type_name: &str) -> Option<Cell> {
    let &(_, cell) = SCALARS.iter().find(|(name, _)| *name == type_name)?;
    Some(cell)
}

/// The type of an argument that is passed by value, if it is a scalar of OpenCL C.
fn scalar_type(argument: &Argument) -> Option<Cell> {
    let cell = scalar_called(argument.type_name.as_deref()?)?;
    (cell.size() == argument.size).then_some(cell)
}

fn role(argument: &Argument) -> Result<Role, Refusal> {
    use {HiddenKind::*, ValueKind::*};
    let object = |what| {
        Err(format!(
            "is {what}, which wavejit does not support; pass a buffer instead"
        ))
    };

    Ok(Role::Hidden(match &argument.value_kind {
        ByValue => return Ok(Role::Explicit(ParamKind::Bytes(scalar_type(argument)))),
        GlobalBuffer => return Ok(Role::Explicit(ParamKind::Buffer(None))),
        DynamicSharedPointer => {
            let align = argument.pointee_align.unwrap_or(1);
            if !align.is_power_of_two() || align > MAX_GROUP_BYTES {
                return Err(format!("asks for the impossible alignment {align}"));
            }
            return Ok(Role::Explicit(ParamKind::GroupOffset { align }));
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
        HiddenHeapV1 => Constant(HEAP),
        HiddenMultigridSyncArg => HiddenKind::GRID_SYNC,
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
        kernarg_bytes: bytes.next_multiple_of(KERNARG_ALIGN),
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
        let role = role(argument).map_err(|why| refuse(&why))?;
        if !role.allows_size(size) {
            return Err(refuse(&format!("cannot have {size} bytes")));
        }

        match role {
            Role::Explicit(kind) => {
                let name = argument.name.clone().unwrap_or_default();
                signature.params.push(Param {
                    name,
                    offset,
                    size,
                    kind,
                });
            }
            Role::Hidden(kind) => signature.hidden.push(Hidden { offset, size, kind }),
            Role::Padding => {}
        }
    }
    Ok(signature)
}
