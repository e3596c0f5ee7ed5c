//! Rejoins the 64-bit values that machine code computes in two registers, above all its addresses.
//!
//! ```text
//! low = a_low + b_low
//! carry = to_u32 (low < a_low)
//! high = (a_high + b_high) + carry
//! sum = pack low, high                  sum = a + b
//! ```
//!
//! Only a `pack` starts these rules, and each gives a value with exactly those two halves. The
//! halves stay for whatever else uses them.

use super::narrow::{LOW, low_half};
use crate::analysis::index::Def;
use crate::passes::simplifier::Simplifier;
use wavejit_ir::{Cell, Op, Type::*, Value};

/// `pack(low, high)` as one 64-bit operation.
pub fn rejoin(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    existing_whole(out, low, high)
        .or_else(|| rejoin_select(out, low, high))
        .or_else(|| rejoin_sum(out, low, high))
}

/// The one value that has these halves, if it is already there or is a plain extension.
fn existing_whole(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    match (out.def(low), out.def(high)) {
        (_, Def::Const(0)) => Some(out.op(Op::ToU64, U32, &[low])),
        (_, Def::Pure(Op::Shr, I32, [x, count, _])) if x == low && out.bits(count) == Some(31) => {
            Some(out.op(Op::ToU64, I32, &[low]))
        }
        (Def::Const(low), Def::Const(high)) => Some(out.constant(U64, low | high << 32)),
        (Def::Kernarg(first), Def::Kernarg(second)) if second == first + 4 => {
            Some(out.kernarg(Cell::U64, first))
        }
        (_, Def::Pure(Op::High, _, [whole, ..])) => (low_half(out, whole) == low).then_some(whole),
        // A buffer's descriptor keeps only some bits of an address's high half.
        (_, Def::Pure(Op::And, _, [inner, mask, _]))
            if out.made_by(inner, Op::High, U64).is_some() =>
        {
            let mask = out.bits(mask)?;
            let whole = existing_whole(out, low, inner)?;
            Some(out.op_with(Op::And, U64, whole, mask << 32 | LOW))
        }
        _ => None,
    }
}

/// Both halves were written under one mask.
fn rejoin_select(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    let Def::Pure(Op::Select, _, [mask, new_low, old_low]) = out.def(low) else {
        return None;
    };
    let Def::Pure(Op::Select, _, [high_mask, new_high, old_high]) = out.def(high) else {
        return None;
    };
    if mask != high_mask {
        return None;
    }

    // A value that fits in 32 bits is better selected there.
    let new = existing_whole(out, new_low, new_high)?;
    if out.range(new).max <= LOW {
        return None;
    }
    let old = out.op(Op::Pack, U32, &[old_low, old_high]);
    Some(out.op(Op::Select, U64, &[mask, new, old]))
}

/// The high half takes in the carry out of the low half.
fn rejoin_sum(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    // A sum `low = a + b` carries exactly when it is below a, whatever a is.
    let addend_behind = |carry| {
        let [flag, ..] = out.made_by(carry, Op::ToU32, Bool)?;
        let [sum, addend, _] = out.made_by(flag, Op::Lt, U32)?;
        (sum == low).then_some(addend)
    };
    let (a_low, high_halves) = match out.made_by(high, Op::Add, U32) {
        Some([x, y, _]) if let Some(addend) = addend_behind(y) => (addend, Some(x)),
        Some([x, y, _]) => (addend_behind(x)?, Some(y)),
        None => (addend_behind(high)?, None),
    };
    let zero = out.constant(U32, 0);
    let b_low = out.op(Op::Sub, U32, &[low, a_low]);
    let high_halves = high_halves.unwrap_or(zero);

    // Any way of sharing out the high half is right; the best is one that gives known values back.
    let mut ways = Vec::new();
    if let Some([x, y, _]) = out.made_by(high_halves, Op::Add, U32) {
        ways.extend([[x, y], [y, x]]);
    }
    ways.extend([[high_halves, zero], [zero, high_halves]]);
    let [a_high, b_high] = ways.into_iter().min_by_key(|&[a_high, b_high]| {
        packing_cost(out, a_low, a_high) + packing_cost(out, b_low, b_high)
    })?;

    let a = out.op(Op::Pack, U32, &[a_low, a_high]);
    let b = out.op(Op::Pack, U32, &[b_low, b_high]);
    Some(out.op(Op::Add, U64, &[a, b]))
}

/// Ranks the ways of making an addend by how unlikely the programmer is to have written them.
fn packing_cost(out: &mut Simplifier, low: Value, high: Value) -> u32 {
    const ALREADY_THERE: u32 = 0;
    const ZERO_EXTENDED: u32 = 2;
    const TWO_VARIABLES: u32 = 3;
    const HALF_CONSTANT: u32 = 5;

    match (out.bits(low), out.bits(high)) {
        (None, Some(0)) => ZERO_EXTENDED,
        _ if existing_whole(out, low, high).is_some() => ALREADY_THERE,
        (None, None) => TWO_VARIABLES,
        _ => HALF_CONSTANT,
    }
}
