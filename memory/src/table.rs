//! The table of live allocations, one per address window.

use crate::{AllocError, Allocation};
use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use wavejit_ir::address::{FIRST_WINDOW, LOW_WINDOWS, MAX_ALLOCATION, WINDOW_BITS};

const MAX_WINDOWS: usize = 1 << 20;

/// One window as generated code reads it. An empty window is all zeros.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(32))]
pub struct Window {
    /// The host address of the first byte.
    pub host: u64,
    /// The bytes that may be read.
    pub readable: u64,
    /// `readable` if every byte may be written, else 0.
    pub writable: u64,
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

/// The centre of the window that holds `address`.
pub fn window_centre(address: u64) -> u64 {
    address.wrapping_add(MAX_ALLOCATION) >> WINDOW_BITS << WINDOW_BITS
}

#[derive(Clone, Default)]
enum Entry {
    #[default]
    Unused,
    Live {
        allocation: Arc<Allocation>,
        read_only: u64,
    },
    Freed,
}

/// The whole table at one moment. It keeps every allocation in it alive.
#[derive(Clone)]
pub struct Snapshot {
    /// Never empty, and the last is always unused, so that a look-up can clamp its index.
    windows: Vec<Window>,
    entries: Vec<Entry>,
    /// The windows whose allocations had unwritten bytes when they were mapped.
    watched: BTreeSet<usize>,
    /// Set once all of those count as written.
    assumed: OnceLock<()>,
    /// The allocations past the low windows.
    high: usize,
}

impl Snapshot {
    fn empty() -> Self {
        let (watched, assumed, high) = Default::default();
        Self {
            windows: vec![Window::default()],
            entries: vec![Entry::Unused],
            watched,
            assumed,
            high,
        }
    }

    /// A table that holds only an SFIR v1 arena, at address 0.
    pub fn arena(arena: Arc<Allocation>) -> Self {
        let mut table = Self::empty();
        table.set(
            0,
            Entry::Live {
                allocation: arena,
                read_only: 0,
            },
        );
        table
    }

    fn set(&mut self, window: usize, entry: Entry) {
        let len = self.entries.len().max(window + 2);
        self.windows.resize(len, Window::default());
        self.entries.resize(len, Entry::Unused);
        self.windows[window] = match &entry {
            Entry::Live {
                allocation,
                read_only,
            } => Window {
                host: allocation.host_address() as u64,
                readable: allocation.len(),
                writable: if *read_only == 0 { allocation.len() } else { 0 },
            },
            _ => Window::default(),
        };
        if self.assumed.take().is_some() {
            self.watched.clear();
        }
        let is_high = usize::from(window >= LOW_WINDOWS);
        if let Entry::Live { allocation, .. } = &entry {
            self.watched.extend(allocation.written().map(|_| window));
            self.high += is_high;
        } else {
            self.watched.remove(&window);
            self.high -= is_high;
        }
        self.entries[window] = entry;
    }

    /// For a launch whose writes nobody follows: it may write any byte that it can reach.
    pub fn assume_written(&self) {
        let watched = self
            .watched
            .iter()
            .filter_map(|&window| self.region((window as u64) << WINDOW_BITS));
        self.assumed
            .get_or_init(|| watched.for_each(|region| region.allocation.assume_written()));
    }

    /// Whether every allocation lies in one of the low windows.
    pub fn is_low(&self) -> bool {
        self.high == 0
    }

    /// The windows, for generated code. The last is empty, and stands for all later ones.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// What `address` is meant for.
    #[inline]
    pub fn aim(&self, address: u64) -> Aim<'_> {
        let start = window_centre(address);
        let id = (start >> WINDOW_BITS) as usize;
        match self.entries.get(id) {
            Some(Entry::Live {
                allocation,
                read_only,
            }) => Aim::Live(Region {
                id,
                start,
                allocation,
                read_only: *read_only,
            }),
            Some(Entry::Freed) => Aim::Freed { start },
            Some(Entry::Unused) | None => Aim::Nothing,
        }
    }

    /// The live buffer that `address` is meant for.
    #[inline]
    pub fn region(&self, address: u64) -> Option<Region<'_>> {
        match self.aim(address) {
            Aim::Live(region) => Some(region),
            Aim::Freed { .. } | Aim::Nothing => None,
        }
    }

    /// Every live buffer, in the order of their addresses.
    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        (0..self.entries.len() as u64).filter_map(|window| self.region(window << WINDOW_BITS))
    }
}

struct State {
    table: Arc<Snapshot>,
    next_unused: usize,
    /// Freed windows, the low ones first and each kind oldest first, so that a stale pointer keeps faulting.
    freed: [VecDeque<usize>; 2],
}

/// A device's memory. Clones share it.
#[derive(Clone)]
pub struct Memory(Arc<Mutex<State>>);

impl Default for Memory {
    fn default() -> Self {
        let state = State {
            table: Arc::new(Snapshot::empty()),
            next_unused: FIRST_WINDOW,
            freed: Default::default(),
        };
        Self(Arc::new(Mutex::new(state)))
    }
}

impl Memory {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Allocates `len` zeroed bytes.
    pub fn allocate(&self, len: u64) -> Result<Buffer, AllocError> {
        self.map(Arc::new(Allocation::zeroed(len)?), 0)
    }

    /// Gives `allocation` an address. Kernels cannot write its first `read_only` bytes.
    pub fn map(&self, allocation: Arc<Allocation>, read_only: u64) -> Result<Buffer, AllocError> {
        let mut state = self.lock();
        // Some machine code cannot tell a window past the low ones from another, so those are a last resort.
        let reuse = state.next_unused >= LOW_WINDOWS;
        let freed = state
            .freed
            .iter_mut()
            .filter(|_| reuse)
            .find_map(VecDeque::pop_front);
        let window = freed.unwrap_or(state.next_unused);
        if window >= MAX_WINDOWS {
            return Err(AllocError::TooMany(MAX_WINDOWS - FIRST_WINDOW));
        }
        Ok(self.enter(&mut state, window, allocation, read_only))
    }

    /// Like [`Memory::map`], at the address that a recording gives. None unless that starts a vacant window.
    pub fn map_at(
        &self,
        address: u64,
        allocation: Arc<Allocation>,
        read_only: u64,
    ) -> Option<Buffer> {
        let (mut state, window) = (self.lock(), (address >> WINDOW_BITS) as usize);
        let is_window = address.trailing_zeros() >= WINDOW_BITS
            && (FIRST_WINDOW..MAX_WINDOWS).contains(&window);
        if !is_window || state.table.region(address).is_some() {
            return None;
        }
        state
            .freed
            .iter_mut()
            .for_each(|freed| freed.retain(|&other| other != window));
        Some(self.enter(&mut state, window, allocation, read_only))
    }

    fn enter(
        &self,
        state: &mut State,
        window: usize,
        allocation: Arc<Allocation>,
        read_only: u64,
    ) -> Buffer {
        state.next_unused = state.next_unused.max(window + 1);
        Arc::make_mut(&mut state.table).set(
            window,
            Entry::Live {
                allocation: allocation.clone(),
                read_only,
            },
        );
        Buffer(Arc::new(Mapping {
            memory: self.clone(),
            allocation,
            window,
        }))
    }

    /// The table as it is now.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.lock().table.clone()
    }

    /// Whether `buffer` was allocated here.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &buffer.0.memory.0)
    }
}

/// An allocation with an address. Dropping the last clone frees the address; snapshots keep the bytes.
#[derive(Clone)]
pub struct Buffer(Arc<Mapping>);

struct Mapping {
    memory: Memory,
    allocation: Arc<Allocation>,
    window: usize,
}

impl Buffer {
    /// The device address of the first byte.
    pub fn address(&self) -> u64 {
        (self.0.window as u64) << WINDOW_BITS
    }

    /// The bytes.
    pub fn allocation(&self) -> &Arc<Allocation> {
        &self.0.allocation
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let mut state = self.memory.lock();
        Arc::make_mut(&mut state.table).set(self.window, Entry::Freed);
        state.freed[usize::from(self.window >= LOW_WINDOWS)].push_back(self.window);
    }
}
