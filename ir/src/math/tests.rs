//! Holds each approximate function to its stated error.

use super::*;

fn approximate() -> impl Iterator<Item = (Op, Type)> {
    Op::ALL
        .iter()
        .filter(|&&op| is_approximate(op))
        .flat_map(|&op| [(op, Type::F32), (op, Type::F64)])
}

fn reference(op: Op, x: f64) -> f64 {
    match op {
        Op::Exp => libm::exp(x),
        Op::Exp2 => libm::exp2(x),
        Op::Log => libm::log(x),
        Op::Log2 => libm::log2(x),
        Op::Sin => libm::sin(x),
        Op::Cos => libm::cos(x),
        _ => 1.0 / x.sqrt(),
    }
}

/// The distance from the `f64` reference, in the last places of `ty`.
fn error(op: Op, ty: Type, x: u64) -> f64 {
    let (got, want) = (
        ty.float_value(op.eval(ty, [x, 0, 0])),
        reference(op, ty.float_value(x)),
    );
    let rounded = ty.float_value(ty.float_bits(want));
    if !rounded.is_finite() || want == 0.0 {
        let same = got.to_bits() == rounded.to_bits() || got.is_nan() && rounded.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    let (fraction_bits, least_exponent) = if ty == Type::F32 {
        (23, -126)
    } else {
        (52, -1022)
    };
    let error = libm::ldexp(
        (got - want).abs(),
        fraction_bits - libm::ilogb(want).max(least_exponent),
    );
    if error.is_nan() { f64::INFINITY } else { error }
}

/// Bit patterns spread over the whole type, numbers spread over the ranges that matter, and the
/// neighbours of the points where a recipe changes course or its result cancels.
fn inputs(ty: Type) -> impl Iterator<Item = u64> {
    let spread = || (0..20_000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let patterns = spread().map(move |bits| bits >> (64 - ty.bits()));
    let ranges = [2.0, 10.0, 160.0, 1100.0, trig::limit(ty)]
        .into_iter()
        .flat_map(move |range| {
            spread().map(move |bits| ty.float_bits(bits as i64 as f64 / i64::MAX as f64 * range))
        });
    let powers = (-1075..=1024).flat_map(|e| {
        [
            libm::ldexp(1.0, e),
            libm::ldexp(std::f64::consts::SQRT_2, e),
        ]
    });
    let halves =
        (0..2200).flat_map(|n| [0.5, 0.5 * std::f64::consts::LN_2].map(|step| f64::from(n) * step));
    let turns = (0..2000u32)
        .flat_map(|n| [n, n * 331, n * n * 257])
        .map(|n| f64::from(n) * std::f64::consts::FRAC_PI_4);
    let points = powers
        .chain(halves)
        .chain(turns)
        .flat_map(|x| [x, -x])
        .map(move |x| ty.float_bits(x));
    let neighbours =
        points.flat_map(move |bits| [bits.wrapping_sub(1) & ty.mask(), bits, bits + 1]);
    patterns.chain(ranges).chain(neighbours)
}

#[test]
fn errors_are_within_the_stated_bounds() {
    for (op, ty) in approximate() {
        // In f64 the reference is itself rounded, so only whole steps can be seen.
        let bound = error_bound(op)
            .map(|bound| if ty == Type::F64 { bound.ceil() } else { bound })
            .unwrap();
        for x in inputs(ty) {
            let error = error(op, ty, x);
            assert!(
                error <= bound,
                "{op:?} of {:e} in {ty} is off by {error} ulp",
                ty.float_value(x)
            );
        }
    }
}

#[test]
fn powers_of_two_are_exact() {
    for (ty, exponents) in [(Type::F32, -149..=127), (Type::F64, -1074..=1023)] {
        for e in exponents {
            let (exponent, power) = (ty.float_bits(e.into()), ty.float_bits(libm::ldexp(1.0, e)));
            assert_eq!(
                Op::Exp2.eval(ty, [exponent, 0, 0]),
                power,
                "exp2 of {e} in {ty}"
            );
            assert_eq!(
                Op::Log2.eval(ty, [power, 0, 0]),
                exponent,
                "log2 of 2^{e} in {ty}"
            );
        }
        for op in [Op::Exp, Op::Cos] {
            assert_eq!(
                op.eval(ty, [0; 3]),
                ty.float_bits(1.0),
                "{op:?} of 0 in {ty}"
            );
        }
    }
}

/// Stands each value by its width, and counts the operations.
struct Widths(usize);

impl Arithmetic for Widths {
    type Value = u32;

    fn constant(&mut self, ty: Type, bits: u64) -> u32 {
        assert_eq!(bits & !ty.mask(), 0);
        ty.bits()
    }

    fn op(&mut self, op: Op, ty: Type, args: &[u32]) -> u32 {
        let wanted: Vec<_> = op
            .info()
            .operands
            .iter()
            .map(|operand| operand.resolve(ty).bits())
            .collect();
        assert!(
            !is_approximate(op) && op.info().class.contains(ty) && args == wanted,
            "{op:?} in {ty}"
        );
        self.0 += 1;
        op.result_type(ty).bits()
    }
}

#[test]
fn recipes_are_short_and_well_typed() {
    for (op, ty) in approximate() {
        let mut widths = Widths(0);
        assert_eq!(recipe(&mut widths, op, ty, ty.bits()), ty.bits());
        let most = if (op, ty) == (Op::Exp, Type::F32) {
            20
        } else {
            48
        };
        assert!(
            widths.0 <= most,
            "{op:?} in {ty} takes {} operations",
            widths.0
        );
    }
}
