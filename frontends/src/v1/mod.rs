//! SFIR v1: the JSON kernel format `softgpu-sfir-v1`, as `softgpu-functional` 0.8 defines it.

mod document;
mod fields;
mod json;
mod lower;
#[cfg(test)]
mod tests;

use crate::Error;
use std::sync::Arc;
use wavejit_ir::{Kernel, Source};

/// Bytes in a file.
pub const MAX_FILE_BYTES: usize = 64 << 20;
/// Depth of nested JSON lists and objects, as in the reference. It allows 62 levels of `if` and
/// `while`.
pub const MAX_NESTING: usize = 127;

/// Reads the one kernel of a file.
pub fn parse(source: Arc<Source>) -> Result<Kernel, Error> {
    let index = json::Index::new(&source)?;
    let document = document::read(index.root())?;
    lower::kernel(document, source.clone())
        .map_err(|error| Error::new(&source, None, error.to_string()))
}
