//! The program's allocations, live and lately freed, and what a pointer of the program's points to.

use crate::advice::Advice;
use crate::call::{Address, Result, require};
use crate::call_site::CallSite;
use crate::handles::lock;
use crate::settings::settings;
use crate::status::Status;
use crate::{pool, report, runtime};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_uint;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wavejit::{Buffer, Pointee, Span};

/// How many freed allocations a report can still describe.
const FREED_REMEMBERED: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pinned,
    Managed,
    /// The program's own memory at this address, which the device knows by another.
    Registered(Address),
    /// A `__device__` or `__constant__` variable.
    Variable,
}

/// What is known of one allocation.
pub struct Allocation {
    pub kind: Kind,
    /// Its device address.
    pub start: Address,
    pub len: u64,
    /// Those that the program asked for it with.
    pub flags: c_uint,
    /// A number that no other allocation has had.
    pub id: u64,
    /// The name of the variable that it is, which belongs to its module and cannot be freed.
    pub variable: Option<String>,
    pub made_by: CallSite,
    pub advice: Mutex<Advice>,
}

impl Allocation {
    pub fn new(kind: Kind, start: Address, len: u64, made_by: CallSite) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            kind,
            start,
            len,
            flags: 0,
            id: NEXT_ID.fetch_add(1, Relaxed),
            variable: None,
            made_by,
            advice: Mutex::default(),
        }
    }

    /// The address at which the host reaches it, if it can.
    pub fn host_start(&self) -> Option<Address> {
        match self.kind {
            Kind::Device | Kind::Variable => None,
            Kind::Pinned | Kind::Managed => Some(self.start),
            Kind::Registered(host) => Some(host),
        }
    }

    /// Its start, in the same terms as a pointer into it: the host's or the device's.
    pub fn start_for(&self, address: Address) -> Address {
        address - self.offset_of(address).unwrap_or(0)
    }

    /// The offset of a pointer into it, which may be of either address.
    pub fn offset_of(&self, address: Address) -> Option<u64> {
        let offset_from = |start| {
            address
                .checked_sub(start)
                .filter(|&offset| offset < self.len)
        };
        offset_from(self.start).or_else(|| offset_from(self.host_start()?))
    }
}

/// An allocation, and the call that freed it, if one has.
#[derive(Clone)]
pub struct History {
    pub allocation: Arc<Allocation>,
    pub freed_by: Option<CallSite>,
}

struct Live {
    allocation: Arc<Allocation>,
    /// A variable in a module's image has none.
    _buffer: Option<Buffer<u8>>,
}

struct Table {
    /// By device address.
    live: BTreeMap<Address, Live>,
    /// Registered memory again, by host address.
    registered: BTreeMap<Address, Arc<Allocation>>,
    /// Oldest first.
    freed: VecDeque<History>,
    device_bytes: u64,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    live: BTreeMap::new(),
    registered: BTreeMap::new(),
    freed: VecDeque::new(),
    device_bytes: 0,
});

impl Table {
    fn find(&self, address: Address) -> Option<&Arc<Allocation>> {
        let by_device = self
            .live
            .range(..=address)
            .next_back()
            .map(|(_, live)| &live.allocation);
        let by_host = self
            .registered
            .range(..=address)
            .next_back()
            .map(|(_, found)| found);
        let mut candidates = by_device.into_iter().chain(by_host);
        candidates.find(|allocation| allocation.offset_of(address).is_some())
    }
}

/// Enters an allocation, unless the device is too full for it or the memory is registered already.
pub fn insert(allocation: Allocation, buffer: Option<Buffer<u8>>) -> Result<Address> {
    let allocation = Arc::new(allocation);
    let Allocation { start, len, .. } = *allocation;
    let capacity = settings()?.gpu.memory_bytes;

    let mut table = lock(&TABLE);
    match allocation.kind {
        Kind::Device => {
            require(len <= capacity - table.device_bytes, Status::OutOfMemory)?;
            table.device_bytes += len;
        }
        Kind::Registered(host) => {
            let overlaps = table.find(host).is_some()
                || table.registered.range(host..host + len).next().is_some();
            require(!overlaps, Status::HostMemoryAlreadyRegistered)?;
            table.registered.insert(host, allocation.clone());
        }
        Kind::Pinned | Kind::Managed | Kind::Variable => {}
    }
    table.live.insert(
        start,
        Live {
            allocation,
            _buffer: buffer,
        },
    );
    Ok(start)
}

/// Frees the allocation whose device address is `start`, at once.
pub fn remove(start: Address, freed_by: CallSite) -> Result {
    let mut table = lock(&TABLE);
    let live = table.live.remove(&start).ok_or(Status::InvalidValue)?;
    match live.allocation.kind {
        Kind::Device => table.device_bytes -= live.allocation.len,
        Kind::Registered(host) => drop(table.registered.remove(&host)),
        Kind::Pinned | Kind::Managed | Kind::Variable => {}
    }

    if table.freed.len() == FREED_REMEMBERED {
        table.freed.pop_front();
    }
    table.freed.push_back(History {
        allocation: live.allocation.clone(),
        freed_by: Some(freed_by),
    });

    // Unmapping takes long, so the buffer goes after the lock.
    drop(table);
    pool::forget(start);
    Ok(())
}

/// Frees all but the variables.
pub fn remove_all(freed_by: &CallSite) {
    let table = lock(&TABLE);
    let owned = table
        .live
        .iter()
        .filter(|(_, live)| live.allocation.variable.is_none());
    let starts: Vec<_> = owned.map(|(&start, _)| start).collect();
    drop(table);

    for start in starts {
        // Another thread may have been quicker.
        let _ = remove(start, freed_by.clone());
    }
}

/// The bytes of device memory that are allocated.
pub fn device_bytes() -> u64 {
    lock(&TABLE).device_bytes
}

/// The live allocation that holds the byte at `address`.
pub fn find(address: Address) -> Option<Arc<Allocation>> {
    lock(&TABLE).find(address).cloned()
}

/// The live allocation that holds `address`, or else the freed one that did so last.
pub fn history(address: Address) -> Option<History> {
    let table = lock(&TABLE);
    if let Some(allocation) = table.find(address).cloned() {
        return Some(History {
            allocation,
            freed_by: None,
        });
    }
    let mut latest_first = table.freed.iter().rev();
    latest_first
        .find(|freed| freed.allocation.offset_of(address).is_some())
        .cloned()
}

/// A kernel's pointer argument as a device address, by which the kernel reaches registered memory quickly.
/// A pointer to the end of such memory moves too, so that it still compares with those before it.
pub fn device_address(address: Address) -> Address {
    match lock(&TABLE).registered.range(..=address).next_back() {
        Some((&host, allocation)) if address - host <= allocation.len => {
            allocation.start + (address - host)
        }
        _ => address,
    }
}

/// Whose some bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The device's alone.
    Device,
    /// Pinned, managed or registered memory.
    Shared,
    /// The program's, and unknown to the device.
    Pageable,
}

/// Whose the `len` bytes at `address` are. Bytes that are aimed at the device must lie in one live allocation.
pub fn side_of(address: Address, len: u64) -> Result<Side> {
    let device = runtime::device()?;
    require(
        address != 0 && address.checked_add(len).is_some(),
        Status::InvalidValue,
    )?;

    let (side, bytes) = match find(address) {
        Some(allocation) => {
            let start = allocation.start_for(address);
            let side = if allocation.host_start().is_some() {
                Side::Shared
            } else {
                Side::Device
            };
            (side, start..start + allocation.len)
        }
        // A kernel may have handed out a pointer to a variable that the host has never named.
        None => match device.pointee(address) {
            Pointee::Nothing => return Ok(Side::Pageable),
            Pointee::Buffer(bytes) => (Side::Device, bytes),
            _ => return Err(refuse(address, len, address)),
        },
    };

    if address < bytes.start || address + len > bytes.end {
        return Err(refuse(address, len, bytes.start));
    }
    Ok(side)
}

/// Refuses bytes that are aimed at the allocation at `start`.
fn refuse(address: Address, len: u64, start: Address) -> Status {
    report::refusal(|| {
        let place = match history(start) {
            Some(history) => {
                let offset = address.wrapping_sub(history.allocation.start_for(start)) as i64;
                format!("offset {offset} of {}", report::describe(&history))
            }
            None => format!("{address:#x}, which is in none of the program's allocations"),
        };
        format!(
            "refused to copy or set {} at {place}",
            report::byte_count(len)
        )
    });
    Status::InvalidValue
}

/// Fails unless the device can reach the `len` bytes at `address`.
pub fn require_on_device(address: Address, len: u64) -> Result {
    require(
        side_of(address, len)? != Side::Pageable,
        Status::InvalidValue,
    )
}

/// The device's bytes, for work whose turn has come. They were there when it was asked for, but may have been freed.
pub fn span(address: Address, len: u64) -> Result<Span> {
    runtime::device()?.span(address, len).map_err(|_| {
        report::stale_transfer(address, len);
        Status::IllegalAddress
    })
}
