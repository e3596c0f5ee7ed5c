//! Carries a code object's data through SFIR text, so that printed machine code runs by itself.
//!
//! Lifted code holds the addresses of its data as constants, so the data must come back at the same address.

use super::{Contents, LoadError, LoadedObject};
use crate::Executable;
use std::sync::Arc;
use wavejit_frontends::text;
use wavejit_ir::{Image, Kernel};
use wavejit_memory::{Allocation, Buffer, Memory};

/// Bytes in one line of text.
const PIECE_BYTES: u64 = 32;

impl Contents {
    /// The text of `kernel`, with the data that it can reach. It is a form of `original`, which came from this file.
    pub fn print(&self, kernel: &Kernel, original: &Executable) -> String {
        // The program counter is machine code's only way to its own image.
        let reaches_image = kernel
            .places
            .iter()
            .any(|place| place.operation == "s_getpc_b64");
        if reaches_image && let Some(loaded) = self.home_of(original) {
            let mut kernel = kernel.clone();
            kernel.signature.image = Some(current_image(loaded));
            return text::print(&kernel);
        }
        text::print(kernel)
    }

    /// The code object that a kernel was lifted from.
    fn home_of(&self, executable: &Executable) -> Option<&LoadedObject> {
        let address = executable.origin.as_ref()?.image_address;
        self.code_objects()
            .iter()
            .find(|loaded| loaded.image.address() == address)
    }
}

/// An object's image as it is now, after its init kernel. Pieces that are all zeros are left out.
fn current_image(loaded: &LoadedObject) -> Image {
    let bytes = loaded.image.allocation();
    let mut pieces = Vec::new();
    for offset in (0..bytes.len()).step_by(PIECE_BYTES as usize) {
        let mut piece = vec![0; PIECE_BYTES.min(bytes.len() - offset) as usize];
        bytes.read(offset, &mut piece);
        if piece.iter().any(|&byte| byte != 0) {
            pieces.push((offset as u32, piece));
        }
    }

    Image {
        address: loaded.image.address(),
        size: bytes.len() as u32,
        read_only: loaded.object.image.read_only() as u32,
        pieces,
    }
}

/// Puts the image that a kernel's text states in the device's memory.
pub(super) fn load(memory: &Memory, image: &Image) -> Result<Buffer, LoadError> {
    let allocation = Arc::new(Allocation::zeroed(image.size.into())?);
    let buffer = memory.map(allocation, image.read_only.into())?;
    if buffer.address() != image.address {
        return Err(LoadError::ImageAddress(image.address));
    }

    for (offset, piece) in &image.pieces {
        buffer.allocation().write(u64::from(*offset), piece);
    }
    Ok(buffer)
}
