//! Writes `--out` so that no failure, and no Ctrl-C, leaves a file half written.

use super::argument::Given;
use super::array::Array;
use super::flags::ResultFlags;
use super::npy;
use super::setup::{Inputs, Setup};
use crate::{Error, Result};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::TempDir;

/// The status that shells give a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

/// The folder that outputs are written to before they get their names. Locked while files enter or leave it.
static STAGE: Mutex<Option<TempDir>> = Mutex::new(None);

fn stage() -> MutexGuard<'static, Option<TempDir>> {
    STAGE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn exit_on_ctrl_c() {
    // Without the handler Ctrl-C still ends the process, and at worst leaves a hidden folder.
    let _ = ctrlc::set_handler(|| {
        let mut stage = stage();
        *stage = None;
        std::process::exit(INTERRUPTED);
    });
}

/// The files that `--out` will write.
pub struct Destination<'a> {
    folder: &'a Path,
    files: Vec<(String, &'a Array)>,
    raw: bool,
}

impl<'a> Destination<'a> {
    /// Refuses, before the launch, a folder that cannot take the files or in which they would replace an input.
    pub fn new(folder: &'a Path, setup: &'a Setup<'_>, results: &ResultFlags) -> Result<Self> {
        if folder
            .ancestors()
            .find(|path| path.exists())
            .is_some_and(|path| !path.is_dir())
        {
            return Err(Error::io("write to", folder, "it is not a folder"));
        }
        let flags = setup.flags;
        let mut inputs: Vec<&Path> = results.expect.iter().map(|(_, path)| &**path).collect();
        inputs.extend(
            flags
                .arena
                .iter()
                .chain(&flags.kernarg)
                .chain([&flags.kernel])
                .map(PathBuf::as_path),
        );
        if let Inputs::List(list) = &setup.inputs {
            let buffers = flags
                .args
                .iter()
                .zip(list)
                .filter(|(_, given)| matches!(given, Given::Array(_)));
            inputs.extend(buffers.map(|(text, _)| Path::new(text)));
        }
        let inputs: Vec<_> = inputs
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect();

        let raw = matches!(setup.inputs, Inputs::Arena { .. });
        let name = |index| {
            if raw {
                "arena.bin".into()
            } else {
                format!("arg{index}.npy")
            }
        };
        let files: Vec<_> = setup
            .inputs
            .arrays()
            .map(|(index, array)| (name(index), array))
            .collect();
        for path in files.iter().map(|(name, _)| folder.join(name)) {
            if path.is_dir() {
                return Err(Error::io("write", &path, "it is a folder"));
            }
            if path.canonicalize().is_ok_and(|path| inputs.contains(&path)) {
                return Err(Error::io(
                    "write",
                    &path,
                    "it is an input of this run; give --out another folder",
                ));
            }
        }
        Ok(Self { folder, files, raw })
    }

    pub fn write(&self) -> Result<()> {
        let result = self.stage_and_rename();
        *stage() = None;
        result.map_err(|error| Error::io("write to", self.folder, error))
    }

    fn stage_and_rename(&self) -> std::io::Result<()> {
        fs::create_dir_all(self.folder)?;
        let staged = stage()
            .insert(TempDir::with_prefix_in(".wavejit-", self.folder)?)
            .path()
            .to_owned();
        for (name, array) in &self.files {
            let file = {
                let _stage = stage();
                File::create(staged.join(name))?
            };
            if self.raw {
                array.write_to(file)
            } else {
                npy::write(array, file)
            }?;
        }
        let _stage = stage();
        self.files
            .iter()
            .try_for_each(|(name, _)| fs::rename(staged.join(name), self.folder.join(name)))
    }
}
