//! Rules between 64-bit integers and their halves: narrowing what fits in 32 bits, and rejoining what machine
//! code computes in two registers.

use super::graph::Graph;
use crate::analysis::index::Def;
use crate::analysis::range::ValueRange;
use wavejit_ir::{Cell, Op, Type, Type::*, Value};

const LOW: u64 = u32::MAX as u64;

impl Graph<'_> {
    fn low(&mut self, value: Value) -> Value {
        self.op(Op::ToU32, U64, &[value])
    }

    /// The low halves of two values, if one kind of extension gives both values back.
    pub fn narrow_pair(&mut self, a: Value, b: Value) -> Option<(Type, [Value; 2])> {
        let fits = |value, ty: Type| {
            self.made_by(value, Op::ToU64, ty).is_some()
                || self.range(value).max <= ty.int_range().1 as u64
                || self
                    .bits(value)
                    .is_some_and(|bits| ty.int_value(bits & LOW) as u64 == bits)
        };
        let ty = [U32, I32]
            .into_iter()
            .find(|&ty| fits(a, ty) && fits(b, ty))?;
        Some((ty, [self.low(a), self.low(b)]))
    }

    /// `op(args)` with less 64-bit work.
    pub fn narrow(
        &mut self,
        op: Op,
        ty: Type,
        args @ [a, b, _]: [Value; 3],
        facts: ValueRange,
    ) -> Option<Value> {
        if ty.bits() != 64 {
            return match self.def(a) {
                Def::Pure(Op::ToU32, Bool, [flag, ..]) if op == Op::ToU64 => {
                    Some(self.op(op, Bool, &[flag]))
                }
                _ => None,
            };
        }
        match op {
            Op::ToU32 => match self.def(a) {
                Def::Pure(Op::ToU64, source, [x, ..]) if !source.is_float() => {
                    Some(self.op(Op::ToU32, source, &[x]))
                }
                Def::Pure(Op::Pack, _, [low, ..]) => Some(low),
                Def::Pure(op, U64, args) => self.low_half_of(op, args),
                _ => None,
            },
            Op::High => match self.def(a) {
                Def::Pure(Op::Pack, _, [_, high, _]) => Some(high),
                Def::Pure(Op::ToU64, I32, [x, ..]) => Some(self.op_with(Op::Shr, I32, x, 31)),
                _ => None,
            },
            Op::Eq | Op::Ne | Op::Lt | Op::Le => {
                let (source, halves) = self.narrow_pair(a, b)?;
                Some(self.op(op, if ty.is_signed() { source } else { U32 }, &halves))
            }
            Op::ToF32 | Op::ToF64 if self.range(a).max <= LOW => {
                let low = self.low(a);
                Some(self.op(op, U32, &[low]))
            }
            // Compilers extend and scale an index by shifting it down from the high half.
            Op::Shr if let Some([zero, x, _]) = self.made_by(a, Op::Pack, U32) => {
                let count = self
                    .bits(b)
                    .filter(|&count| count <= 32 && self.bits(zero) == Some(0))?;
                let wide = self.op(Op::ToU64, if ty.is_signed() { I32 } else { U32 }, &[x]);
                Some(self.op_with(Op::Shl, U64, wide, 32 - count))
            }
            Op::And if facts.max > LOW => {
                let (x, count) = self
                    .made_with_constant(a, Op::Shl, U64)
                    .filter(|&(_, count)| count < 32)?;
                self.bits(b).filter(|mask| mask >> count == LOW)?;
                let low = self.low(x);
                let wide = self.op(Op::ToU64, U32, &[low]);
                Some(self.op_with(Op::Shl, U64, wide, count))
            }
            _ if ty == U64 && facts.max <= LOW => {
                let low = self.low_half_of(op, args)?;
                Some(self.op(Op::ToU64, U32, &[low]))
            }
            _ => None,
        }
    }

    /// The low half of a 64-bit operation, if the low halves of its operands decide it.
    fn low_half_of(&mut self, op: Op, [a, b, _]: [Value; 3]) -> Option<Value> {
        let args = match op {
            Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => [self.low(a), self.low(b)],
            Op::Shl if self.bits(b)? < 32 => [self.low(a), b],
            Op::Shr if self.bits(b)? < 32 && self.range(a).max <= LOW => [self.low(a), b],
            _ => return None,
        };
        Some(self.op(op, U32, &args))
    }

    /// The one value that has these halves, if it is already there or is a plain extension.
    fn whole(&mut self, low: Value, high: Value) -> Option<Value> {
        match (self.def(low), self.def(high)) {
            (_, Def::Const(0)) => Some(self.op(Op::ToU64, U32, &[low])),
            (Def::Const(low), Def::Const(high)) => Some(self.constant(U64, low | high << 32)),
            (Def::Kernarg(first), Def::Kernarg(second)) if second == first + 4 => {
                Some(self.kernarg(Cell::U64, first))
            }
            (_, Def::Pure(Op::High, _, [whole, ..])) => (self.low(whole) == low).then_some(whole),
            (_, Def::Pure(Op::Shr, I32, [x, count, _]))
                if x == low && self.bits(count) == Some(31) =>
            {
                Some(self.op(Op::ToU64, I32, &[low]))
            }
            (_, Def::Pure(Op::And, _, [inner, mask, _])) => {
                let mask = self.bits(mask)?;
                let whole = self
                    .made_by(inner, Op::High, U64)
                    .and_then(|_| self.whole(low, inner))?;
                Some(self.op_with(Op::And, U64, whole, mask << 32 | LOW))
            }
            _ => None,
        }
    }

    /// `pack(low, high)` as one 64-bit operation.
    pub fn rejoin(&mut self, low: Value, high: Value) -> Option<Value> {
        if let Some(whole) = self.whole(low, high) {
            return Some(whole);
        }
        if let (
            Def::Pure(Op::Select, _, [mask, new_low, old_low]),
            Def::Pure(Op::Select, _, [other, new_high, old_high]),
        ) = (self.def(low), self.def(high))
            && mask == other
            && let Some(new) = self
                .whole(new_low, new_high)
                .filter(|&new| self.range(new).max > LOW)
        {
            let old = self.op(Op::Pack, U32, &[old_low, old_high]);
            return Some(self.op(Op::Select, U64, &[mask, new, old]));
        }
        // A sum `low = a + b` carries exactly when it is below a, whatever a is.
        let addend_of = |carry| {
            let [flag, ..] = self.made_by(carry, Op::ToU32, Bool)?;
            self.made_by(flag, Op::Lt, U32)
                .filter(|args| args[0] == low)
                .map(|args| args[1])
        };
        let (a, rest) = match self.made_by(high, Op::Add, U32) {
            Some([x, y, _]) => addend_of(y)
                .zip(Some(Some(x)))
                .or_else(|| addend_of(x).zip(Some(Some(y))))?,
            None => (addend_of(high)?, None),
        };
        let zero = self.constant(U32, 0);
        let b = self.op(Op::Sub, U32, &[low, a]);
        let rest = rest.unwrap_or(zero);
        // Any way of sharing out the high half is right; the best is one that gives known values back.
        let split = self
            .made_by(rest, Op::Add, U32)
            .map(|[c, d, _]| [(c, d), (d, c)]);
        let ways = split
            .into_iter()
            .flatten()
            .chain([(rest, zero), (zero, rest)]);
        let (c, d) =
            ways.min_by_key(|&(c, d)| self.packing_cost(a, c) + self.packing_cost(b, d))?;
        let terms = [
            self.op(Op::Pack, U32, &[a, c]),
            self.op(Op::Pack, U32, &[b, d]),
        ];
        Some(self.op(Op::Add, U64, &terms))
    }

    fn packing_cost(&mut self, low: Value, high: Value) -> u32 {
        match (self.bits(low), self.bits(high)) {
            (None, Some(0)) => 2,
            _ if self.whole(low, high).is_some() => 0,
            (None, None) => 3,
            _ => 5,
        }
    }
}
