//! The `wavejit` command. It lives in the library so that it can see inside kernels; it is no part of the API.

mod argument;
mod array;
mod bench;
mod check;
mod compare;
mod diff;
mod exec;
mod flags;
mod fuzz;
mod inputs;
mod inspect;
mod metadata;
mod npy;
mod number;
mod outcome;
mod replay;
mod results;
mod run;
mod setup;
mod staging;
mod syntax;
mod terminal;
mod tips;
mod trace;

use clap::{Parser, Subcommand};
use outcome::{Failure, Output};
use std::ffi::OsString;
use std::process::ExitCode;
use wavejit_memory::with_ieee_floats;

/// Runs GPU kernels on a CPU, fast and with every access checked.
#[derive(Parser)]
#[command(name = "wavejit", version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object on standard output, and nothing else there; `exec` has --report instead
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

const EXIT_STATUS: &str = "Exit status: 0 on success, 1 after a fault, a finding or a failed comparison, 2 if the input was refused.";

#[derive(Subcommand)]
enum Command {
    /// Run a HIP program or a Triton test suite, unmodified, with its kernels on this CPU
    Exec(exec::Flags),
    /// Run one launch and preview its buffers
    Run(run::Command),
    /// Run one launch, looking for data races, undefined values and missing waits
    Check(check::Flags),
    /// Run the JIT and the interpreter, each on one thread, and name the first element that differs
    Diff(diff::Flags),
    /// Time compilation and repeated launches
    Bench(bench::Flags),
    /// List a file's kernels with their arguments, resources and accesses, or show a stage of compilation
    Inspect(inspect::Flags),
    /// Run random programs or mutated machine code on both engines; shrink and save any on which they disagree
    Fuzz(fuzz::Flags),
    /// List a captured queue, run it again, and compare the results with the recorded ones
    Replay(replay::Flags),
}

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    main_with(std::env::args_os().collect(), None)
}

/// Does what `arguments` say, the first of which is the command's name. Where the process is not the
/// command itself, `restart` is the program and the arguments that start one.
pub fn main_with(arguments: Vec<OsString>, restart: Option<Vec<OsString>>) -> ExitCode {
    // A preloaded library may have changed the mode, and the command reads and compares floats too.
    with_ieee_floats(|| match Cli::try_parse_from(&arguments) {
        Ok(cli) => execute(cli, restart),
        Err(error) => {
            let as_json = arguments.iter().any(|arg| arg == "--json");
            outcome::report_usage(&tips::for_usage(error), as_json)
        }
    })
}

fn execute(cli: Cli, restart: Option<Vec<OsString>>) -> ExitCode {
    // `exec` leaves Ctrl-C to its program.
    if !matches!(cli.command, Command::Exec(_)) {
        staging::exit_on_ctrl_c();
    }
    let result: Result<Output, Failure> = match cli.command {
        Command::Exec(flags) => return exec::execute(&flags, cli.json),
        Command::Run(flags) => run::execute(&flags),
        Command::Check(flags) => check::execute(&flags),
        Command::Diff(flags) => diff::execute(&flags),
        Command::Bench(flags) => bench::execute(&flags),
        Command::Inspect(flags) => inspect::execute(&flags, cli.json),
        Command::Fuzz(flags) => fuzz::execute(&flags, restart),
        Command::Replay(flags) => replay::execute(&flags, cli.json),
    };
    outcome::report(result, cli.json)
}
