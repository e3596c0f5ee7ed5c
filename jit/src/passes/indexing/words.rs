//! Values as the 32-bit words that they were in the GPU's registers.
//!
//! Other passes join two registers into one 64-bit value wherever something uses them as a pair. A
//! [`Word`] has one name however it is reached: `to_u32 (pack a, b)` is the word of `a`.

use crate::analysis::index::{Def, Index};
use wavejit_ir::{Kernel, Op, Type, Value};

/// A 32-bit value, or half of a 64-bit one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word {
    pub value: Value,
    pub is_high: bool,
    /// The bits of it that are meant; the others are zeros.
    pub mask: u32,
}

impl Word {
    fn whole(value: Value, is_high: bool) -> Self {
        let mask = u32::MAX;
        Self {
            value,
            is_high,
            mask,
        }
    }

    pub fn with_mask(self, mask: u32) -> Self {
        Self { mask, ..self }
    }
}

/// The words that a value of type `ty` defines. A boolean has none.
pub fn defined_by(value: Value, ty: Type) -> impl Iterator<Item = Word> {
    let halves = [false, true].into_iter().take(ty.bits() as usize / 32);
    halves.map(move |is_high| Word::whole(value, is_high))
}

/// A word that is `yes` where `cond` holds, and `no` elsewhere.
#[derive(Clone, Copy)]
pub struct Select {
    pub cond: Value,
    pub yes: Word,
    pub no: Word,
}

#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub kernel: &'a Kernel,
    pub index: &'a Index,
}

impl Words<'_> {
    /// The low or the high word of a value, by the name of what first made it.
    pub fn of(&self, value: Value, is_high: bool) -> Word {
        match self.index.def(value) {
            Def::Pure(Op::Pack, _, [_, high, _]) if is_high => self.of(high, false),
            Def::Pure(Op::Pack, _, [low, ..]) => self.of(low, false),
            Def::Pure(Op::ToU32, Type::U64, [pair, ..]) => self.of(pair, false),
            Def::Pure(Op::High, _, [pair, ..]) => self.of(pair, true),
            _ => Word::whole(value, is_high),
        }
    }

    pub fn select(&self, word: Word) -> Option<Select> {
        let Def::Pure(Op::Select, _, [cond, yes, no]) = self.index.def(word.value) else {
            return None;
        };
        Some(Select {
            cond,
            yes: self.of(yes, word.is_high),
            no: self.of(no, word.is_high),
        })
    }

    /// The words of some phis, each with its phi's position among them.
    pub fn of_phis(&self, phis: &[Value]) -> impl Iterator<Item = (usize, Word)> {
        phis.iter().enumerate().flat_map(|(position, &phi)| {
            defined_by(phi, self.kernel.type_of(phi)).map(move |word| (position, word))
        })
    }
}
