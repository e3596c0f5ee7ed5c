//! Emits the code that reports a suspect when it is wrong on the path that the wave takes.
//!
//! Each queue that has a suspected load gives its operations *tickets*, from 1 up, and knows the last
//! ticket that a wait has covered. The load is in flight while its own is later than that.
//!
//! After a report, the wave goes on as if it had made the wait that was missing. So one missing wait
//! is one finding, however many instructions it leaves unprotected.

use super::Suspects;
use super::flight::{EarlyUse, Load};
use super::footprint::{GROUP_MEMORY, group_offsets};
use super::queue::Queue;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::flow::Site;
use crate::amdgpu::instruction::{M0, Unit, register_name};
use crate::amdgpu::meanings::control::GROUP_BASE;
use crate::amdgpu::meanings::memory::layouts::GROUP_ADDRESS_IN_M0;
use crate::amdgpu::wave::{Expr, WaveState};
use std::collections::BTreeMap;
use std::sync::Arc;
use wavejit_ir::address::GROUP_APERTURE;
use wavejit_ir::{Loc, Mark, Mistake, MistakeKind, Query, Type, Var, WaveOp};

/// The variables of one queue.
struct Tickets {
    issued: Var,
    /// Operations up to this ticket are known to have ended.
    covered: Var,
}

/// The variables of one load, which describe the latest time that it ran.
struct Latest {
    ticket: Var,
    /// The lanes that it loads for.
    lanes: Var,
    /// If it writes group memory, the address of the first lane's dword.
    group_address: Option<Var>,
}

/// The suspects of one kernel, and the variables that follow them in one lift of it.
pub struct Watch<'a> {
    wave: &'a WaveState,
    suspects: &'a Suspects<'a>,
    queues: BTreeMap<Queue, Tickets>,
    loads: BTreeMap<Load, Latest>,
    /// Whether the wave has reported an undeclared register. One report says how to mend them all.
    has_exceeded: Var,
}

impl<'a> Watch<'a> {
    pub fn new(wave: &'a WaveState, suspects: &'a Suspects<'a>) -> Self {
        let var = |ty| wave.ir.builder().var(ty);
        let mut queues = BTreeMap::new();
        let mut loads = BTreeMap::new();

        for early in suspects.early.values().flatten() {
            queues.entry(early.load.queue).or_insert_with(|| Tickets {
                issued: var(Type::I64),
                covered: var(Type::I64),
            });
            loads.entry(early.load).or_insert_with(|| Latest {
                ticket: var(Type::I64),
                lanes: var(Type::Bool),
                group_address: (early.touch.code == GROUP_MEMORY).then(|| var(Type::U32)),
            });
        }
        Self {
            wave,
            suspects,
            queues,
            loads,
            has_exceeded: var(Type::Bool),
        }
    }

    /// Emits what must come before the instruction at `site`. `blame` makes an instruction the
    /// place of what is emitted next.
    pub fn before(&self, site: &Site, blame: impl Fn(&Site) -> Loc) {
        let operation = &site.decoded.first;

        if let Some(detail) = self.suspects.undeclared.get(&site.offset) {
            blame(site);
            self.test_declaration(operation, detail);
        }
        for early in self.suspects.early.get(&site.offset).into_iter().flatten() {
            let cause = blame(early.load_site);
            blame(site);
            self.test_wait(operation, early, cause);
        }
        for (&queue, tickets) in &self.queues {
            self.count(site, queue, tickets);
        }
    }

    /// Follows what the instruction at `site` does to `queue`.
    fn count(&self, site: &Site, queue: Queue, tickets: &Tickets) {
        let WaveState { ir, isa, .. } = self.wave;
        let operation = &site.decoded.first;
        let issued = || ir.get(tickets.issued, Type::I64);

        if let Some(count) = queue.awaited_by(operation, *isa) {
            let covered = ir.get(tickets.covered, Type::I64);
            let awaited = issued() - i64::from(count);
            covered.max(awaited).assign_to(tickets.covered);
        }
        if !Queue::joined_by(operation, *isa).contains(&queue) {
            return;
        }

        let ticket = issued() + 1;
        ticket.assign_to(tickets.issued);
        let offset = site.offset;
        let Some(latest) = self.loads.get(&Load { offset, queue }) else {
            return;
        };

        ticket.assign_to(latest.ticket);
        self.lanes_loaded(operation, queue).assign_to(latest.lanes);
        if let Some(group_address) = latest.group_address {
            let start = self.wave.dword(M0) & GROUP_ADDRESS_IN_M0;
            (start + i64::from(operation.instruction.offset)).assign_to(group_address);
        }
    }

    /// The lanes in which `operation` acts.
    fn lanes(&self, operation: &Operation) -> Expr<'a> {
        match operation.instruction.unit {
            Unit::Scalar | Unit::ScalarMemory => self.wave.ir.query(Query::LaneExists),
            _ => self.wave.exec(),
        }
    }

    /// The lanes whose data comes through `queue`. In a flat load, each lane's address decides.
    fn lanes_loaded(&self, operation: &Operation, queue: Queue) -> Expr<'a> {
        let lanes = self.lanes(operation);
        if operation.instruction.unit != Unit::Flat {
            return lanes;
        }

        let high = self.wave.dword(operation.instruction.src[0] + 1);
        let is_in_group = high.eq((GROUP_APERTURE >> 32) as i64) | high.eq(GROUP_BASE << 16);
        match queue {
            Queue::Vector => lanes & !is_in_group,
            _ => lanes & is_in_group,
        }
    }

    fn test_wait(&self, operation: &Operation, early: &EarlyUse, cause: Loc) {
        let WaveState { ir, isa, .. } = self.wave;
        let queue = early.load.queue;
        let (tickets, latest) = (&self.queues[&queue], &self.loads[&early.load]);
        let [issued, covered, ticket] =
            [tickets.issued, tickets.covered, latest.ticket].map(|var| ir.get(var, Type::I64));

        let mut is_in_flight = ticket.gt(covered);
        if queue.is_in_order() {
            is_in_flight = is_in_flight & (issued - ticket).lt(i64::from(queue.capacity(*isa)));
        }
        let is_early = is_in_flight & self.lanes(operation) & self.is_loaded(operation, latest);
        self.report(is_early, self.missing_wait(early, cause));

        let mended = if queue.is_in_order() { ticket } else { issued };
        let is_reported = is_early.across(WaveOp::Any, None);
        is_reported.pick(mended, covered).assign_to(tickets.covered);
    }

    /// Whether what `operation` touches in each lane is something that the `latest` load writes.
    fn is_loaded(&self, operation: &Operation, latest: &Latest) -> Expr<'a> {
        let wave = self.wave;
        let lanes = wave.ir.get(latest.lanes, Type::Bool);
        let Some((offsets, start)) = group_offsets(operation).zip(latest.group_address) else {
            return lanes;
        };

        // Each lane of such a load writes the dword after that of the lane before.
        let writers = wave.ballot(lanes);
        let address = wave.dword(operation.instruction.src[0]);
        let distance = address - wave.ir.get(start, Type::U32);
        let [first, last] = offsets.map(|offset| {
            let writer = (distance + i64::from(offset)) >> 2;
            writer.lt(wave.lanes) & (writers >> writer & 1).ne(0)
        });
        first | last
    }

    fn missing_wait(&self, early: &EarlyUse, cause: Loc) -> Mistake {
        let what = match early.touch.code {
            GROUP_MEMORY => "group memory".into(),
            code => format!("`{}`", register_name(code)),
        };
        let verb = if early.touch.is_write {
            "overwritten"
        } else {
            "read"
        };
        let load = early.load_site.decoded.first.name;
        let wait = (early.load.queue).wait_in_assembly(self.wave.isa, early.count);

        Mistake {
            kind: MistakeKind::MissingWait,
            detail: format!(
                "{what} is {verb} while `{load}` may still be writing it; put `{wait}` first"
            ),
            cause: Some((cause, format!("this writes {what}"))),
        }
    }

    fn test_declaration(&self, operation: &Operation, detail: &str) {
        let has_exceeded = self.wave.ir.get(self.has_exceeded, Type::Bool);
        let lanes = self.lanes(operation);
        let mistake = Mistake {
            kind: MistakeKind::UndeclaredRegister,
            detail: detail.into(),
            cause: None,
        };

        self.report(lanes & !has_exceeded, mistake);
        (has_exceeded | lanes.across(WaveOp::Any, None)).assign_to(self.has_exceeded);
    }

    fn report(&self, lanes: Expr, mistake: Mistake) {
        let mark = Mark::Mistake(Arc::new(mistake));
        lanes.when(|| self.wave.ir.builder().mark(mark, None));
    }
}
