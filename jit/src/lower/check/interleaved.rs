//! Finds the lanes' elements in a private array whose copies are interleaved.
//!
//! Offsets are tested as in any private array, and must be aligned too, so that an element lies
//! within one unit. Only the way from an offset to the host's memory differs. Counted from the
//! wave's copies, a lane's byte at `offset` is at
//!
//! ```text
//! whole * lanes + (offset - whole) + lane * unit        where whole = offset - offset % unit
//! ```
//!
//! which is `offset + whole * (lanes - 1) + lane * unit`. A wave's copies have at most 2^7 * 2^18
//! bytes, so for a valid offset that fits in 32 bits.

use super::{Needs, Outcome};
use crate::lower::Lowering;
use crate::lower::address::{Sum, Term};
use crate::plan::*;
use smallvec::smallvec;
use wavejit_ir::{Access, Op, Space, Type::*};
use wavejit_memory::Interleaving;

impl Lowering<'_> {
    pub fn interleaving(&self, access: &Access) -> Option<Interleaving> {
        match access.space {
            Space::Array(array) => self.arrays.layout[array.0 as usize].interleaving,
            Space::Global | Space::Kernarg => None,
        }
    }

    /// The check for an access in which all lanes have one offset, and so use one row.
    pub(super) fn check_row(
        &mut self,
        access: &Access,
        sum: &Sum,
        interleaving: Interleaving,
        needs: Needs,
    ) -> Outcome {
        let (unit, lanes) = (u64::from(interleaving.unit), u64::from(interleaving.lanes));
        let offset = self.base_in_run(sum, 0);
        let bounds = self.bounds(access, needs.writes, |_| offset);
        let own_wave = self.in_own_wave(access, bounds.host);

        let proof = match needs.aligned {
            true => None,
            false => self.prove(access, sum),
        };
        let mut passes = self.b.constant(Bool, 1);
        let mut host_offset = bounds.host_offset;

        let (pointer, evidence) = match proof {
            // The constant is left to the instruction, so that neighbouring accesses share their
            // pointer.
            Some(evidence) if self.is_multiple(sum, unit) => {
                let in_rows = |term: &Term| Term {
                    scale: term.scale * lanes,
                    ..*term
                };
                let terms: Vec<Term> = sum.scalars.iter().map(in_rows).collect();
                host_offset += (sum.constant * lanes) as i32;
                (self.add_in_run(own_wave, &terms, 0), evidence)
            }
            Some(evidence) => {
                let host = self.past_earlier_rows(own_wave, offset, interleaving);
                (self.b.op(Op::Add, U64, &[host, offset]), evidence)
            }
            None => {
                let test = self.test_run(sum, unit, bounds, 0);
                passes = self.b.op(Op::Lt, U64, &[test.offset, test.limit]);

                let host = self.past_earlier_rows(own_wave, test.offset, interleaving);
                let pointer = self.b.op(Op::Add, U64, &[host, test.offset]);
                if needs.aligned {
                    let is_aligned = self.is_aligned(access, test.offset, pointer);
                    passes = self.b.op(Op::And, Bool, &[passes, is_aligned]);
                }

                let evidence = Evidence::Runs {
                    host,
                    len: bounds.len,
                    lane_stride: interleaving.unit,
                    tests: smallvec![test],
                };
                (pointer, evidence)
            }
        };

        Outcome {
            passes,
            pointers: smallvec![pointer],
            host_offset,
            pattern: Pattern::Strided(interleaving.unit),
            evidence,
            exact: self.exact_address(smallvec![offset], None),
        }
    }

    /// `host` plus the bytes that the other lanes have in the rows before that of `offset`.
    fn past_earlier_rows(&mut self, host: Reg, offset: Reg, interleaving: Interleaving) -> Reg {
        let Interleaving { unit, lanes } = interleaving;
        let whole = self.b.op_with(Op::And, U64, offset, !u64::from(unit - 1));
        let others = self.b.op_with(Op::Mul, U64, whole, (lanes - 1).into());
        self.b.op(Op::Add, U64, &[host, others])
    }

    /// Where lane 0 would find the byte at each lane's offset, `first + index * scale`.
    pub(super) fn offsets_in_rows(
        &mut self,
        access: &Access,
        interleaving: Interleaving,
        first: Reg,
        indices: Lanes,
        scale: u64,
    ) -> Lanes {
        let (unit, lanes) = (u64::from(interleaving.unit), u64::from(interleaving.lanes));

        // An aligned access of the unit's size has no bytes beyond its whole units.
        if u64::from(access.cell.size()) == unit {
            let first = self.b.op_with(Op::Mul, U64, first, lanes);
            return self.scaled_from(first, indices, scale * lanes);
        }

        let offsets = self.scaled_from(first, indices, scale);
        let whole_units = !(unit - 1) & U32.mask();
        let whole = self
            .b
            .lane_op_with(Op::And, U32, offsets.clone(), whole_units);
        let others = self.b.lane_op_with(Op::Mul, U32, whole, lanes - 1);
        self.b.lane_op(Op::Add, U32, &[offsets, others])
    }

    /// `first + index * scale` in each lane, modulo 2^32.
    fn scaled_from(&mut self, first: Reg, mut indices: Lanes, scale: u64) -> Lanes {
        if scale != 1 {
            indices = self.b.lane_op_with(Op::Mul, U32, indices, scale);
        }
        if self.b.bits(first) == Some(0) {
            return indices;
        }
        let first = self.b.op(Op::ToU32, U64, &[first]);
        self.b
            .lane_op(Op::Add, U32, &[indices, Lanes::splat(first)])
    }
}
