//! Links the library so that it can stand in for AMD's.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// The last minor version for which symbol versions are defined, for HIP 4 to 7. AMD adds one with most releases.
const LAST_MINOR: u32 = 20;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }

    // Closing the last plugin that uses HIP must not unmap the code that our threads are running.
    link_with("-Wl,-z,nodelete");

    // GNU ld refuses a version script beside the one that rustc passes.
    let Some(lld) = bundled_lld() else {
        println!(
            "cargo::warning=this Rust comes without lld, so the HIP library has no symbol versions, and the loader \
             will warn of that as each HIP program starts; rustup's Rust has lld"
        );
        return;
    };
    link_with(&format!("-B{}", lld.display()));
    link_with("-fuse-ld=lld");

    let script = PathBuf::from(variable("OUT_DIR")).join("versions.map");
    fs::write(&script, version_script()).expect("OUT_DIR is writable");
    // `-Wl,` would split the path at a comma.
    link_with("-Xlinker");
    link_with(&format!("--version-script={}", script.display()));
}

/// The loader requires each version that a program names to be defined. They can be empty, since it accepts a symbol
/// without a version for any.
fn version_script() -> String {
    let mut script = String::new();
    for major in 4..=7 {
        for minor in 0..=LAST_MINOR {
            script += &format!("hip_{major}.{minor} {{}};\n");
        }
    }
    script
}

/// The folder with the `ld.lld` that comes with Rust.
fn bundled_lld() -> Option<PathBuf> {
    let rustc = Command::new(variable("RUSTC"))
        .arg("--print=sysroot")
        .output()
        .ok()?;
    let sysroot = String::from_utf8(rustc.stdout).ok()?;
    let tools = PathBuf::from(sysroot.trim_end())
        .join("lib/rustlib")
        .join(variable("HOST"));
    Some(tools.join("bin/gcc-ld")).filter(|folder| folder.join("ld.lld").exists())
}

fn link_with(argument: &str) {
    println!("cargo::rustc-link-arg-cdylib={argument}");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}, which cargo sets: {error}"))
}
