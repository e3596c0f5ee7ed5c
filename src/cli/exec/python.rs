//! Carries the Python package that runs Triton, so that it works in whichever Python the program starts.

use std::path::{Path, PathBuf};
use std::{fs, io};

const PACKAGE: &str = "wavejit_triton";

/// The package's module that is written out as `sitecustomize`, which Python imports as it starts.
const STARTUP: &str = "startup.py";

struct Module {
    name: &'static str,
    text: &'static str,
}

static MODULES: &[Module] = include!(concat!(env!("OUT_DIR"), "/python.rs"));

impl Module {
    fn path_in(&self, library_folder: &Path) -> PathBuf {
        match self.name {
            STARTUP => search_path(library_folder).join("sitecustomize.py"),
            name => search_path(library_folder).join(PACKAGE).join(name),
        }
    }
}

/// What belongs on `PYTHONPATH`.
pub fn search_path(library_folder: &Path) -> PathBuf {
    library_folder.join("python")
}

pub fn unpack(library_folder: &Path) -> io::Result<()> {
    fs::create_dir_all(search_path(library_folder).join(PACKAGE))?;
    for module in MODULES {
        fs::write(module.path_in(library_folder), module.text)?;
    }
    Ok(())
}

pub fn is_whole(library_folder: &Path) -> bool {
    MODULES.iter().all(|module| {
        let file = fs::metadata(module.path_in(library_folder));
        file.is_ok_and(|file| file.len() == module.text.len() as u64)
    })
}
