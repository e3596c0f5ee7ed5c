//! A fuzzing run: many seeds on a worker per core, and a summary of what they reached and found.
//!
//! No generated code runs in this process, not even while a case is shrunk.

use crate::shrink::shrink_in_steps;
use crate::trial::{Finding, Recipe, Report, Request, Skip, Symptom};
use crate::worker::{Death, Worker};
use crate::{Case, Check, Mutant, Subject};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use wavejit_jit::VectorBits;

/// Mismatches past this many are only counted: shrinking takes seconds, and one bug makes many.
const MAX_SHRUNK: usize = 5;

/// A case that failed a check, shrunk.
pub struct Mismatch {
    /// The seed that it was made from.
    pub seed: u64,
    /// The check that it failed.
    pub check: Check,
    /// How the shrunk case fails, in words.
    pub difference: String,
    /// The shrunk case, unless making it is what failed.
    pub case: Option<Case>,
    /// The mutant that it was lifted from.
    pub mutant: Option<Mutant>,
}

/// What a run reached and found.
#[derive(Default)]
pub struct Summary {
    /// The programs or mutants that were checked.
    pub programs: u64,
    /// Those that fault on the interpreter.
    pub faulting: u64,
    /// Those on which the engines agree only once computed NaNs are made canonical.
    pub nan_dependent: u64,
    /// Those that failed a check.
    pub mismatches: u64,
    /// The first few of those.
    pub shrunk: Vec<Mismatch>,
    /// Further mutants, which the lifter refused.
    pub refused: u64,
    /// Further mutants, which did not end on the interpreter.
    pub endless: u64,
    /// Per width of vectors, the programs that ran with it.
    pub vector_bits: BTreeMap<u32, u64>,
    /// Per operation, the programs that have it.
    pub operations: BTreeMap<String, u64>,
    /// Per optimisation, the programs that it changed; per access shape, those that have it among the programs
    /// compiled for aarch64.
    pub fast_paths: BTreeMap<String, u64>,
}

/// What to fuzz, and with which workers.
pub struct Fuzzer<'a> {
    /// Where cases come from.
    pub subject: &'a Subject,
    /// The width of vectors for every case, which the processor must have. Otherwise each seed picks one.
    pub vector_bits: Option<VectorBits>,
    /// Gives a command that calls [`crate::serve`] with the same subject.
    pub worker: &'a (dyn Fn() -> Command + Sync),
    /// Is told each seed before it is tried, and how many of the cases asked for have been started.
    pub on_seed: &'a (dyn Fn(u64, u64) + Sync),
}

/// What a run has found so far, before shrinking.
#[derive(Default)]
struct Tally {
    summary: Summary,
    /// The first few failures, by their position in the run.
    findings: BTreeMap<u64, Finding>,
}

impl Fuzzer<'_> {
    /// Checks `count` cases, from `first_seed` on. An error means that no worker can be started.
    pub fn run(&self, first_seed: u64, count: u64) -> io::Result<Summary> {
        let (started, next_position) = (AtomicU64::new(0), AtomicU64::new(0));
        let tally = Mutex::new(Tally::default());

        // A thread that starts a case takes seeds until one is not skipped. So the run covers exactly the first
        // `count` seeds that are not, however the threads take turns.
        let work = || -> io::Result<()> {
            let mut worker = Worker::new(self.worker);
            while let number = started.fetch_add(1, Relaxed)
                && number < count
            {
                let mut is_skipped = true;
                while is_skipped {
                    let position = next_position.fetch_add(1, Relaxed);
                    let seed = first_seed.wrapping_add(position);
                    (self.on_seed)(seed, number + 1);
                    let report = try_seed(&mut worker, Recipe::of(seed, self.vector_bits))?;
                    is_skipped = report.skipped.is_some();
                    tally
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .add(position, report);
                }
            }
            Ok(())
        };
        let threads = (0..rayon::current_num_threads()).into_par_iter();
        threads.with_max_len(1).try_for_each(|_| work())?;

        let Tally { summary, findings } =
            tally.into_inner().unwrap_or_else(PoisonError::into_inner);
        let shrunk = findings
            .into_par_iter()
            .map(|(_, finding)| self.shrunk(finding));
        Ok(Summary {
            shrunk: shrunk.collect::<io::Result<_>>()?,
            ..summary
        })
    }

    fn shrunk(&self, mut finding: Finding) -> io::Result<Mismatch> {
        let mut worker = Worker::new(self.worker);
        if finding.symptom == Symptom::Crash {
            finding = trace_crash(&mut worker, finding)?;
        }
        let (seed, check) = (finding.recipe.seed, finding.check);

        // Whatever went wrong in making the case would go wrong here too.
        let mut case = match check {
            Check::Setup => None,
            _ => self.subject.make(&finding.recipe),
        };
        if finding.symptom != Symptom::Hang {
            case = case.map(|case| {
                shrink_in_steps(case, |step, _| {
                    let mut recipe = finding.recipe.clone();
                    recipe.steps.push(step.clone());
                    match check_once(&mut worker, recipe, check) {
                        Ok(Some(found))
                            if (found.check, found.symptom) == (check, finding.symptom) =>
                        {
                            finding = found;
                            true
                        }
                        // Without a worker the case merely stays larger.
                        _ => false,
                    }
                })
            });
        }

        let mutant = match self.subject {
            Subject::Programs => None,
            Subject::Mutants(corpus) => Some(corpus.mutant(seed)),
        };
        Ok(Mismatch {
            seed,
            check,
            difference: finding.words,
            case,
            mutant,
        })
    }
}

fn try_seed(worker: &mut Worker, recipe: Recipe) -> io::Result<Report> {
    let report = worker.ask(&Request::Seed(recipe.clone()))?;
    Ok(report.unwrap_or_else(|death| Report {
        finding: Some(cause_of(death, recipe, Check::Setup)),
        ..Report::default()
    }))
}

fn check_once(worker: &mut Worker, recipe: Recipe, check: Check) -> io::Result<Option<Finding>> {
    Ok(match worker.ask(&Request::Check(recipe.clone(), check))? {
        Ok(report) => report.finding,
        Err(death) => Some(cause_of(death, recipe, check)),
    })
}

fn cause_of(Death { symptom, words }: Death, recipe: Recipe, check: Check) -> Finding {
    Finding {
        recipe,
        check,
        symptom,
        words,
    }
}

/// Finds the check that a worker died in, by running each alone.
fn trace_crash(worker: &mut Worker, mut crash: Finding) -> io::Result<Finding> {
    for canonical_nans in [false, true] {
        for check in [Check::Setup, Check::Jit, Check::Text, Check::Aarch64] {
            let recipe = Recipe {
                canonical_nans,
                ..crash.recipe.clone()
            };
            let found = check_once(worker, recipe, check)?;
            if let Some(found) = found.filter(|found| found.symptom == Symptom::Crash) {
                return Ok(found);
            }
        }
    }
    crash.words += ", but not when it is repeated; an earlier seed may have damaged the process";
    Ok(crash)
}

impl Tally {
    fn add(&mut self, position: u64, report: Report) {
        let summary = &mut self.summary;
        match report.skipped {
            Some(Skip::Refused) => summary.refused += 1,
            Some(Skip::Endless) => summary.endless += 1,
            None => summary.programs += 1,
        }
        summary.faulting += u64::from(report.faults);
        summary.nan_dependent += u64::from(report.depends_on_nans);
        if let Some(bits) = report.vector_bits {
            *summary.vector_bits.entry(bits).or_default() += 1;
        }
        for name in report.operations {
            *summary.operations.entry(name).or_default() += 1;
        }
        for name in report.fast_paths {
            *summary.fast_paths.entry(name).or_default() += 1;
        }

        if let Some(finding) = report.finding {
            summary.mismatches += 1;
            self.findings.insert(position, finding);
            if self.findings.len() > MAX_SHRUNK {
                self.findings.pop_last();
            }
        }
    }
}
