//! Arguments, streams, signals and the exit status pass through.

use crate::{Folder, WAVEJIT, quiet_output, stderr};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

/// Starts a script and waits for its first line.
fn started(mut command: Command) -> Child {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!(line, "ready\n");
    child
}

#[test]
fn arguments_reach_the_program_as_they_are() {
    let folder = Folder::new();
    for separator in [&["--"][..], &[]] {
        let mut command = folder.exec(separator);
        command.args(["printf", "%s|", "--json", "--help", "", "--", "a b"]);
        let output = command.arg(OsStr::from_bytes(b"\xff")).output().unwrap();
        assert_eq!(output.stdout, b"--json|--help||--|a b|\xff|");
    }
}

#[test]
fn streams_and_the_status_pass_through() {
    let folder = Folder::new();
    let mut command = folder.script(&[], "cat; echo complaint >&2; exit 42");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input").unwrap();

    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, b"input");
    assert_eq!(stderr(&output), "complaint\n");
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn the_flags_become_the_settings_whatever_was_inherited() {
    let folder = Folder::new();
    let script = r#"printf %s "${WAVEJIT_CHECK-unset} $WAVEJIT_GPU $WAVEJIT_TIMEOUT""#;

    let mut plain = folder.script(&[], script);
    assert_eq!(
        quiet_output(plain.env("WAVEJIT_CHECK", "1")),
        "unset gfx1201 600"
    );

    let mut checked = folder.script(&["--check", "--timeout", "0.25"], script);
    assert_eq!(quiet_output(&mut checked), "1 gfx1201 0.25");
}

#[test]
fn the_checkers_flags_reach_the_library_unless_a_rule_is_wrong() {
    let folder = Folder::new();
    let script = r#"printf %s "$WAVEJIT_SUPPRESS $WAVEJIT_SHADOW_LIMIT""#;
    let run = |flags: &str| folder.script(&Vec::from_iter(flags.split(' ')), script);

    let flags = "--check --suppress data_race@7 --suppress missing_wait --shadow-limit 9";
    assert_eq!(quiet_output(&mut run(flags)), "data_race@7\nmissing_wait 9");
    for wrong in ["--check --suppress typo", "--suppress data_race"] {
        assert_eq!(run(wrong).output().unwrap().status.code(), Some(2));
    }
}

#[test]
fn the_command_dies_of_the_signal_that_ended_the_program() {
    let folder = Folder::new();
    for signal in [Signal::SEGV, Signal::ABORT, Signal::PIPE, Signal::KILL] {
        let script = format!("ulimit -c 0; kill -{} $$", signal.as_raw());
        let status = folder.script(&[], &script).status().unwrap();
        assert_eq!(status.signal(), Some(signal.as_raw()));
    }
}

#[test]
fn a_signal_to_the_command_reaches_the_program() {
    let folder = Folder::new();
    for signal in [Signal::TERM, Signal::USR1, Signal::ALARM] {
        let script = format!(
            "trap 'exit 7' {}; echo ready; for i in $(seq 600); do sleep 0.05; done",
            signal.as_raw()
        );
        let mut child = started(folder.script(&[], &script));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
}

#[test]
fn killing_the_command_kills_the_program() {
    let folder = Folder::new();
    let script = "echo ready; for i in $(seq 600); do sleep 0.05; done; echo survived";
    let mut command = folder.script(&[], script);
    command.env("TMPDIR", folder.path(""));

    let mut child = started(command);
    child.kill().unwrap();
    child.wait().unwrap();

    let mut rest = String::new();
    child.stdout.unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "");
}

#[test]
fn the_program_inherits_what_is_blocked_and_ignored() {
    let folder = Folder::new();
    let masks = |launcher: &[&str]| {
        let mut command = folder.command("bash");
        let script = r#"trap '' HUP CHLD; exec "$@" grep -E '^Sig(Blk|Ign)' /proc/self/status"#;
        quiet_output(command.args(["-c", script, "bash"]).args(launcher))
    };
    assert_eq!(masks(&[WAVEJIT, "exec"]), masks(&[]));
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let folder = Folder::new();
    folder.write("local", "");
    let cases: [(&[&str], &str); 7] = [
        (&[], "<PROGRAM>"),
        (&["./missing"], "cannot run ./missing: No such file"),
        (&["local"], "write `./local`"),
        (&["./local"], "cannot run ./local: Permission denied"),
        (&["--gpu", "gfx1", "echo", "ran"], "gfx1201"),
        (
            &["--timeout", "soon", "echo", "ran"],
            "give a number of seconds",
        ),
        (
            &["--report", "no/r.json", "echo", "ran"],
            "cannot write no/r.json",
        ),
    ];

    for (args, message) in cases {
        let output = folder.exec(args).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{args:?}");
        assert!(stderr(&output).contains(message), "{}", stderr(&output));
        assert_eq!(output.stdout, b"");
    }

    let output = folder.exec(&["--json", "true"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("use --report"));
}

#[test]
fn the_width_of_vectors_is_passed_on_or_refused_at_once() {
    const SCRIPT: &str = "echo $WAVEJIT_VECTOR_BITS";
    let folder = Folder::new();
    let run = |flags: &[&str]| {
        let mut command = folder.script(flags, SCRIPT);
        command.env("WAVEJIT_VECTOR_BITS", "100").output().unwrap()
    };

    assert_eq!(run(&["--vector-bits", "128"]).stdout, b"128\n");

    let refused = run(&[]);
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0));
    assert!(stderr(&refused).contains("WAVEJIT_VECTOR_BITS is \"100\""));
}
