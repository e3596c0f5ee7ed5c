//! Where a code object's variables lie, and where a kernel's code takes their addresses.
//!
//! A linked object does not say which variable an address in its code was made from. Compilers fold
//! constants into it, so `second[i - 8]` may start from the very address of `first`. But whatever
//! one such *origin* leads to is a single variable. So if it leads to two, an access is out of bounds.

use std::ops::Range;
use std::sync::Arc;

/// What a [`Piece`] of an image holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holds {
    /// The variable of this name, as the source has it.
    Variable(String),
    /// Strings, the compiler's and the library's own tables, or padding.
    UnnamedData,
    /// Nothing that a program reads: code, headers, or what is outside the image.
    NoData,
}

/// A stretch of an image. No variable or constant lies in two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// From the start of the image.
    pub offsets: Range<i64>,
    /// What is there.
    pub holds: Holds,
}

impl Piece {
    /// The name of the variable that it is, if it is one.
    pub fn name(&self) -> Option<&str> {
        match &self.holds {
            Holds::Variable(name) => Some(name),
            Holds::UnnamedData | Holds::NoData => None,
        }
    }
}

/// A machine instruction that gives an address in or near a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its [offset](crate::Place::offset).
    pub instruction: u64,
    /// The offset in the image that the address has once it is complete.
    pub target: i64,
    /// The piece that it most likely stands for. That holds data.
    pub presumed: usize,
    /// Whether that is certain, as it is for an entry of the global offset table.
    pub is_certain: bool,
}

/// What the checker knows of the variables that a kernel can reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variables {
    /// The device address of the image.
    pub image: u64,
    /// In rising order. Together they cover every offset.
    pub pieces: Arc<[Piece]>,
    /// In the order of their instructions.
    pub origins: Vec<Origin>,
}

impl Variables {
    /// How far `address` is from the start of the image.
    pub fn offset_of(&self, address: u64) -> i64 {
        address.wrapping_sub(self.image).cast_signed()
    }

    /// The position of the piece that has `offset`.
    pub fn piece_at(&self, offset: i64) -> usize {
        let later = &self.pieces[1..];
        later.partition_point(|piece| piece.offsets.start <= offset)
    }
}
