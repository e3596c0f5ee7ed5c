//! A buffer of gigabytes, and accesses whose offsets in it do not fit in 31 or 32 bits.
//!
//! The buffer is zeros up to its *tail*, which starts just before such an edge, so that the lanes
//! of one wave lie on both sides. Accesses go to the tail or to the first bytes, and the host never
//! has to provide the rest.

use super::Generator;
use super::address::{Aimed, Pointer};
use crate::Arg;
use wavejit_ir::*;

/// The most elements that one access ranges over.
const MAX_INDEX: u32 = 500;

#[derive(Clone, Copy)]
pub struct LargeBuffer {
    /// The address of its first byte.
    base: Value,
    /// The bytes before its tail; a multiple of 8.
    zeros: u64,
    /// The tail, in [`Generator::objects`].
    object: usize,
}

impl Generator {
    pub fn declare_large_buffer(&mut self) {
        let edge: u64 = self.pick(&[1 << 31, 1 << 32]);
        let zeros = edge - 8 * self.rng.u64(..16);
        let position = self.new_buffer(None);
        self.args[position] = Arg::Large {
            zeros,
            tail: Vec::new(),
        };

        let base = self.load_parameter(position);
        let object = self.objects.len() - 1;
        self.large = Some(LargeBuffer {
            base,
            zeros,
            object,
        });

        // With a pointer to the tail, every other form of address gets there too.
        let distance = self.uniform(Type::U64, zeros);
        let tail = self.b.op(Op::Add, Type::U64, &[base, distance]);
        self.pointers.push(Pointer::to_start(tail, object));
    }

    /// An access to the tail, for which the index itself covers a long distance.
    pub fn aim_far(&mut self, large: LargeBuffer, cell: Cell) -> Aimed {
        let size = i128::from(cell.size());
        let index = self.index(MAX_INDEX);
        let ty = self.pick(&[Type::U32, Type::U32, Type::I32, Type::U64, Type::I64]);

        // The index counts from `first`, which is as near as its type allows to the tail's distance
        // from the buffer's start, or to as far the other way. The base makes up the rest.
        let distance = i128::from(large.zeros) / size;
        let is_backwards = ty.is_signed() && self.one_in(3);
        let (least, greatest) = ty.int_range();
        let first = if is_backwards { -distance } else { distance };
        let first = first.clamp(least, greatest - i128::from(index.max));
        let rest = i128::from(large.zeros) - first * size;

        let mut base = large.base;
        if rest != 0 {
            let rest = self.uniform(Type::U64, rest as u64);
            base = self.b.op(Op::Add, Type::U64, &[base, rest]);
        }
        let mut near = index.value;
        if ty.bits() == 64 {
            near = self.b.op(Op::ToU64, Type::U32, &[near]);
        }
        let first = self.uniform(ty, first as u64 & ty.mask());
        let mut far = self.b.op(Op::Add, ty, &[near, first]);
        if !is_backwards && self.one_in(4) {
            // Some lanes stay behind, so that one wave spans gigabytes.
            let goes_far = self.condition(index.spread).value;
            far = self.b.op(Op::Select, ty, &[goes_far, far, near]);
        }

        let end = (index.max + 1) * cell.size();
        self.need(large.object, end);
        let access = if self.one_in(3) {
            Access::at(
                Space::Global,
                cell,
                self.advance(Some(base), far, ty, cell.size()),
            )
        } else {
            Access::element(Space::Global, cell, Some(base), far, ty)
        };
        Aimed {
            access,
            guard: None,
            end,
        }
    }
}
