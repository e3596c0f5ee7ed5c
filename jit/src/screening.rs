//! Tells the instrumentation for [the screen](wavejit_ir::instrument::screen) what it needs to know
//! of a launch.

use std::sync::Arc;
use wavejit_ir::address::LAUNCH_WINDOWS;
use wavejit_ir::instrument::screen::{Launch, Root};
use wavejit_memory::{Dispatch, Region};

/// A launch is worth this many bytes of looking whether a buffer is all written, for each
/// work-item. Looking takes a nanosecond for some hundreds.
const BYTES_SEEN_PER_ITEM: u64 = 1 << 13;
/// The least number of work-items that a launch counts as.
const LEAST_ITEMS: u64 = 1 << 10;

/// Which accesses the screen wants to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screening {
    /// Only those that could have a finding.
    Suspects,
    /// All that reach a buffer which can be written.
    AllBuffers,
}

#[derive(Clone, Copy)]
pub(crate) struct Screened<'a> {
    pub dispatch: &'a Dispatch<'a>,
    pub screening: Screening,
}

/// The buffer that a root points into in this launch, and the address.
pub fn target_of<'a>(dispatch: &Dispatch<'a>, root: Root) -> Option<(Region<'a>, u64)> {
    let address = match root {
        Root::Fixed(address) => address,
        Root::Argument(offset) => {
            let bytes = dispatch.kernarg.get(offset as usize..)?.first_chunk()?;
            u64::from_le_bytes(*bytes)
        }
    };
    // An SFIR v1 arena is at 0, where any small number would seem to point into it.
    let region = dispatch.memory.region(address)?;
    (region.start != 0).then_some((region, address))
}

fn is_launch_constant(root: Root) -> bool {
    matches!(root, Root::Fixed(address) if LAUNCH_WINDOWS.contains(&address))
}

impl Screened<'_> {
    fn share_buffer(&self, a: Root, b: Root) -> bool {
        let targets = target_of(self.dispatch, a).zip(target_of(self.dispatch, b));
        targets.is_some_and(|((a, _), (b, _))| Arc::ptr_eq(a.allocation, b.allocation))
    }
}

impl Launch for Screened<'_> {
    fn is_pointer(&self, root: Root) -> bool {
        is_launch_constant(root) || target_of(self.dispatch, root).is_some()
    }

    fn may_repeat_stores(&self, root: Root, written: &[Root]) -> bool {
        let mut others = written.iter().filter(|&&other| other != root);
        self.screening == Screening::Suspects
            && !others.any(|&other| self.share_buffer(root, other))
    }

    fn is_quiet(&self, root: Root, written: &[Root]) -> bool {
        let Some((region, address)) = target_of(self.dispatch, root) else {
            return is_launch_constant(root);
        };
        // This holds even for a root in constant bytes, which may be the program counter.
        if written.iter().any(|&other| self.share_buffer(root, other)) {
            return false;
        }
        if let Root::Fixed(_) = root {
            return address.wrapping_sub(region.start) < region.read_only;
        }
        if self.screening == Screening::AllBuffers {
            return false;
        }

        let geometry = &self.dispatch.geometry;
        let items = geometry.workgroup_total();
        let items = items.saturating_mul(geometry.workgroup_items().into());
        let len = region.allocation.len();
        let is_worth_a_look = len / BYTES_SEEN_PER_ITEM <= items.max(LEAST_ITEMS);
        let written = region.allocation.written();
        written.is_none_or(|written| is_worth_a_look && written.all(0..len))
    }
}
