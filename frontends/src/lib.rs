//! Internal to `wavejit`, with no stable API: readers of SFIR and of AMDGPU code objects.

#![forbid(unsafe_code)]

pub mod amdgpu;
pub mod demangle;
mod error;
pub mod text;
pub mod v1;

pub use error::Error;
