//! The targets that only a checked launch tells apart: its group arguments, and a code object's variables.

use super::{AccessTarget, Found};
use wavejit_ir::variables::{Piece, Variables};
use wavejit_ir::{Extent, Kernel, Space};
use wavejit_memory::{Dispatch, GroupPart};

impl AccessTarget {
    /// The nearest part of group memory, or the variable that has `address`.
    pub(super) fn named(
        kernel: &Kernel,
        dispatch: &Dispatch<'_>,
        space: Space,
        address: u64,
    ) -> Option<Self> {
        match space {
            Space::Array(array) if kernel.array(array).extent == Extent::Plus => {
                let part = dispatch.group_part_near(address)?;
                Some(Self::group_part(kernel, part, address))
            }
            Space::Global => {
                let variables = kernel.signature.variables.as_ref()?;
                let piece = variables.piece_at(variables.offset_of(address));
                Self::variable(variables, &variables.pieces[piece], address)
            }
            _ => None,
        }
    }

    fn group_part(kernel: &Kernel, part: &GroupPart, address: u64) -> Self {
        let param = part.argument.map(|index| &kernel.signature.params[index]);
        let name = param.map_or("group", |param| &param.name);
        let title = match part.argument {
            None => "the kernel's own group memory".into(),
            Some(index) if name.is_empty() => format!("the group memory of argument {index}"),
            Some(_) => format!("the group memory of `{name}`"),
        };

        Self {
            address,
            found: Found::Bytes {
                title,
                len: part.len.into(),
                read_only: 0,
            },
            offset: part.offset_of(address),
            name: (!name.is_empty()).then(|| name.into()),
            argument: part.argument,
        }
    }

    /// `address` as seen from `piece`, if that is a variable.
    pub fn variable(variables: &Variables, piece: &Piece, address: u64) -> Option<Self> {
        let name = piece.name()?;
        let offsets = &piece.offsets;
        Some(Self {
            address,
            found: Found::Bytes {
                title: format!("the variable `{name}`"),
                len: offsets.end.abs_diff(offsets.start),
                read_only: 0,
            },
            offset: variables.offset_of(address).wrapping_sub(offsets.start),
            name: Some(name.into()),
            argument: None,
        })
    }
}
