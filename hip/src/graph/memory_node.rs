//! Nodes that allocate and free memory.
//!
//! Such memory has one address from the moment its node is added, through every launch. So it is really allocated
//! then, and freed only when it is out of use and no graph is left that could allocate it again. The nodes
//! themselves only mark it as in use or not.

use super::store::{add_node, store, work_of};
use super::work::Work;
use crate::allocate::allocate;
use crate::allocations::{self, Kind};
use crate::call::{Address, Out, Result, call, require, slice_at};
use crate::call_site::CallSite;
use crate::device::require_device;
use crate::handles::{Handle, lock};
use crate::operation::Operation;
use crate::pool::{Access, PoolProperties};
use crate::status::Status;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::sync::{Arc, Mutex, Weak};

// `hipGraphMemAttributeType`. No more is reserved than is used.
const USED: c_uint = 0;
const USED_HIGH: c_uint = 1;
const RESERVED: c_uint = 2;
const RESERVED_HIGH: c_uint = 3;

/// `hipMemAllocNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct AllocateParams {
    pub pool: PoolProperties,
    pub accesses: *const Access,
    pub access_count: usize,
    pub bytes: usize,
    /// The result.
    pub address: Address,
}

pub(crate) struct GraphMemory {
    address: Address,
    bytes: usize,
    pool: PoolProperties,
    accesses: Vec<Access>,
}

struct Ledger {
    by_address: BTreeMap<Address, Weak<GraphMemory>>,
    /// Memory in use outlives its graph.
    in_use: BTreeMap<Address, Arc<GraphMemory>>,
    used_bytes: usize,
    most_bytes: usize,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger {
    by_address: BTreeMap::new(),
    in_use: BTreeMap::new(),
    used_bytes: 0,
    most_bytes: 0,
});

impl GraphMemory {
    pub fn new(
        bytes: usize,
        pool: PoolProperties,
        accesses: &[Access],
        made_by: &'static str,
    ) -> Result<Arc<Self>> {
        require(bytes > 0, Status::InvalidValue)?;
        let address = allocate(Kind::Device, bytes, 0, made_by)?;
        let memory = Arc::new(Self {
            address,
            bytes,
            pool,
            accesses: accesses.to_vec(),
        });
        lock(&LEDGER)
            .by_address
            .insert(address, Arc::downgrade(&memory));
        Ok(memory)
    }

    /// The graph's memory that starts at `address`.
    pub fn at(address: Address) -> Option<Arc<Self>> {
        lock(&LEDGER).by_address.get(&address)?.upgrade()
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// The operation that marks it as in use.
    pub fn allocation(self: &Arc<Self>) -> Operation {
        let memory = self.clone();
        Operation::Action(Arc::new(move || {
            let mut ledger = lock(&LEDGER);
            if ledger
                .in_use
                .insert(memory.address, memory.clone())
                .is_none()
            {
                ledger.used_bytes += memory.bytes;
                ledger.most_bytes = ledger.most_bytes.max(ledger.used_bytes);
            }
        }))
    }

    /// The operation that marks it as out of use.
    pub fn release(self: &Arc<Self>) -> Operation {
        let memory = self.clone();
        // Freeing what no launch has allocated does no harm.
        Operation::Action(Arc::new(move || memory.release_now().unwrap_or(())))
    }

    /// Marks it as out of use. Fails if it is so already.
    pub fn release_now(&self) -> Result {
        let mut ledger = lock(&LEDGER);
        ledger
            .in_use
            .remove(&self.address)
            .ok_or(Status::InvalidValue)?;
        ledger.used_bytes -= self.bytes;
        Ok(())
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        lock(&LEDGER).by_address.remove(&self.address);
        // A reset of the device may have freed it.
        let _ = allocations::remove(self.address, CallSite::implicit("its graph"));
    }
}

/// Marks all memory as out of use.
pub(crate) fn reset() {
    let mut ledger = lock(&LEDGER);
    let in_use = std::mem::take(&mut ledger.in_use);
    ledger.used_bytes = 0;
    ledger.most_bytes = 0;
    drop(ledger);
    drop(in_use);
}

/// # Safety
/// `params` has as many accesses as it says.
pub(super) unsafe fn allocate_work(params: Option<&mut AllocateParams>) -> Result<Work> {
    let params = params.ok_or(Status::InvalidValue)?;
    params.pool.check()?;
    // SAFETY: the caller's promise.
    let accesses = unsafe { slice_at(params.accesses, params.access_count) }?;
    require(
        accesses.iter().all(|access| access.check().is_ok()),
        Status::InvalidValue,
    )?;

    let memory = GraphMemory::new(
        params.bytes,
        params.pool,
        accesses,
        "hipGraphAddMemAllocNode",
    )?;
    params.address = memory.address;
    Ok(Work::Allocate(memory))
}

/// The work of a new node of `graph` that frees a graph's memory. Only one of its nodes may do that.
pub(super) fn free_work(graph: Handle, address: Address) -> Result<Work> {
    let memory = GraphMemory::at(address).ok_or(Status::InvalidValue)?;
    for (_, node) in store().nodes_of(graph)? {
        require(
            !matches!(&node.work, Work::Free(other) if other.address == address),
            Status::InvalidValue,
        )?;
    }
    Ok(Work::Free(memory))
}

/// Adds a node that allocates memory, and gives its address in `params`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddMemAllocNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    params: Option<&mut AllocateParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || allocate_work(params)) })
}

/// What a node allocates.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphMemAllocNodeGetParams(
    node: Handle,
    params: Out<'_, AllocateParams>,
) -> Status {
    call(|| match work_of(node)? {
        Work::Allocate(memory) => params.set(AllocateParams {
            pool: memory.pool,
            accesses: memory
                .accesses
                .first()
                .map_or(std::ptr::null(), |_| memory.accesses.as_ptr()),
            access_count: memory.accesses.len(),
            bytes: memory.bytes,
            address: memory.address,
        }),
        _ => Err(Status::InvalidValue),
    })
}

/// Adds a node that frees what another has allocated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddMemFreeNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    address: Address,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe {
        add_node(node, graph, dependencies, count, || {
            free_work(graph, address)
        })
    })
}

/// [`hipGraphAddMemFreeNode`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvGraphAddMemFreeNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    address: Address,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipGraphAddMemFreeNode(node, graph, dependencies, count, address) }
}

/// What a node frees.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphMemFreeNodeGetParams(node: Handle, address: Out<'_, Address>) -> Status {
    call(|| match work_of(node)? {
        Work::Free(memory) => address.set(memory.address),
        _ => Err(Status::InvalidValue),
    })
}

/// The bytes of graphs' memory that are in use, or the most that have been.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetGraphMemAttribute(
    device: c_int,
    attribute: c_uint,
    bytes: Out<'_, usize>,
) -> Status {
    call(|| {
        require_device(device)?;
        match attribute {
            USED | RESERVED => bytes.set(lock(&LEDGER).used_bytes),
            USED_HIGH | RESERVED_HIGH => bytes.set(lock(&LEDGER).most_bytes),
            _ => Err(Status::InvalidValue),
        }
    })
}

/// Sets that high mark back to zero.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetGraphMemAttribute(
    device: c_int,
    attribute: c_uint,
    bytes: Option<&usize>,
) -> Status {
    call(|| {
        require_device(device)?;
        require(
            matches!(attribute, USED_HIGH | RESERVED_HIGH) && bytes == Some(&0),
            Status::InvalidValue,
        )?;
        lock(&LEDGER).most_bytes = 0;
        Ok(())
    })
}

/// Gives back memory that is cached for graphs, of which there is none.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGraphMemTrim(device: c_int) -> Status {
    call(|| require_device(device))
}
