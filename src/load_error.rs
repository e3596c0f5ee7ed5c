//! Puts into words why a file of kernels could not be loaded.

use crate::{Error, ErrorKind};
use wavejit_runtime::module::{LoadError, MAX_MODULE_BYTES};

impl Error {
    /// `name` is that of the file.
    pub(crate) fn of_load(name: &str, error: LoadError) -> Self {
        let program = |message: String| Self::new(ErrorKind::Program, message);
        let init_note = format!("this is the init kernel, which loading {name} runs");

        match error {
            LoadError::Program(error) => Self::in_program(error),
            LoadError::Memory(error) => Self::new(ErrorKind::Memory, error),
            LoadError::TooLarge => program(format!(
                "{name} is past the limit of {MAX_MODULE_BYTES} bytes"
            )),
            LoadError::NotText(why) => {
                let message = format!("{name} is neither a code object nor UTF-8 text: {why}");
                program(message).note("if it is SFIR, save it as UTF-8")
            }
            LoadError::ImageAddress(address) => {
                let message =
                    format!("an `unstable_image` cannot be loaded at its address, {address:#x}");
                let advice = "load printed machine code before anything else on its device, one kernel to a file";
                program(message).note(advice)
            }
            LoadError::SeveralInitKernels => program(format!(
                "{name} has several init or fini kernels, and a linker makes one of each"
            )),
            LoadError::InitRefused(kernel, why) => {
                program(format!("kernel `{}` cannot run: {why}", kernel.name)).note(init_note)
            }
            LoadError::InitFailed(kernel, failure) => {
                Self::of_failure(&kernel, &failure).note(init_note)
            }
        }
    }
}
