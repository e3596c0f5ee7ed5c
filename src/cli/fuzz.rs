//! `wavejit fuzz`.

use super::outcome::{Failure, Output};
use super::terminal::{Progress, counted, table};
use crate::Error;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

#[derive(clap::Args)]
pub struct Flags {
    /// The first program's seed; the others count up from it
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Programs to run
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Where to save the programs on which the engines disagree
    #[arg(long, value_name = "DIR", default_value = "mismatches")]
    out: PathBuf,
    /// Print each seed on standard error before its program runs, to find one that crashes the process
    #[arg(long)]
    trace: bool,
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    let progress = Mutex::new((Progress::new("programs"), 0));
    let summary = wavejit_difftest::fuzz(flags.seed, flags.count, &|seed| {
        if flags.trace {
            // A closed pipe is no reason to stop.
            return drop(writeln!(io::stderr(), "seed {seed}"));
        }
        let (bar, done) = &mut *progress.lock().unwrap_or_else(PoisonError::into_inner);
        *done += 1;
        bar.show(*done, flags.count);
    });
    drop(progress);

    let (mut notes, mut saved) = (Vec::new(), Vec::new());
    for mismatch in &summary.shrunk {
        let command = mismatch.save(&flags.out).map_err(|error| {
            Error::io("write to", &flags.out, error)
                .note(format!("seed {} is a mismatch", mismatch.seed))
        })?;
        notes.extend([
            format!("seed {}: {}", mismatch.seed, mismatch.difference),
            format!("rerun it with: {command}"),
        ]);
        saved.push(
            json!({"seed": mismatch.seed, "difference": mismatch.difference, "command": command}),
        );
    }
    let json = json!({
        "seed": flags.seed, "programs": summary.programs, "mismatches": summary.mismatches,
        "faulting": summary.faulting, "operations": summary.operations, "fast_paths": summary.fast_paths,
        "saved": saved,
    });
    let programs = counted(summary.programs, "program");
    if summary.mismatches > 0 {
        let title = format!(
            "the engines disagree on {} of {programs}",
            summary.mismatches
        );
        return Err(Failure::Check { title, notes, json });
    }
    let text = format!(
        "The engines agree on {programs} from seed {}, of which {} fault.\n\
         Programs with each operation:\n{}Programs with each fast path:\n{}",
        flags.seed,
        summary.faulting,
        columns(&summary.operations),
        columns(&summary.fast_paths),
    );
    Ok(Output { text, json })
}

fn columns(counts: &BTreeMap<String, u64>) -> String {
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
