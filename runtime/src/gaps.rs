//! Moves a launch's group arguments apart, so that the checker sees an overrun from one towards the next.
//!
//! Only the offsets in the argument block change. Every size that the kernel is told stays as it was.

use crate::Argument;
use crate::aql::put;
use wavejit_ir::limits::MAX_GROUP_BYTES;
use wavejit_ir::{Extent, Kernel, ParamKind};
use wavejit_memory::GroupPart;

/// A gap is a multiple of this, so that a pointer keeps its low bits.
const GAP_UNIT: u32 = 256;
/// A gap has twice the bytes of the largest part, within these bounds. Each workgroup pays for clearing it.
const USUAL_GAPS: (u32, u32) = (4 << 10, 16 << 10);
/// Gaps that would take group memory past this are left out.
const MAX_BYTES_WITH_GAPS: u64 = 2 * MAX_GROUP_BYTES as u64;

/// The bytes of the array that a launch can extend, before it does.
pub(crate) fn fixed_group_bytes(kernel: &Kernel) -> u32 {
    let mut arrays = kernel.arrays.iter();
    let extensible = arrays.find(|array| array.extent == Extent::Plus);
    extensible.map_or(0, |array| array.bytes)
}

/// The position of each group parameter, and the offset that `kernarg` has for it.
fn group_offsets<'a>(kernel: &'a Kernel, kernarg: &'a [u8]) -> impl Iterator<Item = (usize, u32)> {
    let params = kernel.signature.params.iter().enumerate();
    params
        .filter(|(_, param)| matches!(param.kind, ParamKind::GroupOffset { .. }))
        .filter_map(|(position, param)| {
            let bytes = kernarg.get(param.offset as usize..)?.first_chunk()?;
            Some((position, u32::from_le_bytes(*bytes)))
        })
}

/// The parts of a launch with these `arguments`, which has `own_bytes` of dynamic group memory besides.
pub(crate) fn parts_of_arguments(
    kernel: &Kernel,
    kernarg: &[u8],
    arguments: &[Argument<'_>],
    own_bytes: u32,
) -> Vec<GroupPart> {
    let mut parts = Vec::new();
    for (position, start) in group_offsets(kernel, kernarg) {
        if let Argument::Group(len) = arguments[position] {
            let argument = Some(position);
            parts.push(GroupPart {
                start,
                len,
                argument,
            });
        }
    }
    after_own_part(parts, fixed_group_bytes(kernel).saturating_add(own_bytes))
}

/// The parts of a launch from a packet. That has no sizes, so each argument is taken to reach to the next. There
/// are none unless the offsets rise, as they do when a runtime lays them out.
pub(crate) fn parts_of_packet(kernel: &Kernel, kernarg: &[u8], group_bytes: u32) -> Vec<GroupPart> {
    let fixed_bytes = fixed_group_bytes(kernel);
    let offsets: Vec<_> = group_offsets(kernel, kernarg).collect();

    let mut parts = Vec::new();
    let mut end = fixed_bytes.saturating_add(group_bytes);
    for &(position, start) in offsets.iter().rev() {
        if !(fixed_bytes..end).contains(&start) {
            return Vec::new();
        }
        parts.push(GroupPart {
            start,
            len: end - start,
            argument: Some(position),
        });
        end = start;
    }
    parts.reverse();
    after_own_part(parts, end)
}

/// Puts the kernel's own `len` bytes before the parts of its arguments, if there are both.
fn after_own_part(mut parts: Vec<GroupPart>, len: u32) -> Vec<GroupPart> {
    if len > 0 && !parts.is_empty() {
        let own = GroupPart {
            start: 0,
            len,
            argument: None,
        };
        parts.insert(0, own);
    }
    parts
}

/// Puts a gap before each of `parts` but the first, and gives the bytes that this adds.
pub(crate) fn spread(kernel: &Kernel, parts: &mut [GroupPart], kernarg: &mut [u8]) -> Option<u32> {
    let gap = gap_bytes(kernel, parts)?;
    let mut added = 0;
    for part in &mut parts[1..] {
        added += gap;
        part.start += added;
        let param = &kernel.signature.params[part.argument?];
        let (offset, size) = (param.offset as usize, size_of::<u32>());
        put(kernarg, offset, size, part.start.into());
    }
    Some(added)
}

/// The size of each gap between `parts`, if there are any parts and there is room.
fn gap_bytes(kernel: &Kernel, parts: &[GroupPart]) -> Option<u32> {
    let used = parts.last()?.end();
    let gaps = parts.len() as u64 - 1;

    let params = kernel.signature.params.iter();
    let aligns = params.filter_map(|param| match param.kind {
        ParamKind::GroupOffset { align } => Some(align),
        _ => None,
    });
    let unit = aligns.fold(GAP_UNIT, u32::max);

    // Offsets stay within 16 bits if they can, since some instructions keep no more.
    let largest = parts.iter().map(|part| part.len).max()?;
    let wanted = largest.saturating_mul(2).clamp(USUAL_GAPS.0, USUAL_GAPS.1);
    let room = u64::from(MAX_GROUP_BYTES).saturating_sub(used) / gaps.max(1);
    let gap = (wanted.min(room as u32) / unit).max(1) * unit;
    (used + gaps * u64::from(gap) <= MAX_BYTES_WITH_GAPS).then_some(gap)
}
