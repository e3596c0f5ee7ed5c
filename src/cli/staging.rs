//! Writes `--out` so that no failure, and no Ctrl-C, leaves a file half written.

use super::flags::ResultFlags;
use super::inputs::{ArgPath, Inputs};
use super::npy;
use super::setup::Setup;
use crate::{Error, Result};
use std::collections::HashSet;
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

/// The folder of `--out`.
pub struct Destination<'a> {
    folder: &'a Path,
}

impl<'a> Destination<'a> {
    /// Refuses, before the launch, a folder that cannot take the files or in which they would replace an input.
    pub fn new(folder: &'a Path, setup: &Setup<'_>, results: &ResultFlags) -> Result<Self> {
        let nearest_existing = folder.ancestors().find(|path| path.exists());
        if nearest_existing.is_some_and(|path| !path.is_dir()) {
            return Err(Error::io("write to", folder, "it is not a folder"));
        }

        let inputs = input_files(setup, results);
        for (path, _) in setup.inputs.listed() {
            let file = folder.join(file_name(&setup.inputs, path));
            if file.is_dir() {
                return Err(Error::io("write", &file, "it is a folder"));
            }
            if file.canonicalize().is_ok_and(|file| inputs.contains(&file)) {
                let why = "it is an input of this run; give --out another folder";
                return Err(Error::io("write", &file, why));
            }
        }
        Ok(Self { folder })
    }

    pub fn write(&self, buffers: &Inputs) -> Result<()> {
        let result = self.stage_and_rename(buffers);
        *stage() = None;
        result.map_err(|error| Error::io("write to", self.folder, error))
    }

    fn stage_and_rename(&self, buffers: &Inputs) -> std::io::Result<()> {
        fs::create_dir_all(self.folder)?;
        let staged = stage()
            .insert(TempDir::with_prefix_in(".wavejit-", self.folder)?)
            .path()
            .to_owned();

        for (path, array) in buffers.listed() {
            let file = {
                let _stage = stage();
                File::create(staged.join(file_name(buffers, path)))?
            };
            if buffers.is_raw() {
                array.write_to(file)?;
            } else {
                npy::write(array, file)?;
            }
        }

        let _stage = stage();
        for (path, _) in buffers.listed() {
            let name = file_name(buffers, path);
            fs::rename(staged.join(&name), self.folder.join(&name))?;
        }
        Ok(())
    }
}

fn file_name(buffers: &Inputs, path: &ArgPath) -> String {
    if buffers.is_raw() {
        "arena.bin".into()
    } else {
        format!("arg{path}.npy")
    }
}

/// The canonical path of every file that the command reads.
fn input_files(setup: &Setup<'_>, results: &ResultFlags) -> HashSet<PathBuf> {
    let mut files = vec![&setup.flags.kernel];
    files.extend(&setup.flags.arena);
    files.extend(&setup.flags.kernarg);
    files.extend(&setup.inputs.files);
    files.extend(results.expect.iter().map(|expected| &expected.file));
    files
        .into_iter()
        .filter_map(|file| file.canonicalize().ok())
        .collect()
}
