//! Float functions that instructions have and the IR has not. Each works on f32 and on f64.

use super::expr::Expr;
use std::f64::consts::TAU;
use wavejit_ir::Type;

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

    /// Finite for every finite f16, so that it can saturate.
    pub fn exp2_of_half(self) -> Self {
        self.unless(self.gt(64) & !self.is_infinite(), 64).exp2()
    }

    /// The mantissa and the exponent.
    pub fn frexp(self) -> [Self; 2] {
        [self.mantissa(), self.exponent()]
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

        let has = |class: i64| (classes >> class & 1).ne(0);
        let has_by_sign = |class: i64| [has(class), has(MIRROR - class)];
        let is_wanted = |[plus, minus]: [Self; 2]| {
            (plus ^ minus).choose(|| is_negative.pick(minus, plus), || plus)
        };

        // Comparing floats is far cheaper than comparing 64-bit integers.
        let reaches = |start: i64| {
            if width != self.bits() || start == least_quiet_nan {
                magnitude.ge(start)
            } else if start > infinity {
                self.float().is_nan()
            } else if start == 1 {
                self.float().ne(0)
            } else {
                !self.float().abs().lt(self.constant(start).float())
            }
        };

        // Each class is a range of magnitudes, so the last one that starts at or below ours
        // decides. `classes` is nearly always a constant, if only in a register, and then the ranges
        // that agree with the one below need no test.
        let ranges = [
            (1, has_by_sign(PLUS_DENORMAL)),
            (least_normal, has_by_sign(PLUS_NORMAL)),
            (infinity, has_by_sign(PLUS_INFINITY)),
            (infinity + 1, [has(SIGNALLING_NAN); 2]),
            (least_quiet_nan, [has(QUIET_NAN); 2]),
        ];
        let mut below = has_by_sign(PLUS_ZERO);
        let mut answer = is_wanted(below);
        for (start, own) in ranges {
            let differs = (own[0] ^ own[1]) | (own[0] ^ below[0]) | (own[0] ^ below[1]);
            answer = differs.choose(|| reaches(start).pick(is_wanted(own), answer), || answer);
            below = own;
        }
        answer
    }
}
