//! The three instructions that compilers build a correctly rounded division from.
//!
//! These rules differ from the pseudocode in AMD's manual, which gives wrong quotients when
//! followed to the letter. They are those that AMD's rocjitsu found on a gfx1201 (its
//! `division.h`). The tests check whole divisions against IEEE's.

use crate::amdgpu::wave::{Expr, Step, two_to};
use wavejit_ir::Type;

/// The exponent of the factor that keeps the steps of a division within the normal range.
fn reach(value: Expr) -> i64 {
    if value.ty == Type::F32 { 64 } else { 128 }
}

/// Whether a division may need more than its plain steps. The bounds keep clear of every rule of
/// [`scale`].
fn is_extreme<'a>(denominator: Expr<'a>, numerator: Expr<'a>) -> Expr<'a> {
    let bound = if numerator.ty == Type::F32 { 47 } else { 383 };
    denominator.is_outside(-bound, bound) | numerator.is_outside(-bound, bound)
}

/// Scales `value`, which is the numerator or the denominator, and flags the lanes whose quotient
/// that changes.
pub fn scale<'a>(
    s: &Step<'a>,
    value: Expr<'a>,
    denominator: Expr<'a>,
    numerator: Expr<'a>,
) -> Expr<'a> {
    let usual = [value, value.ir.constant(Type::Bool, 0)];
    let [result, flag] = is_extreme(denominator, numerator)
        .rarely(usual, || scale_extreme(value, denominator, numerator));
    s.flag(result, |_| flag)
}

/// The scaled value and its flag. The rules go by exponent fields, so a 0 counts as tiny and a NaN
/// as huge.
fn scale_extreme<'a>(value: Expr<'a>, denominator: Expr<'a>, numerator: Expr<'a>) -> [Expr<'a>; 2] {
    let (wide_gap, small_field) = if value.ty == Type::F32 {
        (96, 24)
    } else {
        (768, 53)
    };
    let gap = numerator.exponent_field() - denominator.exponent_field();
    let (is_great, is_slight) = (gap.ge(wide_gap), gap.le(-wide_gap));
    let is_huge = denominator.exponent_field().ge(2 * value.bias() - 1);
    let is_small = denominator.is_tiny() | numerator.exponent_field().le(small_field);

    let one = value.constant(1);
    let up = value.constant(two_to(reach(value)));
    let down = value.constant(two_to(-reach(value)));

    // A quotient near either end of the range moves inwards, as just one operand is scaled.
    // Otherwise both are scaled alike.
    let is_denominator = value.unsigned().eq(denominator.unsigned());
    let for_great = is_denominator.pick(up, one);
    let for_slight = is_huge.pick(is_denominator.pick(down, one), is_denominator.pick(one, up));
    let for_both = is_huge.pick(down, is_small.pick(up, one));
    let factor = is_great.pick(for_great, is_slight.pick(for_slight, for_both));

    let has_zero = numerator.eq(0) | denominator.eq(0);
    let scaled = (value * factor).unless(has_zero, -f64::NAN);
    [scaled, is_great | is_slight]
}

/// A fused sum that is scaled back in the lanes that VCC flags, with one rounding.
pub fn fmas<'a>(s: &Step<'a>, sources: [Expr<'a>; 3]) -> Expr<'a> {
    let [a, b, c] = sources.map(Expr::float);
    let (sum, flagged) = (a.fma(b, c), s.vcc());
    let nearest = flagged.rarely([sum], || [scale_back(a, b, c, sum)])[0];

    let rounding = s.rounding();
    rounding.select(nearest, || {
        let reach = a.ir.u32(reach(a) as u32).signed();
        let scale = flagged.pick(scales_up(c).pick(reach, -reach), 0);
        rounding.fused([a, b, c], scale, nearest)
    })
}

/// The addend is the quotient so far, which tells at which end of the range the true one lies.
fn scales_up(addend: Expr) -> Expr {
    addend.abs().ge(2)
}

fn scale_back<'a>(a: Expr<'a>, b: Expr<'a>, c: Expr<'a>, sum: Expr<'a>) -> Expr<'a> {
    let (up, down) = (two_to(reach(a)), two_to(-reach(a)));
    // Scaling into the denormals rounds again. That errs only on a tie that the first rounding
    // made, and then what the first rounding lost says which way to go.
    let small = sum * down;
    let (excess, lost) = (sum - small * up, a.fma(b, c - sum));
    let half_step = two_to(reach(a) - a.bias() - a.fraction_bits());
    let goes_on = excess.eq(half_step) & lost.gt(0) | excess.eq(-half_step) & lost.lt(0);
    let small = small.unless(goes_on, (sum + excess) * down);

    // A sum that overflowed may fit once it is scaled down. The addend is then too small to count
    // but by its sign.
    let small = small.unless(
        sum.is_infinite(),
        (a * down).fma(b, c).unless(a.is_tiny(), sum),
    );
    scales_up(c).pick(sum * up, small)
}

/// Gives the quotient its sign, and the special cases their results. No mode flushes the quotient.
pub fn fixup<'a>(s: &Step<'a>, [quotient, denominator, numerator]: [Expr<'a>; 3]) -> Expr<'a> {
    let usual = quotient.copysign(numerator.unsigned() ^ denominator);
    let is_special = is_extreme(denominator, numerator) | !quotient.abs().lt(f64::INFINITY);
    let special = || [special_case(s, usual, denominator, numerator)];

    s.selected(is_special.rarely([usual], special)[0])
}

/// `quotient` has its sign already.
fn special_case<'a>(
    s: &Step<'a>,
    quotient: Expr<'a>,
    denominator: Expr<'a>,
    numerator: Expr<'a>,
) -> Expr<'a> {
    let infinity = quotient.constant(f64::INFINITY).copysign(quotient);
    let gap = numerator.exponent_field() - denominator.exponent_field();
    let underflows = gap.lt(-quotient.bias() - quotient.fraction_bits());
    let overflows = !quotient.abs().lt(f64::INFINITY);

    let nearest = quotient
        .unless(overflows, infinity)
        .unless(underflows, quotient.signed_zero());
    let error = || underflows.pick(infinity, overflows.pick(-infinity, 0));

    let is_infinite = denominator.eq(0) | numerator.is_infinite();
    let is_zero = numerator.eq(0) | denominator.is_infinite();
    s.rounding()
        .correct(nearest, error)
        .unless(is_zero, quotient.signed_zero())
        .unless(is_infinite, infinity)
        .unless(is_infinite & is_zero, -f64::NAN)
        .unless_nan(numerator, denominator)
}
