//! The one definition of each approximate function.

use crate::{Op, Type};

/// The bits of approximate function `op` at `x`.
pub(crate) fn eval(op: Op, ty: Type, x: u64) -> u64 {
    let function: fn(f64) -> f64 = match op {
        Op::Exp => libm::exp,
        Op::Exp2 => libm::exp2,
        Op::Log => libm::log,
        Op::Log2 => libm::log2,
        Op::Sin => libm::sin,
        Op::Cos => libm::cos,
        _ => return Op::Div.eval(ty, [ty.float_bits(1.0), Op::Sqrt.eval(ty, [x, 0, 0]), 0]),
    };
    ty.float_bits(function(ty.float_value(x)))
}
