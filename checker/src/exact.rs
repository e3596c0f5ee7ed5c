//! The exact check: runs a launch on one thread under the observer, and replays it if it must.

use crate::finding::Standing;
use crate::observer::Checker;
use crate::wording::Reporter;
use crate::{CheckError, Checked, Footprint, Job};
use std::slice::from_mut;
use wavejit_runtime::{Control, Failure, InstrumentedKernel, ReportKind, Shuffle};

pub fn check(
    kernel: &InstrumentedKernel,
    job: &mut Job<'_>,
    control: &mut Control<'_>,
) -> Result<Checked, CheckError> {
    // A kernel that does not compile is refused before any shadow memory is reserved.
    kernel.compile(job.launch).map_err(CheckError::Stopped)?;

    let mut checker = Checker::new(kernel, job)?;
    let result = kernel.run(job.launch, control, &mut checker);
    if let Some(error) = checker.error {
        // The checker interrupted the launch, so `result` says nothing about the kernel.
        return Err(error);
    }
    let fault = match result {
        _ if checker.overruns.found.is_some() => checker.overruns.found.take(),
        Ok(()) => None,
        Err(Failure::Fault(report)) => Some(*report),
        Err(failure) => return Err(CheckError::Stopped(failure)),
    };

    if fault.is_none() {
        checker.judge_buffers();
    }
    let has_timed_out = fault.as_ref().map(|fault| fault.kind) == Some(ReportKind::Timeout);
    if needs_replay(&checker) && checker.can_be_undone && !has_timed_out && job.reserve() {
        replay(kernel, job, control, &mut checker)?;
    }

    let reporter = Reporter {
        program: checker.program,
        dispatch: &checker.dispatch,
        order: &checker.order,
        shuffle: &Shuffle::new(&checker.dispatch.geometry, control.schedule_seed),
    };
    // A race that could not be judged by its uses is still a race.
    let entries = checker.findings.entries.iter();
    let findings = entries
        .filter(|entry| entry.standing != Standing::Harmless && !checker.is_race_of_guess(entry))
        .map(|entry| reporter.finding(entry))
        .collect();

    checker.footprint.forget_saved();
    Ok(Checked {
        findings,
        fault,
        footprint: job.settings.footprint.then_some(checker.footprint),
        is_screened: false,
    })
}

fn needs_replay(checker: &Checker<'_>) -> bool {
    let mut entries = checker.findings.entries.iter();
    checker.racing.found.has_updates()
        || entries
            .any(|entry| entry.standing == Standing::Unjudged && !checker.is_race_of_guess(entry))
}

/// Runs the launch again from the same memory, to see which racing reads are used. However that
/// goes, memory ends as the first run left it.
fn replay<'a>(
    kernel: &'a InstrumentedKernel,
    job: &Job<'a>,
    control: &mut Control<'_>,
    first: &mut Checker<'a>,
) -> Result<(), CheckError> {
    first.free_shadow()?;
    let mut second = Checker::new(kernel, job)?;
    second.racing.known = std::mem::take(&mut first.racing.found);
    // It will hear of racing writes before they are made.
    second.findings.calls = first.findings.calls.clone();
    // A kernel that has waited for the host may not go the same way twice, or end.
    second.probe_limit = first.probes;

    Footprint::undo(from_mut(&mut first.footprint));
    let result = kernel.replay(job.launch, control, &mut second);
    Footprint::undo(from_mut(&mut second.footprint));
    Footprint::redo(from_mut(&mut first.footprint));

    result.map_err(CheckError::Stopped)?;
    let went_the_same_way = second.probes == first.probes
        && second.order.now() == first.order.now()
        && second.error.is_none();
    if went_the_same_way {
        first.findings.judge_by(&second.findings);
    }
    Ok(())
}
