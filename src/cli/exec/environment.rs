//! The variables that lead a program to our HIP library, and that give the library its settings.

use super::Flags;
use super::library::{AUDITOR, UNVERSIONED_NAME};
use super::python;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use wavejit_jit::VectorBits;

/// Makes every way of asking for AMD's library end in `folder`. Nothing is preloaded, so a process that does not ask
/// never loads the library.
pub fn redirect_hip(command: &mut Command, folder: &Path) {
    prepend(command, "LD_LIBRARY_PATH", folder.as_os_str());
    prepend(command, "LD_AUDIT", folder.join(AUDITOR).as_os_str());
    prepend(
        command,
        "PYTHONPATH",
        python::search_path(folder).as_os_str(),
    );
    command.env("WAVEJIT_HIP_FOLDER", folder);

    // These clients look for a file before they ask the loader.
    let library = folder.join(UNVERSIONED_NAME);
    command.env("TRITON_LIBHIP_PATH", &library);
    if !has_hip_installation() {
        command.env("HIP_PATH", &library);
    }
}

/// To tinygrad `HIP_PATH` is the library, but to compilers it is HIP's folder, so it is left alone where there is
/// one. tinygrad then opens the library in that installation, and the auditor redirects it.
fn has_hip_installation() -> bool {
    let rocm = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let names_folder = env::var_os("HIP_PATH").is_some_and(|path| Path::new(&path).is_dir());
    names_folder || rocm.join("lib").join(UNVERSIONED_NAME).is_file()
}

fn prepend(command: &mut Command, name: &str, first: &OsStr) {
    let mut list = OsString::from(first);
    // An empty entry would stand for the current directory.
    if let Some(rest) = env::var_os(name).filter(|rest| !rest.is_empty()) {
        list.push(":");
        list.push(rest);
    }
    command.env(name, list);
}

/// Gives the library the flags, and the file to which each process appends its findings.
pub fn pass_settings(
    command: &mut Command,
    flags: &Flags,
    vector_bits: Option<VectorBits>,
    log: &Path,
) {
    let checks = &flags.checks;
    let switch = |is_on: bool| is_on.then(|| "1".to_owned());
    let rules = (!checks.suppress.is_empty()).then(|| checks.suppress.join("\n"));
    let shadow_limit = checks.shadow_limit.map(|mib| mib.to_string());
    for (name, value) in [
        ("WAVEJIT_CHECK", switch(flags.check)),
        ("WAVEJIT_SUPPRESS", rules),
        (
            "WAVEJIT_SAME_VALUE_STORES",
            switch(checks.same_value_stores),
        ),
        ("WAVEJIT_SHADOW_LIMIT", shadow_limit),
    ] {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }

    if let Some(bits) = vector_bits {
        command.env(crate::vector_bits::VARIABLE, bits.get().to_string());
    }
    command.env("WAVEJIT_GPU", &flags.gpu);
    command.env("WAVEJIT_TIMEOUT", flags.timeout.as_secs_f64().to_string());
    command.env("WAVEJIT_FINDINGS", log);
}
