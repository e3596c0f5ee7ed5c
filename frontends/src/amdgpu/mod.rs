//! AMDGPU code objects: loading them, and lifting their gfx12 machine code to the IR.
//!
//! [`Container::open`] finds the objects in a file, and [`CodeObject::parse`] reads one.
//! [`CodeObject::lift`] then takes one kernel through `decode` (bytes to
//! rows of the `table`), `flow` (branches to structured control flow) and `lift` (rows to operations).

mod bundle;
mod decode;
mod descriptor;
mod flow;
mod image;
mod lift;
mod lines;
mod locate;
mod metadata;
mod object;
mod services;
mod signature;
mod table;

pub use bundle::Container;
pub use descriptor::{Descriptor, Field};
pub use image::Image;
pub use metadata::{
    AccessQualifier, AddressSpace, Argument, KernelKind, KernelMetadata, Metadata, ValueKind,
};
pub use object::{CodeObject, Variable};
pub use table::{Support, instructions};

/// Why a file or a kernel is refused. The loader adds the names of both.
type Refusal = String;
