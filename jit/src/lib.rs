//! Internal to `wavejit`, with no stable API: the Cranelift compiler.
//!
//! A kernel goes through these stages, once per launch shape:
//!
//! 1. `passes` rewrite the IR: they fold in the shape, expand what has no instruction, and clean up.
//! 2. `analysis` finds each value's range and lane shape, and where control flow diverges.
//! 3. `lower` makes a `plan`: the program of a whole workgroup, with explicit masks, checks and
//!    barriers, in steps that say what a wave does on any machine.
//! 4. `plan` expands the steps that the code generator's `capabilities` lack, groups the work on
//!    lanes into stretches, and gives every value a home.
//! 5. `wide` emits the stretches in AVX2 or AVX-512, where the processor has those, and `cranelift`
//!    emits all the rest.
//!
//! `program` drives these stages, and `runner` runs the result in a `context`. Generated code has
//! only fast paths. Whatever they cannot prove safe goes to `service`, which does it lane by lane
//! through the checked access of `wavejit-memory`.

mod analysis;
mod capabilities;
mod context;
mod cranelift;
mod interleave;
mod lower;
mod options;
mod passes;
mod plan;
mod program;
mod runner;
mod screening;
mod service;
mod variant;
mod wide;

pub use options::{Optimisation, Options, Target, VectorBits};
pub use program::{AccessShape, Code, CompileError, Explanation, Program};
pub use runner::Runner;
pub use screening::{Screening, target_of};
