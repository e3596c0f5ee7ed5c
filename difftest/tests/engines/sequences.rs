//! What the JIT makes of the device library's sequences and of compound float operations, against
//! their literal steps.

use crate::walk::{Form, Walk};
use fastrand::Rng;
use rayon::prelude::*;
use wavejit_difftest::{Emit, Machine, Sequence, awkward};
use wavejit_ir::math::Evaluate;
use wavejit_ir::{Op, Type};

const RANDOM_ROWS: usize = 1 << 15;

/// A float of any exponent, often with long runs of equal bits, which make ties and near ties.
fn random_float(rng: &mut Rng, ty: Type) -> u64 {
    let fraction_bits = if ty == Type::F32 { 23 } else { 52 };
    let bits = rng.u64(..) & ty.mask();
    let run = ((1 << rng.u32(..=fraction_bits)) - 1) & (u64::MAX << rng.u32(..3));
    match rng.u32(..8) {
        0 | 1 => bits & !run,
        2 | 3 => bits | run,
        4 => bits & run,
        5 => ty.float_bits(320.0 * (rng.f64() - 0.5)),
        _ => bits,
    }
}

/// Every pair of awkward floats, and random pairs, many with a quotient near an end of the range.
pub fn rows(ty: Type) -> Vec<[u64; 3]> {
    let mut rows = Vec::new();
    for &a in awkward(ty).iter() {
        rows.extend(awkward(ty).iter().map(|&b| [a, b, 0]));
    }

    let mut rng = Rng::with_seed(1);
    let greatest = ty.float_bits(f64::INFINITY) - 1;
    for _ in 0..RANDOM_ROWS {
        let [a, b] = [(); 2].map(|()| random_float(&mut rng, ty));
        let half = ty.float_bits(0.5);
        let times_b = |quotient| Op::Mul.eval(ty, [quotient, b, 0]);
        let numerator = match rng.u32(..8) {
            0 => times_b(greatest - rng.u64(..4)),
            // Halfway between two denormals, or nearly.
            1 | 2 => {
                let odd = (a & (greatest >> 12) >> rng.u32(..20)) | 1;
                Op::Mul.eval(ty, [times_b(odd), half, 0]) ^ rng.u64(..2)
            }
            _ => a,
        };
        rows.push([numerator, b, 0]);
    }
    rows
}

pub fn walk(types: [Type; 2], rows: Vec<[u64; 3]>) -> Walk {
    Walk {
        operands: types.map(|ty| (ty, Form::Varying)).into(),
        rows,
        wave_size: 32,
        machines: Machine::each_width(),
    }
}

#[test]
fn shortened_sequences_give_the_bits_of_their_steps() {
    Sequence::ALL.par_iter().for_each(|&sequence| {
        let walk = walk([sequence.ty(); 2], rows(sequence.ty()));
        walk.check(
            &format!("{sequence:?}"),
            |b, args| sequence.apply(&mut Emit(b), [args[0], args[1]]),
            true,
            |item| sequence.apply(&mut Evaluate, [walk.rows[item][0], walk.rows[item][1]]),
        );
    });
}

/// Only for these operands could a residual be too small for an `f32`.
#[test]
fn the_least_roots_need_no_correction() {
    for x in 0..1 << 16 {
        let corrected = Sequence::CorrectedRoot.apply(&mut Evaluate, [x; 2]);
        assert_eq!(corrected, Op::Sqrt.eval(Type::F32, [x; 3]), "{x:#x}");
    }
}

#[test]
fn compound_operations_are_right_for_every_exponent() {
    let is_wanted = |op: &&Op| op.is_compound_float() && op.info().operands.len() < 3;
    Op::ALL.par_iter().filter(is_wanted).for_each(|&op| {
        let operands = op.info().operands;
        for ty in op.info().class.types() {
            let second = operands[operands.len() - 1].resolve(ty);
            let mut rows = rows(ty);
            if second.is_int() {
                let mut rng = Rng::with_seed(2);
                let reach = if ty == Type::F32 { 300 } else { 2200 };
                for row in &mut rows {
                    row[1] = (rng.i32(-reach..reach) as u32).into();
                }
            }

            let walk = walk([ty, second], rows);
            walk.check(
                op.info().name,
                |b, args| b.op(op, ty, &args[..operands.len()]),
                true,
                |item| op.eval(ty, walk.rows[item]),
            );
        }
    });
}
