//! Combines the lanes' atomic updates of one integer into a single update.
//!
//! ```text
//! old = atomic_add p, v                 first = atomic_add p, (the sum of v), once for the wave
//!                                       old = first + (the sum of v in the lanes before)
//! ```
//!
//! These operations are associative, so memory and every lane get what they would if the lanes went
//! in order with no other thread between them.

use super::Lowering;
use super::fold::Fold;
use crate::options::Optimisation;
use crate::plan::builder::Builder;
use crate::plan::{LaneOp, Lanes, Reg, Slot, Step};
use wavejit_ir::{AtomicOp, Cell, Op, WaveOp};

/// An update whose lanes can be combined.
#[derive(Clone, Copy)]
pub struct Combinable {
    op: Op,
    fold: Fold,
}

impl Lowering<'_> {
    /// How to combine an update that all lanes make at one address, if it can be.
    pub fn combinable(&self, op: Option<AtomicOp>, cell: Cell) -> Option<Combinable> {
        let ty = cell.value_type();
        let Some(AtomicOp::Apply(op)) = op.filter(|_| ty.is_int() && cell.size() >= 4) else {
            return None;
        };
        let reduction = match op {
            Op::Add | Op::Sub => WaveOp::ReduceAdd,
            Op::Min => WaveOp::ReduceMin,
            Op::Max => WaveOp::ReduceMax,
            Op::And => WaveOp::ReduceAnd,
            Op::Or => WaveOp::ReduceOr,
            Op::Xor => WaveOp::ReduceXor,
            _ => return None,
        };
        let fold = self
            .switches
            .attempt(Optimisation::CombineAtomics, || Fold::of(reduction, ty))?;
        Some(Combinable { op, fold })
    }

    /// `apply` makes the one update with the value that it is given, and gives the old value.
    pub fn update_once(
        &mut self,
        Combinable { op, fold }: Combinable,
        values: Lanes,
        output: Option<Slot>,
        apply: impl FnOnce(&mut Builder, Reg) -> Reg,
    ) {
        // Often only one lane is active, and then the loop is the quickest.
        let folded = fold.in_loop(&mut self.b, values, self.mask);
        let first = apply(&mut self.b, folded.total);

        if let Some(dst) = output {
            let args = [Lanes::splat(first), Lanes::Slot(folded.prefixes)];
            let src = self.b.lane_op(op, fold.ty, &args);
            self.b.push(Step::Lane(LaneOp::Move { dst, src }));
        }
    }
}
