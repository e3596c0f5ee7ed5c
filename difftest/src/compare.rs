//! The checks that a case goes through, and what counts as a difference.

use crate::engine::catching;
use crate::{Case, Ending, Engine, Outcome};
use std::iter::zip;
use std::sync::Arc;
use wavejit_frontends::text;
use wavejit_ir::waiting::with_yields;
use wavejit_ir::{Fault, FaultCause, Loc, Source};
use wavejit_jit::{Options, Program, Target};

/// How many bytes a difference shows.
const WORD: usize = 4;

/// What is set against the interpreter's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Check {
    /// Nothing: the case need only be made, and interpreted, without a crash.
    Setup,
    /// The JIT's run.
    Jit,
    /// The interpreter's run of the kernel after it has been printed and parsed.
    Text,
    /// Nothing runs: the kernel must compile for aarch64.
    Aarch64,
}

/// How a check failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// An engine or the parser refused the kernel or panicked.
    Failure(String),
    /// One run faulted or went on for ever and the other did not, or the faults differ.
    Ending {
        /// The interpreter's.
        expected: Ending,
        /// The other's.
        actual: Ending,
    },
    /// Both finished, and left different bytes.
    Bytes {
        /// The first argument that differs.
        argument: usize,
        /// The first byte that differs in it, or in the tail of a large buffer, rounded down to a
        /// multiple of 4.
        offset: usize,
        /// Up to 4 bytes from there, after the interpreter's run.
        expected: Vec<u8>,
        /// The same, after the other run.
        actual: Vec<u8>,
    },
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Failure(message) => f.write_str(message),
            Self::Ending { expected, actual } => {
                write!(f, "the run ends in {actual:?}, not {expected:?}")
            }
            Self::Bytes {
                argument,
                offset,
                expected,
                actual,
            } => {
                write!(
                    f,
                    "argument {argument} holds {actual:02x?} from byte {offset}, not {expected:02x?}"
                )
            }
        }
    }
}

impl Difference {
    /// The first difference between two runs. After a fault the bytes are unspecified, so they do
    /// not count.
    pub fn between(expected: &Outcome, actual: &Outcome) -> Option<Self> {
        match (&expected.ending, &actual.ending) {
            (Ending::Failed(message), _) | (_, Ending::Failed(message)) => {
                Some(Self::Failure(message.clone()))
            }
            (Ending::Finished, Ending::Finished) => Self::in_buffers(expected, actual),
            (expected, actual) if expected == actual => None,
            (expected, actual) => Some(Self::Ending {
                expected: expected.clone(),
                actual: actual.clone(),
            }),
        }
    }

    fn in_buffers(expected: &Outcome, actual: &Outcome) -> Option<Self> {
        let argument = zip(&expected.buffers, &actual.buffers).position(|(a, b)| a != b)?;
        let expected_words = expected.buffers[argument].chunks(WORD);
        let actual_words = actual.buffers[argument].chunks(WORD);

        for (word, (expected, actual)) in zip(expected_words, actual_words).enumerate() {
            if expected != actual {
                return Some(Self::Bytes {
                    argument,
                    offset: word * WORD,
                    expected: expected.to_vec(),
                    actual: actual.to_vec(),
                });
            }
        }
        None
    }
}

impl Check {
    /// Checks `case`, whose run on the interpreter gave `expected`. Names what the JIT did to
    /// `reached`.
    pub fn run(
        self,
        case: &Case,
        expected: &Outcome,
        reached: &mut dyn FnMut(String),
    ) -> Option<Difference> {
        match self {
            Self::Setup => None,
            Self::Jit => check_jit(case, expected, reached),
            Self::Text => check_text(case, expected),
            Self::Aarch64 => check_aarch64(case, reached),
        }
    }
}

fn check_jit(
    case: &Case,
    expected: &Outcome,
    reached: &mut dyn FnMut(String),
) -> Option<Difference> {
    let (run, buffers) =
        case.with_dispatch(|dispatch| Engine::Jit.run(&case.kernel, &case.options, dispatch));
    let (ending, optimisations) = run;
    for optimisation in optimisations.iter() {
        reached(optimisation.name().into());
    }
    Difference::between(expected, &Outcome { ending, buffers })
}

fn check_text(case: &Case, expected: &Outcome) -> Option<Difference> {
    match catching(|| reparsed(case)) {
        Ok(case) => {
            let actual = case.run(Engine::Interpreter);
            Difference::between(&unplaced(expected.clone()), &unplaced(actual))
        }
        Err(message) => Some(Difference::Failure(format!(
            "the printed kernel does not parse: {message}"
        ))),
    }
}

fn check_aarch64(case: &Case, reached: &mut dyn FnMut(String)) -> Option<Difference> {
    let options = Options {
        target: Target::Aarch64,
        ..case.options.clone()
    };
    let program = Program::new(with_yields(&case.kernel), options);

    // Explaining a launch compiles it, and runs nothing.
    let compiled = catching(|| {
        let (explanation, _) = case.with_dispatch(|dispatch| program.explain(&dispatch));
        explanation.map_err(|error| error.to_string())
    });
    match compiled {
        Ok(explanation) => {
            for (_, kind, shape) in &explanation.accesses {
                reached(format!("{shape:?} {kind:?}").to_lowercase());
            }
            None
        }
        Err(message) => Some(Difference::Failure(message)),
    }
}

fn reparsed(case: &Case) -> Result<Case, String> {
    let source = Arc::new(Source::new("printed", text::print(&case.kernel)));
    let kernel = text::parse(source)
        .map_err(|error| error.to_string())?
        .pop()
        .ok_or("it has no kernel")?;
    Ok(Case {
        kernel: Arc::new(kernel),
        ..case.clone()
    })
}

/// Drops what depends on how a kernel's places and traps are numbered.
fn unplaced(mut outcome: Outcome) -> Outcome {
    if let Ending::Fault(Fault { cause, loc, .. }) = &mut outcome.ending {
        *loc = Loc::default();
        match cause {
            FaultCause::DifferentBarrier { other } => *other = Loc::default(),
            FaultCause::Trap(index) => *index = 0,
            FaultCause::OutOfBounds { .. }
            | FaultCause::Misaligned { .. }
            | FaultCause::MaskedAtBarrier => {}
        }
    }
    outcome
}
