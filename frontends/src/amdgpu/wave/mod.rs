//! The language that meanings are written in. It knows no decoder and no instruction by name.
//!
//! - [`Expr`] is an IR value with Rust's operators. `float` and `integer` add functions to it.
//! - [`WaveState`] holds the wave's registers, as IR variables. `touched` notes which are used.
//! - [`Step`] is one instruction at work on that state. `source` reads its operands, `rounding`
//!   does its float arithmetic, and `result` finishes a float for its destination. `parts` has
//!   sub-dword addressing, and `nans` tells which sources are signalling NaNs.

pub mod cross_lane;
mod expr;
mod float;
mod integer;
pub mod mode;
mod nans;
mod parts;
mod result;
mod rounding;
mod source;
mod state;
mod step;
mod touched;

pub use expr::Expr;
pub use float::two_to;
pub use result::GREATEST_F16;
pub use state::{Resources, WaveState};
pub use step::Step;
pub use touched::Registers;
