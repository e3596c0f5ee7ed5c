//! The device: an engine, its threads and its memory.

use crate::printf::Sink;
use crate::{Buffer, Element, Error, ErrorKind, Module, Result, vector_bits};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use wavejit_frontends::amdgpu::TargetId;
use wavejit_jit::{Optimisation, Options, Target};
use wavejit_memory::{Allocation, Memory};
use wavejit_queue::Agent;
use wavejit_runtime::Workers;
use wavejit_runtime::module::{Context, MAX_MODULE_BYTES};

/// What runs kernels. On one thread both engines give the same results and the same faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// Compiles each kernel to vector code.
    #[default]
    Jit,
    /// Takes one operation at a time. It is slow and plain, and the JIT is tested against it.
    Interpreter,
}

/// The settings of a [`Device`].
///
/// ```
/// use wavejit::{Device, Engine};
///
/// let device = Device::builder().engine(Engine::Interpreter).threads(1).build()?;
/// assert_eq!(device.threads(), 1);
/// # Ok::<(), wavejit::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceBuilder {
    engine: Engine,
    threads: Option<usize>,
    disabled: Vec<String>,
    target: Target,
    vector_bits: Option<u32>,
    gpu: Option<String>,
    printf: Sink,
    shares_address_space: bool,
}

impl DeviceBuilder {
    /// Chooses the engine; the default is the JIT.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// Sets the most threads that a launch uses, its caller's included: 1 to 1,024, by default one per core.
    /// With one thread every launch is deterministic, racy or not.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: Some(threads),
            ..self
        }
    }

    /// Sets the width of the JIT's vectors: 128, 256 (AVX2) or 512 (AVX-512). The default is the environment's
    /// `WAVEJIT_VECTOR_BITS`, or else the widest that the processor has. Every width gives the same results and
    /// faults. [`build`](Self::build) refuses one that the processor lacks.
    pub fn vector_bits(self, bits: u32) -> Self {
        Self {
            vector_bits: Some(bits),
            ..self
        }
    }

    /// Names the GPU whose machine code is loaded, such as `gfx942` or `gfx90a:xnack-`. A file with no code for it
    /// is refused. By default each file's best target is taken, and [`Kernel::gpu`](crate::Kernel::gpu) says which.
    pub fn gpu(self, name: &str) -> Self {
        Self {
            gpu: Some(name.into()),
            ..self
        }
    }

    /// Switches off one of [`Device::optimisations`], in order to bisect a wrong result.
    pub fn disable(mut self, optimisation: &str) -> Self {
        self.disabled.push(optimisation.into());
        self
    }

    /// Gives `sink` the text of each call of `printf` in a kernel, when its launch ends, on the thread that ran the
    /// launch. By default it goes to standard output, with control characters escaped.
    pub fn on_printf(self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            printf: Sink(Arc::new(sink)),
            ..self
        }
    }

    /// Keeps the device's addresses apart from all of the host's, as HIP does, so that [`Device::pointee`] tells
    /// them apart and [`Device::pinned`] can make memory that has one address in both. This takes effect only on Linux.
    pub fn share_address_space(self) -> Self {
        Self {
            shares_address_space: true,
            ..self
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Makes the device and starts its threads, which sleep between launches.
    pub fn build(self) -> Result<Device> {
        let disabled = self
            .disabled
            .iter()
            .map(|name| optimisation(name))
            .collect::<Result<_>>()?;
        let options = Options {
            disabled,
            target: self.target,
            max_vector_bits: vector_bits::chosen(self.vector_bits, self.target)?,
            verify: cfg!(debug_assertions),
        };
        let engine = match self.engine {
            Engine::Jit => wavejit_runtime::Engine::Jit(options),
            Engine::Interpreter => wavejit_runtime::Engine::Interpreter,
        };

        let gpu = self.gpu.as_deref().map(TargetId::parse).transpose();
        let gpu = gpu
            .map_err(|why| Error::new(ErrorKind::Usage, format!("there is no such GPU: {why}")))?;

        let workers =
            Workers::new(self.threads).map_err(|error| Error::new(ErrorKind::Usage, error))?;
        let memory = match self.shares_address_space {
            #[cfg(target_os = "linux")]
            true => Memory::in_host_space(),
            _ => Memory::default(),
        };
        let context = Context {
            engine,
            workers: Arc::new(workers),
            memory,
            printf: self.printf.0,
            gpu,
        };
        let agent = Arc::new(Agent::new(&context));
        Ok(Device(Arc::new(Shared { context, agent })))
    }
}

fn optimisation(name: &str) -> Result<Optimisation> {
    if let Some(&found) = Optimisation::ALL.iter().find(|known| known.name() == name) {
        return Ok(found);
    }

    let names: Vec<_> = Device::optimisations().map(|(name, _)| name).collect();
    let message = format!("there is no optimisation `{name}`");
    Err(Error::new(ErrorKind::Usage, message).note(format!("there are {}", names.join(", "))))
}

pub(crate) struct Shared {
    pub context: Context,
    pub agent: Arc<Agent>,
}

/// A GPU made of the host's cores. Clones are the same device.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Shared>);

impl Device {
    /// A device that runs the JIT on every core.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the settings of [`Device::new`].
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    /// The name of each of the JIT's optimisations, and what it does. The list may change between releases.
    pub fn optimisations() -> impl Iterator<Item = (&'static str, &'static str)> {
        Optimisation::ALL
            .iter()
            .map(|optimisation| (optimisation.name(), optimisation.doc()))
    }

    /// The engine that runs its kernels.
    pub fn engine(&self) -> Engine {
        match self.0.context.engine {
            wavejit_runtime::Engine::Jit(_) => Engine::Jit,
            wavejit_runtime::Engine::Interpreter => Engine::Interpreter,
        }
    }

    /// The most threads that one launch uses.
    pub fn threads(&self) -> usize {
        self.0.context.workers.threads()
    }

    /// The width of the vectors that its kernels are compiled for. The interpreter has none.
    pub fn vector_bits(&self) -> Option<u32> {
        match &self.0.context.engine {
            wavejit_runtime::Engine::Jit(options) => Some(options.vector_bits().get()),
            wavejit_runtime::Engine::Interpreter => None,
        }
    }

    /// Reads a file of kernels, in any format that wavejit knows.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        self.load_bytes(
            &path.display().to_string(),
            read_file(path, MAX_MODULE_BYTES)?,
        )
    }

    /// Reads kernels from memory. Messages call them `name`.
    pub fn load_bytes(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<Module> {
        Module::new(self, name, bytes.as_ref())
    }

    /// A buffer of `len` zeros.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        Ok(Buffer::new(self.allocate(bytes)?))
    }

    /// A buffer of `len` elements that count as never written, so that a [check](crate::Launch::check) finds
    /// reads of them.
    pub fn empty<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        Ok(Buffer::new(self.allocate_unwritten(bytes)?))
    }

    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.zeros(values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// A device that only holds buffers, and so has no use for threads or for the environment's width.
    #[cfg(feature = "cli")]
    pub(crate) fn for_storage() -> Result<Self> {
        Self::builder().threads(1).vector_bits(128).build()
    }

    pub(crate) fn allocate_unwritten(&self, bytes: u64) -> Result<wavejit_memory::Buffer> {
        let buffer = Allocation::unwritten(bytes)
            .and_then(|bytes| self.0.context.memory.map(Arc::new(bytes), 0));
        buffer.map_err(|error| Error::new(ErrorKind::Memory, error))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn allocate(&self, bytes: u64) -> Result<wavejit_memory::Buffer> {
        self.0
            .context
            .memory
            .allocate(bytes)
            .map_err(|error| Error::new(ErrorKind::Memory, error))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("engine", &self.engine())
            .field("threads", &self.threads())
            .field("vector_bits", &self.vector_bits())
            .finish()
    }
}

/// Reads a file, or a pipe, of at most `limit` bytes.
pub(crate) fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let failed = |error| Error::io("read", path, error);
    let too_long = || {
        Error::io(
            "read",
            path,
            format!("it is past the limit of {limit} bytes"),
        )
    };

    let file = File::open(path).map_err(failed)?;
    if file.metadata().map_err(failed)?.len() > limit {
        return Err(too_long());
    }

    // A pipe has no length to look at, so the reading is bounded too.
    let mut bytes = Vec::new();
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(failed)?;
    if bytes.len() as u64 > limit {
        return Err(too_long());
    }
    Ok(bytes)
}
