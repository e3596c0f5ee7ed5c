//! What happens to a float result on its way to a register.
//!
//! It is rounded to its format, flushed if MODE or `omod` says so, scaled by `omod`, and clamped,
//! in that order.

use super::expr::Expr;
use super::float::two_to;
use super::mode::{DX10_CLAMP, IEEE, KEEPS_F16_F64, KEEPS_F32, SATURATES};
use super::step::{Denormals, Step};
use crate::amdgpu::Isa;
use wavejit_ir::Type;

pub const GREATEST_F16: i64 = 65504;
const LEAST_F16_EXPONENT: i64 = -14;

impl<'a> Step<'a> {
    /// Gives `value`, and marks it as one of the sources, which no mode flushes on its way out.
    pub fn selected(&self, value: Expr<'a>) -> Expr<'a> {
        self.denormals.set(Denormals::Kept);
        value
    }

    pub fn always_flush(&self) {
        self.denormals.set(Denormals::Flushed);
    }

    /// The bit of MODE that says whether a denormal result is kept.
    fn keeps_result(&self) -> i64 {
        if self.gives_singles() {
            KEEPS_F32 << 1
        } else {
            KEEPS_F16_F64 << 1
        }
    }

    fn flushes_result(&self) -> Expr<'a> {
        let omod_flushes = self.instruction.omod != 0 && self.wave.isa == Isa::Gfx12;

        match self.denormals.get() {
            Denormals::ByMode if !omod_flushes => self.wave.mode(self.keeps_result()).eq(0),
            Denormals::Kept => self.wave.ir.constant(Type::Bool, 0),
            Denormals::ByMode | Denormals::Flushed => self.wave.ir.constant(Type::Bool, 1),
        }
    }

    /// A card flushes what is below the least normal number when rounded to full precision, even if
    /// rounding it as a denormal would reach that number. Twice the result is normal there, so
    /// `doubled` has full precision.
    pub fn flush_underflow(
        &self,
        result: Expr<'a>,
        doubled: impl FnOnce() -> Expr<'a>,
    ) -> Expr<'a> {
        let flushed = || {
            let underflows = doubled().abs().lt(two_to(2 - result.bias()));
            result.unless(underflows, result.signed_zero())
        };

        self.flushes_result().choose(flushed, || result)
    }

    /// `value`, kept within ±`greatest` if it is finite and MODE asks for that.
    pub fn saturated(&self, value: Expr<'a>, greatest: i64) -> Expr<'a> {
        let clamped = || {
            value.unless(
                value.abs().gt(greatest) & !value.is_infinite(),
                value.constant(greatest).copysign(value),
            )
        };

        self.wave.mode(SATURATES).ne(0).choose(clamped, || value)
    }

    /// An f16 function's `value`, whose infinity at an `argument` of 0 saturates like an overflow.
    pub fn with_pole(&self, argument: Expr<'a>, value: Expr<'a>) -> Expr<'a> {
        let finite = || value.unless(argument.eq(0), value.constant(GREATEST_F16).copysign(value));

        self.wave.mode(SATURATES).ne(0).choose(finite, || value)
    }

    /// One half of `v_cvt_pk_rtz_f16_f32`. Cards ignore its `omod` and `clamp`, although LLVM may
    /// emit them.
    pub fn half_towards_zero(&self, value: Expr<'a>) -> Expr<'a> {
        let nearest = value.to_f16();
        let overshoots = nearest.widen_f16().abs().gt(value.abs());

        self.flush_half(KEEPS_F16_F64 << 1, nearest - overshoots.to_u32())
    }

    /// The bits of `value` as an f16 result.
    pub(super) fn half_result(&self, value: Expr<'a>) -> Expr<'a> {
        let rounding = self.rounding();
        let bits = rounding.half(self.saturated(value, GREATEST_F16));

        // The test is that of `flush_underflow`.
        let flushed = || {
            let doubled = rounding.half(value + value) & 0x7fff;
            bits.unless(doubled.lt(0x800), bits & 0x8000)
        };
        self.flushes_result().choose(flushed, || bits)
    }

    /// Applies `omod` to a value that is already rounded to a format whose least normal number is
    /// 2^`least`.
    fn scaled(&self, value: Expr<'a>, least: i64) -> Expr<'a> {
        let factor = match self.instruction.omod {
            0 => return value,
            1 => 2.0,
            2 => 4.0,
            _ => 0.5,
        };

        // Only an overflow makes the product inexact, and then the difference is the opposite
        // infinity.
        let product = value * factor;
        let product = self
            .rounding()
            .correct(product, || value - product / factor);

        // An underflow keeps its sign, but what was 0 or denormal before does not.
        let scaled = product
            .unless(value.abs().lt(two_to(least) / factor), value.signed_zero())
            .unless(value.abs().lt(two_to(least)), 0);
        if self.wave.isa == Isa::Gfx12 {
            return scaled;
        }

        // Older GPUs ignore `omod` in IEEE mode, and where they would keep a denormal result.
        scaled.unless(self.wave.mode(IEEE | self.keeps_result()).ne(0), value)
    }

    fn clamped(&self, value: Expr<'a>) -> Expr<'a> {
        if !self.instruction.clamp {
            return value;
        }

        let clamped = value.clamp(0, 1);
        if self.wave.isa == Isa::Gfx12 {
            return clamped;
        }
        let keeps_nan = self.wave.mode(DX10_CLAMP).eq(0);
        keeps_nan.choose(|| clamped.unless(value.is_nan(), value), || clamped)
    }

    /// The bits of an f16 destination, from an f32 or an f64 that is not rounded yet.
    pub fn finish_half(&self, mut value: Expr<'a>) -> Expr<'a> {
        if self.instruction.omod != 0 {
            value = self.scaled(self.half_result(value).widen_f16(), LEAST_F16_EXPONENT);
        }

        self.half_result(self.clamped(value))
    }

    /// The value of an f32 or f64 destination.
    pub fn finish_float(&self, value: Expr<'a>) -> Expr<'a> {
        let value = self.flushes_result().choose(|| value.flush(), || value);

        self.clamped(self.scaled(value, 1 - value.bias()))
    }
}
