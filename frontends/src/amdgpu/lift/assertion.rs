//! Lifts a call of the function that reports a failed assertion.
//!
//! That function is thousands of instructions of host calls, and it ends in a trap far from the
//! assertion. So a kernel does not hold it: the call leaves its arguments with the host, and traps
//! where it stands. Only then is the function lifted, as a kernel of its own, to get the text.
//! The arguments alone would not do, since compilers fold constant ones into the function.

use crate::amdgpu::instruction::{Code, V0};
use crate::amdgpu::wave::{Expr, WaveState};
use wavejit_ir::address::ASSERTIONS;
use wavejit_ir::{Access, Cell, Query, Space, Type};

/// Where a function finds the address of the hidden arguments.
const HIDDEN_ARGUMENTS: Code = 8;
/// The register pairs that a call passes: at most three pointers and a line, and that address.
const PASSED: [Code; 5] = [V0, V0 + 2, V0 + 4, V0 + 6, HIDDEN_ARGUMENTS];

/// What one work-item leaves with the host when its assertion fails.
#[derive(Clone, Copy, Debug)]
pub struct FailedAssertion {
    registers: [u64; PASSED.len()],
    /// The id of the work-item's workgroup.
    pub workgroup: [u32; 3],
}

impl FailedAssertion {
    /// The 64-bit words of one, which lie at [`ASSERTIONS`] for each lane in turn.
    pub const WORDS: usize = PASSED.len() + 3;

    /// Reads the words that a lane has stored.
    pub fn decode(words: [u64; Self::WORDS]) -> Self {
        let [registers @ .., x, y, z] = words;
        Self {
            registers,
            workgroup: [x, y, z].map(|id| id as u32),
        }
    }

    /// Stores those words in each active lane.
    pub(super) fn save(wave: &WaveState) {
        let ir = &wave.ir;
        let store = |word: usize, value: Expr| {
            let base = ir.constant(Type::U64, ASSERTIONS + 8 * word as u64);
            let access = Access {
                space: Space::Global,
                cell: Cell::U64,
                base: Some(base.value()),
                index: Some((ir.query(Query::LaneId).value(), Type::U32)),
                scale: 8 * Self::WORDS as u32,
                sync: None,
                padded: false,
                aligned: false,
                by_wave: false,
            };
            let value = value.value();
            ir.builder().store(access, value);
        };

        wave.exec().when(|| {
            for (word, code) in PASSED.into_iter().enumerate() {
                store(word, wave.get(code, Type::U64));
            }
            for axis in 0..3 {
                let id = ir.query(Query::WorkgroupId(axis)).to_u64();
                store(PASSED.len() + usize::from(axis), id);
            }
        });
    }

    /// Puts the arguments back in their registers.
    pub(super) fn restore(&self, wave: &WaveState) {
        for (code, bits) in PASSED.into_iter().zip(self.registers) {
            wave.set(code, wave.ir.constant(Type::U64, bits), None);
        }
    }
}
