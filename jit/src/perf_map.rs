//! Tells `perf` the names of generated functions, when `WAVEJIT_PERF_MAP` is set.

use std::io::Write;

/// Appends the functions of a kernel, as addresses and sizes, to the file that `perf` reads for this process.
pub fn record(kernel: &str, functions: &[(*const u8, usize)]) {
    if std::env::var_os("WAVEJIT_PERF_MAP").is_none() {
        return;
    }
    let name = kernel.escape_debug();
    let line = |(part, (address, bytes)): (usize, &(*const u8, usize))| {
        format!("{:x} {bytes:x} wavejit::{name}#{part}\n", address.addr())
    };
    let lines: String = functions.iter().enumerate().map(line).collect();
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(format!("/tmp/perf-{}.map", std::process::id()));
    if let Err(error) = file.and_then(|mut file| file.write_all(lines.as_bytes())) {
        eprintln!("warning: WAVEJIT_PERF_MAP is set, but the map cannot be written: {error}");
    }
}
