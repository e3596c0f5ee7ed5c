//! The functions that take the parameters of any kind of node, as a tagged union.

use super::copy_node::{FillParams, fill_work, work_3d};
use super::executable::set_step;
use super::kernel_node::{KernelParams, kernel_work};
use super::memory_node::{AllocateParams, allocate_work, free_work};
use super::plain_nodes::{HostParams, host_work, record_work, wait_work};
use super::store::{add_node, set_work, store, work_of};
use super::update::update_child;
use super::work::{Kind, Work};
use crate::call::{Address, Out, Result, call, require};
use crate::handles::Handle;
use crate::pitched::Copy3D;
use crate::status::Status;
use std::ffi::c_int;

/// `hipMemcpyNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CopyParams {
    reserved: [c_int; 4],
    copy: Copy3D,
}

#[repr(C)]
union Payload {
    kernel: KernelParams,
    copy: CopyParams,
    fill: FillParams,
    host: HostParams,
    /// A graph or an event.
    handle: Handle,
    allocate: AllocateParams,
    free: Address,
}

/// The start of `hipGraphNodeParams`, which came with HIP 6.
#[repr(C)]
pub struct NodeParams {
    kind: c_int,
    reserved: [c_int; 3],
    payload: Payload,
}

impl NodeParams {
    fn is(&self, kind: Kind) -> bool {
        self.kind == kind as c_int
    }

    /// The work of the kinds that own nothing, and so can be replaced.
    ///
    /// # Safety
    /// The payload is that of the kind, and valid as for that kind's own functions.
    unsafe fn plain_work(&self) -> Result<Work> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                _ if self.is(Kind::Kernel) => kernel_work(Some(&self.payload.kernel)),
                _ if self.is(Kind::Copy) => work_3d(Some(&self.payload.copy.copy)),
                _ if self.is(Kind::Fill) => fill_work(Some(&self.payload.fill)),
                _ if self.is(Kind::Host) => host_work(Some(&self.payload.host)),
                _ if self.is(Kind::Wait) => wait_work(self.payload.handle),
                _ if self.is(Kind::Record) => record_work(self.payload.handle),
                _ if self.is(Kind::Empty) => Ok(Work::Empty),
                _ if self.is(Kind::Allocate) || self.is(Kind::Free) => Err(Status::NotSupported),
                _ => Err(Status::InvalidValue),
            }
        }
    }
}

/// Adds a node of any kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    params: Option<&mut NodeParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe {
        add_node(node, graph, dependencies, count, || {
            match params.ok_or(Status::InvalidValue)? {
                params if params.is(Kind::Child) => store().embed(params.payload.handle),
                params if params.is(Kind::Allocate) => {
                    allocate_work(Some(&mut params.payload.allocate))
                }
                params if params.is(Kind::Free) => free_work(graph, params.payload.free),
                params => params.plain_work(),
            }
        })
    })
}

/// Changes a node of any kind but those that allocate and free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphNodeSetParams(
    node: Handle,
    params: Option<&NodeParams>,
) -> Status {
    call(|| {
        let params = params.ok_or(Status::InvalidValue)?;
        let old = work_of(node)?;
        require(params.is(old.kind()), Status::InvalidValue)?;
        let Work::Child(old_child) = old else {
            // SAFETY: the program's promise.
            return set_work(node, unsafe { params.plain_work() }?);
        };

        // SAFETY: the payload of this kind is a graph.
        let work = store().embed(unsafe { params.payload.handle })?;
        set_work(node, work)?;
        let shares = store().remove_graph(old_child);
        drop(shares);
        Ok(())
    })
}

/// The same, in an executable graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphExecNodeSetParams(
    executable: Handle,
    node: Handle,
    params: Option<&NodeParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe {
        match params.ok_or(Status::InvalidValue)? {
            params if params.is(Kind::Child) => {
                update_child(executable, node, params.payload.handle)
            }
            params => set_step(executable, node, params.plain_work()?),
        }
    })
}
