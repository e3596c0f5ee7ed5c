//! The table of a device's buffers at one moment, and the one function that turns an address into a
//! region: [`Snapshot::aim`].
//!
//! The table has two levels, windows and their slots. A change copies the first level and one
//! window, and only if a launch still holds the old table, so its cost does not grow with the
//! number of buffers.

use crate::alias::Aliases;
use crate::slot::{Slot, window_of};
use crate::{Allocation, Company, Heap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavejit_ir::address::{LOW_WINDOWS, WINDOW_BITS};

/// One window, as generated code reads it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Window {
    /// The host address of its array of [`SlotBounds`], which has an entry for each slot.
    pub slots: u64,
    /// The logarithm of the size of a slot.
    pub slot_bits: u32,
}

/// One slot, as generated code reads it. A vacant one is all zeros.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(32))]
pub struct SlotBounds {
    /// The device address of the buffer's first byte.
    pub start: u64,
    /// The host address of that byte. The two agree modulo 64.
    pub host: u64,
    /// The bytes that may be read.
    pub readable: u64,
    /// The bytes that may be written, from `writable_start` on.
    pub writable: u64,
    /// The address of the first byte after those that are read-only.
    pub writable_start: u64,
    /// The host address of that byte.
    pub writable_host: u64,
}

static VACANT: SlotBounds = SlotBounds {
    start: 0,
    host: 0,
    readable: 0,
    writable: 0,
    writable_start: 0,
    writable_host: 0,
};

impl Window {
    fn unused() -> Self {
        Self {
            slots: (&raw const VACANT).expose_provenance() as u64,
            slot_bits: WINDOW_BITS,
        }
    }
}

/// A live buffer: an allocation, and the addresses at which kernels reach it.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// A small number that no other region of the snapshot has.
    pub id: usize,
    /// The address of the first byte. Nothing may be assumed of its low bits.
    pub start: u64,
    /// The bytes.
    pub allocation: &'a Arc<Allocation>,
    /// How many of the first bytes kernels cannot write.
    pub read_only: u64,
}

impl Region<'_> {
    /// The offset of `address`, if the `size` bytes there all lie inside the region.
    #[inline]
    pub fn offset_of(&self, address: u64, size: u64) -> Option<u64> {
        // An address before the start wraps to an offset that is greater than any length.
        let offset = address.wrapping_sub(self.start);
        let room = self.allocation.len().checked_sub(offset)?;
        (size <= room).then_some(offset)
    }
}

/// What an address is meant for. The address itself may be out of bounds.
#[derive(Clone, Copy)]
pub enum Aim<'a> {
    /// A live buffer.
    Live(Region<'a>),
    /// A buffer that has been freed.
    Freed {
        /// Where it started. If others have had its slot since, this is the address itself.
        start: u64,
    },
    /// No buffer.
    Nothing,
}

/// A buffer as the table holds it.
#[derive(Clone)]
pub(crate) struct Tenant {
    pub id: usize,
    pub start: u64,
    pub allocation: Arc<Allocation>,
    pub read_only: u64,
}

impl Tenant {
    #[inline]
    fn region(&self) -> Region<'_> {
        Region {
            id: self.id,
            start: self.start,
            allocation: &self.allocation,
            read_only: self.read_only,
        }
    }

    fn bounds(&self) -> SlotBounds {
        let len = self.allocation.len();
        let host = self.allocation.host_address() as u64;
        let read_only = self.read_only.min(len);
        SlotBounds {
            start: self.start,
            host,
            readable: len,
            writable: len - read_only,
            writable_start: self.start + read_only,
            writable_host: host + read_only,
        }
    }
}

#[derive(Clone)]
enum Entry {
    Unused,
    Live(Tenant),
    Freed { start: u64 },
}

/// Set while some allocation below it may still be following which of its bytes are written.
#[derive(Default)]
struct Tracking(AtomicBool);

impl Clone for Tracking {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

/// The slots of one window.
#[derive(Clone)]
struct Slots {
    bits: u32,
    entries: Vec<Entry>,
    /// The entries again, for generated code.
    bounds: Vec<SlotBounds>,
    tracking: Tracking,
}

impl Slots {
    fn new(bits: u32) -> Self {
        Self {
            bits,
            entries: vec![Entry::Unused; Slot::per_window(bits)],
            bounds: vec![VACANT; Slot::per_window(bits)],
            tracking: Tracking::default(),
        }
    }

    fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Live(tenant) => Some(tenant.region()),
            Entry::Unused | Entry::Freed { .. } => None,
        })
    }
}

/// The whole table at one moment. It keeps every allocation in it alive.
#[derive(Clone)]
pub struct Snapshot {
    slots: Vec<Option<Arc<Slots>>>,
    /// Points into `slots`. The last is always unused, so that a look-up can clamp its index.
    windows: Vec<Window>,
    aliases: Arc<Aliases>,
    tracking: Tracking,
    /// How many buffers lie past the low windows.
    high: usize,
    /// Every snapshot of a device has the same, and sees it as it is now.
    heap: Arc<Heap>,
    /// And the same of this.
    company: Arc<Company>,
}

impl Snapshot {
    pub(crate) fn new(aliases: Arc<Aliases>) -> Self {
        Self {
            slots: vec![None],
            windows: vec![Window::unused()],
            aliases,
            tracking: Tracking::default(),
            high: 0,
            heap: Arc::default(),
            company: Arc::default(),
        }
    }

    /// The device heap.
    pub fn heap(&self) -> &Heap {
        &self.heap
    }

    /// The checked launches that are running on the device.
    pub fn company(&self) -> &Company {
        &self.company
    }

    /// A table that holds only an SFIR v1 arena, at address 0.
    pub fn arena(arena: Arc<Allocation>) -> Self {
        let tenant = Tenant {
            id: 0,
            start: 0,
            allocation: arena,
            read_only: 0,
        };
        let mut table = Self::new(Arc::default());
        table.insert(Slot::of(0, WINDOW_BITS), tenant);
        table
    }

    /// What `address` is meant for.
    #[inline]
    pub fn aim(&self, address: u64) -> Aim<'_> {
        let aim = self.aim_in_slot(address);
        if let Aim::Live(region) = aim
            && region.offset_of(address, 1).is_some()
        {
            return aim;
        }
        self.aim_at_host_memory(address).map_or(aim, Aim::Live)
    }

    /// The live buffer that `address` is meant for.
    #[inline]
    pub fn region(&self, address: u64) -> Option<Region<'_>> {
        match self.aim(address) {
            Aim::Live(region) => Some(region),
            Aim::Freed { .. } | Aim::Nothing => None,
        }
    }

    /// Generated code finds a slot by the same steps, through [`Snapshot::windows`].
    #[inline]
    fn aim_in_slot(&self, address: u64) -> Aim<'_> {
        let Some(Some(slots)) = self.slots.get(window_of(address)) else {
            return Aim::Nothing;
        };
        let slot = Slot::of(address, slots.bits);
        let (start, aim) = match &slots.entries[slot.index] {
            Entry::Live(tenant) => (tenant.start, Aim::Live(tenant.region())),
            &Entry::Freed { start } => (start, Aim::Freed { start }),
            Entry::Unused => return Aim::Nothing,
        };

        if address < start && slot.is_of_earlier_buffer(address, start) {
            return Aim::Freed { start: address };
        }
        aim
    }

    /// Borrowed host memory is also reached at the host's own addresses.
    #[cold]
    fn aim_at_host_memory(&self, address: u64) -> Option<Region<'_>> {
        let alias = self.aliases.nearest(address)?;

        // The aliases are those of now, and this table may be older.
        let Aim::Live(region) = self.aim_in_slot(alias.device) else {
            return None;
        };
        let is_same = region.allocation.host_address() as u64 == alias.host;
        is_same.then_some(Region {
            start: alias.host,
            ..region
        })
    }

    /// Every live buffer, in the order of their addresses.
    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        let windows = self.slots.iter().flatten();
        windows.flat_map(|slots| slots.regions())
    }

    /// The windows, for generated code. The last is unused, and stands for all later ones.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// Whether every buffer lies below 2⁴⁷.
    pub fn is_low(&self) -> bool {
        self.high == 0
    }

    /// For a launch whose writes nobody follows: it may write any byte that it can reach.
    pub fn assume_written(&self) {
        if !self.tracking.0.load(Relaxed) {
            return;
        }
        for slots in self.slots.iter().flatten() {
            if slots.tracking.0.load(Relaxed) {
                for region in slots.regions() {
                    region.allocation.assume_written();
                }
                slots.tracking.0.store(false, Relaxed);
            }
        }
        self.tracking.0.store(false, Relaxed);
    }

    /// Whether a buffer can be put in `slot`. A window with no buffer can be cut up afresh.
    pub(crate) fn is_vacant(&self, slot: Slot) -> bool {
        match self.slots.get(slot.window) {
            Some(Some(slots)) if slots.bits == slot.bits => {
                !matches!(slots.entries[slot.index], Entry::Live(_))
            }
            Some(Some(slots)) => slots.regions().next().is_none(),
            _ => true,
        }
    }

    /// Puts a buffer in a vacant slot.
    pub(crate) fn insert(&mut self, slot: Slot, tenant: Tenant) {
        let is_tracked = tenant.allocation.written().is_some();
        *self.tracking.0.get_mut() |= is_tracked;
        self.high += usize::from(slot.window >= LOW_WINDOWS);

        let slots = self.slots_mut(slot);
        *slots.tracking.0.get_mut() |= is_tracked;
        slots.bounds[slot.index] = tenant.bounds();
        slots.entries[slot.index] = Entry::Live(tenant);
    }

    /// Takes the buffer at `start` out of its slot.
    pub(crate) fn remove(&mut self, slot: Slot, start: u64) {
        self.high -= usize::from(slot.window >= LOW_WINDOWS);

        let slots = self.slots_mut(slot);
        slots.bounds[slot.index] = VACANT;
        slots.entries[slot.index] = Entry::Freed { start };
    }

    /// The window of `slot`, shared with no other table.
    fn slots_mut(&mut self, slot: Slot) -> &mut Slots {
        if self.slots.len() < slot.window + 2 {
            self.slots.resize(slot.window + 2, None);
            self.windows.resize(slot.window + 2, Window::unused());
        }

        let shared = &mut self.slots[slot.window];
        shared.take_if(|slots| slots.bits != slot.bits);
        let slots = Arc::make_mut(shared.get_or_insert_with(|| Arc::new(Slots::new(slot.bits))));

        // A copy has moved the bounds. They never move otherwise, since their number is fixed.
        self.windows[slot.window] = Window {
            slots: slots.bounds.as_ptr().expose_provenance() as u64,
            slot_bits: slot.bits,
        };
        slots
    }
}
