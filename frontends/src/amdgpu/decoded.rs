//! What the decoder of any generation gives: instructions, each joined to its meaning.

use super::instruction::{Broadcast, Instruction, NULL, Unit};
use super::meanings::Row;

/// An instruction, and the row that says what it does.
#[derive(Clone, Copy)]
pub struct Operation {
    /// Its mnemonic. The row may go by the name that another generation has for it.
    pub name: &'static str,
    pub row: &'static Row,
    pub instruction: Instruction,
}

impl Operation {
    /// An operation without operands or modifiers, for a decoder to fill in.
    pub fn new(name: &'static str, row: &'static Row, unit: Unit) -> Self {
        let instruction = Instruction {
            unit,
            source_types: row.sources(),
            result_type: row.result(),
            is_approximate: !row.error.is_empty(),
            dst: NULL,
            carry: NULL,
            src: [NULL; 3],
            literal: 0,
            neg: 0,
            abs: 0,
            opsel: 0,
            opsel_hi: 0b111,
            omod: 0,
            clamp: false,
            clears_high_half: false,
            dpp: None,
            sdwa: None,
            broadcast: Broadcast::default(),
            base: NULL,
            scalar_offset: NULL,
            offset: 0,
            scope: 0,
            returns: false,
            record: NULL,
            to_group: false,
        };
        Self {
            name,
            row,
            instruction,
        }
    }
}

/// What lies at one offset.
pub struct Decoded {
    pub first: Operation,
    /// The other half of a dual-issue pair.
    pub second: Option<Box<Operation>>,
    pub size: u32,
}
