//! Identities of single float operations.
//!
//! ```text
//! ldexp x, 3                            x * 8
//! ldexp x, (select c, 32, 0)            x * (select c, 2^32, 1)
//! x + (neg y)                           x - y
//! flush (sqrt x)                        sqrt x
//! max x, 2                              select (2 < x), x, 2
//! ```

use crate::analysis::index::Def;
use crate::passes::expand::compound::{bias, power_of_two};
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value};

/// How many operations back [`is_never_denormal`] looks.
const MAX_DEPTH: u32 = 4;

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
        Op::Flush => is_never_denormal(out, ty, a, MAX_DEPTH).then_some(a),
        // These give the same for a denormal as for the zero of its sign.
        Op::FlushedRcp | Op::FlushedExp2 => {
            let [unflushed, ..] = out.made_by(a, Op::Flush, ty)?;
            Some(out.op(op, ty, &[unflushed]))
        }
        Op::CopySign if out.bits(a) == Some(0) => {
            Some(out.op_with(Op::And, ty.unsigned(), b, ty.float_bits(-0.0)))
        }
        Op::Pack => super::doubles::rejoin(out, a, b),
        Op::Min | Op::Max if ty.is_float() => bound_by_constant(out, op, ty, a, b),
        _ => None,
    }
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

fn is_never_denormal(out: &Simplifier, ty: Type, value: Value, depth: u32) -> bool {
    let holds_for = |operand| depth > 0 && is_never_denormal(out, ty, operand, depth - 1);
    let (op, own_type, [a, b, c]) = match out.def(value) {
        Def::Const(bits) => return Op::Flush.eval(ty, [bits; 3]) == bits,
        Def::Pure(op, own_type, args) => (op, own_type, args),
        _ => return false,
    };

    match op {
        Op::Flush | Op::FlushedRcp | Op::FlushedExp2 | Op::Mantissa | Op::Sqrt => true,
        Op::Floor | Op::Ceil | Op::Trunc | Op::Round | Op::FromF16 | Op::ToF64 => true,
        Op::ToF32 => !own_type.is_float(),
        Op::Select => {
            let keeps_only_normal = || match tested_for_underflow(out, ty, a, c) {
                Some(Tested::Product) => true,
                Some(Tested::Sum { addend }) => holds_for(addend),
                None => false,
            };
            holds_for(b) && (keeps_only_normal() || holds_for(c))
        }
        Op::And => out.bits(b) == Some(ty.float_bits(-0.0)),
        Op::Neg | Op::Abs | Op::CopySign if own_type == ty => holds_for(a),
        Op::Min | Op::Max if own_type == ty => holds_for(a) && holds_for(b),
        // An operand of a division is scaled down only if it is large.
        Op::DivScale => (a == b || a == c) && holds_for(a),
        _ => false,
    }
}

/// What a test for underflow is of.
enum Tested {
    Product,
    Sum { addend: Value },
}

/// Recognises `test` as the lifter's test for an underflow of `result`, which works out twice the
/// result from doubled operands.
///
/// It holds whenever `result` is denormal, unless doubling an operand overflows. A term of that size
/// has no digits as low as the denormals, so the result is then denormal only if the addend is.
fn tested_for_underflow(out: &Simplifier, ty: Type, test: Value, result: Value) -> Option<Tested> {
    let (magnitude, bound) = out.made_with_constant(test, Op::Lt, ty)?;
    let [doubled, ..] = out.made_by(magnitude, Op::Abs, ty)?;
    let Def::Pure(op @ (Op::Mul | Op::Fma), own_type, [a, b, c]) = out.def(result) else {
        return None;
    };
    let [x, y, z] = out.made_by(doubled, op, ty)?;

    let is_twice = |twice: Value, once: Value| match out.bits(once) {
        Some(bits) => out.bits(twice) == Some(Op::Add.eval(ty, [bits; 3])),
        None => out.made_by(twice, Op::Add, ty) == Some([once; 3]),
    };
    let doubles_product = (is_twice(x, a) && y == b) || (x == a && is_twice(y, b));
    if own_type != ty || bound != power_of_two(ty, 2 - bias(ty)) || !doubles_product {
        return None;
    }
    match op {
        Op::Mul => Some(Tested::Product),
        _ => is_twice(z, c).then_some(Tested::Sum { addend: c }),
    }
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
