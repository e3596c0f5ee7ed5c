//! Excuses a store that meets another of its workgroup, if both have the same value.

use super::{Doubt, require};
use crate::collision::{overlapping, store_alike};
use crate::span::lanes;
use wavejit_ir::instrument::screen::Accesses;
use wavejit_memory::Probed;

/// How a store meets others. That follows from addresses alone.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Contest {
    /// The lanes that store where another wave has.
    pub lanes: u128,
    /// Whether two of the wave's own lanes store to one byte.
    pub collides: bool,
}

impl Contest {
    /// Looks at the values. `held` gives what some bytes at an address hold, if they exist.
    #[inline(always)]
    pub fn settle(
        self,
        probed: &Probed<'_>,
        accesses: &Accesses,
        held: impl Fn(u64, u32) -> Option<u64>,
    ) -> Result<(), Doubt> {
        if self == Self::default() {
            return Ok(());
        }
        let cell = accesses.stored.ok_or(Doubt)?;
        let size = cell.size();

        for lane in lanes(self.lanes) {
            let stored = cell.narrow((probed.value)(lane));
            require(held(probed.addresses.at(lane), size) == Some(stored))?;
        }
        let are_alike = |pair| store_alike(probed, cell, pair);
        let collisions = || overlapping(probed.addresses, probed.mask, size.into());
        require(!self.collides || collisions().all(are_alike))
    }
}
