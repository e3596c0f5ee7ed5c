//! Finds the floats that are never denormal, and so need no flush.
//!
//! In a kernel that flushes denormals, every instruction flushes its operands and its result. Most
//! operands are other instructions' results, if only by way of a loop or a branch.

use crate::analysis::index::{Def, Index};
use crate::passes::expand::compound::{bias, power_of_two};
use rustc_hash::FxHashSet;
use wavejit_ir::{Op, Type, Value};

/// How many operations back the search looks.
const MAX_DEPTH: u32 = 4;

/// Assumptions about phis that have not settled after this many sweeps are given up.
const MAX_SWEEPS: usize = 8;

pub struct Denormals<'a> {
    pub ty: Type,
    pub def: &'a dyn Fn(Value) -> Def,
    /// The phis that are known never to be denormal.
    pub phis: FxHashSet<Value>,
}

/// What a test for underflow is of.
enum Tested {
    Product,
    Sum { addend: Value },
}

impl Denormals<'_> {
    /// Proves it of phis by induction: assumes it of all, and drops those that a jump contradicts.
    pub fn look_through_phis(&mut self, index: &Index) {
        self.phis = index.phis.iter().copied().collect();
        for _ in 0..MAX_SWEEPS {
            let assumed = self.phis.len();
            for &phi in &index.phis {
                if self.phis.contains(&phi) && !index.incoming(phi).all(|arg| self.never(arg)) {
                    self.phis.remove(&phi);
                }
            }
            if self.phis.len() == assumed {
                return;
            }
        }
        self.phis.clear();
    }

    /// Whether `value` is never denormal.
    pub fn never(&self, value: Value) -> bool {
        self.never_within(value, MAX_DEPTH)
    }

    fn never_within(&self, value: Value, depth: u32) -> bool {
        let ty = self.ty;
        let holds_for = |operand| depth > 0 && self.never_within(operand, depth - 1);
        let (op, own_type, [a, b, c]) = match (self.def)(value) {
            Def::Const(bits) => return Op::Flush.eval(ty, [bits; 3]) == bits,
            Def::Pure(op, own_type, args) => (op, own_type, args),
            _ => return self.phis.contains(&value),
        };

        match op {
            Op::Flush | Op::FlushedRcp | Op::FlushedExp2 | Op::FlushedLog2 => true,
            Op::Mantissa | Op::Sqrt | Op::FromF16 | Op::ToF64 => true,
            Op::Floor | Op::Ceil | Op::Trunc | Op::Round => true,
            Op::ToF32 => !own_type.is_float(),
            Op::Select => {
                let keeps_only_normal = || match self.tested_for_underflow(a, c) {
                    Some(Tested::Product) => true,
                    Some(Tested::Sum { addend }) => holds_for(addend),
                    None => false,
                };
                holds_for(b) && (keeps_only_normal() || holds_for(c))
            }
            Op::And => self.bits(b) == Some(ty.float_bits(-0.0)),
            Op::Neg | Op::Abs | Op::CopySign if own_type == ty => holds_for(a),
            Op::Min | Op::Max if own_type == ty => holds_for(a) && holds_for(b),
            // An operand of a division is scaled down only if it is large.
            Op::DivScale => (a == b || a == c) && holds_for(a),
            _ => false,
        }
    }

    /// Recognises `test` as the lifter's test for an underflow of `result`, which works out twice
    /// the result from doubled operands.
    ///
    /// It holds whenever `result` is denormal, unless doubling an operand overflows. A term of that
    /// size has no digits as low as the denormals, so the result is then denormal only if the addend
    /// is.
    fn tested_for_underflow(&self, test: Value, result: Value) -> Option<Tested> {
        let ty = self.ty;
        let [magnitude, bound, _] = self.made_by(test, Op::Lt)?;
        let [doubled, ..] = self.made_by(magnitude, Op::Abs)?;
        let Def::Pure(op @ (Op::Mul | Op::Fma), own_type, [a, b, c]) = (self.def)(result) else {
            return None;
        };
        let [x, y, z] = self.made_by(doubled, op)?;

        let doubles_product = (self.is_twice(x, a) && y == b) || (x == a && self.is_twice(y, b));
        let has_bound = self.bits(bound) == Some(power_of_two(ty, 2 - bias(ty)));
        if own_type != ty || !has_bound || !doubles_product {
            return None;
        }
        match op {
            Op::Mul => Some(Tested::Product),
            _ => self.is_twice(z, c).then_some(Tested::Sum { addend: c }),
        }
    }

    fn is_twice(&self, twice: Value, once: Value) -> bool {
        if let Some(bits) = self.bits(once) {
            return self.bits(twice) == Some(Op::Add.eval(self.ty, [bits; 3]));
        }
        // The rules turn `-x + -x` into `-x - x`.
        match self.made_by(once, Op::Neg) {
            Some([x, ..]) => self.made_by(twice, Op::Sub) == Some([once, x, once]),
            None => self.made_by(twice, Op::Add) == Some([once; 3]),
        }
    }

    fn bits(&self, value: Value) -> Option<u64> {
        match (self.def)(value) {
            Def::Const(bits) => Some(bits),
            _ => None,
        }
    }

    fn made_by(&self, value: Value, op: Op) -> Option<[Value; 3]> {
        match (self.def)(value) {
            Def::Pure(actual, ty, args) if (actual, ty) == (op, self.ty) => Some(args),
            _ => None,
        }
    }
}
