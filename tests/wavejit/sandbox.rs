//! A folder in which to run the binary.

use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// Holds `saxpy.sfir` and `gather.json` from the start.
pub struct Sandbox(TempDir);

pub struct Done {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        sandbox
            .write("saxpy.sfir", crate::SAXPY)
            .write("gather.json", crate::GATHER_V1);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    /// Writes `k.sfir`.
    pub fn kernel(&self, params: &str, body: &str) -> &Self {
        self.write("k.sfir", crate::source(params, body))
    }

    /// Writes a NumPy file in C order.
    pub fn npy(&self, name: &str, descr: &str, shape: &str, data: &[impl bytemuck::Pod]) -> &Self {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
        self.write(name, npy(&header, bytemuck::cast_slice(data)))
    }

    /// The type, shape and elements of a NumPy file.
    pub fn read_npy<T: npyz::Deserialize>(&self, name: &str) -> (String, Vec<u64>, Vec<T>) {
        let file = npyz::NpyFile::new(std::fs::File::open(self.path(name)).unwrap()).unwrap();
        (
            file.dtype().descr().replace('\'', ""),
            file.shape().to_vec(),
            file.into_vec().unwrap(),
        )
    }

    /// The elements of a NumPy file.
    pub fn elements<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        let (_, _, elements) = self.read_npy(name);
        elements
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavejit"));
        command
            .args(line.split_whitespace())
            .current_dir(self.0.path())
            .env_remove("WAVEJIT_VECTOR_BITS")
            .env("NO_COLOR", "1");
        command
    }

    pub fn run(&self, line: &str) -> Done {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Done {
            status: output.status.code().expect(&stderr),
            stdout,
            stderr,
        }
    }

    /// Runs with `--json`, and checks the exit status.
    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        let done = self.run(&format!("{line} --json"));
        assert_eq!(done.status, status, "{line}\n{}", done.stderr);
        done.stdout.parse().unwrap()
    }
}

pub fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16 + 1).to_le_bytes()[..],
        header.as_bytes(),
        b"\n",
        data,
    ]
    .concat()
}
