//! A file that a queue writes as it runs. A failure does not halt the queue; it is reported at the end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// Why a capture or a timeline is missing or incomplete.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {}", .0.display(), .1)]
pub struct FileError(PathBuf, io::Error);

pub(crate) struct Output {
    path: PathBuf,
    file: io::Result<BufWriter<File>>,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let file = File::create(path).map_err(|error| FileError(path.into(), error))?;
        Ok(Self {
            path: path.into(),
            file: Ok(BufWriter::new(file)),
        })
    }

    /// Does nothing after the first failure.
    pub fn write(&mut self, action: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(action) {
            self.file = Err(error);
        }
    }

    pub fn finish(self) -> Result<(), FileError> {
        self.file
            .and_then(|mut file| file.flush())
            .map_err(|error| FileError(self.path, error))
    }
}
