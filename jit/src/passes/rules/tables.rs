//! Values that depend on nothing but the lane's number, and so are known in every lane at compile
//! time. They are the patterns of shuffles, and the masks that go with them.
//!
//! ```text
//! (lane_id ^ 1) ^ 1                     lane_id
//! (lane_id & 1) == 0                    inverse_ballot 0x55555555
//! ```
//!
//! A table is made by evaluating the operation for each lane, so two values with one table are
//! equal.

use crate::options::Optimisation;
use crate::passes::simplifier::{Key, Simplifier};
use std::rc::Rc;
use wavejit_ir::{Op, Query, Type, Value, WaveOp};

/// A value's bits in each lane of the wave.
pub type Table = Rc<[u64]>;

/// The table of an operation whose operands are all constants or have tables.
pub fn tabulate(out: &Simplifier, op: Op, ty: Type, args: [Value; 3]) -> Option<Table> {
    let is_known = |arg: &Value| out.bits(*arg).is_some() || out.tables.contains_key(arg);
    let applies = !out.tables.is_empty() && args.iter().all(is_known);
    if !applies || !out.switches.take(Optimisation::Tables) {
        return None;
    }

    let operands = args.map(|arg| (out.tables.get(&arg), out.bits(arg).unwrap_or(0)));
    let in_lane = |lane: usize| {
        let bits = operands.map(|(table, constant)| table.map_or(constant, |table| table[lane]));
        op.eval(ty, bits)
    };
    Some((0..out.variant.wave_size as usize).map(in_lane).collect())
}

/// The plainest value with this table, if there is a plainer one than the operation that makes it.
pub fn plainest_value(out: &mut Simplifier, table: &Table, ty: Type) -> Option<Value> {
    if table.iter().all(|&bits| bits == table[0]) {
        return Some(out.constant(ty, table[0]));
    }
    if ty.bits() == 32 && table.iter().zip(0..).all(|(&bits, lane)| bits == lane) {
        return Some(out.query(Query::LaneId));
    }
    if ty == Type::Bool && table.len() <= u64::BITS as usize {
        let bits = table.iter().rev().fold(0, |mask, bit| mask << 1 | bit);
        let mask = out.constant(Type::U64, bits);
        return Some(out.wave_as_it_is(WaveOp::InverseBallot, Type::U64, &[mask]));
    }
    None
}

/// `local_id & mask` in terms of the lane's number, where the wave's place does not show in it.
pub fn bits_of_lane(out: &mut Simplifier, local_id: Value, mask: u64) -> Option<Value> {
    if out.recall(Key::Query(Query::LocalId(0))) != Some(local_id) {
        return None;
    }

    // The two agree modulo `period` if every wave and every row of the workgroup starts at a
    // multiple of it. A lane with no work-item has the local id 0, but the first pass has put a
    // select around that.
    let period = mask.checked_add(1)?.checked_next_power_of_two()?;
    let [width, height, depth] = out.variant.workgroup;
    let rows_are_aligned =
        height * depth == 1 || (out.variant.divides[0] && u64::from(width).is_multiple_of(period));
    let waves_are_aligned = u64::from(out.variant.wave_size).is_multiple_of(period);
    if !rows_are_aligned || !waves_are_aligned || !out.switches.take(Optimisation::Tables) {
        return None;
    }

    let lane = out.query(Query::LaneId);
    Some(out.op_with(Op::And, Type::U32, lane, mask))
}
