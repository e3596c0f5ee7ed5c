//! Integer functions that instructions have and the IR has not.

use super::expr::Expr;

impl Expr<'_> {
    /// As `ctz` in 32 bits, with all ones for 0.
    pub fn lowest_one(self) -> Self {
        self.ctz().low().unless(self.eq(0), -1)
    }

    /// As `clz` in 32 bits, with all ones for 0.
    pub fn leading_zeros(self) -> Self {
        self.clz().low().unless(self.eq(0), -1)
    }

    pub fn leading_signs(self) -> Self {
        (self ^ self >> (self.bits() - 1)).leading_zeros()
    }

    /// `width` bits from `offset` up, extended as the type says. Both are below the type's width.
    pub fn field(self, offset: Self, width: Self) -> Self {
        let shifted = if offset.known() == Some(0) {
            self
        } else {
            self >> offset
        };
        if self.ty.is_signed() {
            let spare = width.constant(self.bits()) - width;
            (shifted << spare >> spare).unless(width.eq(0), 0)
        } else {
            shifted & ((self.constant(1) << width) - 1)
        }
    }

    /// Element `index` of those of `bits` bits that a dword holds.
    pub fn element(self, bits: i64, index: i64) -> Self {
        self.field(self.ir.u32((bits * index) as u32), self.ir.u32(bits as u32))
    }

    pub fn low24(self) -> Self {
        self.element(24, 0)
    }

    /// The low or the high 16 bits of an unsigned dword.
    pub fn half(self, is_high: bool) -> Self {
        if is_high { self >> 16 } else { self & 0xffff }
    }

    /// The low halves of this and `high`, in one dword.
    pub fn join_halves(self, high: Self) -> Self {
        self.unsigned() & 0xffff | high << 16
    }

    /// This dword with the low half of `half` in place of one of its own.
    pub fn with_half(self, half: Self, high: bool) -> Self {
        if high {
            self.join_halves(half)
        } else {
            self & 0xffff_0000 | half & 0xffff
        }
    }

    /// The bitwise or of `count` parts.
    pub fn gather(self, count: i64, part: impl Fn(Self, i64) -> Self) -> Self {
        (1..count).fold(part(self, 0), |all, index| all | part(self, index))
    }

    /// The sum of a function of the matching elements of two dwords.
    pub fn sum_pairs(self, other: Self, bits: i64, term: impl Fn(Self, Self) -> Self) -> Self {
        let term = |index| term(self.element(bits, index), other.element(bits, index));
        (1..32 / bits).fold(term(0), |sum, index| sum + term(index))
    }

    pub fn distance(self, other: Self) -> Self {
        self.max(other) - self.min(other)
    }

    pub fn clamp(self, least: i64, greatest: i64) -> Self {
        self.max(least).min(greatest)
    }

    /// Bit 4n says whether any of bits 4n to 4n + 3 is set.
    pub fn any_in_quads(self) -> Self {
        let pairs = self | self >> 1;
        (pairs | pairs >> 2) & 0x1111_1111_1111_1111
    }

    /// One byte of `v_perm_b32`, from this dword above `low`.
    pub fn permuted_byte(self, low: Self, selector: Self) -> Self {
        // Selectors 0 to 7 take a byte, 8 to 11 spread the sign of an odd byte, 12 gives 0, and the
        // rest give all ones.
        let byte = || (selector & 4).ne(0).pick(self, low) >> ((selector & 3) << 3) & 0xff;
        let sign =
            || ((selector & 2).ne(0).pick(self, low) >> (((selector & 1) << 4) + 15) & 1) * 0xff;
        let fixed = || selector.eq(12).pick(self.constant(0), 0xff);
        selector
            .lt(8)
            .choose(byte, || selector.lt(12).choose(sign, fixed))
    }
}
