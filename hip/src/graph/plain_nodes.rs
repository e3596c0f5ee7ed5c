//! Nodes that do nothing on the device themselves: empty ones, host functions, child graphs and events.

use super::executable::set_step;
use super::store::{add_node, set_work, store, work_of};
use super::work::Work;
use crate::call::{Address, Out, Result, call};
use crate::event::Event;
use crate::handles::Handle;
use crate::status::Status;
use crate::stream_work::HostFunction;

/// `hipHostNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostParams {
    /// What to call.
    pub function: Option<HostFunction>,
    /// Its argument.
    pub data: Address,
}

pub(crate) fn host_work(params: Option<&HostParams>) -> Result<Work> {
    let params = params.ok_or(Status::InvalidValue)?;
    let function = params.function.ok_or(Status::InvalidValue)?;
    Ok(Work::Host {
        function,
        data: params.data,
    })
}

pub(super) fn record_work(event: Handle) -> Result<Work> {
    Event::get(event).map_err(|_| Status::InvalidValue)?;
    Ok(Work::Record(event))
}

pub(super) fn wait_work(event: Handle) -> Result<Work> {
    Event::get(event).map_err(|_| Status::InvalidValue)?;
    Ok(Work::Wait(event))
}

/// Adds a node that only joins others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddEmptyNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || Ok(Work::Empty)) })
}

/// Adds a call of a function of the program's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddHostNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    params: Option<&HostParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || host_work(params)) })
}

/// What a host node calls.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphHostNodeGetParams(node: Handle, params: Out<'_, HostParams>) -> Status {
    call(|| match work_of(node)? {
        Work::Host { function, data } => params.set(HostParams {
            function: Some(function),
            data,
        }),
        _ => Err(Status::InvalidValue),
    })
}

/// Changes what a host node calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphHostNodeSetParams(
    node: Handle,
    params: Option<&HostParams>,
) -> Status {
    call(|| set_work(node, host_work(params)?))
}

/// Changes what a host node calls in an executable graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphExecHostNodeSetParams(
    executable: Handle,
    node: Handle,
    params: Option<&HostParams>,
) -> Status {
    call(|| set_step(executable, node, host_work(params)?))
}

/// Adds a node that runs its own copy of `child`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddChildGraphNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    child: Handle,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || store().embed(child)) })
}

/// A node's own graph, which the program may change.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphChildGraphNodeGetGraph(node: Handle, graph: Out<'_, Handle>) -> Status {
    call(|| match work_of(node)? {
        Work::Child(child) => graph.set(child),
        _ => Err(Status::InvalidValue),
    })
}

/// Adds a node that records an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddEventRecordNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    event: Handle,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || record_work(event)) })
}

/// The event that a node records.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphEventRecordNodeGetEvent(node: Handle, event: Out<'_, Handle>) -> Status {
    call(|| match work_of(node)? {
        Work::Record(handle) => event.set(handle),
        _ => Err(Status::InvalidValue),
    })
}

/// Changes the event that a node records.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphEventRecordNodeSetEvent(node: Handle, event: Handle) -> Status {
    call(|| set_work(node, record_work(event)?))
}

/// Changes the event that a node records in an executable graph.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecEventRecordNodeSetEvent(
    executable: Handle,
    node: Handle,
    event: Handle,
) -> Status {
    call(|| set_step(executable, node, record_work(event)?))
}

/// Adds a node that waits for an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddEventWaitNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    event: Handle,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || wait_work(event)) })
}

/// The event that a node waits for.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphEventWaitNodeGetEvent(node: Handle, event: Out<'_, Handle>) -> Status {
    call(|| match work_of(node)? {
        Work::Wait(handle) => event.set(handle),
        _ => Err(Status::InvalidValue),
    })
}

/// Changes the event that a node waits for.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphEventWaitNodeSetEvent(node: Handle, event: Handle) -> Status {
    call(|| set_work(node, wait_work(event)?))
}

/// Changes the event that a node waits for in an executable graph.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecEventWaitNodeSetEvent(
    executable: Handle,
    node: Handle,
    event: Handle,
) -> Status {
    call(|| set_step(executable, node, wait_work(event)?))
}
