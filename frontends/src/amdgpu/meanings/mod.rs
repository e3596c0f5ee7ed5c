//! What instructions do, by name. Nothing here knows an opcode or an encoding.
//!
//! `table` has a row for each instruction. Most meanings fit in their row, and the longer ones are
//! functions in the other modules.

mod alu;
pub mod control;
mod division;
mod dot;
mod extrema;
pub mod indexing;
mod lanes;
mod matrix;
pub mod memory;
mod narrow;
mod row;
mod table;

pub use row::{Condition, Flow, Meaning, Row, Support};
pub use table::find;
#[cfg(test)]
pub use table::rows;
