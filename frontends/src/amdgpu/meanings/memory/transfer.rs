//! What a memory instruction does at its address.

use crate::amdgpu::wave::Expr;
use wavejit_ir::{AtomicOp, Cell};

/// What an atomic leaves in memory.
#[derive(Clone, Copy)]
pub enum Update {
    Native(AtomicOp),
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
}
