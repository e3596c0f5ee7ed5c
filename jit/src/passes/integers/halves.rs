//! Names the 32-bit halves of 64-bit values, whether or not an instruction makes them, and
//! recognises shifts among them.

use crate::analysis::index::{Def, Index};
use wavejit_ir::{Op, Type::*, Value};

/// The bits in a half.
pub const HALF: u32 = 32;

/// Some 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Half {
    Const(u32),
    /// A 32-bit value that is not a constant or taken from a wider one.
    Word(Value),
    /// The low half of a 64-bit value.
    Low(Value),
    /// The high half of a 64-bit value.
    High(Value),
}

/// A shift by a constant from 1 to 31.
#[derive(Clone, Copy)]
pub enum Shift {
    Left(Half, u32),
    Right(Half, u32),
    /// To the right, with copies of the sign.
    Signed(Half, u32),
    /// `low` to the right, with bits of `high` coming in.
    Funnel {
        high: Half,
        low: Half,
        count: u32,
    },
}

impl Half {
    /// The bits of a 32-bit value.
    pub fn of(index: &Index, word: Value) -> Self {
        match index.def(word) {
            Def::Const(bits) => Self::Const(bits as u32),
            Def::Pure(Op::ToU32, U64, [whole, ..]) => Self::low(index, whole),
            Def::Pure(Op::High, _, [whole, ..]) => Self::high(index, whole),
            _ => Self::Word(word),
        }
    }

    pub fn low(index: &Index, whole: Value) -> Self {
        match index.def(whole) {
            Def::Const(bits) => Self::Const(bits as u32),
            Def::Pure(Op::Pack | Op::ToU64, U32 | I32, [low, ..]) => Self::of(index, low),
            _ => Self::Low(whole),
        }
    }

    pub fn high(index: &Index, whole: Value) -> Self {
        match index.def(whole) {
            Def::Const(bits) => Self::Const((bits >> HALF) as u32),
            Def::Pure(Op::Pack, _, [_, high, _]) => Self::of(index, high),
            Def::Pure(Op::ToU64, U32, _) => Self::Const(0),
            _ => Self::High(whole),
        }
    }

    /// The value that has these bits in it.
    pub fn source(self) -> Option<Value> {
        match self {
            Self::Const(_) => None,
            Self::Word(value) | Self::Low(value) | Self::High(value) => Some(value),
        }
    }

    /// How a word is made.
    pub fn def(self, index: &Index) -> Def {
        match self {
            Self::Word(word) => index.def(word),
            _ => Def::Opaque,
        }
    }

    /// The two operands, if `op` makes this word.
    pub fn operands(self, index: &Index, op: Op) -> Option<[Self; 2]> {
        match self.def(index) {
            Def::Pure(own, U32, [a, b, _]) if own == op => {
                Some([Self::of(index, a), Self::of(index, b)])
            }
            _ => None,
        }
    }

    /// The shift that gives these bits, in one instruction or as the `or` of two.
    pub fn as_shift(self, index: &Index) -> Option<Shift> {
        let Some([a, b]) = self.operands(index, Op::Or) else {
            return self.as_one_shift(index);
        };
        match (a.as_one_shift(index)?, b.as_one_shift(index)?) {
            (Shift::Left(high, left), Shift::Right(low, count))
            | (Shift::Right(low, count), Shift::Left(high, left))
                if left + count == HALF =>
            {
                Some(Shift::Funnel { high, low, count })
            }
            _ => None,
        }
    }

    fn as_one_shift(self, index: &Index) -> Option<Shift> {
        let Def::Pure(op, ty, [a, b, c]) = index.def(self.source()?) else {
            return None;
        };
        let count = match op {
            Op::Shl | Op::Shr => index.constant(b)?,
            Op::Funnel if ty.bits() == HALF => index.constant(c)?,
            _ => return None,
        };
        let whole_count = count as u32 % ty.bits();
        let count = whole_count % HALF;
        if count == 0 {
            return None;
        }

        let right = if ty.is_signed() {
            Shift::Signed
        } else {
            Shift::Right
        };
        let across = |count| Shift::Funnel {
            high: Self::high(index, a),
            low: Self::low(index, a),
            count,
        };
        let crosses_a_half = whole_count > HALF;

        Some(match (self, op, crosses_a_half) {
            (Self::Word(_), Op::Shl, _) => Shift::Left(Self::of(index, a), count),
            (Self::Word(_), Op::Shr, _) => right(Self::of(index, a), count),
            (Self::Word(_), ..) => Shift::Funnel {
                high: Self::of(index, a),
                low: Self::of(index, b),
                count,
            },
            (Self::Low(_), Op::Shl, false) | (Self::High(_), Op::Shl, true) => {
                Shift::Left(Self::low(index, a), count)
            }
            (Self::High(_), Op::Shr, false) | (Self::Low(_), Op::Shr, true) => {
                right(Self::high(index, a), count)
            }
            (Self::High(_), Op::Shl, false) => across(HALF - count),
            (Self::Low(_), Op::Shr, false) => across(count),
            _ => return None,
        })
    }
}
