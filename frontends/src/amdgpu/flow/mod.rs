//! A function's control flow: the graph of its blocks, the targets of its calls, and its structured
//! form.

mod graph;
mod pointers;
mod structure;

pub use graph::{Condition, End, Function, Site};
pub use structure::Piece;
