//! The operations across the lanes of a wave.

use crate::lanes::{Mask, Values, first, lanes};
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
    let a = args[0];
    let a_from = |values: &Values, source: u64| {
        let source = (source % u64::from(size)) as usize;
        if active >> source & 1 == 1 {
            values.get(a, source)
        } else {
            0
        }
    };
    let in_every_lane = match op {
        WaveOp::Ballot => values.holding(a, active) as u64,
        WaveOp::BallotHigh => (values.holding(a, active) >> 64) as u64,
        WaveOp::Any => (values.holding(a, active) != 0).into(),
        WaveOp::All => (values.holding(a, active) == active).into(),
        WaveOp::ReadFirst => values.get(a, first(active)),
        WaveOp::ReadLane => a_from(values, values.get(args[1], first(active))),
        WaveOp::InverseBallot => {
            return values.define(result, active, |values, lane| {
                values.get(a, lane) >> (lane % 64) & 1
            });
        }
        WaveOp::Shuffle => {
            return values.define(result, active, |values, lane| {
                a_from(values, values.get(args[1], lane))
            });
        }
        _ => {
            let (step, mut total) = op.fold(ty).expect("the other operations are folds");
            for lane in lanes(active) {
                let before = total;
                total = step.eval(ty, [total, values.get(a, lane), 0]);
                values.set(
                    result,
                    lane,
                    if op == WaveOp::PrefixSum {
                        before
                    } else {
                        total
                    },
                );
            }
            if matches!(op, WaveOp::PrefixSum | WaveOp::PrefixSumInclusive) {
                return;
            }
            total
        }
    };
    values.define(result, active, |_, _| in_every_lane);
}
