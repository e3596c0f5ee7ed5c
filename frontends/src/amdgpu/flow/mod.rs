//! A function's control flow: the graph of its blocks, the targets of its calls, and its structured
//! form.

mod graph;
mod pointers;
mod structure;

use super::meanings::Condition;
pub use graph::{End, Function, Site};
pub use structure::Piece;
