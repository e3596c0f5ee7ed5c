//! The findings that processes log reach one report. A shell function logs them here, as the library would.

use crate::{Folder, stderr};
use serde_json::{Value, json};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

const FOUND: &str = r#"found() { echo "{\"kind\":\"$1\"}" >>"$WAVEJIT_FINDINGS"; }"#;

fn run(script: &str) -> (Output, Value) {
    let folder = Folder::new();
    folder.write(
        "report.json",
        "an earlier report, which is longer than this one",
    );

    let mut command = folder.script(&["--report", "report.json"], &format!("{FOUND}; {script}"));
    let output = command.output().unwrap();
    let report = fs::read(folder.path("report.json")).unwrap();
    (output, serde_json::from_slice(&report).unwrap())
}

#[test]
fn a_clean_run_has_an_empty_report() {
    let (output, report) = run("true");
    assert!(output.status.success());
    assert_eq!(stderr(&output), "");
    assert_eq!(report, json!({"findings": []}));
}

#[test]
fn findings_of_all_processes_turn_success_into_status_1() {
    let (output, report) = run("cd /; (found trap) & wait; found data_race");
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(stderr(&output), "wavejit: 2 findings\n");
    assert_eq!(
        report,
        json!({"findings": [{"kind": "trap"}, {"kind": "data_race"}]})
    );
}

#[test]
fn a_program_that_fails_keeps_its_status() {
    let (output, report) = run("found trap; exit 3");
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(report, json!({"findings": [{"kind": "trap"}]}));
}

#[test]
fn a_program_that_is_killed_as_it_writes_loses_no_earlier_finding() {
    let (output, report) = run(r#"found trap; printf '{"ki' >>"$WAVEJIT_FINDINGS"; kill -KILL $$"#);
    assert_eq!(output.status.signal(), Some(9));
    assert!(stderr(&output).contains("1 finding, and 1 that"));
    assert_eq!(report, json!({"findings": [{"kind": "trap"}]}));
}
