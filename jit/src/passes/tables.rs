//! Values that depend on nothing but the lane's number, and so are known in every lane at compile time. They
//! are the patterns of shuffles, and the masks that go with them.

use super::graph::{Graph, Key};
use crate::options::Optimisation;
use std::rc::Rc;
use wavejit_ir::{Op, Query, Type, Value, WaveOp};

/// A value's bits in each lane of the wave.
pub type Table = Rc<[u64]>;

impl Graph<'_> {
    pub fn tabulate(&self, op: Op, ty: Type, args: [Value; 3]) -> Option<Table> {
        let is_known = |arg: &Value| self.bits(*arg).is_some() || self.tables.contains_key(arg);
        if self.tables.is_empty()
            || !args.iter().all(is_known)
            || !self.switches.take(Optimisation::Tables)
        {
            return None;
        }
        let columns = args.map(|arg| (self.tables.get(&arg), self.bits(arg).unwrap_or(0)));
        let lane = |lane: usize| {
            op.eval(
                ty,
                columns.map(|(table, constant)| table.map_or(constant, |table| table[lane])),
            )
        };
        Some((0..self.variant.wave_size as usize).map(lane).collect())
    }

    /// The plainest value with this table, if there is a plainer one than the operation that makes it.
    pub fn with_table(&mut self, table: &Table, ty: Type) -> Option<Value> {
        if table.iter().all(|&bits| bits == table[0]) {
            Some(self.constant(ty, table[0]))
        } else if ty.bits() == 32 && table.iter().zip(0..).all(|(&bits, lane)| bits == lane) {
            Some(self.query(Query::LaneId))
        } else if ty == Type::Bool && table.len() <= 64 {
            let mask = self.constant(
                Type::U64,
                table.iter().rev().fold(0, |mask, bit| mask << 1 | bit),
            );
            Some(self.plain_wave(WaveOp::InverseBallot, Type::U64, &[mask]))
        } else {
            None
        }
    }

    /// `local_id & mask` in terms of the lane's number, where the wave's place does not show in it.
    pub fn bits_of_lane(&mut self, local_id: Value, mask: u64) -> Option<Value> {
        let (size, span) = (
            self.variant.workgroup,
            mask.checked_add(1)?.checked_next_power_of_two()?,
        );
        let is_whole_row =
            size[1] * size[2] == 1 || self.variant.divides[0] && u64::from(size[0]) % span == 0;
        let applies = self.recall(Key::Query(Query::LocalId(0))) == Some(local_id)
            && is_whole_row
            && u64::from(self.variant.wave_size) % span == 0;
        // A lane with no work-item has the local id 0, but the first pass has put a select around that.
        (applies && self.switches.take(Optimisation::Tables)).then(|| {
            let lane = self.query(Query::LaneId);
            self.op_with(Op::And, Type::U32, lane, mask)
        })
    }
}
