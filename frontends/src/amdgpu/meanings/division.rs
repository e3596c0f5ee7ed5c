//! The three instructions that compilers build a correctly rounded division from.
//!
//! The IR has their meanings when rounding to nearest, so that the JIT can recognise a whole
//! division. This adds their flags and the other rounding modes.

use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::{Op, Type};

/// Scales `value`, which is the numerator or the denominator, and flags the lanes whose quotient
/// that changes.
pub fn scale<'a>(
    s: &Step<'a>,
    value: Expr<'a>,
    denominator: Expr<'a>,
    numerator: Expr<'a>,
) -> Expr<'a> {
    let scaled = value.apply(Op::DivScale, &[value, denominator, numerator]);
    s.flag(scaled, |_| {
        value.apply(Op::DivIsScaled, &[denominator, numerator])
    })
}

/// A fused sum that is scaled back in the lanes that VCC flags, with one rounding.
pub fn fmas<'a>(s: &Step<'a>, sources: [Expr<'a>; 3]) -> Expr<'a> {
    let [a, b, c] = sources.map(Expr::float);
    let flagged = s.vcc();
    let nearest = flagged.pick(a.apply(Op::DivUnscale, &[a, b, c]), a.fma(b, c));

    let rounding = s.rounding();
    rounding.select(nearest, || {
        // The addend is the quotient so far, which tells at which end of the range the true one
        // lies.
        let reach = a.ir.u32(if a.ty == Type::F32 { 64 } else { 128 }).signed();
        let scale = flagged.pick(c.abs().ge(2).pick(reach, -reach), 0);
        rounding.fused([a, b, c], scale, nearest)
    })
}

/// Gives the quotient its sign, and the special cases their results. No mode flushes the quotient.
pub fn fixup<'a>(s: &Step<'a>, [quotient, denominator, numerator]: [Expr<'a>; 3]) -> Expr<'a> {
    let nearest = quotient.apply(Op::DivFixup, &[quotient, denominator, numerator]);

    // Only an underflow or an overflow of ordinary operands is inexact here.
    let error = || {
        let is_finite = |value: Expr<'a>| value.abs().lt(f64::INFINITY);
        let is_ordinary = |value: Expr<'a>| is_finite(value) & value.ne(0);
        let gap = numerator.exponent_field() - denominator.exponent_field();
        let underflows = gap.lt(-quotient.bias() - quotient.fraction_bits());

        let infinity = quotient.constant(f64::INFINITY).copysign(nearest);
        let error = underflows.pick(infinity, (!is_finite(quotient)).pick(-infinity, 0));
        (is_ordinary(denominator) & is_ordinary(numerator)).pick(error, 0)
    };
    s.selected(s.rounding().correct(nearest, error))
}
