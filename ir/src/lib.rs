//! Internal to `wavejit`, with no stable API: the intermediate representation.
//!
//! Every front end produces a [`Kernel`] through the [`Builder`], and both engines run it. A kernel
//! is structured SSA that describes one work-item; a wave runs it in lockstep under a mask of
//! active lanes.

#![forbid(unsafe_code)]

mod access;
pub mod address;
mod builder;
mod caches;
pub mod calls;
mod fault;
mod geometry;
mod inst;
pub mod instrument;
mod kernel;
pub mod limits;
mod mark;
pub mod math;
pub mod matrix;
mod op;
mod prune;
mod signature;
mod source;
mod spill;
mod ssa;
mod types;
pub mod variables;
mod verify;
pub mod waiting;
mod wave;
mod writer;

pub use access::{
    Access, AccessKind, Array, ArrayId, AtomicOp, Extent, Order, Scope, Sharing, Space, Sync,
};
pub use builder::{Builder, Var};
pub use caches::{Caches, Shared, Upkeep};
pub use fault::{Fault, FaultCause, Trap, TrapKind};
pub use geometry::{Geometry, GeometryError, Workgroup};
pub use inst::{Args, Barrier, Exit, Inst, InstKind, Label, Query, Region, Value};
pub use kernel::{Kernel, Loc, Place};
pub use mark::{Detour, Mark, Mistake, MistakeKind};
pub use op::{Class, Op, OpInfo, Operand};
pub use prune::{Prune, prune, prune_with_loads};
pub use signature::{Hidden, HiddenKind, Image, Param, ParamKind, Signature};
pub use source::Source;
pub use types::{Cell, Type};
pub use verify::{VerifyError, verify};
pub use wave::WaveOp;
pub use writer::Writer;
