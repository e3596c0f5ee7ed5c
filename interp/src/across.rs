//! The operations across the lanes of a wave.

use crate::lanes::{Mask, Values, first, lanes};
use wavejit_ir::matrix::MatrixProduct;
use wavejit_ir::{Type, Value, WaveOp};

/// Defines `result` in the `active` lanes of a wave of `size`.
pub fn run(
    op: WaveOp,
    ty: Type,
    args: &[Value],
    result: Value,
    active: Mask,
    size: u32,
    values: &mut Values,
) {
    let operand = args[0];
    // An inactive lane gives 0.
    let read_lane = |values: &Values, source: u64| {
        let source = (source % u64::from(size)) as usize;
        if (active >> source) & 1 == 1 {
            values.get(operand, source)
        } else {
            0
        }
    };

    let uniform = match op {
        // These give each lane a result of its own.
        WaveOp::InverseBallot => {
            values.define(result, active, |values, lane| {
                (values.get(operand, lane) >> (lane % 64)) & 1
            });
            return;
        }
        WaveOp::Shuffle => {
            values.define(result, active, |values, lane| {
                read_lane(values, values.get(args[1], lane))
            });
            return;
        }
        WaveOp::PrefixSum | WaveOp::PrefixSumInclusive => {
            let (step, mut total) = op.fold(ty).expect("a prefix sum is a fold");
            values.define(result, active, |values, lane| {
                let before = total;
                total = step.eval(ty, [total, values.get(operand, lane), 0]);
                if op == WaveOp::PrefixSum {
                    before
                } else {
                    total
                }
            });
            return;
        }

        WaveOp::Ballot => values.ballot(operand, active) as u64,
        WaveOp::BallotHigh => (values.ballot(operand, active) >> 64) as u64,
        WaveOp::Any => (values.ballot(operand, active) != 0).into(),
        WaveOp::All => (values.ballot(operand, active) == active).into(),
        WaveOp::ReadFirst => values.get(operand, first(active)),
        WaveOp::ReadLane => read_lane(values, values.get(args[1], first(active))),
        _ => {
            let (step, mut total) = op.fold(ty).expect("the other operations are reductions");
            for lane in lanes(active) {
                total = step.eval(ty, [total, values.get(operand, lane), 0]);
            }
            total
        }
    };
    values.define(result, active, |_, _| uniform);
}

/// Defines the `results` of a matrix product in the `active` lanes.
pub fn multiply(
    product: &MatrixProduct,
    args: &[Value],
    results: &[Value],
    active: Mask,
    values: &mut Values,
) {
    for (index, &result) in results.iter().enumerate() {
        values.define(result, active, |values, lane| {
            // An inactive lane gives 0.
            let operand = |position: usize, holder: usize| {
                if (active >> holder) & 1 == 1 {
                    values.get(args[position], holder) as u32
                } else {
                    0
                }
            };
            product.eval(index, lane, operand).into()
        });
    }
}
