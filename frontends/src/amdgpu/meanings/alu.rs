//! Meanings that are a function of up to three sources, and the three ways of applying one.
//!
//! Each gives what the destination is to hold without writing it, since the other half of a
//! dual-issue pair may still have to read the old value.

use crate::amdgpu::instruction::{Ty, V0};
use crate::amdgpu::wave::{Expr, Step};
use std::array::from_fn;
use wavejit_ir::Type;

pub type Compute = for<'a> fn(&Step<'a>, [Expr<'a>; 3]) -> Expr<'a>;

pub struct Alu {
    pub sources: [Ty; 3],
    pub result: Ty,
    compute: Compute,
}

impl Alu {
    pub const fn new(types: &[Ty], result: Ty, compute: Compute) -> Self {
        let mut sources = [Ty::No; 3];
        let (present, _) = sources.split_at_mut(types.len());
        present.copy_from_slice(types);

        Self {
            sources,
            result,
            compute,
        }
    }

    /// Applies the function once.
    pub fn value<'a>(&self, s: &Step<'a>) -> Expr<'a> {
        let value = (self.compute)(s, from_fn(|index| s.source(index)));
        if value.ty == Type::Bool {
            return value;
        }

        s.placed(s.finish(value, self.result))
    }

    /// As [`Alu::value`], for a vector instruction whose destination is an SGPR.
    pub fn scalar_value<'a>(&self, s: &Step<'a>) -> Expr<'a> {
        // The result must be the same in all lanes. The instructions that give a `U32` read one
        // lane; the float functions have none to choose, so their source must be scalar.
        if self.result != Ty::U32 && s.instruction.src[0] >= V0 {
            s.wave.refuse("cannot read a VGPR");
        }
        self.value(s)
    }

    /// Applies the function to the low halves and to the high halves.
    pub fn packed_value<'a>(&self, s: &Step<'a>) -> Expr<'a> {
        let [low, high] = [false, true].map(|is_high| {
            let sources = from_fn(|index| s.packed(index, self.sources[index], is_high));
            s.finish((self.compute)(s, sources), self.result)
        });
        if self.result == Ty::Singles {
            low.unsigned().pack(high.unsigned())
        } else {
            low.join_halves(high)
        }
    }
}
