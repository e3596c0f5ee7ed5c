//! Float arithmetic that rounds as the MODE register says.
//!
//! The IR rounds only to nearest. A directed result is that result or its neighbour, and the sign
//! of the error, which is the exact value less the nearest, tells which. The work of finding it
//! lies under a branch on the mode, and is left out of a kernel whose mode is always to nearest.
//!
//! An f16 result is first rounded to f32 or f64 in its own direction, and rounding twice in one
//! direction is harmless.

use super::expr::Expr;
use super::float::two_to;
use super::mode;
use super::step::Step;

/// Values of a rounding field. The fourth is towards zero.
const NEAREST: i64 = 0;
const UP: i64 = 1;
const DOWN: i64 = 2;

/// The value of one of MODE's two rounding fields.
#[derive(Clone, Copy)]
pub struct Rounding<'a> {
    field: Expr<'a>,
}

impl<'a> Rounding<'a> {
    pub fn is_directed(self) -> Expr<'a> {
        self.field.ne(NEAREST)
    }

    /// `nearest`, or what `directed` makes if the mode is another.
    pub fn select(self, nearest: Expr<'a>, directed: impl FnOnce() -> Expr<'a>) -> Expr<'a> {
        self.is_directed().rarely([nearest], || [directed()])[0]
    }

    /// The result in this mode, from the nearest one and a float with the sign of its error. A NaN
    /// is no error.
    pub fn correct(self, nearest: Expr<'a>, error: impl FnOnce() -> Expr<'a>) -> Expr<'a> {
        self.select(nearest, || self.step_float(nearest, error()))
    }

    fn step_float(self, nearest: Expr<'a>, error: Expr<'a>) -> Expr<'a> {
        self.step(nearest.unsigned(), nearest.signed().lt(0), error)
            .float()
    }

    /// Moves the `bits` of a nearest result to its neighbour, where this directed mode wants that
    /// one. Infinity is the neighbour of the greatest number.
    fn step(self, bits: Expr<'a>, is_negative: Expr<'a>, error: Expr<'a>) -> Expr<'a> {
        let falls_short = is_negative.pick(error.lt(0), error.gt(0));
        let overshoots = is_negative.pick(error.gt(0), error.lt(0));
        let leaves_zero = is_negative.pick(self.field.eq(DOWN), self.field.eq(UP));

        bits.unless(leaves_zero & falls_short, bits + 1)
            .unless(!leaves_zero & overshoots, bits - 1)
    }

    /// Terms that cancel give -0 when rounding down, and +0 otherwise. `opposite` is the nearest
    /// sum of the negated terms, so its negation differs from `sum` in just that sign.
    fn sign_zero(self, sum: Expr<'a>, opposite: Expr<'a>) -> Expr<'a> {
        sum.unless(self.field.eq(DOWN) & sum.eq(0) & opposite.eq(0), -opposite)
    }

    /// The bits of `value` as an f16.
    pub fn half(self, value: Expr<'a>) -> Expr<'a> {
        let nearest = value.to_f16();

        self.select(nearest, || {
            let error = value.to_f64() - nearest.widen_f16().to_f64();
            self.step(nearest, (nearest & 0x8000).ne(0), error)
        })
    }

    /// (`a` * `b` + `c`) * 2^`scale`, given the `nearest` value to it.
    pub fn fused(self, [a, b, c]: [Expr<'a>; 3], scale: Expr<'a>, nearest: Expr<'a>) -> Expr<'a> {
        self.select(nearest, || {
            let rounded = self.step_float(nearest, fused_error([a, b, c], scale, nearest));
            self.sign_zero(rounded, (-a).fma(b, -c))
        })
    }
}

/// What rounding `a + b` to the nearest, `sum`, lost. It is exact, or the opposite infinity after
/// an overflow.
fn sum_error<'a>(a: Expr<'a>, b: Expr<'a>, sum: Expr<'a>) -> Expr<'a> {
    a.abs().ge(b.abs()).pick(b - (sum - a), a - (sum - b))
}

/// A float with the sign of (`a` * `b` + `c`) * 2^`scale` - `nearest`.
fn fused_error<'a>([a, b, c]: [Expr<'a>; 3], scale: Expr<'a>, nearest: Expr<'a>) -> Expr<'a> {
    // The work is done on mantissas, where nothing overflows or underflows. A term that is further
    // than `reach` binades below the other counts only by its sign, so it can be brought that
    // close.
    let reach = 2 * a.fraction_bits() + 10;
    let [a, a_exponent] = a.frexp();
    let [b, b_exponent] = b.frexp();
    let [c, c_exponent] = c.frexp();
    let product = a * b;
    let product_exponent = (a_exponent + b_exponent).unless(product.eq(0), c_exponent);
    let gap = (c_exponent - product_exponent).unless(c.eq(0), 0);
    let c = c.ldexp(gap.clamp(-reach, reach));
    let exponent = product_exponent + (gap - reach).max(0) + scale;

    // The error of a fused sum, by the method of Boldo and Muller.
    let sum = a.fma(b, c);
    let product_error = a.fma(b, -product);
    let low = c + product_error;
    let high = product + low;
    let lost = (high - sum) + sum_error(product, low, high) + sum_error(c, product_error, low);

    // `nearest` differs from `sum` only if it overflowed or is denormal, and that outweighs what
    // `sum` lost.
    let found = nearest.ldexp(-exponent);
    (sum - found).unless(sum.eq(found), lost)
}

impl<'a> Step<'a> {
    /// How this instruction rounds. Those that approximate ignore MODE.
    pub fn rounding(&self) -> Rounding<'a> {
        if self.instruction.is_approximate {
            return Rounding {
                field: self.wave.ir.u32(NEAREST as u32),
            };
        }

        if self.gives_singles() {
            Rounding {
                field: self.wave.mode(mode::ROUNDING_F32),
            }
        } else {
            let field = self.wave.mode(mode::ROUNDING_F16_F64);
            let shift = i64::from(mode::ROUNDING_F16_F64.trailing_zeros());
            Rounding {
                field: field >> shift,
            }
        }
    }

    pub fn sum(&self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        self.rounded_sum(a + b, || [a, b])
    }

    pub fn difference(&self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        self.rounded_sum(a - b, || [a, -b])
    }

    fn rounded_sum(&self, nearest: Expr<'a>, terms: impl FnOnce() -> [Expr<'a>; 2]) -> Expr<'a> {
        let rounding = self.rounding();

        rounding.select(nearest, || {
            let [a, b] = terms();
            let rounded = rounding.step_float(nearest, sum_error(a, b, nearest));
            rounding.sign_zero(rounded, -a - b)
        })
    }

    /// For f32 and f64. A product of f16 values is exact in f32.
    pub fn product(&self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        let times_b = |a: Expr<'a>| {
            let nearest = a * b;
            let error = || fused_error([a, b, a.constant(0)], self.unscaled(), nearest);
            self.rounding().correct(nearest, error)
        };

        self.flush_underflow(times_b(a), || times_b(a + a))
    }

    /// For f32 and f64.
    pub fn fma(&self, a: Expr<'a>, b: Expr<'a>, c: Expr<'a>) -> Expr<'a> {
        let fused = |a: Expr<'a>, c| {
            self.rounding()
                .fused([a, b, c], self.unscaled(), a.fma(b, c))
        };

        self.flush_underflow(fused(a, c), || fused(a + a, c + c))
    }

    fn unscaled(&self) -> Expr<'a> {
        self.wave.ir.u32(0).signed()
    }

    /// `v_fma_dx9_zero_f32`: zero times anything is +0, and denormals are flushed in every mode.
    pub fn legacy_fma(&self, sources: [Expr<'a>; 3]) -> Expr<'a> {
        let [a, b, c] = sources.map(Expr::flush);
        let has_zero = a.eq(0) | b.eq(0);

        self.always_flush();
        self.fma(a.unless(has_zero, 0), b.unless(has_zero, 0), c)
    }

    /// `v_mad_f32`: the product is rounded before the sum, and denormals are flushed in every mode.
    pub fn unfused(&self, sources: [Expr<'a>; 3]) -> Expr<'a> {
        let [a, b, c] = sources.map(Expr::flush);

        self.always_flush();
        self.sum(self.product(a, b).flush(), c)
    }

    /// The same for f16 values.
    pub fn half_unfused(&self, sources: [Expr<'a>; 3]) -> Expr<'a> {
        let flush = |x: Expr<'a>| x.unless(x.abs().lt(two_to(-14)), x.signed_zero());
        let [a, b, c] = sources.map(flush);

        self.always_flush();
        self.sum(self.half_result(a * b).widen_f16(), c)
    }

    /// The whole number that an f32 rounds to, within 0 to 255. A NaN gives 0.
    pub fn byte(&self, value: Expr<'a>) -> Expr<'a> {
        let field = self.wave.mode(mode::ROUNDING_F32);
        let directed = || field.eq(UP).choose(|| value.ceil(), || value.floor());
        let whole = field.eq(NEAREST).choose(|| value.round(), directed);

        whole.clamp(0, 255).to_i32().unsigned()
    }

    /// The fused sum of f16 values in f64, which is exact wherever rounding it to the nearest f16
    /// could tell.
    pub fn half_fma(&self, a: Expr<'a>, b: Expr<'a>, c: Expr<'a>) -> Expr<'a> {
        self.sum((a * b).to_f64(), c.to_f64())
    }

    /// The fused sum of f32 values, as an f64 that rounds to the same f16 as the exact sum.
    pub fn mixed_fma(&self, a: Expr<'a>, b: Expr<'a>, c: Expr<'a>) -> Expr<'a> {
        let (product, c) = (a.to_f64() * b.to_f64(), c.to_f64());
        let sum = product + c;

        // Of the two neighbours of an inexact sum this takes the odd one, which is never a tie
        // between f16 values.
        let error = sum_error(product, c, sum);
        let inwards = sum
            .unsigned()
            .unless((error * sum).lt(0), sum.unsigned() - 1);
        let odd = sum.unless(error.abs().gt(0), (inwards | 1).float());

        let rounding = self.rounding();
        rounding.select(odd, || rounding.sign_zero(odd, -product - c))
    }

    /// For f32 and f64.
    pub fn ldexp(&self, value: Expr<'a>, exponent: Expr<'a>) -> Expr<'a> {
        // Every result is 0 or infinite long before these bounds, within which an exponent cannot
        // wrap.
        let bounded = || exponent.clamp(-4096, 4096);
        let nearest = value.ldexp(exponent);
        let error = || value - nearest.ldexp(-bounded());

        let rounded = self.rounding().correct(nearest, error);
        self.flush_underflow(rounded, || value.ldexp(bounded() + 1))
    }

    /// A 32-bit integer or an f64 as an f32.
    pub fn single(&self, value: Expr<'a>) -> Expr<'a> {
        let narrow = |value: Expr<'a>| {
            let nearest = value.to_f32();
            self.rounding()
                .correct(nearest, || value.to_f64() - nearest.to_f64())
        };

        if value.ty.is_float() {
            self.flush_underflow(narrow(value), || narrow(value + value))
        } else {
            narrow(value)
        }
    }

    /// What is left above the floor, kept below 1 in a format of `precision` bits. It is never -0.
    pub fn fraction(&self, value: Expr<'a>, precision: i64) -> Expr<'a> {
        let floor = value.floor();
        let nearest = value - floor;
        let rest = self
            .rounding()
            .correct(nearest, || sum_error(value, -floor, nearest));

        let greatest = 1.0 - two_to(-precision);
        rest.unless(rest.gt(greatest), greatest)
    }
}
