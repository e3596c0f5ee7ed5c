//! Replaces the operations that have no instruction with ones that do. It has no off switch: the
//! emitter knows none of them.
//!
//! ```text
//! select c, p, q    of booleans         (c and p) or (not c and q)
//! to_u8 x                               x & 255
//! exp x                                 its recipe, which is how `ir::math` defines it
//! ```
//!
//! Compound float operations wait until the rules have seen them: see [`compound`].

pub mod compound;
mod half_floats;
mod two_over_pi;

use super::rewrite::{Next, Rewriter, bare_break};
use super::simplifier::Simplifier;
use half_floats::{FloatFormat, round_to_half, widen_f16};
use wavejit_ir::{Access, Cell, Exit, Inst, InstKind, Op, Type, Type::*, Value, math};

pub fn rewrite(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    let is_half = |access: &Access| matches!(access.cell, Cell::F16 | Cell::Bf16);
    let applies = match &inst.kind {
        InstKind::Pure { .. } => true,
        InstKind::Load(access) | InstKind::Store(access, _) => is_half(access),
        _ => false,
    };
    if !applies {
        return None;
    }

    // Memory holds 16-bit floats as their bits.
    let as_bits = |access| Access {
        cell: Cell::U16,
        ..access
    };
    match rewriter.renamed_kind(inst) {
        InstKind::Pure { op, ty, args } => {
            let result = for_any_argument(rewriter, op, ty, &args);
            rewriter.rename(&inst.results, &[result]);
        }
        InstKind::Load(access) => {
            let widen = match access.cell {
                Cell::F16 => Op::FromF16,
                _ => Op::FromBf16,
            };
            let bits = rewriter.out.load(as_bits(access));
            let result = expanded(&mut rewriter.out, widen, U32, &[bits]);
            rewriter.rename(&inst.results, &[result]);
        }
        InstKind::Store(access, value) => {
            let round = match access.cell {
                Cell::F16 => Op::ToF16,
                _ => Op::ToBf16,
            };
            let bits = expanded(&mut rewriter.out, round, F32, &[value]);
            let store = InstKind::Store(as_bits(access), bits);
            rewriter.out.push(store, &[]);
        }
        _ => unreachable!("renaming keeps an instruction's kind"),
    }
    Some(Next::FallThrough)
}

/// As [`expanded`], with a branch for arguments past a recipe's limit: from `f32` to `f64`, and
/// from that to the library function.
fn for_any_argument(rewriter: &mut Rewriter, op: Op, ty: Type, args: &[Value]) -> Value {
    let near = expanded(&mut rewriter.out, op, ty, args);
    if !math::is_approximate(op) {
        return near;
    }
    let Some(limit) = math::recipe_limit(op, ty) else {
        return near;
    };

    let label = rewriter.new_label();
    let out = &mut rewriter.out;
    let magnitude = out.op(Op::Abs, ty, args);
    let is_far = out.op_with(Op::Gt, ty, magnitude, ty.float_bits(limit));

    let enclosing = out.enter();
    let far = if ty == F32 {
        let wide = out.op(Op::ToF64, F32, args);
        let result = for_any_argument(rewriter, op, F64, &[wide]);
        rewriter.out.op(Op::ToF32, F64, &[result])
    } else {
        out.op(op, ty, args)
    };
    let out = &mut rewriter.out;
    let branch = InstKind::If {
        label,
        cond: is_far,
        then: out.leave(enclosing, Exit::Break(label, vec![far])),
        otherwise: bare_break(label, vec![near]),
    };
    let result = out.new_unknown(ty);
    out.push(branch, &[result]);
    result
}

/// `op(args)` in terms of the operations that can be emitted. Sine and cosine are right only within
/// their recipe's limit.
fn expanded(out: &mut Simplifier, op: Op, ty: Type, args: &[Value]) -> Value {
    let a = args[0];
    match op {
        _ if math::is_approximate(op) => math::recipe(out, op, ty, a),
        Op::FromF16 | Op::ToF16 if ty != F64 && out.variant.capabilities.f16_conversions => {
            out.op(op, ty, args)
        }
        Op::Ne if ty == Bool => out.op(Op::Xor, Bool, args),
        Op::Eq if ty == Bool => {
            let differs = out.op(Op::Xor, Bool, args);
            out.op(Op::Not, Bool, &[differs])
        }
        Op::Select => select(out, ty, [a, args[1], args[2]]),
        Op::ToI8 => small_int(out, ty, a, I32, 8),
        Op::ToU8 => small_int(out, ty, a, U32, 8),
        Op::ToI16 => small_int(out, ty, a, I32, 16),
        Op::ToU16 => small_int(out, ty, a, U32, 16),
        Op::FromBf16 => out.op_with(Op::Shl, U32, a, 16),
        Op::FromF16 => widen_f16(out, a),
        Op::ToF16 => round_to_half(out, ty, a, FloatFormat::F16),
        Op::ToBf16 => round_to_half(out, ty, a, FloatFormat::BF16),
        _ => out.op(op, ty, args),
    }
}

/// Lets a recipe build its steps in the new kernel.
impl math::Arithmetic for Simplifier<'_> {
    type Value = Value;

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        Simplifier::constant(self, ty, bits)
    }

    fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        expanded(self, op, ty, args)
    }

    fn has_quick_ldexp(&self) -> bool {
        self.variant.capabilities.float_scaling
    }
}

/// A select of any type. Booleans are chosen by logic, since they may be held as masks.
pub fn select(out: &mut Simplifier, ty: Type, [cond, yes, no]: [Value; 3]) -> Value {
    if ty != Bool {
        return out.op(Op::Select, ty, &[cond, yes, no]);
    }
    if yes == no {
        return yes;
    }

    let inverse = out.op(Op::Not, Bool, &[cond]);
    let if_true = out.op(Op::And, Bool, &[cond, yes]);
    let if_false = out.op(Op::And, Bool, &[inverse, no]);
    out.op(Op::Or, Bool, &[if_true, if_false])
}

/// Converts to an integer of `bits` bits, held in `result`. Floats saturate, and integers wrap.
fn small_int(out: &mut Simplifier, ty: Type, a: Value, result: Type, bits: u64) -> Value {
    let spare = 32 - bits;
    if ty.is_float() {
        let (min, max) = result.int_range();
        let wide = out.op(Op::ToI32, ty, &[a]);
        let raised = out.op_with(Op::Max, I32, wide, (min >> spare) as u64);
        return out.op_with(Op::Min, I32, raised, (max >> spare) as u64);
    }

    let low = out.op(Op::ToU32, ty, &[a]);
    if result == U32 {
        return out.op_with(Op::And, U32, low, (1 << bits) - 1);
    }
    let top = out.op_with(Op::Shl, U32, low, spare);
    out.op_with(Op::Shr, I32, top, spare)
}
