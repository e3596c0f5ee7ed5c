//! Makes an access whose check has failed, through the checked access that the interpreter uses.

use super::lanes_of;
use super::state::State;
use crate::plan::{Call, ExactAccess, OutputLayout};
use wavejit_ir::{AccessKind, FaultCause, Loc};
use wavejit_memory::{Action, Dispatch};

/// The first lane that faults, and why.
pub struct LaneFault {
    pub cause: FaultCause,
    pub loc: Loc,
    pub lane: u32,
}

impl State<'_> {
    pub fn access(
        &mut self,
        dispatch: &Dispatch,
        call: &Call,
        access: &ExactAccess,
        mask: u128,
    ) -> Result<(), LaneFault> {
        if self.copy_row(dispatch, call, access, mask) {
            return Ok(());
        }
        for part in 0..=access.later_parts.len() {
            self.access_each_lane(dispatch, call, access, part, mask)?;
        }

        // The fast path will gather, so give every lane the index of its own cell.
        if let (OutputLayout::Indexed { scale }, Some(output)) = (access.layout, call.output) {
            let lanes = self.compiled.variant.lanes();
            let table = self.slot(output).offset + OutputLayout::indices_offset(lanes) as usize;
            for lane in 0..lanes {
                let index = access.layout.cell_offset(lane, access.size()) / scale;
                let at = table + lane as usize * size_of::<u32>();
                self.write(at, size_of::<u32>(), index.into());
            }
        }
        Ok(())
    }

    /// The position of the calling wave's lane 0 in its workgroup.
    fn first_work_item(&self) -> u32 {
        self.wave() * self.compiled.variant.wave_size
    }

    /// Serves a strided load by one copy if only inactive lanes lie outside the bounds, as at the
    /// edge of a buffer. Says whether it did.
    fn copy_row(
        &mut self,
        dispatch: &Dispatch,
        call: &Call,
        access: &ExactAccess,
        mask: u128,
    ) -> bool {
        let (OutputLayout::Strided { stride }, Some(output)) = (access.layout, call.output) else {
            return false;
        };
        if mask == 0 || self.compiled.variant.runs() != 1 {
            return false;
        }

        // The lanes are evenly spaced unless an index has wrapped between the first and the last.
        let (first, last) = (mask.trailing_zeros(), mask.ilog2());
        let address_in = |lane| {
            let [base, index, ..] = self.operands(call, lane);
            access.address.address(base, index)
        };
        let start = address_in(first);
        if address_in(last).wrapping_sub(start) != u64::from((last - first) * stride) {
            return false;
        }

        // The arrays lie before every slot, so both can be borrowed at once.
        let work_item = self.first_work_item() + first;
        let output = self.slot(output).offset;
        let (before, output) = self.bytes.split_at_mut(output);
        let arrays = self.compiled.arrays.within(before);
        let end = last * stride + access.size();
        let row = &mut output[(first * stride) as usize..end as usize];
        dispatch.read(&arrays, work_item, access.space(), start, row)
    }

    /// Makes one part of an access lane by lane, up to the first lane that faults.
    fn access_each_lane(
        &mut self,
        dispatch: &Dispatch,
        call: &Call,
        access: &ExactAccess,
        part: usize,
        mask: u128,
    ) -> Result<(), LaneFault> {
        const QWORD: u32 = 8;

        let first_work_item = self.first_work_item();
        let (size, cell_size) = (access.size(), access.location.cell.size());
        let loc = part
            .checked_sub(1)
            .map_or(call.loc, |later| access.later_parts[later]);

        // The values of a wide access are qwords, each in an operand or a slot of its own.
        let at = part as u32 * cell_size;
        let (qword, within_qword) = ((at / QWORD) as usize, at % QWORD);
        let (output, output_at, result_size) = match access.layout {
            OutputLayout::Values => {
                let output = [call.output, call.second_output][qword];
                (output, within_qword, cell_size.max(4))
            }
            _ => (call.output, at, cell_size),
        };
        let output = output.map(|slot| self.slot(slot));

        let mut last_cell = None;
        for lane in lanes_of(mask) {
            // The lanes of a broadcast share a cell, which the first of them fills.
            let cell = access.layout.cell_offset(lane, size) + output_at;
            if last_cell == Some(cell) {
                continue;
            }
            last_cell = Some(cell);

            let [base, index, first, second] = self.operands(call, lane);
            let mut address = access.address.address(base, index).wrapping_add(at.into());
            if access.has_32_bit_address {
                address &= u64::from(u32::MAX);
            }

            let value_bits = access.location.cell.value_type().mask();
            let value = [first, second][qword] >> (8 * within_qword) & value_bits;
            let action = match (access.kind, access.op) {
                (AccessKind::Read, _) => Action::Load,
                (_, None) => Action::Store(value),
                (_, Some(op)) => Action::Atomic {
                    op,
                    value,
                    expected: second,
                },
            };

            let arrays = &mut self.compiled.arrays.within(self.bytes);
            let old = dispatch
                .access(
                    arrays,
                    first_work_item + lane,
                    access.location,
                    address,
                    action,
                )
                .map_err(|cause| LaneFault { cause, loc, lane })?;
            if let Some(output) = output {
                self.write(output.offset + cell as usize, result_size as usize, old);
            }
        }
        Ok(())
    }
}
