//! Tests of a number that is worked out from one or two booleans, and so has few values. Such is the
//! index of a shuffle that a comparison steers.
//!
//! ```text
//! i = ((select c, 1, 0) * 4 - 1) & 7
//! i == 3                                c
//! i == 7                                not c
//! i == 5                                false
//! ```
//!
//! The chain of selects that reads a vector at `i` then folds to one. The rule is right because it
//! works out the number for every value of the booleans.

use crate::analysis::index::Def;
use crate::passes::expand;
use crate::passes::simplifier::Simplifier;
use smallvec::SmallVec;
use wavejit_ir::Type::{Bool, I32, U32};
use wavejit_ir::{Op, Type, Value};

const MAX_FLAGS: usize = 2;
/// How many operations deep a number is looked into.
const MAX_DEPTH: u32 = 6;
const SIGN_BIT: u64 = 1 << 31;

/// A boolean that a number depends on.
#[derive(Clone, Copy, PartialEq)]
enum Flag {
    Boolean(Value),
    /// Whether this one bit of a number is set.
    Bit(Value, u64),
}

/// What a number is in each case. Bit `n` of the case says whether flag `n` holds.
type Cases = [u64; 1 << MAX_FLAGS];

/// `number == key` or `number != key`, as a formula of booleans.
pub fn compare(out: &mut Simplifier, op: Op, ty: Type, number: Value, key: Value) -> Option<Value> {
    if !matches!(op, Op::Eq | Op::Ne) || ty != U32 {
        return None;
    }
    let key = out.bits(key)?;

    let mut flags = SmallVec::new();
    let cases = from_operands(out, number, U32.mask(), MAX_DEPTH, &mut flags)?;

    // A test of one bit is as plain as it gets, and is what this rule itself makes.
    let tests_bit = |flag: &Flag| match (*flag, out.def(number)) {
        (Flag::Bit(source, _), Def::Pure(Op::And, _, [operand, ..])) => source == operand,
        _ => false,
    };
    if flags.iter().any(tests_bit) {
        return None;
    }

    let holds = cases.map(|bits| (bits == key) == (op == Op::Eq));
    Some(formula(out, &flags, holds))
}

/// The cases of a number, of which only the bits of `wanted` need be right.
fn cases_of(
    out: &Simplifier,
    number: Value,
    wanted: u64,
    depth: u32,
    flags: &mut SmallVec<[Flag; MAX_FLAGS]>,
) -> Option<Cases> {
    if let Some(bits) = out.bits(number) {
        return Some([bits; _]);
    }
    let unknown = wanted & out.range(number).bits;
    if unknown == 0 {
        return Some([0; _]);
    }

    let flags_before = flags.len();
    if let Some(cases) = from_operands(out, number, wanted, depth, flags) {
        return Some(cases);
    }
    flags.truncate(flags_before);

    if !unknown.is_power_of_two() {
        return None;
    }
    by_flag(Flag::Bit(number, unknown), unknown, 0, flags)
}

/// The same, from the operation that makes the number.
fn from_operands(
    out: &Simplifier,
    number: Value,
    wanted: u64,
    depth: u32,
    flags: &mut SmallVec<[Flag; MAX_FLAGS]>,
) -> Option<Cases> {
    let Def::Pure(op, ty, [a, b, c]) = out.def(number) else {
        return None;
    };
    let depth = depth.checked_sub(1)?;

    let wanted_of_operands = match (op, ty) {
        (Op::Select, _) => return by_flag(Flag::Boolean(a), out.bits(b)?, out.bits(c)?, flags),
        (Op::ToU32, Bool) => return by_flag(Flag::Boolean(a), 1, 0, flags),
        (Op::Shr, I32) if out.bits(b) == Some(31) => {
            return by_flag(Flag::Bit(a, SIGN_BIT), U32.mask(), 0, flags);
        }
        (Op::And, U32) => wanted & out.bits(b).unwrap_or(wanted),
        (Op::Or | Op::Xor, U32) => wanted,
        (Op::Shl, U32) => wanted >> (out.bits(b)? % 32),
        // Carries go only upwards.
        (Op::Add | Op::Sub | Op::Mul, U32) => u64::MAX.checked_shr(wanted.leading_zeros())?,
        _ => return None,
    };

    let left = cases_of(out, a, wanted_of_operands, depth, flags)?;
    let right = cases_of(out, b, wanted_of_operands, depth, flags)?;
    Some(std::array::from_fn(|case| {
        op.eval(U32, [left[case], right[case], 0])
    }))
}

/// The cases of a number that is `yes` where `flag` holds and `no` elsewhere.
fn by_flag(
    flag: Flag,
    yes: u64,
    no: u64,
    flags: &mut SmallVec<[Flag; MAX_FLAGS]>,
) -> Option<Cases> {
    let position = flags
        .iter()
        .position(|&known| known == flag)
        .unwrap_or(flags.len());
    if position == MAX_FLAGS {
        return None;
    }
    if position == flags.len() {
        flags.push(flag);
    }
    Some(std::array::from_fn(|case| {
        if case >> position & 1 == 1 { yes } else { no }
    }))
}

/// The boolean that is true in the cases that `holds` marks.
fn formula(out: &mut Simplifier, flags: &[Flag], holds: [bool; 1 << MAX_FLAGS]) -> Value {
    // A test and its opposite share one formula, so that selects on the two fold together.
    if holds[0] {
        let opposite = formula(out, flags, holds.map(|holds| !holds));
        return out.op(Op::Not, Bool, &[opposite]);
    }
    let never = out.constant(Bool, 0);
    if holds == [false; _] {
        return never;
    }

    let mut booleans = [never; MAX_FLAGS];
    for (boolean, &flag) in booleans.iter_mut().zip(flags) {
        *boolean = match flag {
            Flag::Boolean(value) => value,
            Flag::Bit(number, bit) => {
                let masked = out.op_with(Op::And, U32, number, bit);
                out.op_with(Op::Ne, U32, masked, 0)
            }
        };
    }

    let [first, second] = booleans;
    match holds {
        [_, true, false, true] => first,
        [_, false, true, true] => second,
        [_, true, true, false] => out.op(Op::Xor, Bool, &booleans),
        [_, true, true, true] => out.op(Op::Or, Bool, &booleans),
        [_, false, false, _] => out.op(Op::And, Bool, &booleans),
        [_, true, false, false] => expand::select(out, Bool, [second, never, first]),
        [_, false, true, false] => expand::select(out, Bool, [first, never, second]),
    }
}
