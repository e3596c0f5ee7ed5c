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

/// The terms of a sum are looked for through this many additions.
const TERM_DEPTH: u32 = 5;

/// `pack(low, high)` as one 64-bit operation.
pub fn rejoin(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    existing_whole(out, low, high)
        .or_else(|| rejoin_select(out, low, high))
        .or_else(|| rejoin_sum(out, low, high))
        .or_else(|| rejoin_product(out, low, high))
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

    // A value that fits in 32 bits is better selected there, unless both are constants.
    let new = existing_whole(out, new_low, new_high)?;
    let arms = [new, old_low, old_high];
    if out.range(new).max <= LOW && arms.iter().any(|&arm| out.bits(arm).is_none()) {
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
    if high_halves.is_some_and(|sum| has_xor_term(out, sum, TERM_DEPTH)) {
        return None;
    }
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

/// Such a sum belongs to a hash, and is no address. Rejoining it here would hide that the whole and
/// its halves are one value, so it is left to `integers::join`, which sees all their uses.
fn has_xor_term(out: &Simplifier, sum: Value, depth: u32) -> bool {
    match out.def(sum) {
        Def::Pure(Op::Xor, ..) => true,
        Def::Pure(Op::Add, _, [a, b, _]) if depth > 0 => {
            has_xor_term(out, a, depth - 1) || has_xor_term(out, b, depth - 1)
        }
        _ => false,
    }
}

/// A 64-bit product is the full product of the low halves, perhaps with an addend, and in its high
/// half the two cross products.
fn rejoin_product(out: &mut Simplifier, low: Value, high: Value) -> Option<Value> {
    let mut terms = vec![high];
    for _ in 0..2 {
        let is_sum = |&term: &Value| out.made_by(term, Op::Add, U32).is_some();
        if let Some(position) = terms.iter().position(is_sum) {
            let [x, y, _] = out.made_by(terms.remove(position), Op::Add, U32)?;
            terms.extend([x, y]);
        }
    }
    let (position, product) = (0..terms.len())
        .find_map(|position| Some((position, full_product(out, low, terms[position])?)))?;
    terms.remove(position);

    // A term `a * x` is what a high half `x` of the other factor would add.
    let [a, b] = product.factors;
    let zero = out.constant(U32, 0);
    let mut high_halves = [zero; 2];
    for term in terms {
        let (other, half) = match out.made_by(term, Op::Mul, U32)? {
            [x, y, _] if x == a => (1, y),
            [x, y, _] if y == a => (1, x),
            [x, y, _] if x == b => (0, y),
            [x, y, _] if y == b => (0, x),
            _ => return None,
        };
        high_halves[other] = out.op(Op::Add, U32, &[high_halves[other], half]);
    }

    let a = out.op(Op::Pack, U32, &[a, high_halves[0]]);
    let b = out.op(Op::Pack, U32, &[b, high_halves[1]]);
    let whole = out.op(Op::Mul, U64, &[a, b]);
    Some(match product.addend {
        Some(addend) => out.op(Op::Add, U64, &[whole, addend]),
        None => whole,
    })
}

/// The 64-bit product of two unsigned 32-bit values, plus a 64-bit addend.
struct FullProduct {
    factors: [Value; 2],
    addend: Option<Value>,
}

/// The full product that has these halves.
fn full_product(out: &mut Simplifier, low: Value, high: Value) -> Option<FullProduct> {
    if let Some([a, b, _]) = out.made_by(high, Op::MulHigh, U32) {
        let [x, y, _] = out.made_by(low, Op::Mul, U32)?;
        return ([x, y] == [a, b] || [y, x] == [a, b]).then_some(FullProduct {
            factors: [a, b],
            addend: None,
        });
    }

    let [whole, ..] = out.made_by(high, Op::High, U64)?;
    let (product, addend) = match out.made_by(whole, Op::Add, U64) {
        Some([product, addend, _]) => (product, Some(addend)),
        None => (whole, None),
    };
    let [a, b, _] = out.made_by(product, Op::Mul, U64)?;
    if out.range(a).max > LOW || out.range(b).max > LOW || low_half(out, whole) != low {
        return None;
    }
    let factors = [low_half(out, a), low_half(out, b)];
    Some(FullProduct { factors, addend })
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
        _ if rejoin_select(out, low, high).is_some() => ALREADY_THERE,
        (None, None) => TWO_VARIABLES,
        _ => HALF_CONSTANT,
    }
}
