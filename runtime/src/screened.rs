//! Runs a kernel with the probes of the checker's screen, on all threads, each with an observer of
//! its own.

use crate::schedule::{Job, Pace, Run, Work};
use crate::{Control, Engine, Executable, Failure, Launch, Workers};
use std::sync::Arc;
use wavejit_ir::Kernel;
use wavejit_ir::instrument::screen::{self, Probes};
use wavejit_jit::{Code, Program, Runner, Screening};
use wavejit_memory::{Dispatch, Observer, Stop, Supervision};

/// Makes the observers of one launch.
pub trait Screener: Send + Sync + 'static {
    /// Gives `body` an observer for this thread. It hears whole workgroups, in rising order.
    fn with_observer(
        &self,
        dispatch: Dispatch<'_>,
        probes: &Probes,
        body: &mut dyn FnMut(&mut dyn Observer),
    );
}

/// A kernel that the JIT instruments for each shape of launch.
pub struct ScreenedKernel {
    kernel: Arc<Kernel>,
    program: Program,
    pace: Pace,
}

/// A launch with its code.
pub struct ScreenedLaunch<'a> {
    kernel: &'a ScreenedKernel,
    code: Arc<Code>,
}

struct Ready<S> {
    code: Arc<Code>,
    launch: Arc<Launch>,
    screener: Arc<S>,
}

impl<S: Screener> Work for Ready<S> {
    fn with_runner(&self, body: impl FnOnce(&mut Run<'_>)) {
        let dispatch = self.launch.dispatch();
        let mut runner = Runner::new(&self.code, dispatch);
        let mut body = Some(body);

        let probes = self.code.probes();
        self.screener
            .with_observer(dispatch, probes, &mut |observer| {
                let mut supervision = Supervision {
                    waves: None,
                    observer: Some(observer),
                };
                if let Some(body) = body.take() {
                    body(&mut |workgroups, poll| {
                        runner.supervised(workgroups, poll, &mut supervision)
                    });
                }
            });
    }
}

impl ScreenedKernel {
    /// `kernel` is as [`Executable::for_checking`] has given it. None if it cannot be screened, as
    /// nothing can on the interpreter.
    pub fn new(original: &Executable, kernel: &Kernel, screening: Screening) -> Option<Self> {
        let Engine::Jit(options) = &original.engine else {
            return None;
        };
        let kernel = Arc::new(screen::prepare(kernel)?);
        Some(Self {
            program: Program::for_screening(kernel.clone(), options.clone(), screening),
            kernel,
            pace: Pace::default(),
        })
    }

    /// Makes the code for `launch` ready.
    pub fn compile(&self, launch: &Launch) -> Result<ScreenedLaunch<'_>, Failure> {
        let code = self.program.specialise(&launch.dispatch());
        Ok(ScreenedLaunch {
            kernel: self,
            code: code.map_err(Failure::Compile)?,
        })
    }
}

impl ScreenedLaunch<'_> {
    /// What its probes stand for.
    pub fn probes(&self) -> &Probes {
        self.code.probes()
    }

    /// Runs the launch that it was made for. Nothing is printed.
    pub fn run(
        &self,
        launch: &Arc<Launch>,
        screener: &Arc<impl Screener>,
        workers: &Workers,
        control: &mut Control<'_>,
    ) -> Result<(), Stop> {
        let geometry = launch.dispatch().geometry;
        let ready = Ready {
            code: self.code.clone(),
            launch: launch.clone(),
            screener: screener.clone(),
        };
        let (total, items) = (geometry.workgroup_total(), geometry.workgroup_items());
        workers.run(
            &Job::new(ready, total, items, None),
            &self.kernel.pace,
            control,
        )
    }

    /// Makes a run count as the launch: passes on what it has printed, and explains how it ended.
    pub fn accept(
        &self,
        launch: &Launch,
        result: Result<(), Stop>,
        control: &Control<'_>,
    ) -> Result<(), Failure> {
        launch.print();
        result.map_err(|stop| Failure::of(stop, &self.kernel.kernel, None, launch, control))
    }
}
