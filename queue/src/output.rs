//! A file that a queue writes as it runs. A failure does not halt the queue; it is reported at the end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// Why a capture or a timeline is missing or incomplete.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: io::Error,
}

pub(crate) struct Output {
    path: PathBuf,
    /// Replaced by the first failure to write it.
    file: io::Result<BufWriter<File>>,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let file = File::create(path).map_err(|cause| FileError {
            path: path.into(),
            cause,
        })?;
        Ok(Self {
            path: path.into(),
            file: Ok(BufWriter::new(file)),
        })
    }

    /// Does nothing after the first failure.
    pub fn write(&mut self, action: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Ok(file) = &mut self.file
            && let Err(error) = action(file)
        {
            self.file = Err(error);
        }
    }

    pub fn finish(self) -> Result<(), FileError> {
        self.file
            .and_then(|mut file| file.flush())
            .map_err(|cause| FileError {
                path: self.path,
                cause,
            })
    }
}
