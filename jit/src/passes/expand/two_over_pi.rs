//! Expands the look-up of 2/π's bits, where its result is used.
//!
//! To AMD's compilers the look-up is one instruction, so they move it out of the branch for large
//! angles, which is the only code that needs it and hardly ever runs. Here it is a hundred
//! operations, so it moves back. That is right because it is pure, and its operands are visible
//! wherever it is.

use super::compound::{exponent_field, ldexp};
use crate::analysis::index::padded;
use crate::passes::rewrite::{Rewriter, bare_break};
use crate::passes::simplifier::{Key, Simplifier};
use rustc_hash::FxHashSet;
use wavejit_ir::math::two_over_pi::*;
use wavejit_ir::{Exit, InstKind, Kernel, Op, Region, Type::*, Value};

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

/// Segment `number` for `angle`.
///
/// Only for angles from 2⁵⁵ on does it depend on the angle. The number is nearly always a constant,
/// and then the segment of every other angle is too.
pub fn segment(rewriter: &mut Rewriter, angle: Value, number: Value) -> Value {
    // Each use asks again.
    let key = Key::Pure(Op::TwoOverPi, F64, padded(&[angle, number]));
    if let Some(known) = rewriter.out.recall(key) {
        return known;
    }

    let field = exponent_field(&mut rewriter.out, F64, angle);
    if rewriter.out.bits(number).is_none() {
        return for_exponent(&mut rewriter.out, field, number);
    }

    let label = rewriter.new_label();
    let out = &mut rewriter.out;
    let greatest_usual = out.constant(U32, SKIPS_ABOVE);
    let usual = for_exponent(out, greatest_usual, number);
    let is_huge = out.op(Op::Lt, U32, &[greatest_usual, field]);

    let enclosing = out.enter();
    let huge = for_exponent(out, field, number);
    let branch = InstKind::If {
        label,
        cond: is_huge,
        then: out.leave(enclosing, Exit::Break(label, vec![huge])),
        otherwise: bare_break(label, vec![usual]),
    };
    let result = out.new_unknown(F64);
    out.push(branch, &[result]);
    out.remember(key, result);
    result
}

/// The segment for an angle with this exponent field. It follows `math::two_over_pi::segment`.
fn for_exponent(out: &mut Simplifier, field: Value, number: Value) -> Value {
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
