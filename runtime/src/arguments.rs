//! Checks arguments against a kernel's signature and packs them, with the hidden ones, into its argument block.

use crate::aql::put;
use crate::report::byte_count;
use std::fmt;
use wavejit_ir::{Cell, Extent, Geometry, Hidden, HiddenKind, Kernel, Param, ParamKind};
use wavejit_memory::{Buffer, Memory};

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
        let (offset, size) = (param.offset as usize, param.size as usize);
        let bits = match (param.kind, argument) {
            (ParamKind::Buffer(_), _) if size != 8 => {
                return Err(ArgumentError::NarrowPointer(
                    param_title(index, param),
                    param.size,
                ));
            }
            (ParamKind::Buffer(_), Argument::Buffer(buffer, _)) if !memory.owns(buffer) => {
                return Err(ArgumentError::Foreign(param_title(index, param)));
            }
            (ParamKind::Buffer(wanted), Argument::Buffer(buffer, cell))
                if wanted.is_none_or(|w| w == cell) =>
            {
                buffer.address()
            }
            (ParamKind::Buffer(_), Argument::Address(address)) => address,
            (ParamKind::Scalar(wanted), Argument::Scalar(cell, bits)) if wanted == cell => bits,
            (ParamKind::Bytes(_), Argument::Scalar(cell, bits)) if cell.size() == param.size => {
                bits
            }
            (ParamKind::Scalar(_) | ParamKind::Bytes(_), Argument::Bytes(bytes))
                if bytes.len() == size =>
            {
                block[offset..][..size].copy_from_slice(bytes);
                continue;
            }
            (ParamKind::GroupOffset { align }, Argument::Group(bytes)) => {
                let dynamic = kernel
                    .arrays
                    .iter()
                    .find(|array| array.extent == Extent::Plus);
                let fixed = dynamic.map_or(0, |array| u64::from(array.bytes));
                let start = (fixed + *group_bytes).next_multiple_of(align.max(1).into());
                *group_bytes = start + u64::from(bytes) - fixed;
                start
            }
            _ => {
                let (wanted, given) = (describe_param(param), argument.to_string());
                return Err(ArgumentError::Kind {
                    param: param_title(index, param),
                    wanted,
                    given,
                });
            }
        };
        put(&mut block, offset, size.min(8), bits);
    }
    Ok(block)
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
        put(
            block,
            hidden.offset as usize,
            hidden.size.min(8) as usize,
            bits,
        );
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
        HiddenKind::Missing(service) => Some(service),
        _ => None,
    }
}
