//! The `wavejit` command.

fn main() -> std::process::ExitCode {
    // A preloaded library may have changed the mode, and the command reads and compares floats too.
    wavejit_memory::with_ieee_floats(wavejit::cli::main)
}
