//! Loaded files, and the kernels in them.

use crate::{Args, Device, Error, ErrorKind, Grid, Launch, Result, names};
use std::fmt;
use std::sync::{Arc, OnceLock};
use wavejit_checker::CheckedKernel;
use wavejit_frontends::amdgpu::KernelMetadata;
use wavejit_queue::Dispatchable;
use wavejit_runtime::Executable;
use wavejit_runtime::module::Contents;

pub(crate) struct Loaded {
    device: Device,
    name: String,
    /// These drop before `contents`. The handle of machine code is an address in an image, so it must be given up
    /// before another module can have that address.
    kernels: Vec<KernelEntry>,
    contents: Contents,
}

struct KernelEntry {
    name: String,
    /// Made when the kernel is first asked for.
    forms: OnceLock<Result<Arc<Forms>>>,
}

/// One kernel, in the form that each way of running it needs.
struct Forms {
    executable: Arc<Executable>,
    dispatchable: Dispatchable,
}

impl Forms {
    fn new(executable: Executable) -> Arc<Self> {
        let executable = Arc::new(executable);
        Arc::new(Self {
            dispatchable: Dispatchable::new(executable.clone()),
            executable,
        })
    }
}

/// A file of kernels on a device; see [`Device::load`]. Clones are the same module.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Loaded>);

impl Module {
    pub(crate) fn new(device: &Device, name: &str, bytes: &[u8]) -> Result<Self> {
        let contents = Contents::load(&device.0.context, name, bytes)
            .map_err(|error| Error::of_load(name, error))?;
        let entry = |name| KernelEntry {
            name,
            forms: OnceLock::new(),
        };
        let kernels = contents.kernel_names().into_iter().map(entry).collect();

        Ok(Self(Arc::new(Loaded {
            device: device.clone(),
            name: name.into(),
            contents,
            kernels,
        })))
    }

    /// The names of its kernels, in the file's order. Those from C++ are mangled.
    pub fn kernel_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.kernels.iter().map(|entry| entry.name.as_str())
    }

    /// The kernel called `name`. A C++ kernel answers to its symbol, and to its name with or without its parameters
    /// and template arguments, as long as only one kernel does: `_Z4fillPii`, `fill(int*, int)` or `fill`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.kernel_at(self.position(name)?)
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        let symbols: Vec<_> = self.kernel_names().collect();
        let found = names::find(&symbols, name);
        let mut distinct: Vec<_> = found.iter().map(|&position| symbols[position]).collect();
        // Each source file of a library has its own copy of the templates that it uses.
        distinct.dedup_by(|later, first| later == first && !names::is_local(first));

        match distinct.len() {
            0 => Err(self.no_kernel(&format!("has no kernel `{name}`"))),
            1 => Ok(found[0]),
            count => {
                let message = format!("{} has {count} kernels called `{name}`", self.name());
                Err(names::listed(
                    Error::new(ErrorKind::Usage, message),
                    &distinct,
                ))
            }
        }
    }

    /// The kernel of a module that has exactly one.
    pub fn only_kernel(&self) -> Result<Kernel> {
        match self.0.kernels.len() {
            0 => Err(self.no_kernel("has no kernels")),
            1 => self.kernel_at(0),
            count => Err(self.no_kernel(&format!("has {count} kernels, so one must be named"))),
        }
    }

    pub(crate) fn kernel_at(&self, index: usize) -> Result<Kernel> {
        let forms = self.0.kernels[index].forms.get_or_init(|| {
            let engine = &self.0.device.0.context.engine;
            let executable = self.contents().executable(engine, index);
            executable.map(Forms::new).map_err(Error::in_program)
        });

        let forms = forms.clone()?;
        Ok(Kernel {
            executable: forms.executable.clone(),
            forms,
            module: self.clone(),
            index,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.0.contents
    }

    fn no_kernel(&self, problem: &str) -> Error {
        let error = Error::new(ErrorKind::Usage, format!("{} {problem}", self.name()));
        let error = names::listed(error, &self.kernel_names().collect::<Vec<_>>());
        match self.contents() {
            Contents::MachineCode(code) if code.container.unusable > 0 => error.note(format!(
                "{} of its bundles have code only for other GPUs",
                code.container.unusable
            )),
            _ => error,
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<_> = self.kernel_names().collect();
        f.debug_struct("Module")
            .field("name", &self.name())
            .field("kernels", &kernels)
            .finish()
    }
}

/// One kernel of a [`Module`], which it keeps alive.
///
/// The JIT compiles it at the first launch of each shape, and frees the code with the module.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) executable: Arc<Executable>,
    forms: Arc<Forms>,
    pub(crate) module: Module,
    /// Its position in the module.
    index: usize,
}

impl Kernel {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.ir().name
    }

    /// The target that its machine code was compiled for, such as `gfx942:xnack-`. SFIR has none.
    pub fn gpu(&self) -> Option<String> {
        let Contents::MachineCode(code) = self.module.contents() else {
            return None;
        };
        let (loaded, _) = code.kernel(self.index);
        Some(loaded.object.target.to_string())
    }

    /// Runs it over `grid` and waits for the end, however long that takes.
    ///
    /// `args` is a tuple of buffer references and numbers, or anything else that converts to [`Args`].
    pub fn launch<'a>(&'a self, grid: Grid, args: impl Into<Args<'a>>) -> Result<()> {
        self.configure(grid, args).run()
    }

    /// A launch that takes options before it is run.
    pub fn configure<'a>(&'a self, grid: Grid, args: impl Into<Args<'a>>) -> Launch<'a> {
        Launch::new(self, grid, args.into())
    }

    /// The same kernel with `bytes` of stack for each work-item, instead of 16 KiB. That is beyond its fixed private
    /// memory, and the two together may be 256 KiB.
    ///
    /// It matters only to machine code that cannot tell how much it needs, since it recurses, calls through pointers
    /// or has arrays of variable length. Such a kernel is compiled anew, so keep the result.
    pub fn with_stack_bytes(&self, bytes: u32) -> Result<Self> {
        let resized = self.executable.with_stack_bytes(bytes);
        let Some(executable) = resized.map_err(|why| self.refusal(&why))? else {
            return Ok(self.clone());
        };

        let forms = Forms::new(executable);
        Ok(Self {
            executable: forms.executable.clone(),
            forms,
            ..self.clone()
        })
    }

    pub(crate) fn ir(&self) -> &wavejit_ir::Kernel {
        self.executable.kernel()
    }

    /// What its code object says of it.
    pub(crate) fn metadata(&self) -> Option<&KernelMetadata> {
        let Contents::MachineCode(code) = self.module.contents() else {
            return None;
        };
        let (loaded, position) = code.kernel(self.index);
        Some(&loaded.object.metadata.kernels[position])
    }

    pub(crate) fn checked(&self) -> &CheckedKernel {
        self.forms.dispatchable.checked()
    }

    pub(crate) fn dispatchable(&self) -> &Dispatchable {
        &self.forms.dispatchable
    }

    pub(crate) fn device(&self) -> &Device {
        &self.module.0.device
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.name())
            .field("module", &self.module.name())
            .finish()
    }
}
