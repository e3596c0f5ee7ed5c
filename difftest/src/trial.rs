//! What a worker does with a seed: it makes the case, and puts it through the checks.

use crate::engine::{MAX_POLLS, catching};
use crate::mutate::MUTANT_POLLS;
use crate::shrink::Step;
use crate::{
    Case, Check, Corpus, Difference, Ending, Engine, Outcome, canonicalise_nans, generate,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;
use wavejit_ir::{Barrier, Exit, InstKind, Kernel};
use wavejit_jit::{Target, VectorBits};

/// Each check, with the seeds that get it: the multiples of this number.
const CHECKS: [(Check, u64); 3] = [(Check::Jit, 1), (Check::Text, 8), (Check::Aarch64, 32)];

/// Where cases come from.
pub enum Subject {
    /// From [`generate()`].
    Programs,
    /// From mutating these kernels.
    Mutants(Corpus),
}

/// Runs a check, as [`Check::run`] does. Tests of the fuzzer itself put a faulty engine here.
pub type Checker = fn(Check, &Case, &Outcome, &mut dyn FnMut(String)) -> Option<Difference>;

/// How to make a case again in any process.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub seed: u64,
    /// The width of vectors, in place of the one that the seed gives.
    pub vector_bits: Option<u32>,
    /// Whether the kernel goes through [`canonicalise_nans`].
    pub canonical_nans: bool,
    /// What shrinking has done to it since.
    pub steps: Vec<Step>,
}

/// The sort of a failure, which shrinking must keep.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Symptom {
    /// A panic, or a refusal to compile or parse.
    Failure,
    Ending,
    Bytes,
    /// The worker died.
    Crash,
    /// The worker stopped answering.
    Hang,
}

/// A check that failed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub recipe: Recipe,
    pub check: Check,
    pub symptom: Symptom,
    pub words: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// All the checks that this recipe's seed gets.
    Seed(Recipe),
    /// One check.
    Check(Recipe, Check),
}

/// What came of a request.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub skipped: Option<Skip>,
    pub finding: Option<Finding>,
    /// Whether the case faults on the interpreter.
    pub faults: bool,
    /// Whether the engines agree only once computed NaNs are made canonical.
    pub depends_on_nans: bool,
    /// The width of vectors that the JIT used.
    pub vector_bits: Option<u32>,
    pub operations: BTreeSet<String>,
    pub fast_paths: BTreeSet<String>,
}

/// Why a mutant was not compared.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Skip {
    Refused,
    Endless,
}

impl Recipe {
    pub fn of(seed: u64, vector_bits: Option<VectorBits>) -> Self {
        Self {
            seed,
            vector_bits: vector_bits.map(VectorBits::get),
            canonical_nans: false,
            steps: Vec::new(),
        }
    }
}

impl Subject {
    /// The case of `recipe`, or None if the lifter refuses it.
    pub(crate) fn make(&self, recipe: &Recipe) -> Option<Case> {
        let mut case = match self {
            Self::Programs => generate(recipe.seed),
            Self::Mutants(corpus) => corpus.mutant(recipe.seed).lift().ok()?,
        };
        if let Some(bits) = recipe.vector_bits.and_then(VectorBits::new) {
            case.options.max_vector_bits = Some(bits);
            if bits > VectorBits::widest(case.options.target) {
                case.options.target = Target::Host;
            }
        }
        if recipe.canonical_nans {
            case.kernel = Arc::new(canonicalise_nans(&case.kernel));
        }
        recipe
            .steps
            .iter()
            .try_fold(case, |case, step| step.apply(&case))
    }
}

/// Answers requests, one after another.
pub(crate) struct Bench<'a> {
    subject: &'a Subject,
    checker: Checker,
    /// The case being shrunk, since most requests are then for one step from it.
    shrinking: Option<(Recipe, Case)>,
}

impl<'a> Bench<'a> {
    pub fn new(subject: &'a Subject, checker: Checker) -> Self {
        Self {
            subject,
            checker,
            shrinking: None,
        }
    }

    pub fn answer(&mut self, request: &Request) -> Report {
        let (Request::Seed(recipe) | Request::Check(recipe, _)) = request;
        let report = catching(|| {
            Ok(match request {
                Request::Seed(_) => self.all_checks(recipe),
                Request::Check(_, check) => Report {
                    finding: self.one_check(recipe, *check),
                    ..Report::default()
                },
            })
        });
        // The checks catch the engines' panics, so this one is from making the case: in the lifter, say.
        report.unwrap_or_else(|words| Report {
            finding: Some(Finding {
                recipe: recipe.clone(),
                check: Check::Setup,
                symptom: Symptom::Failure,
                words,
            }),
            ..Report::default()
        })
    }

    fn all_checks(&mut self, recipe: &Recipe) -> Report {
        let skipped = |why| Report {
            skipped: Some(why),
            ..Report::default()
        };
        let Some(case) = self.subject.make(recipe) else {
            return skipped(Skip::Refused);
        };
        let Some(expected) = self.interpret(&case) else {
            return skipped(Skip::Endless);
        };
        let mut report = Report {
            faults: matches!(expected.ending, Ending::Fault(_)),
            vector_bits: Some(case.options.vector_bits().get()),
            operations: operations(&case.kernel),
            ..Report::default()
        };

        for (check, every) in CHECKS {
            if report.finding.is_some() || !recipe.seed.is_multiple_of(every) {
                continue;
            }
            let mut reached = |name| _ = report.fast_paths.insert(name);
            let Some(difference) = (self.checker)(check, &case, &expected, &mut reached) else {
                continue;
            };
            let found = finding(recipe, check, &difference);

            // A mutant may look at the bits of a computed NaN. Ruling that out comes second, so that the JIT
            // usually gets the very code that the lifter made.
            if matches!(self.subject, Subject::Mutants(_)) && found.symptom != Symptom::Failure {
                let canonical = Recipe {
                    canonical_nans: true,
                    ..recipe.clone()
                };
                report.finding = self.one_check(&canonical, check);
                report.depends_on_nans |= report.finding.is_none();
            } else {
                report.finding = Some(found);
            }
        }
        report
    }

    fn one_check(&mut self, recipe: &Recipe, check: Check) -> Option<Finding> {
        let case = self.remake(recipe)?;
        let expected = self.interpret(&case)?;
        let difference = (self.checker)(check, &case, &expected, &mut drop)?;
        Some(finding(recipe, check, &difference))
    }

    fn remake(&mut self, recipe: &Recipe) -> Option<Case> {
        let mut before = recipe.clone();
        let Some(last) = before.steps.pop() else {
            return self.subject.make(recipe);
        };
        let case = match self.shrinking.take() {
            Some((known, case)) if known == before => case,
            _ => self.subject.make(&before)?,
        };
        let smaller = last.apply(&case);
        self.shrinking = Some((before, case));
        smaller
    }

    /// The interpreter's outcome, or None for a mutant that does not end.
    fn interpret(&self, case: &Case) -> Option<Outcome> {
        let is_mutant = matches!(self.subject, Subject::Mutants(_));
        let polls = if is_mutant { MUTANT_POLLS } else { MAX_POLLS };
        let ((ending, _), buffers) = case.with_dispatch(|dispatch| {
            Engine::Interpreter.run_within(polls, &case.kernel, &case.options, dispatch)
        });
        if is_mutant && ending == Ending::Endless {
            return None;
        }
        Some(Outcome { ending, buffers })
    }
}

fn finding(recipe: &Recipe, check: Check, difference: &Difference) -> Finding {
    let symptom = match difference {
        Difference::Failure(_) => Symptom::Failure,
        Difference::Ending { .. } => Symptom::Ending,
        Difference::Bytes { .. } => Symptom::Bytes,
    };
    Finding {
        recipe: recipe.clone(),
        check,
        symptom,
        words: difference.to_string(),
    }
}

fn operations(kernel: &Kernel) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    kernel.body.each_inst(&mut |inst| {
        names.insert(match &inst.kind {
            InstKind::Const(_) => "const".into(),
            InstKind::Pure { op, .. } => op.info().name.into(),
            InstKind::Wave { op, .. } => op.info().name.into(),
            InstKind::Matrix { .. } => "matrix_product".into(),
            InstKind::Query(_) => "query".into(),
            InstKind::Load(access) => format!("load {}", access.cell),
            InstKind::Store(access, _) => format!("store {}", access.cell),
            InstKind::Atomic { op, .. } => format!("atomic_{}", op.name()),
            InstKind::Fence(_) => "fence".into(),
            InstKind::Barrier(Barrier::Whole) => "barrier".into(),
            InstKind::Barrier(Barrier::Arrive) => "barrier_arrive".into(),
            InstKind::Barrier(Barrier::Wait) => "barrier_wait".into(),
            InstKind::Barrier(Barrier::Yield | Barrier::Idle) => "yield".into(),
            InstKind::Probe { .. } | InstKind::Mark(..) => "probe".into(),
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
