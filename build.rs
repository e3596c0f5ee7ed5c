//! Builds the two shared objects that `wavejit exec` puts into a program, for the command to carry as bytes.
//!
//! Cargo installs no shared library, and the HIP library depends on this crate, so it cannot be a dependency. A
//! release build therefore runs a second cargo on it. Other builds would pay for that on every edit, so they leave
//! the command to use the library that cargo builds beside it.
//!
//! `WAVEJIT_CARRY_HIP=0` or `1` overrides that choice. The Python package for Triton is always carried.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const CARRY: &str = "WAVEJIT_CARRY_HIP";

/// The variables, or their beginnings, by which cargo describes this package and this build to a script. The second
/// cargo would hand them on to other packages' scripts. The jobserver, the compiler and its flags stay.
const OUTER_BUILD: [&str; 8] = [
    "CARGO_CFG_",
    "CARGO_FEATURE_",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CLIPPY_",
    "DEP_",
    "OUT_DIR",
    "RUSTC_WORKSPACE_WRAPPER",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }

    let out = PathBuf::from(variable("OUT_DIR"));
    let mut auditor = Vec::new();
    let mut library = Vec::new();
    let mut python = Vec::from("&[]");

    let why_not = why_not();
    if why_not.is_none() {
        auditor = build_auditor(&out);
        python = list_python().into_bytes();
        if carries_library() {
            library = build_library(&out);
        }
    }

    let mut digest = DefaultHasher::new();
    for (name, bytes) in [
        ("auditor", auditor),
        ("library", library),
        ("python.rs", python),
    ] {
        digest.write(&bytes);
        fs::write(out.join(name), bytes).expect("OUT_DIR is writable");
    }
    let why_not = why_not.unwrap_or_default();
    println!(
        "cargo::rustc-env=WAVEJIT_HIP_DIGEST={:016x}",
        digest.finish()
    );
    println!("cargo::rustc-env=WAVEJIT_HIP_ABSENT={why_not}");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}, which cargo sets: {error}"))
}

/// Why this build can have no `exec`, in words for its user.
fn why_not() -> Option<&'static str> {
    // Cargo sets this while it compiles the script, not while it runs it.
    let is_primary = option_env!("CARGO_PRIMARY_PACKAGE").is_some();

    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        Some("HIP programs run only on Linux with glibc")
    } else if !is_primary && env::var_os("CARGO_FEATURE_CARRY_HIP").is_none() {
        Some("it was built as another package's dependency; turn on its feature `carry-hip`")
    } else if !Path::new("hip/Cargo.toml").exists() {
        Some("its source had no `hip` folder; install it from a checkout or a git URL")
    } else {
        None
    }
}

fn carries_library() -> bool {
    println!("cargo::rerun-if-env-changed={CARRY}");
    match env::var(CARRY).as_deref() {
        Ok("0") => false,
        Ok("1") => true,
        Ok("") | Err(_) => variable("PROFILE") == "release",
        Ok(other) => panic!("{CARRY} is `{other}`; it must be 0 or 1"),
    }
}

/// The module for `LD_AUDIT`. It is no cargo package, since it must abort on a panic whatever the profile says.
fn build_auditor(out: &Path) -> Vec<u8> {
    println!("cargo::rerun-if-changed=hip/audit");
    let file = out.join("auditor.so");

    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["hip/audit/lib.rs", "--edition=2024", "--crate-type=cdylib"]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    // Nothing may be left for a C library to define: there is none where the module is loaded.
    rustc.args(["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs"]);
    rustc
        .args(["--target", &variable("TARGET"), "-o"])
        .arg(&file);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    run(&mut rustc);
    fs::read(file).expect("rustc wrote the module")
}

/// The modules of the Python package, as a Rust expression.
fn list_python() -> String {
    const PACKAGE: &str = "python/wavejit_triton";
    println!("cargo::rerun-if-changed={PACKAGE}");

    let entries = fs::read_dir(PACKAGE).expect("the source has the Python package");
    let paths: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).collect();

    let mut modules = String::new();
    for path in paths {
        if path.extension().is_some_and(|extension| extension == "py") {
            let name = path.file_name().expect("it has an extension");
            let text = fs::read_to_string(&path).expect("a module is text");
            modules += &format!("Module {{ name: {name:?}, text: {text:?} }},\n");
        }
    }
    format!("&[{modules}]")
}

fn build_library(out: &Path) -> Vec<u8> {
    // The outer cargo has its own folder locked. The name of OUT_DIR changes with every feature and dependency, so
    // a folder beside it stays warm for longer.
    let builds = out.ancestors().find(|folder| folder.ends_with("build"));
    let folder = builds.unwrap_or(out).join("carried-hip");
    let target = variable("TARGET");
    let profile = variable("PROFILE");

    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "build",
        "--package=wavejit-hip",
        "--lib",
        "--target",
        &target,
    ]);
    if profile == "release" {
        cargo.arg("--release");
    }

    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if OUTER_BUILD.iter().any(|start| text.starts_with(start)) {
            cargo.env_remove(&name);
        }
    }
    cargo.env("CARGO_TARGET_DIR", &folder);
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder);
    // The second cargo runs this script too.
    cargo.env(CARRY, "0");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        let target = target.to_uppercase().replace(['-', '.'], "_");
        cargo.env(format!("CARGO_TARGET_{target}_LINKER"), linker);
    }
    run(&mut cargo);

    let library = folder.join(target).join(profile).join("libwavejit_hip.so");
    watch_sources(&library.with_extension("d"), &folder);
    fs::read(library).expect("cargo wrote the library")
}

/// Has this script run again after a change to a source that the rule in `dep_info` lists, or to its manifest.
fn watch_sources(dep_info: &Path, generated: &Path) {
    let rule = fs::read_to_string(dep_info).expect("cargo listed the library's sources");

    // The rule is `LIBRARY: SOURCE SOURCE ...`, with a backslash before each space in a name.
    let rule = rule.trim_end().replace("\\ ", "\0");
    let mut watched = BTreeSet::from([PathBuf::from("Cargo.lock")]);
    for source in rule.split(' ').skip(1) {
        let source = PathBuf::from(source.replace('\0', " "));
        if source.starts_with(generated) {
            continue;
        }

        let mut manifests = source.ancestors().map(|folder| folder.join("Cargo.toml"));
        watched.extend(manifests.find(|manifest| manifest.exists()));
        watched.insert(source);
    }

    for file in watched {
        println!("cargo::rerun-if-changed={}", file.display());
    }
}

fn run(command: &mut Command) {
    // Cargo would read the command's standard output as instructions.
    match command.stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => {}
        Ok(status) => panic!("{:?} failed: {status}", command.get_program()),
        Err(error) => panic!("cannot run {:?}: {error}", command.get_program()),
    }
}
