//! Follows one work-item through a launch. Only its workgroup runs with probes.

use crate::report::Report;
use crate::supervised::run_in_turn;
use crate::{Control, Executable, Failure, InstrumentedKernel, Launch, Shuffle};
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
        let mut workgroup_id = [0; 3];
        let mut local_id = [0; 3];
        for d in 0..3 {
            let in_grid = id[d].checked_sub(geometry.offset[d])?;
            if in_grid >= geometry.grid[d] {
                return None;
            }
            workgroup_id[d] = in_grid / geometry.workgroup[d];
            local_id[d] = in_grid % geometry.workgroup[d];
        }

        // A workgroup at the edge of the grid may be smaller than the others.
        let workgroup_size = geometry.workgroup_with_id(workgroup_id).size;
        let in_workgroup = flatten(local_id, workgroup_size) as u32;
        Some(Self {
            workgroup: flatten(workgroup_id, geometry.workgroup_counts()),
            wave: in_workgroup / geometry.wave_size,
            lane: in_workgroup % geometry.wave_size,
        })
    }
}

/// The position of `id` in a box of `sizes`, with x fastest.
fn flatten(id: [u32; 3], sizes: [u32; 3]) -> u64 {
    let [x, y, z] = id.map(u64::from);
    let [width, height, _] = sizes.map(u64::from);
    (z * height + y) * width + x
}

struct Tracer<'a> {
    program: &'a Instrumented,
    dispatch: Dispatch<'a>,
    item: WorkItem,
    tell: &'a mut dyn FnMut(TraceStep<'_>),
}

impl Observer for Tracer<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        let WorkItem { wave, lane, .. } = self.item;
        let is_active = probed.wave == wave && (probed.mask >> lane) & 1 != 0;
        let site = &self.program.sites[probed.site as usize];

        if is_active && let Event::Step(operation, ty, access) = &site.event {
            let value = ty.map(|ty| (ty, (probed.value)(lane)));
            let target = access.map(|(space, size)| {
                let address = probed.addresses.at(lane);
                let (_, words) =
                    Report::aim(&self.program.kernel, &self.dispatch, space, address, size);
                words
            });
            (self.tell)(TraceStep {
                loc: site.loc,
                operation,
                value,
                target,
            });
        }

        // A trace never interrupts the launch.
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
        let traced = InstrumentedKernel::new(self, Instrumented::for_tracing(self.kernel()));
        let plain_code = self.code(launch)?;
        let traced_code = traced.executable.code(launch)?;

        let dispatch = launch.dispatch();
        dispatch.memory.assume_written();
        let mut plain_runner = plain_code.runner(dispatch);
        let mut traced_runner = traced_code.runner(dispatch);
        let mut tracer = Tracer {
            program: traced.program(),
            dispatch,
            item,
            tell,
        };

        let shuffle = Shuffle::new(&dispatch.geometry, control.schedule_seed);
        let result = run_in_turn(&shuffle, self.turns(launch), control, |turn| {
            if turn.workgroup == item.workgroup {
                turn.run(&mut traced_runner, Some(&mut tracer))
            } else {
                turn.run(&mut plain_runner, Some(&mut tracer))
            }
        });

        launch.print();
        let origin = self.origin.as_ref();
        result.map_err(|stop| Failure::of(stop, self.kernel(), origin, launch, control))
    }
}
