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
            .filter_map(|&window| self.find((window as u64) << WINDOW_BITS));
        self.assumed
            .get_or_init(|| watched.for_each(|(allocation, _)| allocation.assume_written()));
    }

    /// Whether every allocation lies in one of the low windows.
    pub fn is_low(&self) -> bool {
        self.high == 0
    }

    /// The windows, for generated code. The last is empty, and stands for all later ones.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// The start of the window that `address` aims at, and its signed distance from there.
    pub fn aim(address: u64) -> (u64, i64) {
        let start = address.wrapping_add(MAX_ALLOCATION) >> WINDOW_BITS << WINDOW_BITS;
        (start, address.wrapping_sub(start) as i64)
    }

    fn entry(&self, address: u64) -> Option<&Entry> {
        self.entries.get((address >> WINDOW_BITS) as usize)
    }

    /// The allocation in the window of `address`, and how many of its first bytes are read-only.
    #[inline]
    pub fn find(&self, address: u64) -> Option<(&Arc<Allocation>, u64)> {
        match self.entry(address)? {
            Entry::Live {
                allocation,
                read_only,
            } => Some((allocation, *read_only)),
            _ => None,
        }
    }

    /// The address of each allocation, in order.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        let starts = (0..self.entries.len() as u64).map(|window| window << WINDOW_BITS);
        starts.filter(|&address| self.find(address).is_some())
    }

    /// Whether the window of `address` held a buffer that has been freed.
    pub fn was_freed(&self, address: u64) -> bool {
        matches!(self.entry(address), Some(Entry::Freed))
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
        if !is_window || state.table.find(address).is_some() {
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
