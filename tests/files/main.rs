//! Runs every `.sfir` file in the folders here, and the benchmark kernels, through the `wavejit` binary. A
//! file's comments are its tests:
//!
//! ```text
//! // run: --grid 4 --arg f32[1,2,nan,-0] --arg zeros:u32:8      flags of `wavejit run`; TYPE[...] is a buffer
//! // arg 1: 7 0*3 10..14                                        a buffer afterwards, exactly
//! // succeeds
//! // fault: out_of_bounds at 3,0,0: load x[i]                   its kind; optionally its work-item and statement
//! // refused: words of the message
//! // finds: data_race: load x[j] after store x[i]; KIND: ...    `wavejit check` is run, and finds exactly these
//! // finds nothing
//! ```
//!
//! Runs that follow one another share the expectations after them. The JIT makes each at every width of vectors
//! that the machine has, unless its flags choose. Files in `frozen` are never edited.

mod case;
mod machine_code;
mod optimisations;
mod values;

use case::{Case, Expectation};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use wavejit_jit::VectorBits;

fn wavejit(command: &str, file: &Path, flags: &[String]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_wavejit"))
        .arg(command)
        .arg(file)
        .args(flags)
        .env_remove("WAVEJIT_VECTOR_BITS")
        .output()
        .unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
}

/// `flags` with each width that this machine has. Flags that choose a target or a width stay as they are, and give
/// nothing on a machine that lacks their width.
fn at_each_width(flags: &[String]) -> Vec<Vec<String>> {
    let mut widths = VectorBits::of_host().map(|bits| bits.get().to_string());
    let value_of = |name| flags.iter().skip_while(|&flag| flag != name).nth(1);
    match (value_of("--vector-bits"), value_of("--target")) {
        (None, None) => widths
            .map(|bits| [flags, &["--vector-bits".into(), bits]].concat())
            .collect(),
        (Some(chosen), _) if !widths.any(|bits| bits == *chosen) => Vec::new(),
        _ => vec![flags.to_vec()],
    }
}

/// Makes the text to run from a file and the flags of one of its launches.
type Prepare = fn(&Path, &[String]) -> String;

fn check_all(engine: &str, prepare: Prepare) {
    let folders = entries(Path::new("tests/files")).chain(["benches/kernels".into()]);
    let files: Vec<_> = folders
        .flat_map(|folder| entries(&folder))
        .filter(|file| file.extension() == Some("sfir".as_ref()))
        .collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        for mut case in case::read(&file) {
            let launches = match engine {
                "jit" => at_each_width(&case.flags),
                _ => vec![case.flags.clone()],
            };
            for flags in launches {
                case.flags = flags;
                if let Err(why) = check(&file, &case, engine, prepare) {
                    let flags = case.flags.join(" ");
                    failures.push(format!("{}:{}: {flags}: {why}", file.display(), case.line));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check(original: &Path, case: &Case, engine: &str, prepare: Prepare) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let stage =
        |(n, flag): (usize, &String)| values::stage(flag, &folder.path().join(format!("{n}.npy")));
    let mut flags: Vec<_> = case.flags.iter().enumerate().map(stage).collect();
    let mut text = prepare(original, &flags);
    // What is refused may have no printed form.
    if text.is_empty() && matches!(case.expectations[..], [Expectation::Refusal(_)]) {
        text = as_written(original, &flags);
    }
    let (file, out) = (folder.path().join("test.sfir"), folder.path().join("out"));
    std::fs::write(&file, &text).unwrap();
    flags.extend(["--json", "--engine", engine, "--out", out.to_str().unwrap()].map(String::from));
    let is_check = case
        .expectations
        .iter()
        .any(|expectation| matches!(expectation, Expectation::Findings(_)));
    let output = wavejit(if is_check { "check" } else { "run" }, &file, &flags);
    let report: Value =
        serde_json::from_slice(&output.stdout).map_err(|_| format!("{output:?}"))?;
    let require = |status, holds: bool| {
        if holds && output.status.code() == Some(status) {
            Ok(())
        } else {
            Err(report.to_string())
        }
    };
    let is_at = |fault: &Value, statement: &String| {
        let at = |key: &str| Some(fault["location"][key].as_u64()? as usize - 1);
        let source = || text.lines().nth(at("line")?)?.get(at("column")?..);
        // Printed text has no comments, and names of its own.
        !text.contains("// run:") || source().is_some_and(|rest| rest.starts_with(statement))
    };
    case.expectations
        .iter()
        .try_for_each(|expectation| match expectation {
            Expectation::Success => require(0, true),
            Expectation::Buffer(n, expected) => {
                require(0, true)?;
                values::compare(&out.join(format!("arg{n}.npy")), expected)
                    .map_err(|why| format!("arg {n}: {why}"))
            }
            Expectation::Refusal(words) => require(
                2,
                report["error"]["message"]
                    .as_str()
                    .is_some_and(|message| message.contains(words)),
            ),
            Expectation::Fault {
                kind,
                work_item,
                statement,
            } => {
                let fault = &report["fault"];
                require(
                    1,
                    fault["kind"] == *kind
                        && work_item
                            .as_ref()
                            .is_none_or(|item| fault["work_item"] == *item)
                        && statement
                            .as_ref()
                            .is_none_or(|statement| is_at(fault, statement)),
                )
            }
            Expectation::Findings(expected) => {
                let found = report["findings"]
                    .as_array()
                    .filter(|found| found.len() == expected.len());
                let matches = |(found, (kind, statements)): (&Value, &(String, Vec<String>))| {
                    found["kind"] == *kind
                        && [found, &found["earlier"]]
                            .iter()
                            .zip(statements)
                            .all(|(side, statement)| is_at(side, statement))
                };
                require(
                    (!expected.is_empty()).into(),
                    found.is_some_and(|found| found.iter().zip(expected).all(matches)),
                )
            }
        })
}

fn as_written(file: &Path, _: &[String]) -> String {
    std::fs::read_to_string(file).unwrap()
}

#[test]
fn on_the_interpreter() {
    check_all("interp", as_written);
}

#[test]
fn on_the_jit() {
    check_all("jit", as_written);
}

#[test]
fn the_benchmark_kernels_are_clean() {
    for file in entries(Path::new("benches/kernels")) {
        for mut case in case::read(&file) {
            case.expectations.push(Expectation::Findings(Vec::new()));
            assert_eq!(
                check(&file, &case, "jit", as_written),
                Ok(()),
                "{}",
                file.display()
            );
        }
    }
}

#[test]
fn as_windows_saves_them() {
    check_all("interp", |file, flags| {
        format!(
            "\u{feff}{}",
            as_written(file, flags)
                .replace('\n', "\r\n")
                .replace("  ", "\t")
        )
    });
}

/// What `inspect` prints of `stage` when it is given `flags`.
fn printed(stage: &str, file: &Path, flags: &[String]) -> String {
    let output = wavejit(
        "inspect",
        file,
        &[flags, &["--emit".into(), stage.into()]].concat(),
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn printed_and_read_back() {
    check_all("interp", |file, flags| {
        printed(
            "sfir",
            file,
            flags
                .windows(2)
                .find(|pair| pair[0] == "--entry")
                .unwrap_or_default(),
        )
    });
}

#[test]
fn optimised_printed_and_read_back() {
    check_all("interp", |file, flags| printed("optimised", file, flags));
}
