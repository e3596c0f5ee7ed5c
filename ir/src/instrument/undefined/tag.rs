//! Tags: the word of a shadow that says where an undefined value came from.
//!
//! ```text
//! 0 < read from memory < first computed at a place < left in a register       (+ COPY)
//! ```
//!
//! The order makes the rules cheap. A computation clears [`COPY`], and then takes the lesser of the
//! tag and that of its own place. So a defined value stays defined, a read keeps its number, and a
//! register's tag gives way to the first place that computes with it.

use crate::Loc;

/// Set while the undefined bits have only been moved, as a struct's padding is.
pub const COPY: u32 = 1 << 31;
const REGISTER: u32 = 1 << 30;
const COMPUTATION: u32 = 1 << 29;
/// The checker numbers the reads that give undefined values from 1 up to this.
pub const MAX_READ: u32 = COMPUTATION - 1;

/// What a tag stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The read of this number.
    Read(u32),
    /// A register that nothing had written, which the instruction here computed with.
    Computation(Loc),
    /// What a register held at the start. The place's operation is the register's name.
    Register(Loc),
}

pub(super) fn of_register(loc: Loc) -> u32 {
    COPY | REGISTER | loc.0
}

pub(super) fn of_computation(loc: Loc) -> u32 {
    COMPUTATION | loc.0
}

/// Reads a tag that is not 0.
pub fn source(tag: u32) -> Source {
    let number = tag & MAX_READ;
    if tag & REGISTER != 0 {
        Source::Register(Loc(number))
    } else if tag & COMPUTATION != 0 {
        Source::Computation(Loc(number))
    } else {
        Source::Read(number)
    }
}
