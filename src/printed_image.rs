//! Carries a code object's data through SFIR text, so that printed machine code runs by itself.
//!
//! Lifted code holds the addresses of its data as constants, so the data must come back at the same address.

use crate::{Device, Error, ErrorKind, Result};
use std::sync::Arc;
use wavejit_frontends::text;
use wavejit_ir::{Image, Kernel};
use wavejit_memory::{Allocation, Buffer};

/// Bytes in one line of text.
const PIECE: u64 = 32;

/// The text of `kernel`, which is a form of `original`, with the data that it can reach.
pub(crate) fn print(kernel: &Kernel, original: &crate::Kernel) -> String {
    // The program counter is machine code's only way to its own image.
    let reaches_image = kernel
        .places
        .iter()
        .any(|place| place.operation == "s_getpc_b64");
    let memory = original.device().0.memory.snapshot();
    let home = memory.region(original.executable.kernel_object);
    let home = home.map(|region| region.start);
    let mut objects = original.module.contents().code_objects().iter();
    let Some(loaded) = objects.find(|loaded| reaches_image && Some(loaded.image.address()) == home)
    else {
        return text::print(kernel);
    };
    let bytes = loaded.image.allocation();
    let piece = |offset: u64| {
        let mut piece = vec![0; PIECE.min(bytes.len() - offset) as usize];
        bytes.read(offset, &mut piece);
        piece
            .iter()
            .any(|&byte| byte != 0)
            .then_some((offset as u32, piece))
    };
    let mut kernel = kernel.clone();
    kernel.signature.image = Some(Image {
        address: loaded.image.address(),
        size: bytes.len() as u32,
        read_only: loaded.object.image.read_only() as u32,
        pieces: (0..bytes.len())
            .step_by(PIECE as usize)
            .filter_map(piece)
            .collect(),
    });
    text::print(&kernel)
}

/// Puts the image that a kernel's text states in the device's memory.
pub(crate) fn load(device: &Device, image: &Image) -> Result<Buffer> {
    let buffer = Allocation::zeroed(image.size.into())
        .and_then(|bytes| device.0.memory.map(Arc::new(bytes), image.read_only.into()))
        .map_err(|error| Error::new(ErrorKind::Memory, error))?;
    if buffer.address() != image.address {
        let message = format!(
            "an `unstable_image` cannot be loaded at its address, {:#x}",
            image.address
        );
        return Err(Error::new(ErrorKind::Program, message).note(
            "load printed machine code before anything else on its device, one kernel to a file",
        ));
    }
    image
        .pieces
        .iter()
        .for_each(|(offset, piece)| buffer.allocation().write((*offset).into(), piece));
    Ok(buffer)
}
