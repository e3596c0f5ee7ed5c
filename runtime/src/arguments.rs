//! Checks arguments against a kernel's signature and packs them, with the hidden ones, into its argument block.

use crate::aql::put;
use crate::gaps::fixed_group_bytes;
use crate::report::byte_count;
use std::fmt;
use wavejit_ir::{Cell, Geometry, Hidden, HiddenKind, Kernel, Param, ParamKind};
use wavejit_memory::{Buffer, Memory};

const POINTER_BYTES: u32 = 8;

/// What a launch gives for one explicit argument.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// A buffer, and the type of its elements.
    Buffer(&'a Buffer, Cell),
    /// A device address, or 0 for a null pointer.
    Address(u64),
    /// A number, as memory would hold it.
    Scalar(Cell, u64),
    /// A vector or a struct.
    Bytes(&'a [u8]),
    /// This many bytes of dynamic group memory.
    Group(u32),
}

impl fmt::Display for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer(_, cell) => write!(f, "a buffer of {cell}"),
            Self::Address(0) => write!(f, "a null pointer"),
            Self::Address(address) => write!(f, "the address {address:#x}"),
            Self::Scalar(cell, _) => write!(f, "a scalar {cell}"),
            Self::Bytes(bytes) => write!(f, "{} by value", byte_count(bytes.len() as u64)),
            Self::Group(_) => write!(f, "group memory"),
        }
    }
}

/// What a parameter takes, as a noun phrase.
pub fn describe_param(param: &Param) -> String {
    match param.kind {
        ParamKind::Buffer(Some(cell)) => format!("a buffer of {cell}"),
        ParamKind::Buffer(None) => "a buffer".into(),
        ParamKind::Scalar(cell) => format!("a scalar {cell}"),
        ParamKind::Bytes(Some(cell)) => {
            format!("{} by value ({cell})", byte_count(param.size.into()))
        }
        ParamKind::Bytes(None) => format!("{} by value", byte_count(param.size.into())),
        ParamKind::GroupOffset { .. } => "group memory".into(),
    }
}

/// How messages name the `index`th parameter.
pub fn param_title(index: usize, param: &Param) -> String {
    match param.name.as_str() {
        "" => format!("argument {index}"),
        name => format!("argument {index} (`{name}`)"),
    }
}

/// Why arguments do not fit a kernel.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum ArgumentError {
    #[error("it takes {wanted} argument{}, but the launch gives {given}", if *.wanted == 1 { "" } else { "s" })]
    Count { wanted: usize, given: usize },
    #[error("{param} must be {wanted}, but the launch gives {given}")]
    Kind {
        param: String,
        wanted: String,
        given: String,
    },
    #[error("{0} is a buffer of another device")]
    Foreign(String),
    #[error("{0} has {1} bytes, but the address of a buffer takes 8")]
    NarrowPointer(String, u32),
}

/// Packs the explicit arguments. Group memory that they ask for comes after the launch's own `group_bytes`, and
/// is added to them.
pub(crate) fn pack_explicit(
    kernel: &Kernel,
    arguments: &[Argument<'_>],
    memory: &Memory,
    group_bytes: &mut u64,
) -> Result<Vec<u8>, ArgumentError> {
    let params = &kernel.signature.params;
    if params.len() != arguments.len() {
        return Err(ArgumentError::Count {
            wanted: params.len(),
            given: arguments.len(),
        });
    }

    let mut block = vec![0; kernel.signature.kernarg_bytes as usize];
    for (index, (param, &argument)) in params.iter().zip(arguments).enumerate() {
        check_argument(index, param, argument, memory)?;

        let offset = param.offset as usize;
        let size = param.size as usize;
        let bits = match argument {
            Argument::Buffer(buffer, _) => buffer.address(),
            Argument::Address(bits) | Argument::Scalar(_, bits) => bits,
            Argument::Group(bytes) => place_group_argument(kernel, param, bytes, group_bytes),
            Argument::Bytes(bytes) => {
                block[offset..][..size].copy_from_slice(bytes);
                continue;
            }
        };
        put(&mut block, offset, size.min(size_of::<u64>()), bits);
    }
    Ok(block)
}

/// Checks that the `index`th argument suits its parameter.
fn check_argument(
    index: usize,
    param: &Param,
    argument: Argument<'_>,
    memory: &Memory,
) -> Result<(), ArgumentError> {
    if let ParamKind::Buffer(_) = param.kind {
        if param.size != POINTER_BYTES {
            return Err(ArgumentError::NarrowPointer(
                param_title(index, param),
                param.size,
            ));
        }
        if let Argument::Buffer(buffer, _) = argument
            && !memory.owns(buffer)
        {
            return Err(ArgumentError::Foreign(param_title(index, param)));
        }
    }

    // Where the signature has no type, or the argument has none, the size must do.
    let suits = match (param.kind, argument) {
        (ParamKind::Buffer(Some(wanted)), Argument::Buffer(_, cell)) => wanted == cell,
        (ParamKind::Buffer(None), Argument::Buffer(..)) => true,
        (ParamKind::Buffer(_), Argument::Address(_)) => true,
        (ParamKind::Scalar(wanted), Argument::Scalar(cell, _)) => wanted == cell,
        (ParamKind::Bytes(_), Argument::Scalar(cell, _)) => cell.size() == param.size,
        (ParamKind::Scalar(_) | ParamKind::Bytes(_), Argument::Bytes(bytes)) => {
            bytes.len() == param.size as usize
        }
        (ParamKind::GroupOffset { .. }, Argument::Group(_)) => true,
        _ => false,
    };
    if !suits {
        return Err(ArgumentError::Kind {
            param: param_title(index, param),
            wanted: describe_param(param),
            given: argument.to_string(),
        });
    }
    Ok(())
}

/// Adds `bytes` to the launch's dynamic group memory, and gives their offset from the start of the group array.
fn place_group_argument(
    kernel: &Kernel,
    param: &Param,
    bytes: u32,
    dynamic_bytes: &mut u64,
) -> u64 {
    let align = match param.kind {
        ParamKind::GroupOffset { align } => align.max(1),
        _ => 1,
    };

    // The dynamic part follows the kernel's own, in the one array that a launch can extend.
    let fixed_bytes = u64::from(fixed_group_bytes(kernel));

    let start = (fixed_bytes + *dynamic_bytes).next_multiple_of(align.into());
    *dynamic_bytes = start + u64::from(bytes) - fixed_bytes;
    start
}

/// Fills in the hidden arguments.
pub(crate) fn pack_hidden(
    kernel: &Kernel,
    geometry: &Geometry,
    group_bytes: u32,
    printf_buffer: u64,
    block: &mut [u8],
) {
    let Geometry {
        grid,
        workgroup,
        offset,
        dimensions,
        ..
    } = *geometry;

    for hidden in &kernel.signature.hidden {
        let bits = match hidden.kind {
            HiddenKind::FullGroups(d) => (grid[d as usize] / workgroup[d as usize]).into(),
            HiddenKind::WorkgroupSize(d) => workgroup[d as usize].into(),
            HiddenKind::Remainder(d) => (grid[d as usize] % workgroup[d as usize]).into(),
            HiddenKind::GlobalOffset(d) => offset[d as usize].into(),
            HiddenKind::Dimensions => dimensions.into(),
            HiddenKind::GroupBytes => group_bytes.into(),
            HiddenKind::Constant(bits) => bits,
            HiddenKind::PrintfBuffer => printf_buffer,
            HiddenKind::Missing(_) => 0,
        };
        let size = size_of::<u64>().min(hidden.size as usize);
        put(block, hidden.offset as usize, size, bits);
    }
}

/// The service that a hidden argument would give if it were not null in `block`.
pub(crate) fn missing_service(hidden: &Hidden, block: &[u8]) -> Option<&'static str> {
    let mut bytes = block
        .iter()
        .skip(hidden.offset as usize)
        .take(hidden.size as usize);
    match hidden.kind {
        HiddenKind::PrintfBuffer => bytes.all(|&byte| byte == 0).then_some("printf"),
        HiddenKind::Missing(service) => bytes.all(|&byte| byte == 0).then_some(service),
        _ => None,
    }
}
