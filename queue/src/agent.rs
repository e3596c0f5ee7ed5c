//! What a device's queues share: its engine, threads and memory, and the objects that packets name by handle.

use crate::Cause;
use crate::bell::Bell;
use crate::checking::Runnable;
use crate::group::Group;
use crate::signal::Signal;
use crate::tensor::Kernels;
use rustc_hash::FxHashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, Weak};
use wavejit_checker::CheckedKernel;
use wavejit_ir::Kernel;
use wavejit_memory::Memory;
use wavejit_runtime::module::Context;
use wavejit_runtime::{Engine, Executable, Workers, default_wave_size};

/// Handles count up from here, past every address, and are never reused, on any device.
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 60);
/// Asks [`Agent::register`] to choose the handle. No object has this one.
const NEW_HANDLE: u64 = 0;

/// What a launch may choose and a dispatch packet has no field for. A handle stands for a kernel with one of these.
///
/// Captures store it, so the order of its fields, and of [`Arena`]'s, is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Variant {
    /// Lanes in a wave.
    pub wave_size: u32,
    /// The global id of the first work-item.
    pub offset: [u32; 3],
    /// For SFIR v1's raw form.
    pub arena: Option<Arena>,
}

/// What a launch in SFIR v1's raw form has in place of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Arena {
    /// The buffer that is all of global memory.
    pub address: u64,
    /// The size of the argument block.
    pub kernarg_bytes: u32,
}

impl Variant {
    /// That of a launch which chooses nothing.
    pub fn usual(kernel: &Kernel) -> Self {
        Self {
            wave_size: default_wave_size(kernel),
            offset: [0; 3],
            arena: None,
        }
    }
}

/// What a handle can name.
#[derive(Clone)]
pub(crate) enum Object {
    /// Weak, since a handle does not keep its kernel alive.
    Kernel(Weak<Runnable>, Variant),
    Signal(Arc<Signal>),
    Group(Arc<Group>),
}

type Objects = RwLock<FxHashMap<u64, Object>>;

/// A handle, which names its object until this is dropped.
pub struct Handle {
    pub(crate) value: u64,
    objects: Arc<Objects>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut objects = self.objects.write().unwrap_or_else(PoisonError::into_inner);
        objects.remove(&self.value);
    }
}

/// An object with its handle.
pub struct Named<T> {
    object: Arc<T>,
    handle: Handle,
}

impl<T> Named<T> {
    /// What packets call it.
    pub fn handle(&self) -> u64 {
        self.handle.value
    }
}

impl<T> Deref for Named<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

/// A kernel that packets can name.
pub struct Dispatchable {
    pub(crate) executable: Arc<Runnable>,
    /// The handle of its usual variant, once a queue has needed it.
    usual_handle: OnceLock<Handle>,
}

impl Dispatchable {
    /// Takes no handle yet, so a kernel that is never queued costs the agent nothing.
    pub fn new(executable: Arc<Executable>) -> Self {
        Self {
            executable: Arc::new(Runnable::new(executable)),
            usual_handle: OnceLock::new(),
        }
    }

    /// The kernel as the checker runs it.
    pub fn checked(&self) -> &CheckedKernel {
        &self.executable.checked
    }
}

/// A device, as its queues see it.
pub struct Agent {
    pub(crate) engine: Engine,
    pub(crate) workers: Arc<Workers>,
    pub(crate) memory: Memory,
    pub(crate) tensor_kernels: Kernels,
    /// Rung when a signal or a group changes.
    pub(crate) bell: Arc<Bell>,
    objects: Arc<Objects>,
}

impl Agent {
    /// Starts no thread and compiles nothing.
    pub fn new(context: &Context) -> Self {
        Self {
            engine: context.engine.clone(),
            workers: context.workers.clone(),
            memory: context.memory.clone(),
            tensor_kernels: Kernels::default(),
            bell: Arc::default(),
            objects: Arc::default(),
        }
    }

    /// Gives `object` the handle `wanted`, or a new one if that is [`NEW_HANDLE`].
    pub(crate) fn register(&self, wanted: u64, object: Object) -> Handle {
        let value = match wanted {
            NEW_HANDLE => NEXT_HANDLE.fetch_add(1, Relaxed),
            _ => wanted,
        };

        let mut objects = self.objects.write().unwrap_or_else(PoisonError::into_inner);
        objects.insert(value, object);
        Handle {
            value,
            objects: Arc::clone(&self.objects),
        }
    }

    /// A new signal.
    pub fn new_signal(&self, value: i64) -> Named<Signal> {
        let object = Arc::new(Signal::new(value, self.bell.clone()));
        Named {
            handle: self.register(NEW_HANDLE, Object::Signal(object.clone())),
            object,
        }
    }

    /// A new group.
    pub fn new_group(&self, members: usize) -> Named<Group> {
        let object = Arc::new(Group::new(members, self.bell.clone()));
        Named {
            handle: self.register(NEW_HANDLE, Object::Group(object.clone())),
            object,
        }
    }

    /// Whether `named` was made here.
    pub fn owns<T>(&self, named: &Named<T>) -> bool {
        Arc::ptr_eq(&self.objects, &named.handle.objects)
    }

    /// The handle of a kernel of this device in its usual variant. For machine code it is the descriptor's address.
    pub fn kernel_handle(&self, kernel: &Dispatchable) -> u64 {
        let handle = kernel.usual_handle.get_or_init(|| {
            let executable = &kernel.executable;
            let variant = Variant::usual(executable.kernel());
            let object = Object::Kernel(Arc::downgrade(executable), variant);
            self.register(executable.kernel_object, object)
        });
        handle.value
    }

    /// A new handle for a kernel of this device.
    pub(crate) fn variant_handle(&self, executable: &Arc<Runnable>, variant: Variant) -> Handle {
        self.register(
            NEW_HANDLE,
            Object::Kernel(Arc::downgrade(executable), variant),
        )
    }

    fn find(&self, handle: u64) -> Option<Object> {
        let objects = self.objects.read().unwrap_or_else(PoisonError::into_inner);
        objects.get(&handle).cloned()
    }

    pub(crate) fn kernel(&self, handle: u64) -> Result<(Arc<Runnable>, Variant), Cause> {
        if let Some(Object::Kernel(executable, variant)) = self.find(handle)
            && let Some(executable) = executable.upgrade()
        {
            return Ok((executable, variant));
        }
        Err(not_a("kernel", handle))
    }

    pub(crate) fn signal(&self, handle: u64) -> Result<Arc<Signal>, Cause> {
        match self.find(handle) {
            Some(Object::Signal(signal)) => Ok(signal),
            _ => Err(not_a("signal", handle)),
        }
    }

    pub(crate) fn group(&self, handle: u64) -> Result<Arc<Group>, Cause> {
        match self.find(handle) {
            Some(Object::Group(group)) => Ok(group),
            _ => Err(not_a("group", handle)),
        }
    }
}

fn not_a(what: &str, handle: u64) -> Cause {
    Cause::Refused(format!(
        "{handle:#x} is not the handle of a live {what} of this device"
    ))
}
