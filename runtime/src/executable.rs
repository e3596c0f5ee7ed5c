//! A kernel on one engine, ready for launches.

use crate::schedule::{Job, Pace, Run, Turns, Work};
use crate::supervised::{Runner, run_in_turn};
use crate::{Control, Launch, Report, Shuffle, Workers, resident_workgroups};
use std::sync::Arc;
use wavejit_frontends::amdgpu::CodeObject;
use wavejit_ir::waiting::with_yields;
use wavejit_ir::{AccessKind, Kernel, Loc};
use wavejit_jit::{AccessShape, CompileError, Explanation, Options, Program};
use wavejit_memory::{Dispatch, Stop, with_ieee_floats};

/// What runs kernels.
#[derive(Clone)]
pub enum Engine {
    /// The JIT.
    Jit(Options),
    /// The interpreter.
    Interpreter,
}

/// Why a launch did not finish.
#[derive(Debug)]
pub enum Failure {
    /// The kernel faulted or ran out of time.
    Fault(Box<Report>),
    /// Its caller cancelled it.
    Cancelled,
    /// The JIT cannot compile the kernel for it.
    Compile(CompileError),
}

impl Failure {
    /// Explains why an engine stopped. An engine knows only that it was interrupted; `control` knows why.
    pub(crate) fn of(
        stop: Stop,
        kernel: &Kernel,
        origin: Option<&CodeOrigin>,
        launch: &Launch,
        control: &Control<'_>,
    ) -> Self {
        let dispatch = &launch.dispatch();
        let report = match (stop, control.timeout) {
            (Stop::Fault(fault), _) => launch.host.report(kernel, origin, dispatch, fault),
            (_, Some(timeout)) if !control.is_cancelled() => {
                Report::of_timeout(kernel, &dispatch.geometry, stop.workgroup(), timeout)
            }
            _ => return Self::Cancelled,
        };
        Self::Fault(Box::new(report))
    }
}

/// All that is needed to lift a kernel again.
#[derive(Clone)]
pub struct CodeOrigin {
    /// Its code object.
    pub object: Arc<CodeObject>,
    /// Its position in that object's metadata.
    pub position: usize,
    /// Where the object's image lies.
    pub image_address: u64,
}

/// A kernel, with what its launches have in common.
pub struct Executable {
    /// What a dispatch packet calls the kernel: the address of its descriptor, if it has one.
    pub kernel_object: u64,
    /// Where it came from, if it is machine code.
    pub origin: Option<CodeOrigin>,
    /// What reads its `printf` buffer. Without one, that is null.
    pub printer: Option<Arc<crate::Printer>>,
    kernel: Arc<Kernel>,
    /// The kernel as the engines run it.
    with_yields: Arc<Kernel>,
    yields: bool,
    /// None on the interpreter.
    program: Option<Program>,
    pace: Pace,
    pub(crate) engine: Engine,
}

/// What an engine needs to run one launch.
pub(crate) enum Code {
    Compiled(Arc<wavejit_jit::Code>),
    Interpreted(Arc<Kernel>),
}

impl Code {
    /// Runs one workgroup at a time.
    pub(crate) fn runner<'a>(&'a self, dispatch: Dispatch<'a>) -> Runner<'a> {
        match self {
            Self::Compiled(code) => {
                let mut runner = wavejit_jit::Runner::new(code, dispatch);
                Box::new(move |index, poll, how| runner.supervised(index..index + 1, poll, how))
            }
            Self::Interpreted(kernel) => {
                let mut runner = wavejit_interp::Runner::new(kernel, dispatch);
                Box::new(move |index, poll, how| runner.supervised(index..index + 1, poll, how))
            }
        }
    }
}

/// A launch with its code, for the scheduler to share between threads.
struct Ready {
    code: Code,
    launch: Launch,
}

impl Work for Ready {
    fn with_runner(&self, body: impl FnOnce(&mut Run<'_>)) {
        let dispatch = self.launch.dispatch();
        match &self.code {
            Code::Compiled(code) => {
                let mut runner = wavejit_jit::Runner::new(code, dispatch);
                body(&mut |workgroups, poll| runner.run(workgroups, poll));
            }
            Code::Interpreted(kernel) => {
                let mut runner = wavejit_interp::Runner::new(kernel, dispatch);
                body(&mut |workgroups, poll| runner.run(workgroups, poll));
            }
        }
    }
}

impl Executable {
    /// Nothing is compiled until a launch needs it.
    pub fn new(kernel: Arc<Kernel>, engine: &Engine) -> Self {
        let with_yields = with_yields(&kernel);
        Self::of_forms(kernel, with_yields, engine)
    }

    pub(crate) fn of_forms(kernel: Arc<Kernel>, with_yields: Arc<Kernel>, engine: &Engine) -> Self {
        let program = match engine {
            Engine::Jit(options) => Some(Program::new(with_yields.clone(), options.clone())),
            Engine::Interpreter => None,
        };
        Self {
            kernel_object: 0,
            origin: None,
            printer: None,
            kernel,
            yields: with_yields.yields(),
            with_yields,
            program,
            pace: Pace::default(),
            engine: engine.clone(),
        }
    }

    /// The kernel.
    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    /// The kernel as the checker needs it, with its yields. Machine code is lifted again for that.
    pub fn for_checking(&self) -> Result<Arc<Kernel>, wavejit_frontends::Error> {
        let Some(origin) = &self.origin else {
            return Ok(self.with_yields.clone());
        };
        let (object, address) = (&origin.object, origin.image_address);
        let mut kernel = with_ieee_floats(|| object.lift_for_checking(origin.position, address))?;

        // This one may have been given another size of stack.
        kernel.signature.stack_bytes = self.kernel.signature.stack_bytes;
        for (array, ours) in kernel.arrays.iter_mut().zip(&self.kernel.arrays) {
            array.bytes = ours.bytes;
        }
        Ok(with_yields(&Arc::new(kernel)))
    }

    /// Whether its workgroups may wait, and so be set aside while others run.
    pub fn yields(&self) -> bool {
        self.yields
    }

    /// How the workgroups of `launch` take turns, if they may wait.
    pub(crate) fn turns(&self, launch: &Launch) -> Option<Turns> {
        self.yields.then(|| {
            let items = launch.dispatch().geometry.workgroup_items();
            Turns {
                resident: resident_workgroups(&self.kernel, items),
                rests: true,
            }
        })
    }

    /// Makes the code for `launch` ready, so that running it compiles nothing.
    pub fn compile(&self, launch: &Launch) -> Result<(), Failure> {
        self.code(launch).map(drop)
    }

    /// Asks the JIT about the kernel and `launch`. On the interpreter, it answers with its default options.
    fn ask_jit<T>(
        &self,
        launch: &Launch,
        question: impl FnOnce(&Program, &Dispatch) -> Result<T, CompileError>,
    ) -> Result<T, Failure> {
        let dispatch = launch.dispatch();
        let answer = match &self.program {
            Some(program) => question(program, &dispatch),
            None => question(
                &Program::new(self.with_yields.clone(), Options::default()),
                &dispatch,
            ),
        };
        answer.map_err(Failure::Compile)
    }

    /// What the JIT makes of the kernel for `launch`.
    pub fn explain(&self, launch: &Launch) -> Result<Explanation, Failure> {
        self.ask_jit(launch, Program::explain)
    }

    /// The shape that the JIT finds for each access in `launch`.
    pub fn accesses(
        &self,
        launch: &Launch,
    ) -> Result<Vec<(Loc, AccessKind, AccessShape)>, Failure> {
        self.ask_jit(launch, Program::accesses)
    }

    pub(crate) fn code(&self, launch: &Launch) -> Result<Code, Failure> {
        match &self.program {
            Some(program) => program
                .specialise(&launch.dispatch())
                .map(Code::Compiled)
                .map_err(Failure::Compile),
            None => Ok(Code::Interpreted(self.with_yields.clone())),
        }
    }

    /// Runs a launch that was made for this kernel.
    pub fn run(
        &self,
        launch: Launch,
        workers: &Workers,
        control: &mut Control<'_>,
    ) -> Result<(), Failure> {
        let code = self.code(&launch)?;
        let geometry = launch.dispatch().geometry;
        let turns = self.turns(&launch);
        let job = Job::new(
            Ready { code, launch },
            geometry.workgroup_total(),
            geometry.workgroup_items(),
            turns,
        );
        let Ready { code, launch } = &job.work;

        // Nothing notes what this launch writes, so a later check must take everything as written.
        let dispatch = launch.dispatch();
        dispatch.memory.assume_written();

        let result = if control.schedule_seed.is_some() {
            let shuffle = Shuffle::new(&geometry, control.schedule_seed);
            let mut runner = code.runner(dispatch);
            run_in_turn(&shuffle, turns, control, |turn| turn.run(&mut runner, None))
        } else {
            workers.run(&job, &self.pace, control)
        };

        // Even after a fault, since what was printed may explain it.
        launch.print();
        result
            .map_err(|stop| Failure::of(stop, &self.kernel, self.origin.as_ref(), launch, control))
    }
}
