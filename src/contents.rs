//! The formats that a module can have: tells them apart, and gets kernels from each.

use crate::code_object::{LoadedObject, MachineCode};
use crate::{Device, Error, ErrorKind, Result, printed_image};
use std::sync::Arc;
use wavejit_frontends::amdgpu::Container;
use wavejit_frontends::{text, v1};
use wavejit_ir::{Kernel, Source};
use wavejit_memory::Buffer;
use wavejit_runtime::Executable;

/// A file of kernels, read. It lives as long as any kernel taken from it.
pub(crate) enum Contents {
    SfirV1(Arc<Kernel>),
    SfirText {
        kernels: Vec<Arc<Kernel>>,
        _images: Vec<Buffer>,
    },
    MachineCode(MachineCode),
}

impl Contents {
    pub fn read(device: &Device, name: &str, bytes: &[u8]) -> Result<Self> {
        if Container::is_one(bytes) {
            return Ok(Self::MachineCode(MachineCode::load(device, name, bytes)?));
        }
        let text = std::str::from_utf8(bytes).map_err(|error| {
            let message = format!("{name} is neither a code object nor UTF-8 text: {error}");
            Error::new(ErrorKind::Program, message).note("if it is SFIR, save it as UTF-8")
        })?;
        // ASCII saved as UTF-16 or UTF-32 without a byte-order mark is valid UTF-8, with zeros between the letters.
        if bytes.iter().take(2).any(|&byte| byte == 0) {
            let message = format!(
                "{name} is neither a code object nor UTF-8 text: it has zero bytes, as UTF-16 does"
            );
            return Err(
                Error::new(ErrorKind::Program, message).note("if it is SFIR, save it as UTF-8")
            );
        }

        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let source = Arc::new(Source::new(name, text));
        if text.trim_start().starts_with(['{', '[']) || name.ends_with(".json") {
            Ok(Self::SfirV1(
                v1::parse(source).map_err(Error::in_program)?.into(),
            ))
        } else {
            let kernels = text::parse(source).map_err(Error::in_program)?;
            let images = kernels.iter().flat_map(|kernel| &kernel.signature.image);
            let images = images
                .map(|image| printed_image::load(device, image))
                .collect::<Result<_>>()?;
            Ok(Self::SfirText {
                kernels: kernels.into_iter().map(Arc::new).collect(),
                _images: images,
            })
        }
    }

    /// The name of the format, for `inspect`.
    pub fn format(&self) -> &'static str {
        match self {
            Self::SfirV1(_) => "SFIR v1",
            Self::SfirText { .. } => "SFIR text",
            Self::MachineCode(code) => code.container.format,
        }
    }

    pub fn code_objects(&self) -> &[LoadedObject] {
        if let Self::MachineCode(code) = self {
            &code.objects
        } else {
            &[]
        }
    }

    /// The names of the kernels that users can launch.
    pub fn kernel_names(&self) -> Vec<String> {
        match self {
            Self::SfirV1(kernel) => vec![kernel.name.clone()],
            Self::SfirText { kernels, .. } => {
                kernels.iter().map(|kernel| kernel.name.clone()).collect()
            }
            Self::MachineCode(code) => code.kernel_names(),
        }
    }

    /// The `index`th of those. A module asks once, when that kernel is first wanted, so one that cannot be
    /// translated does not block the others.
    pub fn executable(&self, device: &Device, index: usize) -> Result<Executable> {
        let kernel = match self {
            Self::SfirV1(kernel) => kernel,
            Self::SfirText { kernels, .. } => &kernels[index],
            Self::MachineCode(code) => {
                let (loaded, position) = code.kernel(index);
                return loaded.executable(position);
            }
        };
        Ok(Executable::new(kernel.clone(), &device.0.engine))
    }
}
