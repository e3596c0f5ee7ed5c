//! Stream-ordered memory, and the pools that it is counted against.
//!
//! An allocation is made at once, and freed when its stream gets there. A pool never hands freed memory out again,
//! so that a late use of it is found. It only keeps the figures of one that does.

use crate::allocate::{allocate, require_freeable};
use crate::allocations::Kind;
use crate::call::{Address, Out, Result, call, require, slice_at};
use crate::call_site::CallSite;
use crate::device::require_device;
use crate::graph::capture;
use crate::graph::memory_node::GraphMemory;
use crate::graph::work::Work;
use crate::handles::{Handle, lock, new_handle};
use crate::operation::Operation;
use crate::status::Status;
use crate::stream::Stream;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_uint, c_void};
use std::sync::{LazyLock, Mutex};

// `hipMemPoolAttr`. The first three are switches of type `int`, and the others have 64 bits.
const FIRST_REUSE_POLICY: c_uint = 1;
const LAST_REUSE_POLICY: c_uint = 3;
const RELEASE_THRESHOLD: c_uint = 4;
const RESERVED: c_uint = 5;
const RESERVED_HIGH: c_uint = 6;
const USED: c_uint = 7;
const USED_HIGH: c_uint = 8;

/// `hipMemAccessFlagsProtReadWrite`.
const READ_WRITE: c_uint = 3;

/// `hipMemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub(crate) kind: c_uint,
    pub(crate) id: c_int,
}

impl Location {
    /// The one device.
    pub const DEVICE: Self = Self { kind: 1, id: 0 };

    fn check(self) -> Result {
        require(self.kind == Self::DEVICE.kind, Status::InvalidValue)?;
        require_device(self.id)
    }
}

/// `hipMemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    location: Location,
    flags: c_uint,
}

impl Access {
    /// A pool's own device cannot be kept from it.
    pub(crate) fn check(&self) -> Result {
        self.location.check()?;
        require(self.flags <= READ_WRITE, Status::InvalidValue)?;
        require(self.flags == READ_WRITE, Status::InvalidDevice)
    }
}

/// `hipMemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolProperties {
    allocation_type: c_uint,
    handle_types: c_uint,
    location: Location,
    security_attributes: Address,
    /// The most bytes that may be in use, or 0 for no limit. In HIP 5 it is reserved, and so 0.
    pub max_bytes: u64,
    reserved: [u8; 56],
}

impl PoolProperties {
    /// Those of the device's own pool.
    pub const DEFAULT: Self = Self {
        allocation_type: 1,
        handle_types: 0,
        location: Location::DEVICE,
        security_attributes: 0,
        max_bytes: 0,
        reserved: [0; 56],
    };

    pub(crate) fn check(&self) -> Result {
        let is_pinned = self.allocation_type == Self::DEFAULT.allocation_type;
        require(
            is_pinned && self.location.check().is_ok(),
            Status::InvalidValue,
        )
    }
}

#[derive(Default)]
struct Pool {
    max_bytes: u64,
    reuse_policies: [c_int; 3],
    /// How much stays reserved when it is not in use.
    release_threshold: u64,
    reserved: u64,
    reserved_high: u64,
    used: u64,
    used_high: u64,
}

impl Pool {
    fn new(max_bytes: u64) -> Self {
        Self {
            max_bytes,
            reuse_policies: [1; 3],
            ..Self::default()
        }
    }

    fn trim_to(&mut self, bytes: u64) {
        self.reserved = self.reserved.min(bytes).max(self.used);
    }
}

/// A live allocation from a pool.
struct Loan {
    pool: Handle,
    bytes: u64,
}

struct Pools {
    pools: BTreeMap<Handle, Pool>,
    default: Handle,
    current: Handle,
    loans: BTreeMap<Address, Loan>,
    /// The allocations that some stream is going to free.
    doomed: BTreeSet<Address>,
}

static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(|| {
    let default = new_handle();
    Mutex::new(Pools {
        pools: BTreeMap::from([(default, Pool::new(0))]),
        default,
        current: default,
        loans: BTreeMap::new(),
        doomed: BTreeSet::new(),
    })
});

impl Pools {
    fn pool(&mut self, pool: Handle) -> Result<&mut Pool> {
        self.pools.get_mut(&pool).ok_or(Status::InvalidValue)
    }

    /// Takes an allocation off its pool's account, if it has a pool.
    fn repay(&mut self, address: Address) {
        if let Some(loan) = self.loans.remove(&address)
            && let Ok(pool) = self.pool(loan.pool)
        {
            pool.used -= loan.bytes;
            pool.trim_to(pool.release_threshold);
        }
    }
}

/// Notes that an allocation has been freed, by whatever function.
pub(crate) fn forget(address: Address) {
    let mut pools = lock(&POOLS);
    pools.repay(address);
    pools.doomed.remove(&address);
}

fn allocate_from(
    handle: Handle,
    bytes: usize,
    stream: Handle,
    made_by: &'static str,
) -> Result<Address> {
    let stream = Stream::get(stream)?;
    let is_captured = capture::is_capturing(&stream);
    let mut pools = lock(&POOLS);
    let pool = pools.pool(handle)?;
    if bytes == 0 {
        return Ok(0);
    }

    if is_captured {
        drop(pools);
        let memory = GraphMemory::new(bytes, PoolProperties::DEFAULT, &[], made_by)?;
        let address = memory.address();
        return capture::add(&stream, Work::Allocate(memory)).map(|()| address);
    }

    let used = pool.used.saturating_add(bytes as u64);
    require(
        pool.max_bytes == 0 || used <= pool.max_bytes,
        Status::OutOfMemory,
    )?;
    let address = allocate(Kind::Device, bytes, 0, made_by)?;

    pool.used = used;
    pool.used_high = pool.used_high.max(used);
    pool.reserved = pool.reserved.max(used);
    pool.reserved_high = pool.reserved_high.max(pool.reserved);
    pools.loans.insert(
        address,
        Loan {
            pool: handle,
            bytes: bytes as u64,
        },
    );
    Ok(address)
}

/// Allocates from the device's current pool, for a stream's later work.
#[unsafe(no_mangle)]
pub extern "C" fn hipMallocAsync(
    pointer: Out<'_, Address>,
    bytes: usize,
    stream: Handle,
) -> Status {
    let pool = lock(&POOLS).current;
    call(|| pointer.set_with(|| allocate_from(pool, bytes, stream, "hipMallocAsync")))
}

/// Allocates from a pool, for a stream's later work.
#[unsafe(no_mangle)]
pub extern "C" fn hipMallocFromPoolAsync(
    pointer: Out<'_, Address>,
    bytes: usize,
    pool: Handle,
    stream: Handle,
) -> Status {
    call(|| pointer.set_with(|| allocate_from(pool, bytes, stream, "hipMallocFromPoolAsync")))
}

/// Frees an allocation after a stream's earlier work.
#[unsafe(no_mangle)]
pub extern "C" fn hipFreeAsync(pointer: Address, stream: Handle) -> Status {
    call(|| {
        let stream = Stream::get(stream)?;
        require_freeable(pointer, "hipFreeAsync")?;
        match (GraphMemory::at(pointer), capture::is_capturing(&stream)) {
            (Some(memory), true) => return capture::add(&stream, Work::Free(memory)),
            (Some(memory), false) => return stream.submit(memory.release()).map(drop),
            (None, true) => return Err(Status::InvalidValue),
            (None, false) => capture::require_uncaptured(&stream)?,
        }

        let mut pools = lock(&POOLS);
        require(pools.doomed.insert(pointer), Status::InvalidValue)?;
        pools.repay(pointer);
        drop(pools);

        let free = Operation::Free {
            address: pointer,
            freed_by: CallSite::here("hipFreeAsync"),
        };
        stream.submit(free).map(drop)
    })
}

/// The device's own pool.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetDefaultMemPool(pool: Out<'_, Handle>, device: c_int) -> Status {
    call(|| pool.set_with(|| require_device(device).map(|()| lock(&POOLS).default)))
}

/// The pool of [`hipMallocAsync`].
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetMemPool(pool: Out<'_, Handle>, device: c_int) -> Status {
    call(|| {
        require(device == 0, Status::InvalidValue)?;
        pool.set(lock(&POOLS).current)
    })
}

/// Chooses the pool of [`hipMallocAsync`].
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetMemPool(device: c_int, pool: Handle) -> Status {
    call(|| {
        require(device == 0, Status::InvalidValue)?;
        let mut pools = lock(&POOLS);
        pools.pool(pool)?;
        pools.current = pool;
        Ok(())
    })
}

/// Makes a pool.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPoolCreate(
    pool: Out<'_, Handle>,
    properties: Option<&PoolProperties>,
) -> Status {
    call(|| {
        let properties = properties.ok_or(Status::InvalidValue)?;
        properties.check()?;
        pool.set_with(|| {
            let handle = new_handle();
            lock(&POOLS)
                .pools
                .insert(handle, Pool::new(properties.max_bytes));
            Ok(handle)
        })
    })
}

/// Gives a pool up. Its allocations stay until they are freed.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPoolDestroy(pool: Handle) -> Status {
    call(|| {
        let mut pools = lock(&POOLS);
        require(pool != pools.default, Status::InvalidValue)?;
        pools.pools.remove(&pool).ok_or(Status::InvalidValue)?;
        if pools.current == pool {
            pools.current = pools.default;
        }
        Ok(())
    })
}

/// Lets a pool keep only `bytes`, or as many as are in use.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPoolTrimTo(pool: Handle, bytes: u64) -> Status {
    call(|| lock(&POOLS).pool(pool).map(|pool| pool.trim_to(bytes)))
}

/// One of a pool's settings or figures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemPoolGetAttribute(
    pool: Handle,
    attribute: c_uint,
    value: *mut c_void,
) -> Status {
    call(|| {
        require(!value.is_null(), Status::InvalidValue)?;
        let mut pools = lock(&POOLS);
        let pool = pools.pool(pool)?;

        let bytes = match attribute {
            FIRST_REUSE_POLICY..=LAST_REUSE_POLICY => {
                let policy = pool.reuse_policies[(attribute - FIRST_REUSE_POLICY) as usize];
                // SAFETY: the program has room for the attribute's type.
                unsafe { value.cast::<c_int>().write_unaligned(policy) };
                return Ok(());
            }
            RELEASE_THRESHOLD => pool.release_threshold,
            RESERVED => pool.reserved,
            RESERVED_HIGH => pool.reserved_high,
            USED => pool.used,
            USED_HIGH => pool.used_high,
            _ => return Err(Status::InvalidValue),
        };
        // SAFETY: the program has room for the attribute's type.
        unsafe { value.cast::<u64>().write_unaligned(bytes) };
        Ok(())
    })
}

/// Changes one of a pool's settings, or sets a high mark back to zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemPoolSetAttribute(
    pool: Handle,
    attribute: c_uint,
    value: *const c_void,
) -> Status {
    call(|| {
        require(!value.is_null(), Status::InvalidValue)?;
        let mut pools = lock(&POOLS);
        let pool = pools.pool(pool)?;

        // SAFETY: the program gives a value of the attribute's type.
        unsafe {
            let bytes = || value.cast::<u64>().read_unaligned();
            match attribute {
                FIRST_REUSE_POLICY..=LAST_REUSE_POLICY => {
                    let index = (attribute - FIRST_REUSE_POLICY) as usize;
                    pool.reuse_policies[index] = value.cast::<c_int>().read_unaligned();
                }
                RELEASE_THRESHOLD => pool.release_threshold = bytes(),
                RESERVED_HIGH if bytes() == 0 => pool.reserved_high = 0,
                USED_HIGH if bytes() == 0 => pool.used_high = 0,
                _ => return Err(Status::InvalidValue),
            }
        }
        Ok(())
    })
}

/// Says which devices can reach a pool. The one device always can.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemPoolSetAccess(
    pool: Handle,
    accesses: *const Access,
    count: usize,
) -> Status {
    call(|| {
        lock(&POOLS).pool(pool)?;
        require(count <= 1, Status::InvalidDevice)?;
        // SAFETY: the program gives that many.
        unsafe { slice_at(accesses, count) }?
            .iter()
            .try_for_each(Access::check)
    })
}

/// What a device may do with a pool's memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemPoolGetAccess(
    flags: Out<'_, c_uint>,
    pool: Handle,
    location: Option<&Location>,
) -> Status {
    call(|| {
        lock(&POOLS).pool(pool)?;
        require(
            location.is_some_and(|location| location.check().is_ok()),
            Status::InvalidValue,
        )?;
        flags.set(READ_WRITE)
    })
}
