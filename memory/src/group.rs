//! The parts of group memory that a checked launch keeps apart, so that an overrun ends in a gap.

use crate::Dispatch;

/// The group memory of one argument, or the kernel's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupPart {
    /// Its offset in the one array that a launch can extend.
    pub start: u32,
    /// Its bytes.
    pub len: u32,
    /// The position of the parameter, unless it is the kernel's own.
    pub argument: Option<usize>,
}

impl GroupPart {
    /// The offset just past it.
    pub fn end(&self) -> u64 {
        u64::from(self.start) + u64::from(self.len)
    }

    /// Whether it has all of the `size` bytes at `address`.
    #[inline]
    pub fn holds(&self, address: u64, size: u64) -> bool {
        u64::from(self.start) <= address && address.saturating_add(size) <= self.end()
    }

    /// How far `address` is from its start. Pointers to group memory have 32 bits, and wrap.
    pub fn offset_of(&self, address: u64) -> i64 {
        let signed = u32::try_from(address).map_or(address as i64, |low| low.cast_signed().into());
        signed.saturating_sub(self.start.into())
    }
}

impl Dispatch<'_> {
    /// Whether there is room between [`Dispatch::group_parts`] that no access may touch.
    pub fn has_group_gaps(&self) -> bool {
        self.group_parts.len() > 1
    }

    /// The part that `address` is in, or else the nearest.
    pub fn group_part_near(&self, address: u64) -> Option<&GroupPart> {
        self.group_parts.iter().min_by_key(|part| {
            let offset = part.offset_of(address);
            let past_last = offset.saturating_sub(i64::from(part.len) - 1);
            offset.saturating_neg().max(past_last)
        })
    }
}
