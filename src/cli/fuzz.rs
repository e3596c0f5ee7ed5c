//! `wavejit fuzz`.

use super::flags::WidthFlag;
use super::outcome::{Failure, Output};
use super::terminal::{Progress, counted, table};
use crate::error::printable;
use crate::{Error, ErrorKind};
use serde_json::json;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use wavejit_difftest::{Check, Corpus, Fuzzer, Subject, Summary, serve};
use wavejit_jit::VectorBits;

const WIDTH_HELP: &str =
    "Use only vectors of this width [default: $WAVEJIT_VECTOR_BITS, else all that the machine has]";

#[derive(clap::Args)]
#[command(mut_arg("vector_bits", |arg| arg.help(WIDTH_HELP)))]
pub struct Flags {
    /// The first program's seed; the others count up from it
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Programs or mutants to run
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Where to save the programs on which the engines disagree
    #[arg(long, value_name = "DIR", default_value = "mismatches")]
    out: PathBuf,
    /// Print each seed on standard error before its program runs
    #[arg(long)]
    trace: bool,
    /// Run mutants of the kernels in these code objects, instead of random programs
    #[arg(long, value_name = "FILE", num_args = 1..)]
    mutate: Vec<PathBuf>,
    #[command(flatten)]
    width: WidthFlag,
    /// Run cases for the process that started this one
    #[arg(long, hide = true)]
    worker: bool,
}

/// What there is to fuzz.
struct Material {
    subject: Subject,
    /// The kernels that can be mutated.
    kernels: u64,
    /// Why each other file or kernel cannot.
    left_out: Vec<String>,
}

pub fn execute(flags: &Flags, restart: Option<Vec<OsString>>) -> Result<Output, Failure> {
    let mut material = Material::read(&flags.mutate)?;
    if flags.worker {
        serve(&material.subject, Check::run)
            .map_err(|error| Error::new(ErrorKind::Usage, error))?;
        return Ok(Output {
            text: String::new(),
            json: json!({}),
        });
    }
    let vector_bits = flags.width.chosen()?;
    material.survey()?;

    let restart = match restart {
        Some(command) => command,
        None => {
            let this = std::env::current_exe();
            vec![
                this.map_err(|error| Error::io("find", "wavejit".as_ref(), error))?
                    .into(),
            ]
        }
    };
    let summary = run(flags, &material.subject, vector_bits, &restart)?;
    report(flags, &material, &summary)
}

impl Material {
    fn read(files: &[PathBuf]) -> Result<Self, Error> {
        let (mut corpus, mut left_out) = (Corpus::default(), Vec::new());
        for path in files {
            let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
            left_out.extend(corpus.add(&path.display().to_string(), &bytes).err());
        }
        let subject = if files.is_empty() {
            Subject::Programs
        } else {
            Subject::Mutants(corpus)
        };
        Ok(Self {
            subject,
            kernels: 0,
            left_out,
        })
    }

    /// Finds out which kernels can be mutated.
    fn survey(&mut self) -> Result<(), Error> {
        let Subject::Mutants(corpus) = &self.subject else {
            return Ok(());
        };
        for verdict in corpus.survey() {
            match verdict {
                Ok(()) => self.kernels += 1,
                Err(why) => self.left_out.push(why),
            }
        }
        if self.kernels == 0 {
            let error = Error::new(
                ErrorKind::Program,
                "--mutate was given no kernel that can run",
            );
            return Err(self
                .left_out
                .iter()
                .fold(error, |error, why| error.note(why.clone())));
        }
        Ok(())
    }
}

/// `restart` is the program and the arguments that start a worker's `wavejit`.
fn run(
    flags: &Flags,
    subject: &Subject,
    vector_bits: Option<VectorBits>,
    restart: &[OsString],
) -> Result<Summary, Error> {
    let worker = || {
        let mut command = Command::new(&restart[0]);
        command.args(&restart[1..]);
        command.args(["fuzz", "--worker"]);
        for path in &flags.mutate {
            let mut flag = OsString::from("--mutate=");
            flag.push(path);
            command.arg(flag);
        }
        command
    };

    let progress = Mutex::new(Progress::new(if flags.mutate.is_empty() {
        "programs"
    } else {
        "mutants"
    }));
    let on_seed = |seed, started| {
        if flags.trace {
            // A closed pipe is no reason to stop.
            _ = writeln!(io::stderr(), "seed {seed}");
        } else {
            progress
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .show(started, flags.count);
        }
    };
    let fuzzer = Fuzzer {
        subject,
        vector_bits,
        worker: &worker,
        on_seed: &on_seed,
    };
    fuzzer
        .run(flags.seed, flags.count)
        .map_err(|error| Error::io("start a worker from", restart[0].as_ref(), error))
}

/// Saves the mismatches, and says what the run found.
fn report(flags: &Flags, material: &Material, summary: &Summary) -> Result<Output, Failure> {
    let (mut notes, mut saved) = (Vec::new(), Vec::new());
    for mismatch in &summary.shrunk {
        let command = mismatch.save(&flags.out, &flags.mutate).map_err(|error| {
            Error::io("write to", &flags.out, error)
                .note(format!("seed {} is a mismatch", mismatch.seed))
        })?;
        let mut entry =
            json!({"seed": mismatch.seed, "difference": mismatch.difference, "command": command});
        notes.push(format!("seed {}: {}", mismatch.seed, mismatch.difference));
        if let Some(mutant) = &mismatch.mutant {
            notes.push(format!("it is {}", mutant.story));
            entry["mutant"] = json!(mutant.story);
        }
        notes.push(format!("rerun it with: {command}"));
        saved.push(entry);
    }

    let mut json = json!({
        "seed": flags.seed, "programs": summary.programs, "mismatches": summary.mismatches,
        "faulting": summary.faulting, "operations": summary.operations, "fast_paths": summary.fast_paths,
        "vector_bits": summary.vector_bits, "saved": saved,
    });
    let mut cases = counted(summary.programs, "program");
    let mut asides = String::new();
    if !flags.mutate.is_empty() {
        json["kernels"] = json!(material.kernels);
        json["refused"] = json!(summary.refused);
        json["endless"] = json!(summary.endless);
        json["nan_dependent"] = json!(summary.nan_dependent);
        json["left_out"] = json!(material.left_out);
        cases = format!(
            "{} of {}",
            counted(summary.programs, "mutant"),
            counted(material.kernels, "kernel")
        );
        asides = format!(
            "Not counted: {} that the lifter refused, and {} that did not end.\n",
            summary.refused, summary.endless
        );
        for why in &material.left_out {
            asides += &format!("Left out: {}\n", printable(why));
        }
    }

    if summary.mismatches > 0 {
        let title = format!("the engines disagree on {} of {cases}", summary.mismatches);
        return Err(Failure::Check { title, notes, json });
    }
    let text = format!(
        "The engines agree on {cases} from seed {}, of which {} fault.\n{asides}\
         Programs with each width of vectors:\n{}\
         Programs with each operation:\n{}Programs with each fast path:\n{}",
        flags.seed,
        summary.faulting,
        columns(&summary.vector_bits),
        columns(&summary.operations),
        columns(&summary.fast_paths),
    );
    Ok(Output { text, json })
}

fn columns(counts: &BTreeMap<impl Display, u64>) -> String {
    let cells: Vec<_> = counts
        .iter()
        .map(|(name, count)| format!("{name}: {count}"))
        .collect();
    table::<4>(
        cells
            .chunks(4)
            .map(|row| std::array::from_fn(|n| row.get(n).cloned().unwrap_or_default())),
    )
}
