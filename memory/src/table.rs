//! A device's memory: gives allocations their addresses, and takes those back.

use crate::alias::{Alias, Aliases};
#[cfg(target_os = "linux")]
use crate::host_space::HostSpace;
use crate::placement::{Placement, Vacancy};
use crate::slot::Slot;
use crate::snapshot::Tenant;
use crate::{AllocError, Allocation, Snapshot};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The device address of borrowed memory agrees with its host address modulo this, so that a
/// kernel finds it as well aligned as the host does.
const KEPT_ALIGNMENT: u64 = 4096;

struct State {
    table: Arc<Snapshot>,
    placement: Placement,
    /// The ids of freed regions. With those of the live ones, they are all the numbers below `ids`.
    spare_ids: Vec<usize>,
    ids: usize,
}

struct Shared {
    state: Mutex<State>,
    aliases: Arc<Aliases>,
    /// Present if the device shares the host's address space.
    #[cfg(target_os = "linux")]
    host: Option<Arc<HostSpace>>,
}

impl Default for Shared {
    fn default() -> Self {
        let aliases = Arc::<Aliases>::default();
        let state = State {
            table: Arc::new(Snapshot::new(aliases.clone())),
            placement: Placement::default(),
            spare_ids: Vec::new(),
            ids: 0,
        };
        Self {
            state: Mutex::new(state),
            aliases,
            #[cfg(target_os = "linux")]
            host: None,
        }
    }
}

/// A device's memory. Clones share it.
#[derive(Clone, Default)]
pub struct Memory(Arc<Shared>);

impl Memory {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Allocates `len` zeroed bytes.
    pub fn allocate(&self, len: u64) -> Result<Buffer, AllocError> {
        self.map(Arc::new(Allocation::zeroed(len)?), 0)
    }

    /// Gives `allocation` an address. Kernels cannot write its first `read_only` bytes.
    pub fn map(&self, allocation: Arc<Allocation>, read_only: u64) -> Result<Buffer, AllocError> {
        let skew = match allocation.is_borrowed() {
            true => allocation.host_address() as u64 % KEPT_ALIGNMENT,
            false => 0,
        };

        let mut state = self.lock();
        let Vacancy { slot, start } = self.vacancy(&mut state, skew + allocation.len())?;
        Ok(self.enter(&mut state, slot, start + skew, allocation, read_only))
    }

    /// Like [`Memory::map`], at the address that a recording gives. None unless there is room there.
    pub fn map_at(
        &self,
        address: u64,
        allocation: Arc<Allocation>,
        read_only: u64,
    ) -> Option<Buffer> {
        let mut state = self.lock();
        let slot = state.placement.take_recorded(address)?;
        let is_aligned_alike = address % 64 == allocation.host_address() as u64 % 64;
        let fits = slot.holds(address, allocation.len()) && is_aligned_alike;
        if !fits || !self.is_usable(&state, slot) {
            return None;
        }
        Some(self.enter(&mut state, slot, address, allocation, read_only))
    }

    fn vacancy(&self, state: &mut State, room: u64) -> Result<Vacancy, AllocError> {
        while let Some(vacancy) = state.placement.take(room) {
            if self.is_usable(state, vacancy.slot) {
                return Ok(vacancy);
            }
        }
        Err(AllocError::TooMany(state.ids - state.spare_ids.len()))
    }

    /// A recorded buffer may be in the slot, or the host in its window.
    fn is_usable(&self, state: &State, slot: Slot) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(host) = &self.0.host
            && !host.claim(slot.window)
        {
            return false;
        }
        state.table.is_vacant(slot)
    }

    fn enter(
        &self,
        state: &mut State,
        slot: Slot,
        start: u64,
        allocation: Arc<Allocation>,
        read_only: u64,
    ) -> Buffer {
        let id = state.spare_ids.pop().unwrap_or(state.ids);
        state.ids = state.ids.max(id + 1);

        let tenant = Tenant {
            id,
            start,
            allocation: allocation.clone(),
            read_only,
        };
        Arc::make_mut(&mut state.table).insert(slot, tenant);

        let mapping = Mapping {
            memory: self.clone(),
            allocation,
            id,
            slot,
            start,
        };
        if let Some(alias) = mapping.alias() {
            self.0.aliases.insert(alias, mapping.allocation.len());
        }
        Buffer(Arc::new(mapping))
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

#[cfg(target_os = "linux")]
impl Memory {
    /// Memory whose addresses differ from all of the host's, so that it can have pinned buffers.
    pub fn in_host_space() -> Self {
        Self(Arc::new(Shared {
            host: Some(Arc::new(HostSpace::new())),
            ..Shared::default()
        }))
    }

    /// Allocates `len` zeroed bytes that the host reaches at their device address.
    pub fn allocate_pinned(&self, len: u64) -> Result<Buffer, AllocError> {
        let host = self.0.host.as_ref().ok_or(AllocError::NotInHostSpace)?;
        Allocation::check_len(len)?;

        let mut state = self.lock();
        loop {
            let Vacancy { slot, start } = self.vacancy(&mut state, len)?;
            match host.pin(slot, start, len) {
                Ok(pages) => {
                    let allocation = Arc::new(Allocation::pinned(pages, len));
                    return Ok(self.enter(&mut state, slot, start, allocation, 0));
                }
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                Err(error) => {
                    state.placement.give_back(slot, start);
                    return Err(AllocError::Host(len, error));
                }
            }
        }
    }
}

/// An allocation with an address. Dropping the last clone frees the address; snapshots keep the
/// bytes.
#[derive(Clone)]
pub struct Buffer(Arc<Mapping>);

impl Buffer {
    /// The device address of the first byte.
    pub fn address(&self) -> u64 {
        self.0.start
    }

    /// The bytes.
    pub fn allocation(&self) -> &Arc<Allocation> {
        &self.0.allocation
    }
}

struct Mapping {
    memory: Memory,
    /// Outlives the lock in `drop`, so that no owner of borrowed memory is dropped under it.
    allocation: Arc<Allocation>,
    id: usize,
    slot: Slot,
    start: u64,
}

impl Mapping {
    fn alias(&self) -> Option<Alias> {
        self.allocation.is_borrowed().then(|| Alias {
            host: self.allocation.host_address() as u64,
            device: self.start,
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(alias) = self.alias() {
            self.memory.0.aliases.remove(alias);
        }

        let end = self.start + self.allocation.len();
        let mut state = self.memory.lock();
        Arc::make_mut(&mut state.table).remove(self.slot, self.start);
        state.placement.give_back(self.slot, end);
        state.spare_ids.push(self.id);
    }
}
