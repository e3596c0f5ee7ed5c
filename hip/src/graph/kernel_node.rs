//! Nodes that launch a kernel.

use super::executable::set_step;
use super::store::{add_node, set_work, store, work_of};
use super::work::Work;
use crate::call::{Address, Out, Result, call, require};
use crate::function::function_named_by;
use crate::handles::Handle;
use crate::launch::{Arguments, Dim3, KernelLaunch, Shape};
use crate::launch_forms::Pointers;
use crate::status::Status;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize};

// `hipKernelNodeAttrID`.
const ACCESS_POLICY_WINDOW: c_uint = 1;
const COOPERATIVE: c_uint = 2;
const PRIORITY: c_uint = 8;

/// `hipKernelNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct KernelParams {
    pub block: Dim3,
    pub extra: Pointers,
    /// A kernel's stub, or a `hipFunction_t`.
    pub function: Address,
    pub grid: Dim3,
    pub arguments: Pointers,
    pub shared_bytes: c_uint,
}

/// `hipAccessPolicyWindow`, a hint for a cache that AMD's GPUs do not have.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Window {
    base: Address,
    hit_property: c_uint,
    hit_ratio: f32,
    miss_property: c_uint,
    bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    window: Window,
    cooperative: c_int,
    priority: c_int,
}

/// A copy of the arguments for the program to look at. Programs edit it in place and hand it back, hence atomics.
struct ShownArguments {
    _values: Vec<AtomicU8>,
    pointers: Vec<AtomicUsize>,
}

#[derive(Clone)]
pub(crate) struct KernelNode {
    pub launch: KernelLaunch,
    pub attributes: Attributes,
    shown: Arc<ShownArguments>,
}

impl KernelNode {
    pub fn new(launch: KernelLaunch) -> Result<Self> {
        let values: Vec<AtomicU8> = launch.arguments.iter().map(|&byte| byte.into()).collect();
        let parameters = launch.function.loaded()?.kernel.parameters();
        let pointers = parameters
            .map(|parameter| (values.as_ptr() as usize + parameter.offset).into())
            .collect();

        let attributes = Attributes {
            cooperative: launch.is_cooperative.into(),
            ..Attributes::default()
        };
        let shown = Arc::new(ShownArguments {
            _values: values,
            pointers,
        });
        Ok(Self {
            launch,
            attributes,
            shown,
        })
    }

    pub fn to_launch(&self) -> KernelLaunch {
        KernelLaunch {
            is_cooperative: self.attributes.cooperative != 0,
            ..self.launch.clone()
        }
    }

    fn params(&self) -> KernelParams {
        let launch = &self.launch;
        KernelParams {
            block: launch.shape.block,
            extra: std::ptr::null(),
            function: launch.stub.unwrap_or_else(|| launch.function.handle()),
            grid: launch.shape.grid(),
            arguments: self.shown.pointers.as_ptr().cast(),
            shared_bytes: launch.shape.shared_bytes,
        }
    }
}

/// # Safety
/// `params` has a value for each of the kernel's parameters.
pub(super) unsafe fn kernel_work(params: Option<&KernelParams>) -> Result<Work> {
    let params = params.ok_or(Status::InvalidValue)?;
    let function = function_named_by(params.function)?;
    let shared_bytes = params.shared_bytes as usize;
    let shape = Shape::of_blocks(
        params.grid,
        params.block,
        shared_bytes,
        Status::InvalidValue,
    )?;

    // SAFETY: the caller's promise.
    let mut launch = unsafe {
        KernelLaunch::new(
            function,
            shape,
            Arguments::either(params.arguments, params.extra)?,
        )
    }?;
    launch.stub = Some(params.function);
    KernelNode::new(launch).map(Work::Kernel)
}

fn with_attributes<T>(node: Handle, body: impl FnOnce(&mut Attributes) -> Result<T>) -> Result<T> {
    match &mut store().node_mut(node)?.work {
        Work::Kernel(kernel) => body(&mut kernel.attributes),
        _ => Err(Status::InvalidValue),
    }
}

/// Adds a launch. Its arguments are copied at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddKernelNode(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    params: Option<&KernelParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { add_node(node, graph, dependencies, count, || kernel_work(params)) })
}

/// A node's launch. Its arguments last until the node is changed or destroyed.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphKernelNodeGetParams(
    node: Handle,
    params: Out<'_, KernelParams>,
) -> Status {
    call(|| match work_of(node)? {
        Work::Kernel(kernel) => params.set(kernel.params()),
        _ => Err(Status::InvalidValue),
    })
}

/// Changes a node's launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphKernelNodeSetParams(
    node: Handle,
    params: Option<&KernelParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| set_work(node, unsafe { kernel_work(params) }?))
}

/// Changes a node's launch in an executable graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphExecKernelNodeSetParams(
    executable: Handle,
    node: Handle,
    params: Option<&KernelParams>,
) -> Status {
    // SAFETY: the program's promise.
    call(|| set_step(executable, node, unsafe { kernel_work(params) }?))
}

impl Window {
    fn checked(self) -> Result<Self> {
        const PERSISTING: c_uint = 2;

        // The device's `accessPolicyMaxWindowSize` is 0.
        let is_valid = (0.0..=1.0).contains(&self.hit_ratio)
            && self.hit_property <= PERSISTING
            && self.miss_property < PERSISTING
            && self.bytes == 0;
        require(is_valid, Status::InvalidValue).map(|()| self)
    }
}

/// Sets an attribute of a kernel's node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphKernelNodeSetAttribute(
    node: Handle,
    attribute: c_uint,
    value: *const c_void,
) -> Status {
    call(|| {
        require(!value.is_null(), Status::InvalidValue)?;
        with_attributes(node, |attributes| {
            // SAFETY: the program gives a union in which it has set the attribute's member.
            unsafe {
                match attribute {
                    ACCESS_POLICY_WINDOW => {
                        attributes.window = value.cast::<Window>().read().checked()?
                    }
                    COOPERATIVE => attributes.cooperative = value.cast::<c_int>().read(),
                    PRIORITY => attributes.priority = value.cast::<c_int>().read(),
                    _ => return Err(Status::InvalidValue),
                }
            }
            Ok(())
        })
    })
}

/// An attribute of a kernel's node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphKernelNodeGetAttribute(
    node: Handle,
    attribute: c_uint,
    value: *mut c_void,
) -> Status {
    call(|| {
        require(!value.is_null(), Status::InvalidValue)?;
        let attributes = with_attributes(node, |attributes| Ok(*attributes))?;
        // SAFETY: the program gives a union that has all these members.
        unsafe {
            match attribute {
                ACCESS_POLICY_WINDOW => value.cast::<Window>().write(attributes.window),
                COOPERATIVE => value.cast::<c_int>().write(attributes.cooperative),
                PRIORITY => value.cast::<c_int>().write(attributes.priority),
                _ => return Err(Status::InvalidValue),
            }
        }
        Ok(())
    })
}

/// Gives one kernel's node the attributes of another.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphKernelNodeCopyAttributes(from: Handle, to: Handle) -> Status {
    call(|| {
        let copy = with_attributes(from, |attributes| Ok(*attributes))?;
        with_attributes(to, |attributes| {
            *attributes = copy;
            Ok(())
        })
    })
}
