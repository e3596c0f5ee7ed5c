//! Branches that follow each other and test one condition, as a GPU's `if` and `else` do.

use super::Generator;
use wavejit_ir::{Op, Type};

impl Generator {
    pub fn branches_on_one_condition(&mut self) {
        let spread = self.some_spread();
        let mut cond = self.branch_condition(spread).value;

        for _ in 0..self.rng.u32(2..4) {
            let label = self.b.begin_if(cond);
            for arm in 0..self.rng.u32(1..3) {
                if arm == 1 {
                    self.b.otherwise();
                }
                if self.rng.bool() {
                    self.assignments();
                } else {
                    self.inside(Some(label), false, spread);
                }
            }
            self.b.end();

            if self.rng.bool() {
                self.assignments();
            }
            if self.rng.bool() {
                cond = self.b.op(Op::Not, Type::Bool, &[cond]);
            }
        }
    }
}
