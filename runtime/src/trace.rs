//! Follows one work-item through a launch. Only its workgroup runs with probes.

use crate::report::Report;
use crate::supervised::{Shuffle, run_in_turn};
use crate::{Control, Executable, Failure, InstrumentedKernel, Launch};
use wavejit_ir::instrument::{Event, Instrumented};
use wavejit_ir::{Geometry, Loc, Type};
use wavejit_memory::{Dispatch, Observer, Probed};

/// One operation of the traced work-item.
pub struct TraceStep<'a> {
    /// Where it is.
    pub loc: Loc,
    /// Its name in the IR.
    pub operation: &'a str,
    /// The type and bits of its result, or of what it stored.
    pub value: Option<(Type, u64)>,
    /// The memory that it touched, in words.
    pub target: Option<String>,
}

/// A work-item that a launch has.
#[derive(Clone, Copy)]
pub struct WorkItem {
    workgroup: u64,
    wave: u32,
    lane: u32,
}

impl WorkItem {
    /// The one with this global id.
    pub fn find(geometry: &Geometry, id: [u32; 3]) -> Option<Self> {
        let [x, y, z] = [0, 1, 2].map(|d| {
            id[d]
                .checked_sub(geometry.offset[d])
                .filter(|&id| id < geometry.grid[d])
        });
        let id = [x?, y?, z?];
        let workgroup =
            geometry.workgroup_with_id([0, 1, 2].map(|d| id[d] / geometry.workgroup[d]));
        let flat = |id: [u32; 3], sizes: [u32; 3]| {
            (0..3).rfold(0, |flat, d| flat * u64::from(sizes[d]) + u64::from(id[d]))
        };
        let local = flat(
            [0, 1, 2].map(|d| id[d] % geometry.workgroup[d]),
            workgroup.size,
        ) as u32;
        let workgroup = flat(workgroup.id, geometry.workgroup_counts());
        Some(Self {
            workgroup,
            wave: local / geometry.wave_size,
            lane: local % geometry.wave_size,
        })
    }
}

struct Tracer<'a> {
    program: &'a Instrumented,
    dispatch: Dispatch<'a>,
    item: WorkItem,
    tell: &'a mut dyn FnMut(TraceStep<'_>),
}

impl Observer for Tracer<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        let (site, WorkItem { wave, lane, .. }) =
            (&self.program.sites[probed.site as usize], self.item);
        if let Event::Step(operation, ty, memory) = &site.event
            && probed.wave == wave
            && probed.mask >> lane & 1 != 0
        {
            let aim = |(space, size)| {
                Report::aim(
                    &self.program.kernel,
                    &self.dispatch,
                    space,
                    probed.addresses.at(lane),
                    size,
                )
                .1
            };
            let value = ty.map(|ty| (ty, (probed.value)(lane)));
            (self.tell)(TraceStep {
                loc: site.loc,
                operation,
                value,
                target: memory.map(aim),
            });
        }
        true
    }
}

impl Executable {
    /// Runs a launch on this thread, and tells of each operation that `item` completes.
    pub fn trace(
        &self,
        launch: &Launch,
        item: WorkItem,
        control: &mut Control<'_>,
        tell: &mut dyn FnMut(TraceStep<'_>),
    ) -> Result<(), Failure> {
        let (traced, dispatch) = (
            InstrumentedKernel::new(self, Instrumented::for_tracing(self.kernel())),
            launch.dispatch(),
        );
        let codes = [self.code(launch)?, traced.executable.code(launch)?];
        let mut runners = codes.each_ref().map(|code| code.runner(dispatch));
        let mut tracer = Tracer {
            program: traced.program(),
            dispatch,
            item,
            tell,
        };
        dispatch.memory.assume_written();
        let result = run_in_turn(
            &Shuffle::new(&dispatch.geometry, control.schedule_seed),
            control,
            |turn| {
                let runner = &mut runners[usize::from(turn.workgroup == item.workgroup)];
                turn.run(runner, Some(&mut tracer))
            },
        );
        launch.print();
        result.map_err(|stop| Failure::of(stop, self.kernel(), &dispatch, control))
    }
}
