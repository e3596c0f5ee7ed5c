//! Rules for selects, and for operations on what they give.
//!
//! ```text
//! select (not c), x, y                  select c, y, x
//! select c, (select c, x, y), z         select c, x, z
//! (select c, 1, 2) * 4                  select c, 4, 8
//! (select c, i, -1) < 100               c and i < 100
//! ```
//!
//! Each is right by cases on the condition.

use super::narrow;
use crate::analysis::index::Def;
use crate::options::Optimisation;
use crate::passes::expand;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value, WaveOp};

pub fn simplify(out: &mut Simplifier, ty: Type, [cond, yes, no]: [Value; 3]) -> Option<Value> {
    if let Some(bits) = out.bits(cond) {
        return Some(if bits != 0 { yes } else { no });
    }
    if let Some([inverse, ..]) = out.made_by(cond, Op::Not, Type::Bool) {
        return Some(out.op(Op::Select, ty, &[inverse, no, yes]));
    }

    // Where no lane of a mask is on, a select under that mask changes nothing anyway.
    if let Def::Wave(WaveOp::Any, mask) = out.def(cond)
        && let Some([_, old]) = arms_under(out, yes, mask)
        && old == no
    {
        return Some(yes);
    }

    let inner_yes = arms_under(out, yes, cond).map_or(yes, |[taken, _]| taken);
    let inner_no = arms_under(out, no, cond).map_or(no, |[_, taken]| taken);
    if inner_yes != yes || inner_no != no {
        return Some(out.op(Op::Select, ty, &[cond, inner_yes, inner_no]));
    }

    if ty == Type::U64
        && let Some((source, [yes, no])) = narrow::both(out, yes, no)
        && out.switches.take(Optimisation::Narrow)
    {
        let narrow = out.op(Op::Select, Type::U32, &[cond, yes, no]);
        return Some(out.op(Op::ToU64, source, &[narrow]));
    }
    (yes == no).then_some(yes)
}

/// The arms of `value`, if it is a select on `cond`.
fn arms_under(out: &Simplifier, value: Value, cond: Value) -> Option<[Value; 2]> {
    match out.def(value) {
        Def::Pure(Op::Select, _, [own, yes, no]) if own == cond => Some([yes, no]),
        _ => None,
    }
}

/// Does an operation on each arm of the select that gives its operand, where that folds.
pub fn fold_into_arms(out: &mut Simplifier, op: Op, ty: Type, args: [Value; 3]) -> Option<Value> {
    if let Some(choice) = between_constants(out, op, ty, args) {
        return Some(choice);
    }
    match op {
        Op::Eq | Op::Ne | Op::Lt | Op::Le => compare_arms(out, op, ty, [args[0], args[1]]),
        _ => None,
    }
}

/// An operation on constants that one condition chooses between is itself such a choice.
fn between_constants(out: &mut Simplifier, op: Op, ty: Type, args: [Value; 3]) -> Option<Value> {
    let mut cond = None;
    let mut if_true = [0; 3];
    let mut if_false = [0; 3];
    for (position, arg) in args.into_iter().enumerate() {
        let (yes, no) = match out.def(arg) {
            Def::Const(bits) => (bits, bits),
            Def::Pure(Op::Select, _, [own, yes, no]) if cond.is_none_or(|cond| cond == own) => {
                cond = Some(own);
                (out.bits(yes)?, out.bits(no)?)
            }
            _ => return None,
        };
        if_true[position] = yes;
        if_false[position] = no;
    }

    let result_type = op.result_type(ty);
    let yes = out.constant(result_type, op.eval(ty, if_true));
    let no = out.constant(result_type, op.eval(ty, if_false));
    Some(expand::select(out, result_type, [cond?, yes, no]))
}

/// Takes the condition out of a test that one arm of a select decides, as when a masked lane is
/// given an offset that is out of range. What the test guards then implies the condition.
fn compare_arms(out: &mut Simplifier, op: Op, ty: Type, args: [Value; 2]) -> Option<Value> {
    let position = match args.map(|arg| out.bits(arg)) {
        [None, Some(_)] => 0,
        [Some(_), _] => 1,
        [None, None] => return None,
    };

    // A test of a range that does not start at 0 adds a constant first.
    let (choice, addend) = match out.def(args[position]) {
        Def::Pure(Op::Add, _, [a, b, _]) if ty.is_int() && out.bits(b).is_some() => (a, Some(b)),
        _ => (args[position], None),
    };
    let Def::Pure(Op::Select, _, [cond, yes, no]) = out.def(choice) else {
        return None;
    };
    if out.bits(yes).is_none() && out.bits(no).is_none() {
        return None;
    }

    // The lesser or the greater of two floats is one instruction, whose result is best tested whole.
    let is_extreme = |[a, b, _]: [Value; 3]| [a, b] == [yes, no] || [b, a] == [yes, no];
    if ty.is_float() && out.made_by(cond, Op::Lt, ty).is_some_and(is_extreme) {
        return None;
    }

    let [yes, no] = [yes, no].map(|arm| {
        let mut operands = args;
        operands[position] = match addend {
            Some(addend) => out.op(Op::Add, ty.unsigned(), &[arm, addend]),
            None => arm,
        };
        out.op(op, ty, &operands)
    });
    Some(expand::select(out, Type::Bool, [cond, yes, no]))
}
