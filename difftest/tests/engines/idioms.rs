//! The short chains of operations of which the wide emitter makes fewer instructions, and their near
//! misses, against their literal steps.

use crate::sequences::{rows, walk};
use rayon::prelude::*;
use wavejit_difftest::Emit;
use wavejit_ir::Op::{self, *};
use wavejit_ir::Type::{self, *};
use wavejit_ir::math::{Arithmetic, Evaluate};

#[derive(Clone, Debug)]
enum Term {
    Input(usize),
    Constant(Type, u64),
    Apply(Op, Type, Vec<Term>),
}

const X: Term = Term::Input(0);
const Y: Term = Term::Input(1);

fn apply<const N: usize>(op: Op, ty: Type, args: [Term; N]) -> Term {
    Term::Apply(op, ty, args.into())
}

impl Term {
    fn work_out<A: Arithmetic>(&self, a: &mut A, inputs: &[A::Value]) -> A::Value {
        match self {
            &Self::Input(position) => inputs[position],
            &Self::Constant(ty, bits) => a.constant(ty, bits & ty.mask()),
            Self::Apply(op, ty, args) => {
                let args: Vec<_> = args.iter().map(|arg| arg.work_out(a, inputs)).collect();
                a.op(*op, *ty, &args)
            }
        }
    }
}

fn of_floats(ty: Type) -> Vec<Term> {
    let number = |number| Term::Constant(ty, ty.float_bits(number));
    let is_less = || apply(Lt, ty, [X, Y]);
    let mut terms = vec![
        apply(Select, ty, [is_less(), X, Y]),
        apply(Select, ty, [is_less(), Y, X]),
        apply(Select, ty, [is_less(), apply(Mul, ty, [X, Y]), Y]),
        apply(Select, ty, [is_less(), apply(Fma, ty, [X, X, Y]), Y]),
        apply(Select, ty, [is_less(), apply(Fma, ty, [X, Y, X]), Y]),
        apply(Not, Bool, [is_less()]),
    ];

    let is_positive = || apply(Lt, ty, [number(0.0), X]);
    for first in [is_less(), apply(Not, Bool, [is_less()])] {
        terms.push(apply(And, Bool, [first, is_positive()]));
    }

    for exponent in [Y, apply(Round, ty, [Y])] {
        terms.push(apply(Ldexp, ty, [X, apply(ToI32, ty, [exponent])]));
    }

    let least_normal: u64 = if ty == F32 { 1 << 23 } else { 1 << 52 };
    for bound in [
        least_normal,
        2 * least_normal,
        3 * least_normal,
        ty.float_bits(-0.0),
    ] {
        terms.push(apply(
            Lt,
            ty,
            [apply(Abs, ty, [X]), Term::Constant(ty, bound)],
        ));
    }

    for to in [ToI32, ToU32, ToI64] {
        for (least, greatest) in [(0.0, 255.0), (-9.0, 2f64.powi(31)), (1.0, 2f64.powi(32))] {
            let raised = apply(Max, ty, [X, number(least)]);
            let lowered = apply(Min, ty, [X, number(greatest)]);
            let clamped = apply(Min, ty, [raised.clone(), number(greatest)]);
            terms.extend([raised, lowered, clamped].map(|term| apply(to, ty, [term])));
        }
    }
    terms
}

fn of_integers(ty: Type) -> Vec<Term> {
    let count = |bits| Term::Constant(U32, bits);
    let mut terms = Vec::new();
    for test in [Eq, Ne] {
        terms.push(apply(
            test,
            ty,
            [apply(And, ty, [X, Y]), Term::Constant(ty, 0)],
        ));
    }

    for bits in [8, 12, 24] {
        terms.push(apply(Funnel, ty, [X, X, count(bits)]));
        for shifted_as in [ty, ty.signed()] {
            for kept in [0xff, 0xff00ff, 0xfff] {
                let shifted = apply(Shr, shifted_as, [X, count(bits)]);
                terms.push(apply(And, ty, [shifted, Term::Constant(ty, kept)]));
            }
        }
    }

    if ty == U64 {
        let [x, y] = [X, Y].map(|whole| apply(ToI64, I32, [apply(High, U64, [whole])]));
        let constants = [-3, 80, 1 << 31, 1 << 32].map(|n: i64| Term::Constant(U64, n as u64));
        for factor in constants.into_iter().chain([y, Y]) {
            terms.push(apply(Mul, U64, [x.clone(), factor.clone()]));
            terms.push(apply(Mul, U64, [X, factor]));
        }

        let [x, y] = [X, Y].map(|whole| apply(High, U64, [whole]));
        terms.push(apply(MulWide, U32, [x, y]));
    }
    terms
}

#[test]
fn idioms_give_the_bits_of_their_steps() {
    const ROWS: usize = 1 << 12;
    for ty in [F32, F64] {
        let mut rows = rows(ty);
        rows.truncate(ROWS);
        let walk = walk([ty; 2], rows);

        let terms = [of_floats(ty), of_integers(ty.unsigned())].concat();
        terms.par_iter().for_each(|term| {
            walk.check(
                &format!("{term:?}"),
                |b, inputs| term.work_out(&mut Emit(b), inputs),
                true,
                |item| term.work_out(&mut Evaluate, &walk.rows[item]),
            );
        });
    }
}
