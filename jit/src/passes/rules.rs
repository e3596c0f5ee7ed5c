//! Rules: identities of pure operations, which the [`Simplifier`] tries whenever it is asked for
//! one.
//!
//! A rule is a function that looks at how an operation's operands are made. It gives a value with
//! the same bits for every input, which it may build through `out`, or `None`. Operations come in
//! canonical form: see [`Simplifier::op`]. Float arithmetic keeps its rounding.

mod arithmetic;
mod choices;
pub mod denormals;
mod distance;
mod doubles;
mod floats;
mod library;
mod logic;
pub mod masks;
mod narrow;
mod pairs;
mod select;
pub mod tables;

use super::simplifier::Simplifier;
use crate::analysis::boolean::Gate;
use crate::analysis::range::ValueRange;
use crate::options::Optimisation;
use wavejit_ir::{Op, Type, Value};

/// A simpler value equal to `op(args)`, whose range is `range`. The first rule that gives one wins.
pub fn simplify(
    out: &mut Simplifier,
    op: Op,
    ty: Type,
    args: [Value; 3],
    range: ValueRange,
) -> Option<Value> {
    let switches = out.switches;
    let [a, b, _] = args;

    if let Some(gate) = Gate::of(op, ty) {
        return logic::simplify(out, gate, a, b);
    }
    if let Some(shorter) = switches.attempt(Optimisation::Floats, || {
        library::recognise(out, op, ty, args).or_else(|| floats::simplify(out, op, ty, args))
    }) {
        return Some(shorter);
    }
    if op == Op::Select {
        return select::simplify(out, ty, args).or_else(|| distance::simplify(out, args));
    }
    if matches!(op, Op::Min | Op::Max) && a == b {
        return Some(a);
    }
    if let Some(choice) = select::fold_into_arms(out, op, ty, args) {
        return Some(choice);
    }

    if let Some(formula) = choices::compare(out, op, ty, a, b) {
        return Some(formula);
    }

    if !ty.is_int() {
        // Which NaN comes out is not defined.
        let multiplies_by_one = op == Op::Mul && out.bits(b) == Some(ty.float_bits(1.0));
        return multiplies_by_one.then_some(a);
    }
    if op == Op::Funnel {
        return arithmetic::funnel(out, ty.unsigned(), args);
    }
    if op == Op::Pack {
        return switches.attempt(Optimisation::Pairs, || pairs::rejoin(out, a, b));
    }
    arithmetic::simplify(out, op, ty, a, b).or_else(|| {
        switches.attempt(Optimisation::Narrow, || {
            narrow::simplify(out, op, ty, args, range)
        })
    })
}
