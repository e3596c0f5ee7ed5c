//! Expands the look-up of 2/π's bits, where its result is used.
//!
//! To AMD's compilers the look-up is one instruction, so they move it out of the branch for large
//! angles, which is the only code that needs it and hardly ever runs. Here it is a hundred
//! operations, so it moves back. That is right because it is pure, and its operands are visible
//! wherever it is.

use super::compound::{exponent_field, ldexp};
use crate::passes::simplifier::Simplifier;
use rustc_hash::FxHashSet;
use wavejit_ir::math::two_over_pi::*;
use wavejit_ir::{InstKind, Kernel, Op, Region, Type::*, Value};

/// The look-ups that only plain pure operations use, and that can therefore wait for those.
pub fn deferrable(kernel: &Kernel) -> FxHashSet<Value> {
    let mut look_ups = FxHashSet::default();
    visit(&kernel.body, &mut look_ups);
    look_ups
}

fn visit(region: &Region, look_ups: &mut FxHashSet<Value>) {
    for inst in &region.insts {
        let op = match inst.kind {
            InstKind::Pure { op, .. } => Some(op),
            _ => None,
        };
        if op.is_none_or(|op| op == Op::TwoOverPi) {
            inst.kind.each_operand(|operand| {
                look_ups.remove(&operand);
            });
        }
        if op == Some(Op::TwoOverPi) {
            look_ups.insert(inst.results[0]);
        }
        for inner in inst.kind.regions() {
            visit(inner, look_ups);
        }
    }
    for carried in region.exit.args() {
        look_ups.remove(carried);
    }
}

/// Segment `number` for `angle`. It follows `math::two_over_pi::segment`.
pub fn segment(out: &mut Simplifier, angle: Value, number: Value) -> Value {
    let field = exponent_field(out, F64, angle);
    let raised = out.op_with(Op::Max, U32, field, SKIPS_ABOVE);
    let skipped = out.op_with(Op::Sub, U32, raised, SKIPS_ABOVE);
    let number = out.op_with(Op::And, U32, number, SEGMENT_MASK);
    let offset = out.op_with(Op::Mul, U32, number, SEGMENT_BITS);
    let start = out.op(Op::Add, U32, &[skipped, offset]);

    // The 64 bits from `start` on straddle two words.
    let index = out.op_with(Op::Shr, U32, start, u64::BITS.ilog2().into());
    let mut words = [out.constant(U64, 0); 2];
    for at in 0..WORDS.len() {
        let is_here = out.op_with(Op::Eq, U32, index, at as u64);
        for (step, word) in words.iter_mut().enumerate() {
            let bits = out.constant(U64, *WORDS.get(at + step).unwrap_or(&0));
            *word = out.op(Op::Select, U64, &[is_here, bits, *word]);
        }
    }

    // Shift counts wrap at 64, so the second word moves by 64 - `start` in two steps.
    let leading = out.op(Op::Shl, U64, &[words[0], start]);
    let halved = out.op_with(Op::Shr, U64, words[1], 1);
    let remaining = out.op(Op::Not, U32, &[start]);
    let trailing = out.op(Op::Shr, U64, &[halved, remaining]);
    let bits = out.op(Op::Or, U64, &[leading, trailing]);
    let integer = out.op_with(Op::Shr, U64, bits, 64 - SEGMENT_BITS);
    let integer = out.op(Op::ToF64, I64, &[integer]);

    let is_boosted = out.op_with(Op::Ge, I32, field, BOOSTS_FROM);
    let [boosted, plain] = [BOOST, 0].map(|n| out.constant(U32, n.wrapping_sub(SEGMENT_BITS)));
    let top = out.op(Op::Select, U32, &[is_boosted, boosted, plain]);
    let scale = out.op(Op::Sub, U32, &[top, start]);
    ldexp(out, F64, integer, scale)
}
