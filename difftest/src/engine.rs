//! Runs a whole launch on one thread of either engine.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};
use wavejit_ir::waiting::with_yields;
use wavejit_ir::{Fault, Kernel};
use wavejit_jit::{Optimisation, Options, Program};
use wavejit_memory::{Dispatch, Poll, Stop};
use wavejit_runtime::{Turns, resident_workgroups, run_alone};

/// A run is taken to be endless after this many polls, which no generated program comes near. Counting them,
/// unlike a clock, gives the same answer every time.
pub(crate) const MAX_POLLS: u32 = 10_000;

/// Which engine to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Engine {
    Interpreter,
    Jit,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every workgroup ran.
    Finished,
    /// The kernel faulted.
    Fault(Fault),
    /// It was stopped for taking too long.
    Endless,
    /// The engine refused the kernel or panicked, with this message.
    Failed(String),
}

impl Engine {
    /// Both engines.
    pub const ALL: [Engine; 2] = [Self::Interpreter, Self::Jit];

    /// Runs every workgroup. Also gives the optimisations that changed the code.
    pub fn run(
        self,
        kernel: &Arc<Kernel>,
        options: &Options,
        dispatch: Dispatch<'_>,
    ) -> (Ending, Vec<Optimisation>) {
        self.run_within(MAX_POLLS, kernel, options, dispatch)
    }

    /// As [`Engine::run`], but the run is endless after `max_polls`.
    pub(crate) fn run_within(
        self,
        max_polls: u32,
        kernel: &Arc<Kernel>,
        options: &Options,
        dispatch: Dispatch<'_>,
    ) -> (Ending, Vec<Optimisation>) {
        let mut polls = 0;
        let mut poll = |_| {
            polls += 1;
            polls < max_polls
        };
        let mut used = Vec::new();
        let result = catching(|| match self {
            Self::Interpreter => Ok(interpret(kernel, dispatch, &mut poll)),
            Self::Jit => {
                let program = Program::new(with_yields(kernel), options.clone());
                let code = program
                    .specialise(&dispatch)
                    .map_err(|error| error.to_string())?;
                used = code.optimisations_used();
                let mut runner = wavejit_jit::Runner::new(&code, dispatch);
                Ok(run_all(kernel, dispatch, &mut poll, |workgroups, poll| {
                    runner.run(workgroups, poll)
                }))
            }
        });
        let ending = match result {
            Ok(Ok(())) => Ending::Finished,
            Ok(Err(Stop::Fault(fault))) => Ending::Fault(fault),
            Ok(Err(Stop::Interrupted(_) | Stop::Yielded { .. })) => Ending::Endless,
            Err(message) => Ending::Failed(message),
        };
        (ending, used)
    }
}

/// Runs every workgroup on the interpreter.
pub(crate) fn interpret(
    kernel: &Arc<Kernel>,
    dispatch: Dispatch<'_>,
    poll: &mut Poll<'_>,
) -> Result<(), Stop> {
    let yielding = with_yields(kernel);
    let mut runner = wavejit_interp::Runner::new(&yielding, dispatch);
    run_all(kernel, dispatch, poll, |workgroups, poll| {
        runner.run(workgroups, poll)
    })
}

/// Runs every workgroup as the runtime would on one thread, but never sleeps: there is no host to wait for.
fn run_all(
    kernel: &Arc<Kernel>,
    dispatch: Dispatch<'_>,
    poll: &mut Poll<'_>,
    mut run: impl FnMut(Range<u64>, &mut Poll<'_>) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let total = dispatch.geometry.workgroup_total();
    if !with_yields(kernel).yields() {
        return run(0..total, poll);
    }

    let turns = Turns {
        resident: resident_workgroups(kernel, dispatch.geometry.workgroup_items()),
        rests: false,
    };
    run_alone(total, Some(turns), poll, |index, poll| {
        run(index..index + 1, poll)
    })
}

/// Runs `job`, and turns a panic into an error. The panic prints nothing, since shrinking repeats it many times.
pub(crate) fn catching<T>(job: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    thread_local! {
        /// Present while this thread runs a job; what its panic said.
        static CAUGHT: RefCell<Option<String>> = const { RefCell::new(None) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            CAUGHT.with_borrow_mut(|caught| match caught {
                Some(message) => *message = panic.to_string().replace('\n', " "),
                None => print(panic),
            });
        }));
    });
    CAUGHT.set(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(job));
    let message = CAUGHT.take().unwrap_or_default();
    result.unwrap_or(Err(message))
}
