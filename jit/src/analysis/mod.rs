//! What the compiler can know about a kernel without changing it.

mod fields;
pub mod index;
pub mod range;
pub mod shape;
