//! Tests of `wavejit exec`, with shell scripts and with C programs that stand in for HIP programs.
//!
//! They need the HIP library, which `cargo test --workspace --test exec` builds. Real HIP programs are in `tests/hip`.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod finding_the_library;
mod reporting;
mod running;

use std::path::PathBuf;
use std::process::{Command, Output};
use tempfile::TempDir;

const WAVEJIT: &str = env!("CARGO_BIN_EXE_wavejit");

/// A folder in which a test's commands run.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::with_prefix("exec test ").unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command
            .env_remove("HIP_PATH")
            .env("ROCM_PATH", self.path("rocm"));
        command
    }

    /// `wavejit exec ARGS`.
    fn exec(&self, args: &[&str]) -> Command {
        let mut command = self.command(WAVEJIT);
        command.arg("exec").args(args);
        command
    }

    /// `wavejit exec FLAGS -- sh -c SCRIPT`.
    fn script(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.exec(flags);
        command.args(["--", "sh", "-c", script]);
        command
    }
}

/// The standard output of a command that must succeed without a word on standard error.
#[track_caller]
fn quiet_output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(stderr(&output), "");
    assert!(output.status.success(), "{}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
