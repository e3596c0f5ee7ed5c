//! Internal to `wavejit`, with no stable API: random programs, comparison of the engines, and shrinking.

#![forbid(unsafe_code)]

mod awkward;
mod case;
mod compare;
mod engine;
mod fuzz;
mod generate;
mod save;
mod shrink;

pub use awkward::awkward;
pub use case::{Arg, Case, Outcome};
pub use compare::{Check, Difference};
pub use engine::{Ending, Engine};
pub use fuzz::{Mismatch, Summary, fuzz};
pub use generate::generate;
pub use shrink::shrink;
