//! Folds what the variant knows of the launch into queries and loads of arguments.

use super::graph::Graph;
use wavejit_ir::{Access, Cell, HiddenKind, Kernel, Op, Query, Space, Type, Value, address};

impl Graph<'_> {
    /// The answer to a query, in terms of the few that the lowering knows.
    pub fn answer(&mut self, query: Query, whole_waves: bool) -> Value {
        let variant = self.variant;
        let size = |d: u8| u64::from(variant.workgroup[usize::from(d)]);
        let has_spare_lanes = whole_waves && !variant.full_waves;
        let known = match query {
            Query::GlobalId(d) => {
                let [offset, group, local] = [
                    Query::GlobalOffset(d),
                    Query::WorkgroupId(d),
                    Query::LocalId(d),
                ]
                .map(|part| self.answer(part, whole_waves));
                let start = self.op_with(Op::Mul, Type::U32, group, size(d));
                let first = self.op(Op::Add, Type::U32, &[start, offset]);
                return self.op(Op::Add, Type::U32, &[first, local]);
            }
            Query::LocalId(d) if size(d) == 1 => 0,
            Query::LocalId(_) if has_spare_lanes => {
                let choice = [
                    self.query(Query::LaneExists),
                    self.query(query),
                    self.constant(Type::U32, 0),
                ];
                return self.op(Op::Select, Type::U32, &choice);
            }
            Query::WorkgroupSize(d) => size(d),
            Query::GlobalOffset(_) if variant.small_ids => 0,
            Query::WaveId if variant.waves() == 1 => 0,
            Query::WaveSize => variant.wave_size.into(),
            Query::GroupBytes => variant.group_bytes.into(),
            Query::LaneExists if !has_spare_lanes => 1,
            _ => return self.query(query),
        };
        self.constant(query.result_type(), known)
    }

    /// The value of a load whose address is a known place in the argument block.
    pub fn argument(&mut self, kernel: &Kernel, access: &Access) -> Option<Value> {
        let mut operands = access
            .base
            .into_iter()
            .chain(access.index.map(|index| index.0));
        operands
            .all(|operand| self.bits(operand).is_some())
            .then_some(())?;
        let at = access.address(|operand| self.bits(operand).unwrap_or(0));
        // The dispatch packet has the workgroup's size at byte 4, and older code objects read it there.
        if access.space == Space::Global
            && let Some(first) = at
                .checked_sub(address::PACKET + 4)
                .filter(|&first| first < 6)
        {
            let sizes = self
                .variant
                .workgroup
                .iter()
                .rev()
                .fold(0, |sizes, &size| sizes << 16 | u64::from(size));
            let raw = sizes >> (8 * first) & u64::MAX >> (64 - 8 * access.cell.size());
            let is_known = kernel.whole_waves && first + u64::from(access.cell.size()) <= 6;
            return is_known
                .then(|| self.constant(access.cell.value_type(), access.cell.widen(raw)));
        }
        let offset = match access.space {
            Space::Kernarg => at,
            Space::Global => at.checked_sub(address::KERNARG)?,
            Space::Array(_) => return None,
        };
        let bytes = offset..offset.checked_add(access.cell.size().into())?;
        (bytes.end <= self.variant.kernarg_bytes.into()).then_some(())?;
        let known = bytes.rev().try_fold(0, |bits, at| {
            Some(bits << 8 | self.hidden_byte(kernel, at)?)
        });
        Some(match known {
            Some(raw) => self.constant(access.cell.value_type(), access.cell.widen(raw)),
            None => self.kernarg(
                if access.cell == Cell::I32 {
                    Cell::U32
                } else {
                    access.cell
                },
                offset,
            ),
        })
    }

    fn hidden_byte(&self, kernel: &Kernel, at: u64) -> Option<u64> {
        let within = |offset: u32, size: u32| {
            at.checked_sub(offset.into())
                .filter(|&byte| byte < size.min(8).into())
        };
        let mut fields = kernel.signature.hidden.iter().rev();
        let (kind, byte) =
            fields.find_map(|hidden| Some((hidden.kind, within(hidden.offset, hidden.size)?)))?;
        let value = match kind {
            HiddenKind::WorkgroupSize(d) => *self.variant.workgroup.get(usize::from(d))?,
            HiddenKind::Remainder(d) if *self.variant.divides.get(usize::from(d))? => 0,
            HiddenKind::GlobalOffset(_) if self.variant.small_ids => 0,
            _ => return None,
        };
        Some(u64::from(value) >> (8 * byte) & 0xff)
    }
}
