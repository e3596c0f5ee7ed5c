//! What the compiler can know about a kernel without changing it.

pub mod facts;
mod fields;
pub mod index;
pub mod shape;
