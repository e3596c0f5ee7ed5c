//! The calls that lead to an instruction of machine code, and what its file says of their source.
//!
//! | A call that | Is known from |
//! |---|---|
//! | The compiler inlined | The file's [`DebugInfo`] |
//! | The lifter inlined | [`Place::callers`](crate::Place::callers) |
//! | Is *real*: made while the kernel runs | The *call record*, a private array that the lifted code keeps |
//!
//! The record has the offset of each real call that has not returned, outermost first, and then
//! zeros. Calls that do not fit all go to its last word, which means nothing. No instruction of the
//! user's can reach the array.

use crate::{Array, Cell, Extent, Sharing};
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The name of the call record, and the operation in the places of the code that keeps it.
pub const RECORD: &str = "call_record";
/// The words of the call record.
pub const RECORD_WORDS: usize = 32;
/// In the call record, a call whose offset has been lost.
pub const LOST_CALL: u32 = u32::MAX;
const RECORD_BYTES: u32 = (RECORD_WORDS * size_of::<u32>()) as u32;

/// One step from an instruction out to its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// The call instruction at this offset.
    At(u32),
    /// Any number of real calls, of which nothing is known.
    Unknown,
}

/// The real calls that a call record stands for, innermost first.
pub fn read_record(words: &[u32; RECORD_WORDS]) -> Vec<Caller> {
    // The word before the last shows whether there are more calls than those before it.
    let [offsets @ .., deeper, _] = words;
    let lost = (*deeper != 0).then_some(Caller::Unknown);

    let depth = offsets.iter().take_while(|&&offset| offset != 0).count();
    let kept = offsets[..depth].iter().rev().map(|&offset| match offset {
        LOST_CALL => Caller::Unknown,
        _ => Caller::At(offset),
    });
    lost.into_iter().chain(kept).collect()
}

impl Array {
    /// The array that holds a kernel's call record.
    pub fn call_record() -> Self {
        Self {
            name: RECORD.into(),
            sharing: Sharing::Private,
            element: Cell::U32,
            bytes: RECORD_BYTES,
            extent: Extent::Fixed,
        }
    }

    /// Whether it is that array, which does not count as the kernel's own memory. No front end
    /// gives two arrays one name.
    pub fn is_call_record(&self) -> bool {
        self.bytes == RECORD_BYTES && self.sharing == Sharing::Private && self.name == RECORD
    }
}

/// What a file says of one function that an instruction is part of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function's name, which may be mangled.
    pub function: Option<String>,
    /// The file and the line in it.
    pub origin: Option<(String, u32)>,
    /// Whether the instruction has no line of its own, so that this is the line of a neighbour.
    pub is_approximate: bool,
}

/// Where an instruction was written: its function, and then each that the compiler inlined that
/// into.
#[derive(Debug)]
pub struct SourceFrames {
    /// The best reading of the file. It is never empty.
    pub likely: Vec<SourceFrame>,
    /// The second best, if the file allows two.
    pub other: Option<Vec<SourceFrame>>,
}

/// The line tables and symbols of a file of machine code.
pub trait DebugInfo: Debug + Send + Sync + RefUnwindSafe {
    /// Where the instruction at `offset` was written.
    fn frames(&self, offset: u64) -> Arc<SourceFrames>;

    /// The tail calls, innermost first, by which `call` has led to the instruction at `reached`.
    fn tail_calls(&self, call: u32, reached: u64) -> Vec<Caller>;
}

#[cfg(test)]
mod tests {
    use super::Caller::{At, Unknown};
    use super::*;

    #[test]
    fn a_record_gives_only_the_calls_that_it_has_kept() {
        let at_depth = |depth| {
            let mut words = std::array::from_fn(|word| 4 + 4 * word as u32);
            words[depth..].fill(0);
            read_record(&words)
        };
        assert_eq!(at_depth(0), []);
        assert_eq!(at_depth(2), [At(8), At(4)]);
        assert_eq!(at_depth(30)[..2], [At(120), At(116)]);
        assert_eq!(at_depth(31)[..2], [Unknown, At(120)]);
    }
}
