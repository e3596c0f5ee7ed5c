//! Every row of the table of wave operations, against its description written out lane by lane.

use crate::walk::{Form, MASKS, Walk};
use fastrand::Rng;
use rayon::prelude::*;
use wavejit_difftest::{Machine, awkward};
use wavejit_ir::{Op, Type, WaveOp};

/// The result in `lane`, given the operands of each active lane of the wave.
fn expected(op: WaveOp, ty: Type, wave: &[Option<[u64; 3]>], lane: usize) -> u64 {
    let active = || {
        wave.iter()
            .enumerate()
            .filter_map(|(lane, row)| Some((lane, (*row)?[0])))
    };
    let (own, first) = (wave[lane].unwrap(), *wave.iter().flatten().next().unwrap());
    let from = |source: u64| wave[source as usize % wave.len()].map_or(0, |row| row[0]);
    let ballot = |half| {
        active()
            .filter(|(lane, _)| lane / 64 == half)
            .map(|(lane, a)| a << (lane % 64))
            .sum()
    };
    let reduce = |op: Op| {
        active()
            .map(|(_, a)| a)
            .reduce(|a, b| op.eval(ty, [a, b, 0]))
            .unwrap()
    };
    let sum_below = |end| {
        active()
            .filter(|&(lane, _)| lane < end)
            .fold(0, |sum, (_, a)| Op::Add.eval(ty, [sum, a, 0]))
    };
    match op {
        WaveOp::Ballot => ballot(0),
        WaveOp::BallotHigh => ballot(1),
        WaveOp::InverseBallot => own[0] >> (lane % 64) & 1,
        WaveOp::Any | WaveOp::ReduceOr => reduce(Op::Or),
        WaveOp::All | WaveOp::ReduceAnd => reduce(Op::And),
        WaveOp::Shuffle => from(own[1]),
        WaveOp::ReadLane => from(first[1]),
        WaveOp::ReadFirst => first[0],
        WaveOp::ReduceAdd => sum_below(wave.len()),
        WaveOp::ReduceMin => reduce(Op::Min),
        WaveOp::ReduceMax => reduce(Op::Max),
        WaveOp::ReduceXor => reduce(Op::Xor),
        WaveOp::PrefixSum => sum_below(lane),
        WaveOp::PrefixSumInclusive => sum_below(lane + 1),
    }
}

fn check(op: WaveOp, ty: Type, forms: [Form; 2], wave_size: usize, machines: Vec<Machine>) {
    let mut rng = Rng::with_seed(wave_size as u64);
    let operands: Vec<_> = op
        .info()
        .operands
        .iter()
        .map(|operand| operand.resolve(ty))
        .zip(forms)
        .collect();
    let (values, sources) = (awkward(ty), awkward(Type::U32));
    let mut rows = Vec::new();
    for wave in 0..12 * MASKS.len() {
        // A wave draws from few values, or else every vote would be split and every float sum a NaN.
        let few = rng.choose_multiple(values.iter().copied(), 1 + wave / MASKS.len() % 3);
        rows.extend((0..wave_size).map(|_| {
            let source = if rng.bool() {
                rng.u64(..wave_size as u64)
            } else {
                *rng.choice(&sources).unwrap()
            };
            [*rng.choice(&few).unwrap(), source, 0]
        }));
    }
    rows.truncate(rows.len() - wave_size / 2);
    let walk = Walk {
        operands,
        rows,
        wave_size: wave_size as u32,
        machines,
    };
    let seen: Vec<_> = (0..walk.rows.len().next_multiple_of(wave_size))
        .map(|item| walk.seen(item))
        .collect();
    let expected = |item| {
        expected(
            op,
            ty,
            &seen[item - item % wave_size..][..wave_size],
            item % wave_size,
        )
    };
    walk.check(
        op.info().name,
        |b, args| b.wave(op, ty, args),
        op.fold(ty).is_some(),
        expected,
    );
}

#[test]
fn every_row_in_every_form() {
    use Form::*;
    WaveOp::ALL.par_iter().for_each(|&op| {
        for ty in op.info().class.types() {
            for (wave_size, machines) in [
                (1, Machine::each_width()),
                (7, Machine::all()),
                (32, Machine::all()),
                (70, Machine::each_width()),
            ] {
                check(op, ty, [Varying; 2], wave_size, machines);
            }
            for forms in [
                [Uniform, Varying],
                [Varying, Uniform],
                [Constant(1), Uniform],
                [Varying, Constant(9)],
            ] {
                check(op, ty, forms, 6, Machine::each_width());
            }
        }
    });
}
