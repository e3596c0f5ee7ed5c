//! Prefetches the tile that the next workgroup is likely to load or store.
//!
//! A workgroup of 16 × 16 touches one cache line in each of 16 rows, which the processor takes for
//! no stream at all. But from one workgroup to the next, each wave's access usually moves by the same
//! distance. So the wave's frame remembers where the access last was, and the access asks for the
//! bytes that lie as far ahead as it has just come. A prefetch cannot fault and changes no result,
//! so it does not matter what the frame held at first.

use super::Lowering;
use super::check::Checked;
use crate::options::Optimisation;
use crate::plan::*;
use wavejit_ir::{Op, Space, Type::*};

impl Lowering<'_> {
    /// What an access of `size` bytes in each lane is to prefetch for the next workgroup.
    pub fn next_tile(&mut self, checked: &Checked, size: u32) -> Option<Prefetch> {
        let Origin::Checked { check, space, .. } = checked.pointer.origin else {
            return None;
        };
        // Neighbours lie on much the same lines, so the first asks for them all.
        let is_first = match self.b.plan.check(check).evidence {
            Evidence::Part(whole) => whole.0 + 1 == check.0,
            _ => true,
        };
        let applies = space == Space::Global
            && checked.pattern == Pattern::Strided(size)
            && checked.pointer.runs.len() > 1
            && is_first
            && self.b.depth == 0
            && self.variant.capabilities.extension.is_some();
        if !applies || !self.switches.take(Optimisation::Prefetch) {
            return None;
        }

        let offset = self.b.plan.frame_bytes.next_multiple_of(8);
        self.b.plan.frame_bytes = offset + 8;
        let last = self.b.frame_field(offset, U64);

        let here = checked.pointer.runs[0];
        let distance = self.b.op(Op::Sub, U64, &[here, last]);
        self.b.assign(last, here);
        Some(Prefetch::Ahead(distance))
    }
}
