//! Loads a file of kernels: tells the formats apart, and gets kernels from each.

mod code_object;
mod printed_image;

pub use code_object::{LoadedObject, MachineCode, lift_kernel};

use crate::{Engine, Executable, Failure, LaunchError, PrintfSink, Workers};
use std::sync::Arc;
use wavejit_frontends::amdgpu::{Container, TargetId};
use wavejit_frontends::{text, v1};
use wavejit_ir::{Kernel, Source};
use wavejit_memory::{AllocError, Buffer, Memory, with_ieee_floats};

/// The bytes of a file of kernels.
pub const MAX_MODULE_BYTES: u64 = 1 << 28;

/// The parts of a device that a module needs. Clones share them.
#[derive(Clone)]
pub struct Context {
    /// What runs its kernels.
    pub engine: Engine,
    /// The threads for its init and fini kernels.
    pub workers: Arc<Workers>,
    /// Where its images go.
    pub memory: Memory,
    /// Where the text of its kernels' `printf` goes.
    pub printf: PrintfSink,
    /// The GPU whose machine code it takes. Without one, that is the best in each file.
    pub gpu: Option<TargetId>,
}

/// Why a file cannot be loaded.
#[derive(Debug)]
pub enum LoadError {
    /// It is past [`MAX_MODULE_BYTES`].
    TooLarge,
    /// It is not a code object, and for this reason not UTF-8 text either.
    NotText(String),
    /// A front end refuses it.
    Program(wavejit_frontends::Error),
    /// There is no room for an image.
    Memory(AllocError),
    /// Printed machine code needs its image at this address, which is not the next that the device gives out.
    ImageAddress(u64),
    /// A code object has more than one init kernel, or more than one fini kernel.
    SeveralInitKernels,
    /// This init kernel cannot be launched.
    InitRefused(Arc<Kernel>, LaunchError),
    /// This init kernel did not finish.
    InitFailed(Arc<Kernel>, Failure),
}

impl From<wavejit_frontends::Error> for LoadError {
    fn from(error: wavejit_frontends::Error) -> Self {
        Self::Program(error)
    }
}

impl From<AllocError> for LoadError {
    fn from(error: AllocError) -> Self {
        Self::Memory(error)
    }
}

/// The two ways to write SFIR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SfirFormat {
    /// JSON, with one kernel to a file.
    V1,
    /// The text that starts with `sfir 2`.
    Text,
}

impl SfirFormat {
    /// Whatever looks like JSON, or is named so, counts as v1, so that its faults are told in JSON's terms.
    pub fn of(source: &Source) -> Self {
        let looks_like_json = source.text.trim_start().starts_with(['{', '[']);
        if looks_like_json || source.name.ends_with(".json") {
            Self::V1
        } else {
            Self::Text
        }
    }

    /// The kernels of a file in this format.
    pub fn parse(self, source: Source) -> Result<Vec<Arc<Kernel>>, wavejit_frontends::Error> {
        let source = Arc::new(source);
        let kernels = with_ieee_floats(|| match self {
            Self::V1 => v1::parse(source).map(|kernel| vec![kernel]),
            Self::Text => text::parse(source),
        })?;
        Ok(kernels.into_iter().map(Arc::new).collect())
    }
}

/// A file of kernels, loaded. It must outlive the launches of its kernels, since it owns their images.
pub enum Contents {
    /// SFIR.
    Sfir {
        /// How it is written.
        format: SfirFormat,
        /// In the file's order.
        kernels: Vec<Arc<Kernel>>,
        /// The data of those that are printed machine code.
        images: Vec<Buffer>,
    },
    /// One code object, or a container of them.
    MachineCode(MachineCode),
}

impl Contents {
    /// Reads a file in any format, puts its data on the device, and runs its init kernels. Messages call it `name`.
    pub fn load(context: &Context, name: &str, bytes: &[u8]) -> Result<Self, LoadError> {
        if bytes.len() as u64 > MAX_MODULE_BYTES {
            return Err(LoadError::TooLarge);
        }
        if Container::is_one(bytes) {
            let code = with_ieee_floats(|| MachineCode::load(context, name, bytes))?;
            return Ok(Self::MachineCode(code));
        }

        let source = Source::new(name, text_of(bytes)?);
        let format = SfirFormat::of(&source);
        let kernels = format.parse(source)?;

        let mut images = Vec::new();
        for kernel in &kernels {
            if let Some(image) = &kernel.signature.image {
                images.push(printed_image::load(&context.memory, image)?);
            }
        }
        Ok(Self::Sfir {
            format,
            kernels,
            images,
        })
    }

    /// The name of the format, for people.
    pub fn format(&self) -> &'static str {
        match self {
            Self::Sfir { format, .. } => match format {
                SfirFormat::V1 => "SFIR v1",
                SfirFormat::Text => "SFIR text",
            },
            Self::MachineCode(code) => code.container.format,
        }
    }

    /// Whether it is SFIR v1.
    pub fn is_sfir_v1(&self) -> bool {
        matches!(self, Self::Sfir { format, .. } if *format == SfirFormat::V1)
    }

    /// Its code objects, of which SFIR has none.
    pub fn code_objects(&self) -> &[LoadedObject] {
        match self {
            Self::Sfir { .. } => &[],
            Self::MachineCode(code) => &code.objects,
        }
    }

    /// The names of the kernels that users can launch.
    pub fn kernel_names(&self) -> Vec<String> {
        match self {
            Self::Sfir { kernels, .. } => {
                kernels.iter().map(|kernel| kernel.name.clone()).collect()
            }
            Self::MachineCode(code) => code.kernel_names(),
        }
    }

    /// The `index`th of those. Machine code is lifted only here, so a kernel that cannot be does not block the
    /// others. Callers keep the result, since it holds the compiled code.
    pub fn executable(
        &self,
        engine: &Engine,
        index: usize,
    ) -> Result<Executable, wavejit_frontends::Error> {
        match self {
            Self::Sfir { kernels, .. } => Ok(Executable::new(kernels[index].clone(), engine)),
            Self::MachineCode(code) => {
                let (loaded, position) = code.kernel(index);
                loaded.executable(position)
            }
        }
    }
}

/// A file as text, without its byte-order mark.
fn text_of(bytes: &[u8]) -> Result<&str, LoadError> {
    let text = std::str::from_utf8(bytes).map_err(|error| LoadError::NotText(error.to_string()))?;

    // ASCII saved as UTF-16 or UTF-32 without a byte-order mark is valid UTF-8, with zeros between the letters.
    if bytes.iter().take(2).any(|&byte| byte == 0) {
        return Err(LoadError::NotText(
            "it has zero bytes, as UTF-16 does".into(),
        ));
    }
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}
