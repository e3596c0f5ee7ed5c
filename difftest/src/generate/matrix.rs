//! Matrix products with random types and layouts, which need not suit the wave's size.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::Type;
use wavejit_ir::matrix::{Element, Line, MAX_LANES, MatrixProduct, SIZES};

impl Generator {
    pub fn matrix_product(&mut self) {
        let product = self.some_product();
        let ty = product.sum_type();

        let mut args = Vec::new();
        for position in 0..product.operand_count() {
            let is_factor = position < product.operand_count() - product.result_count();
            let spread = self.some_spread();
            let operand = self.operand(if is_factor { Type::U32 } else { ty }, spread);
            args.push(operand.value);
        }

        for result in self.b.matrix(product, &args) {
            self.produce(Known::computed(result, ty, Spread::Lane));
        }
    }

    fn some_product(&mut self) -> MatrixProduct {
        let mut elements = Element::NAMED.map(|(_, element)| element).to_vec();
        let first = self.pick(&elements);
        elements.retain(|element| element.sum_type() == first.sum_type());
        let factors = [first, self.pick(&elements)];

        let size = self.pick(&SIZES);
        let most_groups = MAX_LANES / size;
        let groups = self.pick(&[2, most_groups]);
        let mut rows = Vec::new();
        for row in 0..size {
            rows.push(Line {
                group: (row % groups) as u8,
                index: (row / groups) as u8,
            });
        }
        self.rng.shuffle(&mut rows);

        let mut terms = Vec::new();
        for _ in 0..self.pick(&[1, 2, 4, 34]) {
            terms.push(Line {
                group: self.rng.u8(..most_groups as u8),
                index: self.rng.u8(..4),
            });
        }
        MatrixProduct {
            factors,
            rows,
            terms,
            is_sparse: self.rng.u8(..4) == 0,
            flushes: first.sum_type() == Type::F32 && self.rng.u8(..4) == 0,
        }
    }
}
