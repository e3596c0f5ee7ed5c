//! Control flow: each function's blocks and structured form, and the calls between functions.
//!
//! | File | Its job |
//! |---|---|
//! | `graph` | Finds a function's instructions, and cuts them into blocks |
//! | `pointers` | Follows the addresses that code computes, one instruction at a time |
//! | `targets` | Decides where each call goes, and which functions a pointer can lead to |
//! | `program` | Finds a kernel's functions, and chooses which to inline and which to share |
//! | `origins` | Finds where code takes the address of a variable, for the checker |
//! | `detours` | Finds the branches whose arms only compute, for the checker |
//! | `fragments` | Cuts a shared function into the parts that run between real calls |
//! | `structure` | Turns blocks into `if`, `block` and `loop` |

mod detours;
mod fragments;
mod graph;
mod origins;
mod pointers;
mod program;
mod structure;
mod targets;

use super::meanings::Condition;
pub use detours::{Part, detours};
pub use fragments::{Entry, Fragment};
pub use graph::{Body, End, Function, Site};
pub use origins::origins;
pub use program::Program;
pub use structure::Piece;
pub use targets::AddressTaken;
