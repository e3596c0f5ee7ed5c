//! The three instructions that compilers build a correctly rounded division from.
//!
//! These rules differ from the pseudocode in AMD's manual, which gives wrong quotients when followed to the
//! letter. The tests check whole divisions against IEEE's.

use super::float::two_to;
use super::{Expr, Step};
use wavejit_ir::Type;

/// The exponent of the factor that keeps the steps of a division within the normal range.
fn reach(value: Expr) -> i64 {
    if value.ty == Type::F32 { 64 } else { 128 }
}

/// Whether a division may need more than its plain steps. The bounds keep clear of every rule of [`scale`].
fn is_extreme<'a>(denominator: Expr<'a>, numerator: Expr<'a>) -> Expr<'a> {
    let bound = if numerator.ty == Type::F32 { 47 } else { 383 };
    denominator.is_outside(-bound, bound) | numerator.is_outside(-bound, bound)
}

/// Scales `value`, which is the numerator or the denominator, and flags the lanes whose quotient that changes.
pub fn scale<'a>(
    s: &Step<'a>,
    value: Expr<'a>,
    denominator: Expr<'a>,
    numerator: Expr<'a>,
) -> Expr<'a> {
    let usual = [value, value.ir.constant(Type::Bool, 0)];
    let [result, flag] = is_extreme(denominator, numerator)
        .rarely(usual, || scale_extreme(usual, denominator, numerator));
    s.flag(result, |_| flag)
}

fn scale_extreme<'a>(
    usual: [Expr<'a>; 2],
    denominator: Expr<'a>,
    numerator: Expr<'a>,
) -> [Expr<'a>; 2] {
    let value = usual[0];
    let (up, down) = (value * two_to(reach(value)), value * two_to(-reach(value)));
    let (gap, small) = if value.ty == Type::F32 {
        (96, 23)
    } else {
        (768, 53)
    };
    let is_denominator = value.eq(denominator);
    let huge = denominator.abs().gt(two_to(value.bias() - 1));
    let underflows = (numerator / denominator).is_tiny();
    let rules = [
        (
            numerator.eq(0) | denominator.eq(0),
            value.constant(f64::NAN),
            false,
        ),
        (
            (numerator.exponent_field() - denominator.exponent_field()).ge(gap),
            is_denominator.pick(up, value),
            true,
        ),
        (denominator.is_tiny(), up, false),
        (huge & underflows, is_denominator.pick(down, value), true),
        (huge, down, false),
        (underflows, value.eq(numerator).pick(up, value), true),
        (numerator.exponent_field().le(small), up, false),
    ];
    let first_that_applies =
        |(result, flag): (Expr<'a>, Expr<'a>), (applies, scaled, flagged): (Expr<'a>, _, _)| {
            (
                applies.pick(scaled, result),
                if flagged {
                    flag | applies
                } else {
                    flag & !applies
                },
            )
        };
    rules
        .into_iter()
        .rev()
        .fold(usual.into(), first_that_applies)
        .into()
}

/// A fused sum that is scaled back in the flagged lanes, with one rounding.
pub fn fmas<'a>(a: Expr<'a>, b: Expr<'a>, c: Expr<'a>, flagged: Expr<'a>) -> Expr<'a> {
    let sum = a.fma(b, c);
    flagged.rarely([sum], || [scale_back(a, b, c, sum)])[0]
}

fn scale_back<'a>(a: Expr<'a>, b: Expr<'a>, c: Expr<'a>, sum: Expr<'a>) -> Expr<'a> {
    let (up, down) = (two_to(reach(a)), two_to(-reach(a)));
    // Scaling into the denormals rounds again. That errs only on a tie that the first rounding made, and then
    // what the first rounding lost says which way to go.
    let small = sum * down;
    let (excess, lost) = (sum - small * up, a.fma(b, c - sum));
    let half_step = two_to(reach(a) - a.bias() - a.fraction_bits());
    let goes_on = excess.eq(half_step) & lost.gt(0) | excess.eq(-half_step) & lost.lt(0);
    let small = small.unless(goes_on, (sum + excess) * down);
    c.abs().ge(1).pick(sum * up, small)
}

/// Gives the quotient its sign, and the special cases their results.
pub fn fixup<'a>(quotient: Expr<'a>, denominator: Expr<'a>, numerator: Expr<'a>) -> Expr<'a> {
    let usual = quotient.copysign(numerator.unsigned() ^ denominator);
    let is_special = is_extreme(denominator, numerator) | quotient.is_nan();
    is_special.rarely([usual], || [special_case(quotient, denominator, numerator)])[0]
}

fn special_case<'a>(quotient: Expr<'a>, denominator: Expr<'a>, numerator: Expr<'a>) -> Expr<'a> {
    let gap = numerator.exponent_field() - denominator.exponent_field();
    let infinite = denominator.eq(0) | numerator.is_infinite();
    let zero = numerator.eq(0) | denominator.is_infinite();
    quotient
        .unless(quotient.is_nan(), f64::INFINITY)
        .unless(
            gap.lt(-quotient.bias() - quotient.fraction_bits()) | zero,
            0,
        )
        .unless(infinite, f64::INFINITY)
        .copysign(numerator.unsigned() ^ denominator)
        .unless(infinite & zero, -f64::NAN)
        .unless(numerator.is_nan() | denominator.is_nan(), f64::NAN)
}
