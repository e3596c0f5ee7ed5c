//! Expands the compound float operations that the rules have left, into plain ones.
//!
//! ```text
//! y = flush x                           y = select (abs x < least normal), x & sign, x
//! ```
//!
//! This is a pass of its own, after the rounds, since the rules of `rules/library.rs` see a
//! sequence only once `demand` has taken the selects out of it. It has no off switch.

use super::half_floats::{FloatFormat, round_to_half, widen_f16};
use super::two_over_pi;
use crate::analysis::index::{Def, Index, padded};
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use crate::passes::rewrite::{Next, Rewriter, rewrite};
use crate::passes::rules::denormals::Denormals;
use crate::passes::simplifier::Simplifier;
use crate::passes::{Context, Optimised};
use wavejit_ir::{Inst, InstKind, Op, Type, Type::*, Value, math};

pub(in crate::passes) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &optimised.kernel;
    let is_candidate = |op: Op| op.is_compound_float() || matches!(op, Op::FromF16 | Op::ToF16);
    let (mut has_candidate, mut has_flush) = (false, false);
    kernel.body.each_inst(&mut |inst| {
        if let InstKind::Pure { op, .. } = inst.kind {
            has_candidate |= is_candidate(op);
            has_flush |= op == Op::Flush;
        }
    });
    if !has_candidate {
        return false;
    }

    // Wide vectors have some of these in an instruction or two, but scalars do not.
    let can = context.variant.capabilities;
    let index = Index::of(kernel);
    let shapes = (can.float_scaling || can.f16_conversions)
        .then(|| Shapes::of(kernel, &index, context.variant, context.switches));
    let is_native = |op: Op, result: Value| {
        let exists = match op {
            Op::Ldexp | Op::Mantissa | Op::Exponent => can.float_scaling,
            Op::FromF16 | Op::ToF16 => can.f16_conversions,
            _ => false,
        };
        exists
            && shapes
                .as_ref()
                .is_some_and(|shapes| shapes.is_varying(result))
    };

    // The rules have dropped the needless flushes that they could see, but a phi hides some.
    let mut denormals = Denormals {
        ty: F32,
        def: &|value| index.def(value),
        phis: Default::default(),
    };
    if has_flush {
        denormals.look_through_phis(&index);
    }

    let deferred = two_over_pi::deferrable(kernel);
    let expand = |rewriter: &mut Rewriter, inst: &Inst| {
        let InstKind::Pure { op, ty, args } = &inst.kind else {
            return None;
        };
        let result = inst.results[0];
        if deferred.contains(&result) {
            return Some(Next::FallThrough);
        }

        let operands = padded(args).map(|arg| match rewriter.index.def(arg) {
            Def::Pure(_, _, [angle, number, _]) if deferred.contains(&arg) => {
                let (angle, number) = (rewriter.value(angle), rewriter.value(number));
                two_over_pi::segment(rewriter, angle, number)
            }
            _ => rewriter.value(arg),
        });
        let is_needless = (*op, *ty) == (Op::Flush, F32) && denormals.never(args[0]);
        let value = if is_needless && context.switches.take(Optimisation::Floats) {
            operands[0]
        } else if *op == Op::TwoOverPi {
            two_over_pi::segment(rewriter, operands[0], operands[1])
        } else if is_native(*op, result) {
            rewriter.out.op(*op, *ty, &operands[..args.len()])
        } else {
            expanded(&mut rewriter.out, *op, *ty, operands)
        };
        rewriter.rename(&[result], &[value]);
        Some(Next::FallThrough)
    };
    *optimised = rewrite(kernel, context, &[&expand]).optimised;
    true
}

fn expanded(out: &mut Simplifier, op: Op, ty: Type, args: [Value; 3]) -> Value {
    let [a, b, _] = args;
    match op {
        Op::Ldexp => ldexp(out, ty, a, b),
        Op::Mantissa => mantissa(out, ty, a),
        Op::Exponent => exponent(out, ty, a),
        Op::FromF16 => widen_f16(out, a),
        Op::ToF16 => round_to_half(out, ty, a, FloatFormat::F16),
        Op::Flush => flush(out, ty, a),
        Op::FlushedRcp => flushed_reciprocal(out, a),
        Op::FlushedExp2 => math::flushed_exp2(out, a),
        Op::FlushedLog2 => math::flushed_log2(out, a),
        Op::DivScale | Op::DivIsScaled | Op::DivUnscale | Op::DivFixup => {
            math::division_step(out, op, ty, args)
        }
        _ => out.op(op, ty, &args[..op.info().operands.len()]),
    }
}

pub fn bias(ty: Type) -> i64 {
    if ty == F32 { 127 } else { 1023 }
}

/// The bits of 2 to the power `exponent`, which is that of a normal number.
pub fn power_of_two(ty: Type, exponent: i64) -> u64 {
    ty.float_bits(f64::from_bits(((exponent + bias(F64)) as u64) << 52))
}

/// Where the exponent field starts in the 32 bits that hold it.
fn field_position(ty: Type) -> u64 {
    if ty == F32 { 23 } else { 20 }
}

/// The biased exponent of `x`, as a 32-bit integer.
pub fn exponent_field(out: &mut Simplifier, ty: Type, x: Value) -> Value {
    let word = match ty {
        F32 => x,
        _ => out.op(Op::High, U64, &[x]),
    };
    let shifted = out.op_with(Op::Shr, U32, word, field_position(ty));
    out.op_with(Op::And, U32, shifted, 2 * bias(ty) as u64 + 1)
}

/// The power of two that has this exponent field.
fn from_exponent_field(out: &mut Simplifier, ty: Type, field: Value) -> Value {
    let word = out.op_with(Op::Shl, U32, field, field_position(ty));
    if ty == F32 {
        return word;
    }
    let zero = out.constant(U32, 0);
    out.op(Op::Pack, U32, &[zero, word])
}

fn clamp(out: &mut Simplifier, value: Value, least: i64, greatest: i64) -> Value {
    let raised = out.op_with(Op::Max, I32, value, least as u64);
    out.op_with(Op::Min, I32, raised, greatest as u64)
}

/// Three factors span every exponent that matters. The first two are 1 unless the last scales as
/// far as it can, so an earlier product rounds only if the result is 0 anyway.
pub fn ldexp(out: &mut Simplifier, ty: Type, x: Value, exponent: Value) -> Value {
    let bias = bias(ty);
    let last = clamp(out, exponent, 1 - bias, bias);
    let rest = out.op(Op::Sub, I32, &[exponent, last]);
    let rest = clamp(out, rest, 2 * (1 - bias), 2 * bias);

    let two_fields = out.op_with(Op::Add, U32, rest, 2 * bias as u64);
    let first = out.op_with(Op::Shr, U32, two_fields, 1);
    let second = out.op(Op::Sub, U32, &[two_fields, first]);
    let third = out.op_with(Op::Add, U32, last, bias as u64);

    let mut product = x;
    for field in [first, second, third] {
        let factor = from_exponent_field(out, ty, field);
        product = out.op(Op::Mul, ty, &[product, factor]);
    }
    product
}

/// Scaling by 2 to this power makes any denormal normal.
const BOOST: i64 = 64;

/// What a number's mantissa and its exponent are both made from.
struct Normalised {
    /// The number, boosted if it is tiny.
    value: Value,
    is_tiny: Value,
    is_finite_nonzero: Value,
}

fn normalise(out: &mut Simplifier, ty: Type, x: Value) -> Normalised {
    let magnitude = out.op(Op::Abs, ty, &[x]);
    let is_tiny = out.op_with(Op::Lt, ty, magnitude, power_of_two(ty, 1 - bias(ty)));
    let boosted = out.op_with(Op::Mul, ty, x, power_of_two(ty, BOOST));
    let doubled = out.op(Op::Add, ty, &[magnitude, magnitude]);
    Normalised {
        value: out.op(Op::Select, ty, &[is_tiny, boosted, x]),
        is_tiny,
        is_finite_nonzero: out.op(Op::Lt, ty, &[magnitude, doubled]),
    }
}

/// The mantissa is the number with the exponent field of 0.5.
fn mantissa(out: &mut Simplifier, ty: Type, x: Value) -> Value {
    let normal = normalise(out, ty, x);
    let other_bits = !ty.float_bits(f64::INFINITY);
    let bare = out.op_with(Op::And, ty.unsigned(), normal.value, other_bits);
    let mantissa = out.op_with(Op::Or, ty.unsigned(), bare, ty.float_bits(0.5));
    out.op(Op::Select, ty, &[normal.is_finite_nonzero, mantissa, x])
}

fn exponent(out: &mut Simplifier, ty: Type, x: Value) -> Value {
    let normal = normalise(out, ty, x);
    let field_of_half = bias(ty) - 1;
    let [plain, boosted, zero] =
        [field_of_half, field_of_half + BOOST, 0].map(|n| out.constant(U32, n as u64));

    let field = exponent_field(out, ty, normal.value);
    let excess = out.op(Op::Select, U32, &[normal.is_tiny, boosted, plain]);
    let exponent = out.op(Op::Sub, U32, &[field, excess]);
    out.op(Op::Select, U32, &[normal.is_finite_nonzero, exponent, zero])
}

fn flush(out: &mut Simplifier, ty: Type, x: Value) -> Value {
    let magnitude = out.op(Op::Abs, ty, &[x]);
    let is_tiny = out.op_with(Op::Lt, ty, magnitude, power_of_two(ty, 1 - bias(ty)));
    let zero = out.op_with(Op::And, ty.unsigned(), x, ty.float_bits(-0.0));
    out.op(Op::Select, ty, &[is_tiny, zero, x])
}

/// A numerator of infinity does what flushing the operand would, and one of 0 flushes the result.
fn flushed_reciprocal(out: &mut Simplifier, x: Value) -> Value {
    let [zero, one, infinity] =
        [0.0, 1.0, f64::INFINITY].map(|number| out.constant(F32, F32.float_bits(number)));
    let magnitude = out.op(Op::Abs, F32, &[x]);
    let is_huge = out.op_with(Op::Gt, F32, magnitude, power_of_two(F32, bias(F32) - 1));
    let is_tiny = out.op_with(Op::Lt, F32, magnitude, power_of_two(F32, 1 - bias(F32)));

    let numerator = out.op(Op::Select, F32, &[is_huge, zero, one]);
    let numerator = out.op(Op::Select, F32, &[is_tiny, infinity, numerator]);
    out.op(Op::Div, F32, &[numerator, x])
}
