//! Runs a kernel that has probes, and shows what they see to an observer. The checker is one.

use crate::executable::Code;
use crate::supervised::run_in_turn;
use crate::{Control, Executable, Failure, Launch, Shuffle, resident_workgroups};
use std::sync::Arc;
use wavejit_ir::Kernel;
use wavejit_ir::instrument::Instrumented;
use wavejit_memory::{Dispatch, Observer, Stop};

/// Watches a whole launch: the start of each workgroup, and then each probe that its waves pass.
pub trait LaunchObserver: Observer {
    /// Hears that a workgroup is about to start, or to go on if it was set aside. `position` workgroups start before
    /// it. `false` interrupts the launch.
    fn enter_workgroup(&mut self, position: u64) -> bool;

    /// Hears that the running workgroup has yielded. `false` interrupts the launch.
    fn set_aside(&mut self, position: u64) -> bool;
}

/// A kernel with probes, on the engine of the original. It keeps its compiled code, as an [`Executable`] does.
pub struct InstrumentedKernel {
    /// It decides how many workgroups may wait at once. By its own size this kernel would let fewer, and a grid that
    /// fits in a plain run would never meet.
    original: Arc<Kernel>,
    program: Instrumented,
    pub(crate) executable: Executable,
}

impl InstrumentedKernel {
    /// `program` must be an instrumented form of `original`'s kernel.
    pub fn new(original: &Executable, program: Instrumented) -> Self {
        let executable = Executable::new(Arc::clone(&program.kernel), &original.engine);
        Self::on(executable, original, program)
    }

    /// Puts the checker's probes into `kernel`, which [`Executable::for_checking`] has given.
    pub fn for_checking(original: &Executable, kernel: &Kernel) -> Self {
        let program = Instrumented::for_checking(kernel);
        let probed = || Arc::clone(&program.kernel);
        let executable = Executable::of_forms(probed(), probed(), &original.engine);
        Self::on(executable, original, program)
    }

    fn on(mut executable: Executable, original: &Executable, program: Instrumented) -> Self {
        executable.origin = original.origin.clone();
        Self {
            original: Arc::clone(original.kernel()),
            executable,
            program,
        }
    }

    /// The kernel with its probes, and what each stands for.
    pub fn program(&self) -> &Instrumented {
        &self.program
    }

    /// See [`Executable::yields`].
    pub fn yields(&self) -> bool {
        self.executable.yields()
    }

    /// Makes the code for `launch` ready, so that running it compiles nothing.
    pub fn compile(&self, launch: &Launch) -> Result<(), Failure> {
        self.executable.compile(launch)
    }

    /// Runs a launch that was made for the original, on this thread. The workgroups come in the order of the
    /// [`Shuffle`] that has `control`'s seed.
    pub fn run(
        &self,
        launch: &Launch,
        control: &mut Control<'_>,
        observer: &mut impl LaunchObserver,
    ) -> Result<(), Failure> {
        let code = self.executable.code(launch)?;
        let result = self.observe(&code, launch, launch.dispatch(), control, observer);

        launch.print();
        let (kernel, origin) = (&self.program.kernel, self.executable.origin.as_ref());
        result.map_err(|stop| Failure::of(stop, kernel, origin, launch, control))
    }

    /// Runs a launch again, only for its observer's sake: it prints nothing, and how it ends is not told.
    pub fn replay(
        &self,
        launch: &Launch,
        control: &mut Control<'_>,
        observer: &mut impl LaunchObserver,
    ) -> Result<(), Failure> {
        let code = self.executable.code(launch)?;
        let host = launch.host.silenced();
        let dispatch = Dispatch {
            host: Some(&host),
            ..launch.dispatch()
        };
        let _ = self.observe(&code, launch, dispatch, &mut control.unwatched(), observer);
        Ok(())
    }

    fn observe(
        &self,
        code: &Code,
        launch: &Launch,
        dispatch: Dispatch<'_>,
        control: &mut Control<'_>,
        observer: &mut impl LaunchObserver,
    ) -> Result<(), Stop> {
        let mut runner = code.runner(dispatch);

        let shuffle = Shuffle::new(&dispatch.geometry, control.schedule_seed);
        let mut turns = self.executable.turns(launch);
        if let Some(turns) = &mut turns {
            turns.resident =
                resident_workgroups(&self.original, dispatch.geometry.workgroup_items());
        }
        run_in_turn(&shuffle, turns, control, |turn| {
            let (position, interrupted) = (turn.position, turn.interrupted());
            if !observer.enter_workgroup(position) {
                return Err(interrupted);
            }
            match turn.run(&mut runner, Some(observer)) {
                Err(Stop::Yielded { .. }) if !observer.set_aside(position) => Err(interrupted),
                result => result,
            }
        })
    }
}
