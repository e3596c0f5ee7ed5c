//! Internal to `wavejit`, with no stable API: random programs, mutants of machine code, comparison of the engines, and shrinking.

#![forbid(unsafe_code)]

mod awkward;
mod case;
mod compare;
mod engine;
mod fuzz;
mod generate;
mod machine;
mod mutate;
mod nan;
mod save;
mod sequences;
mod shrink;
mod trial;
mod worker;

pub use awkward::awkward;
pub use case::{Arg, Case, Outcome};
pub use compare::{Check, Difference};
pub use engine::{Ending, Engine};
pub use fuzz::{Fuzzer, Mismatch, Summary};
pub use generate::generate;
pub use machine::Machine;
pub use mutate::{Corpus, Mutant};
pub use nan::canonicalise_nans;
pub use sequences::{Emit, Sequence};
pub use shrink::shrink;
pub use trial::{Checker, Subject};
pub use worker::serve;
