//! Every row of the table of pure operations, on every type and awkward input, against `Op::eval`.

use crate::walk::{Form, MASKS, Walk};
use rayon::prelude::*;
use std::panic::{RefUnwindSafe, catch_unwind};
use wavejit_difftest::{Machine, awkward};
use wavejit_ir::{Op, Type};

/// This fills the widest vector, so that a mistake in any of its lanes shows.
const FULL_WAVE: usize = 16;
/// Each row of a uniform operand needs a wave of its own, so those waves are short.
const SHORT_WAVE: usize = 4;

/// Goes on after a row fails, so that one bug hides no other.
fn each_row_and_type(job: impl Fn(Op, Type, &[Type]) + Sync + RefUnwindSafe) {
    let rows = Op::ALL
        .par_iter()
        .flat_map_iter(|&op| op.info().class.types().map(move |ty| (op, ty)));
    let fails = |&(op, ty): &(Op, Type)| {
        let types: Vec<_> = op
            .info()
            .operands
            .iter()
            .map(|operand| operand.resolve(ty))
            .collect();
        catch_unwind(|| job(op, ty, &types)).is_err()
    };
    assert_eq!(rows.filter(fails).collect::<Vec<_>>(), []);
}

/// Every pair of awkward values for the first two operands that are not constants, and some for a third.
fn combinations(operands: &[(Type, Form)]) -> Vec<[u64; 3]> {
    let mut rows = vec![[0; 3]];
    let free = operands
        .iter()
        .enumerate()
        .filter(|(_, (_, form))| !matches!(form, Form::Constant(_)));
    for (count, (n, &(ty, _))) in free.enumerate() {
        let values = awkward(ty);
        let copies = if count < 2 { values.len() } else { 3 };
        rows = rows
            .iter()
            .flat_map(|&row| std::iter::repeat_n(row, copies))
            .collect();
        for (at, row) in rows.iter_mut().enumerate() {
            row[n] = values[if count < 2 {
                at
            } else {
                at + at / values.len()
            } % values.len()];
        }
    }
    rows
}

fn check(op: Op, ty: Type, operands: Vec<(Type, Form)>, machines: Vec<Machine>) {
    let rows = combinations(&operands);
    // Each row comes under each mask; where an operand is uniform, in the first lane of a wave.
    let (wave_size, step) = if operands
        .iter()
        .any(|(_, form)| matches!(form, Form::Uniform))
    {
        (SHORT_WAVE, 1)
    } else {
        (FULL_WAVE, FULL_WAVE)
    };
    let wave = |first: usize| {
        (first..first + wave_size)
            .map(|at| rows[at % rows.len()])
            .collect::<Vec<_>>()
    };
    let rows = (0..rows.len())
        .step_by(step)
        .flat_map(|first| wave(first).repeat(MASKS.len()))
        .collect();
    let walk = Walk {
        operands,
        rows,
        wave_size: wave_size as u32,
        machines,
    };
    let moves_bits = matches!(
        op,
        Op::Neg | Op::Abs | Op::CopySign | Op::Select | Op::AsFloat
    );
    let expected = |item| op.eval(ty, walk.seen(item).unwrap());
    walk.check(
        op.info().name,
        |b, args| b.op(op, ty, args),
        !moves_bits,
        expected,
    );
}

#[test]
fn varying_operands_on_every_machine() {
    each_row_and_type(|op, ty, types| {
        let operands = types.iter().map(|&ty| (ty, Form::Varying)).collect();
        check(op, ty, operands, Machine::all());
    });
}

#[test]
fn uniform_operands() {
    each_row_and_type(|op, ty, types| {
        let all = (1 << types.len()) - 1;
        for uniform in 1..=all {
            let form = |n: usize| {
                if uniform >> n & 1 == 1 {
                    Form::Uniform
                } else {
                    Form::Varying
                }
            };
            let operands = types.iter().enumerate().map(|(n, &ty)| (ty, form(n)));

            // Scalar code has older encodings too.
            let machines = if uniform == all {
                Machine::all()
            } else {
                Machine::each_width()
            };
            check(op, ty, operands.collect(), machines);
        }
    });
}

/// Each constant costs a compilation, so these are the ones that rewrites look for.
fn constants(ty: Type) -> Vec<u64> {
    match ty {
        Type::Bool => vec![0, 1],
        _ if ty.is_float() => [0.0, -0.0, 1.0, 2.0, f64::NAN]
            .map(|x| ty.float_bits(x))
            .into(),
        _ => vec![0, 1, 7, 32, ty.mask() / 2 + 1, ty.mask()],
    }
}

#[test]
fn constant_operands() {
    each_row_and_type(|op, ty, types| {
        for (position, &its_type) in types.iter().enumerate() {
            for bits in constants(its_type) {
                let form = |n| {
                    if n == position {
                        Form::Constant(bits)
                    } else {
                        Form::Varying
                    }
                };
                check(
                    op,
                    ty,
                    types
                        .iter()
                        .enumerate()
                        .map(|(n, &ty)| (ty, form(n)))
                        .collect(),
                    Machine::each_width(),
                );
            }
        }
    });
}
