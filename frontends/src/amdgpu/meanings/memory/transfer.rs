//! What a memory instruction does at its address.

use crate::amdgpu::wave::Expr;
use wavejit_ir::{AtomicOp, Cell};

/// What an atomic leaves in memory.
#[derive(Clone, Copy)]
pub enum Update {
    Native(AtomicOp),
    /// gfx9's compare-and-swap in the data share, whose first data is the expected value.
    CompareWithFirst,
    /// A function of the old value and the two data, which takes a compare-and-swap loop.
    Computed(for<'a> fn([Expr<'a>; 3]) -> Expr<'a>),
}

/// What a memory instruction moves, whatever way its address is made.
#[derive(Clone, Copy)]
pub enum Transfer {
    /// This many cells, a register each.
    Load(Cell, u16),
    Store(Cell, u16),
    /// Into the low or the high half of a register.
    LoadHalf {
        cell: Cell,
        high: bool,
    },
    StoreHigh(Cell),
    /// Two elements of this many dwords, with offsets that count in steps of `stride` elements.
    LoadPair {
        dwords: u16,
        stride: i32,
    },
    StorePair {
        dwords: u16,
        stride: i32,
    },
    /// `returns` is for LDS; other encodings have a bit for it.
    Atomic {
        cell: Cell,
        update: Update,
        returns: bool,
    },
    /// Waits at a barrier across the grid, whose counters are at the address.
    Meet,
}

impl Transfer {
    /// Whether this is the 32-bit compare-and-swap that compilers build narrower atomics from.
    pub fn swaps_a_word(self) -> bool {
        matches!(
            self,
            Transfer::Atomic {
                cell: Cell::U32,
                update: Update::Native(AtomicOp::CompareSwap) | Update::CompareWithFirst,
                ..
            }
        )
    }

    /// Whether this may touch a whole word where the source asked for a part of it.
    ///
    /// There are no atomics of 8 or 16 bits. A compiler uses `and`, `or` or `xor` on the word around
    /// one, or loads that word and loops on a compare-and-swap. Nothing marks that load, so any in the
    /// same function may be it.
    pub fn may_be_widened(self, function_swaps_words: bool) -> bool {
        match self {
            Transfer::Load(Cell::U32, 1) => function_swaps_words,
            Transfer::Atomic { cell, .. } => cell == Cell::U32,
            _ => false,
        }
    }
}
