//! Moves dwords within and between vectors, in patterns that are known.

use super::{Ops, Parts};
use crate::wide::code::{Class, Freedom, Operand, QUAD, Value};
use crate::wide::forms;
use smallvec::{SmallVec, smallvec};

/// Swaps the middle two of four qwords.
const MIDDLE_SWAPPED: u8 = 0b11_01_10_00;

impl Ops<'_> {
    /// A vector in which each dword is the one that `source` names: a vector, and a place in it.
    pub fn pick(&mut self, source: impl Fn(u32) -> (Value, u32)) -> Value {
        let lanes = self.code.lanes();
        let picks: SmallVec<[(Value, u32); 16]> = (0..lanes).map(source).collect();
        let pick_of = |lane: u32| picks[lane as usize];

        let mut vectors: SmallVec<[Value; 4]> = SmallVec::new();
        for &(vector, _) in &picks {
            if !vectors.contains(&vector) {
                vectors.push(vector);
            }
        }

        // The dwords of one vector, moved to the lanes that want them.
        let moved = |ops: &mut Self, vector: Value| {
            if (0..lanes).all(|lane| pick_of(lane).0 != vector || pick_of(lane).1 == lane) {
                return vector;
            }
            let places = ops.code.dwords(|lane| pick_of(lane).1);
            ops.code.op(forms::PERMUTE, &[places, vector])
        };

        if vectors.len() == 1 || !self.code.is_avx512() {
            let mut picked = moved(self, vectors[0]);
            for &vector in &vectors[1..] {
                let wanted = (0..lanes).filter(|&lane| pick_of(lane).0 == vector);
                let bits = wanted.map(|lane| 1 << lane).sum();
                let next = moved(self, vector);
                picked = self.select_dwords(bits, next, picked);
            }
            return picked;
        }

        // Each step takes from one more vector, and keeps the lanes that have their dwords.
        let mut picked = vectors[0];
        for (position, &vector) in vectors.iter().enumerate().skip(1) {
            let places = self.code.dwords(|lane| match pick_of(lane) {
                (from, place) if from == vector => lanes + place,
                (_, place) if position == 1 => place,
                _ => lane,
            });
            picked = self
                .code
                .update(forms::PERMUTE_TWO, [places, picked, vector], Freedom::Plain);
        }
        picked
    }

    /// The low dwords of a strip of qwords if `half` is 0, and the high ones if it is 1.
    pub(super) fn dwords_of(&mut self, qwords: &[Value], half: u32) -> Value {
        let lanes = self.code.lanes();
        if self.code.is_avx512() {
            return self
                .pick(|lane| (qwords[(2 * lane / lanes) as usize], 2 * lane % lanes + half));
        }

        // This shuffle works within each 128 bits.
        let pattern = if half == 0 {
            0b10_00_10_00
        } else {
            0b11_01_11_01
        };
        let picked = self.code.op_with(forms::SHUFFLE_DWORDS, qwords, pattern);
        self.code
            .op_with(forms::PERMUTE_QWORDS, &[picked], MIDDLE_SWAPPED)
    }

    /// A strip of qwords from their low and their high dwords.
    pub(super) fn interleave(&mut self, low: Value, high: Value) -> Parts {
        if self.code.is_avx512() {
            let firsts = [0, self.code.lanes() / 2];
            let part =
                |first| self.pick(|dword| ([low, high][dword as usize % 2], first + dword / 2));
            return firsts.map(part).into();
        }

        // So do these.
        let unpacked = [forms::UNPACK_LOW_32, forms::UNPACK_HIGH_32]
            .map(|form| self.code.op(form, &[low, high]));
        const LOW_HALVES: u8 = 0x20;
        const HIGH_HALVES: u8 = 0x31;
        smallvec![
            self.code
                .op_with(forms::PERMUTE_HALVES, &unpacked, LOW_HALVES),
            self.code
                .op_with(forms::PERMUTE_HALVES, &unpacked, HIGH_HALVES),
        ]
    }

    /// The second half of the first `bytes` bytes of a vector, in its first bytes.
    pub fn high_half(&mut self, vector: Value, bytes: u32) -> Value {
        let stored = self.code.info(vector).stored;
        if stored.is_some_and(|stored| stored.broadcast.is_some()) {
            return vector;
        }

        let form = if bytes / 2 == QUAD {
            forms::EXTRACT_16
        } else {
            forms::EXTRACT_32
        };
        let sources = [Operand::Use(vector, self.code.bytes), Operand::Immediate(1)];
        self.code.define(form, Class::Vector, bytes / 2, &sources)
    }

    /// A vector of `bytes` bytes from its halves. The second may be in memory.
    pub fn join_halves(&mut self, bytes: u32, low: Value, high: Operand) -> Value {
        let form = if bytes / 2 == QUAD {
            forms::INSERT_16
        } else {
            forms::INSERT_32
        };
        let sources = [Operand::Use(low, bytes), high, Operand::Immediate(1)];
        self.code.define(form, Class::Vector, bytes, &sources)
    }

    /// The low 1 or 2 bytes of each dword, side by side at the start of a vector.
    pub fn cut_to(&mut self, size: u32, dwords: Value) -> Value {
        let bytes = self.code.bytes;
        if self.code.is_avx512() {
            let form = if size == 1 {
                forms::CUT_TO_8
            } else {
                forms::CUT_TO_16
            };
            let source = Operand::Use(dwords, bytes);
            return self
                .code
                .define(form, Class::Vector, bytes / 4 * size, &[source]);
        }

        // Within each 128 bits they take `size` dwords, which are then brought together.
        let source_of = |byte: u32| (byte / size % 4 * 4 + byte % size) as u8;
        let pattern = self.code.dwords(|dword| {
            u32::from_le_bytes([0, 1, 2, 3].map(|byte| source_of(dword * 4 % QUAD + byte)))
        });
        let packed = self.code.op(forms::SHUFFLE_BYTES, &[dwords, pattern]);
        self.pick(|dword| (packed, dword / size % 2 * 4 + dword % size))
    }
}
