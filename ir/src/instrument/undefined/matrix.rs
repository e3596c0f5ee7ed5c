//! The shadow of a matrix product.
//!
//! At the edge of a matrix, a tile's spare rows and columns hold rubbish, and the results made from
//! them are never stored. So an element of D is undefined only if its row of A, its column of B or
//! its element of C is. A lane holds parts of one row of A and of one column of B, so ballots say
//! which of those are.

use super::Follower;
use crate::Type::{Bool, U32, U64};
use crate::matrix::{MAX_LANES, MatrixProduct};
use crate::*;

impl Follower<'_> {
    pub(super) fn matrix(&mut self, product: &MatrixProduct, args: &[Value], results: &[Value]) {
        let operands = product.split(args);
        let factors = operands.factors.concat();
        let Some(tag) = self.merged_tag(&factors) else {
            for (&result, &addend) in results.iter().zip(operands.addends) {
                self.shadows[result.index()] = self.computed(U32, &[addend]);
            }
            return;
        };
        let tag = self.tag_in_some_lane(tag);
        let [rows, columns] = operands
            .factors
            .map(|dwords| self.undefined_lines(product, dwords));

        // A lane's results are in the column that has its place in its group.
        let size = product.size();
        let mut of_columns = columns;
        for group in 1..MAX_LANES / size {
            let moved = self.shifted(Op::Shl, columns, group * size);
            of_columns = self.out.op(Op::Or, U64, &[of_columns, moved]);
        }

        for (index, (&result, &addend)) in results.iter().zip(operands.addends).enumerate() {
            let mut lanes = of_columns;
            let lines = product.rows.iter().enumerate();
            for (row, line) in lines.filter(|(_, line)| usize::from(line.index) == index) {
                let group = (u64::MAX >> (64 - size)) << (usize::from(line.group) * size);
                let bit = self.out.op_with(Op::And, U64, rows, 1 << row);
                let is_undefined = self.out.op_with(Op::Ne, U64, bit, 0);
                let [group, none] = [group, 0].map(|bits| self.out.constant(U64, bits));
                let holders = self.out.op(Op::Select, U64, &[is_undefined, group, none]);
                lanes = self.out.op(Op::Or, U64, &[lanes, holders]);
            }

            let is_undefined = self.out.wave(WaveOp::InverseBallot, U64, &[lanes]);
            let mut tag = self.with_bits(is_undefined, tag).tag;
            if let Some(addend) = self.shadow(addend) {
                tag = self.out.op(Op::Max, U32, &[tag, addend.tag]);
            }
            let tag = self.as_computed(tag);
            self.shadows[result.index()] = Some(self.whole(U32, tag));
        }
    }

    /// A bit for each row of A, or each column of B, that is not wholly defined.
    fn undefined_lines(&mut self, product: &MatrixProduct, dwords: &[Value]) -> Value {
        let mut lines = self.out.constant(U64, 0);
        let Some(tag) = self.merged_tag(dwords) else {
            return lines;
        };
        let is_undefined = self.out.op_with(Op::Ne, U32, tag, 0);
        let lanes = self.out.wave(WaveOp::Ballot, Bool, &[is_undefined]);

        let size = product.size();
        let mut groups: Vec<_> = product.terms.iter().map(|term| term.group).collect();
        groups.sort_unstable();
        groups.dedup();
        for group in groups {
            let moved = self.shifted(Op::Shr, lanes, usize::from(group) * size);
            lines = self.out.op(Op::Or, U64, &[lines, moved]);
        }
        self.out
            .op_with(Op::And, U64, lines, u64::MAX >> (64 - size))
    }

    fn shifted(&mut self, op: Op, lanes: Value, count: usize) -> Value {
        let count = self.out.constant(U32, count as u64);
        self.out.op(op, U64, &[lanes, count])
    }
}
