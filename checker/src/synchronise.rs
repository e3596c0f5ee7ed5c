//! Takes an access through its parts in the order: what it learns, and what it hands over.
//!
//! An access is checked before it learns anything. It has no say in whether it comes after the release
//! that it sees, so that release does not order the access itself.
//!
//! Machine code may have no mark for an atomic store. One that looks plain is *promoted* to atomic if
//! its wave has used the address as a flag or a lock. Any other that may be atomic stays plain, but is
//! excused towards the reads that [watch](Watch) its address, and hands over to them.

use crate::access::WaveAccess;
use crate::class::Class;
use crate::location::Location;
use crate::observer::Checker;
use crate::order::{Missing, Variable};
use crate::shadow::Full;
use crate::span::lanes;
use crate::stamp::Stamp;
use wavejit_ir::instrument::{Touch, Watch};
use wavejit_ir::{AccessKind, Order, Scope, Shared, Sync};
use wavejit_memory::Probed;

/// How an earlier access stands to a later one that conflicts with it.
pub enum Verdict {
    Ordered,
    /// It is a write that comes first, but may not be visible.
    Hidden(Missing),
    Unordered,
}

/// The addresses of the active lanes, without those that repeat the one before.
fn addresses<'p>(probed: &'p Probed<'_>) -> impl Iterator<Item = u64> + 'p {
    let mut last = None;
    let all = lanes(probed.mask).map(|lane| probed.addresses.at(lane));
    all.filter(move |&address| last.replace(address) != Some(address))
}

impl Checker<'_> {
    /// Checks an access of a kernel in which more than barriers matters to the order.
    pub fn check_and_synchronise(&mut self, mut access: WaveAccess<'_>) -> Result<(), Full> {
        let WaveAccess {
            probed,
            touch,
            first_lane,
            ..
        } = access;
        let Some(memory) = Shared::of(&self.program.kernel, touch.space) else {
            return self.check_spans(&access);
        };
        if touch.kind != AccessKind::Read && !touch.role.is_direct {
            self.order.post(first_lane, memory);
        }

        let Some(sync) = self.sync_of(probed, touch) else {
            self.check_spans(&access)?;
            if let Some(scope) = touch.role.unmarked {
                self.order.may_have_released(first_lane, touch.space, scope);
            }
            return Ok(());
        };
        if touch.kind == AccessKind::Write {
            access.visit.class = Class::AtomicWrite;
        }

        // A wave in lockstep is one agent, with one release for all its lanes.
        if self.program.kernel.whole_waves {
            let watches = self.note_watch(probed, touch);
            self.check_spans(&access)?;
            for address in addresses(probed) {
                self.listen(first_lane, touch, sync, address, watches);
            }
            self.publish(first_lane, touch, sync, addresses(probed));
            return Ok(());
        }

        // Otherwise each lane may acquire what the one before it has released.
        for lane in lanes(probed.mask) {
            let address = probed.addresses.at(lane);
            self.check_lane(&access, lane, address)?;
            self.listen(first_lane + lane, touch, sync, address, false);
            self.publish(first_lane + lane, touch, sync, [address].into_iter());
        }
        Ok(())
    }

    /// How an access orders others, if it is atomic by its mark, as a poll, or by promotion.
    fn sync_of(&self, probed: &Probed<'_>, touch: &Touch) -> Option<Sync> {
        if touch.sync.is_some() {
            return touch.sync.filter(|_| self.program.acquires);
        }

        let scope = touch.role.unmarked?;
        if touch.kind == AccessKind::Read {
            let order = Order::Acquire;
            return Some(Sync { scope, order });
        }

        let (lane, space) = (self.first_lane(probed), touch.space);
        let is_watched = |address| self.order.watches(lane, Variable { space, address });
        let order = Order::Release;
        addresses(probed)
            .all(is_watched)
            .then_some(Sync { scope, order })
    }

    /// Notes the sites that turn out to pair with unmarked stores. Says whether this access uses its
    /// addresses as flags or locks.
    fn note_watch(&mut self, probed: &Probed<'_>, touch: &Touch) -> bool {
        let pairs = match touch.role.watch {
            Watch::Claims => return true,
            // A store with a role that gets here has been promoted.
            Watch::Never => touch.role.unmarked.is_some(),
            Watch::IfZero => lanes(probed.mask).all(|lane| (probed.value)(lane) == 0),
            Watch::Always => true,
        };
        if pairs {
            self.pairing_sites.insert(probed.site as usize);
        }
        pairs
    }

    fn listen(&mut self, lane: u32, touch: &Touch, sync: Sync, address: u64, watches: bool) {
        if touch.listens {
            let space = touch.space;
            let variable = Variable { space, address };
            self.order.listen(lane, variable, sync, touch.kind);
            if self.grid_sync.contains(&address) {
                self.order.pass_grid_barrier(lane);
            }
            if watches {
                self.order.watch(lane, variable);
            }
        }
    }

    fn publish(&mut self, lane: u32, touch: &Touch, sync: Sync, at: impl Iterator<Item = u64>) {
        if touch.kind != AccessKind::Read {
            self.order.publish(lane, touch, sync, at);
        }
    }

    /// Judges two accesses that conflict, of which the later is at `location` and `address`.
    pub fn judge(
        &self,
        earlier: (Stamp, &Touch),
        later: (Stamp, &Touch),
        location: Location<'_>,
        address: u64,
    ) -> Verdict {
        let lane = later.0.lane();
        if !self.order.precedes(earlier.0, lane) {
            return Verdict::Unordered;
        }
        // AMD's allocator passes a block to its next owner with no upkeep, which is no program's fault.
        if location.is_in_heap {
            return Verdict::Ordered;
        }

        let space = later.1.space;
        if earlier.1.role.may_be_ignored
            && Class::of(later.1) == Class::Read
            && (self.order).knows_only_by_counting(earlier.0, lane, Variable { space, address })
        {
            return Verdict::Unordered;
        }
        let missing = self.order.missing(earlier, later, address);
        missing.map_or(Verdict::Ordered, Verdict::Hidden)
    }

    /// Whether two accesses that conflict may both have been atomic in the source. If so, a read that
    /// is the later one, at `address`, learns what an unmarked store hands over.
    pub fn try_pair_as_atomics(
        &mut self,
        earlier: (Stamp, &Touch),
        later: (Stamp, &Touch),
        address: u64,
    ) -> bool {
        let pairs_with = |(_, unmarked): (Stamp, &Touch), (stamp, other): (Stamp, &Touch)| {
            let is_in_scope = match unmarked.role.unmarked {
                Some(Scope::Workgroup) => self.order.is_of_running_workgroup(earlier.0),
                scope => scope.is_some(),
            };
            is_in_scope
                && match unmarked.kind {
                    AccessKind::Read => other.sync.is_some(),
                    // A plain poll of another workgroup's store may spin on its cache for ever.
                    _ if other.kind == AccessKind::Read && other.sync.is_none() => {
                        other.listens && self.order.is_of_running_workgroup(earlier.0)
                    }
                    _ => self.pairing_sites.contains(&stamp.site()),
                }
        };
        if !pairs_with(earlier, later) && !pairs_with(later, earlier) {
            return false;
        }

        if later.1.listens && earlier.1.kind == AccessKind::Write {
            let space = later.1.space;
            self.order.acquire_from(earlier.0, later.0.lane());
            self.order.hear(Variable { space, address });
        }
        true
    }
}
