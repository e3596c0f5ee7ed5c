//! The binary as a process: pipes and signals.
#![cfg(unix)]

use crate::sandbox::Sandbox;
use std::io::Write;
use std::process::{Command, Stdio};

#[test]
fn closed_pipes_do_not_change_the_exit_status() {
    let sandbox = Sandbox::new();
    for (line, status) in [
        ("inspect saxpy.sfir", 0),
        ("--help", 0),
        ("run saxpy.sfir --json", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = sandbox
            .command(line)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status()
            .unwrap();
        assert_eq!(done.code(), Some(status), "{line}");
    }
}

#[test]
fn ctrl_c_ends_an_endless_launch_and_leaves_no_output() {
    let sandbox = Sandbox::new();
    let line = "run /dev/stdin --grid 1024 --timeout 120 --arg zeros:u8:8 --out out";
    let mut child = sandbox.command(line).stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so that the child is known to have started once it is written.
    let text = crate::source("x: *u8", "loop { }") + &"\n".repeat(2 << 20);
    child
        .stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!sandbox.path("out").exists());
}
