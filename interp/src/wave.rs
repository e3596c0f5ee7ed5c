//! One wave, in lockstep. Its control stack is explicit, so that it can stop at a barrier and go on later.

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
    pub work: &'a mut usize,
    pub poll: &'a mut dyn FnMut() -> bool,
    pub observe: &'a mut dyn FnMut(&Probed<'_>) -> bool,
}

/// Why a wave stopped before its end.
pub enum Halt<'a> {
    Barrier(&'a Inst),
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
    /// Where `broken` goes on.
    after: Cursor<'a>,
    /// The lanes that wait at its end.
    broken: Mask,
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
        (self.at, self.active) = (Cursor { region, next: 0 }, active);
    }

    /// Goes on with the lanes that wait on the innermost construct.
    fn wake_lanes(&mut self) {
        let open = self
            .open
            .last_mut()
            .expect("a lane that is alive and not active waits on a construct");
        let (inst, pending) = (open.inst, std::mem::take(&mut open.pending));
        match &inst.kind {
            InstKind::If {
                otherwise: region, ..
            }
            | InstKind::Loop { body: region, .. }
                if pending != 0 =>
            {
                self.enter(region, pending);
            }
            _ => {
                (self.at, self.active) = (open.after, open.broken);
                self.open.pop();
            }
        }
    }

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
                    .rfind(|open| open.inst.kind.label() == Some(*label));
                let target = target.expect("a verified jump goes to an open construct");
                let (waiting, receivers) = match (exit, &target.inst.kind) {
                    (Exit::Continue(..), InstKind::Loop { params, .. }) => {
                        (&mut target.pending, &params[..])
                    }
                    _ => (&mut target.broken, &target.inst.results[..]),
                };
                *waiting |= leaving;
                self.values.pass(receivers, args, leaving);
            }
        }
        Ok(())
    }

    /// Opens a construct: all active lanes but `pending` start in `region`.
    fn begin(&mut self, inst: &'a Inst, region: &'a Region, pending: Mask) {
        self.open.push(Open {
            inst,
            after: self.at,
            broken: 0,
            pending,
        });
        self.enter(region, self.active & !pending);
    }

    fn execute(&mut self, inst: &'a Inst, shared: &mut Shared) -> Result<(), Halt<'a>> {
        let (values, active, id) = (&mut self.values, self.active, self.id);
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
                    answer(query, shared, id, lane as u32).into()
                });
            }
            InstKind::Wave { op, ty, args } => {
                let size = shared.dispatch.geometry.wave_size;
                across::run(*op, *ty, args, inst.results[0], active, size, values);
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
            } => {
                let address =
                    |lane| access.map_or(0, |access| access.address(|part| values.get(part, lane)));
                let addresses: Vec<_> = (0..shared.dispatch.geometry.wave_size as usize)
                    .map(address)
                    .collect();
                let value = &|lane| value.map_or(0, |value| values.get(value, lane as usize));
                let (addresses, local) = (Addresses::Each(&addresses), &*shared.local.bytes);
                if !(shared.observe)(&Probed {
                    site,
                    wave: id,
                    mask: active,
                    addresses,
                    value,
                    local,
                }) {
                    return Err(Halt::Interrupted);
                }
            }
            InstKind::Fence(_) => fence(Ordering::SeqCst),
            InstKind::Barrier(Barrier::Arrive) => {}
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
                let others = active & !values.holding(*cond, active);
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
            let old = dispatch.access(
                local,
                in_workgroup,
                access.into(),
                address,
                action(&self.values, lane),
            );
            let old = old.map_err(|cause| Halt::Fault {
                cause,
                loc: inst.loc,
                lane,
            })?;
            if let Some(&result) = inst.results.first() {
                self.values.set(result, lane, old);
            }
        }
        Ok(())
    }
}

fn answer(query: Query, shared: &Shared, wave: u32, lane: u32) -> u32 {
    let (geometry, workgroup) = (&shared.dispatch.geometry, &shared.workgroup);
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
        Query::LaneExists => local_id().is_some().into(),
    }
}
