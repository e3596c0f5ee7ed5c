//! A fuzzing run: many seeds in parallel, and a summary of what they reached and found.

use crate::{Case, Check, Difference, Ending, Engine, generate, shrink};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use wavejit_ir::{Barrier, Exit, InstKind, Kernel};

/// Mismatches past this many are only counted: shrinking takes seconds, and one bug makes many.
const MAX_SHRUNK: usize = 5;

/// Each check, with the seeds that get it: the multiples of this number.
const CHECKS: [(Check, u64); 3] = [(Check::Jit, 1), (Check::Text, 8), (Check::Aarch64, 32)];

/// A program that failed a check, shrunk.
pub struct Mismatch {
    /// The seed that [`generate()`] made it from.
    pub seed: u64,
    /// The check that it failed.
    pub check: Check,
    /// How the shrunk program fails, in words.
    pub difference: String,
    /// The shrunk program.
    pub case: Case,
}

/// What a run reached and found.
#[derive(Default)]
pub struct Summary {
    /// The programs that ran.
    pub programs: u64,
    /// Those that fault on the interpreter.
    pub faulting: u64,
    /// Those that failed a check.
    pub mismatches: u64,
    /// The first few of those.
    pub shrunk: Vec<Mismatch>,
    /// Per operation, the programs that have it.
    pub operations: BTreeMap<String, u64>,
    /// Per optimisation, the programs that it changed; per access shape, those that have it among the programs
    /// compiled for aarch64.
    pub fast_paths: BTreeMap<String, u64>,
}

/// What a part of a run found, before shrinking.
#[derive(Default)]
struct Tally {
    summary: Summary,
    failures: Vec<(u64, Check, Difference)>,
}

/// Checks the programs of `count` seeds from `first_seed` on. Tells `on_program` each seed first.
pub fn fuzz(first_seed: u64, count: u64, on_program: &(dyn Fn(u64) + Sync)) -> Summary {
    let seeds = (0..count)
        .into_par_iter()
        .map(|n| first_seed.wrapping_add(n))
        .inspect(|&seed| on_program(seed));
    let Tally { summary, failures } = seeds.map(Tally::of).reduce(Tally::default, Tally::merge);
    let shrunk = failures
        .into_par_iter()
        .map(|(seed, check, difference)| shrunk(seed, check, difference));
    Summary {
        shrunk: shrunk.collect(),
        ..summary
    }
}

impl Tally {
    fn of(seed: u64) -> Self {
        let case = generate(seed);
        let expected = case.run(Engine::Interpreter);
        let mut reached = BTreeMap::new();
        let failure = CHECKS
            .into_iter()
            .filter(|&(_, every)| seed.is_multiple_of(every))
            .find_map(|(check, _)| {
                Some((
                    seed,
                    check,
                    check.run(&case, &expected, &mut |name| _ = reached.insert(name, 1))?,
                ))
            });
        let summary = Summary {
            programs: 1,
            faulting: matches!(expected.ending, Ending::Fault(_)).into(),
            mismatches: failure.is_some().into(),
            shrunk: Vec::new(),
            operations: operations(&case.kernel)
                .into_iter()
                .map(|name| (name, 1))
                .collect(),
            fast_paths: reached,
        };
        Self {
            summary,
            failures: failure.into_iter().collect(),
        }
    }

    fn merge(mut self, later: Self) -> Self {
        let (sum, part) = (&mut self.summary, later.summary);
        sum.programs += part.programs;
        sum.faulting += part.faulting;
        sum.mismatches += part.mismatches;
        for (sum, part) in [
            (&mut sum.operations, part.operations),
            (&mut sum.fast_paths, part.fast_paths),
        ] {
            part.into_iter()
                .for_each(|(name, count)| *sum.entry(name).or_default() += count);
        }
        self.failures.extend(later.failures);
        self.failures.truncate(MAX_SHRUNK);
        self
    }
}

fn shrunk(seed: u64, check: Check, mut difference: Difference) -> Mismatch {
    let case = shrink(generate(seed), |case| {
        let found = check.run(case, &case.run(Engine::Interpreter), &mut drop);
        let alike = found.filter(|found| discriminant(found) == discriminant(&difference));
        alike.map(|found| difference = found).is_some()
    });
    Mismatch {
        seed,
        check,
        difference: difference.to_string(),
        case,
    }
}

fn operations(kernel: &Kernel) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    kernel.body.each_inst(&mut |inst| {
        names.insert(match &inst.kind {
            InstKind::Const(_) => "const".into(),
            InstKind::Pure { op, .. } => op.info().name.into(),
            InstKind::Wave { op, .. } => op.info().name.into(),
            InstKind::Query(_) => "query".into(),
            InstKind::Load(access) => format!("load {}", access.cell),
            InstKind::Store(access, _) => format!("store {}", access.cell),
            InstKind::Atomic { op, .. } => format!("atomic_{}", op.name()),
            InstKind::Fence(_) => "fence".into(),
            InstKind::Barrier(Barrier::Whole) => "barrier".into(),
            InstKind::Barrier(Barrier::Arrive) => "barrier_arrive".into(),
            InstKind::Barrier(Barrier::Wait) => "barrier_wait".into(),
            InstKind::Probe { .. } => "probe".into(),
            InstKind::If { .. } => "if".into(),
            InstKind::Block { .. } => "block".into(),
            InstKind::Loop { .. } => "loop".into(),
        });
    });
    kernel.body.each_exit(&mut |exit| {
        let name = match exit {
            Exit::Break(..) => "break",
            Exit::Continue(..) => "continue",
            Exit::Return => "return",
            Exit::Trap(..) => "trap",
        };
        names.insert(name.into());
    });
    names
}
