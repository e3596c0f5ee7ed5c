//! The `wavejit` command.

fn main() -> std::process::ExitCode {
    wavejit::cli::main()
}
