//! What the decoders of all generations share: tables of opcodes, a reader of fields, and the
//! encodings of arithmetic that more than one has.

mod reader;
pub mod scalar;
mod table;
#[cfg(test)]
pub mod tests;
pub mod vector;

pub use reader::{Bits, Reader, bit, bits, imply_third_source};
pub(crate) use table::opcodes;
pub use table::{Entry, Opcodes};
