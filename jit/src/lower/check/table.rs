//! A look-up in a table: a gather from a group array, which ranges prove.
//!
//! ```text
//! x = load table[byte & 255]          in an array of 256
//! ```
//!
//! No active lane faults, so nothing is tested, and the gather is made in line with the work around
//! it. Idle lanes may hold anything, so each index is clamped to the greatest that its range allows.
//! That changes no active lane's, and keeps every lane inside the array.

use super::Outcome;
use crate::analysis::index::Def;
use crate::lower::Lowering;
use crate::lower::address::{Sum, Term};
use crate::options::Optimisation;
use crate::plan::*;
use wavejit_ir::{Access, Op, Type::*, Value};

/// How many operations back an index is followed, to see if it is made from data.
const SEARCH_DEPTH: u32 = 5;

/// What ranges show of a look-up.
#[derive(Clone, Copy)]
pub struct Lookup {
    index: Term,
    /// The greatest offset of the table in its array.
    greatest_start: u64,
    array_bytes: u32,
}

impl Lowering<'_> {
    /// `access` must be a plain load.
    pub fn as_lookup(&self, access: &Access, sum: &Sum) -> Option<Lookup> {
        let [index] = sum.indices[..] else {
            return None;
        };
        let applies = self.switches.allows(Optimisation::Lookups)
            && !self.is_private(access)
            && !access.aligned
            && sum.size == access.cell.size()
            && index.ty.bits() == 32
            && self.is_uniform(&sum.scalars);

        // An index that is made from ids alone tends to keep its lanes close together, and a routine
        // then moves them at once.
        if !applies || !self.is_made_from_data(index.value, SEARCH_DEPTH) {
            return None;
        }
        let Evidence::Range { greatest, len } = self.prove(access, sum)? else {
            return None;
        };
        Some(Lookup {
            index,
            greatest_start: greatest - self.shapes.range(index.value).max * index.scale,
            array_bytes: len,
        })
    }

    /// A guess, which is yes where the search ends.
    fn is_made_from_data(&self, value: Value, depth: u32) -> bool {
        if !self.shapes.is_varying(value) {
            return false;
        }
        match self.index.def(value) {
            Def::Pure(op, _, args) if depth > 0 => args[..op.info().operands.len()]
                .iter()
                .any(|&arg| self.is_made_from_data(arg, depth - 1)),
            _ => true,
        }
    }

    pub(super) fn check_lookup(&mut self, access: &Access, sum: &Sum, lookup: Lookup) -> Outcome {
        self.switches.take(Optimisation::Lookups);
        let Lookup { index, .. } = lookup;
        let mut indices = self.lanes(index.value);
        let mut greatest = self.shapes.range(index.value).max;

        // A pattern scales by 1 or by the element's size. The product is inside the array, and fits.
        let mut scale = index.scale;
        if scale != 1 && scale != u64::from(sum.size) {
            indices = self.b.lane_op_with(Op::Mul, U32, indices, scale);
            (greatest, scale) = (greatest * scale, 1);
        }
        let clamped = self.b.lane_op_with(Op::Min, U32, indices, greatest);

        // An array's bounds start at 0.
        let bounds = self.bounds(access, false, |_| Reg::CONTEXT);
        let pointer = self.add_in_run(bounds.host, &sum.scalars, 0);
        Outcome {
            passes: self.b.constant(Bool, 1),
            pointers: Runs::from_slice(&[pointer]),
            host_offset: bounds.host_offset + sum.constant as i32,
            pattern: Pattern::Indexed {
                indices: self.b.stored(U32, clamped),
                table: None,
                scale: scale as u32,
            },
            evidence: Evidence::Table {
                greatest_start: lookup.greatest_start,
                len: lookup.array_bytes,
            },
            exact: self.exact_in_runs(sum),
        }
    }
}
