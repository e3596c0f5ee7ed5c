//! Nodes that copy or fill memory. Each form of copy is kept as a copy in three dimensions.

use super::executable::set_step;
use super::store::{add_node, set_work, work_of};
use super::work::Work;
use crate::call::{Address, Out, Result, call, require};
use crate::copy::{Direction, Transfer};
use crate::driver_copy::{DriverCopy3D, read_3d};
use crate::handles::Handle;
use crate::pitched::{Copy3D, Extent, PitchedCopy, PitchedFill};
use crate::status::Status;
use crate::symbol::part_of;
use std::ffi::{c_uint, c_void};
use std::sync::Arc;

/// `hipMemsetParams`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct FillParams {
    pub to: Address,
    pub element_bytes: c_uint,
    pub height: u64,
    pub pitch: u64,
    pub value: c_uint,
    /// In elements.
    pub width: u64,
}

pub(super) fn fill_work(params: Option<&FillParams>) -> Result<Work> {
    let params = params.ok_or(Status::InvalidValue)?;
    require(
        matches!(params.element_bytes, 1 | 2 | 4),
        Status::InvalidValue,
    )?;
    require(params.width > 0 && params.height > 0, Status::InvalidValue)?;

    let extent = Extent {
        width: params.width.saturating_mul(params.element_bytes.into()),
        height: params.height,
        depth: 1,
    };
    let element_bytes = params.element_bytes as usize;
    PitchedFill::new(
        params.to,
        params.pitch,
        params.height,
        extent,
        params.value,
        element_bytes,
    )
    .map(Work::Fill)
}

// The program promises, for each of these, that an end in pageable memory is valid whenever the graph runs.

pub(super) unsafe fn work_3d(params: Option<&Copy3D>) -> Result<Work> {
    // SAFETY: the program's promise.
    let copy = unsafe { PitchedCopy::new(*params.ok_or(Status::InvalidValue)?) }?;
    Ok(Work::Copy(Arc::new(copy)))
}

unsafe fn work_of_driver(params: *const c_void) -> Result<Work> {
    // SAFETY: the program's promise.
    unsafe { work_3d(Some(&read_3d(params)?)) }
}

unsafe fn work_1d(to: Address, from: Address, bytes: usize, direction: Direction) -> Result<Work> {
    require(bytes > 0 && to != from, Status::InvalidValue)?;
    // SAFETY: the program's promise.
    let transfer = unsafe { Transfer::new(to, from, bytes as u64, direction) }?;
    Ok(Work::Copy(Arc::new(transfer.into())))
}

unsafe fn work_to_symbol(
    symbol: Address,
    from: Address,
    bytes: usize,
    offset: usize,
    direction: Direction,
) -> Result<Work> {
    let to = part_of(symbol, offset, bytes, direction, Direction::DeviceToHost)?;
    // SAFETY: the program's promise.
    unsafe { work_1d(to, from, bytes, direction) }
}

unsafe fn work_from_symbol(
    to: Address,
    symbol: Address,
    bytes: usize,
    offset: usize,
    direction: Direction,
) -> Result<Work> {
    let from = part_of(symbol, offset, bytes, direction, Direction::HostToDevice)?;
    // SAFETY: the program's promise.
    unsafe { work_1d(to, from, bytes, direction) }
}

/// Exports the three functions of one form of node, which take the parameters of the function that makes its work.
/// The driver's forms end with a context too, which is not read.
macro_rules! node_forms {
    ($($what:literal: $add:ident, $set:ident, $set_executable:ident = $work:ident($($name:ident: $ty:ty),*);)*) => {$(
        #[doc = concat!("Adds ", $what, ".")]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $add(
            node: Out<'_, Handle>, graph: Handle, dependencies: *const Handle, count: usize, $($name: $ty),*
        ) -> Status {
            // SAFETY: the program's promise.
            call(|| unsafe { add_node(node, graph, dependencies, count, || $work($($name),*)) })
        }

        #[doc = concat!("Changes a node to ", $what, ".")]
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "a fill is safe")]
        pub unsafe extern "C" fn $set(node: Handle, $($name: $ty),*) -> Status {
            // SAFETY: the program's promise.
            call(|| set_work(node, unsafe { $work($($name),*) }?))
        }

        #[doc = concat!("Changes a node of an executable graph to ", $what, ".")]
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "a fill is safe")]
        pub unsafe extern "C" fn $set_executable(executable: Handle, node: Handle, $($name: $ty),*) -> Status {
            // SAFETY: the program's promise.
            call(|| set_step(executable, node, unsafe { $work($($name),*) }?))
        }
    )*};
}

node_forms! {
    "a copy in three dimensions":
        hipGraphAddMemcpyNode, hipGraphMemcpyNodeSetParams, hipGraphExecMemcpyNodeSetParams
        = work_3d(params: Option<&Copy3D>);
    "a copy that a `HIP_MEMCPY3D` describes":
        hipDrvGraphAddMemcpyNode, hipDrvGraphMemcpyNodeSetParams, hipDrvGraphExecMemcpyNodeSetParams
        = work_of_driver(params: *const c_void);
    "a copy of consecutive bytes":
        hipGraphAddMemcpyNode1D, hipGraphMemcpyNodeSetParams1D, hipGraphExecMemcpyNodeSetParams1D
        = work_1d(to: Address, from: Address, bytes: usize, direction: Direction);
    "a copy to a variable":
        hipGraphAddMemcpyNodeToSymbol, hipGraphMemcpyNodeSetParamsToSymbol, hipGraphExecMemcpyNodeSetParamsToSymbol
        = work_to_symbol(symbol: Address, from: Address, bytes: usize, offset: usize, direction: Direction);
    "a copy from a variable":
        hipGraphAddMemcpyNodeFromSymbol, hipGraphMemcpyNodeSetParamsFromSymbol,
        hipGraphExecMemcpyNodeSetParamsFromSymbol
        = work_from_symbol(to: Address, symbol: Address, bytes: usize, offset: usize, direction: Direction);
    "a fill":
        hipGraphAddMemsetNode, hipGraphMemsetNodeSetParams, hipGraphExecMemsetNodeSetParams
        = fill_work(params: Option<&FillParams>);
}

/// [`hipGraphAddMemsetNode`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvGraphAddMemsetNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    params: Option<&FillParams>,
    _context: Handle,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipGraphAddMemsetNode(node, graph, dependencies, count, params) }
}

/// [`hipGraphExecMemsetNodeSetParams`].
#[unsafe(no_mangle)]
pub extern "C" fn hipDrvGraphExecMemsetNodeSetParams(
    executable: Handle,
    node: Handle,
    params: Option<&FillParams>,
    _context: Handle,
) -> Status {
    call(|| set_step(executable, node, fill_work(params)?))
}

fn copy_of(node: Handle) -> Result<Arc<PitchedCopy>> {
    match work_of(node)? {
        Work::Copy(copy) => Ok(copy),
        _ => Err(Status::InvalidValue),
    }
}

/// What a node copies.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphMemcpyNodeGetParams(node: Handle, params: Out<'_, Copy3D>) -> Status {
    call(|| params.set(copy_of(node)?.params))
}

/// What a node copies, in the driver's form. HIP 5 has no such function.
#[unsafe(no_mangle)]
pub extern "C" fn hipDrvGraphMemcpyNodeGetParams(
    node: Handle,
    params: Out<'_, DriverCopy3D<u64>>,
) -> Status {
    call(|| params.set(DriverCopy3D::of(&*copy_of(node)?)))
}

/// What a node fills.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphMemsetNodeGetParams(node: Handle, params: Out<'_, FillParams>) -> Status {
    call(|| match work_of(node)? {
        Work::Fill(PitchedFill {
            whole,
            strides,
            extent,
        }) => params.set(FillParams {
            to: whole.address,
            element_bytes: whole.element_bytes as c_uint,
            height: extent.height * extent.depth,
            pitch: strides.row,
            value: whole.value,
            width: extent.width / whole.element_bytes as u64,
        }),
        _ => Err(Status::InvalidValue),
    })
}
