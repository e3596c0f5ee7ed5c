//! Float functions that instructions have and the IR has not. Each works on f32 and on f64.

use super::expr::Expr;
use std::f64::consts::TAU;
use wavejit_ir::Type;

/// The first 1201 bits of 2/π after the point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// Exactly 2 to the power `exponent`, which is in the normal range of an f64.
pub fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Expr<'_> {
    pub fn fraction_bits(self) -> i64 {
        if self.ty == Type::F32 { 23 } else { 52 }
    }

    pub fn bias(self) -> i64 {
        if self.ty == Type::F32 { 127 } else { 1023 }
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    /// Whether this is denormal or zero.
    pub fn is_tiny(self) -> Self {
        self.abs().lt(two_to(1 - self.bias()))
    }

    pub fn flush(self) -> Self {
        self.unless(self.is_tiny(), self.signed_zero())
    }

    /// The zero of this sign.
    pub fn signed_zero(self) -> Self {
        self.constant(0).copysign(self)
    }

    /// This NaN with its quiet bit set.
    pub fn quiet(self) -> Self {
        (self.unsigned() | 1 << (self.fraction_bits() - 1)).float()
    }

    /// This value, unless `first` or `second` is a NaN: then the earlier such one.
    pub fn unless_nan(self, first: Self, second: Self) -> Self {
        let nan = first.is_nan().pick(first, second);
        self.unless(nan.is_nan(), nan.quiet())
    }

    /// This number, or for a NaN the infinity of its sign.
    pub fn nan_to_infinity(self) -> Self {
        self.unless(self.is_nan(), self.constant(f64::INFINITY).copysign(self))
    }

    /// The biased exponent field, as an i32.
    pub fn exponent_field(self) -> Self {
        ((self.unsigned() >> self.fraction_bits()).low() & (2 * self.bias() + 1)).signed()
    }

    pub fn reciprocal(self) -> Self {
        self.constant(1) / self
    }

    pub fn minimum(self, other: Self) -> Self {
        self.min(other).unless_nan(self, other)
    }

    pub fn maximum(self, other: Self) -> Self {
        self.max(other).unless_nan(self, other)
    }

    /// The reciprocal, with denormals flushed before and after. A factor of 0 or infinity does
    /// either.
    pub fn flushed_reciprocal(self) -> Self {
        let factor = self
            .constant(1)
            .unless(self.abs().gt(two_to(self.bias() - 1)), 0);
        self.reciprocal() * factor.unless(self.is_tiny(), f64::INFINITY)
    }

    pub fn flushed_exp2(self) -> Self {
        self.exp2().unless(self.lt(1 - self.bias()), 0)
    }

    /// Finite for every finite f16, so that it can saturate.
    pub fn exp2_of_half(self) -> Self {
        self.unless(self.gt(64) & !self.is_infinite(), 64).exp2()
    }

    pub fn flushed_log2(self) -> Self {
        self.log2().unless(self.is_tiny(), f64::NEG_INFINITY)
    }

    /// This times 2 to the power `exponent`, which is that of a normal number.
    fn scaled(self, exponent: Self) -> Self {
        let mut field = exponent + self.bias();
        if self.ty == Type::F64 {
            field = field.to_i64();
        }
        self * (field << self.fraction_bits())
    }

    /// This times 2 to the power `exponent`. Three factors span every exponent that matters, and
    /// the one that scales furthest comes last, so that an earlier product rounds only if the
    /// result is 0 anyway. A branch around the first two would cost more than they do.
    pub fn ldexp(self, exponent: Self) -> Self {
        let step = |rest: Self| rest.clamp(1 - self.bias(), self.bias());
        let last = step(exponent);
        let second = step(exponent - last);
        let steps = [step(exponent - last - second), second, last];
        steps
            .into_iter()
            .filter(|step| step.known() != Some(0))
            .fold(self, Self::scaled)
    }

    /// Whether this is anything but a number of at least 2^`least` and less than 2^`limit` in
    /// magnitude.
    pub fn is_outside(self, least: i64, limit: i64) -> Self {
        let magnitude = self.abs();
        !(magnitude.ge(two_to(least)) & magnitude.lt(two_to(limit)))
    }

    /// The mantissa, from 0.5 to below 1, and the exponent. 0, infinity and NaN give themselves and
    /// 0.
    pub fn frexp(self) -> [Self; 2] {
        /// Scaling by 2 to this power makes any denormal normal.
        const BOOST: i64 = 64;

        let magnitude = self.abs();
        let is_tiny = self.is_tiny();
        let is_finite_nonzero = magnitude.lt(magnitude + magnitude);
        let normal = self.unless(is_tiny, self * two_to(BOOST));

        // The mantissa is the number with the exponent field of 0.5.
        let field_of_half = self.bias() - 1;
        let field_mask = (2 * self.bias() + 1) << self.fraction_bits();
        let mantissa = normal.unsigned() & !field_mask | field_of_half << self.fraction_bits();

        let field = normal.exponent_field();
        let exponent = field
            - field
                .constant(field_of_half)
                .unless(is_tiny, field_of_half + BOOST);
        [
            is_finite_nonzero.pick(mantissa.float(), self),
            is_finite_nonzero.pick(exponent, 0),
        ]
    }

    /// Folds the angle into a quarter turn first, which is exact, so that the zeros are exact too.
    pub fn sine_of_turns(self) -> Self {
        let turn = (self - self.round()).unless(self.eq(0), self);
        let folded = turn.abs().min(self.constant(0.5) - turn.abs());
        (folded.copysign(turn) * TAU).sin()
    }

    pub fn cosine_of_turns(self) -> Self {
        let turn = (self - self.round()).abs();
        turn.eq(0.25).pick(self.constant(0), (turn * TAU).cos())
    }

    /// A 16-bit integer whose range stands for -1 to 1, or 0 to 1.
    pub fn normalised(self, signed: bool) -> Self {
        let (least, scale) = if signed { (-1, 0x7fff) } else { (0, 0xffff) };
        (self.unless(self.is_nan(), 0).clamp(least, 1).to_f64() * scale)
            .round()
            .to_i32()
    }

    /// Whether the float of `width` bits, `fraction` of them its fraction, is in one of `classes`.
    pub fn is_in_class(self, width: i64, fraction: i64, classes: Self) -> Self {
        // The bits of `classes`. Those of the negative classes mirror the positive ones.
        const SIGNALLING_NAN: i64 = 0;
        const QUIET_NAN: i64 = 1;
        const PLUS_ZERO: i64 = 6;
        const PLUS_DENORMAL: i64 = 7;
        const PLUS_NORMAL: i64 = 8;
        const PLUS_INFINITY: i64 = 9;
        const MIRROR: i64 = 11;

        let magnitude_mask = i64::MAX >> (64 - width);
        let least_normal = 1 << fraction;
        let infinity = magnitude_mask >> fraction << fraction;
        let least_quiet_nan = infinity | least_normal >> 1;
        let magnitude = self & magnitude_mask;
        let is_negative = self.ne(magnitude);

        // `classes` is nearly always a constant, and then most of the tests are not needed.
        let agree = |a: Self, b: Self| a.known().is_some() && a.known() == b.known();
        let has = |class: i64| (classes >> class & 1).ne(0);
        let has_signed = |class: i64| {
            let (plus, minus) = (has(class), has(MIRROR - class));
            if agree(plus, minus) {
                plus
            } else {
                is_negative.pick(minus, plus)
            }
        };

        // Each class is a range of magnitudes, so the last one that starts at or below ours
        // decides.
        let ranges = [
            (1, has_signed(PLUS_DENORMAL)),
            (least_normal, has_signed(PLUS_NORMAL)),
            (infinity, has_signed(PLUS_INFINITY)),
            (infinity + 1, has(SIGNALLING_NAN)),
            (least_quiet_nan, has(QUIET_NAN)),
        ];
        let mut answer = has_signed(PLUS_ZERO);
        for (start, is_wanted) in ranges {
            if !agree(is_wanted, answer) {
                answer = magnitude.ge(start).pick(is_wanted, answer);
            }
        }
        answer
    }

    /// The 53 bits of 2/π that step `segment` of reducing this angle needs, scaled into place.
    pub fn segment_of_two_over_pi(self, segment: Self) -> Self {
        const SEGMENT_BITS: i64 = 53;
        /// Above this exponent field, the leading bits of 2/π only add whole turns, and are
        /// skipped.
        const SKIPS_ABOVE: i64 = 1077;
        /// From this exponent field on, the result is scaled up so that it cannot underflow.
        const BOOSTS_FROM: i64 = 1968;
        const BOOST: i64 = 128;

        let word = |index: Self| {
            let mut word = self.constant(0).unsigned();
            for (at, &bits) in TWO_OVER_PI.iter().enumerate() {
                word = word.unless(index.eq(at as i64), bits as i64);
            }
            word
        };

        // The 64 bits from bit `shift` on straddle two words. Shift counts wrap at 64, so the
        // second word moves by 64 - `shift` in two steps.
        let exponent = self.exponent_field();
        let shift = (segment.signed() & 31) * SEGMENT_BITS + (exponent - SKIPS_ABOVE).max(0);
        let bits = word(shift >> 6) << shift | word((shift >> 6) + 1) >> 1 >> !shift;

        let scale = -shift - SEGMENT_BITS;
        let integer = (bits >> (64 - SEGMENT_BITS)).to_f64();
        integer.ldexp(scale.unless(exponent.ge(BOOSTS_FROM), scale + BOOST))
    }
}
