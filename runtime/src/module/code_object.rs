//! A code object on a device: its image in memory, its kernels, and its init and fini kernels.

use super::{Context, LoadError};
use crate::{
    CodeOrigin, Control, Engine, Executable, Launch, Printer, PrintfSink, Request,
    default_wave_size,
};
use std::sync::Arc;
use std::time::Duration;
use wavejit_frontends::Error;
use wavejit_frontends::amdgpu::{CodeObject, Container, KernelKind};
use wavejit_ir::{Geometry, Source};
use wavejit_memory::{Allocation, Buffer, with_ieee_floats};

/// Loading and unloading take no options, and must end whatever the file holds.
const INIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The code objects of one file.
pub struct MachineCode {
    /// What they came in.
    pub container: Container,
    /// In the container's order.
    pub objects: Vec<LoadedObject>,
    launchable: Vec<LaunchableKernel>,
}

/// A kernel that is neither an init nor a fini kernel.
#[derive(Clone, Copy)]
struct LaunchableKernel {
    /// An index into [`MachineCode::objects`].
    object: usize,
    /// Its position in that object's metadata.
    position: usize,
}

impl MachineCode {
    pub(super) fn load(context: &Context, name: &str, file: &[u8]) -> Result<Self, LoadError> {
        let container = Container::open_for(file, context.gpu)
            .map_err(|why| Error::new(&Arc::new(Source::new(name, "")), None, why))?;

        let mut objects = Vec::new();
        let mut launchable = Vec::new();
        for (object, bytes) in container.objects.iter().enumerate() {
            let loaded = LoadedObject::load(context, name, bytes.clone())?;
            for position in positions(&loaded.object, KernelKind::Normal) {
                launchable.push(LaunchableKernel { object, position });
            }
            objects.push(loaded);
        }
        Ok(Self {
            container,
            objects,
            launchable,
        })
    }

    /// The object that holds the `index`th kernel that users can launch, and the kernel's position in its metadata.
    pub fn kernel(&self, index: usize) -> (&LoadedObject, usize) {
        let LaunchableKernel { object, position } = self.launchable[index];
        (&self.objects[object], position)
    }

    pub(super) fn kernel_names(&self) -> Vec<String> {
        let name = |kernel: &LaunchableKernel| {
            let metadata = &self.objects[kernel.object].object.metadata;
            metadata.kernels[kernel.position].name.clone()
        };
        self.launchable.iter().map(name).collect()
    }
}

/// Where the kernels of one kind are in an object's metadata.
fn positions(object: &CodeObject, kind: KernelKind) -> Vec<usize> {
    let kernels = &object.metadata.kernels;
    (0..kernels.len())
        .filter(|&position| kernels[position].kind == kind)
        .collect()
}

/// Lifts the kernel at `position` in an object's metadata. The object's image must be at `image_address` when it runs.
pub fn lift_kernel(
    object: &Arc<CodeObject>,
    position: usize,
    image_address: u64,
    engine: &Engine,
    printf: &PrintfSink,
) -> Result<Executable, Error> {
    let kernel = with_ieee_floats(|| object.lift(position, image_address))?;
    let (descriptor_offset, _) = object.descriptors[position];
    let formats = object.metadata.formats_of(position);

    let mut executable = Executable::new(Arc::new(kernel), engine);
    executable.kernel_object = image_address + u64::from(descriptor_offset);
    executable.origin = Some(CodeOrigin {
        object: object.clone(),
        position,
        image_address,
    });
    executable.printer = Some(Arc::new(Printer::new(formats, printf.clone())));
    Ok(executable)
}

/// A code object whose init kernel has run. Dropping it runs its fini kernel, and frees its image.
pub struct LoadedObject {
    /// The file, parsed.
    pub object: Arc<CodeObject>,
    /// Its segments on the device, with its global variables.
    pub image: Buffer,
    context: Context,
    fini: Option<Executable>,
}

impl LoadedObject {
    fn load(context: &Context, name: &str, bytes: Arc<[u8]>) -> Result<Self, LoadError> {
        let object = Arc::new(CodeObject::parse(name, bytes)?);
        let allocation = Arc::new(Allocation::zeroed(object.image.size())?);
        let image = context.memory.map(allocation, object.image.read_only())?;
        object.image.load(image.address(), |offset, bytes| {
            image.allocation().write(offset, bytes)
        });

        let mut loaded = Self {
            object,
            image,
            context: context.clone(),
            fini: None,
        };
        let init = loaded.only_kernel(KernelKind::Init)?;
        let fini = loaded.only_kernel(KernelKind::Fini)?;

        // A drop cannot report, so a fini kernel that cannot be lifted is refused now. But it is kept only once the
        // init kernel has succeeded, or the drop would destroy what was never constructed.
        let fini = fini
            .map(|position| loaded.executable(position))
            .transpose()?;
        if let Some(position) = init {
            loaded.run_once(&loaded.executable(position)?)?;
        }
        loaded.fini = fini;
        Ok(loaded)
    }

    /// The position of the init or the fini kernel, if there is one.
    fn only_kernel(&self, kind: KernelKind) -> Result<Option<usize>, LoadError> {
        match positions(&self.object, kind)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(LoadError::SeveralInitKernels),
        }
    }

    /// Lifts the kernel at `position` in the metadata.
    pub(super) fn executable(&self, position: usize) -> Result<Executable, Error> {
        let Context { engine, printf, .. } = &self.context;
        lift_kernel(&self.object, position, self.image.address(), engine, printf)
    }

    /// Runs one work-item, with no arguments.
    fn run_once(&self, executable: &Executable) -> Result<(), LoadError> {
        let kernel = executable.kernel();
        let geometry = Geometry {
            grid: [1; 3],
            workgroup: [1; 3],
            offset: [0; 3],
            dimensions: 1,
            wave_size: default_wave_size(kernel),
        };
        let request = Request {
            geometry,
            group_bytes: 0,
        };
        let launch = Launch::new(executable, request, &[], &self.context.memory)
            .map_err(|error| LoadError::InitRefused(kernel.clone(), error))?;

        let mut control = Control {
            timeout: Some(INIT_TIMEOUT),
            ..Control::default()
        };
        executable
            .run(launch, &self.context.workers, &mut control)
            .map_err(|failure| LoadError::InitFailed(kernel.clone(), failure))
    }
}

impl Drop for LoadedObject {
    fn drop(&mut self) {
        if let Some(fini) = &self.fini {
            // Nobody is left to tell of a fault.
            let _ = self.run_once(fini);
        }
    }
}
