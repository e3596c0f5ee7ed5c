//! AMDGPU code objects: loading them, and lifting their machine code to the IR.
//!
//! [`Container::open`] finds the objects in a file, and [`CodeObject::parse`] reads one.
//! [`CodeObject::lift`] then makes IR of one kernel, through these layers. Each imports only those
//! that are listed before it.
//!
//! | Layer | Its job |
//! |---|---|
//! | `target` | The GPUs, and the instruction set of each |
//! | `instruction` | Operands and modifiers, in one form for every encoding and generation |
//! | `wave` | Registers as IR variables; reading an instruction's sources and writing its result |
//! | `meanings` | What each instruction does, written once and found by name. It knows no opcode |
//! | `decoded` | An instruction joined to its meaning, which is what a decoder gives |
//! | `encoding` | What the decoders share |
//! | `start` | What the start of a wave has in common on every generation |
//! | `gfx9`, `gfx11`, `gfx12` | One generation each: its encodings, its opcodes' names, and how its waves start |
//! | `generations` | Chooses between those |
//! | `flow` | Finds a kernel's functions, chooses which to inline, and structures their branches |
//! | `hazards` | For the checker: finds missing waits and undeclared registers |
//! | `lift` | Walks that structure, applies each meaning, and makes the calls |
//!
//! A new instruction is an entry in its generation's `opcodes.rs` and a row in `meanings/table/`. A new
//! generation is a directory beside `gfx12/`, and rows for the instructions that only it has.

mod bundle;
mod card;
mod clauses;
mod decoded;
mod descriptor;
mod encoding;
mod flow;
mod generations;
mod gfx11;
mod gfx12;
mod gfx9;
mod hazards;
mod image;
mod instruction;
mod lift;
mod lines;
mod locate;
mod meanings;
mod metadata;
mod object;
mod services;
mod signature;
mod start;
mod tail_calls;
mod target;
mod wave;

pub use bundle::Container;
pub use card::{Card, Simd};
pub use descriptor::{Descriptor, Field};
pub use image::Image;
pub use lift::FailedAssertion;
pub use meanings::Support;
pub use metadata::{
    AccessQualifier, AddressSpace, Argument, KernelKind, KernelMetadata, Metadata, ValueKind,
};
pub use object::{CodeObject, Variable};
pub use target::{Isa, TargetId};

/// Why a file or a kernel is refused. The loader adds the names of both.
type Refusal = String;
