//! Turns arithmetic on ballots back into per-lane booleans, and folds other operations across
//! lanes.
//!
//! Machine code keeps its conditions as integers with a bit for each lane, and combines them with
//! scalar instructions.
//!
//! ```text
//! both = (ballot a) & (ballot b)
//! on = inverse_ballot both              on = a and b
//! ```
//!
//! Bitwise operations act on each lane's bit alone, so taking that bit can move back through them
//! to the ballots.

use crate::analysis::index::Def;
use crate::options::{Optimisation, Switches};
use crate::passes::expand;
use crate::passes::simplifier::{Key, Simplifier};
use crate::variant::Variant;
use wavejit_ir::{Op, Type, Type::*, Value, WaveOp};

pub fn simplify_wave(out: &mut Simplifier, op: WaveOp, ty: Type, args: &[Value]) -> Option<Value> {
    let may_fold = out.switches.allows(Optimisation::Simplify);
    let constant = out.bits(args[0]).filter(|_| may_fold);

    match (op, constant) {
        (WaveOp::InverseBallot, _) if has_bit_per_lane(U64, out.variant, out.switches) => {
            Some(lane_bit(out, args[0]))
        }
        // No instruction runs without an active lane.
        (WaveOp::Any | WaveOp::All | WaveOp::ReadFirst, Some(_)) => Some(args[0]),
        (WaveOp::Ballot, Some(0)) => Some(out.constant(U64, 0)),
        (WaveOp::Shuffle, _) if out.bits(args[1]).is_some() => {
            Some(out.wave_as_it_is(WaveOp::ReadLane, ty, args))
        }
        (WaveOp::ReadLane, _) if may_fold && is_first_active_lane(out, args[1]) => {
            Some(out.wave(WaveOp::ReadFirst, ty, &args[..1]))
        }
        _ => None,
    }
}

/// Whether `lane` is the lowest bit of a mask of all the active lanes.
fn is_first_active_lane(out: &Simplifier, lane: Value) -> bool {
    let Def::Pure(Op::Ctz, ty, [mask, ..]) = out.def(lane) else {
        return false;
    };
    let ballot = out
        .made_by(mask, Op::ToU32, U64)
        .map_or(mask, |[wide, ..]| wide);
    let Def::Wave(WaveOp::Ballot, flag) = out.def(ballot) else {
        return false;
    };
    out.variant.wave_size <= ty.bits() && out.bits(flag) == Some(1) && out.is_fresh(ballot)
}

/// Whether integers of this type are followed as masks.
pub fn has_bit_per_lane(ty: Type, variant: &Variant, switches: &Switches) -> bool {
    variant.wave_size <= ty.bits() && switches.allows(Optimisation::Masks)
}

/// Each lane's own bit of `mask`, whose type [`has_bit_per_lane`].
pub fn lane_bit(out: &mut Simplifier, mask: Value) -> Value {
    let key = Key::LaneBit(mask);
    let known = out.switches.attempt(Optimisation::Masks, || {
        out.recall(key)
            .or_else(|| out.nested(|out| lane_bit_from_parts(out, mask)))
    });

    let bit = known.unwrap_or_else(|| {
        let wide = out.op(Op::ToU64, out.type_of(mask).unsigned(), &[mask]);
        out.wave_as_it_is(WaveOp::InverseBallot, U64, &[wide])
    });
    out.remember(key, bit);
    bit
}

fn lane_bit_from_parts(out: &mut Simplifier, mask: Value) -> Option<Value> {
    let all_lanes = u64::MAX >> (u64::BITS - out.variant.wave_size);
    match out.def(mask) {
        Def::Const(bits) if bits & all_lanes == 0 => Some(out.constant(Bool, 0)),
        Def::Const(bits) if bits & all_lanes == all_lanes => Some(out.constant(Bool, 1)),
        // A lane that can see a ballot was active in it.
        Def::Wave(WaveOp::Ballot, flag) => Some(flag),
        Def::Pure(Op::ToU32 | Op::ToU64, ty, [a, ..])
            if ty.is_int() && has_bit_per_lane(U32, out.variant, out.switches) =>
        {
            Some(lane_bit(out, a))
        }
        Def::Pure(op @ (Op::And | Op::Or | Op::Xor | Op::Not), _, [a, b, _]) => {
            let bits = [lane_bit(out, a), lane_bit(out, b)];
            Some(out.op(op, Bool, &bits[..op.info().operands.len()]))
        }
        Def::Pure(Op::Select, _, [cond, a, b]) => {
            let choice = [cond, lane_bit(out, a), lane_bit(out, b)];
            Some(expand::select(out, Bool, choice))
        }
        _ => None,
    }
}
