//! Identities of single float operations.
//!
//! ```text
//! ldexp x, 3                            x * 8
//! ldexp x, (select c, 32, 0)            x * (select c, 2^32, 1)
//! x + (neg y)                           x - y
//! flush (sqrt x)                        sqrt x
//! max x, 2                              select (2 < x), x, 2
//! max (select (x != x), NaN, x), y      max x, y
//! ```

use super::denormals::Denormals;
use crate::analysis::index::Def;
use crate::passes::expand::compound::{bias, power_of_two};
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value};

pub fn simplify(out: &mut Simplifier, op: Op, ty: Type, args: [Value; 3]) -> Option<Value> {
    if ty == Type::F64
        && let Some(on_wholes) = super::doubles::rejoin_operands(out, op, args)
    {
        return Some(on_wholes);
    }

    let [a, b, _] = args;
    match op {
        // A GPU has no subtraction of doubles.
        Op::Add if ty.is_float() => [[a, b], [b, a]].into_iter().find_map(|[x, negated]| {
            let [y, ..] = out.made_by(negated, Op::Neg, ty)?;
            Some(out.op(Op::Sub, ty, &[x, y]))
        }),
        Op::Ldexp => {
            let factor = factor_for(out, ty, b)?;
            Some(out.op(Op::Mul, ty, &[a, factor]))
        }
        // The device library's `pow` widens a float just to ask this.
        Op::Exponent if ty == Type::F64 => {
            let [narrow, ..] = out.made_by(a, Op::ToF64, Type::F32)?;
            Some(out.op(op, Type::F32, &[narrow]))
        }
        Op::Flush => {
            let denormals = Denormals {
                ty,
                def: &|value| out.def(value),
                phis: Default::default(),
            };
            denormals.never(a).then_some(a)
        }
        // These give the same for a denormal as for the zero of its sign.
        Op::FlushedRcp | Op::FlushedExp2 | Op::FlushedLog2 => {
            let [unflushed, ..] = out.made_by(a, Op::Flush, ty)?;
            Some(out.op(op, ty, &[unflushed]))
        }
        Op::CopySign if out.bits(a) == Some(0) => {
            Some(out.op_with(Op::And, ty.unsigned(), b, ty.float_bits(-0.0)))
        }
        Op::Pack => super::doubles::rejoin(out, a, b),
        Op::Min | Op::Max if ty.is_float() => {
            let plain = [a, b].map(|operand| before_quieting(out, ty, operand).unwrap_or(operand));
            if plain == [a, b] {
                bound_by_constant(out, op, ty, a, b)
            } else {
                Some(out.op(op, ty, &plain))
            }
        }
        _ => None,
    }
}

/// The `x` of which `value` only replaces the NaNs with another. Code for older GPUs does that to
/// the operands of a minimum or maximum, to which all NaNs are alike here.
fn before_quieting(out: &Simplifier, ty: Type, value: Value) -> Option<Value> {
    let Def::Pure(Op::Select, _, [cond, nan, x]) = out.def(value) else {
        return None;
    };
    let [a, b, _] = out.made_by(cond, Op::Ne, ty)?;
    ([a, b] == [x, x] && ty.float_value(out.bits(nan)?).is_nan()).then_some(x)
}

/// 2 to the power `exponent`, if that is a normal constant or a choice of two.
fn factor_for(out: &mut Simplifier, ty: Type, exponent: Value) -> Option<Value> {
    let power = |exponent| {
        let exponent = i64::from(out.bits(exponent)? as i32);
        let is_normal = (1 - bias(ty)..=bias(ty)).contains(&exponent);
        is_normal.then(|| power_of_two(ty, exponent))
    };

    if let Def::Pure(Op::Select, _, [cond, yes, no]) = out.def(exponent) {
        let [yes, no] = [power(yes)?, power(no)?].map(|bits| out.constant(ty, bits));
        return Some(out.op(Op::Select, ty, &[cond, yes, no]));
    }
    let bits = power(exponent)?;
    Some(out.constant(ty, bits))
}

/// A minimum or maximum with a constant number needs no care for NaNs: a NaN fails the comparison.
fn bound_by_constant(
    out: &mut Simplifier,
    op: Op,
    ty: Type,
    x: Value,
    bound: Value,
) -> Option<Value> {
    let number = ty.float_value(out.bits(bound)?);
    if number.is_nan() {
        return None;
    }

    // Two zeros compare equal, and `x` must win that tie if it may be the better one.
    let wins_ties = number == 0.0 && number.is_sign_positive() == (op == Op::Min);
    let comparison = if wins_ties { Op::Le } else { Op::Lt };
    let operands = if op == Op::Min {
        [x, bound]
    } else {
        [bound, x]
    };
    let wins = out.op(comparison, ty, &operands);
    Some(out.op(Op::Select, ty, &[wins, x, bound]))
}
