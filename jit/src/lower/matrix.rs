//! Matrix products, each of which becomes one step.

use super::Lowering;
use crate::plan::{Lanes, MatrixStep, Slot, Step};
use std::sync::Arc;
use wavejit_ir::matrix::MatrixProduct;
use wavejit_ir::{Type, Value};

impl Lowering<'_> {
    pub fn matrix(&mut self, product: &Arc<MatrixProduct>, args: &[Value], results: &[Value]) {
        let operands = product.split(args);
        let ty = product.sum_type();

        let factors = operands.factors.map(|dwords| self.factor_slots(dwords));
        let mut addends = Vec::new();
        for &addend in operands.addends {
            let lanes = self.lanes(addend);
            addends.push(self.b.stored(ty, lanes));
        }

        let slots: Vec<_> = results.iter().map(|_| self.b.new_slot(ty)).collect();
        self.b.push(Step::Matrix(Box::new(MatrixStep {
            product: product.clone(),
            factors,
            addends,
            results: slots.clone(),
        })));
        for (&result, slot) in results.iter().zip(slots) {
            self.define(result, Lanes::Slot(slot).into());
        }
    }

    /// Slots that hold these dwords in the active lanes, and 0 in the rest.
    fn factor_slots(&mut self, dwords: &[Value]) -> Vec<Slot> {
        let mut slots = Vec::new();
        for &dword in dwords {
            let lanes = self.lanes(dword);
            let lanes = self.b.masked(Type::U32, lanes, self.mask);
            slots.push(self.b.stored(Type::U32, lanes));
        }
        slots
    }
}
