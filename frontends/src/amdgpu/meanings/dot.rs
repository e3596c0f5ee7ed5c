//! Dot products within one lane.
//!
//! The float ones follow the model that AMD's rocjitsu fitted to a gfx1201 (its `gfx12_dot.h`). The
//! products are rounded down to 24 bits below the greatest of them and added; that sum and the
//! addend are rounded down to a common grid and added; and the total is rounded to nearest. Every
//! step is exact in f64. They keep denormals, ignore the rounding mode, `omod` and `clamp`, and
//! never give -0.
//!
//! gfx11 has a model of its own (`gfx11_dot2.h`), and for gfx9 we know of none.

use super::matrix::Factor;
use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Ty, Unit};
use crate::amdgpu::wave::{Expr, GREATEST_F16, Step, two_to};
use wavejit_ir::Type;

/// The bits that are kept below the leading bit of the greatest product, and of the addend.
const PRODUCT_BITS: i64 = 24;
const ADDEND_BITS: i64 = 26;

/// Finer than the grid of any product but 0.
const FINEST_GRID: i64 = -300;

/// The f64 that narrows to the NaN which a card gives when a factor is one.
const FACTOR_NAN: u64 = 0xfff8_0147_a000_0000;

/// An f32, and the exponent of the least normal number in the format that it came from.
#[derive(Clone, Copy)]
struct Term<'a> {
    value: Expr<'a>,
    least_exponent: i64,
}

impl<'a> Term<'a> {
    fn new(value: Expr<'a>, format: Factor) -> Self {
        let least_exponent = match format {
            Factor::F16 | Factor::Bf8 => -14,
            Factor::Fp8 => -6,
            Factor::Bf16 | Factor::Int(_) => -126,
        };

        Self {
            value,
            least_exponent,
        }
    }

    /// The power of two that its exponent field stands for, as an f64.
    fn binade(self) -> Expr<'a> {
        let least = (self.least_exponent + 127) << 23;
        let field = self.value.unsigned() & 0x7f80_0000;

        field.max(least).float().to_f64()
    }
}

/// 1 over a normal f64 that is a power of two, without a division.
fn inverse(power: Expr) -> Expr {
    let bits = power.unsigned();
    (bits.constant(2046 << 52) - bits).float()
}

/// gfx12's sum: the products are added on their own grid first.
fn floored_sum<'a>(
    products: &[Expr<'a>],
    addend: Term<'a>,
    product_grid: Expr<'a>,
    grid: Expr<'a>,
) -> Expr<'a> {
    let mut aligned = grid.constant(0);
    for &product in products {
        aligned = aligned + (product * inverse(product_grid)).floor();
    }
    let product_units = (aligned * product_grid * inverse(grid)).floor();

    // An addend that lies wholly below a grid of normal numbers is dropped, even if it is negative.
    let addend_units = addend.value.to_f64() * inverse(grid);
    let is_dropped = addend_units.abs().lt(1) & grid.gt(two_to(addend.least_exponent));
    (product_units + addend_units.floor().unless(is_dropped, 0)) * grid
}

/// gfx11's sum. Magnitudes are cut to the grid, and a product whose sign is not the addend's is
/// negated by flipping its bits. That takes one unit more, even from a zero.
fn complemented_sum<'a>(products: &[Expr<'a>], addend: Term<'a>, grid: Expr<'a>) -> Expr<'a> {
    let c = addend.value.to_f64();
    let units_of = |term: Expr<'a>| (term.abs() * inverse(grid)).floor();

    let mut units = units_of(c);
    let mut are_all_zero = c.eq(0);
    for &product in products {
        let opposes = (product.signed() ^ c.signed()).lt(0);
        let magnitude = units_of(product);
        units = units + opposes.pick(-magnitude - 1, magnitude);
        are_all_zero = are_all_zero & product.eq(0);
    }
    (units * grid.copysign(c)).unless(are_all_zero, 0)
}

/// The sum of `addend` and the products of `pairs`, as an f64 that awaits its last rounding.
fn sum<'a>(isa: Isa, pairs: &[[Term<'a>; 2]], addend: Term<'a>) -> Expr<'a> {
    let products: Vec<_> = pairs
        .iter()
        .map(|[a, b]| a.value.to_f64() * b.value.to_f64())
        .collect();
    let c = addend.value.to_f64();

    let mut greatest = c.constant(two_to(FINEST_GRID + PRODUCT_BITS));
    for ([a, b], product) in pairs.iter().zip(&products) {
        let binade = a.binade() * b.binade();
        greatest = greatest.unless(product.ne(0) & binade.gt(greatest), binade);
    }
    let product_grid = greatest * two_to(-PRODUCT_BITS);
    let addend_grid = addend.binade() * two_to(-ADDEND_BITS);
    let grid = product_grid.unless(addend_grid.gt(product_grid), addend_grid);

    let total = if isa == Isa::Gfx11 {
        complemented_sum(&products, addend, grid)
    } else {
        floored_sum(&products, addend, product_grid, grid)
    };

    // An infinity or a NaN among the sources makes the plain sum one too, and nothing else does.
    let plain_products = products[1..].iter().fold(products[0], |sum, &p| sum + p);
    let plain = plain_products + c;
    let special = || {
        let mut result = plain.unless(plain_products.is_nan(), -f64::NAN);
        for factor in pairs.as_flattened() {
            result = result.unless(factor.value.is_nan(), c.ir.constant(Type::F64, FACTOR_NAN));
        }
        [result]
    };
    (!plain.abs().lt(f64::INFINITY)).rarely([total], special)[0]
}

/// The nearest f32, which is +0 rather than -0.
fn to_single(sum: Expr) -> Expr {
    let single = sum.to_f32();
    single.unless(single.eq(0), 0)
}

/// The halves of the first two sources, paired up.
fn half_pairs<'a>(s: &Step<'a>, format: Factor) -> [[Term<'a>; 2]; 2] {
    let instruction = s.instruction;
    let is_packed = instruction.unit == Unit::Packed;
    if !is_packed && (instruction.neg | instruction.abs | instruction.opsel) & 3 != 0 {
        s.wave
            .refuse("is not supported with modifiers on its factors");
    }

    let factor = |index: usize, high: bool| {
        // Only `v_dot2_f32_f16` leaves an inline constant in the low half alone.
        let fills = !is_packed || matches!(format, Factor::Bf16);
        let selects = if high {
            instruction.opsel_hi
        } else {
            instruction.opsel
        };
        let from_high = selects >> index & 1 != 0 && !(fills && instruction.is_inline(index));

        let value = match format {
            Factor::Bf16 if s.wave.isa == Isa::Gfx11 => s.half(index, Ty::Bf16, from_high).flush(),
            Factor::Bf16 => s.half(index, Ty::Bf16, from_high),
            _ => s.half(index, Ty::Bits16, from_high).widen_f16(),
        };
        let negates = if high {
            instruction.abs
        } else {
            instruction.neg
        };
        let is_negated = negates >> index & 1 != 0;
        Term::new(if is_negated { -value } else { value }, format)
    };
    [false, true].map(|high| [factor(0, high), factor(1, high)])
}

/// An f32 addend, which has the exponents of a bf16.
fn single_addend(bits: Expr) -> Term {
    Term::new(bits.float(), Factor::Bf16)
}

/// The products of two pairs of 16-bit floats, plus the bits of an f32.
pub fn of_halves<'a>(s: &Step<'a>, format: Factor, addend: Expr<'a>) -> Expr<'a> {
    let (isa, pairs) = (s.wave.isa, half_pairs(s, format));
    if isa != Isa::Gfx11 {
        return to_single(sum(isa, &pairs, single_addend(addend))).unsigned();
    }

    // gfx11 flushes the addend, and a sum that is not normal when rounded to full precision.
    let total = sum(isa, &pairs, single_addend(addend.float().flush()));
    let underflows = (total + total).to_f32().abs().lt(two_to(-125));
    total.to_f32().unless(underflows, 0).unsigned()
}

/// gfx9's `v_dot2_f32_f16`, summed in f64. gfx90a flushes its sources and its result in every mode.
pub fn of_halves_in_f64<'a>(s: &Step<'a>, addend: Expr<'a>) -> Expr<'a> {
    let flushes = s.wave.isa == Isa::Gfx90a;
    let wide = |term: Term<'a>| {
        let Term {
            value,
            least_exponent,
        } = term;
        let flushed = || value.unless(value.abs().lt(two_to(least_exponent)), value.signed_zero());
        if flushes { flushed() } else { value }.to_f64()
    };
    if flushes {
        s.always_flush();
    }

    let [low, high] = half_pairs(s, Factor::F16).map(|[a, b]| wide(a) * wide(b));
    (low + high + wide(single_addend(addend))).to_f32()
}

/// `v_dot2_bf16_bf16`, which cuts its result off.
pub fn to_bf16<'a>(s: &Step<'a>, addend: Expr<'a>) -> Expr<'a> {
    of_halves(s, Factor::Bf16, addend) >> 16
}

/// `v_dot2_f16_f16`, from the bits of its addend.
pub fn to_f16<'a>(s: &Step<'a>, addend: Expr<'a>) -> Expr<'a> {
    let addend = Term::new(addend.widen_f16(), Factor::F16);
    let total = sum(s.wave.isa, &half_pairs(s, Factor::F16), addend);

    let bits = s.saturated(total, GREATEST_F16).to_f16();
    bits.unless(bits.eq(0x8000), 0)
}

/// The products of two dwords of 8-bit floats, plus the bits of an f32.
pub fn of_bytes<'a>(s: &Step<'a>, formats: [Factor; 2], sources: [Expr<'a>; 3]) -> Expr<'a> {
    let pairs = [0, 1, 2, 3].map(|index| {
        [0, 1].map(|side| {
            let value = formats[side].element(s, side, sources[side], index);
            Term::new(value, formats[side])
        })
    });

    to_single(sum(s.wave.isa, &pairs, single_addend(sources[2]))).unsigned()
}

/// The products of two dwords of integers of `bits` bits. `opsel` and `opsel_hi` pick each one's
/// halves, and it is signed if its bit of `signs` is set.
fn integer_products<'a>(s: &Step<'a>, dwords: [Expr<'a>; 2], bits: i64, signs: u8) -> Expr<'a> {
    let [a, b] = [0, 1].map(|index| {
        let has = |field: u8| field >> index & 1 != 0;
        let dword = dwords[index];
        let half = |is_high| if is_high { dword >> 16 } else { dword };

        let picked = match (has(s.instruction.opsel), has(s.instruction.opsel_hi)) {
            (false, true) => dword,
            (low, high) => half(low).join_halves(half(high)),
        };
        if has(signs) { picked.signed() } else { picked }
    });

    a.sum_pairs(b, bits, |a, b| a * b)
}

pub fn of_unsigned<'a>(s: &Step<'a>, [a, b, c]: [Expr<'a>; 3], bits: i64) -> Expr<'a> {
    s.exact(integer_products(s, [a, b], bits, 0)) + s.exact(c)
}

/// Each bit of `signs` says whether one factor is signed.
pub fn of_signed<'a>(s: &Step<'a>, [a, b, c]: [Expr<'a>; 3], bits: i64, signs: u8) -> Expr<'a> {
    let products = integer_products(s, [a, b], bits, signs);
    s.exact(products.signed()) + s.exact(c.signed())
}

/// The products of two pairs of 16-bit integers of type `ty`, whose sum can pass 32 bits.
pub fn of_shorts<'a>(s: &Step<'a>, ty: Ty, addend: Expr<'a>) -> Expr<'a> {
    let [low, high] =
        [false, true].map(|high| s.exact(s.packed(0, ty, high) * s.packed(1, ty, high)));
    low + high + s.exact(addend)
}
