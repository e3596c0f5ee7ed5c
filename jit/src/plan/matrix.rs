//! The step that multiplies matrices across a wave.

use super::{Slot, Touch};
use std::sync::Arc;
use wavejit_ir::matrix::MatrixProduct;

/// A product on slots of 32-bit values. It works on all lanes, active or not.
#[derive(Clone, Debug)]
pub struct MatrixStep {
    pub product: Arc<MatrixProduct>,
    /// The dwords of A and of B.
    pub factors: [Vec<Slot>; 2],
    pub addends: Vec<Slot>,
    pub results: Vec<Slot>,
}

impl MatrixStep {
    pub fn operands(&self) -> impl Iterator<Item = Slot> {
        self.factors.iter().flatten().chain(&self.addends).copied()
    }

    pub(super) fn touches(&self, visit: &mut impl FnMut(Touch)) {
        for operand in self.operands() {
            visit(Touch::ReadStored(operand));
        }
        for &result in &self.results {
            visit(Touch::WriteLanes(result));
        }
    }

    /// Whether the tables are sound, and each matrix has as many slots as they call for.
    pub(super) fn has_its_slots(&self) -> bool {
        let product = &self.product;
        product.check().is_ok()
            && (0..2).all(|side| self.factors[side].len() == product.factor_dwords(side))
            && self.addends.len() == product.result_count()
            && self.results.len() == product.result_count()
    }

    /// As in `(s8, s9) = matrix_product.16x16x16 f16 (s0, s1), f16 (s2, s3), (s4, s5)`.
    pub(super) fn text(&self) -> String {
        let list = |slots: &[Slot]| {
            let names: Vec<_> = slots.iter().map(Slot::to_string).collect();
            format!("({})", names.join(", "))
        };
        let factor = |side: usize| {
            let element = self.product.factors[side].name();
            format!("{element} {}", list(&self.factors[side]))
        };

        let (size, depth) = (self.product.size(), self.product.terms.len());
        format!(
            "{} = matrix_product.{size}x{size}x{depth} {}, {}, {}",
            list(&self.results),
            factor(0),
            factor(1),
            list(&self.addends)
        )
    }
}
