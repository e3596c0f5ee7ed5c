//! The program's device code: binaries, and the functions and variables in them. Each is loaded on its first use.

use crate::allocations::{self, Allocation, Kind};
use crate::call::{Address, Result};
use crate::call_site::CallSite;
use crate::function::Preferences;
use crate::handles::{Handle, Handles, lock};
use crate::loaded_object::LoadedObject;
use crate::status::Status;
use crate::{device, image, report, runtime};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, OnceLock};
use wavejit::{Kernel, Module, Resources};

/// The functions that the program has handles of.
pub static FUNCTIONS: Handles<Function> = Handles::new();

/// A fat binary, or a module that the program has loaded.
#[derive(Default)]
pub struct Binary {
    /// The address of a fat binary's bundle, until the library that holds it is closed.
    image: Mutex<Option<usize>>,
    module: OnceLock<Result<Module>>,
    /// The `__managed__` variables. In the module, each is a pointer to memory that the runtime provides.
    managed: Mutex<Vec<ManagedVariable>>,
    /// What to take back when it is unloaded.
    function_handles: Mutex<Vec<Handle>>,
    variable_addresses: Mutex<Vec<Address>>,
}

struct ManagedVariable {
    name: String,
    allocation: Arc<Allocation>,
}

/// Clang gives the initial value of the managed variable `x` the symbol `x.managed`.
const MANAGED_SUFFIX: &str = ".managed";

impl Binary {
    /// A fat binary. Nothing of it is read yet.
    ///
    /// # Safety
    /// `image` is null, or a bundle that stays until [`Binary::unload`].
    pub unsafe fn embedded(image: *const u8) -> Self {
        Self {
            image: Mutex::new((!image.is_null()).then_some(image as usize)),
            ..Self::default()
        }
    }

    /// A module, which messages call `name`.
    pub fn load(name: &str, file: &[u8]) -> Result<Self> {
        let device = runtime::device()?;
        if !image::is_one(file) {
            return Err(Status::InvalidImage);
        }
        let module = device.load_bytes(name, file).map_err(|error| {
            report::print(&error.render());
            Status::NoBinaryForGpu
        })?;

        // No host code registers a module's managed variables.
        let binary = Self::default();
        for symbol in module.variable_names() {
            if let Some(name) = symbol.strip_suffix(MANAGED_SUFFIX) {
                let initial = module
                    .variable::<u8>(symbol)
                    .and_then(|variable| variable.read());
                binary.add_managed(name, &initial.map_err(|_| Status::InvalidImage)?)?;
            }
        }
        binary.link_managed(&module);
        binary.module.get_or_init(|| Ok(module));
        Ok(binary)
    }

    pub fn module(&self) -> Result<&Module> {
        let device = runtime::device()?;
        let load = || {
            // The lock keeps the library from being closed meanwhile.
            let image = lock(&self.image);
            let start = image.ok_or(Status::InvalidImage)?;
            let path = LoadedObject::at(start).map(|object| object.path());
            let name = path.map_or("a fat binary".into(), |path| path.display().to_string());

            // SAFETY: the image has not been unloaded.
            let bundle = unsafe { image::at(start as *const u8) };
            let Some(bundle) = bundle else {
                report::warn(&format!(
                    "{name} has a fat binary of an unknown kind, or one that is too large"
                ));
                return Err(Status::InvalidImage);
            };
            let module = device.load_bytes(&name, bundle).map_err(|error| {
                report::unsupported(&error, None);
                Status::NoBinaryForGpu
            })?;
            self.link_managed(&module);
            Ok(module)
        };
        self.module
            .get_or_init(load)
            .as_ref()
            .map_err(|&status| status)
    }

    /// Provides the memory of a managed variable.
    pub fn add_managed(&self, name: &str, initial: &[u8]) -> Result<Address> {
        let buffer = runtime::device()?
            .pinned(initial.len())
            .map_err(|_| Status::OutOfMemory)?;
        buffer.write(initial).map_err(|_| Status::InvalidValue)?;

        let start = buffer.address();
        allocations::insert(
            variable(Kind::Managed, name, start, initial.len()),
            Some(buffer),
        )?;
        lock(&self.variable_addresses).push(start);
        if let Some(allocation) = allocations::find(start) {
            lock(&self.managed).push(ManagedVariable {
                name: name.into(),
                allocation,
            });
        }
        Ok(start)
    }

    fn link_managed(&self, module: &Module) {
        for ManagedVariable { name, allocation } in lock(&self.managed).iter() {
            // The compiler leaves out a variable that no kernel uses.
            if let Ok(pointer) = module.variable::<u64>(name) {
                let _ = pointer.write(&[allocation.start]);
            }
        }
    }

    /// The memory of the variable whose symbol is `name`. From now on, copies are checked against its size.
    pub fn variable(&self, name: &str) -> Result<Arc<Allocation>> {
        if let Some(managed) = lock(&self.managed)
            .iter()
            .find(|managed| managed.name == name)
        {
            return Ok(managed.allocation.clone());
        }

        let found = self
            .module()?
            .variable::<u8>(name)
            .map_err(|_| Status::NotFound)?;
        let start = found.address();
        let mut known = lock(&self.variable_addresses);
        if allocations::find(start).is_none() {
            allocations::insert(variable(Kind::Variable, name, start, found.len()), None)?;
            known.push(start);
        }
        allocations::find(start).ok_or(Status::NotFound)
    }

    /// Takes back all that the program was given of it. The code goes when no operation holds it any more.
    pub fn unload(&self, function: &'static str) {
        lock(&self.image).take();
        for handle in std::mem::take(&mut *lock(&self.function_handles)) {
            FUNCTIONS.remove(handle);
        }
        for start in std::mem::take(&mut *lock(&self.variable_addresses)) {
            let _ = allocations::remove(start, CallSite::implicit(function));
        }
    }
}

fn variable(kind: Kind, name: &str, start: Address, len: usize) -> Allocation {
    Allocation {
        variable: Some(name.into()),
        ..Allocation::new(kind, start, len as u64, CallSite::implicit("its module"))
    }
}

/// A kernel of a binary.
pub struct Function {
    pub binary: Arc<Binary>,
    /// Its symbol.
    pub name: CString,
    pub preferences: Mutex<Preferences>,
    loaded: OnceLock<Result<Loaded>>,
    handle: OnceLock<Handle>,
}

/// A function that has been read from its binary. It is compiled at its first launch.
pub struct Loaded {
    pub kernel: Kernel,
    pub resources: Resources,
    /// The bytes up to the end of its last explicit argument.
    pub argument_bytes: usize,
    /// The kernel with other sizes of stack. Each is compiled anew, so they are kept.
    by_stack_bytes: Mutex<BTreeMap<u32, Kernel>>,
}

impl Loaded {
    /// The kernel with the stack that the program has chosen.
    pub fn runnable(&self) -> Result<Cow<'_, Kernel>> {
        match device::stack_bytes() {
            Some(bytes) => self.with_stack_bytes(bytes).map(Cow::Owned),
            None => Ok(Cow::Borrowed(&self.kernel)),
        }
    }

    fn with_stack_bytes(&self, bytes: u32) -> Result<Kernel> {
        let mut known = lock(&self.by_stack_bytes);
        if let Some(kernel) = known.get(&bytes) {
            return Ok(kernel.clone());
        }

        let kernel = self.kernel.with_stack_bytes(bytes).map_err(|error| {
            report::unsupported(&error, Some(self.kernel.name()));
            Status::LaunchOutOfResources
        })?;
        known.insert(bytes, kernel.clone());
        Ok(kernel)
    }
}

impl Function {
    pub fn new(binary: Arc<Binary>, name: &CStr) -> Arc<Self> {
        Arc::new(Self {
            binary,
            name: name.into(),
            preferences: Mutex::default(),
            loaded: OnceLock::new(),
            handle: OnceLock::new(),
        })
    }

    /// The function that a `hipFunction_t` stands for.
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        FUNCTIONS.get(handle).ok_or(Status::InvalidHandle)
    }

    /// Its `hipFunction_t`.
    pub fn handle(self: &Arc<Self>) -> Handle {
        *self.handle.get_or_init(|| {
            let handle = FUNCTIONS.insert(self.clone());
            lock(&self.binary.function_handles).push(handle);
            handle
        })
    }

    pub fn loaded(&self) -> Result<&Loaded> {
        let module = self.binary.module()?;
        let load = || {
            let name = self.name.to_string_lossy();
            let kernel = module.kernel(&name).map_err(|error| {
                report::unsupported(&error, Some(&name));
                Status::InvalidDeviceFunction
            })?;
            let ends = kernel
                .parameters()
                .map(|parameter| parameter.offset + parameter.size);
            Ok(Loaded {
                by_stack_bytes: Mutex::default(),
                argument_bytes: ends.max().unwrap_or(0),
                resources: kernel.resources(),
                kernel,
            })
        };
        self.loaded
            .get_or_init(load)
            .as_ref()
            .map_err(|&status| status)
    }
}
