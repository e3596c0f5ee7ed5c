//! A code object on a device: its image in memory, its kernels, and its init and fini kernels.

use crate::{Device, Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::Duration;
use wavejit_frontends::amdgpu::{CodeObject, Container, KernelKind};
use wavejit_ir::{Geometry, Source};
use wavejit_memory::with_ieee_floats;
use wavejit_memory::{Allocation, Buffer};
use wavejit_queue::Variant;
use wavejit_runtime::{Control, Executable, Launch, Printer, Request};

/// Loading and unloading take no options, and must end whatever the file holds.
const INIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The code objects of one file.
pub(crate) struct MachineCode {
    pub container: Container,
    pub objects: Vec<LoadedObject>,
    /// The kernels that users can launch: an index into `objects`, and a position in its metadata.
    launchable: Vec<(usize, usize)>,
}

impl MachineCode {
    pub fn load(device: &Device, name: &str, file: &[u8]) -> Result<Self> {
        let refuse = |why| {
            let source = Arc::new(Source::new(name, ""));
            Error::in_program(wavejit_frontends::Error::new(&source, None, why))
        };
        let container = Container::open(file).map_err(refuse)?;
        let objects = container
            .objects
            .iter()
            .map(|bytes| LoadedObject::load(device, name, bytes.clone()));
        let objects = objects.collect::<Result<Vec<_>>>()?;
        let launchable = objects.iter().enumerate().flat_map(|(index, loaded)| {
            positions(&loaded.object, KernelKind::Normal)
                .into_iter()
                .map(move |position| (index, position))
        });
        Ok(Self {
            container,
            launchable: launchable.collect(),
            objects,
        })
    }

    /// The object that holds the `index`th kernel, and the kernel's position in its metadata.
    pub fn kernel(&self, index: usize) -> (&LoadedObject, usize) {
        let (object, position) = self.launchable[index];
        (&self.objects[object], position)
    }

    pub fn kernel_names(&self) -> Vec<String> {
        let kernels = (0..self.launchable.len()).map(|index| self.kernel(index));
        kernels
            .map(|(loaded, position)| loaded.object.metadata.kernels[position].name.clone())
            .collect()
    }
}

fn positions(object: &CodeObject, kind: KernelKind) -> Vec<usize> {
    let kernels = &object.metadata.kernels;
    (0..kernels.len())
        .filter(|&position| kernels[position].kind == kind)
        .collect()
}

pub(crate) struct LoadedObject {
    pub object: CodeObject,
    device: Device,
    pub image: Buffer,
    finishers: Vec<Executable>,
}

impl LoadedObject {
    fn load(device: &Device, name: &str, bytes: Arc<[u8]>) -> Result<Self> {
        let object = CodeObject::parse(name, bytes).map_err(Error::in_program)?;
        let image = Allocation::zeroed(object.image.size())
            .and_then(|bytes| {
                device
                    .0
                    .memory
                    .map(Arc::new(bytes), object.image.read_only())
            })
            .map_err(|error| Error::new(ErrorKind::Memory, error))?;
        object.image.load(image.address(), |offset, bytes| {
            image.allocation().write(offset, bytes)
        });
        let [starters, finishers] =
            [KernelKind::Init, KernelKind::Fini].map(|kind| positions(&object, kind));
        if starters.len().max(finishers.len()) > 1 {
            let message =
                format!("{name} has several init or fini kernels, and a linker makes one of each");
            return Err(Error::new(ErrorKind::Program, message));
        }
        let mut loaded = Self {
            object,
            device: device.clone(),
            image,
            finishers: Vec::new(),
        };
        // A drop cannot report, so a fini kernel that cannot run is refused now.
        let finishers = finishers
            .into_iter()
            .map(|position| loaded.executable(position))
            .collect::<Result<_>>()?;
        for position in starters {
            let run = loaded.run_once(&loaded.executable(position)?);
            run.map_err(|error| {
                error.note(format!(
                    "this is the init kernel, which loading {name} runs"
                ))
            })?;
        }
        loaded.finishers = finishers;
        Ok(loaded)
    }

    /// Lifts the kernel at `position` in the metadata.
    pub fn executable(&self, position: usize) -> Result<Executable> {
        let kernel = with_ieee_floats(|| self.object.lift(position, self.image.address()))
            .map_err(Error::in_program)?;
        let mut executable = Executable::new(kernel.into(), &self.device.0.engine);
        executable.kernel_object =
            self.image.address() + u64::from(self.object.descriptors[position].0);
        executable.object = Some((self.object.image.file().clone(), self.image.address()));

        let formats = self.object.metadata.formats_of(position);
        executable.printer = Some(Printer::new(formats, self.device.0.printf.0.clone()).into());
        Ok(executable)
    }

    /// Runs one work-item, with no arguments.
    fn run_once(&self, executable: &Executable) -> Result<()> {
        let (device, kernel) = (&self.device.0, executable.kernel());
        let refuse = |why| {
            Error::new(
                ErrorKind::Program,
                format!("kernel `{}` cannot run: {why}", kernel.name),
            )
        };
        let wave_size = Variant::usual(kernel).wave_size;
        let geometry = Geometry {
            grid: [1; 3],
            workgroup: [1; 3],
            offset: [0; 3],
            dimensions: 1,
            wave_size,
        };
        let launch = Launch::new(
            executable,
            Request {
                geometry,
                group_bytes: 0,
            },
            &[],
            &device.memory,
        );
        let mut control = Control {
            timeout: Some(INIT_TIMEOUT),
            ..Control::default()
        };
        let ended = executable.run(launch.map_err(refuse)?, &device.workers, &mut control);
        ended.map_err(|failure| Error::of_failure(kernel, &failure))
    }
}

impl Drop for LoadedObject {
    fn drop(&mut self) {
        // Nobody is left to tell of a fault.
        self.finishers
            .iter()
            .for_each(|executable| _ = self.run_once(executable));
    }
}
