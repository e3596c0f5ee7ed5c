//! The distance between two integers, which compilers make from both differences and a select.
//!
//! ```text
//! select a < b, b - a, a - b            (max a, b) - (min a, b)
//!                                       abs (a - b), if neither is negative
//! ```
//!
//! The first is right by cases on the comparison. The difference of two numbers that are not
//! negative cannot overflow, so its sign says which is the greater.

use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Op, Type, Value};

pub fn simplify(out: &mut Simplifier, [cond, yes, no]: [Value; 3]) -> Option<Value> {
    let Def::Pure(Op::Lt | Op::Le, ty @ (Type::U32 | Type::I32), [a, b, _]) = out.def(cond) else {
        return None;
    };
    let operands = |value| {
        out.made_by(value, Op::Sub, Type::U32)
            .map(|[x, y, _]| (x, y))
    };
    if operands(yes)? != (b, a) || operands(no)? != (a, b) {
        return None;
    }

    if out.range(a).is_non_negative(ty) && out.range(b).is_non_negative(ty) {
        return Some(out.op(Op::Abs, Type::I32, &[yes]));
    }
    let greater = out.op(Op::Max, ty, &[a, b]);
    let lesser = out.op(Op::Min, ty, &[a, b]);
    Some(out.op(Op::Sub, Type::U32, &[greater, lesser]))
}
