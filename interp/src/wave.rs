//! One wave, in lockstep. Its control stack is explicit, so that it can stop at a barrier and go on
//! later.

use crate::across;
use crate::lanes::{Mask, Values, first, lanes};
use std::sync::atomic::{Ordering, fence};
use wavejit_ir::*;
use wavejit_memory::{Action, Addresses, Dispatch, LocalMemory, Probed};

/// Operations in single lanes between polls.
const WORK_PER_POLL: usize = 4096;

/// What the waves of a workgroup share.
pub struct Shared<'a> {
    pub dispatch: Dispatch<'a>,
    pub workgroup: Workgroup,
    pub local: LocalMemory<'a>,
    /// Work since the last poll.
    pub work: &'a mut usize,
    /// Whether to go on.
    pub poll: &'a mut dyn FnMut() -> bool,
    /// Takes a probe, fills in the answer for each lane if there is room, and says whether to go on.
    pub observe: &'a mut dyn FnMut(&Probed<'_>, &mut [u64]) -> bool,
    /// The workgroup's index.
    pub index: u64,
}

/// Why a wave stopped before its end.
pub enum Halt<'a> {
    Barrier(&'a Inst),
    Yield {
        has_only_waited: bool,
    },
    Fault {
        cause: FaultCause,
        loc: Loc,
        lane: usize,
    },
    Interrupted,
}

/// A place in a region.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    region: &'a Region,
    next: usize,
}

/// A construct that the wave is inside, and the lanes that wait on it.
struct Open<'a> {
    inst: &'a Inst,
    /// Where `finished` goes on.
    after: Cursor<'a>,
    /// The lanes that wait at its end.
    finished: Mask,
    /// The lanes that wait for an `If`'s second arm or a `Loop`'s next round.
    pending: Mask,
}

pub struct Wave<'a> {
    pub id: u32,
    kernel: &'a Kernel,
    values: Values,
    at: Cursor<'a>,
    open: Vec<Open<'a>>,
    active: Mask,
    /// The lanes that have not returned.
    alive: Mask,
}

impl<'a> Wave<'a> {
    pub fn new(kernel: &'a Kernel, shared: &Shared) -> Self {
        let values = Values::new(
            kernel.types.len(),
            shared.dispatch.geometry.wave_size as usize,
        );
        let at = Cursor {
            region: &kernel.body,
            next: 0,
        };
        Self {
            id: 0,
            kernel,
            values,
            at,
            open: Vec::new(),
            active: 0,
            alive: 0,
        }
    }

    /// Makes a wave that is new or has ended into wave `id` of the workgroup.
    pub fn start(&mut self, id: u32, shared: &Shared) {
        let size = shared.dispatch.geometry.wave_size;
        let running = if self.kernel.whole_waves {
            size
        } else {
            size.min(shared.workgroup.items() - id * size)
        };
        self.id = id;
        self.alive = Mask::MAX >> (Mask::BITS - running);
        self.enter(&self.kernel.body, self.alive);
    }

    /// Runs until every lane has returned.
    pub fn resume(&mut self, shared: &mut Shared) -> Result<(), Halt<'a>> {
        while self.alive != 0 {
            *shared.work += 1 + self.active.count_ones() as usize;
            if *shared.work >= WORK_PER_POLL {
                *shared.work = 0;
                if !(shared.poll)() {
                    return Err(Halt::Interrupted);
                }
            }

            let Cursor { region, next } = self.at;
            if self.active == 0 {
                self.wake_lanes();
            } else if let Some(inst) = region.insts.get(next) {
                self.at.next += 1;
                self.execute(inst, shared)?;
            } else {
                self.leave(&region.exit)?;
            }
        }
        self.open.clear();
        Ok(())
    }

    fn enter(&mut self, region: &'a Region, active: Mask) {
        self.at = Cursor { region, next: 0 };
        self.active = active;
    }

    /// Goes on with the lanes that wait on the innermost construct.
    fn wake_lanes(&mut self) {
        let open = self
            .open
            .last_mut()
            .expect("a lane that is alive and not active waits on a construct");
        let inst = open.inst;
        let pending = std::mem::take(&mut open.pending);

        match &inst.kind {
            InstKind::If { otherwise, .. } if pending != 0 => self.enter(otherwise, pending),
            InstKind::Loop { body, .. } if pending != 0 => self.enter(body, pending),
            // No lane is left inside, so those at its end reconverge.
            _ => {
                self.at = open.after;
                self.active = open.finished;
                self.open.pop();
            }
        }
    }

    /// Sends all active lanes out of their region.
    fn leave(&mut self, exit: &Exit) -> Result<(), Halt<'a>> {
        let leaving = std::mem::take(&mut self.active);
        match exit {
            Exit::Return => self.alive &= !leaving,
            &Exit::Trap(trap, loc) => {
                return Err(Halt::Fault {
                    cause: FaultCause::Trap(trap),
                    loc,
                    lane: first(leaving),
                });
            }
            Exit::Break(label, args) | Exit::Continue(label, args) => {
                let target = self
                    .open
                    .iter_mut()
                    .rfind(|open| open.inst.kind.label() == Some(*label))
                    .expect("a verified jump goes to an open construct");

                if let (Exit::Continue(..), InstKind::Loop { params, .. }) =
                    (exit, &target.inst.kind)
                {
                    target.pending |= leaving;
                    self.values.pass(params, args, leaving);
                } else {
                    target.finished |= leaving;
                    self.values.pass(&target.inst.results, args, leaving);
                }
            }
        }
        Ok(())
    }

    /// Opens a construct: all active lanes but `pending` start in `region`.
    fn begin(&mut self, inst: &'a Inst, region: &'a Region, pending: Mask) {
        self.open.push(Open {
            inst,
            after: self.at,
            finished: 0,
            pending,
        });
        self.enter(region, self.active & !pending);
    }

    fn execute(&mut self, inst: &'a Inst, shared: &mut Shared) -> Result<(), Halt<'a>> {
        let values = &mut self.values;
        let active = self.active;

        match &inst.kind {
            &InstKind::Const(bits) => values.define(inst.results[0], active, |_, _| bits),
            InstKind::Pure { op, ty, args } => {
                values.define(inst.results[0], active, |values, lane| {
                    let operand = |position: usize| {
                        args.get(position).map_or(0, |&arg| values.get(arg, lane))
                    };
                    op.eval(*ty, [operand(0), operand(1), operand(2)])
                })
            }
            &InstKind::Query(query) => {
                values.define(inst.results[0], active, |_, lane| {
                    answer(query, shared, self.id, lane as u32).into()
                });
            }
            InstKind::Wave { op, ty, args } => {
                let size = shared.dispatch.geometry.wave_size;
                across::run(*op, *ty, args, inst.results[0], active, size, values);
            }
            InstKind::Matrix { product, args } => {
                across::multiply(product, args, &inst.results, active, values);
            }
            InstKind::Load(access) => self.access(inst, access, shared, |_, _| Action::Load)?,
            InstKind::Store(access, value) => {
                self.access(inst, access, shared, |values, lane| {
                    Action::Store(values.get(*value, lane))
                })?;
            }
            InstKind::Atomic {
                access,
                op,
                value,
                expected,
            } => {
                self.access(inst, access, shared, |values, lane| Action::Atomic {
                    op: *op,
                    value: values.get(*value, lane),
                    expected: expected.map_or(0, |expected| values.get(expected, lane)),
                })?;
            }
            &InstKind::Probe {
                site,
                access,
                value,
            } => self.probe(site, access, value, inst.results.first().copied(), shared)?,
            InstKind::Mark(..) => {}
            InstKind::Fence(_) => fence(Ordering::SeqCst),
            InstKind::Barrier(Barrier::Arrive) => {}
            &InstKind::Barrier(how @ (Barrier::Yield | Barrier::Idle)) => {
                let has_only_waited = how == Barrier::Idle;
                return Err(Halt::Yield { has_only_waited });
            }
            InstKind::Barrier(Barrier::Whole) if active != self.alive => {
                let lane = first(self.alive & !active);
                return Err(Halt::Fault {
                    cause: FaultCause::MaskedAtBarrier,
                    loc: inst.loc,
                    lane,
                });
            }
            InstKind::Barrier(Barrier::Whole | Barrier::Wait) => return Err(Halt::Barrier(inst)),
            InstKind::If { cond, then, .. } => {
                let others = active & !values.ballot(*cond, active);
                self.begin(inst, then, others);
            }
            InstKind::Block { body, .. } => self.begin(inst, body, 0),
            InstKind::Loop {
                params, init, body, ..
            } => {
                values.pass(params, init, active);
                self.begin(inst, body, 0);
            }
        }
        Ok(())
    }

    /// Shows the observer an address and a value in each lane.
    fn probe(
        &mut self,
        site: u32,
        access: Option<Access>,
        value: Option<Value>,
        result: Option<Value>,
        shared: &mut Shared,
    ) -> Result<(), Halt<'a>> {
        let mut addresses = vec![0; shared.dispatch.geometry.wave_size as usize];
        if let Some(access) = access {
            for (lane, address) in addresses.iter_mut().enumerate() {
                *address = access.address(|part| self.values.get(part, lane));
            }
        }

        let probed = Probed {
            site,
            workgroup: shared.index,
            wave: self.id,
            mask: self.active,
            addresses: Addresses::Each(&addresses),
            value: &|lane| value.map_or(0, |value| self.values.get(value, lane as usize)),
            local: &*shared.local.bytes,
        };
        let mut answers = vec![0; result.map_or(0, |_| addresses.len())];
        if !(shared.observe)(&probed, &mut answers) {
            return Err(Halt::Interrupted);
        }
        if let Some(result) = result {
            self.values
                .define(result, self.active, |_, lane| answers[lane]);
        }
        Ok(())
    }

    /// Makes an access in each active lane, in order, up to the first that faults.
    fn access(
        &mut self,
        inst: &Inst,
        access: &Access,
        shared: &mut Shared,
        action: impl Fn(&Values, usize) -> Action,
    ) -> Result<(), Halt<'a>> {
        let Shared {
            dispatch, local, ..
        } = shared;
        for lane in lanes(self.active) {
            let address = access.address(|value| self.values.get(value, lane));
            let in_workgroup = self.id * dispatch.geometry.wave_size + lane as u32;
            let action = action(&self.values, lane);

            let old = dispatch
                .access(local, in_workgroup, access.into(), address, action)
                .map_err(|cause| Halt::Fault {
                    cause,
                    loc: inst.loc,
                    lane: if access.by_wave { 0 } else { lane },
                })?;
            if let Some(&result) = inst.results.first() {
                self.values.set(result, lane, old);
            }
        }
        Ok(())
    }
}

/// The value of a query in one lane.
fn answer(query: Query, shared: &Shared, wave: u32, lane: u32) -> u32 {
    let geometry = &shared.dispatch.geometry;
    let workgroup = &shared.workgroup;
    let local_id = || workgroup.local_id(wave * geometry.wave_size + lane);
    let d = usize::from(query.dimension().unwrap_or(0));
    match query {
        Query::GlobalId(_) => geometry.global_id(workgroup, local_id().unwrap_or_default())[d],
        Query::LocalId(_) => local_id().unwrap_or_default()[d],
        Query::WorkgroupId(_) => workgroup.id[d],
        Query::WorkgroupSize(_) => geometry.workgroup[d],
        Query::WorkgroupCount(_) => geometry.workgroup_counts()[d],
        Query::GridSize(_) => geometry.grid[d],
        Query::GlobalOffset(_) => geometry.offset[d],
        Query::LaneId => lane,
        Query::WaveId => wave,
        Query::WaveSize => geometry.wave_size,
        Query::GroupBytes => shared.dispatch.group_bytes,
        Query::Undefined(_) => 0,
        Query::LaneExists => local_id().is_some().into(),
    }
}
