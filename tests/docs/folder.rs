//! The scratch folder in which one page's commands run.

use crate::{PROJECT, Verdict};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

pub struct Folder(TempDir);

pub fn program_of(command: &str) -> &str {
    command.split_whitespace().next().unwrap_or_default()
}

fn directory_of(program: &str) -> &str {
    Path::new(program).parent().unwrap().to_str().unwrap()
}

impl Folder {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for name in ["benches", "examples", "tests"] {
            let original = Path::new(PROJECT).join(name);
            std::os::unix::fs::symlink(original, folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// Runs a command that must end with `status`, and gives its output.
    pub fn run(&self, command: &str, status: i32) -> Result<String, String> {
        self.run_with_path(command, status, &std::env::var("PATH").unwrap())
    }

    /// Checks what can be checked of a command without running it: its syntax, the flags of
    /// `wavejit` and of `cargo`, and that a script of the project exists.
    pub fn parse(&self, command: &str) -> Verdict {
        self.write("command.sh", command);
        self.run("sh -n command.sh", 0)?;

        let program = program_of(command);
        if matches!(program, "wavejit" | "cargo") {
            // Both refuse a wrong flag that comes before `--help`. So that goes last, but not in
            // a comment or among the flags that cargo passes on.
            let mut own_flags = command;
            for separator in [" #", " -- "] {
                if let Some((before, _)) = own_flags.split_once(separator) {
                    own_flags = before;
                }
            }

            // With no other program on the path, a `$(...)` among the flags runs nothing.
            let path = directory_of(env!("CARGO"));
            self.run_with_path(&format!("{own_flags} --help"), 0, path)?;
        } else if program.contains('/') && !Path::new(PROJECT).join(program).exists() {
            return Err(format!("there is no such script as `{program}`"));
        }
        Ok(())
    }

    /// `path` is searched after the directory of the `wavejit` under test.
    fn run_with_path(&self, command: &str, status: i32, path: &str) -> Result<String, String> {
        let wavejit = directory_of(env!("CARGO_BIN_EXE_wavejit"));
        let done = Command::new("/bin/sh")
            .args(["-c", &format!("exec 2>&1\n{command}")])
            .current_dir(self.0.path())
            .env("PATH", format!("{wavejit}:{path}"))
            .env("NO_COLOR", "1")
            .output()
            .unwrap();

        let output = String::from_utf8_lossy(&done.stdout).into_owned();
        match done.status.code() {
            Some(code) if code == status => Ok(output),
            Some(code) => Err(format!("`{command}` has status {code}:\n{output}")),
            None => Err(format!("`{command}` ended by {}:\n{output}", done.status)),
        }
    }
}
