//! `wavejit diff`.

use super::compare::{Mismatch, Results};
use super::flags::{LaunchFlags, ResultFlags};
use super::outcome::{Failure, Output, error_json};
use super::setup::{Setup, load_kernel};
use super::terminal::counted;
use crate::error::printable;
use crate::{Engine, Error, FaultKind, Result};
use serde_json::json;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    results: ResultFlags,
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    // Two devices that allocate in the same order give the same addresses, so stored pointers compare equal.
    let load = |engine| load_kernel(&flags.launch, &flags.launch.device().engine(engine).threads(1).build()?);
    let jit = Setup::new(&flags.launch, load(Engine::Jit)?)?;
    let kernel = load(Engine::Interpreter)?;
    let interp = Setup { inputs: jit.inputs.copy_to(kernel.device())?, kernel, ..jit };
    let results = Results::new(&flags.results, &jit)?;

    match [fault_of(&jit)?, fault_of(&interp)?] {
        [None, None] => {}
        [Some(ours), Some(theirs)] if ours.fault() == theirs.fault() => {
            return Err(ours.note("both engines make this same fault").into());
        }
        faults => return Err(different_faults(&faults)),
    }
    for ((index, ours), (_, theirs)) in jit.inputs.arrays().zip(interp.inputs.arrays()) {
        if let Some(mismatch) = Mismatch::find(ours, theirs, |_, _| false) {
            return Err(mismatch.failure(&jit, index, "differs between the engines", ["jit", "interp"]));
        }
    }
    results.finish()?;

    let (name, buffers) = (jit.kernel.name(), jit.inputs.arrays().count() as u64);
    let elements: u64 = jit.inputs.arrays().map(|(_, array)| array.len()).sum();
    let text = format!(
        "{}: the JIT and the interpreter agree on {} in {}\n{}",
        printable(name),
        counted(elements, "element"),
        counted(buffers, "buffer"),
        results.summary(),
    );
    Ok(Output {
        text,
        json: json!({"kernel": name, "equal": true, "buffers": buffers, "elements": elements}),
    })
}

/// Runs the launch. A timeout tells nothing about the engine, so it ends the comparison as other errors do.
fn fault_of(setup: &Setup<'_>) -> Result<Option<Error>> {
    match setup.run() {
        Err(error) if error.fault().is_some_and(|fault| fault.kind() != FaultKind::Timeout) => {
            Ok(Some(error))
        }
        result => result.map(|()| None),
    }
}

fn different_faults([jit, interp]: &[Option<Error>; 2]) -> Failure {
    let note = |engine, error: &Option<Error>| match error
        .as_ref()
        .and_then(|error| Some((error, error.fault()?)))
    {
        Some((error, fault)) => format!("{engine}: {error}; {}", fault.culprit()),
        None => format!("{engine}: no fault"),
    };
    let json = |error: &Option<Error>| error.as_ref().map(error_json);
    Failure::Check {
        title: "the engines do not make the same fault".into(),
        notes: vec![note("jit", jit), note("interp", interp)],
        json: json!({"mismatch": {"jit": json(jit), "interp": json(interp)}}),
    }
}
