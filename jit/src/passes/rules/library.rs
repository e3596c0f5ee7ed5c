//! Recognises the sequences that AMD's compilers and device library make of one float function,
//! and gives the same bits in fewer steps.
//!
//! A rule starts at a sequence's last operation and checks every step before it, so code that only
//! looks alike is left alone. Each file says why its bits are the same. The tests in
//! `difftest/tests/engines/sequences.rs` compare each with its literal sequence.

mod division;
mod exp;
mod quick_division;
mod roots;

use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value};

pub fn recognise(out: &mut Simplifier, op: Op, ty: Type, args: [Value; 3]) -> Option<Value> {
    match op {
        Op::DivFixup => division::recognise(out, ty, args),
        Op::Ldexp if ty == Type::F32 => quick_division::recognise(out, args[0], args[1]),
        Op::Mul if ty == Type::F32 => roots::recognise(out, Def::Pure(op, ty, args)),
        Op::Select if ty.bits() == 32 => {
            roots::recognise(out, Def::Pure(op, ty, args)).or_else(|| exp::recognise(out, args))
        }
        _ => None,
    }
}

/// The operands of `value`, if it is a select of any type.
fn choice(out: &Simplifier, value: Value) -> Option<[Value; 3]> {
    match out.def(value) {
        Def::Pure(Op::Select, _, args) => Some(args),
        _ => None,
    }
}

/// The number that `value` is, if it is a constant.
fn number(out: &Simplifier, ty: Type, value: Value) -> Option<f64> {
    Some(ty.float_value(out.bits(value)?))
}

/// The one of two factors that is not `known`, if the other is.
fn other_factor([a, b]: [Value; 2], known: Value) -> Option<Value> {
    if a == known {
        Some(b)
    } else {
        (b == known).then_some(a)
    }
}

/// The second factor and the addend, if `value` is a fused sum with the factor `known`.
fn fused_with(out: &Simplifier, ty: Type, value: Value, known: Value) -> Option<[Value; 2]> {
    let [a, b, addend] = out.made_by(value, Op::Fma, ty)?;
    Some([other_factor([a, b], known)?, addend])
}

/// The addend, if `value` is that less the product of `a` and `b`, fused.
fn less_product(out: &Simplifier, ty: Type, value: Value, a: Value, b: Value) -> Option<Value> {
    let [negated, addend] = fused_with(out, ty, value, b)?;
    let [positive, ..] = out.made_by(negated, Op::Neg, ty)?;
    (positive == a).then_some(addend)
}
