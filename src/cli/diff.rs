//! `wavejit diff`.

use super::compare::{Comparison, Rule};
use super::flags::{LaunchFlags, ResultFlags};
use super::outcome::{Failure, Output};
use super::results::Results;
use super::setup::{Setup, chosen_gpu, load_kernel};
use super::terminal::counted;
use crate::error::printable;
use crate::json::error_json;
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
    let load = |engine| {
        load_kernel(
            &flags.launch,
            &flags.launch.device().engine(engine).threads(1).build()?,
        )
    };
    let jit = Setup::new(&flags.launch, load(Engine::Jit)?)?;
    let kernel = load(Engine::Interpreter)?;
    let interp = Setup {
        inputs: jit.inputs.copy_to(kernel.device())?,
        kernel,
        ..jit
    };
    let results = Results::new(&flags.results, &jit)?;

    run_and_compare(&jit, &interp)?;
    results.finish()?;

    let name = jit.kernel.name();
    let buffers = jit.inputs.listed().count() as u64;
    let elements: u64 = jit.inputs.listed().map(|(_, array)| array.len()).sum();
    let text = format!(
        "{}: the JIT and the interpreter agree on {} in {}\n{}",
        printable(name),
        counted(elements, "element"),
        counted(buffers, "buffer"),
        results.summary(),
    );
    let mut output = Output {
        text,
        json: json!({"kernel": name, "equal": true, "buffers": buffers, "elements": elements}),
    };
    output.append(chosen_gpu(&jit.kernel));
    Ok(output)
}

fn run_and_compare(jit: &Setup<'_>, interp: &Setup<'_>) -> Result<(), Failure> {
    match [fault_of(jit)?, fault_of(interp)?] {
        [None, None] => {}
        [Some(ours), Some(theirs)] if ours.fault() == theirs.fault() => {
            return Err(ours.note("both engines make this same fault").into());
        }
        faults => return Err(different_faults(&faults)),
    }

    for ((path, actual), (_, expected)) in jit.inputs.listed().zip(interp.inputs.listed()) {
        let comparison = Comparison {
            actual,
            read_as: actual.cell,
            expected,
            rule: Rule::SameBits,
        };
        if let Some(mismatch) = comparison.mismatch() {
            let differs = "differs between the engines";
            return Err(mismatch.failure(jit, path, differs, ["jit", "interp"]));
        }
    }
    Ok(())
}

/// Runs the launch. A timeout tells nothing about the engine, so it ends the comparison as other errors do.
fn fault_of(setup: &Setup<'_>) -> Result<Option<Error>> {
    let Err(error) = setup.run() else {
        return Ok(None);
    };
    match error.fault() {
        Some(fault) if fault.kind() != FaultKind::Timeout => Ok(Some(error)),
        _ => Err(error),
    }
}

fn different_faults([jit, interp]: &[Option<Error>; 2]) -> Failure {
    let note = |engine, error: &Option<Error>| {
        if let Some(error) = error
            && let Some(fault) = error.fault()
        {
            return format!("{engine}: {error}; {}", fault.culprit());
        }
        format!("{engine}: no fault")
    };
    let json = |error: &Option<Error>| error.as_ref().map(error_json);
    Failure::Check {
        title: "the engines do not make the same fault".into(),
        notes: vec![note("jit", jit), note("interp", interp)],
        json: json!({"mismatch": {"jit": json(jit), "interp": json(interp)}}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::{Args, Command, FromArgMatches};
    use serde_json::Value;

    /// The mismatch between two kernels, which stand for engines that disagree.
    fn mismatch(bodies: [&str; 2]) -> Option<Value> {
        let line = "diff k --grid 1 --arg zeros:f32:2x2".split(' ');
        let flags =
            Flags::from_arg_matches(&Flags::augment_args(Command::new("")).get_matches_from(line))
                .unwrap();
        let [jit, interp] = bodies.map(|body| {
            let module = crate::Device::new()
                .unwrap()
                .load_bytes("k", format!("sfir 2\nkernel k(x: *f32) {{ {body} }}"));
            Setup::new(&flags.launch, module.unwrap().only_kernel().unwrap()).unwrap()
        });
        match run_and_compare(&jit, &interp).err()? {
            Failure::Check { mut json, .. } => Some(json["mismatch"].take()),
            Failure::Error(error) => panic!("{error}"),
            Failure::Reported { reports, .. } => panic!("{reports:?}"),
        }
    }

    #[test]
    fn every_bit_counts_but_a_nans() {
        assert_eq!(mismatch(["store x[2], nan", "store x[2], -nan"]), None);
        assert_eq!(
            mismatch(["store x[2], nan", "store x[2], 1"]).unwrap()["jit"],
            "NaN"
        );
        let zeros = mismatch(["store x[2], -0.0", ""]).unwrap();
        assert_eq!(
            (&zeros["position"], &zeros["interp"]),
            (&json!([1, 0]), &json!(0.0))
        );
    }

    #[test]
    fn a_missing_or_different_fault_is_a_mismatch() {
        let missing = mismatch(["", "store x[4], 1"]).unwrap();
        assert_eq!(
            (&missing["jit"], &missing["interp"]["fault"]["offset"]),
            (&Value::Null, &json!(16))
        );
        assert_eq!(
            mismatch(["store x[5], 1", "store x[4], 1"]).unwrap()["jit"]["fault"]["offset"],
            20
        );
    }
}
