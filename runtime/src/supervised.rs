//! Runs a launch on the caller's thread, one workgroup at a time: under an observer, or in a seeded order.

use crate::Shuffle;
use crate::control::{Control, PROGRESS_INTERVAL};
use crate::schedule::{Turns, run_alone};
use std::time::Instant;
use wavejit_memory::{Observer, Poll, Stop, Supervision};

/// Either engine's runner, which takes the index of one workgroup.
pub(crate) type Runner<'a> =
    Box<dyn FnMut(u64, &mut Poll<'_>, &mut Supervision<'_>) -> Result<(), Stop> + 'a>;

/// A workgroup that is due to start, or to go on after it has yielded.
pub(crate) struct Turn<'a, 'p> {
    pub workgroup: u64,
    /// How many workgroups start before it.
    pub position: u64,
    waves: Option<Vec<u32>>,
    poll: &'a mut Poll<'p>,
}

impl Turn<'_, '_> {
    pub fn run(
        self,
        runner: &mut Runner<'_>,
        observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        let mut supervision = Supervision {
            waves: self.waves.as_deref(),
            // The cast shortens the trait object's lifetime to that of `waves`.
            observer: observer.map(|observer| observer as _),
        };
        runner(self.workgroup, self.poll, &mut supervision)
    }

    pub fn interrupted(&self) -> Stop {
        Stop::Interrupted(self.workgroup)
    }
}

/// Gives each workgroup its turns, up to the first that stops. Only a kernel that yields has `turns`.
pub(crate) fn run_in_turn(
    shuffle: &Shuffle,
    turns: Option<Turns>,
    control: &mut Control<'_>,
    mut run: impl FnMut(Turn<'_, '_>) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let total = shuffle.workgroup_total();
    let start = Instant::now();
    let mut next_progress = PROGRESS_INTERVAL;
    let cancel = Control {
        cancel: control.cancel,
        ..Control::default()
    };

    let mut goes_on = |position| {
        let elapsed = start.elapsed();
        if elapsed >= next_progress {
            next_progress = elapsed + PROGRESS_INTERVAL;
            control.report_progress(position, total);
        }
        !control.must_stop(elapsed)
    };

    // The scheduler knows workgroups by their positions in the shuffled order.
    let run_at = |position, poll: &mut Poll<'_>| {
        if cancel.is_cancelled() {
            return Err(Stop::Interrupted(position));
        }
        let workgroup = shuffle.workgroup(position);
        let result = run(Turn {
            workgroup,
            position,
            waves: shuffle.waves(workgroup),
            poll: &mut |_| poll(position),
        });
        result.map_err(|stop| stop.in_workgroup(position))
    };
    run_alone(total, turns, &mut goes_on, run_at)
        .map_err(|stop| stop.in_workgroup(shuffle.workgroup(stop.workgroup())))?;

    control.report_progress(total, total);
    Ok(())
}
