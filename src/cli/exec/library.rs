//! Provides a folder with our HIP library under each of AMD's names, with the loader's auditor, and with the
//! Python package for Triton.
//!
//! The names are links to one file. The loader knows a file by its inode, so a process gets one copy of the library
//! however many names it uses.

use super::{no_library, python};
use crate::{Error, Result};
use rustix::fs::StatVfsMountFlags;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};
use tempfile::TempDir;

pub const AUDITOR: &str = "libwavejit_audit.so";
pub const UNVERSIONED_NAME: &str = "libamdhip64.so";
const LIBRARY: &str = "libwavejit_hip.so";
const NAMES: [&str; 4] = [
    UNVERSIONED_NAME,
    "libamdhip64.so.5",
    "libamdhip64.so.6",
    "libamdhip64.so.7",
];

const OWNER_ONLY: u32 = 0o700;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// What `build.rs` made.
struct Carried {
    auditor: &'static [u8],
    /// Empty in a build that uses the library beside it.
    library: &'static [u8],
    /// A hash of both, and of the Python package.
    digest: &'static str,
}

static CARRIED: Carried = Carried {
    auditor: include_bytes!(concat!(env!("OUT_DIR"), "/auditor")),
    library: include_bytes!(concat!(env!("OUT_DIR"), "/library")),
    digest: env!("WAVEJIT_HIP_DIGEST"),
};

/// Gives a folder in the user's cache if that can be had, and otherwise fills `scratch`, which lasts for one run.
pub fn provide(scratch: &Path) -> Result<PathBuf> {
    let filled = if CARRIED.library.is_empty() {
        let library = beside_command()?;
        symlink(library, scratch.join(LIBRARY)).and_then(|()| CARRIED.surround_library(scratch))
    } else if let Some(Ok(folder)) = cache().map(|cache| CARRIED.cached_in(&cache)) {
        return Ok(folder);
    } else {
        CARRIED.unpack(scratch)
    };

    filled
        .and_then(|()| require_loadable(scratch))
        .map_err(|error| {
            Error::io("put the HIP library in", scratch, error).note("set TMPDIR to another folder")
        })?;
    Ok(scratch.to_owned())
}

/// A new folder in `parent` that only this user can enter.
pub fn private_folder(prefix: &str, parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(OWNER_ONLY))
        .tempdir_in(parent)
}

/// The library that cargo built with this command.
fn beside_command() -> Result<PathBuf> {
    let command =
        env::current_exe().map_err(|error| Error::io("find", "wavejit".as_ref(), error))?;
    let beside = command.with_file_name(LIBRARY);

    // `cargo test` renews only the one in `deps`.
    let newest = command.with_file_name("deps").join(LIBRARY);
    [newest, beside].into_iter().find(|file| file.is_file()).ok_or_else(|| {
        no_library(&format!("it carries none, and there is no {LIBRARY} beside it"))
            .note("`cargo build` puts one there; `cargo build --release` and `cargo install` make a command that carries it")
    })
}

fn cache() -> Option<PathBuf> {
    let absolute = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(caches.join("wavejit"))
}

fn require_loadable(folder: &Path) -> io::Result<()> {
    let bytes = folder.as_os_str().as_bytes();
    if bytes.iter().any(|byte| b":;$".contains(byte)) {
        return Err(io::Error::other(
            "the loader takes no path with `:`, `;` or `$` in it",
        ));
    }
    if rustix::fs::statvfs(folder)?
        .f_flag
        .contains(StatVfsMountFlags::NOEXEC)
    {
        return Err(io::Error::other("its file system is mounted `noexec`"));
    }
    Ok(())
}

/// Whoever can write to the folder can run code as this user.
fn require_own(folder: &Path) -> io::Result<()> {
    let metadata = fs::metadata(folder)?;
    let is_own = metadata.uid() == rustix::process::geteuid().as_raw();
    if !is_own || metadata.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok(())
}

impl Carried {
    /// This build's folder in `cache`, unpacked if need be. It appears whole, by a rename.
    fn cached_in(&self, cache: &Path) -> io::Result<PathBuf> {
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
            .create(cache)?;
        require_own(cache)?;
        require_loadable(cache)?;

        let folder = cache.join(format!("hip-{}", self.digest));
        if self.is_whole(&folder) {
            return Ok(folder);
        }

        // Without the lock, one run could take another's new folder for a damaged one.
        let lock = fs::File::open(cache)?;
        lock.lock()?;
        if self.is_whole(&folder) {
            return Ok(folder);
        }
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }

        let mut stage = private_folder(".unpacking-", cache)?;
        self.unpack(stage.path())?;
        fs::rename(stage.path(), &folder)?;
        stage.disable_cleanup(true);
        Ok(folder)
    }

    /// A cleaner of caches may have taken files away, and a crash may have cut them short.
    fn is_whole(&self, folder: &Path) -> bool {
        let holds = |name: &str, bytes: &[u8]| {
            fs::metadata(folder.join(name)).is_ok_and(|file| file.len() == bytes.len() as u64)
        };
        holds(AUDITOR, self.auditor)
            && NAMES.iter().all(|name| holds(name, self.library))
            && python::is_whole(folder)
    }

    fn unpack(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(LIBRARY), self.library)?;
        self.surround_library(folder)
    }

    /// Writes everything but the library.
    fn surround_library(&self, folder: &Path) -> io::Result<()> {
        for name in NAMES {
            symlink(LIBRARY, folder.join(name))?;
        }
        python::unpack(folder)?;
        fs::write(folder.join(AUDITOR), self.auditor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: Carried = Carried {
        auditor: b"auditor",
        library: b"library",
        digest: "1",
    };

    fn assert_whole(folder: &Path) {
        assert_eq!(fs::read(folder.join(AUDITOR)).unwrap(), SAMPLE.auditor);
        for name in NAMES {
            assert_eq!(fs::read(folder.join(name)).unwrap(), SAMPLE.library);
        }
    }

    #[test]
    fn concurrent_runs_share_one_whole_folder() {
        let home = TempDir::new().unwrap();
        let cache = home.path().join("a cache/wavejit");
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_whole(&SAMPLE.cached_in(&cache).unwrap()));
            }
        });
        assert_eq!(fs::read_dir(&cache).unwrap().count(), 1);
    }

    #[test]
    fn another_build_gets_another_folder() {
        let cache = private_folder("cache", &env::temp_dir()).unwrap();
        let other = Carried {
            library: b"LIBRARY",
            digest: "2",
            ..SAMPLE
        };

        let first = SAMPLE.cached_in(cache.path()).unwrap();
        let second = other.cached_in(cache.path()).unwrap();
        assert_whole(&first);
        assert_eq!(fs::read(second.join(LIBRARY)).unwrap(), other.library);
    }

    #[test]
    fn a_damaged_folder_is_unpacked_again() {
        let cache = private_folder("cache", &env::temp_dir()).unwrap();
        let folder = SAMPLE.cached_in(cache.path()).unwrap();

        fs::write(folder.join(LIBRARY), b"lib").unwrap();
        assert_whole(&SAMPLE.cached_in(cache.path()).unwrap());

        fs::remove_file(folder.join(NAMES[3])).unwrap();
        assert_whole(&SAMPLE.cached_in(cache.path()).unwrap());

        fs::remove_dir_all(python::search_path(&folder)).unwrap();
        assert!(python::is_whole(&SAMPLE.cached_in(cache.path()).unwrap()));
    }

    #[test]
    fn a_cache_that_is_shared_or_out_of_reach_is_not_used() {
        let home = TempDir::new().unwrap();
        let why = |cache: &Path| SAMPLE.cached_in(cache).unwrap_err();
        assert!(why(&home.path().join("a:b")).to_string().contains("`:`"));

        fs::write(home.path().join("file"), b"").unwrap();
        let below_file = home.path().join("file/wavejit");
        assert_eq!(why(&below_file).kind(), io::ErrorKind::NotADirectory);

        fs::set_permissions(home.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(why(home.path()).to_string().contains("other users"));
    }
}
